//! Comparison operators, and what sorting, hashing and row security need of the encrypted types.
//!
//! Another keyring's value is like NULL to an operator: the result is NULL, so that no `NOT` turns
//! it into a match. It equals nothing, not even itself.

mod ahead;
mod cache;
mod operand;

use std::cmp::Ordering;

use bsse_crypto::Zeroizing;
use bsse_wire::{
    Failure, Operation, Reply, Test,
    value::{Content, Header},
};
use pgrx::pg_extern;

use self::{
    cache::Keep,
    operand::{Operands, Plain},
};
use crate::{
    pg::{
        call::{Call, Dynamic},
        error::{OrRaise, raise},
        operator::{Argument, Caller, Comparator},
    },
    session::Session,
    worker::unexpected,
};

#[pg_extern]
fn value_eq(call: Call) -> Option<bool> {
    // A sealed list's items all have one hash. Keeping duplicates saves comparing each with each.
    if call.compares_list_items() && Session::require().is_sealed() {
        return Some(false);
    }
    test(call, Test::Equal).or_else(|| match call.caller() {
        Caller::Expression => None,
        // `NOT IN` leaves out only what it finds, so it must find another keyring's value.
        Caller::HashedList { negated } => Some(negated),
        Caller::Executor => Some(false),
    })
}

#[pg_extern]
fn value_ne(call: Call) -> Option<bool> {
    test(call, Test::Equal).map(|equal| !equal)
}

#[pg_extern]
fn value_lt(call: Call) -> Option<bool> {
    test(call, Test::Less)
}

#[pg_extern]
fn value_ge(call: Call) -> Option<bool> {
    test(call, Test::Less).map(|less| !less)
}

#[pg_extern]
fn value_gt(call: Call) -> Option<bool> {
    greater(call)
}

#[pg_extern]
fn value_le(call: Call) -> Option<bool> {
    greater(call).map(|greater| !greater)
}

#[pg_extern]
fn value_like(call: Call) -> Option<bool> {
    test(call, Test::Like)
}

#[pg_extern]
fn value_not_like(call: Call) -> Option<bool> {
    test(call, Test::Like).map(|like| !like)
}

#[pg_extern]
fn value_ilike(call: Call) -> Option<bool> {
    test(call, Test::ILike)
}

#[pg_extern]
fn value_not_ilike(call: Call) -> Option<bool> {
    test(call, Test::ILike).map(|like| !like)
}

/// Serves comparisons of rows and arrays, `greatest` and `least`. They have no way to hear
/// "unknown", so another keyring's value is an error here. Sorts use [`sort_order`].
#[pg_extern]
fn value_cmp(call: Call) -> i32 {
    let (left, right) = (call.operand(0), call.operand(1));
    let order = Operands::of(Session::require(), &left, &right, Keep::Briefly).map(Operands::order);
    order.ok_or_else(Failure::other_keyring).or_raise() as i32
}

#[pg_extern]
fn value_sort_support(call: Call) {
    call.sort_with::<SortOrder>();
}

#[pg_extern]
fn value_hash(call: Call) -> i32 {
    let (session, value) = (Session::require(), call.operand(0));
    // A cursor can outlive a login, and would then miss the rows that it has hashed.
    if !call.always_sees(session.token()) {
        raise(operand::session_changed());
    }
    // Hashes show which values are equal, which a list needs no leave for: it tries every item.
    if matches!(call.caller(), Caller::HashedList { .. }) && session.is_sealed() {
        return 0;
    }
    let stored = value.stored();
    if !is_readable(session, stored) {
        // It equals nothing, so any hash will do that spreads such values over the buckets. For
        // `NOT IN`, it must meet an item: see `value_eq`.
        let any = stored.last_chunk().map_or(0, |&tail| i32::from_be_bytes(tail));
        let must_meet = call.caller() == Caller::HashedList { negated: true };
        return if must_meet { call.first_hash(any) } else { any };
    }
    let hash = match session.is_sealed() {
        true => ahead::hash(session, &value).unwrap_or_else(|| {
            match session.call(Operation::Hash(stored.to_vec().into())) {
                Reply::Hash(hash) => hash,
                _ => unexpected(),
            }
        }),
        false => operand::hash(session, stored),
    };
    call.first_hash(hash.cast_signed());
    hash.cast_signed()
}

#[pg_extern]
fn value_readable(call: Call) -> bool {
    call.stored_head(0)
        .is_none_or(|head| Session::current().is_some_and(|session| is_readable(session, head)))
}

#[pg_extern]
fn join_support(call: Call) -> Dynamic {
    call.substitute_in_joins(c"bsse.joinable_eq")
}

/// Unlike a cast, this takes text that looks like ciphertext too: it is only ever compared.
#[pg_extern]
fn join_key(call: Call) -> Option<Vec<u8>> {
    let content @ Content::Value(kind) = call.result_content() else { unexpected() };
    let plain = Zeroizing::new(call.argument(0)?.plaintext(kind));
    Some(Session::require().seal(content, &plain))
}

// Estimates that look at no value, since planning must not depend on a login or on the worker.

#[pg_extern]
fn equality_selectivity() -> f64 {
    0.001
}

#[pg_extern]
fn range_selectivity() -> f64 {
    1.0 / 3.0
}

#[pg_extern]
fn pattern_selectivity() -> f64 {
    0.01
}

#[pg_extern]
fn negation_selectivity() -> f64 {
    0.99
}

/// Tells ANALYZE to pass the column by.
#[pg_extern]
fn value_analyze() -> bool {
    false
}

struct SortOrder;

impl Comparator for SortOrder {
    fn compare(left: &Argument, right: &Argument) -> Ordering {
        sort_order(left, right)
    }

    fn can_abbreviate() -> bool {
        Session::current().is_some_and(|session| !session.is_sealed())
    }

    fn abbreviate(value: &Argument) -> u64 {
        Plain::open(Session::require(), value.stored()).map_or(u64::MAX, |v| v.abbreviation())
    }
}

/// Other keyrings' values come last, in an arbitrary order. None ties with another, since a merge
/// join takes a tie for a match.
fn sort_order(left: &Argument, right: &Argument) -> Ordering {
    let session = Session::require();
    Operands::of(session, left, right, Keep::ForSort).map(Operands::order).unwrap_or_else(|| {
        let [left, right] = [left, right].map(|v| (!is_readable(session, v.stored()), v.stored()));
        left.cmp(&right).then(Ordering::Less)
    })
}

fn test(call: Call, test: Test) -> Option<bool> {
    holds(test, &call.operand(0), &call.operand(1))
}

fn greater(call: Call) -> Option<bool> {
    holds(Test::Less, &call.operand(1), &call.operand(0))
}

fn holds(test: Test, left: &Argument, right: &Argument) -> Option<bool> {
    let session = Session::require();
    let foreseen = session.is_sealed().then(|| ahead::test(session, test, left, right)).flatten();
    foreseen
        .or_else(|| Operands::of(session, left, right, Keep::Briefly).map(|both| both.test(test)))
}

/// Anyone can write a token that names a keyring, so the worker confirms it, once a transaction.
pub fn is_readable(session: Session, head: &[u8]) -> bool {
    session.client().or_raise();
    Header::parse(head).or_raise().0.keyring == session.keyring()
}
