//! `bsse_checkpoint` and `bsse_verify`, and the function that does both for a sealed client.

use std::iter;

use bsse_wire::{
    Answer, Bytes, Checkpoint, Code, Failure, Id, Need, Operation, Reply, Row,
    audit::{AuditRequest, StoredRow, Task, Verdict},
    value::{self, Header},
};
use pgrx::{name, pg_extern, pg_sys::Oid, prelude::TableIterator};

use super::{
    catalog::{Columns, SearchIndex},
    feed, merger,
    owners::Owners,
};
use crate::{
    pg::{
        error::{OrRaise, raise, required},
        lock::{Lock, Mode},
        relation::{Column, Table},
        rows::{Rows, Tuple},
        scope, spi,
        transaction::Snapshot,
    },
    session::Session,
    worker::unexpected,
};

#[pg_extern]
fn checkpoint(source: Option<Oid>) -> String {
    let verdict = plain_verdict(source, Task::Checkpoint, None);
    verdict.checkpoint.unwrap_or_else(|| unexpected()).to_string()
}

#[pg_extern]
fn verify(
    source: Option<Oid>,
    checkpoint: Option<&str>,
) -> TableIterator<
    'static,
    (
        name!(row_count, i64),
        name!(value_count, i64),
        name!(segments, i64),
        name!(blocks, i64),
        name!(pending, i64),
    ),
> {
    let checkpoint = checkpoint.map(|text| text.parse::<Checkpoint>().or_raise());
    let [rows, values, segments, blocks, pending] =
        plain_verdict(source, Task::Verify, checkpoint).counts();
    TableIterator::once((rows, values, segments, blocks, pending))
}

#[pg_extern]
fn answer_challenge(source: Oid, verifies: bool, challenge: &str) -> Vec<u8> {
    let task = if verifies { Task::Verify } else { Task::Checkpoint };
    let challenge = value::from_text(challenge.as_bytes()).ok_or_else(value::damaged).or_raise();
    match ask(Table(source), task, None, Some(challenge.into())) {
        Reply::Value(response) => response.into_vec(),
        _ => unexpected(),
    }
}

fn plain_verdict(source: Option<Oid>, task: Task, checkpoint: Option<Checkpoint>) -> Verdict {
    let source = Table(required(source, "source"));
    let Reply::Verdict(verdict) = ask(source, task, checkpoint, None) else { unexpected() };
    verdict.sound(&source.sql_name()).or_raise()
}

fn ask(
    source: Table,
    task: Task,
    checkpoint: Option<Checkpoint>,
    challenge: Option<Bytes>,
) -> Reply {
    let session = Session::require();
    let keyring = session.keyring();
    require_privileges(source, task);
    Lock::Table(source.0, Mode::AccessShare).acquire();
    let leaves = match task {
        Task::Verify => lock_leaves(source),
        Task::Checkpoint => {
            merger::fold(source, |index, state| Operation::Settle { index, state });
            Vec::new()
        }
    };

    let snapshot = Snapshot::of_next_statement();
    let index = SearchIndex::covering(source, &snapshot);
    let index = index.map(|_| SearchIndex::for_query(Some(source.0), &snapshot));
    let columns = index.as_ref().map(|index| index.columns(source));
    let is_indexed = |name: &String| columns.iter().flat_map(Columns::all).any(|c| c.name == *name);
    let encrypted = leaves.first().map(|&leaf| Rows::scan(leaf).encrypted_columns());
    let names = encrypted.into_iter().flatten().map(|column| column.name);
    let others: Vec<String> = names.filter(|name| !is_indexed(name)).collect();
    let request = AuditRequest {
        task,
        table: source.sql_name(),
        index: index.as_ref().zip(columns.as_ref()).map(|(index, columns)| {
            index.require_fresh();
            let state = index.storage.state(keyring, &snapshot);
            (index.definition(columns), state.ok_or_else(|| index.unbuilt()).or_raise())
        }),
        checkpoint,
        challenge,
        other_columns: others.clone(),
        integer_keys: columns.as_ref().is_some_and(|columns| columns.key.is_integer()),
    };

    let scan = Scan { keyring, index: index.as_ref(), others: &others, snapshot: &snapshot };
    let mut rows = None;
    let meet = |need| match (need, &index) {
        (Need::StoredRows, _) => {
            let rest = rows.get_or_insert_with(|| leaves.iter().flat_map(|&leaf| scan.rows(leaf)));
            let chunk = chunk(rest);
            if chunk.is_empty() {
                rows = None;
            }
            Answer::StoredRows(chunk)
        }
        (need, Some(index)) => index.storage.read(keyring, &snapshot, need),
        _ => unexpected(),
    };
    let reply = session.exchange(Operation::Audit(request), meet);
    match &index {
        Some(index) => reply.map_err(|failure| index.blame_snapshot(keyring, &snapshot, failure)),
        None => reply,
    }
    .or_raise()
}

/// A checkpoint holds up merges as a write can. Verifying reads every row.
fn require_privileges(source: Table, task: Task) {
    let name = source.name();
    source.require_reachable();
    let needed = if task == Task::Verify { "SELECT" } else { "INSERT, UPDATE, DELETE" };
    let sql = "SELECT pg_catalog.has_table_privilege($1, $2)";
    let read = |row: spi::Row| row.nullable::<bool>(0);
    let allowed = spi::select_as_caller(&Snapshot::latest(), sql, &[&source.0, &needed], read);
    let refusal = |message: String| Failure::new(Code::INSUFFICIENT_PRIVILEGE, message);
    if allowed != [Some(true)] {
        raise(refusal(format!("permission denied for table {name}")));
    } else if task == Task::Verify && source.restricts_rows() {
        let message = format!("row security may hide rows of table {name} from verification");
        raise(refusal(message).hint("Verify it as a role that bypasses row security."));
    }
}

/// The tables that hold the rows. TRUNCATE ignores snapshots, so they are locked before one is taken.
fn lock_leaves(source: Table) -> Vec<Table> {
    let sql = "SELECT unnest(bsse.table_tree($1))::oid";
    let mut tree = spi::select(&Snapshot::latest(), sql, &[&source.0], |row| Table(row.get(0)));
    let kind = "SELECT FROM pg_class WHERE oid = $1 AND relkind IN ('r', 'p')";
    if spi::select(&Snapshot::latest(), kind, &[&source.0], |_| ()).is_empty() {
        let message = format!("\"{}\" is not an ordinary or partitioned table", source.name());
        raise(Failure::new(Code(*b"42809"), message).hint("Name the table that holds the rows."));
    }
    for table in &tree {
        Lock::Table(table.0, Mode::AccessShare).acquire();
        table.require_not_in_use("verify");
    }
    tree.retain(|table| table.stores_rows());
    tree
}

fn chunk(rows: &mut impl Iterator<Item = StoredRow>) -> Vec<StoredRow> {
    let (mut chunk, mut bytes) = (Vec::new(), 0);
    while bytes < feed::CHUNK_BYTES
        && let Some(row) = rows.next()
    {
        let cells = row.indexed.iter().flat_map(|row| &row.cells).chain(&row.others);
        bytes += cells.map(|cell| 32 + cell.as_ref().map_or(0, |cell| cell.len())).sum::<usize>();
        bytes += row.indexed.as_ref().map_or(0, |row| row.key.len());
        chunk.push(row);
    }
    chunk
}

/// Reads what a table holds of one keyring.
#[derive(Clone, Copy)]
struct Scan<'a> {
    keyring: Id,
    index: Option<&'a SearchIndex>,
    others: &'a [String],
    snapshot: &'a Snapshot,
}

impl<'a> Scan<'a> {
    fn rows(self, leaf: Table) -> impl Iterator<Item = StoredRow> + 'a {
        let indexed = self.index.map(|index| (index, index.columns(leaf)));
        let others: Vec<_> = self.others.iter().map(|name| leaf.column(name)).collect();
        let mut rows = Rows::scan_under(leaf, self.snapshot.clone());
        let all = iter::from_fn(move || {
            let tuple = rows.advance()?;
            let row =
                indexed.as_ref().and_then(|(index, columns)| self.row(index, columns, &tuple));
            let others = others.iter().map(|column| self.value(column, &tuple)).collect();
            Some(StoredRow { indexed: row, others })
        });
        all.filter(|row| row.indexed.is_some() || row.others.iter().any(Option::is_some))
    }

    fn row(self, index: &SearchIndex, columns: &Columns, tuple: &Tuple) -> Option<Row> {
        let row = feed::with_stable_text(columns, || feed::read(columns, tuple));
        let values: Vec<_> = feed::encrypted_cells(columns, &row).collect();
        let is_own = if values.is_empty() {
            let owner = Owners::new(&index.storage).find_under(self.snapshot, &row.key);
            owner.is_none_or(|owner| owner == self.keyring)
        } else {
            values.iter().any(|value| self.may_own(value))
        };
        is_own.then_some(row)
    }

    fn value(self, column: &Column, tuple: &Tuple) -> Option<Bytes> {
        scope::with_scratch_memory(|| {
            let cell = tuple.cell(column).filter(|cell| self.may_own(cell.stored_head()))?;
            Some(Bytes::from(cell.stored().to_vec()))
        })
    }

    /// A value whose header is damaged could be anyone's.
    fn may_own(self, value: &[u8]) -> bool {
        Header::parse(value).ok().is_none_or(|(header, _)| header.keyring == self.keyring)
    }
}
