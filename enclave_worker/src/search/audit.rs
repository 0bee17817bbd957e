//! Checkpoints of a table's index, and verifying a table.
//!
//! Neither tells the server anything new. Rows are compared by their versions, which are hashes of
//! what it stores, and a value is only authenticated, never looked at.

use std::collections::BTreeMap;

use bsse_search::{Difference, Index, Tally, history::Mark};
use bsse_value::Kind;
use bsse_wire::{
    Answer, Bytes, Checkpoint, Code, Failure, Id, IndexState, Need, Reply,
    audit::{AuditRequest, Challenge, Kept, Response, StoredRow, Task, Verdict},
    value::{Content, Value},
};

use super::{Part, PeerStore, engine_state, write::version};
use crate::{keyring::Keyring, peer::Peer, session::Context, worker::Worker};

/// How many rows one finding names.
const NAMED: usize = 8;

/// The longest key that it prints in full.
const KEY_CHARS: usize = 100;

/// The checkpoints that a request comes with.
pub struct Expected<'a> {
    pub table: &'a str,
    /// For this table's index, whichever that is.
    pub given: Option<Checkpoint>,
    pub kept: &'a [Kept],
}

pub fn audit(
    worker: &Worker,
    peer: &mut Peer,
    context: &Context,
    request: &AuditRequest,
) -> Result<Reply, Failure> {
    let Some(sealed) = &request.challenge else {
        let expected = Expected { table: &request.table, given: request.checkpoint, kept: &[] };
        return judge(worker, peer, &context.keyring, request, &expected).map(Reply::Verdict);
    };
    let plain = context.keyring.open(&Value::parse_as(sealed, Content::Query)?)?;
    let Challenge { nonce, table, checkpoint, kept, .. } = Challenge::decode(&plain)
        .filter(|challenge| challenge.task == request.task)
        .ok_or_else(Failure::unexpected_message)?;
    let expected = Expected { table: &table, given: checkpoint, kept: &kept };
    let verdict = judge(worker, peer, &context.keyring, request, &expected)?;
    let seal = context.sealer(Content::Value(Kind::Bytea));
    Ok(Reply::Value(seal(&Response { nonce, verdict }.encode())?.into()))
}

impl Expected<'_> {
    /// Refuses unless `state` of the part `id` descends from each checkpoint that bears on it.
    pub fn require(
        &self,
        peer: &mut Peer,
        id: Id,
        index: &Index,
        state: &IndexState,
    ) -> Result<(), Failure> {
        for (name, Checkpoint { subject, number, leaf }) in self.bearing_on(Some(id)) {
            let descends = |store: &mut PeerStore<'_>| {
                index.descends(store, state.manifest, Mark { number, leaf })
            };
            if subject != id {
                return Err(self.refusal("is not the one that a checkpoint was made of", name));
            } else if !PeerStore::new(peer).run(descends)? {
                let why = "is older than a checkpoint, or does not descend from it";
                return Err(self.refusal(why, name));
            }
        }
        Ok(())
    }

    /// Each with the name that it is kept under.
    fn bearing_on(&self, part: Option<Id>) -> Vec<(&str, Checkpoint)> {
        let bears =
            |kept: &&Kept| kept.table == self.table || Some(kept.checkpoint.subject) == part;
        let kept = self.kept.iter().filter(bears).map(|kept| (&kept.table[..], kept.checkpoint));
        self.given.map(|given| (self.table, given)).into_iter().chain(kept).collect()
    }

    fn refusal(&self, why: &str, name: &str) -> Failure {
        Checkpoint::refusal(format!("the search index of table {} {why}", self.table), name)
    }
}

fn judge(
    worker: &Worker,
    peer: &mut Peer,
    keyring: &Keyring,
    request: &AuditRequest,
    expected: &Expected,
) -> Result<Verdict, Failure> {
    let mut scan = Scan { keyring, request, verdict: Verdict::default(), named: BTreeMap::new() };
    let Some((definition, state)) = &request.index else {
        if let Some((name, _)) = expected.bearing_on(None).first() {
            return Err(expected.refusal("is gone, but has a checkpoint", name));
        }
        if request.task == Task::Verify {
            let _memory = worker.engine.budget().reserve(Tally::BYTES);
            each_row(peer, |row| scan.authenticate(row))?;
        }
        return Ok(scan.finish());
    };

    let part = Part::new(keyring, definition)?;
    let index = part.index(&worker.engine);
    let history = index.uncached(|index| {
        expected.require(peer, part.id, index, state)?;
        PeerStore::new(peer).run(|store| index.history(store, state.manifest))
    })?;
    let checkpoint = |Mark { number, leaf }: Mark| Checkpoint { subject: part.id, number, leaf };
    scan.verdict.has_search_index = true;
    scan.verdict.checkpoint = history.mark().map(checkpoint);
    scan.verdict.pending = state.pending.len() as u64;
    if request.task == Task::Verify {
        let _memory = worker.engine.budget().reserve(Tally::BYTES + index.survey_bytes());
        scan.compare(peer, &index, state)?;
    }
    Ok(scan.finish())
}

/// One verification.
struct Scan<'a> {
    keyring: &'a Keyring,
    request: &'a AuditRequest,
    verdict: Verdict,
    /// The first keys that each fault was found with.
    named: BTreeMap<String, Vec<String>>,
}

impl Scan<'_> {
    fn compare(
        &mut self,
        peer: &mut Peer,
        index: &Index,
        state: &IndexState,
    ) -> Result<(), Failure> {
        let (mut tally, state) = (Tally::default(), engine_state(state));
        let count = |tally: &mut Tally, row: &StoredRow| {
            row.indexed.iter().for_each(|row| tally.table(&row.key, version(row)));
        };
        let survey = PeerStore::new(peer).run(|store| index.survey(store, &state, &mut tally))?;
        each_row(peer, |row| {
            count(&mut tally, row);
            self.authenticate(row);
        })?;
        (self.verdict.segments, self.verdict.blocks) = (survey.segments, survey.blocks);
        for (segment, why) in &survey.damaged {
            let segment = u128::from_be_bytes(*segment);
            self.note(format!("{why} in segment {segment:032x}"), None);
        }
        // A segment that cannot be read says nothing of its rows.
        if !survey.damaged.is_empty() || tally.balances() {
            return Ok(());
        }

        self.note("the search index and the table disagree".into(), None);
        PeerStore::new(peer).run(|store| index.survey(store, &state, &mut tally))?;
        each_row(peer, |row| count(&mut tally, row))?;
        for (key, difference) in tally.differences() {
            let fault = match difference {
                Difference::Changed => "the table has other cells than were indexed",
                Difference::OnlyIndexed => "the table lacks a row that the index has",
                Difference::NotIndexed => "the table has a row that the index lacks",
            };
            self.note(fault.into(), Some(&key));
        }
        Ok(())
    }

    /// A blind tag is in its value's header, so this covers it too.
    fn authenticate(&mut self, row: &StoredRow) {
        let request = self.request;
        let mut cells: Vec<(&String, &Option<Bytes>)> =
            request.other_columns.iter().zip(&row.others).collect();
        if let (Some((definition, _)), Some(indexed)) = (&request.index, &row.indexed) {
            let words = definition.words.iter().map(Some);
            let filters = definition.filters.iter().map(|f| f.encrypted.then_some(&f.name));
            let columns = words.chain(filters).zip(&indexed.cells);
            cells.extend(columns.filter_map(|(name, cell)| Some((name?, cell))));
        }
        self.verdict.rows += 1;
        for (column, cell) in cells {
            let Some(cell) = cell else { continue };
            self.verdict.values += 1;
            let opened = Value::parse(cell).and_then(|value| self.keyring.open(&value));
            let fault = match opened {
                Ok(_) => continue,
                Err(failure) if failure.code == Code::DATA_CORRUPTED => "fails authentication",
                // Anyone can make a header name another keyring, or a device key that is gone.
                Err(_) => "names a key that the keyring does not have",
            };
            let key = row.indexed.as_ref().map(|row| &row.key[..]);
            self.note(format!("a value of column \"{column}\" {fault}"), key);
        }
    }

    fn note(&mut self, fault: String, key: Option<&[u8]>) {
        let keys = self.named.entry(fault).or_default();
        let Some(key) = key.filter(|_| keys.len() <= NAMED) else { return };
        keys.push(match <[u8; 8]>::try_from(key) {
            _ if keys.len() == NAMED => "and more".to_owned(),
            Ok(bytes) if self.request.integer_keys => {
                (i64::from_be_bytes(bytes) ^ i64::MIN).to_string()
            }
            _ => {
                let text = String::from_utf8_lossy(key).replace('\0', ",");
                format!("{:?}", text.chars().take(KEY_CHARS).collect::<String>())
            }
        });
    }

    fn finish(mut self) -> Verdict {
        let finding = |(fault, keys): (String, Vec<String>)| match keys.len() {
            0 => fault,
            1 => format!("{fault}, at key {}", keys[0]),
            _ => format!("{fault}, at keys {}", keys.join(", ")),
        };
        self.verdict.findings = self.named.into_iter().map(finding).collect();
        self.verdict
    }
}

/// Has the backend scan the table.
fn each_row(peer: &mut Peer, mut each: impl FnMut(&StoredRow)) -> Result<(), Failure> {
    loop {
        let Answer::StoredRows(rows) = peer.ask(Need::StoredRows)? else {
            return Err(Failure::unexpected_message());
        };
        if rows.is_empty() {
            return Ok(());
        }
        rows.iter().for_each(&mut each);
    }
}
