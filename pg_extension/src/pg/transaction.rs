//! The current transaction: who runs it, when it ends, and what it sees.

use std::{
    cell::{Cell, RefCell},
    ffi::c_void,
    ptr::null_mut,
};

use bsse_wire::{Code, Failure};
use pgrx::{pg_guard, pg_sys};

use super::error::raise;
use crate::{epoch, search::trigger, session::Session};

thread_local! {
    static GENERATION: Cell<u64> = const { Cell::new(0) };
    static CLEANERS: RefCell<Vec<fn()>> = const { RefCell::new(Vec::new()) };
}

/// Changes whenever a transaction ends or a savepoint is rolled back. What was read from a table
/// in another generation must be read again.
pub fn generation() -> u64 {
    GENERATION.get()
}

/// Calls `clean` once, when the [`generation`] next changes. It must not call PostgreSQL.
pub fn when_generation_ends(clean: fn()) {
    CLEANERS.with_borrow_mut(|cleaners| cleaners.push(clean));
}

/// Names a subtransaction, or the top level, within its transaction.
pub type Subtransaction = pg_sys::SubTransactionId;

pub fn subtransaction() -> Subtransaction {
    // SAFETY: it reads process state.
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

/// When the client's current statement arrived, which tells it from the others.
pub fn statement_start() -> pg_sys::TimestampTz {
    // SAFETY: it reads process state.
    unsafe { pg_sys::GetCurrentStatementStartTimestamp() }
}

pub fn is_parallel_worker() -> bool {
    // SAFETY: set once, when the process starts.
    unsafe { pg_sys::ParallelWorkerNumber >= 0 }
}

/// The role that the connection belongs to, whatever `SET ROLE` says.
pub fn session_role() -> String {
    // SAFETY: a catalog lookup inside a transaction.
    let name =
        unsafe { super::owned(pg_sys::GetUserNameFromId(pg_sys::GetSessionUserId(), false)) };
    name.unwrap_or_default()
}

/// Whether the transaction began with `BEGIN`, or is of a query string with several statements.
pub fn is_in_block() -> bool {
    // SAFETY: they leave process state as they found it.
    unsafe { pg_sys::IsTransactionBlock() && !super::version::block_is_only_a_pipeline() }
}

/// Whether a savepoint or an exception handler is in force.
pub fn is_in_subtransaction() -> bool {
    // SAFETY: it reads process state.
    unsafe { pg_sys::IsSubTransaction() }
}

/// Whether the transaction has changed or locked a row.
pub fn has_written() -> bool {
    // SAFETY: it reads process state.
    unsafe { pg_sys::GetTopTransactionIdIfAny() != pg_sys::InvalidTransactionId }
}

/// Whether each statement sees all that was committed before it.
pub fn is_read_committed() -> bool {
    // SAFETY: it reads process state.
    unsafe { pg_sys::XactIsoLevel <= pg_sys::XACT_READ_COMMITTED as i32 }
}

/// Whether reading a row can make this transaction or another fail.
pub fn is_serializable() -> bool {
    // SAFETY: it reads process state.
    unsafe { pg_sys::XactIsoLevel == pg_sys::XACT_SERIALIZABLE as i32 }
}

/// Refuses what needs each statement to see all that is committed.
pub fn require_read_committed(what: &str) {
    if !is_read_committed() {
        let message = format!("{what} only in a READ COMMITTED transaction");
        let hint = "Start the transaction with BEGIN ISOLATION LEVEL READ COMMITTED.";
        raise(Failure::new(Code::FEATURE_NOT_SUPPORTED, message).hint(hint));
    }
}

/// Refuses what writes. PostgreSQL would too, but would name a statement that the user never sent.
pub fn require_primary() {
    // SAFETY: it reads shared state.
    if unsafe { pg_sys::RecoveryInProgress() } {
        let hint = "Send it to the primary. Checkpoints and reads of an oblivious vault write too.";
        let message = "this bsse operation writes, so it cannot run on a standby";
        raise(Failure::new(Code::new("25006"), message).hint(hint));
    }
}

/// Whether the procedure that is calling may commit, as it may not inside a transaction block.
pub fn may_commit() -> bool {
    // SAFETY: these read process state.
    unsafe { pg_sys::SPI_inside_nonatomic_context() && !pg_sys::IsSubTransaction() }
}

/// Has this transaction's commit reach the disk before it is reported, whatever `synchronous_commit` says.
pub fn commit_durably() {
    // SAFETY: it sets a flag, which the end of the transaction clears.
    unsafe { pg_sys::ForceSyncCommit() };
}

pub fn check_for_interrupts() {
    pg_sys::check_for_interrupts!();
}

/// A view of the database that stays the same over any number of queries.
pub struct Snapshot(pub(super) pg_sys::Snapshot);

impl Snapshot {
    /// What the calling statement sees.
    pub fn of_statement() -> Self {
        // SAFETY: SQL functions are called inside a transaction.
        unsafe {
            match pg_sys::ActiveSnapshotSet() {
                true => Self::keep(pg_sys::GetActiveSnapshot()),
                false => Self::of_next_statement(),
            }
        }
    }

    /// What a statement that began now would see, at the transaction's isolation level.
    pub fn of_next_statement() -> Self {
        // SAFETY: as above.
        unsafe { Self::keep(pg_sys::GetTransactionSnapshot()) }
    }

    /// All that is committed by now, at any isolation level, as for PostgreSQL's own catalogs.
    /// In a parallel query, only the catalogs may have a new snapshot.
    pub fn latest() -> Self {
        // SAFETY: as above.
        unsafe {
            match pg_sys::IsInParallelMode() {
                true => Self::keep(pg_sys::GetCatalogSnapshot(pg_sys::InvalidOid)),
                false => Self::keep(pg_sys::GetLatestSnapshot()),
            }
        }
    }

    unsafe fn keep(snapshot: pg_sys::Snapshot) -> Self {
        Self(unsafe { pg_sys::RegisterSnapshot(snapshot) })
    }
}

impl Clone for Snapshot {
    fn clone(&self) -> Self {
        // SAFETY: it is registered, and so stays as it is.
        unsafe { Self::keep(self.0) }
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: registered in `keep`, with the resource owner that is still current.
            unsafe { pg_sys::UnregisterSnapshot(self.0) };
        }
    }
}

/// pgrx's own callbacks outlive PREPARE TRANSACTION, so these are permanent and see every event.
pub(super) fn install() {
    // SAFETY: the callbacks are guarded, and raise errors only before a commit.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction), null_mut());
        pg_sys::RegisterSubXactCallback(Some(on_subtransaction), null_mut());
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn on_transaction(event: pg_sys::XactEvent::Type, _extra: *mut c_void) {
    use pg_sys::XactEvent::*;
    match event {
        XACT_EVENT_COMMIT | XACT_EVENT_PREPARE => {
            super::log::after_commit();
            super::background::start_requested();
        }
        XACT_EVENT_ABORT => {
            trigger::discard(None);
            Session::after_abort();
            epoch::after_rollback();
            super::background::start_requested();
        }
        XACT_EVENT_PRE_COMMIT | XACT_EVENT_PRE_PREPARE => {
            epoch::before_commit();
            trigger::before_commit();
            return Session::confirm_input();
        }
        _ => return,
    }
    epoch::after_transaction();
    super::invalidation::after_transaction();
    end_generation();
}

#[pg_guard]
unsafe extern "C-unwind" fn on_subtransaction(
    event: pg_sys::SubXactEvent::Type,
    id: pg_sys::SubTransactionId,
    _parent: pg_sys::SubTransactionId,
    _extra: *mut c_void,
) {
    if event == pg_sys::SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
        trigger::discard(Some(id));
        epoch::after_rollback();
        end_generation();
    }
}

/// Has all that was read from tables read again, as after a change to the keyring.
pub fn end_generation() {
    GENERATION.set(GENERATION.get() + 1);
    CLEANERS.take().into_iter().for_each(|clean| clean());
}
