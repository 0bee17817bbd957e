//! The parts of messages that concern vaults, and a sealed client's requests to them.
#![allow(missing_docs, reason = "a message is documented as a whole")]

mod sealed;

use bsse_crypto::size_class;
use serde::{Deserialize, Serialize};

pub use self::sealed::{Call, Keys, Outcome, Question};
use crate::{Bytes, Code, Failure, Id};

/// The arguments of `bsse_create_vault`, but for the name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VaultShape {
    /// The fields whose words can be searched for.
    pub words: Vec<String>,
    /// The fields to filter and sort by, each as `name` or `name:type`.
    pub filters: Vec<String>,
    /// The stemmer's name, or `simple`.
    pub language: String,
    pub unaccent: bool,
    #[doc(hidden)]
    pub profile: Profile,
}

/// How much a vault hides, and so how it is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Profile {
    Standard,
    /// At most `capacity` documents of `document_size` bytes, and `top` hits in a reply.
    Oblivious {
        capacity: u32,
        document_size: u32,
        top: u32,
    },
}

/// What the worker wants of a vault's tables. All but the first concern the vault that it named.
#[derive(Serialize, Deserialize)]
pub enum VaultNeed {
    /// Answered by [`Answer::Values`](crate::Answer::Values), with one value. With `lock`, the
    /// backend first waits until no other transaction is changing the vault. With `alone`, it
    /// refuses unless the request is all that its transaction changes.
    Head { vault: Id, lock: bool, alone: bool },
    /// Answered by `Values`, for all these labels.
    Blocks(Vec<Id>),
    /// Answered by `Values`, for all these entries of the history.
    History(Vec<u64>),
    /// Adds blocks to a group. Answered by [`Answer::Stored`](crate::Answer::Stored).
    Write { group: Id, blocks: Vec<(Id, Bytes)> },
    /// Deletes these groups of blocks. Answered by `Stored`.
    Discard(Vec<Id>),
    /// An oblivious vault's rows at these positions. Answered by `Values`.
    Rows(Vec<u64>),
    /// Inserts or replaces such rows. Answered by `Stored`.
    SetRows(Vec<(u64, Bytes)>),
    /// Replaces the head, and adds an entry to the history. Answered by `Stored`.
    Advance { head: Bytes, number: u64, nodes: Bytes },
}

impl VaultShape {
    /// A standard vault, with the defaults of `bsse_create_vault` for all else.
    pub fn new(words: &[&str], filters: &[&str]) -> Self {
        let owned = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
        Self {
            words: owned(words),
            filters: owned(filters),
            language: "simple".into(),
            unaccent: false,
            profile: Profile::Standard,
        }
    }

    /// An oblivious vault instead, of at most `capacity` documents of `document_size` bytes, whose
    /// replies have at most `top` hits.
    pub fn oblivious(self, capacity: u32, document_size: u32, top: u32) -> Self {
        Self { profile: Profile::Oblivious { capacity, document_size, top }, ..self }
    }
}

impl Profile {
    /// From the arguments of `bsse_create_vault`: the profile's name, and then `capacity`,
    /// `document_size` and `top`, where they are given.
    pub fn new(name: &str, limits: [Option<i32>; 3]) -> Result<Self, Failure> {
        let invalid = |message| Failure::new(Code::INVALID_PARAMETER_VALUE, message);
        let positive = |limit: Option<i32>, default| match limit.unwrap_or(default) {
            limit @ 1.. => Ok(limit as u32),
            _ => Err(invalid("capacity, document_size and top must be positive")),
        };
        match (name, limits) {
            ("standard", [None, None, None]) => Ok(Self::Standard),
            ("standard", _) => {
                Err(invalid("only an oblivious vault has a capacity, a document_size or a top"))
            }
            ("oblivious", [capacity, document_size, top]) => Ok(Self::Oblivious {
                capacity: positive(capacity, 10_000)?,
                document_size: positive(document_size, 4096)?,
                top: positive(top, 100)?,
            }),
            _ => Err(invalid("a vault's profile is 'standard' or 'oblivious'")),
        }
    }

    /// The name that [`Profile::new`] takes.
    pub fn name(self) -> &'static str {
        if self == Self::Standard { "standard" } else { "oblivious" }
    }

    /// The size to which a client pads a request of `len` bytes that puts this many `documents`.
    pub fn request_size(self, len: usize, documents: usize) -> usize {
        match self {
            Self::Standard => coarse_size(len),
            Self::Oblivious { document_size, .. } => {
                let each = document_size as usize + 16;
                let usual = 4096 + documents.max(1).saturating_mul(each);
                // A request past that is also past a limit, and fails.
                if len <= usual { usual } else { coarse_size(len) }
            }
        }
    }
}

/// The classes of a standard vault's requests and documents: powers of two from 4 to 64 kB, where
/// most of them fall, and finer ones above, where padding is dear.
pub fn coarse_size(len: usize) -> usize {
    if len <= 64 << 10 { len.max(4096).next_power_of_two() } else { size_class(len) }
}
