//! One keyring's part of one index: its layout and its keys.

use bsse_crypto::{Key, Purpose};
use bsse_search::{Engine, Index, Layout, analysis::Analyzer};
use bsse_wire::{Code, Failure, Id, IndexDefinition};

use crate::keyring::{Keyring, Records};

pub struct Part<'a> {
    pub keyring: &'a Keyring,
    pub definition: &'a IndexDefinition,
    pub layout: Layout,
    /// Names this part. It derives from all of the definition but the names of the columns.
    pub id: Id,
    secret: Key,
    records: Records<'a>,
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
        let id = secret.fingerprint();
        let records = Records { keyring, purpose: Purpose::IndexRecords, id };
        Ok(Self { keyring, definition, layout, id, secret, records })
    }

    pub fn index(&'a self, engine: &'a Engine) -> Index<'a> {
        Index { engine, layout: &self.layout, secret: &self.secret, sealer: &self.records }
    }
}
