//! Times the scripts in `bench/`.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use bsse_tests::{Database, Session, repository, succeed};

/// A way to reach a database: plain, in a direct session, or through a proxy that logs in.
pub struct Route<'a> {
    pub database: Database<'a>,
    /// The direct session to join.
    pub token: Option<String>,
}

/// A file in `bench/`, with values for its variables.
pub struct Script {
    pub file: String,
    pub variables: Vec<(&'static str, String)>,
}

impl Route<'_> {
    pub fn connect(&self) -> Session {
        match &self.token {
            Some(token) => self.database.join(token),
            None => self.database.connect(),
        }
    }

    /// A pgbench that runs in `bench/`, with prepared statements.
    pub fn pgbench(&self) -> Command {
        let mut command = self.database.command("pgbench");
        command.current_dir(repository().join("bench")).env("LC_ALL", "C");
        command
            .envs(self.token.iter().map(|token| ("PGOPTIONS", format!("-c bsse.session={token}"))));
        command.args(["--no-vacuum", "--protocol=prepared"]);
        command
    }

    /// Milliseconds a transaction of one client, after one to warm the caches.
    pub fn latency(&self, script: &Script, seconds: usize) -> Result<f64> {
        let run = |length: &str| {
            let mut pgbench = self.pgbench();
            for (name, value) in &script.variables {
                pgbench.arg(format!("--define={name}={value}"));
            }
            succeed(pgbench.args(["-f", &script.file, length]))
        };
        run("--transactions=1");
        let report = run(&format!("--time={seconds}"));
        let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
        Ok(1e3 / rate.context("pgbench reported no rate")?.parse::<f64>()?)
    }

    /// The rows that `statement` gives when warm, and the round trips to the worker that it takes.
    pub fn trial(&self, statement: &str) -> (Vec<String>, i64) {
        let mut sql = self.connect();
        sql.run(statement);
        let mut count = || sql.number("SELECT bsse.round_trips()");
        let (first, before) = (count(), count());
        let rows = sql.rows(statement);
        let counting = before - first;
        (rows, sql.number("SELECT bsse.round_trips()") - before - counting)
    }
}

impl Script {
    /// Its last line, which is its statement, with these values written in for its variables.
    pub fn statement(&self, values: &[(&str, String)]) -> Result<String> {
        let text = fs::read_to_string(repository().join("bench").join(&self.file))?;
        let line = text.lines().last().context("the script is empty")?.to_owned();
        Ok(values.iter().fold(line, |line, (name, value)| line.replace(&format!(":{name}"), value)))
    }
}
