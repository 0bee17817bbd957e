//! Runs: byte strings that are written once, under a fresh key, as blocks of one size.
//!
//! Their blocks are made as the engine's are, and look the same.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use bsse_crypto::{Gcm, Key, Prf, Purpose, truncate};
use bsse_search::{BLOCK_SIZE, Id, Label, StoredKey};
use bsse_wire::Failure;
use serde::{Deserialize, Serialize};

use super::malformed;
use crate::{Store, damaged};

/// What a block holds, beside its authentication tag.
pub const PAYLOAD: usize = BLOCK_SIZE - Gcm::OVERHEAD;

/// The most blocks in one round trip.
const CALL: usize = 1024;

/// The most blocks that a read sets memory aside for before it has seen them.
const ROUND: usize = 32 * CALL;

/// No vault has more, which keeps sums of sizes from overflowing.
pub const MAX_BLOCKS: u64 = 1 << 36;

/// All that a head says of a run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    key: StoredKey,
    pub blocks: u64,
}

/// Some of a run's bytes.
pub struct Slice<'a> {
    run: &'a Run,
    bytes: Range<u64>,
}

/// Writes a run as its bytes stream in.
pub struct Writer {
    key: Key,
    cipher: Cipher,
    blocks: u64,
    unsealed: Vec<u8>,
    unstored: Vec<(Label, Vec<u8>)>,
}

struct Cipher {
    labels: Prf,
    values: Gcm,
}

impl Run {
    /// Stores `bytes`, and zeros up to `room` bytes.
    pub fn write(store: &mut dyn Store, bytes: &[u8], room: usize) -> Result<Self, Failure> {
        let mut writer = Writer::new();
        writer.push(store, bytes)?;
        writer.finish(store, room.div_ceil(PAYLOAD) as u64)
    }

    /// The group that the server keeps its blocks in.
    pub fn group(&self) -> Id {
        self.key.0.fingerprint()
    }

    pub fn slice(&self, start: u64, len: usize) -> Slice<'_> {
        Slice { run: self, bytes: start..start.saturating_add(len as u64) }
    }

    pub fn block(&self, number: u64) -> Slice<'_> {
        self.slice(number * PAYLOAD as u64, PAYLOAD)
    }

    /// With its padding.
    pub fn whole(&self) -> Slice<'_> {
        self.slice(0, self.blocks as usize * PAYLOAD)
    }
}

impl Slice<'_> {
    fn blocks(&self) -> Range<u64> {
        let Range { start, end } = self.bytes;
        if start == end { 0..0 } else { start / PAYLOAD as u64..end.div_ceil(PAYLOAD as u64) }
    }
}

/// The bytes of each slice. No cache has a part in this.
///
/// Whoever holds a keyring's keys can write any size into a head. So memory is taken a round at a
/// time, once the blocks of the round before have proved to be there.
pub fn read(store: &mut dyn Store, slices: &[Slice]) -> Result<Vec<Vec<u8>>, Failure> {
    if slices.iter().any(|slice| slice.blocks().end > slice.run.blocks) {
        return Err(malformed());
    }
    let mut contents = vec![Vec::new(); slices.len()];
    let places = slices.iter().enumerate();
    let mut parts =
        places.flat_map(|(place, slice)| slice.blocks().map(move |n| (place, n))).peekable();
    while parts.peek().is_some() {
        read_round(store, slices, parts.by_ref().take(ROUND), &mut contents)?;
    }
    Ok(contents)
}

/// Reads `parts`: a slice's place, and the number of one of its blocks. A block is fetched once, and
/// in the order of the labels, which is a shuffle.
fn read_round(
    store: &mut dyn Store,
    slices: &[Slice],
    parts: impl Iterator<Item = (usize, u64)>,
    contents: &mut [Vec<u8>],
) -> Result<(), Failure> {
    let mut ciphers = HashMap::new();
    // For each label, the block's number and the slices that have a part of it.
    let mut wanted = BTreeMap::<Label, (u64, Vec<usize>)>::new();
    for (place, number) in parts {
        let Slice { run, bytes } = &slices[place];
        let key = &run.key.0;
        let cipher = ciphers.entry(key.expose()).or_insert_with(|| Cipher::new(key));
        wanted.entry(cipher.label(number)).or_insert((number, Vec::new())).1.push(place);
        let end = bytes.end.min((number + 1) * PAYLOAD as u64);
        contents[place].resize((end - bytes.start) as usize, 0);
    }
    let labels: Vec<_> = wanted.keys().copied().collect();
    fetch(store, &labels, |label, sealed| {
        let (number, places) = &wanted[label];
        let block = ciphers.get_mut(slices[places[0]].run.key.0.expose())?.open(label, sealed)?;
        let first = number * PAYLOAD as u64;
        for &place in places {
            let Range { start, end } = slices[place].bytes;
            let (from, to) = (start.max(first), end.min(first + PAYLOAD as u64));
            contents[place][(from - start) as usize..(to - start) as usize]
                .copy_from_slice(&block[(from - first) as usize..(to - first) as usize]);
        }
        Some(())
    })
}

/// Hands `accept` the block of each label. It returns `None` if that is not authentic.
pub fn fetch(
    store: &mut dyn Store,
    labels: &[Label],
    mut accept: impl FnMut(&Label, &[u8]) -> Option<()>,
) -> Result<(), Failure> {
    for labels in labels.chunks(CALL) {
        let mut blocks = store.blocks(labels)?.into_iter();
        for label in labels {
            let block = blocks.next().flatten().ok_or_else(|| damaged("a block is missing"))?;
            accept(label, &block).ok_or_else(|| damaged("a block fails authentication"))?;
        }
    }
    Ok(())
}

impl Writer {
    pub fn new() -> Self {
        let key = Key::random();
        let cipher = Cipher::new(&key);
        Self { key, cipher, blocks: 0, unsealed: Vec::new(), unstored: Vec::new() }
    }

    pub fn push(&mut self, store: &mut dyn Store, mut bytes: &[u8]) -> Result<(), Failure> {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(PAYLOAD - self.unsealed.len()));
            self.unsealed.extend_from_slice(now);
            if self.unsealed.len() == PAYLOAD {
                self.end_block(store)?;
            }
            bytes = later;
        }
        Ok(())
    }

    /// Adds zeros until the run has at least `blocks`, and stores the rest of it.
    pub fn finish(mut self, store: &mut dyn Store, blocks: u64) -> Result<Run, Failure> {
        while !self.unsealed.is_empty() || self.blocks < blocks {
            self.end_block(store)?;
        }
        self.flush(store)?;
        Ok(Run { key: StoredKey(self.key), blocks: self.blocks })
    }

    fn end_block(&mut self, store: &mut dyn Store) -> Result<(), Failure> {
        self.unsealed.resize(PAYLOAD, 0);
        let label = self.cipher.label(self.blocks);
        self.unstored
            .push((label, self.cipher.values.seal(&nonce(&label), &label, &self.unsealed)));
        self.unsealed.clear();
        self.blocks += 1;
        if self.unstored.len() == CALL { self.flush(store) } else { Ok(()) }
    }

    fn flush(&mut self, store: &mut dyn Store) -> Result<(), Failure> {
        let mut blocks = std::mem::take(&mut self.unstored);
        blocks.sort_unstable_by_key(|(label, _)| *label);
        if blocks.is_empty() { Ok(()) } else { store.write(self.key.fingerprint(), blocks) }
    }
}

impl Cipher {
    fn new(key: &Key) -> Self {
        Self {
            labels: Prf::new(&key.derive(Purpose::BlockLabels, &[])),
            values: Gcm::new(&key.derive(Purpose::BlockValues, &[])),
        }
    }

    fn label(&self, number: u64) -> Label {
        truncate(self.labels.eval(&[b"r", &number.to_be_bytes()]))
    }

    fn open(&mut self, label: &Label, sealed: &[u8]) -> Option<Vec<u8>> {
        self.values.open(&nonce(label), label, sealed).ok().filter(|block| block.len() == PAYLOAD)
    }
}

fn nonce(label: &Label) -> [u8; 12] {
    *label.first_chunk().expect("a label is longer than a nonce")
}
