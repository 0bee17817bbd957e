//! Turns a statement's rows into a pending batch, or a table's rows into a new index.

use bsse_crypto::{sha256, truncate};
use bsse_value::Kind;
use bsse_wire::{
    Answer, Change, Changes, Failure, FilterColumn, Need, Origin, Reply, Row, WriteGoal,
    WriteRequest,
    value::{Content, Header, Value, damaged},
};

use super::{Part, PeerStore, relay, wire_record};
use crate::{leave, peer::Peer, session::Context, worker::Worker};

/// A batch of this many bytes costs a search about as much as one more small batch.
const BYTES_PER_BATCH: usize = 16 << 10;

/// And a segment as much as this many.
const BATCHES_PER_SEGMENT: usize = 16;

/// The next chunk is read while the engine works on one of at most this many bytes.
const READ_AHEAD: usize = 2 << 20;

/// The changes of one message, decrypted, each with its public size.
struct Chunk {
    changes: Vec<(bsse_search::Change, usize)>,
    more: bool,
}

pub fn write(
    worker: &Worker,
    peer: &mut Peer,
    context: &Context,
    request: WriteRequest,
) -> Result<Reply, Failure> {
    let WriteRequest { index, goal, origin, changes } = request;
    let part = Part::new(&context.keyring, &index)?;
    let open = |changes| Chunk::open(context, &part, goal, changes);
    let ask_for_more = |peer: &mut Peer| match peer.ask(Need::Changes)? {
        Answer::Changes(changes) => open(changes),
        _ => Err(Failure::unexpected_message()),
    };
    let mut chunk = open(changes)?;
    let mut store = PeerStore::new(peer);
    let record = relay::run(&mut store, chunk.more.then(|| worker.engine.budget()), |relay| {
        let mut writer = part.index(&worker.engine).writer();
        if let Some(Origin { newest, visible }) = origin {
            writer.set_origin(bsse_search::Origin { newest, visible });
        }
        loop {
            let is_small = chunk.changes.iter().map(|(_, size)| size).sum::<usize>() <= READ_AHEAD;
            let next = |store: &mut PeerStore| store.attempt(ask_for_more);
            let ahead = (chunk.more && is_small).then(|| relay.send(next)).transpose()?;
            for (change, public_size) in chunk.changes {
                writer.push(relay, change, public_size)?;
            }
            chunk = match ahead {
                Some(ahead) => ahead.wait()?,
                None if chunk.more => relay.send(next)?.wait()?,
                None => break,
            };
        }
        match goal {
            WriteGoal::Manifest => writer.finish_as_manifest(relay),
            WriteGoal::Batch { .. } => writer.finish(relay),
        }
    })?;
    let merge_due = match goal {
        WriteGoal::Manifest => false,
        WriteGoal::Batch { merge_after } => {
            let segments = usize::from(store.wrote);
            let weight = 1 + record.sealed.len() / BYTES_PER_BATCH + segments * BATCHES_PER_SEGMENT;
            worker.backlog.wrote(part.id, weight, merge_after)
        }
    };
    let merge = merge_due.then(|| worker.sessions.merge_token(part.keyring.id())).flatten();
    Ok(Reply::Written { record: wire_record(record), merge })
}

impl Chunk {
    fn open(
        context: &Context,
        part: &Part,
        goal: WriteGoal,
        Changes { changes, more }: Changes,
    ) -> Result<Self, Failure> {
        let changes = changes.into_iter().map(|change| {
            check_cells(context, part, &change)?;
            read_change(part, change, goal)
        });
        Ok(Self { changes: changes.collect::<Result<_, _>>()?, more })
    }
}

fn check_cells(context: &Context, part: &Part, change: &Change) -> Result<(), Failure> {
    let (Change::Add(row), Some(_)) = (change, context.sealed()) else { return Ok(()) };
    let (words, filters) = (&part.definition.words, &part.definition.filters);
    let encrypted = words.iter().map(|_| true).chain(filters.iter().map(|f| f.encrypted));
    let mut cells = row.cells.iter().zip(encrypted).filter_map(|(c, is)| c.as_ref().filter(|_| is));
    cells.try_for_each(|cell| leave::indexable(context, &Header::parse(cell)?.0))
}

/// Decrypts a change. Also returns a bound on its size that follows from the stored sizes alone.
fn read_change(
    part: &Part,
    change: Change,
    goal: WriteGoal,
) -> Result<(bsse_search::Change, usize), Failure> {
    match (change, goal) {
        (Change::Add(row), _) => {
            read_row(part, row).map(|(row, size)| (bsse_search::Change::Add(row), size))
        }
        (Change::Delete(row), WriteGoal::Batch { .. }) => {
            let (version, size) = (version(&row), row.key.len());
            Ok((bsse_search::Change::Delete { key: row.key.into_vec(), version }, size))
        }
        (Change::Delete(_), WriteGoal::Manifest) => Err(Failure::unexpected_message()),
    }
}

fn read_row(part: &Part, row: Row) -> Result<(bsse_search::Row, usize), Failure> {
    let columns = &part.definition.filters;
    let (words, filters) = row
        .cells
        .split_at_checked(part.definition.words.len())
        .filter(|(_, filters)| filters.len() == columns.len())
        .ok_or_else(Failure::unexpected_message)?;
    let mut size = row.key.len();
    let words = words
        .iter()
        .map(|cell| cell.as_ref().map(|cell| read_text(part, cell, &mut size)).transpose())
        .collect::<Result<_, _>>()?;
    let filters = filters
        .iter()
        .zip(columns)
        .map(|(cell, column)| {
            cell.as_ref().map(|cell| read_filter(part, column, cell, &mut size)).transpose()
        })
        .collect::<Result<_, _>>()?;
    let version = version(&row);
    Ok((bsse_search::Row { key: row.key.into_vec(), version, words, filters }, size))
}

fn read_text(part: &Part, cell: &[u8], size: &mut usize) -> Result<String, Failure> {
    let value = Value::parse_as(cell, Content::Value(Kind::Text))?;
    *size += value.padded_len();
    String::from_utf8(std::mem::take(&mut *part.keyring.open(&value)?)).map_err(|_| damaged())
}

fn read_filter(
    part: &Part,
    column: &FilterColumn,
    cell: &[u8],
    size: &mut usize,
) -> Result<Vec<u8>, Failure> {
    let kind = column.kind;
    if !column.encrypted {
        let key = kind.sort_key(cell)?;
        *size += key.len();
        return Ok(key);
    }
    let value = Value::parse_as(cell, Content::Value(kind))?;
    *size += kind.sort_key_bound(value.padded_len());
    Ok(kind.sort_key(&part.keyring.open(&value)?)?)
}

/// Names this version of a row, so that its delete cancels its add in whichever order they come.
pub(super) fn version(row: &Row) -> [u8; 16] {
    let fields = [Some(&row.key)].into_iter().chain(row.cells.iter().map(Option::as_ref));
    let fields: Vec<_> = fields
        .map(|field| match field {
            Some(bytes) => ((bytes.len() as u64).to_be_bytes(), &bytes[..]),
            None => ([0xff; 8], &[][..]),
        })
        .collect();
    let parts: Vec<&[u8]> = fields.iter().flat_map(|(len, bytes)| [len, *bytes]).collect();
    truncate(sha256(&parts))
}
