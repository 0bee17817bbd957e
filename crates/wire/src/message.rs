//! What a backend and the worker say to each other.
#![allow(missing_docs, reason = "a message is documented as a whole")]

use bsse_crypto::{Key, Zeroizing};
use serde::{Deserialize, Serialize};

use crate::{
    Bytes, ColumnChange, ColumnId, EpochId, Failure, Id, Token,
    audit::{AuditRequest, StoredRow, Verdict},
    channel::Outbound,
    compare::*,
    device::{DeviceOperation, DeviceReply},
    member::*,
    search::*,
    vault::{VaultNeed, VaultShape},
};

/// Opens an exchange.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Answered by [`Reply::Worker`].
    Describe,
    /// Answered by [`Reply::Created`].
    CreateKeyring(Credentials),
    /// Answered by [`Reply::Token`]. `record` is `None` if there is no keyring of that name.
    Login { credentials: Credentials, record: Option<Bytes>, role: String, idle_seconds: u32 },
    /// Answered by [`Reply::Record`].
    Recover { recovery_key: Secret, owner: Credentials, record: Option<Bytes> },
    /// Answered by [`Reply::Done`].
    Logout { token: Token, role: String },
    /// Does `operation` in a session: the one presented, or else the last one that this connection
    /// presented. A backend presents anew in each transaction.
    InSession { presented: Option<Presentation>, operation: Operation },
    /// Merges with the merge-only token that a [`Reply`] handed out. Answered by [`Reply::Merged`].
    BackgroundMerge { token: Token, record: Bytes, index: IndexDefinition, state: IndexState },
    /// A sealed client's message, and the record of the keyring that it is addressed to. Answered
    /// by [`Reply::Relayed`].
    Relay { message: Outbound, record: Option<Bytes>, role: String, idle_seconds: u32 },
}

/// A member of a keyring, and their password.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub keyring: String,
    pub member: String,
    pub password: Secret,
}

/// A token, who holds it, and its keyring's record as the transaction finds it.
#[derive(Serialize, Deserialize)]
pub struct Presentation {
    pub token: Token,
    pub role: String,
    pub record: Bytes,
}

#[derive(Serialize, Deserialize)]
pub enum Operation {
    /// Answered by [`Reply::Session`].
    Describe,
    /// Answered by [`Reply::Members`].
    Members,
    /// Fails in a reader's session. Answered by [`Reply::Done`].
    RequireWriter,
    /// Answered by [`Reply::Amended`].
    Amend(Amendment),
    /// Ends all the keyring's sessions, before its record is deleted. Answered by [`Reply::Done`].
    DropKeyring,
    /// Decrypts a value. Answered by [`Reply::Plaintext`].
    Open(Bytes),
    /// Answered by [`Reply::Holds`].
    Compare(Test, Pair),
    /// Answered by [`Reply::Order`].
    Order(Pair),
    /// Hashes a value for a join or a grouping. Answered by [`Reply::Hash`].
    Hash(Bytes),
    /// [`Operation::Compare`] or [`Operation::Hash`], for each value. Answered by [`Reply::Answers`].
    AskEach(Question, Vec<Bytes>),
    /// Answered by [`Reply::Folded`].
    Fold(Fold),
    /// Changes what the keyring says of a column. Answered by [`Reply::Record`].
    ChangeColumn {
        column: ColumnId,
        change: ColumnChange,
    },
    /// Puts values under their columns' keys. Answered by [`Reply::Resealed`].
    Reseal(Vec<(ColumnId, Bytes)>),
    /// Puts values under the newest epoch. Answered by [`Reply::Renewed`].
    Renew(Vec<Bytes>),
    /// Answered by [`Reply::Epochs`].
    Epochs,
    /// Answered by [`Reply::Tag`].
    Tag {
        column: ColumnId,
        probe: Bytes,
    },
    Device(DeviceOperation),
    /// Seals a value again, for a sealed session's client to open. Answered by [`Reply::Value`].
    Print(Bytes),
    /// [`Operation::Print`], for at most [`MAX_BATCH`] values. Answered by [`Reply::Printed`].
    PrintEach(Vec<Bytes>),
    /// Answered by [`Reply::Record`].
    CreateVault {
        name: String,
        shape: VaultShape,
    },
    /// Answered by [`Reply::Record`].
    DropVault {
        name: String,
    },
    /// A direct session's request to a vault: an encrypted `jsonb`. Answered by [`Reply::Value`].
    AskVault {
        name: String,
        request: Bytes,
    },
    /// A sealed client's [call](crate::vault::Call). Answered by [`Reply::Value`], with the sealed
    /// [outcome](crate::vault::Outcome).
    CallVault {
        name: String,
        message: Bytes,
    },
    /// Answered by [`Reply::Written`].
    Write(WriteRequest),
    /// Answered by [`Reply::Hits`].
    Search(SearchRequest),
    /// Answered by [`Reply::Value`].
    Count(Selection),
    /// Answered by [`Reply::Value`].
    Headline(HeadlineRequest),
    /// Folds pending batches as a background merge does. Answered by [`Reply::Merged`].
    Settle {
        index: IndexDefinition,
        state: IndexState,
    },
    /// Answered by [`Reply::Verdict`], or by [`Reply::Value`] if it has a challenge.
    Audit(AuditRequest),
    /// Merges all into one segment. Answered by [`Reply::Merged`].
    Merge {
        index: IndexDefinition,
        state: IndexState,
    },
}

/// What the worker sends.
#[derive(Serialize, Deserialize)]
pub enum Message {
    /// The exchange goes on when the backend has sent its [`Answer`].
    Need(Need),
    /// The exchange is over.
    End(Result<Reply, Failure>),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Done,
    Worker {
        version: String,
        attestation: String,
        analyzer_version: u16,
    },
    Created {
        id: Id,
        record: Bytes,
        recovery_key: Secret,
    },
    Token(Token),
    /// What to hand a sealed client, once the keyring's new `record` is stored.
    Relayed {
        message: Bytes,
        record: Option<(Id, Bytes)>,
    },
    Session(SessionInfo),
    Members(Vec<MemberInfo>),
    /// The keyring's next record, and its recovery key if that is new.
    Amended {
        record: Bytes,
        recovery_key: Option<Secret>,
    },
    /// `key` opens the other values whose headers have this one's `key_name`.
    Plaintext {
        plain: Secret,
        key: Option<Secret>,
    },
    Holds(bool),
    /// Negative if the left value is the lesser, and zero if they are equal.
    Order(i8),
    Hash(u32),
    /// In the order asked for; `None` where asking of that value alone would fail.
    Answers(Vec<Option<u32>>),
    /// As for [`Reply::Answers`].
    Printed(Vec<Option<Bytes>>),
    /// `result` is an encrypted value.
    Folded {
        partial: Bytes,
        result: Option<Bytes>,
    },
    /// The keyring's next record.
    Record(Bytes),
    /// In the order asked for; `None` for a value that is to stay as it is.
    Resealed(Vec<Option<Bytes>>),
    /// In the order asked for.
    Renewed(Vec<Bytes>),
    /// Oldest first.
    Epochs(Vec<EpochId>),
    /// `None` if the worker will not tell, so that any value may equal the probe.
    Tag(Option<Bytes>),
    Device(DeviceReply),
    /// An encrypted value.
    Value(Bytes),
    /// `merge` asks the backend to start a background merge with that token.
    Written {
        record: IndexRecord,
        merge: Option<Token>,
    },
    Verdict(Verdict),
    /// `merge` as in [`Reply::Written`].
    Hits {
        hits: Hits,
        merge: Option<Token>,
    },
    /// `None` if there was nothing to merge.
    Merged(Option<Merged>),
}

/// Who a session is, and what its client seals input with.
#[derive(Serialize, Deserialize)]
pub struct SessionInfo {
    pub keyring: String,
    pub member: String,
    pub epoch: EpochId,
    pub salt: Id,
    /// A sealed session's key goes to its client alone, never to a backend.
    pub key: Option<Secret>,
    /// That key as a [grant](crate::grant), if the epoch began after a sealed session's login.
    pub grant: Option<Bytes>,
    /// For a direct session's backend, which opens values and so can hash them itself.
    pub hash_key: Option<Secret>,
    /// SHA-256 of the keyring's record. All the above holds for as long as that stays the same.
    pub record_digest: [u8; 32],
}

/// What the worker wants from the backend before it can go on.
#[derive(Serialize, Deserialize)]
pub enum Need {
    /// Answered by [`Answer::Values`], with one value.
    Manifest(Id),
    /// Answered by [`Answer::Values`], for at least the first.
    Batches(Vec<Id>),
    /// Answered by [`Answer::Values`], for all these labels.
    Blocks(Vec<Id>),
    /// Stores labelled blocks. Answered by [`Answer::Stored`].
    Store { segment: Id, blocks: Vec<(Id, Bytes)> },
    /// Something of a vault.
    Vault(VaultNeed),
    /// The nodes of these entries of an index's history. Answered by [`Answer::Values`].
    IndexHistory(Vec<u64>),
    /// Adds to that history. Answered by [`Answer::Stored`].
    IndexEntry { number: u64, nodes: Bytes },
    /// The next rows of a table that is being verified. Answered by [`Answer::StoredRows`].
    StoredRows,
    /// More of a [`WriteRequest`]. Answered by [`Answer::Changes`].
    Changes,
    /// Asks which of these row keys the caller may see, and in what order the primary key puts
    /// them. Answered by [`Answer::Arranged`].
    Arrange(Vec<Bytes>),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// In the order asked for; `None` where nothing is stored.
    Values(Vec<Option<Bytes>>),
    Stored,
    Changes(Changes),
    /// None at the end of the table, after which it starts again.
    StoredRows(Vec<StoredRow>),
    /// Positions in the list of keys.
    Arranged(Vec<u32>),
}

/// Bytes that are wiped when dropped and never print.
#[derive(Clone)]
pub struct Secret(pub Zeroizing<Vec<u8>>);

impl Secret {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(Zeroizing::new(bytes.into()))
    }

    /// `None` unless there are as many bytes as a key has.
    #[doc(hidden)]
    pub fn to_key(&self) -> Option<Key> {
        Key::from_slice(&self.0)
    }
}

#[doc(hidden)]
impl From<&Key> for Secret {
    fn from(key: &Key) -> Self {
        Self::new(key.expose())
    }
}

impl Serialize for Secret {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Bytes::deserialize(deserializer).map(|bytes| Self::new(bytes.into_vec()))
    }
}
