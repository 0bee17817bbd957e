//! One tenant among many that share a table, beside the same rows in a database of their own.

use std::thread;

use anyhow::{Context, Result, ensure};
use bsse_tests::zipf::{self, FREQUENT_WORDS};
use bsse_tests::{Database, Session, literal};

use crate::report::{Checks, grouped, heading, seconds, table};
use crate::{count_setting, mail};

/// As `docs/tenants.md` has it.
const SCHEMA: &str = "
    CREATE TABLE note (id bigint PRIMARY KEY, keyring uuid NOT NULL DEFAULT bsse_keyring_id(),
                       email bsse_text, topic bsse_text, body bsse_text);
    CREATE INDEX ON note (keyring);
    ALTER TABLE note ENABLE ROW LEVEL SECURITY;
    CREATE POLICY own ON note USING (keyring = bsse_keyring_id());
    GRANT ALL ON note TO app;
    SELECT bsse_create_blind_index('note', 'email', is_unique => true), bsse_create_blind_index('note', 'topic');
    SELECT bsse_create_search_index('note', '{body}')";

/// Tenants take this many turns at loading, so that their rows are interleaved.
const TURNS: usize = 4;

/// Ids of one tenant's rows start at a multiple of this.
const IDS_PER_TENANT: usize = 1_000_000;

const TOPICS: usize = 40;

/// The statement that an operation runs in a round, given the number of a tenant's rows.
type Statement = fn(usize, usize) -> String;

const OPERATIONS: [(&str, Statement); 5] = [
    ("ranked top 10", |round, _| {
        let word = FREQUENT_WORDS[round % FREQUENT_WORDS.len()];
        format!(
            "SELECT id, email FROM bsse_search('{word}', top => 10) JOIN note USING (id) ORDER BY rank"
        )
    }),
    ("unique lookup", |round, rows| {
        format!("SELECT id FROM note WHERE email = '{}'", email(round % rows))
    }),
    ("lookup", |round, rows| {
        format!("SELECT id FROM note WHERE topic = '{}' ORDER BY id", topic(round % rows))
    }),
    ("list of all rows", |_, _| "SELECT id FROM note ORDER BY id".into()),
    ("insert", |round, rows| insert(0, [(rows + round, "one more note")]) + " RETURNING id, email"),
];

pub fn run() -> Result<()> {
    let (tenants, rows) = (count_setting("TENANTS", 1000)?, count_setting("ROWS", 200)?);
    let rounds = count_setting("ROUNDS", 200)?;
    ensure!(rows + 2 * rounds <= IDS_PER_TENANT, "ROWS and ROUNDS are too large");
    heading(&format!("One of {} tenants with {} rows each", grouped(tenants), grouped(rows)));
    let short = |(_, body): (_, String)| body.split(' ').take(40).collect::<Vec<_>>().join(" ");
    let bodies: Vec<_> = zipf::messages(1).take(rows).map(short).collect();
    let cluster = mail::start_cluster()?;
    let (shared, alone) = (Database::new(&cluster, "bsse"), cluster.database());
    let mut first = mail::log_in(&shared);
    first.run("CREATE ROLE app");
    let mut only = alone.logged_in("bench");
    let took = seconds(|| fill(&shared, &mut first, tenants, &bodies))?;
    println!("   Creating the keyrings, logging in and loading took {took:.0} s.");
    fill(&alone, &mut only, 1, &bodies)?;
    let stored = first.number("SELECT count(*) FROM note");
    let keyrings = first.number("SELECT count(DISTINCT keyring) FROM note");
    first.run("CHECKPOINT");

    let mut checks = Checks::default();
    let sealed = [&alone, &shared].map(|database| {
        let mut sql = database.sealed().connect();
        sql.login("bench");
        sql
    });
    for (at, (channel, pair)) in
        [("direct", [only, first]), ("sealed", sealed)].into_iter().enumerate()
    {
        heading(&format!("Median latency of {rounds} statements, {channel}, under row security"));
        compare(&mut checks, pair, at * rounds..(at + 1) * rounds, rows)?;
    }
    checks.check(
        (stored, keyrings) == ((tenants * rows) as i64, tenants as i64),
        &format!("the shared table had {stored} rows of {keyrings} keyrings"),
    );
    checks.finish()
}

/// Gives every tenant the same rows, so that each lookup and search would match in all of them.
fn fill(database: &Database, first: &mut Session, tenants: usize, bodies: &[String]) -> Result<()> {
    first.run(SCHEMA);
    let mut tokens = vec![(0, first.value("SHOW bsse.session"))];
    tokens.extend(in_parallel(database, &Vec::from_iter(1..tenants), |sql, &tenant| {
        let keyring = format!("tenant {tenant}");
        sql.create_keyring(&keyring);
        (tenant, sql.login(&keyring))
    })?);
    let rows: Vec<_> = bodies.iter().map(String::as_str).enumerate().collect();
    let turns = rows.chunks(rows.len().div_ceil(TURNS));
    let last = turns.len() - 1;
    for (turn, rows) in turns.enumerate() {
        in_parallel(database, &tokens, |sql, (tenant, token)| {
            sql.run(&format!("SET bsse.session = {}", literal(token)));
            // Each part is left with a segment and a pending batch.
            if turn == last {
                sql.run("SELECT bsse_merge('note')");
            }
            sql.run(&insert(*tenant, rows.iter().copied()));
        })?;
    }
    first.run("VACUUM ANALYZE");
    Ok(())
}

/// Does `work` for each item, with a connection for each core.
fn in_parallel<T: Sync, R: Send>(
    database: &Database,
    items: &[T],
    work: impl Fn(&mut Session, &T) -> R + Sync,
) -> Result<Vec<R>> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let share = |items: &[T]| {
        let mut sql = database.connect();
        sql.run("SET synchronous_commit = off");
        items.iter().map(|item| work(&mut sql, item)).collect::<Vec<_>>()
    };
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(cores).max(1));
        let threads: Vec<_> = shares.map(|items| scope.spawn(|| share(items))).collect();
        let done: Option<Vec<_>> = threads.into_iter().map(|thread| thread.join().ok()).collect();
        Ok(done.context("a connection failed")?.into_iter().flatten().collect())
    })
}

/// Runs each statement alone and then among the others, so that a change in load meets both.
fn compare(
    checks: &mut Checks,
    mut pair: [Session; 2],
    rounds: std::ops::Range<usize>,
    rows: usize,
) -> Result<()> {
    // Waiting for the disk would hide the difference.
    pair.iter_mut().for_each(|sql| sql.run("SET ROLE app; SET synchronous_commit = off"));
    let (mut lines, mut worst, mut unlike, mut returned) = (Vec::new(), 0f64, 0, 0);
    for (name, statement) in OPERATIONS {
        let mut times = [Vec::new(), Vec::new()];
        for round in rounds.clone() {
            let (statement, mut answers) = (statement(round, rows), Vec::new());
            for (sql, times) in pair.iter_mut().zip(&mut times) {
                times.push(seconds(|| sql.try_table(&statement).map(|rows| answers.push(rows)))?);
            }
            unlike += usize::from(answers[0] != answers[1]);
            returned += answers[0].len();
        }
        let [alone, shared] = times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            times[times.len() / 2] * 1e3
        });
        worst = worst.max(shared / alone);
        let ratio = format!("{:.2}", shared / alone);
        lines.push([name.into(), format!("{alone:.3} ms"), format!("{shared:.3} ms"), ratio]);
    }
    table(["", "alone", "among all", "among all / alone"], &lines);
    println!();
    let what = format!("both return the same {} rows ({unlike} answers differ)", grouped(returned));
    checks.check(unlike == 0 && returned > 0, &what);
    checks.check(worst <= 2.0, &format!("the worst ratio is {worst:.2} (at most 2)"));
    Ok(())
}

fn insert<'a>(tenant: usize, rows: impl IntoIterator<Item = (usize, &'a str)>) -> String {
    let values = rows.into_iter().map(|(row, body)| {
        let id = tenant * IDS_PER_TENANT + row;
        format!("({id}, '{}', '{}', {})", email(row), topic(row), literal(body))
    });
    let values = values.collect::<Vec<_>>().join(", ");
    format!("INSERT INTO note (id, email, topic, body) VALUES {values}")
}

fn email(row: usize) -> String {
    format!("user{row}@example.com")
}

fn topic(row: usize) -> String {
    format!("topic {}", row % TOPICS)
}
