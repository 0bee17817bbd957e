//! Opens a run of values. Neighbours mostly share a key, and deriving one costs more than using it.

use bsse_crypto::{Key, Zeroizing};
use bsse_value::Kind;
use bsse_wire::{
    Failure,
    value::{Content, Header, Value},
};

use crate::keyring::Keyring;

/// An opened value of one of the encrypted types.
pub struct Plain {
    pub kind: Kind,
    pub bytes: Zeroizing<Vec<u8>>,
}

pub struct Opener<'a> {
    keyring: &'a Keyring,
    last: Option<(Header<'a>, Key)>,
}

/// Parses values that come together. Neighbours mostly share a header, too.
#[derive(Default)]
pub struct Parser<'a>(Option<Value<'a>>);

impl<'a> Parser<'a> {
    /// Does as [`Value::parse`] does.
    pub fn parse(&mut self, bytes: &'a [u8]) -> Result<Value<'a>, Failure> {
        let value = self.0.map_or_else(|| Value::parse(bytes), |last| last.parse_next(bytes))?;
        Ok(*self.0.insert(value))
    }
}

impl<'a> Opener<'a> {
    pub fn new(keyring: &'a Keyring) -> Self {
        Self { keyring, last: None }
    }

    /// Does as [`Keyring::open`] does.
    pub fn open(&mut self, value: &Value<'a>) -> Result<Zeroizing<Vec<u8>>, Failure> {
        let (_, key) = match &mut self.last {
            Some(last) if last.0.shares_key(&value.header) => last,
            last => last.insert((value.header, self.keyring.key_of(&value.header)?)),
        };
        value.open(key)
    }

    /// Refuses a query.
    pub fn plain(&mut self, value: &Value<'a>) -> Result<Plain, Failure> {
        let Content::Value(kind) = value.header.content else {
            return Err(Failure::unexpected_message());
        };
        Ok(Plain { kind, bytes: self.open(value)? })
    }
}

impl Plain {
    pub fn compare(&self, other: &Self) -> Result<std::cmp::Ordering, Failure> {
        Ok(self.kind.compare(&self.bytes, other.kind, &other.bytes)?)
    }
}
