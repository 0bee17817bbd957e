//! Naming, sealing and opening blocks.

use std::sync::Arc;

use bsse_crypto::{Gcm, Key, Prf, Purpose, truncate};
use foldhash::HashMap;

use super::Stream;
use crate::error::{Error, MALFORMED, Result};
use crate::index::Hash;
use crate::store::Link;
use crate::{Id, Label};

/// The size of every sealed block. Four of their rows fill a PostgreSQL page.
pub const BLOCK_SIZE: usize = 1952;

/// What a block holds, beside its authentication tag.
pub(crate) const PAYLOAD: usize = BLOCK_SIZE - 16;

pub(crate) type Block = Arc<[u8; PAYLOAD]>;

/// One of a segment's byte strings.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Name {
    Stream(Stream),
    List([u8; 16]),
}

/// One block of one byte string.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    pub segment: Id,
    pub name: Name,
    pub counter: u64,
}

/// Blocks that follow each other in one byte string.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub first: Address,
    pub count: u64,
}

/// A range of bytes in one byte string.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub segment: Id,
    pub name: Name,
    pub start: u64,
    pub size: u64,
}

/// The keys of one segment.
pub(crate) struct Cipher {
    labels: Prf,
    values: Gcm,
}

impl Name {
    pub fn list(hash: Hash) -> Self {
        Self::List(hash.to_be_bytes())
    }
}

impl Span {
    /// The blocks that the span touches.
    pub fn extent(self) -> Extent {
        let counter = self.start / PAYLOAD as u64;
        let end = self.start.saturating_add(self.size).div_ceil(PAYLOAD as u64);
        Extent {
            first: Address { segment: self.segment, name: self.name, counter },
            count: if self.size == 0 { 0 } else { end - counter },
        }
    }
}

impl Iterator for Extent {
    type Item = Address;

    fn next(&mut self) -> Option<Address> {
        self.count = self.count.checked_sub(1)?;
        let address = self.first;
        self.first.counter += 1;
        Some(address)
    }
}

impl Cipher {
    pub fn new(key: &Key) -> Self {
        Self {
            labels: Prf::new(&key.derive(Purpose::BlockLabels, &[])),
            values: Gcm::new(&key.derive(Purpose::BlockValues, &[])),
        }
    }

    pub fn seal(&mut self, name: Name, counter: u64, payload: &[u8]) -> (Label, Vec<u8>) {
        debug_assert_eq!(payload.len(), PAYLOAD);
        let label = self.label(name, counter);
        (label, self.values.seal(&nonce(&label), &label, payload))
    }

    fn open(&mut self, label: &Label, sealed: &[u8]) -> Option<Block> {
        let payload = self.values.open(&nonce(label), label, sealed).ok()?;
        Arc::<[u8]>::from(payload).try_into().ok()
    }

    fn label(&self, name: Name, counter: u64) -> Label {
        let counter = counter.to_be_bytes();
        truncate(match name {
            Name::Stream(stream) => {
                self.labels.eval(&[b"s", &stream.number().to_be_bytes(), &counter])
            }
            Name::List(hash) => self.labels.eval(&[b"l", &hash, &counter]),
        })
    }
}

/// A key seals one block under each label, so a label's start is as good as a random nonce.
fn nonce(label: &Label) -> [u8; 12] {
    std::array::from_fn(|i| label[i])
}

/// Reads distinct blocks in one round trip, in label order, and hands `each` what they hold.
pub(crate) fn open_run(
    link: &Link,
    ciphers: &mut HashMap<Id, Cipher>,
    addresses: &[Address],
    mut each: impl FnMut(Address, Block),
) -> Result<()> {
    let mut run = Vec::with_capacity(addresses.len());
    for address in addresses {
        let cipher = ciphers.get(&address.segment).ok_or(MALFORMED)?;
        run.push((cipher.label(address.name, address.counter), address));
    }
    run.sort_unstable_by_key(|(label, _)| *label);
    let labels: Vec<Label> = run.iter().map(|(label, _)| *label).collect();
    for ((label, address), sealed) in run.into_iter().zip(link.blocks(&labels)?) {
        let block =
            ciphers.get_mut(&address.segment).and_then(|cipher| cipher.open(&label, &sealed));
        each(*address, block.ok_or(Error::Corrupt("a block fails authentication"))?);
    }
    Ok(())
}
