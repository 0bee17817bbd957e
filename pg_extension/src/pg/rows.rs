//! Reads rows as they are stored: from a table, past row security, or as a trigger gets them.

use std::marker::PhantomData;

use pgrx::{
    PgMemoryContexts,
    pg_sys::{self, ScanDirection::ForwardScanDirection},
};

use super::{
    call::{Call, Dynamic},
    datum::Cell,
    owned,
    relation::{Column, Table},
    rewrite::Place,
    transaction::{Snapshot, check_for_interrupts},
    types::Type,
    version,
};

/// A cursor over the rows of one table.
pub struct Rows {
    relation: pg_sys::Relation,
    slot: *mut pg_sys::TupleTableSlot,
    scan: pg_sys::TableScanDesc,
    is_range: bool,
    _snapshot: Snapshot,
}

/// A row of a table.
pub struct Tuple<'a> {
    table: Table,
    slot: *mut pg_sys::TupleTableSlot,
    owner: PhantomData<&'a ()>,
}

/// The firing of a trigger.
pub struct Firing(*mut pg_sys::TriggerData);

impl Rows {
    /// All committed rows of `table`, and this transaction's. The caller has locked writers out.
    pub fn scan(table: Table) -> Self {
        Self::scan_under(table, Snapshot::latest())
    }

    /// The rows of `table` that `snapshot` sees.
    pub fn scan_under(table: Table, snapshot: Snapshot) -> Self {
        assert!(table.stores_rows());
        // SAFETY: `drop` ends what is begun here, before the snapshot goes.
        unsafe {
            let relation = pg_sys::table_open(table.0, pg_sys::AccessShareLock as i32);
            let slot = pg_sys::table_slot_create(relation, std::ptr::null_mut());
            let scan = pg_sys::table_beginscan(relation, snapshot.0, 0, std::ptr::null_mut());
            Self { relation, slot, scan, is_range: false, _snapshot: snapshot }
        }
    }

    /// The rows that `snapshot` sees from `block` on, in the order in which they are stored.
    pub fn scan_from(table: Table, block: u32, snapshot: &Snapshot) -> Self {
        assert!(table.stores_rows());
        let snapshot = snapshot.clone();
        let [mut first, mut last] = [pg_sys::ItemPointerData::default(); 2];
        pgrx::itemptr::item_pointer_set_all(&mut first, block, 1);
        pgrx::itemptr::item_pointer_set_all(&mut last, u32::MAX, u16::MAX);
        // SAFETY: as above. The table's access method is checked to have such scans.
        unsafe {
            let relation = pg_sys::table_open(table.0, pg_sys::AccessShareLock as i32);
            assert!((*(*relation).rd_tableam).scan_set_tidrange.is_some(), "the table is no heap");
            let slot = pg_sys::table_slot_create(relation, std::ptr::null_mut());
            let scan =
                pg_sys::table_beginscan_tidrange(relation, snapshot.0, &mut first, &mut last);
            Self { relation, slot, scan, is_range: true, _snapshot: snapshot }
        }
    }

    pub fn table(&self) -> Table {
        // SAFETY: the relation is open.
        Table(unsafe { (*self.relation).rd_id })
    }

    /// The table's columns of an encrypted type.
    pub fn encrypted_columns(&self) -> Vec<Column> {
        // SAFETY: the relation is open.
        let attributes = unsafe { version::attributes((*self.relation).rd_att) };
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
        let next = match self.is_range {
            true => pg_sys::table_scan_getnextslot_tidrange,
            false => pg_sys::table_scan_getnextslot,
        };
        // SAFETY: the slot was made for this scan.
        unsafe { next(self.scan, ForwardScanDirection, self.slot) }.then(|| Tuple {
            table: self.table(),
            slot: self.slot,
            owner: PhantomData,
        })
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
            pg_sys::table_endscan(self.scan);
            pg_sys::table_close(self.relation, pg_sys::NoLock as i32);
        }
    }
}

impl Tuple<'_> {
    /// # Safety
    /// `slot` holds a row of `table` for as long as the result lives.
    pub(super) unsafe fn in_slot(table: Table, slot: *mut pg_sys::TupleTableSlot) -> Self {
        Self { table, slot, owner: PhantomData }
    }

    /// Where a row of a scan is stored.
    pub fn place(&self) -> Place {
        // SAFETY: the slot holds the row.
        Place(unsafe { (*self.slot).tts_tid })
    }

    /// The value of `column`, which was looked up in the row's own table; `None` if it is NULL.
    pub fn cell(&self, column: &Column) -> Option<Cell<'_>> {
        assert!(column.table == self.table);
        let mut null = true;
        // SAFETY: the table is locked, so the column has the number and type that were looked up.
        unsafe {
            let datum = pg_sys::slot_getattr(self.slot, column.number.into(), &mut null);
            (!null).then(|| Cell::new(datum, column.ty))
        }
    }

    /// Shows `each` the bytes of column `number`, however they are compressed or stored. It gets
    /// `None` for NULL, and if there is no such column. No function of the column's type is called.
    pub fn with_image<T>(&self, number: i16, each: impl FnOnce(Option<&[u8]>) -> T) -> T {
        let mut null = true;
        // SAFETY: the slot holds the row, and the datum is read as the slot's layout says.
        unsafe {
            let columns = version::attributes((*self.slot).tts_tupleDescriptor);
            let column = columns.get((number as usize).wrapping_sub(1));
            let Some(column) = column.filter(|c| !c.attisdropped) else { return each(None) };
            let datum = pg_sys::slot_getattr(self.slot, number.into(), &mut null);
            match usize::try_from(column.attlen) {
                _ if null => each(None),
                Ok(len) if column.attbyval => each(Some(&datum.value().to_le_bytes()[..len])),
                Ok(len) => each(Some(std::slice::from_raw_parts(datum.cast_mut_ptr(), len))),
                Err(_) => {
                    assert_eq!(column.attlen, -1, "a column holds no C string");
                    let whole = pg_sys::pg_detoast_datum_packed(datum.cast_mut_ptr());
                    each(Some(pgrx::varlena_to_byte_slice(whole)))
                }
            }
        }
    }

    /// Whether both rows hold the very same bytes in `column`. It fetches nothing from TOAST, so
    /// equal values may count as different.
    pub fn shares(&self, other: &Tuple, column: &Column) -> bool {
        unsafe extern "C" {
            /// Not among pgrx's bindings. It raises no error for a valid datum.
            fn datumIsEqual(a: pg_sys::Datum, b: pg_sys::Datum, by_value: bool, len: i32) -> bool;
        }
        let (mut len, mut by_value) = (0, false);
        match (self.cell(column), other.cell(column)) {
            // SAFETY: both datums are of the column's type.
            (Some(a), Some(b)) => unsafe {
                pg_sys::get_typlenbyval(column.ty.0, &mut len, &mut by_value);
                datumIsEqual(a.datum, b.datum, by_value, len.into())
            },
            (a, b) => a.is_none() && b.is_none(),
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

    /// The trigger's only argument, if it has that name.
    pub fn argument_if_named(&self, name: &str) -> Option<String> {
        // SAFETY: the trigger's data outlives its call, and it has `tgnargs` arguments.
        unsafe {
            let trigger = &*(*self.0).tg_trigger;
            let is_meant = trigger.tgnargs == 1 && owned(trigger.tgname)? == name;
            if is_meant { owned(*trigger.tgargs) } else { None }
        }
    }

    /// What an AFTER or statement trigger returns: a null pointer, which is not SQL's NULL.
    pub fn done(self) -> Dynamic {
        Dynamic(pg_sys::Datum::null())
    }

    pub fn is_truncate(&self) -> bool {
        pgrx::trigger_fired_by_truncate(self.event())
    }

    /// Drops `value` when the TRUNCATE that the trigger fired before ends, or fails.
    pub fn keep_for_statement<T: 'static>(&self, value: T) {
        // SAFETY: a trigger that fires before a statement is called in the per-tuple memory of that
        // statement's executor state, which is a child of the memory that lasts as long as it.
        let memory = unsafe { (*pg_sys::CurrentMemoryContext).parent };
        PgMemoryContexts::For(memory).leak_and_drop_on_delete(value);
    }

    /// The row before and after the change; `None` unless the trigger fires for each row.
    pub fn change(&self) -> Option<(Option<Tuple<'_>>, Option<Tuple<'_>>)> {
        let event = self.event();
        let tuple = |slot| Some(Tuple { table: self.table(), slot, owner: PhantomData });
        // SAFETY: the trigger's data outlives its call.
        let (first, second) = unsafe { ((*self.0).tg_trigslot, (*self.0).tg_newslot) };
        pgrx::trigger_fired_for_row(event).then(|| match event & pg_sys::TRIGGER_EVENT_OPMASK {
            pg_sys::TRIGGER_EVENT_INSERT => (None, tuple(first)),
            pg_sys::TRIGGER_EVENT_DELETE => (tuple(first), None),
            _ => (tuple(first), tuple(second)),
        })
    }

    fn event(&self) -> u32 {
        // SAFETY: the trigger's data outlives its call.
        unsafe { (*self.0).tg_event }
    }
}

/// Whether this process applies a subscription's changes, for which no statement trigger fires.
pub fn in_logical_replication() -> bool {
    // SAFETY: it reads process state.
    unsafe { pg_sys::IsLogicalWorker() }
}
