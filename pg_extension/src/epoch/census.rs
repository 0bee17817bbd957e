//! Counts what a table and its search index hold under each epoch.

use std::collections::HashMap;

use bsse_wire::{EpochId, Id};
use pgrx::{name, pg_extern, pg_sys::Oid, prelude::TableIterator};

use super::{epoch_of, lock_tables};
use crate::{
    pg::{lock::Mode, nested::Holder, relation::Table, rows::Rows, transaction::Snapshot},
    search,
    session::Session,
};

/// How many of `keyring`'s values these tables hold under each epoch.
pub fn count_values(tables: &[Table], keyring: Id) -> HashMap<EpochId, i64> {
    let (snapshot, mut counts) = (Snapshot::latest(), HashMap::new());
    for &table in tables {
        let (columns, mut rows) = (Holder::all_of(table), Rows::scan_from(table, 0, &snapshot));
        while !columns.is_empty()
            && let Some(row) = rows.advance()
        {
            Holder::visit(&columns, &row, |value| {
                if let Some(epoch) = epoch_of(value, keyring) {
                    *counts.entry(epoch).or_default() += 1;
                }
            });
        }
    }
    counts
}

/// It counts rows that row security hides, so it is for the table's owner.
#[pg_extern]
fn count_by_epoch(
    source: Oid,
) -> TableIterator<
    'static,
    (
        name!(epoch, Option<i32>),
        name!(is_newest, bool),
        name!(stored_values, i64),
        name!(index_records, i64),
    ),
> {
    let (source, session) = (Table(source), Session::require());
    source.require_ownership();
    let values = count_values(&lock_tables(source, Mode::AccessShare), session.keyring());
    let records = search::epochs::count(source, session.keyring());
    // Asked for last, so that it has any epoch that began meanwhile.
    let epochs = session.epochs();

    let mut used: Vec<_> = values.keys().chain(records.keys()).collect();
    used.sort_unstable();
    used.dedup();
    let row = |id: &EpochId| {
        let count = |counts: &HashMap<EpochId, i64>| counts.get(id).copied().unwrap_or(0);
        let number = epochs.iter().position(|known| known == id).map(|at| at as i32 + 1);
        (number, epochs.last() == Some(id), count(&values), count(&records))
    };
    TableIterator::new(used.into_iter().map(row).collect::<Vec<_>>())
}
