//! The epochs of a keyring's part of an index. Its manifest and its batches are sealed under one
//! each, and hold the keys of its segments.

use std::{collections::HashMap, iter};

use bsse_wire::{EpochId, Id, WriteGoal};

use super::{catalog::SearchIndex, feed, merger, storage::uuid};
use crate::{
    pg::{error::OrRaise, lock::Mode, relation::Table, spi, transaction::Snapshot},
    session::Session,
};

/// How many records `keyring` has in the index of `source`, under each epoch.
pub fn count(source: Table, keyring: Id) -> HashMap<EpochId, i64> {
    let snapshot = Snapshot::latest();
    let index = SearchIndex::covering(source, &snapshot).filter(|index| index.source == source);
    let Some(SearchIndex { storage, .. }) = index else { return HashMap::new() };
    let (parts, pending) = (storage.name("parts"), storage.name("pending"));
    // A sealed record starts with its epoch's id.
    let sql = format!(
        "SELECT substr(sealed, 1, $2), count(*) FROM ( \
           SELECT manifest FROM {parts} WHERE keyring = $1 AND manifest IS NOT NULL \
           UNION ALL SELECT value FROM {pending} WHERE keyring = $1) records (sealed) \
         GROUP BY 1"
    );
    let read = |row: spi::Row| (row.get::<Vec<u8>>(0).try_into().unwrap_or_default(), row.get(1));
    let width = size_of::<EpochId>() as i32;
    spi::select(&snapshot, &sql, &[&uuid(keyring), &width], read).into_iter().collect()
}

/// Merges the session's part of the index that covers `table`, whose rows have been moved to the
/// newest epoch. That drops what their old versions left. Returns false if the part needs a build.
pub fn renew(table: Table) -> bool {
    let session = Session::require();
    let covering = || SearchIndex::covering(table, &Snapshot::latest());
    let Some(SearchIndex { source, .. }) = covering() else { return true };
    // As any writer of a batch does, which keeps a rebuild out.
    source.lock_as_owner(Mode::RowExclusive);
    let Some(index) = covering() else { return true };
    if index.stale.is_some() || index.storage.is_unbuilt(session.keyring(), &Snapshot::latest()) {
        return false;
    }
    let newest = session.client().or_raise().epoch;
    if count(index.source, session.keyring()).keys().any(|&epoch| epoch != newest) {
        // A merge with nothing to fold would leave the manifest as it is.
        let definition = index.definition(&index.columns(index.source));
        let goal = WriteGoal::Batch { merge_after: 0 };
        let (empty, _) = feed::write(session, &index, definition, goal, iter::empty());
        index.storage.add_batch(session.keyring(), &empty);
    }
    merger::merge(Some(index.source.0));
    true
}
