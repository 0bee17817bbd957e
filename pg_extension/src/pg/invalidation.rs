//! Tells every backend that a table's rows have changed, by the messages that keep PostgreSQL's own
//! caches current. They are sent at commit, reach open transactions, and are replayed on standbys.

use std::cell::Cell;

use pgrx::pg_sys;

use super::relation::Table;

thread_local! {
    static RECEIVED: Cell<u64> = const { Cell::new(0) };
}

pub fn announce(table: Table) {
    // SAFETY: the table exists, and a transaction is open.
    unsafe { pg_sys::CacheInvalidateRelcacheByRelid(table.0) };
}

/// Grows with each announcement, and with other changes to any table's definition.
pub fn received() -> u64 {
    // SAFETY: it does what any lock on a table does, and nothing if no message waits.
    unsafe { pg_sys::AcceptInvalidationMessages() };
    RECEIVED.get()
}

pub(super) fn install() {
    // SAFETY: the callback neither calls PostgreSQL nor panics.
    unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(count), pg_sys::Datum::null()) };
}

extern "C-unwind" fn count(_extra: pg_sys::Datum, _table: pg_sys::Oid) {
    RECEIVED.set(RECEIVED.get().wrapping_add(1));
}
