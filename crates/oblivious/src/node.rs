//! Buckets and log records, and how they lie in the server's rows.
//!
//! Both are nodes of a Merkle graph that starts at the sealed head. Whoever reads a node already
//! knows its digest, so an old one fails just as a forged one does.

use bsse_crypto::sha256;
use bsse_search::Sealer;
use bsse_vault::{Values, damaged};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::geometry::{BUCKET_BLOCKS, Geometry};

/// The place of a row among those of its vault.
pub type Position = u64;

/// The rows that an oblivious vault has beside its head and its history.
pub trait Store: bsse_vault::Store {
    /// The rows at these positions, which ascend. A request never reads what it has written.
    fn rows(&mut self, positions: &[Position]) -> Result<Values>;

    /// Inserts or replaces rows, whose positions ascend.
    fn set_rows(&mut self, rows: Vec<(Position, Vec<u8>)>) -> Result<()>;
}

/// SHA-256 of a sealed node.
pub(crate) type Digest = [u8; 32];

/// The longest row. PostgreSQL would move a longer one to a TOAST table, where no update is HOT.
const ROW_BYTES: usize = 1976;

/// Allows for what a [`Sealer`] adds.
const SEAL_BYTES: usize = 64;

/// About the bytes that one call to a [`Store`] moves.
const CALL_BYTES: usize = 2 << 20;

const CONTEXT: &[u8] = b"node";

/// The blocks in one record of the stash's log.
pub(crate) const RECORD_BLOCKS: usize = 2;

/// One version of one document.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Block {
    /// Counts the documents that were put before it.
    pub serial: u64,
    /// The block is in the stash, or on the path to this leaf.
    pub leaf: u32,
    pub json: String,
}

/// Nodes are numbered: the buckets first, and then the log's records.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Node {
    /// A bucket's children, or the record before this one. `None` was never written.
    pub links: [Option<Digest>; 2],
    pub blocks: Vec<Block>,
}

/// Reads and writes the nodes of one vault.
pub(crate) struct Nodes<'a> {
    pub geometry: Geometry,
    sealer: &'a dyn Sealer,
    store: &'a mut dyn Store,
    unwritten: Vec<(Position, Vec<u8>)>,
}

impl<'a> Nodes<'a> {
    pub fn new(geometry: Geometry, sealer: &'a dyn Sealer, store: &'a mut dyn Store) -> Self {
        Self { geometry, sealer, store, unwritten: Vec::new() }
    }

    /// How many buckets to read at once.
    pub fn per_call(&self) -> usize {
        (CALL_BYTES / self.size(BUCKET_BLOCKS)).max(1)
    }

    /// What the server has for these nodes, whose numbers ascend. Missing rows count as empty.
    pub fn fetch(&mut self, numbers: &[u32]) -> Result<Vec<Vec<u8>>> {
        let positions: Vec<_> = numbers.iter().flat_map(|&number| self.rows(number)).collect();
        let mut rows = self.store.rows(&positions)?.into_iter();
        let mut join = |number| {
            let parts = rows.by_ref().take(self.rows(number).count());
            parts.flatten().collect::<Vec<_>>().concat()
        };
        Ok(numbers.iter().map(|&number| join(number)).collect())
    }

    /// Opens what was fetched for the node that a link names.
    pub fn open(&self, link: Option<Digest>, sealed: &[u8]) -> Result<Node> {
        let Some(digest) = link else { return Ok(Node::default()) };
        let plain = (sha256(&[sealed]) == digest).then(|| self.sealer.open(CONTEXT, sealed));
        let plain = plain
            .flatten()
            .ok_or_else(|| damaged("a bucket is missing, changed or out of date"))?;
        let node = postcard::from_bytes(&plain).ok().filter(|node| self.fits(node));
        node.ok_or_else(|| damaged("a bucket is malformed"))
    }

    /// Seals a node for the next [`Nodes::flush`], and returns the link to it.
    pub fn seal(&mut self, number: u32, node: &Node) -> Digest {
        let mut plain = vec![0; self.size(self.room(number))];
        postcard::to_slice(node, &mut plain).expect("a node fits its padding");
        let sealed = self.sealer.seal(CONTEXT, &plain);
        let parts = self.rows(number).count();
        let edge = |part: usize| part * sealed.len() / parts;
        for (part, position) in self.rows(number).enumerate() {
            self.unwritten.push((position, sealed[edge(part)..edge(part + 1)].to_vec()));
        }
        sha256(&[&sealed])
    }

    pub fn flush(&mut self) -> Result<()> {
        let mut rows = std::mem::take(&mut self.unwritten);
        rows.sort_unstable_by_key(|(position, _)| *position);
        self.store.set_rows(rows)
    }

    /// Whoever holds the keyring's keys can seal a node that no tree of this shape would have.
    fn fits(&self, node: &Node) -> bool {
        let (leaves, size) =
            (self.geometry.leaves..self.geometry.end(), self.geometry.document_size);
        node.blocks.len() <= BUCKET_BLOCKS
            && node.blocks.iter().all(|it| leaves.contains(&it.leaf) && it.json.len() <= size)
    }

    /// The positions of a node's rows.
    fn rows(&self, number: u32) -> std::ops::Range<Position> {
        let parts = |blocks| (self.size(blocks) + SEAL_BYTES).div_ceil(ROW_BYTES) as u64;
        let first = u64::from(number) * parts(BUCKET_BLOCKS);
        first..first + parts(self.room(number))
    }

    /// The blocks that a node has room for.
    fn room(&self, number: u32) -> usize {
        if number < self.geometry.end() { BUCKET_BLOCKS } else { RECORD_BLOCKS }
    }

    /// The most that a node of this many blocks takes: two links, a count, and for each block its
    /// serial, leaf and length.
    fn size(&self, blocks: usize) -> usize {
        2 * 33 + 1 + blocks * (10 + 5 + 5 + self.geometry.document_size)
    }
}
