//! The part of a connection's state that a rollback undoes.
//!
//! While a transaction has changed it, the scope is *open*: the proxy then waits for each statement
//! to end, so as to follow the transaction exactly. Other transactions are not followed at all.

use std::collections::HashMap;
use std::sync::Arc;

use bsse_client::{Pin, Report, Session, Visit};
use bsse_rewrite::Catalog;

#[derive(Clone, Default)]
pub enum Login {
    #[default]
    Out,
    /// The client's own.
    Own(Arc<Session>),
    /// The proxy's, once there is an extension to log in to.
    Automatic(Option<Arc<Session>>),
}

#[derive(Clone, Default)]
pub struct State {
    pub catalog: Arc<Catalog>,
    pub login: Login,
    /// A login that ends with the transaction.
    pub local_login: Option<Login>,
    /// Their checkpoints are kept if the transaction commits.
    pub reports: Vec<(Arc<Session>, Report)>,
    /// Versions of keyrings, to be pinned if the transaction commits.
    pub seen: Vec<Pin>,
    /// The vaults that the transaction has asked, by keyring and name.
    pub vaults: HashMap<(String, String), Visit>,
}

#[derive(Default)]
pub struct Scope {
    pub now: State,
    before: Option<State>,
    /// Those made since the scope opened. At any older one the state was `before`.
    savepoints: Vec<(String, State)>,
}

impl Login {
    pub fn session(&self) -> Option<&Arc<Session>> {
        match self {
            Self::Out => None,
            Self::Own(session) => Some(session),
            Self::Automatic(session) => session.as_ref(),
        }
    }
}

impl Scope {
    pub fn is_open(&self) -> bool {
        self.before.is_some()
    }

    pub fn session(&self) -> Option<&Arc<Session>> {
        self.now.local_login.as_ref().unwrap_or(&self.now.login).session()
    }

    /// The state, for the current transaction to change.
    pub fn change(&mut self) -> &mut State {
        self.before.get_or_insert_with(|| self.now.clone());
        &mut self.now
    }

    pub fn savepoint(&mut self, name: &str) {
        if self.is_open() {
            self.savepoints.push((name.to_owned(), self.now.clone()));
        }
    }

    pub fn release(&mut self, name: &str) {
        self.savepoints.truncate(self.find(name).unwrap_or(0));
    }

    pub fn roll_back_to(&mut self, name: &str) {
        self.savepoints.truncate(self.find(name).map_or(0, |place| place + 1));
        if let Some(state) = self.savepoints.last().map(|(_, state)| state).or(self.before.as_ref())
        {
            self.now = state.clone();
        }
    }

    /// Closes the scope. After a commit, returns the catalog that the transaction started from.
    pub fn end(&mut self, committed: bool) -> Option<Arc<Catalog>> {
        let before = self.before.take()?;
        self.savepoints.clear();
        self.now.local_login = None;
        if committed {
            return Some(before.catalog);
        }
        self.now = before;
        None
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.savepoints.iter().rposition(|(saved, _)| saved == name)
    }
}
