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

use super::{owned, passing, scope, settings};
use crate::session::Session;

type Plan = *mut pg_sys::PlannedStmt;

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::planner_hook_type> = const { Cell::new(None) };
}

/// How a query matches encrypted values with each other.
#[derive(Default)]
struct Matches {
    joins: bool,
    /// `IN (subquery)`, which may be run by removing the subquery's duplicates.
    semijoins: bool,
    /// The encrypted keys of each `GROUP BY`.
    groups: Vec<*mut pg_sys::SortGroupClause>,
    /// Those of each `DISTINCT`, `UNION`, `INTERSECT` and `EXCEPT`.
    sets: Vec<*mut pg_sys::SortGroupClause>,
    /// Such an aggregate rules out grouping by hash.
    has_sorting_aggregate: bool,
}

pub(super) fn install() {
    // SAFETY: hooks are chained this way, once, as the library loads.
    unsafe {
        NEXT_HOOK.set(pg_sys::planner_hook);
        pg_sys::planner_hook = Some(plan);
    }
}

impl Matches {
    /// Edits the query, as the planner itself may. Returns the settings to plan it under.
    unsafe fn forbid_sorts(mut self) -> &'static scope::Settings {
        // A sort that remains gets a cost so high that it would start the JIT compiler.
        const ALL: &scope::Settings =
            &[(c"enable_mergejoin", c"off"), (c"enable_sort", c"off"), (c"jit", c"off")];
        if !self.has_sorting_aggregate {
            self.sets.append(&mut self.groups);
        }
        for key in self.sets {
            // This is how the parser marks a key whose type can only be hashed.
            unsafe { (*key).sortop = Oid::INVALID };
        }
        if self.semijoins { ALL } else { &ALL[..usize::from(self.joins)] }
    }
}

unsafe extern "C-unwind" fn plan(
    query: *mut pg_sys::Query,
    text: *const c_char,
    options: c_int,
    parameters: pg_sys::ParamListInfo,
) -> Plan {
    unsafe extern "C-unwind" {
        fn standard_planner(
            query: *mut pg_sys::Query,
            text: *const c_char,
            options: c_int,
            parameters: pg_sys::ParamListInfo,
        ) -> Plan;
    }
    let next = NEXT_HOOK.get().unwrap_or(standard_planner);
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        passing::guard(|| steer(query, || passing::call(|| next(query, text, options, parameters))))
    }
}

/// # Safety
/// `run` plans `query`.
unsafe fn steer(query: *mut pg_sys::Query, run: impl FnOnce() -> Plan) -> Plan {
    let Some(Ok(session)) = Session::parse() else { return run() };
    let mut matches = Matches::default();
    // SAFETY: the walker only reads the query.
    unsafe { survey(query.cast(), (&raw mut matches).cast()) };
    if !matches.joins && matches.groups.is_empty() && matches.sets.is_empty() {
        return run();
    }
    settings::plans_depend_on_session();
    if !session.is_sealed() {
        return run();
    }
    // SAFETY: the keys are nodes of `query`.
    scope::with_settings(unsafe { matches.forbid_sorts() }, run)
}

#[pg_guard]
unsafe extern "C-unwind" fn survey(node: *mut pg_sys::Node, matches: *mut c_void) -> bool {
    if node.is_null() {
        return false;
    }
    // SAFETY: each node is read as its tag says, and `matches` is what `steer` passed.
    unsafe {
        let found = matches.cast::<Matches>();
        match (*node).type_ {
            NodeTag::T_Query => {
                let query = &*node.cast::<pg_sys::Query>();
                if query.groupingSets.is_null() {
                    (*found).groups.extend(encrypted_keys(query.groupClause));
                }
                if !query.hasDistinctOn {
                    (*found).sets.extend(encrypted_keys(query.distinctClause));
                }
                return pg_sys::query_tree_walker(node.cast(), Some(survey), matches, 0);
            }
            NodeTag::T_SetOperationStmt => {
                let operation = &*node.cast::<pg_sys::SetOperationStmt>();
                (*found).sets.extend(encrypted_keys(operation.groupClauses));
            }
            NodeTag::T_Aggref => {
                let call = &*node.cast::<pg_sys::Aggref>();
                (*found).has_sorting_aggregate |=
                    !call.aggorder.is_null() || !call.aggdistinct.is_null();
            }
            NodeTag::T_OpExpr => {
                let operator = &*node.cast::<pg_sys::OpExpr>();
                if is_our_equality(operator.opno) {
                    let sides = [0, 1].map(|at| pg_sys::list_nth(operator.args, at).cast());
                    (*found).joins |= sides.into_iter().all(|side| !is_constant(side));
                    (*found).semijoins |= is_parameter(sides[1], pg_sys::ParamKind::PARAM_SUBLINK);
                }
            }
            _ => {}
        }
        pg_sys::expression_tree_walker(node, Some(survey), matches)
    }
}

/// The encrypted ones among a list of keys; none unless all the keys can be hashed.
unsafe fn encrypted_keys(list: *mut pg_sys::List) -> Vec<*mut pg_sys::SortGroupClause> {
    unsafe {
        let len = list.as_ref().map_or(0, |list| list.length);
        let keys = (0..len).map(|at| pg_sys::list_nth(list, at).cast::<pg_sys::SortGroupClause>());
        let can_hash = keys.clone().all(|key| (*key).hashable);
        keys.filter(|&key| can_hash && is_our_equality((*key).eqop)).collect()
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
