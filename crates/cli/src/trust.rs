//! `bsse trust` and `bsse provision`.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use bsse_client::{Anchor, Policy, WorkerKey};
use bsse_crypto::Zeroizing;
use bsse_proxy::Pins;
use clap::Args;
use serde_json::json;

use crate::common::{Common, printable, read_text};

#[derive(Args)]
pub struct Arguments {
    /// Pin this key, which `bsse-worker public-key` prints. With no option, the server is asked
    #[arg(long, value_name = "HEX", group = "action")]
    key: Option<WorkerKey>,
    /// Trust the enclaves that the policy in this file accepts
    #[arg(long, value_name = "FILE", group = "action", requires = "collateral")]
    sgx_policy: Option<PathBuf>,
    /// Intel's collateral for --sgx-policy, read again at each login
    #[arg(long, value_name = "FILE", requires = "sgx_policy")]
    collateral: Option<PathBuf>,
    /// Print what is trusted
    #[arg(long, group = "action")]
    show: bool,
    /// Accept whichever keyring of this name the next login finds, as after a restore
    #[arg(long, value_name = "NAME", group = "action")]
    forget_keyring: Option<String>,
    /// Take the server's word again on which columns of this table are encrypted
    #[arg(long, value_name = "TABLE", group = "action")]
    forget_table: Option<String>,
    /// The same, for every table of the database
    #[arg(long, group = "action")]
    forget_tables: bool,
    /// Accept this table or vault as it now is, after a deliberate restore, TRUNCATE or rebuild
    #[arg(long, value_name = "NAME", group = "action")]
    forget_checkpoint: Option<String>,
    /// The same, for every table and vault of the database
    #[arg(long, group = "action")]
    forget_checkpoints: bool,
}

#[derive(Args)]
pub struct Provision {
    /// The file that `bsse-worker init` made
    key_file: PathBuf,
}

impl Arguments {
    pub fn run(self, common: &Common) -> Result<()> {
        if self.forget_keyring.is_some() || self.forget_table.is_some() || self.forget_tables {
            let target = common.target()?;
            match &self.forget_keyring {
                Some(name) => common.trust(target.database())?.forget_keyring(name)?,
                None => Pins::new(&common.trust_path()?, target.database())
                    .forget(self.forget_table.as_deref())?,
            }
            return Ok(());
        }
        if self.forget_checkpoint.is_some() || self.forget_checkpoints {
            let trust = common.trust(common.target()?.database())?;
            let names = trust
                .forget_checkpoints(common.keyring.as_deref(), self.forget_checkpoint.as_deref())?;
            let line = |name: &String| format!("Forgot the checkpoint of {}.", printable(name));
            let lines: Vec<_> = names.iter().map(line).collect();
            return common.print(&json!({"forgotten": names}), &lines);
        }
        // The anchor is the server's, whatever the database.
        let trust = common.trust("")?;
        if let Some(key) = self.key {
            trust.set_anchor(Anchor::Pinned(key))?;
        } else if let Some((policy, collateral)) = self.sgx_policy.zip(self.collateral) {
            let policy = Policy::from_toml(&read_text(&policy)?)?;
            read_text(&collateral)?;
            trust
                .set_anchor(Anchor::Sgx { policy, collateral: std::path::absolute(collateral)? })?;
        } else if !self.show {
            let offered = bsse_client::offered_key(&mut common.target()?.connect()?)?;
            if !common.trust_path()?.try_exists()? {
                confirm(offered)?;
                trust.set_anchor(Anchor::Pinned(offered))?;
            } else if trust.anchor()? != Anchor::Pinned(offered) {
                bail!(
                    "the server offers the key {offered}, but another worker is trusted. If it was \
                     replaced on purpose, get its key from `bsse-worker public-key` and pass --key"
                );
            }
        }
        let file = common.trust_path()?.display().to_string();
        match trust.anchor()? {
            Anchor::Pinned(key) => common.print(
                &json!({"file": file, "trust": "pinned", "key": key}),
                &[format!("{file} trusts the worker with the key {key}")],
            ),
            Anchor::Sgx { policy, collateral } => common.print(
                &json!({"file": file, "trust": "sgx", "policy": policy, "collateral": collateral}),
                &[format!("{file} trusts SGX enclaves under the policy {}", json!(policy))],
            ),
            _ => bail!("{file} trusts the worker in a way that this command cannot show"),
        }
    }
}

impl Provision {
    pub fn run(self, common: &Common) -> Result<()> {
        let key = fs::read(&self.key_file)
            .with_context(|| format!("cannot read {}", self.key_file.display()))?;
        let (key, target) = (Zeroizing::new(key), common.target()?);
        bsse_client::provision(&mut target.connect()?, &common.trust(target.database())?, &key)?;
        common.print(&json!({"provisioned": true}), &["The enclave has its key.".into()])
    }
}

/// Trust on first use. A script that runs the command has decided already.
fn confirm(offered: WorkerKey) -> Result<()> {
    eprintln!("The server says that its worker's key is {offered}.");
    eprintln!("Compare that with what `bsse-worker public-key` prints on the worker's host.");
    if io::stdin().is_terminal() {
        eprint!("Trust it? [y/N] ");
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        ensure!(
            ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
            "nothing was pinned"
        );
    }
    Ok(())
}
