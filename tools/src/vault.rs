//! A vault through a sealed session, beside `jsonb` + GIN on plaintext and the figures of CS2.

use anyhow::Result;
use bsse_client::{Vault, VaultShape};
use bsse_oracle::{Oracle, check_ranking};
use bsse_search::analysis::Analyzer;
use bsse_search::{Order, Scoring, query};
use bsse_tests::zipf::FREQUENT_WORDS;
use bsse_tests::{Database, sealed::Login};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::count_setting;
use crate::mail::{self, Mail};
use crate::report::{Checks, grouped, heading, seconds, size, table};

/// The documents in one request of the load.
const BATCH: usize = 3000;

const PLAIN_TABLE: &str = "
    CREATE TABLE plain (id text PRIMARY KEY, doc jsonb, words tsvector GENERATED ALWAYS AS
        (to_tsvector('simple', (doc ->> 'subject') || ' ' || (doc ->> 'body'))) STORED);
    CREATE INDEX ON plain USING gin (words)";
const PLAIN_PUT: &str = "
    INSERT INTO plain SELECT doc ->> 'id', doc FROM jsonb_array_elements($1::text::jsonb) doc
    ON CONFLICT (id) DO UPDATE SET doc = excluded.doc";
const PLAIN_FIND: &str = "
    SELECT id, total, ts_headline('simple', doc ->> 'body', to_tsquery('simple', $1))
    FROM (SELECT id, count(*) OVER () AS total FROM plain WHERE words @@ to_tsquery('simple', $1)
          ORDER BY ts_rank(words, to_tsquery('simple', $1)) DESC LIMIT 10) best JOIN plain USING (id)";
const PLAIN_GET: &str = "SELECT doc::text FROM plain WHERE id = $1";

pub fn run() -> Result<()> {
    let requests = count_setting("REQUESTS", 400)?;
    heading("A vault on a sealed connection, beside jsonb + GIN on plaintext");
    let Mail { subjects, bodies } = Mail::from_settings()?;
    let documents: Vec<Value> = (subjects.iter().zip(&bodies).zip(1..))
        .map(|((subject, body), id)| json!({"id": format!("{id}"), "subject": subject, "body": body}))
        .collect();
    let bytes: usize = subjects.iter().chain(&bodies).map(String::len).sum();
    let cluster = mail::start_cluster()?;
    let database = Database::new(&cluster, "bsse");
    let mut plain = mail::log_in(&database);
    plain.batch_execute(PLAIN_TABLE)?;

    let Login { mut sql, session } = Login::create(&database, "vault");
    let sql = &mut *sql;
    let vault = Vault::create(&session, sql, "mail", &VaultShape::new(&["subject", "body"], &[]))?;

    let [put, find, get] = [PLAIN_PUT, PLAIN_FIND, PLAIN_GET].map(|sql| plain.prepare(sql));
    let (put, find, get) = (put?, find?, get?);
    let load = [
        mean(documents.chunks(BATCH), |some| Ok(vault.put(sql, some)?))?,
        mean(
            documents.chunks(BATCH),
            |some| Ok(plain.execute(&put, &[&json!(some).to_string()])?),
        )?,
    ]
    .map(|each| each * documents.len().div_ceil(BATCH) as f64 / (bytes as f64 / 1e6));
    plain.batch_execute("VACUUM ANALYZE")?;
    let [vault_size, plain_size] = ["bsse.vault_blocks", "plain"]
        .map(|table| plain.number(&format!("SELECT pg_total_relation_size('{table}')")) as f64);

    let mut rng = Rng::with_seed(1);
    let chosen: Vec<_> = (0..requests).map(|_| rng.usize(..documents.len())).collect();
    let one = |n: usize| &documents[n..=n];
    let replace = [
        mean(&chosen, |&n| Ok(vault.put(sql, one(n))?))?,
        mean(&chosen, |&n| Ok(plain.execute(&put, &[&json!(one(n)).to_string()])?))?,
    ];
    let mut fetched = Vec::new();
    let fetch = [
        mean(&chosen, |n| {
            Ok(vault.get(sql, &(n + 1).to_string()).map(|doc| fetched.push(doc))?)
        })?,
        mean(&chosen, |n| Ok(plain.query_one(&get, &[&(n + 1).to_string()])?))?,
    ];
    let words =
        || FREQUENT_WORDS.iter().cycle().take(requests.div_ceil(8).max(FREQUENT_WORDS.len()));
    let mut found = Vec::new();
    let search = [
        mean(words(), |word| Ok(vault.find(sql, word, 10, 0).map(|hits| found.push(hits))?))?,
        mean(words(), |word| Ok(plain.query(&find, &[word])?))?,
    ];
    let check = mean(0..requests.div_ceil(4), |_| Ok(vault.check(sql, 128)?))?;

    let time = |seconds: f64| format!("{:.2} ms", seconds * 1e3);
    let row = |what: &str, [ours, theirs]: [f64; 2], paper: &str| {
        [what.into(), time(ours), time(theirs), format!("{:.2}", ours / theirs), paper.into()]
    };
    heading("Mean time of one client, with each commit and checkpoint flushed to disk");
    table(
        ["", "vault", "plaintext", "vault / plaintext", "CS2"],
        &[
            row("put in bulk, for each MB", load, "9000 ms"),
            row("put one, merges included", replace, "0.15 ms a distinct word"),
            row("find a frequent word: 10 summaries", search, "up to 500 ms"),
            row("get one", fetch, "20 ms for three"),
            ["check 128 blocks".into(), time(check), "".into(), "".into(), "12 to 13 ms".into()],
        ],
    );
    println!("   Stored: {} in the vault, {} in plaintext.", size(vault_size), size(plain_size));
    println!(
        "   CS2: Kamara, Papamanthou and Roeder, 2011. It reports cryptography alone, with no"
    );
    println!(
        "   storage or network, on a 2.26 GHz Xeon and other data, so compare only the scale."
    );

    heading("Result");
    let analyzer = Analyzer::new(Analyzer::VERSION, "simple", false)?;
    let mut oracle = Oracle::new(analyzer.clone());
    for ((subject, body), id) in subjects.into_iter().zip(bodies).zip(1..) {
        oracle.put(format!("{id}").as_bytes(), vec![Some(subject), Some(body)], Vec::new());
    }
    let is_right = FREQUENT_WORDS.iter().zip(&found).all(|(word, found)| {
        let due = oracle.search(&query::plain(word, &analyzer), Order::Score(Scoring::Bm25));
        let hits: Vec<_> =
            found.hits.iter().map(|hit| (hit.id.clone().into(), hit.score)).collect();
        found.total == due.len() as u64 && check_ranking(&due, &hits, 0, 10, 1e-4).is_ok()
    });
    let mut checks = Checks::default();
    checks.check(is_right, "each search has the oracle's total, hits and scores");
    let is_same =
        chosen.iter().zip(&fetched).all(|(&n, got)| Some(&documents[n]) == Option::as_ref(got));
    checks.check(is_same, &format!("{} documents come back as they were put", grouped(requests)));
    checks.finish()
}

/// The seconds that `work` takes for an item.
fn mean<I, T>(
    items: impl IntoIterator<Item = I>,
    mut work: impl FnMut(I) -> Result<T>,
) -> Result<f64> {
    let mut count = 0.0;
    let total = seconds(|| {
        items.into_iter().inspect(|_| count += 1.0).try_for_each(|item| work(item).map(drop))
    })?;
    Ok(total / count)
}
