//! One client's connection: each of its messages is analysed, then sent on, carried out or refused.

mod arguments;
mod audit;
mod calls;
mod extended;
mod login;
mod members;
mod migration;
mod scope;
mod step;
mod upkeep;
mod vault;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use bsse_client::Session;
use bsse_rewrite::{Context, Plan, Statement, analyse};
use bsse_wire::{Code, Failure};

use self::extended::{Portal, Prepared};
use self::migration::Migrations;
use self::scope::Scope;
use crate::message::{Message, malformed};
use crate::pipeline::{Audience, Expect, Pipeline, Status};
use crate::{Database, Options};

pub struct Connection<'a> {
    pipe: &'a mut Pipeline,
    options: &'a Options,
    database: &'a Database,
    role: &'a str,
    scope: Scope,
    /// The session that the client named at start-up.
    initial: Option<Arc<Session>>,
    login_checked: Option<Instant>,
    settings_in_doubt: bool,
    /// Whether this transaction has changed settings, so that its end may change them again.
    settings_changed: bool,
    statements: HashMap<Vec<u8>, Rc<Prepared>>,
    /// Only the portals that need more of the proxy than an Execute sent on.
    portals: HashMap<Vec<u8>, Portal>,
    /// The portal that the client's previous message described.
    described: Option<Vec<u8>>,
    /// Where in the current request's text the analysis refused it.
    fault: Option<usize>,
    /// What SQL's PREPARE has made. Each change makes a new `Rc`.
    sql_prepared: Rc<HashMap<String, bsse_rewrite::Prepared>>,
    migrations: Migrations,
}

impl<'a> Connection<'a> {
    pub(crate) fn new(
        pipe: &'a mut Pipeline,
        options: &'a Options,
        database: &'a Database,
        role: &'a str,
    ) -> Self {
        Self {
            pipe,
            options,
            database,
            role,
            scope: Scope::default(),
            initial: None,
            login_checked: None,
            settings_in_doubt: false,
            settings_changed: false,
            statements: HashMap::new(),
            portals: HashMap::new(),
            described: None,
            fault: None,
            sql_prepared: Rc::default(),
            migrations: Migrations::default(),
        }
    }

    /// Serves the client until it leaves, or an error ends the connection.
    pub fn run(mut self, ticket: Option<String>) -> Result<(), Failure> {
        self.pipe.settle()?;
        self.read_settings()?;
        self.refresh()?;
        self.log_in_at_start(ticket)?;
        self.pipe.tell(&Message::new(b'Z').bytes(b"I"));
        loop {
            let message = self.pipe.next()?;
            match message.tag {
                b'X' => return self.pipe.settle().or(Ok(())),
                b'S' => self.sync()?,
                _ if self.pipe.is_skipping() => {}
                b'Q' | b'F' => {
                    let outcome =
                        if message.tag == b'Q' { self.query(&message) } else { Err(fast_path()) };
                    if self.or_refuse(outcome)? != Some(Sent::Whole) {
                        self.sync()?;
                    }
                }
                b'P' | b'B' | b'D' | b'E' | b'C' => {
                    let outcome = self.extended(&message);
                    self.or_refuse(outcome)?;
                }
                b'H' => self.pipe.flush(),
                // The rest of a COPY that has failed. It has not been sealed.
                b'd' | b'c' | b'f' => {}
                _ => return Err(malformed()),
            }
        }
    }

    /// A simple query goes as one message if it can, and otherwise a statement at a time, with one
    /// Sync at the end so that they still share a transaction.
    fn query(&mut self, message: &Message) -> Result<Sent, Failure> {
        let mut reader = message.reader();
        let sql = reader.text()?;
        reader.end()?;
        self.upkeep()?;
        let mut plan = self.analyse(sql, None)?;
        let meets_switch = self.may_meet_switch(sql);
        if self.follow_switch(plan.statements.first())? {
            plan = self.analyse(sql, None)?;
        }
        let is_step = |statement| meets_switch || self.scope.is_open() || step::is_step(statement);
        if !plan.statements.iter().any(is_step) {
            let rewritten = !plan.is_verbatim();
            let expect = Expect::Query { rewritten };
            if rewritten {
                let sql =
                    plan.render(|literal| self.pipe.codec.seal_text(&literal.slot, &literal.text))?;
                self.pipe.send(&Message::new(b'Q').string(sql), expect, Audience::Client);
            } else {
                self.pipe.send(message, expect, Audience::Client);
            }
            return Ok(Sent::Whole);
        }
        let mut statements = plan.statements.iter();
        if let Some(first) = statements.next() {
            let is_whole = plan.is_verbatim() && plan.statements.len() == 1;
            self.simple_step(first, is_whole.then_some(sql))?;
        }
        for later in statements {
            // The earlier ones may have changed what it means.
            self.upkeep()?;
            self.follow_switch(Some(later))?;
            let alone = self.analyse(&later.text, None);
            self.fault = None;
            for statement in &alone?.statements {
                self.simple_step(statement, None)?;
            }
        }
        Ok(Sent::InSteps)
    }

    fn sync(&mut self) -> Result<(), Failure> {
        self.pipe.sync(Audience::Client);
        if self.scope.is_open() {
            self.pipe.settle()?;
            if self.pipe.status == Status::Idle {
                self.end_transaction(!self.pipe.failed)?;
            }
        }
        Ok(())
    }

    /// If a name is unknown, asks the server what is new before giving up.
    fn analyse(&mut self, sql: &str, parameters: Option<usize>) -> Result<Plan, Failure> {
        self.renew_prepares(sql)?;
        let attempt = |this: &Self| {
            let (catalog, prepared) = (&*this.scope.now.catalog, &*this.sql_prepared);
            let standard_strings = this.pipe.standard_strings;
            analyse(sql, &Context { catalog, prepared, standard_strings, parameters })
        };
        let mut outcome = attempt(self);
        if outcome.as_ref().is_err_and(|refusal| refusal.stale) {
            self.refresh()?;
            outcome = attempt(self);
        }
        outcome.inspect_err(|refusal| self.fault = refusal.position).map_err(refused)
    }

    fn render(&self, statement: &Statement) -> Result<String, Failure> {
        statement.render(|literal| self.pipe.codec.seal_text(&literal.slot, &literal.text))
    }

    /// Turns an error into a refusal of the current request, unless it ends the connection.
    fn or_refuse<T>(&mut self, outcome: Result<T, Failure>) -> Result<Option<T>, Failure> {
        match outcome {
            Err(failure) if !self.pipe.broken => {
                self.pipe.refuse(Message::error("ERROR", &failure).at(self.fault.take()));
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }
}

/// How a simple query went to the server.
#[derive(PartialEq)]
enum Sent {
    Whole,
    InSteps,
}

fn refused(refusal: bsse_rewrite::Refusal) -> Failure {
    let hint = Some(refusal.hint).filter(|hint| !hint.is_empty());
    Failure::reported(refusal.code, refusal.message, hint)
}

/// A FunctionCall names its function by OID, so there is nothing to analyse.
fn fast_path() -> Failure {
    Failure::new(Code::FEATURE_NOT_SUPPORTED, "bsse proxy does not carry fast-path function calls")
        .hint("Call the function in SQL; for large objects, use lo_from_bytea() and lo_get().")
}
