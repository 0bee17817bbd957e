//! Writes: one pending batch each, and segments beside it if the write is large.

use std::mem::take;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::batch::StoredBatch;
use crate::buffer::Buffer;
use crate::error::{Error, Result};
use crate::manifest::{Manifest, Part};
use crate::segment::Segment;
use crate::store::Link;
use crate::{Index, Layout, Origin, Record, Reservation, Store};

/// One version of one row.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// The primary key. Rows are ordered by its bytes.
    pub key: Vec<u8>,
    /// Tells apart the contents that one key has had.
    pub version: [u8; 16],
    /// The text of each words column.
    pub words: Vec<Option<String>>,
    /// The sort key of each filter column.
    pub filters: Vec<Option<Vec<u8>>>,
}

/// An add counts +1 for a version and a delete −1, so changes may come in any order.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    /// A new version.
    Add(Row),
    /// The end of a version.
    Delete {
        /// As in the add.
        key: Vec<u8>,
        /// As in the add.
        version: [u8; 16],
    },
}

/// One write. Nothing of it counts until the server stores the record that finishes it.
///
/// A large write holds a reservation between calls, so its thread must start no other request.
#[must_use]
pub struct Writer<'a> {
    index: Index<'a>,
    batch: StoredBatch,
    /// The room that the changes would take in a batch.
    room: usize,
    buffer: Buffer,
    memory: Option<Reservation<'a>>,
    has_deletes: bool,
}

impl<'a> Index<'a> {
    /// Starts a write.
    pub fn writer(&self) -> Writer<'a> {
        Writer {
            index: *self,
            batch: StoredBatch::default(),
            room: 0,
            buffer: Buffer::default(),
            memory: None,
            has_deletes: false,
        }
    }
}

impl Writer<'_> {
    /// Says when the batch is written, so that it cannot be replayed once it is merged. The index
    /// must then be merged with [`Index::merge_awaiting`].
    pub fn set_origin(&mut self, origin: Origin) {
        self.batch.origin = Some(origin);
    }

    /// Adds a change to the write.
    ///
    /// `public_size` is what the server knows of it, and at least the lengths of its key, words
    /// and filters together. These sizes alone decide between a batch and segments, and set the
    /// size of a batch.
    pub fn push(
        &mut self,
        store: &mut dyn Store,
        change: Change,
        public_size: usize,
    ) -> Result<()> {
        match &change {
            Change::Add(row) => row.check(self.index.layout)?,
            Change::Delete { .. } => self.has_deletes = true,
        }
        if change.size() > public_size {
            return Err(Error::Corrupt("a row is larger than its stored size allows"));
        }
        self.room = self.room.saturating_add(StoredBatch::room(self.index.layout, public_size));
        self.batch.changes.push(change);
        if self.is_large() { self.gather(&Link::new(store)) } else { Ok(()) }
    }

    /// The pending batch: the changes themselves, or the announcement of the segments written.
    pub fn finish(mut self, store: &mut dyn Store) -> Result<Record> {
        self.spill(&Link::new(store))?;
        Ok(self.batch.seal(&self.index, if self.is_large() { 0 } else { self.room }))
    }

    /// The first manifest of an index that holds just the rows added.
    pub fn finish_as_manifest(mut self, store: &mut dyn Store) -> Result<Record> {
        if self.has_deletes {
            return Err(Error::Corrupt("an index build holds a delete"));
        }
        let link = Link::new(store);
        self.gather(&link)?;
        self.spill(&link)?;
        let segments = self.batch.segments.into_iter().map(Segment::new);
        let parts: Vec<_> = segments.map(Arc::new).map(Part::new).collect();
        let (unmatched, stragglers) = Default::default();
        Manifest::default().successor(&self.index, &link, &parts, unmatched, stragglers)
    }

    fn is_large(&self) -> bool {
        self.room > self.index.engine.tuning.batch_bytes
    }

    /// Moves the batch's changes to the buffer, which becomes a segment whenever it is full.
    fn gather(&mut self, link: &Link) -> Result<()> {
        let Index { engine, layout, .. } = self.index;
        for change in take(&mut self.batch.changes) {
            self.memory.get_or_insert_with(|| engine.budget().reserve(engine.tuning.buffer_bytes));
            self.buffer.push(layout, change)?;
            if self.buffer.bytes(layout) >= engine.tuning.buffer_bytes {
                self.spill(link)?;
            }
        }
        Ok(())
    }

    /// Writes the buffer out and gives up its memory, so that a long write lets others in.
    fn spill(&mut self, link: &Link) -> Result<()> {
        let Some(mut memory) = self.memory.take() else { return Ok(()) };
        let Index { engine, layout, .. } = self.index;
        memory.grow(self.buffer.bytes(layout).saturating_sub(engine.tuning.buffer_bytes));
        if !self.buffer.is_empty() {
            self.batch.segments.push(take(&mut self.buffer).write(&self.index, link, |_| true)?);
        }
        Ok(())
    }
}

impl Row {
    pub(crate) fn check(&self, layout: &Layout) -> Result<()> {
        if self.words.len() == layout.words && self.filters.len() == layout.filters {
            Ok(())
        } else {
            Err(Error::Corrupt("a row has other columns than its index"))
        }
    }
}

impl Change {
    /// The least `public_size` that [`Writer::push`] takes with this change.
    pub fn size(&self) -> usize {
        match self {
            Self::Add(Row { key, words, filters, .. }) => {
                let words = words.iter().flatten().map(String::len);
                key.len() + words.chain(filters.iter().flatten().map(Vec::len)).sum::<usize>()
            }
            Self::Delete { key, .. } => key.len(),
        }
    }
}
