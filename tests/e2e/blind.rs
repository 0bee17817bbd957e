//! Blind indexes and converted columns, where a test needs more than one connection or a cluster's
//! files. The rest is in `sql/blind_*.sql` and `sql/column_*.sql`.

use std::{env, thread};

use bsse_tests::{
    Cluster, Database, Options, Session, database, eventually, manual::Page, scan, succeed,
};

/// Starts every secret. No ciphertext holds it by chance.
const MARK: &str = "zugzwang";

/// The rows that `query` had to check after asking an index.
fn candidates(sql: &mut Session, query: &str) -> usize {
    let plan = sql.rows(&format!("EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) {query}")).join("\n");
    assert!(plan.contains("Bitmap Index Scan") && !plan.contains("Seq Scan"), "{plan}");
    let labels = ["Removed by Index Recheck: ", "Removed by Filter: "];
    let heap_scans = plan.lines().filter(|line| line.contains("Bitmap Heap Scan"));
    let removed = labels.iter().flat_map(|label| plan.split(label).skip(1));
    let counts = heap_scans.filter_map(|line| line.split("rows=").nth(1)).chain(removed);
    counts.map(|text| text.split([' ', '.', '\n']).next().unwrap().parse::<usize>().unwrap()).sum()
}

fn assert_no_leak(cluster: &Cluster) {
    cluster.down();
    assert_eq!(scan::find(cluster.dir(), &[MARK]), [""; 0]);
}

/// `BSSE_LOOKUP_ROWS=1000000` gives the full size.
#[test]
fn a_lookup_checks_only_the_rows_with_its_tag() {
    let rows: u32 = env::var("BSSE_LOOKUP_ROWS").map_or(4000, |n| n.parse().expect("a number"));
    let bits = rows.ilog2() - 3;
    let cluster = Cluster::start();
    let database = cluster.database();
    let mut sql = database.logged_in("acme");
    sql.run(&format!(
        "CREATE TABLE big AS SELECT id, ('n' || id)::bsse_text AS name FROM generate_series(1, {rows}) id;
         SELECT bsse_create_blind_index('big', 'name', {bits})"
    ));
    sql.run("VACUUM ANALYZE big");

    // Logged out, the binary format is the stored value, whose tag starts at byte 46.
    let tag = format!("substr(bsse.text_send(name), 46, {})", bits.div_ceil(8));
    let mut thief = database.connect();
    for id in [1, rows / 2, rows] {
        let query = format!("SELECT id FROM big WHERE name = 'n{id}'");
        assert_eq!(sql.rows(&query), [id.to_string()]);
        let sharing = thief.number(&format!(
            "SELECT count(*) FROM big WHERE {tag} = (SELECT {tag} FROM big WHERE id = {id})"
        ));
        let checked = candidates(&mut sql, &query);
        println!("{rows} rows, {bits} bits: the lookup of row {id} checked {checked}");
        assert_eq!(checked as i64, sharing);
        assert!(checked < 60, "8 to 16 rows share a tag on average");
    }
    for condition in ["IN ('n1', 'n2')", "= ANY ('{n1,n2}'::text[])"] {
        assert!(candidates(&mut sql, &format!("SELECT id FROM big WHERE name {condition}")) < 120);
    }
}

/// Two keyrings, one of which has not built its part; a policy; partitions; a converted column.
fn populate(database: &Database) {
    let mut sql = database.logged_in("zenith");
    sql.run(
        "CREATE TABLE keeper (id int PRIMARY KEY, tag bsse_text, email bsse_citext, memo bsse_text);
         INSERT INTO keeper VALUES (100, 'zugzwang1', 'zugzwang1@example.com', 'slate')",
    );
    let mut sql = database.logged_in("acme");
    sql.run(
        "INSERT INTO keeper SELECT n, 'zugzwang' || n % 10, 'zugzwang' || n || '@example.com', 'amber'
         FROM generate_series(1, 30) n;
         SELECT bsse_create_search_index('keeper', '{memo}', filters => '{tag}'),
                bsse_create_blind_index('keeper', 'tag', 64),
                bsse_create_blind_index('keeper', 'email', is_unique => true),
                bsse_allow('keeper', 'memo', 'order');
         CREATE TABLE visit (day int, note text DEFAULT 'none') PARTITION BY LIST (day);
         CREATE TABLE visit_1 PARTITION OF visit FOR VALUES IN (1);
         CREATE INDEX by_note ON visit (note);
         SELECT bsse_encrypt_column('visit', 'note');
         INSERT INTO visit VALUES (1, 'zugzwangnote')",
    );
}

fn assert_works(database: &Database) {
    let mut sql = database.connect();
    sql.login("acme");
    sql.run("SET enable_seqscan = off");
    assert_eq!(
        sql.rows("SELECT source, column_name, bits, reveal FROM bsse.protected_columns ORDER BY 2, source::text"),
        [
            "keeper|email|256|nothing",
            "keeper|memo|0|order",
            "visit|note|16|nothing",
            "visit_1|note|16|nothing",
            "keeper|tag|64|nothing"
        ]
    );
    sql.run("BEGIN; INSERT INTO keeper VALUES (31, 'zugzwang1'), (32, 'zugzwang2'); INSERT INTO visit VALUES (1)");
    let lookup = "SELECT id FROM keeper WHERE tag = 'zugzwang1' ORDER BY id + 0";
    assert_eq!(sql.rows(lookup), ["1", "11", "21", "31"]);
    assert_eq!(candidates(&mut sql, lookup), 4);
    assert_eq!(sql.search("tag:zugzwang1"), [1, 11, 21, 31]);
    assert_eq!(sql.number("SELECT count(*) FROM visit WHERE note IN ('none', 'zugzwangnote')"), 2);
    let insert = "INSERT INTO keeper (id, email) VALUES (33, 'ZUGZWANG1@example.com')";
    sql.fails(insert, "23505");
    sql.run("ROLLBACK");
    sql.login("zenith");
    assert_eq!(sql.rows(lookup), ["100"]);
    sql.fails(insert, "55000");
}

#[test]
fn dumps_restores_and_maintenance_need_no_keys() {
    let cluster = Options::for_tests().set("autovacuum_naptime", "1s").start();
    let database = cluster.database();
    populate(&database);
    cluster.stop_worker();

    let mut sql = database.connect();
    sql.run(
        "SELECT pg_stat_reset();
         ALTER TABLE keeper SET (autovacuum_vacuum_threshold = 0, autovacuum_analyze_threshold = 0);
         UPDATE keeper SET id = id",
    );
    drop(sql);
    let mut sql = database.connect();
    eventually("autovacuum has been", || {
        let counts = "SELECT least(autovacuum_count, autoanalyze_count) FROM pg_stat_user_tables";
        sql.number(&format!("{counts} WHERE relname = 'keeper'")) > 0
    });
    for statement in
        ["REINDEX TABLE keeper", "REINDEX TABLE visit", "VACUUM FULL ANALYZE keeper, visit"]
    {
        sql.run(statement);
    }
    assert_eq!(
        sql.rows("SELECT DISTINCT attname FROM pg_stats WHERE schemaname = 'public' ORDER BY 1"),
        ["day", "id"]
    );

    let (script, archive) = (cluster.dir().join("dump.sql"), cluster.dir().join("dump.custom"));
    database.dump(&script, &[]);
    database.dump(&archive, &["-Fc", "-Z0"]);
    let (first, second) = (cluster.empty_database(), cluster.empty_database());
    succeed(first.command("psql").args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f"]).arg(&script));
    succeed(second.restore(&archive).arg("-j2"));
    // Over what is there, which drops each part before the table.
    succeed(second.restore(&archive).args(["--clean", "--if-exists"]));

    cluster.up();
    for database in [&database, &first, &second] {
        assert_works(database);
    }
    assert_no_leak(&cluster);
}

#[test]
fn duplicates_and_refusals_leave_no_plaintext() {
    let cluster = Cluster::start();
    let database = cluster.database();
    let mut sql = database.connect();
    sql.create_keyring("acme");
    let token = sql.login("acme");
    sql.run(
        "CREATE TABLE member (id int, email bsse_text);
         INSERT INTO member SELECT n, 'zugzwang' || n % 500 FROM generate_series(1, 1000) n;
         CREATE FUNCTION peek(bsse_text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1::text; END'",
    );
    for statement in [
        "ALTER TABLE member ALTER email TYPE varchar(100)",
        "ALTER TABLE member ALTER email TYPE text USING email::text",
        "ALTER TABLE member ADD shown text GENERATED ALWAYS AS (peek(email)) STORED",
        "CREATE INDEX ON member (peek(email))",
        "ALTER TABLE member ADD EXCLUDE (peek(email) WITH =)",
        "ALTER TABLE member ADD CHECK (email <> 'zugzwangcheck')",
    ] {
        assert!(sql.fails(statement, "0A000").hint().is_some());
    }

    let create = "SELECT bsse_create_blind_index('member', 'email', is_unique => true)";
    sql.fails(create, "23505");
    sql.run(&format!("DELETE FROM member WHERE id > 500; {create}"));
    let error = sql.fails("INSERT INTO member VALUES (0, 'zugzwang7')", "23505");
    assert_eq!(error.detail(), Some("Key (email)=(zugzwang7) already exists."));

    // A connection that has the token from its start, and whose statement holds no value.
    let mut psql = database.command("psql");
    psql.env("PGOPTIONS", format!("-c bsse.session={token}"));
    let output = psql.args(["-Xc", "INSERT INTO member TABLE member"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains(MARK));

    assert!(cluster.log().contains("duplicate key value"));
    assert_no_leak(&cluster);
}

#[test]
fn racing_writers_store_each_unique_value_once() {
    let database = database();
    let mut sql = database.logged_in("acme");
    let token = sql.value("SHOW bsse.session");
    sql.run(
        "CREATE TABLE tally (name bsse_text, n int);
         SELECT bsse_create_blind_index('tally', 'name', is_unique => true)",
    );
    thread::scope(|scope| {
        for writer in 0..3 {
            let mut sql = database.join(&token);
            // Each also changes the keyring's record, which must lose none of the changes.
            scope.spawn(move || {
                sql.run(&format!("CREATE TABLE own_{writer} (name bsse_text)"));
                sql.run(&format!("SELECT bsse_allow('own_{writer}', 'name', 'order')"));
                for name in 0..40 {
                    sql.run(&format!(
                        "INSERT INTO tally VALUES ('{name}', 1) ON CONFLICT (name) DO UPDATE SET n = tally.n + 1"
                    ));
                }
            });
        }
    });
    assert_eq!(sql.value("SELECT count(*), min(n), max(n) FROM tally"), "40|3|3");
    let recorded = "SELECT count(*) FROM bsse.protected_columns c, bsse.keyrings k
                    WHERE position(decode(c.id, 'hex') IN record) > 0";
    assert_eq!(sql.number(recorded), 4);
}

#[test]
fn an_index_covers_rows_that_its_transaction_cannot_see() {
    let database = database();
    let mut builder = database.logged_in("acme");
    let mut writer = database.join(&builder.value("SHOW bsse.session"));
    builder.run("CREATE TABLE member (email bsse_text)");
    builder.run("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE member");
    writer.run("INSERT INTO member VALUES ('kim')");
    // The writer's next snapshot is older than the index, too.
    writer.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'warm'::bsse_text");
    builder.run("SELECT bsse_create_blind_index('member', 'email', is_unique => true); COMMIT");
    assert_eq!(writer.rows("SELECT email FROM member WHERE email = 'kim'"), ["kim"]);
    writer.fails("INSERT INTO member VALUES ('kim')", "23505");
}

#[test]
fn the_manuals_migration_runs_and_reverses() {
    let page = Page::open("migrating.md");
    let cluster = Cluster::start();
    let database = cluster.database();
    let run = |name| page.run(&database, name);
    let schema = || database.psql("\\d customer\n\\d+ mailing_list").stdout;
    let indexes = "SELECT indexdef FROM pg_indexes WHERE tablename = 'customer' UNION ALL
                   SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint
                   WHERE conrelid = 'customer'::regclass ORDER BY 1";
    let all = "SELECT * FROM customer ORDER BY id";
    let holds_plaintext = |sql: &mut Session| {
        sql.run("CHECKPOINT");
        !scan::find(&cluster.data_dir().join("base"), &[MARK]).is_empty()
    };

    run("before");
    let mut sql = database.logged_in("acme");
    sql.run(
        "INSERT INTO customer SELECT n, 'zugzwang' || n, 'zugzwangtown' || n % 3, date '1990-01-01' + n
         FROM generate_series(1, 50) n;
         ANALYZE customer",
    );
    let before = (schema(), sql.rows(indexes), sql.rows(all));
    assert!(holds_plaintext(&mut sql));

    run("up");
    sql.run("VACUUM FULL pg_statistic");
    assert!(!holds_plaintext(&mut sql));
    assert_eq!(sql.rows(all), before.2);
    assert_eq!(sql.rows("SELECT id FROM mailing_list WHERE email = 'zugzwang7'"), ["7"]);
    sql.fails("INSERT INTO customer VALUES (51, 'zugzwang7')", "23505");

    run("down");
    let mut sql = database.connect();
    assert_eq!((schema(), sql.rows(indexes), sql.rows(all)), before);
}
