//! Carries a client across the moment when `bsse migrate` turns plain columns into encrypted ones.
//!
//! The command announces that switch, and then outwaits both [`MIGRATION_NOTICE`] and the
//! transactions that are open. Having heard, the proxy locks the table before it decides what to
//! seal, so no statement is analysed on one side of the switch and run on the other.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bsse_rewrite::{Action, Catalog, Statement};
use bsse_wire::Failure;

use super::Connection;
use crate::pipeline::Rows;
use crate::{MIGRATION_NOTICE, lock};

/// Half the notice, which leaves the other half for a statement to reach the server.
const ASK_EVERY: Duration = Duration::from_millis(MIGRATION_NOTICE.as_millis() as u64 / 2);

/// The statements that take or return values. Some others may not follow a query in its transaction.
const VERBS: &str =
    "select insert update delete merge with values table copy declare explain prepare execute";

#[derive(Default)]
pub struct Migrations {
    asked: Option<Instant>,
    announced: Vec<Announced>,
    /// The text of each SQL `PREPARE`, and the catalog that it was analysed under.
    prepares: HashMap<String, (String, Arc<Catalog>)>,
}

/// A table whose switch is near, or a partition of one.
struct Announced {
    source: String,
    name: String,
    /// A catalog that was read after the switch.
    learnt: Option<Arc<Catalog>>,
}

impl Connection<'_> {
    /// Asks, between transactions, which switches are announced or have been made.
    pub(super) fn watch_migrations(&mut self) -> Result<(), Failure> {
        let is_due = self.migrations.asked.is_none_or(|asked| asked.elapsed() >= ASK_EVERY);
        if !is_due || self.pipe.in_batch || self.pipe.codec.types.schema.is_none() {
            return Ok(());
        }
        // A client that pipelines might never be seen idle otherwise.
        self.pipe.settle()?;
        if !self.pipe.is_idle() {
            return Ok(());
        }
        self.migrations.asked = Some(Instant::now());
        let news = match self.pipe.ask("SELECT source, name FROM bsse.migration_news", &[]) {
            // The extension has been dropped.
            Err(_) if !self.pipe.broken => Rows::new(),
            news => news?,
        };
        let announced = news.iter().filter_map(|row| match &row[..] {
            [source, name] if source != "0" => {
                Some(Announced { source: source.clone(), name: name.clone(), learnt: None })
            }
            _ => None,
        });
        self.migrations.announced = announced.collect();
        if news != *lock(&self.database.migrations) {
            self.refresh()?;
            *lock(&self.database.migrations) = news;
        }
        Ok(())
    }

    /// Whether [`Connection::follow_switch`] may have work to do for any statement in `sql`.
    pub(super) fn may_meet_switch(&self, sql: &str) -> bool {
        self.migrations.announced.iter().any(|table| self.reaches(sql, &table.name))
    }

    /// Holds off, until the transaction ends, each announced switch that the statement could meet.
    /// Returns whether one has been made, so that the statement must be analysed again.
    pub(super) fn follow_switch(&mut self, statement: Option<&Statement>) -> Result<bool, Failure> {
        let Some(sql) = statement.map(|statement| &statement.text) else { return Ok(false) };
        if !self.may_meet_switch(sql) || !carries_values(sql) {
            return Ok(false);
        }
        let mut has_changed = false;
        for place in 0..self.migrations.announced.len() {
            let table = &self.migrations.announced[place];
            let is_known =
                table.learnt.as_ref().is_some_and(|it| Arc::ptr_eq(it, &self.scope.now.catalog));
            if is_known || !self.reaches(sql, &table.name) {
                continue;
            }
            let source = table.source.clone();
            self.pipe.settle()?;
            // With no Sync after it, the question shares the statement's transaction.
            self.pipe.in_batch = true;
            if self.pipe.ask_value("SELECT bsse.is_past_switch($1)", &[&source])? == "t" {
                self.migrations.asked = None;
                self.refresh()?;
                self.migrations.announced[place].learnt = Some(Arc::clone(&self.scope.now.catalog));
                has_changed = true;
            }
        }
        Ok(has_changed)
    }

    /// Repeats each SQL `PREPARE` that `sql` executes, if its table has been switched since.
    pub(super) fn renew_prepares(&mut self, sql: &str) -> Result<(), Failure> {
        while let Some((name, text)) = self.outdated_prepare(sql) {
            self.prepare_again(&name, &text)?;
        }
        Ok(())
    }

    /// Whether the server, which keeps the types that a statement was prepared with, would now give
    /// `sql` others.
    pub(super) fn was_encrypted_since(&self, then: &Arc<Catalog>, sql: &str) -> bool {
        let now = &self.scope.now.catalog;
        !Arc::ptr_eq(then, now) && now.encrypted_since(then).any(|table| self.reaches(sql, table))
    }

    pub(super) fn note_prepare(&mut self, name: &str, statement: &Statement) {
        let prepares = &mut self.migrations.prepares;
        prepares.retain(|name, _| self.sql_prepared.contains_key(name));
        prepares.insert(name.into(), (statement.text.clone(), Arc::clone(&self.scope.now.catalog)));
    }

    fn outdated_prepare(&self, sql: &str) -> Option<(String, String)> {
        let mut prepares = self.migrations.prepares.iter();
        let outdated = prepares.find(|(name, (text, then))| {
            self.sql_prepared.contains_key(*name)
                && executes(sql, name)
                && self.was_encrypted_since(then, text)
        });
        outdated.map(|(name, (text, _))| (name.clone(), text.clone()))
    }

    fn prepare_again(&mut self, name: &str, text: &str) -> Result<(), Failure> {
        self.migrations.prepares.remove(name);
        let plan = self.analyse(text, None);
        self.fault = None;
        for statement in &plan?.statements {
            let Action::Prepare { prepared, .. } = &statement.action else { continue };
            let sql = self.render(statement)?;
            self.pipe.ask(&format!("DEALLOCATE \"{}\"", name.replace('"', "\"\"")), &[])?;
            Rc::make_mut(&mut self.sql_prepared).remove(name);
            self.pipe.ask(&sql, &[])?;
            Rc::make_mut(&mut self.sql_prepared).insert(name.to_owned(), prepared.clone());
            self.note_prepare(name, statement);
        }
        Ok(())
    }

    /// This goes by the words in the text, since a false alarm costs only a wait.
    fn reaches(&self, sql: &str, table: &str) -> bool {
        let mut prepares = self.migrations.prepares.iter();
        mentions(sql, table)
            || prepares.any(|(name, (text, _))| executes(sql, name) && mentions(text, table))
    }
}

fn executes(sql: &str, name: &str) -> bool {
    mentions(sql, "execute") && mentions(sql, name)
}

fn mentions(sql: &str, name: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().replace('"', "");
    plain(sql).contains(&plain(name))
}

fn carries_values(sql: &str) -> bool {
    let first = sql.split(|c: char| !c.is_ascii_alphabetic()).find(|word| !word.is_empty());
    first.is_some_and(|first| VERBS.split(' ').any(|verb| verb.eq_ignore_ascii_case(first)))
}
