//! The memory that requests share.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

/// Admits requests as memory allows, each in its turn.
///
/// Small and large requests have a queue and a share each, so that a search never waits behind
/// an index build. A request that is larger than its share runs alone in it. A thread must hold
/// no reservation while it asks for one; then the queues cannot deadlock.
pub struct Budget {
    small: Pool,
    large: Pool,
}

/// Memory that is held until this is dropped.
#[must_use]
pub struct Reservation<'a> {
    pool: &'a Pool,
    bytes: usize,
}

impl Budget {
    /// A budget of `bytes`: a third for small requests, and the rest for large ones.
    pub fn new(bytes: usize) -> Self {
        Self { small: Pool::new(bytes / 3), large: Pool::new(bytes - bytes / 3) }
    }

    /// Waits until `bytes` are free and all earlier requests of this size are admitted.
    pub fn reserve(&self, bytes: usize) -> Reservation<'_> {
        let pool = self.pool(bytes);
        let mut queue = pool.lock();
        let ticket = queue.issued;
        queue.issued += 1;
        let blocked = |queue: &mut Queue| {
            let free = pool.capacity.saturating_sub(queue.used + queue.aside);
            queue.admitted != ticket || queue.used > 0 && bytes > free
        };
        queue = pool.changed.wait_while(queue, blocked).unwrap_or_else(PoisonError::into_inner);
        let bytes = bytes.min(pool.capacity);
        queue.admitted += 1;
        queue.used += bytes;
        pool.wake(&queue);
        Reservation { pool, bytes }
    }

    /// Memory that a request can do without, if it is free now.
    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation<'_>> {
        let mut memory = Reservation { pool: self.pool(bytes), bytes: 0 };
        memory.try_grow(bytes).then_some(memory)
    }

    /// Notes that `bytes` of the large requests' share are held between requests. Nobody waits for
    /// those to be freed: fewer requests run at once, and one alone always runs.
    pub fn set_aside(&self, bytes: usize) {
        let mut queue = self.large.lock();
        queue.aside = bytes;
        self.large.wake(&queue);
    }

    /// The number of requests that wait.
    pub fn waiting(&self) -> usize {
        self.small.lock().waiting() + self.large.lock().waiting()
    }

    fn pool(&self, bytes: usize) -> &Pool {
        if bytes <= self.small.capacity / 3 { &self.small } else { &self.large }
    }
}

impl Reservation<'_> {
    /// Adds memory whose need showed only on the way. This never waits, so it may overdraw the
    /// budget; later requests then wait for it.
    pub(crate) fn grow(&mut self, bytes: usize) {
        self.pool.lock().used += bytes;
        self.bytes += bytes;
    }

    /// Adds memory if it is free and nobody waits, and returns whether it did.
    pub(crate) fn try_grow(&mut self, bytes: usize) -> bool {
        let mut queue = self.pool.lock();
        let is_free =
            queue.waiting() == 0 && queue.used + queue.aside + bytes <= self.pool.capacity;
        if is_free {
            queue.used += bytes;
            self.bytes += bytes;
        }
        is_free
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let mut queue = self.pool.lock();
        queue.used -= self.bytes;
        self.pool.wake(&queue);
    }
}

struct Pool {
    capacity: usize,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    used: usize,
    aside: usize,
    issued: u64,
    admitted: u64,
}

impl Pool {
    fn new(capacity: usize) -> Self {
        Self { capacity, queue: Mutex::default(), changed: Condvar::new() }
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A notification is a system call, which is dear in an enclave.
    fn wake(&self, queue: &Queue) {
        if queue.waiting() > 0 {
            self.changed.notify_all();
        }
    }
}

impl Queue {
    fn waiting(&self) -> usize {
        (self.issued - self.admitted) as usize
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn requests_queue_in_turn_and_small_ones_pass_large_ones() {
        let budget = Budget::new(900);
        let admitted = Mutex::new(Vec::new());
        let held = budget.reserve(400);
        thread::scope(|scope| {
            // The last would fit at once, and the first is larger than the whole budget.
            for (turn, bytes) in [usize::MAX, 500, 150].into_iter().enumerate() {
                let (budget, admitted) = (&budget, &admitted);
                scope.spawn(move || {
                    let _memory = budget.reserve(bytes);
                    admitted.lock().unwrap().push(turn);
                });
                while budget.waiting() <= turn {
                    thread::yield_now();
                }
            }
            drop(budget.reserve(100));
            assert!(admitted.lock().unwrap().is_empty());
            drop(held);
        });
        assert_eq!(*admitted.lock().unwrap(), [0, 1, 2]);
    }

    #[test]
    fn memory_that_is_set_aside_admits_fewer_requests_at_once() {
        let budget = Budget::new(900);
        budget.set_aside(500);
        let _alone = budget.reserve(200);
        thread::scope(|scope| {
            let second = scope.spawn(|| drop(budget.reserve(200)));
            while budget.waiting() == 0 {
                assert!(!second.is_finished());
                thread::yield_now();
            }
            budget.set_aside(200);
        });
    }

    #[test]
    fn memory_that_can_be_done_without_is_never_overdrawn() {
        let budget = Budget::new(900);
        let mut held: Vec<_> = (0..4).filter_map(|_| budget.try_reserve(90)).collect();
        assert_eq!(held.len(), 3);
        assert!(!held[0].try_grow(31) && held[0].try_grow(30));
        drop(held);
        assert_eq!(budget.small.lock().used, 0);
    }

    #[test]
    fn an_overdraft_holds_back_later_requests() {
        let budget = Budget::new(900);
        let mut held = budget.reserve(10);
        held.grow(1000);
        thread::scope(|scope| {
            let later = scope.spawn(|| drop(budget.reserve(10)));
            while budget.waiting() == 0 {
                assert!(!later.is_finished());
                thread::yield_now();
            }
            drop(held);
        });
        assert_eq!(budget.small.lock().used, 0);
    }
}
