//! What the catalog says of a table, and what the caller may do with it.

use bsse_wire::{Code, Failure};
use pgrx::pg_sys::{self, Oid};

use super::{
    c_string,
    error::raise,
    lock::{Lock, Mode},
    owned,
    types::Type,
    version,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Table(pub Oid);

#[derive(Clone)]
pub struct Column {
    pub table: Table,
    pub name: String,
    pub number: i16,
    pub ty: Type,
    collation: Oid,
}

// SAFETY, for this whole file: catalog lookups inside a transaction, which check the OIDs they get.
impl Table {
    /// The table that SQL would mean by `name`.
    pub fn named(name: &str) -> Self {
        let name = c_string(name);
        let (input, param) = (pg_sys::F_REGCLASSIN.into(), Oid::INVALID);
        let oid =
            unsafe { pg_sys::OidInputFunctionCall(input, name.as_ptr().cast_mut(), param, -1) };
        Self(Oid::from(oid.value() as u32))
    }

    pub fn name(self) -> String {
        unsafe { owned(pg_sys::get_rel_name(self.0)) }.unwrap_or_else(|| {
            let message = format!("relation with OID {} does not exist", self.0.to_u32());
            raise(Failure::new(Code::UNDEFINED_TABLE, message))
        })
    }

    /// Its name, qualified and quoted.
    pub fn sql_name(self) -> String {
        let name = c_string(&self.name());
        unsafe {
            let schema = pg_sys::get_namespace_name(pg_sys::get_rel_namespace(self.0));
            owned(pg_sys::quote_qualified_identifier(schema, name.as_ptr())).unwrap_or_default()
        }
    }

    /// False for a partitioned table, whose partitions hold them.
    pub fn stores_rows(self) -> bool {
        unsafe { pg_sys::get_rel_relkind(self.0) as u8 == pg_sys::RELKIND_RELATION }
    }

    pub fn has_column(self, name: &str) -> bool {
        unsafe { pg_sys::get_attnum(self.0, c_string(name).as_ptr()) > 0 }
    }

    pub fn column(self, name: &str) -> Column {
        let number = unsafe { pg_sys::get_attnum(self.0, c_string(name).as_ptr()) };
        if number <= 0 {
            let message =
                format!("column \"{name}\" of relation \"{}\" does not exist", self.name());
            raise(Failure::new(Code::UNDEFINED_COLUMN, message));
        }
        let (mut ty, mut modifier, mut collation) = (Oid::INVALID, 0, Oid::INVALID);
        unsafe {
            pg_sys::get_atttypetypmodcoll(self.0, number, &mut ty, &mut modifier, &mut collation)
        };
        Column { table: self, name: name.to_owned(), number, ty: Type::of(ty), collation }
    }

    pub fn require_ownership(self) {
        let name = self.name();
        if !unsafe { version::owns_table(self.0) } {
            let message = format!("must be owner of table {name}");
            raise(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message));
        }
    }

    /// Locks the table for a caller who owns it.
    pub fn lock_as_owner(self, mode: Mode) -> Self {
        self.require_ownership();
        Lock::Table(self.0, mode).acquire();
        self
    }

    /// Requires USAGE on its schema. SQL checks that as it looks up a name, which an OID skips.
    pub fn require_reachable(self) {
        unsafe {
            let schema = pg_sys::get_namespace_name(pg_sys::get_rel_namespace(self.0));
            if !schema.is_null() {
                pg_sys::LookupExplicitNamespace(schema, false);
            }
        }
    }

    /// Refuses `action` while a statement of this backend is using the table. Its triggers have yet
    /// to report rows that `action` would see.
    pub fn require_not_in_use(self, action: &str) {
        unsafe {
            let relation = pg_sys::relation_open(self.0, pg_sys::AccessShareLock as i32);
            pg_sys::CheckTableNotInUse(relation, c_string(action).as_ptr());
            pg_sys::relation_close(relation, pg_sys::NoLock as i32);
        }
    }

    /// The number of its file.
    pub fn file(self) -> Oid {
        self.with_relation(|relation| unsafe { (*(*relation).rd_rel).relfilenode })
    }

    /// Whether DDL may be under way on a table that the current statement writes to: it is locked
    /// against all others, and something else has it open.
    pub fn may_be_under_ddl(self) -> bool {
        let exclusive = pg_sys::AccessExclusiveLock as i32;
        self.with_relation(|relation| unsafe {
            (*relation).rd_refcnt > 2 && pg_sys::CheckRelationLockedByMe(relation, exclusive, false)
        })
    }

    fn with_relation<T>(self, read: impl FnOnce(pg_sys::Relation) -> T) -> T {
        let relation = unsafe { pg_sys::relation_open(self.0, pg_sys::AccessShareLock as i32) };
        let result = read(relation);
        unsafe { pg_sys::relation_close(relation, pg_sys::AccessShareLock as i32) };
        result
    }

    /// Requires SELECT on the table, or on each of these columns.
    pub fn require_select<'a>(self, mut columns: impl Iterator<Item = &'a Column>) {
        let (select, granted) =
            (pg_sys::ACL_SELECT as pg_sys::AclMode, pg_sys::AclResult::ACLCHECK_OK);
        let allowed = unsafe {
            let user = pg_sys::GetUserId();
            pg_sys::pg_class_aclcheck(self.0, user, select) == granted
                || columns.all(|c| {
                    pg_sys::pg_attribute_aclcheck(self.0, c.number, user, select) == granted
                })
        };
        self.require_reachable();
        if !allowed {
            let message = format!("permission denied for table {}", self.name());
            raise(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message));
        }
    }

    /// Whether row security may hide rows from the caller.
    pub fn restricts_rows(self) -> bool {
        let enabled = pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32;
        unsafe { pg_sys::check_enable_rls(self.0, Oid::INVALID, false) == enabled }
    }
}

impl Column {
    /// Its name, quoted.
    pub fn sql_name(&self) -> String {
        unsafe { owned(pg_sys::quote_identifier(c_string(&self.name).as_ptr())) }
            .unwrap_or_default()
    }

    /// Its `COLLATE` clause, or nothing.
    pub fn sql_collation(&self) -> String {
        if self.collation == Oid::INVALID {
            return String::new();
        }
        let name = unsafe { owned(pg_sys::generate_collation_name(self.collation)) };
        format!("COLLATE {}", name.unwrap_or_default())
    }

    pub fn has_c_collation(&self) -> bool {
        [pg_sys::C_COLLATION_OID, version::POSIX_COLLATION].contains(&self.collation)
    }
}
