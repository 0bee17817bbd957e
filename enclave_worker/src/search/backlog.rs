//! Decides when a merge is due. The worker sees every backend's writes, so the extension needs no
//! shared memory for it, and hence no preloading.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use bsse_wire::Id;
use parking_lot::Mutex;

/// The least time between two calls for a merge of one part. Each call starts a process.
const PAUSE: Duration = Duration::from_millis(200);

/// Past this many parts the counts start again from nothing, which only delays a merge.
const MAX_PARTS: usize = 100_000;

/// An estimate of what is pending in each part of each index, in small batches.
#[derive(Default)]
pub struct Backlog(Mutex<HashMap<Id, Estimate>>);

#[derive(Default)]
struct Estimate {
    pending: usize,
    last_call: Option<Instant>,
}

impl Backlog {
    /// Counts a write that weighs as much as `batches` small ones. Returns whether to merge.
    pub fn wrote(&self, part: Id, batches: usize, merge_after: u32) -> bool {
        self.update(part, merge_after, |pending| pending + batches)
    }

    /// Takes note of the batches that a search found. Returns whether to merge.
    pub fn saw(&self, part: Id, batches: usize, merge_after: u32) -> bool {
        batches > 0 && self.update(part, merge_after, |pending| pending.max(batches))
    }

    fn update(&self, part: Id, merge_after: u32, next: impl FnOnce(usize) -> usize) -> bool {
        if merge_after == 0 {
            return false;
        }
        let mut parts = self.0.lock();
        if parts.len() >= MAX_PARTS {
            parts.clear();
        }
        let estimate = parts.entry(part).or_default();
        estimate.pending = next(estimate.pending);
        let due = estimate.pending >= merge_after as usize
            && estimate.last_call.is_none_or(|call| call.elapsed() >= PAUSE);
        if due {
            *estimate = Estimate { pending: 0, last_call: Some(Instant::now()) };
        }
        due
    }
}
