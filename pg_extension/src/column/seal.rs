//! Puts values under their column's key: new ones from a trigger, stored ones when the column
//! changes. The DDL is in `sql/21-columns.sql`.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
};

use bsse_wire::{
    Bytes, Code, ColumnChange, ColumnId, Failure, Id, Operation, Reply,
    value::{Header, Scope},
};
use pgrx::{Uuid, pg_extern, pg_sys::Oid};

use super::index::tag_in;
use crate::{
    keyring,
    pg::{
        call::{Call, Dynamic},
        error::{OrRaise, raise, required},
        lock::{Lock, Mode},
        opclass,
        relation::Table,
        rewrite::{Rewriter, RowChange},
        rows::Rows,
        scope, spi,
        transaction::{self, Snapshot},
    },
    search,
    session::Session,
    worker::unexpected,
};

/// About how many bytes of stored values go to the worker at once.
pub const CHUNK_BYTES: usize = 256 << 10;

/// What [`require_tag`] decides from: the table, the column, the keyring and whether there is a tag.
type Admission = (Oid, Id, Id, bool);

thread_local! {
    /// What was admitted, and in which generation.
    static ADMITTED: RefCell<(u64, HashSet<Admission>)> = RefCell::default();
}

/// Fires before each row is inserted or updated. A value that this session has no keys for passes
/// as it is, and so does one that an UPDATE leaves alone.
#[pg_extern]
fn seal_row(call: Call) -> Dynamic {
    let row = RowChange::of(call);
    let (mut places, mut values) = (Vec::new(), Vec::new());
    for (number, column) in opclass::protected_columns(&row) {
        let Some(value) = row.changed_value(number) else { continue };
        let (header, _) = Header::parse(value).or_raise();
        let is_own = || Session::current().is_some_and(|s| s.keyring() == header.keyring);
        if may_need_resealing(&header, column) && is_own() {
            places.push((number, column, value));
            values.push((column, value.to_vec().into()));
        }
    }
    let mut changes = Vec::new();
    for ((number, column, value), resealed) in places.into_iter().zip(reseal(values)) {
        // The check lets a keyring's untagged values stay until it builds its part, and cannot tell
        // a new one from those.
        if column.is_unique() && !is_tagged(resealed.as_ref().map_or(value, |new| new), column) {
            let message = "a value for a unique column was not sealed for its blind index";
            raise(Failure::new(Code::NOT_IN_PREREQUISITE_STATE, message).hint(
                "Call bsse_create_blind_index() under this keyring, and write values through the client.",
            ));
        }
        changes.extend(resealed.map(|value| (number, value)));
    }
    row.with_values(changes.into_iter())
}

/// The check on a unique column: its index sees a duplicate only if both values have their tags.
///
/// Anyone can call this ahead of a write, and so have an answer remembered. That must be the answer
/// that the write would get, however the id is spelt and whatever DDL is attempted in between.
#[pg_extern]
fn require_tag(value: &[u8], table: Oid, column: &str) -> bool {
    let id: ColumnId = column.parse().or_raise();
    let (header, _) = Header::parse(value).or_raise();
    let tagged = tag_in(&header, id).is_some();
    let (admission, now) = ((table, id.0, header.keyring, tagged), transaction::generation());
    if !ADMITTED.with_borrow(|(then, admitted)| *then == now && admitted.contains(&admission)) {
        Lock::Table(table, Mode::AccessShare).acquire();
        let sql = "SELECT bsse.admit_to_unique($1, $2, $3, $4)::text";
        let (column, keyring) = (column.to_ascii_lowercase(), Uuid::from_bytes(header.keyring));
        spi::select(&Snapshot::latest(), sql, &[&table, &column, &keyring, &tagged], |_| ());
        ADMITTED.with_borrow_mut(|(then, admitted)| {
            if std::mem::replace(then, now) != now {
                admitted.clear();
            }
            admitted.insert(admission);
        });
    }
    true
}

#[pg_extern]
fn reseal_value(value: &[u8], column: &str) -> Vec<u8> {
    let resealed = reseal(vec![(column.parse().or_raise(), value.to_vec().into())]);
    resealed.into_iter().flatten().next().map_or_else(|| value.to_vec(), Bytes::into_vec)
}

#[pg_extern]
fn session_keyring() -> Option<Uuid> {
    Session::current().map(|session| Uuid::from_bytes(session.keyring()))
}

/// `direct` is for converting a column in place, which shows the server its plaintext.
#[pg_extern]
fn require_login(direct: bool) {
    let session = Session::require();
    if direct && session.is_sealed() {
        let message = "a sealed session cannot encrypt or decrypt a column in place";
        raise(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message).hint(
            "Encrypt it with bsse migrate. To decrypt it, copy the values to a new column through the client.",
        ));
    }
    session.client().or_raise();
}

/// Locks writers out of a table and its partitions, or everyone.
#[pg_extern]
fn lock_as_owner(source: Option<Oid>, exclusive: bool) {
    let mode = if exclusive { Mode::AccessExclusive } else { Mode::ShareRowExclusive };
    lock_tree(Table(required(source, "source")), mode);
}

/// Records `change` in the session's keyring, and puts that keyring's stored values under `id`.
/// Returns whether other keyrings have values that are not.
#[pg_extern]
fn change_column(source: Oid, column_name: &str, id: &str, change: &str) -> bool {
    let tables = lock_tree(Table(source), Mode::ShareRowExclusive);
    let (session, column) = (Session::require(), id.parse().or_raise());
    let (change, reveal) = match change {
        "index" => (ColumnChange::Index, None),
        "unindex" => (ColumnChange::Unindex, None),
        reveal => (ColumnChange::Allow(reveal.parse().or_raise()), Some(reveal)),
    };
    let id = id.to_ascii_lowercase();
    let sql = "SELECT bsse.require_own_id($1, $2)::text";
    spi::select(&Snapshot::latest(), sql, &[&source, &id], |_| ());
    keyring::change(session, Operation::ChangeColumn { column, change });
    let mut unbuilt = BTreeSet::new();
    for table in tables.into_iter().filter(|table| table.stores_rows()) {
        reseal_table(session, table, column_name, column, &mut unbuilt);
    }
    let own = session.keyring();
    if column.is_unique() && unbuilt.contains(&own) {
        let message = format!("column \"{column_name}\" holds values that were not sealed for it");
        let hint = "They cannot be checked for duplicates. Write them again through the client.";
        raise(Failure::new(Code::NOT_IN_PREREQUISITE_STATE, message).hint(hint));
    }
    let keyrings: Vec<_> = unbuilt.iter().copied().map(Uuid::from_bytes).collect();
    let sql = "SELECT bsse.note_column_parts($1, $2, $3, $4, $5)";
    spi::execute(sql, &[&source, &id, &Uuid::from_bytes(own), &reveal, &keyrings]);
    unbuilt.iter().any(|&keyring| keyring != own)
}

fn lock_tree(source: Table, mode: Mode) -> Vec<Table> {
    let lock = |table: Table| table.lock_as_owner(mode).require_not_in_use("re-seal a column of");
    lock(source);
    let sql = "SELECT relid::oid FROM pg_partition_tree($1) WHERE level > 0";
    let partitions = spi::select(&Snapshot::latest(), sql, &[&source.0], |row| Table(row.get(0)));
    partitions.iter().copied().for_each(lock);
    [vec![source], partitions].concat()
}

/// Adds to `unbuilt` each keyring that is left with values not under `id`. That can be the session's
/// own: in a sealed session, the worker tags only what the client sealed for this column.
fn reseal_table(
    session: Session,
    table: Table,
    name: &str,
    id: ColumnId,
    unbuilt: &mut BTreeSet<Id>,
) {
    let column = table.column(name);
    if column.ty.encrypted().is_none() {
        let message = format!("column \"{name}\" is not encrypted");
        raise(Failure::new(Code::DATATYPE_MISMATCH, message));
    }
    let mut rewriter = Rewriter::begin(table);
    let mut batch = search::trigger::batch_for(table);
    let mut rows = Rows::scan(table);
    let mut more = true;
    while more {
        let (mut places, mut values, mut bytes) = (Vec::new(), Vec::new(), 0);
        while bytes < CHUNK_BYTES {
            let Some(tuple) = rows.advance() else {
                more = false;
                break;
            };
            let value = scope::with_scratch_memory(|| {
                let cell = tuple.cell(&column)?;
                let (header, _) = Header::parse(cell.stored_head()).or_raise();
                if header.keyring == session.keyring() {
                    return may_need_resealing(&header, id).then(|| cell.stored().to_vec());
                }
                if tag_in(&header, id).is_none() {
                    unbuilt.insert(header.keyring);
                }
                None
            });
            if let Some(value) = value {
                bytes += value.len();
                places.push((tuple.place(), is_tagged(&value, id)));
                values.push((id, value.into()));
            }
        }
        for ((place, was_tagged), value) in places.into_iter().zip(reseal(values)) {
            if !value.as_ref().map_or(was_tagged, |value| is_tagged(value, id)) {
                unbuilt.insert(session.keyring());
            }
            let Some(value) = value else { continue };
            let [old, new] = rewriter.replace(place, &column, &value);
            if let Some(batch) = &mut batch {
                batch.note(table, Some(old), Some(new));
            }
        }
    }
    drop(rows);
    rewriter.finish();
    if let Some(batch) = batch {
        batch.finish();
    }
}

/// A sealed keyring's tags depend on the column's label too, and only the worker knows the current one.
fn may_need_resealing(header: &Header, column: ColumnId) -> bool {
    !matches!(header.scope, Scope::Column { id, label: None, .. } if id == column.0)
}

pub fn is_tagged(value: &[u8], column: ColumnId) -> bool {
    tag_in(&Header::parse(value).or_raise().0, column).is_some()
}

pub fn reseal(values: Vec<(ColumnId, Bytes)>) -> Vec<Option<Bytes>> {
    let count = values.len();
    if count == 0 {
        return Vec::new();
    }
    match Session::require().call(Operation::Reseal(values)) {
        Reply::Resealed(values) if values.len() == count => values,
        _ => unexpected(),
    }
}
