//! End-to-end tests, a module for each topic. `make e2e T=filter` runs them.

mod at_rest;
mod bad_input;
mod blind;
mod columns;
mod commands;
mod devices;
mod doctor;
mod drift;
mod forward_privacy;
mod harness;
mod import;
mod languages;
mod members;
mod merger;
mod migrate;
mod oblivious;
mod oracle;
mod proxy;
mod replication;
mod rewriting;
mod rotation;
mod sandbox;
mod sealed;
mod tenants;
mod value_semantics;
mod verify;
