//! What a sealed session does only on its client's word.
//!
//! The client seals a command and then makes the ordinary SQL call. When the backend asks the worker
//! to do that call's work, the worker finds the command and uses it up.

use bsse_value::Kind;
use serde::{Deserialize, Serialize};

use crate::{
    Access, HeadlineRequest, IndexDefinition, Reveal, device::DeviceChange, value::ColumnLabel,
    vault::VaultShape,
};

/// A client's leave for one SQL call.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Command {
    /// `bsse_create_search_index`. The keyring accepts indexes of this shape from now on.
    CreateSearchIndex(IndexShape),
    /// `bsse_reindex`.
    Reindex,
    /// `bsse_drop_keyring`.
    DropKeyring,
    /// `bsse_create_blind_index`.
    CreateBlindIndex {
        /// The column to index.
        column: ColumnLabel,
        /// As the call's `bits`.
        bits: u16,
        /// As the call's `is_unique`.
        unique: bool,
    },
    /// `bsse_drop_blind_index`.
    DropBlindIndex {
        /// The indexed column.
        column: ColumnLabel,
    },
    /// `bsse_allow`.
    Allow {
        /// The column whose policy changes.
        column: ColumnLabel,
        /// Its new policy.
        reveal: Reveal,
    },
    /// `bsse_allow_device_comparisons`, `bsse_withdraw_device_key` or `bsse_drop_device_key`.
    #[doc(hidden)]
    ChangeDeviceKey {
        /// The key's name.
        name: String,
        /// Which of the three.
        change: DeviceChange,
    },
    /// `bsse_create_vault`.
    CreateVault {
        /// The vault's name.
        name: String,
        /// The other arguments.
        shape: VaultShape,
    },
    /// `bsse_drop_vault`.
    DropVault {
        /// The vault's name.
        name: String,
    },
    /// `bsse_headline` with these options, any number of times. The defaults need no command.
    Headline(HeadlineOptions),
}

/// All of a search index's definition that decides what a query is compared with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IndexShape {
    /// The names of the word columns.
    pub words: Vec<String>,
    /// The names of the filter columns, each with its kind if it is encrypted.
    pub filters: Vec<(String, Option<Kind>)>,
    /// The stemmer's name, or `simple`.
    pub language: String,
    /// Whether accents are dropped.
    pub unaccent: bool,
    /// Whether phrases can be searched for.
    pub positions: bool,
}

/// The arguments of `bsse_headline` that shape its result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeadlineOptions {
    /// Goes before each match.
    pub start: String,
    /// Goes after each match.
    pub stop: String,
    /// The snippet's length.
    pub max_words: u32,
    /// Whether the text is escaped for HTML.
    pub escape_html: bool,
}

#[doc(hidden)]
impl Command {
    /// The least that a member must be to give it. Only this crate can match without a default, so
    /// the rule is here, where a new command does not compile until it has one.
    pub fn access(&self) -> Access {
        match self {
            Self::Headline(_) => Access::Reader,
            Self::CreateSearchIndex(_) | Self::Reindex => Access::Writer,
            Self::CreateVault { .. } | Self::DropVault { .. } => Access::Writer,
            Self::CreateBlindIndex { .. } | Self::DropBlindIndex { .. } => Access::Writer,
            Self::ChangeDeviceKey { .. } | Self::Allow { .. } | Self::DropKeyring => Access::Owner,
        }
    }

    /// Whether the worker may change the keyring's record as it accepts this.
    pub fn amends(&self) -> bool {
        match self {
            Self::ChangeDeviceKey { change, .. } => *change != DeviceChange::AllowComparisons,
            _ => matches!(self, Self::CreateSearchIndex(_) | Self::Allow { .. }),
        }
    }
}

impl IndexShape {
    /// With the defaults of `bsse_create_search_index` for all else.
    pub fn new(words: &[&str], filters: &[(&str, Option<Kind>)]) -> Self {
        Self {
            words: words.iter().map(|&name| name.into()).collect(),
            filters: filters.iter().map(|&(name, kind)| (name.into(), kind)).collect(),
            language: "simple".into(),
            unaccent: false,
            positions: true,
        }
    }
}

#[doc(hidden)]
impl From<&IndexDefinition> for IndexShape {
    fn from(definition: &IndexDefinition) -> Self {
        let filters = definition.filters.iter();
        Self {
            words: definition.words.clone(),
            filters: filters.map(|f| (f.name.clone(), f.encrypted.then_some(f.kind))).collect(),
            language: definition.language.clone(),
            unaccent: definition.unaccent,
            positions: definition.positions,
        }
    }
}

#[doc(hidden)]
impl From<&HeadlineRequest> for HeadlineOptions {
    fn from(request: &HeadlineRequest) -> Self {
        let HeadlineRequest { max_words, escape_html, .. } = *request;
        Self { start: request.start.clone(), stop: request.stop.clone(), max_words, escape_html }
    }
}

impl Default for HeadlineOptions {
    fn default() -> Self {
        Self { start: "<b>".into(), stop: "</b>".into(), max_words: 35, escape_html: true }
    }
}
