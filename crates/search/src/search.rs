//! Searching: match every part of the index, count what scores need, score, and rank.

mod contenders;
mod decoded;
mod keys;
mod lists;
mod pending;
mod phrase;
mod plan;
mod rank;
mod reading;
mod runs;
mod score;
mod stored;

use crate::deletes::Unmatched;
use crate::error::Result;
use crate::fetch::Fetcher;
use crate::index::WordOrder;
use crate::manifest::Manifest;
use crate::query::{Query, Sort};
use crate::store::Link;
use crate::{Index, Reservation, State, Store};
use contenders::Contest;
use pending::Pending;
use plan::Plan;
use score::Statistics;
use stored::Stored;

/// The order of hits. Ties go by the bytes of the keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// By key alone, without scores.
    Key,
    /// The best score first.
    Score(Scoring),
    /// By a filter column, NULLs last, with scores if a formula is given.
    Sort(Sort, Option<Scoring>),
}

/// A formula for scores.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scoring {
    /// Okapi BM25 with k₁ = 1.2 and b = 0.75.
    Bm25,
    /// `tf · ln(N/df)`.
    TfIdf,
}

/// How many hits a search returns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    /// Every match.
    All,
    /// This many at most.
    First(usize),
    /// This many, and all that tie with the last on the score or the sort value. Under
    /// [`Order::Key`] all matches tie.
    FirstWithTies(usize),
}

/// A row that matches.
#[derive(Debug, Clone, PartialEq)]
pub struct Hit {
    /// The row's key.
    pub key: Vec<u8>,
    /// Zero if the order asks for none.
    pub score: f64,
    /// Counts from zero, and is equal for hits with an equal score or sort value.
    pub tie: u32,
}

impl Index<'_> {
    /// The rows that match. `order` alone sets their order; `query.sort` is the caller's to heed.
    pub fn search(
        &self,
        store: &mut dyn Store,
        state: &State,
        query: &Query,
        order: Order,
        limit: Limit,
    ) -> Result<Vec<Hit>> {
        self.with_matches(store, state, query, Some(order), |matches| matches.hits(order, limit))
    }

    /// [`Index::count`] and [`Index::search`] in one pass.
    pub fn count_and_search(
        &self,
        store: &mut dyn Store,
        state: &State,
        query: &Query,
        order: Order,
        limit: Limit,
    ) -> Result<(u64, Vec<Hit>)> {
        self.with_matches(store, state, query, Some(order), |matches| {
            Ok((matches.count() as u64, matches.hits(order, limit)?))
        })
    }

    /// The number of rows that match.
    pub fn count(&self, store: &mut dyn Store, state: &State, query: &Query) -> Result<u64> {
        self.with_matches(store, state, query, None, |matches| Ok(matches.count() as u64))
    }

    /// Finds the matches and hands them to `finish`. A count has no `order`.
    fn with_matches<T>(
        &self,
        store: &mut dyn Store,
        state: &State,
        query: &Query,
        order: Option<Order>,
        finish: impl FnOnce(Matches) -> Result<T>,
    ) -> Result<T> {
        state.check()?;
        let (link, word_order) = (Link::new(store), WordOrder::new(self));
        let plan = Plan::new(self.layout, &word_order, &query.root, order)?;
        let namespace = word_order.namespace();
        let manifest = Manifest::load(self, namespace, &link, state.manifest)?;

        // Bytes for each row: a length, a number and a score, and a bit in each of a few sets.
        let row_bytes = plan.depth.div_ceil(8) + if plan.scoring.is_some() { 16 } else { 0 };
        let bytes = manifest.rows() * row_bytes + state.pending.len() * Pending::BATCH_BYTES;
        let mut memory = self.engine.budget().reserve(Fetcher::bytes(self.engine) + bytes);

        let mut pending =
            Pending::search(self, &word_order, namespace, &link, state.pending, &plan)?;
        for (batch, origin) in pending.origins() {
            manifest.stragglers.admit(state.manifest, batch, origin)?;
        }
        let announced = pending.announced();
        let mut parts = manifest.parts_with(self, &announced)?;
        let announced_rows: usize = announced.iter().map(|segment| segment.rows() as usize).sum();
        memory.grow(announced_rows * row_bytes + pending.unforeseen_bytes());
        let fetcher = Fetcher::new(self.engine, &link, &parts);
        let mut unmatched =
            Unmatched::after_applying(&fetcher, &manifest, pending.deletes(), &mut parts)?;
        pending.delete(&mut unmatched);
        parts.retain(|part| part.live_rows > 0);

        lists::load_tables(&fetcher, &plan, &parts, order.is_some())?;
        let mut lists = lists::look_up(self, &word_order, &fetcher, &plan, &parts, &mut memory)?;
        let mut allow = |limit| {
            reading::allow(&plan, parts.iter().map(|part| &*part.segment).zip(&mut lists), limit)
        };
        // When memory is short, a small overdraft still spares most searches a second reading.
        if !memory.try_grow(allow(self.engine.tuning.decoded_bytes)) {
            memory.grow(allow(self.engine.tuning.decoded_bytes / 4));
        }

        let mut stored: Vec<Stored> = parts
            .iter()
            .zip(lists)
            .map(|(part, lists)| Stored::new(&plan, &fetcher, part, lists))
            .collect();
        stored.iter().for_each(Stored::plan_matching);
        stored.iter().for_each(Stored::plan_sorting);
        let mut statistics = Statistics::default();
        pending.count_into(&mut statistics);
        for segment in &mut stored {
            segment.find_matches(&mut statistics)?;
        }
        finish(Matches { fetcher: &fetcher, plan: &plan, stored, pending, statistics, memory })
    }
}

/// The rows that match, before they are scored and ranked.
struct Matches<'a, 's> {
    fetcher: &'a Fetcher<'a, 's>,
    plan: &'a Plan<'a>,
    stored: Vec<Stored<'a, 's>>,
    pending: Pending,
    statistics: Statistics,
    memory: Reservation<'a>,
}

impl Matches<'_, '_> {
    fn hits(mut self, order: Order, limit: Limit) -> Result<Vec<Hit>> {
        if let (Order::Score(_), Limit::First(n) | Limit::FirstWithTies(n)) = (order, limit) {
            let mut contest = Contest::new(n);
            for segment in &mut self.stored {
                segment.narrow(&self.statistics, &mut contest)?;
            }
        }
        rank::hits(self, order, limit)
    }

    fn count(&self) -> usize {
        let stored = self.stored.iter().map(|segment| segment.matches.count() as usize);
        stored.sum::<usize>() + self.pending.matches().count()
    }
}
