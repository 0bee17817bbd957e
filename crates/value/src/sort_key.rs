//! Byte strings that compare as the values do. They are a stored format.

use crate::value::Value;
use crate::{Error, Kind, text};

#[doc(hidden)]
impl Kind {
    /// A key whose byte order is the type's B-tree order, and which two values share exactly
    /// when PostgreSQL calls them equal.
    pub fn sort_key(self, plain: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(match Value::decode(self, plain)? {
            Value::Text(text) => match self {
                Self::Citext => text::lower(&text).into_bytes(),
                Self::Char => text.trim_end_matches(' ').into(),
                _ => plain.to_vec(),
            },
            Value::Bytes(_) => plain.to_vec(),
            Value::Int(_) | Value::Date(_) | Value::Timestamp(_) | Value::Time(_) => signed(plain),
            Value::Numeric(number) => {
                let mut key = Vec::with_capacity(plain.len());
                number.write_sort_key(&mut key);
                key
            }
            Value::Float4(float) => floating(float.into()),
            Value::Float8(float) => floating(float),
            Value::Bool(truth) => vec![truth.into()],
            Value::Interval(interval) => signed(&interval.span().to_be_bytes()),
            Value::Jsonb(document) => document.sort_key(),
            Value::Inet(inet) => inet.sort_key(),
        })
    }

    /// No plaintext of at most `plain_len` bytes has a longer sort key. Padding to this length
    /// keeps a key from revealing more than the length of its plaintext does.
    pub fn sort_key_bound(self, plain_len: usize) -> usize {
        match self {
            // A few letters of two bytes have three in lower case.
            Self::Citext => plain_len.saturating_add(plain_len / 2),
            // The worst is an array of digits: six bytes for each digit and its comma.
            Self::Jsonb => plain_len.saturating_mul(3),
            Self::Inet => plain_len.saturating_mul(2),
            Self::Float4 => 8,
            _ => self.fixed_len().unwrap_or(plain_len),
        }
    }
}

/// The sort key of an `int8`, made without allocating.
#[inline]
pub fn integer_key(number: i64) -> [u8; 8] {
    (number ^ i64::MIN).to_be_bytes()
}

/// Undoes [`integer_key`].
#[inline]
pub fn integer_of_key(key: [u8; 8]) -> i64 {
    i64::from_be_bytes(key) ^ i64::MIN
}

/// Flips the sign bit of a big-endian integer, which puts negative numbers first.
pub(crate) fn signed(big_endian: &[u8]) -> Vec<u8> {
    let mut key = big_endian.to_vec();
    key[0] ^= 0x80;
    key
}

/// Unlike IEEE 754's total order, SQL has one zero, and one NaN that is above everything.
fn floating(float: f64) -> Vec<u8> {
    let key = if float.is_nan() {
        u64::MAX
    } else if float < 0.0 {
        !float.to_bits()
    } else {
        float.to_bits() | 1 << 63
    };
    key.to_be_bytes().into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    /// Indexes hold these keys. A change here needs a new version of their format.
    const GOLDEN: &[(Kind, &str, &str)] = &[
        (Kind::Text, "Aé ", "41c3a920"),
        (Kind::Citext, "AİΣȺ", "6169cf83e2b1a5"),
        (Kind::Bytea, r"\x00ff", "00ff"),
        (Kind::Int4, "-2", "7ffffffe"),
        (Kind::Int8, "258", "8000000000000102"),
        (Kind::Numeric, "-Infinity", "00"),
        (Kind::Numeric, "-12.50", "017ffffddc9f"),
        (Kind::Numeric, "0.00", "02"),
        (Kind::Numeric, "0.0019", "037ffffe2a00"),
        (Kind::Numeric, "Infinity", "04"),
        (Kind::Numeric, "NaN", "05"),
        (Kind::Float8, "-1", "400fffffffffffff"),
        (Kind::Float8, "-0", "8000000000000000"),
        (Kind::Float8, "NaN", "ffffffffffffffff"),
        (Kind::Bool, "true", "01"),
        (Kind::Date, "1999-12-31", "7fffffff"),
        (Kind::Timestamptz, "2000-01-01 01:00:01+01", "80000000000f4240"),
        (Kind::Uuid, "00112233-4455-6677-8899-aabbccddeeff", "00112233445566778899aabbccddeeff"),
        (Kind::Jsonb, "[]", "00"),
        (Kind::Jsonb, r#"["a", null, true]"#, "0500000003026100010401"),
        (Kind::Jsonb, r#"{"aa": 1.0, "b": []}"#, "060000000262000500000000616100030380000120"),
        (Kind::Int2, "1", "8001"),
        (Kind::Float4, "1", "bff0000000000000"),
        (Kind::Timestamp, "infinity", "ffffffffffffffff"),
        (Kind::Time, "00:00:01", "80000000000f4240"),
        (Kind::Interval, "1 mon -30 days 1s", "800000000000000000000000000f4240"),
        (Kind::Inet, "10.255.0.1/9", "020a800000090aff0001"),
        (Kind::Char, " a  ", "2061"),
        (Kind::Other, "A ", "4120"),
    ];

    #[test]
    fn keys_are_stable() {
        for (kind, literal, key) in GOLDEN {
            let plain = kind.parse(literal, &Settings::default()).unwrap();
            assert_eq!(hex::encode(kind.sort_key(&plain).unwrap()), *key, "{kind} {literal}");
        }
        assert!(Kind::all().all(|kind| GOLDEN.iter().any(|case| case.0 == kind)));
    }

    #[test]
    fn an_integers_key_is_that_of_an_int8() {
        for number in [i64::MIN, -1, 0, 258, i64::MAX] {
            assert_eq!(Kind::Int8.sort_key(&number.to_be_bytes()).unwrap(), integer_key(number));
            assert_eq!(integer_of_key(integer_key(number)), number);
        }
    }

    #[test]
    fn a_damaged_plaintext_is_refused_or_keeps_the_bound() {
        for (kind, literal, _) in GOLDEN {
            let plain = kind.parse(literal, &Settings::default()).unwrap();
            for (at, byte) in (0..plain.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte)))
            {
                let mut changed = plain.clone();
                changed[at] = byte;
                for damaged in [&changed[..], &changed[..=at], &changed[..at]] {
                    match kind.sort_key(damaged) {
                        Ok(key) => assert!(key.len() <= kind.sort_key_bound(damaged.len())),
                        Err(error) => assert!(error.sqlstate().starts_with("22")),
                    }
                }
            }
        }
    }

    #[test]
    fn every_letter_keeps_the_bound_of_citext() {
        assert_eq!(unicode_case_mapping::UNICODE_VERSION, (16, 0, 0));
        for letter in ('\u{1}'..'\u{20000}').map(String::from) {
            assert!(text::lower(&letter).len() <= Kind::Citext.sort_key_bound(letter.len()));
        }
    }
}
