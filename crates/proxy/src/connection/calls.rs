//! The calls that manage keyrings and indexes. To the client they are ordinary SQL.
//!
//! Those that take a password run over the sealed channel alone. The others go to the server as SQL,
//! after a sealed command has told the worker to allow exactly that.

use std::sync::Arc;

use bsse_client::{
    ColumnLabel, Command, Credentials, DeviceChange, HeadlineOptions, IndexShape, Secret, Session,
};
use bsse_rewrite::{Argument, Call, Statement, Table};
use bsse_wire::{Code, Failure};

use super::Connection;
use super::arguments::Arguments;
use super::audit;
use super::members;
use super::scope::Login;
use crate::codec::not_logged_in;
use crate::message::{Format, Message};

const TEXT: (u32, i16) = (25, -1);
const VOID: (u32, i16) = (2278, 4);
const JSONB: (u32, i16) = (3802, -1);

/// The RowDescription of a select list of calls.
pub fn description(calls: &[Call], formats: &[Format]) -> Message {
    if audit::spread(calls).is_some() {
        return audit::description(formats);
    }
    let column = |message: Message, (place, call): (usize, &Call)| {
        let (oid, length) = match call.function {
            "bsse_vault" => JSONB,
            _ if returns_text(call) => TEXT,
            _ => VOID,
        };
        let origin = message.string(&call.label).u32(0).count(0);
        origin
            .u32(oid)
            .bytes(&length.to_be_bytes())
            .u32(u32::MAX)
            .count(Format::of(formats, place) as usize)
    };
    shown(calls).enumerate().fold(Message::new(b'T').count(shown(calls).count()), column)
}

pub fn completion() -> Message {
    Message::new(b'C').string("SELECT 1")
}

impl Connection<'_> {
    /// Carries the calls out, and returns their DataRow.
    pub(super) fn call_all(
        &mut self,
        calls: &[Call],
        parameters: &[Argument],
        formats: &[Format],
    ) -> Result<Message, Failure> {
        if let Some(call) = audit::spread(calls) {
            return self.verify_as_row(&Arguments { call, parameters }, formats);
        }
        let mut row = Message::new(b'D').count(shown(calls).count());
        for (place, call) in calls.iter().enumerate() {
            let result = self.call(&Arguments { call, parameters });
            if !self.pipe.seen.is_empty() {
                self.scope.change().seen.append(&mut self.pipe.seen);
            }
            let mut result = result?;
            // Text and void are alike in both formats, and binary jsonb is its version and its text.
            if call.function == "bsse_vault" && Format::of(formats, place) == Format::Binary {
                result.insert(0, '\u{1}');
            }
            if !call.label.is_empty() {
                let is_null = result.is_empty() && returns_text(call);
                row = row.value((!is_null).then_some(result.as_bytes()));
            }
        }
        Ok(row)
    }

    /// The worker marks snippets only in ways that the client has asked for.
    pub(super) fn authorize_headlines(
        &mut self,
        statement: &Statement,
        parameters: &[Argument],
    ) -> Result<(), Failure> {
        for call in &statement.headlines {
            let (arguments, default) = (Arguments { call, parameters }, HeadlineOptions::default());
            let mut options = default.clone();
            options.start = arguments.optional("start_sel")?.unwrap_or(&default.start).to_owned();
            options.stop = arguments.optional("stop_sel")?.unwrap_or(&default.stop).to_owned();
            options.max_words = arguments.number("max_words", default.max_words)?;
            options.escape_html = arguments.flag("escape_html", default.escape_html)?;
            if options != default {
                self.session()?.authorize(self.pipe, Command::Headline(options))?;
            }
        }
        Ok(())
    }

    fn call(&mut self, arguments: &Arguments) -> Result<String, Failure> {
        let (schema, database) = (self.schema()?, self.database);
        if let Some(amendment) = members::amendment(arguments)? {
            let recovery_key = self.session()?.amend(self.pipe, amendment)?;
            return Ok(recovery_key.as_deref().cloned().unwrap_or_default());
        }
        match arguments.call.function {
            "bsse_recover" => {
                let key = Secret::new(arguments.text("recovery_key")?);
                bsse_client::recover(self.pipe, &database.trust, &key, &credentials(arguments)?)?;
            }
            "bsse_create_keyring" => {
                let recovery_key = bsse_client::create_keyring(
                    self.pipe,
                    &database.trust,
                    &credentials(arguments)?,
                )?;
                return Ok(recovery_key.to_string());
            }
            "bsse_create_device_key" => {
                let (bits, hashes) =
                    (arguments.number("bits", 128)?, arguments.number("hashes", 9)?);
                let name = arguments.text("name")?;
                return Ok(self
                    .session()?
                    .create_device_key(self.pipe, name, bits, hashes)?
                    .to_string());
            }
            "bsse_login" => {
                let local = arguments.flag("local", false)?;
                let session =
                    Arc::new(Session::login(self.pipe, &database.trust, &credentials(arguments)?)?);
                self.log_in(Login::Own(Arc::clone(&session)), local)?;
                return Ok(database.logins.issue(self.role, &session));
            }
            "bsse_logout" | "bsse_drop_keyring" => {
                // With another name the call fails, and must leave the server no command.
                if let Some(name) = arguments.optional("keyring")?
                    && name == self.session()?.keyring()
                {
                    self.session()?.authorize(self.pipe, Command::DropKeyring)?;
                }
                self.forward(&schema, arguments)?;
                if let Some(session) = self.scope.session() {
                    database.logins.revoke(session);
                }
                self.log_in(Login::Out, false)?;
            }
            "bsse_create_vault" => self.create_vault(&schema, arguments)?,
            "bsse_vault" => return self.ask_vault(arguments),
            "bsse_checkpoint" => return self.checkpoint(arguments),
            "bsse_verify" => return self.verify_as_text(arguments),
            "bsse_drop_search_index" => self.forward(&schema, arguments)?,
            _ => {
                let command = self.command(arguments)?;
                self.session()?.authorize(self.pipe, command)?;
                self.forward(&schema, arguments)?;
            }
        }
        Ok(String::new())
    }

    fn command(&mut self, arguments: &Arguments) -> Result<Command, Failure> {
        Ok(match arguments.call.function {
            "bsse_drop_vault" => Command::DropVault { name: arguments.text("name")?.to_owned() },
            "bsse_reindex" => Command::Reindex,
            "bsse_create_search_index" => {
                let table = self.table(arguments)?;
                let with_kind = |name: String| {
                    let kind = table
                        .encrypted
                        .iter()
                        .find(|column| column.0 == name)
                        .map(|column| column.1);
                    (name, kind)
                };
                let mut shape = IndexShape::new(&[], &[]);
                shape.words = arguments.list("words")?;
                shape.filters = arguments.list("filters")?.into_iter().map(with_kind).collect();
                shape.language = arguments.optional("language")?.unwrap_or("simple").to_owned();
                shape.unaccent = arguments.flag("unaccent", false)?;
                shape.positions = arguments.flag("positions", true)?;
                Command::CreateSearchIndex(shape)
            }
            "bsse_create_blind_index" => Command::CreateBlindIndex {
                column: self.column(arguments)?,
                bits: arguments.number("bits", 16)?,
                unique: arguments.flag("is_unique", false)?,
            },
            "bsse_drop_blind_index" => Command::DropBlindIndex { column: self.column(arguments)? },
            "bsse_allow_device_comparisons" => Command::ChangeDeviceKey {
                name: arguments.text("name")?.to_owned(),
                change: DeviceChange::AllowComparisons,
            },
            "bsse_withdraw_device_key" => Command::ChangeDeviceKey {
                name: arguments.text("name")?.to_owned(),
                change: DeviceChange::Withdraw,
            },
            "bsse_drop_device_key" => Command::ChangeDeviceKey {
                name: arguments.text("name")?.to_owned(),
                change: DeviceChange::Drop,
            },
            "bsse_allow" => Command::Allow {
                column: self.column(arguments)?,
                reveal: arguments
                    .text("reveal")?
                    .parse()
                    .map_err(|_| arguments.invalid("reveal"))?,
            },
            other => {
                let message = format!("{other}() is not available on a sealed connection");
                return Err(Failure::new(Code::FEATURE_NOT_SUPPORTED, message));
            }
        })
    }

    /// Calls the server's function, none of whose arguments is a secret.
    pub(super) fn forward(&mut self, schema: &str, arguments: &Arguments) -> Result<(), Failure> {
        let all = arguments.all()?;
        let named: Vec<_> =
            (1..).zip(&all).map(|(n, (name, _))| format!("\"{name}\" => ${n}")).collect();
        let values: Vec<_> = all.iter().map(|(_, text)| text.as_str()).collect();
        let sql = format!("SELECT {schema}.{}({})", arguments.call.function, named.join(", "));
        self.pipe.ask(&sql, &values).map(drop)
    }

    fn column(&mut self, arguments: &Arguments) -> Result<ColumnLabel, Failure> {
        let table = self.table(arguments)?;
        Ok(ColumnLabel::of(&table.schema, &table.name, arguments.text("column_name")?))
    }

    fn table(&mut self, arguments: &Arguments) -> Result<Table, Failure> {
        let source = arguments.text("source")?;
        self.refresh()?;
        self.scope.now.catalog.table(source).ok_or_else(|| {
            Failure::new(Code::UNDEFINED_TABLE, format!("no one table is named {source}"))
                .hint("Check the name, and give its schema if several schemas have such a table.")
        })
    }

    pub(super) fn session(&self) -> Result<Arc<Session>, Failure> {
        self.scope.session().cloned().ok_or_else(not_logged_in)
    }
}

/// No such text is empty, so that stands for NULL.
fn returns_text(call: &Call) -> bool {
    matches!(
        call.function,
        "bsse_checkpoint"
            | "bsse_verify"
            | "bsse_create_keyring"
            | "bsse_create_device_key"
            | "bsse_login"
            | "bsse_revoke_member"
            | "bsse_distrust_ca"
    )
}

fn shown(calls: &[Call]) -> impl Iterator<Item = &Call> {
    calls.iter().filter(|call| !call.label.is_empty())
}

fn credentials(arguments: &Arguments) -> Result<Credentials, Failure> {
    Ok(Credentials {
        keyring: arguments.text("keyring")?.to_owned(),
        member: arguments.text("member")?.to_owned(),
        password: Secret::new(arguments.text("password")?),
    })
}
