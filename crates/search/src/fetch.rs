//! How a search gets blocks: from the cache, or else many in one round trip.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::cache::{Cache, Item};
use crate::error::{MALFORMED, Result};
use crate::manifest::Part;
use crate::segment::{
    Address, BLOCK_SIZE, Block, Cipher, Decoded, Extent, Reader, Segment, Source, Span, open_run,
};
use crate::store::Link;
use crate::{Engine, Id};

/// Reads blocks for one request.
///
/// The request first plans what it is going to read, and then reads. The first block that is not
/// cached brings the planned ones with it, as far as the window allows. So a warm search makes no
/// round trip, a cold one makes one for each step, and lists of any length stream through.
pub(crate) struct Fetcher<'a, 's> {
    pub cache: &'a Cache,
    link: &'a Link<'s>,
    window: usize,
    segments: Vec<Arc<Segment>>,
    plan: RefCell<VecDeque<Extent>>,
    /// What this request fetched, since the cache need not keep it.
    held: RefCell<HashMap<Address, Held>>,
    ciphers: RefCell<HashMap<Id, Cipher>>,
}

struct Held {
    block: Block,
    /// How many more fetches the block waits to be read. None once it has been.
    patience: u8,
}

/// A block that waits this long was planned in vain, and must not take up the window for good.
const PATIENCE: u8 = 32;

impl<'a, 's> Fetcher<'a, 's> {
    pub fn new(engine: &'a Engine, link: &'a Link<'s>, parts: &[Part]) -> Self {
        Self {
            cache: &engine.cache,
            link,
            window: engine.tuning.window_blocks,
            segments: parts.iter().map(|part| part.segment.clone()).collect(),
            plan: RefCell::default(),
            held: RefCell::default(),
            ciphers: RefCell::default(),
        }
    }

    /// The memory that a fetcher holds.
    pub fn bytes(engine: &Engine) -> usize {
        engine.tuning.window_blocks * BLOCK_SIZE
    }

    /// Announces a read. Reads should follow in about the order of their announcements.
    pub fn plan(&self, span: Span) {
        if span.size > 0 {
            self.plan.borrow_mut().push_back(span.extent());
        }
    }

    /// Announces a call of [`Fetcher::decoded`].
    pub fn plan_decoded<T: Decoded>(&self, segment: &Segment) {
        if !self.cache.contains(&Item::Decoded { segment: segment.id, stream: T::STREAM }) {
            self.plan(segment.span(T::STREAM));
        }
    }

    /// One of a segment's small streams, whole.
    pub fn decoded<T: Decoded>(&self, segment: &Segment) -> Result<Arc<T>> {
        let item = Item::Decoded { segment: segment.id, stream: T::STREAM };
        self.cache.get_or_put(item, T::bytes, || {
            T::decode(segment, &Reader::new(self, segment.span(T::STREAM)).into_bytes()?)
        })
    }

    /// Fetches the start of `needed`, and what the plan has next.
    fn fetch(&self, needed: Extent) -> Result<()> {
        let (mut plan, mut held) = (self.plan.borrow_mut(), self.held.borrow_mut());
        if held.len() > self.window / 2 {
            held.retain(|_, held| {
                held.patience = held.patience.saturating_sub(1);
                held.patience > 0
            });
        }
        let room = self.window.saturating_sub(held.len());
        let is_absent = |address: &Address| {
            !held.contains_key(address) && !self.cache.contains(&Item::Block(*address))
        };

        // The plan leaves a quarter of the window to the lists of a phrase, which move in step.
        let mut wanted = HashSet::from_iter([needed.first]);
        let ahead = room.min(self.window / 8).saturating_sub(1);
        wanted.extend(needed.skip(1).take(ahead).filter(is_absent));
        while wanted.len() + self.window / 4 < room
            && let Some(extent) = plan.front_mut()
        {
            match extent.next() {
                Some(address) => wanted.extend(Some(address).filter(is_absent)),
                None => drop(plan.pop_front()),
            }
        }

        let wanted: Vec<Address> = wanted.into_iter().collect();
        let mut ciphers = self.ciphers.borrow_mut();
        for segment in &self.segments {
            if !ciphers.contains_key(&segment.id) && wanted.iter().any(|a| a.segment == segment.id)
            {
                ciphers.insert(segment.id, segment.cipher());
            }
        }
        open_run(self.link, &mut ciphers, &wanted, |address, block| {
            let block = self.cache.put(Item::Block(address), block, BLOCK_SIZE);
            held.insert(address, Held { block, patience: PATIENCE });
        })
    }

    fn held(&self, address: &Address) -> Option<Block> {
        let mut held = self.held.borrow_mut();
        let held = held.get_mut(address)?;
        held.patience = 0;
        Some(held.block.clone())
    }
}

impl Source for Fetcher<'_, '_> {
    fn first_block(&self, extent: Extent) -> Result<Block> {
        let address = extent.first;
        if let Some(block) = self.held(&address).or_else(|| self.cache.get(&Item::Block(address))) {
            return Ok(block);
        }
        self.fetch(extent)?;
        self.held(&address).ok_or(MALFORMED)
    }
}
