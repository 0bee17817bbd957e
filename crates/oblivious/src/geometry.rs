//! The shape of the tree, which follows from a vault's public limits alone.
//!
//! Buckets are numbered as in a binary heap: the root is 1, and the children of `n` are `2n` and
//! `2n + 1`. A leaf's number therefore spells out its path.

use bsse_crypto::fill_random;

/// The number of a bucket.
pub(crate) type Bucket = u32;

pub(crate) const ROOT: Bucket = 1;

/// The blocks in one bucket: Path ORAM's Z.
pub(crate) const BUCKET_BLOCKS: usize = 4;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Geometry {
    /// A power of two, which is also the number of the first leaf.
    pub leaves: u32,
    pub document_size: usize,
}

impl Geometry {
    /// A tree with at least one leaf for every two documents.
    pub fn new(capacity: u32, document_size: u32) -> Self {
        let leaves = capacity.div_ceil(2).clamp(1, 1 << 30).next_power_of_two();
        Self { leaves, document_size: document_size as usize }
    }

    /// The first number that no bucket has.
    pub fn end(self) -> Bucket {
        2 * self.leaves
    }

    /// Uniform and independent leaves.
    pub fn random_leaves(self, count: usize) -> Vec<Bucket> {
        let mut bytes = vec![0; 4 * count];
        fill_random(&mut bytes);
        let leaf = |bytes: &[u8; 4]| self.leaves + u32::from_le_bytes(*bytes) % self.leaves;
        bytes.as_chunks().0.iter().map(leaf).collect()
    }
}

/// The buckets from `leaf` up to the root.
pub(crate) fn path(leaf: Bucket) -> impl Iterator<Item = Bucket> {
    (0..=leaf.ilog2()).map(move |height| leaf >> height)
}

pub(crate) fn is_on_path(bucket: Bucket, leaf: Bucket) -> bool {
    leaf >> (leaf.ilog2() - bucket.ilog2()) == bucket
}
