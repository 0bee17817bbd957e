//! The sessions that connections to one database share.
//!
//! The server knows each session's token, and could connect to the proxy as anyone may. So a token
//! admits nobody here: clients get a *ticket* in its place, which the server never sees.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use bsse_client::Session;
use bsse_crypto::{random, sha256};
use bsse_wire::Failure;

use crate::lock;

/// Past this, a new login displaces the ticket that has gone unused the longest.
const MAX_TICKETS: usize = 16_384;

type Slot = Arc<Mutex<Option<Arc<Session>>>>;

/// A session, and when its ticket was last used.
type Ticketed = (Arc<Session>, Instant);

#[derive(Default)]
pub struct Logins {
    /// By the hash of the role and the ticket, so that a lookup's timing tells nothing.
    tickets: Mutex<HashMap<[u8; 32], Ticketed>>,
    /// The proxy's own login for each role.
    automatic: Mutex<HashMap<String, Slot>>,
}

impl Logins {
    pub fn issue(&self, role: &str, session: &Arc<Session>) -> String {
        let ticket = hex::encode(random::<32>());
        let mut tickets = lock(&self.tickets);
        if tickets.len() >= MAX_TICKETS
            && let Some((&oldest, _)) = tickets.iter().min_by_key(|(_, (_, used))| *used)
        {
            tickets.remove(&oldest);
        }
        tickets.insert(key(role, &ticket), (Arc::clone(session), Instant::now()));
        ticket
    }

    pub fn redeem(&self, role: &str, ticket: &str) -> Result<Arc<Session>, Failure> {
        let mut tickets = lock(&self.tickets);
        let (session, used) = tickets.get_mut(&key(role, ticket)).ok_or_else(|| {
            Failure::session_ended()
                .hint("Use a token that bsse_login() returned through this proxy.")
        })?;
        *used = Instant::now();
        Ok(Arc::clone(session))
    }

    pub fn revoke(&self, ended: &Arc<Session>) {
        lock(&self.tickets).retain(|_, (session, _)| !Arc::ptr_eq(session, ended));
    }

    /// The role's shared session as it was last made, which may have ended since.
    pub fn latest(&self, role: &str) -> Option<Arc<Session>> {
        lock(&self.slot(role)).clone()
    }

    /// The role's shared session. If there is none but `ended`, one connection logs in while the
    /// others wait for it.
    pub fn automatic(
        &self,
        role: &str,
        ended: Option<&Arc<Session>>,
        login: impl FnOnce() -> Result<Session, Failure>,
    ) -> Result<Arc<Session>, Failure> {
        let slot = self.slot(role);
        let mut slot = lock(&slot);
        match &*slot {
            Some(session) if !ended.is_some_and(|ended| Arc::ptr_eq(session, ended)) => {
                Ok(Arc::clone(session))
            }
            _ => Ok(Arc::clone(slot.insert(Arc::new(login()?)))),
        }
    }

    fn slot(&self, role: &str) -> Slot {
        Arc::clone(lock(&self.automatic).entry(role.to_owned()).or_default())
    }
}

fn key(role: &str, ticket: &str) -> [u8; 32] {
    sha256(&[role.as_bytes(), &[0], ticket.as_bytes()])
}
