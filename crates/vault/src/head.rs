//! The head: the one record of a vault that is ever replaced.

use std::collections::BTreeSet;

use bsse_crypto::Zeroizing;
use bsse_search::Sealer;
use bsse_search::history::{History, Mark};
use bsse_wire::{Code, Failure, Secret};
use serde::{Deserialize, Serialize};

use crate::{Definition, Store, damaged};

const FORMAT: u8 = 1;

/// One state of a vault.
#[derive(Serialize, Deserialize)]
pub struct Head {
    /// What the vault holds.
    pub definition: Definition,
    history: History,
    /// The profile's own: all that it needs to find and authenticate the rest. Its length shows.
    pub state: Secret,
}

impl Head {
    /// The head of a new vault, which has yet to be [stored](Head::advance).
    pub fn new(definition: Definition) -> Self {
        Self { definition, history: History::default(), state: Secret::new([]) }
    }

    /// Reads the head. `sealer` must be this vault's and no other's.
    pub fn load(store: &mut dyn Store, sealer: &dyn Sealer, lock: bool) -> Result<Self, Failure> {
        let sealed = store.head(lock)?.ok_or_else(|| damaged("its head is missing"))?;
        let plain = sealer.open(b"head", &sealed).map(Zeroizing::new);
        match plain.ok_or_else(|| damaged("its head fails authentication"))?.split_first() {
            Some((&FORMAT, body)) => {
                let head = postcard::from_bytes(body).ok();
                head.filter(|head: &Self| head.history.mark().is_some())
                    .ok_or_else(|| damaged("its head is malformed"))
            }
            _ => Err(Failure::new(Code::FEATURE_NOT_SUPPORTED, "a newer bsse wrote the vault")
                .hint("Upgrade bsse-worker.")),
        }
    }

    /// Names this state. No other state has the same, even after a rollback.
    pub fn mark(&self) -> Mark {
        self.history.mark().expect("a head that was stored has a history")
    }

    /// Whether the vault is as it was created, with this definition.
    pub fn is_new(&self, definition: &Definition) -> bool {
        self.mark().number == 0 && self.definition == *definition
    }

    /// One of `seen` that is neither this state nor one that it came from.
    pub fn stranger(&self, store: &mut dyn Store, seen: &[Mark]) -> Result<Option<Mark>, Failure> {
        let numbers: BTreeSet<_> = seen.iter().flat_map(|&s| self.history.entries_for(s)).collect();
        let numbers = Vec::from_iter(numbers);
        let entries = if numbers.is_empty() { Vec::new() } else { store.history(&numbers)? };
        let entry = |number| entries.get(numbers.binary_search(&number).ok()?).cloned()?;
        Ok(seen.iter().copied().find(|&seen| {
            let proof: Vec<_> = self.history.entries_for(seen).into_iter().map(entry).collect();
            self.history.require(seen, &proof).is_err()
        }))
    }

    /// Stores the head as the next state.
    pub fn advance(&mut self, store: &mut dyn Store, sealer: &dyn Sealer) -> Result<(), Failure> {
        let entry = self.history.advance();
        let plain = bsse_wire::encode_padded(&(FORMAT, &*self), |len| len);
        store.advance(sealer.seal(b"head", &plain), entry)
    }
}
