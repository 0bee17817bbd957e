//! Keeps an index current: each statement that changes indexed columns adds one pending batch.

use std::{collections::HashMap, iter};

use bsse_wire::{Change, Code, Failure, Id, Row, WriteGoal};
use pgrx::pg_extern;

use super::{
    catalog::{Columns, SearchIndex},
    feed, merger,
    owners::Owners,
};
use crate::{
    keyring,
    pg::{
        call::{Call, Dynamic},
        error::raise,
        rows::{self, Firing, Rows},
        settings,
        transaction::Snapshot,
    },
    session::Session,
};

/// Fires after each INSERT, UPDATE and DELETE statement, and before each TRUNCATE.
#[pg_extern]
fn follow_writes(call: Call) -> Dynamic {
    let firing = Firing::of(call);
    let table = firing.table();
    // An index that was made after the transaction's snapshot must follow its writes too.
    let index = SearchIndex::covering(table, &Snapshot::latest());
    match index.filter(|index| index.stale.is_none()) {
        None => {}
        Some(index) if !firing.is_truncate() => {
            follow(&index, firing.old_rows(), firing.new_rows())
        }
        Some(index) if table == index.source => index.storage.truncate(),
        // When the whole table is truncated, its own trigger has fired first.
        Some(index) if table.stores_rows() && !index.storage.is_empty() => {
            follow(&index, Some(Rows::scan(table)), None);
        }
        Some(_) => {}
    }
    firing.done()
}

#[pg_extern]
fn in_logical_replication() -> bool {
    rows::in_logical_replication()
}

fn follow(index: &SearchIndex, mut old: Option<Rows>, mut new: Option<Rows>) {
    let Some(table) = old.as_ref().or(new.as_ref()).map(Rows::table) else { return };
    let columns = index.columns(table);
    let mut gate = Gate::new(index, &columns);
    feed::with_stable_text(&columns, || {
        let next = |rows: &mut Option<Rows>| {
            let row = rows.as_mut()?.advance().map(|tuple| feed::read(&columns, &tuple));
            row.or_else(|| rows.take().and(None))
        };
        // An UPDATE lists old and new rows in step. Were they not, the result would still be right.
        let mut changes = iter::repeat_with(|| (next(&mut old), next(&mut new)))
            .take_while(|(old, new)| old.is_some() || new.is_some())
            .filter(|(old, new)| old != new)
            .flat_map(|(old, new)| [old.map(Change::Delete), new.map(Change::Add)])
            .flatten()
            .filter(|change| gate.admits(change))
            .peekable();
        if changes.peek().is_some() {
            let goal = WriteGoal::Batch { merge_after: settings::merge_after() };
            let (batch, merge) = feed::write(index, index.definition(&columns), goal, changes);
            index.storage.add_batch(Session::require().keyring(), &batch);
            merger::request(index.source, merge);
        }
    });
    gate.owners.save();
}

/// Decides whose part of the index each change concerns.
struct Gate<'a> {
    index: &'a SearchIndex,
    columns: &'a Columns,
    owners: Owners,
    /// Whether each keyring seen so far has a part that follows writes.
    followed: HashMap<Id, bool>,
}

impl<'a> Gate<'a> {
    fn new(index: &'a SearchIndex, columns: &'a Columns) -> Self {
        Self { index, columns, owners: Owners::new(&index.storage), followed: HashMap::new() }
    }

    /// Whether the change goes to the index. One that should, but that this session has no keys
    /// for, is an error.
    fn admits(&mut self, change: &Change) -> bool {
        let owner = match change {
            Change::Add(row) => self.owner(row, 1),
            Change::Delete(row) => self.owner(row, -1),
        };
        let storage = &self.index.storage;
        *self.followed.entry(owner).or_insert_with(|| {
            let own = Session::current().is_some_and(|session| session.keyring() == owner);
            let followed = !storage.is_unbuilt(owner, &Snapshot::latest())
                && (own || matches!(change, Change::Add(_)) || keyring::record(owner).is_some());
            if followed && Session::require().keyring() != owner {
                let message =
                    "the row belongs to another keyring, whose search index must follow it";
                raise(
                    Failure::new(Code::INSUFFICIENT_PRIVILEGE, message).hint(
                        "Log in to that keyring, or leave its rows out with bsse_readable().",
                    ),
                );
            }
            followed
        })
    }

    fn owner(&mut self, row: &Row, copies: i32) -> Id {
        feed::keyring_of(self.columns, row).unwrap_or_else(|| {
            let recorded = if copies < 0 { self.owners.find(&row.key) } else { None };
            let owner = recorded.unwrap_or_else(|| Session::require().keyring());
            self.owners.note(&row.key, owner, copies);
            owner
        })
    }
}
