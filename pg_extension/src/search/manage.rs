//! Creating, rebuilding and dropping a search index. The DDL is in `sql/30-search-catalog.sql`.

use std::{collections::BTreeSet, iter};

use bsse_wire::{Change, Code, Failure, WriteGoal};
use pgrx::{Uuid, name, pg_extern, pg_sys::Oid, prelude::TableIterator};

use super::{catalog::SearchIndex, feed, owners::Owners, shards};
use crate::{
    keyring,
    pg::{
        error::{raise, required},
        lock::{Lock, Mode},
        relation::Table,
        rows::Rows,
        spi,
        transaction::{self, Snapshot},
    },
    session::Session,
};

#[pg_extern]
fn create_search_index(
    source: Option<Oid>,
    words: Option<Vec<Option<String>>>,
    filters: Option<Vec<Option<String>>>,
    language: Option<&str>,
    unaccent: Option<bool>,
    positions: Option<bool>,
) {
    let source = lock_for_build(source);
    spi::execute(
        "SELECT bsse.define_search_index($1, $2, $3, $4, $5, $6, $7, $8)",
        &[
            &source.0,
            &Uuid::from_bytes(bsse_crypto::random()),
            &required(words, "words"),
            &required(filters, "filters"),
            &required(language, "language").to_lowercase(),
            &required(unaccent, "unaccent"),
            &required(positions, "positions"),
            &i32::from(keyring::describe_worker().analyzer_version),
        ],
    );
    build(source);
}

#[pg_extern]
fn reindex(source: Option<Oid>) {
    build(lock_for_build(source));
}

#[pg_extern]
fn drop_search_index(source: Option<Oid>) {
    let source = Table(required(source, "source")).lock_as_owner(Mode::AccessExclusive);
    SearchIndex::of(source, &Snapshot::latest());
    spi::execute("SELECT bsse.remove_search_index($1)", &[&source.0]);
}

#[pg_extern]
fn search_index_figures(
    source: Oid,
) -> TableIterator<
    'static,
    (
        name!(storage, Oid),
        name!(segments, i64),
        name!(bytes, Option<i64>),
        name!(pending, i64),
        name!(state, String),
    ),
> {
    let snapshot = Snapshot::of_statement();
    let sql = "SELECT FROM pg_catalog.has_any_column_privilege($1, 'SELECT') may WHERE NOT may";
    if !spi::select_as_caller(&snapshot, sql, &[&source], |_| ()).is_empty() {
        let message = format!("permission denied for table {}", Table(source).name());
        raise(Failure::new(Code::INSUFFICIENT_PRIVILEGE, message));
    }
    let read = |row: spi::Row| (row.get(0), row.get(1), row.nullable(2), row.get(3), row.get(4));
    let sql = "SELECT * FROM bsse.measure_search_index($1)";
    TableIterator::new(spi::select(&snapshot, sql, &[&source], read))
}

/// Refuses to go on if the transaction's snapshot is out of date about the indexes of these tables,
/// or of all for `None`. Our SQL reads the catalogs under that snapshot, but DDL acts on them as
/// they now stand.
#[pg_extern]
fn require_current_catalog(tables: Option<Vec<Option<Oid>>>) {
    if transaction::is_read_committed() {
        return;
    }
    let sql = "SELECT (i, tree, bsse.primary_key(source), ARRAY( \
                   SELECT partrelid FROM pg_partitioned_table WHERE partrelid = ANY (tree) ORDER BY 1 \
               ))::text \
               FROM bsse.search_indexes i, bsse.table_tree(source) tree \
               WHERE $1 IS NULL OR (relations || tree)::oid[] && $1 \
               ORDER BY number";
    let read = |snapshot| spi::select(&snapshot, sql, &[&tables], |row| row.get::<String>(0));
    if read(Snapshot::of_next_statement()) != read(Snapshot::latest()) {
        let message = "a search index or its table has changed since the transaction began";
        raise(Failure::new(Code::SERIALIZATION_FAILURE, message).hint("Retry the transaction."));
    }
}

/// Locks writers out, and lets readers go on.
fn lock_for_build(source: Option<Oid>) -> Table {
    let source = Table(required(source, "source")).lock_as_owner(Mode::ShareRowExclusive);
    Session::require();
    source
}

/// Keeps more from being attached once they have been checked. `LOCK` would take a name, which can
/// pass to a view of any table.
fn lock_partitions(source: Table) {
    let sql = "SELECT inhrelid FROM pg_inherits WHERE inhparent = $1 ORDER BY 1 DESC";
    let mut rest = vec![source.0];
    while let Some(table) = rest.pop() {
        Lock::Table(table, Mode::ShareRowExclusive).acquire();
        rest.extend(spi::select(&Snapshot::latest(), sql, &[&table], |row| row.get::<Oid>(0)));
    }
}

/// Builds the session's keyring's part from the table.
fn build(source: Table) {
    let session = Session::require();
    let keyring = session.keyring();
    require_current_catalog(Some(vec![Some(source.0)]));
    let index = SearchIndex::of(source, &Snapshot::latest());
    for partition in &index.relations {
        Lock::Table(partition.0, Mode::ShareRowExclusive).acquire();
        partition.require_not_in_use("index");
    }
    Lock::Table(index.storage.table("parts").0, Mode::Exclusive).acquire();
    if !index.storage.is_empty() {
        // An older snapshot would not see all that has to go.
        transaction::require_read_committed("a search index can be rebuilt");
    }
    // What made the index stale did so for every keyring.
    let was_followed = index.follows_writes;
    index.storage.clear(was_followed.then_some(keyring));
    if !was_followed {
        lock_partitions(source);
        let sql = "SELECT bsse.refit_search_index($1)";
        let triggers = spi::execute_returning(sql, &[&source.0], |row| row.get::<String>(0));
        spi::execute_as_caller(&triggers[0]);
        spi::execute("SELECT bsse.revive_search_index($1)", &[&source.0]);
    }

    let index = SearchIndex::of(source, &Snapshot::latest());
    let (mut owners, mut others) = (Owners::new(&index.storage), BTreeSet::new());
    let rows = index.relations.iter().filter(|table| table.stores_rows()).flat_map(|&table| {
        let (columns, mut rows) = (index.columns(table), Rows::scan(table));
        let encrypted = rows.encrypted_columns();
        iter::from_fn(move || {
            let tuple = rows.advance()?;
            let row = feed::read(&columns, &tuple);
            let indexed = feed::keyring_of(&columns, &row);
            let owner = indexed.or_else(|| feed::keyring_in(&encrypted, &tuple));
            Some((row, indexed.is_some(), owner))
        })
    });
    let own_rows = rows.filter_map(|(row, names_its_owner, owner)| {
        // Other keyrings' parts stay as they are, so a row must stay in the one that has it.
        let recorded = if names_its_owner { None } else { owners.find(&row.key) };
        let owner = recorded.filter(|_| was_followed).or(owner).or(recorded).unwrap_or(keyring);
        if !names_its_owner {
            owners.note(&row.key, owner, 1);
        }
        if owner != keyring {
            others.insert(owner);
        }
        (owner == keyring).then_some(Change::Add(row))
    });
    let columns = index.columns(source);
    let (manifest, _) = feed::with_stable_text(&columns, || {
        feed::write(session, &index, index.definition(&columns), WriteGoal::Manifest, own_rows)
    });
    index.storage.set_manifest(keyring, &manifest);
    index.storage.mark_unbuilt(&Vec::from_iter(others));
    owners.replace();
    shards::request_tending();
}
