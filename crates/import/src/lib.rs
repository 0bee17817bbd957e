//! Reads tables and mail as people save them: CSV, TSV, JSON Lines, mbox and Maildir.
//!
//! A [`Reader`] streams rows. It looks ahead at the first of them to learn how the file spells its
//! dates and numbers, and a [`Column`] then turns one cell of each row into a value of some type.
//! What could be read in two ways is an [`Error`] that names the line and the option of
//! `bsse import` that settles it. No error holds a value.

mod column;
mod delimited;
mod error;
mod guess;
mod input;
mod json;
mod mail;
mod names;
mod spelling;

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use bsse_value::Kind;

pub use column::Column;
pub use encoding_rs::Encoding;
pub use error::{Error, Place};
pub use names::{column_names, same_name};
pub use spelling::Spelling;

/// How far a reader looks ahead.
const SAMPLE_ROWS: usize = 1000;

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Fields with separators between them: CSV or TSV.
    Delimited,
    /// A JSON object on each line.
    JsonLines,
    /// Messages: an mbox file or a Maildir.
    Mail,
}

/// What the user says about a file. All else is taken from its contents.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What it holds.
    pub format: Option<Format>,
    /// Its encoding, unless it has a byte-order mark.
    pub encoding: Option<&'static Encoding>,
    /// What stands between fields.
    pub separator: Option<u8>,
    /// Whether `"` is a character like any other.
    pub no_quotes: bool,
    /// Whether a row may leave out its last fields.
    pub short_rows: bool,
    /// The line that names the columns.
    pub header_line: Option<u64>,
    /// The columns of a file with no header, or the keys of JSON objects.
    pub columns: Vec<String>,
    /// What stands for NULL, besides an empty field.
    pub nulls: Vec<String>,
    /// How dates in numbers are spelt.
    pub dates: Option<Spelling>,
    /// How numbers are spelt.
    pub numbers: Option<Spelling>,
    /// The zone of times that name none; by default UTC.
    pub time_zone: Option<String>,
}

/// The rows of a file. It goes on after an [`Error::Row`], and ends after any other.
pub struct Reader {
    /// What the file holds.
    pub format: Format,
    /// The columns' titles, as the file has them.
    pub titles: Vec<String>,
    /// What was decided on the user's behalf, to be shown to them.
    pub notes: Vec<String>,
    options: Options,
    sample: VecDeque<Result<Row>>,
    rest: Rows,
}

/// A row, whose values a [`Column`] reads.
pub struct Row {
    /// Where it starts.
    pub place: Place,
    cells: Vec<Option<Cell>>,
}

enum Cell {
    /// Text that a person or a spreadsheet wrote.
    Written(String),
    /// A JSON string's contents.
    String(String),
    /// Any other JSON value.
    Json(String),
}

type Result<T, E = Error> = std::result::Result<T, E>;
type Rows = Box<dyn Iterator<Item = Result<Row>>>;

impl Reader {
    /// Reads a file, or a folder as a Maildir.
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        if path.is_dir() {
            Self::start(Format::Mail, mail::maildir(path)?, Vec::new(), options)
        } else {
            Self::new(File::open(path)?, options)
        }
    }

    /// Reads a stream, which may be gzipped.
    pub fn new(input: impl Read + 'static, options: &Options) -> Result<Self> {
        let mut notes = Vec::new();
        let bytes = input::Peeked::new(input)?.unzipped()?;
        if options.format.map_or(mail::is_mbox(&bytes.head), |format| format == Format::Mail) {
            let messages = mail::mbox(bytes)?;
            return Self::start(Format::Mail, messages, notes, options);
        }
        let text = bytes.decoded(options.encoding, &mut notes)?;
        let apparent =
            if json::is_json(&text.head) { Format::JsonLines } else { Format::Delimited };
        let format = options.format.unwrap_or(apparent);
        let table = match format {
            Format::JsonLines => json::read(text, options)?,
            _ => delimited::read(text, options, &mut notes)?,
        };
        Self::start(format, table, notes, options)
    }

    /// The type that suits the first values of a column; text when in doubt.
    pub fn guess(&self, index: usize) -> Kind {
        match self.format {
            Format::Mail => mail::kind(index),
            _ => guess::kind(self.sample_of(index), &self.options),
        }
    }

    /// The first row that keeps a column of mostly numbers or dates from being read as such: an
    /// `n/a`, or a row of units.
    pub fn odd_one_out(&self, index: usize) -> Option<&Place> {
        let filled = self.sample.iter().flatten().filter_map(|row| {
            Some((&row.place, guess::is_number_or_date(row.cells[index].as_ref()?, &self.options)))
        });
        let (typed, others): (Vec<_>, Vec<_>) = filled.partition(|(_, is_typed)| *is_typed);
        others.first().filter(|_| typed.len() >= others.len()).map(|(place, _)| *place)
    }

    /// Whether only its place marks the header as one, since all below it is text too.
    pub fn is_header_unsure(&self) -> bool {
        self.format == Format::Delimited
            && self.options.header_line.is_none()
            && self.options.columns.is_empty()
            && (0..self.titles.len()).all(|index| self.guess(index) == Kind::Text)
    }

    /// A way to read a column as `kind`. Make it before taking any row.
    pub fn column(&self, index: usize, kind: Kind) -> Column {
        Column::new(index, &self.titles[index], kind, self.sample_of(index), &self.options)
    }

    fn start(
        format: Format,
        (titles, mut rest): (Vec<String>, Rows),
        notes: Vec<String>,
        options: &Options,
    ) -> Result<Self> {
        let sample = look_ahead(&mut rest)?.into();
        Ok(Self { format, titles, notes, options: options.clone(), sample, rest })
    }

    fn sample_of(&self, index: usize) -> impl Iterator<Item = &Cell> {
        self.sample.iter().flatten().filter_map(move |row| row.cells[index].as_ref())
    }
}

impl Iterator for Reader {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        let row = self.sample.pop_front().or_else(|| self.rest.next())?;
        if row.as_ref().is_err_and(|error| !error.is_of_one_row()) {
            self.rest = Box::new(std::iter::empty());
        }
        Some(row)
    }
}

impl Cell {
    fn text(&self) -> &str {
        let (Self::Written(text) | Self::String(text) | Self::Json(text)) = self;
        text
    }
}

/// The first rows, bad ones included.
fn look_ahead<T>(rows: &mut impl Iterator<Item = Result<T>>) -> Result<Vec<Result<T>>> {
    let keep = |row: Result<T>| match row {
        Err(error) if !error.is_of_one_row() => Err(error),
        row => Ok(row),
    };
    rows.take(SAMPLE_ROWS).map(keep).collect()
}

#[cfg(test)]
mod tests;
