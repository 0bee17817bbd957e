//! Values on their way from and to a sealed session's client, which may not know the newest epoch.

use bsse_wire::{
    Operation, Reply,
    grant::{self, Granted},
    value::{Content, Header, Scope, Value},
};
use pgrx::pg_extern;

use super::{Client, Session, output};
use crate::{
    epoch,
    pg::{
        error::{OrRaise, inform},
        invalidation,
    },
    worker::unexpected,
};

impl Session {
    /// The client's value `bytes`, under the newest epoch. One whose epoch the keyring lacks is an
    /// error. A query, which is never stored, and a device's reading are left as they are.
    pub fn take_over(self, bytes: Vec<u8>) -> Vec<u8> {
        let header = Value::parse(&bytes).or_raise().header;
        if header.content == Content::Query || matches!(header.scope, Scope::Device { .. }) {
            return bytes;
        }
        let client = self.client_for_input();
        if header.epoch == client.epoch {
            return bytes;
        }
        if let Some(grant) = client.committed_grant().filter(|_| !client.was_told.replace(true)) {
            inform(grant::NOTICE, grant::to_text(grant));
        }
        self.renew(vec![bytes.into()]).swap_remove(0).into_vec()
    }

    /// The value `bytes` as the client can open it.
    pub fn hand_over(self, bytes: &[u8]) -> Vec<u8> {
        let mut client = self.client().or_raise();
        let mut value = output::take(bytes).unwrap_or_else(|| bytes.to_vec());
        while !client.can_open(&value) {
            self.hand_over_stored_rows();
            let Reply::Value(printed) = self.call(Operation::Print(value.into())) else {
                unexpected()
            };
            value = printed.into_vec();
            if !client.can_open(&value) {
                // An epoch has begun just now.
                invalidation::assume();
                client = self.client().or_raise();
            }
        }
        let Some(grant) = client.grant.clone() else { return value };
        Granted { is_committed: client.committed_grant().is_some(), grant, value }.encode()
    }
}

impl Client {
    fn can_open(&self, value: &[u8]) -> bool {
        self.has_key_of(&Value::parse(value).or_raise().header)
    }

    pub(super) fn has_key_of(&self, header: &Header) -> bool {
        header.epoch == self.epoch
            && matches!(header.scope, Scope::Sealed { salt, .. } if salt == self.salt)
    }

    fn committed_grant(&self) -> Option<&[u8]> {
        self.grant.as_deref().filter(|_| epoch::is_committed())
    }
}

#[pg_extern]
fn newest_grant() -> Option<String> {
    Session::require().client().or_raise().committed_grant().map(grant::to_text)
}
