//! SQL from inside the backend.
//!
//! pgrx's own SPI chooses a snapshot by whether the transaction has written, takes a transaction id
//! for some reads, and keeps what it detoasts until the transaction ends. Here the caller names the
//! snapshot, a read takes no id, and nothing outlives the call.

use std::{cell::RefCell, collections::HashMap, marker::PhantomData, ptr::null_mut};

use pgrx::{FromDatum, IntoDatum, pg_sys};

use super::{
    c_string, scope,
    transaction::{self, Snapshot},
};

/// Our own statements name few rows of tables that grow and shrink fast, so they must use an index
/// whatever the statistics said when they were planned. Unlike a bitmap scan, a plain index scan
/// also marks the entries of dead rows.
const OWN_SETTINGS: &scope::Settings = &[
    (c"search_path", c"pg_catalog, pg_temp"),
    (c"enable_seqscan", c"off"),
    (c"enable_bitmapscan", c"off"),
    (c"jit", c"off"),
];

thread_local! {
    /// By their text. PostgreSQL plans them again when they go out of date, and frees them at exit.
    static PLANS: RefCell<HashMap<String, pg_sys::SPIPlanPtr>> = RefCell::default();
}

/// A value for `$n`. One statement always takes the same types.
pub trait Param {
    fn type_oid(&self) -> pg_sys::Oid;
    fn datum(&self) -> Option<pg_sys::Datum>;
}

impl<T: IntoDatum + Clone> Param for T {
    fn type_oid(&self) -> pg_sys::Oid {
        T::type_oid()
    }

    fn datum(&self) -> Option<pg_sys::Datum> {
        self.clone().into_datum()
    }
}

/// A row of a result.
pub struct Row<'a> {
    tuple: pg_sys::HeapTuple,
    layout: pg_sys::TupleDesc,
    result: PhantomData<&'a ()>,
}

/// Reads bsse's own tables, with their owner's privileges.
pub fn select<T: 'static>(
    snapshot: &Snapshot,
    sql: &str,
    params: &[&dyn Param],
    each: impl FnMut(Row) -> T,
) -> Vec<T> {
    own(|| run(Plan::Kept, Some(snapshot), sql, params, each))
}

/// Changes bsse's own tables, with their owner's privileges. Like any statement, it sees what the
/// transaction's isolation level lets it, and later ones see its work.
pub fn execute(sql: &str, params: &[&dyn Param]) {
    execute_returning(sql, params, |_| ());
}

/// [`execute`], with a result.
pub fn execute_returning<T: 'static>(
    sql: &str,
    params: &[&dyn Param],
    each: impl FnMut(Row) -> T,
) -> Vec<T> {
    transaction::require_primary();
    own(|| run(Plan::Kept, None, sql, params, each))
}

/// Reads with the caller's privileges, row security and settings. Every name in `sql` must be
/// qualified, operators too.
pub fn select_as_caller<T: 'static>(
    snapshot: &Snapshot,
    sql: &str,
    params: &[&dyn Param],
    each: impl FnMut(Row) -> T,
) -> Vec<T> {
    // A caller can have plans sent to it, and this one holds the parameters: they may be the keys
    // of rows that row security hides.
    let quiet = [(c"client_min_messages", c"error")];
    scope::with_settings(&quiet, || run(Plan::Once, Some(snapshot), sql, params, each))
}

/// Runs statements as if the caller had sent them. Every name in `sql` must be qualified.
pub fn execute_as_caller(sql: &str) {
    run(Plan::Once, None, sql, &[], |_| ());
}

impl Row<'_> {
    /// # Safety
    /// `tuple` has this `layout`, and outlives the result.
    pub(super) unsafe fn new(tuple: pg_sys::HeapTuple, layout: pg_sys::TupleDesc) -> Self {
        Self { tuple, layout, result: PhantomData }
    }

    /// The column at `index`, from 0, which is not NULL.
    pub fn get<T: FromDatum + IntoDatum + 'static>(&self, index: i32) -> T {
        self.nullable(index).expect("the column is not null")
    }

    /// `T` must own its data.
    pub fn nullable<T: FromDatum + IntoDatum + 'static>(&self, index: i32) -> Option<T> {
        let mut null = true;
        // SAFETY: the row is live, and the column's type is checked before it is converted.
        unsafe {
            let oid = pg_sys::SPI_gettypeid(self.layout, index + 1);
            assert!(T::is_compatible_with(oid), "column {index} has an unexpected type");
            let datum = pg_sys::SPI_getbinval(self.tuple, self.layout, index + 1, &mut null);
            T::from_polymorphic_datum(datum, null, oid)
        }
    }
}

enum Plan {
    Kept,
    Once,
}

fn own<T>(body: impl FnOnce() -> T) -> T {
    scope::as_owner(|| scope::with_settings(OWN_SETTINGS, body))
}

/// With a snapshot the statement is read-only.
fn run<T: 'static>(
    plan: Plan,
    snapshot: Option<&Snapshot>,
    sql: &str,
    params: &[&dyn Param],
    mut each: impl FnMut(Row) -> T,
) -> Vec<T> {
    // SAFETY: parameters match the plan's types, and rows are read before SPI_finish frees them.
    unsafe {
        pg_sys::SPI_connect();
        let memory = pg_sys::CurrentMemoryContext;
        let plan = match plan {
            Plan::Once => prepare(sql, params, 0),
            Plan::Kept => kept_plan(sql, params),
        };
        let (mut values, nulls): (Vec<_>, Vec<_>) = params
            .iter()
            .map(|param| param.datum().map_or((pg_sys::Datum::null(), b'n'), |datum| (datum, b' ')))
            .unzip();
        let status = pg_sys::SPI_execute_snapshot(
            plan,
            values.as_mut_ptr(),
            nulls.as_ptr().cast(),
            snapshot.map_or(null_mut(), |snapshot| snapshot.0),
            null_mut(),
            snapshot.is_some(),
            true,
            0,
        );
        assert!(status >= 0, "SPI failed with status {status}");
        pg_sys::CurrentMemoryContext = memory;
        let rows = pg_sys::SPI_tuptable.as_ref().map_or_else(Vec::new, |table| {
            let row = |i| Row::new(*table.vals.add(i), table.tupdesc);
            (0..table.numvals as usize).map(|i| each(row(i))).collect()
        });
        pg_sys::SPI_finish();
        rows
    }
}

/// # Safety
/// SPI is connected.
unsafe fn kept_plan(sql: &str, params: &[&dyn Param]) -> pg_sys::SPIPlanPtr {
    PLANS.with_borrow(|plans| plans.get(sql).copied()).unwrap_or_else(|| unsafe {
        let plan = prepare(sql, params, pg_sys::CURSOR_OPT_GENERIC_PLAN);
        pg_sys::SPI_keepplan(plan);
        PLANS.with_borrow_mut(|plans| plans.insert(sql.to_owned(), plan));
        plan
    })
}

/// # Safety
/// SPI is connected.
unsafe fn prepare(sql: &str, params: &[&dyn Param], options: u32) -> pg_sys::SPIPlanPtr {
    let mut types: Vec<_> = params.iter().map(|param| param.type_oid()).collect();
    let (sql, count) = (c_string(sql), types.len() as i32);
    let plan = unsafe {
        pg_sys::SPI_prepare_cursor(sql.as_ptr(), count, types.as_mut_ptr(), options as i32)
    };
    assert!(!plan.is_null(), "SPI could not prepare a statement");
    plan
}
