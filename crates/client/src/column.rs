//! The columns whose values a client must seal.

use serde::{Deserialize, Serialize};

use crate::{ColumnLabel, Kind};

/// Lists the encrypted columns of tables and views, on the server's word: schema, table, column,
/// the [name](Kind::name) of the kind, and `t` for an array or `f`, all as `text`.
pub const COLUMNS_SQL: &str = "\
WITH RECURSIVE encrypted (type, kind, is_array) AS (
    SELECT t.oid, pg_catalog.substr(typname, 6), false
    FROM pg_catalog.pg_type t JOIN pg_catalog.pg_extension e ON extnamespace = typnamespace
    WHERE extname = 'bsse' AND typtype = 'b' AND typname ~ '^bsse_'
      AND typname NOT IN ('bsse_query', 'bsse_bloom')
    UNION
    SELECT t.oid, kind, is_array OR typelem = type
    FROM pg_catalog.pg_type t JOIN encrypted ON type IN (typelem, typbasetype))
SELECT nspname::text, relname::text, attname::text, kind, CASE WHEN is_array THEN 't' ELSE 'f' END
FROM pg_catalog.pg_attribute JOIN encrypted ON type = atttypid
JOIN pg_catalog.pg_class c ON c.oid = attrelid JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT attisdropped
ORDER BY 1, 2, attnum";

/// An encrypted column, by the names that the catalog has for it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// Its table's schema.
    pub schema: String,
    /// Its table or view.
    pub table: String,
    /// Its own name.
    pub name: String,
    /// Its plain type, or that of its elements.
    pub kind: Kind,
    /// Whether it holds arrays.
    pub array: bool,
}

impl Column {
    /// What values for this column, and commands about it, are sealed with.
    pub fn label(&self) -> ColumnLabel {
        ColumnLabel::of(&self.schema, &self.table, &self.name)
    }
}
