//! Starts the merger: a dynamic background worker, which needs no preloading and ends when done.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    ffi::c_int,
    time::{Duration, Instant},
};

use pgrx::{
    bgworkers::{BackgroundWorker, BackgroundWorkerBuilder},
    pg_guard, pg_sys,
};

use super::{scope, version};

thread_local! {
    static REQUESTED: RefCell<BTreeSet<String>> = const { RefCell::new(BTreeSet::new()) };
}

/// Has [`crate::search::merger::run`] called with `task`, of at most 127 bytes, once this
/// transaction has ended. On a standby, or with no worker slot free, nothing happens.
pub fn request(task: String) {
    // SAFETY: these read process state.
    if unsafe { !pg_sys::RecoveryInProgress() && pg_sys::IsUnderPostmaster } {
        REQUESTED.with_borrow_mut(|tasks| tasks.insert(task));
    }
}

/// Runs `body` in a transaction of its own, which commits if it returns `Some`.
pub fn transaction<T>(body: impl FnOnce() -> Option<T> + std::panic::UnwindSafe) -> Option<T> {
    // SAFETY: only the background worker calls this, between transactions.
    unsafe {
        pg_sys::SetCurrentStatementStartTimestamp();
        pg_sys::StartTransactionCommand();
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let outcome = pgrx::PgTryBuilder::new(body)
            .catch_when(GIVING_WAY, |_| None)
            .catch_when(SESSION_ENDED, |_| None)
            .execute();
        if outcome.is_some() {
            pg_sys::PopActiveSnapshot();
            pg_sys::CommitTransactionCommand();
            // Autovacuum goes by these counts of dead rows, and a busy merger never ends.
            pg_sys::pgstat_report_stat(false);
        } else {
            pg_sys::AbortCurrentTransaction();
        }
        outcome
    }
}

/// Waits between transactions. A request to stop ends the wait, and the process.
pub fn rest(time: Duration) {
    let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    let start = Instant::now();
    while let Some(left) = time.checked_sub(start.elapsed()) {
        // SAFETY: the latch is this process's own.
        unsafe {
            let (latch, milliseconds) = (pg_sys::MyLatch, left.as_millis() as i64 + 1);
            pg_sys::WaitLatch(latch, events as i32, milliseconds, pg_sys::PG_WAIT_EXTENSION);
            pg_sys::ResetLatch(latch);
        }
        super::transaction::check_for_interrupts();
    }
}

/// Two ways for a merge to stop that are no news for the log.
const GIVING_WAY: pgrx::PgSqlErrorCode = pgrx::PgSqlErrorCode::ERRCODE_LOCK_NOT_AVAILABLE;
const SESSION_ENDED: pgrx::PgSqlErrorCode =
    pgrx::PgSqlErrorCode::ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION;

pub(super) fn start_requested() {
    for task in REQUESTED.take() {
        // SAFETY: set once, when the backend connects.
        let database = unsafe { pg_sys::MyDatabaseId };
        // If no slot is free, a later write or search asks again.
        let _ = BackgroundWorkerBuilder::new("bsse merger")
            .set_library("bsse")
            .set_function("bsse_merger_main")
            .enable_spi_access()
            .set_argument(Some(database.into()))
            .set_extra(&task)
            .load_dynamic();
    }
}

#[pg_guard]
#[unsafe(no_mangle)]
pub extern "C-unwind" fn bsse_merger_main(database: pg_sys::Datum) {
    unsafe extern "C-unwind" {
        /// The function itself: pgrx's binding wraps it in code that is no signal handler.
        fn die(signal: c_int);
    }
    // SAFETY: the usual start of a background worker, which then stops as a backend would.
    unsafe {
        version::handle_signal(pg_sys::SIGTERM, die);
        pg_sys::BackgroundWorkerUnblockSignals();
        let database = pg_sys::Oid::from(database.value() as u32);
        pg_sys::BackgroundWorkerInitializeConnectionByOid(database, pg_sys::InvalidOid, 0);
    }
    scope::set_for_process(&[
        (c"default_transaction_isolation", c"read committed"),
        (c"default_transaction_read_only", c"off"),
    ]);
    crate::search::merger::run(BackgroundWorker::get_extra());
    // SAFETY: between transactions.
    unsafe { pg_sys::pgstat_report_stat(true) };
}
