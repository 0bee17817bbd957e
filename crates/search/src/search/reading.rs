//! Reads the terms of a query in one segment: from the cache, into it, or as a stream.

use std::sync::Arc;

use super::decoded::{Concordance, Holders};
use super::lists::{Lists, TermLists};
use super::phrase::{self, Occurrences};
use super::plan::{Plan, Term};
use crate::cache::Item;
use crate::error::Result;
use crate::fetch::Fetcher;
use crate::segment::{Entry, Positions, Postings, Segment, Source};

/// Reads one term.
#[derive(Clone, Copy)]
pub(super) struct Reading<'r, 'a, 's> {
    pub plan: &'a Plan<'a>,
    pub fetcher: &'a Fetcher<'a, 's>,
    pub segment: &'a Segment,
    pub term: &'a Term<'a>,
    pub lists: &'r TermLists,
}

/// How much of a term a search may have in memory. The rest streams.
#[derive(Default, Clone, Copy)]
pub(super) struct Allowance {
    /// The rows that hold it. Without this, scoring reads the term a second time.
    pub holders: bool,
    /// The concordances of a phrase's words.
    concordances: bool,
}

/// Shares out at most `limit` bytes among the terms of all segments, and returns how many it did.
pub(super) fn allow<'a>(
    plan: &Plan,
    segments: impl Iterator<Item = (&'a Segment, &'a mut Lists)>,
    limit: usize,
) -> usize {
    let mut left = limit;
    let mut take = |bytes: usize| left.checked_sub(bytes).map(|rest| left = rest).is_some();
    for (segment, lists) in segments {
        for (term, TermLists { stems, words, allowance }) in plan.terms.iter().zip(&mut lists.0) {
            let holders = |entry| Holders::bound(entry, segment.rows());
            let rarest = stems.iter().map(holders).min();
            let holders = rarest.unwrap_or_else(|| words.iter().map(holders).sum());
            allowance.holders = (term.is_scored || term.is_word()) && take(holders);
            allowance.concordances = term.is_phrase()
                && term.prefix.is_none()
                && take(stems.iter().map(Concordance::bound).sum());
        }
    }
    limit - left
}

impl<'a> Reading<'_, 'a, '_> {
    /// Announces the blocks that reading the term takes.
    pub fn plan(self) {
        for entry in self.lists.stems.iter().chain(&self.lists.words) {
            if self.item(entry).is_some_and(|item| self.fetcher.cache.contains(&item)) {
                continue;
            }
            self.fetcher.plan(entry.page(self.segment));
            self.fetcher.plan(entry.body(self.segment));
            if self.term.is_phrase() {
                self.fetcher.plan(entry.positions(self.segment));
            }
        }
    }

    /// The rows that hold the term, or else `word` if the term is a prefix.
    pub fn holders(self, word: Option<&Entry>) -> Result<Arc<Holders>> {
        let collect = |capacity: u64| {
            let mut holders =
                Holders::with_capacity(capacity.min(self.segment.rows().into()) as usize);
            self.rows(word, |row, count| holders.push(row, count)).map(|()| holders)
        };
        match &self.lists.stems[..] {
            [entry] if self.term.is_word() => self.cached(entry, Holders::bytes, || {
                Ok(collect(entry.size)?.settled(self.segment.rows()))
            }),
            _ => collect(word.map_or(0, |entry| entry.size)).map(Arc::new),
        }
    }

    /// Shows `each` the same rows, ascending, with the count in each.
    pub fn rows(self, word: Option<&Entry>, mut each: impl FnMut(u32, u32)) -> Result<()> {
        let column_bits = self.plan.layout.column_bits();
        // Without a column, the mask lets every slot through.
        let (mask, column) =
            self.term.column.map_or((0, 0), |column| ((1 << column_bits) - 1, column as u64));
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

        if self.term.is_phrase() {
            self.phrase(&mut slot)?;
        } else if let Some(entry) = word.or(self.lists.stems.first()) {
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

    /// If the segment lacks one of the words, the lists of the others are fetched all the same.
    fn phrase(self, each: &mut impl FnMut(u64, u32)) -> Result<()> {
        let TermLists { stems, words, allowance } = self.lists;
        let is_whole = stems.len() == self.term.stems.len();
        let positions = |entry: &Entry| Positions::new(self.fetcher, entry.positions(self.segment));
        if !allowance.concordances {
            let open = |entry: &Entry| Occurrences::new(self.postings(entry)?, positions(entry));
            let stems = stems.iter().map(open).collect::<Result<Vec<_>>>()?;
            let words = self.term.prefix.map(|_| words.iter().map(open));
            return phrase::find(stems, is_whole, words, each);
        }
        let concordances = stems.iter().map(|entry| {
            let read = || Concordance::read(entry, self.postings(entry)?, positions(entry));
            self.cached(entry, Concordance::bytes, read)
        });
        let concordances = concordances.collect::<Result<Vec<_>>>()?;
        if is_whole {
            let mut cursors: Vec<_> = concordances.iter().map(|word| word.cursor()).collect();
            phrase::join(&mut cursors, |slot, ends| each(slot, ends.len() as u32))?;
        }
        Ok(())
    }

    fn postings(self, entry: &Entry) -> Result<Postings<'a>> {
        let page = self.fetcher.first_block(entry.page(self.segment).extent())?;
        Ok(Postings::new(self.fetcher, self.plan.layout, self.segment, entry, page))
    }

    /// Where the cache keeps one of the term's lists, if this search reads it decoded.
    fn item(self, entry: &Entry) -> Option<Item> {
        let (segment, term) = (self.segment.id, entry.hash.to_be_bytes());
        let Allowance { holders, concordances } = self.lists.allowance;
        if holders && self.term.is_word() {
            return Some(Item::Holders { segment, term, column: self.term.column });
        }
        concordances.then_some(Item::Concordance { segment, term })
    }

    fn cached<T: Send + Sync + 'static>(
        self,
        entry: &Entry,
        bytes: fn(&T) -> usize,
        decode: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        match self.item(entry) {
            Some(item) => self.fetcher.cache.get_or_put(item, bytes, decode),
            None => decode().map(Arc::new),
        }
    }
}
