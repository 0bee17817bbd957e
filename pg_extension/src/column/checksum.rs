//! The checksums of a table and its migration's copy. See `sql/62-migration-checksums.sql`.

use bsse_crypto::{sha256, truncate};
use bsse_wire::{Code, Failure};
use pgrx::{pg_extern, pg_sys::Oid};

use crate::pg::{
    call::{Call, Dynamic},
    error::raise,
    lock::Mode,
    relation::Table,
    rows::{Firing, Rows, Tuple},
    scope, spi,
    transaction::{self, Snapshot},
};

#[pg_extern]
fn tally_row(call: Call) -> Dynamic {
    let firing = Firing::of(call);
    // A second trigger could report changes that never were, and be gone by the switch.
    if let Some(columns) = firing.argument_if_named("bsse_tally")
        && let Some((old, new)) = firing.change()
    {
        let columns = numbers(&columns);
        let [old, new] = [old, new].map(|row| row.map(|row| digest(&row, &columns).to_vec()));
        if old != new {
            let sql = "INSERT INTO bsse.tallies SELECT $1, * \
                       FROM (VALUES ($2, -1), ($3, 1)) v (digest, sign) WHERE digest IS NOT NULL";
            spi::execute(sql, &[&firing.table().0, &old, &new]);
        }
    }
    firing.done()
}

/// The rows, their tallies and the catalog are read under one snapshot. It has none of this
/// transaction's work: triggers may have yet to report that, and a file or a trigger that it made
/// could change again with no trace.
#[pg_extern]
fn take_checksums(leaf: Oid, copy: Oid) {
    let tables = [leaf, copy].map(|table| Table(table).lock_as_owner(Mode::AccessShare));
    if transaction::is_read_committed() || transaction::has_written() {
        let message = "checksums are taken only in a REPEATABLE READ transaction of their own";
        raise(Failure::new(Code::FEATURE_NOT_SUPPORTED, message));
    }
    let sql = "SELECT bsse.begin_checksums($1, $2)";
    let columns =
        numbers(&spi::execute_returning(sql, &[&leaf, &copy], |row| row.get::<String>(0))[0]);
    let salt = bsse_crypto::random::<32>().to_vec();
    for table in tables {
        let (mut rows, mut total) = (Rows::scan_under(table, Snapshot::of_next_statement()), 0);
        while let Some(row) = rows.advance() {
            let hash = sha256(&[&salt, &digest(&row, &columns)]);
            total += i128::from(i64::from_be_bytes(truncate(hash)));
        }
        let sql = "INSERT INTO bsse.checksums VALUES ($1, bsse.checksum_basis($1), $2, $3::numeric) \
                   ON CONFLICT (relation) DO UPDATE \
                   SET (basis, salt, total) = (excluded.basis, excluded.salt, excluded.total)";
        spi::execute(sql, &[&table.0, &salt, &total.to_string()]);
    }
}

#[pg_extern]
fn update_checksum(relation: Oid) {
    Table(relation).require_ownership();
    spi::execute("SELECT bsse.add_up_tallies($1)", &[&relation]);
}

fn numbers(list: &str) -> Vec<i16> {
    list.split(' ').filter_map(|number| number.parse().ok()).collect()
}

fn digest(row: &Tuple, columns: &[i16]) -> [u8; 32] {
    scope::with_scratch_memory(|| {
        columns.iter().fold([0; 32], |so_far, &number| {
            row.with_image(number, |image| {
                sha256(&[&so_far, &[u8::from(image.is_some())], image.unwrap_or_default()])
            })
        })
    })
}
