//! Awkward literals of each type: extremes, special values, and equal values spelt differently.
//!
//! PostgreSQL and `bsse_value` both read every [`valid`] literal, under the default settings.

mod fixed;
mod random;

use bsse_value::Kind;
pub use fastrand::Rng;
pub use fixed::{edge_cases, invalid};
pub use random::{pattern, random};

/// The type's [`edge_cases`], and then `count` [`random`] literals.
pub fn valid(kind: Kind, count: usize, rng: &mut Rng) -> Vec<String> {
    let edge_cases = edge_cases(kind).into_iter().map(String::from);
    edge_cases.chain((0..count).map(|_| random(kind, rng))).collect()
}

/// A literal with a typing mistake or two, which may or may not leave it valid.
pub fn damage(literal: &str, rng: &mut Rng) -> String {
    let strays: Vec<char> = "0011259 \t+-.,:/\\\"{}[]eEtTzZxué".chars().collect();
    let mut chars: Vec<char> = literal.chars().collect();
    for _ in 0..rng.u8(1..=2) {
        let start = rng.usize(..=chars.len());
        let end = chars.len().min(start + rng.usize(..=1));
        let stray = (start == end || rng.bool()).then(|| strays[rng.usize(..strays.len())]);
        chars.splice(start..end, stray);
    }
    chars.into_iter().collect()
}
