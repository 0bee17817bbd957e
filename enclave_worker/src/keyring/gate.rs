//! The ways into a keyring: making it, a password, a certificate, the recovery key.

use std::cmp::Reverse;

use bsse_crypto::{Key, sha256, truncate};
use bsse_search::Budget;
use bsse_wire::{
    Access, CertificateProof, Code, Credentials, Failure, Secret, channel::KeyringVersion,
};

use super::{
    Draft, Identity, Keyring, Next, Throttle, check_name,
    member::Member,
    record::{Policy, Record},
    recovery,
};

/// What it takes to check a password, or to set one.
pub struct Gate<'a> {
    pub worker_key: &'a Key,
    pub budget: &'a Budget,
    pub throttle: &'a Throttle,
}

/// How a secret came to the worker.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    /// In the server's sight.
    Direct,
    Sealed,
}

impl Gate<'_> {
    /// Makes a keyring with one owner.
    pub fn create(&self, owner: &Credentials, channel: Channel) -> Result<Next, Failure> {
        check_name("keyring", &owner.keyring)?;
        let policy = Policy { sealed: channel == Channel::Sealed, ..Policy::default() };
        let mut draft = Draft::new(&owner.keyring, policy);
        draft.add_member(self, &owner.member, &owner.password, Access::Owner)?;
        draft.seal(self.worker_key)
    }

    /// Checks a password. An unknown keyring or member takes as long, and fails alike.
    pub fn log_in(
        &self,
        record: Option<&[u8]>,
        who: &Credentials,
        channel: Channel,
    ) -> Result<Identity, Failure> {
        let (keyring, roster) = match named(record, &who.keyring)? {
            Some(record) => {
                let roster = record.roster(self.worker_key)?;
                check_channel(&record, channel)?;
                (record.head.id, roster)
            }
            None => (truncate(sha256(&[who.keyring.as_bytes()])), Vec::new()),
        };
        let member = roster.iter().map(|entry| &entry.member).find(|it| it.is_named(&who.member));
        Member::unlock(member, self, keyring, &who.member, &who.password)
    }

    /// Checks a certificate. Its holder gets the most access that any trusted CA gives them.
    pub fn log_in_by_certificate(
        &self,
        bytes: Option<&[u8]>,
        keyring: &str,
        proof: &CertificateProof,
        challenge: &[u8],
    ) -> Result<Identity, Failure> {
        let refusal = || {
            Failure::new(Code::INVALID_PASSWORD, "wrong keyring or certificate").hint(
                "The certificate must be valid now, be fit for a TLS client, lead to a CA that the \
                 keyring trusts, and have one common name, which was never revoked.",
            )
        };
        let record = named(bytes, keyring)?.ok_or_else(refusal)?;
        let mut roster = record.roster(self.worker_key)?;
        roster.sort_by_key(|entry| Reverse(entry.member.access));
        let who = roster.iter().find_map(|it| it.member.admit(record.head.id, proof, challenge));
        let bytes = bytes.unwrap_or_default();
        who.filter(|who| Keyring::open_record(self.worker_key, bytes, who).is_ok())
            .ok_or_else(refusal)
    }

    /// Makes `owner` an owner, on the word of the recovery key. Other members stay, unless their
    /// keys are locked with a worker's key that is no longer there.
    pub fn recover(
        &self,
        record: Option<&[u8]>,
        recovery_key: &Secret,
        owner: &Credentials,
        channel: Channel,
        seen: &[KeyringVersion],
    ) -> Result<Next, Failure> {
        let refusal = || Failure::new(Code::INVALID_PASSWORD, "wrong keyring or recovery key");
        let record = named(record, &owner.keyring)?.ok_or_else(refusal)?;
        check_channel(&record, channel)?;
        let pair = recovery::parse(recovery_key).ok_or_else(refusal)?;
        let secrets = record.secrets(&pair, &record.head.recovery_epoch).map_err(|_| refusal())?;
        let has_epoch = |id| secrets.epochs.iter().any(|key| key.fingerprint() == id);
        for seen in seen {
            super::check_descent(*seen, record.head.id, record.head.serial, has_epoch(seen.epoch))?;
        }
        let is_readable = record.is_locked_with(self.worker_key);
        let roster = if is_readable { record.roster(self.worker_key)? } else { Vec::new() };
        let mut draft = Draft::after(record, roster, secrets);
        draft.set_password(self, &owner.member, &owner.password, Access::Owner)?;
        draft.seal(self.worker_key)
    }
}

fn named(record: Option<&[u8]>, name: &str) -> Result<Option<Record>, Failure> {
    Ok(record.map(Record::decode).transpose()?.filter(|record| record.head.name == name))
}

/// This comes before the secret is looked at, so that the answer is the same for any.
fn check_channel(record: &Record, channel: Channel) -> Result<(), Failure> {
    if !record.head.policy.sealed || channel == Channel::Sealed {
        return Ok(());
    }
    let message = "the keyring was created sealed, and refuses direct logins";
    Err(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message).hint(
        "Use bsse proxy or the client library. The server has now seen that password or recovery \
         key: replace it.",
    ))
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
        let (other_key, throttle) = (Key::random(), Throttle::default());
        let gate = |worker_key| Gate { worker_key, budget: engine.budget(), throttle: &throttle };
        let create = || gate(&worker_key).create(&ana("right"), Channel::Direct).unwrap().record;
        let record = create();
        let attempt =
            |key, password| gate(key).log_in(Some(&record), &ana(password), Channel::Direct);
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

        let failure = Keyring::open_record(&worker_key, &create(), &who).err().unwrap();
        assert_eq!(failure.code, Code::DATA_CORRUPTED);
    }

    #[test]
    fn past_the_limit_only_an_owner_starts_an_epoch() {
        let (worker_key, engine) = (&Key::random(), Engine::new(128 << 20));
        let gate = Gate { worker_key, budget: engine.budget(), throttle: &Throttle::default() };
        let record = gate.create(&ana("right"), Channel::Direct).unwrap().record;
        let who = gate.log_in(Some(&record), &ana("right"), Channel::Direct).ok().unwrap();
        let start = |record: &[u8], access, epochs| {
            let keyring = Keyring::open_record(worker_key, record, &who).ok().unwrap();
            let next = Keyring { access, ..keyring }.amend(worker_key, &who, |draft| {
                (0..epochs).for_each(|_| draft.start_epoch());
                Ok(())
            });
            next.map(|next| next.record)
        };
        let full = start(&record, Access::Reader, super::super::MAX_EPOCHS - 1).unwrap();
        let refusal = start(&full, Access::Writer, 1).unwrap_err();
        assert_eq!(refusal.code, Code::PROGRAM_LIMIT_EXCEEDED);
        assert!(refusal.message.contains("10000 key epochs"));
        let beyond = start(&full, Access::Owner, 1).unwrap();
        assert!(start(&beyond, Access::Writer, 0).is_ok());
    }
}
