//! `min`, `max`, `sum` and `avg`. The running state goes back to the backend sealed, so the worker
//! keeps none, and parallel processes can combine theirs.

use bsse_crypto::{Key, Purpose, Zeroizing};
use bsse_value::{Accumulator, Kind};
use bsse_wire::{
    Aggregate, Code, Failure, Fold, Reply, Term,
    value::{Content, Header, Scope, Value},
};

use crate::{
    opener::{Opener, Parser, Plain},
    session::Context,
};

/// The server can add a value to itself at will, and would read it off the points where a total grows
/// a size. So a sealed session's totals all have this size, which holds about 1,000 digits.
const SEALED_TOTAL_LEN: usize = 1023;

/// No sum of this many `int4` values overflows an `int8`.
const SEALED_INT4_TERMS: u64 = 1 << 32;

/// Folds at least one term.
pub fn fold(context: &Context, fold: &Fold) -> Result<Reply, Failure> {
    let partials = Partials::new(context, fold.aggregate);
    let (mut state, mut opener) = (None, Opener::new(&context.keyring));
    let mut parser = Parser::default();
    for term in &fold.terms {
        let (plain, is_partial) = match term {
            Term::Value(value) => (opener.plain(&parser.parse(value)?)?, false),
            Term::Partial(partial) => (partials.open(partial)?, true),
        };
        state = Some(match fold.aggregate {
            Aggregate::Min | Aggregate::Max => keep_extreme(state, plain, fold.aggregate)?,
            Aggregate::Sum | Aggregate::Avg => add(state, &plain, is_partial)?,
        });
    }
    let state = state.ok_or_else(Failure::unexpected_message)?;
    let result = match fold.finish {
        true => Some(state.result(context, fold.aggregate)?.into()),
        false => None,
    };
    Ok(Reply::Folded { partial: partials.seal(&state)?.into(), result })
}

enum State {
    Extreme(Plain),
    Total(Accumulator),
}

/// Seals states in the format of values, under a key that opens no value and that no client has.
struct Partials {
    keyring: bsse_wire::Id,
    key: Key,
    total_len: usize,
}

/// Of equal values, such as 1.0 and 1.00, PostgreSQL keeps the later.
fn keep_extreme(state: Option<State>, next: Plain, aggregate: Aggregate) -> Result<State, Failure> {
    let Some(State::Extreme(best)) = state else { return Ok(State::Extreme(next)) };
    let order = best.compare(&next)?;
    let stays = if aggregate == Aggregate::Min { order.is_lt() } else { order.is_gt() };
    Ok(State::Extreme(if stays { best } else { next }))
}

fn add(state: Option<State>, next: &Plain, is_partial: bool) -> Result<State, Failure> {
    let mut total = match state {
        Some(State::Total(total)) => total,
        _ => Accumulator::new(next.kind)?,
    };
    if total.kind() != next.kind {
        return Err(Failure::unexpected_message());
    }
    if is_partial {
        let partial = Accumulator::from_bytes(&next.bytes);
        total.merge(&partial.ok_or_else(Failure::unexpected_message)?)?;
    } else {
        total.add(&next.bytes)?;
    }
    Ok(State::Total(total))
}

/// The least multiple of a value that overflows gives the value away, and the server can form any
/// multiple by doubling partial sums. So the refusal follows from the count, which it knows.
fn rule_out_overflow(context: &Context, total: &Accumulator) -> Result<(), Failure> {
    if context.sealed().is_none()
        || total.kind() != Kind::Int4
        || total.count() <= SEALED_INT4_TERMS
    {
        return Ok(());
    }
    let message = format!("a sealed session sums at most {SEALED_INT4_TERMS} bsse_int4 values");
    Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
        .hint("Sum them in parts, or store them as bsse_int8."))
}

fn total_len(context: &Context) -> usize {
    context.sealed().map_or(0, |_| SEALED_TOTAL_LEN)
}

impl State {
    /// Sealed afresh, so that the result does not show which row held the extreme.
    fn result(&self, context: &Context, aggregate: Aggregate) -> Result<Vec<u8>, Failure> {
        let (kind, plain) = match self {
            Self::Extreme(best) => return context.sealer(Content::Value(best.kind))(&best.bytes),
            Self::Total(total) if aggregate == Aggregate::Sum => {
                rule_out_overflow(context, total)?;
                (total.kind().sum_kind(), total.sum()?)
            }
            Self::Total(total) => (total.kind().avg_kind(), total.avg()?),
        };
        let (kind, plain) = kind.zip(plain).ok_or_else(Failure::unexpected_message)?;
        let len = if kind.fixed_len().is_some() { 0 } else { total_len(context) };
        context.padding_sealer(Content::Value(kind), len)(&Zeroizing::new(plain))
    }
}

impl Partials {
    fn new(context: &Context, aggregate: Aggregate) -> Self {
        let purpose = match aggregate {
            Aggregate::Min | Aggregate::Max => Purpose::PartialExtremes,
            Aggregate::Sum | Aggregate::Avg => Purpose::PartialSums,
        };
        Self {
            keyring: context.keyring.id(),
            key: context.session_key(purpose),
            total_len: total_len(context),
        }
    }

    fn seal(&self, state: &State) -> Result<Vec<u8>, Failure> {
        let (kind, plain, len) = match state {
            State::Extreme(best) => (best.kind, &best.bytes, 0),
            State::Total(total) => {
                (total.kind(), &Zeroizing::new(total.to_bytes()), self.total_len)
            }
        };
        let (content, scope) = (Content::Value(kind), Scope::Session { salt: [0; 16] });
        Header { content, keyring: self.keyring, epoch: [0; 8], scope }
            .seal_padded(&self.key, plain, len)
    }

    fn open(&self, partial: &[u8]) -> Result<Plain, Failure> {
        let value = Value::parse(partial)?;
        match value.header.content {
            Content::Value(kind) => Ok(Plain { kind, bytes: value.open(&self.key)? }),
            _ => Err(Failure::unexpected_message()),
        }
    }
}
