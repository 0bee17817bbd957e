//! The search engine alone, with no PostgreSQL and no worker, beside tantivy.

mod ours;
mod queries;
mod tantivy;

use std::collections::BTreeSet;

use anyhow::Result;
use bsse_search::analysis::Analyzer;

use self::{ours::Ours, queries::Query, tantivy::Tantivy};
use crate::count_setting;
use crate::mail::Mail;
use crate::report::{Checks, grouped, heading, size, table};

/// bsse may take this many times as long.
const TARGET: f64 = 2.0;

#[derive(Clone, Copy)]
enum Work {
    Count,
    Top10,
}

/// What building an index took.
struct Built {
    seconds: f64,
    bytes: f64,
}

/// What one query took on one side.
#[derive(Clone, Copy)]
struct Outcome {
    seconds: f64,
    /// The number of matches, or of hits.
    found: usize,
}

pub fn run() -> Result<()> {
    heading("The engine on sealed blocks, beside tantivy on plaintext");
    let rounds = count_setting("ROUNDS", 20)?;
    let analyzer = Analyzer::new(Analyzer::VERSION, "simple", false)?;
    let Mail { subjects, bodies } = Mail::from_settings()?;
    let row = |(subject, body)| words(&analyzer, &format!("{subject} {body}"));
    let rows: Vec<String> = subjects.into_iter().zip(bodies).map(row).collect();
    let queries = queries::from_settings(&analyzer, &rows)?;

    let (mut theirs, their_index) = Tantivy::start(&rows, &queries)?;
    let (mut ours, our_index) = Ours::build(analyzer, rows, &queries)?;
    heading("Building one segment");
    let line = |name: &str, Built { seconds, bytes }| {
        [name.to_owned(), format!("{seconds:.2} s"), size(bytes)]
    };
    table(["", "time", "size"], &[line("tantivy", their_index), line("bsse", our_index)]);

    let mut checks = Checks::default();
    for (work, name) in [(Work::Count, "Count"), (Work::Top10, "Top 10")] {
        heading(&format!("{name}: the fastest of {rounds} rounds, for each query"));
        let mut best = [theirs.round(work)?, ours.round(work)?];
        for _ in 0..rounds {
            for (best, round) in best.iter_mut().zip([theirs.round(work)?, ours.round(work)?]) {
                for (best, outcome) in best.iter_mut().zip(round) {
                    *best = Outcome { seconds: best.seconds.min(outcome.seconds), ..outcome };
                }
            }
        }
        report(&queries, &best);
        let agree = best[0].iter().zip(&best[1]).all(|(theirs, ours)| theirs.found == ours.found);
        let found = grouped(best[1].iter().map(|outcome| outcome.found).sum());
        checks.check(agree, &format!("both find as many rows for each query: {found} in all"));
    }
    checks.check(ours.tops_begin_the_rankings()?, "each top 10 begins the ranking of all matches");
    checks.finish()
}

/// The words of `text` with a space between them, which any tokeniser splits alike.
fn words(analyzer: &Analyzer, text: &str) -> String {
    let mut words = String::with_capacity(text.len());
    analyzer.words(text, |word| words.extend([word, " "]));
    words.pop();
    words
}

fn report(queries: &[Query], sides: &[Vec<Outcome>; 2]) {
    let micros = |kind: Option<&str>| {
        sides.each_ref().map(|side| {
            let chosen = side.iter().zip(queries).filter(|q| kind.is_none_or(|k| q.1.kind() == k));
            chosen.map(|(outcome, _)| outcome.seconds * 1e6).collect::<Vec<_>>()
        })
    };
    let mean = |times: &[f64]| times.iter().sum::<f64>() / times.len() as f64;
    let geometric = |times: &[f64]| mean(&Vec::from_iter(times.iter().map(|t| t.ln()))).exp();
    let line = |name: &str, kind, average: &dyn Fn(&[f64]) -> f64| {
        let times = micros(kind);
        let [theirs, ours] = times.each_ref().map(|times| average(times));
        let verdict = if ours <= TARGET * theirs { "met" } else { "MISSED" };
        [
            name.to_owned(),
            times[0].len().to_string(),
            format!("{theirs:.1} µs"),
            format!("{ours:.1} µs"),
            format!("{:.2}", ours / theirs),
            if kind.is_none() { format!("{TARGET}: {verdict}") } else { String::new() },
        ]
    };
    let kinds: BTreeSet<&str> = queries.iter().map(Query::kind).collect();
    let mut lines: Vec<_> = kinds.into_iter().map(|kind| line(kind, Some(kind), &mean)).collect();
    lines.extend([line("all", None, &mean), line("all, geometric mean", None, &geometric)]);
    table(["mean", "queries", "tantivy", "bsse", "ratio", "target"], &lines);
}
