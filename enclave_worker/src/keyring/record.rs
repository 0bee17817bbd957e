//! A keyring as PostgreSQL stores it: format version ‖ postcard of [`Record`] ‖ checksum.
//!
//! ```text
//! password + worker's key ──► member's private key ──┐
//!                                                    ├──► newest epoch ──► root, older epochs
//!                                     recovery key ──┘
//! ```
//!
//! Anyone can wrap a key of their own to a public key, so no public key is stored in the clear,
//! and the roster's seal, which only the worker can make, covers the whole record.

use bsse_crypto::{Key, KeyPair, PublicKey, Purpose, Zeroizing, sha256};
use bsse_wire::{
    Bytes, Code, ColumnEntry, Failure, Id, Secret, command::IndexShape, device::DeviceEntry,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::member::Member;

const VERSION: u8 = 1;

/// Tells a damaged record from one that is under another worker's key.
const CHECKSUM_LEN: usize = 4;

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub head: Head,
    /// [`Secrets`], sealed under the newest epoch.
    secrets: Bytes,
    /// A list of [`Entry`], sealed under the worker's key.
    roster: Bytes,
}

/// The part that is in the clear.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub id: Id,
    pub name: String,
    /// Counts the changes to the keyring.
    pub serial: u64,
    pub policy: Policy,
    /// The fingerprint of the worker's key.
    worker: [u8; 8],
    /// The newest epoch, wrapped to the recovery key.
    pub recovery_epoch: Bytes,
}

/// What the keyring's members have decided.
#[derive(Default, Serialize, Deserialize)]
pub struct Policy {
    /// It was created over a sealed channel, and refuses direct logins for good.
    pub sealed: bool,
    /// The columns for which the keyring has made a blind index or set a policy.
    pub columns: Vec<ColumnEntry>,
    /// If it is sealed, the search indexes that its clients have asked for.
    pub indexes: Vec<IndexShape>,
    /// The device keys that have not been dropped.
    pub devices: Vec<DeviceEntry>,
    pub vaults: crate::vault::Register,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub member: Member,
    /// The newest epoch, wrapped to this member.
    pub newest_epoch: Bytes,
}

pub struct Secrets {
    pub root: Key,
    /// Oldest first; never empty.
    pub epochs: Vec<Key>,
    pub recovery: PublicKey,
    /// The names that no certificate logs in under. Unlike the roster, they outlive the worker's key.
    pub revoked: Vec<String>,
}

type StoredSecrets = (Secret, Vec<Secret>, Bytes, Vec<String>);

impl Record {
    pub fn seal(
        worker_key: &Key,
        name: &str,
        serial: u64,
        secrets: &Secrets,
        members: Vec<Member>,
        policy: Policy,
    ) -> Result<Self, Failure> {
        let id = secrets.keyring_id();
        let newest = secrets.epochs.last().ok_or_else(damaged)?;
        let wrap_to = |public: Option<PublicKey>| {
            public.and_then(|key| key.wrap(newest, &id).ok()).map(Bytes::from).ok_or_else(damaged)
        };
        let head = Head {
            id,
            name: name.to_owned(),
            serial,
            policy,
            worker: worker_key.fingerprint(),
            recovery_epoch: wrap_to(Some(secrets.recovery))?,
        };
        let roster = members
            .into_iter()
            .map(|member| Ok(Entry { newest_epoch: wrap_to(member.public())?, member }))
            .collect::<Result<Vec<_>, Failure>>()?;
        let secrets = secrets_key(newest, id).seal(&encode(&head), &encode(&secrets.stored()));
        let secrets = Bytes::from(secrets);
        let roster = roster_key(worker_key, id).seal(&encode(&(&head, &secrets)), &encode(&roster));
        Ok(Self { head, secrets, roster: roster.into() })
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = encode(&(VERSION, self));
        [&body[..], &sha256(&[&body])[..CHECKSUM_LEN]].concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Failure> {
        let (body, checksum) = bytes.split_last_chunk::<CHECKSUM_LEN>().ok_or_else(damaged)?;
        match body {
            _ if !sha256(&[body]).starts_with(checksum) => Err(damaged()),
            [VERSION, record @ ..] => decode(record),
            _ => Err(Failure::new(Code::FEATURE_NOT_SUPPORTED, "the keyring has a newer format")
                .hint("Upgrade bsse-worker.")),
        }
    }

    pub fn is_locked_with(&self, worker_key: &Key) -> bool {
        self.head.worker == worker_key.fingerprint()
    }

    /// Authenticates the whole record, and returns its members.
    pub fn roster(&self, worker_key: &Key) -> Result<Vec<Entry>, Failure> {
        if !self.is_locked_with(worker_key) {
            let message = "the keyring is locked with another worker key than this worker's";
            return Err(Failure::new(Code::CONFIG_FILE_ERROR, message).hint(
                "Start bsse-worker with its old key. If that is lost, call bsse_recover().",
            ));
        }
        let covered = encode(&(&self.head, &self.secrets));
        let roster = roster_key(worker_key, self.head.id).open(&covered, &self.roster);
        decode(&roster.map_err(|_| damaged())?)
    }

    /// Opens the keys, given the newest epoch as it was wrapped to `pair`.
    pub fn secrets(&self, pair: &KeyPair, newest_epoch: &[u8]) -> Result<Secrets, Failure> {
        let id = self.head.id;
        let stored = pair
            .unwrap(newest_epoch, &id)
            .and_then(|newest| secrets_key(&newest, id).open(&encode(&self.head), &self.secrets))
            .map_err(|_| damaged())?;
        Secrets::from_stored(decode(&stored)?)
            .filter(|secrets| secrets.keyring_id() == id && !secrets.epochs.is_empty())
            .ok_or_else(damaged)
    }
}

impl Secrets {
    /// The root key's fingerprint, so that no other keyring can take this one's id.
    pub fn keyring_id(&self) -> Id {
        self.root.fingerprint()
    }

    fn stored(&self) -> StoredSecrets {
        let epochs = self.epochs.iter().map(Secret::from).collect();
        ((&self.root).into(), epochs, self.recovery.0.to_vec().into(), self.revoked.clone())
    }

    fn from_stored((root, epochs, recovery, revoked): StoredSecrets) -> Option<Self> {
        Some(Self {
            root: root.to_key()?,
            epochs: epochs.iter().map(Secret::to_key).collect::<Option<_>>()?,
            recovery: PublicKey(recovery[..].try_into().ok()?),
            revoked,
        })
    }
}

fn roster_key(worker_key: &Key, keyring: Id) -> Key {
    worker_key.derive(Purpose::Roster, &keyring)
}

fn secrets_key(newest_epoch: &Key, keyring: Id) -> Key {
    newest_epoch.derive(Purpose::KeyringSecrets, &keyring)
}

fn encode(value: &impl Serialize) -> Zeroizing<Vec<u8>> {
    bsse_wire::encode_padded(value, |len| len)
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    match postcard::take_from_bytes(bytes) {
        Ok((value, [])) => Ok(value),
        _ => Err(damaged()),
    }
}

fn damaged() -> Failure {
    Failure::corrupt("the keyring's record fails authentication")
        .hint("Restore the table bsse.keyrings from a backup.")
}
