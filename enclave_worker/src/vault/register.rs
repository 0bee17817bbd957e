//! What a keyring's record says of its vaults. The server can neither put one vault under the name
//! of another nor pretend that there is none, and its keys derive from the id that is listed here.

use bsse_search::history::Mark;
use bsse_wire::{Checkpoint, Code, Failure, Id, vault::Profile};
use serde::{Deserialize, Serialize};

/// The longest name of a vault, in bytes.
const MAX_NAME_LEN: usize = 256;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Register {
    live: Vec<Entry>,
    /// Those that were dropped, so that a client that knew one can tell that from a rollback.
    retired: Vec<Id>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub id: Id,
    pub profile: Profile,
}

impl Register {
    pub fn find(&self, name: &str) -> Result<&Entry, Failure> {
        self.live.iter().find(|entry| entry.name == name).ok_or_else(|| {
            Failure::new(Code::UNDEFINED_OBJECT, format!("vault \"{name}\" does not exist"))
                .hint("Create it with bsse_create_vault(), or log in to the keyring that has it.")
        })
    }

    /// The client's checkpoints for `name`, but for those of vaults that have been dropped since.
    pub fn still_binding(
        &self,
        name: &str,
        mut seen: Vec<Checkpoint>,
    ) -> Result<Vec<Mark>, Failure> {
        seen.retain(|seen| !self.retired.contains(&seen.subject));
        if seen.iter().all(|seen| self.find(name).is_ok_and(|entry| entry.id == seen.subject)) {
            return Ok(seen
                .iter()
                .map(|&Checkpoint { number, leaf, .. }| Mark { number, leaf })
                .collect());
        }
        let message =
            format!("the keyring is older than vault \"{name}\" as this client has seen it");
        Err(Checkpoint::refusal(message, name))
    }

    pub fn add(&mut self, entry: Entry) -> Result<(), Failure> {
        let name = &entry.name;
        if !(1..=MAX_NAME_LEN).contains(&name.len()) {
            let message = format!("the name of a vault must have 1 to {MAX_NAME_LEN} bytes");
            return Err(Failure::new(Code::INVALID_PARAMETER_VALUE, message));
        }
        if self.find(name).is_ok() {
            let message = format!("vault \"{name}\" already exists");
            return Err(Failure::new(Code::DUPLICATE_OBJECT, message));
        }
        self.live.push(entry);
        Ok(())
    }

    pub fn retire(&mut self, name: &str) -> Result<(), Failure> {
        let id = self.find(name)?.id;
        self.live.retain(|entry| entry.id != id);
        self.retired.push(id);
        Ok(())
    }
}
