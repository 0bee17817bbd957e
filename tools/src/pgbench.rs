//! Times the scripts in `bench/`.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use bsse_tests::{Database, Session, repository, succeed};

/// A way to reach a database: logged out, in a direct session, or through a proxy that logs in.
pub struct Route<'a> {
    pub database: Database<'a>,
    /// The direct session to join.
    pub token: Option<String>,
}

/// A file in `bench/`, with a value for its one variable.
pub struct Script {
    file: String,
    variable: String,
}

/// What several clients achieved.
pub struct Load {
    /// The inverse of their rate.
    pub milliseconds_each: f64,
    /// The milliseconds that 99 in 100 transactions took at most.
    pub p99: f64,
}

impl Route<'_> {
    pub fn connect(&self) -> Session {
        match &self.token {
            Some(token) => self.database.join(token),
            None => self.database.connect(),
        }
    }

    /// Milliseconds a transaction of one client, after one to warm the caches.
    pub fn latency(&self, script: &Script, seconds: usize) -> Result<f64> {
        succeed(self.running(script).arg("--transactions=1"));
        milliseconds_each(self.running(script).arg(format!("--time={seconds}")))
    }

    pub fn load(&self, script: &Script, clients: usize, seconds: usize) -> Result<Load> {
        let logs = self.database.cluster().dir().join("load");
        fs::create_dir(&logs)?;
        let mut pgbench = self.running(script);
        pgbench.args([format!("--client={clients}"), format!("--time={seconds}")]);
        pgbench.args(["--log", "--log-prefix"]).arg(logs.join("log"));
        let milliseconds_each = milliseconds_each(&mut pgbench)?;
        let log = fs::read_dir(&logs)?.next().context("pgbench wrote no log")??.path();
        let microseconds = |line: &str| line.split(' ').nth(2)?.parse().ok();
        let mut times: Vec<u32> =
            fs::read_to_string(log)?.lines().filter_map(microseconds).collect();
        fs::remove_dir_all(logs)?;
        times.sort_unstable();
        let p99 = times.get(times.len() * 99 / 100).context("no transaction ended")?;
        Ok(Load { milliseconds_each, p99: f64::from(*p99) / 1e3 })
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

    fn running(&self, script: &Script) -> Command {
        let mut pgbench = command(&self.database, self.token.as_deref());
        pgbench.args(["--file", &script.file, "--define", &script.variable]);
        pgbench
    }
}

impl Script {
    pub fn new(file: &str, variable: &str, value: impl std::fmt::Display) -> Self {
        Self { file: format!("{file}.sql"), variable: format!("{variable}={value}") }
    }

    /// Its last line, which is its statement, with this SQL in the place of its variables.
    pub fn statement(&self, values: &[(&str, String)]) -> Result<String> {
        let text = fs::read_to_string(repository().join("bench").join(&self.file))?;
        let line = text.lines().last().context("the script is empty")?.to_owned();
        Ok(values.iter().fold(line, |line, (name, value)| line.replace(&format!(":{name}"), value)))
    }
}

/// A pgbench that runs in `bench/`, with prepared statements, in the session of `token`.
pub fn command(database: &Database, token: Option<&str>) -> Command {
    let mut command = database.command("pgbench");
    command.current_dir(repository().join("bench")).env("LC_ALL", "C");
    command.envs(token.map(|token| ("PGOPTIONS", format!("-c bsse.session={token}"))));
    command.args(["--no-vacuum", "--protocol=prepared"]);
    command
}

fn milliseconds_each(pgbench: &mut Command) -> Result<f64> {
    let report = succeed(pgbench);
    let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
    Ok(1e3 / rate.context("pgbench reported no rate")?.parse::<f64>()?)
}
