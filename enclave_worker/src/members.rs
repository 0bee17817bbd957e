//! Changes to who is in a keyring, and the end of the sessions that they put out.
//!
//! Those sessions end now, whether or not the change commits, so that no server can keep them alive
//! by presenting the old record. Others, such as a standby's, end when they meet the new one.

use std::ptr;

use bsse_wire::{Amendment, Credentials, Failure, Secret, channel::KeyringVersion};

use crate::{
    keyring::{Channel, Next},
    leave,
    session::Context,
    worker::Worker,
};

/// The caller has checked the member's access.
pub fn amend(worker: &Worker, context: &Context, amendment: &Amendment) -> Result<Next, Failure> {
    let (gate, who) = (worker.gate()?, context.session.identity());
    let next =
        context.keyring.amend(gate.worker_key, who, |draft| draft.apply(&gate, who, amendment))?;
    worker
        .sessions
        .end_if(who.keyring, |other| !ptr::eq(other, who) && next.ousted.includes(other));
    Ok(next)
}

pub fn recover(
    worker: &Worker,
    record: Option<&[u8]>,
    recovery_key: &Secret,
    owner: &Credentials,
    channel: Channel,
    seen: &[KeyringVersion],
) -> Result<Next, Failure> {
    let next = worker.gate()?.recover(record, recovery_key, owner, channel, seen)?;
    worker.sessions.end_if(next.version.id, |who| next.ousted.includes(who));
    Ok(next)
}

/// Wipes the keyring's keys from the worker. Deleting its record is up to the backend.
pub fn drop_keyring(worker: &Worker, context: &Context) -> Result<(), Failure> {
    leave::drop_command(context)?;
    worker.sessions.end_if(context.keyring.id(), |_| true);
    Ok(())
}
