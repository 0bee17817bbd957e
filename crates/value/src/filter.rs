//! What a literal in a search filter stands for.

use std::ops::Bound::{self, Included};

use crate::numeric::Numeric;
use crate::value::Value;
use crate::{Error, Kind};

/// Bounds on sort keys, the lower first.
pub type Span = (Bound<Vec<u8>>, Bound<Vec<u8>>);

impl Kind {
    /// The sort keys that a filter's literal stands for.
    pub fn filter_span(self, literal: &str) -> Result<Span, Error> {
        let value = match self {
            Self::Text | Self::Citext | Self::Char | Self::Other => Value::Text(literal.into()),
            Self::Int2 | Self::Int4 | Self::Int8 => {
                Value::Int(literal.parse().map_err(|_| Error::Syntax(self))?)
            }
            Self::Numeric => Value::Numeric(Numeric::parse(literal)?),
            _ => return Err(Error::Undefined("a filter", self)),
        };
        let key = self.sort_key(&value.encode(self)?)?;
        Ok((Included(key.clone()), Included(key)))
    }
}
