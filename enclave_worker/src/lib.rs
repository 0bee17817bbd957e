//! The process that holds the keys of bsse, but for its command line.
//!
//! It is a function of a session, a request, and the blocks that a backend hands it. It never
//! connects to PostgreSQL, trusts no peer, and keeps nothing on disk but its own key.
#![allow(missing_docs, reason = "only the program and the tests of its parsers use this")]

mod access;
mod aggregate;
mod channel;
mod column;
mod compare;
mod connection;
mod device;
mod epoch;
mod keyring;
mod leave;
mod line;
mod listener;
mod members;
mod opener;
mod peer;
mod platform;
mod print;
mod room;
mod search;
mod session;
mod vault;
mod watch;
mod worker;
mod worker_key;

pub use channel::identity;
pub use connection::serve;
pub use line::{Line, Socket};
pub use listener::{Limits, Listener};
pub use platform::{DEVICE, Platform};
pub use room::Room;
pub use worker::Worker;
pub use worker_key::{Fingerprint, KeyOptions, WorkerKey, create as create_key, read as read_key};
