//! The server's side of one vault.

use bsse_search::{Id, Label, history::Entry};
use bsse_wire::Failure;

/// One for each thing asked for, in that order; `None` where nothing is stored.
pub type Values = Vec<Option<Vec<u8>>>;

/// Where a vault lies. Every call is a round trip to an untrusted server. An honest one keeps all
/// the changes of a request or none, and shows a request its own.
pub trait Store {
    /// The sealed head. With `lock`, no other writer gets it until this one has ended.
    fn head(&mut self, lock: bool) -> Result<Option<Vec<u8>>, Failure>;

    /// The nodes of these entries of the history.
    fn history(&mut self, numbers: &[u64]) -> Result<Values, Failure>;

    /// The blocks of these labels.
    fn blocks(&mut self, labels: &[Label]) -> Result<Values, Failure>;

    /// Adds blocks to a group.
    fn write(&mut self, group: Id, blocks: Vec<(Label, Vec<u8>)>) -> Result<(), Failure>;

    /// Deletes the blocks of these groups.
    fn discard(&mut self, groups: &[Id]) -> Result<(), Failure>;

    /// Replaces the head, and adds its entry to the history.
    fn advance(&mut self, head: Vec<u8>, entry: Entry) -> Result<(), Failure>;
}
