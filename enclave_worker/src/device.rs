//! Device keys: their entries in a keyring, and the trapdoors that search their filters.
//!
//! A device cannot follow a rotation, so its secrets derive from the keyring's root and its id.

use bsse_crypto::{Key, Purpose, Zeroizing, random, truncate};
use bsse_device::{DeviceKey, KeyId, Shape, Word, words};
use bsse_value::Kind;
use bsse_wire::{
    Code, Failure, Reply, Secret,
    device::{DeviceChange, DeviceEntry, DeviceOperation, DeviceReply, KeyTrapdoor, NewDeviceKey},
    value::{Content, Value},
};

use crate::{
    keyring::{Keyring, Next},
    session::Context,
    worker::Worker,
};

/// The keyring's record holds each entry, and goes to the worker in every transaction.
const MAX_KEYS: usize = 1000;
const MAX_NAME_LEN: usize = 63;

/// Ends a name that stands for all those that start so.
const WILDCARD: char = '*';

pub fn operate(
    worker: &Worker,
    context: &Context,
    operation: DeviceOperation,
) -> Result<Reply, Failure> {
    let keyring = &context.keyring;
    Ok(match operation {
        DeviceOperation::Create(new) => {
            let (next, key) = create(worker, context, new)?;
            Reply::Device(DeviceReply::Created { record: next.record.into(), key })
        }
        DeviceOperation::Change { name, change: how } => {
            Reply::Record(change(worker, context, &name, how)?.record.into())
        }
        DeviceOperation::List => Reply::Device(DeviceReply::Keys(keyring.devices().to_vec())),
        DeviceOperation::Trapdoors { name, word } => {
            let word = open_text(keyring, &word)?;
            Reply::Device(DeviceReply::Trapdoors(trapdoors(keyring, &name, one_word(&word)?)?))
        }
        DeviceOperation::HasWord { text, word } => {
            let (text, word) = (open_text(keyring, &text)?, open_text(keyring, &word)?);
            let wanted = one_word(&word)?;
            Reply::Holds(words(&text).any(|word| word == wanted))
        }
    })
}

/// Returns the keyring's next version, and the text to provision a device with.
pub fn create(
    worker: &Worker,
    context: &Context,
    NewDeviceKey { name, bits, hashes }: NewDeviceKey,
) -> Result<(Next, Secret), Failure> {
    let keyring = &context.keyring;
    check_new_name(keyring, &name)?;
    let shape = Shape::new(bits, hashes)?.encode();
    let entry = DeviceEntry { id: random(), name, shape, withdrawn: false, comparable: false };
    let mut text = String::with_capacity(DeviceKey::TEXT_LEN);
    device_key(keyring, &entry)?.expose(&mut text).expect("a string takes any text");
    let key = Secret::new(text);
    Ok((amend(worker, context, |entries| entries.push(entry))?, key))
}

/// The key of a device's readings. Once its entry is gone, they open no more.
pub fn value_key(keyring: &Keyring, id: KeyId) -> Result<Key, Failure> {
    if keyring.devices().iter().all(|entry| entry.id != id) {
        let message = "the reading was sealed with a device key that the keyring does not have";
        return Err(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message).hint(
            "The key was dropped, or its creation rolled back. Delete its rows, which \
             bsse_device_key_id(filter) finds.",
        ));
    }
    Ok(keyring.lasting_key(Purpose::DeviceValues, &id))
}

fn change(
    worker: &Worker,
    context: &Context,
    name: &str,
    change: DeviceChange,
) -> Result<Next, Failure> {
    let entries = context.keyring.devices();
    let at = entries.iter().position(|entry| entry.name == name).ok_or_else(|| unknown(name))?;
    if change == DeviceChange::Drop && !entries[at].withdrawn {
        let message = format!("device key \"{name}\" is in use");
        return Err(Failure::new(Code::NOT_IN_PREREQUISITE_STATE, message)
            .hint("Withdraw it first. Dropping it makes all its readings unreadable."));
    }
    amend(worker, context, |entries| match change {
        DeviceChange::AllowComparisons => entries[at].comparable = true,
        DeviceChange::Withdraw => (entries[at].withdrawn, entries[at].comparable) = (true, false),
        DeviceChange::Drop => drop(entries.remove(at)),
    })
}

fn amend(
    worker: &Worker,
    context: &Context,
    change: impl FnOnce(&mut Vec<DeviceEntry>),
) -> Result<Next, Failure> {
    context.keyring.amend(worker.key.get()?, context.session.identity(), |draft| {
        change(&mut draft.policy.devices);
        Ok(())
    })
}

fn trapdoors(keyring: &Keyring, name: &str, word: Word) -> Result<Vec<KeyTrapdoor>, Failure> {
    let is_named = |entry: &&DeviceEntry| match name.strip_suffix(WILDCARD) {
        Some(start) => entry.name.starts_with(start),
        None => entry.name == name,
    };
    let mut named = keyring.devices().iter().filter(is_named).peekable();
    named.peek().ok_or_else(|| unknown(name))?;
    let trapdoor = |entry: &DeviceEntry| {
        let trapdoor = *device_key(keyring, entry)?.trapdoor(word).expose();
        Ok(KeyTrapdoor { key: entry.id, shape: entry.shape, trapdoor })
    };
    named.map(trapdoor).collect()
}

fn device_key(keyring: &Keyring, entry: &DeviceEntry) -> Result<DeviceKey, Failure> {
    let [values, words] = [Purpose::DeviceValues, Purpose::DeviceWords]
        .map(|purpose| keyring.lasting_key(purpose, &entry.id));
    let (shape, words) = (Shape::decode(entry.shape)?, Zeroizing::new(truncate(*words.expose())));
    Ok(DeviceKey::new(keyring.id(), entry.id, shape, values.expose(), &words))
}

fn open_text(keyring: &Keyring, value: &[u8]) -> Result<Zeroizing<Vec<u8>>, Failure> {
    keyring.open(&Value::parse_as(value, Content::Value(Kind::Text))?)
}

fn one_word(text: &[u8]) -> Result<Word<'_>, Failure> {
    Word::only(text).ok_or_else(|| {
        Failure::new(Code::INVALID_PARAMETER_VALUE, "a trapdoor is for exactly one word")
            .hint("White space separates words. Make a trapdoor for each, and combine the tests.")
    })
}

fn check_new_name(keyring: &Keyring, name: &str) -> Result<(), Failure> {
    if !(1..=MAX_NAME_LEN).contains(&name.len()) || name.contains([WILDCARD, '\0']) {
        let message = format!(
            "the name of a device key must have 1 to {MAX_NAME_LEN} bytes, and no {WILDCARD}"
        );
        return Err(Failure::new(Code::INVALID_PARAMETER_VALUE, message));
    }
    if keyring.devices().iter().any(|entry| entry.name == name) {
        let message = format!("device key \"{name}\" already exists");
        return Err(Failure::new(Code::DUPLICATE_OBJECT, message)
            .hint("Choose another name. A key is shown only when it is created."));
    }
    if keyring.devices().len() >= MAX_KEYS {
        let message = format!("the keyring has reached the limit of {MAX_KEYS} device keys");
        return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
            .hint("Drop keys whose readings you no longer need, or let devices share a key."));
    }
    Ok(())
}

fn unknown(name: &str) -> Failure {
    Failure::new(Code::UNDEFINED_OBJECT, format!("the keyring has no device key \"{name}\""))
        .hint("bsse_device_keys() lists them.")
}
