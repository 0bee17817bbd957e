//! Path ORAM's tree (Stefanov et al., CCS 2013): reading paths, and evicting along them.
//!
//! A batch reads and writes the union of its paths, each bucket once. That leaves every block at
//! least as deep as the same accesses would one after another, so the stash's bound holds for it.

use std::collections::{BTreeMap, HashSet};

use bsse_vault::damaged;

use crate::Result;
use crate::geometry::{BUCKET_BLOCKS, Bucket, ROOT, is_on_path, path};
use crate::node::{Block, Digest, Node, Nodes};

/// What one pass over the tree does. The server sees only `paths`.
#[derive(Default)]
pub(crate) struct Access {
    /// The leaf of each block that is named below, and random ones to make up the number.
    pub paths: Vec<Bucket>,
    /// The serial of a block to read, and its next leaf. It needs an access of one path.
    pub read: Option<(u64, Bucket)>,
    /// The serials of blocks to drop.
    pub remove: HashSet<u64>,
    pub add: Vec<Block>,
}

/// What an access leaves.
pub(crate) struct Accessed {
    pub root: Option<Digest>,
    /// The blocks that found no room. Each was in the stash already, or was read or added.
    pub stash: Vec<Block>,
    pub read: Option<String>,
}

/// Reads the paths and writes them anew. The caller flushes the last writes, along with its own.
pub(crate) fn access(
    nodes: &mut Nodes,
    root: Option<Digest>,
    stash: Vec<Block>,
    mut access: Access,
) -> Result<Accessed> {
    let mut leaves = std::mem::take(&mut access.paths);
    if leaves.len() >= nodes.geometry.leaves as usize {
        leaves = (nodes.geometry.leaves..nodes.geometry.end()).collect();
    }
    leaves.sort_unstable();
    leaves.dedup();

    let mut above = Open { links: [None, root], ..Open::default() };
    above.guests = std::mem::take(&mut access.add);
    let mut pass = Pass { open: BTreeMap::from([(ABOVE, above)]), access, read: None };
    let stash = pass.sift(stash);
    pass.at(ABOVE).guests.extend(stash);

    let mut leaves = leaves.into_iter().peekable();
    while leaves.peek().is_some() {
        let mut wanted = Vec::new();
        while let Some(leaf) = leaves.next_if(|_| wanted.len() < nodes.per_call()) {
            for bucket in path(leaf) {
                if pass.open.contains_key(&bucket) {
                    break;
                }
                pass.open.insert(bucket, Open::default());
                wanted.push(bucket);
            }
        }
        wanted.sort_unstable();
        pass.read_buckets(nodes, &wanted)?;
        pass.evict(nodes, leaves.peek().copied());
        if leaves.peek().is_some() {
            nodes.flush()?;
        }
    }

    if pass.access.read.is_some() || !pass.access.remove.is_empty() {
        return Err(damaged("a document is not on its path"));
    }
    let above = std::mem::take(pass.at(ABOVE));
    assert!(above.natives.is_empty(), "what came from the tree fits in it");
    Ok(Accessed { root: above.links[1], stash: above.guests, read: pass.read })
}

/// Shows `each` every block of the tree. The reads depend only on which buckets exist.
pub(crate) fn scan(
    nodes: &mut Nodes,
    root: Option<Digest>,
    mut each: impl FnMut(Block) -> Result<()>,
) -> Result<()> {
    let mut unread: Vec<(Bucket, Digest)> = root.map(|root| (ROOT, root)).into_iter().collect();
    while !unread.is_empty() {
        let mut wanted = unread.split_off(unread.len().saturating_sub(nodes.per_call()));
        wanted.sort_unstable();
        let buckets: Vec<_> = wanted.iter().map(|(bucket, _)| *bucket).collect();
        for ((bucket, link), sealed) in wanted.into_iter().zip(nodes.fetch(&buckets)?) {
            let Node { links, blocks } = nodes.open(Some(link), &sealed)?;
            let children = (2 * bucket..nodes.geometry.end()).zip(links);
            unread.extend(children.filter_map(|(child, link)| Some((child, link?))));
            blocks.into_iter().try_for_each(&mut each)?;
        }
    }
    Ok(())
}

/// The stash stands above the root, whose number makes it a right child.
const ABOVE: Bucket = 0;

/// An access under way. It goes from left to right, and holds one call's buckets at a time.
struct Pass {
    open: BTreeMap<Bucket, Open>,
    access: Access,
    read: Option<String>,
}

/// A bucket that is read and not yet written, with the blocks that can go no deeper so far.
#[derive(Default)]
struct Open {
    links: [Option<Digest>; 2],
    /// Those that came from the tree.
    natives: Vec<Block>,
    /// Those that came from the stash, or were read or added.
    guests: Vec<Block>,
}

impl Pass {
    /// Opens buckets, parents first, and then lets each block sink as far as it can.
    fn read_buckets(&mut self, nodes: &mut Nodes, buckets: &[Bucket]) -> Result<()> {
        for (&bucket, sealed) in buckets.iter().zip(nodes.fetch(buckets)?) {
            let link = self.at(bucket / 2).links[bucket as usize % 2];
            let Node { links, blocks } = nodes.open(link, &sealed)?;
            let natives = self.sift(blocks);
            *self.at(bucket) = Open { links, natives, guests: Vec::new() };
        }
        for &bucket in buckets {
            let sinks = |block: &mut Block| is_on_path(bucket, block.leaf);
            let parent = self.at(bucket / 2);
            let natives: Vec<_> = parent.natives.extract_if(.., sinks).collect();
            let guests = parent.guests.extract_if(.., sinks).collect();
            parent.guests.shrink_to_fit();
            let open = self.at(bucket);
            open.natives.extend(natives);
            open.guests = guests;
        }
        Ok(())
    }

    /// Takes out of `blocks` those that the access names.
    fn sift(&mut self, mut blocks: Vec<Block>) -> Vec<Block> {
        blocks.retain(|block| !self.access.remove.remove(&block.serial));
        if let Some((serial, leaf)) = self.access.read
            && let Some(place) = blocks.iter().position(|block| block.serial == serial)
        {
            let block = Block { leaf, ..blocks.swap_remove(place) };
            (self.access.read, self.read) = (None, Some(block.json.clone()));
            self.at(ABOVE).guests.push(block);
        }
        blocks
    }

    /// Fills and seals, children first, the open buckets that the `next` leaf does not need.
    ///
    /// Any choice among a bucket's candidates gives a stash of the same size. Natives go first:
    /// they all had room before, so none is left over, and only an accessed block enters the stash.
    fn evict(&mut self, nodes: &mut Nodes, next: Option<Bucket>) {
        let is_done = |bucket| bucket != ABOVE && next.is_none_or(|leaf| !is_on_path(bucket, leaf));
        let done: Vec<_> = self.open.keys().rev().copied().filter(|&b| is_done(b)).collect();
        for bucket in done {
            let Open { links, mut natives, mut guests } =
                self.open.remove(&bucket).expect("the bucket is open");
            let mut blocks = natives.split_off(natives.len().saturating_sub(BUCKET_BLOCKS));
            let room = BUCKET_BLOCKS - blocks.len();
            blocks.extend(guests.drain(guests.len().saturating_sub(room)..));
            let parent = self.at(bucket / 2);
            parent.links[bucket as usize % 2] = Some(nodes.seal(bucket, &Node { links, blocks }));
            parent.natives.append(&mut natives);
            parent.guests.append(&mut guests);
        }
    }

    fn at(&mut self, bucket: Bucket) -> &mut Open {
        self.open.get_mut(&bucket).expect("a bucket is open while its children are")
    }
}
