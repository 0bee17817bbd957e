//! The state of an aggregate: bytes that grow in place, in the aggregate's own memory.

use std::ptr::null_mut;

use pgrx::pg_sys;

use super::{
    call::{Call, Dynamic},
    operator::Argument,
};

/// An `internal` that only bsse's aggregates pass around.
pub struct Buffer(pg_sys::StringInfo);

impl Call {
    /// The state at `index` of a call that an aggregate makes; `None` if there is none yet.
    pub fn state(&self, index: usize) -> Option<Buffer> {
        self.aggregate_memory();
        // SAFETY: the declarations pass only a `Buffer` as `internal`.
        let argument = unsafe { (*self.0).args.as_slice(index + 1)[index] };
        (!argument.isnull).then(|| Buffer(argument.value.cast_mut_ptr()))
    }

    /// The encrypted value that a transition function is given; `None` if it is NULL.
    pub fn aggregated(&self) -> Option<Argument<'_>> {
        // SAFETY: the aggregates are declared for encrypted types alone.
        unsafe {
            let argument = (*self.0).args.as_slice(2)[1];
            (!argument.isnull).then(|| Argument::encrypted(argument.value))
        }
    }

    /// An empty state that lasts as long as the group.
    pub fn new_state(&self) -> Buffer {
        let memory = self.aggregate_memory();
        // SAFETY: the current context is put back.
        unsafe {
            let outer = pg_sys::MemoryContextSwitchTo(memory);
            let buffer = Buffer::new();
            pg_sys::MemoryContextSwitchTo(outer);
            buffer
        }
    }

    fn aggregate_memory(&self) -> pg_sys::MemoryContext {
        let mut memory = null_mut();
        // SAFETY: it only inspects the call.
        let is_aggregate = unsafe { pg_sys::AggCheckCallContext(self.0, &mut memory) } != 0;
        assert!(is_aggregate, "the function was not called by an aggregate");
        memory
    }
}

impl Buffer {
    /// An empty state that lasts until the next row.
    pub fn new() -> Self {
        // SAFETY: it allocates in the current context.
        Self(unsafe { pg_sys::makeStringInfo() })
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: a StringInfo holds `len` bytes.
        unsafe { std::slice::from_raw_parts((*self.0).data.cast(), (*self.0).len as usize) }
    }

    pub fn append(&mut self, bytes: &[u8]) {
        let len = bytes.len().try_into().expect("no value is that long");
        // SAFETY: the bytes are copied, and the buffer grows in the context that it was made in.
        unsafe { pg_sys::appendBinaryStringInfo(self.0, bytes.as_ptr().cast(), len) };
    }

    pub fn clear(&mut self) {
        // SAFETY: it is a StringInfo.
        unsafe { pg_sys::resetStringInfo(self.0) };
    }

    /// As the result of a function that returns `internal`.
    pub fn into_result(self) -> Dynamic {
        Dynamic(self.0.into())
    }
}
