//! CSV and TSV: which separator, which line is the header, and which rows fit it.

mod records;

use std::iter;

use crate::input::Peeked;
use crate::{Cell, Error, Options, Place, Result, Row, Rows, guess};
use records::{Record, Records};

/// How many records decide on the separator and the header.
const FIRST: usize = 100;

pub fn read(
    text: Peeked,
    options: &Options,
    notes: &mut Vec<String>,
) -> Result<(Vec<String>, Rows)> {
    let separator = options.separator.unwrap_or_else(|| separator(&text.head, options));
    let first = first_records(&text.head, separator, options);
    let mut records = Records::new(text.whole(), separator, options);
    let (titles, header) = if options.columns.is_empty() {
        let line = options.header_line.unwrap_or_else(|| header_line(&first));
        let header = header(&mut records, line, &first, options)?;
        if options.header_line.is_none() && first.first().is_some_and(|top| top.line < line) {
            notes.push(format!("Took line {line} as the header; see --header-line."));
        }
        // Separators that end the header make no columns, unless rows fill those.
        let rows = first.iter().filter(|row| row.line > line).map(Record::used_width);
        let width = rows.chain([header.used_width()]).max().unwrap_or_default();
        let titles = header.fields.iter().take(width).map(|title| title.trim().to_owned());
        let titles: Vec<_> = titles.collect();
        if options.header_line.is_none() && titles.iter().any(String::is_empty) {
            notes.push(format!("Line {line} leaves a column unnamed; see --header-line."));
        }
        (titles, Some(header))
    } else {
        (options.columns.clone(), None)
    };
    let shape = Shape {
        width: titles.len(),
        needed: header.as_ref().map_or(titles.len(), Record::used_width),
        is_padded: header.as_ref().is_some_and(|header| {
            header.fields.iter().any(|title| title.trim() != title && !title.trim().is_empty())
        }),
        second_header: header.as_ref().and_then(|header| second_header(header, &first, options)),
        options: options.clone(),
    };
    // Files that were joined repeat their header.
    let header = header.map(|header| header.fields).filter(|titles| titles.len() > 1);
    let mut records = records
        .filter(move |record| !record.as_ref().is_ok_and(|r| Some(&r.fields) == header.as_ref()))
        .peekable();
    let rows = iter::from_fn(move || {
        let record = records.next()?;
        Some(record.and_then(|record| shape.row(record, records.peek().is_none())))
    });
    Ok((titles, Box::new(rows)))
}

/// What the header says about each row.
struct Shape {
    width: usize,
    /// The width without the empty titles that trailing separators make.
    needed: usize,
    /// Whether there are spaces around separators, which are then no part of the values.
    is_padded: bool,
    /// The line of a row that seems to go on with the header.
    second_header: Option<u64>,
    options: Options,
}

impl Shape {
    fn row(&self, record: Record, is_last: bool) -> Result<Row> {
        let place = Place::Line(record.line);
        if is_last && is_total(&record) && self.options.header_line.is_none() {
            let cause = "it seems to be a total; leave it out with --skip-bad-rows, or pass \
                         --header-line to take all below that line for rows";
            return Err(Error::Row(place, cause.into()));
        }
        if self.second_header == Some(record.line) {
            let cause = "it seems to hold units or more titles; leave it out with --skip-bad-rows, \
                         name the line of the columns' names with --header-line, or see --null";
            return Err(Error::Row(place, cause.into()));
        }
        let misfit = if record.used_width() > self.width {
            Some("put quotes around a field that holds the separator, or see --separator")
        } else if record.fields.len() < self.needed && !self.options.short_rows {
            Some("if it is the last ones that are left out, pass --short-rows")
        } else {
            None
        };
        if let Some(advice) = misfit {
            let (found, wanted) = (record.fields.len(), self.width);
            let cause = format!("the number of fields is {found}, not {wanted}; {advice}");
            return Err(Error::Row(place, cause));
        }
        let cell = |field: String| {
            let bare = field.trim();
            let is_null = bare.is_empty() || self.options.nulls.iter().any(|null| null == bare);
            (!is_null)
                .then(|| Cell::Written(if self.is_padded { bare.into() } else { field.clone() }))
        };
        let cells = record.fields.into_iter().map(cell).chain(iter::repeat_with(|| None));
        Ok(Row { place, cells: cells.take(self.width).collect() })
    }
}

/// A header becomes the names of a new table's columns, which the server sees. So a line that looks
/// like values is not taken for one unasked.
fn header(
    records: &mut impl Iterator<Item = Result<Record>>,
    line: u64,
    first: &[Record],
    options: &Options,
) -> Result<Record> {
    let is_above = |record: &Result<Record>| record.as_ref().is_ok_and(|r| r.line < line);
    let header = records.find(|record| !is_above(record));
    let header = header.ok_or(Error::File("it has no header line"))??;
    let is_value =
        |title: &String| title.contains('@') || is_code(title) || is_typed(title, options);
    // Questions make long titles too, but some of their answers are dates or numbers.
    let is_text = || {
        let below = first.iter().filter(|row| row.line > header.line);
        header.fields.iter().any(|title| is_prose(title))
            && !below.flat_map(|row| &row.fields).any(|field| is_typed(field, options))
    };
    let recurs = first.iter().any(|row| row.line > header.line && shares_a_value(&header, row));
    if options.header_line.is_none() && (recurs || header.fields.iter().any(is_value) || is_text())
    {
        let cause = format!(
            "it seems to hold values, not the columns' names; give those with --columns, or pass \
             --header-line {}",
            header.line
        );
        return Err(Error::Doubt(Place::Line(header.line), cause));
    }
    Ok(header)
}

/// The line under the header, if it has only words, and either has them above a column of numbers
/// or dates, or gives a name to a column that the header leaves out, as under merged cells.
fn second_header(header: &Record, first: &[Record], options: &Options) -> Option<u64> {
    let (second, rows) =
        first[first.partition_point(|row| row.line <= header.line)..].split_first()?;
    let words = |row: &Record, at: usize| {
        let field = row.fields.get(at).map(|field| field.trim());
        let field =
            field.filter(|it| !it.is_empty() && !options.nulls.iter().any(|null| null == it));
        field.map(|field| !is_typed(field, options))
    };
    let is_title = |at: usize| {
        let below: Vec<_> = rows.iter().filter_map(|row| words(row, at)).collect();
        let is_merged =
            at > 0 && header.fields.get(at).is_some_and(|title| title.trim().is_empty());
        words(second, at) == Some(true)
            && !below.is_empty()
            && (is_merged || !below.contains(&true))
    };
    let mut places = 0..second.fields.len();
    let is_header = options.header_line.is_none()
        && second.fields.len() > 1
        && second.fields != header.fields
        && places.clone().all(|at| words(second, at) != Some(false))
        && places.any(is_title);
    is_header.then_some(second.line)
}

fn is_typed(field: &str, options: &Options) -> bool {
    guess::is_number_or_date(&Cell::Written(field.into()), options)
}

fn is_prose(title: &str) -> bool {
    title.split_whitespace().count() > 4 || title.trim_end().ends_with('!')
}

/// As a telephone, card or identity number is.
fn is_code(title: &str) -> bool {
    let digits = title.chars().filter(char::is_ascii_digit).count();
    digits > 8 || digits > 0 && !title.contains(char::is_alphabetic)
}

/// Whether the row has a title in that title's own column, and is not the header over again.
fn shares_a_value(header: &Record, row: &Record) -> bool {
    let pairs = header.fields.iter().zip(&row.fields).map(|(a, b)| (a.trim(), b.trim()));
    let (same, others): (Vec<_>, Vec<_>) =
        pairs.filter(|(title, _)| !title.is_empty()).partition(|(title, field)| title == field);
    !same.is_empty() && !others.is_empty()
}

fn is_total(record: &Record) -> bool {
    let label = record.fields.iter().map(|field| field.trim()).find(|field| !field.is_empty());
    let label = label.unwrap_or_default().trim_end_matches(':').to_lowercase();
    ["total", "totals", "grand total", "sum"].contains(&label.as_str())
}

/// Passes over titles and remarks, which fill few of the cells that rows have.
fn header_line(first: &[Record]) -> u64 {
    let width = usual_width(first).1;
    let widest = first.iter().map(Record::filled).max().unwrap_or_default().min(width);
    let is_remark =
        |record: &Record| record.fields[0].starts_with("# ") && record.filled() < widest;
    // Data frames are saved with no name for their first column.
    let filled = |record: &Record| {
        record.filled() + usize::from(record.fields[0].is_empty() && record.filled() + 1 == widest)
    };
    let header = first.iter().find(|record| 2 * filled(record) > widest && !is_remark(record));
    header.map_or(1, |header| header.line)
}

/// The separator that splits the most lines alike, provided that it splits most of them.
fn separator(head: &[u8], options: &Options) -> u8 {
    if let [b's', b'e', b'p', b'=', declared, b'\r' | b'\n', ..] = *head {
        return declared;
    }
    let fit = |&separator: &u8| {
        let records = first_records(head, separator, options);
        let splits = records.iter().filter(|record| record.fields.len() > 1).count();
        let (count, width) = usual_width(&records);
        (width > 1 && 2 * splits >= records.len()).then_some(((count, width), separator))
    };
    // Of equals the last wins. Commas are the likeliest to be within values.
    let best = b",|;\t".iter().filter_map(fit).max_by_key(|fit| fit.0);
    best.map_or(b',', |(_, separator)| separator)
}

/// How many records have the commonest width, and that width.
fn usual_width(records: &[Record]) -> (usize, usize) {
    let widths = || records.iter().map(|record| record.fields.len());
    let counted = widths().map(|width| (widths().filter(|&other| other == width).count(), width));
    counted.max().unwrap_or_default()
}

fn first_records(head: &[u8], separator: u8, options: &Options) -> Vec<Record> {
    Records::new(head, separator, options).take(FIRST).flatten().collect()
}
