//! Text: its encoding, its lower case, and the pieces that input functions share.

use crate::Error;

/// Checks that bytes are text that PostgreSQL could hold.
pub(crate) fn decode(bytes: &[u8]) -> Result<&str, Error> {
    if bytes.contains(&0) {
        return Err(Error::Encoding);
    }
    str::from_utf8(bytes).map_err(|_| Error::Encoding)
}

/// `lower()` in a libc locale: one character for each, whatever its neighbours.
///
/// `str::to_lowercase` would not do. It expands `İ`, treats a final `Σ` specially, and follows
/// the toolchain's Unicode version, whereas these results are stored.
pub(crate) fn lower(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower = |c| match unicode_case_mapping::to_lowercase(c) {
        [0, _] => c,
        [first, _] => char::from_u32(first).unwrap_or(c),
    };
    text.chars().map(lower).collect()
}

/// C's `isspace`, which unlike Rust's ASCII white space includes the vertical tab.
pub(crate) fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t'..='\r')
}

/// Drops the white space that input functions allow around a value.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// Splits off a leading sign, and says whether it was a minus.
pub(crate) fn split_sign(text: &str) -> (bool, &str) {
    let rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    (text.starts_with('-'), rest)
}

/// Splits off the leading digits, which may be none.
pub(crate) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
