//! One bounded cache of opened data. Its keys name immutable things, so nothing goes stale.

use std::any::Any;
use std::sync::Arc;

use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter, sync};

use crate::Id;
use crate::history::Mark;
use crate::segment::{Address, Stream};

/// What an entry holds.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Item {
    Block(Address),
    /// A whole stream of a segment, decoded.
    Decoded {
        segment: Id,
        stream: Stream,
    },
    /// The rows of a segment that have a term in a column, or in any.
    Holders {
        segment: Id,
        term: [u8; 16],
        column: Option<usize>,
    },
    /// A term's list in a segment, with its positions.
    Concordance {
        segment: Id,
        term: [u8; 16],
    },
    Manifest {
        namespace: Id,
        id: Id,
    },
    Batch {
        namespace: Id,
        id: Id,
    },
    /// The manifest was shown to descend from `seen`.
    Descent {
        namespace: Id,
        id: Id,
        seen: Mark,
    },
    /// The rows that the deletes of a batch, manifest or segment name in a list of segments.
    Located {
        /// A hash of the list.
        segments: Id,
        deletes: Id,
    },
}

pub(crate) struct Cache(sync::Cache<Item, Entry, ByBytes>);

#[derive(Clone)]
struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Item, Entry> for ByBytes {
    fn weight(&self, _: &Item, entry: &Entry) -> u64 {
        const BOOKKEEPING: usize = 192;
        (entry.bytes + BOOKKEEPING) as u64
    }
}

impl Cache {
    pub fn new(bytes: usize) -> Self {
        // An entry must fit in a shard, and a large segment's lengths take megabytes.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(bytes / 2048 + 1)
            .weight_capacity(bytes as u64)
            .build()
            .expect("both capacities are set");
        let hasher = DefaultHashBuilder::default();
        Self(sync::Cache::with_options(options, ByBytes, hasher, Default::default()))
    }

    pub fn get<T: Any + Send + Sync>(&self, item: &Item) -> Option<Arc<T>> {
        self.0.get(item)?.value.downcast().ok()
    }

    pub fn contains(&self, item: &Item) -> bool {
        self.0.contains_key(item)
    }

    /// The cached value, or else the one that `make` gives, which takes about `bytes`.
    pub fn get_or_put<T: Any + Send + Sync, E>(
        &self,
        item: Item,
        bytes: fn(&T) -> usize,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        if let Some(value) = self.get(&item) {
            return Ok(value);
        }
        let value = make()?;
        let bytes = bytes(&value);
        Ok(self.put(item, Arc::new(value), bytes))
    }

    /// Offers a value of about `bytes` to the cache, and hands it back.
    pub fn put<T: Any + Send + Sync>(&self, item: Item, value: Arc<T>, bytes: usize) -> Arc<T> {
        self.0.insert(item, Entry { value: value.clone(), bytes });
        value
    }
}
