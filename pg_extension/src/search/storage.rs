//! The tables of one search index. `sql/30-search-catalog.sql` creates them.

use std::collections::HashMap;

use bsse_wire::{Answer, Bytes, Id, IndexRecord, IndexState, Merged, Need};
use pgrx::Uuid;

use super::shards;
use crate::{
    pg::{
        lookup::{Key, Lookup},
        relation::Table,
        spi,
        transaction::Snapshot,
    },
    worker::unexpected,
};

/// About how many bytes of pending batches go to the worker at once.
const BATCH_BYTES: usize = 8 << 20;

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
        self.part(keyring, snapshot) == Some(None)
    }

    /// Whether no keyring has anything in the index.
    pub fn is_empty(&self) -> bool {
        let (parts, pending) = (self.name("parts"), self.name("pending"));
        let sql = format!("SELECT FROM {parts} UNION ALL SELECT FROM {pending} LIMIT 1");
        spi::select(&Snapshot::latest(), &sql, &[], |_| ()).is_empty()
    }

    /// `None` if the keyring's part [is unbuilt](Storage::is_unbuilt).
    pub fn state(&self, keyring: Id, snapshot: &Snapshot) -> Option<IndexState> {
        let manifest = match self.part(keyring, snapshot) {
            Some(manifest) => Some(manifest?),
            None => None,
        };
        let read = |row: spi::Row| *row.get::<Uuid>(1).as_bytes();
        let pending = self.open("pending").rows(snapshot, [(0, Key::Id(keyring))], read);
        Some(IndexState { manifest, pending, tickets: None })
    }

    /// The id of the keyring's manifest, if it has one.
    pub fn manifest(&self, keyring: Id, snapshot: &Snapshot) -> Option<Id> {
        self.part(keyring, snapshot).flatten()
    }

    /// Meets the worker's need to read.
    pub fn read(&self, keyring: Id, snapshot: &Snapshot, need: Need) -> Answer {
        let keyring = (0, Key::Id(keyring));
        let value = |row: spi::Row| row.nullable::<Vec<u8>>(2).map(Bytes::from);
        let find = |table: &Lookup, key| table.rows(snapshot, [keyring, (1, key)], value).pop()?;
        Answer::Values(match need {
            Need::Manifest(id) => {
                let read =
                    |row: spi::Row| row.nullable(1).filter(|&it| uuid(id) == it).and(value(row));
                vec![self.open("parts").rows(snapshot, [keyring], read).pop().flatten()]
            }
            Need::Batches(ids) => {
                let (pending, mut bytes) = (self.open("pending"), 0);
                let next = |id| {
                    let batch = (bytes < BATCH_BYTES).then(|| find(&pending, Key::Id(id)))?;
                    bytes += batch.as_ref().map_or(0, |batch| batch.len());
                    Some(batch)
                };
                ids.into_iter().map_while(next).collect()
            }
            Need::IndexHistory(numbers) => {
                let history = self.open("history");
                numbers.into_iter().map(|n| find(&history, Key::Int8(n.cast_signed()))).collect()
            }
            Need::Blocks(labels) => self.blocks(&labels, snapshot),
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

    fn open(&self, table: &str) -> Lookup {
        Lookup::open(&format!("search_{}_{table}", self.number))
    }

    /// If the keyring has a part, the id of its manifest, which an unbuilt one lacks.
    fn part(&self, keyring: Id, snapshot: &Snapshot) -> Option<Option<Id>> {
        let read = |row: spi::Row| row.nullable::<Uuid>(1).map(|id| *id.as_bytes());
        self.open("parts").rows(snapshot, [(0, Key::Id(keyring))], read).pop()
    }

    /// From here, or else from the shards.
    fn blocks(&self, labels: &[Id], snapshot: &Snapshot) -> Vec<Option<Bytes>> {
        let (table, value) = (self.open("blocks"), |row: spi::Row| row.get::<Vec<u8>>(3).into());
        let find = |label: &Id| table.rows(snapshot, [(2, Key::Bytes(label))], value).pop();
        let mut blocks: Vec<Option<Bytes>> = labels.iter().map(find).collect();
        let missing = labels.iter().zip(&mut blocks).filter(|(_, block)| block.is_none());
        let (labels, places): (Vec<_>, Vec<_>) =
            missing.map(|(label, block)| (&label[..], block)).unzip();
        if !labels.is_empty() {
            let found: HashMap<_, _> =
                shards::read(self.number, snapshot, &labels).into_iter().collect();
            for (label, place) in labels.into_iter().zip(places) {
                *place = found.get(label).cloned().map(Bytes::from);
            }
        }
        blocks
    }
}

pub fn uuid(id: Id) -> Uuid {
    Uuid::from_bytes(id)
}

fn uuids(ids: &[Id]) -> Vec<Uuid> {
    ids.iter().copied().map(uuid).collect()
}
