//! Notices a statement that is about to write to an encrypted column.

use std::{cell::Cell, iter};

use pgrx::{PgList, pg_guard, pg_sys};

use super::{settings, types::Type};
use crate::keyring;

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::ExecutorCheckPerms_hook_type> = const { Cell::new(None) };
}

pub(super) fn install() {
    // SAFETY: hooks are chained this way, once, as the library loads.
    unsafe {
        NEXT_HOOK.set(pg_sys::ExecutorCheckPerms_hook);
        pg_sys::ExecutorCheckPerms_hook = Some(check_permissions);
    }
}

/// Runs after PostgreSQL's own checks, for each query and each COPY.
#[pg_guard]
unsafe extern "C-unwind" fn check_permissions(tables: *mut pg_sys::List, report: bool) -> bool {
    // SAFETY: the list is the statement's range table, and is passed on as it came.
    unsafe {
        let entries = PgList::<pg_sys::RangeTblEntry>::from_pg(tables);
        if entries.iter_ptr().any(|entry| writes_ciphertext(&*entry)) {
            keyring::require_writer();
        }
        let next = NEXT_HOOK.get();
        next.is_none_or(|next| pg_sys::ffi::pg_guard_ffi_boundary(|| next(tables, report)))
    }
}

/// A temporary table is the connection's own affair.
unsafe fn writes_ciphertext(entry: &pg_sys::RangeTblEntry) -> bool {
    let members = |set: *mut pg_sys::Bitmapset| {
        let after = move |&bit: &i32| Some(unsafe { pg_sys::bms_next_member(set, bit) });
        iter::successors(Some(-1), after).skip(1).take_while(|&bit| bit >= 0)
    };
    let is_encrypted = |bit: i32| {
        let number = (bit + pg_sys::FirstLowInvalidHeapAttributeNumber) as i16;
        number > 0
            && Type::of(unsafe { pg_sys::get_atttype(entry.relid, number) }).holds_ciphertext()
    };
    entry.requiredPerms & (pg_sys::ACL_INSERT | pg_sys::ACL_UPDATE) != 0
        && settings::session().is_some()
        && members(entry.insertedCols).chain(members(entry.updatedCols)).any(is_encrypted)
        && unsafe { pg_sys::get_rel_persistence(entry.relid) } as u8 != pg_sys::RELPERSISTENCE_TEMP
}
