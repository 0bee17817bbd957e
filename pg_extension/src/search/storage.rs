//! The tables of one search index. `sql/30-search-catalog.sql` creates them.

use std::collections::HashMap;

use bsse_wire::{Answer, Bytes, Id, IndexRecord, IndexState, Merged, Need};
use pgrx::Uuid;

use super::shards;
use crate::{
    pg::{relation::Table, spi, transaction::Snapshot},
    worker::unexpected,
};

/// About how many bytes of pending batches go to the worker at once.
const BATCH_BYTES: i64 = 8 << 20;

pub struct Storage {
    number: i32,
}

impl Storage {
    pub fn new(number: i32) -> Self {
        Self { number }
    }

    /// The name of the table of `parts`, `pending`, `blocks`, `history` or `owners`, for SQL.
    pub fn name(&self, table: &str) -> String {
        format!("bsse.search_{}_{table}", self.number)
    }

    pub fn table(&self, table: &str) -> Table {
        Table::named(&self.name(table))
    }

    /// Whether `keyring` has rows in the source that are not in the index. A keyring with no part
    /// at all had no rows when the index was made: its part is empty, and follows its writes.
    pub fn is_unbuilt(&self, keyring: Id, snapshot: &Snapshot) -> bool {
        let parts = self.name("parts");
        let sql = format!("SELECT FROM {parts} WHERE keyring = $1 AND manifest_id IS NULL");
        !spi::select(snapshot, &sql, &[&uuid(keyring)], |_| ()).is_empty()
    }

    /// Whether no keyring has anything in the index.
    pub fn is_empty(&self) -> bool {
        let (parts, pending) = (self.name("parts"), self.name("pending"));
        let sql = format!("SELECT FROM {parts} UNION ALL SELECT FROM {pending} LIMIT 1");
        spi::select(&Snapshot::latest(), &sql, &[], |_| ()).is_empty()
    }

    /// `None` if the keyring's part [is unbuilt](Storage::is_unbuilt).
    pub fn state(&self, keyring: Id, snapshot: &Snapshot) -> Option<IndexState> {
        let (parts, pending) = (self.name("parts"), self.name("pending"));
        let sql = format!(
            "SELECT true, manifest_id FROM {parts} WHERE keyring = $1 \
             UNION ALL SELECT false, id FROM {pending} WHERE keyring = $1"
        );
        let read = |row: spi::Row| (row.get::<bool>(0), row.nullable::<Uuid>(1));
        let mut state = IndexState { manifest: None, pending: Vec::new(), tickets: None };
        for (is_manifest, id) in spi::select(snapshot, &sql, &[&uuid(keyring)], read) {
            match (is_manifest, *id?.as_bytes()) {
                (true, id) => state.manifest = Some(id),
                (false, id) => state.pending.push(id),
            }
        }
        Some(state)
    }

    /// The id of the keyring's manifest, if it has one.
    pub fn manifest(&self, keyring: Id, snapshot: &Snapshot) -> Option<Id> {
        let sql = format!("SELECT manifest_id FROM {} WHERE keyring = $1", self.name("parts"));
        let read = |row: spi::Row| row.nullable::<Uuid>(0).map(|id| *id.as_bytes());
        spi::select(snapshot, &sql, &[&uuid(keyring)], read).pop().flatten()
    }

    /// Meets the worker's need to read.
    pub fn read(&self, keyring: Id, snapshot: &Snapshot, need: Need) -> Answer {
        let keyring = uuid(keyring);
        let value = |row: &spi::Row| row.nullable::<Vec<u8>>(1).map(Bytes::from);
        Answer::Values(match need {
            Need::Manifest(id) => {
                let parts = self.name("parts");
                let sql = format!(
                    "SELECT 0, manifest FROM {parts} WHERE keyring = $1 AND manifest_id = $2"
                );
                vec![
                    spi::select(snapshot, &sql, &[&keyring, &uuid(id)], |row| value(&row))
                        .pop()
                        .flatten(),
                ]
            }
            Need::Batches(ids) => {
                let sql = format!(
                    "SELECT 0, value FROM ( \
                       SELECT n, value, sum(length(value)) OVER (ORDER BY n) - coalesce(length(value), 0) AS before \
                       FROM unnest($2) WITH ORDINALITY wanted(id, n) LEFT JOIN LATERAL ( \
                         SELECT value FROM {} WHERE keyring = $1 AND id = wanted.id LIMIT 1) b ON true \
                     ) batches WHERE coalesce(before, 0) < $3 ORDER BY n",
                    self.name("pending")
                );
                spi::select(snapshot, &sql, &[&keyring, &uuids(&ids), &BATCH_BYTES], |row| {
                    value(&row)
                })
            }
            Need::IndexHistory(numbers) => {
                let sql = format!(
                    "SELECT 0, (SELECT nodes FROM {} WHERE keyring = $1 AND number = wanted LIMIT 1) \
                     FROM unnest($2) WITH ORDINALITY w(wanted, n) ORDER BY n",
                    self.name("history")
                );
                let numbers: Vec<_> = numbers.into_iter().map(u64::cast_signed).collect();
                spi::select(snapshot, &sql, &[&keyring, &numbers], |row| value(&row))
            }
            Need::Blocks(labels) => {
                let sql = format!(
                    "SELECT label, value FROM {} WHERE label = ANY($1)",
                    self.name("blocks")
                );
                let wanted: Vec<_> = labels.iter().map(|label| &label[..]).collect();
                let read = |row: spi::Row| (row.get::<Vec<u8>>(0), value(&row));
                let mut found: HashMap<_, _> =
                    spi::select(snapshot, &sql, &[&wanted], read).into_iter().collect();
                let mut elsewhere = wanted.clone();
                elsewhere.retain(|&label| !found.contains_key(label));
                if !elsewhere.is_empty() {
                    let blocks = shards::read(self.number, snapshot, &elsewhere).into_iter();
                    found.extend(blocks.map(|(label, value)| (label, Some(value.into()))));
                }
                wanted.into_iter().map(|label| found.get(label).cloned().flatten()).collect()
            }
            _ => unexpected(),
        })
    }

    pub fn store(&self, keyring: Id, segment: Id, blocks: &[(Id, Bytes)]) -> Answer {
        let (labels, values): (Vec<_>, Vec<_>) =
            blocks.iter().map(|(label, value)| (&label[..], &value[..])).unzip();
        let sql =
            format!("INSERT INTO {} SELECT $1, $2, unnest($3), unnest($4)", self.name("blocks"));
        spi::execute(&sql, &[&uuid(keyring), &uuid(segment), &labels, &values]);
        Answer::Stored
    }

    /// A merge from an outdated snapshot finds the number taken, and this makes that 40001.
    pub fn add_entry(&self, keyring: Id, number: u64, nodes: &[u8]) -> Answer {
        let sql = format!(
            "INSERT INTO {} VALUES ($1, $2, $3) ON CONFLICT (keyring, number) DO UPDATE SET nodes = $3",
            self.name("history")
        );
        spi::execute(&sql, &[&uuid(keyring), &number.cast_signed(), &nodes]);
        Answer::Stored
    }

    pub fn add_batch(&self, keyring: Id, batch: &IndexRecord) {
        let sql = format!("INSERT INTO {} VALUES ($1, $2, $3)", self.name("pending"));
        spi::execute(&sql, &[&uuid(keyring), &uuid(batch.id), &&batch.sealed[..]]);
    }

    pub fn set_manifest(&self, keyring: Id, manifest: &IndexRecord) {
        let sql = format!(
            "INSERT INTO {} VALUES ($1, $2, $3) \
             ON CONFLICT (keyring) DO UPDATE SET manifest_id = $2, manifest = $3",
            self.name("parts")
        );
        spi::execute(&sql, &[&uuid(keyring), &uuid(manifest.id), &&manifest.sealed[..]]);
    }

    /// Deletes exactly what the merge read, so batches that were committed meanwhile stay.
    pub fn apply(&self, keyring: Id, merged: &Merged) {
        self.set_manifest(keyring, &merged.manifest);
        let sql =
            format!("DELETE FROM {} WHERE keyring = $1 AND id = ANY($2)", self.name("pending"));
        spi::execute(&sql, &[&uuid(keyring), &uuids(&merged.consumed)]);
        let sql =
            format!("DELETE FROM {} WHERE keyring = $1 AND segment = ANY($2)", self.name("blocks"));
        spi::execute(&sql, &[&uuid(keyring), &uuids(&merged.dropped)]);
    }

    /// Notes the keyrings that a build came across, unless they have a part already.
    pub fn mark_unbuilt(&self, keyrings: &[Id]) {
        let (parts, pending) = (self.name("parts"), self.name("pending"));
        let sql = format!(
            "INSERT INTO {parts} SELECT k FROM unnest($1) k \
             WHERE NOT EXISTS (SELECT FROM {pending} WHERE keyring = k) ON CONFLICT DO NOTHING"
        );
        spi::execute(&sql, &[&uuids(keyrings)]);
    }

    /// Deletes one keyring's part, or all. Older snapshots go on seeing it.
    pub fn clear(&self, keyring: Option<Id>) {
        for table in ["parts", "pending", "blocks", "history"].map(|table| self.name(table)) {
            match keyring {
                Some(id) => {
                    spi::execute(&format!("DELETE FROM {table} WHERE keyring = $1"), &[&uuid(id)])
                }
                None => spi::execute(&format!("DELETE FROM {table}"), &[]),
            }
        }
    }

    /// Empties the index for all snapshots at once, as TRUNCATE does its source.
    pub fn truncate(&self) {
        let tables =
            ["parts", "pending", "blocks", "history", "owners"].map(|table| self.name(table));
        spi::execute(&format!("TRUNCATE {}", tables.join(", ")), &[]);
    }
}

pub fn uuid(id: Id) -> Uuid {
    Uuid::from_bytes(id)
}

fn uuids(ids: &[Id]) -> Vec<Uuid> {
    ids.iter().copied().map(uuid).collect()
}
