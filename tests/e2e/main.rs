//! End-to-end tests, a module for each topic. `make e2e T=filter` runs them.

mod harness;
mod languages;
mod merger;
mod replication;
mod value_semantics;
