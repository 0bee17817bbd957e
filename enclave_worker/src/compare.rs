//! Compares and hashes values for a backend that does not open them itself.

use bsse_crypto::{Key, Prf, Purpose, Zeroizing, truncate};
use bsse_value::{Kind, like};
use bsse_wire::{
    Failure, Pair, Reply, Test,
    value::{Content, Header, Value},
};

use crate::session::Context;

/// An opened value of one of the encrypted types.
pub struct Plain {
    pub kind: Kind,
    pub bytes: Zeroizing<Vec<u8>>,
}

/// Opens a run of values. Neighbours mostly share a key, and deriving one costs more than using it.
pub struct Opener<'a> {
    context: &'a Context,
    last: Option<(Header<'a>, Key)>,
}

pub fn test(context: &Context, test: Test, pair: &Pair) -> Result<Reply, Failure> {
    let (left, right) = (Plain::open(context, &pair.left)?, Plain::open(context, &pair.right)?);
    Ok(Reply::Holds(match test {
        Test::Equal => left.compare(&right)?.is_eq(),
        Test::Less => left.compare(&right)?.is_lt(),
        Test::Like | Test::ILike if left.kind == right.kind => {
            like(left.kind, &left.bytes, &right.bytes, test == Test::ILike)?
        }
        Test::Like | Test::ILike => return Err(Failure::unexpected_message()),
    }))
}

pub fn order(context: &Context, pair: &Pair) -> Result<Reply, Failure> {
    let (left, right) = (Plain::open(context, &pair.left)?, Plain::open(context, &pair.right)?);
    Ok(Reply::Order(left.compare(&right)? as i8))
}

/// Hashes reach temporary files, so they are keyed, and unrelated from one session to the next.
pub fn hash(context: &Context, value: &[u8]) -> Result<Reply, Failure> {
    let plain = Plain::open(context, value)?;
    let key = Zeroizing::new(plain.kind.equality_key(&plain.bytes)?);
    let hash = Prf::new(&context.session_key(Purpose::ValueHashes)).eval(&[&key]);
    Ok(Reply::Hash(u32::from_be_bytes(truncate(hash))))
}

impl Plain {
    pub fn open(context: &Context, bytes: &[u8]) -> Result<Self, Failure> {
        Opener::new(context).open(bytes)
    }

    pub fn compare(&self, other: &Self) -> Result<std::cmp::Ordering, Failure> {
        Ok(self.kind.compare(&self.bytes, other.kind, &other.bytes)?)
    }
}

impl<'a> Opener<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, last: None }
    }

    pub fn open(&mut self, bytes: &'a [u8]) -> Result<Plain, Failure> {
        let value = Value::parse(bytes)?;
        let Content::Value(kind) = value.header.content else {
            return Err(Failure::unexpected_message());
        };
        let (_, key) = match &mut self.last {
            Some(last) if last.0 == value.header => last,
            last => last.insert((value.header, self.context.keyring.key_of(&value.header)?)),
        };
        Ok(Plain { kind, bytes: value.open(key)? })
    }
}
