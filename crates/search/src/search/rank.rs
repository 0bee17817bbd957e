//! Picks the first matches, and only then fetches their keys.

use std::cmp::Reverse;

use super::stored::Stored;
use super::{Hit, Limit, Matches, Order, keys};
use crate::error::Result;
use crate::fetch::Fetcher;

pub(super) fn hits(matches: Matches, order: Order, limit: Limit) -> Result<Vec<Hit>> {
    match order {
        Order::Key => ranked::<()>(matches, limit),
        Order::Score(_) => ranked::<Best>(matches, limit),
        Order::Sort(sort, _) if sort.descending => ranked::<Descending>(matches, limit),
        Order::Sort(..) => ranked::<Ascending>(matches, limit),
    }
}

/// What hits are ordered by before their keys, least first.
trait Rank: Ord + Clone + Default {
    /// Becomes the rank of a row, reusing its memory.
    fn set(&mut self, score: f64, value: Option<&[u8]>);
}

impl Rank for () {
    fn set(&mut self, _: f64, _: Option<&[u8]>) {}
}

/// No score is negative, so scores order as their bits do.
#[derive(Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Best(Reverse<u64>);

#[derive(Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Ascending {
    is_null: bool,
    value: Vec<u8>,
}

#[derive(Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Descending {
    is_null: bool,
    value: Reverse<Vec<u8>>,
}

impl Rank for Best {
    #[inline]
    fn set(&mut self, score: f64, _: Option<&[u8]>) {
        self.0 = Reverse(score.to_bits());
    }
}

impl Rank for Ascending {
    fn set(&mut self, _: f64, value: Option<&[u8]>) {
        self.is_null = value.is_none();
        value.unwrap_or_default().clone_into(&mut self.value);
    }
}

impl Rank for Descending {
    fn set(&mut self, _: f64, value: Option<&[u8]>) {
        self.is_null = value.is_none();
        value.unwrap_or_default().clone_into(&mut self.value.0);
    }
}

/// A match that may turn out a hit.
struct Candidate<R> {
    rank: R,
    score: f64,
    place: Place,
}

enum Place {
    Stored { segment: usize, row: u32 },
    Key(Vec<u8>),
}

fn ranked<R: Rank>(mut matches: Matches, limit: Limit) -> Result<Vec<Hit>> {
    let (wanted, with_ties) = match limit {
        Limit::All => (usize::MAX, true),
        Limit::First(wanted) => (wanted, false),
        Limit::FirstWithTies(wanted) => (wanted, true),
    };
    if wanted == 0 {
        return Ok(Vec::new());
    }
    let Matches { fetcher, plan, stored, pending, statistics, memory } = &mut matches;
    let (mut candidates, mut rank) = (Vec::new(), R::default());

    for (n, segment) in stored.iter().enumerate() {
        let mut scores = segment.scores(statistics)?.into_iter();
        let mut first = First::new(wanted, with_ties);
        let mut offer = |row, value: Option<&[u8]>| {
            let score = scores.next().unwrap_or(0.0);
            rank.set(score, value);
            if first.admits(&rank) {
                first.push(Candidate {
                    rank: rank.clone(),
                    score,
                    place: Place::Stored { segment: n, row },
                });
            }
        };
        match plan.sort {
            Some(sort) => segment.scan(sort.filter, |row, value| {
                if segment.matches.contains(row) {
                    offer(row, value);
                }
            })?,
            None => segment.matches.iter().for_each(|row| offer(row, None)),
        }
        first.prune();
        candidates.append(&mut first.candidates);
    }
    let scores = pending.scores(plan.scoring, statistics);
    for (n, row) in pending.matches() {
        rank.set(scores[n], plan.sort.and_then(|sort| row.filters[sort.filter].as_deref()));
        let place = Place::Key(row.version.key.clone());
        candidates.push(Candidate { rank: rank.clone(), score: scores[n], place });
    }

    // Only keys can break ties between segments.
    let mut first = First { candidates, ..First::new(wanted, true) };
    first.prune();
    memory.grow(first.candidates.len() * 3 * size_of::<Candidate<R>>());
    let mut named = name(fetcher, stored, first.candidates)?;
    // A key has several live versions only in passing; even then their order is fixed.
    named.sort_by(|(a, x), (b, y)| (a, &x.key).cmp(&(b, &y.key)).then(y.score.total_cmp(&x.score)));
    if !with_ties {
        named.truncate(wanted);
    }
    for n in 1..named.len() {
        named[n].1.tie = named[n - 1].1.tie + u32::from(named[n].0 != named[n - 1].0);
    }
    Ok(named.into_iter().map(|(_, hit)| hit).collect())
}

/// Gives keys to candidates, which are in the order of their segments and rows.
fn name<R>(
    fetcher: &Fetcher,
    stored: &[Stored],
    candidates: Vec<Candidate<R>>,
) -> Result<Vec<(R, Hit)>> {
    let rows = || {
        candidates.iter().filter_map(|candidate| match candidate.place {
            Place::Stored { segment, row } => Some((segment, row)),
            Place::Key(_) => None,
        })
    };
    let mut read = Vec::with_capacity(candidates.len());
    keys::read(fetcher, stored, rows, |key| read.push(key.to_vec()))?;
    let mut read = read.into_iter();
    let named = candidates.into_iter().map(|Candidate { rank, score, place }| {
        let key = match place {
            Place::Key(key) => key,
            Place::Stored { .. } => read.next().expect("each stored row's key was read"),
        };
        (rank, Hit { key, score, tie: 0 })
    });
    Ok(named.collect())
}

/// Keeps the least candidates, in the order in which they came. Of those that tie for the last
/// place it keeps all, or else the earliest, which within a segment have the least keys.
struct First<R> {
    candidates: Vec<Candidate<R>>,
    wanted: usize,
    with_ties: bool,
    /// The rank of the last place at the latest pruning.
    bar: Option<R>,
    prune_at: usize,
}

impl<R: Rank> First<R> {
    fn new(wanted: usize, with_ties: bool) -> Self {
        Self {
            candidates: Vec::new(),
            wanted,
            with_ties,
            bar: None,
            prune_at: wanted.saturating_mul(2),
        }
    }

    #[inline]
    fn admits(&self, rank: &R) -> bool {
        self.bar.as_ref().is_none_or(|bar| rank < bar || self.with_ties && rank == bar)
    }

    fn push(&mut self, candidate: Candidate<R>) {
        self.candidates.push(candidate);
        if self.candidates.len() >= self.prune_at {
            self.prune();
        }
    }

    fn prune(&mut self) {
        if self.candidates.len() <= self.wanted {
            return;
        }
        let mut ranks: Vec<&R> = self.candidates.iter().map(|candidate| &candidate.rank).collect();
        let (before, &mut bar, _) = ranks.select_nth_unstable(self.wanted - 1);
        let mut ties = self.wanted - before.iter().filter(|&&rank| rank < bar).count();
        let bar = bar.clone();
        self.candidates.retain(|candidate| {
            if candidate.rank != bar || self.with_ties {
                return candidate.rank <= bar;
            }
            ties.checked_sub(1).map(|left| ties = left).is_some()
        });
        self.bar = Some(bar);
        self.prune_at = 2 * self.candidates.len();
    }
}
