//! The values that this transaction has lately opened to compare them.
//!
//! Plaintext stays here, in the backend's memory, while PostgreSQL sorts and spills ciphertext. The
//! cache holds at least as many values as a sort does at a time, and is wiped when the transaction
//! ends or the session changes. Its key is the whole ciphertext, so a damaged copy never hits.

use std::{cell::RefCell, collections::HashMap, mem, rc::Rc};

use bsse_wire::Token;

use super::operand::Plain;
use crate::{
    pg::{operator::work_mem, transaction},
    session::Session,
};

/// What the allocator and the table add to an entry.
const ENTRY_OVERHEAD: usize = 64;

/// How many times `work_mem` each half of the cache may grow to.
const HALF_SIZE: usize = 3;

thread_local! {
    static CACHE: RefCell<Option<Cache>> = const { RefCell::new(None) };
}

type Half = HashMap<Vec<u8>, Rc<Plain>>;

/// Using a value moves it to `recent`. When that is full, it replaces `older`.
struct Cache {
    token: Token,
    recent: Half,
    recent_size: usize,
    older: Half,
}

/// The length of the longest ciphertext that is worth keeping.
pub fn largest_value() -> usize {
    work_mem()
}

pub fn get_or_open(
    session: Session,
    stored: &[u8],
    open: impl FnOnce() -> Option<Plain>,
) -> Option<Rc<Plain>> {
    with_cache(session, |cache| cache.get(stored)).or_else(|| {
        let plain = Rc::new(open()?);
        with_cache(session, |cache| cache.insert(stored.to_vec(), &plain));
        Some(plain)
    })
}

fn with_cache<T>(session: Session, body: impl FnOnce(&mut Cache) -> T) -> T {
    let token = session.token();
    CACHE.with_borrow_mut(|slot| {
        if slot.is_none() {
            transaction::when_generation_ends(|| CACHE.set(None));
        }
        slot.take_if(|cache| cache.token != token);
        let empty = || Cache { token, recent: Half::new(), recent_size: 0, older: Half::new() };
        body(slot.get_or_insert_with(empty))
    })
}

impl Cache {
    fn get(&mut self, stored: &[u8]) -> Option<Rc<Plain>> {
        self.recent.get(stored).cloned().or_else(|| {
            let (stored, plain) = self.older.remove_entry(stored)?;
            self.insert(stored, &plain);
            Some(plain)
        })
    }

    fn insert(&mut self, stored: Vec<u8>, plain: &Rc<Plain>) {
        if self.recent_size > HALF_SIZE * work_mem() {
            self.older = mem::take(&mut self.recent);
            self.recent_size = 0;
        }
        self.recent_size += stored.len() + plain.size() + ENTRY_OVERHEAD;
        self.recent.insert(stored, Rc::clone(plain));
    }
}
