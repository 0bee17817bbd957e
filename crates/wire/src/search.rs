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

/// The rows that a search returns, in order.
#[derive(Default, Serialize, Deserialize)]
pub struct Hits {
    pub keys: RowKeys,
    /// Whether the order is a ranking, and not just that of the keys.
    pub is_ranked: bool,
    /// An encrypted `float8` for each key, or none at all.
    pub scores: Vec<Bytes>,
}

/// Primary keys, end to end, so that many cost no more allocations than one.
#[derive(Default, Serialize, Deserialize)]
pub struct RowKeys {
    bytes: Bytes,
    lengths: Vec<u32>,
}

impl RowKeys {
    /// A key is part of a message, so its length fits.
    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.lengths.push(key.len() as u32);
    }

    /// `None` unless the lengths add up.
    pub fn split(&self) -> Option<Vec<&[u8]>> {
        let (mut keys, mut rest) = (Vec::with_capacity(self.lengths.len()), &self.bytes[..]);
        for &length in &self.lengths {
            keys.push(rest.split_off(..length as usize)?);
        }
        rest.is_empty().then_some(keys)
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_come_apart_as_they_went_in_or_not_at_all() {
        let (given, mut keys) = ([&b"elm"[..], b"", b"a"], RowKeys::default());
        given.iter().for_each(|key| keys.push(key));
        assert_eq!(keys.split(), Some(given.to_vec()));
        for wrong in [0, 2, u32::MAX] {
            keys.lengths[2] = wrong;
            assert_eq!(keys.split(), None);
        }
    }
}
