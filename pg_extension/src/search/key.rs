//! A row's primary key, as the index stores it.
//!
//! An integer is 8 bytes that sort as it does. Any other key is its columns' text, with NULs
//! between: unlike the binary format, that holds no OID, so it survives a dump.

use bsse_value::{Kind, integer_key, integer_of_key};
use bsse_wire::Bytes;

use crate::{
    pg::{
        relation::{Column, Table},
        rows::Tuple,
        scope::Settings,
        spi::{self, Param},
        transaction::Snapshot,
    },
    worker::unexpected,
};

/// Under these, a value always prints the same, and as text that any session reads back alike.
pub const CANONICAL_TEXT: &Settings = &[
    (c"DateStyle", c"ISO, YMD"),
    (c"TimeZone", c"UTC"),
    (c"IntervalStyle", c"iso_8601"),
    (c"extra_float_digits", c"3"),
    (c"bytea_output", c"hex"),
    (c"lc_monetary", c"C"),
    (c"search_path", c"pg_catalog, pg_temp"),
];

pub struct PrimaryKey {
    columns: Vec<Column>,
    /// The kind of the only column; `None` for a composite key.
    kind: Option<Kind>,
}

impl PrimaryKey {
    pub fn new(columns: Vec<Column>) -> Self {
        let kind = if let [only] = &columns[..] { Some(only.ty.kind()) } else { None };
        Self { columns, kind }
    }

    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// Whether keys print the same under any settings.
    pub fn is_plain(&self) -> bool {
        self.is_integer() || matches!(self.kind, Some(Kind::Text | Kind::Uuid))
    }

    /// Whether stored keys sort as the table's do.
    pub fn sorts_bytewise(&self) -> bool {
        self.is_plain() && (self.kind != Some(Kind::Text) || self.columns[0].has_c_collation())
    }

    /// Unless [`PrimaryKey::is_plain`], this must run under [`CANONICAL_TEXT`].
    pub fn encode(&self, row: &Tuple) -> Vec<u8> {
        let text = |column| row.cell(column).expect("a primary key is not null").text();
        let fields: Vec<_> = self.columns.iter().map(text).collect();
        match fields[0].parse::<i64>() {
            Ok(number) if self.is_integer() => integer_key(number).to_vec(),
            _ => fields.join("\0").into_bytes(),
        }
    }

    /// The number that an integer key stands for.
    pub fn integer(&self, key: &[u8]) -> Option<i64> {
        key.try_into().ok().filter(|_| self.is_integer()).map(integer_of_key)
    }

    /// Shows `each` the keys in order: the position, and what a cast to `text` gives in the caller's
    /// session.
    pub fn print(&self, keys: &[&[u8]], snapshot: &Snapshot, mut each: impl FnMut(usize, &str)) {
        if self.is_plain() {
            let mut digits = itoa::Buffer::new();
            for (n, key) in keys.iter().enumerate() {
                let text = match self.integer(key) {
                    Some(number) => Some(digits.format(number)),
                    None => str::from_utf8(key).ok().filter(|text| !text.contains('\0')),
                };
                each(n, text.unwrap_or_else(|| unexpected()));
            }
            return;
        }
        let fields = self.sql_fields().join(", ");
        let key = if self.kind.is_some() { fields } else { format!("ROW({fields})") };
        let result = format!("({key})::pg_catalog.text");
        let texts = self.select(keys, &result, "ORDER BY n", snapshot, |row| row.get::<String>(0));
        texts.iter().enumerate().for_each(|(n, text)| each(n, text));
    }

    /// The positions in `keys`, in key order. With `visible_in`, only of the rows that the caller
    /// can see there.
    pub fn arrange(
        &self,
        keys: &[Bytes],
        visible_in: Option<Table>,
        snapshot: &Snapshot,
    ) -> Vec<u32> {
        let fields = self.sql_fields();
        let columns = || self.columns.iter().zip(&fields);
        let condition = visible_in.map_or_else(String::new, |table| {
            let equal = |(column, field): (&Column, &String)| {
                column.ty.sql_equals(&format!("t.{}", column.sql_name()), field)
            };
            let equal = columns().map(equal).collect::<Vec<_>>().join(" AND ");
            format!("WHERE EXISTS (SELECT FROM {} t WHERE {equal})", table.sql_name())
        });
        let order: Vec<_> =
            columns().map(|(c, field)| format!("{field} {}", c.sql_collation())).collect();
        let rest = format!("{condition} ORDER BY {}", order.join(", "));
        let keys: Vec<_> = keys.iter().map(|key| &key[..]).collect();
        self.select(&keys, "n", &rest, snapshot, |row| row.get::<i64>(0) as u32 - 1)
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.kind, Some(Kind::Int2 | Kind::Int4 | Kind::Int8))
    }

    fn fields(&self, key: &[u8]) -> Vec<String> {
        let fields: Vec<_> = match self.integer(key) {
            Some(number) => vec![number.to_string()],
            None => String::from_utf8_lossy(key).split('\0').map(str::to_owned).collect(),
        };
        if fields.len() != self.columns.len() { unexpected() } else { fields }
    }

    /// Each key column of [`PrimaryKey::select`], as its own type.
    fn sql_fields(&self) -> Vec<String> {
        let field = |(i, column): (usize, &Column)| format!("k.f{i}::{}", column.ty.sql_name());
        self.columns.iter().enumerate().map(field).collect()
    }

    /// Queries the keys as a table `k(f0, f1, ..., n)` of text, numbered from 1.
    fn select<T: 'static>(
        &self,
        keys: &[&[u8]],
        result: &str,
        rest: &str,
        snapshot: &Snapshot,
        each: impl FnMut(spi::Row) -> T,
    ) -> Vec<T> {
        let mut arrays = vec![Vec::new(); self.columns.len()];
        for key in keys {
            arrays.iter_mut().zip(self.fields(key)).for_each(|(array, field)| array.push(field));
        }
        let list =
            |item: fn(usize) -> String| (0..arrays.len()).map(item).collect::<Vec<_>>().join(", ");
        let sql = format!(
            "SELECT {result} FROM ROWS FROM ({}) WITH ORDINALITY k({}, n) {rest}",
            list(|i| format!("pg_catalog.unnest(${})", i + 1)),
            list(|i| format!("f{i}")),
        );
        let params: Vec<_> = arrays.iter().map(|array| array as &dyn Param).collect();
        spi::select_as_caller(snapshot, &sql, &params, each)
    }
}
