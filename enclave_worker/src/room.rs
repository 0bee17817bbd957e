//! The memory for long messages, which lie outside the engine's budget.
//!
//! A request takes room as it arrives, and keeps it until its exchange ends. Those that find none
//! wait. Since all of them may have arrived in part, one at a time may overdraw.

use std::sync::Arc;

use bsse_wire::frame;
use parking_lot::{Condvar, Mutex};

pub struct Room {
    capacity: usize,
    usage: Mutex<Usage>,
    changed: Condvar,
}

#[derive(Default)]
struct Usage {
    /// By requests that have not all arrived.
    arriving: usize,
    /// By exchanges that are under way.
    working: usize,
    is_overdrawn: bool,
    waiters: usize,
}

/// What one connection holds: the length of its exchange's longest message.
pub struct Share {
    room: Arc<Room>,
    arriving: usize,
    working: usize,
    overdraws: bool,
}

impl Room {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, usage: Mutex::default(), changed: Condvar::new() }
    }

    /// Whether a request waits, or an exchange may soon be refused.
    pub fn is_short(&self) -> bool {
        let usage = self.usage.lock();
        usage.waiters > 0 || usage.working > self.capacity + frame::MAX_LEN
    }
}

impl Share {
    pub fn new(room: &Arc<Room>) -> Self {
        Self { room: Arc::clone(room), arriving: 0, working: 0, overdraws: false }
    }

    pub fn is_empty(&self) -> bool {
        self.arriving + self.working == 0
    }

    /// Waits until it may hold `bytes` of a request.
    pub fn wait_for(&mut self, bytes: usize) {
        let Some(more @ 1..) = bytes.checked_sub(self.arriving) else { return };
        let (capacity, mut usage) = (self.room.capacity, self.room.usage.lock());
        while !self.overdraws && usage.arriving + usage.working + more > capacity {
            if !usage.is_overdrawn && usage.working < capacity {
                (usage.is_overdrawn, self.overdraws) = (true, true);
            } else {
                usage.waiters += 1;
                self.room.changed.wait(&mut usage);
                usage.waiters -= 1;
            }
        }
        usage.arriving += more;
        self.arriving = bytes;
    }

    /// Notes that no more of the request is to come.
    pub fn settle(&mut self) {
        if self.arriving > 0 {
            let (bytes, mut usage) = (std::mem::take(&mut self.arriving), self.room.usage.lock());
            usage.arriving -= bytes;
            usage.working += bytes;
            self.working += bytes;
            usage.is_overdrawn &= !std::mem::take(&mut self.overdraws);
            self.room.changed.notify_all();
        }
    }

    /// Holds `bytes` without waiting, unless the room is overdrawn by two of the longest messages.
    pub fn take(&mut self, bytes: usize) -> bool {
        let Some(more @ 1..) = bytes.checked_sub(self.working) else { return true };
        let mut usage = self.room.usage.lock();
        let fits = usage.working + more <= self.room.capacity + 2 * frame::MAX_LEN;
        if fits {
            usage.working += more;
            self.working = bytes;
        }
        fits
    }

    pub fn release(&mut self) {
        self.settle();
        if self.working > 0 {
            self.room.usage.lock().working -= std::mem::take(&mut self.working);
            self.room.changed.notify_all();
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn requests_that_do_not_fit_together_all_get_through_within_a_bound() {
        let room = Arc::new(Room::new(100));
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let mut share = Share::new(&room);
                    for _ in 0..2 {
                        for bytes in (10..=150).step_by(10) {
                            share.wait_for(bytes);
                            let usage = room.usage.lock();
                            assert!(usage.arriving + usage.working <= 100 + 150);
                            drop(usage);
                            thread::yield_now();
                        }
                        share.settle();
                        share.release();
                    }
                });
            }
        });
        let usage = room.usage.lock();
        assert_eq!((usage.arriving, usage.working, usage.is_overdrawn), (0, 0, false));
    }

    #[test]
    fn an_exchange_never_waits_and_is_refused_past_the_overdraft() {
        let room = Arc::new(Room::new(100));
        let [mut first, mut second, mut third] = [(); 3].map(|()| Share::new(&room));
        assert!(first.take(frame::MAX_LEN) && !room.is_short());
        assert!(second.take(frame::MAX_LEN) && room.is_short());
        assert!(third.take(100) && !third.take(101));
        drop(first);
        assert!(third.take(101));
    }
}
