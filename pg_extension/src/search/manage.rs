//! Creating, rebuilding and dropping a search index. The DDL is in `sql/30-search-catalog.sql`.

use std::{collections::BTreeSet, iter};

use bsse_wire::{Change, WriteGoal};
use pgrx::{Uuid, pg_extern, pg_sys::Oid};

use super::{catalog::SearchIndex, feed, owners::Owners};
use crate::{
    keyring,
    pg::{
        error::required,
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
    let source = lock_as_owner(source, Mode::AccessExclusive);
    SearchIndex::of(source, &Snapshot::latest());
    spi::execute("SELECT bsse.remove_search_index($1)", &[&source.0]);
}

pub fn lock_as_owner(source: Option<Oid>, mode: Mode) -> Table {
    let source = Table(required(source, "source"));
    source.require_ownership();
    Lock::Table(source.0, mode).acquire();
    source
}

/// Locks writers out, and lets readers go on.
fn lock_for_build(source: Option<Oid>) -> Table {
    let source = lock_as_owner(source, Mode::ShareRowExclusive);
    Session::require();
    source
}

/// Builds the session's keyring's part from the table.
fn build(source: Table) {
    let session = Session::require();
    let keyring = session.keyring();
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
    index.storage.clear(index.stale.is_none().then_some(keyring));
    if index.stale.is_some() {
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
        let owner = owner.or_else(|| owners.find(&row.key)).unwrap_or(keyring);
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
}
