//! A vault answers as a map of documents and the naive oracle do, through writes and merges.

use std::collections::BTreeMap;

use bsse_oracle::{Generator, Oracle, check_ranking};
use bsse_search::analysis::Analyzer;
use bsse_search::query::{self, Schema};
use bsse_search::{Order, Scoring};
use bsse_tests::{data, database};
use bsse_value::Settings;
use fastrand::Rng;
use serde_json::{Value, json};

use super::{Client, check, delete, find, get, mail, put};
use crate::oracle::{FILTERS, WORDS, generator};

#[test]
fn real_mail() {
    let Some(records) = data::records("mail.csv.gz") else { return };
    let document = |mut record: std::collections::HashMap<String, String>| {
        record.retain(|_, value| !value.is_empty());
        json!(record)
    };
    let documents: Vec<_> = records.into_iter().map(document).collect();
    let mut twins = Twins::new(&documents);
    documents.chunks(4000).for_each(|documents| twins.put(documents));
    twins.compare(200);
}

#[test]
fn generated_mail_through_writes_and_merges() {
    let mut rng = Rng::with_seed(3);
    let documents: Vec<_> = mail(3).take(900).collect();
    let mut twins = Twins::new(&documents);
    twins.put(&documents[..40]);
    twins.put(&documents[40..700]);
    twins.compare(30);

    // Adds, replacements, deletes, and deletes of what is not there.
    for document in &documents[700..850] {
        let mut document = document.clone();
        document["id"] = format!("m{}", rng.u32(600..800)).into();
        twins.put(&[document]);
        twins.delete(&format!("m{}", rng.u32(600..800)));
    }
    twins.compare(30);
    twins.client.ask("mail", &json!({"op": "compact"}));
    twins.compare(30);
}

#[test]
fn the_first_document_of_a_put_gives_a_filter_its_type() {
    let mut client = Client::new(&database(), &["mail"]);
    client
        .ask("mail", &put(&[json!({"id": "b", "sender": "kim"}), json!({"id": "a", "sender": 7})]));
    assert_eq!(client.ask("mail", &find("sender:kim", 1))["hits"][0]["id"], "b");
}

#[test]
fn the_space_of_deleted_and_replaced_documents_is_freed() {
    let mut client = Client::new(&database(), &["mail"]);
    let document = |n: u32| json!({"id": n, "body": "short", "scan": "x".repeat(40_000)});
    let documents: Vec<_> = (0..40).map(document).collect();
    client.ask("mail", &put(&documents));
    let full = client.blocks();
    assert!(full > 40 * 40_000 / 1952);
    for document in documents.chunks(1).cycle().take(64) {
        client.ask("mail", &put(document));
        assert!(client.blocks() < 2 * full);
    }
    (0..40)
        .for_each(|id| assert_eq!(client.ask("mail", &delete(&id.to_string()))["deleted"], true));
    assert!(client.blocks() < full / 20, "{} of {full} blocks are left", client.blocks());
    client.ask("mail", &json!({"op": "compact"}));
    assert_eq!(client.blocks(), 1, "only a manifest is left");
}

/// Unoptimised, this takes half a minute, so it runs only when `BSSE_LARGE` is set.
#[test]
fn a_document_of_64_mb_goes_in_and_one_past_the_limit_does_not() {
    if !bsse_tests::data::large() {
        return;
    }
    let mut sql = database().logged_in("acme");
    let put = |megabytes| {
        format!(
            "SELECT bsse_vault('big', jsonb_build_object('op', 'put', 'docs', jsonb_build_array(
                 jsonb_build_object('id', 'a', 'title', 'a long scan', 'scan', repeat('0123456789abcdef', {megabytes} << 16))))::bsse_jsonb)"
        )
    };
    sql.run("SELECT bsse_create_vault('big', '{title}')");
    assert!(sql.fails(&put(100), "54000").message().contains("limit of 100 MB"));
    sql.run(&put(64));
    let scan = r#"bsse_vault('big', '{"op":"get","id":"a"}')::jsonb #>> '{doc,scan}'"#;
    assert_eq!(sql.value(&format!("SELECT {scan} = repeat('0123456789abcdef', 64 << 16)")), "t");
    let found =
        r#"SELECT bsse_vault('big', '{"op":"find","query":"scan"}')::jsonb #>> '{hits,0,summary}'"#;
    assert_eq!(sql.value(found), "a long scan");
}

/// A vault and a model of it that are given the same writes and asked the same questions.
struct Twins {
    client: Client,
    documents: BTreeMap<String, Value>,
    oracle: Oracle,
    analyzer: Analyzer,
    generator: Generator,
}

impl Twins {
    /// Starts empty. The queries will draw on `material`, so that most of them match something.
    fn new(material: &[Value]) -> Self {
        let analyzer = Analyzer::new(Analyzer::VERSION, "simple", false).unwrap();
        let fields = [WORDS[0], WORDS[1], FILTERS[0].0, FILTERS[1].0];
        let message =
            |document: &Value| fields.map(|name| text(document, name).unwrap_or_default());
        Self {
            client: Client::new(&database(), &["mail"]),
            documents: BTreeMap::new(),
            oracle: Oracle::new(analyzer.clone()),
            generator: generator(&material.iter().map(message).collect::<Vec<_>>(), &analyzer),
            analyzer,
        }
    }

    fn put(&mut self, documents: &[Value]) {
        assert_eq!(self.client.ask("mail", &put(documents)), json!({"stored": documents.len()}));
        for document in documents {
            let filters = FILTERS.map(|(name, kind)| {
                let plain = kind.parse(&text(document, name)?, &Settings::default()).unwrap();
                Some(kind.sort_key(&plain).unwrap())
            });
            let (id, words) = (text(document, "id").unwrap(), WORDS.map(|w| text(document, w)));
            self.oracle.put(id.as_bytes(), words.into(), filters.into());
            self.documents.insert(id, document.clone());
        }
    }

    fn delete(&mut self, id: &str) {
        self.oracle.remove(id.as_bytes());
        let deleted = self.documents.remove(id).is_some();
        assert_eq!(self.client.ask("mail", &delete(id)), json!({"deleted": deleted}));
    }

    fn compare(&mut self, queries: usize) {
        let with_hits = (0..queries).filter(|&n| self.compare_one(n) > 0).count();
        assert!(2 * with_hits > queries, "only {with_hits} queries match anything");
        let some = self.documents.keys().step_by(self.documents.len() / queries).cloned();
        for id in some.chain((600..800).step_by(5).map(|n| format!("m{n}"))) {
            assert_eq!(self.client.ask("mail", &get(&id)), json!({"doc": self.documents.get(&id)}));
        }
        // The head names every block that is stored.
        assert_eq!(self.client.ask("mail", &check(2000))["blocks"], self.client.blocks());
    }

    /// Returns the number of matches.
    fn compare_one(&mut self, n: usize) -> usize {
        let text = self.generator.query();
        let (words, filters) = (WORDS.map(String::from), FILTERS.map(|(f, kind)| (f.into(), kind)));
        let schema =
            Schema { analyzer: &self.analyzer, words: &words, filters: &filters, positions: true };
        let query = query::parse(&text, &schema).unwrap();
        let (scoring, name) = [(Scoring::Bm25, "bm25"), (Scoring::TfIdf, "tfidf")][n % 4 / 3];
        let order = query.sort.map_or(Order::Score(scoring), |sort| Order::Sort(sort, None));
        let expected = self.oracle.search(&query, order);

        let (top, skip) = [(10, 0), (60, 0), (10, 25)][n % 3];
        let mut request = find(&text, top);
        (request["skip"], request["scoring"]) = (skip.into(), name.into());
        let reply = self.client.ask("mail", &request);
        assert_eq!(reply["total"], expected.len(), "{text}");
        let hit =
            |hit: &Value| (hit["id"].as_str().unwrap().into(), hit["score"].as_f64().unwrap());
        let hits: Vec<(Vec<u8>, f64)> = reply["hits"].as_array().unwrap().iter().map(hit).collect();
        if query.sort.is_some() {
            let page = expected.iter().skip(skip).take(top).map(|hit| &hit.key);
            assert!(page.eq(hits.iter().map(|hit| &hit.0)), "{text}");
        } else {
            assert_eq!(check_ranking(&expected, &hits, skip, top, 1e-4), Ok(()), "{text}");
        }
        expected.len()
    }
}

fn text(document: &Value, field: &str) -> Option<String> {
    document[field].as_str().map(Into::into)
}
