//! A whole file in memory, as `bsse import` would read it.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bsse_import::{Options, Reader, Row, column_names};
use bsse_value::{Kind, Settings};

/// A table of text.
pub struct Sheet {
    /// Each row's key: the file's `id` column if that can serve, else the row's number.
    pub ids: Vec<i64>,
    pub columns: Vec<Column>,
    /// What was decided on the user's behalf, to be shown to them.
    pub notes: Vec<String>,
}

pub struct Column {
    /// Lower case and without punctuation, so that it can stand before a `:` in a query.
    pub name: String,
    /// `Text`, unless every value is plainly an `Int8` or a `Timestamptz`.
    pub kind: Kind,
    /// Empty stands for NULL.
    pub values: Vec<String>,
}

impl Sheet {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || Self::new(Reader::open(path, &options())?);
        read().with_context(|| format!("cannot load {}", path.display()))
    }

    pub fn parse(bytes: &'static [u8]) -> Result<Self> {
        Self::new(Reader::new(bytes, &options())?)
    }

    pub fn texts(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.kind == Kind::Text)
    }

    /// The column with the most text.
    pub fn body(&self) -> &Column {
        let longest = self.texts().max_by_key(|column| column.bytes());
        longest.expect("a sheet with no text is refused")
    }

    /// The column that names a row, if one other than the body does.
    pub fn title(&self) -> Option<&Column> {
        let body = &self.body().name;
        let names_rows = |name: &str| ["subject", "title", "name", "headline"].contains(&name);
        self.texts().find(|column| column.name != *body && names_rows(&column.name))
    }

    fn new(mut reader: Reader) -> Result<Self> {
        let ways = |index| {
            let kind = match reader.guess(index) {
                Kind::Int8 => Kind::Int8,
                Kind::Date | Kind::Timestamptz => Kind::Timestamptz,
                _ => Kind::Text,
            };
            [kind, Kind::Text].map(|kind| (kind, reader.column(index, kind)))
        };
        let ways: Vec<_> = (0..reader.titles.len()).map(ways).collect();
        let rows: Vec<_> = reader.by_ref().collect::<Result<_, _>>()?;
        ensure!(!rows.is_empty(), "it needs a header line and at least one row");

        let (mut ids, mut columns) = (None, Vec::new());
        let names = column_names(&reader.titles, &["id"]);
        for ((title, name), [typed, text]) in reader.titles.iter().zip(names).zip(ways) {
            // There are no options here to settle a doubt with, so what is doubtful stays text.
            let (kind, values) = values(typed, &rows).or_else(|_| values(text, &rows))?;
            let is_id = ids.is_none() && kind == Kind::Int8 && title.eq_ignore_ascii_case("id");
            match is_id.then(|| distinct_integers(&values)).flatten() {
                Some(integers) => ids = Some(integers),
                None => columns.push(Column { name, kind, values }),
            }
        }
        let ids = ids.unwrap_or_else(|| {
            reader.notes.push("Numbered the rows, as no id column holds distinct integers.".into());
            (1..).take(rows.len()).collect()
        });
        let sheet = Self { ids, columns, notes: reader.notes };
        ensure!(sheet.texts().next().is_some(), "it has no column of text to search");
        Ok(sheet)
    }
}

impl Column {
    pub fn bytes(&self) -> usize {
        self.values.iter().map(String::len).sum()
    }
}

fn options() -> Options {
    Options { short_rows: true, ..Options::default() }
}

fn values(
    (kind, mut column): (Kind, bsse_import::Column),
    rows: &[Row],
) -> Result<(Kind, Vec<String>)> {
    let text = |row| {
        let printed = column.read(row)?.map(|value| kind.print(&value, &Settings::default()));
        Ok(printed.transpose()?.unwrap_or_default())
    };
    Ok((kind, rows.iter().map(text).collect::<Result<_>>()?))
}

fn distinct_integers(values: &[String]) -> Option<Vec<i64>> {
    let ids: Vec<_> = values.iter().map(|value| value.parse().ok()).collect::<Option<_>>()?;
    (ids.iter().collect::<HashSet<_>>().len() == ids.len()).then_some(ids)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(bytes: &'static [u8]) -> String {
        match Sheet::parse(bytes) {
            Ok(sheet) => sheet.columns.iter().fold(format!("{:?}", sheet.ids), |all, column| {
                format!("{all} {}:{}={}", column.name, column.kind, column.values.join("/"))
            }),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn what_is_doubtful_stays_text() {
        assert_eq!(
            describe(b"id,day,n\n1,01/02/2024,5\n1,03/04/2024,\n"),
            "[1, 2] id_2:int8=1/1 day:text=01/02/2024/03/04/2024 n:int8=5/"
        );
        assert_eq!(describe(b"id,note\n7,tea\n"), "[7] note:text=tea");
        assert!(describe(b"id,n\n1,2\n").contains("no column of text"));
    }
}
