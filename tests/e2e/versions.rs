//! What PostgreSQL has gained since 15, beside encrypted columns. `make versions-test` runs these.

use bsse_tests::{Database, Session, skipped, succeed};

/// A database and a session that is logged in, unless the server is older than `major`.
fn from_version(major: i64) -> Option<(Database<'static>, Session)> {
    if bsse_tests::plain_database().connect().number("SHOW server_version_num") < major * 10_000 {
        skipped(&format!("needs PostgreSQL {major}; run `make versions-test`"));
        return None;
    }
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE note (id int PRIMARY KEY, body bsse_text, twice int GENERATED ALWAYS AS (id * 2) STORED);
         INSERT INTO note VALUES (1, 'gas'), (2, 'oil');
         SELECT bsse_create_search_index('note', '{body}', '{twice}')",
    );
    Some((database, sql))
}

#[test]
fn a_new_expression_for_a_filter_makes_the_index_stale() {
    let Some((_, mut sql)) = from_version(17) else { return };
    sql.run("ALTER TABLE note ADD luck float8 DEFAULT random(), ADD next int GENERATED ALWAYS AS (id + 1) STORED");
    sql.run("ALTER TABLE note ALTER next SET EXPRESSION AS (id + 2)");
    assert_eq!(sql.search("twice:4"), [2]);
    sql.fails("ALTER TABLE note ALTER next SET EXPRESSION AS (length(body::text))", "0A000");

    sql.run("BEGIN; SAVEPOINT s; ALTER TABLE note ALTER twice SET EXPRESSION AS (id * 4); COMMIT");
    sql.fails("SELECT * FROM bsse_search('twice:4')", "55000");
    sql.run("SELECT bsse_reindex('note')");
    assert_eq!(sql.search("twice:4"), [1]);
}

#[test]
fn the_proxy_gives_an_abbreviation_the_meaning_that_the_session_zone_does() {
    let Some((database, _)) = from_version(18) else { return };
    let mut sealed = database.sealed().connect();
    sealed.login("acme");
    sealed.run("SET timezone = 'Asia/Shanghai'");
    let read = "SELECT '2001-05-14 09:00 CST'::bsse_timestamptz";
    assert_eq!(sealed.value(read), "2001-05-14 09:00:00+08");
}

#[test]
fn maintenance_needs_no_keys_and_grants_none() {
    let Some((database, mut sql)) = from_version(17) else { return };
    sql.run(
        "SELECT bsse_create_blind_index('note', 'body', is_unique => true);
         CREATE MATERIALIZED VIEW found AS SELECT id FROM bsse_search('gas', 'note') JOIN note USING (id) WHERE body = 'gas';
         REFRESH MATERIALIZED VIEW found;
         CREATE ROLE janitor; GRANT MAINTAIN ON note TO janitor",
    );
    assert_eq!(sql.rows("TABLE found"), ["1"]);
    let mut janitor = database.connect();
    for statement in ["SET ROLE janitor", "VACUUM (FULL, ANALYZE) note", "REINDEX TABLE note"] {
        janitor.run(statement);
    }
    sql.run("SET ROLE janitor");
    sql.fails("SELECT bsse_reindex('note')", "42501");
    sql.run("RESET ROLE; SET enable_seqscan = off");
    assert_eq!(sql.rows("SELECT id FROM note WHERE body = 'oil'"), ["2"]);
    assert_eq!(sql.value("SELECT row_count FROM bsse_verify('note')"), "2");
}

#[test]
fn a_virtual_column_is_no_filter_and_outlasts_a_migration() {
    let Some((database, mut sql)) = from_version(18) else { return };
    sql.run(
        "CREATE TABLE t (id int PRIMARY KEY, half int GENERATED ALWAYS AS (id / 2) VIRTUAL,
                         a text NOT NULL, b text CONSTRAINT given NOT NULL);
         INSERT INTO t (id, a, b) VALUES (4, 'x', 'y');
         SELECT bsse_encrypt_column('t', 'a')",
    );
    sql.fails("SELECT bsse_create_search_index('t', '{a}', '{half}')", "0A000");
    sql.fails("ALTER TABLE t ADD n int GENERATED ALWAYS AS (length(a::text)) VIRTUAL", "0A000");
    succeed(database.bsse("acme").args(["migrate", "--table", "t", "--column", "b"]));
    assert_eq!(sql.rows("UPDATE t SET id = 6 RETURNING *, pg_typeof(b)"), ["6|3|x|y|bsse_text"]);
    sql.fails("UPDATE t SET b = NULL", "23502");
}

#[test]
fn the_proxy_serves_newer_statements_and_clients() {
    let Some((database, _)) = from_version(18) else { return };
    let mut sql = database.sealed().connect();
    sql.login("acme");
    let update =
        "UPDATE note SET body = 'coal' WHERE id = 1 RETURNING old.body, new.body, old.body = 'gas'";
    assert_eq!(sql.rows(update), ["gas|coal|t"]);
    let merge = "MERGE INTO note USING (VALUES (1)) s (id) ON note.id = s.id
                 WHEN NOT MATCHED BY SOURCE THEN UPDATE SET body = 'wind'
                 RETURNING WITH (OLD AS was) merge_action(), was.body, body";
    assert_eq!(sql.rows(merge), ["UPDATE|oil|wind"]);
    assert_eq!(sql.search("coal OR wind"), [1, 2]);
    sql.fails("COPY note FROM STDIN (ON_ERROR ignore, LOG_VERBOSITY verbose)", "0A000");

    let mut psql = database.sealed().command("psql");
    psql.env("PGMAXPROTOCOLVERSION", "3.2").args(["-XAtc", "SELECT 1"]);
    assert_eq!(succeed(&mut psql), "1\n");
}
