//! Sealing the records of indexes and vaults.

use bsse_crypto::{Key, Purpose};
use bsse_search::Sealer;
use bsse_wire::Id;

use super::Keyring;

/// Seals the records of one part of an index, or of one vault.
pub struct Records<'a> {
    pub keyring: &'a Keyring,
    pub purpose: Purpose,
    pub id: Id,
}

impl Records<'_> {
    fn key(&self, epoch: &Key) -> Key {
        epoch.derive(self.purpose, &self.id)
    }
}

/// A sealed record is its epoch's id, then XChaCha20-Poly1305 under a key of that epoch.
impl Sealer for Records<'_> {
    fn seal(&self, context: &[u8], plain: &[u8]) -> Vec<u8> {
        let (id, epoch) = self.keyring.newest_epoch();
        [&id[..], &self.key(epoch).seal(context, plain)].concat()
    }

    fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (id, sealed) = sealed.split_first_chunk()?;
        let mut plain = self.key(self.keyring.epoch(*id)?).open(context, sealed).ok()?;
        Some(std::mem::take(&mut plain))
    }

    /// The newest epoch decides which others a record has.
    fn reach(&self) -> Id {
        self.keyring.newest_epoch().1.fingerprint()
    }
}
