//! The engine's store is the backend: each call is a round trip.

use bsse_search::{Error, Id, Label, Store, StoreError, history::Entry};
use bsse_wire::{Answer, Bytes, Failure, Need};

use crate::peer::Peer;

type Values = Vec<Option<Vec<u8>>>;

pub struct PeerStore<'a> {
    pub peer: &'a mut Peer,
    /// Whether any block has been written.
    pub wrote: bool,
    /// What is behind the last [`StoreError`].
    cause: Option<Failure>,
}

impl<'a> PeerStore<'a> {
    pub fn new(peer: &'a mut Peer) -> Self {
        Self { peer, wrote: false, cause: None }
    }

    /// Calls the engine, and words its error for the user.
    pub fn run<T>(&mut self, f: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Failure> {
        let damaged = |fault| {
            Failure::corrupt(Error::Corrupt(fault).to_string())
                .hint("Rebuild the index from its table with bsse_reindex().")
        };
        f(self).map_err(|error| error.into_failure(self.cause.take(), damaged))
    }

    /// Does something else with the peer, on the engine's behalf.
    pub fn attempt<T>(
        &mut self,
        f: impl FnOnce(&mut Peer) -> Result<T, Failure>,
    ) -> Result<T, StoreError> {
        f(self.peer).map_err(|failure| self.fail(Err(failure)))
    }

    fn values(&mut self, need: Need, fits: impl Fn(usize) -> bool) -> Result<Values, StoreError> {
        match self.peer.ask(need) {
            Ok(Answer::Values(values)) if fits(values.len()) => {
                Ok(values.into_iter().map(|value| value.map(Bytes::into_vec)).collect())
            }
            other => Err(self.fail(other)),
        }
    }

    fn put(&mut self, need: Need) -> Result<(), StoreError> {
        match self.peer.ask(need) {
            Ok(Answer::Stored) => Ok(()),
            other => Err(self.fail(other)),
        }
    }

    fn fail(&mut self, answer: Result<Answer, Failure>) -> StoreError {
        self.cause = answer.err();
        StoreError
    }
}

impl Store for PeerStore<'_> {
    fn manifest(&mut self, id: Id) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.values(Need::Manifest(id), |n| n == 1)?.pop().flatten())
    }

    fn batches(&mut self, ids: &[Id]) -> Result<Values, StoreError> {
        self.values(Need::Batches(ids.to_vec()), |n| (1..=ids.len()).contains(&n))
    }

    fn blocks(&mut self, labels: &[Label]) -> Result<Values, StoreError> {
        self.values(Need::Blocks(labels.to_vec()), |n| n == labels.len())
    }

    fn write(&mut self, segment: Id, blocks: Vec<(Label, Vec<u8>)>) -> Result<(), StoreError> {
        self.wrote = true;
        let blocks = blocks.into_iter().map(|(label, value)| (label, value.into())).collect();
        self.put(Need::Store { segment, blocks })
    }

    fn add_entry(&mut self, Entry { number, nodes }: Entry) -> Result<(), StoreError> {
        self.put(Need::IndexEntry { number, nodes: nodes.into() })
    }

    fn entries(&mut self, numbers: &[u64]) -> Result<Values, StoreError> {
        self.values(Need::IndexHistory(numbers.to_vec()), |n| n == numbers.len())
    }
}
