//! The head: the one record of a vault that is ever replaced.

use bsse_crypto::Zeroizing;
use bsse_search::Sealer;
use bsse_search::history::{History, Mark};
use bsse_wire::{Code, Failure};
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
    #[serde(with = "serde_bytes")]
    pub state: Vec<u8>,
}

impl Head {
    /// The head of a new vault, which has yet to be [stored](Head::advance).
    pub fn new(definition: Definition) -> Self {
        Self { definition, history: History::default(), state: Vec::new() }
    }

    /// Reads the head. `sealer` must be this vault's and no other's.
    pub fn load(store: &mut dyn Store, sealer: &dyn Sealer, lock: bool) -> Result<Self, Failure> {
        let sealed = store.head(lock)?.ok_or_else(|| damaged("its head is missing"))?;
        let plain = sealer.open(b"head", &sealed).map(Zeroizing::new);
        match plain.ok_or_else(|| damaged("its head fails authentication"))?.split_first() {
            Some((&FORMAT, body)) => {
                postcard::from_bytes(body).map_err(|_| damaged("its head is malformed"))
            }
            _ => Err(Failure::new(Code::FEATURE_NOT_SUPPORTED, "a newer bsse wrote the vault")
                .hint("Upgrade bsse-worker.")),
        }
    }

    /// Names this state. No other state has the same, even after a rollback.
    pub fn mark(&self) -> Mark {
        self.history.mark().expect("a head that was stored has a history")
    }

    /// Whether `seen` is this state or one that it came from.
    pub fn descends_from(&self, store: &mut dyn Store, seen: Mark) -> Result<bool, Failure> {
        let numbers = self.history.entries_for(seen);
        let entries = if numbers.is_empty() { Vec::new() } else { store.history(&numbers)? };
        Ok(self.history.require(seen, &entries).is_ok())
    }

    /// Stores the head as the next state.
    pub fn advance(&mut self, store: &mut dyn Store, sealer: &dyn Sealer) -> Result<(), Failure> {
        let entry = self.history.advance();
        let plain = postcard::to_extend(self, vec![FORMAT]).expect("plain data always encodes");
        store.advance(sealer.seal(b"head", &Zeroizing::new(plain)), entry)
    }
}
