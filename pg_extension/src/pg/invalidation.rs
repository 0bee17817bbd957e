//! Tells every backend that a table's rows have changed, by the messages that keep PostgreSQL's own
//! caches current. They are sent at commit, reach open transactions, and are replayed on standbys.

use std::cell::Cell;

use pgrx::{pg_guard, pg_sys};

use super::{relation::Table, settings};

thread_local! {
    static RECEIVED: Cell<u64> = const { Cell::new(0) };
    /// The table whose announcements count.
    static WATCHED: Cell<pg_sys::Oid> = const { Cell::new(pg_sys::InvalidOid) };
    static WAS_ANNOUNCED: Cell<bool> = const { Cell::new(false) };
}

pub fn announce(table: Table) {
    // SAFETY: the table exists, and a transaction is open.
    unsafe { pg_sys::CacheInvalidateRelcacheByRelid(table.0) };
}

/// Grows with each announcement of the table that is [watched](watch), and now and then besides.
pub fn received() -> u64 {
    // SAFETY: it does what any lock on a table does, and nothing if no message waits.
    unsafe { pg_sys::AcceptInvalidationMessages() };
    RECEIVED.get()
}

/// Counts a message that there is reason to think is on its way.
pub fn assume() {
    RECEIVED.set(RECEIVED.get().wrapping_add(1));
}

/// Counts the announcements of `table`, and has plans with sealed literals parsed again after each.
/// A rollback repeats its transaction's announcements, to that backend alone.
pub fn watch(table: Table) {
    WATCHED.set(table.0);
}

/// A statement that was being parsed when the message came has been cached since.
pub(super) fn after_transaction() {
    if WAS_ANNOUNCED.take() {
        settings::reset_session_plans();
    }
}

pub(super) fn install() {
    // SAFETY: the callback only marks plans, as PostgreSQL's own do, and does not panic.
    unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(count), pg_sys::Datum::null()) };
}

#[pg_guard]
extern "C-unwind" fn count(_extra: pg_sys::Datum, table: pg_sys::Oid) {
    // No OID stands for all tables.
    if [WATCHED.get(), pg_sys::InvalidOid].contains(&table) {
        assume();
        WAS_ANNOUNCED.set(true);
        settings::reset_session_plans();
    }
}
