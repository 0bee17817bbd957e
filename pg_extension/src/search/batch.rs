//! The changes of one statement, on their way to one index.

use std::collections::HashMap;

use bsse_wire::{Change, Code, Failure, Id, Row, WriteGoal};
use pgrx::pg_sys::Oid;

use super::{
    catalog::{Columns, SearchIndex},
    feed, merger,
    owners::Owners,
};
use crate::{
    keyring,
    pg::{error::raise, relation::Table, rows::Tuple, settings, transaction::Snapshot},
    session::Session,
};

/// A statement that changes more than this is written in several batches.
const MAX_BYTES: usize = 32 << 20;

pub struct Batch {
    index: SearchIndex,
    session: Option<Session>,
    /// By partition.
    columns: HashMap<Oid, Columns>,
    /// Whether each keyring seen so far has a part that follows writes.
    followed: HashMap<Id, bool>,
    owners: Owners,
    changes: Vec<Change>,
    bytes: usize,
}

impl Batch {
    pub fn new(index: SearchIndex) -> Self {
        Self {
            owners: Owners::new(&index.storage),
            index,
            session: Session::current(),
            columns: HashMap::new(),
            followed: HashMap::new(),
            changes: Vec::new(),
            bytes: 0,
        }
    }

    pub fn covers(&self, table: Table) -> bool {
        self.index.relations.contains(&table)
    }

    /// The source, or those of its partitions that were written to.
    pub fn tables(&self) -> impl Iterator<Item = Table> {
        self.columns.keys().copied().map(Table)
    }

    /// Takes note of a row of `table` that was inserted, updated or deleted.
    pub fn note(&mut self, table: Table, old: Option<Tuple>, new: Option<Tuple>) {
        let columns = self.columns.entry(table.0).or_insert_with(|| self.index.columns(table));
        if let (Some(old), Some(new)) = (&old, &new)
            && columns.all().all(|column| old.shares(new, column))
        {
            return;
        }
        let read = |tuple: Tuple| {
            let row = feed::with_stable_text(columns, || feed::read(columns, &tuple));
            (feed::keyring_of(columns, &row), row)
        };
        let (old, new) = (old.map(read), new.map(read));
        if old == new {
            return;
        }
        if let Some((keyring, row)) = old {
            let owner = keyring.unwrap_or_else(|| self.recorded_owner(&row, -1));
            self.push(owner, Change::Delete(row));
        }
        if let Some((keyring, row)) = new {
            let owner = keyring.unwrap_or_else(|| self.recorded_owner(&row, 1));
            self.push(owner, Change::Add(row));
        }
    }

    pub fn finish(mut self) {
        self.write();
        self.owners.save();
    }

    fn push(&mut self, owner: Id, change: Change) {
        if self.is_followed(owner, &change) {
            self.bytes += feed::size(&change);
            self.changes.push(change);
        }
        if self.bytes >= MAX_BYTES {
            self.write();
        }
    }

    fn write(&mut self) {
        let Some(columns) = self.columns.values().next().filter(|_| !self.changes.is_empty())
        else {
            return;
        };
        let (session, index) = (self.session(), &self.index);
        let goal = WriteGoal::Batch { merge_after: settings::merge_after() };
        let changes = self.changes.drain(..);
        let (batch, merge) = feed::write(session, index, index.definition(columns), goal, changes);
        index.storage.add_batch(session.keyring(), &batch);
        merger::request(index.source, merge);
        self.bytes = 0;
    }

    /// Whether the change goes to the index. One that should, but that this session has no keys
    /// for, is an error. The rows of a keyring that is gone can be deleted by anyone.
    fn is_followed(&mut self, owner: Id, change: &Change) -> bool {
        if let Some(&known) = self.followed.get(&owner) {
            return known;
        }
        let own = self.session.is_some_and(|session| session.keyring() == owner);
        let followed = !self.index.storage.is_unbuilt(owner, &Snapshot::latest())
            && (own || matches!(change, Change::Add(_)) || keyring::record(owner).is_some());
        if followed && self.session().keyring() != owner {
            let message = "the row belongs to another keyring, whose search index must follow it";
            raise(
                Failure::new(Code::INSUFFICIENT_PRIVILEGE, message)
                    .hint("Log in to that keyring, or leave its rows out with bsse_readable()."),
            );
        }
        self.followed.insert(owner, followed);
        followed
    }

    /// The keyring of a row that holds no encrypted value to name one.
    fn recorded_owner(&mut self, row: &Row, copies: i32) -> Id {
        let recorded = if copies < 0 { self.owners.find(&row.key) } else { None };
        let owner = recorded.unwrap_or_else(|| self.session().keyring());
        self.owners.note(&row.key, owner, copies);
        owner
    }

    fn session(&self) -> Session {
        self.session.unwrap_or_else(|| raise(crate::session::not_logged_in()))
    }
}
