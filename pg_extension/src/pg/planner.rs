//! Answers to the planner's questions about a function.

use std::{ffi::CStr, ptr::null_mut};

use pgrx::pg_sys::{self, Oid};

use super::{
    call::{Call, Dynamic},
    version,
};

impl Call {
    /// Answers the call of a planner support function. If both arguments of the supported function
    /// come from rows, the planner is to use `substitute`, an SQL function with the same arguments.
    pub fn substitute_in_joins(&self, substitute: &CStr) -> Dynamic {
        // SAFETY: only PostgreSQL can pass an `internal`, and to this function it passes a request,
        // whose tag is checked. The supported function has two arguments.
        let replacement = unsafe {
            let request: *mut pg_sys::Node = (*self.0).args.as_slice(1)[0].value.cast_mut_ptr();
            match pgrx::is_a(request, pg_sys::NodeTag::T_SupportRequestSimplify) {
                true => simplify(&*request.cast(), substitute),
                false => null_mut(),
            }
        };
        Dynamic(replacement.into())
    }
}

unsafe fn simplify(
    request: &pg_sys::SupportRequestSimplify,
    substitute: &CStr,
) -> *mut pg_sys::Node {
    unsafe {
        let call = &*request.fcall;
        let is_from_row = |at| pg_sys::contain_var_clause(pg_sys::list_nth(call.args, at).cast());
        if !(0..2).all(is_from_row) {
            return null_mut();
        }
        let (mut types, mut count) = (null_mut::<Oid>(), 0);
        pg_sys::get_func_signature(call.funcid, &mut types, &mut count);
        let name = version::qualified_name(substitute);
        let other =
            pg_sys::FuncExpr { funcid: pg_sys::LookupFuncName(name, count, types, false), ..*call };
        // This inlines the function. It returns new nodes, so none points to this stack frame.
        pg_sys::eval_const_expressions(request.root, (&raw const other).cast_mut().cast())
    }
}
