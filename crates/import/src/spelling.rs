//! The ways in which people write dates and numbers.

use bsse_value::{Error, Kind, Settings};

/// What may stand between thousands, besides the point or comma that is not the decimal mark.
const GROUPING: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// One way to read a date such as `01/02/03`, or a number such as `1.234`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
    /// Year, month, day.
    Ymd,
    /// `1,234.5`.
    Point,
    /// `1.234,5`.
    Comma,
}

impl Spelling {
    /// The spellings of a kind; none if it has but one.
    pub(crate) fn of(kind: Kind) -> &'static [Self] {
        use Kind::{Date, Float4, Float8, Int2, Int4, Int8, Numeric, Timestamp, Timestamptz};
        match kind {
            Date | Timestamp | Timestamptz => &[Self::Dmy, Self::Mdy, Self::Ymd],
            Int2 | Int4 | Int8 | Numeric | Float4 | Float8 => &[Self::Point, Self::Comma],
            _ => &[],
        }
    }

    pub(crate) fn is_of_dates(self) -> bool {
        !matches!(self, Self::Point | Self::Comma)
    }

    /// `text` as PostgreSQL would take it under the [settings](Self::adjust).
    pub(crate) fn standard(self, text: &str) -> Option<String> {
        match self {
            Self::Point => number(text.trim(), '.', ','),
            Self::Comma => number(text.trim(), ',', '.'),
            _ => Some(date(text)),
        }
    }

    pub(crate) fn adjust(self, settings: &mut Settings) -> Result<(), Error> {
        match self {
            Self::Dmy => settings.set("DateStyle", "ISO, DMY"),
            Self::Mdy => settings.set("DateStyle", "ISO, MDY"),
            Self::Ymd => settings.set("DateStyle", "ISO, YMD"),
            Self::Point | Self::Comma => Ok(()),
        }
    }
}

fn number(text: &str, decimal: char, thousands: char) -> Option<String> {
    if !text.contains(|c: char| c.is_ascii_digit()) {
        // NaN or Infinity, if anything.
        return Some(text.into());
    }
    // Ledgers write a debit in brackets, or with the sign last.
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let negative = text.strip_prefix(['-', '−']).or(text.strip_suffix('-')).or(bracketed);
    let (sign, text) = match negative {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    };
    let (mantissa, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
    let groups: Vec<&str> = match whole.chars().find(|&c| c == thousands || GROUPING.contains(&c)) {
        Some(mark) => whole.split(mark).collect(),
        None => vec![whole],
    };
    let is_grouped_well = match groups[..] {
        // In India all groups but the last have two digits.
        [first, ref middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && [2, 3].iter().any(|&len| middle.iter().all(|group| group.len() == len))
                && last.len() == 3
        }
        _ => true,
    };
    let (whole, point) = (groups.concat(), if fraction.is_empty() { "" } else { "." });
    let is_digits = whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
    (is_grouped_well && is_digits).then(|| format!("{sign}{whole}{point}{fraction}{exponent}"))
}

/// Respells the words that [`Kind::parse`] does not know: `2nd`, `Jan.`, `Sept` and `2-Jan-24`.
fn date(text: &str) -> String {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
    let is_month = |text: &str| text.len() == 3 && text.bytes().all(|b| b.is_ascii_alphabetic());
    let respell = |word: &str| {
        let bare = word.trim_end_matches([',', '.']);
        let day = ["st", "nd", "rd", "th"].iter().find_map(|ending| bare.strip_suffix(ending));
        match (day, &bare.split('-').collect::<Vec<_>>()[..]) {
            (Some(day), _) if is_digits(day) => day.to_owned(),
            (_, ["sept"]) => "sep".to_owned(),
            (_, [day, month, year]) if day.len() <= 2 && is_month(month) && year.len() == 2 => {
                format!("{day}-{month}-{}{year}", if *year < "70" { 20 } else { 19 })
            }
            _ => bare.to_owned(),
        }
    };
    text.to_lowercase().split_whitespace().map(respell).collect::<Vec<_>>().join(" ")
}
