//! Building, searching and writing an index, beside PostgreSQL's own full-text search on plaintext.

mod build;
mod searches;

use anyhow::Result;
use bsse_tests::Database;

use crate::count_setting;
use crate::mail::{self, Mail};
use crate::pgbench::{Route, Script};
use crate::report::{Checks, heading};
use crate::scorecard::{Score, Scorecard, Target};

/// One run, and what it has found so far.
struct Bench<'a> {
    plain: Route<'a>,
    direct: Route<'a>,
    /// For each measurement.
    seconds: usize,
    card: Scorecard,
    checks: Checks,
}

pub fn run() -> Result<()> {
    let seconds = count_setting("DURATION", 1)?;
    heading("bsse on ciphertext, beside tsvector + GIN on plaintext");
    let corpus = Mail::from_settings()?;
    let cluster = mail::start_cluster()?;
    let route = |token| Route { database: Database::new(&cluster, "bsse"), token };
    let plain = route(None);
    let direct = route(Some(mail::log_in(&plain.database).value("SHOW bsse.session")));
    let (card, checks) = Default::default();
    let mut bench = Bench { plain, direct, seconds, card, checks };

    heading("Loading and indexing");
    bench.build(&corpus)?;
    heading(&format!("Searching and inserting, {seconds} s for each figure"));
    bench.search()?;
    bench.insert(corpus.bodies.len())?;

    heading("Result");
    bench.card.print();
    println!();
    bench.checks.finish()
}

impl Bench<'_> {
    fn insert(&mut self, rows: usize) -> Result<()> {
        let mut sql = self.direct.connect();
        sql.run(&format!("CREATE SEQUENCE ids START {}", rows + 1));
        let [gin, bsse] = ["insert-gin", "insert-bsse"].map(|file| Script::new(file, "rows", rows));
        let round_trips = Some(self.direct.trial(&bsse.statement(&[("origin", "1".into())])?).1);
        for clients in [1, 8] {
            // Long enough for GIN to empty its pending list, and for bsse to merge, many times.
            let mut measure = |route: &Route, script| {
                build::settle(&mut sql);
                route.load(script, clients, 3 * self.seconds)
            };
            let (theirs, ours) = (measure(&self.plain, &gin)?, measure(&self.direct, &bsse)?);
            let each = Score::new(theirs.milliseconds_each, ours.milliseconds_each);
            let what = format!("insert, {clients} at once");
            self.card.add(&what, Score { round_trips, ..each }, "ms", Target::Within(1.0));
            self.card.add("  p99", Score::new(theirs.p99, ours.p99), "ms", Target::Within(1.0));
        }
        Ok(())
    }
}
