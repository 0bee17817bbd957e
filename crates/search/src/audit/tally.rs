//! Compares the rows of an index with those of its table, in any order and in fixed memory.
//!
//! Each side adds a keyed hash of each row to a bucket that its key picks: an additive multiset
//! hash (Clarke et al., ASIACRYPT 2003) under a key that is used once and never leaves. If some
//! buckets do not balance, a second pass over both sides lists the rows of a few of them.

use std::collections::{BTreeMap, BTreeSet};

use bsse_crypto::{Key, Prf, truncate};

use crate::deletes::Deletes;

const BUCKETS: usize = 1 << 14;

/// How many buckets the second pass lists.
const LISTED_BUCKETS: usize = 16;

/// The memory for their rows. Past it, the second pass leaves further keys out.
const LISTED_BYTES: usize = 4 << 20;

/// What the index holds and the table does not, less the reverse.
pub struct Tally {
    prf: Prf,
    sums: Vec<u128>,
    listing: Option<Listing>,
}

/// How the index and the table disagree on one key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Difference {
    /// Both have it, with other contents.
    Changed,
    /// The index has it, or has it more often.
    OnlyIndexed,
    /// The table has it, or the index has deleted it too often.
    NotIndexed,
}

struct Listing {
    buckets: BTreeSet<usize>,
    rows: BTreeMap<Vec<u8>, BTreeMap<[u8; 16], i64>>,
    bytes: usize,
}

impl Default for Tally {
    fn default() -> Self {
        Self { prf: Prf::new(&Key::random()), sums: vec![0; BUCKETS], listing: None }
    }
}

impl Tally {
    /// The most memory that a tally holds.
    pub const BYTES: usize = BUCKETS * size_of::<u128>() + LISTED_BYTES;

    /// Counts a row of the table.
    pub fn table(&mut self, key: &[u8], version: [u8; 16]) {
        self.index(key, version, -1);
    }

    /// Ends the first pass, and returns whether both sides had the same rows. If not, count both
    /// again to learn their [differences](Tally::differences).
    pub fn balances(&mut self) -> bool {
        let unbalanced = self.sums.iter().enumerate().filter(|(_, sum)| **sum != 0);
        let buckets: BTreeSet<_> = unbalanced.map(|(at, _)| at).take(LISTED_BUCKETS).collect();
        let balances = buckets.is_empty();
        self.listing = Some(Listing { buckets, rows: BTreeMap::new(), bytes: 0 });
        balances
    }

    /// The keys that the second pass found to differ, in order. With many, these are only some.
    pub fn differences(self) -> impl Iterator<Item = (Vec<u8>, Difference)> {
        let rows = self.listing.into_iter().flat_map(|listing| listing.rows);
        rows.filter_map(|(key, versions)| {
            let any = |sign| versions.values().any(|count| count.signum() == sign);
            match (any(1), any(-1)) {
                (true, true) => Some((key, Difference::Changed)),
                (true, false) => Some((key, Difference::OnlyIndexed)),
                (false, true) => Some((key, Difference::NotIndexed)),
                (false, false) => None,
            }
        })
    }

    pub(super) fn deletes(&mut self, deletes: &Deletes) {
        for (row, count) in deletes.iter() {
            self.index(&row.key, row.version, -i64::from(*count));
        }
    }

    pub(super) fn index(&mut self, key: &[u8], version: [u8; 16], count: i64) {
        let place = u16::from_be_bytes(truncate(self.prf.eval(&[b"k", key])));
        let bucket = usize::from(place) % BUCKETS;
        match &mut self.listing {
            None => {
                let hash = u128::from_be_bytes(truncate(self.prf.eval(&[b"v", &version, key])));
                let term = hash.wrapping_mul(i128::from(count).cast_unsigned());
                self.sums[bucket] = self.sums[bucket].wrapping_add(term);
            }
            Some(listing) if listing.buckets.contains(&bucket) => listing.add(key, version, count),
            Some(_) => {}
        }
    }
}

impl Listing {
    /// A key is listed with all its versions or with none, so what is said of it is true.
    fn add(&mut self, key: &[u8], version: [u8; 16], count: i64) {
        const ENTRY_BYTES: usize = 384;
        if self.bytes >= LISTED_BYTES / 2 && !self.rows.contains_key(key) {
            return;
        }
        if self.bytes >= LISTED_BYTES {
            self.rows.remove(key);
            return;
        }
        self.bytes += ENTRY_BYTES + key.len();
        *self.rows.entry(key.to_vec()).or_default().entry(version).or_default() += count;
    }
}
