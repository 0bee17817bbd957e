//! A keyring's members, and the changes that they can make to it.
#![allow(missing_docs, reason = "a message is documented as a whole")]

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Bytes, Code, Failure, Secret};

/// What a member may do. Each includes those before it. The order is part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Access {
    /// Reads, compares and searches.
    Reader,
    /// Writes to indexes, and builds them.
    Writer,
    /// Decides on members, keys and policies.
    Owner,
}

/// A change to a keyring's members or keys. Each is named after its SQL function.
#[derive(Serialize, Deserialize)]
pub enum Amendment {
    AddMember { member: String, password: Secret, access: Access },
    RevokeMember { member: String },
    TrustCa { pem: String, access: Access },
    DistrustCa { pem: String },
    ChangePassword { old: Secret, new: Secret },
    RotateKeys,
}

/// A member with a password, or a trusted CA.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemberInfo {
    pub name: String,
    pub access: Access,
    pub is_ca: bool,
}

/// What the holder of a certificate logs in with.
#[derive(Serialize, Deserialize)]
pub struct CertificateProof {
    /// In DER, the holder's own first.
    pub chain: Vec<Bytes>,
    /// Of [`Keys::challenge`](crate::channel::Keys::challenge).
    pub signature: Bytes,
}

impl Access {
    /// As SQL spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Reader => "reader",
            Self::Writer => "writer",
            Self::Owner => "owner",
        }
    }
}

impl FromStr for Access {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let mut all = [Self::Reader, Self::Writer, Self::Owner].into_iter();
        all.find(|access| access.name() == text).ok_or_else(|| {
            Failure::new(Code::INVALID_PARAMETER_VALUE, "access must be owner, writer or reader")
        })
    }
}

impl MemberInfo {
    #[doc(hidden)]
    pub fn new(name: String, access: Access, is_ca: bool) -> Self {
        Self { name, access, is_ca }
    }

    /// What they log in with, as `bsse_members` says it.
    pub fn login(&self) -> &'static str {
        if self.is_ca { "certificate" } else { "password" }
    }
}
