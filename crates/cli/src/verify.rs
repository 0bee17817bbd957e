//! `bsse verify`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use bsse_client::{Checkpoint, Error, Report, Verdict, server_error};
use clap::Args;
use serde_json::{Value, json};

use crate::common::{Common, Login, printable};

const INDEXED_SQL: &str = "SELECT (pg_catalog.pg_identify_object(\
    'pg_catalog.pg_class'::pg_catalog.regclass, source, 0)).identity FROM bsse_indexes";

#[derive(Args)]
pub struct Arguments {
    /// With none, every table that has an index or a checkpoint
    #[arg(value_name = "TABLE")]
    tables: Vec<String>,
    /// Also hold the one table to this checkpoint, from bsse_checkpoint() or another client
    #[arg(long, value_name = "TOKEN")]
    checkpoint: Option<Checkpoint>,
    /// Write nothing to the database, and so make no new checkpoint
    #[arg(long)]
    read_only: bool,
    /// Print only the tables that fail
    #[arg(short, long)]
    quiet: bool,
}

impl Arguments {
    pub fn run(self, common: &Common) -> Result<()> {
        ensure!(
            self.checkpoint.is_none() || self.tables.len() == 1,
            "--checkpoint needs one table"
        );
        let login = &mut common.login()?;
        let tables = if self.tables.is_empty() { all_tables(login)? } else { self.tables.clone() };
        ensure!(!tables.is_empty(), "no table that this role may read has a bsse index");

        let (mut objects, mut lines, mut failed) = (Vec::new(), Vec::new(), 0);
        for table in &tables {
            let outcome = self.verify(login, table);
            failed += usize::from(outcome.is_err());
            let (object, line) = match outcome {
                Ok(_) if self.quiet => continue,
                Ok(report) => passed(&report),
                Err(error) => refused(table, &error),
            };
            objects.push(object);
            lines.push(line);
        }
        // A reader that has gone must not turn a failure into success.
        let printed = common.print(&objects.into(), &lines);
        ensure!(failed == 0, "{failed} of {} tables could not be verified", tables.len());
        printed
    }

    /// Only what has passed is folded into a new checkpoint.
    fn verify(&self, login: &mut Login, table: &str) -> Result<Report, Error> {
        let Login { sql, session } = login;
        let mut report = session.verify(sql, table, self.checkpoint)?;
        // No transaction is open, whatever the server has told the library.
        session.keep(&report)?;
        let Verdict { has_search_index, checkpoint, pending, .. } = &mut report.verdict;
        if *has_search_index && !self.read_only && (*pending > 0 || checkpoint.is_none()) {
            *checkpoint = Some(session.checkpoint(sql, &report.table)?);
            session.keep(&report)?;
        }
        Ok(report)
    }
}

/// The server could leave a table out of its list, but not one that has a checkpoint out of ours.
fn all_tables(Login { sql, session }: &mut Login) -> Result<Vec<String>, Error> {
    let kept = session.trust().table_checkpoints(session.keyring())?;
    let mut tables: BTreeSet<String> = kept.into_iter().map(|(table, _)| table).collect();
    for row in sql.query_typed(INDEXED_SQL, &[]).map_err(server_error)? {
        tables.insert(row.try_get(0).map_err(server_error)?);
    }
    Ok(tables.into_iter().collect())
}

fn passed(Report { table, verdict, .. }: &Report) -> (Value, String) {
    let checkpoint = verdict.checkpoint.map(|checkpoint| checkpoint.to_string());
    let mut object = json!({"table": table, "ok": true, "checkpoint": checkpoint});
    for (name, count) in Verdict::COUNTS.into_iter().zip(verdict.counts()) {
        object[name] = count.into();
    }
    let Verdict { rows, values, blocks, .. } = verdict;
    let table = printable(table);
    (object, format!("ok      {table}: {rows} rows, {values} values, {blocks} blocks"))
}

fn refused(table: &str, Error { code, message, hint, .. }: &Error) -> (Value, String) {
    let code = code.to_string();
    let mut line = printable(&format!("FAILED  {table}: {message} (SQLSTATE {code})"));
    line.extend(hint.iter().map(|hint| format!("\n        {}", printable(hint))));
    let object =
        json!({"table": table, "ok": false, "sqlstate": code, "message": message, "hint": hint});
    (object, line)
}
