//! The worker's end of the sealed channel.
//!
//! A channel belongs to no connection, so a pooler may send each of its messages another way. It
//! takes one call. If that is a login, it lives on in the session.

use std::{collections::VecDeque, time::Duration};

use bsse_crypto::{Key, KeyPair, Purpose, random};
use bsse_wire::{
    Access, Bytes, Code, Failure, Id, Reply, Reveal, Token,
    channel::{
        self, Address, Call, Envelope, Hello, KeyringVersion, Keys, Offer, Outbound, Outcome,
        Transcript, Welcome, forged,
    },
    command::Command,
};
use parking_lot::Mutex;

use crate::{
    access, device,
    keyring::{Channel, Identity, Keyring, Next},
    members,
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
            Address::Channel { id, .. } | Address::Recovery { id, .. } => {
                first_call(worker, worker.channels.take(*id)?, envelope, carrier)
            }
            Address::Session(token) => later_call(worker, token, &[], envelope, carrier),
            Address::Amendment { token, seen } => {
                later_call(worker, token, seen, envelope, carrier)
            }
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
    let call = keys.open_call(envelope)?;
    check_address(&envelope.to, &call)?;
    let (outcome, record) = match call {
        Call::CreateKeyring(owner) => amended(worker.gate()?.create(&owner, Channel::Sealed)?),
        Call::Login { credentials, seen } => {
            let member = worker.gate()?.log_in(carrier.record, &credentials, Channel::Sealed)?;
            (log_in(worker, &keys, member, &seen, carrier)?, None)
        }
        Call::CertificateLogin { keyring, proof, seen } => {
            let (gate, challenge) = (worker.gate()?, keys.challenge(&keyring));
            let member =
                gate.log_in_by_certificate(carrier.record, &keyring, &proof, &challenge)?;
            (log_in(worker, &keys, member, &seen, carrier)?, None)
        }
        Call::Recover { recovery_key: key, owner, seen } => {
            amended(members::recover(worker, carrier.record, &key, &owner, Channel::Sealed, &seen)?)
        }
        Call::Provision(key_file) => {
            worker.key.provision(&key_file.0)?;
            (Outcome::Done, None)
        }
        _ => return Err(Failure::unexpected_message()),
    };
    Ok(Reply::Relayed { message: keys.seal_outcome(envelope.number, &outcome), record })
}

fn log_in(
    worker: &Worker,
    keys: &Keys,
    member: Identity,
    seen: &[KeyringVersion],
    carrier: &Carrier,
) -> Result<Outcome, Failure> {
    let keyring =
        Keyring::open_record(worker.key.get()?, carrier.record.unwrap_or_default(), &member)?;
    seen.iter().try_for_each(|seen| keyring.require_at_least(*seen))?;
    let session = Session::new(member, carrier.role.to_owned(), carrier.idle_limit);
    let (session, info) = session.seal(keys.clone(), &keyring);
    let token = worker.sessions.open(session)?;
    Ok(Outcome::LoggedIn { version: keyring.version(), token, session: info })
}

fn later_call(
    worker: &Worker,
    token: &Token,
    seen: &[KeyringVersion],
    envelope: &Envelope,
    carrier: &Carrier,
) -> Result<Reply, Failure> {
    let session = worker.sessions.find(token, carrier.role)?;
    let record = carrier.record.ok_or_else(Failure::session_ended)?;
    let context = Context { keyring: session.keyring(worker.key.get()?, record)?, session };
    let sealed = context.sealed().ok_or_else(Failure::unexpected_message)?;
    let call = sealed.accept(envelope)?;
    check_address(&envelope.to, &call)?;
    seen.iter().try_for_each(|seen| context.keyring.require_at_least(*seen))?;
    let (mut outcome, record) = match call {
        Call::Authorize(command) => {
            authorize(worker, &context, sealed, command)?.map_or((Outcome::Done, None), amended)
        }
        Call::Amend(amendment) => {
            context.keyring.require(access::for_amendment(&amendment))?;
            amended(members::amend(worker, &context, &amendment)?)
        }
        Call::CreateDeviceKey(new) => {
            context.keyring.require(Access::Owner)?;
            let (Next { version, record, .. }, key) = device::create(worker, &context, new)?;
            (Outcome::DeviceKey { version, key }, Some((version.id, record.into())))
        }
        Call::Members => (Outcome::Members(context.keyring.members(worker.key.get()?)?), None),
        _ => return Err(Failure::unexpected_message()),
    };
    if let (Outcome::Amended { grant, .. }, Some((_, record))) = (&mut outcome, &record) {
        let next = Keyring::open_record(worker.key.get()?, record, context.session.identity())?;
        *grant = context.session.grant(&next);
    }
    Ok(Reply::Relayed { message: sealed.answer(envelope, &outcome), record })
}

/// The backend locks a keyring's row on the address alone, and a call that succeeds keeps the lock.
/// Under any call that changes nothing, a stranger could so hold up a revocation.
fn check_address(to: &Address, call: &Call) -> Result<(), Failure> {
    let is_locked = matches!(to, Address::Recovery { .. } | Address::Amendment { .. });
    let needs_lock = match call {
        Call::Recover { .. } | Call::Amend(_) | Call::CreateDeviceKey(_) => true,
        Call::Authorize(command) => command.amends(),
        _ => false,
    };
    if is_locked == needs_lock { Ok(()) } else { Err(Failure::unexpected_message()) }
}

/// Keeps `command` for the operation that it allows. Returns the keyring's next version, if any.
fn authorize(
    worker: &Worker,
    context: &Context,
    sealed: &Sealed,
    command: Command,
) -> Result<Option<Next>, Failure> {
    let (keyring, who) = (&context.keyring, context.session.identity());
    keyring.require(command.access())?;
    let next = match &command {
        Command::CreateSearchIndex(shape) if !keyring.accepts_index(shape) => {
            Some(keyring.amend(worker.key.get()?, who, |draft| {
                draft.policy.indexes.push(shape.clone());
                Ok(())
            })?)
        }
        // Narrowing cannot wait for the SQL call, which the server could skip. It starts an epoch
        // even if this record is narrow already: the server may hold a wider one.
        &Command::Allow { column, reveal } if keyring.is_sealed() && reveal < Reveal::Order => {
            Some(keyring.amend(worker.key.get()?, who, |draft| {
                for entry in draft.policy.columns.iter_mut().filter(|it| it.label == Some(column)) {
                    entry.reveal = entry.reveal.min(reveal);
                }
                draft.start_epoch();
                Ok(())
            })?)
        }
        // The same goes for a key that may have been stolen.
        Command::ChangeDeviceKey { name, .. } if keyring.is_sealed() && command.amends() => {
            Some(keyring.amend(worker.key.get()?, who, |draft| {
                for entry in draft.policy.devices.iter_mut().filter(|it| it.name == *name) {
                    entry.comparable = false;
                }
                draft.start_epoch();
                Ok(())
            })?)
        }
        _ => None,
    };
    sealed.keep(command);
    Ok(next)
}

/// What the client is told of a change, and what the backend stores.
fn amended(next: Next) -> (Outcome, Option<(Id, Bytes)>) {
    let Next { version, record, recovery_key, .. } = next;
    (Outcome::Amended { version, recovery_key, grant: None }, Some((version.id, record.into())))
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
