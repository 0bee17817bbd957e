//! The engine against the oracle, against a damaged store, and as the server sees it.

mod answers;
mod audit;
mod corpus;
mod damage;
mod format;
mod harness;
mod mail;
mod privacy;
mod traffic;
