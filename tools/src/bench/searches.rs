//! Ranked and boolean searches: warm, cold and through the proxy.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use bsse_tests::proxy::Proxy;
use bsse_tests::zipf::FREQUENT_WORDS;
use bsse_tests::{Session, literal};

use super::Bench;
use crate::pgbench::{Route, Script};
use crate::report::{grouped, seconds};
use crate::scorecard::{Score, Target};

/// A query, as PostgreSQL and as bsse spell it.
type Query<'a> = [&'a str; 2];

const BOOLEAN: [(&str, Query); 5] = [
    ("a word", ["time", "time"]),
    (
        "8-word CNF",
        [
            "(time | person) & (year | way) & (day | thing) & (man | world)",
            "(time OR person) (year OR way) (day OR thing) (man OR world)",
        ],
    ),
    (
        "8-word DNF",
        [
            "time & person | year & way | day & thing | man & world",
            "time person OR year way OR day thing OR man world",
        ],
    ),
    ("NOT", ["time & !day", "time NOT day"]),
    ("a phrase", ["long <-> time", "\"long time\""]),
];

const RARE_WORD: &str = "SELECT word FROM ts_stat('SELECT words FROM plain') ORDER BY word !~ '^[a-z]+$', abs(ndoc - 5), word LIMIT 1";

/// A tsvector keeps no position past this one, so it misses the phrases there.
const TOO_LONG: &str = "
    SELECT id FROM plain WHERE length(concat(subject, body)) > 16383
    AND EXISTS (SELECT FROM unnest(words) WHERE 16383 = ANY (positions))";

impl Bench<'_> {
    pub fn search(&mut self) -> Result<()> {
        let mut sql = self.direct.connect();
        let rare = sql.value(RARE_WORD);
        let too_long: HashSet<_> = sql.rows(TOO_LONG).into_iter().collect();
        let mut all_agree = true;
        let mut has_rows = |query: Query| {
            let [theirs, ours] = statements("all", query)?
                .map(|statement| sql.rows(&statement).into_iter().collect::<HashSet<_>>());
            let counts = |id: &&String| !(query[0].contains("<->") && too_long.contains(*id));
            let differing = ours.symmetric_difference(&theirs).filter(counts).count();
            let rows = ours.len();
            let skipped = if rows == 0 { ", so it is skipped" } else { "" };
            println!("   {}: {} rows, {differing} differ{skipped}", query[1], grouped(rows));
            all_agree &= differing == 0;
            anyhow::Ok(rows > 0)
        };

        let mut words = Vec::new();
        for word in FREQUENT_WORDS {
            words.extend(has_rows([word; 2])?.then_some(word));
        }
        ensure!(!words.is_empty(), "the corpus holds none of the benchmark's words");
        let boolean = BOOLEAN.map(|(what, query)| (what, query, Target::Better(3.0)));
        for (what, query, target) in
            boolean.into_iter().chain([("a rare word", [&*rare; 2], Target::Within(2.0))])
        {
            if has_rows(query)? {
                let theirs = self.plain.latency(&scripts("all", query)[0], self.seconds)?;
                let score = self.beside(theirs, &self.direct, "all", query)?;
                self.card.add(&format!("all matches, {what}"), score, "ms", target);
            }
        }
        self.checks.check(all_agree, "both sides find the same rows");
        self.rank(&words, &mut sql)
    }

    fn rank(&mut self, words: &[&str], sql: &mut Session) -> Result<()> {
        let database = &self.direct.database;
        let proxy = Proxy::start(&mut Proxy::logging_in(database, "bench"));
        let sealed = Route { database: database.through(proxy.port), token: None };
        let [mut warm, mut proxied, mut cold] = [const { Vec::new() }; 3];
        for &word in words {
            let theirs = self.plain.latency(&scripts("top10", [word; 2])[0], self.seconds)?;
            warm.push(self.beside(theirs, &self.direct, "top10", [word; 2])?);
            proxied.push(self.beside(theirs, &sealed, "top10", [word; 2])?);
        }
        for (&word, warm) in words.iter().zip(&warm) {
            database.cluster().restart_worker();
            self.direct.token = Some(sql.login("bench"));
            let [_, statement] = statements("top10", [word; 2])?;
            let before = sql.number("SELECT bsse.round_trips()");
            let time = 1e3 * seconds(|| sql.try_table(&statement))?;
            let round_trips = Some(sql.number("SELECT bsse.round_trips()") - before);
            cold.push(Score { round_trips, ..Score::new(warm.plain, time) });
        }

        let mean = Score::mean(&warm);
        self.card.add("top 10, geometric mean", mean, "ms", Target::Better(20.0));
        for (word, score) in words.iter().zip(warm) {
            self.card.add(&format!("  {word}"), score, "ms", Target::None);
        }
        self.card.add("top 10, proxy", Score::mean(&proxied), "ms", Target::Better(10.0));
        self.card.add("top 10, cold worker", Score::mean(&cold), "ms", Target::Better(3.0));
        self.checks.check(mean.gain() >= 5.0, "a ranked top 10 is at least 5 times as fast");
        Ok(())
    }

    fn beside(&self, theirs: f64, route: &Route, kind: &str, query: Query) -> Result<Score> {
        let round_trips = Some(route.trial(&statements(kind, query)?[1]).1);
        let ours = route.latency(&scripts(kind, query)[1], self.seconds)?;
        Ok(Score { round_trips, ..Score::new(theirs, ours) })
    }
}

fn scripts(kind: &str, query: Query) -> [Script; 2] {
    [0, 1]
        .map(|side| Script::new(&format!("{kind}-{}", ["gin", "bsse"][side]), "query", query[side]))
}

fn statements(kind: &str, query: Query) -> Result<[String; 2]> {
    let scripts = scripts(kind, query);
    let statement = |side: usize| scripts[side].statement(&[("query", literal(query[side]))]);
    Ok([statement(0)?, statement(1)?])
}
