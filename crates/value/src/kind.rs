//! The types that this crate knows, and what PostgreSQL calls them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A plain PostgreSQL type. The first twelve have an encrypted counterpart; the rest occur as
/// plain filter columns and as sources of casts.
///
/// The order of the variants is a stored format: add new ones at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kind {
    /// `text`, `varchar` and `name`, ordered as `COLLATE "C"`.
    Text,
    /// `citext`: text that is compared in lower case.
    Citext,
    /// `bytea`.
    Bytea,
    /// `integer`.
    Int4,
    /// `bigint`.
    Int8,
    /// `numeric`.
    Numeric,
    /// `double precision`.
    Float8,
    /// `boolean`.
    Bool,
    /// `date`.
    Date,
    /// `timestamp with time zone`.
    Timestamptz,
    /// `uuid`.
    Uuid,
    /// `jsonb`, its strings ordered as `COLLATE "C"`.
    Jsonb,
    /// `smallint`.
    Int2,
    /// `real`.
    Float4,
    /// `timestamp without time zone`.
    Timestamp,
    /// `time without time zone`.
    Time,
    /// `interval`.
    Interval,
    /// `inet` and `cidr`.
    Inet,
    /// `character(n)`, whose trailing blanks do not count.
    Char,
    /// Any other scalar. Its plaintext is its text form, which only matches exactly.
    Other,
}

/// Each kind with its name and OID in `pg_type`, in the order of their codes.
const CATALOG: [(Kind, &str, Option<u32>); 20] = [
    (Kind::Text, "text", Some(25)),
    (Kind::Citext, "citext", None),
    (Kind::Bytea, "bytea", Some(17)),
    (Kind::Int4, "int4", Some(23)),
    (Kind::Int8, "int8", Some(20)),
    (Kind::Numeric, "numeric", Some(1700)),
    (Kind::Float8, "float8", Some(701)),
    (Kind::Bool, "bool", Some(16)),
    (Kind::Date, "date", Some(1082)),
    (Kind::Timestamptz, "timestamptz", Some(1184)),
    (Kind::Uuid, "uuid", Some(2950)),
    (Kind::Jsonb, "jsonb", Some(3802)),
    (Kind::Int2, "int2", Some(21)),
    (Kind::Float4, "float4", Some(700)),
    (Kind::Timestamp, "timestamp", Some(1114)),
    (Kind::Time, "time", Some(1083)),
    (Kind::Interval, "interval", Some(1186)),
    (Kind::Inet, "inet", Some(869)),
    (Kind::Char, "bpchar", Some(1042)),
    (Kind::Other, "other", None),
];

/// Types that share a kind's binary format and order.
const ALIASES: [(Kind, &str, Option<u32>); 3] = [
    (Kind::Text, "varchar", Some(1043)),
    (Kind::Text, "name", Some(19)),
    (Kind::Inet, "cidr", Some(650)),
];

impl Kind {
    /// The kinds that have an encrypted type, which is named `bsse_` and [`Kind::name`].
    #[doc(hidden)]
    pub const ENCRYPTED: [Self; 12] = [
        Self::Text,
        Self::Citext,
        Self::Bytea,
        Self::Int4,
        Self::Int8,
        Self::Numeric,
        Self::Float8,
        Self::Bool,
        Self::Date,
        Self::Timestamptz,
        Self::Uuid,
        Self::Jsonb,
    ];

    /// Every kind, in the order of their codes.
    #[doc(hidden)]
    pub fn all() -> impl Iterator<Item = Self> {
        CATALOG.iter().map(|entry| entry.0)
    }

    /// The byte that stands for this kind in stored formats.
    #[doc(hidden)]
    pub const fn code(self) -> u8 {
        self as u8
    }

    /// The inverse of [`Kind::code`].
    #[doc(hidden)]
    pub fn from_code(code: u8) -> Option<Self> {
        CATALOG.get(usize::from(code)).map(|entry| entry.0)
    }

    /// The plain type's `pg_type.typname`.
    pub const fn name(self) -> &'static str {
        CATALOG[self as usize].1
    }

    /// The kind of the type with this `pg_type.typname`. A type without one is [`Kind::Other`].
    pub fn from_name(name: &str) -> Option<Self> {
        let mut types = CATALOG.iter().chain(&ALIASES);
        types.find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    /// The plain type's OID. `citext` comes from an extension, so it has no fixed one.
    pub const fn oid(self) -> Option<u32> {
        CATALOG[self as usize].2
    }

    /// The kind of the built-in type with this OID.
    pub fn from_oid(oid: u32) -> Option<Self> {
        let mut types = CATALOG.iter().chain(&ALIASES);
        types.find(|entry| entry.2 == Some(oid)).map(|entry| entry.0)
    }

    /// Whether the order of sort keys means anything, beyond equality.
    #[doc(hidden)]
    pub fn is_ordered(self) -> bool {
        self != Self::Other
    }

    /// The length of every plaintext of this kind, if they all have the same.
    #[doc(hidden)]
    pub const fn fixed_len(self) -> Option<usize> {
        match self {
            Self::Bool => Some(1),
            Self::Int2 => Some(2),
            Self::Int4 | Self::Float4 | Self::Date => Some(4),
            Self::Int8 | Self::Float8 | Self::Timestamptz | Self::Timestamp | Self::Time => Some(8),
            Self::Uuid | Self::Interval => Some(16),
            _ => None,
        }
    }

    pub(crate) fn is_temporal(self) -> bool {
        use Kind::{Date, Interval, Time, Timestamp, Timestamptz};
        matches!(self, Date | Timestamptz | Timestamp | Time | Interval)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_are_stable() {
        let names: Vec<_> = (0..=255).filter_map(Kind::from_code).map(Kind::name).collect();
        assert_eq!(
            names.join(" "),
            "text citext bytea int4 int8 numeric float8 bool date timestamptz uuid jsonb \
             int2 float4 timestamp time interval inet bpchar other"
        );
        for kind in Kind::all() {
            assert_eq!(Kind::from_code(kind.code()), Some(kind));
            assert_eq!(Kind::from_name(kind.name()), Some(kind));
        }
    }
}
