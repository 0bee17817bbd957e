//! Carries the sealed channel between a client and the worker. All that the backend can read of a
//! message is which keyring it concerns.

use bsse_wire::{
    Reply, Request,
    channel::{self, Address, Outbound},
};
use pgrx::pg_extern;

use crate::{
    keyring,
    pg::{error::OrRaise, settings, transaction},
    worker::{self, unexpected},
};

#[pg_extern]
fn relay(message: &[u8]) -> Vec<u8> {
    let message: Outbound = channel::decode(message).or_raise();
    let to = match &message {
        Outbound::Hello(_) => None,
        Outbound::Envelope(envelope) => Some(envelope.to.clone()),
    };
    let record = to.as_ref().and_then(|to| match to {
        Address::Channel { keyring, .. } => keyring::record_named(keyring),
        Address::Session(token) => keyring::record(token.keyring),
        Address::Recovery { keyring, .. } => keyring::lock_named(keyring).map(|found| found.1),
        Address::Amendment { token, .. } => keyring::lock(token.keyring),
    });
    let request = Request::Relay {
        message,
        record: record.map(Into::into),
        role: transaction::session_role(),
        idle_seconds: settings::session_timeout_seconds(),
    };
    let Reply::Relayed { message, record } = worker::call(request).or_raise() else { unexpected() };
    if let Some((id, record)) = record {
        match to {
            Some(Address::Channel { keyring, .. }) => keyring::insert(id, &keyring, &record),
            Some(Address::Recovery { .. } | Address::Amendment { .. }) => {
                keyring::store(id, &record)
            }
            Some(Address::Session(_)) | None => unexpected(),
        }
    }
    message.into_vec()
}
