//! What a thief gets from the files, the log and a dump, and that a dump is enough to restore.

use std::fs;
use std::path::PathBuf;
use std::thread;

use bsse_tests::{
    Cluster, Database, MEMBER, Options, PASSWORD, Session, eventually, scan, succeed,
};

/// Words of stored values, of values that were refused, and of queries. All share a long mark,
/// which no ciphertext holds by chance.
const MARK: &str = "zugzwang";

/// Stored in a plain column and logged, to show that the scan finds what is there.
const PLANTED: &str = "plantedinplainsight";

const HITS: &str = "
    SELECT s.rank, s.score, k.*
    FROM bsse_search('zugzwangamber OR \"zugzwangslate kettle\"', top => 500) s
    JOIN keeper k USING (id) ORDER BY s.rank";

/// Writes by every route, leaving both segments and pending batches. Returns the secrets.
fn populate(database: &Database) -> (Session, Vec<String>) {
    let mut sql = database.connect();
    let recovery_key = sql.create_keyring("acme");
    let token = sql.login("acme");
    sql.run(&format!(
        "CREATE TABLE keeper (id int PRIMARY KEY, tag bsse_text, memo bsse_text, remark text);
         INSERT INTO keeper VALUES (1, 'zugzwangibis', 'zugzwangamber lantern', '{PLANTED}');
         SELECT bsse_create_blind_index('keeper', 'tag');
         SELECT bsse_create_search_index('keeper', '{{memo}}', filters => '{{tag}}')"
    ));
    let lines = (10..400)
        .map(|id| format!("{id}\tzugzwang{}\tzugzwangslate kettle zugzwang{id}\n", id % 7));
    sql.copy("COPY keeper (id, tag, memo) FROM STDIN", lines.collect::<String>().as_bytes());
    let long = "zugzwangtoast ".repeat(20_000);
    sql.execute("INSERT INTO keeper VALUES (2, NULL, $1::text)", &[&long]).unwrap();
    sql.run(
        "UPDATE keeper SET memo = 'Zugzwangamber zugzwangamber' WHERE id % 10 = 0;
         DELETE FROM keeper WHERE id % 10 = 5",
    );
    sql.run("BEGIN; INSERT INTO keeper VALUES (3, 'zugzwangvole', 'zugzwangundone'); ROLLBACK");
    sql.run("SELECT bsse_merge('keeper')");
    sql.run(
        "INSERT INTO keeper VALUES (11, 'zugzwangstoat', 'zugzwangbell')
         ON CONFLICT (id) DO UPDATE SET memo = 'zugzwangamber gong';
         ANALYZE keeper",
    );
    assert_eq!(sql.search("zugzwangtoast OR gong"), [2, 11]);
    (sql, vec![MARK.into(), PASSWORD.into(), recovery_key, token])
}

/// Statements that hold a secret and fail. By default PostgreSQL logs those in full.
fn fail_in_many_ways(database: &Database, sql: &mut Session) {
    sql.fails(&format!("SELECT bsse_login('acme', '{MEMBER}', 'zugzwangtypo')"), "28P01");
    sql.fails(&Session::login_sql("no such keyring"), "28P01");
    sql.login("acme");
    assert!(
        sql.try_table(&format!("SELECT bsse_create_keyring('acme', 'bo', '{PASSWORD}')")).is_err()
    );
    sql.fails("SELECT * FROM bsse_search('(zugzwangopen')", "42601");
    sql.fails("SELECT * FROM bsse_search('zugzwangcolumn:kettle')", "42601");
    assert!(sql.query("SELECT id FROM bsse_search($1::text)", &[&"zugzwangbound~"]).is_err());
    sql.fails("SELECT 'zugzwangnumber'::bsse_int4", "22P02");
    // PostgreSQL's own errors, whose details print the row.
    sql.fails("INSERT INTO keeper VALUES (1, 'zugzwangtwin')", "23505");
    sql.fails("INSERT INTO keeper VALUES (NULL, 'zugzwangkeyless')", "23502");

    let mut stranger = database.connect();
    stranger.fails("INSERT INTO keeper VALUES (4, 'zugzwangelk', 'zugzwangwhistle')", "28000");
    stranger.fails("SELECT * FROM bsse_search('zugzwangquery')", "28000");
    stranger.fails("UPDATE keeper SET tag = 'zugzwangprobe'", "28000");
    let copy = database.psql("COPY keeper (id, memo) FROM STDIN;\n4\tzugzwangcopied\n\\.\n");
    assert!(String::from_utf8_lossy(&copy.stderr).contains("28000"));

    // PostgreSQL refuses these before bsse is called, or after it has seen a commit.
    let login = Session::login_sql("acme");
    stranger.run("BEGIN; COMMIT");
    stranger.fails(&login.replace("bsse_login", "BSSE_LOG_IN"), "42883");
    stranger.fails(&format!("BEGIN; {login}; SELECT bsse_logout(); COMMIT; SELECT 1/0"), "22012");
    deadlock(database, sql, stranger);

    database.cluster().stop_worker();
    sql.fails("INSERT INTO keeper VALUES (4, 'zugzwangelk', 'zugzwangunsent')", "57P03");
    sql.fails(&Session::login_sql("acme"), "57P03");
    database.cluster().up();
}

/// The victim of a deadlock logs the other party's statement too.
fn deadlock(database: &Database, sql: &mut Session, mut victim: Session) {
    victim.run("SET deadlock_timeout = '10ms'; BEGIN; COMMIT");
    victim.run("BEGIN; SELECT pg_advisory_xact_lock(1)");
    sql.run("SET deadlock_timeout = '1h'; BEGIN; SELECT pg_advisory_xact_lock(2)");
    let mut watcher = database.connect();
    thread::scope(|scope| {
        scope.spawn(|| sql.run("SELECT pg_advisory_xact_lock(1), 'zugzwangwait'::bsse_text; END"));
        eventually("one waits", || {
            watcher.number("SELECT count(*) FROM pg_locks WHERE NOT granted") == 1
        });
        victim.fails("SELECT pg_advisory_xact_lock(2)", "40P01");
    });
}

fn dumps(database: &Database) -> [PathBuf; 2] {
    let [plain, custom] =
        ["dump.sql", "dump.custom"].map(|name| database.cluster().dir().join(name));
    database.dump(&plain, &[]);
    // Uncompressed, or the scan would be blind.
    database.dump(&custom, &["--format=custom", "--compress=0"]);
    [plain, custom]
}

#[test]
fn no_word_or_password_is_in_the_files_the_logs_or_a_dump() {
    // Logical decoding puts the most into the WAL.
    let cluster = Options::for_tests().set("wal_level", "logical").start();
    let database = cluster.database();
    let (mut sql, secrets) = populate(&database);
    fail_in_many_ways(&database, &mut sql);
    database.connect().fails(&format!("SELECT {PLANTED}"), "42703");
    let [plain, custom] = dumps(&database);
    cluster.down();

    let secrets: Vec<_> = secrets.iter().map(String::as_str).collect();
    assert_eq!(scan::find(cluster.dir(), &secrets), [""; 0], "{}", cluster.log());

    let data = cluster.data_dir();
    for place in
        [data.join("base"), data.join("pg_wal"), cluster.dir().join("postgres.log"), plain, custom]
    {
        assert!(!scan::find(&place, &[PLANTED]).is_empty(), "the scan is blind in {place:?}");
    }
}

#[test]
fn a_dump_restores_into_a_new_cluster_and_searches_as_before() {
    let old = Cluster::start();
    let database = old.database();
    let (mut sql, _) = populate(&database);
    let lookup = "SELECT id FROM bsse_search('tag:zugzwang3')";
    let before = (sql.rows(HITS), sql.rows(lookup));
    assert_eq!((before.0.len(), before.1.len()), (352, 50));
    let [plain, custom] = dumps(&database);

    // Restoring needs no worker at all.
    let new = Cluster::start();
    new.stop_worker();
    let (from_plain, from_custom) = (new.empty_database(), new.empty_database());
    succeed(from_plain.command("psql").args(["-X", "-v", "ON_ERROR_STOP=1", "-f"]).arg(&plain));
    succeed(from_custom.restore(&custom).arg("--jobs=2"));

    // With the dump but not the worker's key, even the right password is of no use.
    new.up();
    assert!(from_plain.connect().try_table(&Session::login_sql("acme")).is_err());

    fs::copy(old.worker_key(), new.worker_key()).unwrap();
    new.restart_worker();
    for restored in [from_plain, from_custom] {
        let mut sql = restored.connect();
        sql.login("acme");
        assert_eq!((sql.rows(HITS), sql.rows(lookup)), before);

        sql.run(
            "INSERT INTO keeper VALUES (5, 'elk', 'copper gong'); DELETE FROM keeper WHERE id = 11",
        );
        assert_eq!(sql.search("gong"), [5]);
        sql.run("SELECT bsse_merge('keeper')");
        assert_eq!(sql.search("gong OR lantern"), [1, 5]);
    }
}

#[test]
fn restoring_while_logged_in_is_an_error_and_encrypts_nothing_twice() {
    let cluster = Cluster::start();
    let database = cluster.database();
    let (mut sql, _) = populate(&database);
    let before = sql.rows("SELECT * FROM keeper ORDER BY id");
    let logged_in = format!("-c bsse.session={}", sql.value("SHOW bsse.session"));
    let [plain, custom] = dumps(&database);

    let elsewhere = cluster.empty_database();
    let mut psql = elsewhere.command("psql");
    psql.args(["-X", "-v", "ON_ERROR_STOP=1", "-f"]).arg(&plain);
    assert!(!psql.env("PGOPTIONS", &logged_in).output().unwrap().status.success());
    assert_eq!(elsewhere.connect().number("SELECT count(*) FROM keeper"), 0);

    sql.run("TRUNCATE keeper");
    let mut restore = database.restore(&custom);
    restore.args(["--data-only", "--table=keeper"]);
    let refused = restore.env("PGOPTIONS", &logged_in).output().unwrap();
    let complaint = String::from_utf8_lossy(&refused.stderr);
    assert!(!refused.status.success() && complaint.contains("ciphertext"), "{complaint}");
    assert_eq!(sql.number("SELECT count(*) FROM keeper"), 0);

    // Logged out, the same rows go in, and read as they did.
    sql.run("SELECT bsse_drop_search_index('keeper')");
    succeed(restore.env_remove("PGOPTIONS"));
    assert_eq!(sql.rows("SELECT * FROM keeper ORDER BY id"), before);
}
