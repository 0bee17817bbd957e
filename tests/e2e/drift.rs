//! Concurrent DDL, old snapshots and restores: a search index follows its table, or says that it
//! does not.

use std::thread;

use bsse_tests::{Database, Session, database, eventually, succeed};

const NOTE: &str = "
    CREATE TABLE note (id int PRIMARY KEY, body bsse_text, other bsse_text) PARTITION BY RANGE (id);
    CREATE TABLE low PARTITION OF note FOR VALUES FROM (0) TO (10);
    CREATE TABLE high PARTITION OF note FOR VALUES FROM (10) TO (20)";
const INDEX: &str = "SELECT bsse_create_search_index('note', '{body}')";
const OLD_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1";

/// Two connections in one session, and the table.
fn set_up(database: &Database) -> (Session, Session) {
    let mut sql = database.logged_in("acme");
    sql.run(NOTE);
    let other = database.join(&sql.value("SHOW bsse.session"));
    (sql, other)
}

#[test]
fn writes_during_a_concurrent_detach_reach_the_index() {
    let database = database();
    let (mut sql, mut reader) = set_up(&database);
    sql.run(INDEX);
    sql.run("INSERT INTO note VALUES (1, 'teal oar'), (11, 'teal net')");
    // The detach waits for this transaction, which holds no lock on the partition.
    reader.run("BEGIN; LOCK ONLY note IN ACCESS SHARE MODE");
    let mut dba = database.connect();
    let detach =
        thread::spawn(move || dba.run("ALTER TABLE note DETACH PARTITION high CONCURRENTLY"));
    eventually("the detach has begun", || {
        sql.number("SELECT count(*) FROM pg_inherits WHERE inhdetachpending") == 1
    });
    sql.fails("SELECT * FROM bsse_search('teal')", "55000");
    sql.run("INSERT INTO note VALUES (2, 'teal sail'); DELETE FROM note WHERE id = 1");
    sql.run("TRUNCATE high");
    reader.run("COMMIT");
    detach.join().unwrap();
    assert_eq!(sql.search("teal"), [2]);
}

#[test]
fn ddl_is_refused_under_a_snapshot_that_misses_the_index() {
    let database = database();
    let (mut sql, mut old) = set_up(&database);
    for ddl in ["ALTER TABLE note DISABLE TRIGGER USER", "DROP TABLE high", "DROP TABLE note"] {
        old.run(OLD_SNAPSHOT);
        sql.run(INDEX);
        old.fails(ddl, "40001");
        old.run("ROLLBACK");
        sql.run("SELECT bsse_drop_search_index('note')");
    }
    old.run(OLD_SNAPSHOT);
    sql.run(INDEX);
    old.run("CREATE TABLE unrelated (); DROP TABLE unrelated; COMMIT");
}

#[test]
fn a_build_is_refused_under_a_snapshot_that_misses_a_partition() {
    let database = database();
    let (mut sql, mut old) = set_up(&database);
    old.run(OLD_SNAPSHOT);
    sql.run("CREATE TABLE rest PARTITION OF note DEFAULT; INSERT INTO note VALUES (21, 'teal')");
    old.fails(INDEX, "40001");
    old.run(&format!("ROLLBACK; {OLD_SNAPSHOT}; {INDEX}; COMMIT"));
    assert_eq!(sql.search("teal"), [21]);
}

#[test]
fn making_its_triggers_again_changes_nothing() {
    let database = database();
    let (mut sql, _) = set_up(&database);
    sql.run(INDEX);
    // As a schema tool would, from what the catalog prints.
    let triggers = sql.rows(
        "SELECT replace(pg_get_triggerdef(oid), 'CREATE', 'CREATE OR REPLACE') FROM pg_trigger
         WHERE tgrelid = 'note'::regclass ORDER BY tgname",
    );
    sql.fails(&triggers[0].replace("body", "other"), "0A000");
    sql.run(&triggers.join(";"));
    sql.run("SET session_replication_role = replica; INSERT INTO note VALUES (1, 'teal')");
    assert_eq!(sql.search("teal"), [1]);
}

#[test]
fn a_rebuild_leaves_each_row_with_the_keyring_that_wrote_it() {
    let database = database();
    let (mut acme, _) = set_up(&database);
    let mut zeta = database.logged_in("zeta");
    acme.run(INDEX);
    acme.run("INSERT INTO note VALUES (1, NULL)");
    zeta.run("UPDATE note SET other = 'not indexed'; SELECT bsse_reindex('note')");
    assert_eq!((acme.search("*"), zeta.search("*")), (vec![1], vec![]));
    acme.run("DELETE FROM note");
    assert_eq!(acme.search("*"), [0; 0]);
}

#[test]
fn ddl_elsewhere_cannot_change_the_text_of_a_key_or_filter_unnoticed() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE a (id int PRIMARY KEY, body bsse_text, about regclass);
         CREATE TABLE b (id regrole[] PRIMARY KEY, body bsse_text);
         CREATE TABLE point (x int);
         CREATE TABLE c (id public.point PRIMARY KEY, body bsse_text);
         CREATE TYPE pair AS (x int, y int);
         CREATE TABLE note (id pair PRIMARY KEY, body bsse_text)",
    );
    sql.fails("SELECT bsse_create_search_index('a', '{body}', '{about}')", "0A000");
    sql.fails("SELECT bsse_create_search_index('b', '{body}')", "0A000");
    sql.fails("SELECT bsse_create_search_index('c', '{body}')", "0A000");
    sql.run(&format!("{INDEX}; INSERT INTO note VALUES ((1, 2), 'teal')"));
    assert_eq!(sql.value("SELECT key FROM bsse_search('teal')"), "(1,2)");
    sql.run("ALTER TYPE pair ADD ATTRIBUTE z int");
    sql.fails("SELECT key FROM bsse_search('teal')", "55000");
}

#[test]
fn a_restored_row_is_the_same_row_to_the_index() {
    let (database, copy) = (database(), database());
    let mut sql = database.logged_in("acme");
    // Arithmetic gives a NaN other bits than reading one does.
    sql.run(
        "CREATE TABLE t (id int PRIMARY KEY, body bsse_text, a float8, b float4);
         SELECT bsse_create_search_index('t', '{body}', '{a,b}');
         INSERT INTO t VALUES (1, 'teal', -'NaN'::float8, 0), (2, 'teal', 0, -'NaN'::float4)",
    );
    let dump = database.cluster().dir().join("nan.custom");
    database.dump(&dump, &["--format=custom"]);
    succeed(&mut copy.restore(&dump));
    let mut sql = copy.connect();
    sql.login("acme");
    sql.run("DELETE FROM t");
    assert_eq!(sql.search("teal"), [0; 0]);
}

#[test]
fn a_dump_restores_over_its_own_database() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(&format!(
        "CREATE TABLE note (id int PRIMARY KEY, body bsse_text); {INDEX};
         INSERT INTO note VALUES (1, 'teal')"
    ));
    let dump = database.cluster().dir().join("clean.custom");
    database.dump(&dump, &["--format=custom"]);
    sql.run("INSERT INTO note VALUES (2, 'teal')");
    succeed(database.restore(&dump).arg("--clean"));
    assert_eq!(sql.search("teal"), [1]);
}

#[test]
fn an_index_can_be_made_after_restoring_the_schema_alone() {
    let (database, copy) = (database(), database());
    set_up(&database).0.run(INDEX);
    let dump = database.cluster().dir().join("schema.custom");
    database.dump(&dump, &["--format=custom", "--schema-only"]);
    succeed(&mut copy.restore(&dump));
    let mut sql = copy.logged_in("acme");
    sql.run(&format!("{INDEX}; INSERT INTO note VALUES (1, 'teal')"));
    assert_eq!(sql.search("teal"), [1]);
}

#[test]
fn a_partitioned_table_restores_in_parallel() {
    let (database, copy) = (database(), database());
    set_up(&database).0.run(&format!("{INDEX}; INSERT INTO note VALUES (1, 'teal'), (11, 'teal')"));
    let dump = database.cluster().dir().join("partitions.custom");
    database.dump(&dump, &["--format=custom"]);
    succeed(copy.restore(&dump).arg("--jobs=4"));
    let mut sql = copy.connect();
    sql.login("acme");
    sql.run("SET session_replication_role = replica; INSERT INTO high VALUES (12, 'teal')");
    assert_eq!(sql.search("teal"), [1, 11, 12]);
}
