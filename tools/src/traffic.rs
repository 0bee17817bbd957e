//! Sustained writes and searches at once: nothing may fail, drift, pile up or slow down.

use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bsse_tests::zipf::FREQUENT_WORDS;
use bsse_tests::{Cluster, Database, Session};

use crate::count_setting;
use crate::mail::{self, Mail};
use crate::pgbench::{Log, Logged, Transaction, percentile};
use crate::report::{Checks, grouped, heading, size, table};

/// pgbench's scripts with their weights. Inserts and deletes balance, so the table keeps its size.
const SCRIPTS: [&str; 4] = [
    "traffic-search.sql@3",
    "traffic-insert.sql@1",
    "traffic-update.sql@1",
    "traffic-delete.sql@1",
];

/// The run is reported in this many equal parts: minutes, at the default length.
const PERIODS: usize = 5;

/// What happened in one part of the run. The index's figures are the largest sampled.
#[derive(Default)]
struct Period {
    searches: Vec<Transaction>,
    writes: usize,
    pending: i64,
    segments: i64,
    bytes: i64,
}

pub fn run() -> Result<()> {
    let duration = count_setting("DURATION", 300)?;
    let clients = count_setting("CLIENTS", 16)?;
    ensure!(duration >= PERIODS, "DURATION must be at least {PERIODS} seconds");
    heading(&format!(
        "{clients} clients inserting, updating, deleting and searching for {duration} s"
    ));
    let corpus = Mail::from_settings()?;
    let cluster = mail::start_cluster()?;
    let database = Database::new(&cluster, "bsse");
    let mut sql = mail::log_in(&database);
    corpus.load(&mut sql, "plain", "text")?;
    let rows = corpus.bodies.len();
    sql.run(&format!(
        "CREATE TABLE mail (id bigint PRIMARY KEY, subject bsse_text, body bsse_text, origin bigint);
         CREATE SEQUENCE mail_id START {rows} MINVALUE 0;
         SELECT nextval('mail_id');
         INSERT INTO mail SELECT id, subject, body, id FROM plain;
         SELECT bsse_create_search_index('mail', '{{subject,body}}')"
    ));
    sql.run("VACUUM ANALYZE");
    sql.run("CHECKPOINT");
    let built_bytes = sql.number("SELECT bytes FROM bsse_indexes");
    let merge_after = sql.number("SHOW bsse.merge_after");

    let mut periods: [Period; PERIODS] = Default::default();
    let mut pgbench = mail::pgbench(&database, &mut sql);
    let log = Log::of(&mut pgbench, cluster.dir(), "pgbench")?;
    let mut pgbench = pgbench
        .args(SCRIPTS.map(|script| format!("--file={script}")))
        .args([format!("--client={clients}"), format!("--time={duration}")])
        .arg(format!("--define=rows={rows}"))
        .arg(format!("--define=words={{{}}}", FREQUENT_WORDS.join(",")))
        .arg(format!("--define=word_count={}", FREQUENT_WORDS.len()))
        .arg(format!("--progress={}", duration / PERIODS))
        .stdout(Stdio::null())
        .spawn()?;
    let start = Instant::now();
    let status = loop {
        let period = &mut periods[period_at(start.elapsed().as_secs_f64(), duration)];
        period.sample(&mut sql).with_context(|| logged_errors(&cluster).join("\n"))?;
        if let Some(status) = pgbench.try_wait()? {
            break status;
        }
        std::thread::sleep(Duration::from_millis(250));
    };
    let Logged { transactions, failures: failed } = log.take()?;
    let first = transactions.first().context("no transaction ended")?.end;
    for transaction in transactions {
        let period = &mut periods[period_at(transaction.end - first, duration)];
        match transaction.script {
            0 => period.searches.push(transaction),
            _ => period.writes += 1,
        }
    }

    heading("Over time");
    show(&periods, duration);

    heading("Result");
    let mut checks = Checks::default();
    checks.check(
        status.success() && failed == 0,
        &format!("no client aborted, and no transaction failed ({failed} did)"),
    );
    let errors = logged_errors(&cluster);
    checks.check(errors.is_empty(), "the server and the merger logged no error");
    errors.iter().for_each(|line| println!("           {line}"));
    check_steadiness(&mut checks, &periods, merge_after, built_bytes);
    crate::drift::check(&mut checks, &mut sql, &corpus)?;
    checks.finish()
}

impl Period {
    fn sample(&mut self, sql: &mut Session) -> Result<()> {
        let row = sql.query_one(
            "SELECT pending::int8, segments::int8, bytes::int8 FROM bsse_indexes",
            &[],
        )?;
        self.pending = self.pending.max(row.get(0));
        self.segments = self.segments.max(row.get(1));
        self.bytes = self.bytes.max(row.get(2));
        Ok(())
    }

    fn mean_search(&self) -> f64 {
        self.searches.iter().map(|search| search.milliseconds).sum::<f64>()
            / self.searches.len() as f64
    }
}

fn period_at(second: f64, duration: usize) -> usize {
    ((second / duration as f64 * PERIODS as f64) as usize).min(PERIODS - 1)
}

/// The first few errors in the server's log.
fn logged_errors(cluster: &Cluster) -> Vec<String> {
    cluster.log().lines().filter(|line| is_error(line)).take(5).map(Into::into).collect()
}

fn is_error(line: &str) -> bool {
    [" ERROR: ", " FATAL: ", " PANIC: ", "terminated by signal"]
        .iter()
        .any(|mark| line.contains(mark))
        && !line.contains("canceling autovacuum task")
}

fn show(periods: &[Period], duration: usize) {
    let row = |(i, period): (usize, &Period)| {
        [
            format!("{}-{} s", i * duration / PERIODS, (i + 1) * duration / PERIODS),
            grouped(period.writes),
            grouped(period.searches.len()),
            format!("{:.1} ms", period.mean_search()),
            format!("{:.1} ms", percentile(&period.searches, 99)),
            period.pending.to_string(),
            period.segments.to_string(),
            size(period.bytes as f64),
        ]
    };
    let rows: Vec<_> = periods.iter().enumerate().map(row).collect();
    table(
        ["", "writes", "searches", "mean", "p99", "most pending", "most segments", "most size"],
        &rows,
    );
}

/// What grows without bound ends the last period at five times its peak in the first. The floors
/// keep a quiet start from failing a healthy run.
fn check_steadiness(
    checks: &mut Checks,
    periods: &[Period; PERIODS],
    merge_after: i64,
    built_bytes: i64,
) {
    let [first, .., last] = periods;
    for (what, first, last, floor) in [
        ("pending batches", first.pending, last.pending, merge_after),
        ("segments", first.segments, last.segments, 8),
    ] {
        let limit = 2 * first.max(floor);
        checks.check(
            last <= limit,
            &format!("{what} stay bounded: {last} in the last period (at most {limit})"),
        );
    }
    // The files hold what merges discard between two runs of autovacuum, which come a minute apart,
    // and do not shrink. So they level off only by the middle of the run. Steady growth would make
    // this ratio about 5/3.
    let growth = last.bytes as f64 / periods[PERIODS / 2].bytes as f64;
    let multiple = last.bytes as f64 / built_bytes as f64;
    checks.check(
        growth <= 1.25,
        &format!(
            "size levels off: the last period has {growth:.2} times that of the middle one (at most \
             1.25), and {multiple:.1} times the index as built"
        ),
    );
    let slowdown = last.mean_search() / first.mean_search();
    checks.check(
        slowdown <= 2.0,
        &format!("searches in the last period take {slowdown:.2} times as long as in the first (at most 2)"),
    );
}
