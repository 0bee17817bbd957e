//! The version of the SQL declarations that a database has.
//!
//! A new library takes effect at once, and its SQL only with `ALTER EXTENSION`. In between, whatever
//! needs keys is refused. The rest goes on, since dumps, DDL and that very statement call the library.

use bsse_wire::{Code, Failure};

use crate::pg::{error::raise, spi, transaction::Snapshot};

const LIBRARY: &str = env!("CARGO_PKG_VERSION");

/// Refuses a database whose extension is of another version than this library.
pub fn require_served() {
    let sql = "SELECT extversion FROM pg_extension WHERE extname = 'bsse'";
    let installed = spi::select(&Snapshot::latest(), sql, &[], |row| row.get::<String>(0));
    if let Some(other) = installed.iter().find(|version| *version != LIBRARY) {
        let message = format!("this database has bsse {other}, but the library is {LIBRARY}");
        let hint = "If the library is newer, run ALTER EXTENSION bsse UPDATE. \
                    If it is older, install the newer one and connect again.";
        raise(Failure::new(Code::new("55000"), message).hint(hint));
    }
}
