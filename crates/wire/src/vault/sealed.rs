//! A sealed client's request to a vault, and the reply.
//!
//! ```text
//! call    version (1 byte) ‖ number (8) ‖ XChaCha20-Poly1305 of a padded Call
//! reply   XChaCha20-Poly1305 of a padded Outcome
//! ```
//!
//! Each direction has a key that derives from the channel's. Both authenticate the number and the
//! vault's name, so a reply opens only as the answer to its own request.

use bsse_crypto::{Forged, Key, Purpose};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Profile, VaultShape};
use crate::{Checkpoint, Failure, channel::forged, encode_padded};

const VERSION: u8 = 1;

/// Room for all of a message but its JSON and the checkpoints that a client has seen.
const FRAME: usize = 128;

/// Room for one of those.
const CHECKPOINT: usize = 64;

#[derive(Serialize, Deserialize)]
pub struct Call {
    /// The vault's state must be, or descend from, each of these.
    pub seen: Vec<Checkpoint>,
    pub question: Question,
}

#[derive(Serialize, Deserialize)]
pub enum Question {
    /// Which profile the vault has, and so how to pad a request.
    Profile,
    /// A request that is padded for `profile`. Unless that is the vault's, nothing is done.
    Request { profile: Profile, json: String },
    /// Fails unless the vault is as creating it with this shape leaves it.
    IsNew(VaultShape),
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    /// The call asked for the profile, or was padded for another.
    Profile(Profile),
    /// The reply, or a refusal that the server must not learn of; and the state that it left.
    Answered(Result<String, Failure>, Checkpoint),
}

/// The keys for one session's calls to vaults.
pub struct Keys {
    calls: Key,
    replies: Key,
}

impl Keys {
    pub(crate) fn new(calls: &Key, replies: &Key) -> Self {
        let derive = |key: &Key| key.derive(Purpose::VaultMessages, &[]);
        Self { calls: derive(calls), replies: derive(replies) }
    }

    /// Seals a call as if its JSON had `room` bytes. The caller never uses a `number` twice.
    pub fn seal_call(&self, vault: &str, number: u64, call: &Call, room: usize) -> Vec<u8> {
        let sealed = seal(&self.calls, vault, number, call, room + CHECKPOINT * call.seen.len());
        [&[VERSION], &number.to_be_bytes()[..], &sealed].concat()
    }

    /// Also returns the call's number.
    pub fn open_call(&self, vault: &str, message: &[u8]) -> Result<(u64, Call), Failure> {
        let Some((&[VERSION, ref number @ ..], sealed)) = message.split_first_chunk::<9>() else {
            return Err(forged(Forged));
        };
        let number = u64::from_be_bytes(*number);
        Ok((number, open(&self.calls, vault, number, sealed)?))
    }

    pub fn seal_outcome(
        &self,
        vault: &str,
        number: u64,
        outcome: &Outcome,
        room: usize,
    ) -> Vec<u8> {
        seal(&self.replies, vault, number, outcome, room)
    }

    /// A reply that does not open is a wrong answer, and fails as damage does.
    pub fn open_outcome(
        &self,
        vault: &str,
        number: u64,
        sealed: &[u8],
    ) -> Result<Outcome, Failure> {
        open(&self.replies, vault, number, sealed).map_err(|forged| Failure {
            hint: forged.hint,
            ..Failure::corrupt("the vault's reply is not the worker's answer to this request")
        })
    }
}

fn seal(key: &Key, vault: &str, number: u64, message: &impl Serialize, room: usize) -> Vec<u8> {
    let padded = encode_padded(message, |len| len.max(FRAME + room));
    key.seal(&context(vault, number), &padded)
}

fn open<T: DeserializeOwned>(
    key: &Key,
    vault: &str,
    number: u64,
    sealed: &[u8],
) -> Result<T, Failure> {
    let padded = key.open(&context(vault, number), sealed).map_err(forged)?;
    postcard::from_bytes(&padded).map_err(|_| Failure::unexpected_message())
}

fn context(vault: &str, number: u64) -> Vec<u8> {
    [&number.to_be_bytes(), vault.as_bytes()].concat()
}
