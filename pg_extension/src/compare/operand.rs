//! Gets two operands to where they can be compared.
//!
//! A backend that may open values compares them itself. Otherwise the worker compares.

use std::{cmp::Ordering, rc::Rc};

use bsse_crypto::Zeroizing;
use bsse_value::{Kind, integer_key, like};
use bsse_wire::{Code, Failure, Operation, Pair, Reply, Test, value::Content};

use super::{
    cache::{self, Keep},
    is_readable,
};
use crate::{
    pg::{
        datum::Cell,
        error::{OrRaise, raise},
        operator::{self, Argument},
    },
    session::{Session, plaintext_given},
    worker::unexpected,
};

pub enum Operands {
    Opened(Rc<Plain>, Rc<Plain>),
    Encrypted(Session, Pair),
}

/// A plaintext, ready to be compared many times.
pub struct Plain {
    kind: Kind,
    bytes: Zeroizing<Vec<u8>>,
    key: SortKey,
}

enum SortKey {
    /// The plaintext is its own.
    Same,
    /// That of an `int8`, for an integer of any width.
    Integer(Zeroizing<[u8; 8]>),
    Other(Zeroizing<Vec<u8>>),
}

impl Operands {
    /// `None` if either belongs to another keyring. At least one must be encrypted.
    pub fn of(session: Session, left: &Argument, right: &Argument, keep: Keep) -> Option<Self> {
        let open = |value: &Argument| open(session, value.stored(), keep);
        let beside = |opened: &Plain, cell: Cell| Rc::new(Plain::beside(opened.kind, cell));
        Some(match (left.plain(), right.plain()) {
            (Some(_), _) | (_, Some(_)) if session.is_sealed() => raise(plaintext_given()),
            (Some(left), _) => {
                let right = open(right)?;
                Self::Opened(beside(&right, left), right)
            }
            (_, Some(right)) => {
                let left = open(left)?;
                Self::Opened(Rc::clone(&left), beside(&left, right))
            }
            _ if !session.is_sealed() && may_open(left) && may_open(right) => {
                Self::Opened(open(left)?, open(right)?)
            }
            _ => {
                let own = |value: &Argument| {
                    is_readable(session, value.stored()).then(|| value.stored().to_vec().into())
                };
                Self::Encrypted(session, Pair { left: own(left)?, right: own(right)? })
            }
        })
    }

    pub fn test(self, test: Test) -> bool {
        match (self, test) {
            (Self::Encrypted(session, pair), _) => {
                match session.call(Operation::Compare(test, pair)) {
                    Reply::Holds(holds) => holds,
                    _ => unexpected(),
                }
            }
            (Self::Opened(left, right), Test::Equal) => left.compare(&right).is_eq(),
            (Self::Opened(left, right), Test::Less) => left.compare(&right).is_lt(),
            (Self::Opened(text, pattern), Test::Like | Test::ILike) => {
                like(text.kind, &text.bytes, &pattern.bytes, test == Test::ILike).or_raise()
            }
        }
    }

    pub fn order(self) -> Ordering {
        match self {
            Self::Opened(left, right) => left.compare(&right),
            Self::Encrypted(session, pair) => match session.call(Operation::Order(pair)) {
                Reply::Order(sign) => sign.cmp(&0),
                _ => unexpected(),
            },
        }
    }
}

impl Plain {
    /// Opens a value of the session's keyring; `None` if it is another's.
    pub fn open(session: Session, stored: &[u8]) -> Option<Self> {
        let (Content::Value(kind), bytes) = session.open(stored)? else { unexpected() };
        Some(Self::new(kind, bytes))
    }

    /// A number that orders as the value does, wherever two such numbers differ.
    pub fn abbreviation(&self) -> u64 {
        let (mut start, len) = ([0; 8], self.key().len().min(8));
        start[..len].copy_from_slice(&self.key()[..len]);
        u64::from_be_bytes(start)
    }

    /// The memory that it takes up, roughly.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity() + self.key().len()
    }

    fn new(kind: Kind, bytes: Zeroizing<Vec<u8>>) -> Self {
        let integer = |n: i64| SortKey::Integer(Zeroizing::new(integer_key(n)));
        let key = match kind {
            Kind::Text | Kind::Bytea | Kind::Uuid => SortKey::Same,
            Kind::Int4 if let Ok(n) = bytes[..].try_into() => integer(i32::from_be_bytes(n).into()),
            Kind::Int8 if let Ok(n) = bytes[..].try_into() => integer(i64::from_be_bytes(n)),
            _ => SortKey::Other(Zeroizing::new(kind.sort_key(&bytes).or_raise())),
        };
        Self { kind, bytes, key }
    }

    /// A plain operand. Text takes on the kind of the other side, which may ignore case.
    fn beside(other: Kind, cell: Cell) -> Self {
        let kind = if other == Kind::Citext { other } else { cell.kind() };
        Self::new(kind, Zeroizing::new(cell.plaintext(kind)))
    }

    fn key(&self) -> &[u8] {
        match &self.key {
            SortKey::Same => &self.bytes,
            SortKey::Integer(key) => &key[..],
            SortKey::Other(key) => key,
        }
    }

    fn compare(&self, other: &Self) -> Ordering {
        if let (SortKey::Integer(left), SortKey::Integer(right)) = (&self.key, &other.key) {
            u64::from_be_bytes(**left).cmp(&u64::from_be_bytes(**right))
        } else if self.kind == other.kind {
            self.key().cmp(other.key())
        } else if self.kind.compared_as(other.kind).is_some() {
            self.kind.compare(&self.bytes, other.kind, &other.bytes).or_raise()
        } else {
            // A date and a time: PostgreSQL knows the session's time zone.
            let [left, right] = [self, other].map(|v| Cell::from_plaintext(v.kind, &v.bytes));
            operator::compare_plain(left, right)
        }
    }
}

/// For a direct session and a value of its keyring, which is then at hand for the `=` that follows.
pub fn hash(session: Session, stored: &[u8]) -> u32 {
    let plain = match stored.len() <= cache::largest_value() {
        true => open(session, stored, Keep::Briefly),
        false => Plain::open(session, stored).map(Rc::new),
    };
    let plain = plain.ok_or_else(Failure::other_keyring).or_raise();
    session.hash(plain.kind, &plain.bytes)
}

pub fn session_changed() -> Failure {
    Failure::new(Code::NOT_IN_PREREQUISITE_STATE, "bsse.session changed while a query was running")
        .hint("Close cursors over encrypted columns before logging in again.")
}

/// Whether the backend should open this value. One too large to keep is not worth fetching.
fn may_open(value: &Argument) -> bool {
    value.stored().len() <= cache::largest_value()
}

fn open(session: Session, stored: &[u8], keep: Keep) -> Option<Rc<Plain>> {
    cache::get_or_open(session, stored, keep, || Plain::open(session, stored))
}
