//! The versioned messages and value formats of bsse.
//!
//! A backend sends the worker a [`Request`]. The worker, which has no store of its own, may send
//! any number of [`Need`]s, each met by an [`Answer`], and ends the exchange with a [`Reply`] or a
//! [`Failure`]. Messages travel in [`frame`]s. What PostgreSQL stores in a column is a [`value`].
//!
//! A sealed client speaks to the worker through the server, over a [`channel`].

pub mod audit;
pub mod channel;
mod checkpoint;
mod column;
pub mod command;
mod compare;
pub mod device;
mod failure;
pub mod frame;
pub mod grant;
mod member;
mod message;
mod padded;
mod search;
mod token;
pub mod value;
pub mod vault;

pub use checkpoint::Checkpoint;
pub use column::{ColumnChange, ColumnEntry, ColumnId, Reveal};
pub use compare::*;
pub use failure::{Code, Failure};
pub use member::*;
pub use message::*;
pub use padded::encode_padded;
pub use search::*;
pub use serde_bytes::ByteBuf as Bytes;
pub use token::Token;

/// The name of a keyring, column, index, segment, batch or manifest. Ids are random, so neither a
/// rollback nor a restore gives one out twice.
pub type Id = [u8; 16];

/// The name of one of a keyring's key epochs.
pub type EpochId = [u8; 8];
