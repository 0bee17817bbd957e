//! The two sorted streams, of rows and of words, and the fences that lead into them.

use std::ops::Range;

use super::{Decoded, Reader, Segment, Source, Span, Stream, decode_all, put_bytes, put_varint};
use crate::deletes::Version;
use crate::error::{MALFORMED, Result};

/// The entries from one fence to the next.
const CHUNK: u32 = 64;

/// For each chunk of the rows (if `ROWS`) or of the words: where it starts, and a short string
/// that is above no entry of it and below no entry of the chunks before.
pub(crate) struct Fences<const ROWS: bool>(Vec<(u64, Box<[u8]>)>);

/// Makes the fences of a sorted stream.
#[derive(Default)]
pub(super) struct FenceWriter {
    entries: u64,
    last: Vec<u8>,
}

/// Reads the entries of a sorted stream in order.
pub(crate) struct SortedReader<'a> {
    reader: Reader<'a>,
    next: u32,
    rows: u32,
}

impl<const ROWS: bool> Fences<ROWS> {
    /// The chunks that could hold `key`.
    pub fn around(&self, key: &[u8]) -> Range<usize> {
        self.start(key)..self.0.partition_point(|(_, fence)| **fence <= *key)
    }

    /// The chunks that could hold a word with this prefix.
    pub fn with_prefix(&self, prefix: &[u8]) -> Range<usize> {
        let end =
            self.0.partition_point(|(_, fence)| **fence < *prefix || fence.starts_with(prefix));
        self.start(prefix)..end
    }

    pub fn span(&self, segment: &Segment, chunks: Range<usize>) -> Span {
        let stream = if ROWS { Stream::Rows } else { Stream::Words };
        let offset = |chunk: usize| self.0.get(chunk).map_or(segment.size(stream), |fence| fence.0);
        let start = offset(chunks.start);
        segment.slice(stream, start, offset(chunks.end).saturating_sub(start))
    }

    fn start(&self, key: &[u8]) -> usize {
        self.0.partition_point(|(_, fence)| **fence < *key).saturating_sub(1)
    }
}

impl Fences<true> {
    /// The chunk that holds a row.
    pub fn chunk_of(row: u32) -> Range<usize> {
        let chunk = (row / CHUNK) as usize;
        chunk..chunk + 1
    }
}

impl<const ROWS: bool> Decoded for Fences<ROWS> {
    const STREAM: Stream = if ROWS { Stream::RowFences } else { Stream::WordFences };

    fn decode(_: &Segment, bytes: &[u8]) -> Result<Self> {
        decode_all(bytes).map(Self)
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|(_, fence)| 56 + fence.len()).sum()
    }
}

impl FenceWriter {
    /// Notes that `entry` starts at `offset`, and appends a fence to `out` if one is due.
    pub fn push(&mut self, entry: &[u8], offset: u64, out: &mut Vec<u8>) {
        if self.entries.is_multiple_of(CHUNK.into()) {
            put_varint(out, offset);
            put_bytes(out, separator(&self.last, entry));
        }
        self.entries += 1;
        if self.entries.is_multiple_of(CHUNK.into()) {
            entry.clone_into(&mut self.last);
        }
    }
}

/// The shortest start of `next` that is above `last`, or all of it if the two are equal.
pub(super) fn separator<'a>(last: &[u8], next: &'a [u8]) -> &'a [u8] {
    let shared = last.iter().zip(next).take_while(|(a, b)| a == b).count();
    &next[..next.len().min(shared + 1)]
}

impl<'a> SortedReader<'a> {
    pub fn whole(source: &'a dyn Source, segment: &Segment, stream: Stream) -> Self {
        Self { reader: Reader::new(source, segment.span(stream)), next: 0, rows: segment.rows() }
    }

    pub fn chunks<const ROWS: bool>(
        source: &'a dyn Source,
        segment: &Segment,
        fences: &Fences<ROWS>,
        chunks: Range<usize>,
    ) -> Self {
        let next = (chunks.start as u32).saturating_mul(CHUNK);
        Self {
            reader: Reader::new(source, fences.span(segment, chunks)),
            next,
            rows: segment.rows(),
        }
    }

    /// Reads the next word into `word`, unless there is none.
    pub fn word(&mut self, word: &mut Vec<u8>) -> Result<bool> {
        if self.reader.is_done() {
            return Ok(false);
        }
        let size = self.reader.varint()?;
        self.reader.bytes(size, word)?;
        Ok(true)
    }

    /// Reads the next row into `version`, and returns its number.
    pub fn row(&mut self, version: &mut Version) -> Result<Option<u32>> {
        if !self.word(&mut version.key)? {
            return Ok(None);
        }
        if self.next >= self.rows {
            return Err(MALFORMED);
        }
        self.reader.fill(&mut version.version)?;
        self.next += 1;
        Ok(Some(self.next - 1))
    }

    /// Reads the key of `row`, which must lie ahead, into `key`.
    #[inline]
    pub fn key_of(&mut self, row: u32, key: &mut Vec<u8>) -> Result<()> {
        const VERSION: u64 = 16;
        for _ in self.next..row {
            let size = self.reader.varint()?;
            self.reader.skip(size.saturating_add(VERSION))?;
        }
        self.next = row + 1;
        let size = self.reader.varint()?;
        self.reader.bytes(size, key)?;
        self.reader.skip(VERSION)
    }

    /// See [`Reader::drain`].
    pub fn drain(self) -> Result<()> {
        self.reader.drain()
    }
}
