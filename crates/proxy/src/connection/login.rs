//! Keeps the server's `bsse.session` and the keys that the proxy uses in step.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bsse_client::{JOIN_SQL, Session};
use bsse_wire::{Code, Failure};

use super::Connection;
use super::scope::Login;
use crate::message::Message;
use crate::pipeline::Status;

/// An automatic login is checked this often, so that one which ended while the connection lay idle
/// costs the client no error.
const CHECK_EVERY: Duration = Duration::from_secs(1);

impl Connection<'_> {
    pub(super) fn log_in_at_start(&mut self, ticket: Option<String>) -> Result<(), Failure> {
        if self.pipe.codec.types.schema.is_some() {
            // This joins no session, but loads the extension, which `SET` would not. Until then it
            // has no say in how statements are planned.
            self.pipe.ask(JOIN_SQL, &["", "true"])?;
        }
        let redeem = |ticket: String| self.database.logins.redeem(self.role, &ticket);
        self.initial = ticket.map(redeem).transpose()?;
        match self.default_login() {
            Login::Out => Ok(()),
            login @ Login::Own(_) => self.log_in(login, false),
            login @ Login::Automatic(_) => {
                self.scope.now.login = login;
                match self.renew() {
                    // SQL that needs no worker goes on without it.
                    Err(failure)
                        if failure.code == Code::CANNOT_CONNECT_NOW
                            && self.scope.session().is_some() =>
                    {
                        Ok(())
                    }
                    outcome => outcome,
                }
            }
        }
    }

    /// What `RESET` goes back to.
    pub(super) fn default_login(&self) -> Login {
        match (&self.initial, &self.options.login) {
            (Some(session), _) => Login::Own(Arc::clone(session)),
            (None, Some(_)) => Login::Automatic(self.database.logins.latest(self.role)),
            (None, None) => Login::Out,
        }
    }

    /// Carries out `SET bsse.session`, or with no ticket `RESET`.
    pub(super) fn set_session(&mut self, ticket: Option<&str>, local: bool) -> Result<(), Failure> {
        let login = match ticket {
            None => self.default_login(),
            Some("") => Login::Out,
            Some(ticket) => Login::Own(self.database.logins.redeem(self.role, ticket)?),
        };
        self.log_in(login, local)?;
        self.pipe.complete(&Message::new(b'C').string(if ticket.is_some() {
            "SET"
        } else {
            "RESET"
        }));
        Ok(())
    }

    pub(super) fn log_in(&mut self, login: Login, local: bool) -> Result<(), Failure> {
        let token = login.session().map(|session| session.token()).unwrap_or_default();
        // SET takes no snapshot, but its LOCAL form warns outside a transaction block.
        if local && self.pipe.status == Status::Idle {
            self.pipe.ask(JOIN_SQL, &[&token, "true"])?;
        } else {
            let local = if local { "LOCAL " } else { "" };
            self.pipe.ask(&format!("SET {local}bsse.session = '{token}'"), &[])?;
        }
        let state = if self.pipe.is_idle() { &mut self.scope.now } else { self.scope.change() };
        if local {
            state.local_login = Some(login);
        } else {
            (state.login, state.local_login) = (login, None);
        }
        self.pipe.codec.session = self.scope.session().cloned();
        Ok(())
    }

    /// Replaces an automatic login that has ended. If that fails, the statement goes ahead: should
    /// it need the session, the server says what is wrong.
    pub(super) fn keep_logged_in(&mut self) -> Result<(), Failure> {
        let is_due = std::mem::take(&mut self.pipe.signs.session_ended)
            || self.login_checked.is_none_or(|checked| checked.elapsed() >= CHECK_EVERY);
        if !is_due || !matches!(self.scope.now.login, Login::Automatic(_)) {
            return Ok(());
        }
        match self.renew() {
            Err(failure) if !self.pipe.broken => {
                eprintln!("bsse proxy: cannot log in: {}", failure.message.escape_debug());
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn renew(&mut self) -> Result<(), Failure> {
        let (Some(credentials), Some(schema)) =
            (&self.options.login, self.pipe.codec.types.schema.clone())
        else {
            return Ok(());
        };
        self.login_checked = Some(Instant::now());
        let (database, status) =
            (self.database, format!("SELECT channel FROM {schema}.bsse_status()"));
        // This connection's session, then the one that others use, then a new one.
        for _ in 0..3 {
            let ours = self.pipe.codec.session.clone();
            if ours.is_some() {
                match self.pipe.ask_value(&status, &[]) {
                    Ok(channel) if !channel.is_empty() => return Ok(()),
                    Err(failure) if failure.code != Code::INVALID_AUTHORIZATION => {
                        return Err(failure);
                    }
                    _ => {}
                }
            }
            let login = || Session::login(self.pipe, &database.trust, credentials);
            let session = database.logins.automatic(self.role, ours.as_ref(), login)?;
            self.log_in(Login::Automatic(Some(session)), false)?;
        }
        Ok(())
    }
}
