//! The types' input and output functions.

use crate::inet::Inet;
use crate::interval::Interval;
use crate::jsonb::Json;
use crate::numeric::Numeric;
use crate::text::{self, split_digits, split_sign, trim};
use crate::value::Value;
use crate::{Error, Kind, Settings, bytes, datetime, float};

impl Kind {
    /// The plaintext that the type's input function makes of `text`.
    pub fn parse(self, text: &str, settings: &Settings) -> Result<Vec<u8>, Error> {
        let text = text::decode(text.as_bytes())?;
        let value = match self {
            Self::Text | Self::Citext | Self::Char | Self::Other => Value::Text(text.into()),
            Self::Bytea => Value::Bytes(bytes::parse_bytea(text)?.into()),
            Self::Uuid => Value::Bytes(bytes::parse_uuid(text)?.into()),
            Self::Int2 | Self::Int4 | Self::Int8 => Value::Int(parse_int(self, text)?),
            Self::Numeric => Value::Numeric(Numeric::parse(text)?),
            Self::Float4 => Value::Float4(float::parse(text)?),
            Self::Float8 => Value::Float8(float::parse(text)?),
            Self::Bool => Value::Bool(parse_bool(text)?),
            Self::Date | Self::Timestamp | Self::Timestamptz => {
                datetime::parse(self, text, settings)?
            }
            Self::Time => Value::Time(datetime::parse_time(text)?),
            Self::Interval => Value::Interval(Interval::parse(text)?),
            Self::Jsonb => Value::Jsonb(Json::parse(text)?),
            Self::Inet => Value::Inet(Inet::parse(text)?),
        };
        value.encode(self)
    }

    /// What the type's output function makes of a plaintext. `interval` and `inet` occur only as
    /// filters, and cannot be printed.
    pub fn print(self, plain: &[u8], settings: &Settings) -> Result<String, Error> {
        Ok(match Value::decode(self, plain)? {
            Value::Text(text) => text.into_owned(),
            Value::Bytes(uuid) if self == Self::Uuid => bytes::print_uuid(&uuid),
            Value::Bytes(bytea) if settings.escape_bytea => bytes::print_escaped(&bytea),
            Value::Bytes(bytea) => bytes::print_hex(&bytea),
            Value::Int(int) => int.to_string(),
            Value::Numeric(number) => number.to_string(),
            Value::Float4(real) => float::print(real),
            Value::Float8(double) => float::print(double),
            Value::Bool(truth) => if truth { "t" } else { "f" }.into(),
            Value::Date(days) => datetime::print_date(days, settings),
            Value::Timestamp(micros) => datetime::print_timestamp(self, micros, settings)?,
            Value::Time(micros) => datetime::print_time(micros),
            Value::Jsonb(document) => document.print()?,
            Value::Interval(_) | Value::Inet(_) => {
                return Err(Error::Undefined("text output", self));
            }
        })
    }
}

fn parse_int(kind: Kind, text: &str) -> Result<i64, Error> {
    let text = trim(text);
    match split_digits(split_sign(text).1) {
        (digits, "") if !digits.is_empty() => text.parse().map_err(|_| Error::Range(kind)),
        _ => Err(Error::Syntax(kind)),
    }
}

/// Any prefix of a word will do, so long as it begins only one.
fn parse_bool(text: &str) -> Result<bool, Error> {
    let text = trim(text).to_ascii_lowercase();
    let begins = |words: [&str; 4]| words.iter().any(|word| word.starts_with(&text));
    let (yes, no) = (begins(["true", "yes", "on", "1"]), begins(["false", "no", "off", "0"]));
    (yes != no).then_some(yes).ok_or(Error::Syntax(Kind::Bool))
}
