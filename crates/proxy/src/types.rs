//! The OIDs of the encrypted types in one database, and the plain types that clients see instead.
//!
//! These are the server's word. They say which results to open, and never what to seal.

use std::collections::BTreeMap;

use bsse_value::Kind;

use crate::pipeline::Rows;

/// A plain type, or an array of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub array: bool,
}

#[derive(Default)]
pub struct Types {
    /// The extension's schema, as an identifier in SQL. `None` where it is not installed.
    pub schema: Option<String>,
    plain: BTreeMap<u32, Type>,
    names: BTreeMap<String, u32>,
}

/// Each built-in type of a known [`Kind`], with its array type.
const ARRAYS: [(u32, u32); 19] = [
    (16, 1000),
    (17, 1001),
    (19, 1003),
    (20, 1016),
    (21, 1005),
    (23, 1007),
    (25, 1009),
    (700, 1021),
    (701, 1022),
    (1042, 1014),
    (1043, 1015),
    (1082, 1182),
    (1083, 1183),
    (1114, 1115),
    (1184, 1185),
    (1186, 1187),
    (1700, 1231),
    (2950, 2951),
    (3802, 3807),
];

const TEXT: u32 = 25;

impl Type {
    pub const fn scalar(kind: Kind) -> Self {
        Self { kind, array: false }
    }

    /// The built-in type with this OID.
    pub fn from_oid(oid: u32) -> Option<Self> {
        let element = ARRAYS.iter().find(|pair| pair.1 == oid).map(|pair| pair.0);
        Some(Self { kind: Kind::from_oid(element.unwrap_or(oid))?, array: element.is_some() })
    }

    /// `citext` has no fixed OID and need not be installed, so it shows as `text`.
    pub fn oid(self) -> u32 {
        let element = self.kind.oid().unwrap_or(TEXT);
        let array = ARRAYS.iter().find(|pair| self.array && pair.0 == element);
        array.map_or(element, |pair| pair.1)
    }

    /// `pg_type.typlen`.
    pub fn length(self) -> i16 {
        self.kind.fixed_len().filter(|_| !self.array).map_or(-1, |length| length as i16)
    }
}

impl Types {
    /// The extension's types, then the domains over them.
    pub const QUERY: &str = "
        SELECT t.typname, d.oid, d.typarray, n.nspname
        FROM pg_catalog.pg_extension e
        JOIN pg_catalog.pg_namespace n ON n.oid = e.extnamespace
        JOIN pg_catalog.pg_type t ON t.typnamespace = n.oid AND pg_catalog.starts_with(t.typname, 'bsse_')
        JOIN pg_catalog.pg_type d ON t.oid IN (d.oid, d.typbasetype)
        WHERE e.extname = 'bsse' ORDER BY d.typbasetype";

    pub fn from_rows(rows: &Rows) -> Self {
        let mut types = Self::default();
        for row in rows {
            let [name, oid, array_oid, schema] = &row[..] else { continue };
            let name = name.strip_prefix("bsse_").unwrap_or_default();
            let kind = if name == "query" { Some(Kind::Text) } else { Kind::from_name(name) };
            if let (Some(kind), Ok(oid), Ok(array_oid)) = (kind, oid.parse(), array_oid.parse()) {
                types.plain.insert(oid, Type::scalar(kind));
                types.plain.insert(array_oid, Type { kind, array: true });
                types.names.entry(name.to_owned()).or_insert(oid);
                types.schema = Some(format!("\"{}\"", schema.replace('"', "\"\"")));
            }
        }
        types
    }

    /// The plain type behind an encrypted one.
    pub fn plain(&self, oid: u32) -> Option<Type> {
        self.plain.get(&oid).copied()
    }

    /// The OID of the type `bsse_<name>`.
    pub fn encrypted(&self, name: &str) -> Option<u32> {
        self.names.get(name).copied()
    }
}
