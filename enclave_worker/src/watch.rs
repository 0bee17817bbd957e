//! Counts the connections, and cuts off those that stall at others' cost.
//!
//! Time is counted in ticks of one thread. So no request reads a clock, which is dear in an enclave,
//! and a worker that was itself stopped blames nobody.

use std::{
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicU8, AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use crate::line::{Line, Socket};

pub struct Watch {
    limit: usize,
    patience: u32,
    seats: Mutex<Vec<Weak<Seat>>>,
    /// For how many ticks in a row memory has been short.
    shortage: AtomicU32,
}

/// A connection, as the watch sees it.
pub struct Seat {
    socket: Arc<dyn Socket>,
    wait: AtomicU8,
    /// The ticks that have found it waiting since it last made progress.
    stalled: AtomicU32,
}

/// What it costs that a connection waits for its peer.
#[derive(Clone, Copy)]
pub enum Wait {
    Harmless,
    /// A backend sends each request whole, and its first at once.
    ForRequest,
    /// A backend may take any time, as long as nobody needs the memory.
    WithMemory,
}

impl Watch {
    /// For `limit` connections, which may stall for `patience` ticks.
    pub fn new(limit: usize, patience: u32) -> Self {
        Self { limit, patience, seats: Mutex::default(), shortage: AtomicU32::new(0) }
    }

    /// The connection counts until its line is dropped.
    pub fn admit(&self, line: &Line) -> io::Result<()> {
        let mut seats = self.seats.lock();
        seats.retain(|seat| seat.strong_count() > 0);
        if seats.len() >= self.limit {
            return Err(io::Error::other(format!("it has reached its limit of {}", self.limit)));
        }
        seats.push(Arc::downgrade(&line.seat));
        Ok(())
    }

    /// A queue for memory that is gone by the next tick is no shortage.
    pub fn tick(&self, is_memory_short: bool) {
        let shortage = if is_memory_short { self.shortage.load(Relaxed) + 1 } else { 0 };
        self.shortage.store(shortage.min(2), Relaxed);
        for seat in self.seats.lock().iter().filter_map(Weak::upgrade) {
            let wait = seat.wait.load(Relaxed);
            if wait == Wait::Harmless as u8 || seat.stalled.fetch_add(1, Relaxed) < self.patience {
                continue;
            }
            if wait == Wait::ForRequest as u8 {
                seat.cut("its request did not arrive within --patience");
            } else if shortage >= 2 {
                seat.cut("it stalled for longer than --patience, with memory that others wait for");
            }
        }
    }
}

impl Seat {
    pub fn new(socket: Arc<dyn Socket>) -> Self {
        Self { socket, wait: AtomicU8::new(Wait::Harmless as u8), stalled: AtomicU32::new(0) }
    }

    pub fn wait<T>(&self, wait: Wait, io: impl FnOnce(&dyn Socket) -> T) -> T {
        self.wait.store(wait as u8, Relaxed);
        let outcome = io(&*self.socket);
        self.wait.store(Wait::Harmless as u8, Relaxed);
        outcome
    }

    pub fn note_progress(&self) {
        self.stalled.store(0, Relaxed);
    }

    /// Its thread then fails to read or write, and lets go of all that it holds.
    pub fn cut(&self, why: &str) {
        eprintln!("bsse-worker: closed a connection: {why}");
        self.socket.shut();
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;
    use crate::room::Room;

    /// Whether a connection that waits through these ticks is cut off.
    fn is_cut(wait: Wait, shortages: &[u8]) -> bool {
        let (ours, _theirs) = UnixStream::pair().unwrap();
        let (watch, line) = (Watch::new(1, 3), Line::new(Arc::new(ours), &Arc::new(Room::new(1))));
        watch.admit(&line).unwrap();
        line.seat.wait(wait, |socket| {
            shortages.iter().for_each(|&is_short| watch.tick(is_short == 1));
            socket.send(b"?").is_err()
        })
    }

    #[test]
    fn only_a_long_wait_at_a_cost_is_cut_off() {
        assert!(!is_cut(Wait::Harmless, &[1; 9]));
        assert!(!is_cut(Wait::ForRequest, &[1; 3]));
        assert!(is_cut(Wait::ForRequest, &[0; 4]));
        assert!(!is_cut(Wait::WithMemory, &[1; 3]));
        assert!(!is_cut(Wait::WithMemory, &[0, 0, 0, 0, 1, 0, 1, 0, 1]));
        assert!(is_cut(Wait::WithMemory, &[0, 0, 0, 0, 1, 1]));
    }
}
