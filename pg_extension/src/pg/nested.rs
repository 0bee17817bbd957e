//! Finds and replaces the encrypted values in a column, be they bare or in arrays and records.

use std::ptr::null_mut;

use bsse_wire::{Code, Failure};
use pgrx::pg_sys::{self, Datum, Oid};

use super::{
    datum::Cell,
    error::raise,
    owned,
    relation::{Column, Table},
    rows::Tuple,
    scope,
    types::Type,
    version,
};

/// A column whose type holds ciphertext.
pub struct Holder {
    pub(super) column: Column,
    nesting: Nesting,
}

/// Is shown an encrypted value, and may give the stored bytes of another of that type.
pub type Change<'a> = &'a mut dyn FnMut(Cell) -> Option<Vec<u8>>;

/// Where in a datum the encrypted values are.
enum Nesting {
    Value(Type),
    Array(Box<Nesting>),
    /// The record's type, and its fields that hold any, from 0.
    Record(Type, Vec<(usize, Nesting)>),
}

impl Holder {
    /// All of the table's, which the caller has locked.
    pub fn all_of(table: Table) -> Vec<Self> {
        // SAFETY: catalog lookups inside a transaction. A name ends in NUL.
        let names: Vec<_> = unsafe { attributes(Type(pg_sys::get_rel_type_id(table.0))) }
            .iter()
            .filter(|column| !column.attisdropped)
            .filter_map(|column| unsafe { owned(column.attname.data.as_ptr()) })
            .collect();
        let holder = |column: Column| Some(Self { nesting: Nesting::of(column.ty)?, column });
        names.iter().filter_map(|name| holder(table.column(name))).collect()
    }

    /// Shows `look` each encrypted value in these columns of the row.
    pub fn visit(columns: &[Self], row: &Tuple, mut look: impl FnMut(Cell)) {
        let mut look = |cell: Cell| {
            look(cell);
            None
        };
        scope::with_scratch_memory(|| {
            for column in columns {
                column.changed(row, &mut look);
            }
        });
    }

    /// The column's next datum, unless `change` leaves all its values alone. They are shown in the
    /// order of [`Holder::visit`].
    pub(super) fn changed(&self, row: &Tuple, change: Change) -> Option<Datum> {
        // SAFETY: the nesting is that of the column's type.
        unsafe { self.nesting.changed(row.cell(&self.column)?.datum, change) }
    }
}

impl Nesting {
    fn of(ty: Type) -> Option<Self> {
        if ty.encrypted().is_some() {
            return Some(Self::Value(ty));
        }
        if !ty.holds_ciphertext() {
            return None;
        }
        // SAFETY: catalog lookups inside a transaction.
        unsafe {
            let element = pg_sys::get_element_type(ty.0);
            if element != Oid::INVALID {
                return Self::of(Type::of(element)).map(Box::new).map(Self::Array);
            }
            if pg_sys::get_typ_typrelid(ty.0) == Oid::INVALID {
                let message = format!("bsse cannot look inside the range type {}", ty.sql_name());
                let hint = "Keep the bounds in two columns.";
                raise(Failure::new(Code::FEATURE_NOT_SUPPORTED, message).hint(hint));
            }
            let fields = attributes(ty).iter().enumerate().filter(|(_, field)| !field.attisdropped);
            let fields = fields.filter_map(|(at, f)| Some((at, Self::of(Type::of(f.atttypid))?)));
            Some(Self::Record(ty, fields.collect()))
        }
    }

    /// # Safety
    /// `datum` is of the type that this was made of.
    unsafe fn changed(&self, datum: Datum, change: Change) -> Option<Datum> {
        unsafe {
            match self {
                Self::Value(ty) => change(Cell::new(datum, *ty))
                    .map(|value| pgrx::rust_byte_slice_to_bytea(&value).into_pg().into()),
                Self::Array(element) => changed_array(datum, element, change),
                Self::Record(ty, fields) => changed_record(datum, *ty, fields, change),
            }
        }
    }

    /// Replaces a part of an array or record in place, and returns whether it did.
    unsafe fn change_part(&self, part: &mut Datum, is_null: bool, change: Change) -> bool {
        !is_null && unsafe { self.changed(*part, change) }.map(|new| *part = new).is_some()
    }
}

unsafe fn changed_array(datum: Datum, element: &Nesting, change: Change) -> Option<Datum> {
    let (mut len, mut by_value, mut align) = (0, false, 0);
    let (mut items, mut nulls, mut count) = (null_mut(), null_mut(), 0);
    unsafe {
        let array = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
        let (ty, rank) = ((*array).elemtype, (*array).ndim);
        pg_sys::get_typlenbyvalalign(ty, &mut len, &mut by_value, &mut align);
        let len = len.into();
        pg_sys::deconstruct_array(
            array, ty, len, by_value, align, &mut items, &mut nulls, &mut count,
        );
        let mut any = false;
        for at in 0..count as usize {
            any |= element.change_part(&mut *items.add(at), *nulls.add(at), change);
        }
        // The lengths of the dimensions follow the header, and then their lower bounds.
        let lengths = array.add(1).cast::<i32>();
        let bounds = lengths.add(rank as usize);
        any.then(|| {
            pg_sys::construct_md_array(
                items, nulls, rank, lengths, bounds, ty, len, by_value, align,
            )
            .into()
        })
    }
}

unsafe fn changed_record(
    datum: Datum,
    ty: Type,
    fields: &[(usize, Nesting)],
    change: Change,
) -> Option<Datum> {
    unsafe {
        let layout = pg_sys::lookup_rowtype_tupdesc_copy(ty.0, -1);
        let record = pg_sys::pg_detoast_datum(datum.cast_mut_ptr());
        let mut tuple = pg_sys::HeapTupleData {
            t_len: pgrx::varsize_any(record) as u32,
            t_data: record.cast(),
            ..Default::default()
        };
        let count = (*layout).natts as usize;
        let (mut values, mut nulls) = (vec![Datum::null(); count], vec![true; count]);
        pg_sys::heap_deform_tuple(&mut tuple, layout, values.as_mut_ptr(), nulls.as_mut_ptr());
        let mut any = false;
        for (at, field) in fields {
            any |= field.change_part(&mut values[*at], nulls[*at], change);
        }
        any.then(|| {
            let tuple = pg_sys::heap_form_tuple(layout, values.as_mut_ptr(), nulls.as_mut_ptr());
            pg_sys::HeapTupleHeaderGetDatum((*tuple).t_data)
        })
    }
}

/// # Safety
/// `record` is a composite type. The result lives as long as the current memory context.
unsafe fn attributes<'a>(record: Type) -> &'a [pg_sys::FormData_pg_attribute] {
    unsafe { version::attributes(pg_sys::lookup_rowtype_tupdesc_copy(record.0, -1)) }
}
