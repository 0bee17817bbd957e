//! Checks that after all the traffic the table holds what was written, and the index equals it.

use anyhow::Result;
use bsse_oracle::{Generator, Oracle, check_ranking};
use bsse_search::analysis::Analyzer;
use bsse_search::query::{self, Schema};
use bsse_search::{Order, Scoring};
use bsse_tests::zipf::FREQUENT_WORDS;
use bsse_tests::{Session, literal};

use crate::mail::Mail;
use crate::report::{Checks, grouped};

const GENERATED_QUERIES: usize = 40;

pub fn check(checks: &mut Checks, sql: &mut Session, corpus: &Mail) -> Result<()> {
    let analyzer = Analyzer::new(Analyzer::VERSION, "simple", false)?;
    let mut oracle = Oracle::new(analyzer.clone());
    let rows = sql.query("SELECT id, origin, subject::text, body::text FROM mail", &[])?;
    let mut damaged = 0;
    for row in &rows {
        let origin = row.get::<_, i64>("origin") as usize - 1;
        let written = [&corpus.subjects[origin], &corpus.bodies[origin]];
        let read = [2, 3].map(|i| row.get::<_, Option<&str>>(i).unwrap_or_default());
        damaged += usize::from(read != written);
        oracle.put(&key(row.get("id")), written.map(|text| Some(text.clone())).into(), Vec::new());
    }
    let what = format!("every row decrypts to what was written ({} rows)", grouped(rows.len()));
    checks.check(damaged == 0, &what);

    sql.run(
        "CREATE TABLE fresh AS SELECT * FROM mail;
         ALTER TABLE fresh ADD PRIMARY KEY (id);
         SELECT bsse_create_search_index('fresh', '{subject,body}')",
    );
    let columns = ["subject".into(), "body".into()];
    let schema = Schema { analyzer: &analyzer, words: &columns, filters: &[], positions: true };
    let queries = queries(corpus, &analyzer);
    let (mut unlike_fresh, mut unlike_plaintext) = (0, 0);
    for text in &queries {
        let (worn, fresh) = (ranking(sql, "mail", text)?, ranking(sql, "fresh", text)?);
        let expected = oracle.search(&query::parse(text, &schema)?, Order::Score(Scoring::Bm25));
        unlike_fresh += usize::from(worn != fresh);
        unlike_plaintext +=
            usize::from(check_ranking(&expected, &worn, 0, usize::MAX, 1e-4).is_err());
    }
    for (unlike, peer) in
        [(unlike_fresh, "a fresh index"), (unlike_plaintext, "a scan of the plaintext")]
    {
        let what = format!(
            "the index answers as {peer} does ({unlike} of {} queries differ)",
            queries.len()
        );
        checks.check(unlike == 0, &what);
    }
    Ok(())
}

/// Every row, the words that the traffic searched for, and combinations with the corpus's own.
fn queries(corpus: &Mail, analyzer: &Analyzer) -> Vec<String> {
    let mut generator = Generator::new(1, FREQUENT_WORDS.map(String::from).into());
    for body in corpus.bodies.iter().step_by(corpus.bodies.len().div_ceil(50)) {
        let mut words = Vec::new();
        analyzer.words(body, |word| words.push(word.to_owned()));
        if let [.., first, second] = &words[..] {
            generator.words.push(first.clone());
            generator.phrases.push(format!("{first} {second}"));
        }
    }
    let fixed = ["*"].into_iter().chain(FREQUENT_WORDS).map(String::from);
    fixed.chain((0..GENERATED_QUERIES).map(|_| generator.query())).collect()
}

/// Every match with its score, best first.
fn ranking(sql: &mut Session, table: &str, query: &str) -> Result<Vec<(Vec<u8>, f64)>> {
    let hits = format!(
        "SELECT id, score::float8 FROM bsse_search({}, '{table}', top => (SELECT count(*)::int FROM {table}))
         ORDER BY rank",
        literal(query)
    );
    Ok(sql.query(&hits, &[])?.iter().map(|hit| (key(hit.get(0)), hit.get(1))).collect())
}

fn key(id: i64) -> Vec<u8> {
    id.to_be_bytes().into()
}
