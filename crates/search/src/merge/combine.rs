//! Streams the live rows of several segments into a new one: rows, then lists, then words.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::sweep::Sweep;
use crate::deletes::Version;
use crate::error::{MALFORMED, Result};
use crate::index::{Hash, WordOrder};
use crate::manifest::Part;
use crate::segment::{
    BLOCK_SIZE, Block, Descriptor, Entry, Page, Positions, Postings, Reader, SegmentWriter,
    SortedReader, Source, Stream,
};
use crate::store::Link;
use crate::{Index, Layout, Reservation};

/// Writes the live rows of `inputs`, each read through its own link, as a segment to `link`.
pub(super) fn combine(
    index: &Index,
    link: &Link,
    inputs: Vec<(&Part, &Link)>,
    memory: &mut Reservation,
) -> Result<Descriptor> {
    let (layout, tuning) = (index.layout, &index.engine.tuning);
    let runs = inputs.len() * Sweep::runs_held(layout);
    let run_blocks = (tuning.buffer_bytes / BLOCK_SIZE / runs).max(8).min(tuning.run_blocks);
    let sweeps = inputs
        .iter()
        .map(|(part, link)| Sweep::new(link, layout, &part.segment, run_blocks))
        .collect::<Result<Vec<_>>>()?;
    let sources: Vec<Input> =
        inputs.iter().zip(&sweeps).map(|((part, _), source)| Input { part, source }).collect();
    memory.grow(sources.iter().map(|input| 4 * input.part.segment.rows() as usize).sum());

    let mut writer = SegmentWriter::new(index, link);
    let numbers = rows(layout, &sources, &mut writer)?;
    let vanished = lists(layout, &sources, &numbers, &mut writer)?;
    memory.grow(size_of_val(&vanished[..]));
    words(&WordOrder::new(index), &sources, &vanished, &mut writer)?;
    sweeps.into_iter().try_for_each(Sweep::finish)?;
    writer.finish()
}

struct Input<'a> {
    part: &'a Part,
    source: &'a dyn Source,
}

/// The new number of a dead row.
const DEAD: u32 = u32::MAX;

/// Merges the rows, and returns for each input the new numbers of its rows.
fn rows(layout: &Layout, inputs: &[Input], writer: &mut SegmentWriter) -> Result<Vec<Vec<u32>>> {
    let (mut readers, mut numbers, mut heap) = (Vec::new(), Vec::new(), BinaryHeap::new());
    for (n, Input { part, source }) in inputs.iter().enumerate() {
        let open = |stream| Reader::new(*source, part.segment.span(stream));
        let filters: Vec<_> = (0..layout.filters as u32).map(Stream::Filter).map(open).collect();
        let mut rows = SortedReader::whole(*source, &part.segment, Stream::Rows);
        let mut version = Version::default();
        if let Some(row) = rows.row(&mut version)? {
            heap.push(Reverse((version, n, row)));
        }
        readers.push((rows, open(Stream::Lengths), filters));
        numbers.push(vec![DEAD; part.segment.rows() as usize]);
    }
    let mut buffer = Vec::new();
    while let Some(mut least) = heap.peek_mut() {
        let Reverse((version, n, row)) = &mut *least;
        let (rows, lengths, filters) = &mut readers[*n];
        let is_live = !inputs[*n].part.dead.contains(*row);
        let length = lengths.varint32()?;
        if is_live {
            numbers[*n][*row as usize] = writer.row(version, length)?;
        }
        for (filter, values) in filters.iter_mut().enumerate() {
            let value = values.value(&mut buffer)?;
            if is_live {
                writer.filter(filter, value)?;
            }
        }
        match rows.row(version)? {
            Some(next) => *row = next,
            None => drop(PeekMut::pop(least)),
        }
    }
    Ok(numbers)
}

/// Merges the lists, and returns in order the hashes of those that only dead rows were in.
fn lists(
    layout: &Layout,
    inputs: &[Input],
    numbers: &[Vec<u32>],
    writer: &mut SegmentWriter,
) -> Result<Vec<Hash>> {
    let mut cursors: Vec<_> = inputs
        .iter()
        .zip(numbers)
        .map(|(input, numbers)| Lists::new(layout, input, numbers))
        .collect();
    let mut terms = BinaryHeap::new();
    for (n, cursor) in cursors.iter_mut().enumerate() {
        terms.extend(cursor.next_list()?.map(|hash| Reverse((hash, n))));
    }
    let (mut vanished, mut holders, mut slots) = (Vec::new(), Vec::new(), BinaryHeap::new());
    while let Some(&Reverse((hash, _))) = terms.peek() {
        while let Some(least) = terms.peek_mut().filter(|least| least.0.0 == hash) {
            let Reverse((_, n)) = PeekMut::pop(least);
            slots.extend(cursors[n].next_posting()?.map(|(slot, count)| Reverse((slot, n, count))));
            holders.push(n);
        }
        writer.start_list(hash);
        while let Some(mut least) = slots.peek_mut() {
            let Reverse((slot, n, count)) = *least;
            let cursor = &mut cursors[n];
            writer.posting(slot, count)?;
            if layout.positions {
                (0..count).try_for_each(|_| writer.position(cursor.positions.gap()?))?;
            }
            match cursor.next_posting()? {
                Some((slot, count)) => *least = Reverse((slot, n, count)),
                None => drop(PeekMut::pop(least)),
            }
        }
        if !writer.end_list()? {
            vanished.push(hash);
        }
        for n in holders.drain(..) {
            terms.extend(cursors[n].next_list()?.map(|hash| Reverse((hash, n))));
        }
    }
    Ok(vanished)
}

/// Merges the word lists, without the words whose lists have vanished.
fn words(
    order: &WordOrder,
    inputs: &[Input],
    vanished: &[Hash],
    writer: &mut SegmentWriter,
) -> Result<()> {
    let (mut readers, mut heap) = (Vec::new(), BinaryHeap::new());
    for (n, Input { part, source }) in inputs.iter().enumerate() {
        let mut reader = SortedReader::whole(*source, &part.segment, Stream::Words);
        let mut word = Vec::new();
        if reader.word(&mut word)? {
            heap.push(Reverse((word, n)));
        }
        readers.push(reader);
    }
    let mut last: Option<Vec<u8>> = None;
    while let Some(mut least) = heap.peek_mut() {
        let Reverse((word, n)) = &mut *least;
        if last.as_ref() != Some(word) {
            if vanished.is_empty() || vanished.binary_search(&order.word(word)).is_err() {
                writer.word(word)?;
            }
            std::mem::swap(last.get_or_insert_default(), word);
        }
        if !readers[*n].word(word)? {
            PeekMut::pop(least);
        }
    }
    Ok(())
}

/// Walks through all lists of one input, and gives their live postings new slots.
struct Lists<'a> {
    layout: &'a Layout,
    input: &'a Input<'a>,
    numbers: &'a [u32],
    column_bits: u32,
    pages: std::ops::Range<u32>,
    page: Option<Page>,
    postings: Option<Postings<'a>>,
    positions: Positions<'a>,
}

impl<'a> Lists<'a> {
    fn new(layout: &'a Layout, input: &'a Input<'a>, numbers: &'a [u32]) -> Self {
        let segment = &input.part.segment;
        Self {
            layout,
            input,
            numbers,
            column_bits: layout.column_bits(),
            pages: 0..Page::count(segment),
            page: None,
            postings: None,
            positions: Positions::new(input.source, segment.span(Stream::Positions)),
        }
    }

    fn next_list(&mut self) -> Result<Option<Hash>> {
        let Some((entry, page)) = self.next_entry()? else { return Ok(None) };
        let Input { part, source } = self.input;
        self.postings = Some(Postings::new(*source, self.layout, &part.segment, &entry, page));
        Ok(Some(entry.hash))
    }

    fn next_entry(&mut self) -> Result<Option<(Entry, Block)>> {
        loop {
            if let Some(page) = &mut self.page
                && let Some(entry) = page.next()?
            {
                return Ok(Some((entry, page.block.clone())));
            }
            let Some(number) = self.pages.next() else { return Ok(None) };
            self.page = Some(Page::open(self.input.source, &self.input.part.segment, number)?);
        }
    }

    #[inline]
    fn next_posting(&mut self) -> Result<Option<(u64, u32)>> {
        let Some(postings) = &mut self.postings else { return Err(MALFORMED) };
        while let Some((slot, count)) = postings.next()? {
            let row = slot >> self.column_bits;
            match self.numbers[row as usize] {
                DEAD => self.positions.skip(count),
                new => return Ok(Some((slot ^ (row ^ u64::from(new)) << self.column_bits, count))),
            }
        }
        Ok(None)
    }
}
