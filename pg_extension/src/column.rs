//! Protected columns: blind indexes, policies, and the DDL that is refused on encrypted columns.

mod checksum;
mod index;
pub mod migrate;
pub mod refusal;
mod seal;
