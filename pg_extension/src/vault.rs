//! Vaults. The backend passes a request on, and fetches and stores what the worker asks it to.

mod storage;

use bsse_wire::{
    Code, Failure, Operation, Reply,
    vault::{Profile, VaultShape},
};
use pgrx::pg_extern;

use self::storage::Storage;
use crate::{
    keyring,
    pg::{
        error::{OrRaise, raise, required},
        transaction,
    },
    session::Session,
    worker::unexpected,
};

type Names = Option<Vec<Option<String>>>;

#[pg_extern]
#[expect(clippy::too_many_arguments, reason = "they are the SQL function's")]
fn create_vault(
    name: Option<&str>,
    words: Names,
    filters: Names,
    profile: Option<&str>,
    capacity: Option<i32>,
    document_size: Option<i32>,
    top: Option<i32>,
    language: Option<&str>,
    unaccent: Option<bool>,
) {
    let list = |names: Names, what| {
        required(names, what).into_iter().map(|name| required(name, "a field's name")).collect()
    };
    let mut shape = VaultShape::new(&[], &[]);
    shape.words = list(words, "words");
    shape.filters = list(filters, "filters");
    shape.language = required(language, "language").into();
    shape.unaccent = required(unaccent, "unaccent");
    shape.profile =
        Profile::new(required(profile, "profile"), [capacity, document_size, top]).or_raise();
    let (session, name) = (Session::require(), required(name, "name"));
    let mut storage = Storage::new(session.keyring(), name);
    change(session, &mut storage, Operation::CreateVault { name: name.into(), shape });
}

#[pg_extern]
fn drop_vault(name: Option<&str>) {
    let (session, name) = (Session::require(), required(name, "name"));
    let mut storage = Storage::new(session.keyring(), name);
    change(session, &mut storage, Operation::DropVault { name: name.into() });
    storage.delete();
}

#[pg_extern]
fn ask_vault(name: Option<&str>, request: Option<&[u8]>) -> Vec<u8> {
    let (name, request) = (required(name, "name"), required(request, "request").to_vec().into());
    exchange(name, Operation::AskVault { name: name.into(), request })
}

#[pg_extern]
fn call_vault(name: &str, message: &[u8], alone: bool) -> Vec<u8> {
    if alone && transaction::is_in_block() {
        let message = "this request to a vault cannot run inside a transaction block";
        raise(Failure::new(Code::new("25001"), message).hint("Use Vault::transaction."));
    }
    exchange(name, Operation::CallVault { name: name.into(), message: message.to_vec().into() })
}

/// Changes the keyring's list of vaults.
fn change(session: Session, storage: &mut Storage, operation: Operation) {
    keyring::lock(session.keyring());
    let changed = session.exchange(operation, |need| storage.meet(need)).or_raise();
    let Reply::Record(record) = changed else { unexpected() };
    keyring::store(session.keyring(), &record);
}

fn exchange(name: &str, operation: Operation) -> Vec<u8> {
    let session = Session::require();
    let mut storage = Storage::new(session.keyring(), name);
    match session.exchange(operation, |need| storage.meet(need)) {
        Ok(Reply::Value(reply)) => reply.into_vec(),
        Ok(_) => unexpected(),
        // The keyring's record and the client's checkpoint can both be newer than an old snapshot. And
        // while a writer waits its turn, the vault can be dropped, or move to an epoch that is new to it.
        Err(failure)
            if failure.code == Code::DATA_CORRUPTED
                && (storage.is_behind() || session.is_behind()) =>
        {
            let message = "could not serialize access due to a concurrent change to the vault";
            raise(Failure::new(Code::SERIALIZATION_FAILURE, message).hint("Retry the transaction."))
        }
        Err(failure) => raise(failure),
    }
}
