//! Keeps passwords, values and queries out of the log of a failed statement.
//!
//! PostgreSQL logs an error with its statement, its context (a COPY line, bound parameters) and its
//! detail (a failing row), whoever raised it. So from the moment a connection handles a secret, and
//! until it commits while logged out, all three are withheld from the log. The client gets them.
//! The same goes for any statement that names bsse, since it can fail before bsse is called.

use std::{cell::Cell, ffi::CStr};

use pgrx::{PgSqlErrorCode, pg_guard, pg_sys};

thread_local! {
    static CONCEALING: Cell<bool> = const { Cell::new(false) };
    static NEXT_HOOK: Cell<pg_sys::emit_log_hook_type> = const { Cell::new(None) };
}

/// Says that the current statement may hold a secret.
pub fn conceal() {
    CONCEALING.set(true);
}

pub(super) fn after_commit() {
    CONCEALING.set(super::settings::session().is_some());
}

pub(super) fn install() {
    // SAFETY: hooks are chained this way, once, as the library loads.
    unsafe {
        NEXT_HOOK.set(pg_sys::emit_log_hook);
        pg_sys::emit_log_hook = Some(before_logging);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn before_logging(report: *mut pg_sys::ErrorData) {
    // SAFETY: PostgreSQL lends us the report, in the memory context that its strings belong to.
    unsafe {
        if (*report).sqlerrcode == PgSqlErrorCode::ERRCODE_T_R_DEADLOCK_DETECTED as i32 {
            // It lists other connections' statements. The detail that is left lists their locks.
            (*report).detail_log = std::ptr::null_mut();
        }
        if CONCEALING.get() || statement_names_bsse() {
            let report = &mut *report;
            report.hide_stmt = true;
            report.hide_ctx = true;
            report.internalquery = std::ptr::null_mut();
            if !report.detail.is_null() && report.elevel >= pgrx::PgLogLevel::ERROR as i32 {
                report.detail_log = pg_sys::pstrdup(c"Withheld by bsse.".as_ptr());
            }
        }
        if let Some(next) = NEXT_HOOK.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| next(report));
        }
    }
}

fn statement_names_bsse() -> bool {
    // SAFETY: it is null or the statement's text, which PostgreSQL is about to log.
    let text = unsafe {
        let text = pg_sys::debug_query_string;
        if text.is_null() { c"" } else { CStr::from_ptr(text) }
    };
    text.to_bytes().windows(4).any(|word| word.eq_ignore_ascii_case(b"bsse"))
}
