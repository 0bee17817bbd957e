//! The extended protocol: Parse, Bind, Describe, Execute and Close.

use std::cell::{Cell, OnceCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use bsse_client::Session;
use bsse_rewrite::{Action, Argument, Catalog, Origin, Statement, Transaction};
use bsse_wire::{Code, Failure};

use super::step::is_step;
use super::{Connection, arguments, calls};
use crate::message::{Bind, Format, Message, Reader, malformed};
use crate::pipeline::{Audience, Expect, Signature};

/// A prepared statement: what the client asked for, and what the server has in its place.
pub struct Prepared {
    sql: String,
    declared: Vec<u32>,
    /// `None` for an empty text.
    statement: Option<Statement>,
    is_step: bool,
    /// What the analysis rested on. It is repeated when either changes.
    catalog: Arc<Catalog>,
    sql_prepared: Rc<HashMap<String, bsse_rewrite::Prepared>>,
    /// If literals are sealed in the server's text, the session that sealed them.
    sealed_by: Option<Option<Arc<Session>>>,
    parse: Message,
    on_server: Rc<Cell<bool>>,
    signature: Rc<Signature>,
}

pub struct Portal {
    prepared: Rc<Prepared>,
    /// The parameters that the proxy's own calls take.
    arguments: Vec<Argument>,
    result_formats: Vec<Format>,
}

impl Prepared {
    fn action(&self) -> &Action {
        self.statement.as_ref().map_or(&Action::Send, |statement| &statement.action)
    }

    fn parsed(&self) -> Expect {
        let rewritten = self.statement.as_ref().is_some_and(|statement| statement.protected);
        Expect::Parsed { on_server: Some(Rc::clone(&self.on_server)), rewritten }
    }
}

impl Connection<'_> {
    pub(super) fn extended(&mut self, message: &Message) -> Result<(), Failure> {
        let (mut reader, described) = (message.reader(), self.described.take());
        match message.tag {
            b'P' => self.parse(reader),
            b'B' => self.bind(message),
            b'E' => self.execute(message, reader.string()?, described),
            b'D' => match (reader.u8()?, reader.string()?) {
                (b'S', name) => self.describe_statement(message, name),
                (b'P', name) => self.describe_portal(message, name),
                _ => Err(malformed()),
            },
            _ => {
                match (reader.u8()?, reader.string()?) {
                    (b'S', name) => drop(self.statements.remove(name)),
                    (_, name) => drop(self.portals.remove(name)),
                }
                self.pipe.send(message, Expect::Done, Audience::Client);
                Ok(())
            }
        }
    }

    fn parse(&mut self, mut reader: Reader) -> Result<(), Failure> {
        let (name, sql, declared) = (reader.string()?, reader.text()?, reader.list(Reader::u32)?);
        reader.end()?;
        if name.is_empty() {
            self.statements.remove(name);
        }
        self.upkeep()?;
        let mut prepared = self.prepare(name, sql, declared)?;
        if self.follow_switch(prepared.statement.as_ref())? {
            prepared = self.prepare(name, sql, prepared.declared)?;
        }
        self.pipe.send(&prepared.parse, prepared.parsed(), Audience::Client);
        if self.statements.contains_key(name) {
            // If the server still has the name, the old statement stays.
            self.pipe.settle()?;
        }
        self.statements.insert(name.to_owned(), Rc::new(prepared));
        Ok(())
    }

    fn prepare(&mut self, name: &[u8], sql: &str, declared: Vec<u32>) -> Result<Prepared, Failure> {
        let mut plan = self.analyse(sql, Some(declared.len()))?;
        let (is_verbatim, statement) = (plan.is_verbatim(), plan.statements.pop());
        let count =
            statement.as_ref().map_or(declared.len(), |statement| statement.parameter_count);
        let declared_type = |i: usize| declared.get(i).copied().unwrap_or_default();
        let mut signature =
            Signature { types: vec![None; count], sealed: Vec::new(), dispute: OnceCell::new() };
        let (mut text, mut types, mut sealed_by) = (sql.to_owned(), declared.clone(), None);
        match &statement {
            // The server holds an empty statement in its place, so that the name lives and dies there.
            Some(Statement {
                action: action @ (Action::Calls(_) | Action::SetSession { .. }),
                ..
            }) => {
                (text, types) = Default::default();
                let calls = if let Action::Calls(calls) = action { &calls[..] } else { &[] };
                let plain = |i| Some(arguments::parameter_type(calls, i, declared_type(i)));
                signature.types = (0..count).map(plain).collect();
            }
            Some(statement) if !is_verbatim => {
                text = statement.render(|literal| {
                    sealed_by = Some(self.pipe.codec.session.clone());
                    self.pipe.codec.seal_text(&literal.slot, &literal.text)
                })?;
                for parameter in &statement.parameters {
                    let i = parameter.number - 1;
                    signature.sealed.push(i);
                    if let Some(shown) = signature.types.get_mut(i) {
                        *shown =
                            Some(self.pipe.codec.parameter_type(&parameter.slot, declared_type(i)));
                    }
                    if let Some(oid) = types.get_mut(i) {
                        *oid = 0;
                    }
                }
            }
            _ => {}
        }
        if count.max(signature.sealed.last().map_or(0, |i| i + 1)) > usize::from(u16::MAX) {
            let message =
                "a statement's parameters and encrypted literals exceed the limit of 65535";
            return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message));
        }
        Ok(Prepared {
            parse: Message::parse(name, &text, &types),
            sql: sql.to_owned(),
            declared,
            is_step: statement.as_ref().is_some_and(is_step),
            statement,
            catalog: Arc::clone(&self.scope.now.catalog),
            sql_prepared: Rc::clone(&self.sql_prepared),
            sealed_by,
            on_server: Rc::new(Cell::new(true)),
            signature: Rc::new(signature),
        })
    }

    /// The statement as it would be prepared now, under this catalog and this session.
    fn current(&mut self, name: &[u8]) -> Result<Rc<Prepared>, Failure> {
        let old = self.statement(name)?;
        let pointer = |session: &Option<Arc<Session>>| session.as_ref().map(Arc::as_ptr);
        if Arc::ptr_eq(&old.catalog, &self.scope.now.catalog)
            && Rc::ptr_eq(&old.sql_prepared, &self.sql_prepared)
            && old
                .sealed_by
                .as_ref()
                .is_none_or(|then| pointer(then) == pointer(&self.pipe.codec.session))
            && old.on_server.get()
        {
            return Ok(old);
        }
        let mut new = self.prepare(name, &old.sql, old.declared.clone())?;
        let has_same_types = !self.was_encrypted_since(&old.catalog, &old.sql);
        if old.on_server.get() && old.parse.body == new.parse.body && has_same_types {
            (new.on_server, new.signature) = (Rc::clone(&old.on_server), Rc::clone(&old.signature));
        } else {
            self.pipe.send(
                &Message::new(b'C').bytes(b"S").string(name),
                Expect::Done,
                Audience::Errors,
            );
            self.pipe.send(&new.parse, new.parsed(), Audience::Errors);
        }
        let new = Rc::new(new);
        self.statements.insert(name.to_owned(), Rc::clone(&new));
        Ok(new)
    }

    /// Parameters are never sent to a statement that the proxy has not analysed.
    fn statement(&self, name: &[u8]) -> Result<Rc<Prepared>, Failure> {
        self.statements.get(name).cloned().ok_or_else(|| {
            let message = format!("prepared statement \"{}\" does not exist", name.escape_ascii());
            Failure::new(Code(*b"26000"), message)
        })
    }

    fn bind(&mut self, message: &Message) -> Result<(), Failure> {
        let bind = Bind::read(message)?;
        self.upkeep()?;
        let old = self.statement(bind.statement)?;
        self.follow_switch(old.statement.as_ref())?;
        let prepared = self.current(bind.statement)?;
        if let Some(dispute) = prepared.signature.dispute.get() {
            return Err(dispute.clone());
        }
        let (given, wanted) = (bind.parameters.len(), prepared.signature.types.len());
        if given != wanted {
            let message = format!(
                "bind message supplies {given} parameters, but the statement requires {wanted}"
            );
            return Err(Failure::new(Code::PROTOCOL_VIOLATION, message));
        }
        if let Some(statement) = &prepared.statement {
            let options = arguments::read_used(&statement.headlines, &prepared.declared, &bind)?;
            self.authorize_headlines(statement, &options)?;
        }
        let mut arguments = Vec::new();
        let rewritten = match (&prepared.statement, prepared.action()) {
            (_, Action::Calls(_) | Action::SetSession { .. }) => {
                for (&(format, value), oid) in bind.parameters.iter().zip(&prepared.signature.types)
                {
                    arguments.push(arguments::read(oid.unwrap_or_default(), format, value)?);
                }
                Some(Bind { parameters: Vec::new(), result_formats: Vec::new(), ..bind }.message())
            }
            (Some(statement), _) if !statement.parameters.is_empty() => {
                Some(self.seal_parameters(statement, &prepared.declared, &bind)?)
            }
            _ => None,
        };
        self.pipe.send(rewritten.as_ref().unwrap_or(message), Expect::Done, Audience::Client);

        let ends = matches!(prepared.action(), Action::Transaction(what) if !matches!(what, Transaction::Begin));
        if prepared.is_step || ends {
            let portal = Portal { prepared, arguments, result_formats: bind.result_formats };
            self.portals.insert(bind.portal.to_owned(), portal);
        } else {
            self.portals.remove(bind.portal);
        }
        Ok(())
    }

    fn seal_parameters(
        &self,
        statement: &Statement,
        declared: &[u32],
        bind: &Bind,
    ) -> Result<Message, Failure> {
        let mut sealed = Vec::new();
        for parameter in &statement.parameters {
            let (oid, (format, value)) = match &parameter.origin {
                Origin::Literal(text) => (0, (Format::Text, Some(text.as_bytes()))),
                Origin::Parameter(number) => (
                    declared.get(number - 1).copied().unwrap_or_default(),
                    *bind.parameters.get(number - 1).ok_or_else(malformed)?,
                ),
            };
            let seal = |value| self.pipe.codec.seal(&parameter.slot, oid, format, value);
            sealed.push((parameter.number, format, value.map(seal).transpose()?));
        }
        let mut parameters = bind.parameters.clone();
        for (number, format, value) in &sealed {
            parameters.resize(parameters.len().max(*number), (Format::Text, None));
            parameters[number - 1] = (*format, value.as_deref());
        }
        let result_formats = bind.result_formats.clone();
        Ok(Bind { parameters, result_formats, ..*bind }.message())
    }

    fn describe_statement(&mut self, message: &Message, name: &[u8]) -> Result<(), Failure> {
        let prepared = self.statement(name)?;
        self.pipe.send(
            message,
            Expect::Parameters(Rc::clone(&prepared.signature)),
            Audience::Client,
        );
        let Action::Calls(calls) = prepared.action() else {
            self.pipe.expect(Expect::Description, Audience::Client);
            return Ok(());
        };
        self.pipe.expect(Expect::Description, Audience::Errors);
        self.pipe.settle()?;
        self.pipe.tell(&calls::description(calls, &[]));
        Ok(())
    }

    fn describe_portal(&mut self, message: &Message, name: &[u8]) -> Result<(), Failure> {
        if let Some(portal) = self.portals.get(name)
            && let Action::Calls(calls) = portal.prepared.action()
        {
            self.pipe.settle()?;
            self.pipe.tell(&calls::description(calls, &portal.result_formats));
        } else {
            self.pipe.send(message, Expect::Description, Audience::Client);
            self.described = Some(name.to_owned());
        }
        Ok(())
    }

    fn execute(
        &mut self,
        message: &Message,
        name: &[u8],
        described: Option<Vec<u8>>,
    ) -> Result<(), Failure> {
        let portal = self.portals.remove(name);
        let prepared = portal.as_ref().map(|portal| &portal.prepared);
        match (&portal, prepared.map(|prepared| prepared.action())) {
            (Some(portal), Some(Action::Calls(calls))) => {
                self.pipe.settle()?;
                self.pipe.in_batch = true;
                let row = self.call_all(calls, &portal.arguments, &portal.result_formats)?;
                self.pipe.tell(&row);
                self.pipe.complete(&calls::completion());
                return Ok(());
            }
            (_, Some(Action::SetSession { token, local })) => {
                return self.set_session(token.as_deref(), *local);
            }
            _ => {}
        }
        if described.as_deref() != Some(name) {
            // Rows do not say which of their values are encrypted.
            let describe = Message::new(b'D').bytes(b"P").string(name);
            self.pipe.send(&describe, Expect::Description, Audience::Errors);
        }
        if self.scope.is_open() || prepared.is_some_and(|prepared| prepared.is_step) {
            let statement = prepared.and_then(|prepared| prepared.statement.as_ref());
            self.step(message, statement)
        } else {
            self.pipe.send(message, Expect::Rows(None), Audience::Client);
            Ok(())
        }
    }
}
