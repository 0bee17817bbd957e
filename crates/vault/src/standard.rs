//! The standard profile: documents in packs, and their words in the search engine's segments.
//!
//! Writers take turns, so a write does all its own upkeep. It stores one pack and one pending
//! batch, and every few writes it merges both kinds.

mod check;
mod index;
mod pack;
mod run;
mod shelf;
mod summary;

use std::collections::BTreeMap;

use bsse_crypto::{Key, Prf, Purpose, random, truncate};
use bsse_search::{Change, Engine, Index, Layout, MergeMode, Row, Unsealed};
use bsse_wire::vault::coarse_size;
use bsse_wire::{Failure, Secret};
use serde::{Deserialize, Serialize};

use self::index::Records;
use self::pack::{Hash, Item};
use self::shelf::Shelf;
use crate::{Answer, Definition, Document, Find, Head, Hit, Reply, Request, Store, damaged};

/// Merges come after this many writes, whatever those were.
const WRITES_PER_MERGE: usize = 8;

/// A request of this size is followed by a merge at once.
const LARGE_REQUEST: usize = 256 << 10;

/// A standard vault. It is cheap to make, once a request.
pub struct Standard<'a> {
    /// The worker's engine.
    pub engine: &'a Engine,
    /// Stable, and unique to the vault.
    pub secret: &'a Key,
}

/// All that a head names.
#[derive(Default, Serialize, Deserialize)]
struct Contents {
    shelf: Shelf,
    records: Records,
}

/// One request at work.
struct Work<'a> {
    store: &'a mut dyn Store,
    index: Index<'a>,
    ids: Prf,
    definition: &'a mut Definition,
    contents: Contents,
}

impl Standard<'_> {
    /// Answers a request that the server saw as `size` bytes. If it [writes](Request::writes),
    /// `head` must have been locked, and is left for the caller to [advance](Head::advance).
    pub fn answer(
        &self,
        store: &mut dyn Store,
        head: &mut Head,
        request: &Request,
        size: usize,
    ) -> Result<Answer, Failure> {
        let layout: Layout = head.definition.layout()?;
        let mut work = Work {
            store,
            index: Index {
                engine: self.engine,
                layout: &layout,
                secret: self.secret,
                // Its records lie in runs, which seal them.
                sealer: &Unsealed,
            },
            ids: Prf::new(&self.secret.derive(Purpose::VaultIds, &[])),
            contents: Contents::decode(&head.state.0)?,
            definition: &mut head.definition,
        };
        let reply = match request {
            Request::Put(documents) => work.put(documents, size)?,
            Request::Delete(id) => {
                Reply::Deleted(work.write([(id.clone(), None)].into(), size)? > 0)
            }
            Request::Get(id) => work.get(id)?,
            Request::Find(find) => work.find(find)?,
            Request::Check(samples) => {
                Reply::Checked(check::sample(work.store, &work.contents, *samples)?)
            }
            Request::Compact => work.merge(MergeMode::Full).map(|()| Reply::Compacted)?,
        };
        if request.writes() {
            head.state = work.contents.encode();
        }
        let json = reply.json();
        let room = match request {
            Request::Get(_) => coarse_size(json.len()),
            Request::Find(find) => Reply::SHORT + find.top * (Reply::HIT + summary::MAX_LEN),
            _ => Reply::SHORT,
        };
        Ok(Answer { outcome: Ok(json), room })
    }
}

impl Work<'_> {
    fn put(&mut self, documents: &[&str], size: usize) -> Result<Reply, Failure> {
        let mut latest = BTreeMap::new();
        for json in documents {
            let document = Document::parse(json)?;
            self.definition.settle(&document)?;
            latest.insert(document.id.clone(), Some(document));
        }
        self.write(latest, size).map(|_| Reply::Stored(documents.len()))
    }

    /// Makes each id name its document, or none. Returns how many of them named one before.
    ///
    /// Adding, replacing and deleting take the same steps, and pad what they store to `size`.
    fn write(
        &mut self,
        documents: BTreeMap<String, Option<Document>>,
        size: usize,
    ) -> Result<usize, Failure> {
        let hashes: Vec<_> = documents.keys().map(|id| self.hash(id)).collect();
        let before = self.contents.shelf.find(self.store, &hashes)?;
        let (mut changes, mut items) = (Vec::new(), Vec::new());
        for (((id, document), hash), old) in documents.iter().zip(hashes).zip(&before) {
            let key = id.clone().into_bytes();
            if let Some(old) = old {
                self.contents.shelf.supersede(old);
                changes.push(Change::Delete { key, version: old.entry.version });
            } else if size < LARGE_REQUEST {
                changes.extend(decoy(self.index.layout, key));
            }
            match document {
                Some(document) => {
                    let version = random();
                    let row = self.definition.row(document, version)?;
                    let lead = summary::lead(document, &row.words);
                    items.push(Item { hash, version, lead, json: document.json });
                    changes.push(Change::Add(row));
                }
                None => items.extend(old.map(|_| Item::tombstone(hash))),
            }
        }
        self.contents.shelf.add(self.store, items, size)?;
        self.contents.records.write(self.store, &self.index, changes, size.min(LARGE_REQUEST))?;
        if self.contents.records.pending() >= WRITES_PER_MERGE || size >= LARGE_REQUEST {
            self.merge(MergeMode::Background)?;
        }
        Ok(before.iter().flatten().count())
    }

    fn merge(&mut self, mode: MergeMode) -> Result<(), Failure> {
        self.contents.shelf.merge(self.store, mode)?;
        self.contents.records.merge(self.store, &self.index, mode)
    }

    fn get(&mut self, id: &str) -> Result<Reply, Failure> {
        let (shelf, hash) = (&self.contents.shelf, self.hash(id));
        let found = shelf.find(self.store, &[hash])?.into_iter().flatten();
        let slices: Vec<_> = found.map(|found| shelf.document(&found)).collect();
        Ok(Reply::Document(run::read(self.store, &slices)?.pop().map(text).transpose()?))
    }

    fn find(&mut self, find: &Find) -> Result<Reply, Failure> {
        let Contents { shelf, records } = &self.contents;
        let query = self.definition.query(self.index.layout, &find.query)?;
        let wanted = if find.top == 0 { 0 } else { find.skip + find.top };
        let (total, found) =
            records.search(self.store, &self.index, &query, find.order(&query), wanted)?;
        let mut hits = Vec::new();
        for hit in found.into_iter().skip(find.skip) {
            hits.push(Hit { id: text(hit.key)?, score: hit.score, summary: None });
        }
        // A few hundred at a time, which bounds the text that is held.
        for hits in hits.chunks_mut(256) {
            let hashes: Vec<_> = hits.iter().map(|hit| self.hash(&hit.id)).collect();
            let found: Option<Vec<_>> = shelf.find(self.store, &hashes)?.into_iter().collect();
            let found = found.ok_or_else(|| damaged("its index names a document that it lacks"))?;
            let slices: Vec<_> = found.iter().map(|found| shelf.opening(found)).collect();
            let openings = run::read(self.store, &slices)?;
            for ((hit, found), opening) in hits.iter_mut().zip(&found).zip(openings) {
                let mut words = text(opening)?;
                if found.entry.lead == 0 {
                    words = summary::joined(&self.definition.texts(&Document::parse(&words)?)?);
                }
                hit.summary = Some(summary::of(&words, &query, &self.index.layout.analyzer));
            }
        }
        Ok(Reply::Found(total, hits))
    }

    fn hash(&self, id: &str) -> Hash {
        truncate(self.ids.eval(&[id.as_bytes()]))
    }
}

impl Contents {
    fn decode(state: &[u8]) -> Result<Self, Failure> {
        let contents = if state.is_empty() { Self::default() } else { decode(state)? };
        if contents.is_plausible() { Ok(contents) } else { Err(malformed()) }
    }

    fn is_plausible(&self) -> bool {
        let runs = self.shelf.runs().chain(self.records.runs()).map(|run| run.blocks);
        let blocks = runs.chain(self.records.segments.iter().map(|roll| roll.blocks));
        blocks.fold(0, u64::saturating_add) <= run::MAX_BLOCKS && self.shelf.is_plausible()
    }

    /// Its size follows from the number of runs, which the server knows.
    fn encode(&self) -> Secret {
        const EACH: usize = 128;
        let runs = self.shelf.runs().count() + self.records.runs().count();
        Secret(bsse_wire::encode_padded(self, |len| len.max(EACH * (runs + 1))))
    }
}

/// Adds a row and deletes it. Later requests look up each delete of a batch, in the server's sight,
/// so an id that had no document needs one too.
fn decoy(layout: &Layout, key: Vec<u8>) -> [Change; 2] {
    let (version, words, filters) =
        (random(), vec![None; layout.words], vec![None; layout.filters]);
    [
        Change::Add(Row { key: key.clone(), version, words, filters }),
        Change::Delete { key, version },
    ]
}

/// Decodes a value, and ignores the padding after it.
fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Failure> {
    postcard::from_bytes(bytes).map_err(|_| malformed())
}

fn text(bytes: Vec<u8>) -> Result<String, Failure> {
    String::from_utf8(bytes).map_err(|_| malformed())
}

/// Bytes that passed authentication and still make no sense.
fn malformed() -> Failure {
    damaged("stored data is malformed")
}
