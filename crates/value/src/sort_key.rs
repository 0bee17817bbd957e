//! Byte strings that compare as the values do. They are a stored format.

use crate::value::Value;
use crate::{Error, Kind, text};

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
