//! A keyring's keys, in the clear. They exist in this form nowhere else.

mod member;
mod record;

use bsse_crypto::{Key, KeyPair, Purpose, Zeroizing};
use bsse_search::Budget;
use bsse_wire::{
    Code, ColumnEntry, ColumnId, Credentials, EpochId, Failure, Id, Secret,
    channel::KeyringVersion,
    command::IndexShape,
    value::{Scope, Value},
};

pub use self::member::Identity;
use self::{
    member::{Access, Member},
    record::{Policy, Record, Secrets},
};

/// The longest name of a keyring or member, in bytes.
const MAX_NAME_LEN: usize = 256;

/// One version of a keyring, opened.
pub struct Keyring {
    record: Vec<u8>,
    id: Id,
    name: String,
    serial: u64,
    /// Never changes. Tags and the order of words derive from it, as they outlive epochs.
    root: Key,
    /// Oldest first; never empty.
    epochs: Vec<(EpochId, Key)>,
    policy: Policy,
}

/// How a password came to the worker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    /// In the server's sight.
    Direct,
    Sealed,
}

/// A new keyring, for the backend to store.
pub struct Created {
    pub version: KeyringVersion,
    pub record: Vec<u8>,
    pub recovery_key: Secret,
}

/// Makes a keyring with one owner.
pub fn create(
    worker_key: &Key,
    owner: &Credentials,
    channel: Channel,
    budget: &Budget,
) -> Result<Created, Failure> {
    check_name("keyring", &owner.keyring)?;
    check_name("member", &owner.member)?;
    let recovery = KeyPair::random();
    let secrets =
        Secrets { root: Key::random(), epochs: vec![Key::random()], recovery: recovery.public() };
    let id = secrets.keyring_id();
    let member = Member::new(worker_key, id, owner, Access::Owner, budget)?;
    let policy = Policy { sealed: channel == Channel::Sealed, ..Policy::default() };
    let record = Record::seal(worker_key, &owner.keyring, 1, &secrets, vec![member], policy)?;
    let digits = Zeroizing::new(hex::encode(recovery.secret().expose()));
    let recovery_key = Secret::new(["bsse-recovery-1-", &digits].concat());
    let version = KeyringVersion { id, serial: record.head.serial };
    Ok(Created { version, record: record.encode(), recovery_key })
}

/// Checks a password. An unknown keyring or member takes as long, and fails alike.
pub fn log_in(
    worker_key: &Key,
    record: Option<&[u8]>,
    credentials: &Credentials,
    channel: Channel,
    budget: &Budget,
) -> Result<Identity, Failure> {
    let record = record.map(Record::decode).transpose()?;
    let Some(record) = record.filter(|record| record.head.name == credentials.keyring) else {
        return Err(member::refuse_slowly(credentials, budget));
    };
    let roster = record.roster(worker_key)?;
    // Before the password is looked at, so that the answer is the same for any.
    if record.head.policy.sealed && channel == Channel::Direct {
        let message = "the keyring was created sealed, and refuses direct logins";
        return Err(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message).hint(
            "Log in through bsse proxy or the client library. The server has now seen that password.",
        ));
    }
    match roster.iter().find(|entry| entry.member.name == credentials.member) {
        Some(entry) => entry.member.unlock(worker_key, record.head.id, credentials, budget),
        None => Err(member::refuse_slowly(credentials, budget)),
    }
}

impl Keyring {
    /// Opens `bytes` with a member's private key.
    pub fn open_record(worker_key: &Key, bytes: &[u8], who: &Identity) -> Result<Self, Failure> {
        let (record, _, secrets) = unlock(worker_key, bytes, who)?;
        Ok(Self {
            record: bytes.to_vec(),
            id: record.head.id,
            name: record.head.name,
            root: secrets.root,
            epochs: secrets.epochs.into_iter().map(|key| (key.fingerprint(), key)).collect(),
            serial: record.head.serial,
            policy: record.head.policy,
        })
    }

    /// The next version of the record, with its columns changed.
    pub fn with_columns(
        &self,
        worker_key: &Key,
        who: &Identity,
        change: impl FnOnce(&mut Vec<ColumnEntry>),
    ) -> Result<Vec<u8>, Failure> {
        self.with_policy(worker_key, who, |policy| change(&mut policy.columns))
    }

    /// The next version of the record, which accepts search indexes of this shape.
    pub fn with_index(
        &self,
        worker_key: &Key,
        who: &Identity,
        shape: IndexShape,
    ) -> Result<Vec<u8>, Failure> {
        self.with_policy(worker_key, who, |policy| policy.indexes.push(shape))
    }

    /// Where direct sessions can make indexes, the server's word on them is all there is.
    pub fn accepts_index(&self, shape: &IndexShape) -> bool {
        !self.is_sealed() || self.policy.indexes.contains(shape)
    }

    pub fn is_sealed(&self) -> bool {
        self.policy.sealed
    }

    pub fn version(&self) -> KeyringVersion {
        KeyringVersion { id: self.id, serial: self.serial }
    }

    /// Refuses a record that is not `seen` or a later version of it.
    pub fn require_at_least(&self, seen: KeyringVersion) -> Result<(), Failure> {
        let fault = match self.version() {
            now if now.id != seen.id => {
                "the keyring is not the one that the client knows by its name"
            }
            now if now.serial < seen.serial => "the keyring is older than the client has seen it",
            _ => return Ok(()),
        };
        Err(Failure::corrupt(fault).hint(
            "If it was restored or made anew on purpose, remove it from the client's trust file and \
             log in again.",
        ))
    }

    /// The entry for the column that `id` names, whatever width of tag `id` has.
    pub fn column(&self, id: ColumnId) -> Option<&ColumnEntry> {
        self.policy.columns.iter().find(|entry| entry.id.stem() == id.stem())
    }

    pub fn record(&self) -> &[u8] {
        &self.record
    }

    pub fn id(&self) -> Id {
        self.id
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// A key that stays the same from epoch to epoch.
    pub fn lasting_key(&self, purpose: Purpose, context: &[u8]) -> Key {
        self.root.derive(purpose, context)
    }

    /// The epoch that new data is sealed under.
    pub fn newest_epoch(&self) -> (EpochId, &Key) {
        let (id, key) = self.epochs.last().expect("a keyring has an epoch");
        (*id, key)
    }

    pub fn epoch(&self, id: EpochId) -> Option<&Key> {
        self.epochs.iter().rev().find(|epoch| epoch.0 == id).map(|epoch| &epoch.1)
    }

    /// The key that seals new values of `scope`, and its epoch.
    pub fn sealing_key(&self, scope: &Scope) -> (EpochId, Key) {
        let (id, epoch) = self.newest_epoch();
        (id, value_key(epoch, scope))
    }

    /// Authenticates and decrypts a value.
    pub fn open(&self, value: &Value) -> Result<Zeroizing<Vec<u8>>, Failure> {
        let header = &value.header;
        if header.keyring != self.id {
            return Err(Failure::other_keyring());
        }
        let epoch = self.epoch(header.epoch).ok_or_else(|| {
            Failure::corrupt("an encrypted value names a key epoch that its keyring lacks")
                .hint("Restore the table bsse.keyrings from a backup as new as the data.")
        })?;
        value.open(&value_key(epoch, &header.scope))
    }

    fn with_policy(
        &self,
        worker_key: &Key,
        who: &Identity,
        change: impl FnOnce(&mut Policy),
    ) -> Result<Vec<u8>, Failure> {
        let (Record { mut head, .. }, members, secrets) = unlock(worker_key, &self.record, who)?;
        change(&mut head.policy);
        Record::seal(worker_key, &head.name, head.serial + 1, &secrets, members, head.policy)
            .map(|record| record.encode())
    }
}

fn unlock(
    worker_key: &Key,
    bytes: &[u8],
    who: &Identity,
) -> Result<(Record, Vec<Member>, Secrets), Failure> {
    let record = Record::decode(bytes)?;
    let roster = record.roster(worker_key)?;
    let entry = roster
        .iter()
        .find(|entry| record.head.id == who.keyring && entry.member.is(who))
        .ok_or_else(Failure::session_ended)?;
    let secrets = record.secrets(&who.pair, &entry.newest_epoch)?;
    Ok((record, roster.into_iter().map(|entry| entry.member).collect(), secrets))
}

fn value_key(epoch: &Key, scope: &Scope) -> Key {
    match scope {
        Scope::Session { salt } | Scope::Sealed { salt, .. } => {
            epoch.derive(Purpose::SessionValues, salt)
        }
        Scope::Column { id, .. } => epoch.derive(Purpose::ColumnValues, id),
    }
}

fn check_name(what: &str, name: &str) -> Result<(), Failure> {
    if (1..=MAX_NAME_LEN).contains(&name.len()) {
        return Ok(());
    }
    let message = format!("the name of a {what} must have 1 to {MAX_NAME_LEN} bytes");
    Err(Failure::new(Code::INVALID_PARAMETER_VALUE, message))
}

#[cfg(test)]
mod tests {
    use bsse_search::Engine;

    use super::*;

    fn ana(password: &str) -> Credentials {
        let password = Secret::new(password);
        Credentials { keyring: "acme".into(), member: "ana".into(), password }
    }

    #[test]
    fn a_record_opens_only_whole_and_with_both_password_and_worker_key() {
        let (worker_key, engine) = (Key::random(), Engine::new(128 << 20));
        let record =
            create(&worker_key, &ana("right"), Channel::Direct, engine.budget()).unwrap().record;
        let attempt = |key, password| {
            log_in(key, Some(&record), &ana(password), Channel::Direct, engine.budget())
        };
        let other_key = Key::random();
        assert_eq!(attempt(&worker_key, "wrong").err().unwrap().code, Code::INVALID_PASSWORD);
        assert_eq!(attempt(&other_key, "right").err().unwrap().code, Code::CONFIG_FILE_ERROR);

        let who = attempt(&worker_key, "right").ok().unwrap();
        assert_eq!(Keyring::open_record(&worker_key, &record, &who).ok().unwrap().name(), "acme");
        for at in 0..record.len() {
            let mut changed = record.clone();
            changed[at] ^= 1;
            for damaged in [&changed[..], &record[..at]] {
                let failure = Keyring::open_record(&worker_key, damaged, &who).err().unwrap();
                assert_eq!(failure.code, Code::DATA_CORRUPTED, "byte {at}");
            }
        }

        let namesake =
            create(&worker_key, &ana("right"), Channel::Direct, engine.budget()).unwrap().record;
        let failure = Keyring::open_record(&worker_key, &namesake, &who).err().unwrap();
        assert_eq!(failure, Failure::session_ended());
    }
}
