//! The limits of docs/limits.md: at one all works, and past it comes an error that names it. The
//! worker and the proxy run under a cap on memory, and each statement under one on time.

mod connections;

use std::process::Command;
use std::sync::LazyLock;
use std::{fs, iter};

use bsse_tests::proxy::Proxy;
use bsse_tests::{Cluster, Database, Options, Session, data, literal, succeed};

const NOTES: &str = "CREATE TABLE note (id int PRIMARY KEY, body bsse_text);
    SELECT bsse_create_search_index('note', '{body}');
    INSERT INTO note VALUES (1, 'amber lantern'), (2, 'slate kettle')";

/// Counts stacks and all that is allocated, but not what is merely reserved.
fn cap(process: impl ToString, megabytes: usize) {
    let limit = format!("--data={}", megabytes << 20);
    succeed(Command::new("prlimit").args(["--pid", &process.to_string(), &limit]));
}

fn capped_cluster(megabytes: usize) -> Cluster {
    let cluster = Options::for_tests().set("statement_timeout", "300s").start();
    cap(cluster.variable("BSSE_WORKER_PID"), megabytes);
    cap(fs::read_to_string(cluster.dir().join("proxy.pid")).unwrap().trim(), megabytes);
    cluster
}

fn database() -> Database<'static> {
    static CAPPED: LazyLock<Cluster> = LazyLock::new(|| capped_cluster(1024));
    CAPPED.database()
}

fn with_notes(database: &Database) -> Session {
    let mut sql = database.logged_in("acme");
    sql.run(NOTES);
    sql
}

/// The statement must fail with this code and name this limit. It is too long to print.
#[track_caller]
fn is_past(sql: &mut Session, statement: &str, code: &str, limit: &str) {
    let error = sql.try_table(statement).map(drop).unwrap_err();
    let error = error.as_db_error().unwrap_or_else(|| panic!("{error:?}"));
    assert!(error.code().code() == code && error.to_string().contains(limit), "{error:?}");
}

#[test]
fn the_length_terms_and_depth_of_a_query() {
    let long = |bytes: usize| "amber".to_owned() + &" ".repeat(bytes - 5);
    let many =
        |terms: usize| (1..terms).fold("amber".to_owned(), |all, n| all + &format!(" OR w{n}"));
    let deep = |levels: usize| "w OR (".repeat(levels) + "amber" + &")".repeat(levels);
    let cases: [(&dyn Fn(usize) -> String, usize); 3] =
        [(&long, 1 << 20), (&many, 4096), (&deep, 100)];
    for database in [database(), database().sealed()] {
        let mut sql = with_notes(&database);
        for (query, limit) in cases {
            let past = format!("SELECT id FROM bsse_search({})", literal(&query(limit + 1)));
            is_past(&mut sql, &past, "54000", &limit.to_string());
            assert_eq!(sql.search(&query(limit)), [1]);
        }
    }
}

#[test]
fn the_words_that_a_prefix_stands_for() {
    if !data::large() {
        return;
    }
    let mut sql = with_notes(&database());
    sql.run(
        "INSERT INTO note SELECT 3, string_agg('wa' || n, ' ') FROM generate_series(1, 250000) n;
         INSERT INTO note VALUES (4, 'wb');
         SELECT bsse_merge('note')",
    );
    is_past(&mut sql, "SELECT id FROM bsse_search('w*')", "54000", "250000 words");
    assert_eq!(sql.search("wa*"), [3]);
}

#[test]
fn a_value_past_128_mb_is_refused() {
    let mut sql = with_notes(&database());
    let past = "SELECT convert_to(repeat(repeat('x', 1024), 128 << 10) || 'x', 'UTF8')::bsse_bytea";
    is_past(&mut sql, past, "54000", "128 MB");
}

#[test]
fn a_value_of_128_mb_goes_in_and_comes_back() {
    if !data::large() {
        return;
    }
    let (cluster, value) = (capped_cluster(2048), "x".repeat(128 << 20));
    let database = cluster.database();
    for (database, keyring) in [(&database, "direct"), (&database.sealed(), "sealed")] {
        let mut sql = database.logged_in(keyring);
        sql.run("CREATE TABLE scan (image bsse_text)");
        let insert = "INSERT INTO scan VALUES ($1::text)";
        let error = sql.execute(insert, &[&format!("{value}x")]).unwrap_err();
        assert!(error.as_db_error().unwrap().message().contains("limit of 128 MB"));
        sql.execute(insert, &[&value]).unwrap();
        assert!(sql.value("SELECT image FROM scan") == value);
        sql.run("DROP TABLE scan");
    }
}

#[test]
fn the_depth_and_tokens_of_sql_through_the_proxy() {
    let mut sql = database().sealed().connect();
    for (before, after) in [("(SELECT ", ")"), ("1 * ", ""), ("abs(", ")"), ("", "::int")] {
        let nested = |levels| format!("SELECT {}1{}", before.repeat(levels), after.repeat(levels));
        is_past(&mut sql, &nested(50_000), "54000", "45 levels");
        assert_eq!(sql.value(&nested(12)), "1");
    }
    let padded = |tokens: usize| "SELECT 1".to_owned() + &";".repeat(tokens - 2);
    is_past(&mut sql, &padded(1_000_001), "54000", "1000000 tokens");
    assert_eq!(sql.value(&padded(1_000_000)), "1");
}

#[test]
fn a_message_and_a_row_of_copy_through_the_proxy() {
    let database = database();
    let proxy = Proxy::start(Proxy::command(&database).args(["--max-message", "1"]));
    cap(proxy.id(), 256);
    let mut sql = with_notes(&database.through(proxy.port));
    let copy = "COPY note FROM STDIN";
    let row = |length: usize| [b"3\t", &b"x ".repeat(length / 2 - 1)[..], b"\n"].concat();
    let mut writer = sql.copy_in(copy).unwrap();
    for chunk in row((1 << 20) + 2).chunks(1 << 16) {
        std::io::Write::write_all(&mut writer, chunk).unwrap();
    }
    let error = writer.finish().unwrap_err();
    assert!(error.as_db_error().unwrap().message().contains("limit of 1048576 bytes"));
    assert_eq!(sql.copy(copy, &row(1 << 20)), 1);

    // One message, whose rows grow to more than the proxy queues for the server.
    sql.run("CREATE TABLE short (body bsse_text)");
    let mut writer = sql.copy_in("COPY short FROM STDIN").unwrap();
    let rows: Vec<u8> = iter::repeat_n(*b"twenty-byte message\n", 10_000).flatten().collect();
    std::io::Write::write_all(&mut writer, &rows).unwrap();
    assert_eq!(writer.finish().unwrap(), 10_000);

    // With the zero that ends it.
    assert_eq!(sql.value(&("SELECT 1".to_owned() + &" ".repeat((1 << 20) - 9))), "1");
}
