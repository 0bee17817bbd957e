//! Reading a column's values as one type.
//!
//! A column starts with every spelling of its type, and each value rules out those under which it
//! makes no sense: `13/02/2024` is not month first. A value is read only if all that remain agree.

use bsse_value::{Kind, Settings};

use crate::{Cell, Error, Options, Result, Row, Spelling};

/// One column of a file, read as one type.
pub struct Column {
    index: usize,
    title: String,
    kind: Kind,
    candidates: Vec<Candidate>,
}

struct Candidate {
    spelling: Spelling,
    settings: Settings,
    is_ruled_out: bool,
}

impl Column {
    pub(crate) fn new<'a>(
        index: usize,
        title: &str,
        kind: Kind,
        sample: impl Iterator<Item = &'a Cell>,
        options: &Options,
    ) -> Self {
        let is_allowed = |spelling: &&Spelling| {
            let chosen = if spelling.is_of_dates() { options.dates } else { options.numbers };
            chosen.is_none_or(|chosen| chosen == **spelling)
        };
        let candidate = |&spelling: &Spelling| {
            let mut settings = Settings::default();
            settings.set("TimeZone", options.time_zone.as_deref().unwrap_or("UTC")).ok()?;
            spelling.adjust(&mut settings).ok()?;
            Some(Candidate { spelling, settings, is_ruled_out: false })
        };
        let candidates = Spelling::of(kind).iter().filter(is_allowed).filter_map(candidate);
        let mut column =
            Self { index, title: title.into(), kind, candidates: candidates.collect() };
        for cell in sample.filter(|cell| !matches!(cell, Cell::Json(_))) {
            column.readings(cell.text());
        }
        column
    }

    /// This column's value in a row, in its type's binary format; `None` for NULL.
    pub fn read(&mut self, row: &Row) -> Result<Option<Vec<u8>>> {
        let Some(cell) = &row.cells[self.index] else { return Ok(None) };
        let (kind, settings) = (self.kind, Settings::default());
        let is_date = self.candidates.iter().any(|candidate| candidate.spelling.is_of_dates());
        let value = match cell {
            Cell::String(text) if kind == Kind::Jsonb => {
                parse(kind, &serde_json::Value::from(text.as_str()).to_string(), &settings)
            }
            Cell::String(text) if text.trim().is_empty() && !is_text(kind) => return Ok(None),
            Cell::Json(text) if !is_date => parse(kind, text, &settings),
            _ if is_text(kind) => parse(kind, cell.text(), &settings),
            _ if self.candidates.is_empty() => parse(kind, cell.text().trim(), &settings),
            _ => self.agreed(cell.text(), is_date).map_err(|cause| {
                Error::Doubt(row.place.clone(), format!("column {:?} {cause}", self.title))
            })?,
        };
        value.map(Some).map_err(|cause| {
            let advice = if is_text(kind) { "" } else { " (see --null and --type)" };
            Error::Row(row.place.clone(), format!("column {:?}: {cause}{advice}", self.title))
        })
    }

    /// Whether `text` makes sense in any spelling, be it one that is ruled out.
    pub(crate) fn has_spelling_for(&self, text: &str) -> bool {
        self.candidates.iter().any(|candidate| candidate.makes_sense(self.kind, text))
    }

    /// The one reading of `text`, which may be that it is bad; or else why there is no such thing.
    fn agreed(&mut self, text: &str, is_date: bool) -> Result<Result<Vec<u8>, String>, String> {
        let (what, option) = match is_date {
            true => ("date", "--dates dmy, mdy or ymd"),
            false => ("number", "--decimal point or comma"),
        };
        let kind = self.kind;
        let mut readings = self.readings(text);
        readings.dedup();
        match readings.pop() {
            Some(reading) if readings.is_empty() => return Ok(reading),
            Some(_) => {
                return Err(format!("has a {what} that can be read in two ways; pass {option}"));
            }
            None => {}
        }
        if self.has_spelling_for(text) {
            return Err(format!("spells this {what} unlike its others; mend it, or pass {option}"));
        }
        let cause = self.candidates.iter().find_map(|candidate| candidate.read(kind, text).err());
        Ok(Err(cause.unwrap_or_default()))
    }

    /// What the remaining spellings make of `text`. If any makes sense, the others are ruled out.
    fn readings(&mut self, text: &str) -> Vec<Result<Vec<u8>, String>> {
        let kind = self.kind;
        let remaining = self.candidates.iter_mut().filter(|candidate| !candidate.is_ruled_out);
        let (fit, unfit): (Vec<_>, Vec<_>) = remaining.partition(|c| c.makes_sense(kind, text));
        for candidate in unfit {
            candidate.is_ruled_out = !fit.is_empty();
        }
        fit.iter().map(|candidate| candidate.read(kind, text)).collect()
    }
}

impl Candidate {
    /// Regardless of the column's type, so that `1.234` in one of integers is not taken for 1234.
    fn makes_sense(&self, kind: Kind, text: &str) -> bool {
        let widest = if self.spelling.is_of_dates() { Kind::Timestamp } else { Kind::Numeric };
        self.read(widest, text).is_ok() || self.read(kind, text).is_ok()
    }

    fn read(&self, kind: Kind, text: &str) -> Result<Vec<u8>, String> {
        let standard = self.spelling.standard(text).ok_or(bsse_value::Error::Syntax(kind));
        parse(kind, &standard.map_err(|error| error.to_string())?, &self.settings)
    }
}

/// Refuses what PostgreSQL would drop unasked, a date's time of day; and takes `12.0` for 12.
fn parse(kind: Kind, text: &str, settings: &Settings) -> Result<Vec<u8>, String> {
    if text.contains('\0') {
        return Err("PostgreSQL cannot store the character NUL".into());
    }
    let is_integer = matches!(kind, Kind::Int2 | Kind::Int4 | Kind::Int8);
    let whole = text.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|digit| digit == b'0'));
    let text = whole.filter(|_| is_integer).map_or(text, |(whole, _)| whole);
    let value = kind.parse(text, settings).map_err(|error| error.to_string())?;
    if kind == Kind::Date
        && let Ok(day) = kind.print(&value, settings)
        && Kind::Timestamp.parse(&day, settings) != Kind::Timestamp.parse(text, settings)
    {
        return Err("type date cannot hold a time of day".into());
    }
    Ok(value)
}

fn is_text(kind: Kind) -> bool {
    matches!(kind, Kind::Text | Kind::Citext | Kind::Char | Kind::Other)
}
