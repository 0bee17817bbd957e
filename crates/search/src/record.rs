//! Sealing manifests and pending batches.

use bsse_crypto::{Key, Zeroizing, random};
use bsse_wire::encode_padded;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Id;
use crate::error::{Error, MALFORMED, Result};

/// Seals the records of one index. The length of its output depends on the input's length alone.
pub trait Sealer {
    /// Encrypts `plain`, and authenticates it together with `context` and the index.
    fn seal(&self, context: &[u8], plain: &[u8]) -> Vec<u8>;

    /// The plaintext, if `sealed` is what [`Sealer::seal`] gave for this context and index.
    fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>>;

    /// Tells apart sealers of one index that do not open the same records, so that the cache gives
    /// neither what only the other could open. The default is for an index with one key.
    fn reach(&self) -> Id {
        Id::default()
    }
}

/// The sealer of records that never leave the worker, or that their store seals.
pub struct Unsealed;

impl Sealer for Unsealed {
    fn seal(&self, _: &[u8], plain: &[u8]) -> Vec<u8> {
        plain.to_vec()
    }

    fn open(&self, _: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        Some(sealed.to_vec())
    }
}

/// A manifest or a pending batch, for the server to store.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    /// Fresh each time, and bound to the contents.
    pub id: Id,
    /// The contents.
    pub sealed: Vec<u8>,
}

/// The key of some blocks, in the sealed record that names them. Unlike other keys, it serialises.
#[derive(Clone)]
pub struct StoredKey(pub Key);

/// The format of a record and of the segments that it names.
const FORMAT: u8 = 1;

/// The most bytes that postcard gives a length or another number.
pub(crate) const NUMBER_BOUND: usize = 10;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Manifest = 1,
    Batch = 2,
}

impl Kind {
    /// Seals `value`, padded to what `padded` makes of its encoded length.
    pub fn seal(
        self,
        sealer: &dyn Sealer,
        value: &impl Serialize,
        padded: impl FnOnce(usize) -> usize,
    ) -> Record {
        let plain = encode_padded(&(FORMAT, value), |len| 1 + padded(len - 1));
        let id = random();
        Record { id, sealed: sealer.seal(&self.context(id), &plain) }
    }

    pub fn open<T: DeserializeOwned>(
        self,
        sealer: &dyn Sealer,
        id: Id,
        sealed: &[u8],
    ) -> Result<T> {
        let plain = sealer.open(&self.context(id), sealed).map(Zeroizing::new);
        let plain = plain.ok_or(Error::Corrupt(match self {
            Self::Manifest => "the manifest fails authentication",
            Self::Batch => "a pending batch fails authentication",
        }))?;
        match plain.split_first() {
            Some((&FORMAT, body)) => decode(body),
            Some((&format, _)) => Err(Error::Version(format)),
            None => Err(MALFORMED),
        }
    }

    fn context(self, id: Id) -> Vec<u8> {
        [&[self as u8], &id[..]].concat()
    }
}

impl Serialize for StoredKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.0.expose().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for StoredKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let bytes = Zeroizing::new(Deserialize::deserialize(deserializer)?);
        Ok(Self(Key::from_bytes(&bytes)))
    }
}

pub(crate) fn append(bytes: Vec<u8>, value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, bytes).expect("plain data always encodes")
}

/// Decodes a value and ignores the padding after it.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|_| MALFORMED)
}
