//! The steps of `bsse_reencrypt`, which `sql/40-epochs.sql` runs in a transaction each.
//!
//! A value's header says whether it has been moved, so there is no progress to store or to lose.

use pgrx::{pg_extern, pg_sys::Oid};

use super::{epoch_of, lock_tables};
use crate::{
    pg::{
        datum::Cell,
        error::{OrRaise, required},
        lock::Mode,
        nested::Holder,
        relation::Table,
        rewrite::{Locked, Place, Rewriter},
        rows::Rows,
        transaction::{self, Snapshot},
    },
    search,
    session::Session,
};

/// A step locks at most this many rows.
const STEP_ROWS: usize = 500;

/// And no more once it has this many bytes to move.
const STEP_BYTES: usize = 1 << 20;

/// Moves some of the rows from `position` on, which is a table's OID and then a block's number.
/// Returns where to go on; NULL if one snapshot shows no row from there on that needs it.
#[pg_extern]
fn reencrypt_rows(source: Option<Oid>, position: i64) -> Option<i64> {
    let source = Table(required(source, "source"));
    source.require_ownership();
    transaction::require_read_committed("bsse_reencrypt() runs");
    let position = position.cast_unsigned();
    let start_of = |table: Table| u64::from(table.0.to_u32()) << 32;
    let mut tables = lock_tables(source, Mode::RowExclusive);
    tables.retain(|&table| start_of(table) >> 32 >= position >> 32);

    let session = Session::require();
    let newest = session.client().or_raise().epoch;
    let is_old = |value: Cell| epoch_of(value, session.keyring()).is_some_and(|e| e != newest);
    let snapshot = Snapshot::latest();
    tables.into_iter().find_map(|table| {
        table.require_ownership();
        table.require_not_in_use("re-encrypt");
        let step = Step { session, table, columns: Holder::all_of(table), is_old: &is_old };
        let places = step.find(position.saturating_sub(start_of(table)) as u32, &snapshot);
        let last = places.last()?;
        // Rows that arrive behind the table's end are the next pass's, or this one might never end.
        let next = step.renew(&places).or((places.len() == STEP_ROWS).then_some(*last));
        let offset = next.map_or(1 << 32, |place| place.block().into());
        Some(start_of(table).saturating_add(offset).cast_signed())
    })
}

#[pg_extern]
fn reencrypt_index(source: Oid) -> bool {
    Table(source).require_ownership();
    search::epochs::renew(Table(source))
}

#[pg_extern]
fn may_commit() -> bool {
    transaction::may_commit()
}

struct Step<'a> {
    session: Session,
    table: Table,
    columns: Vec<Holder>,
    is_old: &'a dyn Fn(Cell) -> bool,
}

impl Step<'_> {
    /// The first rows from `block` on that hold an old value. This locks none.
    fn find(&self, block: u32, snapshot: &Snapshot) -> Vec<Place> {
        let (mut rows, mut places) = (Rows::scan_from(self.table, block, snapshot), Vec::new());
        while !self.columns.is_empty()
            && places.len() < STEP_ROWS
            && let Some(row) = rows.advance()
        {
            let mut any = false;
            Holder::visit(&self.columns, &row, |value| any |= (self.is_old)(value));
            places.extend(any.then(|| row.place()));
        }
        places
    }

    /// Moves the rows as they now stand, and returns the first that it has left for the next step.
    ///
    /// It waits for a row only while it holds no other, so that it deadlocks with no writer.
    fn renew(&self, places: &[Place]) -> Option<Place> {
        let mut rewriter = Rewriter::begin(self.table);
        let (mut held, mut values, mut bytes) = (Vec::new(), Vec::new(), 0);
        let left = places.iter().copied().find(|&place| {
            bytes >= STEP_BYTES
                || match rewriter.lock(place, held.is_empty()) {
                    Locked::Busy => true,
                    Locked::Gone => false,
                    Locked::Row(row) => {
                        held.push(row.place());
                        Holder::visit(&self.columns, &row, |value| {
                            if (self.is_old)(value) {
                                let value = value.stored();
                                bytes += value.len();
                                values.push(value.to_vec().into());
                            }
                        });
                        false
                    }
                }
        });

        let mut renewed = self.session.renew(values).into_iter();
        let mut change =
            |value: Cell| (self.is_old)(value).then(|| renewed.next())?.map(|v| v.into_vec());
        let mut batch = search::trigger::batch_for(self.table);
        for place in held {
            let [old, new] = rewriter.replace_nested(place, &self.columns, &mut change);
            if let Some(batch) = &mut batch {
                batch.note(self.table, Some(old), Some(new));
            }
        }
        rewriter.finish();
        if let Some(batch) = batch {
            batch.finish();
        }
        left
    }
}
