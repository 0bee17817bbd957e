//! Finds phrases by walking their words' lists and positions in step.

use crate::error::Result;
use crate::segment::{Positions, Postings};

/// A cursor over where one word occurs.
pub(super) trait Cursor {
    /// Moves to the first posting at or past `slot`, and returns its slot or [`END`].
    fn seek(&mut self, slot: u64) -> Result<u64>;

    /// The positions of that posting. They may be asked for once.
    fn positions(&mut self) -> Result<&[u32]>;
}

/// The cursor of a list that streams.
pub(super) struct Occurrences<'a> {
    postings: Postings<'a>,
    positions: Positions<'a>,
    /// The current posting's slot, or [`END`].
    slot: u64,
    /// How many of its positions are unread: all or none.
    unread: u32,
    read: Vec<u32>,
}

pub(super) const END: u64 = u64::MAX;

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

    for word in words.into_iter().flatten() {
        let (mut word, mut rest) = (word?, &mut gaps[..]);
        while word.slot != END {
            let passed = rest.partition_point(|gap| gap.0 < word.slot);
            rest = &mut rest[passed..];
            let Some(&(slot, ..)) = rest.first() else { break };
            if word.seek(slot)? == slot {
                for &position in word.positions()? {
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
pub(super) fn join(words: &mut [impl Cursor], mut each: impl FnMut(u64, &[u32])) -> Result<()> {
    let (mut ends, mut slot) = (Vec::new(), 0);
    'slots: while slot != END {
        for word in words.iter_mut() {
            let next = word.seek(slot)?;
            if next != slot {
                slot = next;
                continue 'slots;
            }
        }
        let Some((first, others)) = words.split_first_mut() else { break };
        first.positions()?.clone_into(&mut ends);
        for word in others {
            if ends.is_empty() {
                break;
            }
            extend(&mut ends, word.positions()?);
        }
        if !ends.is_empty() {
            each(slot, &ends);
        }
        slot += 1;
    }
    Ok(())
}

/// Replaces `ends` with those of `next` that follow one of them directly.
#[inline]
fn extend(ends: &mut Vec<u32>, next: &[u32]) {
    let (mut i, mut j, mut kept) = (0, 0, 0);
    while let (Some(end), Some(&position)) = (ends.get(i), next.get(j)) {
        let wanted = end.wrapping_add(1);
        if wanted == position {
            ends[kept] = position;
            kept += 1;
        }
        // Which of the two is behind cannot be foreseen, so this takes no branch.
        i += usize::from(wanted <= position);
        j += usize::from(position <= wanted);
    }
    ends.truncate(kept);
}

impl<'a> Occurrences<'a> {
    pub fn new(mut postings: Postings<'a>, positions: Positions<'a>) -> Result<Self> {
        let (slot, unread) = postings.next()?.unwrap_or((END, 0));
        Ok(Self { postings, positions, slot, unread, read: Vec::new() })
    }

    fn drain(self) -> Result<()> {
        self.postings.drain()?;
        self.positions.drain()
    }
}

impl Cursor for Occurrences<'_> {
    #[inline]
    fn seek(&mut self, slot: u64) -> Result<u64> {
        while self.slot < slot {
            self.positions.skip(self.unread);
            (self.slot, self.unread) = self.postings.next()?.unwrap_or((END, 0));
        }
        Ok(self.slot)
    }

    #[inline]
    fn positions(&mut self) -> Result<&[u32]> {
        self.read.clear();
        self.positions.append(std::mem::take(&mut self.unread), &mut self.read)?;
        Ok(&self.read)
    }
}
