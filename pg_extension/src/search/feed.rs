//! Reads what an index takes from rows, and streams it to the worker.

use bsse_value::Kind;
use bsse_wire::{
    Answer, Change, Changes, Code, Failure, Id, IndexDefinition, IndexRecord, Need, Operation,
    Reply, Row, Token, WriteGoal, WriteRequest, value::Header,
};

use super::{
    catalog::{Columns, SearchIndex},
    key::CANONICAL_TEXT,
    origin,
};
use crate::{
    pg::{
        error::{OrRaise, raise},
        relation::Column,
        rows::Tuple,
        scope,
    },
    session::Session,
    worker::unexpected,
};

/// About how many bytes of rows go to the worker at once.
pub const CHUNK_BYTES: usize = 1 << 20;

/// Runs `body` under the settings that [`read`] needs for these columns.
pub fn with_stable_text<T>(columns: &Columns, body: impl FnOnce() -> T) -> T {
    let prints = columns.filters.iter().any(|(_, filter)| filter.kind == Kind::Other);
    if prints || !columns.key.is_plain() {
        scope::with_settings(CANONICAL_TEXT, body)
    } else {
        body()
    }
}

pub fn read(columns: &Columns, tuple: &Tuple) -> Row {
    scope::with_scratch_memory(|| {
        let words = columns.words.iter().map(|column| Some(tuple.cell(column)?.stored().to_vec()));
        let filters = columns.filters.iter().map(|(column, filter)| {
            let cell = tuple.cell(column)?;
            Some(if filter.encrypted {
                cell.stored().to_vec()
            } else {
                as_restored(filter.kind, cell.plaintext(filter.kind))
            })
        });
        let cells = words.chain(filters).map(|cell| cell.map(Into::into)).collect();
        Row { key: columns.key.encode(tuple).into(), cells }
    })
}

/// The row's encrypted cells that are not NULL.
pub fn encrypted_cells<'a>(columns: &'a Columns, row: &'a Row) -> impl Iterator<Item = &'a [u8]> {
    let filters = columns.filters.iter().map(|(_, filter)| filter.encrypted);
    let encrypted = columns.words.iter().map(|_| true).chain(filters);
    let cells = row.cells.iter().zip(encrypted).filter(|(_, encrypted)| *encrypted);
    cells.filter_map(|(cell, _)| cell.as_ref().map(|cell| &cell[..]))
}

/// Their keyring, if there are any.
pub fn keyring_of(columns: &Columns, row: &Row) -> Option<Id> {
    let mut keyrings = encrypted_cells(columns, row).map(keyring);
    let first = keyrings.next()?;
    if keyrings.any(|other| other != first) {
        let message = "a row's indexed columns hold values of more than one keyring";
        raise(
            Failure::new(Code::INSUFFICIENT_PRIVILEGE, message)
                .hint("A row belongs to the keyring that wrote it. Change it under that keyring."),
        );
    }
    Some(first)
}

/// The keyring of the first of these encrypted columns that is not NULL.
pub fn keyring_in(columns: &[Column], tuple: &Tuple) -> Option<Id> {
    scope::with_scratch_memory(|| {
        columns.iter().find_map(|column| Some(keyring(tuple.cell(column)?.stored_head())))
    })
}

/// Sends `changes` to the worker and stores the blocks it makes. Returns the sealed record that
/// makes them count, and the token for a merge if one is due.
pub fn write(
    session: Session,
    index: &SearchIndex,
    definition: IndexDefinition,
    goal: WriteGoal,
    changes: impl Iterator<Item = Change>,
) -> (IndexRecord, Option<Token>) {
    let mut changes = changes.peekable();
    let mut chunk = || {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        while let Some(change) = changes.next_if(|_| bytes < CHUNK_BYTES) {
            bytes += size(&change);
            chunk.push(change);
        }
        Changes { changes: chunk, more: changes.peek().is_some() }
    };
    let is_batch = matches!(goal, WriteGoal::Batch { .. });
    let origin = is_batch.then(|| origin::of_new_batch(index, session.keyring()));
    let request = WriteRequest { index: definition, goal, origin, changes: chunk() };
    let meet = |need| match need {
        Need::Changes => Answer::Changes(chunk()),
        Need::Store { segment, blocks } => index.storage.store(session.keyring(), segment, &blocks),
        Need::IndexEntry { number, nodes } => {
            index.storage.add_entry(session.keyring(), number, &nodes)
        }
        _ => unexpected(),
    };
    match session.exchange(Operation::Write(request), meet).or_raise() {
        Reply::Written { record, merge } => (record, merge),
        _ => unexpected(),
    }
}

/// About how much memory a change takes.
pub fn size(change: &Change) -> usize {
    let (Change::Add(row) | Change::Delete(row)) = change;
    let fields = row.cells.iter().flatten().chain([&row.key]);
    size_of_val(change) + size_of_val(&row.cells[..]) + fields.map(|f| f.len()).sum::<usize>()
}

/// A row's bytes name its version, so a dump must not change them. It keeps no bits of a NaN.
fn as_restored(kind: Kind, plain: Vec<u8>) -> Vec<u8> {
    let is_nan = match kind {
        Kind::Float4 => plain[..].try_into().map(f32::from_be_bytes).is_ok_and(f32::is_nan),
        Kind::Float8 => plain[..].try_into().map(f64::from_be_bytes).is_ok_and(f64::is_nan),
        _ => false,
    };
    if is_nan { vec![0xff; plain.len()] } else { plain }
}

fn keyring(value: &[u8]) -> Id {
    Header::parse(value).or_raise().0.keyring
}
