//! `min`, `max`, `sum` and `avg`.
//!
//! The state is a list of terms, all ciphertext, so it may be spilled and passed between parallel
//! processes as it is. When the list grows long, the worker folds it into one partial result.

use bsse_wire::{Aggregate, Bytes, Fold, Operation, Reply, Term};
use pgrx::pg_extern;

use crate::{
    pg::{
        aggregate::Buffer,
        call::{Call, Dynamic},
    },
    session::Session,
    worker::unexpected,
};

/// A round trip folds this many bytes: about 250 numbers. Each group of a query may hold as many.
const BATCH_LEN: usize = 30 << 10;

/// A term is one of these, its length in four bytes, and its bytes.
const VALUE: u8 = 0;
const PARTIAL: u8 = 1;

#[pg_extern]
fn min_step(call: Call) -> Option<Dynamic> {
    step(call, Aggregate::Min)
}

#[pg_extern]
fn max_step(call: Call) -> Option<Dynamic> {
    step(call, Aggregate::Max)
}

/// Serves `avg` too, so a query that asks for both keeps one state.
#[pg_extern]
fn sum_step(call: Call) -> Option<Dynamic> {
    step(call, Aggregate::Sum)
}

#[pg_extern]
fn min_final(call: Call) -> Option<Vec<u8>> {
    finish(call, Aggregate::Min)
}

#[pg_extern]
fn max_final(call: Call) -> Option<Vec<u8>> {
    finish(call, Aggregate::Max)
}

#[pg_extern]
fn sum_final(call: Call) -> Option<Vec<u8>> {
    finish(call, Aggregate::Sum)
}

#[pg_extern]
fn avg_final(call: Call) -> Option<Vec<u8>> {
    finish(call, Aggregate::Avg)
}

#[pg_extern]
fn aggregate_combine(call: Call) -> Option<Dynamic> {
    let Some(more) = call.state(1) else { return call.state(0).map(Buffer::into_result) };
    let mut state = call.state(0).unwrap_or_else(|| call.new_state());
    state.append(more.bytes());
    Some(state.into_result())
}

#[pg_extern]
fn aggregate_serialize(call: Call) -> Option<Vec<u8>> {
    call.state(0).map(|state| state.bytes().to_vec())
}

#[pg_extern]
fn aggregate_deserialize(bytes: &[u8]) -> Dynamic {
    let mut state = Buffer::new();
    state.append(bytes);
    state.into_result()
}

fn step(call: Call, aggregate: Aggregate) -> Option<Dynamic> {
    let Some(value) = call.aggregated() else { return call.state(0).map(Buffer::into_result) };
    let mut state = call.state(0).unwrap_or_else(|| call.new_state());
    push(&mut state, VALUE, value.stored());
    if state.bytes().len() >= BATCH_LEN {
        fold(&mut state, aggregate, false);
    }
    Some(state.into_result())
}

/// Folding leaves what the state stands for unchanged, so a window function can go on adding to it.
fn finish(call: Call, aggregate: Aggregate) -> Option<Vec<u8>> {
    let result = fold(&mut call.state(0)?, aggregate, true);
    Some(result.unwrap_or_else(|| unexpected()).into_vec())
}

fn fold(state: &mut Buffer, aggregate: Aggregate, finish: bool) -> Option<Bytes> {
    let request = Fold { aggregate, terms: terms(state.bytes()), finish };
    let Reply::Folded { partial, result } = Session::require().call(Operation::Fold(request))
    else {
        unexpected()
    };
    state.clear();
    push(state, PARTIAL, &partial);
    result
}

fn push(state: &mut Buffer, tag: u8, bytes: &[u8]) {
    let [a, b, c, d] = (bytes.len() as u32).to_be_bytes();
    state.append(&[tag, a, b, c, d]);
    state.append(bytes);
}

fn terms(mut state: &[u8]) -> Vec<Term> {
    let mut terms = Vec::new();
    while let Some((&[tag, ref len @ ..], rest)) = state.split_first_chunk::<5>() {
        let (bytes, rest) = rest.split_at(u32::from_be_bytes(*len) as usize);
        let term = if tag == VALUE { Term::Value } else { Term::Partial };
        terms.push(term(bytes.to_vec().into()));
        state = rest;
    }
    terms
}
