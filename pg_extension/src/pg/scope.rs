//! Runs a closure under other settings, another role or another memory context. After an error,
//! aborting the (sub)transaction puts each back.

use std::ffi::CStr;

use pgrx::pg_sys::{self, GucAction};

use super::settings;

pub type Settings = [(&'static CStr, &'static CStr)];

/// As a function's `SET` clauses do.
pub fn with_settings<T>(list: &Settings, body: impl FnOnce() -> T) -> T {
    // SAFETY: each level that is opened is closed.
    let level = unsafe { pg_sys::NewGUCNestLevel() };
    for (name, value) in list {
        settings::set(name, value, GucAction::GUC_ACTION_SAVE);
    }
    let result = body();
    unsafe { pg_sys::AtEOXact_GUC(true, level) };
    result
}

/// Frees what `body` allocates in PostgreSQL's memory, so it must return nothing that points there.
pub fn with_scratch_memory<T: 'static>(body: impl FnOnce() -> T) -> T {
    // SAFETY: the context is a child of the current one, and is left before it is deleted.
    unsafe {
        let outer = pg_sys::CurrentMemoryContext;
        let scratch = new_memory(c"bsse scratch");
        pg_sys::CurrentMemoryContext = scratch;
        let result = body();
        pg_sys::CurrentMemoryContext = outer;
        pg_sys::MemoryContextDelete(scratch);
        result
    }
}

/// A child of the current memory context.
pub(super) fn new_memory(name: &'static CStr) -> pg_sys::MemoryContext {
    // SAFETY: the name outlives the context.
    unsafe {
        pg_sys::AllocSetContextCreateInternal(
            pg_sys::CurrentMemoryContext,
            name.as_ptr(),
            pg_sys::ALLOCSET_DEFAULT_MINSIZE as usize,
            pg_sys::ALLOCSET_DEFAULT_INITSIZE as usize,
            pg_sys::ALLOCSET_DEFAULT_MAXSIZE as usize,
        )
    }
}

/// As `SECURITY DEFINER` does, for the owner of bsse's schema. `body` must run no user's code.
pub(super) fn as_owner<T>(body: impl FnOnce() -> T) -> T {
    let schema = internal_schema().expect("schema bsse was dropped");
    // SAFETY: the cache entry is read while it is held.
    let owner = unsafe {
        let cache = pg_sys::SysCacheIdentifier::NAMESPACEOID as i32;
        let entry = pg_sys::SearchSysCache1(cache, schema.into());
        assert!(!entry.is_null(), "schema bsse was dropped");
        let owner =
            (*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_namespace>(entry)).nspowner;
        pg_sys::ReleaseSysCache(entry);
        owner
    };
    as_role(owner, body)
}

/// As PostgreSQL's maintenance commands run a table owner's code: `body` can leave behind no
/// setting, temporary object or deferred work.
pub(super) fn as_role<T>(role: pg_sys::Oid, body: impl FnOnce() -> T) -> T {
    let (mut user, mut flags) = (pg_sys::InvalidOid, 0);
    let restricted = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
    // SAFETY: the role is put back, and the level that is opened is closed.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut flags);
        pg_sys::SetUserIdAndSecContext(role, flags | restricted as i32);
        let level = pg_sys::NewGUCNestLevel();
        let result = body();
        pg_sys::AtEOXact_GUC(false, level);
        pg_sys::SetUserIdAndSecContext(user, flags);
        result
    }
}

/// The schema `bsse`. The library's hooks also run in databases that have none.
pub(super) fn internal_schema() -> Option<pg_sys::Oid> {
    // SAFETY: a catalog lookup inside a transaction.
    let schema = unsafe { pg_sys::get_namespace_oid(c"bsse".as_ptr(), true) };
    (schema != pg_sys::InvalidOid).then_some(schema)
}

pub(super) fn set_for_process(list: &Settings) {
    for (name, value) in list {
        let (context, source) = (pg_sys::GucContext::PGC_SUSET, pg_sys::GucSource::PGC_S_OVERRIDE);
        // SAFETY: both are C strings, which PostgreSQL copies.
        unsafe { pg_sys::SetConfigOption(name.as_ptr(), value.as_ptr(), context, source) };
    }
}
