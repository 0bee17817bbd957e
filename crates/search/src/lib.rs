//! The encrypted search engine of bsse.
//!
//! An index is a manifest that names a few immutable segments, and the pending batches written
//! since. All of it lies with an untrusted server, behind [`Store`]; the engine does no I/O and
//! keeps nothing but caches. `docs/index-format.md` gives the formats and what the server sees.

pub mod analysis;
pub mod headline;
pub mod history;
pub mod query;

mod audit;
mod batch;
mod bits;
mod budget;
mod buffer;
mod cache;
mod deletes;
mod error;
mod fetch;
mod index;
mod manifest;
mod merge;
mod record;
mod replay;
mod search;
mod segment;
mod store;
mod texts;
mod writer;

pub use audit::{Difference, Survey, Tally};
pub use budget::{Budget, Reservation};
pub use error::Error;
pub use index::{Engine, Index, Layout, State, Tuning};
pub use merge::{MergeMode, Merged};
pub use record::{Record, Sealer, StoredKey, Unsealed};
pub use replay::Origin;
pub use search::{Hit, Limit, Order, Scoring};
pub use segment::BLOCK_SIZE;
pub use store::{Id, Label, Store, StoreError};
pub use writer::{Change, Row, Writer};
