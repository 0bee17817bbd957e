//! What every request starts from: the worker's engine, and one index within it.

use bsse_crypto::{Key, Prf, Purpose, truncate};

use crate::analysis::Analyzer;
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::store::MAX_CALL;
use crate::{Budget, Id, Sealer};

/// The caches and the memory budget that all of a worker's indexes share.
pub struct Engine {
    pub(crate) cache: Cache,
    pub(crate) tuning: Tuning,
    budget: Budget,
}

/// The thresholds at which the engine changes its ways. None is part of a stored format.
#[derive(Debug, Clone)]
pub struct Tuning {
    /// The largest pending batch, in bytes. A larger write makes segments.
    pub batch_bytes: usize,
    /// The memory in which a write or a merge gathers rows for one segment.
    pub buffer_bytes: usize,
    /// The blocks in one run of a write or a merge.
    pub run_blocks: usize,
    /// The blocks that a search may fetch before it needs them.
    pub window_blocks: usize,
    /// The memory in which a search may hold lists decoded. Further lists stream.
    pub decoded_bytes: usize,
    /// The words that the prefixes of one query may stand for in one segment.
    pub prefix_words: usize,
    /// The rows of all of an index's segments. Whoever holds its keys can claim any number of them,
    /// and a request takes memory for each before it has read one.
    pub rows: usize,
}

/// What an index holds. It is fixed when the index is made.
#[derive(Clone)]
pub struct Layout {
    /// Turns text into words.
    pub analyzer: Analyzer,
    /// The number of words columns.
    pub words: usize,
    /// The number of filter columns.
    pub filters: usize,
    /// Whether the index can answer phrases.
    pub positions: bool,
}

/// One keyring's part of one index. It is cheap to make, once a request.
#[derive(Clone, Copy)]
pub struct Index<'a> {
    /// The worker's engine.
    pub engine: &'a Engine,
    /// What the index holds.
    pub layout: &'a Layout,
    /// Stable, and unique to the keyring, the index and the layout.
    pub secret: &'a Key,
    /// Seals this index's manifests and batches.
    pub sealer: &'a dyn Sealer,
}

/// An index as one snapshot of the database sees it.
#[derive(Debug, Clone, Copy)]
pub struct State<'a> {
    /// The manifest. Without one there are no merged rows.
    pub manifest: Option<Id>,
    /// The pending batches, in any order.
    pub pending: &'a [Id],
}

impl Engine {
    /// An engine that aims to use `memory` bytes, a quarter of them for caches.
    pub fn new(memory: usize) -> Self {
        Self::with_tuning(memory, Tuning::for_memory(memory))
    }

    /// Like [`Engine::new`], with other thresholds.
    pub fn with_tuning(memory: usize, mut tuning: Tuning) -> Self {
        tuning.run_blocks = tuning.run_blocks.clamp(1, MAX_CALL);
        tuning.window_blocks = tuning.window_blocks.clamp(1, MAX_CALL);
        Self { cache: Cache::new(memory / 4), tuning, budget: Budget::new(memory - memory / 4) }
    }

    /// The memory that is not cache.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }
}

impl Tuning {
    /// The thresholds for an engine of `memory` bytes.
    pub fn for_memory(memory: usize) -> Self {
        Self {
            batch_bytes: 256 << 10,
            buffer_bytes: (memory / 6).clamp(1 << 20, 1 << 30),
            run_blocks: 256,
            window_blocks: 1024,
            decoded_bytes: (memory / 16).min(1 << 30),
            prefix_words: 250_000,
            rows: memory.max(1 << 24),
        }
    }
}

impl Layout {
    /// Postings name a cell of text by its slot: the row, then this many bits for the column.
    pub(crate) fn column_bits(&self) -> u32 {
        self.words.next_power_of_two().trailing_zeros()
    }
}

impl State<'_> {
    /// A batch that counted twice would add or delete its rows twice.
    pub(crate) fn check(&self) -> Result<()> {
        if distinct(self.pending.iter()) {
            Ok(())
        } else {
            Err(Error::Corrupt("a pending batch is listed twice"))
        }
    }
}

/// Whether no id comes twice.
pub(crate) fn distinct<'a>(ids: impl Iterator<Item = &'a Id>) -> bool {
    let mut ids: Vec<u128> = ids.map(|id| u128::from_le_bytes(*id)).collect();
    ids.sort_unstable();
    ids.windows(2).all(|pair| pair[0] != pair[1])
}

/// The keyed hash that stands for a term. Every segment of an index keeps its lists in this order.
pub(crate) type Hash = u128;

/// Gives the terms of one index their hashes.
pub(crate) struct WordOrder {
    prf: Prf,
    stems: bool,
    reach: Id,
}

impl WordOrder {
    pub fn new(index: &Index) -> Self {
        let key = index.secret.derive(Purpose::WordOrder, &[]);
        let (stems, reach) = (index.layout.analyzer.stems(), index.sealer.reach());
        Self { prf: Prf::new(&key), stems, reach }
    }

    /// The hash of an unstemmed word.
    pub fn word(&self, word: &[u8]) -> Hash {
        Hash::from_be_bytes(truncate(self.prf.eval(&[b"w", word])))
    }

    /// The hash of a stem. Without a stemmer, words and stems are the same lists.
    pub fn stem(&self, stem: &str) -> Hash {
        let kind = if self.stems { b"s" } else { b"w" };
        Hash::from_be_bytes(truncate(self.prf.eval(&[kind, stem.as_bytes()])))
    }

    /// Keeps this index's cached records from every other index, whatever ids the server names, and
    /// from a sealer that could not open them.
    pub fn namespace(&self) -> Id {
        truncate(self.prf.eval(&[b"n", &self.reach]))
    }
}
