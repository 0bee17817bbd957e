//! `bsse`: the command line of the trusted side. Every connection that it makes is sealed.

mod common;
mod device;
mod doctor;
mod import;
mod keyring;
mod migrate;
mod proxy;
mod reencrypt;
mod search;
mod trust;
mod vault;
mod verify;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::common::{Common, printable};

/// Works with data that PostgreSQL holds and cannot read.
///
/// It connects as psql does, by the PG* variables or -d. A member's password comes from
/// --password-file, BSSE_PASSWORD or a prompt.
#[derive(Parser)]
#[command(name = "bsse", version)]
struct Arguments {
    #[command(flatten)]
    common: Common,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Pin the worker's key or an SGX policy; until then nothing is sent to a worker
    Trust(trust::Arguments),
    /// Hand an attested enclave the worker's key
    Provision(trust::Provision),
    /// Make a keyring, and manage its members and keys
    #[command(subcommand)]
    Keyring(keyring::Command),
    /// Let unmodified PostgreSQL clients use encrypted columns, sealed
    Proxy(proxy::Arguments),
    /// Load CSV, TSV, JSON Lines or mail into a table, sealed
    Import(Box<import::Arguments>),
    /// Check the installation, and say how to mend what is wrong
    Doctor,
    /// Write man pages and shell completions
    #[command(hide = true)]
    Manuals(bsse_manuals::Arguments),
    /// Encrypt columns of a table that is in use
    Migrate(migrate::Arguments),
    /// Search a table, and print the best matches
    Search(search::Arguments),
    /// Manage the keys of devices that write without a login
    #[command(subcommand)]
    Device(device::Arguments),
    /// Keep documents in a vault, whose every answer is verified
    #[command(subcommand)]
    Vault(vault::Command),
    /// Check tables against their indexes and checkpoints, and name what is damaged
    Verify(verify::Arguments),
}

fn main() -> ExitCode {
    let Arguments { common, command } = Arguments::parse();
    let outcome = match command {
        Command::Trust(arguments) => arguments.run(&common),
        Command::Provision(arguments) => arguments.run(&common),
        Command::Keyring(command) => command.run(&common),
        Command::Proxy(arguments) => arguments.run(&common),
        Command::Import(arguments) => arguments.run(&common),
        Command::Doctor => doctor::run(&common),
        Command::Manuals(arguments) => arguments.run(Arguments::command()).map_err(Into::into),
        Command::Migrate(arguments) => arguments.run(&common),
        Command::Search(arguments) => arguments.run(&common),
        Command::Device(arguments) => arguments.run(&common),
        Command::Vault(command) => command.run(&common),
        Command::Verify(arguments) => arguments.run(&common),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
    {
        return ExitCode::SUCCESS;
    }
    let message = printable(&format!("{error:#}"));
    match error.downcast_ref::<bsse_client::Error>() {
        Some(failure) => {
            eprintln!("bsse: {message} (SQLSTATE {})", failure.code);
            failure.hint.iter().for_each(|hint| eprintln!("hint: {}", printable(hint)));
        }
        None => eprintln!("bsse: {message}"),
    }
    ExitCode::FAILURE
}
