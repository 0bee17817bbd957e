//! The PostgreSQL side of bsse: types, functions and triggers that move ciphertext between tables
//! and the worker. It never holds an epoch key.
//!
//! The SQL declarations in `sql/` are written by hand, and nothing checks them against the
//! functions here: change both together. Errors unwind, as PostgreSQL's own do under pgrx, so few
//! functions return a `Result`.

mod aggregate;
mod column;
mod compare;
mod device;
mod epoch;
mod installed;
mod keyring;
#[allow(unsafe_code)]
mod pg;
mod relay;
mod search;
mod session;
mod value;
mod vault;
mod worker;

pgrx::pg_module_magic!();
