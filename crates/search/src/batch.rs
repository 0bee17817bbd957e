//! Pending batches: what one write left, until a merge takes it up.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::cache::Item;
use crate::deletes::{Deletes, Version};
use crate::error::Result;
use crate::record::{Kind, NUMBER_BOUND};
use crate::segment::{Descriptor, Segment};
use crate::store::{Link, MAX_CALL};
use crate::texts::{RowHead, Stems, Texts};
use crate::{Change, Id, Index, Layout, Origin, Record};

/// A batch as it is stored. A small write has changes only, and a large one segments only.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StoredBatch {
    pub changes: Vec<Change>,
    pub segments: Vec<Descriptor>,
    pub origin: Option<Origin>,
}

/// A batch made ready for searching.
pub(crate) struct Batch {
    pub outline: Arc<Outline>,
    pub texts: Texts,
    pub stems: Option<Stems>,
}

/// A batch without its text: the part that a search holds on to.
pub(crate) struct Outline {
    pub id: Id,
    pub origin: Option<Origin>,
    pub rows: Vec<RowHead>,
    pub deletes: Deletes,
    pub segments: Vec<Arc<Segment>>,
}

impl StoredBatch {
    /// The room that a batch gives to a change, be it an add or a delete.
    pub fn room(layout: &Layout, public_size: usize) -> usize {
        // Beside the values: a tag, the version, three lengths, and a flag and length a column.
        public_size.saturating_add(32 + 6 * (layout.words + layout.filters))
    }

    /// Seals the batch, with `room` for its changes.
    pub fn seal(&self, index: &Index, room: usize) -> Record {
        let segments = self.segments.len() * Descriptor::bound(index.layout);
        Kind::Batch.seal(index.sealer, self, |_| 2 * NUMBER_BOUND + Origin::BOUND + room + segments)
    }

    /// Reads batches in order, until they end or `each` returns false.
    pub fn read(
        index: &Index,
        link: &Link,
        mut ids: &[Id],
        mut each: impl FnMut(Id, Self) -> Result<bool>,
    ) -> Result<()> {
        while !ids.is_empty() {
            let batches = link.batches(&ids[..ids.len().min(MAX_CALL / 4)])?;
            let (answered, rest) = ids.split_at(batches.len());
            for (&id, sealed) in answered.iter().zip(batches) {
                if !each(id, Kind::Batch.open(index.sealer, id, &sealed)?)? {
                    return Ok(());
                }
            }
            ids = rest;
        }
        Ok(())
    }
}

impl Batch {
    /// Shows `each` every batch, the cached ones first. They need not all fit in memory.
    pub fn for_each(
        index: &Index,
        namespace: Id,
        link: &Link,
        ids: &[Id],
        mut each: impl FnMut(&Self) -> Result<()>,
    ) -> Result<()> {
        let cache = &index.engine.cache;
        let mut missing = Vec::new();
        for &id in ids {
            match cache.get::<Self>(&Item::Batch { namespace, id }) {
                Some(batch) => each(&batch)?,
                None => missing.push(id),
            }
        }
        StoredBatch::read(index, link, &missing, |id, stored| {
            let batch = Self::analyse(index.layout, id, stored)?;
            let bytes = batch.bytes();
            each(&cache.put(Item::Batch { namespace, id }, Arc::new(batch), bytes))?;
            Ok(true)
        })
    }

    fn analyse(layout: &Layout, id: Id, stored: StoredBatch) -> Result<Self> {
        let (mut texts, mut rows, mut deletes) = (Texts::default(), Vec::new(), Vec::new());
        for change in stored.changes {
            match change {
                Change::Add(row) => rows.push(texts.push(layout, row)?),
                Change::Delete { key, version } => deletes.push(Version { key, version }),
            }
        }
        texts.shrink_to_fit();
        rows.shrink_to_fit();
        let segments = stored.segments.into_iter().map(Segment::new).map(Arc::new).collect();
        let (origin, deletes) = (stored.origin, Deletes::new(deletes));
        let outline = Arc::new(Outline { id, origin, rows, deletes, segments });
        Ok(Self { outline, stems: texts.stems(&layout.analyzer), texts })
    }

    fn bytes(&self) -> usize {
        let stems = self.stems.as_ref().map_or(0, Stems::bytes);
        size_of::<Self>() + self.outline.bytes() + self.texts.bytes() + stems
    }
}

impl Outline {
    pub fn bytes(&self) -> usize {
        let rows: usize = self.rows.iter().map(RowHead::bytes).sum();
        size_of::<Self>() + rows + self.deletes.bytes() + 256 * self.segments.len()
    }
}
