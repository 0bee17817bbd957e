//! Checks on stored state: its descent, or all of it.

mod tally;

use std::sync::Arc;

use crate::batch::StoredBatch;
use crate::cache::Item;
use crate::deletes::{Deletes, Version};
use crate::error::{Error, Result};
use crate::fetch::Fetcher;
use crate::history::{History, Mark};
use crate::index::WordOrder;
use crate::manifest::{Manifest, Part};
use crate::merge::Sweep;
use crate::segment::{BLOCK_SIZE, Segment, SortedReader, Stream};
use crate::store::Link;
use crate::{Change, Engine, Id, Index, State, Store};

pub use tally::{Difference, Tally};

/// What a reading of a whole index found.
#[derive(Debug, Default)]
pub struct Survey {
    /// The number of its segments.
    pub segments: u64,
    /// The number of their blocks.
    pub blocks: u64,
    /// The segments that could not be read, each with the reason.
    pub damaged: Vec<(Id, &'static str)>,
}

impl Index<'_> {
    /// Runs `body` on this index with none of what the worker has cached, and leaves nothing cached.
    pub fn uncached<T>(&self, body: impl FnOnce(&Index) -> T) -> T {
        let engine = Engine::with_tuning(1 << 20, self.engine.tuning.clone());
        body(&Index { engine: &engine, ..*self })
    }

    /// The history that a manifest ends.
    pub fn history(&self, store: &mut dyn Store, manifest: Option<Id>) -> Result<History> {
        let namespace = WordOrder::new(self).namespace();
        Ok(Manifest::load(self, namespace, &Link::new(store), manifest)?.history.clone())
    }

    /// Whether the store can show that `manifest` is the state `seen`, or descends from it.
    pub fn descends(
        &self,
        store: &mut dyn Store,
        manifest: Option<Id>,
        seen: Mark,
    ) -> Result<bool> {
        let Some(id) = manifest else { return Ok(false) };
        let shown = Item::Descent { namespace: WordOrder::new(self).namespace(), id, seen };
        if self.engine.cache.get::<()>(&shown).is_some() {
            return Ok(true);
        }
        let history = self.history(store, manifest)?;
        let numbers = history.entries_for(seen);
        let entries = if numbers.is_empty() { Vec::new() } else { store.entries(&numbers)? };
        let descends = history.require(seen, &entries).is_ok();
        if descends {
            self.engine.cache.put(shown, Arc::new(()), 0);
        }
        Ok(descends)
    }

    /// Reads the manifest, each batch and each block from the store, and credits `tally` with the
    /// rows that a search would find in them. The caller has reserved [`Index::survey_bytes`].
    pub fn survey(
        &self,
        store: &mut dyn Store,
        state: &State,
        tally: &mut Tally,
    ) -> Result<Survey> {
        state.check()?;
        self.uncached(|index| index.read_all(&Link::new(store), state, tally))
    }

    /// The memory that a survey holds: a run of blocks, and the deletes of one large write.
    pub fn survey_bytes(&self) -> usize {
        let tuning = &self.engine.tuning;
        tuning.buffer_bytes.max(2 * tuning.run_blocks * BLOCK_SIZE)
    }

    fn read_all(&self, link: &Link, state: &State, tally: &mut Tally) -> Result<Survey> {
        let manifest = Manifest::load(self, Id::default(), link, state.manifest)?;
        tally.deletes(&manifest.unmatched);
        let mut announced = Vec::new();
        StoredBatch::read(self, link, state.pending, |id, batch| {
            manifest.stragglers.admit(state.manifest, id, batch.origin)?;
            for change in batch.changes {
                match change {
                    Change::Add(row) => tally.index(&row.key, row.version, 1),
                    Change::Delete { key, version } => tally.index(&key, version, -1),
                }
            }
            announced.extend(batch.segments.into_iter().map(Segment::new).map(Arc::new));
            Ok(true)
        })?;

        let mut survey = Survey::default();
        for (place, part) in manifest.parts_with(self, &announced)?.iter().enumerate() {
            survey.segments += 1;
            survey.blocks += part.segment.descriptor.blocks;
            match self.read_part(link, part, place >= manifest.parts.len(), tally) {
                Err(Error::Corrupt(why)) => survey.damaged.push((part.segment.id, why)),
                other => other?,
            }
        }
        Ok(survey)
    }

    /// A segment's deletes count while it `is_pending`. Then a merge applies them.
    fn read_part(
        &self,
        link: &Link,
        part: &Part,
        is_pending: bool,
        tally: &mut Tally,
    ) -> Result<()> {
        let segment = &*part.segment;
        let sweep = Sweep::new(link, self.layout, segment, self.engine.tuning.run_blocks)?;
        let (mut rows, mut row) =
            (SortedReader::whole(&sweep, segment, Stream::Rows), Version::default());
        while let Some(number) = rows.row(&mut row)? {
            if !part.dead.contains(number) {
                tally.index(&row.key, row.version, 1);
            }
        }
        sweep.finish()?;
        if is_pending && segment.size(Stream::Deletes) > 0 {
            let fetcher = Fetcher::new(self.engine, link, std::slice::from_ref(part));
            tally.deletes(&*fetcher.decoded::<Deletes>(segment)?);
        }
        Ok(())
    }
}
