//! Search indexes: their tables, the triggers that feed them, and the functions that read them.

mod batch;
mod catalog;
pub mod epochs;
mod feed;
mod key;
mod manage;
pub mod merger;
mod owners;
mod query;
mod storage;
pub mod trigger;
