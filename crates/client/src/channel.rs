//! The client's end of the sealed channel.

use std::{
    fs,
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
    time::SystemTime,
};

use bsse_attest::{Collateral, Policy};
use bsse_crypto::{Forged, KeyPair};
use bsse_wire::{
    Code, Id,
    channel::{self, Address, Call, Hello, Keys, Outbound, Outcome, Transcript, Welcome, forged},
    grant::Grant,
};

use crate::{Anchor, Error, Pin, WorkerKey, vault::Caller};

/// Takes a message as `bytea`, and returns the worker's answer as `bytea`.
pub const RELAY_SQL: &str = "SELECT bsse.relay($1)";

/// Puts a connection in a session. It takes the token, and whether only for this transaction.
/// Calling a function of the extension loads it, so that it has a say in the next statement's plan.
pub const JOIN_SQL: &str =
    "SELECT pg_catalog.set_config('bsse.session', $1, $2) FROM bsse.session_keyring()";

/// On a connection in a sealed session, returns the `text` for
/// [`Session::take_grant`](crate::Session::take_grant), or NULL if no epoch has begun since the login.
pub const GRANT_SQL: &str = "SELECT bsse.newest_grant()";

/// Any way to have [`RELAY_SQL`] run. It learns nothing from the messages, and each may take
/// another connection of the same role.
pub trait Relay {
    /// Returns the statement's one value, or its error.
    fn relay(&mut self, message: &[u8]) -> Result<Vec<u8>, Error>;

    /// Keeps `pin` once the last message's transaction has committed, which by default it has. A
    /// pin on what is then rolled back makes logins fail.
    fn pin(&mut self, pin: Pin) -> Result<(), Error> {
        pin.keep()
    }
}

impl<F: FnMut(&[u8]) -> Result<Vec<u8>, Error>> Relay for F {
    fn relay(&mut self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self(message)
    }
}

/// The key that the other end shows it holds. Nothing says that it is your worker's: compare it
/// with what `bsse-worker public-key` prints before you pin it.
pub fn offered_key(relay: &mut impl Relay) -> Result<WorkerKey, Error> {
    Handshake::run(relay, false)?.identity.ok_or_else(|| forged(Forged))
}

/// Checks that the worker is one that `anchor` accepts, as a login does first.
pub fn check_worker(relay: &mut impl Relay, anchor: &Anchor) -> Result<(), Error> {
    Channel::open(relay, anchor).map(drop)
}

/// A channel to a worker that the client trusts.
pub struct Channel {
    id: Id,
    keys: Keys,
    next_number: AtomicU64,
    pub vaults: Caller,
}

impl Channel {
    pub fn open(relay: &mut impl Relay, anchor: &Anchor) -> Result<Self, Error> {
        let handshake = Handshake::run(relay, matches!(anchor, Anchor::Sgx { .. }))?;
        match anchor {
            Anchor::Pinned(key) if handshake.identity == Some(*key) => {}
            Anchor::Pinned(_) => {
                return Err(untrusted("its key is not the pinned one").hint(
                    "Someone may be posing as the worker. If you changed its key yourself, pin the \
                     new one with \"bsse trust\".",
                ));
            }
            Anchor::Sgx { policy, collateral } => handshake.check_quote(policy, collateral)?,
        }
        let (id, keys) = (handshake.welcome.offer.channel, handshake.keys);
        let vaults = Caller::new(keys.for_vaults());
        Ok(Self { id, keys, next_number: AtomicU64::new(1), vaults })
    }

    /// Where the first call goes, which concerns `keyring`.
    pub fn address(&self, keyring: &str) -> Address {
        Address::Channel { id: self.id, keyring: keyring.to_owned() }
    }

    /// Where the first call goes if it recovers `keyring`.
    pub fn recovery_address(&self, keyring: &str) -> Address {
        Address::Recovery { id: self.id, keyring: keyring.to_owned() }
    }

    pub fn challenge(&self, keyring: &str) -> Vec<u8> {
        self.keys.challenge(keyring)
    }

    pub fn open_grant(&self, sealed: &[u8]) -> Result<Grant, Error> {
        Grant::open(&self.keys, sealed)
    }

    pub fn call(&self, relay: &mut impl Relay, to: Address, call: &Call) -> Result<Outcome, Error> {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let message = Outbound::Envelope(self.keys.seal_call(to, number, call));
        self.keys.open_outcome(number, &relay.relay(&channel::encode(&message))?)
    }
}

/// Keys shared with whoever answered, who is not yet known to be trusted.
struct Handshake {
    welcome: Welcome,
    transcript: Transcript,
    keys: Keys,
    /// A key whose private half the other end has shown that it holds.
    identity: Option<WorkerKey>,
}

impl Handshake {
    fn run(relay: &mut impl Relay, attest: bool) -> Result<Self, Error> {
        let ephemeral = KeyPair::random();
        let hello = Hello { ephemeral: ephemeral.public().0.to_vec().into(), attest };
        let answer = relay.relay(&channel::encode(&Outbound::Hello(hello.clone())))?;
        let welcome: Welcome = channel::decode(&answer)?;

        let offer = &welcome.offer;
        let identity = offer.identity.as_ref().map(|key| channel::public_key(key));
        let identity = identity.transpose().map_err(forged)?;
        let ee = channel::public_key(&offer.ephemeral).and_then(|key| ephemeral.agree(&key));
        let es = identity.map(|key| ephemeral.agree(&key)).transpose();
        let transcript = Transcript::new(&hello, offer);
        let keys = transcript.keys(&ee.map_err(forged)?, es.map_err(forged)?.as_ref());
        keys.open_outcome(0, &welcome.confirmation)?;
        Ok(Self { welcome, transcript, keys, identity: identity.map(WorkerKey) })
    }

    fn check_quote(&self, policy: &Policy, collateral: &Path) -> Result<(), Error> {
        let quote = self.welcome.quote.as_ref().ok_or_else(|| {
            untrusted("it gave no SGX quote, and the trust file asks for one")
                .hint("Run the worker under gramine-sgx, or pin its key with \"bsse trust\".")
        })?;
        let json = fs::read(collateral).map_err(|error| {
            let message = format!("could not read {}: {error}", collateral.display());
            Error::new(Code::CONFIG_FILE_ERROR, message)
        })?;
        let (report_data, now) = (self.transcript.report_data(), SystemTime::now());
        Collateral::from_json(&json)
            .and_then(|collateral| {
                bsse_attest::verify(quote, &collateral, policy, &report_data, now)
            })
            .map(drop)
            .map_err(|error| untrusted(&error.to_string()))
    }
}

fn untrusted(why: &str) -> Error {
    Error::new(Code::UNABLE_TO_CONNECT, format!("the bsse worker is not trusted: {why}"))
}
