//! Keyrings and logins.

mod members;

use std::cell::Cell;

use bsse_wire::{Code, Credentials, Failure, Id, Operation, Reply, Request, Secret, Token};
use pgrx::{Uuid, name, pg_extern, prelude::TableIterator};

use crate::{
    epoch,
    pg::{
        call::{Call, Dynamic},
        error::{OrRaise, raise, required},
        invalidation, log,
        lookup::{Key, Lookup},
        rows::Firing,
        settings, spi,
        transaction::{self, Snapshot},
    },
    session::Session,
    worker::{self, unexpected},
};

thread_local! {
    /// The last session that was found to be a writer's. A session's access never changes.
    static WRITER: Cell<Option<Token>> = const { Cell::new(None) };
}

/// What the worker says of itself.
pub struct WorkerInfo {
    version: String,
    attestation: String,
    pub analyzer_version: u16,
}

/// Changes whenever a record may have: with the transaction's generation, and as soon as another
/// transaction commits a change. So a revocation does not wait for open transactions to end.
pub fn generation() -> u64 {
    transaction::generation().wrapping_add(invalidation::received())
}

/// A keyring's record as it now stands, whatever the transaction's snapshot.
pub fn record(keyring: Id) -> Option<Vec<u8>> {
    let key = [(0, Key::Id(keyring))];
    Lookup::open("keyrings").rows(&Snapshot::latest(), key, |row| row.get(2)).pop()
}

/// Like [`record`], by name.
pub fn record_named(name: &str) -> Option<Vec<u8>> {
    let sql = "SELECT record FROM bsse.keyrings WHERE name = $1";
    spi::select(&Snapshot::latest(), sql, &[&name], |row| row.get(0)).pop()
}

/// Stores a new keyring.
pub fn insert(id: Id, name: &str, record: &[u8]) {
    let sql = "SELECT bsse.may_create_keyrings()";
    if spi::select_as_caller(&Snapshot::latest(), sql, &[], |row| row.get::<bool>(0)) != [true] {
        let message = "permission denied for function bsse_create_keyring";
        raise(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message));
    }
    let sql = "INSERT INTO bsse.keyrings VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING id";
    if spi::execute_returning(sql, &[&Uuid::from_bytes(id), &name, &record], |_| ()).is_empty() {
        raise(
            Failure::new(Code::DUPLICATE_OBJECT, format!("keyring \"{name}\" already exists"))
                .hint("Log in to it with bsse_login(), or choose another name."),
        );
    }
    transaction::commit_durably();
}

/// Has the worker make the next record of the session's keyring, and stores it.
pub fn change(session: Session, operation: Operation) {
    lock(session.keyring());
    let Reply::Record(record) = session.call(operation) else { unexpected() };
    store(session.keyring(), &record);
}

/// Waits for other changes to a keyring, so that none is lost. Returns its record.
pub fn lock(keyring: Id) -> Option<Vec<u8>> {
    let sql = "SELECT record FROM bsse.keyrings WHERE id = $1 FOR NO KEY UPDATE";
    let locked = spi::execute_returning(sql, &[&Uuid::from_bytes(keyring)], |row| row.get(0)).pop();
    // The worker would be shown that record, and its next one would replace no row.
    if locked.is_none() && record(keyring).is_some() {
        let message = "could not serialize access to a keyring that is newer than the snapshot";
        raise(Failure::new(Code::SERIALIZATION_FAILURE, message).hint("Retry the transaction."));
    }
    transaction::end_generation();
    locked
}

/// Like [`lock`], by name.
pub fn lock_named(name: &str) -> Option<(Id, Vec<u8>)> {
    let sql = "SELECT id, record FROM bsse.keyrings WHERE name = $1 FOR NO KEY UPDATE";
    spi::execute_returning(sql, &[&name], |row| (*row.get::<Uuid>(0).as_bytes(), row.get(1))).pop()
}

/// Replaces the record of a keyring that this transaction has locked. Clients pin it and users
/// keep its recovery key, so no crash may take it back.
pub fn store(keyring: Id, record: &[u8]) {
    let sql = "UPDATE bsse.keyrings SET record = $2 WHERE id = $1";
    spi::execute(sql, &[&Uuid::from_bytes(keyring), &record]);
    transaction::commit_durably();
    epoch::note_change();
    transaction::end_generation();
}

/// Refuses a reader's session. Values are sealed without the worker, so unless an index follows a
/// column, only this tells a reader not to write to it.
pub fn require_writer() {
    let session = Session::require();
    if WRITER.get() != Some(session.token()) {
        session.call(Operation::RequireWriter);
        WRITER.set(Some(session.token()));
    }
}

pub fn describe_worker() -> WorkerInfo {
    match worker::call(Request::Describe).or_raise() {
        Reply::Worker { version, attestation, analyzer_version } => {
            WorkerInfo { version, attestation, analyzer_version }
        }
        _ => unexpected(),
    }
}

/// Fires after a record is changed or deleted.
#[pg_extern]
fn announce_keyrings(call: Call) -> Dynamic {
    let firing = Firing::of(call);
    invalidation::announce(firing.table());
    firing.done()
}

#[pg_extern]
fn create_keyring(keyring: Option<&str>, member: Option<&str>, password: Option<&str>) -> String {
    let owner = credentials(keyring, member, password);
    let name = owner.keyring.clone();
    let created = worker::call(Request::CreateKeyring(owner)).or_raise();
    let Reply::Created { id, record, recovery_key } = created else { unexpected() };
    insert(id, &name, &record);
    text(&recovery_key)
}

#[pg_extern]
fn login(
    keyring: Option<&str>,
    member: Option<&str>,
    password: Option<&str>,
    local: Option<bool>,
) -> String {
    let credentials = credentials(keyring, member, password);
    let local = required(local, "local");
    let request = Request::Login {
        record: record_named(&credentials.keyring).map(Into::into),
        credentials,
        role: transaction::session_role(),
        idle_seconds: settings::session_timeout_seconds(),
    };
    let Reply::Token(token) = worker::call(request).or_raise() else { unexpected() };
    let token = token.expose();
    settings::set_session(&token, local);
    token
}

#[pg_extern]
fn logout() {
    Session::confirm_input();
    if let Some(Ok(session)) = Session::parse() {
        let role = transaction::session_role();
        worker::call(Request::Logout { token: session.token(), role }).or_raise();
    }
    Session::forget();
    settings::set_session("", false);
}

/// Anyone can write a token that names a keyring, so the worker confirms it.
#[pg_extern]
fn keyring_id() -> Option<Uuid> {
    let session = Session::current()?;
    session.client().or_raise();
    Some(Uuid::from_bytes(session.keyring()))
}

/// A session that has ended shows as none, since this is where one looks to find out.
#[pg_extern]
#[expect(clippy::type_complexity, reason = "pgrx reads the columns from the signature")]
fn status() -> TableIterator<
    'static,
    (
        name!(worker_version, String),
        name!(attestation, String),
        name!(keyring, Option<String>),
        name!(member, Option<String>),
        name!(channel, Option<&'static str>),
    ),
> {
    let worker = describe_worker();
    let session = Session::parse().and_then(Result::ok);
    let client = match session.filter(|s| record(s.keyring()).is_some()).map(Session::client) {
        Some(Err(failure)) if failure.code == Code::INVALID_AUTHORIZATION => None,
        client => client.map(OrRaise::or_raise),
    };
    TableIterator::once((
        worker.version,
        worker.attestation,
        client.as_ref().map(|client| client.keyring.clone()),
        client.as_ref().map(|client| client.member.clone()),
        client.map(|client| if client.is_sealed() { "sealed" } else { "direct" }),
    ))
}

fn credentials(keyring: Option<&str>, member: Option<&str>, password: Option<&str>) -> Credentials {
    log::conceal();
    Credentials {
        keyring: required(keyring, "keyring").to_owned(),
        member: required(member, "member").to_owned(),
        password: Secret::new(required(password, "password")),
    }
}

fn text(secret: &Secret) -> String {
    String::from_utf8_lossy(&secret.0).into_owned()
}
