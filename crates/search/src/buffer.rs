//! Gathers rows in memory, and inverts them into a segment.

use crate::deletes::{Deletes, Version};
use crate::error::Result;
use crate::index::{Hash, WordOrder};
use crate::segment::{Descriptor, SegmentWriter};
use crate::store::Link;
use crate::texts::{RowHead, Stems, Texts};
use crate::{Change, Index, Layout};

/// Changes on their way to a segment.
#[derive(Default)]
pub(crate) struct Buffer {
    pub rows: Vec<RowHead>,
    pub deletes: Vec<Version>,
    texts: Texts,
    row_bytes: usize,
}

impl Buffer {
    pub fn push(&mut self, layout: &Layout, change: Change) -> Result<()> {
        match change {
            Change::Add(row) => {
                let row = self.texts.push(layout, row)?;
                self.row_bytes += row.bytes() + 24 * layout.words;
                self.rows.push(row);
            }
            Change::Delete { key, version } => {
                let version = Version { key, version };
                // Until a merge, every search holds a segment's deletes whole: keep them few.
                self.row_bytes += 4 * version.bytes();
                self.deletes.push(version);
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.deletes.is_empty()
    }

    /// About the most memory in use until the segment is written.
    pub fn bytes(&self, layout: &Layout) -> usize {
        let Texts { words, tokens, .. } = &self.texts;
        let inverted = 4 * tokens.len() + 48 * words.len();
        let stemmed = if layout.analyzer.stems() { inverted + words.bytes() } else { 0 };
        self.row_bytes + self.texts.bytes() + inverted + stemmed
    }

    /// Writes the deletes, and the rows whose numbers pass `is_live`, as a new segment.
    pub fn write(
        self,
        index: &Index,
        link: &Link,
        is_live: impl Fn(usize) -> bool,
    ) -> Result<Descriptor> {
        let mut order: Vec<usize> = (0..self.rows.len()).filter(|&row| is_live(row)).collect();
        order.sort_by_key(|&row| &self.rows[row].version);

        let mut writer = SegmentWriter::new(index, link);
        for &row in &order {
            let RowHead { version, length, filters } = &self.rows[row];
            writer.row(version, *length)?;
            for (filter, value) in filters.iter().enumerate() {
                writer.filter(filter, value.as_deref())?;
            }
        }
        writer.deletes(&Deletes::new(self.deletes))?;

        let stems = self.texts.stems(&index.layout.analyzer);
        let inverted = Inverted::new(index.layout, &self.texts, stems.as_ref(), &order);
        let (vocabulary, word_order) = (&self.texts.words, WordOrder::new(index));
        let occurs = |term: &usize| !inverted.occurrences(*term).is_empty();
        let mut words: Vec<(&str, usize)> = vocabulary.iter().zip(0..).collect();
        words.retain(|(_, term)| occurs(term));
        let mut terms: Vec<(Hash, usize)> =
            words.iter().map(|&(word, term)| (word_order.word(word.as_bytes()), term)).collect();
        if let Some(stems) = &stems {
            let stems = stems.vocabulary.iter().zip(vocabulary.len()..);
            let stems = stems.filter(|(_, term)| occurs(term));
            terms.extend(stems.map(|(stem, term)| (word_order.stem(stem), term)));
        }

        terms.sort_unstable();
        for (hash, term) in terms {
            writer.start_list(hash);
            inverted.write_list(term, &mut writer)?;
            writer.end_list()?;
        }
        words.sort_unstable();
        for (word, _) in words {
            writer.word(word.as_bytes())?;
        }
        writer.finish()
    }
}

/// Where each term occurs. Tokens are numbered in the segment's row order; the terms are the
/// words, followed by the stems.
struct Inverted {
    /// The tokens, grouped by term.
    occurrences: Vec<u32>,
    /// Where each term's group ends.
    ends: Vec<u32>,
    cells: Vec<Cell>,
    /// The cell of every `STRIDE`th token.
    cell_at: Vec<u32>,
    positions: bool,
}

struct Cell {
    slot: u64,
    start: u32,
    end: u32,
}

const STRIDE: usize = 32;

impl Inverted {
    /// A counting sort of the tokens of the rows in `order`.
    fn new(layout: &Layout, texts: &Texts, stems: Option<&Stems>, order: &[usize]) -> Self {
        let words = texts.words.len();
        let stem_of = |word: u32| stems.map(|stems| words + stems.of[word as usize] as usize);
        let cells_in_order = || {
            order.iter().zip(0u64..).flat_map(|(&row, number)| {
                let slot = move |column| number << layout.column_bits() | column as u64;
                (0..layout.words).map(move |column| (slot(column), texts.cell(layout, row, column)))
            })
        };

        let mut ends = vec![0u32; words + stems.map_or(0, |stems| stems.vocabulary.len())];
        for (_, tokens) in cells_in_order() {
            tokens.iter().for_each(|&word| ends[word as usize] += 1);
        }
        for word in 0..words {
            if let Some(stem) = stem_of(word as u32) {
                ends[stem] += ends[word];
            }
        }
        // Each end begins at its group's start, and advances as the group fills.
        let mut total = 0;
        for end in &mut ends {
            total += std::mem::replace(end, total);
        }

        let mut occurrences = vec![0; total as usize];
        let (mut cells, mut cell_at, mut token) = (Vec::new(), Vec::new(), 0);
        for (slot, tokens) in cells_in_order().filter(|(_, tokens)| !tokens.is_empty()) {
            let start = token;
            for &word in tokens {
                let mut place = |term: usize| {
                    occurrences[ends[term] as usize] = token;
                    ends[term] += 1;
                };
                place(word as usize);
                if let Some(stem) = stem_of(word) {
                    place(stem);
                }
                token += 1;
            }
            cell_at.resize((token as usize).div_ceil(STRIDE), cells.len() as u32);
            cells.push(Cell { slot, start, end: token });
        }
        Self { occurrences, ends, cells, cell_at, positions: layout.positions }
    }

    fn occurrences(&self, term: usize) -> &[u32] {
        let start = term.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.occurrences[start as usize..self.ends[term] as usize]
    }

    fn write_list(&self, term: usize, writer: &mut SegmentWriter) -> Result<()> {
        let mut rest = self.occurrences(term);
        while let Some(&first) = rest.first() {
            let mut at = self.cell_at[first as usize / STRIDE] as usize;
            while self.cells[at].end <= first {
                at += 1;
            }
            let cell = &self.cells[at];
            let count = rest.iter().take_while(|&&token| token < cell.end).count();
            writer.posting(cell.slot, count as u32)?;
            if self.positions {
                let mut last = cell.start;
                for &token in &rest[..count] {
                    writer.position(token - std::mem::replace(&mut last, token))?;
                }
            }
            rest = &rest[count..];
        }
        Ok(())
    }
}
