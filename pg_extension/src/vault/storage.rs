//! One request's view of the tables that `sql/40-vaults.sql` creates.

use std::collections::HashMap;

use bsse_wire::{Answer, Bytes, Code, Failure, Id, Need, vault::VaultNeed};
use pgrx::Uuid;

use crate::{
    pg::{
        error::raise,
        spi::{self, Param},
        transaction::{self, Snapshot},
    },
    worker::unexpected,
};

pub struct Storage<'a> {
    keyring: Uuid,
    name: &'a str,
    opened: Option<Opened>,
    /// Whether the transaction is of nothing but this request so far, and will end by itself.
    is_alone: bool,
}

/// The vault whose head the worker has asked for.
struct Opened {
    id: Uuid,
    head: Option<Bytes>,
    /// A reader's one snapshot, which is why it never waits. A writer holds the head's lock in
    /// place of one, and must see its own work.
    snapshot: Option<Snapshot>,
}

impl<'a> Storage<'a> {
    pub fn new(keyring: Id, name: &'a str) -> Self {
        let is_alone = !transaction::is_in_block() && !transaction::has_written();
        Self { keyring: Uuid::from_bytes(keyring), name, opened: None, is_alone }
    }

    pub fn meet(&mut self, need: Need) -> Answer {
        let Need::Vault(need) = need else { unexpected() };
        if let VaultNeed::Head { vault, lock, alone } = need {
            if alone && !self.is_alone {
                raise(not_alone());
            }
            let opened = self.opened.insert(Opened::new(Uuid::from_bytes(vault), lock));
            return Answer::Values(vec![opened.head.clone()]);
        }
        let Some(vault @ Opened { id, .. }) = &self.opened else { unexpected() };
        match need {
            VaultNeed::Head { .. } => unexpected(),
            VaultNeed::Blocks(labels) => {
                let sql = "SELECT label, value FROM bsse.vault_blocks WHERE label = ANY($1)";
                let wanted: Vec<_> = labels.iter().map(|label| &label[..]).collect();
                let found = vault.read::<Vec<u8>>(sql, &[&wanted]);
                return Answer::Values(wanted.iter().map(|&l| found.get(l).cloned()).collect());
            }
            VaultNeed::History(numbers) => {
                // With `= ANY`, a plan made for a small table would read all of the vault's rows.
                let sql = "SELECT wanted, (SELECT nodes FROM bsse.vault_history \
                           WHERE vault = $1 AND number = wanted) FROM unnest($2) wanted";
                let wanted: Vec<_> = numbers.iter().map(|&number| number as i64).collect();
                let found = vault.read::<i64>(sql, &[id, &wanted]);
                return Answer::Values(wanted.iter().map(|n| found.get(n).cloned()).collect());
            }
            VaultNeed::Rows(positions) => {
                let sql = "SELECT wanted, (SELECT value FROM bsse.vault_rows \
                           WHERE vault = $1 AND position = wanted) FROM unnest($2) wanted";
                let wanted: Vec<_> = positions.iter().map(|&position| position as i64).collect();
                let mut found = vault.read::<i64>(sql, &[id, &wanted]);
                return Answer::Values(wanted.iter().map(|at| found.remove(at)).collect());
            }
            VaultNeed::SetRows(rows) => {
                let (positions, values): (Vec<_>, Vec<_>) =
                    rows.iter().map(|(position, value)| (*position as i64, &value[..])).unzip();
                let sql = "INSERT INTO bsse.vault_rows SELECT $1, unnest($2), unnest($3) \
                           ON CONFLICT (vault, position) DO UPDATE SET value = excluded.value";
                spi::execute(sql, &[id, &positions, &values]);
            }
            VaultNeed::Write { group, blocks } => {
                let (labels, values): (Vec<_>, Vec<_>) =
                    blocks.iter().map(|(label, value)| (&label[..], &value[..])).unzip();
                let sql = "INSERT INTO bsse.vault_blocks SELECT $1, $2, unnest($3), unnest($4)";
                spi::execute(sql, &[id, &Uuid::from_bytes(group), &labels, &values]);
            }
            VaultNeed::Discard(groups) => {
                let sql = r#"DELETE FROM bsse.vault_blocks WHERE vault = $1 AND "group" = $2"#;
                groups.iter().for_each(|&group| spi::execute(sql, &[id, &Uuid::from_bytes(group)]));
            }
            VaultNeed::Advance { head, number, nodes } => {
                let sql = "INSERT INTO bsse.vaults VALUES ($1, $2, $3, $4) \
                           ON CONFLICT (id) DO UPDATE SET head = $4";
                spi::execute(sql, &[id, &self.keyring, &self.name, &&head[..]]);
                // An entry is left over where only the head was restored.
                let sql = "INSERT INTO bsse.vault_history VALUES ($1, $2, $3) \
                           ON CONFLICT (vault, number) DO UPDATE SET nodes = $3";
                spi::execute(sql, &[id, &(number as i64), &&nodes[..]]);
            }
        }
        Answer::Stored
    }

    /// Whether the transaction's snapshot hid a newer head from the request.
    pub fn is_behind(&self) -> bool {
        let is_old = |vault: &Opened| head(vault.id, &Snapshot::latest()) != vault.head;
        !transaction::is_read_committed() && self.opened.as_ref().is_some_and(is_old)
    }

    /// Deletes the vault whose head the worker had locked. Older snapshots go on seeing its rows.
    pub fn delete(&self) {
        let Some(Opened { id, .. }) = &self.opened else { unexpected() };
        spi::execute("DELETE FROM bsse.vaults WHERE id = $1", &[id]);
    }
}

impl Opened {
    fn new(id: Uuid, lock: bool) -> Self {
        if lock {
            let sql = "SELECT head FROM bsse.vaults WHERE id = $1 FOR NO KEY UPDATE";
            let head = spi::execute_returning(sql, &[&id], |row| row.nullable::<Vec<u8>>(0)).pop();
            return Self { id, head: head.flatten().map(Into::into), snapshot: None };
        }
        let snapshot = Snapshot::of_next_statement();
        Self { id, head: head(id, &snapshot), snapshot: Some(snapshot) }
    }

    /// The second column of each row, by the first.
    fn read<K>(&self, sql: &str, params: &[&dyn Param]) -> HashMap<K, Bytes>
    where
        K: pgrx::FromDatum + pgrx::IntoDatum + std::hash::Hash + Eq + 'static,
    {
        let pair = |row: spi::Row| Some((row.nullable(0)?, row.nullable::<Vec<u8>>(1)?.into()));
        let rows = match &self.snapshot {
            Some(snapshot) => spi::select(snapshot, sql, params, pair),
            None => spi::execute_returning(sql, params, pair),
        };
        rows.into_iter().flatten().collect()
    }
}

fn not_alone() -> Failure {
    let message = "a sealed request to an oblivious vault must be a transaction of its own";
    Failure::new(Code::new("25001"), message)
        .hint("Turn autocommit on, and send the request after other writes have committed.")
}

fn head(id: Uuid, snapshot: &Snapshot) -> Option<Bytes> {
    let sql = "SELECT head FROM bsse.vaults WHERE id = $1";
    spi::select(snapshot, sql, &[&id], |row| row.nullable::<Vec<u8>>(0)).pop()?.map(Into::into)
}
