//! The values that this transaction has lately opened to compare them.
//!
//! Plaintext stays here, in the backend's memory, while PostgreSQL sorts and spills ciphertext. The
//! cache is wiped when the transaction ends or the session changes. A hit needs the whole
//! ciphertext to match, so a damaged copy never gets one.

use std::{cell::RefCell, collections::HashMap, mem, rc::Rc};

use bsse_wire::Token;

use super::operand::Plain;
use crate::{
    pg::{operator::work_mem, transaction},
    session::Session,
};

/// What the allocator and the table add to an entry.
const ENTRY_OVERHEAD: usize = 96;

/// How many times `work_mem` each half of the cache may grow to.
const HALF_SIZE: usize = 3;

/// How many values [`Keep::Briefly`] keeps.
const BRIEF: usize = 64;

thread_local! {
    static CACHE: RefCell<Option<Cache>> = const { RefCell::new(None) };
}

/// How long a value is worth keeping.
#[derive(Clone, Copy)]
pub enum Keep {
    /// Long enough for a filter, whose constants come again with each row.
    Briefly,
    /// For at least as many values as a sort holds at a time.
    ForSort,
}

/// By [`fingerprint`].
type Half = HashMap<u64, Entry, foldhash::fast::RandomState>;

struct Entry {
    stored: Vec<u8>,
    plain: Rc<Plain>,
}

struct Cache {
    token: Token,
    /// A value's one possible place is its fingerprint, modulo the length.
    brief: [Option<Entry>; BRIEF],
    /// Using a value moves it here. When this is full, it replaces `older`.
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
    keep: Keep,
    open: impl FnOnce() -> Option<Plain>,
) -> Option<Rc<Plain>> {
    // Long values go where their size is counted.
    let keep = if stored.len() > largest_value() / BRIEF { Keep::ForSort } else { keep };
    with_cache(session, |cache| cache.get(stored, keep)).or_else(|| {
        let plain = Rc::new(open()?);
        with_cache(session, |cache| match keep {
            Keep::Briefly => cache.insert_briefly(stored, Rc::clone(&plain)),
            Keep::ForSort => {
                cache.insert(Entry { stored: stored.to_vec(), plain: Rc::clone(&plain) })
            }
        });
        Some(plain)
    })
}

fn with_cache<T>(session: Session, body: impl FnOnce(&mut Cache) -> T) -> T {
    let token = session.token();
    CACHE.with_borrow_mut(|slot| {
        if slot.is_none() {
            transaction::when_generation_ends(|| CACHE.set(None));
        }
        if slot.as_ref().is_some_and(|cache| cache.token != token) {
            *slot = None;
        }
        body(slot.get_or_insert_with(|| Cache::new(token)))
    })
}

impl Cache {
    fn new(token: Token) -> Self {
        let (recent, older) = Default::default();
        Self { token, brief: [const { None }; BRIEF], recent, recent_size: 0, older }
    }

    fn get(&mut self, stored: &[u8], keep: Keep) -> Option<Rc<Plain>> {
        let key = fingerprint(stored);
        let entry = match keep {
            Keep::Briefly => self.brief[key as usize % BRIEF].as_ref(),
            Keep::ForSort => self.recent.get(&key),
        };
        match (entry, keep) {
            (Some(entry), _) => (entry.stored == stored).then(|| Rc::clone(&entry.plain)),
            (None, Keep::Briefly) => None,
            (None, Keep::ForSort) => {
                let entry = self.older.remove(&key)?;
                self.insert(entry);
                self.get(stored, keep)
            }
        }
    }

    fn insert_briefly(&mut self, stored: &[u8], plain: Rc<Plain>) {
        match &mut self.brief[fingerprint(stored) as usize % BRIEF] {
            Some(entry) => {
                stored.clone_into(&mut entry.stored);
                entry.plain = plain;
            }
            place => *place = Some(Entry { stored: stored.to_vec(), plain }),
        }
    }

    fn insert(&mut self, entry: Entry) {
        let key = fingerprint(&entry.stored);
        if self.recent_size > HALF_SIZE * work_mem() {
            self.older = mem::take(&mut self.recent);
            self.recent_size = 0;
        }
        self.recent_size += entry.stored.len() + entry.plain.size() + ENTRY_OVERHEAD;
        self.recent.insert(key, entry);
    }
}

/// The end of a ciphertext, which is an authenticator and so evenly spread.
pub fn fingerprint(stored: &[u8]) -> u64 {
    stored.last_chunk().map_or(0, |&tail| u64::from_le_bytes(tail))
}
