//! `bsse migrate` on a table that pgbench is reading and writing: no write may be lost, and no
//! transaction may fail or wait long.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Result, ensure};
use bsse_tests::proxy::Proxy;
use bsse_tests::{Database, MEMBER, PASSWORD, Session, eventually, succeed};

use crate::pgbench::{Log, Logged, percentile};
use crate::report::{Checks, grouped, heading, seconds, table};
use crate::{count_setting, mail};

/// The scripts with their weights. Each of the first [`WRITING`] adds a line to the ledger.
const SCRIPTS: [&str; 5] =
    ["update.sql@5", "insert.sql@2", "delete.sql@1", "find.sql@3", "read.sql@3"];
const WRITING: usize = 3;

const LONGEST_WAIT_SECONDS: f64 = 2.0;

/// A running pgbench. Dropping it ends it.
struct Traffic {
    name: String,
    process: Child,
    log: Log,
}

/// By id, each row's address and how often that has changed.
type Accounts = BTreeMap<i64, (String, i32)>;

pub fn run() -> Result<()> {
    let (rows, rate) = (count_setting("ROWS", 1_000_000)?, count_setting("RATE", 400)?);
    heading(&format!("Encrypting a unique column of {} rows, under {rate} tps", grouped(rows)));
    let cluster = mail::start_cluster()?;
    let database = Database::new(&cluster, "bsse");
    let mut sql = mail::log_in(&database);
    create_tables(&mut sql, rows);

    let proxy = Proxy::start(&mut Proxy::logging_in(&database, "bench"));
    let mut traffic = Vec::new();
    for (route, protocol) in
        [("direct", "simple"), ("direct", "prepared"), ("proxy", "simple"), ("proxy", "prepared")]
    {
        let mut pgbench = mail::pgbench(&database, &mut sql);
        if route == "proxy" {
            pgbench.env_remove("PGOPTIONS").env("PGPORT", proxy.port.to_string());
        }
        // PostgreSQL fails a prepared statement whose result changes type. The proxy hides that.
        let scripts = SCRIPTS.len() - usize::from((route, protocol) == ("direct", "prepared"));
        pgbench
            .args(SCRIPTS[..scripts].iter().map(|script| format!("--file=migrate-{script}")))
            .args([format!("--protocol={protocol}"), format!("--rate={}", rate as f64 / 4.0)])
            .arg(format!("--define=rows={rows}"))
            .arg(format!("--define=quoted={}", protocol == "simple"));
        traffic.push(Traffic::start(pgbench, &format!("{route}, {protocol}"), cluster.dir())?);
    }

    let before = await_writes(&mut sql, rate / 2);
    let mut migrate = database.command("bsse");
    migrate.args(["migrate", "--table", "account", "--column", "email"]);
    migrate.args(["--keyring", "bench", "--member", MEMBER]).env("BSSE_PASSWORD", PASSWORD);
    let took = seconds(|| {
        ensure!(migrate.stdout(Stdio::null()).status()?.success(), "bsse migrate failed");
        Ok(())
    })?;
    let during = sql.number("SELECT count(*) FROM ledger") - before;
    await_writes(&mut sql, rate);
    let outcomes = traffic.iter_mut().map(Traffic::stop).collect::<Result<Vec<_>>>()?;

    heading("Transactions, from when each was due");
    let line = |(traffic, outcome): (&Traffic, &Logged)| {
        let ms = |percent| format!("{:.1} ms", percentile(&outcome.transactions, percent));
        [traffic.name.clone(), grouped(outcome.transactions.len()), ms(50), ms(99), ms(100)]
    };
    let lines: Vec<_> = traffic.iter().zip(&outcomes).map(line).collect();
    table(["", "count", "median", "p99", "longest"], &lines);

    heading("Result");
    println!("   bsse migrate took {took:.1} s, while {during} writes were committed");
    let mut checks = Checks::default();
    let failures: usize = outcomes.iter().map(|outcome| outcome.failures).sum();
    checks.check(failures == 0, &format!("no client aborted or failed ({failures} did)"));
    let kind = sql.value("SELECT pg_typeof(email) FROM account WHERE id = 0");
    checks.check(kind == "bsse_text", &format!("the column is encrypted: it is {kind}"));
    let transactions: Vec<_> = outcomes.into_iter().flat_map(|it| it.transactions).collect();
    let writes = transactions.iter().filter(|it| it.script < WRITING).count();
    check_ledger(&mut checks, &mut sql, rows, writes)?;
    let longest = percentile(&transactions, 100) / 1e3;
    checks.check(
        longest <= LONGEST_WAIT_SECONDS,
        &format!(
            "the longest wait is {longest:.2} s (at most {LONGEST_WAIT_SECONDS}), {:.1}% of the migration",
            100.0 * longest / took
        ),
    );
    checks.finish()
}

/// pgbench's simple protocol pastes a variable into the text, so there it needs its quotes.
fn create_tables(sql: &mut Session, rows: usize) {
    sql.run(&format!(
        "CREATE FUNCTION address(n bigint, quoted boolean) RETURNS text
             RETURN format(CASE WHEN quoted THEN '%L' ELSE '%s' END, 'user' || n || '@example.com');
         CREATE SEQUENCE addresses START {};
         CREATE TABLE ledger (line bigserial, action text, id bigint, address bigint);
         CREATE TABLE account (id bigint, email text NOT NULL, changes integer NOT NULL);
         INSERT INTO account SELECT n, address(n, false), 0 FROM generate_series(0, {rows}) n;
         ALTER TABLE account ADD PRIMARY KEY (id), ADD UNIQUE (email)",
        rows + 1
    ));
    sql.run("VACUUM ANALYZE account");
}

/// Returns how many lines the ledger has once it has gained `more`.
fn await_writes(sql: &mut Session, more: usize) -> i64 {
    let mut count = || sql.number("SELECT count(*) FROM ledger");
    let wanted = count() + more as i64;
    eventually("pgbench has written", || count() >= wanted);
    count()
}

/// Replays the ledger, a plain table that the migration never touches. A line is written while its
/// row is locked, so those of one row are in the order of their commits.
fn check_ledger(checks: &mut Checks, sql: &mut Session, rows: usize, writes: usize) -> Result<()> {
    let address = |n: i64| format!("user{n}@example.com");
    let mut expected: Accounts = (0..=rows as i64).map(|id| (id, (address(id), 0))).collect();
    let ledger = sql.query("SELECT action, id, address FROM ledger ORDER BY line", &[])?;
    for line in &ledger {
        let (id, email) = (line.get(1), address(line.get(2)));
        match line.get(0) {
            "insert" => drop(expected.insert(id, (email, 0))),
            "delete" => drop(expected.remove(&id)),
            _ => drop(expected.entry(id).and_modify(|row| *row = (email, row.1 + 1))),
        }
    }
    checks.check(
        ledger.len() == writes,
        &format!(
            "the ledger has every write: {} lines for {writes} in pgbench's logs",
            ledger.len()
        ),
    );
    let stored = sql.query("SELECT id, email::text, changes FROM account", &[])?;
    let found: Accounts = stored.iter().map(|row| (row.get(0), (row.get(1), row.get(2)))).collect();
    checks.check(
        stored.len() == expected.len() && found == expected,
        &format!("no write is lost and no duplicate got in: {} rows", grouped(stored.len())),
    );
    let sample: Vec<_> = ledger.iter().filter_map(|l| expected.get_key_value(&l.get(1))).collect();
    let is_found = |(id, (email, _)): &(&i64, &(String, i32))| {
        sql.rows(&format!("SELECT id FROM account WHERE email = '{email}'")) == [id.to_string()]
    };
    checks.check(
        sample.iter().step_by(sample.len() / 200 + 1).all(is_found),
        "the blind index finds a sample of the rows that were written",
    );
    Ok(())
}

impl Traffic {
    fn start(mut pgbench: Command, name: &str, folder: &Path) -> Result<Self> {
        let log = Log::of(&mut pgbench, folder, name)?;
        let process = pgbench.args(["--client=2", "--time=86400"]).stdout(Stdio::null()).spawn()?;
        Ok(Self { name: name.into(), process, log })
    }

    fn stop(&mut self) -> Result<Logged> {
        // It takes the alarm for the end of its time, and finishes what it has begun.
        succeed(Command::new("sh").args(["-c", &format!("kill -ALRM {}", self.process.id())]));
        let has_aborted = !self.process.wait()?.success();
        let mut logged = self.log.take()?;
        logged.failures += usize::from(has_aborted);
        Ok(logged)
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
