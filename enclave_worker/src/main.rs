//! `bsse-worker`: the process that holds the keys of bsse.
//!
//! It is a function of a session, a request, and the blocks that a backend hands it. It never
//! connects to PostgreSQL, trusts no peer, and keeps nothing on disk but its own key.

mod column;
mod connection;
mod keyring;
mod listener;
mod peer;
mod search;
mod session;
mod worker;
mod worker_key;

use std::{error::Error, path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};

use crate::{listener::Listener, worker::Worker, worker_key::WorkerKey};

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
    /// Serve PostgreSQL backends until killed
    Serve {
        /// The file that `init` made
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
        /// The absolute path of a UNIX socket, or a loopback address such as 127.0.0.1:5477
        #[arg(long, value_name = "ADDR", default_value = "/run/bsse/worker.sock")]
        listen: String,
        /// Memory for caches, index writes and password hashing
        #[arg(long, value_name = "MB", default_value_t = 192,
              value_parser = clap::value_parser!(u32).range(128..))]
        memory: u32,
    },
}

fn main() -> ExitCode {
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
        Command::Init { key } => worker_key::create(&key)
            .map_err(|error| format!("could not create {}: {error}", key.display()).into()),
        Command::Serve { key, listen, memory } => {
            let listener = Listener::bind(&listen)
                .map_err(|error| format!("could not listen on {listen}: {error}"))?;
            let worker = Worker::new(WorkerKey::at(key), (memory as usize) << 20);
            if let Err(missing) = worker.key.get() {
                eprintln!("bsse-worker: {missing}; logins fail until it is there");
            }
            eprintln!("listening on {}", listener.address()?);
            listener.serve(&worker)
        }
    }
}
