//! Reads a CSV file as people save them, into named and typed columns.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use bsse_value::Kind;
use csv::{ReaderBuilder, StringRecord};

/// A table of text.
pub struct Sheet {
    /// Each row's key: the file's `id` column if that can serve, else the row's number.
    pub ids: Vec<i64>,
    pub columns: Vec<Column>,
    /// What the reader decided on the user's behalf, to be shown to them.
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
        let read = || Self::parse(&bsse_tests::data::read(path)?);
        read().with_context(|| format!("cannot load {}", path.display()))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if let Some(at) = text.find(|c| c == '\0' || (malformed && c == '\u{fffd}')) {
            let line = text[..at].matches('\n').count() + 1;
            bail!("line {line} is not UTF-8 text, or holds a NUL; save the file as \"CSV UTF-8\"");
        }
        let mut notes = Vec::new();
        let records = records(&text)?;
        let header_at = header_position(&records);
        if header_at > 0 {
            let line = line_of(&records[header_at]);
            notes.push(format!("Took line {line} as the header, and skipped what is above it."));
        }
        let Some((header, rows @ [_, ..])) = records[header_at..].split_first() else {
            bail!("it needs a header line and at least one row");
        };
        if let Some(row) = rows.iter().find(|row| used_width(row) > header.len()) {
            bail!(
                "line {} has {} fields, but the header has {}; put quotes around a field that \
                 holds the separator",
                line_of(row),
                used_width(row),
                header.len()
            );
        }

        let mut ids = None;
        let mut columns = Vec::<Column>::new();
        for (i, title) in header.iter().enumerate() {
            let cells = rows.iter().map(|row| row.get(i).unwrap_or_default());
            let values: Vec<_> = cells.map(|cell| cell.trim().replace("\r\n", "\n")).collect();
            if title.trim().is_empty() && values.iter().all(String::is_empty) {
                continue;
            }
            if ids.is_none() && title.trim().eq_ignore_ascii_case("id") {
                ids = distinct_integers(&values);
                if ids.is_some() {
                    continue;
                }
            }
            let (name, kind) = (unused_name(title, &columns), kind_of(&values));
            columns.push(Column { name, kind, values });
        }
        let ids = ids.unwrap_or_else(|| {
            notes.push("Numbered the rows, as no id column holds distinct integers.".into());
            (1..).take(rows.len()).collect()
        });
        let sheet = Self { ids, columns, notes };
        ensure!(sheet.texts().next().is_some(), "it has no column of text to search");
        Ok(sheet)
    }

    pub fn texts(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| column.kind == Kind::Text)
    }

    /// The column with the most text.
    pub fn body(&self) -> &Column {
        let longest = self.texts().max_by_key(|column| column.bytes());
        longest.expect("parse refuses a sheet with no text")
    }

    /// The column that names a row, if one other than the body does.
    pub fn title(&self) -> Option<&Column> {
        let body = &self.body().name;
        let names_rows = |name: &str| ["subject", "title", "name", "headline"].contains(&name);
        self.texts().find(|column| column.name != *body && names_rows(&column.name))
    }
}

impl Column {
    pub fn bytes(&self) -> usize {
        self.values.iter().map(String::len).sum()
    }
}

fn reader(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(separator);
    // A flexible reader of valid text in memory has no way to fail.
    let records = builder.from_reader(text.as_bytes()).into_records().flatten();
    records.filter(|record| used_width(record) > 0)
}

fn records(text: &str) -> Result<Vec<StringRecord>> {
    // A quote that is never closed swallows the rest of the file, this last line included.
    let text = format!("{text}\n\0");
    let mut records: Vec<_> = reader(&text, separator(&text)).collect();
    if let Some(last) = records.pop().filter(|last| last.as_slice() != "\0") {
        bail!("the row at line {} opens a quote and never closes it", line_of(&last));
    }
    Ok(records)
}

/// The separator that splits the most lines alike, provided that it splits most of them.
fn separator(text: &str) -> u8 {
    let fit = |separator| {
        let widths: Vec<_> = reader(text, separator).take(200).map(|row| row.len()).collect();
        let count = |width| widths.iter().filter(|&&other| other == width).count();
        let splits = widths.iter().filter(|&&width| width > 1).count();
        // The header is among the first lines, and has every column.
        let fits = widths.iter().take(10).filter(|&&width| width > 1);
        let best = fits.map(|&width| (count(width), width)).max()?;
        (2 * splits >= widths.len()).then_some((best, separator))
    };
    let best = b"|\t;,".iter().filter_map(|&separator| fit(separator)).max_by_key(|fit| fit.0);
    best.map_or(b',', |(_, separator)| separator)
}

/// Skips titles and remarks, which fill one cell where the header fills several.
fn header_position(records: &[StringRecord]) -> usize {
    let filled = |record: &StringRecord| record.iter().filter(|c| !c.trim().is_empty()).count();
    let tabular = records.iter().filter(|record| record.len() > 1).count() * 2 >= records.len();
    let header = records.iter().take(10).position(|record| filled(record) > 1);
    header.filter(|_| tabular).unwrap_or(0)
}

fn used_width(record: &StringRecord) -> usize {
    record.len() - record.iter().rev().take_while(|cell| cell.trim().is_empty()).count()
}

fn line_of(record: &StringRecord) -> u64 {
    record.position().map_or(1, csv::Position::line)
}

fn distinct_integers(values: &[String]) -> Option<Vec<i64>> {
    let ids: Vec<_> = values.iter().map(|value| integer(value)).collect::<Option<_>>()?;
    (ids.iter().collect::<HashSet<_>>().len() == ids.len()).then_some(ids)
}

/// Only what would print the same again, so that `007` stays text.
fn integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

/// Only ISO 8601, since `01/02/2024` could be either of two days.
fn is_time(text: &str) -> bool {
    matches!(text.as_bytes(), [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, ..])
        && Kind::Timestamptz.filter_span(text).is_ok()
}

fn kind_of(values: &[String]) -> Kind {
    let mut present = values.iter().filter(|value| !value.is_empty()).peekable();
    if present.peek().is_none() {
        Kind::Text
    } else if present.clone().all(|value| integer(value).is_some()) {
        Kind::Int8
    } else if present.all(|value| is_time(value)) {
        Kind::Timestamptz
    } else {
        Kind::Text
    }
}

fn unused_name(title: &str, columns: &[Column]) -> String {
    const RESERVED: [&str; 8] = ["id", "sort", "tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];
    let title = title.to_lowercase();
    let words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("_");
    if !stem.starts_with(char::is_alphabetic) {
        stem = format!("column_{stem}").trim_end_matches('_').to_owned();
    }
    // PostgreSQL keeps 63 bytes of a name.
    stem.truncate(stem.floor_char_boundary(56));
    let mut name = stem.clone();
    for suffix in 2.. {
        if !RESERVED.contains(&name.as_str()) && columns.iter().all(|column| column.name != name) {
            break;
        }
        name = format!("{stem}_{suffix}");
    }
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(bytes: &[u8]) -> String {
        match Sheet::parse(bytes) {
            Ok(sheet) => sheet.columns.iter().fold(format!("{:?}", sheet.ids), |all, column| {
                format!("{all} {}:{:?}={}", column.name, column.kind, column.values.join("/"))
            }),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_table_reads_the_same_however_it_was_saved() {
        let plain = "id,Sent On,body\n7,2024-01-02,\"tea, müsli\"\n9,,figs\n";
        let utf16: Vec<_> = format!("\u{feff}{plain}").encode_utf16().collect();
        let utf16: Vec<_> = utf16.iter().flat_map(|unit| unit.to_le_bytes()).collect();
        let others = [
            "\u{feff}ID;Sent On;Body\r\n7;2024-01-02;tea, müsli\r\n9;;figs",
            "sep=;\nid;sent on;body\n7;2024-01-02;tea, müsli\n9;;figs\n",
            "id\tsent-on\tbody\r7\t2024-01-02\ttea, müsli\r9\t\tfigs\r",
            "Pantry,,,\n\nid , sent on,body,\n7,2024-01-02,\"tea, müsli\",\n,,,\n9,,figs \n",
        ];
        for bytes in [plain.as_bytes(), &utf16].into_iter().chain(others.map(str::as_bytes)) {
            let expected = "[7, 9] sent_on:Timestamptz=2024-01-02/ body:Text=tea, müsli/figs";
            assert_eq!(describe(bytes), expected);
        }
    }

    #[test]
    fn what_is_doubtful_stays_text() {
        assert_eq!(
            describe(b"id,day,code,n,n\n1,01/02/2024,007,5,\n1,2024-02-30,8,-6,\n"),
            "[1, 2] id_2:Int8=1/1 day:Text=01/02/2024/2024-02-30 code:Text=007/8 n:Int8=5/-6 \
             n_2:Text=/"
        );
        assert_eq!(describe(b"note\none; two\nthree\n"), "[1, 2] note:Text=one; two/three");
    }

    #[test]
    fn a_damaged_file_is_refused_with_its_line() {
        for (bytes, complaint) in [
            (&b"a,b\nx,y\nx,caf\xe9\n"[..], "line 3 is not UTF-8"),
            (b"a,b\nx,y,z\nx,y\n", "line 2 has 3 fields"),
            (b"a,b\nx,\"y\nx,y\n", "line 2 opens a quote"),
            (b"a,b\n", "at least one row"),
            (b"", "at least one row"),
            (b"id,n\n1,2\n", "no column of text"),
        ] {
            assert!(describe(bytes).contains(complaint), "{}", describe(bytes));
        }
    }
}
