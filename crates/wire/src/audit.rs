//! The parts of messages that concern checkpoints of tables, and verifying them.
#![allow(missing_docs, reason = "a message is documented as a whole")]

use bsse_crypto::Zeroizing;
use serde::{Deserialize, Serialize};

use crate::{Bytes, Checkpoint, Failure, Id, IndexDefinition, IndexState, Row, value::damaged};

/// Starts the plaintext of a query that has checkpoints attached. It is no
/// [`QueryForm`](crate::value::QueryForm).
const ATTACHED: u8 = 0x80;

/// Starts the plaintext of a [`Challenge`], which is sealed as a query is.
const CHALLENGE: u8 = 0x81;

/// A checkpoint that a client keeps. It binds the index that it was made of, under any name, and
/// any index on the table of this name.
#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub table: String,
    pub checkpoint: Checkpoint,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    /// Name the manifest.
    Checkpoint,
    /// Also read all that is stored, and compare the index with the table.
    Verify,
}

/// What a sealed client asks for. The server never learns `nonce`, so a [`Response`] that has it
/// is the worker's, and answers this challenge.
#[derive(Serialize, Deserialize)]
pub struct Challenge {
    pub nonce: Id,
    pub task: Task,
    pub table: String,
    pub checkpoint: Option<Checkpoint>,
    pub kept: Vec<Kept>,
}

/// The plaintext of the `bsse_bytea` that answers a [`Challenge`].
#[derive(Serialize, Deserialize)]
pub struct Response {
    pub nonce: Id,
    pub verdict: Verdict,
}

#[derive(Serialize, Deserialize)]
pub struct AuditRequest {
    pub task: Task,
    /// With its schema, as SQL quotes them.
    pub table: String,
    /// `None` if the table has no search index.
    pub index: Option<(IndexDefinition, IndexState)>,
    pub checkpoint: Option<Checkpoint>,
    /// A sealed [`Challenge`], whose table and checkpoint then count instead.
    pub challenge: Option<Bytes>,
    /// The encrypted columns that are not in the index.
    pub other_columns: Vec<String>,
    /// Whether keys stand for integers, or are text.
    pub integer_keys: bool,
}

/// What one row holds of the session's keyring.
#[derive(Serialize, Deserialize)]
pub struct StoredRow {
    /// `None` if the row does not belong in the keyring's part of the index.
    pub indexed: Option<Row>,
    /// One for each of [`AuditRequest::other_columns`].
    pub others: Vec<Option<Bytes>>,
}

/// What the worker found.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verdict {
    pub has_search_index: bool,
    /// Names the manifest, if there is one.
    pub checkpoint: Option<Checkpoint>,
    pub rows: u64,
    pub values: u64,
    pub segments: u64,
    pub blocks: u64,
    /// The batches that the checkpoint does not cover.
    pub pending: u64,
    /// What is damaged. They name keys, columns and segments, which the server knows.
    #[doc(hidden)]
    pub findings: Vec<String>,
}

impl Kept {
    /// The plaintext of `query` with checkpoints for the worker to hold its index to.
    pub fn attach(kept: &[Self], query: &[u8]) -> Zeroizing<Vec<u8>> {
        let head = if kept.is_empty() { Vec::new() } else { encode(&(ATTACHED, kept)) };
        Zeroizing::new([&head, query].concat())
    }

    /// Undoes [`Kept::attach`].
    pub fn detach(plain: &[u8]) -> Result<(Vec<Self>, &[u8]), Failure> {
        match plain {
            [ATTACHED, rest @ ..] => postcard::take_from_bytes(rest).map_err(|_| damaged()),
            _ => Ok((Vec::new(), plain)),
        }
    }
}

impl Challenge {
    pub fn encode(&self) -> Vec<u8> {
        encode(&(CHALLENGE, self))
    }

    pub fn decode(plain: &[u8]) -> Option<Self> {
        postcard::from_bytes(plain.strip_prefix(&[CHALLENGE])?).ok()
    }
}

impl Response {
    pub fn encode(&self) -> Vec<u8> {
        encode(self)
    }

    pub fn decode(plain: &[u8]) -> Option<Self> {
        postcard::from_bytes(plain).ok()
    }
}

#[doc(hidden)]
impl Verdict {
    /// The columns of `bsse_verify`.
    pub const COUNTS: [&str; 5] = ["row_count", "value_count", "segments", "blocks", "pending"];

    /// In the order of [`Verdict::COUNTS`].
    pub fn counts(&self) -> [i64; 5] {
        [self.rows, self.values, self.segments, self.blocks, self.pending].map(u64::cast_signed)
    }

    /// XX001 if anything was found.
    pub fn sound(self, table: &str) -> Result<Self, Failure> {
        if self.findings.is_empty() {
            return Ok(self);
        }
        let message = format!("table {table} fails verification: {}", self.findings.join("; "));
        Err(Failure::corrupt(message).hint(
            "Restore it from a backup. If you are sure of the table's rows, bsse_reindex() makes \
             the index agree with them.",
        ))
    }
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(message).expect("messages serialise")
}
