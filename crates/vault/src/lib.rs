//! Vaults: JSON documents that an untrusted server stores, with every answer verified.
//!
//! A vault is one sealed [`Head`], which names all else that it has. The server's side is behind
//! [`Store`]; this crate does no I/O. What the profiles share is here: the [`Definition`], the
//! [`Request`]s and the [`Reply`]s. So is the [`Standard`] profile, whose formats are in
//! `docs/vault-format.md`.

mod definition;
mod document;
mod head;
mod reply;
mod request;
mod standard;
mod store;

use bsse_wire::{Code, Failure};

pub use definition::Definition;
pub use document::{Document, MAX_DOCUMENT, MAX_ID};
pub use head::Head;
pub use reply::{Answer, Checked, Hit, Reply};
pub use request::{Find, MAX_SAMPLES, MAX_TOP, Request};
pub use standard::Standard;
pub use store::{Store, Values};

/// The error for a vault that is not as it was written.
pub fn damaged(fault: &str) -> Failure {
    Failure::corrupt(format!("the vault is damaged: {fault}"))
        .hint("Restore the database from a backup. See \"Restoring\" in docs/vaults.md.")
}

fn invalid(message: impl Into<String>) -> Failure {
    Failure::new(Code::INVALID_PARAMETER_VALUE, message)
}

fn past_limit(message: String) -> Failure {
    Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
}
