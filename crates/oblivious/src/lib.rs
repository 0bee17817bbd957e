//! The `oblivious` profile of a vault, whose server cannot tell one operation from another.
//!
//! Documents lie in a Path ORAM. The search index and the position map are never stored: the
//! worker builds them by reading the whole tree, and keeps them among its [`Residents`]. So a
//! search reads nothing, and every request is one access to the tree, real or not. The server's
//! side is behind [`Store`]; this crate does no I/O. `docs/oblivious.md` gives the format and what
//! the server sees.

mod catalog;
mod geometry;
mod memory;
mod node;
mod plan;
mod resident;
mod residents;
mod stash;
#[cfg(test)]
mod tests;
mod tree;
mod vault;

pub use node::{Position, Store};
pub use residents::Residents;
pub use vault::{Vault, create};

type Result<T> = std::result::Result<T, bsse_wire::Failure>;
