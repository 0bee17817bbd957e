//! Tells merges which batches may still be on their way, so that they can refuse all others as
//! replays.
//!
//! A batch names the manifest that was newest when it was written, and its transaction holds that
//! manifest's ticket, a shared lock that nobody ever waits for. Once a manifest has been replaced and
//! its ticket is free, each batch that names it has been committed or never will be.

use bsse_wire::{Id, IndexState, Origin, ticket};

use super::catalog::SearchIndex;
use crate::pg::{
    lock::Lock,
    relation::Table,
    spi,
    transaction::{self, Snapshot},
};

/// The tickets of a table's index that are held. `None` if that is of no use.
pub struct Held(Option<Vec<u8>>);

/// The origin of a batch that this transaction is about to write. It must hold a lock on the table
/// that keeps a rebuild out.
pub fn of_new_batch(index: &SearchIndex, keyring: Id) -> Origin {
    let manifest = |snapshot: Snapshot| index.storage.manifest(keyring, &snapshot);
    let mut newest = manifest(Snapshot::latest());
    loop {
        hold(index.source, newest);
        let held = std::mem::replace(&mut newest, manifest(Snapshot::latest()));
        if held == newest {
            break;
        }
    }
    let is_current = transaction::is_read_committed();
    let visible = if is_current { newest } else { manifest(Snapshot::of_next_statement()) };
    Origin { newest, visible }
}

impl Held {
    /// A merge calls this with its lock taken, and before it takes its snapshot. That then shows
    /// the batches of each writer who has let go; a transaction's one snapshot need not.
    pub fn now(source: Table) -> Self {
        let sql = "SELECT DISTINCT objid::integer FROM pg_locks \
                   WHERE locktype = 'advisory' AND classid = $1 AND objsubid = $2 AND objid < 256";
        let space = Lock::TICKETS as i16;
        let read = |row: spi::Row| row.get::<i32>(0) as u8;
        Self(
            transaction::is_read_committed()
                .then(|| spi::select(&Snapshot::latest(), sql, &[&source.0, &space], read)),
        )
    }

    /// Completes the state that a merge starts from. Until the merge commits, writers go on finding
    /// the manifest that it replaces, so it holds that one's ticket for them.
    pub fn add_to(self, source: Table, state: &mut IndexState) {
        hold(source, state.manifest);
        state.tickets = self.0.map(|held| [held, vec![ticket(state.manifest)]].concat());
    }
}

fn hold(source: Table, manifest: Option<Id>) {
    Lock::Ticket(source.0, ticket(manifest)).acquire();
}
