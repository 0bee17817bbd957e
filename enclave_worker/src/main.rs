//! `bsse-worker`: the process that holds the keys of bsse.

use std::{
    error::Error,
    panic,
    path::{Path, PathBuf},
    process::ExitCode,
};

use bsse_worker::{DEVICE, Fingerprint, KeyOptions, Limits, Listener, Platform, Worker};
use clap::{CommandFactory, Parser, Subcommand};

/// Holds the keys of the bsse PostgreSQL extension, and evaluates its queries.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Make the worker's key. Back it up: without it, keyrings open only by recovery key
    Init {
        /// The file to create
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Print the public name of a key, for an enclave's manifest
    Fingerprint {
        /// The file that `init` made
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Print the public key that clients of a native worker pin
    PublicKey {
        /// The file that `init` made
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Serve PostgreSQL backends until killed
    Serve {
        #[command(flatten)]
        key: KeyOptions,
        /// The absolute path of a UNIX socket, or a loopback address such as 127.0.0.1:5477
        #[arg(long, value_name = "ADDR", default_value = "/run/bsse/worker.sock")]
        listen: String,
        /// Memory for caches, index writes, oblivious vaults and password hashing
        #[arg(long, value_name = "MB", default_value_t = 192,
              value_parser = clap::value_parser!(u32).range(128..))]
        memory: u32,
        #[command(flatten)]
        limits: Limits,
    },
    #[command(hide = true)]
    Manuals(bsse_manuals::Arguments),
}

fn main() -> ExitCode {
    // The host reads the log, and a panic's message may quote plaintext, as that of a bad slice does.
    panic::set_hook(Box::new(|panic| match panic.location() {
        Some(place) => eprintln!("bsse-worker: internal error at {place}"),
        None => eprintln!("bsse-worker: internal error"),
    }));
    match run(Arguments::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("bsse-worker: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<(), Box<dyn Error>> {
    match command {
        Command::Init { key } => bsse_worker::create_key(&key)
            .map_err(|error| format!("could not create {}: {error}", key.display()).into()),
        Command::Fingerprint { key } => {
            println!("{}", hex::encode::<Fingerprint>(read_key(&key)?.fingerprint()));
            Ok(())
        }
        Command::PublicKey { key } => {
            println!("{}", hex::encode(bsse_worker::identity(&read_key(&key)?).public().0));
            Ok(())
        }
        Command::Manuals(manuals) => Ok(manuals.run(Arguments::command())?),
        Command::Serve { key, listen, memory, limits } => {
            let platform = Platform::detect(Path::new(DEVICE))
                .map_err(|error| format!("could not use {DEVICE}: {error}"))?;
            let key = key.on(&platform)?;
            let listener = Listener::bind(&listen)
                .map_err(|error| format!("could not listen on {listen}: {error}"))?;
            let worker = Worker::new(platform, key, (memory as usize) << 20);
            if let Err(missing) = worker.key.get() {
                eprintln!("bsse-worker: {missing}; logins fail until it is there");
            }
            eprintln!("listening on {}", listener.address()?);
            listener.serve(&worker, &limits)
        }
    }
}

fn read_key(path: &Path) -> Result<bsse_crypto::Key, String> {
    bsse_worker::read_key(path)
        .map_err(|error| format!("could not read {}: {error}", path.display()))
}
