//! The tree and the stash, with leaves that the tests choose.

use std::collections::BTreeMap;

use bsse_crypto::{Key, sha256};
use bsse_search::Sealer;
use bsse_wire::Code;
use fastrand::Rng;

use super::{OneKey, Server};
use crate::Result;
use crate::geometry::{BUCKET_BLOCKS, Geometry, path};
use crate::node::{Block, Node, Nodes};
use crate::resident::Roots;
use crate::stash::{BOUND, Stash};
use crate::tree::{self, Access};

struct Oram {
    geometry: Geometry,
    key: OneKey,
    server: Server,
    roots: Roots,
    stash: Stash,
    /// The blocks that it should hold.
    blocks: BTreeMap<u64, Block>,
    rng: Rng,
}

impl Oram {
    fn new(geometry: Geometry, seed: u64) -> Self {
        let (server, roots, stash, blocks) = Default::default();
        let (key, rng) = (OneKey(Key::random()), Rng::with_seed(seed));
        Self { geometry, key, server, roots, stash, blocks, rng }
    }

    fn any_leaf(&mut self) -> u32 {
        self.rng.u32(self.geometry.leaves..self.geometry.end())
    }

    fn any_block(&mut self) -> Option<Block> {
        self.rng.choice(self.blocks.values().collect::<Vec<_>>()).cloned()
    }

    /// Drops the `old` blocks and adds one on each of `leaves`, in one access.
    fn replace(&mut self, old: &[Block], leaves: &[u32]) -> Result<()> {
        let mut access = Access::default();
        for block in old.iter().filter(|block| self.blocks.remove(&block.serial).is_some()) {
            access.paths.push(block.leaf);
            access.remove.insert(block.serial);
        }
        while access.paths.len() < leaves.len() {
            access.paths.push(self.any_leaf());
        }
        for &leaf in leaves {
            let serial = self.roots.serial;
            self.roots.serial += 1;
            access.add.push(Block { serial, leaf, json: serial.to_string() });
        }
        self.blocks.extend(access.add.iter().map(|block| (block.serial, block.clone())));
        self.access(access).map(drop)
    }

    fn read(&mut self, block: &Block, leaf: u32) {
        let read = Some((block.serial, leaf));
        let json = self.access(Access { paths: vec![block.leaf], read, ..Access::default() });
        assert_eq!(json.unwrap().as_ref(), Some(&block.json));
        self.blocks.insert(block.serial, Block { leaf, ..block.clone() });
    }

    fn access(&mut self, access: Access) -> Result<Option<String>> {
        self.server.seen.clear();
        let mut nodes = Nodes::new(self.geometry, &self.key, &mut self.server);
        let (accesses, stashed) = (access.paths.len(), self.stash.blocks().cloned().collect());
        let done = tree::access(&mut nodes, self.roots.tree, stashed, access)?;
        self.stash = self.stash.succeed(&mut nodes, &mut self.roots.log, done.stash, accesses)?;
        self.roots.tree = done.root;
        nodes.flush().map(|()| done.read)
    }

    /// Checks that the server alone has every block, once.
    fn assert_all_is_stored(&mut self) {
        let mut nodes = Nodes::new(self.geometry, &self.key, &mut self.server);
        let stash = Stash::load(&mut nodes, self.roots.log).unwrap();
        assert!(stash.blocks().eq(self.stash.blocks()));
        let mut found: Vec<_> = stash.blocks().cloned().collect();
        let each = |block| {
            found.push(block);
            Ok(())
        };
        tree::scan(&mut nodes, self.roots.tree, each).unwrap();
        found.sort_by_key(|block| block.serial);
        assert!(found.iter().eq(self.blocks.values()));
    }
}

/// Path ORAM as the textbook has it, with the leaf of each block standing for the block.
#[derive(Default)]
struct Textbook {
    buckets: BTreeMap<u32, Vec<Block>>,
    stash: Vec<Block>,
}

impl Textbook {
    fn access(&mut self, leaf: u32, old: &Block, new: Block) {
        path(leaf).for_each(|b| self.stash.extend(self.buckets.remove(&b).unwrap_or_default()));
        self.stash.retain(|block| block.serial != old.serial);
        self.stash.push(new);
        for bucket in path(leaf) {
            let fits = self.stash.extract_if(.., |block| path(block.leaf).any(|b| b == bucket));
            self.buckets.insert(bucket, fits.take(BUCKET_BLOCKS).collect());
        }
    }
}

#[test]
fn a_crowded_stash_outlives_many_turns_of_its_ring() {
    let mut oram = Oram::new(Geometry::new(16, 8), 1);
    let mut fullest = 0;
    for _ in 0..8 * BOUND {
        // The tree has 60 slots, so most of these blocks are in the stash.
        let crowded = oram.stash.blocks().count() > BOUND - 4;
        let leaves: Vec<_> = (0..oram.rng.usize(1..=4)).map(|_| oram.any_leaf()).collect();
        match (oram.any_block(), oram.rng.u32(..4)) {
            (Some(block), _) if crowded => oram.replace(&[block], &[]).unwrap(),
            (Some(block), 0) => oram.read(&block, leaves[0]),
            (Some(block), 1) => oram.replace(&[block], &leaves).unwrap(),
            _ => oram.replace(&[], &leaves[..1]).unwrap(),
        }
        fullest = fullest.max(oram.stash.blocks().count());
        oram.assert_all_is_stored();
    }
    assert!(fullest > BOUND - 4);
}

#[test]
fn the_stash_holds_its_bound_and_refuses_one_more() {
    let mut oram = Oram::new(Geometry::new(1, 8), 2);
    oram.replace(&[], &[1; BUCKET_BLOCKS + BOUND]).unwrap();
    for _ in 0..2 * BOUND {
        oram.access(Access { paths: vec![1], ..Access::default() }).unwrap();
        oram.assert_all_is_stored();
    }
    assert_eq!(oram.replace(&[], &[1]).unwrap_err().code, Code::PROGRAM_LIMIT_EXCEEDED);
}

#[test]
fn the_stash_is_as_large_as_the_textbooks_and_stays_small_at_capacity() {
    let mut oram = Oram::new(Geometry::new(256, 8), 3);
    let mut textbook = Textbook::default();
    let mut fullest = 0;
    for step in 0..6000 {
        // Taking the blocks in turn is the worst case.
        let nothing = Block { serial: u64::MAX, leaf: oram.any_leaf(), json: String::new() };
        let old = oram.blocks.get(&(step % 256)).cloned().unwrap_or(nothing);
        let new = Block { serial: step % 256, leaf: oram.any_leaf(), json: String::new() };
        textbook.access(old.leaf, &old, new.clone());
        if old.serial == new.serial {
            oram.read(&old, new.leaf);
        } else {
            oram.blocks.insert(new.serial, new.clone());
            let access = Access { paths: vec![old.leaf], add: vec![new], ..Access::default() };
            oram.access(access).unwrap();
        }
        assert_eq!(oram.stash.blocks().count(), textbook.stash.len());
        fullest = fullest.max(textbook.stash.len());
    }
    assert!((1..20).contains(&fullest), "{fullest}");
}

#[test]
fn a_batch_that_takes_many_calls_loses_nothing() {
    // Buckets of this size go sixteen to a call.
    let mut oram = Oram::new(Geometry::new(128, 32_000), 4);
    for size in [20, 70, 30, 2, 50] {
        let old: Vec<_> = (0..size).filter_map(|_| oram.any_block()).collect();
        let leaves: Vec<_> = (0..size).map(|_| oram.any_leaf()).collect();
        oram.replace(&old, &leaves).unwrap();
        assert!(size == 2 || oram.server.seen.len() > 2);
        oram.assert_all_is_stored();
    }
}

#[test]
fn a_node_that_does_not_fit_the_tree_is_damage() {
    let mut oram = Oram::new(Geometry::new(8, 2), 5);
    let nodes = Nodes::new(oram.geometry, &oram.key, &mut oram.server);
    let fault = |count, leaf, json: &str| {
        let blocks = vec![Block { serial: 0, leaf, json: json.into() }; count];
        let plain = postcard::to_allocvec(&Node { links: [None; 2], blocks }).unwrap();
        let sealed = oram.key.seal(b"node", &plain);
        nodes.open(Some(sha256(&[&sealed])), &sealed).err().map(|failure| failure.code)
    };
    assert_eq!([fault(BUCKET_BLOCKS, 4, "{}"), fault(1, 7, "")], [None; 2]);
    let faults =
        [fault(BUCKET_BLOCKS + 1, 4, ""), fault(1, 3, ""), fault(1, 8, ""), fault(1, 4, "{ }")];
    assert_eq!(faults, [Some(Code::DATA_CORRUPTED); 4]);
}
