//! Merging: folding pending batches into the manifest, and many segments into one.

mod combine;
mod policy;
mod sweep;

use std::mem::take;
use std::sync::Arc;

use foldhash::HashMap;

use crate::batch::StoredBatch;
use crate::buffer::Buffer;
use crate::deletes::{Deletes, Unmatched};
use crate::error::Result;
use crate::fetch::Fetcher;
use crate::index::WordOrder;
use crate::manifest::{Manifest, Part};
use crate::segment::Segment;
use crate::store::Link;
use crate::{Id, Index, Label, Origin, Record, State, Store, StoreError};

pub(crate) use sweep::Sweep;

/// How much a merge does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MergeMode {
    /// Folds pending batches, joins segments of like size, and rewrites those a fifth dead.
    Background,
    /// Leaves one segment and nothing of deleted rows. While more batches are pending than fit in
    /// memory, it does what `Background` does: repeat it until it has consumed them all.
    Full,
}

/// What the server must do, in one transaction, to finish a merge.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Merged {
    /// Replaces the manifest.
    pub manifest: Record,
    /// The batches to delete. The others stay pending.
    pub consumed: Vec<Id>,
    /// The segments to delete.
    pub dropped: Vec<Id>,
}

impl Index<'_> {
    /// Merges once, writing at most one segment. Returns `None` if there is nothing to do.
    pub fn merge(
        &self,
        store: &mut dyn Store,
        state: &State,
        mode: MergeMode,
    ) -> Result<Option<Merged>> {
        if state.manifest.is_none() && state.pending.is_empty() {
            return Ok(None);
        }
        self.merge_awaiting(store, state, mode, &|_| false)
    }

    /// Like [`Index::merge`], for an index whose batches have an [`Origin`]. It also gives an empty
    /// index its first manifest.
    ///
    /// `is_awaited` says whether a batch that `state` does not list may yet turn up, written while
    /// that manifest was the newest. After one "no", such a batch is damage for good.
    pub fn merge_awaiting(
        &self,
        store: &mut dyn Store,
        state: &State,
        mode: MergeMode,
        is_awaited: &dyn Fn(Option<Id>) -> bool,
    ) -> Result<Option<Merged>> {
        state.check()?;
        let mut scratch = Scratch::default();
        let (link, scratch) = (Link::new(store), Link::new(&mut scratch));
        let namespace = WordOrder::new(self).namespace();
        let manifest = Manifest::load(self, namespace, &link, state.manifest)?;
        if state.manifest.is_some()
            && state.pending.is_empty()
            && !policy::choose(&manifest.parts, None, mode).contains(&true)
        {
            return Ok(None);
        }
        let mut memory = self.engine.budget().reserve(self.engine.tuning.buffer_bytes);

        let Folded { mut buffer, announced, consumed } = self.fold(&link, state.pending)?;
        for &(batch, origin) in &consumed {
            manifest.stragglers.admit(state.manifest, batch, origin)?;
        }
        let is_partial = consumed.len() < state.pending.len();
        let mode = if is_partial { MergeMode::Background } else { mode };
        let is_awaited = |ancestor| is_partial || is_awaited(ancestor);
        let stragglers = manifest.stragglers.after(state.manifest, &consumed, is_awaited);
        let mut parts = manifest.parts_with(self, &announced)?;
        let deletes = Deletes::new(take(&mut buffer.deletes));
        // These deletes are of no one batch, so the cache must never take them for one's.
        let deletes = [(bsse_crypto::random(), &deletes)].into_iter();
        let fetcher = Fetcher::new(self.engine, &link, &parts);
        let mut unmatched = Unmatched::after_applying(&fetcher, &manifest, deletes, &mut parts)?;
        drop(fetcher);

        // The pending rows become a segment in memory, which then merges like any other.
        let is_live: Vec<bool> =
            buffer.rows.iter().map(|row| !unmatched.take(&row.version)).collect();
        let fresh = if is_live.contains(&true) {
            let segment = Segment::new(buffer.write(self, &scratch, |row| is_live[row])?);
            Some(Part::new(Arc::new(segment)))
        } else {
            None
        };

        let empty = parts.extract_if(.., |part| part.live_rows == 0);
        let mut dropped: Vec<Id> = empty.map(|part| part.segment.id).collect();
        let mut chosen = policy::choose(&parts, fresh.as_ref(), mode).into_iter();
        let chosen: Vec<Part> = parts.extract_if(.., |_| chosen.next() == Some(true)).collect();
        dropped.extend(chosen.iter().map(|part| part.segment.id));
        if fresh.is_some() || !chosen.is_empty() {
            let inputs = chosen.iter().map(|part| (part, &link));
            let inputs = inputs.chain(fresh.iter().map(|part| (part, &scratch)));
            let segment = combine::combine(self, &link, inputs.collect(), &mut memory)?;
            parts.push(Part::new(Arc::new(Segment::new(segment))));
        }
        let manifest =
            manifest.successor(self, &link, &parts, unmatched.into_deletes(), stragglers)?;
        let consumed = consumed.into_iter().map(|(batch, _)| batch).collect();
        Ok(Some(Merged { manifest, consumed, dropped }))
    }

    /// Reads pending batches until half the memory is used; their segment needs the other half.
    fn fold(&self, link: &Link, pending: &[Id]) -> Result<Folded> {
        let mut folded = Folded::default();
        StoredBatch::read(self, link, pending, |id, batch| {
            for change in batch.changes {
                folded.buffer.push(self.layout, change)?;
            }
            folded.announced.extend(batch.segments.into_iter().map(Segment::new).map(Arc::new));
            folded.consumed.push((id, batch.origin));
            Ok(folded.buffer.bytes(self.layout) < self.engine.tuning.buffer_bytes / 2)
        })?;
        Ok(folded)
    }
}

#[derive(Default)]
struct Folded {
    buffer: Buffer,
    announced: Vec<Arc<Segment>>,
    consumed: Vec<(Id, Option<Origin>)>,
}

/// Holds blocks in memory until they are read, once.
#[derive(Default)]
struct Scratch(HashMap<Label, Vec<u8>>);

type Answer<T> = std::result::Result<T, StoreError>;

impl Store for Scratch {
    fn manifest(&mut self, _: Id) -> Answer<Option<Vec<u8>>> {
        Err(StoreError)
    }

    fn batches(&mut self, _: &[Id]) -> Answer<Vec<Option<Vec<u8>>>> {
        Err(StoreError)
    }

    fn blocks(&mut self, labels: &[Label]) -> Answer<Vec<Option<Vec<u8>>>> {
        Ok(labels.iter().map(|label| self.0.remove(label)).collect())
    }

    fn write(&mut self, _: Id, blocks: Vec<(Label, Vec<u8>)>) -> Answer<()> {
        self.0.extend(blocks);
        Ok(())
    }
}
