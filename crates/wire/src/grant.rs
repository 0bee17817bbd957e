//! How a sealed client gets its session's key for an epoch that began after its login.
//!
//! Results are always sealed under the newest epoch: under an older one, a server could have new
//! data printed for a revoked member to read. A client cannot stop in the middle of a result to ask
//! for a key, so the key comes with each value that needs it:
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | `0xB6`, which starts no value and no UTF-8 text |
//! | 1 | format version |
//! | 1 | 1 if the epoch is committed, on the server's word |
//! | 1 + n | n, and a [`Grant`] under a key of the session's channel |
//! | | the value |
//!
//! As text, that is spelt as a value is.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use bsse_crypto::{Forged, Key, Zeroizing};

use crate::{
    Failure, Secret,
    channel::{KeyringVersion, Keys, forged},
    value::{TEXT_PREFIX, Value},
};

/// The message of the notice that a backend sends a client which seals under an old epoch. Its
/// detail is the grant, as [text](to_text).
pub const NOTICE: &str = "the bsse keyring has a new key epoch";

const MAGIC: u8 = 0xb6;
const VERSION: u8 = 1;

/// The size of a grant's plaintext, whatever its serial.
const PADDED_LEN: usize = 72;

/// A session's key for one epoch.
#[derive(Clone)]
pub struct Grant {
    /// A version of the keyring whose newest epoch that is.
    pub version: KeyringVersion,
    /// The key.
    pub key: Key,
}

/// A value that comes with a sealed [`Grant`].
pub struct Granted {
    /// Whether the epoch can no longer be rolled back, so that the client may seal under it.
    pub is_committed: bool,
    /// What [`Grant::seal`] made.
    pub grant: Vec<u8>,
    /// A well-formed value.
    pub value: Vec<u8>,
}

impl Grant {
    /// For the client at the other end of the channel, and no one else.
    pub fn seal(&self, channel: &Keys) -> Vec<u8> {
        let mut plain = Zeroizing::new([0; PADDED_LEN]);
        postcard::to_slice(&(self.version, Secret::from(&self.key)), &mut plain[..])
            .expect("a grant fits");
        channel.grants().seal(&[VERSION], &plain[..])
    }

    /// Undoes [`Grant::seal`].
    pub fn open(channel: &Keys, sealed: &[u8]) -> Result<Self, Failure> {
        let plain = channel.grants().open(&[VERSION], sealed).map_err(forged)?;
        let (version, key): (_, Secret) = postcard::from_bytes(&plain).or(Err(forged(Forged)))?;
        Ok(Self { version, key: key.to_key().ok_or_else(|| forged(Forged))? })
    }
}

impl Granted {
    /// The binary form. [`to_text`](crate::value::to_text) makes text of it.
    pub fn encode(&self) -> Vec<u8> {
        let head = [MAGIC, VERSION, self.is_committed.into(), self.grant.len() as u8];
        [&head[..], &self.grant, &self.value].concat()
    }

    /// Reads either form. `None` for anything else, such as a value alone.
    pub fn parse(printed: &[u8]) -> Option<Self> {
        match printed.strip_prefix(TEXT_PREFIX.as_bytes()) {
            // Four digits are three bytes, and spare decoding the rest of a plain value.
            Some(text) if BASE64.decode(text.get(..4)?).ok()?.starts_with(&[MAGIC]) => {
                Self::decode(&BASE64.decode(text).ok()?)
            }
            _ => Self::decode(printed),
        }
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[MAGIC, VERSION, committed @ (0 | 1), len], rest) = bytes.split_first_chunk()? else {
            return None;
        };
        let (grant, value) = rest.split_at_checked(len.into())?;
        Value::parse(value).ok()?;
        Some(Self { is_committed: committed == 1, grant: grant.into(), value: value.into() })
    }
}

/// A sealed [`Grant`] alone, as text.
pub fn to_text(sealed: &[u8]) -> String {
    BASE64.encode(sealed)
}

/// Undoes [`to_text`].
pub fn from_text(text: &str) -> Result<Vec<u8>, Failure> {
    BASE64.decode(text).map_err(|_| forged(Forged))
}
