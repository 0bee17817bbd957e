//! Knows which query is running, so that a sealed session's values can go to the worker in batches.

use std::cell::Cell;

use pgrx::pg_sys::{self, QueryDesc};

use super::{output, passing, version, writes};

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
        pg_sys::ExecutorRun_hook = Some(version::run_executor);
    }
}

/// The body of the hook. `run` calls the next one, if there is any, or else PostgreSQL's function.
///
/// # Safety
/// `query` has been started, and `run` runs it. Both [`passing::guard`] and [`passing::call`] apply.
pub unsafe fn watch(query: *mut QueryDesc, run: impl FnOnce(pg_sys::ExecutorRun_hook_type) + Copy) {
    unsafe {
        passing::guard(|| {
            writes::check_if_missed(query);
            RUNS.set(RUNS.get() + 1);
            let _outer = Outer(RUNNING.replace(Some(Run { query, number: RUNS.get() })));
            let next = NEXT_HOOK.get();
            output::in_batches(query, || passing::call(move || run(next)));
        });
    }
}

impl Drop for Outer {
    fn drop(&mut self) {
        RUNNING.set(self.0);
    }
}
