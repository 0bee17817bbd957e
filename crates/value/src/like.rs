//! `LIKE` and `ILIKE`.

use crate::text::{decode, lower};
use crate::{Error, Kind};

/// Whether `text` matches `pattern`, both being plaintexts of `kind`. The escape character is a
/// backslash; the server rewrites a pattern with another `ESCAPE` before any operator sees it.
///
/// `citext` always ignores case, and `bytea` cannot. The time taken is at worst proportional to
/// the product of the two lengths.
pub fn like(kind: Kind, text: &[u8], pattern: &[u8], ignore_case: bool) -> Result<bool, Error> {
    let utf8_len = |first: u8| first.leading_ones().max(1) as usize;
    match (kind, ignore_case) {
        (Kind::Bytea, false) => matches(text, pattern, |_| 1),
        (Kind::Text, false) => {
            matches(decode(text)?.as_bytes(), decode(pattern)?.as_bytes(), utf8_len)
        }
        (Kind::Text, true) | (Kind::Citext, _) => {
            matches(lower(decode(text)?).as_bytes(), lower(decode(pattern)?).as_bytes(), utf8_len)
        }
        (_, false) => Err(Error::Undefined("LIKE", kind)),
        (_, true) => Err(Error::Undefined("ILIKE", kind)),
    }
}

/// `char_len` gives the length of a character from its first byte.
///
/// As in PostgreSQL, a trailing escape is an error only if matching gets that far.
fn matches(
    mut text: &[u8],
    mut pattern: &[u8],
    char_len: impl Fn(u8) -> usize,
) -> Result<bool, Error> {
    // Where to resume with the latest `%` taking one character more. Earlier ones never need to:
    // whatever they could take, the latest can take instead.
    let mut retry = None;
    while let Some(&byte) = text.first() {
        match *pattern {
            [b'%', ..] => {
                while let [wildcard @ (b'%' | b'_'), rest @ ..] = pattern {
                    match (wildcard, text.first()) {
                        (b'_', Some(&first)) => text = &text[char_len(first)..],
                        (b'_', None) => return Ok(false),
                        _ => {}
                    }
                    pattern = rest;
                }
                match pattern {
                    [] => return Ok(true),
                    [b'\\'] => return Err(Error::TrailingEscape),
                    _ => retry = Some((text, pattern)),
                }
            }
            [b'_', ref rest @ ..] => (text, pattern) = (&text[char_len(byte)..], rest),
            [b'\\'] => return Err(Error::TrailingEscape),
            [b'\\', wanted, ref rest @ ..] if wanted == byte => {
                (text, pattern) = (&text[1..], rest)
            }
            [wanted, ref rest @ ..] if wanted == byte && wanted != b'\\' => {
                (text, pattern) = (&text[1..], rest)
            }
            _ => {
                let Some((start @ [first, ..], after_wildcard)) = retry else {
                    return Ok(false);
                };
                (text, pattern) = (&start[char_len(*first)..], after_wildcard);
                retry = Some((text, pattern));
            }
        }
    }
    Ok(pattern.iter().all(|&byte| byte == b'%'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_wildcards_do_not_multiply() {
        // Trying every way to place these would not end in the life of the universe.
        let pattern = "%a".repeat(100) + "%b";
        assert_eq!(like(Kind::Text, &[b'a'; 1000], pattern.as_bytes(), false), Ok(false));
    }
}
