//! Tests filters for a word. The type `bsse.trapdoor` holds all that takes:
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | format version |
//! | 1 | 1 if filters of other keys are skipped, 0 if they are an error |
//! | 2 + 35 n | n, and for each device key, in order of id: its id, its shape, the word's trapdoor |
//! | the rest | the word, encrypted, for the worker to check a match with |

use std::{cell::RefCell, collections::HashMap};

use bsse_crypto::sha256;
use bsse_device::{Filter, KeyId, Shape, Trapdoor};
use bsse_value::Kind;
use bsse_wire::{
    Code, Failure, Operation, Reply,
    device::{DeviceOperation, DeviceReply},
    value::Content,
};
use pgrx::{Uuid, pg_extern};

use crate::{
    compare::is_readable,
    pg::{error::OrRaise, log, transaction},
    session::{Session, plaintext_given},
    worker::unexpected,
};

const VERSION: u8 = 1;
const ENTRY_LEN: usize = size_of::<KeyId>() + 3 + 16;

/// How many trapdoors a transaction keeps before it starts afresh.
const MAX_KEPT: usize = 256;

thread_local! {
    /// PostgreSQL calls `bsse_trapdoor` again for every row that it tests. These are by the hash of
    /// the session and the arguments, so no word stays behind.
    static KEPT: RefCell<HashMap<[u8; 32], Vec<u8>>> = RefCell::default();
}

struct Trapdoors<'a> {
    skips_others: bool,
    entries: &'a [[u8; ENTRY_LEN]],
    word: &'a [u8],
}

#[pg_extern]
fn trapdoor_of_text(name: &str, word: &str, skip_others: bool) -> Vec<u8> {
    log::conceal();
    trapdoor(name, word.as_bytes(), skip_others, |session| {
        (!session.is_sealed()).then_some(()).ok_or_else(plaintext_given).or_raise();
        session.seal(Content::Value(Kind::Text), word.as_bytes())
    })
}

#[pg_extern]
fn trapdoor_of_value(name: &str, word: &[u8], skip_others: bool) -> Vec<u8> {
    trapdoor(name, word, skip_others, |_| word.to_vec())
}

/// The operator `@@`. It needs neither a login nor the worker.
#[pg_extern]
fn bloom_test(filter: &[u8], trapdoor: &[u8]) -> bool {
    Trapdoors::parse(trapdoor).or_raise().test(filter).or_raise()
}

#[pg_extern]
fn bloom_matches(filter: &[u8], text: &[u8], trapdoor: &[u8]) -> bool {
    let (session, trapdoors) = (Session::require(), Trapdoors::parse(trapdoor).or_raise());
    if !trapdoors.test(filter).or_raise() || !is_readable(session, text) {
        return false;
    }
    let (text, word) = (text.to_vec().into(), trapdoors.word.to_vec().into());
    match session.call(Operation::Device(DeviceOperation::HasWord { text, word })) {
        Reply::Holds(holds) => holds,
        _ => unexpected(),
    }
}

/// `given` is the word as the caller gave it, and `encrypted` makes a value of that.
fn trapdoor(
    name: &str,
    given: &[u8],
    skip_others: bool,
    encrypted: impl FnOnce(Session) -> Vec<u8>,
) -> Vec<u8> {
    let (session, head) = (Session::require(), [VERSION, skip_others.into()]);
    let arguments = sha256(&[&session.token().secret, &head, name.as_bytes(), &[0], given]);
    if let Some(kept) = KEPT.with_borrow(|kept| kept.get(&arguments).cloned()) {
        return kept;
    }

    let word = encrypted(session);
    let ask = DeviceOperation::Trapdoors { name: name.to_owned(), word: word.clone().into() };
    let Reply::Device(DeviceReply::Trapdoors(mut entries)) = session.call(Operation::Device(ask))
    else {
        unexpected()
    };
    entries.sort_unstable_by_key(|entry| entry.key);
    let mut made = [head, (entries.len() as u16).to_be_bytes()].concat();
    made.extend(entries.iter().flat_map(|e| [&e.key[..], &e.shape, &e.trapdoor].concat()));
    made.extend(word);

    KEPT.with_borrow_mut(|kept| {
        match kept.len() {
            0 => transaction::when_generation_ends(|| drop(KEPT.take())),
            MAX_KEPT => kept.clear(),
            _ => {}
        }
        kept.insert(arguments, made.clone());
    });
    made
}

impl<'a> Trapdoors<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Failure> {
        if let [VERSION, skip @ (0 | 1), high, low, ref rest @ ..] = *bytes
            && let count = usize::from(u16::from_be_bytes([high, low]))
            && let Some((entries, word)) = rest.split_at_checked(count * ENTRY_LEN)
        {
            return Ok(Self { skips_others: skip == 1, entries: entries.as_chunks().0, word });
        }
        Err(Failure::new(Code::INVALID_TEXT_REPRESENTATION, "the right operand is not a trapdoor")
            .hint("Write filter @@ bsse_trapdoor(name, word)."))
    }

    /// To answer false for a filter that these cannot test would hide rows, so that is an error
    /// unless it was asked for.
    fn test(&self, filter: &[u8]) -> Result<bool, Failure> {
        let filter = Filter::parse(filter)?;
        match self.find(filter.key()) {
            Some((shape, trapdoor)) if shape == filter.shape() => Ok(filter.may_hold(&trapdoor)),
            _ if self.skips_others => Ok(false),
            Some((shape, _)) => Err(other_shape(filter.shape(), shape)),
            None => Err(other_key(filter.key())),
        }
    }

    fn find(&self, key: KeyId) -> Option<(Shape, Trapdoor)> {
        let at = self.entries.binary_search_by(|entry| entry[..key.len()].cmp(&key)).ok()?;
        let (&shape, trapdoor) = self.entries[at][key.len()..].split_first_chunk()?;
        Some((Shape::decode(shape).ok()?, Trapdoor::from_bytes(trapdoor.first_chunk()?)))
    }
}

fn other_shape(found: Shape, expected: Shape) -> Failure {
    let [found, expected] = [found, expected]
        .map(|shape| format!("{} bits and {} hashes", shape.bits(), shape.hashes()));
    let message = format!("a filter has {found}, but its device key has {expected}");
    Failure::new(Code::LENGTH_MISMATCH, message)
        .hint("Correct the device that wrote it. skip_others => true leaves such filters out.")
}

fn other_key(key: KeyId) -> Failure {
    let key = Uuid::from_bytes(key);
    let message = format!("a filter is of device key {key}, which the trapdoor is not for");
    Failure::new(Code::INVALID_PARAMETER_VALUE, message).hint(
        "Give bsse_trapdoor() the name '*' for all the keyring's device keys, or skip_others => true \
         to leave other keys' filters out.",
    )
}
