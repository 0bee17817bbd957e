//! Compares and hashes values for a backend that does not open them itself.

use bsse_crypto::{Prf, Purpose};
use bsse_value::like;
use bsse_wire::{Bytes, Failure, MAX_BATCH, Pair, Question, Reply, Test, value::Value, value_hash};

use crate::{
    leave,
    opener::{Opener, Parser, Plain},
    session::Context,
};

pub fn test(context: &Context, test: Test, pair: &Pair) -> Result<Reply, Failure> {
    holds(test, &open(context, &pair.left)?, &open(context, &pair.right)?).map(Reply::Holds)
}

pub fn order(context: &Context, pair: &Pair) -> Result<Reply, Failure> {
    let (left, right) = (open(context, &pair.left)?, open(context, &pair.right)?);
    Ok(Reply::Order(left.compare(&right)? as i8))
}

pub fn hash(context: &Context, value: &[u8]) -> Result<Reply, Failure> {
    let plain = open(context, value)?;
    value_hash(&hasher(context), plain.kind, &plain.bytes).map(Reply::Hash)
}

/// Each value needs the leave that it would need alone. One that fails, for whatever reason, gets no
/// answer: the backend has read ahead, and its statement may never come to that row.
pub fn ask_each(
    context: &Context,
    question: &Question,
    values: &[Bytes],
) -> Result<Reply, Failure> {
    if values.len() > MAX_BATCH {
        return Err(Failure::unexpected_message());
    }
    let (mut opener, mut parser) = (Opener::new(&context.keyring), Parser::default());
    let values = values.iter().map(|value| parser.parse(value));
    let answers = match *question {
        Question::Hash => {
            let hasher = hasher(context);
            let answers = values.map(|value| {
                let value = value?;
                leave::to_hash(context, &value.header)?;
                let plain = opener.plain(&value)?;
                value_hash(&hasher, plain.kind, &plain.bytes)
            });
            answers.map(Result::ok).collect()
        }
        Question::Compare { test, ref probe, probe_is_left } => {
            let (probe, mut opened) = (Value::parse(probe), None);
            let answers = values.map(|value| {
                let (value, probe) = (value?, probe.clone()?);
                let [left, right] = sides(&value.header, &probe.header, probe_is_left);
                leave::to_compare(context, test, left, right)?;
                let probe = opened.get_or_insert_with(|| opener.plain(&probe));
                let (probe, value) = (probe.as_ref().map_err(Clone::clone)?, opener.plain(&value)?);
                let [left, right] = sides(&value, probe, probe_is_left);
                holds(test, left, right).map(u32::from)
            });
            answers.map(Result::ok).collect()
        }
    };
    Ok(Reply::Answers(answers))
}

fn sides<T>(value: T, probe: T, probe_is_left: bool) -> [T; 2] {
    if probe_is_left { [probe, value] } else { [value, probe] }
}

fn holds(test: Test, left: &Plain, right: &Plain) -> Result<bool, Failure> {
    Ok(match test {
        Test::Equal => left.compare(right)?.is_eq(),
        Test::Less => left.compare(right)?.is_lt(),
        Test::Like | Test::ILike if left.kind == right.kind => {
            like(left.kind, &left.bytes, &right.bytes, test == Test::ILike)?
        }
        Test::Like | Test::ILike => return Err(Failure::unexpected_message()),
    })
}

fn hasher(context: &Context) -> Prf {
    Prf::new(&context.session_key(Purpose::ValueHashes))
}

fn open(context: &Context, bytes: &[u8]) -> Result<Plain, Failure> {
    Opener::new(&context.keyring).plain(&Value::parse(bytes)?)
}
