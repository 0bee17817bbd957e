//! Reads bsse's own tables by their primary keys, as PostgreSQL reads its catalogs.
//!
//! Every search and write makes several such reads. Through SPI, each would spend most of its time
//! on settings, its cached plan and the executor.

use pgrx::{IntoDatum, Uuid, pg_sys};

use super::{c_string, scope, spi::Row, transaction::Snapshot};

/// An open table of schema `bsse`. No privilege on it is checked.
pub struct Lookup {
    relation: pg_sys::Relation,
    /// Invalid while a restore has yet to make it. The table is then scanned.
    primary_key: pg_sys::Oid,
}

/// A value for one column of a primary key.
#[derive(Clone, Copy)]
pub enum Key<'a> {
    Id([u8; 16]),
    Bytes(&'a [u8]),
    Int8(i64),
    Table(pg_sys::Oid),
}

impl Lookup {
    /// Locks the table as a query of it would.
    pub fn open(name: &str) -> Self {
        let name = c_string(name);
        scope::with_scratch_memory(|| {
            // SAFETY: `drop` closes the relation. Listing its indexes also finds its primary key.
            unsafe {
                let (schema, name) = (c"bsse".as_ptr().cast_mut(), name.as_ptr().cast_mut());
                let name = pg_sys::makeRangeVar(schema, name, -1);
                let relation = pg_sys::table_openrv(name, pg_sys::AccessShareLock as i32);
                assert_eq!((*(*relation).rd_rel).relkind as u8, pg_sys::RELKIND_RELATION);
                pg_sys::RelationGetIndexList(relation);
                Self { relation, primary_key: (*relation).rd_pkindex }
            }
        })
    }

    /// The rows whose primary key starts with `key`: columns, numbered from 0, and their values.
    pub fn rows<T: 'static, const N: usize>(
        &self,
        snapshot: &Snapshot,
        key: [(i32, Key); N],
        mut each: impl FnMut(Row) -> T,
    ) -> Vec<T> {
        // SAFETY: each value is checked to be of its column's type, and a row is read while the
        // scan holds it.
        scope::with_scratch_memory(|| unsafe {
            let layout = (*self.relation).rd_att;
            let mut conditions = key.map(|(column, value)| {
                let (ty, equals, datum) = value.parts();
                assert_eq!(pg_sys::SPI_gettypeid(layout, column + 1), ty);
                let (mut condition, equal) = (Default::default(), pg_sys::BTEqualStrategyNumber);
                let (column, datum) = (column as i16 + 1, datum.expect("it is not NULL"));
                pg_sys::ScanKeyInit(&mut condition, column, equal as u16, equals.into(), datum);
                condition
            });
            let scan = pg_sys::systable_beginscan(
                self.relation,
                self.primary_key,
                self.primary_key != pg_sys::InvalidOid,
                snapshot.0,
                N as i32,
                conditions.as_mut_ptr(),
            );
            let tuples = std::iter::repeat_with(|| pg_sys::systable_getnext(scan));
            let tuples = tuples.take_while(|tuple| !tuple.is_null());
            let rows = tuples.map(|tuple| each(Row::new(tuple, layout))).collect();
            pg_sys::systable_endscan(scan);
            rows
        })
    }
}

impl Drop for Lookup {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: it was opened in `open`.
            unsafe { pg_sys::table_close(self.relation, pg_sys::NoLock as i32) };
        }
    }
}

impl Key<'_> {
    /// Its type, that type's equality function, and the value.
    fn parts(self) -> (pg_sys::Oid, u32, Option<pg_sys::Datum>) {
        match self {
            Self::Id(id) => (pg_sys::UUIDOID, pg_sys::F_UUID_EQ, Uuid::from_bytes(id).into_datum()),
            Self::Bytes(bytes) => (pg_sys::BYTEAOID, pg_sys::F_BYTEAEQ, bytes.into_datum()),
            Self::Int8(number) => (pg_sys::INT8OID, pg_sys::F_INT8EQ, number.into_datum()),
            Self::Table(oid) => (pg_sys::REGCLASSOID, pg_sys::F_OIDEQ, Some(oid.into())),
        }
    }
}
