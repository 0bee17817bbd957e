//! Seals a reading in the format of every bsse value, which `crates/wire/src/value.rs` defines.

use core::fmt;

use chacha20poly1305::{AeadInOut, KeyInit, XChaCha20Poly1305, XNonce};

use crate::{CHECKSUM_LEN, DeviceKey, Error, claim, put, write_checksum, write_text};

const PREFIX: &str = "bsse:";
const MAGIC: u8 = 0xb5;
const VERSION: u8 = 1;
const DEVICE_SCOPE: u8 = 16;
/// A device key outlives epochs, and names none.
const NO_EPOCH: [u8; 8] = [0; 8];
const HEADER_LEN: usize = 4 + 16 + NO_EPOCH.len() + 16 + 1 + CHECKSUM_LEN;
const NONCE_LEN: usize = 24;
const TAG_LEN: usize = 16;
const PADDING_MARK: u8 = 0x80;

/// What a device can report. The variant must be that of the column's type.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Reading<'a> {
    /// For `bsse_text`.
    Text(&'a str),
    /// For `bsse_bytea`.
    Bytea(&'a [u8]),
    /// For `bsse_int4`.
    Int4(i32),
    /// For `bsse_int8`.
    Int8(i64),
    /// For `bsse_float8`.
    Float8(f64),
    /// For `bsse_bool`.
    Bool(bool),
    /// For `bsse_timestamptz`: microseconds since 2000-01-01 00:00 UTC.
    Timestamptz(i64),
    /// For `bsse_jsonb`. It is not checked here, and malformed JSON is an error to read.
    Jsonb(&'a str),
}

/// An encrypted value. It displays as the text form.
#[derive(Debug, Clone, Copy)]
pub struct Sealed<'a>(&'a [u8]);

impl DeviceKey {
    /// Seals `reading` in `buffer`, which needs [`Sealed::len_for`] bytes. It asks `random` for 24.
    pub fn seal<'a>(
        &self,
        reading: Reading,
        mut random: impl FnMut(&mut [u8]),
        buffer: &'a mut [u8],
    ) -> Result<Sealed<'a>, Error> {
        let mut nonce = XNonce::default();
        random(&mut nonce);
        // The codes are those of `bsse_value::Kind`, and the bytes PostgreSQL's binary format.
        let (kind, plain): (u8, [&[u8]; 2]) = match reading {
            Reading::Text(text) | Reading::Jsonb(text) if text.contains('\0') => {
                return Err(Error::Nul);
            }
            Reading::Text(text) => (0, [&[], text.as_bytes()]),
            Reading::Bytea(bytes) => (2, [&[], bytes]),
            Reading::Int4(number) => (3, [&[], &number.to_be_bytes()]),
            Reading::Int8(number) => (4, [&[], &number.to_be_bytes()]),
            Reading::Float8(number) => (6, [&[], &number.to_be_bytes()]),
            Reading::Bool(truth) => (7, [&[], &[truth.into()]]),
            Reading::Timestamptz(micros) => (9, [&[], &micros.to_be_bytes()]),
            Reading::Jsonb(json) => (11, [&[1], json.as_bytes()]),
        };
        let value = claim(buffer, Sealed::len_for(plain[0].len() + plain[1].len()))?;

        let (header, rest) = value.split_at_mut(HEADER_LEN);
        put(header, &[&[MAGIC, VERSION, kind, DEVICE_SCOPE], &self.keyring, &NO_EPOCH, &self.id]);
        write_checksum(header);

        let body = put(rest, &[&nonce]);
        let (padded, tag) = body.split_at_mut(body.len() - TAG_LEN);
        put(padded, &[plain[0], plain[1], &[PADDING_MARK]]);
        let cipher = XChaCha20Poly1305::new((&*self.values).into());
        let made = cipher.encrypt_inout_detached(&nonce, header, padded.into());
        tag.copy_from_slice(&made.expect("no buffer reaches the cipher's limit of 256 GB"));
        Ok(Sealed(value))
    }
}

impl<'a> Sealed<'a> {
    /// The length of a value whose reading has `len` bytes; JSON has one more than its text.
    /// Readings are padded to a multiple of 32 up to 512, and then to eight sizes to each doubling.
    pub const fn len_for(len: usize) -> usize {
        let marked = len + 1;
        let step = if marked <= 512 { 32 } else { marked.next_power_of_two() / 16 };
        HEADER_LEN + NONCE_LEN + marked.next_multiple_of(step) + TAG_LEN
    }

    /// The binary form.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.0
    }
}

impl fmt::Display for Sealed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_text(f, PREFIX, self.0)
    }
}
