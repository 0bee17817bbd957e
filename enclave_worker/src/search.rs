//! Runs the search engine for a session, with the backend as its store.

mod audit;
mod backlog;
mod part;
mod query;
mod relay;
mod store;
mod write;

use bsse_search::{MergeMode, State};
use bsse_wire::{Failure, IndexDefinition, IndexRecord, IndexState, Merged, Reply, ticket};

pub use self::{
    audit::audit,
    backlog::Backlog,
    query::{count, headline, search},
    write::write,
};
use self::{part::Part, store::PeerStore};
use crate::{keyring::Keyring, peer::Peer, worker::Worker};

pub fn merge(
    worker: &Worker,
    peer: &mut Peer,
    keyring: &Keyring,
    definition: &IndexDefinition,
    state: &IndexState,
    mode: MergeMode,
) -> Result<Reply, Failure> {
    let part = Part::new(keyring, definition)?;
    let _merging = worker.backlog.merging(part.id);
    let is_awaited =
        |manifest| state.tickets.as_ref().is_none_or(|held| held.contains(&ticket(manifest)));
    let merged = relay::run(&mut PeerStore::new(peer), Some(worker.engine.budget()), |relay| {
        part.index(&worker.engine).merge_awaiting(relay, &engine_state(state), mode, &is_awaited)
    })?;
    Ok(Reply::Merged(merged.map(|merged| Merged {
        manifest: wire_record(merged.manifest),
        consumed: merged.consumed,
        dropped: merged.dropped,
    })))
}

fn engine_state(state: &IndexState) -> State<'_> {
    State { manifest: state.manifest, pending: &state.pending }
}

fn wire_record(record: bsse_search::Record) -> IndexRecord {
    IndexRecord { id: record.id, sealed: record.sealed.into() }
}
