//! Lists decoded into memory, where a search can leap through them.
//!
//! The stored lists have no skip pointers: every list is fetched whole, so that the server cannot
//! tell how the lists of a query intersect. What is in memory may be skipped freely.

use super::phrase::{Cursor, END};
use crate::bits::Bits;
use crate::error::Result;
use crate::segment::{Entry, Positions, Postings};

/// The rows of a segment that hold a word or a phrase, dead ones too.
#[derive(Default)]
pub(super) struct Holders {
    /// Ascending.
    pub rows: Vec<u32>,
    /// How often each holds it.
    counts: Vec<u32>,
    pub max_count: u32,
    /// The rows again, if they are so many that this adds little.
    set: Option<Bits>,
}

/// Every place where a word stands in a segment.
pub(super) struct Concordance {
    slots: Vec<u64>,
    /// Where each slot's positions start, and where the last ones end.
    starts: Vec<u32>,
    positions: Vec<u32>,
}

pub(super) struct ConcordanceCursor<'a> {
    concordance: &'a Concordance,
    at: usize,
}

/// A list has a set too if one row in this many holds its word.
const DENSE: usize = 128;

impl Holders {
    /// The most memory that the holders of a list take, in a segment of `rows` rows.
    pub fn bound(entry: &Entry, rows: u32) -> usize {
        let most = entry.size as usize;
        size_of::<Self>() + 8 * most + (most * DENSE).min(rows as usize) / 8
    }

    pub fn with_capacity(rows: usize) -> Self {
        Self { rows: Vec::with_capacity(rows), counts: Vec::with_capacity(rows), ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, row: u32, count: u32) {
        self.rows.push(row);
        self.counts.push(count);
        self.max_count = self.max_count.max(count);
    }

    /// Readies the holders, of a segment of `rows` rows, for many searches.
    pub fn settled(mut self, rows: u32) -> Self {
        self.rows.shrink_to_fit();
        self.counts.shrink_to_fit();
        if self.rows.len() * DENSE >= rows as usize {
            let mut set = Bits::none(rows);
            self.add_to(&mut set);
            self.set = Some(set);
        }
        self
    }

    pub fn add_to(&self, set: &mut Bits) {
        match &self.set {
            Some(own) => set.insert_all(own),
            None => self.rows.iter().for_each(|&row| set.insert(row)),
        }
    }

    /// How often `row` holds it, if at all. The search starts from `at`, and leaves it further on.
    #[inline]
    pub fn count_in(&self, row: u32, at: &mut usize) -> Option<u32> {
        if self.set.as_ref().is_some_and(|set| !set.contains(row)) {
            return None;
        }
        *at = leap(&self.rows, *at, row);
        (self.rows.get(*at) == Some(&row)).then(|| self.counts[*at])
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, u32)> {
        self.rows.iter().copied().zip(self.counts.iter().copied())
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 8 * self.rows.len() + self.set.as_ref().map_or(0, Bits::bytes)
    }
}

impl Concordance {
    /// The most memory that the concordance of a list takes.
    pub fn bound(entry: &Entry) -> usize {
        size_of::<Self>() + 12 * entry.size as usize + 4 * entry.positions_size as usize
    }

    pub fn read(entry: &Entry, mut postings: Postings, mut gaps: Positions) -> Result<Self> {
        let (mut slots, mut starts) = (Vec::new(), vec![0]);
        let mut positions = Vec::with_capacity(entry.positions_size as usize);
        while let Some((slot, count)) = postings.next()? {
            gaps.append(count, &mut positions)?;
            slots.push(slot);
            starts.push(positions.len() as u32);
        }
        slots.shrink_to_fit();
        starts.shrink_to_fit();
        positions.shrink_to_fit();
        Ok(Self { slots, starts, positions })
    }

    pub fn cursor(&self) -> ConcordanceCursor<'_> {
        ConcordanceCursor { concordance: self, at: 0 }
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 12 * self.slots.len() + 4 * self.positions.len()
    }
}

impl Cursor for ConcordanceCursor<'_> {
    #[inline]
    fn seek(&mut self, slot: u64) -> Result<u64> {
        let slots = &self.concordance.slots;
        self.at = leap(slots, self.at, slot);
        Ok(slots.get(self.at).copied().unwrap_or(END))
    }

    #[inline]
    fn positions(&mut self) -> Result<&[u32]> {
        let Concordance { starts, positions, .. } = self.concordance;
        Ok(&positions[starts[self.at] as usize..starts[self.at + 1] as usize])
    }
}

/// The first place from `at` on whose value is at least `least`, or the end. It takes time
/// logarithmic in the distance.
#[inline]
pub(super) fn leap<T: Ord + Copy>(sorted: &[T], mut at: usize, least: T) -> usize {
    if sorted.get(at).is_none_or(|&value| value >= least) {
        return at;
    }
    let mut stride = 8;
    while sorted.get(at + stride).is_some_and(|&value| value < least) {
        at += stride;
        stride *= 4;
    }
    at + sorted[at..sorted.len().min(at + stride)].partition_point(|&value| value < least)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leap_ends_where_a_walk_does() {
        let sorted: Vec<usize> = (0..200).map(|n| 2 * n).collect();
        for at in 0..=sorted.len() {
            for least in 0..402 {
                let walked = sorted[at..].iter().take_while(|&&value| value < least).count();
                assert_eq!(leap(&sorted, at, least), at + walked);
            }
        }
    }
}
