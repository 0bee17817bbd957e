//! A member is a key pair. Its private half is wrapped under a password and the worker's key or,
//! if the member stands for all who hold a CA's certificates, under the worker's key alone.

use bsse_crypto::{Authority, Key, KeyPair, PasswordCost, PublicKey, Purpose, random};
use bsse_wire::{Access, Bytes, CertificateProof, Code, Failure, Id, MemberInfo, Secret};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{Gate, check_name};

/// How many changes of its password a session can have rolled back, and go on.
const MAX_PAIRS: usize = 16;

/// A member as the keyring's roster holds them.
#[derive(Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub access: Access,
    public: Bytes,
    lock: Lock,
}

#[derive(Serialize, Deserialize)]
enum Lock {
    Password { salt: [u8; 16], passes: u32, memory: u64, wrapped_secret: Bytes },
    Ca { certificate: Bytes, secret: Secret },
}

/// Someone who has proved their password or certificate.
#[cfg_attr(test, derive(Default))]
pub struct Identity {
    pub keyring: Id,
    pub name: String,
    pub by_certificate: bool,
    /// Newest first. A new password comes with a new pair, and may yet be rolled back.
    pairs: Mutex<Vec<KeyPair>>,
}

impl Member {
    /// Also returns the member's new pair.
    pub fn with_password(
        gate: &Gate,
        keyring: Id,
        name: &str,
        password: &Secret,
        access: Access,
    ) -> Result<(Self, KeyPair), Failure> {
        check_name("member", name)?;
        if password.0.is_empty() {
            return Err(Failure::new(Code::INVALID_PARAMETER_VALUE, "the password is empty"));
        }
        let (pair, salt, cost) = (KeyPair::random(), random(), PasswordCost::DEFAULT);
        let wrapper = wrapping_key(gate, keyring, password, &salt, cost)?;
        let lock = Lock::Password {
            salt,
            passes: cost.passes,
            memory: cost.memory as u64,
            wrapped_secret: wrapper.seal(&pair.public().0, pair.secret().expose()).into(),
        };
        Ok((
            Self { name: name.into(), access, public: pair.public().0.to_vec().into(), lock },
            pair,
        ))
    }

    pub fn for_ca(ca: &Authority, access: Access) -> Self {
        let (pair, name) = (KeyPair::random(), ca.name().unwrap_or_default());
        let lock = Lock::Ca { certificate: ca.to_der().into(), secret: pair.secret().into() };
        Self { name, access, public: pair.public().0.to_vec().into(), lock }
    }

    /// Checks a password at the throttle's pace. With no member, it takes as long and fails alike.
    pub fn unlock(
        member: Option<&Self>,
        gate: &Gate,
        keyring: Id,
        name: &str,
        password: &Secret,
    ) -> Result<Identity, Failure> {
        gate.throttle.attempt(keyring, name, || {
            let Some(Self {
                public,
                lock: Lock::Password { salt, passes, memory, wrapped_secret },
                ..
            }) = member
            else {
                wrapping_key(gate, keyring, password, &[0; 16], PasswordCost::DEFAULT)?;
                return Err(wrong_password());
            };
            // The roster is authenticated, so the cost is one that a worker chose.
            let cost = PasswordCost { passes: *passes, memory: *memory as usize };
            let wrapper = wrapping_key(gate, keyring, password, salt, cost)?;
            let pair = wrapper.open(public, wrapped_secret).ok().and_then(|key| pair_of(&key));
            let pairs = Mutex::new(vec![pair.ok_or_else(wrong_password)?]);
            Ok(Identity { keyring, name: name.into(), by_certificate: false, pairs })
        })
    }

    /// Whoever signed `challenge`, if this is a CA that vouches for them.
    pub fn admit(
        &self,
        keyring: Id,
        proof: &CertificateProof,
        challenge: &[u8],
    ) -> Option<Identity> {
        let Lock::Ca { certificate, secret } = &self.lock else { return None };
        let ca = Authority::from_der(certificate).ok()?;
        let name = ca.admit(&proof.chain, challenge, &proof.signature).ok()?;
        // A name that is too long to be revoked admits nobody.
        check_name("member", &name).ok()?;
        let pairs = Mutex::new(vec![pair_of(&secret.0)?]);
        Some(Identity { keyring, name, by_certificate: true, pairs })
    }

    pub fn is_named(&self, name: &str) -> bool {
        !self.is_ca() && self.name == name
    }

    pub fn is_ca(&self) -> bool {
        matches!(self.lock, Lock::Ca { .. })
    }

    pub fn stands_for(&self, ca: &Authority) -> bool {
        matches!(&self.lock, Lock::Ca { certificate, .. } if certificate[..] == ca.to_der())
    }

    pub fn public(&self) -> Option<PublicKey> {
        self.public[..].try_into().ok().map(PublicKey)
    }

    pub fn info(&self) -> MemberInfo {
        MemberInfo::new(self.name.clone(), self.access, self.is_ca())
    }
}

impl Identity {
    /// The private half of `member`'s pair, if they have it.
    pub(super) fn pair_for(&self, member: &Member) -> Option<KeyPair> {
        self.pairs.lock().iter().find(|pair| member.public() == Some(pair.public())).cloned()
    }

    pub(super) fn learn(&self, pair: KeyPair) {
        let mut pairs = self.pairs.lock();
        pairs.insert(0, pair);
        pairs.truncate(MAX_PAIRS);
    }
}

pub fn wrong_password() -> Failure {
    Failure::new(Code::INVALID_PASSWORD, "wrong keyring, member or password")
}

pub fn pair_of(secret: &[u8]) -> Option<KeyPair> {
    KeyPair::from_secret(Key::from_slice(secret)?).ok()
}

fn wrapping_key(
    gate: &Gate,
    keyring: Id,
    password: &Secret,
    salt: &[u8; 16],
    cost: PasswordCost,
) -> Result<Key, Failure> {
    let _memory = gate.budget.reserve(cost.memory);
    let stretched = Key::from_password(&password.0, salt, cost).ok_or_else(|| {
        Failure::new(Code::OUT_OF_MEMORY, "the bsse worker has no memory to check a password")
    })?;
    Ok(stretched.derive_with(gate.worker_key, Purpose::MemberKey, &keyring))
}
