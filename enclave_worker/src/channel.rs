//! The worker's end of the sealed channel.
//!
//! A channel belongs to no connection, so a pooler may send each of its messages another way. It
//! takes one call. If that is a login, it lives on in the session.

use std::{collections::VecDeque, time::Duration};

use bsse_crypto::{Key, KeyPair, Purpose, random};
use bsse_wire::{
    Code, Credentials, Failure, Id, Reply, Token,
    channel::{
        self, Address, Call, Envelope, Hello, KeyringVersion, Keys, Offer, Outbound, Outcome,
        Transcript, Welcome, forged,
    },
    command::Command,
};
use parking_lot::Mutex;

use crate::{
    keyring::{self, Channel, Keyring},
    session::{Context, Sealed, Session},
    worker::Worker,
};

/// How many channels can wait for their first call. Anyone can open one, so the oldest gives way.
const MAX_WAITING: usize = 4096;

/// The channels that have had no call yet, oldest first.
#[derive(Default)]
pub struct Channels(Mutex<VecDeque<(Id, Keys)>>);

/// What the backend adds to a client's message.
pub struct Carrier<'a> {
    pub record: Option<&'a [u8]>,
    pub role: &'a str,
    pub idle_limit: Duration,
}

pub fn relay(worker: &Worker, message: &Outbound, carrier: &Carrier) -> Result<Reply, Failure> {
    match message {
        Outbound::Hello(hello) => {
            let message = channel::encode(&welcome(worker, hello)?).into();
            Ok(Reply::Relayed { message, record: None })
        }
        Outbound::Envelope(envelope) => match &envelope.to {
            Address::Channel { id, .. } => {
                first_call(worker, worker.channels.take(*id)?, envelope, carrier)
            }
            Address::Session(token) => later_call(worker, token, envelope, carrier),
        },
    }
}

/// The key pair whose public half clients pin.
pub fn identity(worker_key: &Key) -> KeyPair {
    // All but 2⁻³² of the candidates are valid scalars.
    let candidate = |attempt: u8| worker_key.derive(Purpose::WorkerIdentity, &[attempt]);
    (0..=u8::MAX)
        .find_map(|attempt| KeyPair::from_secret(candidate(attempt)).ok())
        .expect("one of 256 candidates is a scalar")
}

fn welcome(worker: &Worker, hello: &Hello) -> Result<Welcome, Failure> {
    // An enclave attests before it has a key: that is how it gets one.
    let identity = if hello.attest { None } else { Some(identity(worker.key.get()?)) };
    let ephemeral = KeyPair::random();
    let public = |pair: &KeyPair| pair.public().0.to_vec().into();
    let offer = Offer {
        channel: random(),
        ephemeral: public(&ephemeral),
        identity: identity.as_ref().map(public),
    };
    let client = channel::public_key(&hello.ephemeral).map_err(forged)?;
    let ee = ephemeral.agree(&client).map_err(forged)?;
    let es = identity.map(|pair| pair.agree(&client)).transpose().map_err(forged)?;
    let transcript = Transcript::new(hello, &offer);
    let keys = transcript.keys(&ee, es.as_ref());
    let quote = if hello.attest { worker.platform.quote(&transcript.report_data())? } else { None };
    let confirmation = keys.seal_outcome(0, &Outcome::Done);
    worker.channels.put(offer.channel, keys);
    Ok(Welcome { offer, quote: quote.map(Into::into), confirmation })
}

fn first_call(
    worker: &Worker,
    keys: Keys,
    envelope: &Envelope,
    carrier: &Carrier,
) -> Result<Reply, Failure> {
    if envelope.number != 1 {
        return Err(Failure::unexpected_message());
    }
    let (outcome, record) = match keys.open_call(envelope)? {
        Call::CreateKeyring(owner) => {
            let budget = worker.engine.budget();
            let created = keyring::create(worker.key.get()?, &owner, Channel::Sealed, budget)?;
            let (version, recovery_key) = (created.version, created.recovery_key);
            (Outcome::Created { version, recovery_key }, Some((version.id, created.record.into())))
        }
        Call::Login { credentials, seen } => {
            (log_in(worker, &keys, &credentials, seen, carrier)?, None)
        }
        Call::Provision(key_file) => {
            worker.key.provision(&key_file.0)?;
            (Outcome::Done, None)
        }
        Call::Authorize(_) => return Err(Failure::unexpected_message()),
    };
    Ok(Reply::Relayed { message: keys.seal_outcome(envelope.number, &outcome), record })
}

fn log_in(
    worker: &Worker,
    keys: &Keys,
    credentials: &Credentials,
    seen: Option<KeyringVersion>,
    carrier: &Carrier,
) -> Result<Outcome, Failure> {
    let (worker_key, budget) = (worker.key.get()?, worker.engine.budget());
    let member = keyring::log_in(worker_key, carrier.record, credentials, Channel::Sealed, budget)?;
    let keyring = Keyring::open_record(worker_key, carrier.record.unwrap_or_default(), &member)?;
    if let Some(seen) = seen {
        keyring.require_at_least(seen)?;
    }
    let session = Session::new(member, carrier.role.to_owned(), carrier.idle_limit);
    let (session, info) = session.seal(keys.clone(), &keyring);
    let token = worker.sessions.open(session)?;
    Ok(Outcome::LoggedIn { version: keyring.version(), token, session: info })
}

fn later_call(
    worker: &Worker,
    token: &Token,
    envelope: &Envelope,
    carrier: &Carrier,
) -> Result<Reply, Failure> {
    let session = worker.sessions.find(token, carrier.role)?;
    let record = carrier.record.ok_or_else(Failure::session_ended)?;
    let context = Context { keyring: session.keyring(worker.key.get()?, record)?, session };
    let sealed = context.sealed().ok_or_else(Failure::unexpected_message)?;
    let record = match sealed.accept(envelope)? {
        Call::Authorize(command) => authorize(worker, &context, sealed, command)?,
        Call::CreateKeyring(_) | Call::Login { .. } | Call::Provision(_) => {
            return Err(Failure::unexpected_message());
        }
    };
    Ok(Reply::Relayed {
        message: sealed.answer(envelope, &Outcome::Done),
        record: record.map(|record| (token.keyring, record.into())),
    })
}

/// Keeps `command` for the operation that it allows. Returns the keyring's next record, if any.
fn authorize(
    worker: &Worker,
    context: &Context,
    sealed: &Sealed,
    command: Command,
) -> Result<Option<Vec<u8>>, Failure> {
    let record = match &command {
        Command::CreateSearchIndex(shape) if !context.keyring.accepts_index(shape) => {
            let who = context.session.identity();
            Some(context.keyring.with_index(worker.key.get()?, who, shape.clone())?)
        }
        _ => None,
    };
    sealed.keep(command);
    Ok(record)
}

impl Channels {
    fn put(&self, id: Id, keys: Keys) {
        let mut waiting = self.0.lock();
        if waiting.len() == MAX_WAITING {
            waiting.pop_front();
        }
        waiting.push_back((id, keys));
    }

    fn take(&self, id: Id) -> Result<Keys, Failure> {
        let mut waiting = self.0.lock();
        let found = waiting.iter().rposition(|channel| channel.0 == id);
        found.and_then(|at| waiting.remove(at)).map(|channel| channel.1).ok_or_else(|| {
            Failure::new(Code::INVALID_AUTHORIZATION, "the sealed channel is unknown or used up")
                .hint("Log in again.")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_channels_are_bounded_and_taken_once() {
        let hello = Hello { ephemeral: Default::default(), attest: true };
        let offer = Offer { channel: [0; 16], ephemeral: Default::default(), identity: None };
        let keys = Transcript::new(&hello, &offer).keys(&Key::random(), None);
        let (channels, id) = (Channels::default(), |n: usize| (n as u128).to_be_bytes());
        (0..=MAX_WAITING).for_each(|n| channels.put(id(n), keys.clone()));
        assert!(channels.take(id(0)).is_err());
        assert!(channels.take(id(1)).is_ok());
        assert!(channels.take(id(1)).is_err());
    }
}
