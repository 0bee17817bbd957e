//! A session's value keys, one for each epoch that it has met.

use std::sync::{Arc, PoisonError, RwLock};

use bsse_crypto::Key;
use bsse_wire::{EpochId, grant::Grant};

/// Clones share the keys.
#[derive(Clone)]
pub struct Epochs(Arc<RwLock<Known>>);

struct Known {
    /// The key that seals, which is that of the newest epoch known to be committed.
    newest: (EpochId, Key),
    /// Of a version of the keyring that has that epoch.
    serial: u64,
    /// Results that were on their way when the session moved on are under these.
    older: Vec<(EpochId, Key)>,
}

impl Epochs {
    pub fn new(Grant { version, key }: Grant) -> Self {
        let (newest, serial) = ((version.epoch, key), version.serial);
        Self(Arc::new(RwLock::new(Known { newest, serial, older: Vec::new() })))
    }

    pub fn sealing_key(&self) -> (EpochId, Key) {
        self.read(|known| known.newest.clone())
    }

    pub fn key(&self, epoch: EpochId) -> Option<Key> {
        self.read(|known| {
            let mut all = std::iter::once(&known.newest).chain(&known.older);
            all.find(|(id, _)| *id == epoch).map(|(_, key)| key.clone())
        })
    }

    /// Seals under the epoch of `grant` from now on, and returns whether that is a change. It never
    /// moves back, whatever grant the server repeats.
    ///
    /// Other connections may share the session, so the epoch must be committed.
    pub fn move_to(&self, Grant { version, key }: Grant) -> bool {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let is_later = version.serial > known.serial && version.epoch != known.newest.0;
        if is_later {
            let before = std::mem::replace(&mut known.newest, (version.epoch, key));
            known.older.push(before);
            known.serial = version.serial;
        }
        is_later
    }

    fn read<T>(&self, look: impl FnOnce(&Known) -> T) -> T {
        look(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }
}
