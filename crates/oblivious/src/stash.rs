//! The stash, and the log that keeps it with the server.
//!
//! Padded to its bound, the stash would be larger than a path. So an access writes one record of
//! two blocks to a ring: the block that it added to the stash, if any, and the one that has gone
//! longest unwritten. The ring is as long as the stash can be, so each block's turn comes again
//! before its record is overwritten.

use std::collections::VecDeque;

use bsse_wire::{Code, Failure};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::node::{Block, Digest, Node, Nodes, RECORD_BLOCKS};

/// The most blocks in the stash, and the records in the ring.
pub(crate) const BOUND: usize = 128;

/// What the head says of the log.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Log {
    /// The records ever written.
    pub records: u64,
    newest: Option<Digest>,
    /// For each of a record's blocks, a bit for each place in the ring: whether it is in the stash.
    live: [u128; RECORD_BLOCKS],
}

/// The blocks that have no room in the tree, in the order in which they were last written.
#[derive(Clone, Default)]
pub(crate) struct Stash(VecDeque<Logged>);

#[derive(Clone)]
struct Logged {
    block: Block,
    /// Its record's place in the ring.
    place: u32,
    /// Its place in the record.
    slot: usize,
}

impl Stash {
    /// Reads the whole ring, and follows its links from the newest record back.
    pub fn load(nodes: &mut Nodes, log: Log) -> Result<Self> {
        let (first, kept) = (nodes.geometry.end(), log.records.min(BOUND as u64));
        let numbers: Vec<_> = (first..).take(kept as usize).collect();
        let mut ring = Vec::new();
        for numbers in numbers.chunks(nodes.per_call()) {
            ring.extend(nodes.fetch(numbers)?);
        }
        let (mut stash, mut link) = (Self::default(), log.newest);
        for place in (log.records - kept..log.records).rev().map(place_of) {
            let Node { links, blocks } = nodes.open(link, &ring[place as usize])?;
            link = links[0];
            for (slot, block) in blocks.into_iter().enumerate().rev() {
                if log.live.get(slot).is_some_and(|live| live >> place & 1 == 1) {
                    stash.0.push_front(Logged { block, place, slot });
                }
            }
        }
        Ok(stash)
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.0.iter().map(|logged| &logged.block)
    }

    pub fn bytes(&self) -> usize {
        self.blocks().map(|block| size_of::<Logged>() + block.json.len()).sum()
    }

    /// The stash that holds `blocks` after this many accesses. Writes a record for each access,
    /// or the whole ring.
    pub fn succeed(
        &self,
        nodes: &mut Nodes,
        log: &mut Log,
        mut blocks: Vec<Block>,
        accesses: usize,
    ) -> Result<Self> {
        if blocks.len() > BOUND {
            let message = format!("the vault's stash would exceed its limit of {BOUND} blocks");
            return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
                .hint("This is a matter of chance, and nothing has changed. Try again."));
        }
        let mut queue = self.0.clone();
        queue.retain(|logged| blocks.contains(&logged.block));
        blocks.retain(|block| !queue.iter().any(|logged| logged.block == *block));

        for _ in 0..accesses.min(BOUND) {
            let oldest = queue.pop_front().map(|logged| logged.block);
            let blocks = oldest.into_iter().chain(blocks.pop()).collect();
            let (record, place) =
                (Node { links: [log.newest, None], blocks }, place_of(log.records));
            log.newest = Some(nodes.seal(nodes.geometry.end() + place, &record));
            log.records += 1;
            queue.extend((0..).zip(record.blocks).map(|(slot, block)| Logged {
                block,
                place,
                slot,
            }));
        }
        assert!(blocks.is_empty(), "an access adds one block to the stash at most");
        log.live = Default::default();
        queue.iter().for_each(|logged| log.live[logged.slot] |= 1 << logged.place);
        Ok(Self(queue))
    }
}

fn place_of(record: u64) -> u32 {
    (record % BOUND as u64) as u32
}
