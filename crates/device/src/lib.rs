//! Seals a reading and builds its Bloom filter, with no allocator and no connection.
//!
//! A device is provisioned with a [`DeviceKey`]. [`DeviceKey::seal`] makes an ordinary encrypted
//! value of a [`Reading`], and [`DeviceKey::filter`] a [`Filter`] of its [`words`]. Anything may
//! carry the two to PostgreSQL, which tests filters against a word's [`Trapdoor`].
//!
//! The caller supplies buffers and randomness. The randomness must be fit for cryptography, also
//! after a reset: two readings sealed with the same bytes give each other away.
//!
//! `examples/firmware.rs` is a whole program, and `docs/device-format.md` has the formats.
//!
//! A program that uses what this documentation shows keeps working with later releases. What is
//! `#[doc(hidden)]` is there for the worker, and may change, as may the wording of errors.

#![no_std]

mod filter;
mod key;
mod reading;
mod word;

use core::fmt;

pub use filter::{Filter, Shape};
pub use key::{DeviceKey, KeyId};
pub use reading::{Reading, Sealed};
pub use word::{Trapdoor, Word, words};

/// Why something could not be made or read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The text is not a device key, or has a typing error.
    Key,
    /// No filter can have this many bits or hashes.
    Shape,
    /// The bytes are not a filter of a known version.
    Filter,
    /// A filter is longer or shorter than its header says.
    FilterLength {
        /// The bits that its header gives.
        stated: u16,
        /// The bits that follow.
        found: usize,
    },
    /// The text has more distinct words than a filter holds.
    TooManyWords {
        /// [`Shape::capacity`].
        capacity: usize,
    },
    /// PostgreSQL's text cannot hold a zero byte.
    Nul,
    /// The buffer is too short.
    Buffer {
        /// The length that will do.
        needed: usize,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key => f.write_str("the text is not a device key"),
            Self::Shape => f.write_str(
                "a filter has 64 to 4096 bits, a multiple of 8, and 1 to 32 hashes for each word",
            ),
            Self::Filter => f.write_str("the input is not a filter, or has an unknown format"),
            Self::FilterLength { stated, found } => {
                write!(f, "the filter has {found} bits, but its header says {stated}")
            }
            Self::TooManyWords { capacity } => {
                write!(f, "a filter of this device key holds at most {capacity} distinct words")
            }
            Self::Nul => f.write_str("text cannot hold a zero byte"),
            Self::Buffer { needed } => write!(f, "the buffer must have {needed} bytes"),
        }
    }
}

impl core::error::Error for Error {}

/// The first `len` bytes of `buffer`, zeroed.
fn claim(buffer: &mut [u8], len: usize) -> Result<&mut [u8], Error> {
    let claimed = buffer.get_mut(..len).ok_or(Error::Buffer { needed: len })?;
    claimed.fill(0);
    Ok(claimed)
}

/// Copies `parts` to the start of `buffer`, and returns the rest of it.
fn put<'a>(buffer: &'a mut [u8], parts: &[&[u8]]) -> &'a mut [u8] {
    parts.iter().fold(buffer, |buffer, part| {
        let (field, rest) = buffer.split_at_mut(part.len());
        field.copy_from_slice(part);
        rest
    })
}

/// Ends `bytes` with the start of the SHA-256 of all that comes before.
fn write_checksum(bytes: &mut [u8]) {
    use sha2::{Digest, Sha256};
    let (covered, checksum) = bytes.split_at_mut(bytes.len() - CHECKSUM_LEN);
    checksum.copy_from_slice(&Sha256::digest(covered)[..CHECKSUM_LEN]);
}

const CHECKSUM_LEN: usize = 4;

/// Every text form is a prefix and this.
const BASE64: base64::engine::GeneralPurpose = base64::engine::general_purpose::URL_SAFE_NO_PAD;

fn write_text(f: &mut impl fmt::Write, prefix: &str, bytes: &[u8]) -> fmt::Result {
    write!(f, "{prefix}{}", base64::display::Base64Display::new(bytes, &BASE64))
}

/// Undoes [`write_text`], into `buffer`.
fn read_text<'a>(text: &str, prefix: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let len = base64::Engine::decode_slice(&BASE64, text.strip_prefix(prefix)?, buffer).ok()?;
    Some(&buffer[..len])
}
