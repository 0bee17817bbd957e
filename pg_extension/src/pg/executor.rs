//! Knows which query is running, so that a sealed session's values can go to the worker in batches.

use std::cell::Cell;

use pgrx::{
    pg_guard,
    pg_sys::{self, QueryDesc, ScanDirection, ffi::pg_guard_ffi_boundary},
};

use super::output;

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::ExecutorRun_hook_type> = const { Cell::new(None) };
    static RUNNING: Cell<Option<Run>> = const { Cell::new(None) };
    static RUNS: Cell<u64> = const { Cell::new(0) };
}

/// One call of the executor. A cursor has one for each fetch.
#[derive(Clone, Copy)]
pub struct Run {
    pub query: *mut QueryDesc,
    /// No other run of this process has it.
    pub number: u64,
}

/// Puts back the run that another interrupted, after an error too.
struct Outer(Option<Run>);

/// The innermost run. Its query lives at least until the caller returns.
pub fn running() -> Option<Run> {
    RUNNING.get()
}

pub fn install() {
    // SAFETY: hooks are chained this way, once, as the library loads.
    unsafe {
        NEXT_HOOK.set(pg_sys::ExecutorRun_hook);
        pg_sys::ExecutorRun_hook = Some(run);
    }
}

#[cfg(not(feature = "pg18"))]
#[pg_guard]
unsafe extern "C-unwind" fn run(
    query: *mut QueryDesc,
    direction: ScanDirection::Type,
    count: u64,
    once: bool,
) {
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        watch(query, || match NEXT_HOOK.get() {
            Some(next) => pg_guard_ffi_boundary(|| next(query, direction, count, once)),
            None => pg_sys::standard_ExecutorRun(query, direction, count, once),
        });
    }
}

#[cfg(feature = "pg18")]
#[pg_guard]
unsafe extern "C-unwind" fn run(query: *mut QueryDesc, direction: ScanDirection::Type, count: u64) {
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        watch(query, || match NEXT_HOOK.get() {
            Some(next) => pg_guard_ffi_boundary(|| next(query, direction, count)),
            None => pg_sys::standard_ExecutorRun(query, direction, count),
        });
    }
}

/// # Safety
/// `query` has been started, and `run` runs it.
unsafe fn watch(query: *mut QueryDesc, run: impl FnOnce()) {
    RUNS.set(RUNS.get() + 1);
    let _outer = Outer(RUNNING.replace(Some(Run { query, number: RUNS.get() })));
    unsafe { output::in_batches(query, run) };
}

impl Drop for Outer {
    fn drop(&mut self) {
        RUNNING.set(self.0);
    }
}
