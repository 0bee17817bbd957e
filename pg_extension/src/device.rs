//! Device keys, and the type of the filters that devices write.

mod trapdoor;

use std::ffi::{CStr, CString};

use bsse_device::{Filter, KeyId, Shape};
use bsse_wire::{
    Code, Failure, Operation, Reply,
    device::{DeviceChange, DeviceEntry, DeviceOperation, DeviceReply, NewDeviceKey},
};
use pgrx::{Uuid, name, pg_extern, prelude::TableIterator};

use crate::{
    keyring,
    pg::{
        call::Call,
        error::{OrRaise, raise, required},
        spi,
        transaction::{self, Snapshot},
    },
    session::Session,
    worker::unexpected,
};

/// Refuses input under a withdrawn key. Nothing in a reading tells when it was sealed, so only the
/// server, as it takes one in, can tell those from before from those from after. It needs no worker.
///
/// Earlier readings come in again by replication, and from a dump. pg_dump's scripts turn off
/// `check_function_bodies`; anyone can, so that counts only for a role that may restore keyrings.
pub fn admit(key: KeyId) {
    let sql = "SELECT FROM bsse.withdrawn_device_keys WHERE id = $1
               AND current_setting('session_replication_role') <> 'replica'
               AND (current_setting('check_function_bodies')::boolean
                    OR NOT has_table_privilege($2::name, 'bsse.keyrings', 'INSERT'))";
    let (key, role) = (Uuid::from_bytes(key), transaction::session_role());
    if !spi::select(&Snapshot::latest(), sql, &[&key, &role], |_| ()).is_empty() {
        raise(
            Failure::new(Code::INSUFFICIENT_PRIVILEGE, format!("device key {key} was withdrawn"))
                .hint(
                    "Provision the device with a new key. Restore earlier readings as a superuser.",
                ),
        );
    }
}

#[pg_extern]
fn create_device_key(name: Option<&str>, bits: Option<i32>, hashes: Option<i32>) -> String {
    let new = NewDeviceKey {
        name: required(name, "name").to_owned(),
        bits: required(bits, "bits"),
        hashes: required(hashes, "hashes"),
    };
    let session = Session::require();
    keyring::lock(session.keyring());
    let created = session.call(Operation::Device(DeviceOperation::Create(new)));
    let Reply::Device(DeviceReply::Created { record, key }) = created else { unexpected() };
    keyring::store(session.keyring(), &record);
    String::from_utf8_lossy(&key.0).into_owned()
}

#[pg_extern]
fn allow_device_comparisons(name: Option<&str>) {
    change(required(name, "name"), DeviceChange::AllowComparisons);
}

#[pg_extern]
fn withdraw_device_key(name: Option<&str>) {
    let name = required(name, "name");
    change(name, DeviceChange::Withdraw);
    let entry = entries().into_iter().find(|entry| entry.name == name);
    let id = Uuid::from_bytes(entry.unwrap_or_else(|| unexpected()).id);
    spi::execute(
        "INSERT INTO bsse.withdrawn_device_keys VALUES ($1) ON CONFLICT DO NOTHING",
        &[&id],
    );
}

#[pg_extern]
fn drop_device_key(name: Option<&str>) {
    change(required(name, "name"), DeviceChange::Drop);
}

#[pg_extern]
fn device_keys() -> TableIterator<
    'static,
    (
        name!(name, String),
        name!(id, Uuid),
        name!(bits, i32),
        name!(hashes, i32),
        name!(words, i32),
        name!(withdrawn, bool),
        name!(comparable, bool),
    ),
> {
    TableIterator::new(entries().into_iter().map(|entry| {
        let DeviceEntry { id, name, shape, withdrawn, comparable } = entry;
        let shape = Shape::decode(shape).or_raise();
        let (bits, hashes) = (shape.bits().into(), shape.hashes().into());
        (name, Uuid::from_bytes(id), bits, hashes, shape.capacity() as i32, withdrawn, comparable)
    }))
}

#[pg_extern]
fn bloom_in(text: &CStr) -> Vec<u8> {
    let mut buffer = vec![0; text.count_bytes()];
    accept(Filter::parse_text(&text.to_string_lossy(), &mut buffer).or_raise())
}

#[pg_extern]
fn bloom_recv(call: Call) -> Vec<u8> {
    bloom_from_bytes(&call.input().take())
}

#[pg_extern]
fn bloom_from_bytes(bytes: &[u8]) -> Vec<u8> {
    accept(Filter::parse(bytes).or_raise())
}

#[pg_extern]
fn bloom_out(stored: &[u8]) -> CString {
    CString::new(Filter::parse(stored).or_raise().to_string()).expect("Base64 holds no NUL")
}

#[pg_extern]
fn bloom_key(stored: &[u8]) -> Uuid {
    Uuid::from_bytes(Filter::parse(stored).or_raise().key())
}

fn accept(filter: Filter) -> Vec<u8> {
    admit(filter.key());
    filter.as_bytes().to_vec()
}

fn change(name: &str, change: DeviceChange) {
    let operation = DeviceOperation::Change { name: name.to_owned(), change };
    keyring::change(Session::require(), Operation::Device(operation));
}

fn entries() -> Vec<DeviceEntry> {
    match Session::require().call(Operation::Device(DeviceOperation::List)) {
        Reply::Device(DeviceReply::Keys(entries)) => entries,
        _ => unexpected(),
    }
}
