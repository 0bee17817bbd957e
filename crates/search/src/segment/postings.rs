//! Reading a term's list, and the positions that go with it.

use super::{Block, Entry, Reader, Segment, Source, Span};
use crate::Layout;
use crate::error::{MALFORMED, Result};

/// Reads a list: the slots that hold a term, ascending, each with the term's count there.
pub(crate) struct Postings<'a> {
    reader: Reader<'a>,
    slot: u64,
    slots: u64,
}

/// Reads positions, which lie in the order of the postings that they belong to.
pub(crate) struct Positions<'a> {
    reader: Reader<'a>,
    /// Positions to pass over before the next read.
    unwanted: u64,
}

impl<'a> Postings<'a> {
    /// `page` is the one that `entry` is from.
    pub fn new(
        source: &'a dyn Source,
        layout: &Layout,
        segment: &Segment,
        entry: &Entry,
        page: Block,
    ) -> Self {
        let slots = u64::from(segment.rows()) << layout.column_bits();
        Self { reader: entry.list(source, segment, page), slot: 0, slots }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<(u64, u32)>> {
        if self.reader.is_done() {
            return Ok(None);
        }
        // The gap and a small count share a byte, so that most postings take no branch.
        let code = self.reader.varint()?;
        let mut count = (code & 3) as u32;
        if count == 0 {
            count = self.reader.varint32()?;
        }
        self.slot += code >> 2;
        if self.slot >= self.slots {
            return Err(MALFORMED);
        }
        Ok(Some((self.slot, count)))
    }

    /// See [`Reader::drain`].
    pub fn drain(self) -> Result<()> {
        self.reader.drain()
    }
}

impl<'a> Positions<'a> {
    pub fn new(source: &'a dyn Source, span: Span) -> Self {
        Self { reader: Reader::new(source, span), unwanted: 0 }
    }

    /// Passes over the positions of a posting.
    #[inline]
    pub fn skip(&mut self, count: u32) {
        self.unwanted += u64::from(count);
    }

    /// The next position's distance from the one before it in its cell, or from zero.
    #[inline]
    pub fn gap(&mut self) -> Result<u32> {
        if self.unwanted > 0 {
            self.reader.skip_varints(std::mem::take(&mut self.unwanted))?;
        }
        self.reader.varint32()
    }

    /// Appends the positions of a posting to `out`.
    #[inline]
    pub fn append(&mut self, count: u32, out: &mut Vec<u32>) -> Result<()> {
        let mut position = 0u32;
        for _ in 0..count {
            position = position.wrapping_add(self.gap()?);
            out.push(position);
        }
        Ok(())
    }

    /// See [`Reader::drain`].
    pub fn drain(self) -> Result<()> {
        self.reader.drain()
    }
}
