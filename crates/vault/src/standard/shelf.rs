//! A vault's packs, and when they merge. For each id, the newest pack that has an entry counts.

use std::collections::{BTreeMap, BTreeSet};

use bsse_search::MergeMode;
use bsse_wire::Failure;
use serde::{Deserialize, Serialize};

use super::decode;
use super::pack::{Entry, Hash, Item, Pack};
use super::run::{self, PAYLOAD, Run, Slice};
use crate::Store;

/// A pack stays as it is until those after it weigh this many times as much. A document is then
/// copied once each time that the vault about triples.
const GROWTH: u64 = 2;

/// Packs lighter than this join every merge.
const LIGHT: u64 = 32 * PAYLOAD as u64;

/// A merge leaves no more packs than this.
const MAX_PACKS: usize = 12;

/// The packs, oldest first.
#[derive(Default, Serialize, Deserialize)]
pub struct Shelf(Vec<Pack>);

/// The document that an id names.
#[derive(Clone, Copy)]
pub struct Found {
    pack: usize,
    pub entry: Entry,
}

impl Shelf {
    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.0.iter().map(|pack| &pack.run)
    }

    pub fn is_plausible(&self) -> bool {
        self.0.iter().all(Pack::is_plausible)
    }

    /// Looks ids up. Each takes one page of every pack, wherever it is found and whether it is.
    pub fn find(&self, store: &mut dyn Store, ids: &[Hash]) -> Result<Vec<Option<Found>>, Failure> {
        let mut found = Vec::with_capacity(ids.len());
        for ids in ids.chunks(1024) {
            let pages_of = |hash| self.0.iter().map(move |pack| pack.page_of(hash)).enumerate();
            let wanted: BTreeSet<_> = ids.iter().flat_map(pages_of).collect();
            let slices: Vec<_> =
                wanted.iter().map(|&(n, page)| self.0[n].run.block(page)).collect();
            let mut pages = BTreeMap::new();
            for (place, block) in wanted.into_iter().zip(run::read(store, &slices)?) {
                pages.insert(place, decode::<Vec<Entry>>(&block)?);
            }
            found.extend(ids.iter().map(|hash| {
                let newest = pages_of(hash).rev().find_map(|place| {
                    let entry = *pages[&place].iter().find(|entry| entry.hash == *hash)?;
                    Some(Found { pack: place.0, entry })
                });
                newest.filter(|found| !found.entry.is_tombstone())
            }));
        }
        Ok(found)
    }

    pub fn document(&self, found: &Found) -> Slice<'_> {
        self.0[found.pack].document(&found.entry)
    }

    pub fn opening(&self, found: &Found) -> Slice<'_> {
        self.0[found.pack].opening(&found.entry)
    }

    /// Notes that the next pack has another entry for this document's id.
    pub fn supersede(&mut self, found: &Found) {
        self.0[found.pack].dead += found.entry.weight();
    }

    pub fn add(
        &mut self,
        store: &mut dyn Store,
        items: Vec<Item>,
        room: usize,
    ) -> Result<(), Failure> {
        Pack::write(store, items, room).map(|pack| self.0.push(pack))
    }

    /// Makes one pack of the newest few, without the documents that they have superseded.
    pub fn merge(&mut self, store: &mut dyn Store, mode: MergeMode) -> Result<(), Failure> {
        let first = if mode == MergeMode::Full { 0 } else { self.first_to_merge() };
        let merged = self.0.split_off(first);
        let mut newest = BTreeMap::new();
        for pack in &merged {
            newest
                .extend(pack.entries(store)?.into_iter().map(|entry| (entry.hash, (pack, entry))));
        }
        // A tombstone is needed for as long as there is an older pack.
        let is_kept = |(_, entry): &(&Pack, Entry)| first > 0 || !entry.is_tombstone();
        let kept: Vec<_> = newest.into_values().filter(is_kept).collect();
        if !kept.is_empty() {
            self.0.push(Pack::copy(store, &kept)?);
        }
        let groups: Vec<_> = merged.iter().map(|pack| pack.run.group()).collect();
        if groups.is_empty() { Ok(()) } else { store.discard(&groups) }
    }

    /// The oldest pack that is light or outgrown, or that is a fifth dead with those after it.
    fn first_to_merge(&self) -> usize {
        let (mut first, mut later, mut dead) = (self.0.len(), 0, 0);
        for (place, pack) in self.0.iter().enumerate().rev() {
            dead += pack.dead;
            let is_small = pack.weight < LIGHT && first == place + 1;
            let is_outgrown = later >= GROWTH * pack.weight;
            later += pack.weight;
            if is_small || is_outgrown || 5 * dead >= later {
                first = place;
            }
        }
        if self.0.len() > MAX_PACKS { first.min(MAX_PACKS - 1) } else { first }
    }
}
