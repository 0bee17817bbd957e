//! Matching and scoring the rows of one segment, a term at a time.
//!
//! Memory grows with the segment's rows. Lists beyond the search's allowance stream.

use std::sync::Arc;

use super::contenders::Contest;
use super::decoded::{Holders, leap};
use super::lists::Lists;
use super::plan::{Filter, Plan, Rows};
use super::reading::Reading;
use super::score::{Statistics, Unit};
use crate::bits::Bits;
use crate::error::Result;
use crate::fetch::Fetcher;
use crate::manifest::Part;
use crate::segment::{Entry, Lengths, Reader, Span, Stream};

/// A search of one segment.
pub(super) struct Stored<'a, 's> {
    pub part: &'a Part,
    /// The live rows that match.
    pub matches: Bits,
    plan: &'a Plan<'a>,
    fetcher: &'a Fetcher<'a, 's>,
    lists: Lists,
    /// The holders of each scored unit whose term is allowed them, from matching until scoring.
    kept: Vec<(Unit, Arc<Holders>)>,
}

impl<'a, 's> Stored<'a, 's> {
    pub fn new(plan: &'a Plan, fetcher: &'a Fetcher<'a, 's>, part: &'a Part, lists: Lists) -> Self {
        Self { part, matches: Bits::none(0), plan, fetcher, lists, kept: Vec::new() }
    }

    /// Announces every list and column that matching reads.
    pub fn plan_matching(&self) {
        (0..self.plan.terms.len()).for_each(|term| self.reading(term).plan());
        self.plan.filters.iter().for_each(|filter| self.fetcher.plan(self.column(filter.column)));
    }

    /// Announces the column that ranking reads, once all segments are matched.
    pub fn plan_sorting(&self) {
        self.plan.sort.iter().for_each(|sort| self.fetcher.plan(self.column(sort.filter)));
    }

    /// Finds the matches, and adds this segment's counts to `statistics`.
    pub fn find_matches(&mut self, statistics: &mut Statistics) -> Result<()> {
        statistics.rows += u64::from(self.part.live_rows);
        statistics.words += self.part.live_words;
        let mut matching = Matching { segment: self, statistics, kept: Vec::new() };
        let matches = self.plan.evaluate(&mut matching)?;
        self.kept = matching.kept;
        self.matches = if self.has_dead() { matches.difference(&self.part.dead) } else { matches };
        Ok(())
    }

    /// Drops matches that cannot be among the best, if all that scores is in memory.
    pub fn narrow(&mut self, statistics: &Statistics, contest: &mut Contest) -> Result<()> {
        let Some(scoring) = self.plan.scoring else { return Ok(()) };
        if self.streamed_terms().next().is_some() {
            return Ok(());
        }
        let lengths = self.fetcher.decoded::<Lengths>(&self.part.segment)?;
        let units =
            self.kept.iter().map(|(unit, rows)| (statistics.weight(scoring, *unit), &**rows));
        if let Some(contenders) = contest.contenders(&self.matches, &lengths, units) {
            self.matches = contenders;
        }
        Ok(())
    }

    /// The scores of the matches, in row order. Without a formula there are none.
    pub fn scores(&self, statistics: &Statistics) -> Result<Vec<f64>> {
        let Some(scoring) = self.plan.scoring else { return Ok(Vec::new()) };
        let lengths = self.fetcher.decoded::<Lengths>(&self.part.segment)?;
        let rows: Vec<u32> = self.matches.iter().collect();
        let mut scores = vec![0.0; rows.len()];
        self.streamed_terms().for_each(|term| self.reading(term).plan());

        let mut kept = self.kept.iter().peekable();
        for (unit, word) in self.scored_terms().flat_map(|term| self.units(term)) {
            let weight = statistics.weight(scoring, unit);
            let mut add = |place: usize, count: u32| {
                scores[place] += weight.score(count, lengths.of(rows[place]));
            };
            let mut at = 0;
            let holders = kept.next_if(|(next, _)| *next == unit).map(|(_, holders)| holders);
            // Walk the shorter of the two, and leap through the other.
            if let Some(holders) = holders.filter(|holders| holders.rows.len() > 4 * rows.len()) {
                for (place, &row) in rows.iter().enumerate() {
                    if let Some(count) = holders.count_in(row, &mut at) {
                        add(place, count);
                    }
                }
                continue;
            }
            let mut offer = |row, count| {
                if self.matches.contains(row) {
                    let place = leap(&rows, at, row);
                    add(place, count);
                    at = place + 1;
                }
            };
            match holders {
                Some(holders) => holders.iter().for_each(|(row, count)| offer(row, count)),
                None => self.reading(unit.term).rows(word, offer)?,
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

    fn has_dead(&self) -> bool {
        self.part.live_rows < self.part.segment.rows()
    }

    fn reading(&self, n: usize) -> Reading<'_, 'a, 's> {
        let Self { plan, fetcher, part, .. } = *self;
        let (term, lists) = (&plan.terms[n], &self.lists.0[n]);
        Reading { plan, fetcher, segment: &part.segment, term, lists }
    }

    fn scored_terms(&self) -> impl Iterator<Item = usize> {
        (0..self.plan.terms.len()).filter(|&term| self.plan.terms[term].is_scored)
    }

    /// The terms that scoring has to read again.
    fn streamed_terms(&self) -> impl Iterator<Item = usize> {
        self.scored_terms().filter(|&term| !self.lists.0[term].allowance.holders)
    }

    /// The units of a term, each with its word's list if the term is a prefix.
    fn units(&self, term: usize) -> impl Iterator<Item = (Unit, Option<&Entry>)> {
        let is_prefix = self.plan.terms[term].is_prefix();
        let words = self.lists.0[term].words.iter().filter(move |_| is_prefix).map(Some);
        let units = words.chain((!is_prefix).then_some(None));
        units.map(move |word| (Unit { term, word: word.map_or(0, |entry| entry.hash) }, word))
    }
}

/// The first pass over a segment's lists.
struct Matching<'m, 'a, 's> {
    segment: &'m Stored<'a, 's>,
    statistics: &'m mut Statistics,
    kept: Vec<(Unit, Arc<Holders>)>,
}

impl Rows for Matching<'_, '_, '_> {
    fn count(&self) -> u32 {
        self.segment.part.segment.rows()
    }

    fn with_term(&mut self, term: usize) -> Result<Bits> {
        let (segment, mut rows) = (self.segment, Bits::none(self.count()));
        let (reading, dead) = (segment.reading(term), &*segment.part.dead);
        let (is_scored, is_held) = (reading.term.is_scored, reading.lists.allowance.holders);
        for (unit, word) in segment.units(term) {
            if is_held {
                let holders = reading.holders(word)?;
                holders.add_to(&mut rows);
                if is_scored {
                    let suspects = if segment.has_dead() { &holders.rows[..] } else { &[] };
                    let gone = suspects.iter().filter(|&&row| dead.contains(row)).count();
                    self.statistics.add(unit, (holders.rows.len() - gone) as u64);
                    self.kept.push((unit, holders));
                }
            } else if is_scored {
                let mut live = 0;
                reading.rows(word, |row, _| {
                    rows.insert(row);
                    live += u64::from(!dead.contains(row));
                })?;
                self.statistics.add(unit, live);
            } else {
                reading.rows(word, |row, _| rows.insert(row))?;
            }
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
