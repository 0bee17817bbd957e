//! The parts of messages that concern search indexes.
#![allow(missing_docs, reason = "a message is documented as a whole")]

use bsse_value::Kind;
use serde::{Deserialize, Serialize};

use crate::{Bytes, Checkpoint, Id};

/// A search index as the catalog describes it. All but the columns' names is bound into the
/// index's keys, so stored data opens only under the definition that it was written with.
#[derive(Clone, Serialize, Deserialize)]
pub struct IndexDefinition {
    pub id: Id,
    pub analyzer_version: u16,
    pub language: String,
    pub unaccent: bool,
    pub positions: bool,
    pub words: Vec<String>,
    pub filters: Vec<FilterColumn>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FilterColumn {
    pub name: String,
    pub kind: Kind,
    pub encrypted: bool,
}

/// What one snapshot sees of one keyring's part of an index.
#[derive(Serialize, Deserialize)]
pub struct IndexState {
    pub manifest: Option<Id>,
    pub pending: Vec<Id>,
    /// For a merge: no other batch will turn up, but under a manifest with one of these
    /// [tickets](ticket). `None` promises nothing.
    pub tickets: Option<Vec<u8>>,
}

/// The manifests when a batch was written: the newest, and the one in the writer's snapshot.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Origin {
    pub newest: Option<Id>,
    pub visible: Option<Id>,
}

/// What a transaction holds while it writes under a manifest. Manifests share a few, which bounds
/// the locks of a long transaction.
pub fn ticket(manifest: Option<Id>) -> u8 {
    manifest.map_or(0, |id| id[0])
}

/// A sealed manifest or pending batch.
#[derive(Serialize, Deserialize)]
pub struct IndexRecord {
    pub id: Id,
    pub sealed: Bytes,
}

#[derive(Serialize, Deserialize)]
pub struct WriteRequest {
    pub index: IndexDefinition,
    pub goal: WriteGoal,
    /// Of a batch.
    pub origin: Option<Origin>,
    /// The first changes, which for most statements are all.
    pub changes: Changes,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum WriteGoal {
    /// A pending batch. A merge is due after `merge_after` of them; 0 means never.
    Batch { merge_after: u32 },
    /// The manifest of a new index.
    Manifest,
}

#[derive(Serialize, Deserialize)]
pub struct Changes {
    pub changes: Vec<Change>,
    pub more: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Add(Row),
    Delete(Row),
}

/// What an index takes from a row, as stored: encrypted columns are still encrypted.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
pub struct Row {
    /// The primary key. The worker only compares these bytes and hands them back.
    pub key: Bytes,
    /// The word columns, then the filter columns.
    pub cells: Vec<Option<Bytes>>,
}

/// The rows that match a query.
#[derive(Serialize, Deserialize)]
pub struct Selection {
    pub index: IndexDefinition,
    pub state: IndexState,
    /// An encrypted query.
    pub query: Bytes,
    /// Row security applies, so the backend must [arrange](crate::Need::Arrange) the matches.
    pub restricted: bool,
    /// With its schema, as SQL quotes them. It picks among the checkpoints in the query.
    pub table: String,
    /// The state must descend from it.
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Serialize, Deserialize)]
pub struct SearchRequest {
    pub selection: Selection,
    pub top: Option<u32>,
    pub skip: u32,
    pub scoring: Scoring,
    /// Keys sort as their bytes do. If not, the backend must [arrange](crate::Need::Arrange) ties.
    pub bytewise_keys: bool,
    /// As in [`WriteGoal::Batch`].
    pub merge_after: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Scoring {
    Bm25,
    TfIdf,
}

#[derive(Serialize, Deserialize)]
pub struct Hit {
    pub key: Bytes,
    pub rank: Option<u32>,
    /// An encrypted `float8`.
    pub score: Option<Bytes>,
}

/// Asks for a snippet of the encrypted text `value`, with the matches of `query` marked.
#[derive(Serialize, Deserialize)]
pub struct HeadlineRequest {
    pub index: IndexDefinition,
    pub value: Bytes,
    pub query: Bytes,
    pub start: String,
    pub stop: String,
    pub max_words: u32,
    pub escape_html: bool,
}

/// The outcome of a merge, for the backend to apply in one transaction.
#[derive(Serialize, Deserialize)]
pub struct Merged {
    pub manifest: IndexRecord,
    /// Pending batches to delete.
    pub consumed: Vec<Id>,
    /// Segments to delete.
    pub dropped: Vec<Id>,
}
