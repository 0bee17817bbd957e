//! What `bsse.session` holds.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Failure, Id};

/// Names a session. It holds no key: the worker keeps those, and forgets them when the session
/// ends.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// Tells a backend whose record to present.
    pub keyring: Id,
    /// Random.
    pub secret: [u8; 16],
}

impl Token {
    /// The token as 64 hexadecimal digits, which need no quoting in `PGOPTIONS`.
    pub fn expose(&self) -> String {
        hex::encode([self.keyring, self.secret].as_flattened())
    }
}

impl FromStr for Token {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let mut halves = [[0; 16]; 2];
        hex::decode_to_slice(text, halves.as_flattened_mut())
            .map_err(|_| Failure::session_ended())?;
        Ok(Self { keyring: halves[0], secret: halves[1] })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
