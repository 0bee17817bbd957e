//! Segments: immutable, each under a key of its own, and made of equal sealed blocks.
//!
//! A segment is a set of byte strings, each cut into blocks: a few streams, and the long lists.

mod block;
mod dictionary;
mod postings;
mod reader;
mod sorted;
mod writer;

use serde::{Deserialize, Serialize};

pub use block::BLOCK_SIZE;
pub(crate) use block::{Address, Block, Cipher, Extent, Name, PAYLOAD, Span, open_run};
pub(crate) use dictionary::{Entry, Page, PageFences};
pub(crate) use postings::{Positions, Postings};
pub(crate) use reader::{Reader, Source};
pub(crate) use sorted::{Fences, SortedReader};
pub(crate) use writer::SegmentWriter;

use crate::deletes::Deletes;
use crate::error::{Error, MALFORMED, Result};
use crate::record::{NUMBER_BOUND, StoredKey, decode};
use crate::{Id, Layout, Tuning};

/// All that a manifest or a batch says of a segment.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Descriptor {
    key: StoredKey,
    rows: u32,
    /// The rows' lengths, summed.
    pub words: u64,
    /// The number of blocks, which is a size class.
    pub blocks: u64,
    /// The bytes in each stream.
    sizes: Vec<u64>,
}

/// A segment that can be read.
pub(crate) struct Segment {
    pub id: Id,
    pub descriptor: Descriptor,
}

/// A stream's number, which its labels are made from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Stream {
    /// The directory of long lists, then zeros up to the size class.
    Filler,
    /// Deletes of rows in other segments, if a large write made this one.
    Deletes,
    /// The dictionary.
    Pages,
    PageFences,
    /// Keys and versions.
    Rows,
    RowFences,
    /// The unstemmed words, sorted.
    Words,
    WordFences,
    Lengths,
    Positions,
    Filter(u32),
}

/// A stream that searches read whole and cache decoded.
pub(crate) trait Decoded: Sized + Send + Sync + 'static {
    const STREAM: Stream;

    fn decode(segment: &Segment, bytes: &[u8]) -> Result<Self>;

    /// The memory that the value takes.
    fn bytes(&self) -> usize;
}

/// The number of words in each row.
pub(crate) struct Lengths(Vec<u32>);

/// The hash and the number of blocks of each list that has blocks of its own, in order.
pub(crate) type Directory = Vec<([u8; 16], u32)>;

impl Descriptor {
    /// Refuses the segments of an index if they claim more than the engine can hold or add up.
    pub fn admit<'a>(all: impl Iterator<Item = &'a Self>, tuning: &Tuning) -> Result<()> {
        const MAX_BLOCKS: u64 = 1 << 36;
        let (mut rows, mut blocks) = (0, 0u64);
        for descriptor in all {
            rows += descriptor.rows as usize;
            blocks = blocks.saturating_add(descriptor.blocks);
            let most_words = u64::from(descriptor.rows) << 32;
            if blocks > MAX_BLOCKS || descriptor.words > most_words {
                return Err(MALFORMED);
            }
        }
        if rows <= tuning.rows {
            return Ok(());
        }
        let limit = tuning.rows;
        Err(Error::Limit(format!(
            "the index exceeds the limit of {limit} rows at the worker's --memory"
        )))
    }

    /// No descriptor of this layout encodes to more bytes.
    pub fn bound(layout: &Layout) -> usize {
        32 + NUMBER_BOUND * (4 + Stream::all(layout).count())
    }
}

impl Segment {
    pub fn new(descriptor: Descriptor) -> Self {
        Self { id: descriptor.key.0.fingerprint(), descriptor }
    }

    pub fn rows(&self) -> u32 {
        self.descriptor.rows
    }

    pub fn size(&self, stream: Stream) -> u64 {
        self.descriptor.sizes.get(stream.number() as usize).copied().unwrap_or(0)
    }

    /// The whole of a stream.
    pub fn span(&self, stream: Stream) -> Span {
        self.slice(stream, 0, self.size(stream))
    }

    pub fn slice(&self, stream: Stream, start: u64, size: u64) -> Span {
        Span { segment: self.id, name: Name::Stream(stream), start, size }
    }

    /// The start of the filler, which holds the [`Directory`]. Its size tells nothing more than
    /// the segment's: a hundredth of the blocks have room to name all the others.
    pub fn directory(&self) -> Span {
        self.slice(Stream::Filler, 0, self.descriptor.blocks.div_ceil(100) * PAYLOAD as u64)
    }

    pub fn cipher(&self) -> Cipher {
        Cipher::new(&self.descriptor.key.0)
    }
}

impl Stream {
    /// The streams of a segment, by number.
    pub fn all(layout: &Layout) -> impl Iterator<Item = Self> {
        use Stream::*;
        [Filler, Deletes, Pages, PageFences, Rows, RowFences, Words, WordFences, Lengths, Positions]
            .into_iter()
            .chain((0..layout.filters as u32).map(Filter))
    }

    #[inline]
    fn number(self) -> u32 {
        match self {
            Self::Filler => 0,
            Self::Deletes => 1,
            Self::Pages => 2,
            Self::PageFences => 3,
            Self::Rows => 4,
            Self::RowFences => 5,
            Self::Words => 6,
            Self::WordFences => 7,
            Self::Lengths => 8,
            Self::Positions => 9,
            Self::Filter(filter) => 10 + filter,
        }
    }
}

impl Lengths {
    #[inline]
    pub fn of(&self, row: u32) -> u32 {
        self.0[row as usize]
    }
}

impl Decoded for Lengths {
    const STREAM: Stream = Stream::Lengths;

    fn decode(segment: &Segment, bytes: &[u8]) -> Result<Self> {
        let mut lengths: Vec<u32> = decode_all(bytes)?;
        lengths.shrink_to_fit();
        (lengths.len() == segment.rows() as usize).then_some(Self(lengths)).ok_or(MALFORMED)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.0[..])
    }
}

impl Decoded for Deletes {
    const STREAM: Stream = Stream::Deletes;

    fn decode(_: &Segment, bytes: &[u8]) -> Result<Self> {
        decode(bytes)
    }

    fn bytes(&self) -> usize {
        Deletes::bytes(self)
    }
}

/// Decodes values that follow each other to the end of `bytes`.
fn decode_all<'a, T: Deserialize<'a>>(mut bytes: &'a [u8]) -> Result<Vec<T>> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let (value, rest) = postcard::take_from_bytes(bytes).map_err(|_| MALFORMED)?;
        values.push(value);
        bytes = rest;
    }
    Ok(values)
}

/// Appends `n`, seven bits a byte, lowest first: postcard's way too.
#[inline]
fn put_varint(bytes: &mut Vec<u8>, mut n: u64) {
    while n >= 0x80 {
        bytes.push(n as u8 | 0x80);
        n >>= 7;
    }
    bytes.push(n as u8);
}

fn put_bytes(bytes: &mut Vec<u8>, value: &[u8]) {
    put_varint(bytes, value.len() as u64);
    bytes.extend_from_slice(value);
}
