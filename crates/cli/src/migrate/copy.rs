//! Reads plaintext from the table, seals it, and writes it to the table's copy.

use anyhow::{Context, Result, ensure};
use bsse_client::{Intent, Kind, Session, server_error};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use postgres::{Client, IsolationLevel, Transaction};

use super::plan::Plan;
use super::{call, query, run, say};

/// The most rows of a part to copy while the table is locked. With more, the switch is put off.
const ROWS_UNDER_LOCK: i32 = 2000;

pub struct Copier<'a> {
    session: &'a Session,
    table: u32,
    columns: Vec<(Kind, Intent)>,
    /// The number of the table, or of each partition, and the name of its copy.
    parts: Vec<(i32, String)>,
    batch: i32,
}

impl<'a> Copier<'a> {
    pub fn new(sql: &mut Client, session: &'a Session, plan: &Plan, batch: i32) -> Result<Self> {
        let table = plan.table.oid;
        let columns = plan.columns.iter().map(|column| {
            let kind = column.kind.context("a column's type has no encrypted counterpart")?;
            Ok((kind, Intent::Store(Some(plan.table.label(&column.name)))))
        });
        let columns = columns.collect::<Result<_>>()?;
        let parts = query(sql, "SELECT part, copy FROM bsse.migration_parts($1::oid)", &[&table])?;
        let parts = parts.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        Ok(Self { session, table, columns, parts: parts.collect::<Result<_>>()?, batch })
    }

    /// Copies all rows and builds the indexes. Returns how many rows there are.
    pub fn fill(&self, sql: &mut Client) -> Result<i64> {
        let style = ProgressStyle::with_template("copying {wide_bar} {percent:>3}%, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        for &(part, _) in &self.parts {
            while !self.batch_alone(sql, part)? {
                let progress = call(sql, "bsse.migration_progress($1::oid)", &[&self.table])?;
                bar.set_length(progress.try_get::<_, i64>(1)?.unsigned_abs());
                bar.set_position(progress.try_get::<_, i64>(0)?.unsigned_abs());
            }
        }
        drop(bar);

        say("building the indexes");
        let mut rows = 0_i64;
        for (part, copy) in &self.parts {
            call(sql, "bsse.index_copy($1::oid, $2)", &[&self.table, part])?;
            run(sql, &format!("VACUUM {copy}"))?;
            let mut sql = self.begin(sql)?;
            while !self.batch(&mut sql, *part, self.batch)? {}
            let count = call(&mut sql, "bsse.count_copy($1::oid, $2)", &[&self.table, part])?;
            rows = rows.saturating_add(count.try_get(0)?);
            sql.commit().map_err(server_error)?;
        }
        Ok(rows)
    }

    /// Has the server read the table and its copy, so that at the switch it knows them to agree.
    pub fn take_checksums(&self, sql: &mut Client) -> Result<()> {
        say("comparing the table with its copy");
        let take = "SELECT bsse.take_checksums(leaf, copy::regclass) \
                    FROM bsse.migration_parts($1::oid) WHERE part = $2";
        for (part, _) in &self.parts {
            let mut sql = self.begin(sql)?;
            query(&mut sql, take, &[&self.table, part])?;
            sql.commit().map_err(server_error)?;
        }
        Ok(())
    }

    /// Copies what has changed, and then what changed meanwhile, which is less.
    pub fn catch_up(&self, sql: &mut Client) -> Result<()> {
        for &(part, _) in self.parts.iter().chain(&self.parts) {
            while !self.batch_alone(sql, part)? {}
        }
        Ok(())
    }

    /// Copies the last changes, under the table's lock. Returns false if they are too many.
    pub fn finish(&self, sql: &mut Transaction) -> Result<bool> {
        for &(part, _) in &self.parts {
            if !self.batch(sql, part, ROWS_UNDER_LOCK)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn batch_alone(&self, sql: &mut Client, part: i32) -> Result<bool> {
        let mut sql = self.begin(sql)?;
        let is_copied = self.batch(&mut sql, part, self.batch)?;
        sql.commit().map_err(server_error)?;
        Ok(is_copied)
    }

    fn begin<'c>(&self, sql: &'c mut Client) -> Result<Transaction<'c>> {
        let builder = sql.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
        let mut sql = builder.start().map_err(server_error)?;
        call(&mut sql, "bsse.check_migration($1::oid)", &[&self.table])?;
        Ok(sql)
    }

    /// Returns whether the part's copy now has all that the transaction sees.
    fn batch(&self, sql: &mut Transaction, part: i32, most: i32) -> Result<bool> {
        let read = "SELECT place::text, plain FROM bsse.migration_read($1::oid, $2, $3)";
        let rows = query(sql, read, &[&self.table, &part, &most])?;
        let mut places = Vec::<&str>::new();
        let mut sealed = vec![Vec::new(); self.columns.len()];
        for row in &rows {
            places.push(row.try_get(0)?);
            let values: Vec<Option<&[u8]>> = row.try_get(1)?;
            ensure!(values.len() == sealed.len(), "the server sent a row of other columns");
            for ((plain, &(kind, intent)), list) in
                values.iter().zip(&self.columns).zip(&mut sealed)
            {
                let value =
                    plain.map(|plain| self.session.seal(kind, intent, plain)).transpose()?;
                list.push(value.map(|value| value.text()));
            }
        }
        let write = "bsse.migration_write($1::oid, $2, $3::text[]::tid[], $4)";
        let sealed: Vec<Option<String>> = sealed.into_iter().flatten().collect();
        Ok(call(sql, write, &[&self.table, &part, &places, &sealed])?.try_get(0)?)
    }
}
