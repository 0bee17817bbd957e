//! Matching and scoring the rows of one segment, a term at a time.
//!
//! Memory grows with the segment's rows and not with its lists, which stream.

use super::lists::{Lists, TermLists};
use super::phrase::{self, Occurrences};
use super::plan::{Filter, Plan, Rows};
use super::score::{Statistics, Unit};
use crate::bits::Bits;
use crate::error::Result;
use crate::fetch::Fetcher;
use crate::manifest::Part;
use crate::segment::{Entry, Lengths, Positions, Postings, Reader, Source, Span, Stream};

/// A search of one segment.
pub(super) struct Stored<'a, 's> {
    pub part: &'a Part,
    /// The live rows that match.
    pub matches: Bits,
    plan: &'a Plan<'a>,
    fetcher: &'a Fetcher<'a, 's>,
    lists: Lists,
    kept: Option<Kept>,
}

/// The rows that hold each scored unit, with its count in them, from matching until scoring.
struct Kept {
    postings: Vec<(u32, u32)>,
    /// Where each unit's postings end.
    ends: Vec<usize>,
}

impl<'a, 's> Stored<'a, 's> {
    pub fn new(plan: &'a Plan, fetcher: &'a Fetcher<'a, 's>, part: &'a Part, lists: Lists) -> Self {
        Self { part, matches: Bits::none(0), plan, fetcher, lists, kept: None }
    }

    /// Announces every list and column that matching reads.
    pub fn plan_matching(&self) {
        (0..self.plan.terms.len()).for_each(|term| self.plan_term(term));
        self.plan.filters.iter().for_each(|filter| self.fetcher.plan(self.column(filter.column)));
    }

    /// Announces the column that ranking reads, once all segments are matched.
    pub fn plan_sorting(&self) {
        self.plan.sort.iter().for_each(|sort| self.fetcher.plan(self.column(sort.filter)));
    }

    /// Finds the matches, and adds this segment's counts to `statistics`.
    pub fn find_matches(&mut self, statistics: &mut Statistics, keep: bool) -> Result<()> {
        statistics.rows += u64::from(self.part.live_rows);
        statistics.words += self.part.live_words;
        let kept = keep.then(|| Kept {
            postings: Vec::with_capacity(self.lists.scored_postings(self.plan) as usize),
            ends: Vec::new(),
        });
        let mut matching = Matching { segment: self, statistics, kept };
        let matches = self.plan.evaluate(&mut matching)?;
        self.kept = matching.kept;
        self.matches = matches.difference(&self.part.dead);
        Ok(())
    }

    /// The scores of the matches, in row order. Without a formula there are none.
    pub fn scores(&self, statistics: &Statistics) -> Result<Vec<f64>> {
        let Some(scoring) = self.plan.scoring else { return Ok(Vec::new()) };
        let lengths = self.fetcher.decoded::<Lengths>(&self.part.segment)?;
        let mut scores = vec![0.0; self.matches.count() as usize];
        let place_of = self.matches.places();
        let terms = (0..self.plan.terms.len()).filter(|&term| self.plan.terms[term].is_scored);
        if self.kept.is_none() {
            terms.clone().for_each(|term| self.plan_term(term));
        }
        let mut start = 0;
        for (n, (unit, word)) in terms.flat_map(|term| self.units(term)).enumerate() {
            let weight = statistics.weight(scoring, unit);
            let mut add = |row: u32, count: u32| {
                if let Some(place) = place_of(row) {
                    scores[place] += weight.score(count, lengths.of(row));
                }
            };
            match &self.kept {
                Some(Kept { postings, ends }) => {
                    postings[start..ends[n]].iter().for_each(|&(row, count)| add(row, count));
                    start = ends[n];
                }
                None => self.rows_of(unit.term, word, add)?,
            }
        }
        Ok(scores)
    }

    /// Reads a whole filter column, and shows `each` every row's value.
    pub fn scan(&self, filter: usize, mut each: impl FnMut(u32, Option<&[u8]>)) -> Result<()> {
        let (mut values, mut buffer) = (Reader::new(self.fetcher, self.column(filter)), Vec::new());
        for row in 0..self.part.segment.rows() {
            each(row, values.value(&mut buffer)?);
        }
        Ok(())
    }

    fn column(&self, filter: usize) -> Span {
        self.part.segment.span(Stream::Filter(filter as u32))
    }

    fn plan_term(&self, term: usize) {
        let (segment, TermLists { stems, words }) = (&self.part.segment, &self.lists.0[term]);
        for entry in stems.iter().chain(words) {
            self.fetcher.plan(entry.page(segment));
            self.fetcher.plan(entry.body(segment));
            if self.plan.terms[term].is_phrase() {
                self.fetcher.plan(entry.positions(segment));
            }
        }
    }

    /// The units of a term, each with its word's list if the term is a prefix.
    fn units(&self, term: usize) -> impl Iterator<Item = (Unit, Option<&Entry>)> {
        let is_prefix = self.plan.terms[term].is_prefix();
        let words = self.lists.0[term].words.iter().filter(move |_| is_prefix).map(Some);
        let units = words.chain((!is_prefix).then_some(None));
        units.map(move |word| (Unit { term, word: word.map_or(0, |entry| entry.hash) }, word))
    }

    /// Shows `each` the rows that hold a unit, ascending, with its count in them.
    fn rows_of(
        &self,
        n: usize,
        word: Option<&Entry>,
        mut each: impl FnMut(u32, u32),
    ) -> Result<()> {
        let (term, lists) = (&self.plan.terms[n], &self.lists.0[n]);
        let column_bits = self.plan.layout.column_bits();
        // Without a column, the mask lets every slot through.
        let (mask, column) =
            term.column.map_or((0, 0), |column| ((1 << column_bits) - 1, column as u64));
        let (mut row, mut total) = (0, 0u32);
        let mut slot = |slot: u64, count: u32| {
            if slot & mask == column {
                let next = (slot >> column_bits) as u32;
                if next != row && total > 0 {
                    each(row, std::mem::take(&mut total));
                }
                (row, total) = (next, total.wrapping_add(count));
            }
        };

        if term.is_phrase() {
            let open = |entry: &Entry| {
                let positions = Positions::new(self.fetcher, entry.positions(&self.part.segment));
                Occurrences::new(self.postings(entry)?, positions)
            };
            let stems = lists.stems.iter().map(open).collect::<Result<Vec<_>>>()?;
            let is_whole = stems.len() == term.stems.len();
            let words = term.prefix.map(|_| lists.words.iter().map(open));
            phrase::find(stems, is_whole, words, &mut slot)?;
        } else if let Some(entry) = word.or(lists.stems.first()) {
            let mut postings = self.postings(entry)?;
            while let Some((next, count)) = postings.next()? {
                slot(next, count);
            }
        }
        if total > 0 {
            each(row, total);
        }
        Ok(())
    }

    fn postings(&self, entry: &Entry) -> Result<Postings<'a>> {
        let segment = &self.part.segment;
        let page = self.fetcher.first_block(entry.page(segment).extent())?;
        Ok(Postings::new(self.fetcher, self.plan.layout, segment, entry, page))
    }
}

/// The first pass over a segment's lists.
struct Matching<'m, 'a, 's> {
    segment: &'m Stored<'a, 's>,
    statistics: &'m mut Statistics,
    kept: Option<Kept>,
}

impl Rows for Matching<'_, '_, '_> {
    fn count(&self) -> u32 {
        self.segment.part.segment.rows()
    }

    fn with_term(&mut self, term: usize) -> Result<Bits> {
        let (segment, mut rows) = (self.segment, Bits::none(self.count()));
        let dead = &*segment.part.dead;
        for (unit, word) in segment.units(term) {
            if !segment.plan.terms[term].is_scored {
                segment.rows_of(term, word, |row, _| rows.insert(row))?;
                continue;
            }
            let mut holders = 0;
            let mut hold = |row| {
                rows.insert(row);
                holders += u64::from(!dead.contains(row));
            };
            match &mut self.kept {
                Some(Kept { postings, ends }) => {
                    let start = postings.len();
                    segment.rows_of(term, word, |row, count| postings.push((row, count)))?;
                    postings[start..].iter().for_each(|&(row, _)| hold(row));
                    ends.push(postings.len());
                }
                None => segment.rows_of(term, word, |row, _| hold(row))?,
            }
            self.statistics.add(unit, holders);
        }
        Ok(rows)
    }

    fn passing(&mut self, filter: &Filter) -> Result<Bits> {
        let mut rows = Bits::none(self.count());
        self.segment.scan(filter.column, |row, value| {
            if filter.passes(value) {
                rows.insert(row);
            }
        })?;
        Ok(rows)
    }
}
