//! Reads a byte string across the blocks that it is cut into.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use super::{Block, Extent, PAYLOAD, Span};
use crate::error::{MALFORMED, Result};

/// Where blocks come from.
pub(crate) trait Source {
    /// The first block of `extent`. The others are going to be asked for, in order.
    fn first_block(&self, extent: Extent) -> Result<Block>;
}

/// A cursor over a span, which holds one block at a time. Reading past the end is an error.
pub(crate) struct Reader<'a> {
    block: Block,
    at: usize,
    end: usize,
    source: &'a dyn Source,
    rest: Span,
    /// Bytes in another block that follow the span.
    tail: Option<(Block, Range<usize>)>,
}

static NO_BLOCK: LazyLock<Block> = LazyLock::new(|| Arc::new([0; PAYLOAD]));

impl<'a> Reader<'a> {
    pub fn new(source: &'a dyn Source, span: Span) -> Self {
        Self { block: NO_BLOCK.clone(), at: 0, end: 0, source, rest: span, tail: None }
    }

    /// Continues with `range` of `block` after the span.
    pub fn with_tail(mut self, block: Block, range: Range<usize>) -> Self {
        self.tail = (!range.is_empty()).then_some((block, range));
        self
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        self.at == self.end && self.rest.size == 0 && self.tail.is_none()
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        if self.at < self.end {
            let first = u64::from(self.block[self.at]);
            if first < 0x80 {
                self.at += 1;
                return Ok(first);
            }
            if self.at + 1 < self.end && self.block[self.at + 1] < 0x80 {
                self.at += 2;
                return Ok(first & 0x7f | u64::from(self.block[self.at - 1]) << 7);
            }
        }
        self.long_varint()
    }

    #[inline]
    pub fn varint32(&mut self) -> Result<u32> {
        self.varint()?.try_into().map_err(|_| MALFORMED)
    }

    /// Passes over `count` varints, by counting the bytes that end one.
    pub fn skip_varints(&mut self, mut count: u64) -> Result<()> {
        while count > 0 {
            // Each varint has a byte at least, so this many bytes cannot go too far.
            let bytes = self.take(count)?;
            count -= bytes.iter().filter(|&&byte| byte < 0x80).count() as u64;
        }
        Ok(())
    }

    /// Replaces the contents of `out` with the next `size` bytes.
    #[inline]
    pub fn bytes(&mut self, size: u64, out: &mut Vec<u8>) -> Result<()> {
        out.clear();
        while (out.len() as u64) < size {
            out.extend_from_slice(self.take(size - out.len() as u64)?);
        }
        Ok(())
    }

    #[inline]
    pub fn skip(&mut self, mut size: u64) -> Result<()> {
        while size > 0 {
            size -= self.take(size)?.len() as u64;
        }
        Ok(())
    }

    pub fn fill(&mut self, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            let bytes = self.take(out.len() as u64)?;
            let (filled, rest) = out.split_at_mut(bytes.len());
            filled.copy_from_slice(bytes);
            out = rest;
        }
        Ok(())
    }

    /// The next value of a filter column, which is read into `buffer`.
    #[inline]
    pub fn value<'b>(&mut self, buffer: &'b mut Vec<u8>) -> Result<Option<&'b [u8]>> {
        let Some(size) = self.varint()?.checked_sub(1) else { return Ok(None) };
        self.bytes(size, buffer)?;
        Ok(Some(buffer))
    }

    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.bytes(self.rest.size, &mut bytes)?;
        Ok(bytes)
    }

    /// Fetches the remaining blocks, so that the server cannot tell where reading stopped.
    pub fn drain(mut self) -> Result<()> {
        while self.rest.size > 0 {
            self.advance()?;
        }
        Ok(())
    }

    /// At least one and at most `most` bytes.
    #[inline]
    fn take(&mut self, most: u64) -> Result<&[u8]> {
        if self.at == self.end {
            self.advance()?;
        }
        let start = self.at;
        self.at += most.min((self.end - start) as u64) as usize;
        Ok(&self.block[start..self.at])
    }

    #[inline(never)]
    fn long_varint(&mut self) -> Result<u64> {
        let mut n = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            n |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(n);
            }
        }
        Err(MALFORMED)
    }

    #[inline(never)]
    fn advance(&mut self) -> Result<()> {
        if self.rest.size == 0 {
            (self.block, Range { start: self.at, end: self.end }) =
                self.tail.take().ok_or(MALFORMED)?;
            return Ok(());
        }
        self.block = self.source.first_block(self.rest.extent())?;
        self.at = (self.rest.start % PAYLOAD as u64) as usize;
        let size = self.rest.size.min((PAYLOAD - self.at) as u64);
        self.end = self.at + size as usize;
        self.rest.start += size;
        self.rest.size -= size;
        Ok(())
    }
}
