//! The options that every command takes, and the login that they describe.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use bsse_client::{Credentials, Secret, Session, Target, Trust};
use bsse_crypto::Zeroizing;
use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// A database's name, a postgresql:// URI, or keyword=value pairs
    #[arg(short, long, global = true, value_name = "URI")]
    dbname: Option<String>,
    /// The file of pins for this server [default: ~/.config/bsse/trust.toml]
    #[arg(long, global = true, value_name = "FILE", env = "BSSE_TRUST")]
    trust_file: Option<PathBuf>,
    /// The keyring to log in to
    #[arg(long, global = true, value_name = "NAME")]
    pub keyring: Option<String>,
    /// The member to log in as
    #[arg(long, global = true, value_name = "NAME")]
    member: Option<String>,
    /// A file whose first line is the member's password
    #[arg(long, global = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Print results as JSON
    #[arg(long, global = true)]
    json: bool,
}

/// A connection in a sealed session, which ends when this is dropped.
pub struct Login {
    pub sql: postgres::Client,
    pub session: Session,
}

impl Common {
    /// Connects, and logs in as `--member` of `--keyring`.
    pub fn login(&self) -> Result<Login> {
        let who = self.credentials()?.context("this command needs --keyring and --member")?;
        let target = self.target()?;
        let mut sql = target.connect()?;
        let session = Session::login(&mut sql, &self.trust(target.database())?, &who)?;
        session.join(&mut sql, false)?;
        Ok(Login { sql, session })
    }

    pub fn target(&self) -> Result<Target> {
        Ok(Target::parse(self.dbname.as_deref())?)
    }

    pub fn trust_path(&self) -> Result<PathBuf> {
        Ok(self.trust_file.clone().map_or_else(Trust::default_path, Ok)?)
    }

    pub fn trust(&self, database: &str) -> Result<Trust> {
        Ok(Trust::open(self.trust_path()?, database))
    }

    /// `None` if no keyring is named.
    pub fn credentials(&self) -> Result<Option<Credentials>> {
        let (keyring, member) = match (self.keyring.clone(), self.member.clone()) {
            (Some(keyring), Some(member)) => (keyring, member),
            (None, None) => return Ok(None),
            _ => bail!("--keyring and --member go together"),
        };
        let password = match (&self.password_file, env::var("BSSE_PASSWORD")) {
            (Some(file), _) => Secret::new(read_text(file)?.lines().next().unwrap_or_default()),
            (None, Ok(password)) => Secret::new(password),
            (None, Err(_)) => Secret::new(
                rpassword::prompt_password(format!("Password of {member} in {keyring}: "))
                    .context("cannot ask for the password; use --password-file or BSSE_PASSWORD")?,
            ),
        };
        Ok(Some(Credentials { keyring, member, password }))
    }

    /// Prints a result in the form that was asked for.
    pub fn print(&self, json: &serde_json::Value, lines: &[String]) -> Result<()> {
        let mut out = io::stdout().lock();
        if self.json {
            writeln!(out, "{json}")?;
        } else {
            lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        }
        Ok(())
    }
}

impl Drop for Login {
    /// If this fails, the connection or the session is gone already, and a token left over expires.
    fn drop(&mut self) {
        let _ = self.sql.batch_execute("SELECT bsse_logout()");
    }
}

pub fn read_text(file: &Path) -> Result<Zeroizing<String>> {
    let text =
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text.into())
}

/// Text from the server or a row, on one line and with nothing for a terminal to obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
