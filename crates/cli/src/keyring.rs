//! `bsse keyring`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bsse_client::{
    Access, Credentials, MemberInfo, Secret, Session, Zeroizing, postgres::Client, server_error,
};
use clap::{Args, Subcommand};
use serde_json::json;

use crate::common::{Common, Login, Prompt, printable, read_secret, read_text};

#[derive(Subcommand)]
pub enum Command {
    /// Make a sealed keyring that --member owns, and print its recovery key
    Create,
    /// List the members and the trusted CAs
    Members,
    /// Add a member
    Add {
        name: String,
        /// owner, writer or reader
        #[arg(long, default_value = "writer")]
        access: Access,
        #[command(flatten)]
        password: NewPassword,
    },
    /// Put a member out at once; for an owner, print the new recovery key
    Revoke { name: String },
    /// Let the holders of a CA's certificates log in
    TrustCa {
        /// The CA's certificate, in PEM
        file: PathBuf,
        /// owner, writer or reader
        #[arg(long, default_value = "reader")]
        access: Access,
    },
    /// Put the holders of a CA's certificates out at once
    DistrustCa {
        /// The CA's certificate, in PEM
        file: PathBuf,
    },
    /// Change the password of --member, and end their other sessions
    Password(NewPassword),
    /// Make --member an owner, with the recovery key in place of a login
    Recover {
        /// A file whose first line is the recovery key; else BSSE_RECOVERY_KEY, or a prompt
        #[arg(long, value_name = "FILE")]
        recovery_key_file: Option<PathBuf>,
    },
    /// Seal new data under a new key
    Rotate,
    /// Move tables and their search indexes to the newest key, online
    Reencrypt(crate::reencrypt::Arguments),
    /// Destroy the keyring's keys, and with them all its data
    Drop {
        /// Confirm that the data is to be lost for good
        #[arg(long, required = true)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct NewPassword {
    /// A file whose first line is the new password; else BSSE_NEW_PASSWORD, or a prompt
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,
}

impl Command {
    pub fn run(self, common: &Common) -> Result<()> {
        match self {
            Self::Create => create(common),
            Self::Members => members(common),
            Self::Add { name, access, password } => amend(common, |session, sql| {
                session.add_member(sql, &name, password.read(&name)?, access)?;
                Ok(None)
            }),
            Self::Revoke { name } => {
                amend(common, |session, sql| Ok(session.revoke_member(sql, &name)?))
            }
            Self::TrustCa { file, access } => amend(common, |session, sql| {
                session.trust_ca(sql, &read_text(&file)?, access)?;
                Ok(None)
            }),
            Self::DistrustCa { file } => {
                amend(common, |session, sql| Ok(session.distrust_ca(sql, &read_text(&file)?)?))
            }
            Self::Password(new) => change_password(common, &new),
            Self::Recover { recovery_key_file } => recover(common, recovery_key_file.as_deref()),
            Self::Rotate => amend(common, |session, sql| {
                session.rotate_keys(sql)?;
                Ok(None)
            }),
            Self::Reencrypt(arguments) => arguments.run(common),
            Self::Drop { .. } => drop_keyring(common),
        }
    }
}

impl NewPassword {
    fn read(&self, member: &str) -> Result<Secret> {
        let what = format!("New password of {member}");
        read_secret(self.new_password_file.as_deref(), "BSSE_NEW_PASSWORD", &what, Prompt::Twice)
    }
}

fn create(common: &Common) -> Result<()> {
    let (owner, target) = (common.credentials(Prompt::Twice)?, common.target()?);
    let trust = common.trust(target.database())?;
    let recovery_key = bsse_client::create_keyring(&mut target.connect()?, &trust, &owner)?;
    report(common, Some(&*recovery_key))
}

fn recover(common: &Common, key_file: Option<&Path>) -> Result<()> {
    let key = read_secret(key_file, "BSSE_RECOVERY_KEY", "Recovery key", Prompt::Once)?;
    let (owner, target) = (common.credentials(Prompt::Twice)?, common.target()?);
    bsse_client::recover(&mut target.connect()?, &common.trust(target.database())?, &key, &owner)?;
    report(common, None)
}

fn members(common: &Common) -> Result<()> {
    let Login { sql, session } = &mut common.login()?;
    let members = session.members(sql)?;
    let object = |member: &MemberInfo| json!({"member": member.name, "access": member.access.name(), "login": member.login()});
    let line = |member: &MemberInfo| {
        [&printable(&member.name), member.access.name(), member.login()].join("\t")
    };
    common.print(&members.iter().map(object).collect(), &Vec::from_iter(members.iter().map(line)))
}

/// Logs in first, so that a wrong password shows before anything else is asked for.
fn amend(
    common: &Common,
    change: impl FnOnce(&Session, &mut Client) -> Result<Option<Zeroizing<String>>>,
) -> Result<()> {
    let Login { sql, session } = &mut common.login()?;
    report(common, change(session, sql)?.as_deref())
}

fn change_password(common: &Common, new: &NewPassword) -> Result<()> {
    let who: Credentials = common.credentials(Prompt::Once)?;
    let Login { sql, session } = &mut common.login_as((&who).into())?;
    session.change_password(sql, who.password, new.read(&who.member)?)?;
    report(common, None)
}

fn drop_keyring(common: &Common) -> Result<()> {
    let Login { sql, session } = &mut common.login()?;
    session.authorize(sql, bsse_client::Command::DropKeyring)?;
    sql.execute("SELECT bsse_drop_keyring($1)", &[&session.keyring()]).map_err(server_error)?;
    report(common, None)
}

fn report(common: &Common, recovery_key: Option<&String>) -> Result<()> {
    if recovery_key.is_some() {
        eprintln!("bsse: this is the keyring's recovery key, shown once; keep it off the server");
    }
    common.print(&json!({"recovery_key": recovery_key}), recovery_key.cloned().as_slice())
}
