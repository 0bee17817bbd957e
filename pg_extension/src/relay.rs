//! Carries the sealed channel between a client and the worker. All that the backend can read of a
//! message is which keyring it concerns.

use bsse_wire::{
    Code, Failure, Id, Reply, Request,
    channel::{self, Address, Outbound},
};
use pgrx::{Uuid, pg_extern};

use crate::{
    keyring,
    pg::{
        error::{OrRaise, raise},
        settings, spi, transaction,
    },
    worker::{self, unexpected},
};

#[pg_extern]
fn relay(message: &[u8]) -> Vec<u8> {
    let message: Outbound = channel::decode(message).or_raise();
    let (name, before) = match &message {
        Outbound::Hello(_) => (None, None),
        Outbound::Envelope(envelope) => match &envelope.to {
            Address::Channel { keyring, .. } => {
                (Some(keyring.clone()), keyring::record_named(keyring))
            }
            Address::Session(token) => (None, keyring::record(token.keyring)),
        },
    };
    let request = Request::Relay {
        message,
        record: before.clone().map(Into::into),
        role: transaction::session_role(),
        idle_seconds: settings::session_timeout_seconds(),
    };
    let Reply::Relayed { message, record } = worker::call(request).or_raise() else { unexpected() };
    match (record, name) {
        (None, _) => {}
        (Some((id, record)), Some(name)) => keyring::insert(id, &name, &record),
        (Some((id, record)), None) => replace(id, &before.unwrap_or_default(), &record),
    }
    message.into_vec()
}

fn replace(keyring: Id, before: &[u8], after: &[u8]) {
    let sql = "UPDATE bsse.keyrings SET record = $3 WHERE id = $1 AND record = $2 RETURNING id";
    if spi::execute_returning(sql, &[&Uuid::from_bytes(keyring), &before, &after], |_| ())
        .is_empty()
    {
        let message = "the keyring was changed by a concurrent transaction";
        raise(Failure::new(Code::SERIALIZATION_FAILURE, message).hint("Retry the transaction."));
    }
    transaction::end_generation();
}
