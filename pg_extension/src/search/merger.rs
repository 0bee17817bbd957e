//! Merging: on request, and in the background when the worker says that one is due.

use std::{collections::HashSet, time::Duration};

use bsse_wire::{
    Answer, Code, Failure, Id, IndexDefinition, IndexState, Need, Operation, Reply, Request, Token,
};
use pgrx::{pg_extern, pg_sys::Oid};

use super::{catalog::SearchIndex, origin::Held, shards};
use crate::{
    keyring,
    pg::{
        background,
        error::{OrRaise, raise, required},
        lock::{Lock, Mode},
        relation::Table,
        settings,
        transaction::Snapshot,
    },
    session::Session,
    worker::{self, unexpected},
};

/// How long a merger lets batches gather when they come faster than it merges. A few large segments
/// cost much less than many small ones, each with its own dictionary and soon to be rewritten.
const REST: Duration = Duration::from_millis(400);

#[pg_extern]
pub fn merge(source: Option<Oid>) {
    let source = Table(required(source, "source")).lock_as_owner(Mode::AccessShare);
    fold(source, |index, state| Operation::Merge { index, state });
}

/// Repeats `operation` on the locked `source` until it has folded all that was pending.
pub fn fold(source: Table, operation: fn(IndexDefinition, IndexState) -> Operation) {
    let session = Session::require();
    let keyring = session.keyring();
    let storage_locks = locks(&SearchIndex::of(source, &Snapshot::latest()), keyring);
    storage_locks.into_iter().for_each(Lock::acquire);
    // A long backlog takes several passes. Batches that arrive meanwhile are not waited for.
    let mut backlog = None;
    loop {
        let tickets = Held::now(source);
        let snapshot = Snapshot::of_next_statement();
        let index = SearchIndex::of(source, &snapshot);
        index.require_fresh();
        let mut state =
            index.storage.state(keyring, &snapshot).ok_or_else(|| index.unbuilt()).or_raise();
        let backlog =
            backlog.get_or_insert_with(|| HashSet::<Id>::from_iter(state.pending.iter().copied()));
        tickets.add_to(source, &mut state);
        if !state.pending.iter().all(|id| backlog.contains(id)) {
            state.pending.retain(|id| backlog.contains(id));
            state.tickets = None;
        }
        let ask = |index, state, meet: &mut dyn FnMut(Need) -> Answer| {
            session.exchange(operation(index, state), meet)
        };
        if pass(&index, keyring, &snapshot, state, &[], ask) == 0 {
            return;
        }
    }
}

/// Starts a background merge after this transaction, if the worker has handed out a token for one.
pub fn request(source: Table, token: Option<Token>) {
    if let Some(token) = token {
        background::request(format!("{} {}", source.0.to_u32(), token.expose()));
    }
}

/// The life of a background merger. It waits for no lock, and gives way to whoever wants one of its
/// own, as autovacuum does.
pub fn run(task: &str) {
    if task == shards::TASK {
        return shards::tend();
    }
    let (source, token) = task.split_once(' ').expect("`request` wrote the task");
    let source = Table(source.parse::<u32>().expect("`request` wrote the task").into());
    let token: Token = token.parse().or_raise();
    let mut least = 1;
    while background::transaction(|| background_pass(source, token, least)).is_some() {
        least = settings::merge_after().max(1) as usize;
        if background::transaction(|| count_pending(source, token.keyring)) < Some(least) {
            return;
        }
        background::rest(REST);
    }
}

fn count_pending(source: Table, keyring: Id) -> Option<usize> {
    try_locks(source, keyring)?;
    let snapshot = Snapshot::latest();
    Some(SearchIndex::covering(source, &snapshot)?.storage.state(keyring, &snapshot)?.pending.len())
}

/// Merges if at least `least` batches are pending.
fn background_pass(source: Table, token: Token, least: usize) -> Option<()> {
    let (index, held) = try_locks(source, token.keyring)?;
    let tickets = Held::now(index.source);
    let snapshot = Snapshot::latest();
    let index = SearchIndex::covering(source, &snapshot).filter(|index| index.stale.is_none())?;
    let mut state = index.storage.state(token.keyring, &snapshot)?;
    tickets.add_to(index.source, &mut state);
    let record = keyring::record(token.keyring).filter(|_| state.pending.len() >= least)?.into();
    let ask = |index, state, meet: &mut dyn FnMut(Need) -> Answer| {
        worker::exchange(&Request::BackgroundMerge { token, record, index, state }, meet)
    };
    pass(&index, token.keyring, &snapshot, state, &held, ask);
    Some(())
}

/// Takes all of a background merger's locks, if they are free.
fn try_locks(source: Table, keyring: Id) -> Option<(SearchIndex, Vec<Lock>)> {
    let source_lock = Lock::Table(source.0, Mode::AccessShare);
    source_lock.try_acquire().then_some(())?;
    let index = SearchIndex::covering(source, &Snapshot::latest())?;
    let mut held = locks(&index, keyring).to_vec();
    held.iter().all(|lock| lock.try_acquire()).then_some(())?;
    held.push(source_lock);
    Some((index, held))
}

/// What a merge holds. Only the last, one for each keyring, conflicts with another merge, and none
/// with a search or a write.
fn locks(index: &SearchIndex, keyring: Id) -> [Lock; 5] {
    let table = |name| Lock::Table(index.storage.table(name).0, Mode::RowExclusive);
    let slot = u32::from_be_bytes([keyring[0], keyring[1], keyring[2], keyring[3]]);
    let slot = Lock::Slot(index.source.0, slot);
    [table("parts"), table("pending"), table("blocks"), table("history"), slot]
}

/// One merge, which stops if a lock in `yielding` is wanted. Returns how many batches it left.
fn pass(
    index: &SearchIndex,
    keyring: Id,
    snapshot: &Snapshot,
    state: IndexState,
    yielding: &[Lock],
    ask: impl FnOnce(
        IndexDefinition,
        IndexState,
        &mut dyn FnMut(Need) -> Answer,
    ) -> Result<Reply, Failure>,
) -> usize {
    shards::request_tending();
    let pending = state.pending.len();
    let mut meet = |need| {
        if yielding.iter().any(|lock| lock.is_wanted()) {
            raise(Failure::new(Code::LOCK_NOT_AVAILABLE, "the merge gave way to another process"));
        }
        match need {
            Need::Store { segment, blocks } => index.storage.store(keyring, segment, &blocks),
            Need::IndexEntry { number, nodes } => index.storage.add_entry(keyring, number, &nodes),
            need => index.storage.read(keyring, snapshot, need),
        }
    };
    match ask(index.definition(&index.columns(index.source)), state, &mut meet).or_raise() {
        Reply::Merged(None) => 0,
        Reply::Merged(Some(merged)) => {
            index.storage.apply(keyring, &merged);
            pending.saturating_sub(merged.consumed.len())
        }
        _ => unexpected(),
    }
}
