//! Every label under which a key is derived. They are part of the stored format.

/// What a derived key is for. Keys of different purposes are independent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// A public name for a key.
    Fingerprint,
    /// Wraps a key to a public key; from an ECDH secret.
    KeyWrap,
    /// Seals an enclave's copy of the worker's key; from the SGX sealing key.
    KeyCache,
    /// Seals a keyring's roster; from the worker's key.
    Roster,
    /// Wraps a member's private key; from the worker's key and the stretched password.
    MemberKey,
    /// Seals a keyring's older keys; from its newest epoch.
    KeyringSecrets,
    /// Seals one session's input; from an epoch.
    SessionValues,
    /// Hashes values for one session's joins and groupings; from the keyring's root.
    ValueHashes,
    /// Seals one session's unfinished `min` and `max`; from the keyring's root.
    PartialExtremes,
    /// Seals one session's unfinished `sum` and `avg`; from the keyring's root.
    PartialSums,
    /// Seals one column's values; from an epoch.
    ColumnValues,
    /// Makes one column's blind tags; from the keyring's root.
    ColumnTags,
    /// Seals one device key's readings; from the keyring's root.
    DeviceValues,
    /// Makes one device key's trapdoors; from the keyring's root.
    DeviceWords,
    /// The secret of a keyring's part of one search index; from the keyring's root.
    Index,
    /// Seals manifests and pending batches; from an epoch.
    IndexRecords,
    /// Hashes words into the order that an index's segments share; from the index's secret.
    WordOrder,
    /// Makes the labels of a segment's blocks; from the segment's key.
    BlockLabels,
    /// Seals a segment's blocks; from the segment's key.
    BlockValues,
    /// The secret of one vault; from the keyring's root.
    Vault,
    /// Seals a vault's head; from an epoch.
    VaultRecords,
    /// Hashes the ids of a vault's documents; from the vault's secret.
    VaultIds,
    /// Seals one direction of a session's calls to vaults; from the channel's key for it.
    VaultMessages,
    /// The private half of the pair that clients pin; from the worker's key.
    WorkerIdentity,
    /// Seals what a client sends over a channel; from the handshake's ECDH secrets.
    ChannelCalls,
    /// Seals what the worker sends over a channel; from the same.
    ChannelReplies,
    /// Seals a session's keys of later epochs for its client; from the channel's key for replies.
    ChannelGrants,
}

impl Purpose {
    /// The label holds no NUL, so one can end it in HKDF's `info`.
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Fingerprint => "bsse/1/fingerprint",
            Self::KeyWrap => "bsse/1/key-wrap",
            Self::KeyCache => "bsse/1/key-cache",
            Self::Roster => "bsse/1/roster",
            Self::MemberKey => "bsse/1/member-key",
            Self::KeyringSecrets => "bsse/1/keyring-secrets",
            Self::SessionValues => "bsse/1/session-values",
            Self::ValueHashes => "bsse/1/value-hashes",
            Self::PartialExtremes => "bsse/1/partial-extremes",
            Self::PartialSums => "bsse/1/partial-sums",
            Self::ColumnValues => "bsse/1/column-values",
            Self::ColumnTags => "bsse/1/column-tags",
            Self::DeviceValues => "bsse/1/device-values",
            Self::DeviceWords => "bsse/1/device-words",
            Self::Index => "bsse/1/index",
            Self::IndexRecords => "bsse/1/index-records",
            Self::WordOrder => "bsse/1/word-order",
            Self::BlockLabels => "bsse/1/block-labels",
            Self::BlockValues => "bsse/1/block-values",
            Self::Vault => "bsse/1/vault",
            Self::VaultRecords => "bsse/1/vault-records",
            Self::VaultIds => "bsse/1/vault-ids",
            Self::VaultMessages => "bsse/1/vault-messages",
            Self::WorkerIdentity => "bsse/1/worker-identity",
            Self::ChannelCalls => "bsse/1/channel-calls",
            Self::ChannelReplies => "bsse/1/channel-replies",
            Self::ChannelGrants => "bsse/1/channel-grants",
        }
    }
}
