//! What the catalog says of types.

use bsse_value::Kind;
use bsse_wire::value::Content;
use pgrx::pg_sys::{self, Oid};

use super::{c_string, owned, scope, version};

/// A type, with any domains over it taken off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type(pub(super) Oid);

impl Type {
    pub fn of(oid: Oid) -> Self {
        // SAFETY: a catalog lookup inside a transaction.
        Self(unsafe { pg_sys::getBaseType(oid) })
    }

    /// The type that holds the plaintext of an encrypted type. `citext` need not be installed.
    pub fn plain(kind: Kind) -> Self {
        Self(kind.oid().map_or(pg_sys::TEXTOID, Oid::from))
    }

    /// What its values hold, if this is one of bsse's types.
    pub fn encrypted(self) -> Option<Content> {
        if Kind::from_oid(self.0.into()).is_some() {
            return None;
        }
        let (name, input) = self.name_and_input();
        // SAFETY: a catalog lookup inside a transaction.
        let is_ours =
            || Some(unsafe { pg_sys::get_func_namespace(input) }) == scope::internal_schema();
        match name.strip_prefix("bsse_").filter(|_| is_ours())? {
            "query" => Some(Content::Query),
            name => Kind::from_name(name).map(Content::Value),
        }
    }

    /// Whether it is one of bsse's types, or an array, range or record with one inside.
    pub fn holds_ciphertext(self) -> bool {
        // SAFETY: catalog lookups inside a transaction; the descriptor is a copy.
        let parts = || unsafe {
            pg_sys::check_stack_depth();
            let mut parts = vec![
                pg_sys::get_element_type(self.0),
                pg_sys::get_range_subtype(self.0),
                pg_sys::get_multirange_range(self.0),
            ];
            if pg_sys::get_typ_typrelid(self.0) != Oid::INVALID {
                let layout = pg_sys::lookup_rowtype_tupdesc_copy(self.0, -1);
                parts.extend(version::attributes(layout).iter().map(|field| field.atttypid));
            }
            parts.into_iter().filter(|&part| part != Oid::INVALID)
        };
        self.encrypted().is_some() || parts().any(|part| Self::of(part).holds_ciphertext())
    }

    /// The kind of a plain type.
    pub fn kind(self) -> Kind {
        Kind::from_oid(self.0.into()).unwrap_or_else(|| {
            // SAFETY: a catalog lookup inside a transaction.
            let reads_as_text = |input| unsafe { owned(pg_sys::get_func_name(input)) };
            match self.name_and_input() {
                (name, input)
                    if name == "citext" && reads_as_text(input).as_deref() == Some("citextin") =>
                {
                    Kind::Citext
                }
                _ => Kind::Other,
            }
        })
    }

    /// Its name, qualified and quoted, with no length limit implied.
    pub fn sql_name(self) -> String {
        let flags = pg_sys::FORMAT_TYPE_TYPEMOD_GIVEN | pg_sys::FORMAT_TYPE_FORCE_QUALIFY;
        // SAFETY: a catalog lookup inside a transaction.
        unsafe { owned(pg_sys::format_type_extended(self.0, -1, flags as u16)) }.unwrap_or_default()
    }

    /// SQL that compares two expressions of this type as its primary keys do.
    pub fn sql_equals(self, left: &str, right: &str) -> String {
        let (left, right) = (c_string(left), c_string(right));
        // SAFETY: catalog lookups inside a transaction, into a buffer of PostgreSQL's.
        unsafe {
            let equals =
                (*pg_sys::lookup_type_cache(self.0, pg_sys::TYPECACHE_EQ_OPR as i32)).eq_opr;
            let sql = pg_sys::makeStringInfo();
            pg_sys::generate_operator_clause(
                sql,
                left.as_ptr(),
                self.0,
                equals,
                right.as_ptr(),
                self.0,
            );
            owned((*sql).data).unwrap_or_default()
        }
    }

    fn name_and_input(self) -> (String, Oid) {
        // SAFETY: the cache entry is read while it is held.
        unsafe {
            let cache = pg_sys::SysCacheIdentifier::TYPEOID as i32;
            let entry = pg_sys::SearchSysCache1(cache, self.0.into());
            assert!(!entry.is_null(), "a type was dropped");
            let row = &*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_type>(entry);
            let found = (owned(row.typname.data.as_ptr()).unwrap_or_default(), row.typinput);
            pg_sys::ReleaseSysCache(entry);
            found
        }
    }
}
