//! Sealed sessions.

use bsse_crypto::Zeroizing;
use bsse_wire::{
    Id, Token,
    audit::Kept,
    channel::{Address, Call, Outcome},
    grant::{self, Grant, Granted},
    value::{self, Content, Header, QueryForm, Scope, Value},
};

use crate::{
    Anchor, Applicant, Code, Command, Error, Intent, Kind, Relay, Secret, Trust, channel::Channel,
    epochs::Epochs,
};

/// Hands an attested enclave the worker's key: the contents of the file that `bsse-worker init` made.
pub fn provision(relay: &mut impl Relay, trust: &Trust, key_file: &[u8]) -> Result<(), Error> {
    let anchor @ Anchor::Sgx { .. } = trust.anchor()? else {
        let message = "the worker's key is sent only to an attested enclave";
        return Err(Error::new(Code::NOT_IN_PREREQUISITE_STATE, message)
            .hint("Pin an SGX policy with \"bsse trust\". A native worker reads its key file."));
    };
    let channel = Channel::open(relay, &anchor)?;
    channel.call(relay, channel.address(""), &Call::Provision(Secret::new(key_file))).map(drop)
}

/// A sealed session. Threads and connections can share one.
///
/// Its token lets the server do the session's work. Only this, with the session's key, turns
/// plaintext into ciphertext and back.
pub struct Session {
    pub(crate) channel: Channel,
    pub(crate) token: Token,
    keyring: String,
    member: String,
    pub(crate) epochs: Epochs,
    salt: Id,
    trust: Trust,
}

/// A sealed value, to put in a statement as a literal or a parameter.
#[derive(Debug, Clone)]
pub struct Ciphertext(Vec<u8>);

/// An opened value.
#[non_exhaustive]
pub struct Plaintext {
    /// Its plain type. A query is [`Kind::Text`].
    pub kind: Kind,
    /// It, in that type's binary format. [`Kind::print`] makes text of that.
    pub bytes: Zeroizing<Vec<u8>>,
}

impl Session {
    /// Logs in. A connection is in the session once it has run [`JOIN_SQL`](crate::JOIN_SQL).
    ///
    /// The keyring must be the one that `trust` has seen under this name, and no older.
    pub fn login(
        relay: &mut impl Relay,
        trust: &Trust,
        who: impl Into<Applicant>,
    ) -> Result<Self, Error> {
        let who = who.into();
        let channel = Channel::open(relay, &trust.anchor()?)?;
        let seen = trust.keyring(who.keyring())?;
        let call = who.login_call(&channel, seen.clone())?;
        let outcome = channel.call(relay, channel.address(who.keyring()), &call)?;
        let Outcome::LoggedIn { version, token, session } = outcome else {
            return Err(Error::unexpected_message());
        };
        relay.pin(trust.pin(who.keyring(), seen, version))?;
        let key = session.key.and_then(|key| key.to_key()).ok_or_else(Error::unexpected_message)?;
        Ok(Self {
            channel,
            token,
            keyring: session.keyring,
            member: session.member,
            epochs: Epochs::new(Grant { version, key }),
            salt: session.salt,
            trust: trust.clone(),
        })
    }

    /// What `bsse.session` is set to.
    pub fn token(&self) -> String {
        self.token.expose()
    }

    /// The keyring's name.
    pub fn keyring(&self) -> &str {
        &self.keyring
    }

    /// The trust file that it logged in with, and keeps its checkpoints in.
    pub fn trust(&self) -> &Trust {
        &self.trust
    }

    /// The member's name.
    pub fn member(&self) -> &str {
        &self.member
    }

    /// Seals a value, given in its type's binary format, for one use. [`Kind::parse`] makes that
    /// format of text. A probe works only in this session; a value to store stays good.
    pub fn seal(&self, kind: Kind, intent: Intent, plain: &[u8]) -> Result<Ciphertext, Error> {
        if !Kind::ENCRYPTED.contains(&kind) {
            let message = format!("type {kind} has no encrypted counterpart");
            return Err(Error::new(Code::DATATYPE_MISMATCH, message));
        }
        // A malformed value would be refused by the worker, in the server's sight and much later.
        let plain = Zeroizing::new(kind.receive(plain)?);
        self.seal_content(Content::Value(kind), intent, &plain)
    }

    /// Seals a `bsse_query`, which works only in this session. It carries the checkpoints that
    /// are kept for tables.
    pub fn seal_query(&self, text: &str) -> Result<Ciphertext, Error> {
        self.seal_query_as(QueryForm::Syntax, text)
    }

    /// Seals what `bsse_plain_query` would make of `text`. That function passes the result through.
    pub fn seal_plain_query(&self, text: &str) -> Result<Ciphertext, Error> {
        self.seal_query_as(QueryForm::Plain, text)
    }

    /// Opens a value that the server printed in this session, in text or binary format. If it is under
    /// a new epoch, the session seals under that from now on.
    pub fn open(&self, printed: &[u8]) -> Result<Plaintext, Error> {
        let (decoded, granted_key) = match Granted::parse(printed) {
            Some(Granted { is_committed, grant, value }) => {
                let grant = self.channel.open_grant(&grant)?;
                if is_committed {
                    self.move_to(grant.clone());
                }
                (Some(value), Some(grant.key))
            }
            None => (value::from_text(printed), None),
        };
        let value = Value::parse(decoded.as_deref().unwrap_or(printed))?;
        if !matches!(value.header.scope, Scope::Sealed { salt, .. } if salt == self.salt) {
            let message = "the value was not printed in this bsse session";
            return Err(Error::new(Code::INVALID_AUTHORIZATION, message).hint(
                "Set bsse.session to this session's token on the connection that reads it.",
            ));
        }
        let key = granted_key.or_else(|| self.epochs.key(value.header.epoch));
        let bytes = value.open(&key.ok_or_else(value::damaged)?)?;
        Ok(match value.header.content {
            Content::Value(kind) => Plaintext { kind, bytes },
            Content::Query => {
                let text = QueryForm::decode(&bytes)?.1;
                Plaintext { kind: Kind::Text, bytes: Zeroizing::new(text.into()) }
            }
        })
    }

    /// Moves to the epoch of a grant: the result of [`GRANT_SQL`](crate::GRANT_SQL), or the detail
    /// of the server's [notice](grant::NOTICE) of a new epoch.
    pub fn take_grant(&self, grant: &str) -> Result<(), Error> {
        self.channel.open_grant(&grant::from_text(grant)?).map(|grant| self.move_to(grant))
    }

    /// Gives the worker leave for the SQL call that `command` describes, which the caller makes next.
    pub fn authorize(&self, relay: &mut impl Relay, command: Command) -> Result<(), Error> {
        if command.amends() {
            return self.change_keyring(relay, &Call::Authorize(command)).map(drop);
        }
        self.channel.call(relay, Address::Session(self.token), &Call::Authorize(command)).map(drop)
    }

    fn move_to(&self, grant: Grant) {
        let version = grant.version;
        if self.epochs.move_to(grant) {
            // A trust file that cannot be written must not fail a read. The next login reports it.
            let _ = self.trust.pin(&self.keyring, Vec::new(), version).keep();
        }
    }

    fn seal_query_as(&self, form: QueryForm, text: &str) -> Result<Ciphertext, Error> {
        let plain = Kept::attach(&self.kept()?, &form.encode(text.as_bytes()));
        self.seal_content(Content::Query, Intent::Query, &plain)
    }

    pub(crate) fn seal_content(
        &self,
        content: Content,
        intent: Intent,
        plain: &[u8],
    ) -> Result<Ciphertext, Error> {
        let scope = Scope::Sealed { salt: self.salt, intent };
        let (epoch, key) = self.epochs.sealing_key();
        let header = Header { content, keyring: self.token.keyring, epoch, scope };
        header.seal(&key, plain).map(Ciphertext)
    }
}

impl Ciphertext {
    /// The text format, which needs no escaping in SQL, COPY, CSV or an array.
    pub fn text(&self) -> String {
        value::to_text(&self.0)
    }

    /// The binary format.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}
