//! Writes a segment as its contents stream in, holding one run of blocks at a time.

use std::mem::take;

use bsse_crypto::{Key, size_class};

use super::dictionary::{MAX_TAIL, PageWriter};
use super::sorted::FenceWriter;
use super::{Cipher, Descriptor, Directory, Name, PAYLOAD, Stream, put_bytes, put_varint};
use crate::deletes::{Deletes, Version};
use crate::error::{Error, Result};
use crate::index::Hash;
use crate::record::append;
use crate::store::Link;
use crate::{Id, Index, Label};

/// Takes rows in key order, lists in hash order and words in byte order.
pub(crate) struct SegmentWriter<'a, 's> {
    key: Key,
    sink: Sink<'a, 's>,
    streams: Vec<Output>,
    rows: u32,
    words: u64,
    row_fences: FenceWriter,
    word_fences: FenceWriter,
    pages: PageWriter,
    directory: Directory,
    list: List,
}

/// The list that is being written.
struct List {
    hash: Hash,
    output: Output,
    last_slot: u64,
    positions_start: u64,
}

/// A byte string, of which only the unfinished block is in memory.
struct Output {
    name: Name,
    blocks: u64,
    bytes: Vec<u8>,
}

/// Seals blocks, and stores them in runs of one size.
struct Sink<'a, 's> {
    link: &'a Link<'s>,
    id: Id,
    cipher: Cipher,
    run: Vec<(Label, Vec<u8>)>,
    run_blocks: usize,
    blocks: u64,
}

/// Segments below this many blocks all look alike.
const MIN_BLOCKS: usize = 16;

impl<'a, 's> SegmentWriter<'a, 's> {
    pub fn new(index: &Index, link: &'a Link<'s>) -> Self {
        let key = Key::random();
        let (id, cipher) = (key.fingerprint(), Cipher::new(&key));
        let run_blocks = index.engine.tuning.run_blocks;
        Self {
            key,
            sink: Sink { link, id, cipher, run: Vec::new(), run_blocks, blocks: 0 },
            streams: Stream::all(index.layout).map(Name::Stream).map(Output::new).collect(),
            rows: 0,
            words: 0,
            row_fences: FenceWriter::default(),
            word_fences: FenceWriter::default(),
            pages: PageWriter::default(),
            directory: Vec::new(),
            list: List {
                hash: 0,
                output: Output::new(Name::list(0)),
                last_slot: 0,
                positions_start: 0,
            },
        }
    }

    /// Starts the next row and returns its number. Its filter values follow.
    pub fn row(&mut self, version: &Version, length: u32) -> Result<u32> {
        let too_many = || Error::Limit(format!("a segment holds at most {} rows", u32::MAX));
        self.rows = self.rows.checked_add(1).ok_or_else(too_many)?;
        self.words += u64::from(length);
        let [rows, fences] = pair(&mut self.streams, Stream::Rows, Stream::RowFences);
        self.row_fences.push(&version.key, rows.size(), &mut fences.bytes);
        put_bytes(&mut rows.bytes, &version.key);
        rows.bytes.extend_from_slice(&version.version);
        rows.flush(&mut self.sink)?;
        fences.flush(&mut self.sink)?;
        self.put(Stream::Lengths, |bytes| put_varint(bytes, length.into()))?;
        Ok(self.rows - 1)
    }

    pub fn filter(&mut self, filter: usize, value: Option<&[u8]>) -> Result<()> {
        self.put(Stream::Filter(filter as u32), |bytes| {
            put_varint(bytes, value.map_or(0, |value| value.len() as u64 + 1));
            bytes.extend_from_slice(value.unwrap_or_default());
        })
    }

    pub fn deletes(&mut self, deletes: &Deletes) -> Result<()> {
        if deletes.is_empty() {
            return Ok(());
        }
        self.put(Stream::Deletes, |bytes| *bytes = append(take(bytes), deletes))
    }

    pub fn word(&mut self, word: &[u8]) -> Result<()> {
        let [words, fences] = pair(&mut self.streams, Stream::Words, Stream::WordFences);
        self.word_fences.push(word, words.size(), &mut fences.bytes);
        put_bytes(&mut words.bytes, word);
        words.flush(&mut self.sink)?;
        fences.flush(&mut self.sink)
    }

    pub fn start_list(&mut self, hash: Hash) {
        let positions_start = self.positions_size();
        let mut bytes = take(&mut self.list.output.bytes);
        bytes.clear();
        let output = Output { name: Name::list(hash), blocks: 0, bytes };
        self.list = List { hash, output, last_slot: 0, positions_start };
    }

    /// Adds a slot to the list. If the index has positions, `count` of them follow.
    #[inline]
    pub fn posting(&mut self, slot: u64, count: u32) -> Result<()> {
        let List { output, last_slot, .. } = &mut self.list;
        let gap = slot.wrapping_sub(std::mem::replace(last_slot, slot));
        if (1..=3).contains(&count) {
            put_varint(&mut output.bytes, gap << 2 | u64::from(count));
        } else {
            put_varint(&mut output.bytes, gap << 2);
            put_varint(&mut output.bytes, count.into());
        }
        output.flush(&mut self.sink)
    }

    /// Adds a position, as its distance from the one before it in its cell, or from zero.
    #[inline]
    pub fn position(&mut self, gap: u32) -> Result<()> {
        self.put(Stream::Positions, |bytes| put_varint(bytes, gap.into()))
    }

    /// Enters the list in the dictionary, unless it is empty; returns whether it did.
    pub fn end_list(&mut self) -> Result<bool> {
        let positions = self.list.positions_start..self.positions_size();
        let List { hash, output, .. } = &mut self.list;
        let size = output.size();
        if size == 0 {
            return Ok(false);
        }
        if output.bytes.len() > MAX_TAIL {
            output.close(&mut self.sink)?;
        }
        if output.blocks > 0 {
            self.directory.push((hash.to_be_bytes(), output.blocks as u32));
        }
        let [pages, fences] = pair(&mut self.streams, Stream::Pages, Stream::PageFences);
        self.pages.push(
            (*hash, size, &output.bytes),
            positions,
            &mut pages.bytes,
            &mut fences.bytes,
        );
        pages.flush(&mut self.sink)?;
        fences.flush(&mut self.sink)?;
        Ok(true)
    }

    /// Fills the segment up to its size class, and stores what is left of it.
    pub fn finish(mut self) -> Result<Descriptor> {
        let mut sizes: Vec<u64> = self.streams.iter().map(Output::size).collect();
        for stream in &mut self.streams {
            stream.close(&mut self.sink)?;
        }
        // The filler gets a sixty-fifth of the blocks at least, so the directory fits in it.
        let used = self.sink.blocks as usize;
        let blocks = size_class((used + used / 64 + 1).max(MIN_BLOCKS)) as u64;
        let filler = &mut self.streams[Stream::Filler.number() as usize];
        filler.bytes = append(Vec::new(), &self.directory);
        filler.close(&mut self.sink)?;
        while self.sink.blocks < blocks {
            filler.bytes.push(0);
            filler.close(&mut self.sink)?;
        }
        sizes[Stream::Filler.number() as usize] = filler.size();
        self.sink.store()?;
        Ok(Descriptor {
            key: crate::StoredKey(self.key.clone()),
            rows: self.rows,
            words: self.words,
            blocks,
            sizes,
        })
    }

    fn positions_size(&self) -> u64 {
        self.streams[Stream::Positions.number() as usize].size()
    }

    #[inline]
    fn put(&mut self, stream: Stream, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let output = &mut self.streams[stream.number() as usize];
        write(&mut output.bytes);
        output.flush(&mut self.sink)
    }
}

fn pair(streams: &mut [Output], a: Stream, b: Stream) -> [&mut Output; 2] {
    let numbers = [a, b].map(|stream| stream.number() as usize);
    streams.get_disjoint_mut(numbers).expect("two different streams")
}

impl Output {
    fn new(name: Name) -> Self {
        Self { name, blocks: 0, bytes: Vec::new() }
    }

    fn size(&self) -> u64 {
        self.blocks * PAYLOAD as u64 + self.bytes.len() as u64
    }

    /// Passes on the full blocks.
    #[inline]
    fn flush(&mut self, sink: &mut Sink) -> Result<()> {
        if self.bytes.len() < PAYLOAD { Ok(()) } else { self.seal(sink) }
    }

    /// Pads the last block, and passes it on.
    fn close(&mut self, sink: &mut Sink) -> Result<()> {
        self.bytes.resize(self.bytes.len().next_multiple_of(PAYLOAD), 0);
        self.flush(sink)
    }

    fn seal(&mut self, sink: &mut Sink) -> Result<()> {
        for payload in self.bytes.chunks_exact(PAYLOAD) {
            sink.run.push(sink.cipher.seal(self.name, self.blocks, payload));
            self.blocks += 1;
            sink.blocks += 1;
            if sink.run.len() == sink.run_blocks {
                sink.store()?;
            }
        }
        self.bytes.drain(..self.bytes.len() / PAYLOAD * PAYLOAD);
        Ok(())
    }
}

impl Sink<'_, '_> {
    fn store(&mut self) -> Result<()> {
        if self.run.is_empty() { Ok(()) } else { self.link.write(self.id, take(&mut self.run)) }
    }
}
