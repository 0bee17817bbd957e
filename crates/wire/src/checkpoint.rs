//! The token with which a client recognises stored state that was rolled back.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Code, Failure, Id};

/// Starts the text form, and gives its version.
const PREFIX: &str = "cp1";

const ACCEPT: &str = "If it was restored, emptied or rebuilt on purpose, accept it as it is with";

/// Names one state of a search index or a vault. Given it, the worker refuses every state that does
/// not descend from that one. It is no secret.
///
/// As text it is `cp1.SUBJECT.NUMBER.LEAF`, which needs no quoting in a shell.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The vault, or one keyring's part of the index. Nothing else has this id, even under its name.
    #[doc(hidden)]
    pub subject: Id,
    /// How many states came before this one.
    pub number: u64,
    /// The state's leaf in its subject's history.
    #[doc(hidden)]
    pub leaf: [u8; 32],
}

impl Checkpoint {
    /// The error for stored state that fails a checkpoint. `name` is the table's or the vault's.
    #[doc(hidden)]
    pub fn refusal(message: impl Into<String>, name: &str) -> Failure {
        let name = name.replace('\'', r"'\''");
        Failure::corrupt(message).hint(format!(
            "{ACCEPT} \"bsse trust --forget-checkpoint '{name}'\", or stop passing the checkpoint."
        ))
    }

    /// Whether [`Checkpoint::refusal`] made this error.
    #[doc(hidden)]
    pub fn is_refusal(failure: &Failure) -> bool {
        failure.hint.as_ref().is_some_and(|hint| hint.starts_with(ACCEPT))
    }

    fn parse(text: &str) -> Option<Self> {
        let [PREFIX, subject, number, leaf] = text.split('.').collect::<Vec<_>>()[..] else {
            return None;
        };
        let mut parsed = Self { subject: [0; 16], number: number.parse().ok()?, leaf: [0; 32] };
        hex::decode_to_slice(subject, &mut parsed.subject).ok()?;
        hex::decode_to_slice(leaf, &mut parsed.leaf).ok()?;
        Some(parsed)
    }
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subject, number, leaf } = self;
        write!(f, "{PREFIX}.{}.{number}.{}", hex::encode(subject), hex::encode(leaf))
    }
}

impl FromStr for Checkpoint {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        Self::parse(text.trim()).ok_or_else(|| {
            Failure::new(Code::INVALID_TEXT_REPRESENTATION, "the checkpoint is malformed")
                .hint("Give all of the text that bsse_checkpoint() returned.")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_form_is_read_back_whole_or_not_at_all() {
        let checkpoint = Checkpoint { subject: [1; 16], number: 42, leaf: [0xab; 32] };
        let text = checkpoint.to_string();
        assert_eq!(text, format!("cp1.{}.42.{}", "01".repeat(16), "ab".repeat(32)));
        assert_eq!(text.parse(), Ok(checkpoint));
        assert!((0..text.len()).all(|end| text[..end].parse::<Checkpoint>().is_err()));
        assert!(text.replace("cp1", "cp2").parse::<Checkpoint>().is_err());
    }
}
