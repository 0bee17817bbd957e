//! The engine as a worker would run it, over a store in memory.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use bsse_crypto::Key;
use bsse_search::analysis::Analyzer;
use bsse_search::query::{self, Schema};
use bsse_search::{
    BLOCK_SIZE, Change, Engine, Hit, Id, Index, Label, Layout, Limit, MergeMode, Order, Record,
    Row, Scoring, Sealer, State, Store, StoreError,
};

use super::{Built, Outcome, Query, Work};

/// What a worker has by default.
const MEMORY: usize = 192 << 20;

pub struct Ours {
    keys: Keys,
    store: Memory,
    queries: Vec<query::Query>,
}

struct Keys {
    engine: Engine,
    layout: Layout,
    secret: Key,
    records: Key,
}

#[derive(Default)]
struct Memory {
    manifest: Option<Record>,
    blocks: HashMap<Label, (Id, Vec<u8>)>,
}

impl Ours {
    pub fn build(analyzer: Analyzer, rows: Vec<String>, asked: &[Query]) -> Result<(Self, Built)> {
        let words = ["text".to_owned()];
        let schema = Schema { analyzer: &analyzer, words: &words, filters: &[], positions: true };
        let queries = asked.iter().map(|query| query::parse(&query.for_bsse(), &schema));
        let queries = queries.collect::<Result<_, _>>()?;
        let keys = Keys {
            engine: Engine::new(MEMORY),
            layout: Layout { analyzer, words: 1, filters: 0, positions: true },
            secret: Key::random(),
            records: Key::random(),
        };

        let (start, mut store) = (Instant::now(), Memory::default());
        let mut writer = keys.index().writer();
        for (text, id) in rows.into_iter().zip(0u64..) {
            let (key, words) = (id.to_be_bytes().to_vec(), vec![Some(text)]);
            let change = Change::Add(Row { key, version: [0; 16], words, filters: Vec::new() });
            let size = change.size();
            writer.push(&mut store, change, size)?;
        }
        store.manifest = Some(writer.finish_as_manifest(&mut store)?);
        let state = store.state();
        if let Some(merged) = keys.index().merge(&mut store, &state, MergeMode::Full)? {
            store.blocks.retain(|_, (segment, _)| !merged.dropped.contains(segment));
            store.manifest = Some(merged.manifest);
        }
        let bytes = (store.blocks.len() * (size_of::<Label>() + BLOCK_SIZE)) as f64;
        Ok((Self { keys, store, queries }, Built { seconds: start.elapsed().as_secs_f64(), bytes }))
    }

    /// Runs every query once.
    pub fn round(&mut self, work: Work) -> Result<Vec<Outcome>> {
        let queries = 0..self.queries.len();
        let outcome = |n| {
            let start = Instant::now();
            let found = match work {
                Work::Count => self.count(n)?,
                Work::Top10 => self.ranking(n, Limit::First(10))?.len(),
            };
            Ok(Outcome { seconds: start.elapsed().as_secs_f64(), found })
        };
        queries.map(outcome).collect()
    }

    /// A search for all matches scores every one, where a top 10 passes over most.
    pub fn tops_begin_the_rankings(&mut self) -> Result<bool> {
        (0..self.queries.len()).try_fold(true, |so_far, n| {
            let mut all = self.ranking(n, Limit::All)?;
            all.truncate(10);
            Ok(so_far && all == self.ranking(n, Limit::First(10))?)
        })
    }

    fn count(&mut self, n: usize) -> Result<usize> {
        let state = self.store.state();
        Ok(self.keys.index().count(&mut self.store, &state, &self.queries[n])? as usize)
    }

    fn ranking(&mut self, n: usize, limit: Limit) -> Result<Vec<Hit>> {
        let (state, order) = (self.store.state(), Order::Score(Scoring::Bm25));
        Ok(self.keys.index().search(&mut self.store, &state, &self.queries[n], order, limit)?)
    }
}

impl Keys {
    fn index(&self) -> Index<'_> {
        Index { engine: &self.engine, layout: &self.layout, secret: &self.secret, sealer: self }
    }
}

impl Sealer for Keys {
    fn seal(&self, context: &[u8], plain: &[u8]) -> Vec<u8> {
        self.records.seal(context, plain)
    }

    fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        Some(self.records.open(context, sealed).ok()?.to_vec())
    }
}

impl Memory {
    fn state(&self) -> State<'static> {
        State { manifest: self.manifest.as_ref().map(|record| record.id), pending: &[] }
    }
}

impl Store for Memory {
    fn manifest(&mut self, _: Id) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.manifest.clone().map(|record| record.sealed))
    }

    fn batches(&mut self, ids: &[Id]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        Ok(vec![None; ids.len()])
    }

    fn blocks(&mut self, labels: &[Label]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        Ok(labels.iter().map(|label| Some(self.blocks.get(label)?.1.clone())).collect())
    }

    fn write(&mut self, segment: Id, blocks: Vec<(Label, Vec<u8>)>) -> Result<(), StoreError> {
        self.blocks.extend(blocks.into_iter().map(|(label, block)| (label, (segment, block))));
        Ok(())
    }
}
