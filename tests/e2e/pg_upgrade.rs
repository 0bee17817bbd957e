//! All that bsse stores outlasts `pg_upgrade`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use bsse_crypto::fill_random;
use bsse_device::{DeviceKey, Filter, Reading};
use bsse_tests::{Cluster, Database, Options, Session, literal, repository, skipped, succeed};

const VALUES: [(&str, &str); 12] = [
    ("text", "ibis"),
    ("citext", "Ibis"),
    ("bytea", "\\x00ff"),
    ("int4", "-7"),
    ("int8", "9000000000"),
    ("numeric", "1.50"),
    ("float8", "0.25"),
    ("bool", "t"),
    ("date", "2001-05-14"),
    ("timestamptz", "2001-05-14 09:00:00+00"),
    ("uuid", "00000000-0000-0000-0000-000000000001"),
    ("jsonb", r#"{"a": 1}"#),
];

/// Each must give the same rows before and after, and some rows.
const QUESTIONS: [&str; 11] = [
    "SELECT * FROM kinds ORDER BY id",
    "SELECT id FROM mail WHERE sender = 'sender 3' ORDER BY id",
    "SELECT id, length(body::text) FROM mail WHERE code = 17",
    "SELECT id, score FROM bsse_search('gas word7 sender:\"sender 2\"', 'mail', top => 5) ORDER BY rank",
    "SELECT bsse_count('gas', 'mail')",
    "SELECT source, kind, pending, state, column_name, bits FROM bsse_indexes ORDER BY 2, 5",
    "SELECT row_count, value_count, segments, pending FROM bsse_verify('mail')",
    r#"SELECT bsse_vault('standard', '{"op": "find", "query": "gas"}')"#,
    r#"SELECT bsse_vault('oblivious', '{"op": "find", "query": "gas"}')"#,
    "SELECT body FROM reading WHERE bsse_matches(filter, body, bsse_trapdoor('hall', 'open'))",
    "SELECT * FROM bsse_members() ORDER BY 1",
];

#[test]
fn to_the_same_version() {
    upgrade_to(&stage("BSSE_STAGE").expect("this runs through make"));
}

#[test]
fn to_a_newer_version() {
    match stage("BSSE_NEWER_STAGE") {
        Some(stage) => upgrade_to(&stage),
        None => skipped("needs a second version of PostgreSQL; run `make pg-upgrade-test`"),
    }
}

fn stage(setting: &str) -> Option<PathBuf> {
    env::var_os(setting).map(PathBuf::from)
}

fn upgrade_to(new: &Path) {
    let cluster = Options::for_tests().set("bsse.merge_after", "0").set("timezone", "UTC").start();
    let database = Database::new(&cluster, "bsse");
    database.connect().run("CREATE EXTENSION bsse");
    let mut sql = database.logged_in("acme");
    fill_kinds(&mut sql);
    let checkpoint = fill_mail(&mut sql);
    let device: DeviceKey = sql.value("SELECT bsse_create_device_key('hall')").parse().unwrap();
    sql.run(
        "CREATE TABLE reading (body bsse_text, filter bsse_bloom);
         SELECT bsse_add_member('bo', 'another long passphrase', 'reader');
         SELECT bsse_create_vault('standard', '{body}');
         SELECT bsse_create_vault('oblivious', '{body}', profile => 'oblivious', capacity => 8, document_size => 99)",
    );
    write_elsewhere(&database, &mut sql, &device, "first");
    let before = QUESTIONS.map(|question| sql.rows(question));
    assert!(before.iter().all(|rows| !rows.is_empty()), "{before:?}");
    let old_cluster = sql.value("SELECT system_identifier FROM pg_control_system()");

    let version = upgrade(&cluster, new);

    let mut sql = database.connect();
    assert_ne!(sql.value("SELECT system_identifier FROM pg_control_system()"), old_cluster);
    assert_eq!(format!("PostgreSQL {}", sql.value("SHOW server_version")), version);
    assert_analyze_stores_nothing(&mut sql);
    sql.login("acme");
    assert_analyze_stores_nothing(&mut sql);
    sql.run("SET enable_seqscan = off");
    assert_eq!(QUESTIONS.map(|question| sql.rows(question)), before);
    assert!(sql.rows(&format!("EXPLAIN {}", QUESTIONS[2])).concat().contains("Bitmap Index Scan"));
    let mut sealed = database.sealed().connect();
    sealed.login("acme");
    assert_eq!(sealed.rows(QUESTIONS[1]), before[1]);

    sql.fails("INSERT INTO mail VALUES (900, 'kim', 17, 'a duplicate')", "23505");
    sql.fails("CREATE INDEX ON mail (body)", "0A000");
    sealed.run("INSERT INTO mail VALUES (900, 'kim', 900, 'newer gas')");
    sql.run("UPDATE mail SET body = 'newer oil' WHERE id = 2; SELECT bsse_merge('mail')");
    sql.run("CALL bsse_reencrypt('mail')");
    assert_eq!(sql.search("newer"), [2, 900]);
    assert_eq!(sql.rows("SELECT id FROM mail WHERE sender = 'kim'"), ["900"]);
    assert_eq!(
        sql.value(&format!("SELECT row_count FROM bsse_verify('mail', {checkpoint})")),
        "101"
    );
    write_elsewhere(&database, &mut sql, &device, "second");
    assert_eq!(sql.rows(QUESTIONS[9]), ["first open", "second open"]);
    for vault in ["standard", "oblivious"] {
        let mut ask = |request, field| {
            sql.value(&format!("SELECT bsse_vault('{vault}', '{request}')::jsonb ->> '{field}'"))
        };
        assert_eq!(ask(r#"{"op": "find", "query": "gas"}"#, "total"), "2");
        assert_eq!(ask(r#"{"op": "check"}"#, "ok"), "true");
    }

    // The event triggers still follow DDL.
    sql.run("ALTER TABLE kinds ADD later bsse_text[] DEFAULT '{ibis}'; ALTER TABLE mail RENAME body TO content");
    assert_analyze_stores_nothing(&mut sql);
    assert_eq!(sql.search("content:newer"), [2, 900]);
}

/// Returns the new server's version.
fn upgrade(cluster: &Cluster, new: &Path) -> String {
    let old = stage("BSSE_STAGE").unwrap().join("bin/pg_config");
    let script = repository().join("scripts/upgrade-sandbox");
    let pg_config = new.join("bin/pg_config");
    let mut command = cluster.command(script.to_str().unwrap());
    succeed(command.arg(cluster.dir()).arg(old).env("PG_CONFIG", &pg_config));
    succeed(Command::new(pg_config).arg("--version")).trim_end().to_owned()
}

/// Each type, bare and in an array; and in a domain and a record.
fn fill_kinds(sql: &mut Session) {
    let columns = VALUES.map(|(kind, _)| format!("{kind}_1 bsse_{kind}, {kind}_n bsse_{kind}[]"));
    let values =
        VALUES.map(|(kind, value)| format!("{0}, ARRAY[{0}::bsse_{kind}, NULL]", literal(value)));
    sql.run(&format!(
        "CREATE DOMAIN names AS bsse_text[];
         CREATE TYPE pair AS (a bsse_text, b int);
         CREATE TABLE kinds (id int, names names, pair pair, {});
         INSERT INTO kinds SELECT n, '{{ibis}}', '(ibis,1)', {} FROM generate_series(1, 5) n",
        columns.join(", "),
        values.join(", ")
    ));
}

/// Leaves rows under two epochs, a segment and pending batches. Returns a checkpoint, quoted.
fn fill_mail(sql: &mut Session) -> String {
    sql.run(
        "CREATE TABLE mail (id int PRIMARY KEY, gone int, sender bsse_text, code bsse_int4, body bsse_text);
         ALTER TABLE mail DROP gone;
         INSERT INTO mail SELECT n, 'sender ' || n % 5, n, repeat('gas word' || n % 10 || ' ', n * 4)
         FROM generate_series(1, 100) n;
         SELECT bsse_create_blind_index('mail', 'sender');
         SELECT bsse_create_blind_index('mail', 'code', is_unique => true);
         SELECT bsse_create_search_index('mail', '{body}', '{sender}')",
    );
    let checkpoint = sql.value("SELECT bsse_checkpoint('mail')");
    sql.run("SELECT bsse_rotate_keys()");
    sql.run("INSERT INTO mail VALUES (101, 'sender 3', 101, 'pending gas')");
    sql.run("DELETE FROM mail WHERE id = 7");
    assert_eq!(sql.value("SELECT pending FROM bsse_indexes WHERE kind = 'search'"), "2");
    literal(&checkpoint)
}

/// Adds a document to each vault, and a device's reading.
fn write_elsewhere(database: &Database, sql: &mut Session, device: &DeviceKey, id: &str) {
    let put = format!(r#"{{"op": "put", "docs": [{{"id": "{id}", "body": "gas"}}]}}"#);
    for vault in ["standard", "oblivious"] {
        sql.run(&format!("SELECT bsse_vault('{vault}', '{put}')"));
    }
    let text = format!("{id} open");
    let (mut body, mut filter) = ([0; 512], [0; Filter::MAX_LEN]);
    let body = device.seal(Reading::Text(&text), fill_random, &mut body).unwrap();
    let filter = device.filter(&text, fill_random, &mut filter).unwrap();
    database.connect().run(&format!("INSERT INTO reading VALUES ('{body}', '{filter}')"));
}

#[track_caller]
fn assert_analyze_stores_nothing(sql: &mut Session) {
    sql.run("ANALYZE kinds, mail");
    let analysed = "SELECT attname FROM pg_stats WHERE tablename IN ('kinds', 'mail')";
    assert_eq!(sql.rows(analysed), ["id", "id"]);
}
