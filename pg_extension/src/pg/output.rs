//! Finds the encrypted values that a sealed session's client is about to be sent.
//!
//! A query's rows are held back until there are enough for a batch, or the executor stops. Rows that
//! a portal has stored are simply read twice.

use std::{
    ffi::{c_int, c_void},
    mem,
    ptr::null_mut,
};

use bsse_wire::Bytes;
use pgrx::{
    pg_guard,
    pg_sys::{
        self, CommandDest, Datum, DestReceiver, TupleDesc, TupleTableSlot,
        ffi::pg_guard_ffi_boundary,
    },
};

use super::{executor, scope, types::Type};
use crate::session::Session;

/// A batch ends with the row that brings it to this many bytes. A longer value goes alone.
const BATCH_LEN: usize = 64 << 10;

/// Stands before the receiver that sends rows to the client.
#[repr(C)]
struct Receiver {
    /// First, since PostgreSQL knows the whole by its address.
    methods: DestReceiver,
    query: *mut pg_sys::QueryDesc,
    client: *mut DestReceiver,
    batch: Batch,
    rows: Vec<pg_sys::HeapTuple>,
    /// Where the rows lie.
    memory: pg_sys::MemoryContext,
    slot: *mut TupleTableSlot,
}

/// The encrypted values of a run of rows.
struct Batch {
    /// Which columns have them, from 0.
    columns: Vec<usize>,
    values: Vec<Bytes>,
    /// Of the rows.
    len: usize,
}

/// The values of the rows that follow, if a portal is sending rows that it has stored and has more.
pub fn next_stored_values() -> Option<Vec<Bytes>> {
    // SAFETY: the store and its rows' layout last as long as the portal. It is read through a
    // pointer of our own, and the portal's, which is number 0, is selected again afterwards. Each
    // batch leaves such a pointer, of some 30 bytes, until the store goes.
    unsafe {
        let portal = pg_sys::ActivePortal.as_ref().filter(|_| executor::running().is_none())?;
        let (store, layout) = (portal.holdStore, portal.tupDesc);
        if store.is_null() || layout.is_null() {
            return None;
        }
        let mut batch = Some(Batch::new(layout)).filter(|batch| !batch.columns.is_empty())?;
        scope::with_scratch_memory(|| {
            let slot =
                pg_sys::MakeSingleTupleTableSlot(layout, &raw const pg_sys::TTSOpsMinimalTuple);
            let reader = pg_sys::tuplestore_alloc_read_pointer(store, 0);
            pg_sys::tuplestore_copy_read_pointer(store, 0, reader);
            pg_sys::tuplestore_select_read_pointer(store, reader);
            while !batch.is_full() && pg_sys::tuplestore_gettupleslot(store, true, false, slot) {
                batch.add(slot);
            }
            pg_sys::tuplestore_select_read_pointer(store, 0);
            pg_sys::ExecDropSingleTupleTableSlot(slot);
            (batch.len > 0).then_some(batch.values)
        })
    }
}

/// # Safety
/// `query` has been started, and `run` runs it.
pub(super) unsafe fn in_batches(query: *mut pg_sys::QueryDesc, run: impl FnOnce()) {
    match unsafe { Receiver::before_client_of(query) } {
        Some(mut receiver) => {
            unsafe { (*query).dest = (&raw mut receiver).cast() };
            run();
        }
        None => run(),
    }
}

impl Receiver {
    unsafe fn before_client_of(query: *mut pg_sys::QueryDesc) -> Option<Self> {
        use CommandDest::{DestCopyOut, DestRemote, DestRemoteExecute};
        unsafe {
            let (client, layout) = ((*query).dest, (*query).tupDesc);
            if ![DestRemote, DestRemoteExecute, DestCopyOut].contains(&(*client).mydest)
                || layout.is_null()
                || Session::parse()?.ok()?.known_sealed() == Some(false)
            {
                return None;
            }
            let batch = Batch::new(layout);
            // A later row's function could change how an earlier row prints, or take its time.
            if batch.columns.is_empty() || has_effects((*query).planstate, null_mut()) {
                return None;
            }
            let methods = DestReceiver {
                receiveSlot: Some(receive),
                rStartup: Some(start),
                rShutdown: Some(stop),
                rDestroy: None,
                mydest: (*client).mydest,
            };
            let (rows, memory, slot) = (Vec::new(), null_mut(), null_mut());
            Some(Self { methods, query, client, batch, rows, memory, slot })
        }
    }

    unsafe fn flush(&mut self) {
        if self.rows.is_empty() {
            return;
        }
        self.batch.len = 0;
        let values = mem::take(&mut self.batch.values);
        if let Some(session) =
            Session::current().filter(|session| !values.is_empty() && session.is_sealed())
        {
            session.hand_over_ahead(values);
        }
        unsafe {
            let (client, slot) = (self.client, self.slot);
            let send = (*client).receiveSlot.expect("a receiver takes rows");
            for row in self.rows.drain(..) {
                pg_sys::ExecStoreHeapTuple(row, slot, false);
                // The receivers that write to a client never ask for the rows to stop.
                pg_guard_ffi_boundary(|| send(slot, client));
            }
            pg_sys::ExecClearTuple(slot);
            pg_sys::MemoryContextReset(self.memory);
        }
    }
}

/// After an error, the rows that were held back go with the query's memory.
impl Drop for Receiver {
    fn drop(&mut self) {
        // SAFETY: the query outlives its run.
        unsafe { (*self.query).dest = self.client };
    }
}

impl Batch {
    unsafe fn new(layout: TupleDesc) -> Self {
        let is_encrypted = |&at: &usize| {
            let ty = unsafe { pg_sys::SPI_gettypeid(layout, at as i32 + 1) };
            u32::from(ty) >= pg_sys::FirstNormalObjectId && Type::of(ty).encrypted().is_some()
        };
        let columns = (0..unsafe { (*layout).natts } as usize).filter(is_encrypted).collect();
        Self { columns, values: Vec::new(), len: 0 }
    }

    fn is_full(&self) -> bool {
        self.len >= BATCH_LEN
    }

    /// Returns a copy of the row, in which the values that were taken need no fetching from TOAST.
    unsafe fn add(&mut self, slot: *mut TupleTableSlot) -> pg_sys::HeapTuple {
        unsafe {
            pg_sys::slot_getallattrs(slot);
            let (layout, nulls) = ((*slot).tts_tupleDescriptor, (*slot).tts_isnull);
            let mut row: Vec<Datum> =
                std::slice::from_raw_parts((*slot).tts_values, (*layout).natts as usize).into();
            for &at in self.columns.iter().filter(|&&at| !*nulls.add(at)) {
                if pg_sys::toast_raw_datum_size(row[at]) <= BATCH_LEN {
                    let value = pg_sys::pg_detoast_datum_packed(row[at].cast_mut_ptr());
                    self.values.push(pgrx::varlena_to_byte_slice(value).to_vec().into());
                    row[at] = value.into();
                }
            }
            let copy = pg_sys::heap_form_tuple(layout, row.as_mut_ptr(), nulls);
            self.len += (*copy).t_len as usize;
            copy
        }
    }
}

/// Whether this node of a plan, or one beneath it, writes or calls a volatile function.
#[pg_guard]
unsafe extern "C-unwind" fn has_effects(
    node: *mut pg_sys::PlanState,
    context: *mut c_void,
) -> bool {
    use pg_sys::NodeTag::*;
    // SAFETY: each node is read as its tag says.
    unsafe {
        let plan = (*node).plan;
        let particular: *mut pg_sys::Node = match (*plan).type_ {
            T_ModifyTable => return true,
            T_NestLoop | T_MergeJoin | T_HashJoin => (*plan.cast::<pg_sys::Join>()).joinqual.cast(),
            T_FunctionScan => (*plan.cast::<pg_sys::FunctionScan>()).functions.cast(),
            T_TableFuncScan => (*plan.cast::<pg_sys::TableFuncScan>()).tablefunc.cast(),
            T_ValuesScan => (*plan.cast::<pg_sys::ValuesScan>()).values_lists.cast(),
            T_Result => (*plan.cast::<pg_sys::Result>()).resconstantqual,
            _ => null_mut(),
        };
        let expressions = [(*plan).targetlist.cast(), (*plan).qual.cast(), particular];
        expressions.into_iter().any(|it| pg_sys::contain_volatile_functions(it))
            || pg_sys::planstate_tree_walker(node, Some(has_effects), context)
    }
}

// SAFETY, for these three: the executor calls them in this order, with the receiver that they are
// the methods of, in the query's memory context.
#[pg_guard]
unsafe extern "C-unwind" fn start(this: *mut DestReceiver, operation: c_int, layout: TupleDesc) {
    unsafe {
        let this = &mut *this.cast::<Receiver>();
        this.memory = scope::new_memory(c"bsse rows");
        this.slot = pg_sys::MakeSingleTupleTableSlot(layout, &raw const pg_sys::TTSOpsHeapTuple);
        let (client, start) = (this.client, (*this.client).rStartup.expect("a receiver starts"));
        pg_guard_ffi_boundary(|| start(client, operation, layout));
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn receive(slot: *mut TupleTableSlot, this: *mut DestReceiver) -> bool {
    unsafe {
        let this = &mut *this.cast::<Receiver>();
        let outer = pg_sys::MemoryContextSwitchTo(this.memory);
        this.rows.push(this.batch.add(slot));
        pg_sys::MemoryContextSwitchTo(outer);
        // Until the worker has said whether the session is sealed, no row waits for another.
        if this.batch.is_full() || Session::current().and_then(Session::known_sealed) != Some(true)
        {
            this.flush();
        }
    }
    true
}

#[pg_guard]
unsafe extern "C-unwind" fn stop(this: *mut DestReceiver) {
    unsafe {
        let this = &mut *this.cast::<Receiver>();
        this.flush();
        let (client, stop) = (this.client, (*this.client).rShutdown.expect("a receiver stops"));
        pg_guard_ffi_boundary(|| stop(client));
        pg_sys::ExecDropSingleTupleTableSlot(this.slot);
        pg_sys::MemoryContextDelete(this.memory);
    }
}
