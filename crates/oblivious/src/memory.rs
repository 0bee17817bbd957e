//! A store for the search engine that never leaves the worker.

use std::collections::HashMap;

use bsse_search::{BLOCK_SIZE, Id, Label, Store, StoreError};

/// What a block takes beside its value: its entries in two tables, and the allocator's header.
const BLOCK_OVERHEAD: usize = 112;

#[derive(Default)]
pub(crate) struct Memory {
    /// Manifests and pending batches.
    pub records: HashMap<Id, Vec<u8>>,
    blocks: HashMap<Label, Vec<u8>>,
    segments: HashMap<Id, Vec<Label>>,
}

/// Reads from one memory and writes to another, which can then be kept or dropped.
pub(crate) struct Overlay<'a> {
    pub stored: &'a Memory,
    pub written: &'a mut Memory,
}

impl Memory {
    pub fn bytes(&self) -> usize {
        let records: usize = self.records.values().map(Vec::len).sum();
        records + self.blocks.len() * (BLOCK_SIZE + BLOCK_OVERHEAD)
    }

    pub fn absorb(&mut self, other: Self) {
        self.records.extend(other.records);
        self.blocks.extend(other.blocks);
        self.segments.extend(other.segments);
    }

    /// Removes the record or the segment of this id.
    pub fn remove(&mut self, id: &Id) {
        self.records.remove(id);
        for label in self.segments.remove(id).unwrap_or_default() {
            self.blocks.remove(&label);
        }
    }
}

type Answer<T> = Result<T, StoreError>;

impl Store for Overlay<'_> {
    fn manifest(&mut self, id: Id) -> Answer<Option<Vec<u8>>> {
        Ok(self.stored.records.get(&id).cloned())
    }

    fn batches(&mut self, ids: &[Id]) -> Answer<Vec<Option<Vec<u8>>>> {
        ids.iter().map(|&id| self.manifest(id)).collect()
    }

    fn blocks(&mut self, labels: &[Label]) -> Answer<Vec<Option<Vec<u8>>>> {
        Ok(labels.iter().map(|label| self.stored.blocks.get(label).cloned()).collect())
    }

    fn write(&mut self, segment: Id, blocks: Vec<(Label, Vec<u8>)>) -> Answer<()> {
        let labels = self.written.segments.entry(segment).or_default();
        labels.extend(blocks.iter().map(|(label, _)| *label));
        self.written.blocks.extend(blocks);
        Ok(())
    }
}
