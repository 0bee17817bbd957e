//! Requests that compare and aggregate encrypted values.

use bsse_crypto::{Prf, Zeroizing, truncate};
use bsse_value::Kind;
use serde::{Deserialize, Serialize};

use crate::{Bytes, Failure};

/// Two encrypted values.
#[derive(Serialize, Deserialize)]
pub struct Pair {
    /// For a pattern match, the text.
    pub left: Bytes,
    /// For a pattern match, the pattern.
    pub right: Bytes,
}

/// A question about a [`Pair`] whose answer is one bit. Every operator is one of these, negated or
/// with its operands swapped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Test {
    /// `=`
    Equal,
    /// `<`
    Less,
    /// `LIKE`
    Like,
    /// `ILIKE`
    ILike,
}

/// What is asked of each value of a batch.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Question {
    /// Its hash.
    Hash,
    /// 1 if the test holds between it and the probe, and 0 if not.
    Compare {
        /// The comparison.
        test: Test,
        /// The other operand.
        probe: Bytes,
        /// Whether the probe is the left one of each [`Pair`].
        probe_is_left: bool,
    },
}

/// The most values that one [`Question`] is asked of, or that one request prints.
pub const MAX_BATCH: usize = 2048;

/// An aggregate function.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is named as in SQL")]
pub enum Aggregate {
    Min,
    Max,
    Sum,
    Avg,
}

/// Reduces many terms to one.
#[derive(Serialize, Deserialize)]
pub struct Fold {
    /// What is being computed. `sum` and `avg` take each other's partial results.
    pub aggregate: Aggregate,
    /// Encrypted values, and partial results of earlier folds, in the order of their rows.
    pub terms: Vec<Term>,
    /// Whether the final result is wanted too.
    pub finish: bool,
}

/// What a [`Fold`] takes in.
#[derive(Serialize, Deserialize)]
pub enum Term {
    /// An encrypted value.
    Value(Bytes),
    /// A partial result, which only the worker can open, and only in the session that made it.
    Partial(Bytes),
}

/// A value's hash, for a join or a grouping, whether the worker or a direct backend makes it. Hashes
/// reach temporary files, so they are keyed, and unrelated from one session to the next.
pub fn value_hash(key: &Prf, kind: Kind, plain: &[u8]) -> Result<u32, Failure> {
    let equality_key = Zeroizing::new(kind.equality_key(plain)?);
    Ok(u32::from_be_bytes(truncate(key.eval(&[&equality_key]))))
}
