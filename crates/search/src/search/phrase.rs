//! Finds phrases by walking their words' lists and positions in step.

use crate::error::Result;
use crate::segment::{Positions, Postings};

/// A cursor over where one word occurs.
pub(super) struct Occurrences<'a> {
    postings: Postings<'a>,
    positions: Positions<'a>,
    /// The current posting's slot, or [`END`].
    slot: u64,
    /// How many of its positions are unread: all or none.
    unread: u32,
}

const END: u64 = u64::MAX;

/// Shows `each` the slots that hold the phrase, ascending, with counts that sum to its own.
///
/// The phrase is `stems` in a row and then, if there are `words`, any one of those. If the segment
/// lacks a stem, so that `stems` is not whole, the other lists are fetched all the same.
pub(super) fn find<'a>(
    mut stems: Vec<Occurrences<'a>>,
    is_whole: bool,
    words: Option<impl Iterator<Item = Result<Occurrences<'a>>>>,
    each: &mut impl FnMut(u64, u32),
) -> Result<()> {
    // Where a word would complete the phrase, and whether one does.
    let mut gaps: Vec<(u64, u32, bool)> = Vec::new();
    if is_whole {
        join(&mut stems, |slot, ends| match words {
            Some(_) => gaps.extend(ends.iter().map(|end| (slot, end.wrapping_add(1), false))),
            None => each(slot, ends.len() as u32),
        })?;
    }
    stems.into_iter().try_for_each(Occurrences::drain)?;

    let mut positions = Vec::new();
    for word in words.into_iter().flatten() {
        let (mut word, mut rest) = (word?, &mut gaps[..]);
        while word.slot != END {
            let passed = rest.partition_point(|gap| gap.0 < word.slot);
            rest = &mut rest[passed..];
            let Some(&(slot, ..)) = rest.first() else { break };
            if word.seek(slot)? == slot {
                word.read(&mut positions)?;
                for &position in &positions {
                    if let Ok(n) =
                        rest.binary_search_by_key(&(slot, position), |gap| (gap.0, gap.1))
                    {
                        rest[n].2 = true;
                    }
                }
                word.seek(slot + 1)?;
            }
        }
        word.drain()?;
    }
    gaps.iter().filter(|gap| gap.2).for_each(|gap| each(gap.0, 1));
    Ok(())
}

/// Shows `each` the slots where the words stand in a row, with the last word's positions there.
fn join(words: &mut [Occurrences], mut each: impl FnMut(u64, &[u32])) -> Result<()> {
    let (mut ends, mut next, mut slot) = (Vec::new(), Vec::new(), 0);
    'slots: while slot != END {
        for word in words.iter_mut() {
            if word.seek(slot)? != slot {
                slot = word.slot;
                continue 'slots;
            }
        }
        let Some((first, others)) = words.split_first_mut() else { break };
        first.read(&mut ends)?;
        for word in others {
            if ends.is_empty() {
                break;
            }
            word.read(&mut next)?;
            let mut at = 0;
            next.retain(|&position| {
                while ends.get(at).is_some_and(|end| end.wrapping_add(1) < position) {
                    at += 1;
                }
                ends.get(at).is_some_and(|end| end.wrapping_add(1) == position)
            });
            std::mem::swap(&mut ends, &mut next);
        }
        if !ends.is_empty() {
            each(slot, &ends);
        }
        slot += 1;
    }
    Ok(())
}

impl<'a> Occurrences<'a> {
    pub fn new(mut postings: Postings<'a>, positions: Positions<'a>) -> Result<Self> {
        let (slot, unread) = postings.next()?.unwrap_or((END, 0));
        Ok(Self { postings, positions, slot, unread })
    }

    /// Moves to the first posting at or past `slot`, and returns its slot.
    #[inline]
    fn seek(&mut self, slot: u64) -> Result<u64> {
        while self.slot < slot {
            self.positions.skip(self.unread);
            (self.slot, self.unread) = self.postings.next()?.unwrap_or((END, 0));
        }
        Ok(self.slot)
    }

    #[inline]
    fn read(&mut self, out: &mut Vec<u32>) -> Result<()> {
        self.positions.read(std::mem::take(&mut self.unread), out)
    }

    fn drain(self) -> Result<()> {
        self.postings.drain()?;
        self.positions.drain()
    }
}
