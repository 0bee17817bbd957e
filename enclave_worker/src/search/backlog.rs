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

/// A merger that ends with a merge due rests for a good deal less than this, and then does the next
/// itself. A call meanwhile would only start a second process.
const SUCCESSION: Duration = Duration::from_secs(1);

/// Past this many parts the counts start again from nothing, which only delays a merge.
const MAX_PARTS: usize = 100_000;

/// An estimate of what is pending in each part of each index, in small batches.
#[derive(Default)]
pub struct Backlog(Mutex<HashMap<Id, Estimate>>);

#[derive(Default)]
struct Estimate {
    pending: usize,
    last_call: Option<Instant>,
    /// When the last merge ended, and what had been written while it ran.
    last_end: Option<(Instant, usize)>,
    /// While a merge runs, another would only find its lock taken.
    merges: usize,
}

/// Lives while a part is being merged.
pub struct Merging<'a>(&'a Backlog, Id);

impl Backlog {
    /// Counts a write that weighs as much as `batches` small ones. Returns whether to merge.
    pub fn wrote(&self, part: Id, batches: usize, merge_after: u32) -> bool {
        self.update(part, merge_after, |pending| pending + batches)
    }

    /// Takes note of the batches that a search found. Returns whether to merge.
    pub fn saw(&self, part: Id, batches: usize, merge_after: u32) -> bool {
        batches > 0 && self.update(part, merge_after, |pending| pending.max(batches))
    }

    pub fn merging(&self, part: Id) -> Merging<'_> {
        let mut parts = self.0.lock();
        let estimate = parts.entry(part).or_default();
        (estimate.merges, estimate.pending) = (estimate.merges + 1, 0);
        Merging(self, part)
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
        let goes_on = |(end, left): (Instant, usize)| {
            left >= merge_after as usize && end.elapsed() < SUCCESSION
        };
        let due = estimate.pending >= merge_after as usize
            && estimate.merges == 0
            && !estimate.last_end.is_some_and(goes_on)
            && estimate.last_call.is_none_or(|call| call.elapsed() >= PAUSE);
        if due {
            *estimate = Estimate { last_call: Some(Instant::now()), ..Estimate::default() };
        }
        due
    }
}

impl Drop for Merging<'_> {
    fn drop(&mut self) {
        if let Some(estimate) = self.0.0.lock().get_mut(&self.1) {
            estimate.merges = estimate.merges.saturating_sub(1);
            estimate.last_end = Some((Instant::now(), estimate.pending));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_merge_is_called_for_when_enough_is_pending_and_none_runs() {
        let (backlog, part) = (Backlog::default(), [1; 16]);
        assert!(!backlog.wrote(part, 2, 3));
        assert!(!backlog.wrote([2; 16], 1, 3));
        let merging = backlog.merging(part);
        assert!(!backlog.wrote(part, 3, 3));
        drop(merging);
        assert!(!backlog.saw(part, 4, 0));
        assert!(backlog.saw(part, 4, 4));
    }

    #[test]
    fn a_merger_that_will_go_on_by_itself_is_given_time_to() {
        let (backlog, part) = (Backlog::default(), [1; 16]);
        let merging = backlog.merging(part);
        backlog.wrote(part, 3, 3);
        drop(merging);
        let ended_at = |end| {
            let mut parts = backlog.0.lock();
            parts.get_mut(&part).unwrap().last_end.as_mut().unwrap().0 = end;
        };
        ended_at(Instant::now() + 3600 * SUCCESSION);
        assert!(!backlog.wrote(part, 1, 3));
        ended_at(Instant::now() - SUCCESSION);
        assert!(backlog.wrote(part, 1, 3));
    }
}
