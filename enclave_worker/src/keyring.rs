//! A keyring's keys, in the clear. They exist in this form nowhere else.

mod draft;
mod gate;
mod member;
mod record;
mod recovery;
mod sealer;
mod throttle;

use bsse_crypto::{Key, Purpose, Zeroizing};
use bsse_wire::{
    Access, Code, ColumnEntry, ColumnId, EpochId, Failure, Id, MemberInfo,
    channel::KeyringVersion,
    command::IndexShape,
    device::DeviceEntry,
    value::{Header, Scope, Value},
};

use self::record::{Entry, Policy, Record, Secrets};
pub use self::{
    draft::{Draft, Next},
    gate::{Channel, Gate},
    member::Identity,
    sealer::Records,
    throttle::Throttle,
};

/// The longest name of a keyring or member, in bytes.
const MAX_NAME_LEN: usize = 256;

/// Past this many epochs, only an owner starts another. Each transaction presents them all to the
/// worker, and none is ever dropped. Owners have no limit, so that they can always revoke.
const MAX_EPOCHS: usize = 10_000;

/// One version of a keyring, opened by one member.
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
    access: Access,
}

impl Keyring {
    /// Opens `bytes` with a member's private key.
    pub fn open_record(worker_key: &Key, bytes: &[u8], who: &Identity) -> Result<Self, Failure> {
        let Unlocked { record, secrets, access, .. } = unlock(worker_key, bytes, who)?;
        Ok(Self {
            record: bytes.to_vec(),
            id: record.head.id,
            name: record.head.name,
            root: secrets.root,
            epochs: secrets.epochs.into_iter().map(|key| (key.fingerprint(), key)).collect(),
            serial: record.head.serial,
            policy: record.head.policy,
            access,
        })
    }

    /// The next version of the keyring. It counts once the backend has stored and committed it.
    pub fn amend(
        &self,
        worker_key: &Key,
        who: &Identity,
        change: impl FnOnce(&mut Draft) -> Result<(), Failure>,
    ) -> Result<Next, Failure> {
        let Unlocked { record, roster, secrets, .. } = unlock(worker_key, &self.record, who)?;
        let mut draft = Draft::after(record, roster, secrets);
        change(&mut draft)?;
        if self.access < Access::Owner && draft.epochs() > self.epochs.len().max(MAX_EPOCHS) {
            let message = format!("the keyring has reached the limit of {MAX_EPOCHS} key epochs");
            return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message).hint(
                "Have an owner make the change. They can revoke a member and add them again.",
            ));
        }
        draft.seal(worker_key)
    }

    /// Refuses a member who has less access than `needed`.
    pub fn require(&self, needed: Access) -> Result<(), Failure> {
        if self.access >= needed {
            return Ok(());
        }
        let who = if needed == Access::Owner { "an owner" } else { "a writer or owner" };
        let message =
            format!("only {who} of the keyring may do this, not a {}", self.access.name());
        Err(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message)
            .hint("Log in as one. bsse_members() lists them."))
    }

    /// By name.
    pub fn members(&self, worker_key: &Key) -> Result<Vec<MemberInfo>, Failure> {
        let roster = Record::decode(&self.record)?.roster(worker_key)?;
        let mut members: Vec<_> = roster.iter().map(|entry| entry.member.info()).collect();
        members.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(members)
    }

    /// Where direct sessions can make indexes, the server's word on them is all there is.
    pub fn accepts_index(&self, shape: &IndexShape) -> bool {
        !self.is_sealed() || self.policy.indexes.contains(shape)
    }

    pub fn vaults(&self) -> &crate::vault::Register {
        &self.policy.vaults
    }

    pub fn is_sealed(&self) -> bool {
        self.policy.sealed
    }

    pub fn version(&self) -> KeyringVersion {
        KeyringVersion { id: self.id, serial: self.serial, epoch: self.newest_epoch().0 }
    }

    /// Refuses a record that is not `seen` or a later version of it.
    pub fn require_at_least(&self, seen: KeyringVersion) -> Result<(), Failure> {
        check_descent(seen, self.id, self.serial, self.epoch(seen.epoch).is_some())
    }

    /// The entry for the column that `id` names, whatever width of tag `id` has.
    pub fn column(&self, id: ColumnId) -> Option<&ColumnEntry> {
        self.policy.columns.iter().find(|entry| entry.id.stem() == id.stem())
    }

    pub fn devices(&self) -> &[DeviceEntry] {
        &self.policy.devices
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

    /// Oldest first.
    pub fn epoch_ids(&self) -> Vec<EpochId> {
        self.epochs.iter().map(|epoch| epoch.0).collect()
    }

    pub fn epoch(&self, id: EpochId) -> Option<&Key> {
        self.epochs.iter().rev().find(|epoch| epoch.0 == id).map(|epoch| &epoch.1)
    }

    /// Whether the keyring has both epochs, and `earlier` began first.
    pub fn precedes(&self, earlier: EpochId, later: EpochId) -> bool {
        let mut ids = self.epochs.iter().rev().map(|epoch| epoch.0);
        earlier != later && ids.any(|id| id == later) && ids.any(|id| id == earlier)
    }

    /// The key that seals new values of `scope`, and its epoch.
    pub fn sealing_key(&self, scope: &Scope) -> (EpochId, Key) {
        let (id, epoch) = self.newest_epoch();
        (id, value_key(epoch, scope))
    }

    /// Authenticates and decrypts a value.
    pub fn open(&self, value: &Value) -> Result<Zeroizing<Vec<u8>>, Failure> {
        value.open(&self.key_of(&value.header)?)
    }

    /// The key that a value with this header is sealed under.
    pub fn key_of(&self, header: &Header) -> Result<Key, Failure> {
        if header.keyring != self.id {
            return Err(Failure::other_keyring());
        }
        if let Scope::Device { id } = header.scope {
            return crate::device::value_key(self, id);
        }
        let epoch = self.epoch(header.epoch).ok_or_else(|| {
            Failure::corrupt("an encrypted value names a key epoch that its keyring lacks")
                .hint("Restore the table bsse.keyrings from a backup as new as the data.")
        })?;
        Ok(value_key(epoch, &header.scope))
    }
}

struct Unlocked {
    record: Record,
    roster: Vec<Entry>,
    secrets: Secrets,
    access: Access,
}

/// Fails as an ended session does if `who` is not, or no longer, in the keyring.
fn unlock(worker_key: &Key, bytes: &[u8], who: &Identity) -> Result<Unlocked, Failure> {
    let record = Record::decode(bytes)?;
    let roster = record.roster(worker_key)?;
    if record.head.id != who.keyring {
        return Err(Failure::corrupt("another keyring's record is stored in this one's place")
            .hint("Restore the table bsse.keyrings from a backup."));
    }
    let (pair, entry) = roster
        .iter()
        .find_map(|entry| Some((who.pair_for(&entry.member)?, entry)))
        .ok_or_else(Failure::session_ended)?;
    let (secrets, access) = (record.secrets(&pair, &entry.newest_epoch)?, entry.member.access);
    if who.by_certificate && secrets.revoked.contains(&who.name) {
        return Err(Failure::session_ended());
    }
    Ok(Unlocked { record, roster, secrets, access })
}

fn check_descent(
    seen: KeyringVersion,
    id: Id,
    serial: u64,
    has_epoch: bool,
) -> Result<(), Failure> {
    let fault = if id != seen.id {
        "the keyring is not the one that the client knows by its name"
    } else if serial < seen.serial {
        "the keyring is older than the client has seen it"
    } else if !has_epoch {
        "the keyring lacks a change that the client has seen"
    } else {
        return Ok(());
    };
    Err(Failure::corrupt(fault).hint(
        "If it was restored or made anew on purpose, run \"bsse trust --forget-keyring\" and log in again.",
    ))
}

fn value_key(epoch: &Key, scope: &Scope) -> Key {
    match scope {
        Scope::Session { salt } | Scope::Sealed { salt, .. } => {
            epoch.derive(Purpose::SessionValues, salt)
        }
        Scope::Column { id, .. } => epoch.derive(Purpose::ColumnValues, id),
        Scope::Device { .. } => unreachable!("only a device seals under its key, of no epoch"),
    }
}

fn check_name(what: &str, name: &str) -> Result<(), Failure> {
    if (1..=MAX_NAME_LEN).contains(&name.len()) {
        return Ok(());
    }
    let message = format!("the name of a {what} must have 1 to {MAX_NAME_LEN} bytes");
    Err(Failure::new(Code::INVALID_PARAMETER_VALUE, message))
}
