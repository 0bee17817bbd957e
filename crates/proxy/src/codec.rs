//! Between what a client writes and reads, and the ciphertext that the server gets and gives.

mod open;
mod seal;

use std::sync::Arc;

use bsse_client::Session;
use bsse_value::Settings;
use bsse_wire::{Code, Failure};

use crate::types::Types;

pub use open::Shape;

/// What sealing and opening depend on, as it stands for one connection.
#[derive(Default)]
pub struct Codec {
    /// With none, as on a direct connection, only ciphertext is read and printed.
    pub session: Option<Arc<Session>>,
    pub settings: Settings,
    pub types: Arc<Types>,
}

pub fn not_logged_in() -> Failure {
    Failure::new(Code::INVALID_AUTHORIZATION, "not logged in to a bsse keyring")
        .hint("Call bsse_login(), or start bsse proxy with --keyring and --member.")
}
