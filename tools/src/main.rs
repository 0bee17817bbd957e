//! What `make demo` and the benchmarks run. Each starts a sandbox of its own, and
//! takes its settings from the environment, where make puts them.

mod bench;
mod bisen;
mod columns;
mod demo;
mod device;
mod drift;
mod engine;
mod load;
mod mail;
mod memory;
mod migrate;
mod oblivious;
mod pgbench;
mod report;
mod scale;
mod scorecard;
mod sheet;
mod tenants;
mod traffic;
mod vault;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};

fn main() -> ExitCode {
    let result = match env::args().nth(1).as_deref() {
        Some("bench") => bench::run(),
        Some("bisen") => bisen::run(),
        Some("columns") => columns::run(),
        Some("demo") => demo::run(),
        Some("device") => device::run(),
        Some("engine") => engine::run(),
        Some("migrate") => migrate::run(),
        Some("oblivious") => oblivious::run(),
        Some("scale") => scale::run(),
        Some("tenants") => tenants::run(),
        Some("traffic") => traffic::run(),
        Some("vault") => vault::run(),
        _ => Err(anyhow!("run this through make; `make help` lists the targets")),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("\nerror: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn data_file() -> Option<PathBuf> {
    path_setting("DATA")
}

/// The file that a setting names. A shell does not expand the `~` of `DATA='~/file'`.
fn path_setting(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(env::var_os(name).filter(|path| !path.is_empty())?);
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

fn count_setting(name: &str, default: usize) -> Result<usize> {
    match env::var(name) {
        Ok(text) if !text.is_empty() => (text.parse().ok().filter(|&count| count > 0))
            .with_context(|| format!("{name} must be a whole number above zero")),
        _ => Ok(default),
    }
}
