//! A member is a key pair, whose private half is wrapped under a password and the worker's key.

use bsse_crypto::{Key, KeyPair, PasswordCost, PublicKey, Purpose, random};
use bsse_search::Budget;
use bsse_wire::{Bytes, Code, Credentials, Failure, Id, Secret};
use serde::{Deserialize, Serialize};

/// What a member may do. The order is part of the stored format.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Reader,
    Writer,
    Owner,
}

/// A member as the keyring's record holds them.
#[derive(Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    access: Access,
    public: Bytes,
    salt: [u8; 16],
    passes: u32,
    memory: u64,
    wrapped_secret: Bytes,
}

/// A member who has proved their password.
pub struct Identity {
    pub keyring: Id,
    pub name: String,
    pub(super) pair: KeyPair,
}

impl Member {
    pub fn new(
        worker_key: &Key,
        keyring: Id,
        who: &Credentials,
        access: Access,
        budget: &Budget,
    ) -> Result<Self, Failure> {
        if who.password.0.is_empty() {
            return Err(Failure::new(Code::INVALID_PARAMETER_VALUE, "the password is empty"));
        }
        let (pair, salt, cost) = (KeyPair::random(), random(), PasswordCost::DEFAULT);
        let stretched = stretch(&who.password, &salt, cost, budget)?;
        let wrapper = stretched.derive_with(worker_key, Purpose::MemberKey, &keyring);
        Ok(Self {
            name: who.member.clone(),
            access,
            public: pair.public().0.to_vec().into(),
            salt,
            passes: cost.passes,
            memory: cost.memory as u64,
            wrapped_secret: wrapper.seal(&pair.public().0, pair.secret().expose()).into(),
        })
    }

    pub fn unlock(
        &self,
        worker_key: &Key,
        keyring: Id,
        who: &Credentials,
        budget: &Budget,
    ) -> Result<Identity, Failure> {
        // The roster is authenticated, so the cost is one that a worker chose.
        let cost = PasswordCost { passes: self.passes, memory: self.memory as usize };
        let stretched = stretch(&who.password, &self.salt, cost, budget)?;
        let wrapper = stretched.derive_with(worker_key, Purpose::MemberKey, &keyring);
        let secret = wrapper.open(&self.public, &self.wrapped_secret).ok();
        let pair = secret.and_then(|secret| KeyPair::from_secret(Key::from_slice(&secret)?).ok());
        Ok(Identity { keyring, name: self.name.clone(), pair: pair.ok_or_else(refusal)? })
    }

    pub fn is(&self, who: &Identity) -> bool {
        self.public() == Some(who.pair.public())
    }

    pub fn public(&self) -> Option<PublicKey> {
        self.public[..].try_into().ok().map(PublicKey)
    }
}

/// Refuses a login after as much work as a wrong password takes.
pub fn refuse_slowly(who: &Credentials, budget: &Budget) -> Failure {
    stretch(&who.password, &[0; 16], PasswordCost::DEFAULT, budget).err().unwrap_or_else(refusal)
}

fn refusal() -> Failure {
    Failure::new(Code::INVALID_PASSWORD, "wrong keyring, member or password")
}

fn stretch(
    password: &Secret,
    salt: &[u8; 16],
    cost: PasswordCost,
    budget: &Budget,
) -> Result<Key, Failure> {
    let _memory = budget.reserve(cost.memory);
    Key::from_password(&password.0, salt, cost).ok_or_else(|| {
        Failure::new(Code::OUT_OF_MEMORY, "the bsse worker has no memory to check a password")
    })
}
