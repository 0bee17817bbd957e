//! Indexes and vaults behind the cipher: what someone who holds a keyring's keys can store.
//!
//! An input is a list of [changes](change) to the plaintext of a small index or vault, which is then
//! sealed again. Reading and writing it must end without a panic, and succeed if nothing was changed.

mod index;
mod oblivious;
mod sample;
mod server;
mod vault;

use crate::{Property, unchanged};

pub const INDEX: Property = Property { check: index::check, examples: unchanged };

/// An audit that finds the index and the table to differ names a row, and no other does.
pub const AUDIT: Property = Property { check: index::audit, examples: unchanged };

pub const VAULT: Property = Property { check: vault::check, examples: unchanged };

/// Also, no reply is longer than the room that hides it.
pub const OBLIVIOUS: Property = Property { check: oblivious::check, examples: unchanged };

/// Makes the changes that fall to one of `count` byte strings, and keeps its length.
///
/// A change has four bytes: which string, where in it, and the new byte. Half of all changes first
/// insert up to eight bytes that make a number there a large one.
fn change(plain: &mut Vec<u8>, place: usize, count: usize, changes: &[u8]) {
    let changes = changes.as_chunks().0.iter();
    for &[_, high, low, byte] in changes.filter(|it| usize::from(it[0]) % count == place) {
        let at = usize::from(u16::from_be_bytes([high & 0xf, low])) % used(plain);
        let (length, wider) = (plain.len(), usize::from(high >> 4).saturating_sub(7));
        plain[at] = byte;
        plain.splice(at..at, vec![0xff; wider]);
        plain.truncate(length);
    }
}

/// The length without most of the padding.
fn used(plain: &[u8]) -> usize {
    plain.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 9).min(plain.len())
}

/// A few words of a few lengths, some in every row.
#[cfg(test)]
fn text(number: usize) -> String {
    format!("amber {} w{} kettles{}", "slate ".repeat(number % 5), number % 7, number)
}
