//! Indexes and vaults behind the cipher: what someone who holds a keyring's keys can store.
//!
//! An input is a list of changes to the plaintext of a small index or vault, which is then sealed
//! again. Reading and writing it must end without a panic, and succeed if nothing was changed.

mod index;
mod vault;

use std::collections::BTreeMap;

use bsse_crypto::{Gcm, Key, Purpose};
use bsse_search::{Id, Label, Sealer};

use crate::Property;

pub const INDEX: Property = Property { check: index::check, examples };

pub const VAULT: Property = Property { check: vault::check, examples };

/// By label: the block's segment or run, and the block.
type Blocks = BTreeMap<Label, (Id, Vec<u8>)>;

/// Leaves records in the clear.
struct Unsealed;

/// What can be changed of an index or vault.
#[derive(Clone)]
struct Plaintext {
    records: Vec<Vec<u8>>,
    /// Each with its key and label.
    blocks: Vec<(Vec<u8>, Key, Label)>,
}

impl Sealer for Unsealed {
    fn seal(&self, _: &[u8], plain: &[u8]) -> Vec<u8> {
        plain.into()
    }

    fn open(&self, _: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        Some(sealed.into())
    }
}

impl Plaintext {
    /// A group of blocks is named by its key's fingerprint, which picks that key out of the records
    /// or of other blocks, wherever the format has put it.
    fn of(records: Vec<Vec<u8>>, blocks: &Blocks) -> Self {
        let (mut unread, mut sealed, mut opened) = (records.clone(), blocks.clone(), Vec::new());
        while let Some(plain) = unread.pop().filter(|_| !sealed.is_empty()) {
            for key in plain[..used(&plain)].windows(32).filter_map(Key::from_slice) {
                let id: Id = key.fingerprint();
                for (label, (_, block)) in sealed.extract_if(.., |_, (group, _)| *group == id) {
                    let key = key.derive(Purpose::BlockValues, &[]);
                    let plain = Gcm::new(&key).open(nonce(&label), &label, &block).unwrap();
                    unread.insert(0, plain.clone());
                    opened.push((plain, key, label));
                }
            }
        }
        assert!(sealed.is_empty(), "the key of a block was not found");
        opened.retain(|(plain, ..)| plain.iter().any(|&byte| byte != 0));
        opened.sort_by(|a, b| a.0.cmp(&b.0));
        Self { records, blocks: opened }
    }

    /// Makes the changes, of four bytes each: which record or block, where in it, and the new byte.
    /// Returns the records.
    fn change(&self, changes: &[u8], blocks: &mut Blocks) -> Vec<Vec<u8>> {
        let mut changed = self.clone();
        for &[which, high, low, byte] in changes.as_chunks().0 {
            let set = |plain: &mut Vec<u8>| {
                let at = usize::from(u16::from_be_bytes([high, low])) % used(plain);
                plain[at] = byte;
            };
            let which = usize::from(which) % (self.records.len() + self.blocks.len());
            match which.checked_sub(self.records.len()) {
                None => set(&mut changed.records[which]),
                Some(block) => {
                    let (plain, key, label) = &mut changed.blocks[block];
                    set(plain);
                    blocks.get_mut(label).unwrap().1 =
                        Gcm::new(key).seal(nonce(label), label, plain);
                }
            }
        }
        changed.records
    }
}

fn examples() -> Vec<Vec<u8>> {
    vec![Vec::new(), vec![0; 3]]
}

fn values(blocks: &Blocks, labels: &[Label]) -> Vec<Option<Vec<u8>>> {
    labels.iter().map(|label| blocks.get(label).map(|(_, block)| block.clone())).collect()
}

/// A few words of a few lengths, some in every row.
fn text(number: usize) -> String {
    format!("amber {} w{} kettles{}", "slate ".repeat(number % 5), number % 7, number)
}

/// The length without most of the padding.
fn used(plain: &[u8]) -> usize {
    plain.iter().rposition(|&byte| byte != 0).map_or(1, |last| last + 33).min(plain.len())
}

fn nonce(label: &Label) -> &[u8; 12] {
    label.first_chunk().unwrap()
}
