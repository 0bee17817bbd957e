//! Statements whose end the proxy waits for, because they change what later ones mean.

use std::rc::Rc;
use std::sync::Arc;

use bsse_client::Pin;
use bsse_rewrite::{Action, Copy, Statement, Transaction};
use bsse_wire::{Code, Failure};

use super::{Connection, calls};
use crate::copy::{Replace, Transcoder};
use crate::message::Message;
use crate::pipeline::{Audience, CopyIn, Expect, PRIVATE};

/// Whether the statement is a step even while the scope is closed.
pub fn is_step(statement: &Statement) -> bool {
    !matches!(statement.action, Action::Send | Action::Transaction(_))
        || statement.catalog.is_some()
        || statement.copies_in
        || !statement.headlines.is_empty()
        || may_change_settings(statement)
}

impl Connection<'_> {
    /// Runs one statement of a simple query, as `verbatim` if that is all the client wrote.
    pub(super) fn simple_step(
        &mut self,
        statement: &Statement,
        verbatim: Option<&str>,
    ) -> Result<(), Failure> {
        self.pipe.settle()?;
        self.pipe.in_batch = true;
        match &statement.action {
            Action::Calls(calls) => {
                let row = self.call_all(calls, &[], &[])?;
                self.pipe.tell(&calls::description(calls, &[]));
                self.pipe.tell(&row);
                self.pipe.complete(&calls::completion());
            }
            Action::SetSession { token, local } => self.set_session(token.as_deref(), *local)?,
            _ => {
                let sql = verbatim.map_or_else(|| self.render(statement), |sql| Ok(sql.into()))?;
                self.authorize_headlines(statement, &[])?;
                self.pipe.open_private(&sql, verbatim.is_none(), &[], Audience::Errors);
                let describe = Message::new(b'D').bytes(b"P").string(PRIVATE);
                self.pipe.send(&describe, Expect::Heading, Audience::Client);
                self.step(&Message::new(b'E').string(PRIVATE).u32(0), Some(statement))?;
                self.pipe.close_private(Audience::Errors);
            }
        }
        Ok(())
    }

    /// Sends an Execute, sees it through, and follows what it did.
    pub(super) fn step(
        &mut self,
        execute: &Message,
        statement: Option<&Statement>,
    ) -> Result<(), Failure> {
        let action = statement.map_or(&Action::Send, |statement| &statement.action);
        let copy = if let Action::Copy(copy) = action { Some(copy) } else { None };
        // Logged out, ciphertext is what the client is to get.
        let opened = copy.filter(|copy| !copy.from && self.pipe.codec.session.is_some());
        let opened = opened.map(|copy| Box::new(self.transcoder(copy)));
        if statement.is_some_and(|statement| statement.copies_in) {
            // No earlier request may take the leave to ask for data.
            self.pipe.settle()?;
            self.pipe.copy_in = CopyIn::Allowed;
        }
        if *action == Action::Transaction(Transaction::Commit) {
            self.pipe.settle()?;
            // A prepared transaction may yet be rolled back, by any connection.
            if statement.is_some_and(|it| it.text.to_ascii_lowercase().contains("prepare")) {
                self.scope.now.seen.clear();
                self.scope.now.vaults.clear();
                self.scope.now.reports.clear();
            }
        }
        let was_aborted = self.pipe.failed;
        self.pipe.send(execute, Expect::Rows(opened), Audience::Both);
        self.pipe.tag.clear();
        self.pipe.settle()?;
        if self.pipe.copy_in == CopyIn::Running {
            self.copy_in(copy)?;
        }
        self.pipe.copy_in = CopyIn::No;

        if let Some(catalog) = statement.and_then(|statement| statement.catalog.clone()) {
            self.scope.change().catalog = Arc::new(catalog);
            self.pipe.signs.schema_changed = true;
        }
        if let (Some(statement), Action::Prepare { name, .. }) = (statement, action) {
            self.note_prepare(name, statement);
        }
        if statement.is_some_and(may_change_settings) {
            self.doubt_settings();
        }
        self.follow(action, was_aborted)
    }

    /// Closes the scope, and shares what the transaction did to the catalog.
    pub(super) fn end_transaction(&mut self, committed: bool) -> Result<(), Failure> {
        self.settings_in_doubt |= std::mem::take(&mut self.settings_changed);
        let base = self.scope.end(committed);
        self.pipe.codec.session = self.scope.session().cloned();
        let pinned = self.scope.now.seen.drain(..).try_for_each(Pin::keep);
        pinned.map_err(|failure| self.pipe.fatal(failure))?;
        self.keep_checkpoints()?;
        self.keep_reports()?;
        match base {
            Some(base) if !Arc::ptr_eq(&base, &self.scope.now.catalog) => {
                let shared = self.database.pins.commit(&base, &self.scope.now.catalog);
                shared.map_err(|failure| self.pipe.fatal(failure))
            }
            _ => Ok(()),
        }
    }

    fn follow(&mut self, action: &Action, was_aborted: bool) -> Result<(), Failure> {
        match action {
            Action::Prepare { name, prepared } => {
                Rc::make_mut(&mut self.sql_prepared).insert(name.clone(), prepared.clone());
            }
            Action::Deallocate(Some(name)) => {
                let was_parsed = self.statements.remove(name.as_bytes()).is_some();
                if !was_parsed {
                    Rc::make_mut(&mut self.sql_prepared).remove(name);
                }
            }
            Action::Deallocate(None) => self.deallocate_all(),
            Action::Reset { prepared } => {
                if *prepared {
                    self.deallocate_all();
                }
                self.doubt_settings();
                self.log_in(self.default_login(), false)?;
            }
            Action::Transaction(Transaction::Savepoint(name)) => self.scope.savepoint(name),
            Action::Transaction(Transaction::Release(name)) => self.scope.release(name),
            Action::Transaction(Transaction::RollbackTo(name)) => {
                self.scope.roll_back_to(name);
                self.pipe.codec.session = self.scope.session().cloned();
                self.settings_in_doubt |= self.settings_changed;
            }
            // COMMIT of a failed transaction is tagged ROLLBACK. A client that saw no error believes
            // that its DDL stands whatever the tag is, and so must the pins.
            Action::Transaction(Transaction::Commit) => {
                self.end_transaction(!was_aborted || self.pipe.tag != b"ROLLBACK")?
            }
            Action::Transaction(Transaction::Rollback) => self.end_transaction(false)?,
            _ => {}
        }
        Ok(())
    }

    fn doubt_settings(&mut self) {
        self.scope.change();
        (self.settings_in_doubt, self.settings_changed) = (true, true);
    }

    fn deallocate_all(&mut self) {
        self.statements.retain(|name, _| name.is_empty());
        self.sql_prepared = Rc::default();
    }

    /// Carries the data of COPY FROM STDIN, up to the statement's end.
    fn copy_in(&mut self, copy: Option<&Copy>) -> Result<(), Failure> {
        if let Err(failure) = self.carry_rows(copy.map(|copy| self.transcoder(copy))) {
            if self.pipe.broken {
                return Err(failure);
            }
            self.pipe.fail_copy(failure);
        }
        self.pipe.copy_in = CopyIn::No;
        self.pipe.settle()
    }

    fn carry_rows(&mut self, mut transcoder: Option<Transcoder>) -> Result<(), Failure> {
        while let Some(message) = self.pipe.next_in_copy()? {
            let body = match (message.tag, &mut transcoder) {
                (b'd', Some(transcoder)) => {
                    self.seal_rows(transcoder, &message.body)?;
                    continue;
                }
                (b'c', Some(transcoder)) => transcoder.finish(&mut |slot, format, field| {
                    self.pipe.codec.seal(slot, 0, format, field)
                })?,
                (b'd' | b'c', None) => message.body,
                // As the server does, for clients that send these after every Execute.
                (b'H' | b'S', _) => continue,
                // The client's reason may quote its data, so the server does not get it.
                (b'f', _) => {
                    let message = format!("COPY from stdin failed: {}", message.reader().text()?);
                    return Err(Failure::new(Code(*b"57014"), message));
                }
                _ => {
                    return Err(Failure::new(
                        Code::PROTOCOL_VIOLATION,
                        "unexpected message during COPY",
                    ));
                }
            };
            if !body.is_empty() {
                self.pipe.post(&Message { tag: b'd', body });
            }
            if message.tag == b'c' {
                self.pipe.post(&Message::new(b'c'));
                break;
            }
        }
        Ok(())
    }

    /// A piece at a time, at the server's pace: sealing makes short rows many times as long.
    fn seal_rows(&mut self, transcoder: &mut Transcoder, data: &[u8]) -> Result<(), Failure> {
        for piece in data.chunks(64 << 10) {
            self.pipe.relieve()?;
            let codec = &self.pipe.codec;
            let seal: Replace = &mut |slot, format, field| codec.seal(slot, 0, format, field);
            let body = transcoder.feed(piece, seal)?;
            if !body.is_empty() {
                self.pipe.post(&Message { tag: b'd', body });
            }
        }
        Ok(())
    }

    fn transcoder(&self, copy: &Copy) -> Transcoder {
        Transcoder::new(copy.clone(), self.options.max_message)
    }
}

/// The server reports a new setting only with the next ReadyForQuery, if at all. This goes by the
/// words in the text, since a false alarm costs only a wait.
fn may_change_settings(statement: &Statement) -> bool {
    let sql = statement.text.to_ascii_lowercase();
    let settings = ["zone", "datestyle", "bytea_output", "standard_conforming_strings"];
    (sql.starts_with("set") || sql.starts_with("reset") || sql.contains("set_config"))
        && settings.iter().any(|name| sql.contains(name))
}
