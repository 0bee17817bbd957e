//! Ranked search, build time and size, beside PostgreSQL's own full-text search on plaintext.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use bsse_tests::zipf::FREQUENT_WORDS;
use bsse_tests::{Database, Session, succeed};

use crate::count_setting;
use crate::mail::{self, Mail};
use crate::report::{Checks, grouped, heading, seconds, size, table};

const BUILD_GIN: &str = "
    ALTER TABLE plain ADD words tsvector GENERATED ALWAYS AS
        (to_tsvector('simple', coalesce(subject, '') || ' ' || coalesce(body, ''))) STORED;
    CREATE INDEX ON plain USING gin (words)";
const BUILD_BSSE: &str = "SELECT bsse_create_search_index('mail', '{subject,body}')";

pub fn run() -> Result<()> {
    let duration = count_setting("DURATION", 3)?;
    heading("bsse on ciphertext, beside tsvector + GIN on plaintext");
    let corpus = Mail::from_settings()?;
    let cluster = mail::start_cluster()?;
    let database = Database::new(&cluster, "bsse");
    let mut sql = mail::log_in(&database);

    heading("Loading and indexing");
    let build_ratio = build(&mut sql, &corpus)?;

    heading(&format!("Ranked top 10: mean latency of one warm pgbench client, {duration} s each"));
    let mut rows = Vec::new();
    let mut log_ratios = Vec::new();
    let mut least_shared = 1f64;
    for word in FREQUENT_WORDS {
        let matching =
            format!("SELECT id FROM plain WHERE words @@ to_tsquery('simple', '{word}')");
        let theirs: HashSet<i64> =
            sql.query(&matching, &[])?.iter().map(|row| row.get(0)).collect();
        let ours: HashSet<i64> = sql.search(word).into_iter().collect();
        let (both, either) = (ours.intersection(&theirs).count(), ours.union(&theirs).count());
        if either == 0 {
            println!("   Skipped \"{word}\", which is in no row.");
            continue;
        }
        least_shared = least_shared.min(both as f64 / either as f64);
        let gin = latency(&database, &mut sql, "top10-gin.sql", word, duration)?;
        let bsse = latency(&database, &mut sql, "top10-bsse.sql", word, duration)?;
        log_ratios.push((gin / bsse).ln());
        rows.push([
            word.into(),
            grouped(theirs.len()),
            grouped(ours.len()),
            grouped(both),
            format!("{gin:.3} ms"),
            format!("{bsse:.3} ms"),
            format!("{:.1}", gin / bsse),
        ]);
    }
    ensure!(!rows.is_empty(), "the corpus holds none of the benchmark's words");
    table(["word", "GIN rows", "bsse rows", "in both", "GIN", "bsse", "GIN / bsse"], &rows);
    let search_ratio = (log_ratios.iter().sum::<f64>() / log_ratios.len() as f64).exp();

    heading("Result");
    let mut checks = Checks::default();
    // PostgreSQL's parser keeps an address, URL or path whole, where bsse finds the words in it.
    checks.check(
        least_shared >= 0.75,
        &format!(
            "both find comparable rows: {:.1}% shared for the worst word (at least 75%)",
            least_shared * 100.0
        ),
    );
    checks.check(
        search_ratio >= 5.0,
        &format!("ranked top 10 is {search_ratio:.1} times as fast, geometric mean (at least 5)"),
    );
    checks.check(
        build_ratio > 1.0,
        &format!("the index builds {build_ratio:.1} times as fast (more than 1)"),
    );
    checks.finish()
}

/// Loads and indexes both sides, and returns how many times as fast bsse indexed.
fn build(sql: &mut Session, corpus: &Mail) -> Result<f64> {
    let load_plain = seconds(|| corpus.load(sql, "plain", "text"))?;
    let load_bsse = seconds(|| corpus.load(sql, "mail", "bsse_text"))?;
    settle(sql);
    let (table_plain, table_bsse) = (relation_size(sql, "plain"), relation_size(sql, "mail"));

    let build_gin = seconds(|| sql.batch_execute(BUILD_GIN))?;
    settle(sql);
    let build_bsse = seconds(|| sql.batch_execute(BUILD_BSSE))?;
    settle(sql);
    let index_gin = relation_size(sql, "plain") - table_plain;
    let index_bsse = sql.number("SELECT bytes FROM bsse_indexes") as f64;

    let row = |what: &str, plain: f64, bsse: f64, unit: fn(f64) -> String| {
        [what.into(), unit(plain), unit(bsse), format!("{:.2}", plain / bsse)]
    };
    let time = |seconds| format!("{seconds:.1} s");
    println!();
    table(
        ["", "plaintext", "bsse", "plaintext / bsse"],
        &[
            row("COPY", load_plain, load_bsse, time),
            row("table size", table_plain, table_bsse, size),
            row("index build (tsvector + GIN)", build_gin, build_bsse, time),
            row("index size (tsvector + GIN)", index_gin, index_bsse, size),
        ],
    );
    Ok(build_gin / build_bsse)
}

/// Finishes the housekeeping of one step, so that the next does not pay for it.
fn settle(sql: &mut Session) {
    sql.run("VACUUM ANALYZE");
    sql.run("CHECKPOINT");
}

fn relation_size(sql: &mut Session, table: &str) -> f64 {
    sql.number(&format!("SELECT pg_total_relation_size('{table}')")) as f64
}

/// Milliseconds a transaction, after a few to warm the caches.
fn latency(
    database: &Database,
    sql: &mut Session,
    script: &str,
    word: &str,
    duration: usize,
) -> Result<f64> {
    let mut run = |length: &str| {
        let mut pgbench = mail::pgbench(database, sql);
        succeed(pgbench.args(["-f", script, "-D", &format!("word={word}"), length]))
    };
    run("--transactions=5");
    let report = run(&format!("--time={duration}"));
    let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
    Ok(1e3 / rate.context("pgbench reported no rate")?.parse::<f64>()?)
}
