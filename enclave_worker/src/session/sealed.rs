//! What a sealed session has beyond a direct one: a channel to its client, and that client's commands.

use std::collections::{BTreeSet, VecDeque};

use bsse_wire::{
    Bytes, Code, Failure,
    channel::{Call, Envelope, KeyringVersion, Keys, Outcome},
    command::Command,
    device::DeviceChange,
    vault,
};
use parking_lot::Mutex;

/// How many commands a session keeps. The oldest gives way.
const MAX_COMMANDS: usize = 64;

/// By how many others a call to a vault may be overtaken. A long one takes a while to arrive.
const VAULT_WINDOW: usize = 4096;

pub struct Sealed {
    /// The keyring at login. No older version is accepted afterwards.
    pub since: KeyringVersion,
    pub(super) keys: Keys,
    window: Mutex<Window>,
    /// The highest numbers of the calls to vaults that were accepted.
    vault_calls: Mutex<BTreeSet<u64>>,
    commands: Mutex<VecDeque<Command>>,
}

/// The numbers of the calls accepted so far, kept as in IPsec (RFC 4303): connections that share a
/// session overtake each other, but not by much.
struct Window {
    highest: u64,
    /// Bit `n` stands for `highest - n`.
    seen: u128,
}

impl Sealed {
    pub(super) fn new(keys: Keys, since: KeyringVersion) -> Self {
        // The handshake had number 0, and the login 1.
        let window = Mutex::new(Window { highest: 1, seen: 0b11 });
        Self { since, keys, window, vault_calls: Mutex::default(), commands: Mutex::default() }
    }

    /// Opens a call, once.
    pub fn accept(&self, envelope: &Envelope) -> Result<Call, Failure> {
        let call = self.keys.open_call(envelope)?;
        if !self.window.lock().admit(envelope.number) {
            return Err(replayed());
        }
        Ok(call)
    }

    /// Opens a call to a vault, once. Also returns the keys and the number for its reply.
    pub fn accept_vault_call(
        &self,
        name: &str,
        message: &[u8],
    ) -> Result<(vault::Keys, u64, vault::Call), Failure> {
        let keys = self.keys.for_vaults();
        let (number, call) = keys.open_call(name, message)?;
        let mut accepted = self.vault_calls.lock();
        if !accepted.insert(number)
            || accepted.len() > VAULT_WINDOW && accepted.pop_first() == Some(number)
        {
            return Err(replayed());
        }
        Ok((keys, number, call))
    }

    /// Seals the outcome of a call that [`Sealed::accept`] has just opened.
    pub fn answer(&self, envelope: &Envelope, outcome: &Outcome) -> Bytes {
        self.keys.seal_outcome(envelope.number, outcome)
    }

    /// Keeps a command until it is used. One whose SQL call failed would stay for the server to use
    /// later, so the client's next word on the same matter replaces it.
    pub fn keep(&self, command: Command) {
        let mut commands = self.commands.lock();
        commands.retain(|earlier| !supersedes(&command, earlier));
        if commands.len() == MAX_COMMANDS {
            commands.pop_front();
        }
        commands.push_back(command);
    }

    /// Uses up the newest command that `fits`, and returns what that made of it.
    pub fn take<T>(&self, fits: impl Fn(&Command) -> Option<T>) -> Option<T> {
        let mut commands = self.commands.lock();
        let (at, found) =
            commands.iter().enumerate().rev().find_map(|(at, c)| Some((at, fits(c)?)))?;
        commands.remove(at);
        Some(found)
    }

    pub fn has(&self, command: &Command) -> bool {
        self.commands.lock().contains(command)
    }
}

fn replayed() -> Failure {
    let message = "the sealed command was accepted before, or comes too late";
    Failure::new(Code::INSUFFICIENT_PRIVILEGE, message).hint("Seal it anew.")
}

fn supersedes(later: &Command, earlier: &Command) -> bool {
    use Command::{Allow, CreateBlindIndex, DropBlindIndex, Headline};
    match (later, earlier) {
        (Allow { column: a, .. }, Allow { column: b, .. })
        | (
            CreateBlindIndex { column: a, .. } | DropBlindIndex { column: a },
            CreateBlindIndex { column: b, .. } | DropBlindIndex { column: b },
        ) => a == b,
        (
            Command::CreateVault { name: a, .. } | Command::DropVault { name: a },
            Command::CreateVault { name: b, .. } | Command::DropVault { name: b },
        ) => a == b,
        (
            Command::ChangeDeviceKey { name: a, .. },
            Command::ChangeDeviceKey { name: b, change: DeviceChange::AllowComparisons },
        ) => a == b,
        (Headline(a), Headline(b)) => a == b,
        _ => false,
    }
}

impl Window {
    fn admit(&mut self, number: u64) -> bool {
        let shift = |bits: u128, by: u64| bits.checked_shl(by.try_into().ok()?);
        if number > self.highest {
            self.seen = shift(self.seen, number - self.highest).unwrap_or(0);
            self.highest = number;
        }
        let bit = shift(1, self.highest - number).filter(|bit| self.seen & bit == 0);
        self.seen |= bit.unwrap_or(0);
        bit.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_window_admits_what_a_set_of_recent_numbers_would() {
        let mut window = Window { highest: 1, seen: 0b11 };
        let mut seen = BTreeSet::from([0u64, 1]);
        let wandering = (0..5000u64).map(|i| i / 4 + i * 7919 % 200);
        for number in wandering.chain([1 << 40, 1 << 40, 9, u64::MAX, u64::MAX - 127, 0]) {
            let recent = number >= seen.last().unwrap().saturating_sub(127);
            assert_eq!(window.admit(number), recent && seen.insert(number), "{number}");
        }
    }
}
