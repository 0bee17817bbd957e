//! Finds the few matches that could have the best scores, so that only those are ranked.
//!
//! This is MaxScore (Turtle and Flood). The units are taken by the most that each can add to a
//! score. A row that is first met in one can gain only from those after it, and is given up once
//! they cannot lift it to the k-th best score so far. In the end whole units go unread.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::decoded::Holders;
use super::score::Weight;
use crate::bits::Bits;
use crate::segment::Lengths;

/// What is known of the best scores in the segments so far.
pub(super) struct Contest {
    wanted: usize,
    /// The best scores but the last. None is negative, so their bits order them.
    best: BinaryHeap<Reverse<u64>>,
    /// A match that scores less is not among the best, and ties with none of them.
    floor: f64,
}

/// A unit, and how far its holders have been searched.
struct Entrant<'a> {
    weight: Weight,
    holders: &'a Holders,
    at: usize,
    /// The most that it and the units after it can add.
    most: f64,
}

/// Keeps the floor clear of rounding, since the final scores are summed in another order.
const MARGIN: f64 = 1.0 - 1e-9;

/// Scoring a match costs about as much as passing over this many holders.
const HOLDERS_PER_MATCH: usize = 32;

/// A prefix may have thousands of units, too many to ask about each row.
const MAX_UNITS: usize = 32;

impl Contest {
    pub fn new(wanted: usize) -> Self {
        Self { wanted, best: BinaryHeap::new(), floor: 0.0 }
    }

    /// Those of a segment's matches that may be among the best or tie with them, unless it is
    /// quicker to score them all. `units` are all that score.
    pub fn contenders<'a>(
        &mut self,
        matches: &Bits,
        lengths: &Lengths,
        units: impl Iterator<Item = (Weight, &'a Holders)>,
    ) -> Option<Bits> {
        let count = matches.count() as usize;
        if self.wanted == 0 || count / 2 < self.wanted {
            return None;
        }
        let mut units = in_order(units);
        if units.len() > MAX_UNITS || units.first()?.holders.rows.len() > HOLDERS_PER_MATCH * count
        {
            return None;
        }

        let (mut unscored, mut scored) = (matches.clone(), Vec::new());
        let mut rest = &mut units[..];
        while let Some((first, later)) = rest.split_first_mut()
            && first.most >= self.floor
        {
            later.iter_mut().for_each(|unit| unit.at = 0);
            for (row, count) in first.holders.iter().filter(|&(row, _)| matches.contains(row)) {
                let length = lengths.of(row);
                if let Some(score) =
                    self.total(first.weight.score(count, length), later, row, length)
                    && unscored.remove(row)
                {
                    scored.push((row, score));
                    self.note(score);
                }
            }
            rest = later;
        }
        // Until there is a floor, a match that holds no unit contends too.
        (self.floor > 0.0).then(|| {
            let mut contenders = unscored.emptied();
            scored.retain(|&(_, score)| score >= self.floor);
            scored.into_iter().for_each(|(row, _)| contenders.insert(row));
            contenders
        })
    }

    /// `score` and what `units` add to it, unless that is below the floor.
    #[inline]
    fn total(&self, mut score: f64, units: &mut [Entrant], row: u32, length: u32) -> Option<f64> {
        for Entrant { weight, holders, at, most } in units {
            if score + *most < self.floor {
                return None;
            }
            if let Some(count) = holders.count_in(row, at) {
                score += weight.score(count, length);
            }
        }
        (score >= self.floor).then_some(score)
    }

    fn note(&mut self, score: f64) {
        self.best.push(Reverse(score.to_bits()));
        if self.best.len() == self.wanted
            && let Some(Reverse(least)) = self.best.pop()
        {
            self.floor = self.floor.max(f64::from_bits(least) * MARGIN);
        }
    }
}

/// The units that any row holds, the one that can add most first.
fn in_order<'a>(units: impl Iterator<Item = (Weight, &'a Holders)>) -> Vec<Entrant<'a>> {
    let mut units: Vec<Entrant> = units
        .filter(|(_, holders)| !holders.rows.is_empty())
        .map(|(weight, holders)| Entrant { weight, holders, at: 0, most: weight.most(holders) })
        .collect();
    units.sort_unstable_by(|a, b| b.most.total_cmp(&a.most));
    for n in (1..units.len()).rev() {
        units[n - 1].most += units[n].most;
    }
    units
}
