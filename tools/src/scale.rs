//! The corpus once and many times over: how building, searching and the worker's memory grow.

mod copies;

use anyhow::{Result, ensure};
use bsse_tests::{Database, Session, literal};

use self::copies::Copies;
use crate::mail::{self, Mail};
use crate::memory::peak_bytes;
use crate::report::{Checks, grouped, heading, seconds, size, table};
use crate::{count_setting, load};

const TABLES: [&str; 2] = ["once", "many"];

/// How often each search is timed.
const ROUNDS: usize = 25;

const MAX_PEAK: f64 = 256e6;

pub fn run() -> Result<()> {
    let times = count_setting("TIMES", 10)?;
    heading(&format!("The corpus once, and {times} times over"));
    let corpus = Mail::from_settings()?;
    let copies = Copies::new(&corpus)?;
    println!(
        "   {} distinct words, and {} in all copies: Heaps' exponent is {:.2}.",
        grouped(copies.vocabulary(1)),
        grouped(copies.vocabulary(times)),
        copies.exponent
    );
    let cluster = mail::start_cluster()?;
    let sql = &mut mail::log_in(&Database::new(&cluster, "bsse"));

    heading("Loading");
    for (name, times) in TABLES.into_iter().zip([1, times]) {
        sql.run(&format!(
            "CREATE TABLE {name} (id bigint PRIMARY KEY, subject bsse_text, body bsse_text)"
        ));
        let rows = (0..times).flat_map(|copy| copies.rows(copy));
        load::stream(sql, name, times * corpus.bodies.len(), (1..).zip(rows))?;
    }

    heading("Result");
    let mut growth = Growth::default();
    let mut builds = Vec::new();
    for _ in 0..2 {
        builds.push(build(sql, "once")?);
        sql.run("SELECT bsse_drop_search_index('once')");
    }
    builds.push(build(sql, "once")?);
    let mut peaks = vec![("building once", peak_bytes(&cluster)?)];
    let builds = [median(builds), build(sql, "many")?];
    peaks.push(("building many", peak_bytes(&cluster)?));
    growth.add("index build", builds, "s", Some(1.2 * times as f64));
    sql.run("VACUUM ANALYZE");
    for (what, column, unit) in [("index size", "bytes / 1e6", "MB"), ("segments", "segments", "")]
    {
        let figure =
            |name| format!("SELECT {column} FROM bsse_indexes WHERE source::text = '{name}'");
        let [once, many] = TABLES.map(|name| sql.value(&figure(name)).parse());
        growth.add(what, [once?, many?], unit, None);
    }

    let common = std::slice::from_ref(&copies.commonest);
    growth.add("a rare word", latency(sql, "rare", "NULL", &copies.rare)?, "ms", Some(2.0));
    growth.add("top 10 of the commonest", latency(sql, "top", "10", common)?, "ms", None);
    let mut is_right = answers_agree(sql, &copies, times);
    peaks.push(("searching", peak_bytes(&cluster)?));

    let [once, many] =
        TABLES.map(|name| seconds(|| sql.batch_execute(&format!("SELECT bsse_merge('{name}')"))));
    growth.add("merge into one segment", [once?, many?], "s", None);
    is_right &= answers_agree(sql, &copies, times);
    peaks.push(("merging and searching", peak_bytes(&cluster)?));

    table(["", "once", &format!("{times} times"), "growth", "at most"], &growth.0);
    println!();
    let lines: Vec<_> = peaks.iter().map(|&(step, peak)| [step.to_owned(), size(peak)]).collect();
    table(["the worker's peak resident memory, after", ""], &lines);
    println!();
    let mut checks = Checks::default();
    checks.check(is_right, "rare words keep their rows, and common ones are in every copy");
    let fits = peaks.iter().all(|&(_, peak)| peak < MAX_PEAK);
    checks.check(fits, &format!("the worker stays under {}", size(MAX_PEAK)));
    checks.finish()
}

/// Figures for the two tables, and the targets for their ratios.
#[derive(Default)]
struct Growth(Vec<[String; 5]>);

impl Growth {
    fn add(&mut self, what: &str, figures: [f64; 2], unit: &str, most: Option<f64>) {
        let growth = figures[1] / figures[0];
        let verdict = |most| format!("{most}: {}", if growth <= most { "met" } else { "MISSED" });
        let decimals = if unit.is_empty() { 0 } else { 3 };
        let [once, many] = figures.map(|figure| format!("{figure:.decimals$} {unit}"));
        let target = most.map(verdict).unwrap_or_default();
        self.0.push([what.into(), once, many, format!("{growth:.1}"), target]);
    }
}

/// The seconds that indexing takes, with no earlier housekeeping left to pay for.
fn build(sql: &mut Session, table: &str) -> Result<f64> {
    sql.run("VACUUM ANALYZE");
    sql.run("CHECKPOINT");
    let create = format!("SELECT bsse_create_search_index('{table}', '{{subject,body}}')");
    Ok(seconds(|| sql.batch_execute(&create))?)
}

/// The median milliseconds of a prepared search for one of `words`, in the two tables by turns.
fn latency(sql: &mut Session, name: &str, top: &str, words: &[String]) -> Result<[f64; 2]> {
    for table in TABLES {
        sql.run(&format!(
            "PREPARE {name}_{table} AS SELECT id FROM bsse_search($1, '{table}', top => {top})"
        ));
    }
    let mut times = [const { Vec::new() }; 2];
    for word in (0..ROUNDS).flat_map(|_| words) {
        for (times, table) in times.iter_mut().zip(TABLES) {
            let search = format!("EXECUTE {name}_{table}({})", literal(word));
            let mut found = 0;
            times.push(1e3 * seconds(|| sql.try_table(&search).map(|rows| found = rows.len()))?);
            ensure!(found > 0, "a word of the corpus was not found");
        }
    }
    Ok(times.map(median))
}

fn answers_agree(sql: &mut Session, copies: &Copies, times: usize) -> bool {
    let mut rows = |query: &str| {
        let query = literal(query);
        TABLES.map(|table| sql.rows(&format!("SELECT id FROM bsse_search({query}, '{table}')")))
    };
    let common = [copies.commonest.clone(), format!("\"{0} {0}\"", copies.commonest)];
    let repeat = common.map(|query| rows(&query)).iter().all(|r| r[1].len() == times * r[0].len());
    repeat && copies.rare.iter().map(|word| rows(word)).all(|[once, many]| once == many)
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
