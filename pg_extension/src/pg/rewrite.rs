//! Replaces encrypted values in rows: in one that a trigger is shown, or in stored ones.

use std::ptr::null_mut;

use bsse_wire::Bytes;
use pgrx::pg_sys::{self, Datum};

use super::{
    call::{Call, Dynamic},
    nested::{Change, Holder},
    relation::{Column, Table},
    rows::Tuple,
    scope,
    transaction::Snapshot,
    version,
};

/// The firing of a trigger before a row is inserted or updated.
pub struct RowChange(*mut pg_sys::TriggerData);

/// Where a row version is stored.
#[derive(Clone, Copy)]
pub struct Place(pub(super) pg_sys::ItemPointerData);

/// What came of an attempt to lock a row.
pub enum Locked<'a> {
    /// Its newest version.
    Row(Tuple<'a>),
    Gone,
    Busy,
}

/// Replaces values in rows that it has locked, or in a table that writers are locked out of.
///
/// The values mean what they meant, so this goes beneath SQL, as a table rewrite does: it fires no
/// trigger or rule, checks no constraint, and is not subject to row security. The table's indexes
/// follow, and their expressions run as its owner.
pub struct Rewriter {
    relation: pg_sys::Relation,
    state: *mut pg_sys::EState,
    target: *mut pg_sys::ResultRelInfo,
    slots: [*mut pg_sys::TupleTableSlot; 2],
    snapshot: Snapshot,
}

impl RowChange {
    pub fn of(call: Call) -> Self {
        // SAFETY: the context is checked to be a trigger's.
        unsafe {
            assert!(pgrx::called_as_trigger(call.0), "the function was not called as a trigger");
            let data = (*call.0).context.cast::<pg_sys::TriggerData>();
            let event = (*data).tg_event;
            let for_new_row =
                pgrx::trigger_fired_for_row(event) && !pgrx::trigger_fired_by_delete(event);
            assert!(for_new_row, "the trigger must fire for inserted or updated rows");
            Self(data)
        }
    }

    /// The stored bytes of a column of variable length, unless they are NULL or as they were.
    pub fn changed_value(&self, number: i16) -> Option<&[u8]> {
        let (old, new) = self.tuples();
        let old = old.and_then(|old| self.value(old, number));
        // SAFETY: both are values of variable length. Comparing them as they lie in the tuple
        // spares fetching an unchanged one from TOAST.
        unsafe {
            let raw = |value: *mut pg_sys::varlena| {
                std::slice::from_raw_parts(value.cast::<u8>(), pgrx::varsize_any(value))
            };
            let bytes = |value| pgrx::varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(value));
            let new = self.value(new, number).filter(|&new| old.map(raw) != Some(raw(new)))?;
            Some(bytes(new))
        }
    }

    /// The trigger's result: the new row, with these columns' stored bytes replaced.
    pub fn with_values(&self, values: impl Iterator<Item = (i16, Bytes)>) -> Dynamic {
        // SAFETY: the tuple is of the trigger's table.
        let replace = |tuple, (number, value): (i16, Bytes)| unsafe {
            modified(self.relation(), tuple, number, stored(&value))
        };
        Dynamic(values.fold(self.tuples().1, replace).into())
    }

    pub(super) fn relation(&self) -> pg_sys::Relation {
        // SAFETY: the trigger's data outlives its call.
        unsafe { (*self.0).tg_relation }
    }

    fn tuples(&self) -> (Option<pg_sys::HeapTuple>, pg_sys::HeapTuple) {
        // SAFETY: as above.
        let data = unsafe { &*self.0 };
        match pgrx::trigger_fired_by_update(data.tg_event) {
            true => (Some(data.tg_trigtuple), data.tg_newtuple),
            false => (None, data.tg_trigtuple),
        }
    }

    fn value(&self, tuple: pg_sys::HeapTuple, number: i16) -> Option<*mut pg_sys::varlena> {
        let mut null = true;
        // SAFETY: the tuple is of the trigger's table, and the column's length is checked.
        unsafe {
            let layout = (*self.relation()).rd_att;
            let columns = version::attributes(layout);
            assert_eq!(columns[number as usize - 1].attlen, -1, "the column has a fixed length");
            let datum = pg_sys::heap_getattr(tuple, number.into(), layout, &mut null);
            (!null).then(|| datum.cast_mut_ptr())
        }
    }
}

impl Place {
    pub fn block(self) -> u32 {
        pgrx::itemptr::item_pointer_get_both(self.0).0
    }
}

impl Rewriter {
    pub fn begin(table: Table) -> Self {
        assert!(table.stores_rows());
        // SAFETY: as logical replication's own updates begin; `finish` ends all this.
        unsafe {
            pg_sys::PreventCommandIfReadOnly(c"UPDATE".as_ptr());
            let relation = pg_sys::table_open(table.0, pg_sys::RowExclusiveLock as i32);
            let target = pg_sys::palloc0(size_of::<pg_sys::ResultRelInfo>()).cast();
            pg_sys::InitResultRelInfo(target, relation, 0, null_mut(), 0);
            crate::column::migrate::require_none(Table((*relation).rd_id));
            // This simplifies index expressions, which may call users' functions.
            scope::as_role((*(*relation).rd_rel).relowner, || {
                pg_sys::ExecOpenIndices(target, false)
            });
            Self {
                relation,
                state: pg_sys::CreateExecutorState(),
                target,
                slots: [(); 2].map(|()| pg_sys::table_slot_create(relation, null_mut())),
                snapshot: Snapshot::latest(),
            }
        }
    }

    /// Locks the row that a scan found at `place`, under a snapshot that is still held. The lock is
    /// the strongest, so that replacing a unique column's value need wait for no other.
    pub fn lock(&mut self, Place(mut place): Place, wait: bool) -> Locked<'_> {
        use pg_sys::LockWaitPolicy::{LockWaitBlock, LockWaitSkip};
        // SAFETY: as SELECT FOR UPDATE does; the slot keeps the row until the next call.
        unsafe {
            let outcome = pg_sys::table_tuple_lock(
                self.relation,
                &mut place,
                self.snapshot.0,
                self.slots[0],
                pg_sys::GetCurrentCommandId(true),
                pg_sys::LockTupleMode::LockTupleExclusive,
                if wait { LockWaitBlock } else { LockWaitSkip },
                pg_sys::TUPLE_LOCK_FLAG_FIND_LAST_VERSION as u8,
                &mut pg_sys::TM_FailureData::default(),
            );
            match outcome {
                pg_sys::TM_Result::TM_Ok => Locked::Row(self.row(0)),
                pg_sys::TM_Result::TM_WouldBlock => Locked::Busy,
                _ => Locked::Gone,
            }
        }
    }

    /// Gives a row another value in a column of an encrypted type. `place` is that of its newest
    /// version. Returns the row as it was and as it is.
    pub fn replace(&mut self, place: Place, column: &Column, value: &[u8]) -> [Tuple<'_>; 2] {
        assert!(column.table == self.table() && column.ty.encrypted().is_some());
        self.update(place, |_| vec![(column.number, stored(value))])
    }

    /// Like [`Rewriter::replace`], for each encrypted value in `columns` that `change` has another for.
    pub fn replace_nested(
        &mut self,
        place: Place,
        columns: &[Holder],
        change: Change,
    ) -> [Tuple<'_>; 2] {
        self.update(place, |row| {
            let changed = |c: &Holder| Some((c.column.number, c.changed(row, change)?));
            columns.iter().filter_map(changed).collect()
        })
    }

    fn update(
        &mut self,
        Place(mut place): Place,
        changes: impl FnOnce(&Tuple) -> Vec<(i16, Datum)>,
    ) -> [Tuple<'_>; 2] {
        let (relation, snapshot, [old, new]) = (self.relation, self.snapshot.0, self.slots);
        // SAFETY: the slots are the table's, and copy what they are given out of the scratch memory.
        let update = || unsafe {
            pg_sys::CheckCmdReplicaIdentity(relation, pg_sys::CmdType::CMD_UPDATE);
            // The newest version may be newer than any snapshot of ours.
            let any = &raw mut pg_sys::SnapshotAnyData;
            assert!(pg_sys::table_tuple_fetch_row_version(relation, &mut place, any, old));
            let tuple = pg_sys::ExecFetchSlotHeapTuple(old, false, null_mut());
            let modify = |tuple, (number, datum)| modified(relation, tuple, number, datum);
            let tuple = changes(&self.row(0)).into_iter().fold(tuple, modify);
            pg_sys::ExecForceStoreHeapTuple(tuple, new, false);
            version::update_row(self.target, self.state, &mut place, new, snapshot);
            if let Some(context) = (*self.state).es_per_tuple_exprcontext.as_ref() {
                pg_sys::MemoryContextReset(context.ecxt_per_tuple_memory);
            }
        };
        // SAFETY: the relation is open, and the slots keep their rows until the next call.
        unsafe {
            let owner = (*(*relation).rd_rel).relowner;
            scope::with_scratch_memory(|| scope::as_role(owner, update));
            [self.row(0), self.row(1)]
        }
    }

    fn table(&self) -> Table {
        // SAFETY: the relation is open.
        Table(unsafe { (*self.relation).rd_id })
    }

    /// # Safety
    /// The slot holds a row.
    unsafe fn row(&self, slot: usize) -> Tuple<'_> {
        unsafe { Tuple::in_slot(self.table(), self.slots[slot]) }
    }

    pub fn finish(self) {
        // SAFETY: these are this rewriter's own.
        unsafe {
            pg_sys::ExecCloseIndices(self.target);
            pg_sys::FreeExecutorState(self.state);
            for slot in self.slots {
                pg_sys::ExecDropSingleTupleTableSlot(slot);
            }
            pg_sys::CommandCounterIncrement();
            pg_sys::table_close(self.relation, pg_sys::NoLock as i32);
        }
    }
}

fn stored(value: &[u8]) -> Datum {
    pgrx::rust_byte_slice_to_bytea(value).into_pg().into()
}

/// # Safety
/// `tuple` is of `relation`, and `datum` of the type of its column `number`.
unsafe fn modified(
    relation: pg_sys::Relation,
    tuple: pg_sys::HeapTuple,
    number: i16,
    mut datum: Datum,
) -> pg_sys::HeapTuple {
    let (mut number, mut null) = (number.into(), false);
    unsafe {
        pg_sys::heap_modify_tuple_by_cols(
            tuple,
            (*relation).rd_att,
            1,
            &raw mut number,
            &raw mut datum,
            &raw mut null,
        )
    }
}
