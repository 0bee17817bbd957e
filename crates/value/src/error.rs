//! Errors, under the SQLSTATE that PostgreSQL gives for the plain type.

use crate::Kind;
use crate::jsonb::MAX_DEPTH;

/// Why a value was refused. No variant can hold any part of the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not the type's binary format.
    #[error("incorrect binary data format for type {0}")]
    Malformed(Kind),
    /// Text is not UTF-8, or holds a zero byte.
    #[error("invalid byte sequence for encoding \"UTF8\"")]
    Encoding,
    /// The text is no spelling of the type, or none that this crate reads.
    #[error("invalid input syntax for type {0}{advice}", advice = advice(*.0))]
    Syntax(Kind),
    /// The value, or one of its fields, does not fit the type.
    #[error("value out of range for type {0}")]
    Range(Kind),
    /// NaN or an infinity where the type has neither.
    #[error("cannot convert NaN or infinity to {0}")]
    NotFinite(Kind),
    /// A bad or missing digit after `\x`.
    #[error("invalid hexadecimal data for type bytea")]
    Hex,
    /// `\u0000` in a JSON string.
    #[error("jsonb cannot hold the character U+0000")]
    JsonZero,
    /// JSON that nests too deeply.
    #[error("jsonb may nest at most {MAX_DEPTH} levels deep")]
    JsonDepth,
    /// JSON whose normal form is too long.
    #[error("jsonb exceeds the limit of {} MB", crate::jsonb::MAX_LEN >> 20)]
    JsonLength,
    /// An offset from UTC of 16 hours or more.
    #[error("time zone displacement out of range")]
    ZoneOffset,
    /// A time zone that is not known here.
    #[error("time zone not recognized; give an offset from UTC, such as +02:00")]
    UnknownZone,
    /// A value that the named setting cannot have.
    #[error("invalid value for parameter \"{0}\"")]
    Setting(&'static str),
    /// A `LIKE` pattern that ends in a lone backslash.
    #[error("LIKE pattern must not end with escape character")]
    TrailingEscape,
    /// PostgreSQL has no assignment cast from the first type to the second.
    #[error("a value of type {0} cannot be assigned to type {1}")]
    NoCast(Kind, Kind),
    /// The named operation is not defined for the type.
    #[error("{0} is not available for type {1}")]
    Undefined(&'static str, Kind),
}

impl Error {
    /// The five-character error code.
    pub fn sqlstate(&self) -> &'static str {
        match self {
            Self::Malformed(_) => "22P03",
            Self::Encoding => "22021",
            Self::Syntax(kind) if kind.is_temporal() => "22007",
            Self::Syntax(_) => "22P02",
            Self::Range(kind) if kind.is_temporal() => "22008",
            Self::Range(_) => "22003",
            Self::NotFinite(_) => "0A000",
            Self::Hex | Self::UnknownZone | Self::Setting(_) => "22023",
            Self::JsonZero => "22P05",
            Self::JsonDepth => "54001",
            Self::JsonLength => "54000",
            Self::ZoneOffset => "22009",
            Self::TrailingEscape => "22025",
            Self::NoCast(..) => "42804",
            Self::Undefined(..) => "42883",
        }
    }
}

/// PostgreSQL reads more spellings of these types than we do, so show one that works.
fn advice(kind: Kind) -> &'static str {
    match kind {
        Kind::Date => "; write it as YYYY-MM-DD",
        Kind::Timestamp | Kind::Timestamptz => "; write it as YYYY-MM-DDTHH:MM:SS",
        Kind::Time => "; write it as HH:MM:SS",
        Kind::Interval => "; write it as numbers with units, such as \"1 day 2 hours\"",
        _ => "",
    }
}
