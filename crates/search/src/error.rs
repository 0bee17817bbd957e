//! How a request fails.

use bsse_wire::{Code, Failure};

use crate::StoreError;

/// Why the engine gave no answer. No message holds a word, key or value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The store failed, and knows why.
    #[error("the index's storage cannot be reached")]
    Store,
    /// Stored data is missing, forged or inconsistent.
    #[error("the search index is damaged: {0}")]
    Corrupt(&'static str),
    /// The request is past the limit that the message names.
    #[error("{0}")]
    Limit(String),
    /// A newer release wrote the index, in this format.
    #[error("the search index has format {0}, which needs a newer release of bsse")]
    Version(u8),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Bytes that passed authentication and still make no sense.
pub(crate) const MALFORMED: Error = Error::Corrupt("stored data is malformed");

impl Error {
    /// Words it for the user. The caller knows the `cause` of its store's last failure, and the way
    /// forward if the index is `damaged`, which is given the fault.
    pub fn into_failure(
        self,
        cause: Option<Failure>,
        damaged: impl FnOnce(&'static str) -> Failure,
    ) -> Failure {
        match self {
            Self::Store => cause.unwrap_or_else(Failure::unexpected_message),
            Self::Corrupt(fault) => damaged(fault),
            Self::Limit(message) => Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message),
            Self::Version(_) => Failure::new(Code::FEATURE_NOT_SUPPORTED, self.to_string())
                .hint("Upgrade bsse-worker."),
        }
    }
}

impl From<StoreError> for Error {
    fn from(_: StoreError) -> Self {
        Self::Store
    }
}
