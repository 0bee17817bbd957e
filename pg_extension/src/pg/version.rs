//! What differs between PostgreSQL 15, 16, 17 and 18. No other file asks which it is built for.
//!
//! Each item does what the PostgreSQL item of a like name does, and is as safe to use.

use std::{
    ffi::{CStr, c_int},
    ptr::null_mut,
};

use pgrx::pg_sys::{self, Oid};

use super::executor::watch;

type Query = *mut pg_sys::QueryDesc;
type Way = pg_sys::ScanDirection::Type;

/// Builds for all versions go to one file, so `scripts/install` looks for this text in it.
#[unsafe(no_mangle)]
static BSSE_BUILT_FOR: &CStr = pg_sys::PG_VERSION_STR;

/// 18 has no name for it.
pub const POSIX_COLLATION: Oid = Oid::from_u32(951);

/// What a statement needs of one table. 16 moved it out of the range table.
#[cfg(feature = "pg15")]
pub type Permissions = pg_sys::RangeTblEntry;
#[cfg(not(feature = "pg15"))]
pub type Permissions = pg_sys::RTEPermissionInfo;

/// The statement's list of [`Permissions`].
pub fn permissions(statement: &pg_sys::PlannedStmt) -> *mut pg_sys::List {
    #[cfg(feature = "pg15")]
    return statement.rtable;
    #[cfg(not(feature = "pg15"))]
    return statement.permInfos;
}

/// Runs after PostgreSQL's own checks, for each query and each COPY.
#[cfg(feature = "pg15")]
pub unsafe extern "C-unwind" fn check_permissions(tables: *mut pg_sys::List, report: bool) -> bool {
    unsafe { super::writes::check(tables, |next| next.is_none_or(|next| next(tables, report))) }
}

/// Runs after PostgreSQL's own checks, for each query and each COPY.
#[cfg(not(feature = "pg15"))]
pub unsafe extern "C-unwind" fn check_permissions(
    tables: *mut pg_sys::List,
    needs: *mut pg_sys::List,
    report: bool,
) -> bool {
    unsafe {
        super::writes::check(needs, |next| next.is_none_or(|next| next(tables, needs, report)))
    }
}

/// Runs a query, or fetches from a cursor.
#[cfg(not(feature = "pg18"))]
pub unsafe extern "C-unwind" fn run_executor(query: Query, direction: Way, count: u64, once: bool) {
    unsafe extern "C-unwind" {
        fn standard_ExecutorRun(query: Query, direction: Way, count: u64, once: bool);
    }
    unsafe {
        watch(query, |next| next.unwrap_or(standard_ExecutorRun)(query, direction, count, once));
    }
}

/// Runs a query, or fetches from a cursor.
#[cfg(feature = "pg18")]
pub unsafe extern "C-unwind" fn run_executor(query: Query, direction: Way, count: u64) {
    unsafe extern "C-unwind" {
        fn standard_ExecutorRun(query: Query, direction: Way, count: u64);
    }
    unsafe { watch(query, |next| next.unwrap_or(standard_ExecutorRun)(query, direction, count)) }
}

/// Before 18, a pipeline is no transaction block.
#[cfg(not(feature = "pg18"))]
pub unsafe fn block_is_only_a_pipeline() -> bool {
    false
}

/// 18 opens an implicit block at a pipeline's second statement. Nothing reports whether a block is
/// implicit, but only such a one can be ended like this, which just changes its state's name.
#[cfg(feature = "pg18")]
pub unsafe fn block_is_only_a_pipeline() -> bool {
    unsafe {
        if pg_sys::MyXactFlags as u32 & pg_sys::XACT_FLAGS_PIPELINING == 0 {
            return false;
        }
        pg_sys::EndImplicitTransactionBlock();
        let was_implicit = !pg_sys::IsTransactionBlock();
        pg_sys::BeginImplicitTransactionBlock();
        was_implicit
    }
}

/// Goes through a bitmap for as long as `each` returns true. A lossy page has no rows.
#[cfg(not(feature = "pg18"))]
pub unsafe fn each_page(bitmap: *mut pg_sys::TIDBitmap, mut each: impl FnMut(u32, &[u16]) -> bool) {
    unsafe {
        let pages = pg_sys::tbm_begin_iterate(bitmap);
        while let Some(page) = pg_sys::tbm_iterate(pages).as_ref()
            && each(page.blockno, page.offsets.as_slice(page.ntuples.max(0) as usize))
        {}
        pg_sys::tbm_end_iterate(pages);
    }
}

/// Goes through a bitmap for as long as `each` returns true. A lossy page has no rows.
#[cfg(feature = "pg18")]
pub unsafe fn each_page(bitmap: *mut pg_sys::TIDBitmap, mut each: impl FnMut(u32, &[u16]) -> bool) {
    // Each row takes up a line pointer of four bytes.
    let mut rows = [0; pg_sys::BLCKSZ as usize / 4];
    unsafe {
        let pages = pg_sys::tbm_begin_private_iterate(bitmap);
        let mut page = pg_sys::TBMIterateResult::default();
        while pg_sys::tbm_private_iterate(pages, &mut page) {
            let count = match page.lossy {
                true => 0,
                false => {
                    pg_sys::tbm_extract_page_tuple(&mut page, rows.as_mut_ptr(), rows.len() as u32)
                }
            };
            if !each(page.blockno, &rows[..count as usize]) {
                break;
            }
        }
        pg_sys::tbm_end_private_iterate(pages);
    }
}

/// The columns of a descriptor, dropped ones too. They live as long as it does.
pub unsafe fn attributes<'a>(layout: pg_sys::TupleDesc) -> &'a [pg_sys::FormData_pg_attribute] {
    unsafe {
        let count = (*layout).natts as usize;
        #[cfg(not(feature = "pg18"))]
        let first = (&raw const (*layout).attrs).cast();
        // They follow an array of their compact forms.
        #[cfg(feature = "pg18")]
        let first = (*layout).compact_attrs.as_ptr().add(count).cast();
        std::slice::from_raw_parts(first, count)
    }
}

/// Whether the current role has the privileges of the table's owner.
pub unsafe fn owns_table(table: Oid) -> bool {
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::pg_class_ownercheck(table, pg_sys::GetUserId());
        #[cfg(not(feature = "pg15"))]
        return pg_sys::object_ownercheck(pg_sys::RelationRelationId, table, pg_sys::GetUserId());
    }
}

pub unsafe fn qualified_name(text: &CStr) -> *mut pg_sys::List {
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::stringToQualifiedNameList(text.as_ptr());
        #[cfg(not(feature = "pg15"))]
        return pg_sys::stringToQualifiedNameList(text.as_ptr(), null_mut());
    }
}

pub unsafe fn handle_signal(signal: u32, handler: unsafe extern "C-unwind" fn(c_int)) {
    #[cfg(not(feature = "pg18"))]
    use pg_sys::pqsignal;
    #[cfg(feature = "pg18")]
    use pg_sys::pqsignal_be as pqsignal;
    unsafe { pqsignal(signal as c_int, Some(handler)) };
}

/// Makes `row` the next version of the one at `place`, and gives it the index entries that it needs.
#[cfg(feature = "pg15")]
pub unsafe fn update_row(
    target: *mut pg_sys::ResultRelInfo,
    state: *mut pg_sys::EState,
    place: &mut pg_sys::ItemPointerData,
    row: *mut pg_sys::TupleTableSlot,
    snapshot: pg_sys::Snapshot,
) {
    let mut has_moved = false;
    unsafe {
        let table = (*target).ri_RelationDesc;
        pg_sys::simple_table_tuple_update(table, place, row, snapshot, &mut has_moved);
        if has_moved {
            pg_sys::ExecInsertIndexTuples(target, row, state, false, false, null_mut(), null_mut());
        }
    }
}

/// Makes `row` the next version of the one at `place`, and gives it the index entries that it needs.
/// A HOT update may now change what a BRIN index covers, which must then be told.
#[cfg(not(feature = "pg15"))]
pub unsafe fn update_row(
    target: *mut pg_sys::ResultRelInfo,
    state: *mut pg_sys::EState,
    place: &mut pg_sys::ItemPointerData,
    row: *mut pg_sys::TupleTableSlot,
    snapshot: pg_sys::Snapshot,
) {
    use pg_sys::TU_UpdateIndexes::{TU_None, TU_Summarizing};
    let mut indexes = TU_None;
    unsafe {
        let table = (*target).ri_RelationDesc;
        pg_sys::simple_table_tuple_update(table, place, row, snapshot, &mut indexes);
        if indexes != TU_None {
            let (conflict, arbiters, is_hot) = (null_mut(), null_mut(), indexes == TU_Summarizing);
            pg_sys::ExecInsertIndexTuples(
                target, row, state, false, false, conflict, arbiters, is_hot,
            );
        }
    }
}

/// The command of `ALTER TABLE` that gives a generated column another expression.
#[cfg(any(feature = "pg15", feature = "pg16"))]
pub const SET_EXPRESSION: Option<pg_sys::AlterTableType::Type> = None;
#[cfg(not(any(feature = "pg15", feature = "pg16")))]
pub const SET_EXPRESSION: Option<pg_sys::AlterTableType::Type> =
    Some(pg_sys::AlterTableType::AT_SetExpression);
