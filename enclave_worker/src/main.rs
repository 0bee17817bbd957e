//! `bsse-worker`: the process that holds the keys of bsse.
//!
//! It is a function of a session, a request, and the blocks that a backend hands it. It never
//! connects to PostgreSQL, trusts no peer, and keeps nothing on disk but its own key.

mod access;
mod aggregate;
mod channel;
mod column;
mod compare;
mod connection;
mod device;
mod epoch;
mod keyring;
mod leave;
mod listener;
mod members;
mod opener;
mod peer;
mod platform;
mod print;
mod search;
mod session;
mod vault;
mod worker;
mod worker_key;

use std::{
    error::Error,
    panic,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Args, CommandFactory, Parser, Subcommand};
use hex::FromHex;

use crate::{
    listener::Listener,
    platform::Platform,
    worker::Worker,
    worker_key::{Cache, Fingerprint, WorkerKey},
};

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
        /// The most connections at once. Each takes a thread and a file descriptor
        #[arg(long, value_name = "N", default_value_t = 1000,
              value_parser = clap::value_parser!(u16).range(1..))]
        max_connections: u16,
    },
    #[command(hide = true)]
    Manuals(bsse_manuals::Arguments),
}

#[derive(Args)]
struct KeyOptions {
    /// The file that `init` made; refused in an enclave
    #[arg(long, value_name = "FILE", required_unless_present = "key_cache")]
    key: Option<PathBuf>,
    /// In an enclave: where to keep the provisioned key, sealed
    #[arg(long, value_name = "FILE", conflicts_with = "key", requires = "key_fingerprint")]
    key_cache: Option<PathBuf>,
    /// In an enclave: the one key that may be provisioned
    #[arg(long, value_name = "HEX", conflicts_with = "key",
          value_parser = |digits: &str| Fingerprint::from_hex(digits))]
    key_fingerprint: Option<Fingerprint>,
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
        Command::Init { key } => worker_key::create(&key)
            .map_err(|error| format!("could not create {}: {error}", key.display()).into()),
        Command::Fingerprint { key } => {
            println!("{}", hex::encode::<Fingerprint>(read_key(&key)?.fingerprint()));
            Ok(())
        }
        Command::PublicKey { key } => {
            println!("{}", hex::encode(channel::identity(&read_key(&key)?).public().0));
            Ok(())
        }
        Command::Manuals(manuals) => Ok(manuals.run(Arguments::command())?),
        Command::Serve { key, listen, memory, max_connections } => {
            let platform = Platform::detect(Path::new(platform::DEVICE))
                .map_err(|error| format!("could not use {}: {error}", platform::DEVICE))?;
            let key = key.on(&platform)?;
            let listener = Listener::bind(&listen)
                .map_err(|error| format!("could not listen on {listen}: {error}"))?;
            let worker = Worker::new(platform, key, (memory as usize) << 20);
            if let Err(missing) = worker.key.get() {
                eprintln!("bsse-worker: {missing}; logins fail until it is there");
            }
            eprintln!("listening on {}", listener.address()?);
            listener.serve(&worker, max_connections.into())
        }
    }
}

fn read_key(path: &Path) -> Result<bsse_crypto::Key, String> {
    worker_key::read(path).map_err(|error| format!("could not read {}: {error}", path.display()))
}

impl KeyOptions {
    fn on(self, platform: &Platform) -> Result<WorkerKey, Box<dyn Error>> {
        match (platform, self.key, self.key_cache.zip(self.key_fingerprint)) {
            (Platform::Native, Some(path), None) => Ok(WorkerKey::at(path)),
            (Platform::Native, ..) => {
                Err("--key-cache needs an SGX enclave with DCAP attestation; use gramine-sgx"
                    .into())
            }
            (Platform::Sgx(enclave), None, Some((path, fingerprint))) => {
                let sealing_key = enclave
                    .sealing_key()
                    .map_err(|error| format!("could not get the SGX sealing key: {error}"))?;
                Ok(WorkerKey::cached(Cache::new(path, sealing_key, fingerprint)))
            }
            (Platform::Sgx(_), ..) => {
                Err("an enclave takes no key from its host; use --key-cache, not --key".into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_platform_takes_only_its_own_kind_of_key() {
        let starts = |platform: &Platform, options: &str| {
            let words = ["bsse-worker", "serve"].into_iter().chain(options.split(' '));
            match Arguments::try_parse_from(words).map(|arguments| arguments.command) {
                Ok(Command::Serve { key, .. }) => key.on(platform).is_ok(),
                _ => false,
            }
        };
        let cached = format!("--key-cache file --key-fingerprint {}", "ab".repeat(32));
        let (device, broken) = (platform::tests::device(&[1; 16]), platform::tests::device(&[]));
        let sgx = Platform::detect(device.path()).unwrap();
        assert!(starts(&sgx, &cached));
        assert!(!starts(&sgx, "--key file"));
        assert!(!starts(&sgx, "--key-cache file"));
        assert!(!starts(&sgx, &format!("--key file {cached}")));
        assert!(!starts(&Platform::detect(broken.path()).unwrap(), &cached));
        assert!(starts(&Platform::Native, "--key file"));
        assert!(!starts(&Platform::Native, &cached));
    }
}
