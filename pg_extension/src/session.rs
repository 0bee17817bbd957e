//! The session that `bsse.session` names. On a direct connection the backend is its client: it
//! holds the session's key, seals input with it, and borrows the keys that open all else. On a
//! sealed one the client is elsewhere, and the backend gets neither a key nor any plaintext.

mod lent;
mod output;
mod sealed;

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

use bsse_crypto::{Key, Prf, Zeroizing, sha256};
use bsse_value::Kind;
use bsse_wire::{
    Answer, Bytes, Code, EpochId, Failure, Id, Need, Operation, Presentation, Reply, Request,
    Secret, Token, frame,
    value::{Content, Header, Scope, Value},
    value_hash,
};

use crate::{
    keyring,
    pg::{
        error::{OrRaise, raise},
        invalidation,
        relation::Table,
        settings, transaction,
    },
    worker::{self, unexpected},
};

thread_local! {
    static CLIENT: RefCell<Option<Rc<Client>>> = const { RefCell::new(None) };
    /// The record that was last presented.
    static RECORD: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    /// A session that this transaction has taken input for, and that the worker has yet to confirm.
    static UNCONFIRMED: Cell<Option<Token>> = const { Cell::new(None) };
}

/// A token. Whether its session lives, only the worker knows.
#[derive(Clone, Copy)]
pub struct Session(Token);

/// What the worker last said of a session.
pub struct Client {
    token: Token,
    /// Of the keyring's record. Until that changes, the worker would say the same again.
    record_digest: [u8; 32],
    /// The last [generation](keyring::generation) in which it was found unchanged.
    current_in: Cell<u64>,
    /// The last in which the worker has served the session, which therefore lived.
    confirmed_in: Cell<u64>,
    pub keyring: String,
    pub member: String,
    /// The newest.
    pub epoch: EpochId,
    salt: Id,
    /// Both `None` if the session is sealed.
    key: Option<Key>,
    hash_key: Option<Key>,
    /// The first of those keys, sealed for a client that logged in before the epoch began.
    grant: Option<Vec<u8>>,
    /// Whether that client has been sent a notice of it in this generation.
    was_told: Cell<bool>,
}

impl Session {
    /// `None` when logged out.
    pub fn current() -> Option<Self> {
        Self::parse().map(OrRaise::or_raise)
    }

    /// Like [`Session::current`], but leaves a malformed token to the caller.
    pub fn parse() -> Option<Result<Self, Failure>> {
        settings::session().map(|token| token.map(Self))
    }

    pub fn require() -> Self {
        Self::current().unwrap_or_else(|| raise(not_logged_in()))
    }

    pub fn token(self) -> Token {
        self.0
    }

    pub fn keyring(self) -> Id {
        self.0.keyring
    }

    /// Has the worker do something that needs nothing further.
    pub fn call(self, operation: Operation) -> Reply {
        self.exchange(operation, |_| unexpected()).or_raise()
    }

    /// Has the worker do `operation`, and meets its needs. The first request of a transaction,
    /// and the first after a change to any keyring, presents the record as it now stands.
    pub fn exchange(
        self,
        operation: Operation,
        mut meet: impl FnMut(Need) -> Answer,
    ) -> Result<Reply, Failure> {
        let mut request = Request::InSession { presented: None, operation };
        let mut has_only_read = true;
        let outcome = self.send(&mut request, |need| {
            has_only_read &= matches!(need, Need::Manifest(_) | Need::Batches(_) | Need::Blocks(_));
            meet(need)
        });
        let may_repeat =
            has_only_read && matches!(request, Request::InSession { presented: None, .. });
        match outcome {
            Err(failure) if may_repeat && self.has_presented_too_early(&failure) => {
                invalidation::assume();
                self.send(&mut request, meet)
            }
            outcome => outcome,
        }
    }

    /// The session's client, once the worker has confirmed the session in this transaction.
    pub fn client(self) -> Result<Rc<Client>, Failure> {
        let generation = keyring::generation();
        let is_good = |client: &Rc<Client>| {
            client.confirmed_in.get() == generation && client.is_current(generation)
        };
        self.last_client().filter(is_good).map_or_else(|| self.describe(generation), Ok)
    }

    /// Has the worker confirm the session that input was taken for, if no request has since.
    pub fn confirm_input() {
        // After an error, which a handler may catch, the input is as unconfirmed as before.
        if let Some(token) = UNCONFIRMED.get() {
            Self(token).client().or_raise();
            UNCONFIRMED.set(None);
        }
    }

    pub fn after_abort() {
        UNCONFIRMED.set(None);
    }

    /// That never changes, so the worker is asked only the first time.
    pub fn is_sealed(self) -> bool {
        self.known_sealed().unwrap_or_else(|| self.client().or_raise().is_sealed())
    }

    /// [`Session::is_sealed`], unless that would have to ask the worker.
    pub fn known_sealed(self) -> Option<bool> {
        CLIENT.with_borrow(|client| {
            client.as_ref().filter(|client| client.token == self.0).map(|client| client.is_sealed())
        })
    }

    pub fn seal(self, content: Content, plain: &[u8]) -> Vec<u8> {
        // A query is only ever sent to the worker, which checks the session then.
        let unconfirmed = (content == Content::Query).then(|| self.current_client()).flatten();
        let client = unconfirmed.unwrap_or_else(|| self.client_for_input());
        settings::plans_depend_on_session();
        client
            .header(content)
            .seal(client.key.as_ref().ok_or_else(plaintext_given).or_raise(), plain)
            .or_raise()
    }

    /// Decrypts a value, and says what it holds. `None` if it is another keyring's.
    pub fn open(self, stored: &[u8]) -> Option<(Content, Zeroizing<Vec<u8>>)> {
        let client = self.client().or_raise();
        let Some(own_key) = &client.key else { raise(plaintext_wanted()) };
        let at_hand = Value::skim(stored).and_then(|value| {
            let opened = match client.header(value.header.content) == value.header {
                true => value.open(own_key),
                false => lent::open(&client, &value)?,
            };
            Some((value.header.content, opened.ok()?))
        });
        at_hand.or_else(|| self.open_by_worker(&client, stored))
    }

    /// A direct session's hash of an opened value.
    pub fn hash(self, kind: Kind, plain: &[u8]) -> u32 {
        let client = self.client().or_raise();
        let key = client.hash_key.as_ref().unwrap_or_else(|| unexpected());
        value_hash(&Prf::new(key), kind, plain).or_raise()
    }

    /// The same values, under the newest epoch.
    pub fn renew(self, values: Vec<Bytes>) -> Vec<Bytes> {
        let count = values.len();
        match self.call(Operation::Renew(values)) {
            Reply::Renewed(values) if values.len() == count => values,
            _ => unexpected(),
        }
    }

    /// The keyring's epochs, oldest first.
    pub fn epochs(self) -> Vec<EpochId> {
        let Reply::Epochs(epochs) = self.call(Operation::Epochs) else { unexpected() };
        epochs
    }

    /// Whether the keyring has changed since its record was last presented.
    pub fn is_behind(self) -> bool {
        keyring::record(self.keyring()) != Some(RECORD.with_borrow(Clone::clone))
    }

    /// Wipes this backend's copies of the session's keys.
    pub fn forget() {
        CLIENT.set(None);
        lent::forget();
    }

    /// The client that input is sealed for. A statement that is a transaction of its own mostly goes
    /// on to ask the worker something, and that request confirms the session. If none comes, the
    /// commit does. In a block or under an exception handler, the error belongs with the statement,
    /// so the worker is asked now.
    fn client_for_input(self) -> Rc<Client> {
        if UNCONFIRMED.get() != Some(self.0) {
            Self::confirm_input();
        }
        let Some(client) = self.current_client() else { return self.client().or_raise() };
        if client.confirmed_in != client.current_in {
            if transaction::is_in_block() || transaction::is_in_subtransaction() {
                return self.client().or_raise();
            }
            UNCONFIRMED.set(Some(self.0));
        }
        client
    }

    /// Its epoch is the keyring's newest, but the session may have ended.
    fn current_client(self) -> Option<Rc<Client>> {
        self.last_client().filter(|client| client.is_current(keyring::generation()))
    }

    /// This also finds out what is wrong with a value that does not open.
    fn open_by_worker(
        self,
        client: &Client,
        stored: &[u8],
    ) -> Option<(Content, Zeroizing<Vec<u8>>)> {
        let value = Value::parse(stored).or_raise();
        if value.header.keyring != self.keyring() {
            return None;
        }
        let Reply::Plaintext { plain, key } = self.call(Operation::Open(stored.to_vec().into()))
        else {
            unexpected()
        };
        if let Some(key) = key.and_then(|key| key.to_key()) {
            lent::keep(client, &value, &key);
        }
        Some((value.header.content, plain.0))
    }

    fn describe(self, generation: u64) -> Result<Rc<Client>, Failure> {
        let Reply::Session(info) = self.exchange(Operation::Describe, |_| unexpected())? else {
            unexpected()
        };
        let key = |key: Secret| key.to_key().unwrap_or_else(|| unexpected());
        let client = Rc::new(Client {
            token: self.0,
            record_digest: info.record_digest,
            current_in: Cell::new(generation),
            confirmed_in: Cell::new(generation),
            grant: info.grant.map(Bytes::into_vec),
            was_told: Cell::new(false),
            key: info.key.map(key),
            hash_key: info.hash_key.map(key),
            keyring: info.keyring,
            member: info.member,
            epoch: info.epoch,
            salt: info.salt,
        });
        CLIENT.set(Some(Rc::clone(&client)));
        Ok(client)
    }

    fn last_client(self) -> Option<Rc<Client>> {
        CLIENT.with_borrow(Clone::clone).filter(|client| client.token == self.0)
    }

    fn send(
        self,
        request: &mut Request,
        meet: impl FnMut(Need) -> Answer,
    ) -> Result<Reply, Failure> {
        let generation = keyring::generation();
        let now = Some((self.0, generation));
        let mut send = |stream: &mut _, last: &mut worker::Presented| {
            if let Request::InSession { presented, .. } = request
                && std::mem::replace(last, now) != now
            {
                *presented = Some(self.presentation());
            }
            frame::write(stream, request)
        };
        let reply = worker::exchange_with(&mut send, meet)?;
        UNCONFIRMED.set(UNCONFIRMED.get().filter(|&token| token != self.0));
        if let Some(client) = self.last_client() {
            client.confirmed_in.set(generation);
        }
        Ok(reply)
    }

    /// Whether presenting the record again may help. The worker keeps only a few versions open, and
    /// rows under a new epoch can be seen a moment before the message that announces it.
    fn has_presented_too_early(self, failure: &Failure) -> bool {
        failure.code == Code::INVALID_AUTHORIZATION
            || failure.code == Code::DATA_CORRUPTED && self.is_behind()
    }

    fn presentation(self) -> Presentation {
        invalidation::watch(Table::named("bsse.keyrings"));
        let record = keyring::record(self.keyring()).ok_or_else(Failure::session_ended).or_raise();
        RECORD.set(record.clone());
        Presentation { token: self.0, role: transaction::session_role(), record: record.into() }
    }
}

impl Client {
    pub fn is_sealed(&self) -> bool {
        self.key.is_none()
    }

    fn is_current(&self, generation: u64) -> bool {
        if self.current_in.get() != generation {
            let record = keyring::record(self.token.keyring);
            if record.is_none_or(|record| sha256(&[&record]) != self.record_digest) {
                return false;
            }
            self.current_in.set(generation);
            self.was_told.set(false);
        }
        true
    }

    fn header(&self, content: Content) -> Header<'static> {
        let scope = Scope::Session { salt: self.salt };
        Header { content, keyring: self.token.keyring, epoch: self.epoch, scope }
    }
}

pub fn not_logged_in() -> Failure {
    Failure::new(Code::INVALID_AUTHORIZATION, "not logged in to a bsse keyring")
        .hint("Call bsse_login(), or set bsse.session to a token.")
}

pub fn plaintext_given() -> Failure {
    Failure::new(
        Code::INSUFFICIENT_PRIVILEGE,
        "a sealed session takes no plaintext from the server",
    )
    .hint("Give the value as a constant or parameter, through bsse proxy or the client library.")
}

fn plaintext_wanted() -> Failure {
    Failure::new(Code::INSUFFICIENT_PRIVILEGE, "a sealed session shows the server no plaintext")
        .hint("Select the encrypted value as it is, and work on it in the client.")
}
