//! Lets errors pass unchanged through a hook that wraps PostgreSQL's own work.
//!
//! pgrx catches an error and raises a new one, with no context, position, or name of a constraint,
//! table or column. Applications read those, also from statements that have nothing to do with bsse.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pgrx::pg_sys;

/// Unwinds from [`call`] to [`guard`], while the error itself stays with PostgreSQL.
struct Pending;

/// Stands in for `#[pg_guard]` on a hook that uses [`call`].
///
/// # Safety
/// It is all that the hook does, so that no frame above it has anything to drop.
pub unsafe fn guard<T: Copy>(body: impl FnOnce() -> T) -> T {
    unsafe extern "C-unwind" {
        fn pg_re_throw() -> !;
    }
    let attempt = || match catch_unwind(AssertUnwindSafe(body)) {
        Ok(result) => Some(result),
        Err(payload) if payload.is::<Pending>() => None,
        Err(payload) => resume_unwind(payload),
    };
    match unsafe { pgrx::pgrx_extern_c_guard(attempt) } {
        Some(result) => result,
        None => unsafe { pg_re_throw() },
    }
}

/// As `PG_TRY` does.
///
/// # Safety
/// It runs under [`guard`], and nothing between the two catches panics. `function` only calls a C
/// function, and not through `pg_sys`, whose wrappers would catch the error first.
pub unsafe fn call<T: Copy>(function: impl FnOnce() -> T + Copy) -> T {
    let mut result = None;
    unsafe {
        let outer = (pg_sys::PG_exception_stack, pg_sys::error_context_stack);
        cee_scape::call_with_sigsetjmp(false, |buffer| {
            pg_sys::PG_exception_stack = std::ptr::from_ref(buffer).cast_mut().cast();
            result = Some(function());
            0
        });
        (pg_sys::PG_exception_stack, pg_sys::error_context_stack) = outer;
    }
    result.unwrap_or_else(|| resume_unwind(Box::new(Pending)))
}
