//! What is wrong with a file, and where.

use std::path::PathBuf;
use std::{fmt, io};

/// Why a file or a row cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Reading or unzipping failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is not what it has to be.
    #[error("{0}")]
    File(&'static str),
    /// From here on, the file could be misread.
    #[error("{0}: {1}")]
    Doubt(Place, String),
    /// This row is bad. Others are no worse for it.
    #[error("{0}: {1}")]
    Row(Place, String),
}

/// Where a row is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A line of text, from 1.
    Line(u64),
    /// A message of an mbox file, from 1.
    Message(u64),
    /// A file of a Maildir.
    File(PathBuf),
}

impl Error {
    /// Whether it is sound to skip the row and go on.
    pub fn is_of_one_row(&self) -> bool {
        matches!(self, Self::Row(..))
    }

    pub(crate) fn not_text(line: u64) -> Self {
        let cause = "it is not UTF-8 text, or holds a NUL; name the file's encoding, as in \
                     --encoding windows-1252 or utf-16le, or save it as \"CSV UTF-8\"";
        Self::Doubt(Place::Line(line), cause.into())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(number) => write!(f, "line {number}"),
            Self::Message(number) => write!(f, "message {number}"),
            Self::File(path) => path.display().fmt(f),
        }
    }
}
