//! Steers a sealed session's joins and groupings to hashing.
//!
//! A column's owner may let the server learn equality and not order. The worker then refuses a sort,
//! which the planner would otherwise take for just another way to group or join.

use std::{
    cell::Cell,
    ffi::{c_char, c_int, c_void},
};

use pgrx::{
    pg_guard,
    pg_sys::{self, NodeTag, Oid},
};

use super::{owned, scope, settings};
use crate::session::Session;

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::planner_hook_type> = const { Cell::new(None) };
}

/// How a query matches encrypted values with each other.
#[derive(Default)]
struct Matches {
    joins: bool,
    groups: bool,
}

pub(super) fn install() {
    // SAFETY: hooks are chained this way, once, as the library loads.
    unsafe {
        NEXT_HOOK.set(pg_sys::planner_hook);
        pg_sys::planner_hook = Some(plan);
    }
}

impl Matches {
    fn settings(&self) -> &'static scope::Settings {
        // A sort that remains gets a cost so high that it would start the JIT compiler.
        const ALL: &scope::Settings = &[
            (c"enable_mergejoin", c"off"),
            (c"enable_sort", c"off"),
            (c"enable_incremental_sort", c"off"),
            (c"jit", c"off"),
        ];
        if self.groups { ALL } else { &ALL[..1] }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn plan(
    query: *mut pg_sys::Query,
    text: *const c_char,
    options: c_int,
    parameters: pg_sys::ParamListInfo,
) -> *mut pg_sys::PlannedStmt {
    // SAFETY: the arguments are passed on as they came.
    let run = || unsafe {
        match NEXT_HOOK.get() {
            Some(next) => {
                pg_sys::ffi::pg_guard_ffi_boundary(|| next(query, text, options, parameters))
            }
            None => pg_sys::standard_planner(query, text, options, parameters),
        }
    };
    let Some(Ok(session)) = Session::parse() else { return run() };
    let mut matches = Matches::default();
    // SAFETY: the walker only reads the query.
    unsafe { survey(query.cast(), (&raw mut matches).cast()) };
    if !matches.joins && !matches.groups {
        return run();
    }
    settings::plans_depend_on_session();
    if session.is_sealed() { scope::with_settings(matches.settings(), run) } else { run() }
}

#[pg_guard]
unsafe extern "C-unwind" fn survey(node: *mut pg_sys::Node, matches: *mut c_void) -> bool {
    if node.is_null() {
        return false;
    }
    // SAFETY: each node is read as its tag says, and `matches` is what `plan` passed.
    unsafe {
        let found = matches.cast::<Matches>();
        match (*node).type_ {
            NodeTag::T_Query => {
                let flags = pg_sys::QTW_EXAMINE_SORTGROUP as c_int;
                return pg_sys::query_tree_walker(node.cast(), Some(survey), matches, flags);
            }
            NodeTag::T_SetOperationStmt => {
                survey((*node.cast::<pg_sys::SetOperationStmt>()).groupClauses.cast(), matches);
            }
            NodeTag::T_SortGroupClause => {
                (*found).groups |= is_our_equality((*node.cast::<pg_sys::SortGroupClause>()).eqop);
            }
            NodeTag::T_OpExpr => {
                let operator = &*node.cast::<pg_sys::OpExpr>();
                if is_our_equality(operator.opno) {
                    let sides = [0, 1].map(|at| pg_sys::list_nth(operator.args, at).cast());
                    (*found).joins |= sides.into_iter().all(|side| !is_constant(side));
                    // `IN (subquery)` may be run by removing the subquery's duplicates.
                    (*found).groups |= is_parameter(sides[1], pg_sys::ParamKind::PARAM_SUBLINK);
                }
            }
            _ => {}
        }
        pg_sys::expression_tree_walker(node, Some(survey), matches)
    }
}

unsafe fn is_constant(node: *mut pg_sys::Node) -> bool {
    unsafe {
        pgrx::is_a(node, NodeTag::T_Const) || is_parameter(node, pg_sys::ParamKind::PARAM_EXTERN)
    }
}

unsafe fn is_parameter(node: *mut pg_sys::Node, kind: pg_sys::ParamKind::Type) -> bool {
    unsafe {
        pgrx::is_a(node, NodeTag::T_Param) && (*node.cast::<pg_sys::Param>()).paramkind == kind
    }
}

fn is_our_equality(operator: Oid) -> bool {
    // SAFETY: catalog lookups inside a transaction.
    u32::from(operator) >= pg_sys::FirstNormalObjectId
        && unsafe { owned(pg_sys::get_func_name(pg_sys::get_oprrest(operator))) }
            .is_some_and(|estimator| estimator == "equality_selectivity")
}
