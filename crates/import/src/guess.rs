//! The type of a new column, by its first values. Only text can hold anything, so in doubt it is text.

use bsse_value::Kind;

use crate::{Cell, Column, Options, Spelling};

pub fn kind<'a>(sample: impl Iterator<Item = &'a Cell>, options: &Options) -> Kind {
    let cells: Vec<&Cell> = sample.filter(|cell| !cell.text().trim().is_empty()).collect();
    let all = |test: &dyn Fn(&str) -> bool| cells.iter().all(|cell| test(cell.text().trim()));
    let has_strings = cells.iter().any(|cell| matches!(cell, Cell::String(_)));
    let is_nested = |cell: &&Cell| matches!(cell, Cell::Json(json) if json.starts_with(['{', '[']));
    let fits = |kind| {
        let column = Column::new(0, "", kind, std::iter::empty(), options);
        cells.iter().all(|cell| match cell {
            Cell::Json(_) => kind == Kind::Numeric,
            _ => column.has_spelling_for(cell.text()),
        })
    };
    if cells.is_empty() {
        Kind::Text
    } else if cells.iter().any(is_nested) {
        Kind::Jsonb
    } else if !has_strings && all(&|text| ["true", "false"].contains(&&*text.to_lowercase())) {
        Kind::Bool
    } else if !has_strings && all(&could_be_quantity) && fits(Kind::Numeric) {
        if cells.iter().all(|cell| is_whole(cell, options)) { Kind::Int8 } else { Kind::Numeric }
    } else if all(&could_be_date) && fits(Kind::Timestamp) {
        if all(&|text| !text.contains(':')) { Kind::Date } else { Kind::Timestamptz }
    } else {
        Kind::Text
    }
}

/// Whether a new column with only this value would be one of numbers or of dates.
pub fn is_number_or_date(cell: &Cell, options: &Options) -> bool {
    !matches!(kind([cell].into_iter(), options), Kind::Text | Kind::Bool | Kind::Jsonb)
}

fn is_whole(cell: &Cell, options: &Options) -> bool {
    let spellings = match (cell, options.numbers) {
        (Cell::Written(_), Some(chosen)) => &[chosen][..],
        _ => Spelling::of(Kind::Int8),
    };
    let mut readings = spellings.iter().map(|spelling| spelling.standard(cell.text()));
    readings.all(|text| text.is_some_and(|text| text.parse::<i64>().is_ok()))
}

/// Not `007`, `+47123456`, `555 123 456`, `(555)`, `10.200.100.100` or `12E3`, which are codes and
/// would not print the same again.
fn could_be_quantity(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '−', '(']);
    let has_mark = digits.contains(['.', ',']);
    let is_code = matches!(digits.as_bytes(), [b'0', b'0'..=b'9', ..])
        || digits.split('.').count() == 4
        || digits.contains(['e', 'E']) && !has_mark && !digits.contains(['+', '-'])
        || (digits.contains(' ') || digits.ends_with([')', '-'])) && !has_mark;
    digits.starts_with(|c: char| c.is_ascii_digit()) && !is_code
}

/// Not the version `1.2.10`, the code `00010203` or the word `epoch`.
fn could_be_date(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    (1..text.len()).contains(&digits) && (text.len() >= 8 || text.contains('/'))
}
