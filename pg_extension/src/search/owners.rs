//! Whose a row is, when none of its indexed columns holds an encrypted value to say so.
//!
//! Such a row still matches `*`, `NOT` and plain filters, for the keyring that wrote it. The table
//! `owners` counts adds less deletes by key and keyring, so that here too their order is free.

use std::collections::BTreeMap;

use bsse_wire::Id;
use pgrx::Uuid;

use super::storage::{Storage, uuid};
use crate::pg::{spi, transaction::Snapshot};

pub struct Owners {
    table: String,
    changes: BTreeMap<(Vec<u8>, Id), i32>,
}

impl Owners {
    pub fn new(storage: &Storage) -> Self {
        Self { table: storage.name("owners"), changes: BTreeMap::new() }
    }

    /// The owner of the row with this key, before the changes noted here.
    pub fn find(&self, key: &[u8]) -> Option<Id> {
        self.find_under(&Snapshot::latest(), key)
    }

    /// The same, as `snapshot` sees it.
    pub fn find_under(&self, snapshot: &Snapshot, key: &[u8]) -> Option<Id> {
        let sql = format!("SELECT keyring FROM {} WHERE key = $1 AND copies > 0", self.table);
        spi::select(snapshot, &sql, &[&key], |row| *row.get::<Uuid>(0).as_bytes()).pop()
    }

    pub fn note(&mut self, key: &[u8], keyring: Id, copies: i32) {
        *self.changes.entry((key.to_vec(), keyring)).or_default() += copies;
    }

    /// Makes the changes noted here all that the table holds.
    pub fn replace(self) {
        spi::execute(&format!("DELETE FROM {}", self.table), &[]);
        self.save();
    }

    pub fn save(mut self) {
        self.changes.retain(|_, copies| *copies != 0);
        if self.changes.is_empty() {
            return;
        }
        let (keys, keyrings): (Vec<_>, Vec<_>) =
            self.changes.keys().map(|(key, keyring)| (&key[..], uuid(*keyring))).unzip();
        let copies: Vec<_> = self.changes.values().copied().collect();
        let table = &self.table;
        let add = format!(
            "INSERT INTO {table} AS o SELECT unnest($1), unnest($2), unnest($3) \
             ON CONFLICT (key, keyring) DO UPDATE SET copies = o.copies + excluded.copies"
        );
        spi::execute(&add, &[&keys, &keyrings, &copies]);
        if copies.iter().any(|&copies| copies < 0) {
            spi::execute(
                &format!("DELETE FROM {table} WHERE key = ANY($1) AND copies = 0"),
                &[&keys],
            );
        }
    }
}
