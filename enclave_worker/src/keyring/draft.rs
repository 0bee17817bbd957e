//! The next version of a keyring, while it is being made.
//!
//! Whatever takes something away starts an epoch. Those who lose by it cannot open what is written
//! next, and a client that has pinned the epoch refuses every record that lacks the change.

use bsse_crypto::{Authority, Key, KeyPair};
use bsse_wire::{Access, Amendment, Code, Failure, Secret, channel::KeyringVersion};

use super::{
    Gate, Identity, check_name,
    member::Member,
    record::{Entry, Policy, Record, Secrets},
    recovery,
};

/// The most members and CAs of a keyring. Each transaction presents them all to the worker.
const MAX_MEMBERS: usize = 1000;

/// The longest certificate of a CA, in bytes of PEM.
const MAX_CA_LEN: usize = 8 << 10;

pub struct Draft {
    pub policy: Policy,
    name: String,
    serial: u64,
    secrets: Secrets,
    members: Vec<Member>,
    recovery_key: Option<Secret>,
    ousted: Ousted,
}

/// A version of a keyring, for the backend to store.
pub struct Next {
    pub version: KeyringVersion,
    pub record: Vec<u8>,
    /// If it has a new one.
    pub recovery_key: Option<Secret>,
    pub ousted: Ousted,
}

/// Those whom a change puts out.
#[derive(Default)]
pub struct Ousted {
    member: Option<Member>,
    name: Option<String>,
}

impl Draft {
    pub(super) fn new(name: &str, policy: Policy) -> Self {
        let (recovery, recovery_key) = recovery::generate();
        let (root, epochs) = (Key::random(), vec![Key::random()]);
        Self {
            policy,
            name: name.to_owned(),
            serial: 1,
            secrets: Secrets { root, epochs, recovery, revoked: Vec::new() },
            members: Vec::new(),
            recovery_key: Some(recovery_key),
            ousted: Ousted::default(),
        }
    }

    pub(super) fn after(record: Record, roster: Vec<Entry>, secrets: Secrets) -> Self {
        Self {
            policy: record.head.policy,
            name: record.head.name,
            serial: record.head.serial + 1,
            secrets,
            members: roster.into_iter().map(|entry| entry.member).collect(),
            recovery_key: None,
            ousted: Ousted::default(),
        }
    }

    /// Makes the change that `who` asks for. The caller has checked their access.
    pub fn apply(
        &mut self,
        gate: &Gate,
        who: &Identity,
        change: &Amendment,
    ) -> Result<(), Failure> {
        match change {
            Amendment::AddMember { member, password, access } => {
                self.add_member(gate, member, password, *access)
            }
            Amendment::RevokeMember { member } => self.revoke(who, member),
            Amendment::TrustCa { pem, access } => self.trust(&authority(pem)?, *access),
            Amendment::DistrustCa { pem } => self.distrust(who, &authority(pem)?),
            Amendment::ChangePassword { old, new } => self.change_password(gate, who, old, new),
            Amendment::RotateKeys => {
                self.start_epoch();
                Ok(())
            }
        }
    }

    pub fn start_epoch(&mut self) {
        self.secrets.epochs.push(Key::random());
    }

    pub(super) fn epochs(&self) -> usize {
        self.secrets.epochs.len()
    }

    pub(super) fn add_member(
        &mut self,
        gate: &Gate,
        name: &str,
        password: &Secret,
        access: Access,
    ) -> Result<(), Failure> {
        if self.members.iter().any(|member| member.is_named(name)) {
            let message = "the keyring already has a member of that name";
            return Err(Failure::new(Code::DUPLICATE_OBJECT, message)
                .hint("To change their access or password, revoke them and add them again."));
        }
        self.require_room()?;
        let keyring = self.secrets.keyring_id();
        self.members.push(Member::with_password(gate, keyring, name, password, access)?.0);
        Ok(())
    }

    /// Adds or replaces a member. They get a new pair, since older records wrap the old one under
    /// the old password.
    pub(super) fn set_password(
        &mut self,
        gate: &Gate,
        name: &str,
        password: &Secret,
        access: Access,
    ) -> Result<KeyPair, Failure> {
        let keyring = self.secrets.keyring_id();
        let (member, pair) = Member::with_password(gate, keyring, name, password, access)?;
        self.remove(|member| member.is_named(name));
        self.members.push(member);
        Ok(pair)
    }

    pub(super) fn seal(self, worker_key: &Key) -> Result<Next, Failure> {
        let Self { policy, name, serial, secrets, members, recovery_key, ousted } = self;
        let record = Record::seal(worker_key, &name, serial, &secrets, members, policy)?;
        let epoch = secrets.epochs.last().expect("the record was sealed under it").fingerprint();
        let version = KeyringVersion { id: record.head.id, serial, epoch };
        Ok(Next { version, record: record.encode(), recovery_key, ousted })
    }

    fn change_password(
        &mut self,
        gate: &Gate,
        who: &Identity,
        old: &Secret,
        new: &Secret,
    ) -> Result<(), Failure> {
        let member = self.members.iter().find(|member| member.is_named(&who.name));
        let member = member.filter(|_| !who.by_certificate).ok_or_else(|| {
            refusal("a member who logged in with a certificate has no password to change")
        })?;
        Member::unlock(Some(member), gate, who.keyring, &who.name, old)?;
        who.learn(self.set_password(gate, &who.name, new, member.access)?);
        Ok(())
    }

    /// A login writes nothing, so the keyring does not know who holds a certificate. While it trusts
    /// a CA, any name can be revoked.
    fn revoke(&mut self, who: &Identity, name: &str) -> Result<(), Failure> {
        check_name("member", name)?;
        let is_new = !self.secrets.revoked.iter().any(|revoked| revoked == name);
        let may_be = |member: &&Member| member.is_named(name) || member.is_ca() && is_new;
        let access = self.members.iter().filter(may_be).map(|member| member.access).max();
        let access = access.ok_or_else(|| {
            Failure::new(Code::UNDEFINED_OBJECT, "the keyring has no member of that name")
                .hint("bsse_members() lists them.")
        })?;
        self.remove(|member| member.is_named(name));
        if !self.members.iter().any(|member| member.access == Access::Owner && !member.is_ca()) {
            return Err(refusal("the keyring's last owner cannot be revoked")
                .hint("Add another owner with a password first, and have them do it."));
        }
        if who.name == name {
            return Err(own_removal());
        }
        self.secrets.revoked.extend(is_new.then(|| name.to_owned()));
        self.ousted.name = Some(name.to_owned());
        self.replace_recovery_key_known_to(access);
        Ok(())
    }

    fn trust(&mut self, ca: &Authority, access: Access) -> Result<(), Failure> {
        if self.members.iter().any(|member| member.stands_for(ca)) {
            return Err(Failure::new(Code::DUPLICATE_OBJECT, "the keyring already trusts that CA")
                .hint("To change its access, distrust it and trust it again."));
        }
        self.require_room()?;
        self.members.push(Member::for_ca(ca, access));
        Ok(())
    }

    fn distrust(&mut self, who: &Identity, ca: &Authority) -> Result<(), Failure> {
        let member = self.remove(|member| member.stands_for(ca)).ok_or_else(|| {
            Failure::new(Code::UNDEFINED_OBJECT, "the keyring does not trust that CA")
                .hint("Give the certificate that bsse_trust_ca() was given.")
        })?;
        if who.pair_for(member).is_some() {
            return Err(own_removal());
        }
        let access = member.access;
        self.replace_recovery_key_known_to(access);
        Ok(())
    }

    /// Starts an epoch, without the member who `fits` if there is one.
    fn remove(&mut self, fits: impl Fn(&Member) -> bool) -> Option<&Member> {
        self.start_epoch();
        self.ousted.member = self.members.iter().position(fits).map(|at| self.members.remove(at));
        self.ousted.member.as_ref()
    }

    fn replace_recovery_key_known_to(&mut self, access: Access) {
        if access == Access::Owner {
            let (public, key) = recovery::generate();
            (self.secrets.recovery, self.recovery_key) = (public, Some(key));
        }
    }

    fn require_room(&self) -> Result<(), Failure> {
        if self.members.len() < MAX_MEMBERS {
            return Ok(());
        }
        let message = format!("the keyring has reached the limit of {MAX_MEMBERS} members");
        Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
            .hint("A trusted CA counts as one, however many hold its certificates."))
    }
}

impl Ousted {
    pub fn includes(&self, who: &Identity) -> bool {
        self.name.as_ref() == Some(&who.name)
            || self.member.as_ref().is_some_and(|member| who.pair_for(member).is_some())
    }
}

fn authority(pem: &str) -> Result<Authority, Failure> {
    if pem.len() > MAX_CA_LEN {
        let message = format!("the CA's certificate exceeds the limit of {} kB", MAX_CA_LEN >> 10);
        return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message));
    }
    Authority::from_pem(pem.as_bytes()).ok_or_else(|| {
        Failure::new(Code::INVALID_PARAMETER_VALUE, "ca_pem is not the certificate of one CA")
            .hint("Give one certificate in PEM, whose basic constraints say CA:TRUE.")
    })
}

/// The new recovery key would go to the one person who must not have it.
fn own_removal() -> Failure {
    refusal("an owner cannot remove themselves from a keyring").hint("Have another owner do it.")
}

fn refusal(message: &str) -> Failure {
    Failure::new(Code::INSUFFICIENT_PRIVILEGE, message)
}
