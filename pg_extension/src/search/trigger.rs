//! Keeps an index current: each statement that changes indexed columns adds one pending batch.
//!
//! A row trigger collects the changes and a statement trigger writes them. Transition tables would
//! be simpler, but they miss the rows that MERGE moves between partitions.

use std::{
    cell::RefCell,
    rc::{Rc, Weak},
};

use bsse_wire::{Code, Failure};
use pgrx::{pg_extern, pg_sys::Oid};

use super::{batch::Batch, catalog::SearchIndex};
use crate::pg::{
    call::{Call, Dynamic},
    error::raise,
    relation::Table,
    rows::{self, Firing, Rows},
    spi,
    transaction::{self, Snapshot, Subtransaction},
};

thread_local! {
    /// The batches of the statements under way. Each is written in the subtransaction that made its
    /// changes, so that they are rolled back together.
    static OPEN: RefCell<Vec<(Subtransaction, Batch)>> = const { RefCell::new(Vec::new()) };
    /// What the TRUNCATEs under way have taken out of their indexes.
    static DOOMED: RefCell<Vec<Weak<Files>>> = const { RefCell::new(Vec::new()) };
}

/// Tables, each with the file that it had.
type Files = Vec<(Table, Oid)>;

/// Fires after each row and each statement, and before TRUNCATE.
#[pg_extern]
fn follow_writes(call: Call) -> Dynamic {
    let firing = Firing::of(call);
    let table = firing.table();
    if firing.is_truncate() {
        truncate(&firing);
    } else if rows::in_logical_replication() {
        // It has no keys. Another trigger marks the index stale.
    } else if let Some((old, new)) = firing.change() {
        if let Some(mut batch) = resume(table).or_else(|| batch_for(table)) {
            batch.note(table, old, new);
            OPEN.with_borrow_mut(|open| open.push((transaction::subtransaction(), batch)));
        }
    } else if let Some(batch) = resume(table) {
        batch.tables().for_each(require_lasting_file);
        batch.finish();
    }
    firing.done()
}

#[pg_extern]
fn in_logical_replication() -> bool {
    rows::in_logical_replication()
}

/// Forgets the changes of a subtransaction that is rolled back, or of the whole transaction.
pub fn discard(rolled_back: Option<Subtransaction>) {
    OPEN.with_borrow_mut(|open| open.retain(|(id, _)| rolled_back.is_some_and(|gone| *id != gone)));
}

/// Refuses to commit changes that no statement trigger came to write.
pub fn before_commit() {
    if OPEN.with_borrow(|open| !open.is_empty()) {
        let message = "rows were written that did not reach their search index";
        raise(
            Failure::new(Code::NOT_IN_PREREQUISITE_STATE, message)
                .hint("One of its triggers is missing. Restore them with bsse_reindex()."),
        );
    }
}

/// A batch for changes to `table` that fire no trigger, if a search index follows it.
pub fn batch_for(table: Table) -> Option<Batch> {
    followed_index(table).map(Batch::new)
}

fn resume(table: Table) -> Option<Batch> {
    let current = transaction::subtransaction();
    OPEN.with_borrow_mut(|open| {
        let at = open.iter().position(|(id, batch)| *id == current && batch.covers(table))?;
        Some(open.swap_remove(at).1)
    })
}

/// An index that was made after the transaction's snapshot must follow its writes too.
fn followed_index(table: Table) -> Option<SearchIndex> {
    SearchIndex::covering(table, &Snapshot::latest()).filter(|index| index.follows_writes)
}

/// Makes an index stale as soon as one of its triggers is silenced. An event trigger would come too
/// late: the same `ALTER TABLE` can run a function that writes, and can enable the trigger again.
pub fn after_alter(trigger: Oid) {
    let sql = "SELECT tgrelid FROM pg_trigger WHERE oid = $1 AND tgname ^@ 'bsse_search_'";
    for table in spi::select(&Snapshot::latest(), sql, &[&trigger], |row| row.get::<Oid>(0)) {
        spi::execute("SELECT bsse.follow_triggers($1)", &[&table]);
    }
}

/// A trigger of TRUNCATE, or an expression that a rewrite evaluates, can write to a file that is about
/// to be discarded. PostgreSQL loses such a write, and the index would not.
fn require_lasting_file(table: Table) {
    let doomed: Vec<_> = DOOMED.with_borrow(|all| all.iter().filter_map(Weak::upgrade).collect());
    let sql = "SELECT FROM pg_class WHERE relrewrite = $1";
    if doomed.iter().any(|files| files.contains(&(table, table.file())))
        || table.may_be_under_ddl()
            && !spi::select(&Snapshot::latest(), sql, &[&table.0], |_| ()).is_empty()
    {
        let name = table.name();
        let message =
            format!("cannot write to \"{name}\" while it is being truncated or rewritten");
        let hint = "Its search index would keep what the table loses. Write in a later statement.";
        raise(Failure::new(Code::new("55006"), message).hint(hint));
    }
}

fn truncate(firing: &Firing) {
    let table = firing.table();
    let Some(index) = followed_index(table) else { return };
    let tables = if table == index.source { &index.relations[..] } else { &[table] };
    let files = Rc::new(Files::from_iter(tables.iter().map(|&table| (table, table.file()))));
    DOOMED.with_borrow_mut(|doomed| {
        doomed.retain(|files| files.strong_count() > 0);
        doomed.push(Rc::downgrade(&files));
    });
    firing.keep_for_statement(files);
    if table == index.source {
        index.storage.truncate();
    } else if table.stores_rows() && !index.storage.is_empty() {
        // Only a part of the tree goes. When all does, the source's trigger has fired first.
        let (mut batch, mut rows) = (Batch::new(index), Rows::scan(table));
        while let Some(row) = rows.advance() {
            batch.note(table, Some(row), None);
        }
        batch.finish();
    }
}
