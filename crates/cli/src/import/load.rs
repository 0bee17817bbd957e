//! Sealing rows, and sending them by COPY.
//!
//! Each value is read and checked here, so the server has no cause to quote one in an error, and
//! giving up sends it no reason.

use std::io::Write;

use anyhow::Result;
use bsse_client::{ColumnLabel, Intent, Kind, Session, server_error};
use bsse_crypto::Zeroizing;
use bsse_import::{Column, Error, Place, Reader, Row};
use bsse_rewrite::Layout;
use bsse_value::Settings;
use indicatif::ProgressBar;
use postgres::Transaction;

use super::table::{Source, qualified};
use crate::common::{identifier, printable};

/// The server's verdict comes only at the end of a COPY, which therefore takes this many rows.
const BATCH_ROWS: usize = 50_000;

pub struct Load<'a> {
    session: &'a Session,
    statement: String,
    outlets: Vec<Outlet>,
    progress: &'a ProgressBar,
    skips_bad_rows: bool,
    counts: Counts,
}

#[derive(Default)]
pub struct Counts {
    pub loaded: u64,
    pub skipped: u64,
}

struct Outlet {
    column: Column,
    kind: Kind,
    /// What the values are sealed for; `None` if they go in the clear.
    label: Option<ColumnLabel>,
}

impl<'a> Load<'a> {
    pub fn new(
        session: &'a Session,
        layout: &Layout,
        sources: &[Source],
        reader: &Reader,
        progress: &'a ProgressBar,
        skips_bad_rows: bool,
    ) -> Self {
        let outlet = |Source { index, field }: &Source| {
            // These cannot be printed here, so the server reads them.
            let is_opaque = matches!(field.kind, Kind::Interval | Kind::Inet);
            let kind = if is_opaque { Kind::Other } else { field.kind };
            let label = ColumnLabel::of(&layout.schema, &layout.name, &field.name);
            let label = field.is_encrypted.then_some(label);
            Outlet { column: reader.column(*index, kind), kind, label }
        };
        let names: Vec<_> = sources.iter().map(|source| identifier(&source.field.name)).collect();
        let statement = format!("COPY {} ({}) FROM STDIN", qualified(layout), names.join(", "));
        let (outlets, counts) = (sources.iter().map(outlet).collect(), Counts::default());
        Self { session, statement, outlets, progress, skips_bad_rows, counts }
    }

    pub fn run(mut self, reader: Reader, sql: &mut Transaction) -> Result<Counts> {
        let mut rows = reader.peekable();
        while rows.peek().is_some() {
            self.copy(rows.by_ref().take(BATCH_ROWS), sql)?;
        }
        Ok(self.counts)
    }

    fn copy(
        &mut self,
        rows: impl Iterator<Item = Result<Row, Error>>,
        sql: &mut Transaction,
    ) -> Result<()> {
        let mut copy = sql.copy_in(&self.statement).map_err(server_error)?;
        let mut places = Vec::new();
        for row in rows {
            match row.and_then(|row| Ok((self.line(&row)?, row.place))) {
                Ok((line, place)) => {
                    copy.write_all(line.as_bytes())?;
                    places.push(place);
                }
                Err(error) if self.skips_bad_rows && error.is_of_one_row() => {
                    let complaint = printable(&error.to_string());
                    self.progress.suspend(|| eprintln!("bsse: skipped {complaint}"));
                    self.counts.skipped += 1;
                }
                Err(error) => return Err(error.into()),
            }
            if places.len() % 100 == 0 {
                self.progress
                    .set_message(format!("{} rows", self.counts.loaded + places.len() as u64));
            }
        }
        self.counts.loaded += copy.finish().map_err(|error| located(error, &places))?;
        Ok(())
    }

    /// A row in COPY's text format.
    fn line(&mut self, row: &Row) -> Result<String, Error> {
        let mut fields = Vec::new();
        for Outlet { column, kind, label } in &mut self.outlets {
            let field = match (column.read(row)?.map(Zeroizing::new), *label) {
                (None, _) => Ok("\\N".into()),
                (Some(value), label @ Some(_)) => {
                    self.session.seal(*kind, Intent::Store(label), &value).map(|it| it.text())
                }
                (Some(value), None) => {
                    kind.print(&value, &Settings::default()).map(escape).map_err(Into::into)
                }
            };
            fields.push(field.map_err(|error| Error::Row(row.place.clone(), error.message))?);
        }
        Ok(fields.join("\t") + "\n")
    }
}

fn escape(text: String) -> String {
    text.replace('\\', r"\\").replace('\t', r"\t").replace('\n', r"\n").replace('\r', r"\r")
}

/// The server's error, with the file's line in place of COPY's.
fn located(error: postgres::Error, places: &[Place]) -> anyhow::Error {
    let place = error.as_db_error().and_then(|report| {
        let context = report.where_()?.lines().find(|line| line.starts_with("COPY "))?;
        let digits = context.split_once(", line ")?.1.split([',', ':']).next()?;
        places.get(digits.parse::<usize>().ok()?.checked_sub(1)?)
    });
    let error = anyhow::Error::from(server_error(error));
    match place {
        Some(place) => error.context(place.clone()),
        None => error,
    }
}
