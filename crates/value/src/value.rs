//! Plaintexts, decoded.

use std::borrow::Cow;

use crate::calendar::{DATES, DAY, TIMESTAMPS};
use crate::inet::Inet;
use crate::interval::Interval;
use crate::jsonb::Json;
use crate::numeric::Numeric;
use crate::{Error, Kind, text};

#[doc(hidden)]
impl Kind {
    /// Checks a value that a client sent in binary, and returns it as PostgreSQL would send it
    /// back: `jsonb` in normal form, `numeric` without hidden digits, and so on.
    pub fn receive(self, binary: &[u8]) -> Result<Vec<u8>, Error> {
        Value::decode(self, binary)?.encode(self)
    }
}

/// A value of some [`Kind`]. Kinds that differ only in width or in meaning share a variant.
#[derive(Debug)]
pub(crate) enum Value<'a> {
    Text(Cow<'a, str>),
    /// A `bytea` or a `uuid`.
    Bytes(Cow<'a, [u8]>),
    Int(i64),
    Numeric(Numeric),
    Float4(f32),
    Float8(f64),
    Bool(bool),
    /// Days since 2000.
    Date(i32),
    /// Microseconds since 2000, in UTC if the kind has a time zone.
    Timestamp(i64),
    /// Microseconds since midnight.
    Time(i64),
    Interval(Interval),
    Jsonb(Json),
    Inet(Inet),
}

impl<'a> Value<'a> {
    pub(crate) fn decode(kind: Kind, plain: &'a [u8]) -> Result<Self, Error> {
        fn fixed<const N: usize>(kind: Kind, plain: &[u8]) -> Result<[u8; N], Error> {
            plain.try_into().map_err(|_| Error::Malformed(kind))
        }

        Ok(match kind {
            Kind::Text | Kind::Citext | Kind::Char | Kind::Other => {
                Self::Text(text::decode(plain)?.into())
            }
            Kind::Bytea => Self::Bytes(plain.into()),
            Kind::Uuid => fixed::<16>(kind, plain).map(|_| Self::Bytes(plain.into()))?,
            Kind::Int2 => Self::Int(i16::from_be_bytes(fixed(kind, plain)?).into()),
            Kind::Int4 => Self::Int(i32::from_be_bytes(fixed(kind, plain)?).into()),
            Kind::Int8 => Self::Int(i64::from_be_bytes(fixed(kind, plain)?)),
            Kind::Numeric => Self::Numeric(Numeric::decode(plain)?),
            Kind::Float4 => Self::Float4(f32::from_be_bytes(fixed(kind, plain)?)),
            Kind::Float8 => Self::Float8(f64::from_be_bytes(fixed(kind, plain)?)),
            Kind::Bool => Self::Bool(fixed(kind, plain)? != [0]),
            Kind::Date => match i32::from_be_bytes(fixed(kind, plain)?) {
                infinite @ (i32::MIN | i32::MAX) => Self::Date(infinite),
                days => Self::date(days.into())?,
            },
            Kind::Timestamp | Kind::Timestamptz => match i64::from_be_bytes(fixed(kind, plain)?) {
                infinite @ (i64::MIN | i64::MAX) => Self::Timestamp(infinite),
                micros => Self::timestamp(kind, micros.into())?,
            },
            Kind::Time => match i64::from_be_bytes(fixed(kind, plain)?) {
                micros @ 0..=DAY => Self::Time(micros),
                _ => return Err(Error::Range(kind)),
            },
            Kind::Interval => {
                Self::Interval(Interval::decode(plain).ok_or(Error::Malformed(kind))?)
            }
            Kind::Jsonb => Self::Jsonb(Json::decode(plain)?),
            Kind::Inet => Self::Inet(Inet::decode(plain)?),
        })
    }

    /// A finite date, if it is in range.
    pub(crate) fn date(days: i64) -> Result<Self, Error> {
        DATES.contains(&days).then_some(Self::Date(days as i32)).ok_or(Error::Range(Kind::Date))
    }

    /// A finite timestamp, if it is in range.
    pub(crate) fn timestamp(kind: Kind, micros: i128) -> Result<Self, Error> {
        let micros = i64::try_from(micros).ok().filter(|micros| TIMESTAMPS.contains(micros));
        micros.map(Self::Timestamp).ok_or(Error::Range(kind))
    }

    /// Fails if an integer is too wide for `kind`.
    pub(crate) fn encode(self, kind: Kind) -> Result<Vec<u8>, Error> {
        let too_wide = |_| Error::Range(kind);
        Ok(match self {
            Self::Text(text) => text.into_owned().into_bytes(),
            Self::Bytes(bytes) => bytes.into_owned(),
            Self::Int(int) => match kind {
                Kind::Int2 => i16::try_from(int).map_err(too_wide)?.to_be_bytes().into(),
                Kind::Int4 => i32::try_from(int).map_err(too_wide)?.to_be_bytes().into(),
                _ => int.to_be_bytes().into(),
            },
            Self::Numeric(number) => number.encode(),
            Self::Float4(float) => float.to_be_bytes().into(),
            Self::Float8(float) => float.to_be_bytes().into(),
            Self::Bool(truth) => vec![truth.into()],
            Self::Date(days) => days.to_be_bytes().into(),
            Self::Timestamp(micros) | Self::Time(micros) => micros.to_be_bytes().into(),
            Self::Interval(interval) => interval.encode(),
            Self::Jsonb(document) => document.encode()?,
            Self::Inet(inet) => inet.encode(),
        })
    }
}
