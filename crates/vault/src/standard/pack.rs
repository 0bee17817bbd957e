//! Packs: runs that hold documents, and a hash table that finds them.
//!
//! A pack is its table's pages, a block each; then the documents, in the order of their hashes;
//! then zeros. The page of an id follows from its hash, so one block tells where a document is or
//! proves that the pack has none of that id.

use bsse_crypto::size_class;
use bsse_wire::Failure;
use serde::{Deserialize, Serialize};

use super::run::{self, PAYLOAD, Run, Slice, Writer};
use super::{decode, malformed};
use crate::Store;

/// The keyed hash that stands for an id.
pub type Hash = [u8; 16];

/// A page has room for this many entries, of at most 48 bytes each.
const PAGE_ENTRIES: usize = 40;

/// About the bytes of documents that a merge holds at once.
const MERGE_BYTES: usize = 2 << 20;

/// All that a head says of a pack.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pack {
    pub run: Run,
    pages: u64,
    /// The [weights](Entry::weight) of its entries, summed.
    pub weight: u64,
    /// The same, of those that later packs have superseded.
    pub dead: u64,
}

/// Where in its pack a document is. A deletion is an entry with no document.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry {
    pub hash: Hash,
    /// That of its row in the index.
    pub version: [u8; 16],
    /// From the end of the table.
    offset: u64,
    /// The bytes of text that come before a long document, to make summaries of.
    pub lead: u32,
    len: u32,
}

/// A document on its way into a pack.
pub struct Item<'a> {
    pub hash: Hash,
    pub version: [u8; 16],
    pub lead: String,
    pub json: &'a str,
}

impl Item<'_> {
    /// Hides what older packs have for this id.
    pub fn tombstone(hash: Hash) -> Self {
        Self { hash, version: [0; 16], lead: String::new(), json: "" }
    }
}

impl Entry {
    pub fn is_tombstone(&self) -> bool {
        self.len == 0
    }

    /// About the bytes that it takes, in the table and after it.
    pub fn weight(&self) -> u64 {
        (2 * PAYLOAD / PAGE_ENTRIES + self.size()) as u64
    }

    fn size(&self) -> usize {
        self.lead as usize + self.len as usize
    }
}

impl Pack {
    /// Stores items with distinct hashes, as if they had at least `room` bytes.
    pub fn write(
        store: &mut dyn Store,
        mut items: Vec<Item>,
        room: usize,
    ) -> Result<Self, Failure> {
        items.sort_unstable_by_key(|item| item.hash);
        let entries = items.iter().map(|&Item { hash, version, ref lead, json }| Entry {
            hash,
            version,
            offset: 0,
            lead: lead.len() as u32,
            len: json.len() as u32,
        });
        Self::build(store, entries.collect(), room, |store, writer| {
            let mut parts = items.iter().flat_map(|item| [item.lead.as_str(), item.json]);
            parts.try_for_each(|part| writer.push(store, part.as_bytes()))
        })
    }

    /// Stores a copy of entries of other packs, which are in the order of their hashes.
    pub fn copy(store: &mut dyn Store, kept: &[(&Self, Entry)]) -> Result<Self, Failure> {
        let entries = kept.iter().map(|(_, entry)| *entry).collect();
        Self::build(store, entries, 0, |store, writer| {
            let (mut slices, mut bytes) = (Vec::new(), 0);
            for (place, (pack, entry)) in kept.iter().enumerate() {
                slices.push(pack.data(entry.offset, entry.size()));
                bytes += entry.size();
                if bytes >= MERGE_BYTES || place + 1 == kept.len() {
                    for record in run::read(store, &std::mem::take(&mut slices))? {
                        writer.push(store, &record)?;
                    }
                    bytes = 0;
                }
            }
            Ok(())
        })
    }

    /// Whether its numbers fit its run.
    pub fn is_plausible(&self) -> bool {
        // A full page weighs twice its size.
        let heaviest = 2 * self.run.blocks * PAYLOAD as u64;
        (1..=self.run.blocks).contains(&self.pages) && self.weight.max(self.dead) <= heaviest
    }

    /// The page that would have `hash`.
    pub fn page_of(&self, hash: &Hash) -> u64 {
        page_of(hash, self.pages)
    }

    /// All of its entries.
    pub fn entries(&self, store: &mut dyn Store) -> Result<Vec<Entry>, Failure> {
        let table = run::read(store, &[self.run.slice(0, self.pages as usize * PAYLOAD)])?;
        let pages = table.first().ok_or_else(malformed)?.chunks(PAYLOAD);
        Ok(pages.map(decode).collect::<Result<Vec<Vec<Entry>>, _>>()?.concat())
    }

    pub fn document(&self, entry: &Entry) -> Slice<'_> {
        self.data(entry.offset.saturating_add(entry.lead.into()), entry.len as usize)
    }

    /// The entry's lead if it has one, and else its document.
    pub fn opening(&self, entry: &Entry) -> Slice<'_> {
        if entry.lead == 0 {
            self.document(entry)
        } else {
            self.data(entry.offset, entry.lead as _)
        }
    }

    fn data(&self, offset: u64, len: usize) -> Slice<'_> {
        self.run.slice(offset.saturating_add(self.pages * PAYLOAD as u64), len)
    }

    /// Writes the table of `entries`, which are sorted, and has `fill` write their documents.
    fn build(
        store: &mut dyn Store,
        mut entries: Vec<Entry>,
        room: usize,
        fill: impl FnOnce(&mut dyn Store, &mut Writer) -> Result<(), Failure>,
    ) -> Result<Self, Failure> {
        let mut size = 0;
        for entry in &mut entries {
            entry.offset = size as u64;
            size += entry.size();
        }
        let pages = pages_for(&entries).ok_or_else(malformed)?;
        let (mut writer, mut rest) = (Writer::new(), &entries[..]);
        for number in 0..pages {
            let page;
            (page, rest) =
                rest.split_at(rest.partition_point(|e| page_of(&e.hash, pages) == number));
            let mut block = [0; PAYLOAD];
            postcard::to_slice(page, &mut block).expect("a page has room for its entries");
            writer.push(store, &block)?;
        }
        fill(store, &mut writer)?;
        let blocks = size_class(pages as usize + size.max(room).div_ceil(PAYLOAD));
        let (run, weight) =
            (writer.finish(store, blocks as u64)?, entries.iter().map(Entry::weight));
        Ok(Self { run, pages, weight: weight.sum(), dead: 0 })
    }
}

/// Enough pages that none overflows. At half full one rarely does, and no one can aim at a page
/// without the key of the hashes. `None` if someone has.
fn pages_for(entries: &[Entry]) -> Option<u64> {
    let overflows = |pages| {
        let mut spans = entries.windows(PAGE_ENTRIES + 1);
        spans.any(|span| page_of(&span[0].hash, pages) == page_of(&span[PAGE_ENTRIES].hash, pages))
    };
    let mut pages = size_class(entries.len().div_ceil(PAGE_ENTRIES / 2).max(1));
    while overflows(pages as u64) {
        pages = Some(size_class(pages + 1)).filter(|&pages| pages <= entries.len())?;
    }
    Some(pages as u64)
}

/// Pages keep the order of the hashes.
fn page_of(hash: &Hash, pages: u64) -> u64 {
    (((u128::from_be_bytes(*hash) >> 64) * u128::from(pages)) >> 64) as u64
}
