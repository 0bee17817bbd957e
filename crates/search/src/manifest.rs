//! The manifest: the segments that merges have settled, and which of their rows are dead.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::bits::Bits;
use crate::cache::Item;
use crate::deletes::Deletes;
use crate::error::{Error, MALFORMED, Result};
use crate::history::History;
use crate::index::distinct;
use crate::record::Kind;
use crate::replay::Stragglers;
use crate::segment::{Descriptor, Segment};
use crate::store::Link;
use crate::{Id, Index, Record};

/// An opened manifest. The default stands for an index that has none yet.
#[derive(Default)]
pub(crate) struct Manifest {
    pub id: Id,
    pub parts: Vec<Part>,
    /// Deletes whose adds no merge has seen yet.
    pub unmatched: Deletes,
    /// It ends with this manifest.
    pub history: History,
    pub stragglers: Stragglers,
}

/// A segment, less its dead rows.
#[derive(Clone)]
pub(crate) struct Part {
    pub segment: Arc<Segment>,
    pub dead: Arc<Bits>,
    pub live_rows: u32,
    /// The live rows' lengths, summed.
    pub live_words: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    history: History,
    stragglers: Stragglers,
    parts: Vec<StoredPart>,
    unmatched: Deletes,
}

#[derive(Serialize, Deserialize)]
struct StoredPart {
    segment: Descriptor,
    /// Each dead row's distance from the one before.
    dead: Vec<u32>,
    live_words: u64,
}

impl Manifest {
    pub fn load(index: &Index, namespace: Id, link: &Link, id: Option<Id>) -> Result<Arc<Self>> {
        let Some(id) = id else { return Ok(Arc::default()) };
        let (cache, item) = (&index.engine.cache, Item::Manifest { namespace, id });
        if let Some(manifest) = cache.get(&item) {
            return Ok(manifest);
        }
        let sealed = link.manifest(id)?;
        let stored: Stored = Kind::Manifest.open(index.sealer, id, &sealed)?;
        Descriptor::admit(stored.parts.iter().map(|part| &part.segment), &index.engine.tuning)?;
        let manifest = Self {
            id,
            parts: stored.parts.into_iter().map(StoredPart::open).collect::<Result<_>>()?,
            unmatched: stored.unmatched,
            history: stored.history,
            stragglers: stored.stragglers,
        };
        let bytes = manifest.rows() / 8
            + 512 * manifest.parts.len()
            + manifest.unmatched.bytes()
            + manifest.stragglers.bytes();
        Ok(cache.put(item, Arc::new(manifest), bytes))
    }

    /// The rows of all segments, dead ones too.
    pub fn rows(&self) -> usize {
        self.parts.iter().map(|part| part.segment.rows() as usize).sum()
    }

    /// This manifest's parts, followed by segments that pending batches announce.
    pub fn parts_with(&self, index: &Index, announced: &[Arc<Segment>]) -> Result<Vec<Part>> {
        let segments = self.parts.iter().map(|part| &part.segment).chain(announced);
        Descriptor::admit(segments.map(|segment| &segment.descriptor), &index.engine.tuning)?;
        let mut parts = self.parts.clone();
        parts.extend(announced.iter().cloned().map(Part::new));
        if distinct(parts.iter().map(|part| &part.segment.id)) {
            Ok(parts)
        } else {
            Err(Error::Corrupt("a merged batch is still pending"))
        }
    }

    /// Seals the manifest that follows this one.
    pub fn successor(
        &self,
        index: &Index,
        link: &Link,
        parts: &[Part],
        unmatched: Deletes,
        stragglers: Stragglers,
    ) -> Result<Record> {
        let mut history = self.history.clone();
        link.add_entry(history.advance())?;
        let stored = Stored {
            history,
            stragglers,
            parts: parts.iter().map(StoredPart::new).collect(),
            unmatched,
        };
        let padded = |length: usize| length.max(1024).next_power_of_two();
        Ok(Kind::Manifest.seal(index.sealer, &stored, padded))
    }
}

impl Part {
    pub fn new(segment: Arc<Segment>) -> Self {
        Self {
            dead: Arc::new(Bits::none(segment.rows())),
            live_rows: segment.rows(),
            live_words: segment.descriptor.words,
            segment,
        }
    }

    /// Marks a live row of `length` words as dead.
    pub fn kill(&mut self, row: u32, length: u32) {
        Arc::make_mut(&mut self.dead).insert(row);
        self.live_rows -= 1;
        self.live_words = self.live_words.saturating_sub(length.into());
    }
}

impl StoredPart {
    fn new(part: &Part) -> Self {
        let mut last = 0;
        Self {
            segment: part.segment.descriptor.clone(),
            dead: part.dead.iter().map(|row| row - std::mem::replace(&mut last, row)).collect(),
            live_words: part.live_words,
        }
    }

    fn open(self) -> Result<Part> {
        let segment = Arc::new(Segment::new(self.segment));
        let mut dead = Bits::none(segment.rows());
        let mut row = 0u32;
        for gap in self.dead {
            row = row.checked_add(gap).filter(|&row| row < segment.rows()).ok_or(MALFORMED)?;
            dead.insert(row);
        }
        if self.live_words > segment.descriptor.words {
            return Err(MALFORMED);
        }
        let live_rows = segment.rows() - dead.count();
        Ok(Part { segment, dead: Arc::new(dead), live_rows, live_words: self.live_words })
    }
}
