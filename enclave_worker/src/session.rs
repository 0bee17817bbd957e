//! Sessions: a member's private key, held from login until logout or timeout.

mod sealed;

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use bsse_crypto::{Key, Purpose, random, same, sha256};
use bsse_wire::{
    Bytes, Code, EpochId, Failure, Id, SessionInfo, Token,
    channel::Keys,
    grant::Grant,
    value::{Content, Header, Intent, Scope},
};
use parking_lot::{Mutex, RwLock};

pub use self::sealed::Sealed;
use crate::keyring::{Identity, Keyring};

/// The most sessions that one keyring can have at once.
const MAX_SESSIONS: usize = 100_000;

/// How many versions of its keyring a session keeps open. Transactions see different ones while
/// a change to the keyring is uncommitted. One whose version has been closed presents it again.
const OPEN_VERSIONS: usize = 4;

/// The live sessions, by keyring.
#[derive(Default)]
pub struct Sessions(RwLock<HashMap<Id, Logins>>);

struct Logins {
    /// Lets its holder merge and nothing else, for as long as the keyring has a session.
    merge_secret: [u8; 16],
    /// By the hash of the token's secret, so that the time of a lookup tells nothing of it.
    sessions: HashMap<[u8; 32], Arc<Session>>,
}

pub struct Session {
    identity: Identity,
    /// The PostgreSQL role that logged in.
    role: String,
    salt: Id,
    /// Of no keyring, so that whoever once held the root key cannot derive it.
    secret: Key,
    /// `None` in a direct session, whose client is the backend.
    sealed: Option<Sealed>,
    /// Zero for no limit.
    idle_limit: Duration,
    last_used: Mutex<Instant>,
    ended: AtomicBool,
    versions: Mutex<Vec<Arc<Keyring>>>,
}

/// A session and its keyring as one transaction sees it: what an operation runs under.
pub struct Context {
    pub session: Arc<Session>,
    pub keyring: Arc<Keyring>,
}

/// A [`Context`] between requests. It keeps no key alive, so an idle connection does not stop the
/// end of a session from wiping them.
pub struct Presented(Weak<Session>, Weak<Keyring>);

impl Sessions {
    pub fn open(&self, session: Session) -> Result<Token, Failure> {
        let token = Token { keyring: session.identity.keyring, secret: random() };
        let mut keyrings = self.0.write();
        let logins = keyrings
            .entry(token.keyring)
            .or_insert_with(|| Logins { merge_secret: random(), sessions: HashMap::new() });
        if logins.sessions.len() >= MAX_SESSIONS {
            let message = format!("the keyring has reached the limit of {MAX_SESSIONS} sessions");
            return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
                .hint("Share a token between connections, or call bsse_logout() when done."));
        }
        logins.sessions.insert(sha256(&[&token.secret]), Arc::new(session));
        Ok(token)
    }

    pub fn find(&self, token: &Token, role: &str) -> Result<Arc<Session>, Failure> {
        self.0
            .read()
            .get(&token.keyring)
            .and_then(|logins| logins.sessions.get(&sha256(&[&token.secret])))
            .filter(|session| session.role == role && session.is_live())
            .cloned()
            .ok_or_else(Failure::session_ended)
    }

    /// Ends a session, if it has not ended already.
    pub fn close(&self, token: &Token, role: &str) {
        if let Ok(session) = self.find(token, role) {
            session.ended.store(true, Ordering::Relaxed);
            let mut keyrings = self.0.write();
            if keyrings.get_mut(&token.keyring).is_some_and(|logins| !logins.sweep()) {
                keyrings.remove(&token.keyring);
            }
        }
    }

    /// Ends the keyring's sessions whose member `is_out`.
    pub fn end_if(&self, keyring: Id, is_out: impl Fn(&Identity) -> bool) {
        let mut keyrings = self.0.write();
        let Some(logins) = keyrings.get_mut(&keyring) else { return };
        for session in logins.sessions.values().filter(|session| is_out(&session.identity)) {
            session.ended.store(true, Ordering::Relaxed);
        }
        if !logins.sweep() {
            keyrings.remove(&keyring);
        }
    }

    /// Forgets the sessions that have timed out.
    pub fn sweep(&self) {
        self.0.write().retain(|_, logins| logins.sweep());
    }

    pub fn merge_token(&self, keyring: Id) -> Option<Token> {
        self.0.read().get(&keyring).map(|logins| Token { keyring, secret: logins.merge_secret })
    }

    /// A session whose keys a merge may use. That does not keep the session from timing out.
    pub fn for_merge(&self, token: &Token) -> Result<Arc<Session>, Failure> {
        self.0
            .read()
            .get(&token.keyring)
            .filter(|logins| same(&logins.merge_secret, &token.secret))
            .and_then(|logins| logins.sessions.values().find(|session| session.is_live()))
            .cloned()
            .ok_or_else(Failure::session_ended)
    }
}

impl Logins {
    /// Returns whether any session is left.
    fn sweep(&mut self) -> bool {
        self.sessions.retain(|_, session| session.is_live());
        !self.sessions.is_empty()
    }
}

impl Session {
    pub fn new(identity: Identity, role: String, idle_limit: Duration) -> Self {
        Self {
            identity,
            role,
            salt: random(),
            secret: Key::random(),
            sealed: None,
            idle_limit,
            last_used: Mutex::new(Instant::now()),
            ended: AtomicBool::new(false),
            versions: Mutex::default(),
        }
    }

    /// Makes a new session a sealed one. Also returns what its client, and no one else, is told.
    pub fn seal(self, keys: Keys, keyring: &Keyring) -> (Self, SessionInfo) {
        // It is not sealed yet, so this has the key.
        let info = self.describe(keyring);
        (Self { sealed: Some(Sealed::new(keys, keyring.version())), ..self }, info)
    }

    /// The key of the newest epoch, for a sealed client that did not get it at login.
    pub fn grant(&self, keyring: &Keyring) -> Option<Bytes> {
        let version = keyring.version();
        let sealed = self.sealed.as_ref().filter(|sealed| sealed.since.epoch != version.epoch)?;
        Some(Grant { version, key: self.client_key(keyring).1 }.seal(&sealed.keys).into())
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The keyring as `record` has it. If the session's member is not in it, the session ends.
    pub fn keyring(&self, worker_key: &Key, record: &[u8]) -> Result<Arc<Keyring>, Failure> {
        let mut versions = self.versions.lock();
        let keyring = match versions.iter().position(|keyring| keyring.record() == record) {
            Some(known) => versions.remove(known),
            None => Keyring::open_record(worker_key, record, &self.identity)
                .inspect_err(|failure| {
                    self.ended
                        .fetch_or(failure.code == Code::INVALID_AUTHORIZATION, Ordering::Relaxed);
                })?
                .into(),
        };
        if let Some(sealed) = &self.sealed {
            keyring.require_at_least(sealed.since)?;
        }
        versions.insert(0, Arc::clone(&keyring));
        versions.truncate(OPEN_VERSIONS);
        Ok(keyring)
    }

    /// Always that of the newest epoch. Sealing a result under an older one would let a server have
    /// new data printed for a revoked member to read.
    fn client_key(&self, keyring: &Keyring) -> (EpochId, Key) {
        keyring.sealing_key(&Scope::Session { salt: self.salt })
    }

    fn describe(&self, keyring: &Keyring) -> SessionInfo {
        let ((epoch, key), grant) = (self.client_key(keyring), self.grant(keyring));
        let key = self.sealed.is_none().then(|| (&key).into());
        let (salt, record_digest) = (self.salt, sha256(&[keyring.record()]));
        let (keyring, member) = (keyring.name().to_owned(), self.identity.name.clone());
        SessionInfo { keyring, member, epoch, salt, key, grant, hash_key: None, record_digest }
    }

    fn is_live(&self) -> bool {
        !self.ended.load(Ordering::Relaxed)
            && (self.idle_limit.is_zero() || self.last_used.lock().elapsed() < self.idle_limit)
    }
}

impl Context {
    pub fn sealed(&self) -> Option<&Sealed> {
        self.session.sealed.as_ref()
    }

    /// What a backend is told. It gets keys only if it is the session's client.
    pub fn describe(&self) -> SessionInfo {
        let hash_key = self.sealed().is_none().then(|| self.session_key(Purpose::ValueHashes));
        let hash_key = hash_key.as_ref().map(Into::into);
        SessionInfo { hash_key, ..self.session.describe(&self.keyring) }
    }

    /// Seals results under the session's key, so that its client opens them at no round trip.
    pub fn sealer(&self, content: Content) -> impl Fn(&[u8]) -> Result<Vec<u8>, Failure> {
        self.padding_sealer(content, 0)
    }

    /// A key that lasts as long as the session, whatever the epoch, and that no epoch leads to.
    pub fn session_key(&self, purpose: Purpose) -> Key {
        self.session.secret.derive(purpose, &[])
    }

    /// Whether the session's client can have had the key of this salt and epoch. It had none from
    /// before its login, but a former owner can derive those.
    pub fn is_clients(&self, salt: Id, epoch: EpochId) -> bool {
        salt == self.session.salt
            && self.sealed().is_none_or(|sealed| !self.keyring.precedes(epoch, sealed.since.epoch))
    }

    /// Like [`Context::sealer`], for results whose length below `len` must not show.
    pub fn padding_sealer(
        &self,
        content: Content,
        len: usize,
    ) -> impl Fn(&[u8]) -> Result<Vec<u8>, Failure> {
        let (header, key) = (self.client_header(content, Intent::Computed), self.client_key());
        move |plain| header.seal_padded(&key, plain, len)
    }

    /// The key that the session's client opens results with.
    pub fn client_key(&self) -> Key {
        self.session.client_key(&self.keyring).1
    }

    /// The header of a value under that key.
    pub fn client_header(&self, content: Content, intent: Intent) -> Header<'static> {
        let (salt, (epoch, _)) = (self.session.salt, self.keyring.newest_epoch());
        let scope = match self.sealed() {
            Some(_) => Scope::Sealed { salt, intent },
            None => Scope::Session { salt },
        };
        Header { content, keyring: self.keyring.id(), epoch, scope }
    }
}

impl Presented {
    pub fn new(session: &Arc<Session>, keyring: &Arc<Keyring>) -> Self {
        Self(Arc::downgrade(session), Arc::downgrade(keyring))
    }

    /// The context, if the session still lives. This counts as using it.
    pub fn resume(&self) -> Option<Context> {
        let session = self.0.upgrade().filter(|session| session.is_live())?;
        *session.last_used.lock() = Instant::now();
        Some(Context { session, keyring: self.1.upgrade()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keyring_has_sessions_up_to_the_limit_and_takes_none_from_another() {
        let sessions = Sessions::default();
        let open = |keyring| {
            let mut identity = Identity::default();
            identity.keyring = keyring;
            sessions.open(Session::new(identity, "app".into(), Duration::ZERO))
        };
        let tokens: Vec<_> = (0..MAX_SESSIONS).map(|_| open([1; 16]).unwrap()).collect();
        let refusal = open([1; 16]).unwrap_err();
        assert_eq!(refusal.code, Code::PROGRAM_LIMIT_EXCEEDED);
        assert!(refusal.message.contains("100000 sessions"));
        open([2; 16]).unwrap();
        sessions.close(&tokens[0], "app");
        open([1; 16]).unwrap();
    }
}
