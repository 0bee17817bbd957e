//! A vault's search index. Its manifest and pending batches are runs that the head names, so the
//! server has no say in which of them a search sees.

use std::collections::BTreeMap;

use bsse_crypto::{sha256, truncate};
use bsse_search::query::Query;
use bsse_search::{
    Change, Error, Hit, Id, Index, Label, Limit, MergeMode, Order, Record, State, StoreError,
};
use bsse_wire::Failure;
use serde::{Deserialize, Serialize};

use super::run::{self, PAYLOAD, Run};
use crate::{Store, Values, damaged};

/// What a batch takes beyond its request, for one document: the id twice more, and frames.
const BATCH_SLACK: usize = 2560;

/// All that a head says of the index.
#[derive(Default, Serialize, Deserialize)]
pub struct Records {
    manifest: Option<Kept>,
    pending: Vec<Kept>,
    pub segments: Vec<Roll>,
}

/// A manifest or a batch.
#[derive(Serialize, Deserialize)]
struct Kept {
    id: Id,
    run: Run,
}

/// Lists a segment's blocks, so that a check can pick one without reading the dictionary.
#[derive(Serialize, Deserialize)]
pub struct Roll {
    segment: Id,
    pub blocks: u64,
    /// For each block, its label and its [`digest`].
    run: Run,
}

/// The engine's view of a vault's store.
struct Adapter<'a> {
    store: &'a mut dyn Store,
    records: &'a Records,
    /// The rolls of the segments that the engine has written.
    rolls: BTreeMap<Id, Vec<u8>>,
    /// What is behind the last [`StoreError`].
    cause: Option<Failure>,
}

impl Records {
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        let records = self.manifest.iter().chain(&self.pending).map(|kept| &kept.run);
        records.chain(self.segments.iter().map(|roll| &roll.run))
    }

    /// The number of writes since the last merge.
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// How many rows match, and the first `wanted`.
    pub fn search(
        &self,
        store: &mut dyn Store,
        index: &Index,
        query: &Query,
        order: Order,
        wanted: usize,
    ) -> Result<(u64, Vec<Hit>), Failure> {
        let limit = Limit::First(wanted);
        Ok(self
            .run(store, |store, state| index.count_and_search(store, state, query, order, limit))?
            .0)
    }

    /// Adds a batch, padded as for a request of `size` bytes.
    pub fn write(
        &mut self,
        store: &mut dyn Store,
        index: &Index,
        changes: Vec<Change>,
        size: usize,
    ) -> Result<(), Failure> {
        let (batch, rolls) = self.run(store, |store, _| {
            let mut writer = index.writer();
            for change in changes {
                let size = change.size();
                writer.push(store, change, size)?;
            }
            writer.finish(store)
        })?;
        let room = if rolls.is_empty() { size + BATCH_SLACK } else { 0 };
        self.pending.push(Kept::write(store, &batch, room)?);
        self.segments.extend(rolls);
        Ok(())
    }

    /// Merges until no batch is pending.
    pub fn merge(
        &mut self,
        store: &mut dyn Store,
        index: &Index,
        mode: MergeMode,
    ) -> Result<(), Failure> {
        loop {
            let (merged, rolls) =
                self.run(store, |store, state| index.merge(store, state, mode))?;
            let Some(merged) = merged else { return Ok(()) };
            let manifest = self.manifest.replace(Kept::write(store, &merged.manifest, 0)?);
            let consumed = self.pending.extract_if(.., |kept| merged.consumed.contains(&kept.id));
            let mut groups: Vec<_> =
                consumed.chain(manifest).map(|kept| kept.run.group()).collect();
            let dropped =
                self.segments.extract_if(.., |roll| merged.dropped.contains(&roll.segment));
            groups.extend(dropped.flat_map(|roll| [roll.segment, roll.run.group()]));
            self.segments.extend(rolls);
            store.discard(&groups)?;
            if self.pending.is_empty() {
                return Ok(());
            }
        }
    }

    /// Calls the engine. Also stores a roll for each segment that it writes.
    fn run<T>(
        &self,
        store: &mut dyn Store,
        call: impl FnOnce(&mut Adapter, &State) -> Result<T, Error>,
    ) -> Result<(T, Vec<Roll>), Failure> {
        let pending: Vec<_> = self.pending.iter().map(|kept| kept.id).collect();
        let state =
            State { manifest: self.manifest.as_ref().map(|kept| kept.id), pending: &pending };
        let mut adapter = Adapter { store, records: self, rolls: BTreeMap::new(), cause: None };
        let result = call(&mut adapter, &state)
            .map_err(|error| error.into_failure(adapter.cause.take(), damaged))?;
        let Adapter { store, rolls, .. } = adapter;
        let rolls = rolls.into_iter().map(|(segment, lines)| {
            let blocks = (lines.len() / Roll::LINE) as u64;
            Ok(Roll { segment, blocks, run: Run::write(store, &lines, 0)? })
        });
        Ok((result, rolls.collect::<Result<_, Failure>>()?))
    }
}

impl Kept {
    fn write(store: &mut dyn Store, record: &Record, room: usize) -> Result<Self, Failure> {
        let blocks = bsse_crypto::size_class(record.sealed.len().max(room).div_ceil(PAYLOAD));
        Ok(Self { id: record.id, run: Run::write(store, &record.sealed, blocks * PAYLOAD)? })
    }
}

impl Roll {
    const LINE: usize = 32;

    /// The label and the digest of one of the segment's blocks.
    pub fn line(&self, block: u64) -> run::Slice<'_> {
        self.run.slice(block * Self::LINE as u64, Self::LINE)
    }
}

/// Stands for a block as the server has it.
pub fn digest(sealed: &[u8]) -> [u8; 16] {
    truncate(sha256(&[sealed]))
}

impl Adapter<'_> {
    fn note<T>(&mut self, result: Result<T, Failure>) -> Result<T, StoreError> {
        result.map_err(|cause| {
            self.cause = Some(cause);
            StoreError
        })
    }
}

impl bsse_search::Store for Adapter<'_> {
    fn manifest(&mut self, id: Id) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.batches(&[id])?.pop().flatten())
    }

    fn batches(&mut self, ids: &[Id]) -> Result<Values, StoreError> {
        let all = || self.records.manifest.iter().chain(&self.records.pending);
        let slices = ids.iter().map(|id| Some(all().find(|kept| kept.id == *id)?.run.whole()));
        let records = run::read(self.store, &slices.collect::<Option<Vec<_>>>().ok_or(StoreError)?);
        Ok(self.note(records)?.into_iter().map(Some).collect())
    }

    fn blocks(&mut self, labels: &[Label]) -> Result<Values, StoreError> {
        let blocks = self.store.blocks(labels);
        self.note(blocks)
    }

    fn write(&mut self, segment: Id, blocks: Vec<(Label, Vec<u8>)>) -> Result<(), StoreError> {
        let lines = blocks.iter().flat_map(|(label, sealed)| [*label, digest(sealed)]);
        self.rolls.entry(segment).or_default().extend(lines.flatten());
        let written = self.store.write(segment, blocks);
        self.note(written)
    }
}
