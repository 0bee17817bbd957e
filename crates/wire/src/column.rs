//! Protected columns: those with a blind index or a policy, whose values are sealed under a key of
//! the column's own.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{
    Code, Failure, Id,
    value::{ColumnLabel, MAX_TAG_LEN},
};

/// The id in a [`Scope::Column`](crate::value::Scope::Column): a random stem that names the column,
/// then a byte for the width of its tags. So a value's header tells whether it has the tag that an
/// index expects.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnId(pub Id);

/// What a sealed session lets the server learn among a column's stored values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reveal {
    /// They are compared with the client's probes alone.
    #[default]
    Nothing,
    /// Which of them are equal.
    Equality,
    /// Their order, and so which are equal.
    Order,
}

/// What a keyring's record says of a column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnEntry {
    /// The id that new values get.
    pub id: ColumnId,
    /// The policy, for all values with the stem of `id`.
    pub reveal: Reveal,
    /// In a sealed keyring, the column that the client meant. Only values sealed for it belong.
    pub label: Option<ColumnLabel>,
}

/// A change to a [`ColumnEntry`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnChange {
    /// The column has a blind index, with tags as wide as its id says.
    Index,
    /// It has one no longer.
    Unindex,
    /// It has this policy.
    Allow(Reveal),
}

impl ColumnId {
    /// The width byte of a unique column, whose tags are whole.
    const UNIQUE: u8 = 0xff;

    /// The part that stays the same when a blind index is made or dropped.
    pub fn stem(&self) -> &[u8] {
        &self.0[..15]
    }

    /// The width of the column's tags; zero if it has no blind index.
    pub fn bits(self) -> u16 {
        if self.is_unique() { 8 * MAX_TAG_LEN as u16 } else { self.0[15].into() }
    }

    /// Whether the column has a unique blind index.
    pub fn is_unique(self) -> bool {
        self.0[15] == Self::UNIQUE
    }
}

impl FromStr for ColumnId {
    type Err = Failure;

    /// Reads 32 hexadecimal digits.
    fn from_str(text: &str) -> Result<Self, Failure> {
        let mut id = Id::default();
        hex::decode_to_slice(text, &mut id).map(|()| Self(id)).map_err(|_| {
            Failure::new(Code::INVALID_PARAMETER_VALUE, "a column's id is missing or malformed")
                .hint("Make blind indexes with bsse_create_blind_index().")
        })
    }
}

impl FromStr for Reveal {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        match text {
            "nothing" => Ok(Self::Nothing),
            "equality" => Ok(Self::Equality),
            "order" => Ok(Self::Order),
            _ => Err(Failure::new(
                Code::INVALID_PARAMETER_VALUE,
                "reveal must be nothing, equality or order",
            )),
        }
    }
}
