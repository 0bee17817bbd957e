//! One keyring's part of one index: its layout and its keys.

use bsse_crypto::{Key, Purpose};
use bsse_search::{Engine, Index, Layout, Sealer, analysis::Analyzer};
use bsse_wire::{Code, Failure, Id, IndexDefinition};

use crate::keyring::Keyring;

pub struct Part<'a> {
    pub keyring: &'a Keyring,
    pub definition: &'a IndexDefinition,
    pub layout: Layout,
    /// Names this part. It derives from all of the definition but the names of the columns.
    pub id: Id,
    secret: Key,
}

impl<'a> Part<'a> {
    pub fn new(keyring: &'a Keyring, definition: &'a IndexDefinition) -> Result<Self, Failure> {
        let IndexDefinition { id, analyzer_version, language, unaccent, positions, words, filters } =
            definition;
        let analyzer = Analyzer::new(*analyzer_version, language, *unaccent)
            .map_err(|error| Failure::new(Code::INVALID_PARAMETER_VALUE, error.to_string()))?;
        let kinds: Vec<_> = filters.iter().map(|f| (f.kind.code(), f.encrypted)).collect();
        let bound = (id, analyzer_version, language, unaccent, positions, words.len(), kinds);
        let bound = postcard::to_allocvec(&bound).expect("a definition serialises");
        let secret = keyring.lasting_key(Purpose::Index, &bound);
        let layout =
            Layout { analyzer, words: words.len(), filters: filters.len(), positions: *positions };
        Ok(Self { keyring, definition, layout, id: secret.fingerprint(), secret })
    }

    pub fn index(&'a self, engine: &'a Engine) -> Index<'a> {
        Index { engine, layout: &self.layout, secret: &self.secret, sealer: self }
    }

    fn record_key(&self, epoch: &Key) -> Key {
        epoch.derive(Purpose::IndexRecords, &self.id)
    }
}

/// A sealed record is its epoch's id, then XChaCha20-Poly1305 under a key of that epoch.
impl Sealer for Part<'_> {
    fn seal(&self, context: &[u8], plain: &[u8]) -> Vec<u8> {
        let (id, epoch) = self.keyring.newest_epoch();
        [&id[..], &self.record_key(epoch).seal(context, plain)].concat()
    }

    fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (id, sealed) = sealed.split_first_chunk()?;
        let mut plain = self.record_key(self.keyring.epoch(*id)?).open(context, sealed).ok()?;
        Some(std::mem::take(&mut plain))
    }
}
