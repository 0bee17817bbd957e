//! The options that every command takes, and the login that they describe.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use bsse_client::{Applicant, Credentials, Holder, Secret, Session, Target, Trust};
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
    /// Log in with this certificate chain, in PEM, in place of --member and a password
    #[arg(long, global = true, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// The certificate's private key, in PEM [default: the file of --cert]
    #[arg(long, global = true, value_name = "FILE")]
    cert_key: Option<PathBuf>,
    /// Print results as JSON
    #[arg(long, global = true)]
    json: bool,
}

/// A connection in a sealed session, which ends when this is dropped.
pub struct Login {
    pub sql: postgres::Client,
    pub session: Session,
}

/// How often a secret is typed. One that is being set is typed twice.
#[derive(PartialEq)]
pub enum Prompt {
    Once,
    Twice,
}

impl Common {
    /// Connects, and logs in as the options say.
    pub fn login(&self) -> Result<Login> {
        self.login_as(self.applicant()?.context("this command needs --keyring and --member")?)
    }

    pub fn login_as(&self, who: Applicant) -> Result<Login> {
        let target = self.target()?;
        let mut sql = target.connect()?;
        let session = Session::login(&mut sql, &self.trust(target.database())?, who)?;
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

    pub fn names_member(&self) -> bool {
        self.keyring.is_some() || self.member.is_some() || self.cert.is_some()
    }

    /// `None` if nobody is named.
    pub fn applicant(&self) -> Result<Option<Applicant>> {
        let Some(chain) = &self.cert else {
            ensure!(self.cert_key.is_none(), "--cert-key needs --cert");
            return self
                .names_member()
                .then(|| self.credentials(Prompt::Once).map(Applicant::Password))
                .transpose();
        };
        ensure!(self.member.is_none(), "--cert names the member, so it takes no --member");
        let keyring = self.keyring.clone().context("--cert needs --keyring")?;
        let key = read_text(self.cert_key.as_ref().unwrap_or(chain))?;
        let holder = Holder::from_pem(read_text(chain)?.as_bytes(), key.as_bytes())
            .context("--cert and --cert-key must be a certificate and its private key, in PEM")?;
        Ok(Some(Applicant::Certificate { keyring, holder }))
    }

    pub fn credentials(&self, prompt: Prompt) -> Result<Credentials> {
        let names = self.keyring.clone().zip(self.member.clone());
        let (keyring, member) = names.context("--keyring and --member go together")?;
        let what = format!("Password of {member} in {keyring}");
        let password = read_secret(self.password_file.as_deref(), "BSSE_PASSWORD", &what, prompt)?;
        Ok(Credentials { keyring, member, password })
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
        let _ = self.sql.batch_execute("RESET search_path; SELECT bsse_logout()");
    }
}

/// The first line of `file`, else the environment's `variable`, else what the user types.
pub fn read_secret(
    file: Option<&Path>,
    variable: &str,
    what: &str,
    prompt: Prompt,
) -> Result<Secret> {
    if let Some(file) = file {
        return Ok(Secret::new(read_text(file)?.lines().next().unwrap_or_default()));
    }
    if let Ok(secret) = env::var(variable) {
        return Ok(Secret::new(secret));
    }
    let ask = |question: &str| {
        rpassword::prompt_password(format!("{question}: ")).map(Secret::new).with_context(|| {
            format!("there is no terminal to ask on; name a file, or set {variable}")
        })
    };
    let secret = ask(what)?;
    ensure!(prompt == Prompt::Once || ask("Once more")?.0 == secret.0, "the two entries differ");
    Ok(secret)
}

pub fn read_text(file: &Path) -> Result<Zeroizing<String>> {
    let text =
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text.into())
}

/// A name as SQL takes it, whatever it holds.
pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Text from the server or a row, on one line and with nothing for a terminal to obey.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
