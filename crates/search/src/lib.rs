//! The encrypted search engine of bsse.

pub mod analysis;
pub mod query;
