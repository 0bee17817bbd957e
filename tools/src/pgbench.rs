//! Times the scripts in `bench/`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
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

/// The folder in which one pgbench logs each of its transactions.
pub struct Log(PathBuf);

/// What a [`Log`] holds.
#[derive(Default)]
pub struct Logged {
    /// Those that succeeded, in the order in which they ended.
    pub transactions: Vec<Transaction>,
    pub failures: usize,
}

pub struct Transaction {
    /// Its script's place on the command line, from 0.
    pub script: usize,
    /// Under `--rate`, from when it was due.
    pub milliseconds: f64,
    /// In seconds since 1970.
    pub end: f64,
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
        let mut pgbench = self.running(script);
        pgbench.args([format!("--client={clients}"), format!("--time={seconds}")]);
        let log = Log::of(&mut pgbench, self.database.cluster().dir(), "load")?;
        let milliseconds_each = milliseconds_each(&mut pgbench)?;
        let Logged { transactions, failures } = log.take()?;
        ensure!(failures == 0, "{failures} transactions failed");
        Ok(Load { milliseconds_each, p99: percentile(&transactions, 99) })
    }

    /// The rows that `statement` gives when warm, and the round trips to the worker that it takes.
    pub fn trial(&self, statement: &str) -> (Vec<String>, i64) {
        let mut sql = self.connect();
        // The first run loads the extension, so its hooks first see the second.
        sql.run(statement);
        sql.run(statement);
        counting_trips(&mut sql, |sql| sql.rows(statement))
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

impl Log {
    /// Has `pgbench` log into a new folder `name` of `parent`.
    pub fn of(pgbench: &mut Command, parent: &Path, name: &str) -> Result<Self> {
        let folder = parent.join(name);
        fs::create_dir(&folder)?;
        pgbench.args(["--log", "--log-prefix"]).arg(folder.join("log"));
        Ok(Self(folder))
    }

    /// Reads and removes the log of a pgbench that has ended.
    pub fn take(&self) -> Result<Logged> {
        let file = fs::read_dir(&self.0)?.next().context("pgbench wrote no log")??;
        let mut logged = Logged::default();
        for line in fs::read_to_string(file.path())?.lines() {
            match Transaction::parse(line) {
                Some(transaction) => logged.transactions.push(transaction),
                None => logged.failures += 1,
            }
        }
        fs::remove_dir_all(&self.0)?;
        Ok(logged)
    }
}

impl Transaction {
    /// A failed transaction has a word in place of its latency.
    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split(' ').skip(2).map(str::parse::<f64>);
        let mut next = || fields.next()?.ok();
        let (milliseconds, script) = (next()? / 1e3, next()? as usize);
        Some(Self { script, milliseconds, end: next()? + next()? / 1e6 })
    }
}

/// The milliseconds that this many in a hundred of `transactions` took at most. NaN if there are none.
pub fn percentile(transactions: &[Transaction], percent: usize) -> f64 {
    let mut times: Vec<_> = transactions.iter().map(|it| it.milliseconds).collect();
    times.sort_by(f64::total_cmp);
    let within = (times.len() * percent).div_ceil(100);
    within.checked_sub(1).map_or(f64::NAN, |place| times[place])
}

/// Does `work`, and counts its round trips to the worker, less any that counting takes.
pub fn counting_trips<T>(sql: &mut Session, work: impl FnOnce(&mut Session) -> T) -> (T, i64) {
    let count = |sql: &mut Session| sql.number("SELECT bsse.round_trips()");
    let [_, first, before] = [(); 3].map(|()| count(sql));
    let result = work(sql);
    (result, count(sql) - before - (before - first))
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
