//! A server in memory that records what it is asked, and an index that lives on it.

use std::collections::{BTreeMap, BTreeSet};

use bsse_crypto::Key;
use bsse_oracle::{Oracle, check_ranking};
use bsse_search::analysis::Analyzer;
use bsse_search::query::{self, Query, Schema};
use bsse_search::*;
use bsse_value::Kind;

#[derive(Default, Clone)]
pub struct Server {
    pub manifest: Option<Record>,
    pub batches: BTreeMap<Id, Vec<u8>>,
    pub blocks: BTreeMap<Label, (Id, Vec<u8>)>,
    /// The batches that a snapshot lists, oldest first.
    pub pending: Vec<Id>,
    pub history: BTreeMap<u64, Vec<u8>>,
    pub calls: Vec<Call>,
    /// Fails every call from this one on.
    pub fails_at: Option<usize>,
    ever_written: BTreeSet<Label>,
    /// Written by the request under way, and so not readable yet.
    unreadable: Vec<(Label, (Id, Vec<u8>))>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Call {
    Manifest,
    Batches,
    Read(Vec<Label>),
    Write(Vec<Label>),
}

impl Server {
    pub fn segments(&self) -> BTreeSet<Id> {
        self.blocks.values().map(|(segment, _)| *segment).collect()
    }

    fn call(&mut self, call: Call) -> Result<(), StoreError> {
        if let Call::Read(labels) | Call::Write(labels) = &call {
            assert!((1..=4096).contains(&labels.len()) && labels.is_sorted_by(|a, b| a < b));
        }
        self.calls.push(call);
        if self.fails_at.is_some_and(|at| self.calls.len() > at) { Err(StoreError) } else { Ok(()) }
    }

    fn commit(&mut self) {
        self.blocks.extend(self.unreadable.drain(..));
    }
}

impl Store for Server {
    fn manifest(&mut self, _: Id) -> Result<Option<Vec<u8>>, StoreError> {
        self.call(Call::Manifest)?;
        Ok(self.manifest.as_ref().map(|record| record.sealed.clone()))
    }

    fn batches(&mut self, ids: &[Id]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.call(Call::Batches)?;
        Ok(ids.iter().take(500).map(|id| self.batches.get(id).cloned()).collect())
    }

    fn blocks(&mut self, labels: &[Label]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        self.call(Call::Read(labels.to_vec()))?;
        Ok(labels
            .iter()
            .map(|label| self.blocks.get(label).map(|(_, block)| block.clone()))
            .collect())
    }

    fn write(&mut self, segment: Id, blocks: Vec<(Label, Vec<u8>)>) -> Result<(), StoreError> {
        self.call(Call::Write(blocks.iter().map(|(label, _)| *label).collect()))?;
        for (label, block) in blocks {
            assert_eq!(block.len(), BLOCK_SIZE);
            assert!(self.ever_written.insert(label), "a label was used twice");
            self.unreadable.push((label, (segment, block)));
        }
        Ok(())
    }

    fn add_entry(&mut self, entry: history::Entry) -> Result<(), StoreError> {
        self.history.insert(entry.number, entry.nodes);
        Ok(())
    }

    fn entries(&mut self, numbers: &[u64]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        Ok(numbers.iter().map(|number| self.history.get(number).cloned()).collect())
    }
}

pub struct KeySealer(pub Key);

impl Sealer for KeySealer {
    fn seal(&self, context: &[u8], plain: &[u8]) -> Vec<u8> {
        self.0.seal(context, plain)
    }

    fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        self.0.open(context, sealed).ok().map(|plain| plain.to_vec())
    }
}

/// An index with words columns `w0`, `w1`… and text filters `f0`, `f1`…, and its oracle.
pub struct World {
    pub engine: Engine,
    pub layout: Layout,
    pub secret: Key,
    pub sealer: KeySealer,
    pub server: Server,
    pub oracle: Oracle,
    memory: usize,
    tuning: Tuning,
}

pub const MEMORY: usize = 192 << 20;
pub const BM25: Order = Order::Score(Scoring::Bm25);

pub fn layout(language: &str, words: usize, filters: usize, positions: bool) -> Layout {
    let analyzer = Analyzer::new(Analyzer::VERSION, language, false).unwrap();
    Layout { analyzer, words, filters, positions }
}

impl World {
    pub fn new(layout: Layout) -> Self {
        Self::tuned(layout, MEMORY, Tuning::for_memory(MEMORY))
    }

    pub fn tuned(layout: Layout, memory: usize, tuning: Tuning) -> Self {
        Self {
            engine: Engine::with_tuning(memory, tuning.clone()),
            oracle: Oracle::new(layout.analyzer.clone()),
            secret: Key::random(),
            sealer: KeySealer(Key::random()),
            server: Server::default(),
            layout,
            memory,
            tuning,
        }
    }

    /// Empties the caches and the record of calls.
    pub fn restart(&mut self) {
        self.engine = Engine::with_tuning(self.memory, self.tuning.clone());
        self.server.calls.clear();
    }

    pub fn index(&self) -> Index<'_> {
        Index {
            engine: &self.engine,
            layout: &self.layout,
            secret: &self.secret,
            sealer: &self.sealer,
        }
    }

    /// Runs one request on the server's current state.
    pub fn request<T>(&mut self, run: impl FnOnce(Index, &mut Server, &State) -> T) -> T {
        let mut server = std::mem::take(&mut self.server);
        let pending = server.pending.clone();
        let state =
            State { manifest: server.manifest.as_ref().map(|record| record.id), pending: &pending };
        let result = run(self.index(), &mut server, &state);
        server.commit();
        self.server = server;
        result
    }

    pub fn build(&mut self, rows: &[Row]) {
        let changes = adds(rows);
        changes.iter().for_each(|change| self.oracle.apply(change));
        self.server.manifest = Some(self.request(|index, server, _| {
            let mut writer = index.writer();
            for change in changes {
                let size = change.size();
                writer.push(server, change, size).unwrap();
            }
            writer.finish_as_manifest(server).unwrap()
        }));
    }

    pub fn write(&mut self, changes: &[Change]) -> Record {
        self.write_sized(changes, Change::size)
    }

    pub fn write_sized(&mut self, changes: &[Change], size: impl Fn(&Change) -> usize) -> Record {
        changes.iter().for_each(|change| self.oracle.apply(change));
        let mut server = std::mem::take(&mut self.server);
        let mut writer = self.index().writer();
        for change in changes {
            writer.push(&mut server, change.clone(), size(change)).unwrap();
        }
        let batch = writer.finish(&mut server).unwrap();
        server.commit();
        server.pending.push(batch.id);
        server.batches.insert(batch.id, batch.sealed.clone());
        self.server = server;
        batch
    }

    /// Merges once, and returns whether there was anything to do.
    pub fn try_merge(&mut self, mode: MergeMode) -> Result<bool, Error> {
        let merged = self.request(|index, server, state| index.merge(server, state, mode))?;
        let Some(Merged { manifest, consumed, dropped }) = merged else { return Ok(false) };
        let server = &mut self.server;
        assert!(dropped.iter().all(|segment| server.segments().contains(segment)));
        assert!(consumed.iter().all(|id| server.batches.remove(id).is_some()));
        server.pending.retain(|id| server.batches.contains_key(id));
        if !dropped.is_empty() {
            server.blocks.retain(|_, (segment, _)| !dropped.contains(segment));
        }
        server.manifest = Some(manifest);
        Ok(true)
    }

    /// Merges until nothing is left to do, and returns how often that was.
    pub fn settle(&mut self, mode: MergeMode) -> usize {
        let most = self.server.pending.len() + 8;
        (0..most).find(|_| !self.try_merge(mode).unwrap()).expect("merges come to an end")
    }

    pub fn parse(&self, text: &str) -> Query {
        let Layout { analyzer, words, filters, positions } = &self.layout;
        let words: Vec<_> = (0..*words).map(|n| format!("w{n}")).collect();
        let filters: Vec<_> = (0..*filters).map(|n| (format!("f{n}"), Kind::Text)).collect();
        let schema = Schema { analyzer, words: &words, filters: &filters, positions: *positions };
        query::parse(text, &schema).unwrap_or_else(|error| panic!("{text}: {error:?}"))
    }

    pub fn search(&mut self, text: &str, order: Order, limit: Limit) -> Result<Vec<Hit>, Error> {
        let query = self.parse(text);
        self.request(|index, server, state| index.search(server, state, &query, order, limit))
    }

    pub fn count(&mut self, text: &str) -> Result<u64, Error> {
        let query = self.parse(text);
        self.request(|index, server, state| index.count(server, state, &query))
    }

    /// Checks all matches against the oracle, and the count and the first `top` against those.
    pub fn check(&mut self, text: &str, order: Order, top: usize) -> Vec<Hit> {
        let query = self.parse(text);
        let order = match (query.sort, order) {
            (Some(sort), Order::Score(scoring)) => Order::Sort(sort, Some(scoring)),
            (Some(sort), _) => Order::Sort(sort, None),
            (None, order) => order,
        };
        let context = format!("{:.200} in {order:?}", text);
        let expected = self.oracle.search(&query, order);
        let all = self.search(text, order, Limit::All).unwrap();
        if let Order::Score(_) = order {
            let got: Vec<_> = all.iter().map(|hit| (hit.key.clone(), hit.score)).collect();
            assert_eq!(check_ranking(&expected, &got, 0, usize::MAX, 1e-8), Ok(()), "{context}");
            assert!(all.windows(2).all(|h| (h[0].tie == h[1].tie) == (h[0].score == h[1].score)));
        } else {
            let places =
                |hits: &[Hit]| hits.iter().map(|h| (h.key.clone(), h.tie)).collect::<Vec<_>>();
            assert!(places(&all) == places(&expected), "{context}");
            assert!(
                all.iter().zip(&expected).all(|(a, b)| (a.score - b.score).abs() < 1e-8),
                "{context}"
            );
        }

        let mut sorted: Vec<_> = expected.iter().map(|hit| hit.key.clone()).collect();
        sorted.sort();
        let mut keys = Vec::new();
        self.request(|index, server, state| {
            index.keys(server, state, &query, |key| keys.push(key.to_vec()))
        })
        .unwrap();
        assert!(keys == sorted, "the keys of {context}");

        assert_eq!(self.count(text), Ok(all.len() as u64), "{context}");
        let first = &all[..top.min(all.len())];
        assert!(
            self.search(text, order, Limit::First(top)).unwrap() == first,
            "{top} of {context}"
        );
        let tied = all.partition_point(|hit| first.last().is_some_and(|last| hit.tie <= last.tie));
        assert!(
            self.search(text, order, Limit::FirstWithTies(top)).unwrap() == all[..tied],
            "{context}"
        );
        all
    }
}

pub fn row(key: u32, text: &str) -> Row {
    let version = bsse_crypto::truncate(bsse_crypto::sha256(&[text.as_bytes()]));
    Row {
        key: key.to_be_bytes().to_vec(),
        version,
        words: vec![Some(text.into())],
        filters: Vec::new(),
    }
}

pub fn adds(rows: &[Row]) -> Vec<Change> {
    rows.iter().cloned().map(Change::Add).collect()
}

pub fn delete(row: &Row) -> Change {
    Change::Delete { key: row.key.clone(), version: row.version }
}
