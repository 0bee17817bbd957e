//! Reads rows as they are stored: from a table, past row security, or from a trigger's transition
//! table.

use pgrx::pg_sys::{self, ScanDirection::ForwardScanDirection};

use super::{
    call::{Call, Dynamic},
    datum::Cell,
    owned,
    relation::{Column, Table},
    transaction::{Snapshot, check_for_interrupts},
    types::Type,
};

/// A cursor over rows of one table.
pub struct Rows {
    relation: pg_sys::Relation,
    slot: *mut pg_sys::TupleTableSlot,
    source: Source,
}

enum Source {
    /// It owns the relation, and the snapshot outlives the scan.
    Scan(pg_sys::TableScanDesc, #[expect(dead_code)] Snapshot),
    /// Other triggers share the store, so this has a read pointer of its own.
    Transition(*mut pg_sys::Tuplestorestate, i32),
}

/// The row that a cursor stands on.
pub struct Tuple<'a>(&'a Rows);

/// The firing of a trigger.
pub struct Firing(*mut pg_sys::TriggerData);

impl Rows {
    /// All committed rows of `table`, and this transaction's. The caller has locked writers out.
    pub fn scan(table: Table) -> Self {
        assert!(table.stores_rows());
        let snapshot = Snapshot::latest();
        // SAFETY: `drop` ends what is begun here.
        unsafe {
            let relation = pg_sys::table_open(table.0, pg_sys::AccessShareLock as i32);
            let slot = pg_sys::table_slot_create(relation, std::ptr::null_mut());
            let scan = pg_sys::table_beginscan(relation, snapshot.0, 0, std::ptr::null_mut());
            Self { relation, slot, source: Source::Scan(scan, snapshot) }
        }
    }

    pub fn table(&self) -> Table {
        // SAFETY: the relation is open.
        Table(unsafe { (*self.relation).rd_id })
    }

    /// The table's columns of an encrypted type.
    pub fn encrypted_columns(&self) -> Vec<Column> {
        // SAFETY: the relation is open, and its descriptor has `natts` attributes.
        let attributes = unsafe {
            let layout = &*(*self.relation).rd_att;
            layout.attrs.as_slice(layout.natts as usize)
        };
        attributes
            .iter()
            .filter(|column| {
                !column.attisdropped && Type::of(column.atttypid).encrypted().is_some()
            })
            // SAFETY: a name ends in NUL.
            .filter_map(|column| unsafe { owned(column.attname.data.as_ptr()) })
            .map(|name| self.table().column(&name))
            .collect()
    }

    pub fn advance(&mut self) -> Option<Tuple<'_>> {
        check_for_interrupts();
        // SAFETY: the slot was made for this source.
        let found = unsafe {
            match self.source {
                Source::Scan(scan, _) => {
                    pg_sys::table_scan_getnextslot(scan, ForwardScanDirection, self.slot)
                }
                Source::Transition(store, pointer) => {
                    pg_sys::tuplestore_select_read_pointer(store, pointer);
                    pg_sys::tuplestore_gettupleslot(store, true, false, self.slot)
                }
            }
        };
        found.then_some(Tuple(self))
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        // SAFETY: these are this cursor's own.
        unsafe {
            pg_sys::ExecDropSingleTupleTableSlot(self.slot);
            if let Source::Scan(scan, _) = self.source {
                pg_sys::table_endscan(scan);
                pg_sys::table_close(self.relation, pg_sys::NoLock as i32);
            }
        }
    }
}

impl Tuple<'_> {
    /// The value of `column`, which was looked up in the cursor's own table; `None` if it is NULL.
    pub fn cell(&self, column: &Column) -> Option<Cell<'_>> {
        assert!(column.table == self.0.table());
        let mut null = true;
        // SAFETY: the table is locked, so the column has the number and type that were looked up.
        unsafe {
            let datum = pg_sys::slot_getattr(self.0.slot, column.number.into(), &mut null);
            (!null).then(|| Cell::new(datum, column.ty))
        }
    }
}

impl Firing {
    pub fn of(call: Call) -> Self {
        // SAFETY: the context is checked to be a trigger's.
        unsafe {
            assert!(pgrx::called_as_trigger(call.0), "the function was not called as a trigger");
            Self((*call.0).context.cast())
        }
    }

    pub fn table(&self) -> Table {
        // SAFETY: the trigger's data outlives its call.
        Table(unsafe { (*(*self.0).tg_relation).rd_id })
    }

    /// What a statement trigger returns: a null pointer, which is not SQL's NULL.
    pub fn done(self) -> Dynamic {
        Dynamic(pg_sys::Datum::null())
    }

    pub fn is_truncate(&self) -> bool {
        // SAFETY: as above.
        pgrx::trigger_fired_by_truncate(unsafe { (*self.0).tg_event })
    }

    /// The rows that the statement deleted or replaced.
    pub fn old_rows(&self) -> Option<Rows> {
        // SAFETY: as above.
        unsafe { self.transition((*self.0).tg_oldtable) }
    }

    /// The rows that it wrote.
    pub fn new_rows(&self) -> Option<Rows> {
        // SAFETY: as above.
        unsafe { self.transition((*self.0).tg_newtable) }
    }

    unsafe fn transition(&self, store: *mut pg_sys::Tuplestorestate) -> Option<Rows> {
        // As the executor's own scan of a transition table begins.
        (!store.is_null()).then(|| unsafe {
            let relation = (*self.0).tg_relation;
            let pointer =
                pg_sys::tuplestore_alloc_read_pointer(store, pg_sys::EXEC_FLAG_REWIND as i32);
            pg_sys::tuplestore_select_read_pointer(store, pointer);
            pg_sys::tuplestore_rescan(store);
            let operations = &raw const pg_sys::TTSOpsMinimalTuple;
            let slot = pg_sys::MakeSingleTupleTableSlot((*relation).rd_att, operations);
            Rows { relation, slot, source: Source::Transition(store, pointer) }
        })
    }
}

/// Whether this process applies a subscription's changes, for which no statement trigger fires.
pub fn in_logical_replication() -> bool {
    // SAFETY: it reads process state.
    unsafe { pg_sys::IsLogicalWorker() }
}
