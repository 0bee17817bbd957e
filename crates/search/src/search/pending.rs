//! Matching and scoring the rows of pending batches, by scanning their words.
//!
//! Batches are seen one at a time and only a summary is kept, so any number of them will do.

use std::sync::Arc;

use super::Scoring;
use super::plan::{Filter, Plan, Rows, Term};
use super::score::{Statistics, Unit};
use crate::batch::{Batch, Outline};
use crate::bits::Bits;
use crate::deletes::{Deletes, Unmatched};
use crate::error::Result;
use crate::index::WordOrder;
use crate::segment::Segment;
use crate::store::Link;
use crate::texts::RowHead;
use crate::{Id, Index, Origin};

/// A search of all pending batches. Their rows are numbered in the order of the outlines.
#[derive(Default)]
pub(super) struct Pending {
    outlines: Vec<Arc<Outline>>,
    rows: Vec<Verdict>,
    /// For each row, in the order in which its score is summed.
    holdings: Vec<Holding>,
}

struct Verdict {
    length: u32,
    is_match: bool,
    is_live: bool,
}

/// A row holds a scored unit `count` times.
struct Holding {
    row: usize,
    unit: Unit,
    count: u32,
}

impl Pending {
    /// The memory that a search reserves for a batch before it has seen it.
    pub const BATCH_BYTES: usize = 512;

    pub fn search(
        index: &Index,
        order: &WordOrder,
        namespace: Id,
        link: &Link,
        ids: &[Id],
        plan: &Plan,
    ) -> Result<Self> {
        let mut pending = Self::default();
        Batch::for_each(index, namespace, link, ids, |batch| {
            let heads = &batch.outline.rows;
            if !heads.is_empty() {
                let matches =
                    plan.evaluate(&mut Scan { plan, order, batch, pending: &mut pending })?;
                pending.rows.extend(heads.iter().zip(0..).map(|(head, row)| Verdict {
                    length: head.length,
                    is_match: matches.contains(row),
                    is_live: true,
                }));
            }
            pending.outlines.push(batch.outline.clone());
            Ok(())
        })?;
        Ok(pending)
    }

    /// The memory held beyond [`Pending::BATCH_BYTES`] a batch, roughly.
    pub fn unforeseen_bytes(&self) -> usize {
        let rows = self.rows.len().saturating_sub(self.outlines.len());
        rows * Self::BATCH_BYTES / 2 + size_of_val(&self.holdings[..])
    }

    pub fn announced(&self) -> Vec<Arc<Segment>> {
        self.outlines.iter().flat_map(|outline| &outline.segments).cloned().collect()
    }

    pub fn origins(&self) -> impl Iterator<Item = (Id, Option<Origin>)> {
        self.outlines.iter().map(|outline| (outline.id, outline.origin))
    }

    pub fn deletes(&self) -> impl Iterator<Item = (Id, &Deletes)> {
        self.outlines.iter().map(|outline| (outline.id, &outline.deletes))
    }

    /// Spends on pending rows the deletes that no segment had a row for.
    pub fn delete(&mut self, unmatched: &mut Unmatched) {
        let heads = self.outlines.iter().flat_map(|outline| &outline.rows);
        for (head, row) in heads.zip(&mut self.rows) {
            row.is_live = !unmatched.take(&head.version);
        }
    }

    pub fn count_into(&self, statistics: &mut Statistics) {
        for row in self.rows.iter().filter(|row| row.is_live) {
            statistics.rows += 1;
            statistics.words += u64::from(row.length);
        }
        for holding in self.holdings.iter().filter(|holding| self.rows[holding.row].is_live) {
            statistics.add(holding.unit, 1);
        }
    }

    /// The live rows that match, with their numbers.
    pub fn matches(&self) -> impl Iterator<Item = (usize, &RowHead)> {
        let heads = self.outlines.iter().flat_map(|outline| &outline.rows);
        heads.enumerate().filter(|(n, _)| self.rows[*n].is_live && self.rows[*n].is_match)
    }

    /// The score of each row, by number.
    pub fn scores(&self, scoring: Option<Scoring>, statistics: &Statistics) -> Vec<f64> {
        let mut scores = vec![0.0; self.rows.len()];
        let Some(scoring) = scoring else { return scores };
        for &Holding { row, unit, count } in &self.holdings {
            scores[row] += statistics.weight(scoring, unit).score(count, self.rows[row].length);
        }
        scores
    }
}

/// Evaluates a plan on one batch.
struct Scan<'a> {
    plan: &'a Plan<'a>,
    order: &'a WordOrder,
    batch: &'a Batch,
    pending: &'a mut Pending,
}

impl Rows for Scan<'_> {
    fn count(&self) -> u32 {
        self.batch.outline.rows.len() as u32
    }

    fn with_term(&mut self, n: usize) -> Result<Bits> {
        let (term, mut rows) = (&self.plan.terms[n], Bits::none(self.count()));
        let first_row = self.pending.rows.len();
        let scanner = Scanner { plan: self.plan, batch: self.batch, term };
        let mut hold = |row: u32, word: Option<&str>, count: usize| {
            rows.insert(row);
            if term.is_scored {
                let unit =
                    Unit { term: n, word: word.map_or(0, |word| self.order.word(word.as_bytes())) };
                let (row, count) = (first_row + row as usize, count as u32);
                self.pending.holdings.push(Holding { row, unit, count });
            }
        };
        match term.prefix {
            Some(prefix) if term.is_prefix() => scanner.prefix(prefix, &mut hold),
            _ => scanner.phrase(|row, count| hold(row, None, count)),
        }
        Ok(rows)
    }

    fn passing(&mut self, filter: &Filter) -> Result<Bits> {
        let mut rows = Bits::none(self.count());
        for (head, row) in self.batch.outline.rows.iter().zip(0..) {
            if filter.passes(head.filters[filter.column].as_deref()) {
                rows.insert(row);
            }
        }
        Ok(rows)
    }
}

/// Looks for one term in one batch.
struct Scanner<'a> {
    plan: &'a Plan<'a>,
    batch: &'a Batch,
    term: &'a Term<'a>,
}

impl Scanner<'_> {
    /// Shows `each` the rows that hold the term, with its count in them.
    fn phrase(&self, mut each: impl FnMut(u32, usize)) {
        let Batch { texts, stems, outline } = self.batch;
        let vocabulary = stems.as_ref().map_or(&texts.words, |stems| &stems.vocabulary);
        let wanted = self.term.stems.iter().map(|stem| vocabulary.find(stem));
        let Some(wanted) = wanted.collect::<Option<Vec<u32>>>() else { return };
        let stem_of = |word: u32| stems.as_ref().map_or(word, |stems| stems.of[word as usize]);
        let prefix = self.term.prefix;
        let is_phrase = |words: &&[u32]| {
            wanted.iter().zip(*words).all(|(&stem, &word)| stem == stem_of(word))
                && prefix
                    .is_none_or(|prefix| texts.words.get(words[wanted.len()]).starts_with(prefix))
        };
        let width = wanted.len() + usize::from(prefix.is_some());
        let count_in = |cell: &[u32]| match (width, stems) {
            (1, None) => cell.iter().filter(|&&word| word == wanted[0]).count(),
            _ => cell.windows(width).filter(is_phrase).count(),
        };
        for row in 0..outline.rows.len() {
            let count = self.cells(row).map(count_in).sum();
            if count > 0 {
                each(row as u32, count);
            }
        }
    }

    /// Shows `each` the words with the prefix that each row holds, in byte order, with their counts.
    fn prefix(&self, prefix: &str, each: &mut impl FnMut(u32, Option<&str>, usize)) {
        let words = &self.batch.texts.words;
        let is_wanted: Vec<bool> = words.iter().map(|word| word.starts_with(prefix)).collect();
        if !is_wanted.contains(&true) {
            return;
        }
        let mut found = Vec::new();
        for row in 0..self.batch.outline.rows.len() {
            found.clear();
            found.extend(self.cells(row).flatten().filter(|&&word| is_wanted[word as usize]));
            found.sort_unstable_by_key(|&word| words.get(word));
            for same in found.chunk_by(|a, b| a == b) {
                each(row as u32, Some(words.get(same[0])), same.len());
            }
        }
    }

    fn cells(&self, row: usize) -> impl Iterator<Item = &[u32]> {
        let layout = self.plan.layout;
        let columns = self.term.column.map_or(0..layout.words, |column| column..column + 1);
        columns.map(move |column| self.batch.texts.cell(layout, row, column))
    }
}
