//! The formulas, and the counts over all live rows that they need.
//!
//! The counts are integers, and a row's score is summed term by term in the query's order and a
//! prefix's words in byte order. So a score is the same to the bit wherever the row is stored.

use foldhash::HashMap;

use super::Scoring;
use super::decoded::Holders;
use crate::index::Hash;

/// What scores as one: a term of the plan, or one of the words that a prefix stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Unit {
    pub term: usize,
    /// Zero unless the term is a prefix.
    pub word: Hash,
}

#[derive(Default)]
pub(super) struct Statistics {
    pub rows: u64,
    pub words: u64,
    holders: HashMap<Unit, u64>,
}

/// The formula for one unit.
#[derive(Clone, Copy)]
pub(super) enum Weight {
    Bm25 { scale: f64, per_word: f64 },
    TfIdf { idf: f64 },
}

const K1: f64 = 1.2;
const B: f64 = 0.75;

impl Statistics {
    /// Notes more live rows that hold `unit`.
    pub fn add(&mut self, unit: Unit, rows: u64) {
        *self.holders.entry(unit).or_default() += rows;
    }

    pub fn weight(&self, scoring: Scoring, unit: Unit) -> Weight {
        let (n, df) = (self.rows as f64, self.holders.get(&unit).copied().unwrap_or(0) as f64);
        match scoring {
            Scoring::Bm25 => Weight::Bm25 {
                scale: ((n - df + 0.5) / (df + 0.5)).ln_1p() * (K1 + 1.0),
                per_word: K1 * B * n / self.words as f64,
            },
            Scoring::TfIdf => Weight::TfIdf { idf: (n / df).ln() },
        }
    }
}

impl Weight {
    /// No row among `holders` scores more.
    pub fn most(self, holders: &Holders) -> f64 {
        self.score(holders.max_count, 0)
    }

    /// The score of a row of `length` words that holds the unit `count` times.
    #[inline]
    pub fn score(self, count: u32, length: u32) -> f64 {
        let tf = f64::from(count);
        match self {
            Self::Bm25 { scale, per_word } => {
                scale * tf / (tf + K1 * (1.0 - B) + per_word * f64::from(length))
            }
            Self::TfIdf { idf } => tf * idf,
        }
    }
}
