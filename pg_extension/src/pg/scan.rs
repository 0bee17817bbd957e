//! Looks ahead of a running scan, at the values that it will come to next.
//!
//! The scan itself is not disturbed: the rows are read a second time, under the same snapshot.

use std::{ffi::c_void, marker::PhantomData, ptr::null_mut};

use pgrx::{
    itemptr::{item_pointer_get_both, item_pointer_set_all},
    pg_guard,
    pg_sys::{self, Datum, ItemPointerData, NodeTag, ScanDirection::ForwardScanDirection},
};

use super::{executor, operator::Argument, transaction, version};

/// A bitmap can be gone through only from its start. Passing this many pages for each row that is
/// wanted keeps a long scan linear, and costs less than the row's round trip.
const PAGES_A_ROW: usize = 16;

/// A column of a sequential or bitmap scan, which stands at the row that an operand came from.
pub struct Source<'a> {
    scan: *mut pg_sys::ScanState,
    /// From 0.
    column: usize,
    run: u64,
    operand: PhantomData<&'a ()>,
}

/// Tells one [`Source`] from all others that this process has had.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SourceId(u64, usize, usize);

/// A block, and a row's number in it.
type Place = (u32, u16);

struct Search {
    wanted: Datum,
    found: Option<(*mut pg_sys::ScanState, usize)>,
}

impl<'a> Source<'a> {
    /// An operand that nothing has copied is the very datum that its scan's slot holds.
    pub fn of(operand: &'a Argument) -> Option<Self> {
        // There, a row that the statement would not have read could make a transaction fail.
        let run = executor::running().filter(|_| !transaction::is_serializable())?;
        let mut search = Search { wanted: operand.in_place()?, found: None };
        // SAFETY: the query is running, and the walker only reads its nodes.
        unsafe { find((*run.query).planstate, (&raw mut search).cast()) };
        let (scan, column) = search.found?;
        Some(Self { scan, column, run: run.number, operand: PhantomData })
    }

    pub fn id(&self) -> SourceId {
        SourceId(self.run, self.scan.addr(), self.column)
    }

    /// Shows `each` the column's values in the next `rows` rows, for as long as it returns true.
    /// NULLs and values in TOAST are left out.
    pub fn read_ahead(&self, rows: usize, mut each: impl FnMut(&[u8]) -> bool) {
        // SAFETY: the scan has its table open and a row in its slot. Our slot is of the same table,
        // and the column has variable length.
        unsafe {
            let slot = pg_sys::table_slot_create((*self.scan).ss_currentRelation, null_mut());
            let show = || {
                let mut null = true;
                let datum = pg_sys::slot_getattr(slot, self.column as i32 + 1, &mut null);
                let value = datum.cast_mut_ptr();
                null || pgrx::varatt_is_1b_e(value)
                    || pgrx::varatt_is_4b_c(value)
                    || each(pgrx::varlena_to_byte_slice(value))
            };
            let here = item_pointer_get_both((*(*self.scan).ss_ScanTupleSlot).tts_tid);
            match pgrx::is_a(self.scan.cast(), NodeTag::T_SeqScanState) {
                true => self.read_after(here, rows, slot, show),
                false => self.read_at(&self.candidates_after(here, rows), slot, show),
            }
            pg_sys::ExecDropSingleTupleTableSlot(slot);
        }
    }

    unsafe fn read_after(
        &self,
        (block, row): Place,
        rows: usize,
        slot: *mut pg_sys::TupleTableSlot,
        mut show: impl FnMut() -> bool,
    ) {
        let (mut first, mut last) = (pointer((block, row + 1)), pointer((u32::MAX, u16::MAX)));
        unsafe {
            let (table, snapshot) = self.table_and_snapshot();
            if (*(*table).rd_tableam).scan_set_tidrange.is_none() {
                return;
            }
            let scan = pg_sys::table_beginscan_tidrange(table, snapshot, &mut first, &mut last);
            for _ in 0..rows {
                if !pg_sys::table_scan_getnextslot_tidrange(scan, ForwardScanDirection, slot)
                    || !show()
                {
                    break;
                }
            }
            pg_sys::table_endscan(scan);
        }
    }

    /// The places are an index's, so each may lead on to a later version of its row.
    unsafe fn read_at(
        &self,
        places: &[Place],
        slot: *mut pg_sys::TupleTableSlot,
        mut show: impl FnMut() -> bool,
    ) {
        unsafe {
            let (table, snapshot) = self.table_and_snapshot();
            let fetch = pg_sys::table_index_fetch_begin(table);
            for &place in places {
                let (place, again) = (&mut pointer(place), &mut false);
                if pg_sys::table_index_fetch_tuple(fetch, place, snapshot, slot, again, null_mut())
                    && !show()
                {
                    break;
                }
            }
            pg_sys::table_index_fetch_end(fetch);
        }
    }

    /// What follows `here` in a bitmap scan's bitmap. A lossy page names no rows, and ends the list.
    unsafe fn candidates_after(&self, here: Place, rows: usize) -> Vec<Place> {
        let (mut places, mut passed) = (Vec::new(), 0);
        let add = |block, numbers: &[u16]| {
            if block < here.0 {
                passed += 1;
                return passed < PAGES_A_ROW * rows;
            }
            places.extend(numbers.iter().map(|&row| (block, row)).filter(|&place| place > here));
            places.len() < rows && !numbers.is_empty()
        };
        unsafe { version::each_page((*self.scan.cast::<pg_sys::BitmapHeapScanState>()).tbm, add) };
        places.truncate(rows);
        places
    }

    unsafe fn table_and_snapshot(&self) -> (pg_sys::Relation, pg_sys::Snapshot) {
        unsafe { ((*self.scan).ss_currentRelation, (*(*self.scan).ps.state).es_snapshot) }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn find(node: *mut pg_sys::PlanState, search: *mut c_void) -> bool {
    // SAFETY: each node is read as its tag says, and `search` is what `Source::of` passed.
    unsafe {
        let can_look_ahead = match (*node).type_ {
            NodeTag::T_SeqScanState => true,
            NodeTag::T_BitmapHeapScanState => {
                // A bitmap that parallel processes share can be gone through only once.
                let scan = &*node.cast::<pg_sys::BitmapHeapScanState>();
                scan.pstate.is_null() && !scan.tbm.is_null()
            }
            _ => false,
        };
        if can_look_ahead {
            let (scan, search) = (node.cast::<pg_sys::ScanState>(), &mut *search.cast::<Search>());
            let slot = &*(*scan).ss_ScanTupleSlot;
            let column = (0..slot.tts_nvalid as usize).find(|&at| {
                let ty = || pg_sys::SPI_gettypeid(slot.tts_tupleDescriptor, at as i32 + 1);
                !*slot.tts_isnull.add(at)
                    && *slot.tts_values.add(at) == search.wanted
                    && pg_sys::get_typlen(ty()) == -1
            });
            if let Some(column) = column {
                search.found = Some((scan, column));
                return true;
            }
        }
        pg_sys::planstate_tree_walker(node, Some(find), search)
    }
}

fn pointer((block, row): Place) -> ItemPointerData {
    let mut pointer = ItemPointerData::default();
    item_pointer_set_all(&mut pointer, block, row);
    pointer
}
