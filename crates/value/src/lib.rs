//! What PostgreSQL values mean, outside PostgreSQL.
//!
//! The worker and the proxy handle plaintext where they cannot call the server, yet must order,
//! read and print it as the server would. The *plaintext* of a value is the binary send format
//! of its type, with text in UTF-8, and a [`Kind`] says which type that is.

mod calendar;
mod error;
mod filter;
mod inet;
mod interval;
mod jsonb;
mod kind;
mod numeric;
mod sort_key;
mod text;
mod value;

pub use error::Error;
pub use filter::Span;
pub use kind::Kind;
