//! The time and space that loading and indexing take.

use std::collections::HashSet;

use anyhow::Result;
use bsse_tests::Session;

use super::Bench;
use crate::mail::Mail;
use crate::report::{grouped, seconds};
use crate::scorecard::{Score, Target};

const BUILD_GIN: &str = "
    ALTER TABLE plain ADD words tsvector GENERATED ALWAYS AS
        (to_tsvector('simple', coalesce(subject, '') || ' ' || coalesce(body, ''))) STORED;
    CREATE INDEX ON plain USING gin (words)";

impl Bench<'_> {
    pub fn build(&mut self, corpus: &Mail) -> Result<()> {
        let sql = &mut self.direct.connect();
        // PostgreSQL's parser keeps an address, URL or path whole, where bsse finds the words in it.
        // Given words alone, it finds the same rows, and has less to do.
        let bare = |texts: &[String]| {
            texts.iter().map(|text| text.replace(|c: char| !c.is_alphanumeric(), " ")).collect()
        };
        let words = Mail { subjects: bare(&corpus.subjects), bodies: bare(&corpus.bodies) };
        let load_plain = seconds(|| words.load(sql, "plain", "text"))?;
        let load_bsse = seconds(|| corpus.load(sql, "mail", "bsse_text"))?;
        self.card.add("COPY", Score::new(load_plain, load_bsse), "s", Target::None);
        settle(sql);
        let tables = Score::new(table_size(sql, "plain"), table_size(sql, "mail"));
        self.card.add("table size", tables, "MB", Target::None);

        let (pairs, small) = (pairs(&words), index(sql, false)?.1);
        sql.run("SELECT bsse_drop_search_index('mail')");
        println!(
            "   Without positions: {small:.1} MB, {:.2} bytes for each of {} (word, row) pairs; the target is 6.",
            small * 1e6 / pairs as f64,
            grouped(pairs)
        );

        let gin_time = seconds(|| sql.batch_execute(BUILD_GIN))?;
        settle(sql);
        let gin_size = table_size(sql, "plain") - tables.plain;
        let (time, size) = index(sql, true)?;
        let build = Score::new(gin_time, time);
        self.card.add("index build", build, "s", Target::Better(4.0));
        self.card.add("index size", Score::new(gin_size, size), "MB", Target::Better(2.0));
        self.checks.check(build.gain() > 1.0, "the index builds faster");
        Ok(())
    }
}

/// Finishes the housekeeping of one step, so that the next does not pay for it.
pub fn settle(sql: &mut Session) {
    sql.run("VACUUM ANALYZE");
    sql.run("CHECKPOINT");
}

/// Builds the encrypted index, and returns its seconds and megabytes.
fn index(sql: &mut Session, positions: bool) -> Result<(f64, f64)> {
    let create = "SELECT bsse_create_search_index('mail', '{subject,body}', positions => $1)";
    let time = seconds(|| sql.execute(create, &[&positions]))?;
    settle(sql);
    Ok((time, sql.number("SELECT bytes FROM bsse_indexes") as f64 / 1e6))
}

fn table_size(sql: &mut Session, table: &str) -> f64 {
    sql.number(&format!("SELECT pg_total_relation_size('{table}')")) as f64 / 1e6
}

fn pairs(words: &Mail) -> usize {
    let distinct = |(subject, body)| {
        let text = format!("{subject} {body}").to_lowercase();
        text.split_whitespace().collect::<HashSet<_>>().len()
    };
    words.subjects.iter().zip(&words.bodies).map(distinct).sum()
}
