//! Search indexes: their tables, the triggers that feed them, and the functions that read them.

mod audit;
mod batch;
mod catalog;
pub mod epochs;
mod feed;
mod key;
mod manage;
pub mod merger;
mod origin;
mod owners;
mod query;
mod shards;
mod storage;
pub mod trigger;
