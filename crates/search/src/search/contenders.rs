//! Finds the few matches that could have the best scores, so that only those are scored.
//!
//! This is MaxScore (Turtle and Flood), a term at a time. No unit lowers a score, so what one unit
//! gives to its k-th best row is a floor for the k best scores. The units are taken by the most
//! that each can give. A row that is first met in one can gain only from those after it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::decoded::Holders;
use super::score::Weight;
use crate::bits::Bits;
use crate::segment::Lengths;

/// What is known of the best scores in the segments so far.
pub(super) struct Contest {
    wanted: usize,
    /// At least `wanted` matches score this much.
    floor: f64,
}

/// Covers the rounding of sums, which scoring takes in another order.
const SLACK: f64 = 1.0 + 1e-9;

impl Contest {
    pub fn new(wanted: usize) -> Self {
        Self { wanted, floor: 0.0 }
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
        let units = units.filter(|(_, holders)| !holders.rows.is_empty());
        let mut units: Vec<_> =
            units.map(|(w, holders)| (w.most(holders), 0.0, w, holders)).collect();
        units.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        if units.first()?.3.rows.len() > 4 * count {
            return None;
        }
        let mut sum = 0.0;
        for (most, later, ..) in units.iter_mut().rev() {
            *later = sum;
            sum += *most;
        }

        let (mut contenders, mut best) = (matches.emptied(), BinaryHeap::new());
        for (most, later, weight, holders) in units {
            if (most + later) * SLACK < self.floor {
                break;
            }
            best.clear();
            for (row, count) in holders.iter() {
                let score = weight.score(count, lengths.of(row));
                if (score + later) * SLACK >= self.floor && matches.contains(row) {
                    contenders.insert(row);
                    self.note(&mut best, score);
                }
            }
        }
        // Until there is a floor, a match that holds no unit contends too.
        (self.floor > 0.0).then_some(contenders)
    }

    /// `best` has the best scores that one unit gives. None is negative, so their bits order them.
    #[inline]
    fn note(&mut self, best: &mut BinaryHeap<Reverse<u64>>, score: f64) {
        if score <= self.floor {
            return;
        }
        best.push(Reverse(score.to_bits()));
        if best.len() == self.wanted
            && let Some(Reverse(least)) = best.pop()
        {
            self.floor = self.floor.max(f64::from_bits(least));
        }
    }
}
