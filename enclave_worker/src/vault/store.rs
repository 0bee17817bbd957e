//! A vault's store is the backend: each call is a round trip.

use bsse_oblivious::Position;
use bsse_search::{Id, Label, history::Entry};
use bsse_vault::{Store, Values};
use bsse_wire::{Answer, Bytes, Failure, Need, vault::VaultNeed};

use crate::peer::Peer;

pub struct PeerStore<'a> {
    pub peer: &'a mut Peer,
    vault: Id,
    /// Whether the request must have its transaction to itself.
    pub alone: bool,
}

impl<'a> PeerStore<'a> {
    pub fn new(peer: &'a mut Peer, vault: Id) -> Self {
        Self { peer, vault, alone: false }
    }

    fn read(&mut self, need: VaultNeed, count: usize) -> Result<Values, Failure> {
        match self.peer.ask(Need::Vault(need))? {
            Answer::Values(values) if values.len() == count => {
                Ok(values.into_iter().map(|value| value.map(Bytes::into_vec)).collect())
            }
            _ => Err(Failure::unexpected_message()),
        }
    }

    fn change(&mut self, need: VaultNeed) -> Result<(), Failure> {
        match self.peer.ask(Need::Vault(need))? {
            Answer::Stored => Ok(()),
            _ => Err(Failure::unexpected_message()),
        }
    }
}

impl Store for PeerStore<'_> {
    fn head(&mut self, lock: bool) -> Result<Option<Vec<u8>>, Failure> {
        Ok(self
            .read(VaultNeed::Head { vault: self.vault, lock, alone: self.alone }, 1)?
            .pop()
            .flatten())
    }

    fn history(&mut self, numbers: &[u64]) -> Result<Values, Failure> {
        self.read(VaultNeed::History(numbers.to_vec()), numbers.len())
    }

    fn blocks(&mut self, labels: &[Label]) -> Result<Values, Failure> {
        self.read(VaultNeed::Blocks(labels.to_vec()), labels.len())
    }

    fn write(&mut self, group: Id, blocks: Vec<(Label, Vec<u8>)>) -> Result<(), Failure> {
        let blocks = blocks.into_iter().map(|(label, value)| (label, value.into())).collect();
        self.change(VaultNeed::Write { group, blocks })
    }

    fn discard(&mut self, groups: &[Id]) -> Result<(), Failure> {
        self.change(VaultNeed::Discard(groups.to_vec()))
    }

    fn advance(&mut self, head: Vec<u8>, Entry { number, nodes }: Entry) -> Result<(), Failure> {
        self.change(VaultNeed::Advance { head: head.into(), number, nodes: nodes.into() })
    }
}

impl bsse_oblivious::Store for PeerStore<'_> {
    fn rows(&mut self, positions: &[Position]) -> Result<Values, Failure> {
        self.read(VaultNeed::Rows(positions.to_vec()), positions.len())
    }

    fn set_rows(&mut self, rows: Vec<(Position, Vec<u8>)>) -> Result<(), Failure> {
        self.change(VaultNeed::SetRows(
            rows.into_iter().map(|(at, row)| (at, row.into())).collect(),
        ))
    }
}
