//! End-to-end tests, a module for each topic. `make e2e T=filter` runs them.

mod harness;
mod value_semantics;
