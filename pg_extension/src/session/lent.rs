//! The keys that the worker has lent to this backend.
//!
//! A direct session may open any value of its keyring. So with a plaintext the worker also sends the
//! key that it was under, and the other values of that column, or of the login that wrote it, cost
//! no round trip. No such key leads to its epoch's. They lie in memory that is neither swapped nor
//! dumped, and serve only a session that the worker has confirmed in this transaction.

use std::{cell::RefCell, collections::HashMap};

use bsse_crypto::{HiddenKeys, Key, Zeroizing};
use bsse_wire::{
    Failure, Token,
    value::{KeyName, Value},
};

use super::Client;

thread_local! {
    static LENT: RefCell<Option<Lent>> = const { RefCell::new(None) };
}

struct Lent {
    token: Token,
    keys: HiddenKeys,
    places: HashMap<KeyName, usize, foldhash::fast::RandomState>,
}

/// `None` if the value's key is not here.
pub fn open(client: &Client, value: &Value) -> Option<Result<Zeroizing<Vec<u8>>, Failure>> {
    LENT.with_borrow(|lent| {
        let lent = lent.as_ref().filter(|lent| lent.token == client.token)?;
        let place = *lent.places.get(&value.header.key_name()?)?;
        Some(value.open_with(|head, body| lent.keys.open(place, head, body)))
    })
}

/// Keeps the key of `value`, if there is hidden memory for it. A full list starts anew.
pub fn keep(client: &Client, value: &Value, key: &Key) {
    LENT.with_borrow_mut(|lent| {
        lent.take_if(|lent| {
            lent.token != client.token || lent.places.len() == HiddenKeys::CAPACITY
        });
        if lent.is_none() {
            let new = |keys| Lent { token: client.token, keys, places: HashMap::default() };
            *lent = HiddenKeys::new().map(new);
        }
        if let Some(lent) = lent {
            lent.places.extend(value.header.key_name().zip(lent.keys.push(key)));
        }
    });
}

pub fn forget() {
    LENT.set(None);
}
