//! What the worker knows of a vault's documents without reading one: the search index and the
//! position map. The index is the ordinary engine's, over a store in the worker's own memory.

use std::collections::BTreeMap;

use bsse_crypto::{Key, Prf, truncate};
use bsse_search::query::Query;
use bsse_search::{
    Change, Engine, Hit, Id, Index, Layout, Limit, MergeMode, Order, Row, State, Unsealed, Writer,
};
use bsse_vault::damaged;
use bsse_wire::Failure;

use crate::Result;
use crate::geometry::Bucket;
use crate::memory::{Memory, Overlay};

/// The index merges after this many accesses, whatever they were, so that the time which a merge
/// takes singles out no write.
const MERGE_AFTER: usize = 32;

/// The memory of an entry of the position map, in a B-tree whose nodes are two-thirds full.
const PLACE_BYTES: usize = 52;

/// A large draft claims memory each time that it has this many more documents.
const CLAIM_EVERY: usize = 256;

pub(crate) struct Catalog {
    pub layout: Layout,
    /// Names this copy of the index in the engine's cache.
    secret: Key,
    names: Prf,
    places: BTreeMap<Name, Place>,
    memory: Memory,
    manifest: Option<Id>,
    pending: Vec<Id>,
    unmerged_accesses: usize,
}

/// Stands for a document's id, in less room.
type Name = u128;

/// Which block holds a document, and on which path.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub serial: u64,
    pub leaf: Bucket,
}

/// Changes to a catalog, worked out and not yet made.
#[derive(Default)]
pub(crate) struct Changes {
    places: Vec<(Name, Option<Place>)>,
    memory: Memory,
}

/// Gathers [`Changes`], to one id once at most.
pub(crate) struct Draft<'a, F> {
    catalog: &'a Catalog,
    writer: Option<Writer<'a>>,
    index: Index<'a>,
    changes: Changes,
    claim: F,
}

impl Catalog {
    pub fn new(layout: Layout) -> Self {
        Self {
            layout,
            secret: Key::random(),
            names: Prf::new(&Key::random()),
            places: BTreeMap::new(),
            memory: Memory::default(),
            manifest: None,
            pending: Vec::new(),
            unmerged_accesses: 0,
        }
    }

    pub fn documents(&self) -> usize {
        self.places.len()
    }

    pub fn bytes(&self) -> usize {
        self.places.len() * PLACE_BYTES + self.memory.bytes()
    }

    pub fn place(&self, id: &[u8]) -> Option<Place> {
        self.places.get(&self.name(id)).copied()
    }

    /// The number of matches, and the first of them.
    pub fn search(
        &self,
        engine: &Engine,
        query: &Query,
        order: Order,
        first: usize,
    ) -> Result<(u64, Vec<Hit>)> {
        let (index, state) = (self.index(engine), self.state());
        let mut store = Overlay { stored: &self.memory, written: &mut Memory::default() };
        let limit = Limit::First(first);
        index.count_and_search(&mut store, &state, query, order, limit).map_err(failure)
    }

    /// `claim` is shown the memory that the catalog would take with the changes, as that grows.
    pub fn draft<'a, F: Fn(usize) -> Result<()>>(
        &'a self,
        engine: &'a Engine,
        claim: F,
    ) -> Draft<'a, F> {
        let index = self.index(engine);
        Draft { catalog: self, writer: None, index, changes: Changes::default(), claim }
    }

    pub fn apply(&mut self, changes: Changes) {
        for (name, place) in changes.places {
            match place {
                Some(place) => self.places.insert(name, place),
                None => self.places.remove(&name),
            };
        }
        self.pending.extend(changes.memory.records.keys());
        self.memory.absorb(changes.memory);
    }

    /// Counts accesses, and merges if that is due. No answer changes.
    pub fn maintain(&mut self, engine: &Engine, accesses: usize) -> Result<()> {
        self.unmerged_accesses += accesses;
        if self.unmerged_accesses < MERGE_AFTER {
            return Ok(());
        }
        self.merge(engine, MergeMode::Background)
    }

    pub fn merge(&mut self, engine: &Engine, mode: MergeMode) -> Result<()> {
        self.unmerged_accesses = 0;
        let mut written = Memory::default();
        let mut store = Overlay { stored: &self.memory, written: &mut written };
        let merged = self.index(engine).merge(&mut store, &self.state(), mode);
        let Some(merged) = merged.map_err(failure)? else { return Ok(()) };
        self.pending.retain(|batch| !merged.consumed.contains(batch));
        for id in merged.consumed.iter().chain(&self.manifest).chain(&merged.dropped) {
            self.memory.remove(id);
        }
        self.manifest = Some(merged.manifest.id);
        written.records.insert(merged.manifest.id, merged.manifest.sealed);
        self.memory.absorb(written);
        Ok(())
    }

    fn name(&self, id: &[u8]) -> Name {
        Name::from_le_bytes(truncate(self.names.eval(&[id])))
    }

    fn index<'a>(&'a self, engine: &'a Engine) -> Index<'a> {
        Index { engine, layout: &self.layout, secret: &self.secret, sealer: &Unsealed }
    }

    fn state(&self) -> State<'_> {
        State { manifest: self.manifest, pending: &self.pending }
    }
}

impl Changes {
    pub fn bytes(&self) -> usize {
        self.places.len() * PLACE_BYTES + self.memory.bytes()
    }

    /// A document that was read has a new leaf.
    pub fn moved(catalog: &Catalog, id: &[u8], place: Place) -> Self {
        Self { places: vec![(catalog.name(id), Some(place))], ..Self::default() }
    }
}

impl<F: Fn(usize) -> Result<()>> Draft<'_, F> {
    /// Adds a document, or replaces the one with its key.
    pub fn put(&mut self, row: Row, place: Place) -> Result<()> {
        let name = self.unindex(&row.key)?;
        self.changes.places.push((name, Some(place)));
        if self.changes.places.len().is_multiple_of(CLAIM_EVERY) {
            self.claim_memory()?;
        }
        self.push(Change::Add(Row { version: version(place), ..row }))
    }

    pub fn delete(&mut self, id: &[u8]) -> Result<()> {
        let name = self.unindex(id)?;
        self.changes.places.push((name, None));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Changes> {
        if let Some(writer) = self.writer.take() {
            let written = &mut self.changes.memory;
            let batch = writer
                .finish(&mut Overlay { stored: &self.catalog.memory, written })
                .map_err(failure)?;
            written.records.insert(batch.id, batch.sealed);
        }
        self.claim_memory().map(|()| self.changes)
    }

    fn claim_memory(&self) -> Result<()> {
        (self.claim)(self.catalog.bytes() + self.changes.bytes())
    }

    fn unindex(&mut self, id: &[u8]) -> Result<Name> {
        let name = self.catalog.name(id);
        if let Some(&old) = self.catalog.places.get(&name) {
            self.push(Change::Delete { key: id.to_vec(), version: version(old) })?;
        }
        Ok(name)
    }

    fn push(&mut self, change: Change) -> Result<()> {
        let mut store = Overlay { stored: &self.catalog.memory, written: &mut self.changes.memory };
        let (writer, size) =
            (self.writer.get_or_insert_with(|| self.index.writer()), change.size());
        writer.push(&mut store, change, size).map_err(failure)
    }
}

fn failure(error: bsse_search::Error) -> Failure {
    let inconsistent = damaged("the worker's copy of its index is inconsistent");
    error.into_failure(Some(inconsistent.clone()), |_| inconsistent)
}

fn version(place: Place) -> [u8; 16] {
    u128::from(place.serial).to_le_bytes()
}
