//! Notices a statement that is about to write to an encrypted column.

use std::{cell::Cell, iter};

use pgrx::{PgList, pg_sys};

use super::{passing, settings, types::Type, version};
use crate::keyring;

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::ExecutorCheckPerms_hook_type> = const { Cell::new(None) };
    static HAS_CHECKED: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn install() {
    // SAFETY: hooks are chained this way, once, as the library loads.
    unsafe {
        NEXT_HOOK.set(pg_sys::ExecutorCheckPerms_hook);
        pg_sys::ExecutorCheckPerms_hook = Some(version::check_permissions);
    }
}

/// The hook's body. `pass_on` is given the next hook, to call with the arguments as they came.
///
/// # Safety
/// `needs` is the statement's list of [`version::Permissions`]. Both [`passing::guard`] and
/// [`passing::call`] apply.
pub(super) unsafe fn check(
    needs: *mut pg_sys::List,
    pass_on: impl FnOnce(pg_sys::ExecutorCheckPerms_hook_type) -> bool + Copy,
) -> bool {
    let next = NEXT_HOOK.get();
    unsafe {
        passing::guard(|| {
            refuse_readers(needs);
            passing::call(move || pass_on(next))
        })
    }
}

/// A query can load the library as it starts, when the hook's turn has passed.
///
/// # Safety
/// `query` has been started.
pub(super) unsafe fn check_if_missed(query: *mut pg_sys::QueryDesc) {
    if !HAS_CHECKED.get() {
        unsafe { refuse_readers(version::permissions(&*(*query).plannedstmt)) };
    }
}

unsafe fn refuse_readers(needs: *mut pg_sys::List) {
    HAS_CHECKED.set(true);
    let entries = unsafe { PgList::<version::Permissions>::from_pg(needs) };
    if entries.iter_ptr().any(|entry| unsafe { writes_ciphertext(&*entry) }) {
        keyring::require_writer();
    }
}

/// A temporary table is the connection's own affair.
unsafe fn writes_ciphertext(entry: &version::Permissions) -> bool {
    let members = |set: *mut pg_sys::Bitmapset| {
        let after = move |&bit: &i32| Some(unsafe { pg_sys::bms_next_member(set, bit) });
        iter::successors(Some(-1), after).skip(1).take_while(|&bit| bit >= 0)
    };
    let is_encrypted = |bit: i32| {
        let number = (bit + pg_sys::FirstLowInvalidHeapAttributeNumber) as i16;
        number > 0
            && Type::of(unsafe { pg_sys::get_atttype(entry.relid, number) }).holds_ciphertext()
    };
    entry.requiredPerms & (pg_sys::ACL_INSERT | pg_sys::ACL_UPDATE) as pg_sys::AclMode != 0
        && settings::session().is_some()
        && members(entry.insertedCols).chain(members(entry.updatedCols)).any(is_encrypted)
        && unsafe { pg_sys::get_rel_persistence(entry.relid) } as u8 != pg_sys::RELPERSISTENCE_TEMP
}
