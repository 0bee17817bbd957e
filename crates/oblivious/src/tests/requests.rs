//! Whole requests, against the oracle and against a server that fails or cheats.

use std::collections::BTreeMap;

use bsse_crypto::Key;
use bsse_oracle::{Generator, Oracle, check_ranking};
use bsse_search::{Engine, Id, Order, Scoring, Sealer};
use bsse_vault::{Answer, Definition, Document, Head};
use bsse_wire::vault::VaultShape;
use bsse_wire::{Code, Failure};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{Call, OneKey, Server};
use crate::{Residents, Result, Vault, create};

const WORDS: [&str; 8] = ["amber", "ample", "birch", "cedar", "dune", "elm", "fern", "fen"];

struct Bench {
    engine: Engine,
    residents: Residents,
    key: OneKey,
    server: Server,
    writing: Result<()>,
}

impl Bench {
    fn new(capacity: u32, document_size: u32) -> Self {
        let shape =
            VaultShape::new(&["title", "body"], &["size"]).oblivious(capacity, document_size, 20);
        let mut head = Head::new(Definition::new(&shape).unwrap());
        let (key, mut server) = (OneKey(Key::random()), Server::default());
        create(&mut head).unwrap();
        head.advance(&mut server, &key).unwrap();
        let (engine, residents) = (Engine::new(64 << 20), Residents::new(16 << 20));
        Self { engine, residents, key, server, writing: Ok(()) }
    }

    fn head(&mut self) -> Head {
        Head::load(&mut self.server, &self.key, true).unwrap()
    }

    /// Runs a request as a transaction: an error leaves the server as it was.
    fn send(&mut self, request: &str) -> Result<Answer> {
        self.server.seen.clear();
        let (before, mut head) = (self.server.clone(), self.head());
        let Self { engine, residents, key, server, writing } = self;
        let vault = Vault { engine, residents, id: key.0.fingerprint(), sealer: key };
        vault.answer(server, &mut head, request, writing.clone()).inspect_err(|_| *server = before)
    }

    fn ask(&mut self, request: Value) -> Result<Value> {
        let outcome = self.send(&request.to_string()).unwrap().outcome;
        outcome.map(|json| serde_json::from_str(&json).unwrap())
    }

    fn put(&mut self, docs: impl IntoIterator<Item = Value>) -> Result<Value> {
        self.ask(json!({"op": "put", "docs": docs.into_iter().collect::<Vec<_>>()}))
    }

    fn get(&mut self, id: &str) -> Value {
        self.ask(json!({"op": "get", "id": id})).unwrap()["doc"].take()
    }

    fn count(&mut self) -> Value {
        self.ask(json!({"op": "find", "query": "*"})).unwrap()["total"].take()
    }

    fn restart_worker(&mut self) {
        self.residents = Residents::new(16 << 20);
    }

    /// Whether the last request read nothing but its path.
    fn was_warm(&self) -> bool {
        matches!(self.server.seen[..], [Call::Read(_), Call::Write(_), Call::Advance])
    }
}

fn document(id: usize, rng: &mut Rng) -> Value {
    let mut text = |most| {
        let words: Vec<_> = (0..rng.usize(..most)).map(|_| WORDS[rng.usize(..8)]).collect();
        words.join(" ")
    };
    let (title, body) = (text(3), text(9));
    json!({"id": id.to_string(), "title": title, "body": body, "size": rng.choice([None, Some(1), Some(20), Some(3)])})
}

fn assert_finds(bench: &mut Bench, docs: &BTreeMap<String, Value>, query: &str, skip: usize) {
    let mut definition = bench.head().definition;
    let layout = definition.layout().unwrap();
    let mut oracle = Oracle::new(layout.analyzer.clone());
    for json in docs.values().map(Value::to_string) {
        let row = definition.row(&Document::parse(&json).unwrap(), [0; 16]).unwrap();
        oracle.put(&row.key, row.words, row.filters);
    }
    let parsed = definition.query(&layout, query).unwrap();
    let order = parsed.sort.map_or(Order::Score(Scoring::Bm25), |sort| Order::Sort(sort, None));
    let expected = oracle.search(&parsed, order);

    let found = bench.ask(json!({"op": "find", "query": query, "top": 7, "skip": skip})).unwrap();
    assert_eq!(found["total"], expected.len(), "{query}");
    let hit = |hit: &Value| (hit["id"].as_str().unwrap().into(), hit["score"].as_f64().unwrap());
    let hits: Vec<(Vec<u8>, f64)> = found["hits"].as_array().unwrap().iter().map(hit).collect();
    if parsed.sort.is_some() {
        let page = expected.iter().skip(skip).take(7).map(|hit| &hit.key);
        assert!(hits.iter().map(|(key, _)| key).eq(page), "{query}");
    } else {
        assert_eq!(check_ranking(&expected, &hits, skip, 7, 1e-9), Ok(()), "{query}");
    }
}

#[test]
fn answers_are_the_oracles_through_failures_rollbacks_and_restarts() {
    let (mut bench, mut rng) = (Bench::new(64, 128), Rng::with_seed(1));
    let mut queries = Generator::new(1, WORDS.map(String::from).into());
    queries.phrases = vec!["amber birch".into(), "elm fern".into(), "dune dune fen".into()];
    queries.columns = vec!["title".into(), "body".into()];
    queries.filters = vec![("size".into(), vec!["1".into(), "3".into(), "10".into()])];
    let mut docs = BTreeMap::new();
    let mut earlier = (bench.server.clone(), docs.clone());
    for _ in 0..2000 {
        let (before, id) = ((bench.server.clone(), docs.clone()), rng.usize(..64).to_string());
        match rng.u32(..10) {
            0..3 => {
                let length = *rng.choice(&[0, 1, 1, 1, 1, 1, 1, 2, 5, 40]).unwrap();
                let batch: Vec<_> =
                    (0..length).map(|_| document(rng.usize(..64), &mut rng)).collect();
                assert_eq!(bench.put(batch.clone()), Ok(json!({"stored": length})));
                docs.extend(batch.into_iter().map(|doc| (doc["id"].as_str().unwrap().into(), doc)));
            }
            3..5 => assert_eq!(bench.get(&id), json!(docs.get(&id))),
            5..7 => {
                let deleted = bench.ask(json!({"op": "delete", "id": id}));
                assert_eq!(deleted, Ok(json!({"deleted": docs.remove(&id).is_some()})));
            }
            _ => assert_finds(&mut bench, &docs, &queries.query(), rng.usize(..3)),
        }
        match rng.u32(..100) {
            0..10 => (bench.server, docs) = before,
            10..20 => {
                bench.server.calls_left = Some(rng.usize(..3));
                let put = json!({"op": "put", "docs": [document(rng.usize(..64), &mut rng)]});
                assert!(bench.send(&put.to_string()).is_err());
                bench.server.calls_left = None;
            }
            20 => bench.restart_worker(),
            21 => (bench.server, docs) = earlier.clone(),
            22 => earlier = before,
            23 => assert!(bench.ask(json!({"op": "compact"})).is_ok()),
            _ => {}
        }
    }
}

#[test]
fn only_a_rollback_of_more_than_one_request_makes_the_worker_load() {
    let (mut bench, mut rng) = (Bench::new(64, 128), Rng::with_seed(2));
    bench.put([document(0, &mut rng)]).unwrap();
    for undone in [1, 2] {
        let before = bench.server.clone();
        (1..=undone).for_each(|id| drop(bench.put([document(id, &mut rng)]).unwrap()));
        bench.server = before;
        assert_eq!(bench.count(), 1);
        assert_eq!(bench.was_warm(), undone == 1);
    }
}

#[test]
fn every_outcome_has_one_shape_and_a_refusal_changes_nothing() {
    let (mut bench, mut rng) = (Bench::new(8, 3000), Rng::with_seed(3));
    let docs: Vec<_> = (0..8).map(|id| document(id, &mut rng)).collect();
    bench.put(docs.clone()).unwrap();
    let put = |doc: Value| json!({"op": "put", "docs": [doc]});
    let mut shapes = Vec::new();
    for (request, may_write, refusal) in [
        (json!({"op": "get", "id": "1"}), true, None),
        (json!({"op": "get", "id": "absent"}), false, None),
        (json!({"op": "delete", "id": "absent"}), true, None),
        (json!({"op": "find", "query": "*", "top": 20}), true, None),
        (json!({"op": "check"}), true, None),
        (put(docs[2].clone()), true, None),
        (put(json!({"id": "ninth"})), true, Some("54000")),
        (put(json!({"id": "1", "body": "x".repeat(3000)})), true, Some("54000")),
        (put(json!({"id": "1", "size": []})), true, Some("22023")),
        (put(json!({"id": "1"})), false, Some("42501")),
        (json!({"op": "find", "query": "*", "top": 21}), true, Some("54000")),
        (json!({"op": "find", "query": "x ".repeat(4000)}), true, Some("54000")),
        (json!({"op": "find", "query": "(amber"}), true, Some("42601")),
        (json!([]), true, Some("22023")),
    ] {
        let reader = Failure::new(Code::INSUFFICIENT_PRIVILEGE, "a reader");
        bench.writing = if may_write { Ok(()) } else { Err(reader) };
        let Answer { outcome, room } = bench.send(&request.to_string()).unwrap();
        assert_eq!(outcome.err().map(|failure| failure.code), refusal.map(Code::new), "{request}");
        let [Call::Read(read), Call::Write(written), Call::Advance] = &bench.server.seen[..] else {
            panic!("{request}: {:?}", bench.server.seen);
        };
        let sizes: Vec<_> = written.iter().map(|(_, size)| *size).collect();
        shapes.push((read.len(), sizes, room, bench.head().state.0.len()));
    }
    shapes.dedup();
    assert_eq!(shapes.len(), 1);
    assert_eq!(bench.count(), 8);
    (0..8).for_each(|id| assert_eq!(bench.get(&id.to_string()), docs[id]));
}

#[test]
fn a_batch_is_stored_whole_or_not_at_all_and_looks_the_same() {
    let (mut bench, mut rng) = (Bench::new(16, 128), Rng::with_seed(4));
    let before = bench.server.clone();
    assert!(bench.put((0..17).map(|id| document(id, &mut rng))).is_err());
    let refused = bench.server.seen.clone();
    assert_eq!(bench.count(), 0);

    bench.server = before;
    assert!(bench.put((0..17).map(|id| document(id % 16, &mut rng))).is_ok());
    assert_eq!(bench.server.seen, refused);
    assert_eq!(bench.count(), 16);
}

#[test]
fn a_changed_missing_swapped_or_old_row_gives_an_error_or_the_right_answer() {
    let (mut bench, mut rng) = (Bench::new(16, 600), Rng::with_seed(5));
    bench.put((0..16).map(|id| document(id, &mut rng))).unwrap();
    let old = bench.server.rows.clone();
    let docs: Vec<_> = (0..128).map(|id| document(id % 16, &mut rng)).collect();
    bench.put(docs.clone()).unwrap();
    let good = bench.server.clone();

    for (&position, row) in good.rows.iter().take(40) {
        let mut changed = row.clone();
        changed[rng.usize(..row.len())] ^= 1;
        let (_, next) = good.rows.range(position + 1..).next().unwrap();
        for damage in [Some(&changed), None, Some(next), old.get(&position)] {
            let damage = |server: &mut Server| match damage {
                Some(row) => server.rows.insert(position, row.clone()),
                None => server.rows.remove(&position),
            };
            // A cold worker reads every row.
            bench.server = good.clone();
            damage(&mut bench.server);
            bench.restart_worker();
            let failure = bench.send(r#"{"op": "check"}"#).err().unwrap();
            assert_eq!(failure.code, Code::DATA_CORRUPTED);

            bench.server = good.clone();
            bench.count();
            damage(&mut bench.server);
            match bench.send(r#"{"op": "get", "id": "15"}"#) {
                Ok(answer) => assert_eq!(answer.outcome, Ok(json!({"doc": docs[127]}).to_string())),
                Err(failure) => assert_eq!(failure.code, Code::DATA_CORRUPTED),
            }
        }
    }
}

#[test]
fn a_sealer_of_another_reach_gets_nothing_from_memory() {
    struct Other<'a>(&'a OneKey);

    impl Sealer for Other<'_> {
        fn seal(&self, context: &[u8], plain: &[u8]) -> Vec<u8> {
            self.0.seal(context, plain)
        }

        fn open(&self, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
            self.0.open(context, sealed)
        }

        fn reach(&self) -> Id {
            [1; 16]
        }
    }

    let mut bench = Bench::new(128, 128);
    bench.put([json!({"id": "a", "body": "amber"})]).unwrap();
    assert!(bench.count() == 1 && bench.was_warm());
    bench.server.seen.clear();
    let mut head = bench.head();
    let Bench { engine, residents, key, server, .. } = &mut bench;
    let vault = Vault { engine, residents, id: key.0.fingerprint(), sealer: &Other(key) };
    vault.answer(server, &mut head, r#"{"op": "find", "query": "*"}"#, Ok(())).unwrap();
    assert!(!bench.was_warm());
}

#[test]
fn memory_refuses_a_put_first_and_idle_vaults_give_way() {
    let (mut bench, mut rng) = (Bench::new(4096, 128), Rng::with_seed(6));
    bench.residents = Residents::new(150_000);
    let mut stored = 0;
    let refusal = loop {
        match bench.put((stored..stored + 100).map(|id| document(id, &mut rng))) {
            Ok(_) => stored += 100,
            Err(refusal) => break refusal,
        }
    };
    assert_eq!(refusal.code, Code::OUT_OF_MEMORY);
    assert!(stored > 0 && bench.count() == stored && bench.was_warm());

    // Even empty ones are charged for.
    for _ in 0..10 {
        let mut other = Bench { residents: bench.residents, ..Bench::new(8, 128) };
        assert_eq!(other.count(), 0);
        bench.residents = other.residents;
    }
    assert!(bench.count() == stored && !bench.was_warm());

    bench.residents = Residents::new(20_000);
    assert_eq!(bench.send(r#"{"op": "check"}"#).err().unwrap().code, Code::OUT_OF_MEMORY);
}
