//! The server's side of an index.

use std::cell::RefCell;

use crate::error::{Error, Result};
use crate::history::Entry;

/// The random name of a manifest, a pending batch or a segment.
pub type Id = [u8; 16];

/// The pseudorandom name of a block.
pub type Label = [u8; 16];

/// A failure of the store. Its cause stays with the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct StoreError;

/// Where an index lies. Every call is a round trip to an untrusted server.
pub trait Store {
    /// The sealed manifest of this id.
    fn manifest(&mut self, id: Id) -> std::result::Result<Option<Vec<u8>>, StoreError>;

    /// The sealed batches of these ids. To bound its size, the answer may be a non-empty prefix.
    fn batches(&mut self, ids: &[Id]) -> std::result::Result<Vec<Option<Vec<u8>>>, StoreError>;

    /// The blocks of these labels, which are sorted and at most 4096.
    fn blocks(&mut self, labels: &[Label])
    -> std::result::Result<Vec<Option<Vec<u8>>>, StoreError>;

    /// Stores at most 4096 blocks, sorted by label. The same request never reads them back.
    fn write(
        &mut self,
        segment: Id,
        blocks: Vec<(Label, Vec<u8>)>,
    ) -> std::result::Result<(), StoreError>;

    /// Stores the history's entry for the manifest that the request is about to return. A store
    /// that keeps none can show a manifest to descend from no other.
    fn add_entry(&mut self, _entry: Entry) -> std::result::Result<(), StoreError> {
        Ok(())
    }

    /// The nodes of the history's entries of these numbers, which are at most 64.
    fn entries(
        &mut self,
        numbers: &[u64],
    ) -> std::result::Result<Vec<Option<Vec<u8>>>, StoreError> {
        Ok(vec![None; numbers.len()])
    }
}

/// The most items that one call to a [`Store`] names.
pub(crate) const MAX_CALL: usize = 4096;

/// A store that the readers and the writer of one request share, and whose answers are complete.
pub(crate) struct Link<'a>(RefCell<&'a mut dyn Store>);

impl<'a> Link<'a> {
    pub fn new(store: &'a mut dyn Store) -> Self {
        Self(RefCell::new(store))
    }

    pub fn manifest(&self, id: Id) -> Result<Vec<u8>> {
        let sealed = self.0.borrow_mut().manifest(id)?;
        sealed.ok_or(Error::Corrupt("the manifest is missing"))
    }

    /// The batches of a non-empty prefix of `ids`.
    pub fn batches(&self, ids: &[Id]) -> Result<Vec<Vec<u8>>> {
        let ids = &ids[..ids.len().min(MAX_CALL)];
        let answer = self.0.borrow_mut().batches(ids)?;
        let batches: Option<Vec<_>> = answer.into_iter().collect();
        batches
            .filter(|batches| (1..=ids.len()).contains(&batches.len()))
            .ok_or(Error::Corrupt("a pending batch is missing"))
    }

    pub fn blocks(&self, labels: &[Label]) -> Result<Vec<Vec<u8>>> {
        let answer = self.0.borrow_mut().blocks(labels)?;
        let blocks: Option<Vec<_>> = answer.into_iter().collect();
        blocks
            .filter(|blocks| blocks.len() == labels.len())
            .ok_or(Error::Corrupt("a block is missing"))
    }

    pub fn add_entry(&self, entry: Entry) -> Result<()> {
        Ok(self.0.borrow_mut().add_entry(entry)?)
    }

    /// Stores a run. Labels are pseudorandom, so sorting by them is a shuffle.
    pub fn write(&self, segment: Id, mut run: Vec<(Label, Vec<u8>)>) -> Result<()> {
        run.sort_unstable_by_key(|(label, _)| *label);
        Ok(self.0.borrow_mut().write(segment, run)?)
    }
}
