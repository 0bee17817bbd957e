//! The calling conventions of a blind index's operator classes, and their one option: the column's
//! id. So the index itself says which column is protected, through renames, partitions and dumps.

use std::ffi::CStr;

use bsse_value::Kind;
use bsse_wire::ColumnId;
use pgrx::{
    FromDatum, PgList,
    pg_sys::{self, Datum, Oid},
};

use super::{
    call::{Call, Dynamic},
    datum::Cell,
    error::OrRaise,
    owned,
    rewrite::RowChange,
    types::Type,
};

const COLUMN_OPTION: &CStr = c"bsse_column";

/// Strategy 1 compares with the indexed type; this plus a [`Kind::code`], with that plain type.
const FIRST_PLAIN_STRATEGY: u8 = 2;

// From access/gin.h.
const GIN_FALSE: i8 = 0;
const GIN_MAYBE: i8 = 2;
const GIN_SEARCH_MODE_ALL: i32 = 2;

/// As PostgreSQL parses the options. Each field is the offset of a C string, or zero.
#[repr(C)]
struct Options {
    varlena_header: i32,
    column: i32,
    /// What `bsse_decrypt_column` makes of the index. Only SQL reads it.
    plain: i32,
}

/// A call of GIN's `extractValue` or `extractQuery`.
pub struct GinCall(Call);

// SAFETY, for this whole file: only PostgreSQL can pass an `internal`, and to the support functions
// of an operator class it passes what its manual lists.
pub fn declare_options(call: Call) {
    let offsets = [std::mem::offset_of!(Options, column), std::mem::offset_of!(Options, plain)];
    unsafe {
        let options = argument(call, 0).cast_mut_ptr();
        pg_sys::init_local_reloptions(options, size_of::<Options>());
        for (name, offset) in [COLUMN_OPTION, c"plain"].into_iter().zip(offsets) {
            let (name, empty) = (name.as_ptr(), c"".as_ptr());
            pg_sys::add_local_string_reloption(
                options,
                name,
                empty,
                empty,
                None,
                None,
                offset as i32,
            );
        }
    }
}

/// GIN's `triConsistent`. It never says yes, so every candidate is checked with `=`.
pub fn any_key_may_match(call: Call) -> i8 {
    let count = unsafe { argument(call, 3) }.value() as i32 as usize;
    let is_absent = |i| unsafe { *argument(call, 0).cast_mut_ptr::<i8>().add(i) } == GIN_FALSE;
    if count > 0 && (0..count).all(is_absent) { GIN_FALSE } else { GIN_MAYBE }
}

/// The number and id of each protected column of the row's table.
pub fn protected_columns(row: &RowChange) -> Vec<(i16, ColumnId)> {
    let indexes = unsafe { PgList::<Oid>::from_pg(pg_sys::RelationGetIndexList(row.relation())) };
    let mut columns: Vec<_> = indexes.iter_oid().filter_map(protected_column).collect();
    columns.sort_by_key(|&(number, id)| (number, !id.is_unique()));
    columns.dedup_by_key(|&mut (number, _)| number);
    columns
}

impl GinCall {
    pub fn of(call: Call) -> Self {
        Self(call)
    }

    /// The indexed value, or a probe of the same type.
    pub fn value(&self) -> Cell<'_> {
        unsafe { Cell::new(argument(self.0, 0), self.indexed_type()) }
    }

    /// The probe of `extractQuery`, if its type is a plain one. The strategy number tells.
    pub fn plain_probe(&self) -> Option<(Kind, Cell<'_>)> {
        let strategy = unsafe { argument(self.0, 2) }.value() as u8;
        let kind = Kind::from_code(strategy.checked_sub(FIRST_PLAIN_STRATEGY)?)?;
        Some((kind, unsafe { Cell::new(argument(self.0, 0), Type::plain(kind)) }))
    }

    pub fn indexed_type(&self) -> Type {
        let (mut types, mut count) = (std::ptr::null_mut::<Oid>(), 0);
        unsafe {
            pg_sys::get_func_signature((*(*self.0.0).flinfo).fn_oid, &mut types, &mut count);
            Type(*types)
        }
    }

    pub fn column(&self) -> ColumnId {
        let id = unsafe {
            let options = pg_sys::get_fn_opclass_options((*self.0.0).flinfo).cast::<Options>();
            let offset = options.as_ref().map(|options| options.column).filter(|&at| at > 0);
            offset.and_then(|offset| owned(options.byte_add(offset as usize).cast()))
        };
        id.unwrap_or_default().parse().or_raise()
    }

    /// The result of `extractValue`.
    pub fn value_key(&self, key: i64) -> Dynamic {
        self.keys(&[key])
    }

    /// The result of `extractQuery`: rows under any of `keys`, or for `None` all rows.
    pub fn query_keys(&self, keys: Option<&[i64]>) -> Dynamic {
        if keys.is_none() {
            unsafe { *argument(self.0, 6).cast_mut_ptr() = GIN_SEARCH_MODE_ALL };
        }
        self.keys(keys.unwrap_or_default())
    }

    fn keys(&self, keys: &[i64]) -> Dynamic {
        unsafe {
            let datums = pg_sys::palloc(size_of::<Datum>() * keys.len()).cast::<Datum>();
            for (i, &key) in keys.iter().enumerate() {
                *datums.add(i) = key.into();
            }
            *argument(self.0, 1).cast_mut_ptr() = keys.len() as i32;
            Dynamic(datums.into())
        }
    }
}

fn protected_column(index: Oid) -> Option<(i16, ColumnId)> {
    // SAFETY: the table is locked; the cache entry is read while it is held.
    unsafe {
        let cache = pg_sys::SysCacheIdentifier::INDEXRELID as i32;
        let entry = pg_sys::SearchSysCache1(cache, index.into());
        if entry.is_null() {
            return None;
        }
        let row = pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_index>(entry);
        let number = *(*row).indkey.values.as_ptr();
        pg_sys::ReleaseSysCache(entry);
        let options = pg_sys::get_attoptions(index, 1);
        let options = Vec::<String>::from_datum(options, options.is_null())?;
        let name = COLUMN_OPTION.to_str().ok()?;
        let id = options.iter().find_map(|option| option.strip_prefix(name)?.strip_prefix('='))?;
        Some((number, id.parse().or_raise()))
    }
}

/// # Safety
/// The call has such an argument.
unsafe fn argument(call: Call, index: usize) -> Datum {
    unsafe { (*call.0).args.as_slice(index + 1)[index].value }
}
