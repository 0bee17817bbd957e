//! What a client remembers of a keyring, so that no server can take a change back.
//!
//! A serial would not do: the server can have other changes made to an old record, until that has a
//! higher one. But it cannot get an epoch into a record that does not descend from where it began.

use bsse_wire::{channel::KeyringVersion, grant::Grant};
use hex::FromHex;
use serde::{Deserialize, Serialize};

use super::Trust;
use crate::{Error, epochs::Epochs};

/// A version of a keyring that the worker has vouched for, but that may yet be rolled back.
#[derive(Clone)]
pub struct Pin {
    trust: Trust,
    keyring: String,
    /// The versions that it descends from.
    seen: Vec<KeyringVersion>,
    version: KeyringVersion,
    /// The session that made the version, and its key there. It moves when this is kept.
    pub(crate) mover: Option<(Epochs, Grant)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KeyringPin {
    id: String,
    serial: u64,
    /// A record must have them all. There are several only after processes have raced.
    epochs: Vec<String>,
}

impl Pin {
    /// Writes it to the trust file. Nothing is lost, in whatever order processes get here.
    pub fn keep(self) -> Result<(), Error> {
        let Self { trust, keyring, seen, version, mover } = self;
        if let Some((epochs, grant)) = mover {
            epochs.move_to(grant);
        }
        if seen == [version] {
            return Ok(());
        }
        let (id, epoch) = (hex::encode(version.id), hex::encode(version.epoch));
        trust.update(|pins| {
            if pins.keyrings.get(&keyring).is_some_and(|pin| pin.id != id) {
                // This client has made a new keyring under the name, which has none of those.
                pins.checkpoints.remove(&keyring);
            }
            let before = pins.keyrings.remove(&keyring).filter(|pin| pin.id == id);
            let (serial, mut epochs) =
                before.map(|pin| (pin.serial, pin.epochs)).unwrap_or_default();
            epochs.retain(|it| {
                *it != epoch && seen.iter().all(|seen| *it != hex::encode(seen.epoch))
            });
            epochs.push(epoch);
            let serial = version.serial.max(serial);
            pins.keyrings.insert(keyring, KeyringPin { id, serial, epochs });
        })
    }
}

impl Trust {
    /// The versions that a record of this keyring must descend from.
    pub(crate) fn keyring(&self, name: &str) -> Result<Vec<KeyringVersion>, Error> {
        let Some(pin) = self.pins()?.keyrings.remove(name) else { return Ok(Vec::new()) };
        let version = |epoch| {
            let (id, epoch) = (FromHex::from_hex(&pin.id)?, FromHex::from_hex(epoch)?);
            Ok(KeyringVersion { id, serial: pin.serial, epoch })
        };
        let versions: Result<_, hex::FromHexError> = pin.epochs.iter().map(version).collect();
        versions.map_err(|error| self.unusable(error))
    }

    /// Like [`Trust::keyring`], but fails now if the change could not be pinned. Failing afterwards
    /// would lose a recovery key.
    pub(crate) fn before_change(&self, name: &str) -> Result<Vec<KeyringVersion>, Error> {
        self.update(|_| ())?;
        self.keyring(name)
    }

    /// The worker has found that `version` descends from all of `seen`.
    pub(crate) fn pin(
        &self,
        name: &str,
        seen: Vec<KeyringVersion>,
        version: KeyringVersion,
    ) -> Pin {
        Pin { trust: self.clone(), keyring: name.to_owned(), seen, version, mover: None }
    }
}
