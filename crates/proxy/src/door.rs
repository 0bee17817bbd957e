//! Counts the connections.
//!
//! Those that have yet to authenticate are counted apart, and the oldest gives way to a new one. So
//! no number of silent peers keeps a client out.

use std::collections::BTreeMap;
use std::io;
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex};

use bsse_wire::{Code, Failure};

use crate::lock;

/// However low the limit, this many may be starting, so that each of a burst hears its answer.
const LEAST_ARRIVALS: usize = 64;

pub struct Door {
    limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    seated: usize,
    /// By the order in which they came.
    arriving: BTreeMap<u64, TcpStream>,
    arrivals: u64,
}

/// A connection counts until this is dropped.
pub struct Visit {
    door: Arc<Door>,
    number: u64,
    is_seated: bool,
}

impl Door {
    pub fn new(limit: usize) -> Self {
        Self { limit, state: Mutex::default() }
    }

    pub fn arrive(self: &Arc<Self>, socket: &TcpStream) -> io::Result<Visit> {
        let (socket, mut state) = (socket.try_clone()?, lock(&self.state));
        if state.arriving.len() >= self.limit.max(LEAST_ARRIVALS) {
            state.evict();
        }
        state.arrivals += 1;
        let number = state.arrivals;
        state.arriving.insert(number, socket);
        Ok(Visit { door: Arc::clone(self), number, is_seated: false })
    }

    /// Frees descriptors and a thread, if any connection has yet to authenticate.
    pub fn make_way(&self) {
        lock(&self.state).evict();
    }
}

impl State {
    fn evict(&mut self) {
        if let Some((_, oldest)) = self.arriving.pop_first() {
            let _ = oldest.shutdown(Shutdown::Both);
        }
    }
}

impl Visit {
    /// For a client that has authenticated.
    pub fn sit(&mut self) -> Result<(), Failure> {
        let (limit, mut state) = (self.door.limit, lock(&self.door.state));
        if state.seated >= limit {
            let message = format!("bsse proxy has reached its limit of {limit} connections");
            return Err(Failure::new(Code::TOO_MANY_CONNECTIONS, message)
                .hint("Retry later, or start bsse proxy with a larger --max-connections."));
        }
        state.arriving.remove(&self.number);
        state.seated += 1;
        self.is_seated = true;
        Ok(())
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let mut state = lock(&self.door.state);
        state.arriving.remove(&self.number);
        state.seated -= usize::from(self.is_seated);
    }
}
