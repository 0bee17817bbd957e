//! The `bsse.*` settings.

use std::{
    cell::Cell,
    ffi::{CStr, CString, c_char, c_void},
};

use bsse_wire::{Failure, Token};
use pgrx::{GucContext, GucFlags, GucRegistry, GucSetting, pg_guard, pg_sys};

type Text = GucSetting<Option<CString>>;

static WORKER: Text = Text::new(Some(c"/run/bsse/worker.sock"));
static SESSION: Text = Text::new(Some(c""));
static SEARCH_TABLE: Text = Text::new(Some(c""));
static SESSION_TIMEOUT: GucSetting<i32> = GucSetting::<i32>::new(8 * 60 * 60);
static MERGE_AFTER: GucSetting<i32> = GucSetting::<i32>::new(64);
/// Only SQL reads it.
static SHARD_RETENTION: GucSetting<i32> = GucSetting::<i32>::new(24 * 60 * 60);

thread_local! {
    static PLANS_DEPEND_ON_SESSION: Cell<bool> = const { Cell::new(false) };
    /// `bsse.session`, parsed once, since operators ask for it with every row.
    static TOKEN: Cell<Option<Option<Token>>> = const { Cell::new(None) };
}

pub fn worker() -> String {
    text(&WORKER).unwrap_or_default()
}

/// The token; `None` when logged out.
pub fn session() -> Option<Result<Token, Failure>> {
    TOKEN.get().map(|token| token.ok_or_else(Failure::session_ended))
}

pub fn search_table() -> Option<String> {
    text(&SEARCH_TABLE)
}

pub fn session_timeout_seconds() -> u32 {
    SESSION_TIMEOUT.get().unsigned_abs()
}

pub fn merge_after() -> u32 {
    MERGE_AFTER.get().unsigned_abs()
}

/// Does as `SET` or `SET LOCAL` would.
pub fn set_session(token: &str, local: bool) {
    use pg_sys::GucAction::{GUC_ACTION_LOCAL, GUC_ACTION_SET};
    let action = if local { GUC_ACTION_LOCAL } else { GUC_ACTION_SET };
    set(c"bsse.session", &super::c_string(token), action);
}

/// Says that a literal may just have been sealed into a cached plan. When the session changes, such
/// plans are parsed again, so that they act under the session that runs them.
pub fn plans_depend_on_session() {
    PLANS_DEPEND_ON_SESSION.set(true);
}

/// Has cached plans parsed again, if any may hold a sealed literal.
pub(super) fn reset_session_plans() {
    if PLANS_DEPEND_ON_SESSION.get() {
        // SAFETY: it only marks plans, as it does when session_replication_role changes.
        unsafe { pg_sys::ResetPlanCache() };
    }
}

pub(super) fn set(name: &CStr, value: &CStr, action: pg_sys::GucAction::Type) {
    let (context, source) = (pg_sys::GucContext::PGC_USERSET, pg_sys::GucSource::PGC_S_SESSION);
    // SAFETY: both are C strings, which PostgreSQL copies.
    unsafe {
        let (name, value) = (name.as_ptr(), value.as_ptr());
        pg_sys::set_config_option(name, value, context, source, action, true, 0, false);
    }
}

pub(super) fn install() {
    GucRegistry::define_string_guc(
        c"bsse.worker",
        c"Where bsse-worker listens.",
        c"The absolute path of a UNIX socket, or a loopback address and port.",
        &WORKER,
        GucContext::Suset,
        GucFlags::default(),
    );
    GucRegistry::define_string_guc(
        c"bsse.search_table",
        c"The table that is searched when a search names none.",
        c"",
        &SEARCH_TABLE,
        GucContext::Userset,
        GucFlags::default(),
    );
    GucRegistry::define_int_guc(
        c"bsse.session_timeout",
        c"How long a session lasts unused.",
        c"Read at login. Zero means no limit.",
        &SESSION_TIMEOUT,
        0,
        i32::MAX,
        GucContext::Suset,
        GucFlags::UNIT_S,
    );
    GucRegistry::define_int_guc(
        c"bsse.merge_after",
        c"How many pending batches start a background merge.",
        c"Zero turns background merges off.",
        &MERGE_AFTER,
        0,
        i32::MAX,
        GucContext::Suset,
        GucFlags::default(),
    );
    GucRegistry::define_int_guc(
        c"bsse.shard_retention",
        c"How long shards keep the blocks that an index no longer needs.",
        c"It must cover the lag of standbys, and the age of backups that may be restored.",
        &SHARD_RETENTION,
        0,
        i32::MAX,
        GucContext::Suset,
        GucFlags::UNIT_S,
    );
    // SAFETY: the hook is guarded, and raises no error.
    unsafe {
        GucRegistry::define_string_guc_with_hooks(
            c"bsse.session",
            c"The token of the session that this connection is in.",
            c"bsse_login() sets it. Empty means logged out.",
            &SESSION,
            GucContext::Userset,
            GucFlags::NO_SHOW_ALL,
            None,
            Some(before_session_changes),
            None,
        );
        pg_sys::MarkGUCPrefixReserved(c"bsse".as_ptr());
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn before_session_changes(new: *const c_char, _extra: *mut c_void) {
    // SAFETY: PostgreSQL passes the setting's new value.
    let new = unsafe { super::owned(new) }.filter(|token| !token.is_empty());
    if new.is_some() {
        super::log::conceal();
    }
    let new = new.map(|token| token.parse().ok());
    if TOKEN.replace(new) != new {
        reset_session_plans();
        PLANS_DEPEND_ON_SESSION.set(false);
    }
}

fn text(setting: &Text) -> Option<String> {
    setting.get().filter(|text| !text.is_empty()).map(|text| text.to_string_lossy().into_owned())
}
