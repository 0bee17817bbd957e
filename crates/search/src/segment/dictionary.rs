//! The dictionary: pages of terms in keyed order, with their short lists and their lists' tails.

use super::sorted::separator;
use super::{
    Block, Decoded, Name, PAYLOAD, Reader, Segment, Source, Span, Stream, decode_all, put_bytes,
    put_varint,
};
use crate::error::{MALFORMED, Result};
use crate::index::Hash;

/// The longest end of a list that its page holds. A longer one is padded to a block.
pub(super) const MAX_TAIL: usize = PAYLOAD / 2;

/// No list or its positions take more bytes, which keeps sums of their sizes from overflowing.
const MAX_LIST: u64 = 1 << 40;

/// What the dictionary says of one term.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub hash: Hash,
    /// The bytes of its list, and so at least the number of its postings.
    pub size: u64,
    positions_start: u64,
    /// The bytes of its positions, and so at least their number.
    pub positions_size: u64,
    page: u32,
    tail_start: u16,
    tail_size: u16,
}

/// The lowest hash that each page answers for.
pub(crate) struct PageFences(Vec<Hash>);

/// Reads the entries of one page.
pub(crate) struct Page {
    pub block: Block,
    number: u32,
    at: usize,
    positions_start: u64,
}

/// Packs entries into pages.
#[derive(Default)]
pub(super) struct PageWriter {
    entry: Vec<u8>,
    used: usize,
    last: Hash,
}

impl Entry {
    /// The part of the list that lies in blocks of its own.
    pub fn body(&self, segment: &Segment) -> Span {
        let size = self.size - u64::from(self.tail_size);
        Span { segment: segment.id, name: Name::list(self.hash), start: 0, size }
    }

    pub fn page(&self, segment: &Segment) -> Span {
        Page::span(segment, self.page)
    }

    pub fn positions(&self, segment: &Segment) -> Span {
        segment.slice(Stream::Positions, self.positions_start, self.positions_size)
    }

    /// Reads the whole list. `page` is the one that the entry is from.
    pub(super) fn list<'a>(
        &self,
        source: &'a dyn Source,
        segment: &Segment,
        page: Block,
    ) -> Reader<'a> {
        let start = usize::from(self.tail_start);
        Reader::new(source, self.body(segment))
            .with_tail(page, start..start + usize::from(self.tail_size))
    }
}

impl PageFences {
    /// The page that holds `hash`, or else proves it absent. A dictionary may have no pages.
    pub fn page_of(&self, hash: Hash) -> Option<u32> {
        let pages = self.0.partition_point(|&fence| fence <= hash);
        (!self.0.is_empty()).then_some(pages.saturating_sub(1) as u32)
    }
}

impl Decoded for PageFences {
    const STREAM: Stream = Stream::PageFences;

    fn decode(_: &Segment, bytes: &[u8]) -> Result<Self> {
        let widen = |fence: &[u8]| std::array::from_fn(|i| fence.get(i).copied().unwrap_or(0));
        Ok(Self(decode_all(bytes)?.into_iter().map(widen).map(Hash::from_be_bytes).collect()))
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

impl Page {
    pub fn count(segment: &Segment) -> u32 {
        segment.size(Stream::Pages).div_ceil(PAYLOAD as u64) as u32
    }

    pub fn span(segment: &Segment, number: u32) -> Span {
        segment.slice(Stream::Pages, u64::from(number) * PAYLOAD as u64, PAYLOAD as u64)
    }

    pub fn open(source: &dyn Source, segment: &Segment, number: u32) -> Result<Self> {
        let block = source.first_block(Self::span(segment, number).extent())?;
        let mut page = Self { block, number, at: 0, positions_start: 0 };
        page.positions_start = page.varint()?;
        Ok(page)
    }

    pub fn find(mut self, hash: Hash) -> Result<Option<Entry>> {
        while let Some(entry) = self.next()? {
            if entry.hash >= hash {
                return Ok((entry.hash == hash).then_some(entry));
            }
        }
        Ok(None)
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Entry>> {
        // No list is empty, so a size of zero is padding.
        if self.block.get(self.at).is_none_or(|&byte| byte == 0) {
            return Ok(None);
        }
        let (size, positions_size) = (self.varint()?, self.varint()?);
        let hash = Hash::from_be_bytes(*self.block[self.at..].first_chunk().ok_or(MALFORMED)?);
        let tail_start = self.at + size_of::<Hash>();
        let tail_size = Some((size % PAYLOAD as u64) as usize).filter(|&tail| tail <= MAX_TAIL);
        self.at = tail_start + tail_size.unwrap_or(0);
        if self.at > PAYLOAD || size.max(positions_size) > MAX_LIST {
            return Err(MALFORMED);
        }
        let positions_start = self.positions_start;
        self.positions_start = positions_start.checked_add(positions_size).ok_or(MALFORMED)?;
        Ok(Some(Entry {
            hash,
            size,
            positions_start,
            positions_size,
            page: self.number,
            tail_start: tail_start as u16,
            tail_size: (self.at - tail_start) as u16,
        }))
    }

    #[inline]
    fn varint(&mut self) -> Result<u64> {
        let (n, rest) = postcard::take_from_bytes(&self.block[self.at..]).map_err(|_| MALFORMED)?;
        self.at = PAYLOAD - rest.len();
        Ok(n)
    }
}

impl PageWriter {
    /// Appends an entry to `pages`, and a fence to `fences` if that starts a page.
    pub fn push(
        &mut self,
        (hash, size, tail): (Hash, u64, &[u8]),
        positions: std::ops::Range<u64>,
        pages: &mut Vec<u8>,
        fences: &mut Vec<u8>,
    ) {
        self.entry.clear();
        put_varint(&mut self.entry, size);
        put_varint(&mut self.entry, positions.end - positions.start);
        self.entry.extend_from_slice(&hash.to_be_bytes());
        self.entry.extend_from_slice(tail);
        if self.used + self.entry.len() > PAYLOAD {
            pages.resize(pages.len() + PAYLOAD - self.used, 0);
            self.used = 0;
        }
        let before = pages.len();
        if self.used == 0 {
            put_varint(pages, positions.start);
            put_bytes(fences, separator(&self.last.to_be_bytes(), &hash.to_be_bytes()));
        }
        pages.extend_from_slice(&self.entry);
        self.used += pages.len() - before;
        self.last = hash;
    }
}
