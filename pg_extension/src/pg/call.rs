//! The call of a SQL function, for the functions that serve many types.

use bsse_wire::value::Content;
use pgrx::{
    callconv::{Arg, ArgAbi, BoxRet, FcInfo},
    pg_sys::{self, Oid},
};

use super::{datum::Cell, types::Type};

/// As a function's last argument, stands for the call itself.
#[derive(Clone, Copy)]
pub struct Call(pub(super) pg_sys::FunctionCallInfo);

/// The argument of a receive function: a client's bytes.
pub struct Input(pub(super) pg_sys::StringInfo);

/// A result whose type is known only at run time.
pub struct Dynamic(pub(super) pg_sys::Datum);

impl Call {
    /// The argument at `index`, from 0, as its declared type; `None` if it is NULL.
    pub fn argument(&self, index: usize) -> Option<Cell<'_>> {
        let (mut types, mut count) = (std::ptr::null_mut::<Oid>(), 0);
        // SAFETY: the call has the arguments that the catalog lists for the function.
        unsafe {
            pg_sys::get_func_signature(self.function(), &mut types, &mut count);
            assert!(index < count as usize);
            let declared = *types.add(index);
            let actual = pg_sys::get_fn_expr_argtype((*self.0).flinfo, index as i32);
            let ty = Type::of(if actual == Oid::INVALID { declared } else { actual });
            let argument = (*self.0).args.as_slice(count as usize)[index];
            (!argument.isnull).then(|| Cell::new(argument.value, ty))
        }
    }

    /// What the function's encrypted result type holds.
    pub fn result_content(&self) -> Content {
        self.result_type().encrypted().expect("the function returns an encrypted type")
    }

    pub fn result_type(&self) -> Type {
        // SAFETY: a catalog lookup inside a transaction.
        Type::of(unsafe { pg_sys::get_func_rettype(self.function()) })
    }

    /// Returns `cell`, which must be of the function's result type.
    pub fn result(&self, cell: Cell) -> Dynamic {
        // SAFETY: a catalog lookup inside a transaction.
        assert!(unsafe { pg_sys::IsBinaryCoercible(cell.ty.0, self.result_type().0) });
        Dynamic(cell.datum)
    }

    /// The first argument of a receive function.
    pub fn input(&self) -> Input {
        // SAFETY: only PostgreSQL can pass an `internal`, and to these functions it passes this.
        Input(unsafe { (*self.0).args.as_slice(1)[0].value.cast_mut_ptr() })
    }

    fn function(&self) -> Oid {
        // SAFETY: our functions are called through the function manager, which sets `flinfo`.
        unsafe { (*(*self.0).flinfo).fn_oid }
    }
}

impl Input {
    /// The bytes not yet read.
    pub fn peek(&self) -> &[u8] {
        // SAFETY: a StringInfo holds `len` bytes, and its cursor lies within them.
        unsafe {
            let info = &*self.0;
            let all = std::slice::from_raw_parts(info.data.cast::<u8>(), info.len as usize);
            &all[info.cursor as usize..]
        }
    }

    /// Reads all that is left.
    pub fn take(&mut self) -> Vec<u8> {
        let bytes = self.peek().to_vec();
        // SAFETY: as above.
        unsafe { (*self.0).cursor = (*self.0).len };
        bytes
    }

    pub(super) fn copy_of(bytes: &[u8]) -> Self {
        // SAFETY: the bytes are copied into a buffer of PostgreSQL's.
        unsafe {
            let info = pg_sys::makeStringInfo();
            pg_sys::appendBinaryStringInfo(info, bytes.as_ptr().cast(), bytes.len() as i32);
            Self(info)
        }
    }
}

// SAFETY: as pgrx's own implementation for `FunctionCallInfo`, to which this defers.
unsafe impl<'fcx> ArgAbi<'fcx> for Call {
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'fcx>) -> Self {
        Self(unsafe { pg_sys::FunctionCallInfo::unbox_arg_unchecked(arg) })
    }

    unsafe fn unbox_nullable_arg(arg: Arg<'_, 'fcx>) -> pgrx::nullable::Nullable<Self> {
        pgrx::nullable::Nullable::Valid(unsafe { Self::unbox_arg_unchecked(arg) })
    }

    fn is_virtual_arg() -> bool {
        true
    }
}

// SAFETY: whoever makes a `Dynamic` knows it to be of the function's result type.
unsafe impl BoxRet for Dynamic {
    unsafe fn box_into<'fcx>(self, fcinfo: &mut FcInfo<'fcx>) -> pgrx::datum::Datum<'fcx> {
        unsafe { fcinfo.return_raw_datum(self.0) }
    }
}

// pgrx wants an SQL spelling for every type in a signature, though it generates no SQL for us.
pgrx::impl_sql_translatable!(Call, "internal");
pgrx::impl_sql_translatable!(Dynamic, "internal");
