//! `bsse doctor`: each check, passing and failing.

use std::process::Command;

use bsse_tests::proxy::Recorder;
use bsse_tests::{Cluster, Database, MEMBER, PASSWORD, database, eventually, succeed};
use serde_json::Value;

/// The findings of one run.
struct Report(Vec<Value>);

impl Report {
    fn of(database: &Database) -> Self {
        Self::with(database, |command| command)
    }

    /// Also checks that the exit status follows the findings.
    fn with(database: &Database, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let output = adjust(database.command("bsse").args(["doctor", "--json"])).output().unwrap();
        let findings: Vec<Value> = serde_json::from_slice(&output.stdout).expect("a JSON array");
        let has_problem = findings.iter().any(|finding| finding["status"] == "problem");
        assert_eq!(output.status.code(), Some(has_problem.into()), "{output:?}");
        Self(findings)
    }

    /// Returns the fix of the finding that must be there.
    #[track_caller]
    fn has(&self, check: &str, status: &str, detail: &str) -> &str {
        let found = self.0.iter().find(|finding| {
            finding["check"] == check
                && finding["status"] == status
                && finding["detail"].as_str().unwrap().contains(detail)
        });
        found.unwrap_or_else(|| panic!("{:#?}", self.0))["fix"].as_str().unwrap_or_default()
    }

    #[track_caller]
    fn assert_healthy(&self) {
        let is_fine = |it: &Value| it["status"] == "ok" || it["check"] == "login";
        assert!(self.0.iter().all(is_fine), "{:#?}", self.0);
    }
}

/// The statements that a fix ends in.
fn statements(fix: &str) -> &str {
    fix.split_once(": ").unwrap().1
}

#[test]
fn logins_and_trust() {
    let database = database();
    database.connect().create_keyring("acme");
    let printed = succeed(database.command("bsse").arg("doctor"));
    assert!(printed.contains("\nskipped  login: pass --keyring and --member"), "{printed}");
    let log_in = |password| {
        let who = ["--keyring", "acme", "--member", MEMBER];
        Report::with(&database, |bsse| bsse.args(who).env("BSSE_PASSWORD", password))
    };
    let report = log_in(PASSWORD);
    report.assert_healthy();
    report.has("login", "ok", "ana in acme");
    log_in("wrong").has("login", "problem", "password");

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trust.toml");
    let report = || Report::with(&database, |bsse| bsse.env("BSSE_TRUST", &file));
    assert!(report().has("trust", "warning", "is missing").contains("bsse trust"));
    // The generator of P-256, which no worker has.
    let key = "036b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296";
    succeed(database.command("bsse").env("BSSE_TRUST", &file).args(["trust", "--key", key]));
    report().has("trust", "problem", "not the pinned one");
}

#[test]
fn a_missing_database_or_extension() {
    let cluster = database().cluster();
    let report = Report::of(&Database::new(cluster, "missing"));
    report.has("connection", "problem", "does not exist");
    report.has("logging", "skipped", "connection");

    let report = Report::of(&cluster.empty_database());
    assert!(report.has("extension", "problem", "lacks").contains("CREATE EXTENSION"));
    report.has("indexes", "skipped", "extension");
    report.has("logging", "ok", "");
}

#[test]
fn versions_that_differ() {
    let database = database();
    let older_worker = Recorder::lying(&database, |tag, body| {
        let field = [&[0, 0, 0, 5], env!("CARGO_PKG_VERSION").as_bytes()].concat();
        let places: Vec<_> = (0..body.len()).filter(|&at| body[at..].starts_with(&field)).collect();
        // The extension's own check has two versions in its row too, after its schema.
        if let (b'D', &[2, worker]) = (*tag, &places[..]) {
            body[worker + 4..][..5].copy_from_slice(b"0.0.1");
        }
    });
    let report = Report::of(&database.through(older_worker.port));
    report.has("versions", "problem", "the worker is 0.0.1");

    database.connect().run("UPDATE pg_extension SET extversion = '0.0.1' WHERE extname = 'bsse'");
    let report = Report::of(&database);
    assert!(report.has("extension", "problem", "is 0.0.1").contains("UPDATE"));
}

#[test]
fn logging_settings_and_a_stopped_worker() {
    let cluster = Cluster::start();
    let database = cluster.database();
    let mut sql = database.connect();
    sql.run("ALTER SYSTEM SET log_statement = 'all'");
    sql.run(&format!(
        "CREATE ROLE app; ALTER ROLE app SET log_min_duration_statement = '1s';
         ALTER DATABASE {} SET log_transaction_sample_rate = 0.5; SELECT pg_reload_conf()",
        database.name()
    ));
    let mut shows = |value| sql.value("SHOW log_statement") == value;
    eventually("the server logs statements", || shows("all"));
    let report = Report::of(&database);
    for setting in ["log_statement", "log_min_duration_statement", "log_transaction_sample_rate"] {
        assert!(database.psql(report.has("logging", "problem", setting)).status.success());
    }
    eventually("the server logs no statements", || shows("none"));
    Report::of(&database).assert_healthy();

    cluster.stop_worker();
    let report = Report::of(&database);
    assert!(report.has("worker", "problem", "worker").contains("bsse.worker"));
    report.has("trust", "skipped", "worker");
    report.has("indexes", "ok", "");
}

#[test]
fn indexes_that_their_fixes_mend() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE \"it's\" (id int PRIMARY KEY, body bsse_text, few bsse_int4, many bsse_int4);
         INSERT INTO \"it's\" SELECT n, 'tea', n % 100, n FROM generate_series(1, 400) n;
         SELECT bsse_create_search_index('\"it''s\"', '{body}');
         SELECT bsse_create_blind_index('\"it''s\"', 'few', bits => 64);
         SELECT bsse_create_blind_index('\"it''s\"', 'many', bits => 2);
         ALTER TABLE \"it's\" DISABLE TRIGGER USER",
    );
    let report = Report::of(&database);
    sql.run(statements(report.has("indexes", "problem", "is stale")));
    sql.run(statements(report.has("indexes", "warning", ".few lack")));
    let narrower = report.has("blind indexes", "warning", "few, 64 bits: about 100 distinct");
    let wider = report.has("blind indexes", "warning", "many, 2 bits: all 4 tags");
    for fix in [narrower, wider] {
        assert!(fix.ends_with("bits => 5);"), "{fix}");
        sql.run(statements(fix));
    }
    let report = Report::of(&database);
    report.has("indexes", "ok", "all are ready (3 ");
    report.has("blind indexes", "ok", "many, 5 bits: 400 rows");

    sql.run("CREATE ROLE doctor_reader LOGIN PASSWORD 'x'; GRANT SELECT (id) ON \"it's\" TO doctor_reader");
    let reader = [("PGUSER", "doctor_reader"), ("PGPASSWORD", "x")];
    let report = Report::with(&database, |bsse| bsse.envs(reader));
    report.has("blind indexes", "skipped", "many: permission denied");
    report.has("versions", "ok", "");
}

#[test]
fn migrations_that_have_not_ended() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE note (id int PRIMARY KEY, body text);
         SELECT bsse.begin_migration('note', '{body}')",
    );
    Report::of(&database).has("migrations", "warning", "of public.note is unfinished");
    sql.run("TRUNCATE note");
    assert!(Report::of(&database).has("migrations", "problem", "truncated").contains("--abandon"));
    sql.run("DROP TABLE note CASCADE");
    sql.run(statements(Report::of(&database).has("migrations", "warning", "was dropped")));
    Report::of(&database).assert_healthy();
}

#[test]
fn grants_that_their_fixes_take_back() {
    let database = database();
    let mut sql = database.connect();
    sql.run(
        "GRANT ALL ON ALL TABLES IN SCHEMA bsse TO PUBLIC; GRANT CREATE ON SCHEMA public TO PUBLIC",
    );
    let report = Report::of(&database);
    sql.run(statements(report.has("privileges", "warning", "PUBLIC can change the tables")));
    sql.run(statements(report.has("privileges", "warning", "functions in schema public")));
    Report::of(&database).assert_healthy();
}
