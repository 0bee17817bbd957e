//! Verified requests to a vault, over any relay.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bsse_value::{Kind, Settings};
use bsse_wire::value::MAX_LEN;
use bsse_wire::vault::{Call, Keys, Outcome, Profile, Question, VaultShape};
use serde::{Deserialize, de::IgnoredAny};

use crate::{Checkpoint, Code, Error, Relay, Session, Subject, Trust};

/// Takes a vault's name, a message as `bytea`, and whether to refuse in a transaction block.
/// Returns the worker's answer as `bytea`. The connection must have joined the session.
pub const VAULT_SQL: &str = "SELECT bsse.call_vault($1, $2, $3)";

/// The longest request with its padding. Only a batch for an oblivious vault can get past it.
const MAX_PADDED: usize = 2 * MAX_LEN;

/// One transaction's requests to one vault. Each must find the vault as the one before left it, or
/// newer; and the first, as the trust file has it.
#[derive(Clone)]
pub struct Visit {
    trust: Trust,
    keyring: String,
    vault: String,
    /// What the trust file had when the visit began.
    kept: Vec<Checkpoint>,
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
        let kept = trust.checkpoints(&keyring, Subject::Vault(vault))?;
        Ok(Self { trust, keyring, vault: vault.into(), kept, latest: None, is_oblivious: false })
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
        let mut profile = self.profile(session, relay)?;
        // Once more if the vault has been replaced by one of another profile.
        for _ in 0..2 {
            let room = padded_size(profile, &json)?;
            match self.call(
                session,
                relay,
                Question::Request { profile, json: json.clone() },
                room,
            )? {
                Outcome::Profile(actual) => profile = actual,
                Outcome::Answered(outcome, _) => {
                    self.is_oblivious = matches!(profile, Profile::Oblivious { .. });
                    return Ok(outcome);
                }
            }
        }
        Err(Error::new(Code::SERIALIZATION_FAILURE, "the vault keeps being replaced"))
    }

    /// The vault's profile, as the worker last told this session.
    pub fn profile(&mut self, session: &Session, relay: &mut impl Relay) -> Result<Profile, Error> {
        let known = session.channel.vaults.profiles().get(&self.vault).copied();
        known.map(Ok).unwrap_or_else(|| match self.call(session, relay, Question::Profile, 0)? {
            Outcome::Profile(profile) => Ok(profile),
            Outcome::Answered(..) => Err(Error::unexpected_message()),
        })
    }

    /// Has the worker confirm that the vault is empty and of this shape. Call it in the transaction
    /// that has created the vault, of which the client has only the server's word.
    pub fn require_new(
        &mut self,
        session: &Session,
        relay: &mut impl Relay,
        shape: &VaultShape,
    ) -> Result<(), Error> {
        session.channel.vaults.profiles().remove(&self.vault);
        match self.call(session, relay, Question::IsNew(shape.clone()), 0)? {
            Outcome::Answered(outcome, _) => outcome.map(drop),
            Outcome::Profile(_) => Err(Error::unexpected_message()),
        }
    }

    /// The state that the last answer was of; before any, the last that the trust file was given.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.latest.or(self.kept.last().copied())
    }

    /// Whether the last answer was an oblivious vault's. Its transaction must then commit at once,
    /// whatever the answer was.
    pub fn is_oblivious(&self) -> bool {
        self.is_oblivious
    }

    /// Puts that state in the trust file. The transaction must have committed.
    pub fn keep(self) -> Result<(), Error> {
        let Some(latest) = self.latest.filter(|&latest| self.kept != [latest]) else {
            return Ok(());
        };
        self.trust.succeed(&self.keyring, Subject::Vault(&self.vault), &self.kept, latest)
    }

    fn call(
        &mut self,
        session: &Session,
        relay: &mut impl Relay,
        question: Question,
        room: usize,
    ) -> Result<Outcome, Error> {
        let caller = &session.channel.vaults;
        let number = caller.next_number.fetch_add(1, Ordering::Relaxed);
        let seen = self.latest.map_or_else(|| self.kept.clone(), |latest| vec![latest]);
        let call = caller.keys.seal_call(&self.vault, number, &Call { seen, question }, room);
        let outcome = caller.keys.open_outcome(&self.vault, number, &relay.relay(&call)?)?;
        match outcome {
            Outcome::Profile(profile) => {
                caller.profiles().insert(self.vault.clone(), profile);
            }
            Outcome::Answered(_, now) => self.latest = Some(now),
        }
        Ok(outcome)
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

fn padded_size(profile: Profile, json: &str) -> Result<usize, Error> {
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
    let size = profile.request_size(json.len(), documents);
    if size > MAX_PADDED {
        let message = format!("a request exceeds the limit of {} MB once padded", MAX_PADDED >> 20);
        return Err(Error::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
            .hint("Each document counts as the vault's document_size. Put fewer at a time."));
    }
    Ok(size)
}
