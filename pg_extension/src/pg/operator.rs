//! Calls of operators and their support functions. They run for every row, or for every comparison
//! of a sort, so they look in no catalog twice and leave no memory behind.

use std::{cmp::Ordering, ffi::c_int};

use bsse_value::Kind;
use bsse_wire::value::MAX_HEADER_LEN;
use pgrx::{
    pg_guard,
    pg_sys::{self, Datum, Oid},
};

use super::{call::Call, datum::Cell, types::Type};

/// The number of the support function by which a B-tree family compares.
const BTORDER_PROC: i16 = 1;

/// An operand that is not NULL.
pub struct Argument<'a>(Form<'a>);

enum Form<'a> {
    Plain(Cell<'a>),
    /// `is_copy` if it had to be fetched from TOAST.
    Encrypted {
        value: *mut pg_sys::varlena,
        is_copy: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// An SQL expression, which can take NULL for an answer.
    Expression,
    /// A long `IN` or `NOT IN` list. PostgreSQL first hashes its items into a table, then looks each
    /// row's value up there with `=`, and takes NULL for false.
    HashedList { negated: bool },
    /// Grouping, `count(DISTINCT …)` and the like, some of which fail on NULL.
    Executor,
}

/// The order of a sort or a merge join.
pub trait Comparator {
    fn compare(left: &Argument, right: &Argument) -> Ordering;

    fn can_abbreviate() -> bool;

    /// A sort compares these first, and the values only where they tie. It holds them in memory,
    /// and never writes them to a temporary file.
    fn abbreviate(value: &Argument) -> u64;
}

impl Call {
    /// An argument of a strict function that takes two built-in or encrypted values, or one.
    pub fn operand(&self, index: usize) -> Argument<'_> {
        // SAFETY: the call has the arguments that the catalog lists for the function.
        unsafe {
            let ty = self.site().types[index];
            let datum = (*self.0).args.as_slice(index + 1)[index].value;
            match Kind::from_oid(ty.into()) {
                Some(_) => Argument(Form::Plain(Cell::new(datum, Type(ty)))),
                None => Argument::encrypted(datum),
            }
        }
    }

    /// Enough of an encrypted argument for its header; `None` if it is NULL.
    pub fn stored_head(&self, index: usize) -> Option<&[u8]> {
        // SAFETY: encrypted types have variable length.
        unsafe {
            let argument = (*self.0).args.as_slice(index + 1)[index];
            (!argument.isnull).then(|| {
                let value = argument.value.cast_mut_ptr();
                let head = pg_sys::pg_detoast_datum_slice(value, 0, MAX_HEADER_LEN as i32);
                pgrx::varlena_to_byte_slice(head)
            })
        }
    }

    /// What an operator or a hash function is being called for.
    pub fn caller(&self) -> Caller {
        // SAFETY: the function manager sets `flinfo`, and the node's tag is checked.
        unsafe {
            let node = (*(*self.0).flinfo).fn_expr;
            if node.is_null() {
                return Caller::Executor;
            }
            let is_list = pgrx::is_a(node, pg_sys::NodeTag::T_ScalarArrayOpExpr);
            match is_list.then(|| &*node.cast::<pg_sys::ScalarArrayOpExpr>()) {
                Some(list) if list.hashfuncid != Oid::INVALID => {
                    Caller::HashedList { negated: !list.useOr }
                }
                _ => Caller::Expression,
            }
        }
    }

    /// Whether both operands are items of the caller's list, as when its hash table is being filled.
    pub fn compares_list_items(&self) -> bool {
        if !matches!(self.caller(), Caller::HashedList { .. }) {
            return false;
        }
        // SAFETY: a hashed list is a constant array, and the table points into it.
        unsafe {
            let list = &*(*(*self.0).flinfo).fn_expr.cast::<pg_sys::ScalarArrayOpExpr>();
            let items = pg_sys::list_nth(list.args, 1).cast::<pg_sys::Const>();
            assert!(pgrx::is_a(items.cast(), pg_sys::NodeTag::T_Const));
            let start = (*items).constvalue;
            let array = start.value()..start.value() + pgrx::varsize_any(start.cast_mut_ptr());
            (*self.0).args.as_slice(2).iter().all(|operand| array.contains(&operand.value.value()))
        }
    }

    /// The first `hash` that was passed from this place in the query.
    pub fn first_hash(&self, hash: i32) -> i32 {
        // SAFETY: the reference ends here.
        unsafe { *self.site().first_hash.get_or_insert(hash) }
    }

    /// Whether every call from this place in a running query has passed the same `token`.
    pub fn always_sees(&self, token: bsse_wire::Token) -> bool {
        // SAFETY: the function manager sets `flinfo`. The type cache's calls belong to no one query.
        unsafe {
            (*(*self.0).flinfo).fn_mcxt == pg_sys::CacheMemoryContext
                || *self.site().token.get_or_insert(token) == token
        }
    }

    /// Answers the call of a sort support function.
    pub fn sort_with<C: Comparator>(&self) {
        // SAFETY: only PostgreSQL can pass an `internal`, and to these functions it passes this.
        unsafe {
            let support: pg_sys::SortSupport = (*self.0).args.as_slice(1)[0].value.cast_mut_ptr();
            let support = &mut *support;
            support.comparator = Some(comparator::<C>);
            if support.abbreviate && size_of::<Datum>() == 8 && C::can_abbreviate() {
                support.abbrev_full_comparator = support.comparator.replace(compare_abbreviations);
                support.abbrev_converter = Some(abbreviate::<C>);
                support.abbrev_abort = Some(never_abort);
            }
        }
    }

    /// # Safety
    /// The function uses `fn_extra` for nothing else, and no other reference to the site lives.
    #[expect(clippy::mut_from_ref, reason = "the site is PostgreSQL's memory, not part of `self`")]
    unsafe fn site(&self) -> &mut Site {
        unsafe {
            let info = &mut *(*self.0).flinfo;
            if info.fn_extra.is_null() {
                let (mut declared, mut count) = (std::ptr::null_mut::<Oid>(), 0);
                pg_sys::get_func_signature(info.fn_oid, &mut declared, &mut count);
                let types = [*declared, *declared.add(count as usize - 1)];
                let site = pg_sys::MemoryContextAlloc(info.fn_mcxt, size_of::<Site>());
                site.cast::<Site>().write(Site { types, token: None, first_hash: None });
                info.fn_extra = site;
            }
            &mut *info.fn_extra.cast()
        }
    }
}

impl<'a> Argument<'a> {
    /// `None` if it is encrypted.
    pub fn plain(&self) -> Option<Cell<'a>> {
        match self.0 {
            Form::Plain(cell) => Some(cell),
            Form::Encrypted { .. } => None,
        }
    }

    /// The ciphertext of an encrypted operand.
    pub fn stored(&self) -> &[u8] {
        let Form::Encrypted { value, .. } = self.0 else { panic!("the operand is plain") };
        // SAFETY: it is detoasted, and lives as long as `self`.
        unsafe { pgrx::varlena_to_byte_slice(value) }
    }

    /// Where an encrypted operand lies, unless it had to be fetched from TOAST.
    pub(super) fn in_place(&self) -> Option<Datum> {
        match self.0 {
            Form::Encrypted { value, is_copy: false } => Some(value.into()),
            _ => None,
        }
    }

    /// # Safety
    /// `datum` has variable length, and lives for `'a`.
    pub(super) unsafe fn encrypted(datum: Datum) -> Self {
        let mut value = datum.cast_mut_ptr();
        // Calling PostgreSQL costs more than looking at the header does.
        if unsafe { pgrx::varatt_is_1b_e(value) || pgrx::varatt_is_4b_c(value) } {
            value = unsafe { pg_sys::pg_detoast_datum_packed(value) };
        }
        Self(Form::Encrypted { value, is_copy: value != datum.cast_mut_ptr() })
    }
}

impl Drop for Argument<'_> {
    fn drop(&mut self) {
        if let Form::Encrypted { value, is_copy: true } = self.0
            && !std::thread::panicking()
        {
            // SAFETY: the copy is ours.
            unsafe { pg_sys::pfree(value.cast()) };
        }
    }
}

/// Orders two plain values whose types are in one B-tree family.
pub fn compare_plain(left: Cell, right: Cell) -> Ordering {
    // SAFETY: the datums go to the function that the catalog lists for their types.
    unsafe {
        let cached = pg_sys::lookup_type_cache(left.ty.0, pg_sys::TYPECACHE_BTREE_OPFAMILY as i32);
        let function =
            pg_sys::get_opfamily_proc((*cached).btree_opf, left.ty.0, right.ty.0, BTORDER_PROC);
        assert!(function != Oid::INVALID, "the types cannot be compared");
        let sign = pg_sys::OidFunctionCall2Coll(function, Oid::INVALID, left.datum, right.datum);
        (sign.value() as i32).cmp(&0)
    }
}

/// The setting, in bytes.
pub fn work_mem() -> usize {
    // SAFETY: it reads process state.
    (unsafe { pg_sys::work_mem } as usize) << 10
}

/// What one place in a query keeps from call to call.
#[derive(Clone, Copy)]
struct Site {
    types: [Oid; 2],
    token: Option<bsse_wire::Token>,
    first_hash: Option<i32>,
}

#[pg_guard]
unsafe extern "C-unwind" fn comparator<C: Comparator>(
    left: Datum,
    right: Datum,
    _support: pg_sys::SortSupport,
) -> c_int {
    // SAFETY: the support function belongs to the encrypted types alone.
    unsafe { C::compare(&Argument::encrypted(left), &Argument::encrypted(right)) as c_int }
}

#[pg_guard]
unsafe extern "C-unwind" fn abbreviate<C: Comparator>(
    value: Datum,
    _support: pg_sys::SortSupport,
) -> Datum {
    // SAFETY: as above.
    C::abbreviate(&unsafe { Argument::encrypted(value) }).into()
}

extern "C-unwind" fn compare_abbreviations(a: Datum, b: Datum, _: pg_sys::SortSupport) -> c_int {
    a.value().cmp(&b.value()) as c_int
}

/// Abbreviating costs one decryption a value, which a single comparison that it spares repays.
extern "C-unwind" fn never_abort(_count: c_int, _support: pg_sys::SortSupport) -> bool {
    false
}
