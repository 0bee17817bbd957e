//! Assignment casts.

use crate::calendar::DAY;
use crate::numeric::Numeric;
use crate::value::Value;
use crate::{Error, Kind, Settings, float};

#[doc(hidden)]
impl Kind {
    /// The plaintext that storing a value of this kind in a column of kind `to` would leave there.
    /// `to` is one of [`Kind::ENCRYPTED`].
    pub fn convert(self, plain: &[u8], to: Self, settings: &Settings) -> Result<Vec<u8>, Error> {
        if !Self::ENCRYPTED.contains(&to) {
            return Err(Error::Undefined("conversion", to));
        }
        let converted = match (Value::decode(self, plain)?, to) {
            (value, _) if self == to => value,

            (Value::Bool(truth), Self::Text | Self::Citext) => {
                Value::Text(truth.to_string().into())
            }
            (Value::Text(text), Self::Text | Self::Citext) if self == Self::Char => {
                Value::Text(text.trim_end_matches(' ').to_owned().into())
            }
            (_, Self::Text | Self::Citext) => Value::Text(self.print(plain, settings)?.into()),

            (Value::Int(int), Self::Int4 | Self::Int8) => Value::Int(int),
            (Value::Numeric(number), Self::Int4 | Self::Int8) => round_numeric(&number, to)?,
            (Value::Float4(real), Self::Int4 | Self::Int8) => round_float(real.into(), to)?,
            (Value::Float8(double), Self::Int4 | Self::Int8) => round_float(double, to)?,

            (Value::Int(int), Self::Numeric) => {
                Value::Numeric(Numeric::Finite(i128::from(int).into(), 0))
            }
            (Value::Float4(real), Self::Numeric) => {
                Value::Numeric(Numeric::parse(&float::print_rounded(real))?)
            }
            (Value::Float8(double), Self::Numeric) => {
                Value::Numeric(Numeric::parse(&float::print_rounded(double))?)
            }

            (Value::Int(int), Self::Float8) => Value::Float8(int as f64),
            (Value::Numeric(number), Self::Float8) => {
                Value::Float8(float::parse(&number.to_string())?)
            }
            (Value::Float4(real), Self::Float8) => Value::Float8(real.into()),

            (Value::Timestamp(i64::MIN), Self::Date) => Value::Date(i32::MIN),
            (Value::Timestamp(i64::MAX), Self::Date) => Value::Date(i32::MAX),
            (Value::Timestamp(micros), Self::Date) => {
                let offset =
                    if self == Self::Timestamp { 0 } else { settings.zone.at_instant(micros)?.0 };
                Value::date((micros + offset).div_euclid(DAY))?
            }

            (Value::Date(i32::MIN) | Value::Timestamp(i64::MIN), Self::Timestamptz) => {
                Value::Timestamp(i64::MIN)
            }
            (Value::Date(i32::MAX) | Value::Timestamp(i64::MAX), Self::Timestamptz) => {
                Value::Timestamp(i64::MAX)
            }
            (Value::Date(days), Self::Timestamptz) => {
                // The midnight must be a timestamp before its zone is known, too.
                let midnight = i128::from(days) * i128::from(DAY);
                Value::timestamp(to, midnight)?;
                Value::timestamp(to, settings.zone.to_utc(midnight)?)?
            }
            (Value::Timestamp(local), Self::Timestamptz) => {
                Value::timestamp(to, settings.zone.to_utc(local.into())?)?
            }

            _ => return Err(Error::NoCast(self, to)),
        };
        converted.encode(to)
    }
}

/// Halves round away from zero.
fn round_numeric(number: &Numeric, to: Kind) -> Result<Value<'static>, Error> {
    let Numeric::Finite(number, _) = number else {
        return Err(Error::NotFinite(to));
    };
    integer(number.round(0).to_integer(), to)
}

/// Halves round to even.
fn round_float(float: f64, to: Kind) -> Result<Value<'static>, Error> {
    integer(float.is_finite().then(|| float.round_ties_even() as i128), to)
}

fn integer(wide: Option<i128>, to: Kind) -> Result<Value<'static>, Error> {
    wide.and_then(|wide| wide.try_into().ok()).map(Value::Int).ok_or(Error::Range(to))
}
