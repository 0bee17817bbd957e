//! What follows a new key epoch: finding the values under older ones, and moving them.

mod census;
mod reencrypt;
mod rollback;

use bsse_wire::{
    EpochId, Id,
    value::{Header, Scope},
};

pub use self::rollback::{
    after_rollback, after_transaction, before_commit, is_committed, note_change,
};
use crate::pg::{
    datum::Cell,
    error::OrRaise,
    lock::{Lock, Mode},
    relation::Table,
    spi,
    transaction::Snapshot,
};

/// The epoch of an encrypted value, if it is one of `keyring`'s. A device's reading has none.
fn epoch_of(value: Cell, keyring: Id) -> Option<EpochId> {
    let (header, _) = Header::parse(value.stored_head()).or_raise();
    let is_reading = matches!(header.scope, Scope::Device { .. });
    (header.keyring == keyring && !is_reading).then_some(header.epoch)
}

/// Locks `source` with its partitions or children, and returns those that store rows, by OID.
fn lock_tables(source: Table, mode: Mode) -> Vec<Table> {
    Lock::Table(source.0, mode).acquire();
    let sql = "SELECT unnest(bsse.table_tree($1))::oid ORDER BY 1";
    let mut tables = spi::select(&Snapshot::latest(), sql, &[&source.0], |row| Table(row.get(0)));
    tables.iter().for_each(|table| Lock::Table(table.0, mode).acquire());
    tables.retain(|table| table.stores_rows());
    tables
}
