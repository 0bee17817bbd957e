//! The rows of a set-returning function, written straight into the store that its caller reads.

use pgrx::pg_sys::{self, Datum};

use super::{
    call::{Call, Dynamic},
    version,
};

/// A result of `N` columns.
pub struct ResultSet<const N: usize> {
    store: *mut pg_sys::Tuplestorestate,
    layout: pg_sys::TupleDesc,
    /// `attlen` of each column.
    widths: [i16; N],
    /// Where each column's value of variable length is put together, aligned for its header.
    buffers: [Vec<u32>; N],
}

#[derive(Clone, Copy)]
pub enum Field<'a> {
    Int4(i32),
    Int8(i64),
    /// The contents of a value of variable length: text, or an encrypted value.
    Bytes(&'a [u8]),
}

impl<const N: usize> ResultSet<N> {
    pub fn of(call: Call) -> Self {
        // SAFETY: PostgreSQL checks that the caller takes a set, and fills in its store and layout.
        unsafe {
            pg_sys::InitMaterializedSRF(call.0, pg_sys::MAT_SRF_USE_EXPECTED_DESC);
            let result = &*(*call.0).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            let (store, layout) = (result.setResult, result.setDesc);
            assert_eq!((*layout).natts as usize, N);
            let widths = std::array::from_fn(|n| version::attributes(layout)[n].attlen);
            Self { store, layout, widths, buffers: [const { Vec::new() }; N] }
        }
    }

    /// Adds a row. `None` is NULL.
    #[inline]
    pub fn push(&mut self, row: [Option<Field>; N]) {
        let mut nulls = row.map(|field| field.is_none());
        let mut datums: [Datum; N] = std::array::from_fn(|n| match (row[n], self.widths[n]) {
            (None, _) => Datum::null(),
            (Some(Field::Int4(number)), 4) => number.into(),
            (Some(Field::Int8(number)), 8) => number.into(),
            (Some(Field::Bytes(bytes)), -1) => varlena(bytes, &mut self.buffers[n]),
            _ => panic!("column {n} has an unexpected type"),
        });
        // SAFETY: each datum is of its column's width, and the store copies them.
        unsafe {
            let (datums, nulls) = (datums.as_mut_ptr(), nulls.as_mut_ptr());
            pg_sys::tuplestore_putvalues(self.store, self.layout, datums, nulls);
        }
    }

    /// What the function returns. PostgreSQL reads the rows from the store.
    pub fn done(self) -> Dynamic {
        Dynamic(Datum::null())
    }
}

fn varlena(bytes: &[u8], buffer: &mut Vec<u32>) -> Datum {
    assert!(bytes.len() < (1 << 30) - pg_sys::VARHDRSZ);
    buffer.resize(1 + bytes.len().div_ceil(4), 0);
    let start = buffer.as_mut_ptr();
    // SAFETY: the buffer has room for the header and the bytes.
    unsafe {
        pgrx::set_varsize_4b(start.cast(), (pg_sys::VARHDRSZ + bytes.len()) as i32);
        start.add(1).cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
    }
    start.into()
}
