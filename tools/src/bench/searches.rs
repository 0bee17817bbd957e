//! Ranked and boolean searches: warm and cold, direct and through the proxy.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use bsse_tests::proxy::Proxy;
use bsse_tests::zipf::FREQUENT_WORDS;
use bsse_tests::{Session, literal};

use super::Bench;
use crate::pgbench::{Route, Script, counting_trips};
use crate::report::{grouped, seconds};
use crate::scorecard::{Score, Target};

/// A query, as PostgreSQL and as bsse spell it.
type Query<'a> = [&'a str; 2];

/// The ways in which each search is timed. Every one stands beside GIN's warm time.
const WAYS: [&str; 4] =
    ["", "  through the proxy", "  with a cold worker", "  with a cold worker, through the proxy"];

/// A kind of script and a query for it, with its scores so far in the order of [`WAYS`].
struct Search<'a> {
    kind: &'a str,
    query: Query<'a>,
    scores: Vec<Score>,
}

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

        let (mut ranked, mut listed) = (Vec::new(), Vec::new());
        let search = |kind, query| Search { kind, query, scores: Vec::new() };
        for word in FREQUENT_WORDS {
            ranked.extend(has_rows([word; 2])?.then(|| search("top10", [word; 2])));
        }
        ensure!(!ranked.is_empty(), "the corpus holds none of the benchmark's words");
        let boolean = BOOLEAN.map(|(what, query)| (what, query, Target::Better(3.0)));
        for (what, query, target) in
            boolean.into_iter().chain([("a rare word", [&*rare; 2], Target::Within(2.0))])
        {
            listed.extend(has_rows(query)?.then(|| (what, target, search("all", query))));
        }
        self.checks.check(all_agree, "both sides find the same rows");

        let mut all: Vec<_> =
            ranked.iter_mut().chain(listed.iter_mut().map(|it| &mut it.2)).collect();
        self.time_warm(&mut all)?;
        self.time_cold(&mut all, &mut sql)?;

        let mean =
            |way: usize| Score::mean(&Vec::from_iter(ranked.iter().map(|it| it.scores[way])));
        let means: [_; WAYS.len()] = std::array::from_fn(mean);
        self.add_ways("top 10, geometric mean", &means, &[20.0, 10.0, 3.0].map(Target::Better));
        for Search { query, scores, .. } in &ranked {
            self.card.add(&format!("top 10, {}", query[1]), scores[0], "ms", Target::None);
        }
        for (what, target, search) in listed {
            self.add_ways(&format!("all matches, {what}"), &search.scores, &[target]);
        }
        self.checks.check(means[0].gain() >= 5.0, "a ranked top 10 is at least 5 times as fast");
        Ok(())
    }

    fn time_warm(&mut self, searches: &mut [&mut Search]) -> Result<()> {
        let database = &self.direct.database;
        let proxy = Proxy::start(&mut Proxy::logging_in(database, "bench"));
        let sealed = Route { database: database.through(proxy.port), token: None };
        let mut routes_agree = true;
        for Search { kind, query, scores } in searches {
            let ([gin, bsse], [_, statement]) = (scripts(kind, *query), statements(kind, *query)?);
            let theirs = self.plain.latency(&gin, self.seconds)?;
            let mut answers = Vec::new();
            for route in [&self.direct, &sealed] {
                let (rows, round_trips) = route.trial(&statement);
                let score = Score::new(theirs, route.latency(&bsse, self.seconds)?);
                scores.push(Score { round_trips: Some(round_trips), ..score });
                answers.push(rows);
            }
            routes_agree &= answers[0] == answers[1];
        }
        self.checks.check(routes_agree, "the proxy gives what a direct connection does");
        Ok(())
    }

    /// Times each search once on each route, as the first of a new worker.
    fn time_cold(&mut self, searches: &mut [&mut Search], direct: &mut Session) -> Result<()> {
        let mut sealed = self.direct.database.sealed().connect();
        for Search { kind, query, scores } in searches {
            let [_, statement] = statements(kind, *query)?;
            for sql in [&mut *direct, &mut sealed] {
                self.direct.database.cluster().restart_worker();
                sql.run(&Session::login_sql("bench"));
                let (time, round_trips) =
                    counting_trips(sql, |sql| seconds(|| sql.try_table(&statement)));
                let score = Score::new(scores[0].plain, 1e3 * time?);
                scores.push(Score { round_trips: Some(round_trips), ..score });
            }
        }
        self.direct.token = Some(direct.login("bench"));
        Ok(())
    }

    /// Only the first ways have `targets`.
    fn add_ways(&mut self, what: &str, scores: &[Score], targets: &[Target]) {
        for (n, (way, &score)) in WAYS.into_iter().zip(scores).enumerate() {
            let target = targets.get(n).copied().unwrap_or(Target::None);
            self.card.add(if n == 0 { what } else { way }, score, "ms", target);
        }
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
