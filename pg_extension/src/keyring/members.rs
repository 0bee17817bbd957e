//! The functions that manage a keyring on a direct connection. The worker decides who may call them.

use bsse_wire::{Access, Amendment, Code, Failure, Operation, Reply, Request, Secret};
use pgrx::{Uuid, name, pg_extern, prelude::TableIterator};

use super::{credentials, lock, lock_named, store, text};
use crate::{
    pg::{
        error::{OrRaise, raise, required},
        log, settings, spi, transaction,
    },
    session::Session,
    worker::{self, unexpected},
};

#[pg_extern]
fn add_member(member: Option<&str>, password: Option<&str>, access: Option<&str>) {
    let password = secret(password, "password");
    let member = required(member, "member").into();
    amend(Amendment::AddMember { member, password, access: parse_access(access) });
}

#[pg_extern]
fn revoke_member(member: Option<&str>) -> Option<String> {
    amend(Amendment::RevokeMember { member: required(member, "member").into() })
}

#[pg_extern]
fn trust_ca(ca_pem: Option<&str>, access: Option<&str>) {
    amend(Amendment::TrustCa {
        pem: required(ca_pem, "ca_pem").into(),
        access: parse_access(access),
    });
}

#[pg_extern]
fn distrust_ca(ca_pem: Option<&str>) -> Option<String> {
    amend(Amendment::DistrustCa { pem: required(ca_pem, "ca_pem").into() })
}

#[pg_extern]
fn change_password(old: Option<&str>, new: Option<&str>) {
    amend(Amendment::ChangePassword { old: secret(old, "old"), new: secret(new, "new") });
}

#[pg_extern]
fn rotate_keys() {
    amend(Amendment::RotateKeys);
}

#[pg_extern]
fn members() -> TableIterator<
    'static,
    (name!(member, String), name!(access, &'static str), name!(login, &'static str)),
> {
    let Reply::Members(members) = Session::require().call(Operation::Members) else { unexpected() };
    TableIterator::new(
        members.into_iter().map(|it| (it.name.clone(), it.access.name(), it.login())),
    )
}

#[pg_extern]
fn recover(
    keyring: Option<&str>,
    recovery_key: Option<&str>,
    member: Option<&str>,
    password: Option<&str>,
) {
    let owner = credentials(keyring, member, password);
    let recovery_key = secret(recovery_key, "recovery_key");
    let (id, record) = lock_named(&owner.keyring).unzip();
    let request = Request::Recover { recovery_key, owner, record: record.map(Into::into) };
    let (Some(id), Reply::Record(record)) = (id, worker::call(request).or_raise()) else {
        unexpected()
    };
    store(id, &record);
}

/// Triggers and foreign keys on `bsse.keyrings` delete all else that is the keyring's.
#[pg_extern]
fn drop_keyring(keyring: Option<&str>) {
    let session = Session::require();
    if session.client().or_raise().keyring != required(keyring, "keyring") {
        let message = "the session is not one of the keyring that is to be dropped";
        raise(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message).hint("Log in as its owner."));
    }
    transaction::require_read_committed("a keyring can be dropped");
    lock(session.keyring());
    session.call(Operation::DropKeyring);
    spi::execute(
        "DELETE FROM bsse.keyrings WHERE id = $1",
        &[&Uuid::from_bytes(session.keyring())],
    );
    Session::forget();
    settings::set_session("", false);
}

/// Returns the new recovery key, if there is one.
fn amend(amendment: Amendment) -> Option<String> {
    let session = Session::require();
    lock(session.keyring());
    let Reply::Amended { record, recovery_key } = session.call(Operation::Amend(amendment)) else {
        unexpected()
    };
    store(session.keyring(), &record);
    recovery_key.as_ref().map(text)
}

fn secret(argument: Option<&str>, name: &'static str) -> Secret {
    log::conceal();
    Secret::new(required(argument, name))
}

fn parse_access(access: Option<&str>) -> Access {
    required(access, "access").parse().or_raise()
}
