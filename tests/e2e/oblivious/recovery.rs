//! A fault at each step of a request loses nothing, and the answers stay the oracle's.

use std::collections::BTreeMap;
use std::thread;

use bsse_oracle::{Generator, Oracle, check_ranking};
use bsse_search::analysis::Analyzer;
use bsse_search::query::{self, Schema};
use bsse_search::{Order, Scoring};
use bsse_tests::{Cluster, Session, eventually};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{ask, create, find, get, put, statement};

const WORDS: [&str; 6] = ["amber", "ample", "birch", "cedar", "dune", "elm"];

/// Each holds a request up at one of its steps, in their order.
const OBSTACLES: [&str; 5] = [
    "LOCK bsse.vault_rows IN ACCESS EXCLUSIVE MODE",
    "LOCK bsse.vault_rows IN SHARE MODE",
    "LOCK bsse.vaults IN SHARE MODE",
    "LOCK bsse.vault_history IN SHARE MODE",
    // The worker has answered, and the statement has yet to commit.
    "SELECT pg_advisory_xact_lock(1)",
];

#[derive(Clone, Copy)]
enum Fault {
    Rollback,
    KilledWorker,
    Crash,
}

#[test]
fn a_rollback_a_killed_worker_or_a_crash_at_any_step_loses_nothing() {
    let cluster = Cluster::start();
    let database = cluster.database();
    let mut sql = database.logged_in("acme");
    let mut token = sql.value("SHOW bsse.session");
    create(&mut sql, 16);

    let mut rng = Rng::with_seed(1);
    let mut text =
        || (0..rng.usize(1..8)).map(|_| WORDS[rng.usize(..6)]).collect::<Vec<_>>().join(" ");
    let mut bodies: BTreeMap<_, _> = (0..16).map(|id| (id, text())).collect();
    bodies.iter().for_each(|(id, body)| drop(ask(&mut sql, put(id, body))));

    let faults = [Fault::Rollback, Fault::KilledWorker, Fault::Crash];
    let cases = faults.into_iter().flat_map(|fault| OBSTACLES.map(|obstacle| (fault, obstacle)));
    for (id, (fault, obstacle)) in cases.enumerate() {
        let (mut victim, mut blocker) = (database.join(&token), database.connect());
        let pid = victim.number("SELECT pg_backend_pid()");
        blocker.run(&format!("BEGIN; {obstacle}"));
        // A get moves its document too, so it has as much to lose as a put.
        let body = (id % 2 == 0).then(&mut text);
        let request = body.as_ref().map_or(get(id), |body| put(id, body));
        let call = format!("{}, pg_advisory_xact_lock(1)", statement(&request));
        let request = thread::spawn(move || victim.try_table(&call).is_ok());
        let waits = format!("SELECT count(*) FROM pg_locks WHERE pid = {pid} AND NOT granted");
        eventually("the request has reached its step", || blocker.number(&waits) == 1);

        match fault {
            Fault::Rollback => {
                blocker.run(&format!("SELECT pg_cancel_backend({pid})"));
                eventually("the request has ended", || request.is_finished());
            }
            Fault::KilledWorker => {
                cluster.stop_worker();
                blocker.run("ROLLBACK");
            }
            Fault::Crash => cluster.crash_server(),
        }
        let committed = request.join().unwrap();
        drop(blocker);
        assert_eq!(committed, matches!(fault, Fault::KilledWorker) && obstacle == OBSTACLES[4]);
        bodies.extend(body.filter(|_| committed).map(|body| (id, body)));

        if !matches!(fault, Fault::Rollback) {
            cluster.up();
        }
        if matches!(fault, Fault::KilledWorker) {
            token = database.connect().login("acme");
        }
        assert_holds(&mut database.join(&token), &bodies, id as u64);
    }
}

#[test]
fn a_direct_transaction_can_undo_any_number_of_requests() {
    let mut sql = bsse_tests::database().logged_in("acme");
    create(&mut sql, 16);
    let mut bodies = BTreeMap::new();
    for undone in 1..4 {
        sql.run("BEGIN");
        ask(&mut sql, put(undone, "amber birch"));
        bodies.insert(undone, "amber birch".to_owned());
        sql.run("SAVEPOINT s");
        (0..undone).for_each(|id| drop(ask(&mut sql, put(id, "cedar"))));
        sql.run("ROLLBACK TO s");
        assert_holds(&mut sql, &bodies, 0);
        sql.run("COMMIT; BEGIN");
        (0..undone).for_each(|id| drop(ask(&mut sql, json!({"op": "delete", "id": id + 1}))));
        sql.run("ROLLBACK");
        assert_holds(&mut sql, &bodies, 1);
    }
}

#[track_caller]
fn assert_holds(sql: &mut Session, bodies: &BTreeMap<usize, String>, seed: u64) {
    let analyzer = Analyzer::new(Analyzer::VERSION, "simple", false).unwrap();
    let mut oracle = Oracle::new(analyzer.clone());
    for (id, body) in bodies {
        assert_eq!(ask(sql, get(id))["doc"], json!({"id": id.to_string(), "body": body}));
        oracle.put(id.to_string().as_bytes(), vec![Some(body.clone())], Vec::new());
    }
    let schema =
        Schema { analyzer: &analyzer, words: &["body".into()], filters: &[], positions: true };
    let mut queries = Generator::new(seed, WORDS.map(String::from).into());
    queries.phrases = vec!["amber birch".into(), "dune elm".into()];
    for text in (0..8).map(|_| queries.query()).chain(["*".into()]) {
        let query = query::parse(&text, &schema).unwrap();
        let expected = oracle.search(&query, Order::Score(Scoring::Bm25));
        let found = ask(sql, find(&text));
        let hit =
            |hit: &Value| (hit["id"].as_str().unwrap().into(), hit["score"].as_f64().unwrap());
        let hits: Vec<_> = found["hits"].as_array().unwrap().iter().map(hit).collect();
        assert_eq!(found["total"], expected.len(), "{text}");
        assert_eq!(check_ranking(&expected, &hits, 0, 20, 1e-9), Ok(()), "{text}");
    }
}
