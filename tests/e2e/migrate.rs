//! `bsse migrate`.

mod applications;
mod interruptions;
mod tables;

use std::fs;
use std::process::{Child, Command, Stdio};

use bsse_tests::manual::Page;
use bsse_tests::{Cluster, Database, Session, eventually, scan, succeed};
use tempfile::NamedTempFile;

const ACCOUNT: &str = "
    CREATE TABLE account (id int PRIMARY KEY, email text NOT NULL UNIQUE, age int DEFAULT 30);
    INSERT INTO account SELECT n, 'user' || n FROM generate_series(1, 600) n";

const EMAIL: &str = "--table account --column email";

/// A migration in the background. Dropping it kills it.
struct Run {
    process: Child,
    news: NamedTempFile,
}

impl Run {
    fn start(database: &Database, arguments: &str) -> Self {
        let news = NamedTempFile::new().unwrap();
        let mut command = migrate(database, arguments);
        let process = command.stdout(Stdio::null()).stderr(news.reopen().unwrap()).spawn().unwrap();
        Self { process, news }
    }

    /// Has it announce the switch and outwait the open transactions, with `meanwhile` run too late
    /// to be among those.
    fn until_switch(database: &Database, arguments: &str, meanwhile: impl FnOnce()) -> Self {
        let mut early = database.connect();
        early.run("BEGIN");
        let mut run = Self::start(database, arguments);
        run.await_news("from before the switch");
        meanwhile();
        early.run("COMMIT");
        run
    }

    /// Stalls the migration of `account` in the middle of its switch, until the session commits.
    fn into_switch(database: &Database, arguments: &str) -> (Self, Session) {
        let mut blocker = database.connect();
        let run =
            Self::until_switch(database, &format!("{arguments} --lock-timeout 60000"), || {
                blocker.run("BEGIN; SELECT FROM bsse.keyrings FOR UPDATE");
            });
        await_waiters(database, 1);
        (run, blocker)
    }

    #[track_caller]
    fn await_news(&mut self, text: &str) {
        eventually(text, || {
            let has_ended = self.process.try_wait().unwrap().is_some();
            let news = fs::read_to_string(&self.news).unwrap();
            assert!(news.contains(text) || !has_ended, "{news}");
            news.contains(text)
        });
    }

    #[track_caller]
    fn finish(mut self) {
        eventually("bsse migrate ends", || self.process.try_wait().unwrap().is_some());
        let news = fs::read_to_string(&self.news).unwrap();
        assert!(self.process.wait().unwrap().success(), "{news}");
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn migrate(database: &Database, arguments: &str) -> Command {
    let mut command = database.bsse("acme");
    command.arg("migrate").args(arguments.split(' '));
    command
}

/// What a command that must fail printed, to either stream.
#[track_caller]
fn complaint(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(1), "{printed}");
    printed
}

/// Waits until this many of the database's connections are waiting for a lock.
fn await_waiters(database: &Database, count: i64) {
    let mut sql = database.connect();
    let waiters = "SELECT count(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND wait_event_type = 'Lock' AND usesysid IS NOT NULL";
    eventually("they wait for their locks", || sql.number(waiters) == count);
}

/// The definitions in the database, without their random parts.
fn definitions(database: &Database) -> Vec<String> {
    let dump = succeed(database.command("pg_dump").args(["--schema-only", "-N", "bsse"]));
    let is_random = |word: &&str| {
        word.starts_with("bsse_tagged_")
            || word.starts_with("bsse:")
            || word.len() == 32 && word.bytes().all(|b| b.is_ascii_hexdigit())
    };
    let tidy = |line: &str| {
        line.split([' ', '\'', '=', ','])
            .filter(|word| !word.is_empty() && !is_random(word))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut lines: Vec<_> = dump
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with(['\\', '-']))
        .map(tidy)
        .collect();
    lines.sort();
    lines
}

#[test]
fn the_manuals_commands_run_and_leave_no_plaintext_in_the_database() {
    let (page, cluster) = (Page::open("migrating.md"), Cluster::start());
    let database = cluster.database();
    let mut sql = database.logged_in("acme");
    page.run(&database, "live table");
    sql.run(
        "ALTER TABLE patient ADD dropped text DEFAULT 'x';
         INSERT INTO patient (email, born, notes, dropped)
         SELECT 'zugzwang' || n, date '1990-01-01' + n, 'zugzwang' || n % 3, 'zugzwang' FROM generate_series(1, 50) n;
         ALTER TABLE patient DROP dropped;
         UPDATE patient SET notes = (SELECT string_agg('zugzwang' || md5(n::text), ' ') FROM generate_series(1, 300) n)
         WHERE id = 1;
         ALTER TABLE patient ALTER notes SET STORAGE EXTERNAL;
         ANALYZE patient",
    );
    let all = "SELECT * FROM patient ORDER BY id";
    let holds_plaintext = |sql: &mut Session| {
        sql.run("CHECKPOINT");
        !scan::find(&cluster.data_dir().join("base"), &["zugzwang"]).is_empty()
    };
    let (rows, before) = (sql.rows(all), definitions(&database));
    assert!(holds_plaintext(&mut sql));

    let plan = page.run(&database, "dry run");
    let (_, shown) = page.block("plan");
    assert!(plan.lines().skip(1).eq(shown.lines().skip(1)), "{plan}");
    assert!(page.run(&database, "copy").starts_with("Copied public.patient (50 rows)"));
    page.run(&database, "abandon");
    assert_eq!(definitions(&database), before);

    let last_word = page.run(&database, "migrate");
    for place in ["pg_statistic", "WAL", "backups", "dead rows", "dropped columns"] {
        assert!(last_word.contains(place), "{last_word}");
    }
    page.run(&database, "tidy");
    assert!(!holds_plaintext(&mut sql));

    cluster.crash_server();
    cluster.up();
    let mut sql = database.connect();
    sql.login("acme");
    assert_eq!(sql.rows(all), rows);
    sql.run("VACUUM FULL patient");
    assert_eq!(sql.rows(all), rows);
}

#[test]
fn no_write_is_lost_under_pgbench() {
    // The verdict on waits means nothing in an unoptimised build, so that is not looked at.
    let output =
        crate::commands::make(&["bench-migrate", "ROWS=3000", "RATE=60"]).output().unwrap();
    let report = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    for check in ["no client", "the column is", "the ledger", "no write is lost", "the blind index"]
    {
        assert!(report.contains(&format!("ok      {check}")), "{report}");
    }
}
