//! `bytea` and `uuid` as text.

use crate::{Error, Kind};

pub(crate) fn parse_bytea(text: &str) -> Result<Vec<u8>, Error> {
    match text.as_bytes() {
        [b'\\', b'x', digits @ ..] => parse_hex(digits),
        escaped => parse_escaped(escaped),
    }
}

pub(crate) fn print_hex(bytes: &[u8]) -> String {
    format!("\\x{}", hex::encode(bytes))
}

pub(crate) fn print_escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b'\\' => text.push_str("\\\\"),
            b' '..=b'~' => text.push(byte.into()),
            _ => text.push_str(&format!("\\{byte:03o}")),
        }
    }
    text
}

/// Allows braces around the whole, and a hyphen between any two groups of four digits.
pub(crate) fn parse_uuid(text: &str) -> Result<Vec<u8>, Error> {
    let text = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    let grouped = text.split('-').all(|run| !run.is_empty() && run.len().is_multiple_of(4));
    let bytes = hex::decode(text.replace('-', "")).ok();
    bytes.filter(|bytes| grouped && bytes.len() == 16).ok_or(Error::Syntax(Kind::Uuid))
}

pub(crate) fn print_uuid(bytes: &[u8]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&bytes[group])).join("-")
}

/// Allows white space between bytes, but not within one.
fn parse_hex(digits: &[u8]) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::with_capacity(digits.len() / 2);
    for run in digits.split(|byte| b" \t\n\r".contains(byte)) {
        bytes.extend(hex::decode(run).map_err(|_| Error::Hex)?);
    }
    Ok(bytes)
}

fn parse_escaped(mut text: &[u8]) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, len) = match *text {
            [] => return Ok(bytes),
            [b'\\', b'\\', ..] => (b'\\', 2),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4)
            }
            [b'\\', ..] => return Err(Error::Syntax(Kind::Bytea)),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        text = &text[len..];
    }
}
