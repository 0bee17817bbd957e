//! Oblivious vaults, with a real server and worker.

mod recovery;
mod trace;

use std::thread;

use bsse_client::{Code, Vault, VaultShape};
use bsse_tests::manual::Page;
use bsse_tests::sealed::Login;
use bsse_tests::{Cluster, Session, literal, succeed};
use serde_json::{Value, json};

fn create(sql: &mut Session, capacity: u32) {
    sql.run(&format!(
        "SELECT bsse_create_vault('notes', '{{body}}', profile => 'oblivious', \
                                  capacity => {capacity}, document_size => 100, top => 20)"
    ));
}

fn statement(request: &Value) -> String {
    format!("SELECT bsse_vault('notes', {})", literal(&request.to_string()))
}

#[track_caller]
fn ask(sql: &mut Session, request: Value) -> Value {
    serde_json::from_str(&sql.value(&statement(&request))).unwrap()
}

fn put(id: impl ToString, body: &str) -> Value {
    json!({"op": "put", "docs": [{"id": id.to_string(), "body": body}]})
}

fn get(id: impl ToString) -> Value {
    json!({"op": "get", "id": id.to_string()})
}

fn find(query: &str) -> Value {
    json!({"op": "find", "query": query, "top": 20})
}

#[test]
fn the_manuals_example_runs_on_both_kinds_of_connection() {
    for sealed in [false, true] {
        let direct = bsse_tests::database();
        let database = if sealed { direct.sealed() } else { direct };
        let printed = Page::open("oblivious.md").run(&database, "first");
        let found: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
        assert_eq!((&found["total"], &found["hits"][0]["id"]), (&json!(1), &json!("a")));
    }
}

#[test]
fn the_proxy_commits_a_refused_request_and_tells_only_its_client() {
    let cluster = Cluster::start();
    let database = cluster.database();
    let (mut sql, mut server) = (database.sealed().logged_in("acme"), database.connect());
    create(&mut sql, 1);
    ask(&mut sql, put("a", "amber"));
    let mut accesses = || server.number("SELECT count(*) FROM bsse.vault_history");
    for (request, code) in [
        (put("b", "birch"), "54000"),
        (put("a", &"long ".repeat(20)), "54000"),
        (find("(amber"), "42601"),
        (json!({"op": "sing"}), "22023"),
    ] {
        let before = accesses();
        sql.fails(&statement(&request), code);
        let prepared = sql.query(&statement(&request), &[]);
        assert_eq!(prepared.unwrap_err().code().unwrap().code(), code);
        assert_eq!(accesses(), before + 2);
    }
    assert!(!cluster.log().contains("ERROR"), "{}", cluster.log());
    assert_eq!(ask(&mut sql, get("a"))["doc"]["body"], "amber");

    // Neither may be committed early, or rolled back late.
    let before = accesses();
    sql.fails(&format!("BEGIN; {}", statement(&get("a"))), "25001");
    sql.run("ROLLBACK");
    sql.fails(&format!("CREATE TABLE early (); {}", statement(&get("a"))), "25001");
    sql.fails("TABLE early", "42P01");
    assert_eq!(accesses(), before);
}

#[test]
fn batches_are_cut_and_limited_by_their_padded_size() {
    let database = bsse_tests::database();
    let Login { sql, session } = &mut Login::create(&database, "acme");
    let shape = VaultShape::new(&["body"], &[]).oblivious(1, 4096, 1);
    let vault = Vault::create(session, sql, "notes", &shape).unwrap();
    let too_many = vault.put(sql, &vec![json!({"id": 1}); 70_000]);
    assert_eq!(too_many.unwrap_err().code, Code::PROGRAM_LIMIT_EXCEEDED);

    // They are 19 kB, and 8.6 MB as the server sees them.
    let file = database.cluster().dir().join(format!("{}.jsonl", database.name()));
    std::fs::write(&file, "{\"id\":1}\n".repeat(2100)).unwrap();
    succeed(database.bsse("acme").args(["vault", "put", "notes"]).arg(file));
    assert_eq!(sql.number("SELECT max(number) FROM bsse.vault_history"), 2);
}

#[test]
fn concurrent_clients_take_turns() {
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    create(&mut sql, 100);
    let token = sql.value("SHOW bsse.session");
    thread::scope(|scope| {
        for client in 0..4 {
            let mut sql = database.join(&token);
            scope.spawn(move || {
                for id in (0..100).skip(client).step_by(4) {
                    ask(&mut sql, put(id, &format!("amber {id}")));
                    assert_eq!(ask(&mut sql, get(id))["doc"]["body"], format!("amber {id}"));
                }
            });
        }
    });
    assert_eq!(ask(&mut sql, find("amber"))["total"], 100);
}

#[test]
fn a_vault_survives_a_dump_without_a_login_and_new_keys() {
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    create(&mut sql, 100);
    (0..20).for_each(|id| drop(ask(&mut sql, put(id, "amber"))));
    sql.run("SELECT bsse_rotate_keys()");
    ask(&mut sql, put(0, "birch"));

    let file = database.cluster().dir().join(format!("{}.dump", database.name()));
    database.dump(&file, &["-Fc"]);
    ask(&mut sql, put(1, "birch"));
    let copy = database.cluster().empty_database();
    bsse_tests::succeed(&mut copy.restore(&file));
    let mut restored = copy.connect();
    restored.login("acme");
    // Both are one vault to the worker, which must go by the head that it is shown.
    for _ in 0..2 {
        assert_eq!(ask(&mut restored, find("amber"))["total"], 19);
        assert_eq!(ask(&mut sql, find("amber"))["total"], 18);
    }
}
