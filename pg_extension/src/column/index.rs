//! The operator classes of a blind index. They read tags from headers, so building needs no keys.

use std::{cell::RefCell, collections::HashMap};

use bsse_crypto::{Zeroizing, sha256, truncate};
use bsse_value::{Kind, Settings};
use bsse_wire::{
    ColumnId, Id, Operation, Reply,
    value::{Content, Header, Scope},
};
use pgrx::pg_extern;

use crate::{
    pg::{
        call::{Call, Dynamic},
        error::OrRaise,
        opclass::{self, GinCall},
        transaction,
    },
    session::Session,
    worker::unexpected,
};

/// How many probes' keys are remembered.
const REMEMBERED: usize = 4096;

/// The GIN keys to look under; `None` for all.
type Keys = Option<Vec<i64>>;

thread_local! {
    /// The planner asks for a constant's keys, and then the executor does.
    static PROBES: RefCell<HashMap<[u8; 32], Keys>> = RefCell::default();
}

/// The value's tag, if it is one of `column`'s.
pub fn tag_in<'a>(header: &Header<'a>, column: ColumnId) -> Option<&'a [u8]> {
    match header.scope {
        Scope::Column { id, tag, .. } if id == column.0 => Some(tag),
        _ => None,
    }
}

#[pg_extern]
fn tag_options(call: Call) {
    opclass::declare_options(call);
}

#[pg_extern]
fn tag_extract_value(call: Call) -> Dynamic {
    let call = GinCall::of(call);
    let (header, _) = Header::parse(call.value().stored_head()).or_raise();
    call.value_key(gin_key(header.keyring, tag_in(&header, call.column())))
}

#[pg_extern]
fn tag_extract_query(call: Call) -> Dynamic {
    let call = GinCall::of(call);
    let (session, column) = (Session::require(), call.column());
    let keys = match (call.plain_probe(), call.indexed_type().encrypted()) {
        (Some((from, cell)), Some(Content::Value(to))) => {
            let plain = Zeroizing::new(cell.plaintext(from));
            remembered(session, column, from.code(), &plain, || {
                match from.convert(&plain, to, &Settings::default()).map(Zeroizing::new) {
                    Ok(plain) => {
                        keys_of(session, column, &session.seal(Content::Value(to), &plain))
                    }
                    // No integer equals what is out of range. For the other types, = decides.
                    Err(_) => matches!(to, Kind::Int4 | Kind::Int8).then(Vec::new),
                }
            })
        }
        _ => {
            let probe = call.value().stored();
            remembered(session, column, u8::MAX, probe, || keys_of(session, column, probe))
        }
    };
    call.query_keys(keys.as_deref())
}

#[pg_extern]
fn tag_consistent(call: Call) -> i8 {
    opclass::any_key_may_match(call)
}

/// The order of a unique blind index. Values that lack a whole tag equal only their own copies.
#[pg_extern]
fn tag_compare(left: &[u8], right: &[u8]) -> i32 {
    fn key(value: &[u8]) -> (Id, Option<Id>, &[u8]) {
        let (header, _) = Header::parse(value).or_raise();
        match header.scope {
            Scope::Column { id, tag, .. } if ColumnId(id).is_unique() => {
                (header.keyring, Some(id), tag)
            }
            _ => (header.keyring, None, value),
        }
    }
    key(left).cmp(&key(right)) as i32
}

#[pg_extern]
fn tag_equal(left: &[u8], right: &[u8]) -> bool {
    tag_compare(left, right) == 0
}

fn remembered(
    session: Session,
    column: ColumnId,
    form: u8,
    probe: &[u8],
    find: impl FnOnce() -> Keys,
) -> Keys {
    let name = sha256(&[&session.token().secret, &column.0, &[form], probe]);
    PROBES.with_borrow(|probes| probes.get(&name).cloned()).unwrap_or_else(|| {
        let keys = find();
        PROBES.with_borrow_mut(|probes| {
            if probes.is_empty() {
                transaction::when_generation_ends(|| PROBES.set(HashMap::new()));
            }
            if probes.len() < REMEMBERED {
                probes.insert(name, keys.clone());
            }
        });
        keys
    })
}

fn keys_of(session: Session, column: ColumnId, probe: &[u8]) -> Keys {
    let (header, _) = Header::parse(probe).or_raise();
    if header.keyring != session.keyring() {
        return Some(Vec::new());
    }
    let Reply::Tag(tag) = session.call(Operation::Tag { column, probe: probe.to_vec().into() })
    else {
        unexpected()
    };
    tag.map(|tag| vec![gin_key(header.keyring, Some(&tag)), gin_key(header.keyring, None)])
}

/// Each keyring has one key for all its values that lack the tag. Keys that collide only add
/// candidates. This is a stored format.
fn gin_key(keyring: Id, tag: Option<&[u8]>) -> i64 {
    i64::from_be_bytes(truncate(sha256(&[&keyring, tag.unwrap_or_default()])))
}
