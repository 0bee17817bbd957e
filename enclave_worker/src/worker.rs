//! What all connections share. Losing any of it but the key costs a login and some time.

use bsse_oblivious::Residents;
use bsse_search::Engine;
use bsse_wire::Failure;

use crate::{
    channel::Channels,
    keyring::{Gate, Throttle},
    platform::Platform,
    search::Backlog,
    session::Sessions,
    worker_key::WorkerKey,
};

pub struct Worker {
    pub platform: Platform,
    pub key: WorkerKey,
    pub channels: Channels,
    pub sessions: Sessions,
    throttle: Throttle,
    pub engine: Engine,
    pub backlog: Backlog,
    pub residents: Residents,
}

impl Worker {
    pub fn new(platform: Platform, key: WorkerKey, memory: usize) -> Self {
        Self {
            platform,
            key,
            channels: Channels::default(),
            sessions: Sessions::default(),
            throttle: Throttle::default(),
            engine: Engine::new(memory),
            backlog: Backlog::default(),
            residents: Residents::new(memory / 3),
        }
    }

    pub fn gate(&self) -> Result<Gate<'_>, Failure> {
        Ok(Gate {
            worker_key: self.key.get()?,
            budget: self.engine.budget(),
            throttle: &self.throttle,
        })
    }
}
