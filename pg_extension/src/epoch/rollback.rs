//! Keeps a value whose epoch was rolled back out of the tables, where no key would ever open it.
//!
//! The rollback undoes the rows and the plans that hold such values. But a procedural language's
//! variables outlive it, and nothing sees one being stored. So the tables are checked instead.

use std::cell::Cell;

use bsse_wire::{Code, Failure};

use super::census::count_values;
use crate::{
    pg::{
        error::raise,
        relation::Table,
        spi,
        transaction::{self, Snapshot},
    },
    session::Session,
};

thread_local! {
    /// When the statement started that last changed a keyring in this transaction.
    static CHANGED: Cell<Option<i64>> = const { Cell::new(None) };
    /// The same, once that very statement has gone on to a rollback.
    static UNDONE: Cell<Option<i64>> = const { Cell::new(None) };
    /// Whether that rollback was of a part of this transaction.
    static IS_SUSPECT: Cell<bool> = const { Cell::new(false) };
}

pub fn note_change() {
    CHANGED.set(Some(transaction::statement_start()));
}

/// Whether no rollback can take away the newest epoch that this process sees.
pub fn is_committed() -> bool {
    CHANGED.get().is_none() && !transaction::is_parallel_worker()
}

/// After that of a transaction or of a subtransaction.
pub fn after_rollback() {
    if CHANGED.get() == Some(transaction::statement_start()) {
        UNDONE.set(CHANGED.get());
        IS_SUSPECT.set(true);
    }
}

pub fn after_transaction() {
    CHANGED.set(None);
    IS_SUSPECT.set(false);
}

pub fn before_commit() {
    // A procedure's variables last through all the transactions of its statement.
    let is_suspect = IS_SUSPECT.get() || UNDONE.get() == Some(transaction::statement_start());
    let Some(Ok(session)) = is_suspect.then(Session::parse).flatten() else { return };
    let sql = "SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation IS NOT NULL \
               AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')";
    let mut written = spi::select(&Snapshot::latest(), sql, &[], |row| Table(row.get(0)));
    written.retain(|table| table.stores_rows());
    let used = count_values(&written, session.keyring());
    if used.is_empty() {
        return;
    }
    let known = session.epochs();
    if used.keys().any(|epoch| !known.contains(epoch)) {
        let message = "a value was stored whose key epoch has been rolled back";
        let hint = "Assign encrypted variables again after rolling back a change to the keyring.";
        raise(Failure::new(Code::NOT_IN_PREREQUISITE_STATE, message).hint(hint));
    }
}
