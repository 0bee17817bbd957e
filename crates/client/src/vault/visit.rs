//! Verified requests to a vault, over any relay.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bsse_value::{Kind, Settings};
use bsse_wire::value::MAX_LEN;
use bsse_wire::vault::{Call, Keys, Outcome, Profile};
use serde::{Deserialize, de::IgnoredAny};

use crate::{Checkpoint, Code, Error, Relay, Session, Subject, Trust};

/// Takes a vault's name, a message as `bytea`, and whether to refuse in a transaction block.
/// Returns the worker's answer as `bytea`. The connection must have joined the session.
pub const VAULT_SQL: &str = "SELECT bsse.call_vault($1, $2, $3)";

/// One transaction's requests to one vault. Each must find the vault as the one before left it, or
/// newer; and the first, as the trust file has it.
#[derive(Clone)]
pub struct Visit {
    trust: Trust,
    keyring: String,
    vault: String,
    kept: Option<Checkpoint>,
    latest: Option<Checkpoint>,
    is_oblivious: bool,
}

/// What a session needs to call vaults.
pub(crate) struct Caller {
    keys: Keys,
    next_number: AtomicU64,
    /// As the worker has told them. The server's word could have a request padded too little.
    profiles: Mutex<HashMap<String, Profile>>,
}

impl Visit {
    /// Starts from the vault's checkpoint in the session's trust file.
    pub fn new(session: &Session, vault: &str) -> Result<Self, Error> {
        let (trust, keyring) = (session.trust().clone(), session.keyring().to_owned());
        let kept = trust.checkpoint(&keyring, Subject::Vault(vault))?;
        Ok(Self { trust, keyring, vault: vault.into(), kept, latest: kept, is_oblivious: false })
    }

    /// Makes a request, given as JSON, through a `relay` that runs [`VAULT_SQL`].
    ///
    /// The inner error is a refusal that the server has not seen, and that leaves its transaction
    /// fit to commit.
    pub fn request(
        &mut self,
        session: &Session,
        relay: &mut impl Relay,
        json: &str,
    ) -> Result<Result<String, Error>, Error> {
        let json = normal_form(json)?;
        let caller = &session.channel.vaults;
        // Once to learn the profile, and once more if the vault is replaced meanwhile.
        for _ in 0..3 {
            let profile = caller.profiles().get(&self.vault).copied();
            let (json, room) = match profile {
                Some(profile) => (json.clone(), padded_size(profile, &json)),
                None => Default::default(),
            };
            let number = caller.next_number.fetch_add(1, Ordering::Relaxed);
            let call = Call { seen: self.latest, profile, json };
            let reply = relay.relay(&caller.keys.seal_call(&self.vault, number, &call, room))?;
            match caller.keys.open_outcome(&self.vault, number, &reply)? {
                Outcome::Profile(profile) => caller.profiles().insert(self.vault.clone(), profile),
                Outcome::Answered(outcome, now) => {
                    self.latest = Some(now);
                    self.is_oblivious = matches!(profile, Some(Profile::Oblivious { .. }));
                    return Ok(outcome);
                }
            };
        }
        Err(Error::new(Code::SERIALIZATION_FAILURE, "the vault keeps being replaced"))
    }

    /// The state that the last answer was of.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.latest
    }

    /// Whether the last answer was an oblivious vault's. Its transaction must then commit at once,
    /// whatever the answer was.
    pub fn is_oblivious(&self) -> bool {
        self.is_oblivious
    }

    /// Puts that state in the trust file. The transaction must have committed.
    pub fn keep(self) -> Result<(), Error> {
        let Some(latest) = self.latest.filter(|_| self.latest != self.kept) else { return Ok(()) };
        let (keyring, vault) = (&self.keyring, Subject::Vault(&self.vault));
        // The worker answers for a namesake only if the vault that we knew has been dropped.
        let is_dropped = |kept: &Checkpoint| kept.subject != latest.subject;
        if let Some(dropped) = self.kept.filter(is_dropped)
            && self.trust.checkpoint(keyring, vault)?.is_some_and(|c| c.subject == dropped.subject)
        {
            self.trust.forget_checkpoint(keyring, vault)?;
        }
        self.trust.advance(keyring, vault, latest)
    }
}

impl Caller {
    pub fn new(keys: Keys) -> Self {
        Self { keys, next_number: AtomicU64::new(0), profiles: Mutex::default() }
    }

    fn profiles(&self) -> MutexGuard<'_, HashMap<String, Profile>> {
        self.profiles.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What `jsonb` makes of the text, so that a request means the same on every kind of connection.
fn normal_form(json: &str) -> Result<String, Error> {
    let too_long = || {
        let message = format!("a request exceeds the limit of {} MB", MAX_LEN >> 20);
        Error::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
    };
    let json = Some(json).filter(|json| json.len() <= MAX_LEN).ok_or_else(too_long)?;
    let mut plain = Kind::Jsonb.parse(json, &Settings::default())?;
    plain.remove(0);
    String::from_utf8(plain).ok().filter(|json| json.len() <= MAX_LEN).ok_or_else(too_long)
}

fn padded_size(profile: Profile, json: &str) -> usize {
    #[derive(Deserialize)]
    struct Put {
        docs: Vec<IgnoredAny>,
    }
    let documents = match profile {
        Profile::Standard => 0,
        Profile::Oblivious { .. } => {
            serde_json::from_str(json).map_or(0, |put: Put| put.docs.len())
        }
    };
    profile.request_size(json.len(), documents)
}
