//! What the server keeps of values: in tables, catalogs, statistics, temporary files and its log.

use bsse_tests::literals::invalid;
use bsse_tests::{Cluster, database, literal, scan, succeed};
use bsse_value::Kind;

use super::{JOIN_PLANS, PARALLEL, explain, use_plan};

#[test]
fn a_value_stays_readable_wherever_sql_puts_it() {
    let database = database();
    database.logged_in("acme").run(
        "CREATE TABLE t (id int, tag bsse_text DEFAULT 'ibis', sizes bsse_int4[]);
         INSERT INTO t (id, sizes) VALUES (1, '{3,NULL,1}'), (2, ARRAY[2, 5]);
         CREATE VIEW birds AS SELECT id, 'wader'::bsse_text AS class FROM t WHERE tag = 'ibis';
         CREATE TABLE copied AS SELECT max(tag) AS tag, array_agg(tag) AS tags, sum(sizes[1]) FROM t",
    );
    let mut sql = database.connect();
    sql.run("INSERT INTO t (id) VALUES (3)");
    sql.login("acme");
    assert_eq!(
        sql.rows("TABLE t ORDER BY sizes"),
        ["2|ibis|{2,5}", "1|ibis|{3,NULL,1}", "3|ibis|NULL"]
    );
    assert_eq!(sql.rows("TABLE birds ORDER BY id"), ["1|wader", "2|wader", "3|wader"]);
    assert_eq!(sql.value("TABLE copied"), "ibis|{ibis,ibis}|5");
    assert_eq!(sql.value("SELECT id FROM t WHERE 5 = ANY (sizes)"), "2");
    assert_eq!(sql.value("SELECT id, sizes::int4[] FROM t WHERE sizes @> '{1}'"), "1|{3,NULL,1}");
}

#[test]
fn views_and_triggers_that_compare_restore_without_keys() {
    let database = database();
    database.logged_in("acme").run(
        "CREATE TABLE t (id int, tag bsse_text DEFAULT 'ibis', size bsse_int4);
         INSERT INTO t VALUES (1, DEFAULT, 3), (2, 'vole', 4), (3, NULL, 5);
         CREATE VIEW v AS SELECT a.id, nullif(tag, 'vole'), sum(b.size) FROM t a LEFT JOIN t b USING (tag)
             WHERE tag IS DISTINCT FROM 'elk' AND (a.size, a.id) < (5, 0) GROUP BY 1, 2;
         CREATE FUNCTION grow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.size := 9; RETURN NEW; END';
         CREATE TRIGGER renamed BEFORE UPDATE ON t FOR EACH ROW
             WHEN (OLD.tag IS DISTINCT FROM NEW.tag) EXECUTE FUNCTION grow()",
    );
    let (file, copy) =
        (tempfile::NamedTempFile::new().unwrap(), database.cluster().empty_database());
    database.dump(file.path(), &["-Fc"]);
    succeed(&mut copy.restore(file.path()));

    let mut sql = copy.connect();
    sql.login("acme");
    sql.run("UPDATE t SET tag = 'vole' WHERE id < 3");
    assert_eq!(sql.rows("SELECT size FROM t ORDER BY id"), ["9", "4", "5"]);
    assert_eq!(sql.rows("TABLE v"), ["2|NULL|13"]);

    sql.run("DROP EXTENSION bsse CASCADE");
    assert_eq!(sql.number("SELECT count(*) FROM pg_operator WHERE oid >= 16384"), 0);
}

#[test]
fn analyze_keeps_nothing_and_needs_no_keys() {
    let database = database();
    let mut sql = database.logged_in("acme");
    let columns =
        Kind::ENCRYPTED.map(|kind| format!("{kind}_1 bsse_{kind}, {kind}_n bsse_{kind}[]"));
    sql.run(&format!(
        "CREATE DOMAIN secret AS bsse_text; CREATE TYPE wrapped AS (v bsse_text);
         CREATE TABLE t (id int, s secret, ss secret[], w wrapped, {});
         INSERT INTO t (id, s, ss, w, text_1, text_n, int4_1, int4_n)
         SELECT n, 'ibis', '{{ibis}}', '(ibis)', 'ibis', '{{ibis}}', n, ARRAY[n] FROM generate_series(1, 20) n",
        columns.join(", ")
    ));
    let mut logged_out = database.connect();
    for sql in [&mut sql, &mut logged_out] {
        sql.run("VACUUM (FULL, ANALYZE) t");
        assert_eq!(
            sql.rows("SELECT staattnum FROM pg_statistic WHERE starelid = 't'::regclass"),
            ["1"]
        );
    }
    // Nor does planning, even against a plain column that has statistics.
    let query = "SELECT 1 FROM t a JOIN t b ON a.int4_1 = b.id
                 WHERE a.int4_1 < 5 AND a.text_1 <> 'x'::text AND a.text_1 LIKE 'x%'::text AND b.int4_1 = 1";
    assert!(explain(&mut logged_out, query).contains("Seq Scan"));
}

#[test]
fn no_value_reaches_a_file_or_an_error_message() {
    let cluster = Cluster::start();
    let mut sql = cluster.database().logged_in("acme");
    for kind in Kind::ENCRYPTED {
        let marked = ["9marmoset", "\\xmarmoset"].into_iter().filter(|_| !invalid(kind).is_empty());
        for text in invalid(kind).into_iter().chain(marked).map(literal) {
            // The plain type quotes what it refuses, and that would be logged.
            let expected = unlogged_sqlstate(&mut sql, &format!("SELECT {text}::{kind}"));
            let Some(expected) = expected else { continue };
            let error = sql.fails(&format!("SELECT {text}::bsse_{kind}"), &expected);
            assert_eq!(error.message(), format!("invalid value for type bsse_{kind}"));
            assert_eq!((error.detail(), error.where_()), (None, None));
        }
    }
    let error = sql.fails("SELECT 7070707e400::bsse_float8", "22003");
    assert!(!error.message().contains("7070707"));

    sql.run(
        "SET work_mem = '64kB'; CREATE TABLE t (id int, tag bsse_text);
         INSERT INTO t SELECT n, 'marmoset ' || n FROM generate_series(1, 3000) n RETURNING tag",
    );
    for (plan, _) in &JOIN_PLANS[..2] {
        use_plan(&mut sql, plan);
        sql.run("BEGIN; DECLARE c CURSOR FOR SELECT a.tag FROM t a JOIN t b USING (tag); FETCH c");
        assert!(sql.number("SELECT count(*) FROM pg_ls_tmpdir() WHERE size > 0") > 0, "it spills");
        assert_eq!(scan::find(&cluster.data_dir().join("base/pgsql_tmp"), &["marmoset"]), [""; 0]);
        assert_eq!(sql.rows("FETCH ALL c; COMMIT").len(), 2999);
    }
    sql.run("ANALYZE t; CHECKPOINT");
    let file = sql.value("SELECT pg_relation_filepath('t')");
    assert_eq!(scan::find(&cluster.data_dir().join(file), &["marmoset"]), [""; 0]);
    assert!(cluster.log().contains("invalid value for type bsse_int4"));
    assert!(!cluster.log().contains("marmoset") && !cluster.log().contains("7070707"));
}

/// The SQLSTATE that `statement` raises, caught so that the server does not log it.
fn unlogged_sqlstate(sql: &mut bsse_tests::Session, statement: &str) -> Option<String> {
    sql.run(
        "CREATE OR REPLACE FUNCTION attempt(statement text) RETURNS text LANGUAGE plpgsql AS $$
         BEGIN EXECUTE statement; RETURN NULL; EXCEPTION WHEN OTHERS THEN RETURN SQLSTATE; END $$",
    );
    sql.table(&format!("SELECT attempt({})", literal(statement))).remove(0).remove(0)
}

#[test]
fn values_too_large_to_keep_are_compared_by_the_worker() {
    let database = database();
    database
        .logged_in("other")
        .run("CREATE TABLE t AS SELECT 9 AS id, repeat('b', 70000)::bsse_text AS v");
    let mut sql = database.logged_in("acme");
    sql.run(
        "SET work_mem = '64kB';
         INSERT INTO t SELECT n, repeat(v, 70000) FROM unnest('{c,a,b,a}'::text[]) WITH ORDINALITY u(v, n)",
    );
    assert_eq!(sql.rows("SELECT id FROM t ORDER BY v, id").join(" "), "2 4 3 1 9");
    for (condition, expected) in [
        ("v = (SELECT v FROM t WHERE id = 2)", "2 4"),
        ("v <> 'a'", "1 2 3 4"),
        ("v > 'b'", "1 3"),
        ("v <= 'b'", "2 4"),
        ("v LIKE 'b%'", "3"),
        ("v LIKE 'B%'", ""),
        ("v NOT ILIKE 'B%'", "1 2 4"),
        ("v = repeat('c', 70000)", "1"),
    ] {
        let found = sql.rows(&format!("SELECT id FROM t WHERE {condition} ORDER BY id"));
        assert_eq!(found.join(" "), expected, "{condition}");
    }
}

#[test]
fn aggregates_span_batches_and_parallel_processes() {
    let mut sql = database().logged_in("acme");
    sql.run(
        "CREATE TABLE p AS SELECT n % 3 AS g, nullif(n * 37 % 1009 - 400, 5) AS i FROM generate_series(1, 1500) n;
         ALTER TABLE p ADD d numeric, ADD f float8; UPDATE p SET d = i / 7.0, f = i / 4.0;
         CREATE TABLE t AS SELECT g, i::bsse_int4, d::bsse_numeric, f::bsse_float8 FROM p",
    );
    let list = "min(i), max(d), sum(i), avg(i), avg(d), sum(f)";
    for plan in ["", PARALLEL] {
        use_plan(&mut sql, plan);
        for rest in ["", "GROUP BY g ORDER BY g"] {
            let [encrypted, plain] =
                ["t", "p"].map(|table| format!("SELECT {list} FROM {table} {rest}"));
            assert_eq!(explain(&mut sql, &encrypted).contains("Partial"), plan == PARALLEL);
            assert_eq!(sql.rows(&encrypted), sql.rows(&plain));
        }
    }

    // The types that have no plain min and max have encrypted ones.
    for (kind, low, high) in [
        ("bool", "f", "t"),
        ("bytea", r"\x00ff", r"\x01"),
        ("jsonb", "2", "10"),
        ("uuid", "7fffffff-0000-4000-8000-00000000000a", "80000000-0000-4000-8000-00000000000a"),
    ] {
        let values = format!("(VALUES ('{high}'::bsse_{kind}), ('{low}')) v (v)");
        assert_eq!(
            sql.value(&format!("SELECT min(v), max(v) FROM {values}")),
            format!("{low}|{high}")
        );
    }
}
