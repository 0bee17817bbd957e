//! Errors as the user will see them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A SQLSTATE.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code(pub [u8; 5]);

#[allow(missing_docs, reason = "each is named as PostgreSQL names it")]
impl Code {
    pub const UNABLE_TO_CONNECT: Self = Self(*b"08001");
    pub const CONNECTION_FAILURE: Self = Self(*b"08006");
    pub const PROTOCOL_VIOLATION: Self = Self(*b"08P01");
    pub const FEATURE_NOT_SUPPORTED: Self = Self(*b"0A000");
    pub const NULL_VALUE_NOT_ALLOWED: Self = Self(*b"22004");
    pub const INVALID_PARAMETER_VALUE: Self = Self(*b"22023");
    pub const LENGTH_MISMATCH: Self = Self(*b"22026");
    pub const INVALID_TEXT_REPRESENTATION: Self = Self(*b"22P02");
    pub const INVALID_AUTHORIZATION: Self = Self(*b"28000");
    pub const INVALID_PASSWORD: Self = Self(*b"28P01");
    pub const SERIALIZATION_FAILURE: Self = Self(*b"40001");
    pub const INSUFFICIENT_PRIVILEGE: Self = Self(*b"42501");
    pub const SYNTAX_ERROR: Self = Self(*b"42601");
    pub const UNDEFINED_COLUMN: Self = Self(*b"42703");
    pub const UNDEFINED_OBJECT: Self = Self(*b"42704");
    pub const DUPLICATE_OBJECT: Self = Self(*b"42710");
    pub const DATATYPE_MISMATCH: Self = Self(*b"42804");
    pub const UNDEFINED_TABLE: Self = Self(*b"42P01");
    pub const AMBIGUOUS_PARAMETER: Self = Self(*b"42P08");
    pub const OUT_OF_MEMORY: Self = Self(*b"53200");
    pub const TOO_MANY_CONNECTIONS: Self = Self(*b"53300");
    pub const PROGRAM_LIMIT_EXCEEDED: Self = Self(*b"54000");
    pub const NOT_IN_PREREQUISITE_STATE: Self = Self(*b"55000");
    pub const LOCK_NOT_AVAILABLE: Self = Self(*b"55P03");
    pub const CANNOT_CONNECT_NOW: Self = Self(*b"57P03");
    pub const CONFIG_FILE_ERROR: Self = Self(*b"F0000");
    pub const DATA_CORRUPTED: Self = Self(*b"XX001");
}

impl Code {
    /// The code with these five characters; `XX000` for anything else.
    pub fn new(sqlstate: &str) -> Self {
        Self(sqlstate.as_bytes().try_into().unwrap_or(*b"XX000"))
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.escape_ascii())
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why something was refused. It reaches the server's log, so it never holds a password, a value
/// or a query.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Failure {
    /// The SQLSTATE.
    pub code: Code,
    /// The cause.
    pub message: String,
    /// The way forward.
    pub hint: Option<String>,
}

impl Failure {
    /// A failure with no hint yet.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None }
    }

    /// Adds the way forward.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

#[doc(hidden)]
impl Failure {
    /// One that was worded elsewhere.
    pub fn reported(sqlstate: &str, message: String, hint: Option<String>) -> Self {
        Self { code: Code::new(sqlstate), message, hint }
    }

    /// Stored data is not what was stored.
    pub fn corrupt(message: impl Into<String>) -> Self {
        Self::new(Code::DATA_CORRUPTED, message)
    }

    /// The token names no live session of this role.
    pub fn session_ended() -> Self {
        Self::new(Code::INVALID_AUTHORIZATION, "the bsse session has ended, or is another role's")
            .hint("Log in again with bsse_login().")
    }

    /// A value of one keyring was to be read under another.
    pub fn other_keyring() -> Self {
        Self::new(Code::INSUFFICIENT_PRIVILEGE, "the value belongs to another keyring")
            .hint("Log in to that keyring, or leave such rows out with bsse_readable().")
    }

    /// The other side sent a message that has no place in the exchange.
    pub fn unexpected_message() -> Self {
        Self::new(Code::PROTOCOL_VIOLATION, "unexpected message between bsse and its worker")
            .hint("Install the same release of the extension and of bsse-worker.")
    }
}

impl From<bsse_value::Error> for Failure {
    fn from(error: bsse_value::Error) -> Self {
        Self::new(Code::new(error.sqlstate()), error.to_string())
    }
}
