//! `bsse migrate`. The server's side, and how it all works, is in `pg_extension/sql/60-migration.sql`.
//!
//! All progress is kept on the server and each step can be repeated, so a run that was killed is
//! resumed by another.

mod copy;
mod locks;
mod plan;

use std::thread::sleep;

use anyhow::{Context, Result, bail, ensure};
use bsse_client::{Command, Intent, Session, server_error};
use bsse_proxy::{MIGRATION_NOTICE, Pins};
use clap::Args;
use postgres::{Client, GenericClient, Row, Transaction, types::ToSql};
use serde_json::json;

use self::copy::Copier;
use self::locks::{Locker, Mode};
use self::plan::{Plan, Stage, Table};
use crate::common::{Common, Login, printable};

/// Where plaintext outlives a migration, and what removes it.
const LINGERING: [(&str, &str); 5] = [
    (
        "dead rows of the catalog, which hold common values and defaults",
        "run VACUUM FULL pg_statistic, pg_attrdef, pg_attribute as a superuser",
    ),
    ("WAL and its archives", "run CHECKPOINT, and let the old segments be recycled or expire"),
    ("backups, dumps and server logs from before now", "let them expire, or delete them"),
    (
        "freed blocks of the file system, here and on standbys",
        "encrypt the disk, or move to a new one",
    ),
    ("copies in other tables, such as an audit trail", "migrate each of them"),
];

#[derive(Args)]
pub struct Arguments {
    /// The table, as SQL would name it
    #[arg(long, value_name = "TABLE")]
    table: String,
    /// A column to encrypt; give it once for each. Resuming needs none
    #[arg(long = "column", value_name = "NAME")]
    columns: Vec<String>,
    /// Print the plan and what blocks it, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Make the encrypted copy, but stop before the table switches to it
    #[arg(long, conflicts_with = "dry_run")]
    no_switch: bool,
    /// Give up an unfinished migration, and leave the table as it is
    #[arg(long, conflicts_with_all = ["columns", "dry_run", "no_switch"])]
    abandon: bool,
    /// Keep defaults such as now(), which only direct connections can then use
    #[arg(long)]
    computed_defaults: bool,
    /// How many rows to copy in one transaction
    #[arg(long, value_name = "ROWS", default_value_t = 5000, value_parser = clap::value_parser!(i32).range(1..=1_000_000))]
    batch: i32,
    /// How long to ask for a lock, and so hold others up, before trying again later
    #[arg(long, value_name = "MS", default_value_t = 400, value_parser = clap::value_parser!(u32).range(1..=60_000))]
    lock_timeout: u32,
}

impl Arguments {
    pub fn run(self, common: &Common) -> Result<()> {
        if self.dry_run {
            let sql = &mut common.target()?.connect()?;
            let table = Table::find(sql, &self.table)?;
            let plan = Plan::read(sql, table, &self.columns, self.computed_defaults)?;
            let printed = common.print(&plan.json(), &plan.lines());
            ensure!(plan.blockers.is_empty(), "the migration is blocked");
            return printed;
        }
        if self.abandon && !common.names_member() {
            return self.give_up(common, &mut common.target()?.connect()?, None);
        }
        let Login { sql, session } = &mut common.login()?;
        if self.abandon {
            return self.give_up(common, sql, Some(session));
        }
        let table = self.claim(sql)?;
        let plan = Plan::read(sql, table, &self.columns, self.computed_defaults)?;
        let name = &plan.table.sql_name;
        if !plan.blockers.is_empty() {
            bail!("{name} cannot be migrated: {}", plan.blockers.join(". "));
        }
        let (rows, is_switched) = self.migrate(sql, session, &plan)?;

        let columns: Vec<_> = plan.columns.iter().map(|column| &*column.name).collect();
        let list = columns.join(", ");
        let count = rows.map(|rows| format!(" ({rows} rows)")).unwrap_or_default();
        let mut result =
            json!({"table": name, "columns": columns, "rows": rows, "state": "copied"});
        let mut lines =
            vec![format!("Copied {name}{count}. Run again without --no-switch to finish.")];
        if is_switched {
            // Or the server could tell this command one thing, and proxies another.
            let pins = Pins::new(&common.trust_path()?, common.target()?.database());
            let pinned = pins.refresh(sql)?.table(&plan.table.quoted());
            let encrypted = pinned.map(|table| table.encrypted).unwrap_or_default();
            ensure!(
                columns.iter().all(|column| encrypted.iter().any(|(name, _)| name == column)),
                "the server reports the switch, but its catalog does not show the columns encrypted"
            );
            result["state"] = "encrypted".into();
            result["plaintext_remains"] =
                LINGERING.map(|(place, remedy)| json!({"in": place, "remedy": remedy})).into();
            lines = vec![
                format!("Encrypted {list} of {name}{count}."),
                "The table's old files are gone, with their dead rows and dropped columns.".into(),
                "Plaintext may remain in:".into(),
            ];
            lines.extend(LINGERING.map(|(place, remedy)| format!("  {place}: {remedy}")));
        }
        common.print(&result, &lines.iter().map(|line| printable(line)).collect::<Vec<_>>())
    }

    /// Returns how many rows it counted in the copy, and whether the table is now encrypted.
    fn migrate(
        &self,
        sql: &mut Client,
        session: &Session,
        plan: &Plan,
    ) -> Result<(Option<i64>, bool)> {
        let (table, locker) = (plan.table.oid, Locker::new(&plan.table, self.lock_timeout));
        let mut rows = None;
        if plan.stage == Stage::New {
            let names: Vec<_> = plan.columns.iter().map(|column| &column.name).collect();
            locker.retry(
                sql,
                Mode::NoWriters,
                |_| Ok(()),
                |sql| {
                    authorize_indexes(sql, session, plan)?;
                    call(sql, "bsse.begin_migration($1::oid, $2)", &[&table, &names]).map(|_| true)
                },
            )?;
        }
        if matches!(plan.stage, Stage::New | Stage::Copying) {
            let copier = Copier::new(sql, session, plan, self.batch)?;
            rows = Some(copier.fill(sql)?);
            if self.no_switch {
                return Ok((rows, false));
            }
            // A crash empties the server's note of what they changed, but does not end them.
            locks::outlast_prepared(sql, table, |sql| copier.catch_up(sql))?;
            copier.take_checksums(sql)?;
            call(sql, "bsse.note_migration($1::oid, 'announced')", &[&table])?;
            sleep(MIGRATION_NOTICE);
            locks::outlast_transactions(sql, |sql| copier.catch_up(sql))?;
            let catch_up = |sql: &mut Client| copier.catch_up(sql);
            locker.retry(sql, Mode::Nobody, catch_up, |sql| {
                let is_copied = copier.finish(sql)?;
                if is_copied {
                    self.switch(sql, session, plan)?;
                }
                Ok(is_copied)
            })?;
            say(&format!("{} has switched to its encrypted copy", plan.table.sql_name));
        }
        if plan.stage != Stage::Done {
            locks::outlast_snapshots(sql)?;
            let fences = "SELECT index::text FROM bsse.fences \
                          WHERE relation = ANY (bsse.table_tree($1::oid))";
            for fence in query(sql, fences, &[&table])? {
                run(sql, &format!("DROP INDEX CONCURRENTLY {}", fence.try_get::<_, &str>(0)?))?;
            }
            call(sql, "bsse.forget_checksums()", &[])?;
            call(sql, "bsse.note_migration($1::oid, NULL)", &[&table])?;
        }
        Ok((rows, true))
    }

    fn switch(&self, sql: &mut Transaction, session: &Session, plan: &Plan) -> Result<()> {
        let defaults = plan.defaults(sql)?;
        if let Some(blocker) = defaults.iter().find_map(|it| it.blocker(self.computed_defaults)) {
            bail!("{} cannot be migrated: {blocker}", plan.table.sql_name);
        }
        authorize_indexes(sql, session, plan)?;
        call(sql, "bsse.switch_migration($1::oid)", &[&plan.table.oid])?;
        for default in defaults {
            let (Some(kind), Some(plain)) = (default.column.kind, default.plain) else { continue };
            let name = &default.column.name;
            let sealed = session.seal(kind, Intent::Store(Some(plan.table.label(name))), &plain)?;
            call(
                sql,
                "bsse.set_default($1::oid, $2, $3)",
                &[&default.relation, name, &sealed.text()],
            )?;
        }
        Ok(())
    }

    fn give_up(&self, common: &Common, sql: &mut Client, session: Option<&Session>) -> Result<()> {
        let table = self.claim(sql)?;
        let name = &table.sql_name;
        match table.stage(sql)? {
            Stage::Copying => {}
            Stage::Switched => {
                bail!("{name} has switched already; run bsse migrate without --abandon to finish")
            }
            _ => bail!("{name} is not being migrated"),
        }
        let indexed = "SELECT name FROM bsse.migration_columns($1::oid) WHERE id IS NOT NULL";
        let indexed = query(sql, indexed, &[&table.oid])?;
        Locker::new(&table, self.lock_timeout).retry(
            sql,
            Mode::Nobody,
            |_| Ok(()),
            |sql| {
                if let Some(session) = session {
                    for row in &indexed {
                        let column = table.label(row.try_get(0)?);
                        session.authorize(sql, Command::DropBlindIndex { column })?;
                    }
                }
                call(sql, "bsse.abandon_migration($1::oid)", &[&table.oid]).map(|_| true)
            },
        )?;
        call(sql, "bsse.forget_checksums()", &[])?;
        let line = printable(&format!("Abandoned the migration of {name}."));
        common.print(&json!({"table": name, "state": "abandoned"}), &[line])
    }

    /// Finds the table, and readies the connection to work on it alone.
    fn claim(&self, sql: &mut Client) -> Result<Table> {
        let table = Table::find(sql, &self.table)?;
        // Should this process die or hang, the server soon lets go of what it holds.
        run(
            sql,
            "SET statement_timeout = 0; SET lock_timeout = 0; \
             SET default_transaction_isolation = 'read committed'; \
             SET client_connection_check_interval = '1s'",
        )?;
        locks::claim(sql, &table)?;
        Ok(table)
    }
}

/// Gives the worker leave to record the columns' blind indexes, under the names that they will keep.
fn authorize_indexes(sql: &mut Transaction, session: &Session, plan: &Plan) -> Result<()> {
    for column in plan.columns.iter().filter(|column| !column.indexes.is_empty()) {
        let (label, unique) = (plan.table.label(&column.name), column.is_unique);
        session.authorize(sql, Command::CreateBlindIndex { column: label, bits: 16, unique })?;
    }
    Ok(())
}

type Parameters<'a> = [&'a (dyn ToSql + Sync)];

fn query(sql: &mut impl GenericClient, text: &str, parameters: &Parameters) -> Result<Vec<Row>> {
    Ok(sql.query(text, parameters).map_err(server_error)?)
}

/// The one row that a function returns.
fn call(sql: &mut impl GenericClient, function: &str, parameters: &Parameters) -> Result<Row> {
    let mut rows = query(sql, &format!("SELECT * FROM {function}"), parameters)?;
    rows.pop().context("the server returned no row")
}

fn run(sql: &mut impl GenericClient, text: &str) -> Result<()> {
    Ok(sql.batch_execute(text).map_err(server_error)?)
}

fn say(news: &str) {
    eprintln!("bsse migrate: {}", printable(news));
}
