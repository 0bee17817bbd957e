//! How a merge reads a segment: every block once, in shuffled runs of one size.

use std::cell::RefCell;
use std::collections::VecDeque;

use foldhash::HashMap;

use crate::error::{MALFORMED, Result};
use crate::record::decode;
use crate::segment::{
    Address, Block, Cipher, Directory, Extent, Name, Segment, Source, Stream, open_run,
};
use crate::store::Link;
use crate::{Id, Layout};

/// Gives a merge the blocks of one segment, past the cache. Each stream must be read in order,
/// and so must the lists.
pub(crate) struct Sweep<'a, 's> {
    link: &'a Link<'s>,
    run_blocks: usize,
    state: RefCell<Unread>,
}

struct Unread {
    ciphers: HashMap<Id, Cipher>,
    /// The blocks not yet fetched, each lane in the order in which they will be needed.
    lanes: Vec<(Lane, VecDeque<Extent>)>,
    held: HashMap<Address, Block>,
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    /// Fetched only so that the runs show nothing but the segment's size class.
    Unused,
    Stream(Stream),
    Lists,
}

impl<'a, 's> Sweep<'a, 's> {
    /// Starts with the one run of another size: the directory, which names the long lists.
    pub fn new(
        link: &'a Link<'s>,
        layout: &Layout,
        segment: &Segment,
        run_blocks: usize,
    ) -> Result<Self> {
        let mut ciphers = HashMap::from_iter([(segment.id, segment.cipher())]);
        let (mut unread, mut blocks) = (segment.directory().extent(), Vec::new());
        while unread.count > 0 {
            let run: Vec<Address> = unread.by_ref().take(run_blocks).collect();
            open_run(link, &mut ciphers, &run, |address, block| {
                blocks.push((address.counter, block))
            })?;
        }
        blocks.sort_unstable_by_key(|(counter, _)| *counter);
        let bytes: Vec<u8> = blocks.iter().flat_map(|(_, block)| **block).collect();
        let lists = decode::<Directory>(&bytes)?.into_iter().map(|(hash, count)| Extent {
            first: Address { segment: segment.id, name: Name::List(hash), counter: 0 },
            count: count.into(),
        });

        let mut lanes = vec![(Lane::Unused, VecDeque::new())];
        for stream in Stream::all(layout) {
            let mut extent = segment.span(stream).extent();
            if stream == Stream::Filler {
                extent.by_ref().take(blocks.len()).for_each(drop);
            }
            match Lane::of(Name::Stream(stream)) {
                Lane::Unused => lanes[0].1.push_back(extent),
                lane => lanes.push((lane, VecDeque::from([extent]))),
            }
        }
        lanes.push((Lane::Lists, lists.collect()));
        Ok(Self {
            link,
            run_blocks,
            state: RefCell::new(Unread { ciphers, lanes, held: HashMap::default() }),
        })
    }

    /// The most runs that a sweep holds at once.
    pub fn runs_held(layout: &Layout) -> usize {
        6 + layout.filters
    }

    /// Fetches whatever is left.
    pub fn finish(self) -> Result<()> {
        while self.fetch(Lane::Unused)? {
            self.state.borrow_mut().held.clear();
        }
        Ok(())
    }

    /// Fetches a run from `lane`, filled up from the others. Returns false if nothing is left.
    fn fetch(&self, lane: Lane) -> Result<bool> {
        let Unread { ciphers, lanes, held } = &mut *self.state.borrow_mut();
        let mut run = Vec::with_capacity(self.run_blocks);
        for is_first in [true, false] {
            for (_, extents) in lanes.iter_mut().filter(|(other, _)| (*other == lane) == is_first) {
                while run.len() < self.run_blocks
                    && let Some(extent) = extents.front_mut()
                {
                    match extent.next() {
                        Some(address) => run.push(address),
                        None => drop(extents.pop_front()),
                    }
                }
            }
        }
        if run.is_empty() {
            return Ok(false);
        }
        open_run(self.link, ciphers, &run, |address, block| {
            if Lane::of(address.name) != Lane::Unused {
                held.insert(address, block);
            }
        })?;
        Ok(true)
    }
}

impl Source for Sweep<'_, '_> {
    fn first_block(&self, extent: Extent) -> Result<Block> {
        let take = || self.state.borrow_mut().held.remove(&extent.first);
        if let Some(block) = take() {
            return Ok(block);
        }
        self.fetch(Lane::of(extent.first.name))?;
        take().ok_or(MALFORMED)
    }
}

impl Lane {
    fn of(name: Name) -> Self {
        use Stream::*;
        match name {
            Name::Stream(Filler | Deletes | PageFences | RowFences | WordFences) => Self::Unused,
            Name::Stream(stream) => Self::Stream(stream),
            Name::List(_) => Self::Lists,
        }
    }
}
