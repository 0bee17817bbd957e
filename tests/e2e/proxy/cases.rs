//! The kinds of fault that users of encrypted columns have met elsewhere, each through the proxy
//! with the server watched.

use std::fs;
use std::io::{Read, Write};

use bsse_tests::postgres::types::{ToSql, Type};
use bsse_tests::proxy::{Proxy, Recorder};
use bsse_tests::{Session, scan, succeed};

use super::{KEEPER, SECRETS, Watched, talkative_cluster};

fn ids(sql: &mut Session, condition: &str) -> String {
    sql.rows(&format!("SELECT id FROM keeper WHERE {condition} ORDER BY id")).join(",")
}

fn bound_ids(sql: &mut Session, condition: &str, value: &(dyn ToSql + Sync)) -> Vec<i32> {
    let rows = sql.query(&format!("SELECT id FROM keeper WHERE {condition} ORDER BY id"), &[value]);
    rows.unwrap().iter().map(|row| row.get(0)).collect()
}

fn copy_out(sql: &mut Session, statement: &str) -> Vec<u8> {
    let mut data = Vec::new();
    sql.copy_out(statement).unwrap().read_to_end(&mut data).unwrap();
    data
}

#[test]
fn everything_from_create_extension_on_fits_in_one_message() {
    let watched = Watched::new();
    let database = watched.direct.cluster().empty_database().through(watched.sealed.port());
    let login = Session::login_sql("acme");
    let create = login.replace("bsse_login", "bsse_create_keyring");
    let unique = "SELECT bsse_create_blind_index('keeper', 'memo', is_unique => true)";
    let upsert = "INSERT INTO keeper VALUES (6, 'elk', 'amber lantern') ON CONFLICT (memo) DO UPDATE SET wing = 9 RETURNING tag";
    let script = format!("CREATE EXTENSION bsse; {create}; {login}; {KEEPER}; {unique}; {upsert}");
    assert_eq!(database.connect().rows(&script).last().unwrap(), "ibis");
    watched.assert_blind();
}

#[test]
fn only_an_assignment_rounds_a_value() {
    let watched = Watched::new();
    let sql = &mut watched.sealed.logged_in("acme");
    sql.run("CREATE TABLE t (n bsse_int4, day bsse_date); INSERT INTO t VALUES (1.5), (NULL)");
    assert_eq!(sql.rows("SELECT coalesce(n, 7.0) FROM t"), ["2", "7"]);
    for statement in [
        "SELECT coalesce(n, 1.5) FROM t",
        "SELECT CASE WHEN n IS NULL THEN 1.5 ELSE n END FROM t",
        "SELECT n FROM t UNION ALL SELECT 1.5",
        "SELECT coalesce(day, TIMESTAMP '2001-02-03 04:05') FROM t",
    ] {
        let error = sql.try_table(statement).unwrap_err();
        assert_eq!(error.code().unwrap().code(), "42804", "{statement}");
    }
    let bound = sql.prepare_typed("SELECT coalesce(n, $1) FROM t", &[Type::FLOAT8]).unwrap();
    assert_eq!(sql.query(&bound, &[&7f64]).unwrap()[1].get::<_, i32>(0), 7);
    assert!(sql.query(&bound, &[&1.5f64]).is_err());
}

#[test]
fn reads_give_what_plain_text_gives() {
    let watched = Watched::new();
    let sql = &mut watched.keeper();
    let aliases = "WITH w AS (SELECT k.* FROM keeper k WHERE id = 2) SELECT z.wing AS tag, z.tag AS wing FROM w z";
    assert_eq!(sql.rows(aliases), ["2|vole"]);
    sql.run("ALTER TABLE keeper ADD COLUMN size bsse_int8 DEFAULT 8675309421");
    assert_eq!(
        sql.rows("SELECT * FROM keeper WHERE id = 1"),
        ["1|ibis|amber lantern|1|8675309421"]
    );

    assert_eq!(bound_ids(sql, "tag = ANY($1)", &vec![Some("vole"), Some("a,b"), None]), [2]);
    assert_eq!(bound_ids(sql, "tag = ANY($1)", &Vec::<&str>::new()), [0; 0]);
    assert_eq!(ids(sql, "tag NOT IN ('ibis', NULL)"), "");
    assert_eq!(ids(sql, "tag <> ALL('{ibis}')"), "2,5");
    let many: String = (1..50).map(|n| format!(", 'marmoset {n}'")).collect();
    assert_eq!(ids(sql, &format!("tag IN ('vole'{many})")), "2");

    assert_eq!(ids(sql, "tag ILIKE 'IB%'"), "1,3");
    assert_eq!(ids(sql, "tag > 'j'"), "2");
    // Rounding the parameter would give wrong rows.
    let mut above = |size: f64| {
        sql.query_typed("SELECT id FROM keeper WHERE size > $1", &[(&size, Type::FLOAT8)])
    };
    assert_eq!(above(8675309420.0).unwrap().len(), 5);
    assert_eq!(above(8675309420.6).unwrap_err().code().unwrap().code(), "42804");
    assert!(sql.try_table("SELECT id FROM keeper WHERE lower(tag) = 'marmoset'").is_err());
    assert_eq!(sql.search("NOT amber"), [3, 4, 5]);
    assert_eq!(sql.search("kettle NOT slate"), [2]);
    assert_eq!(sql.search("NOT (lantern OR kettle)"), [4, 5]);

    sql.fails("SELECT tag FROM keeper ORDER BY tag", "42501");
    sql.run("SELECT bsse_allow('keeper', 'tag', 'order'); ANALYZE keeper");
    assert_eq!(sql.rows("SELECT tag FROM keeper GROUP BY tag").len(), 4);
    assert_eq!(sql.number("SELECT count(DISTINCT tag) FROM keeper"), 3);
    for off in [["hashjoin", "mergejoin"], ["hashjoin", "nestloop"], ["mergejoin", "nestloop"]] {
        sql.run(&format!(
            "BEGIN; SET LOCAL enable_{} = off; SET LOCAL enable_{} = off",
            off[0], off[1]
        ));
        assert_eq!(sql.number("SELECT count(*) FROM keeper a JOIN keeper b ON a.tag = b.tag"), 6);
        sql.run("COMMIT");
    }
    watched.assert_blind();
}

#[test]
fn writes_give_what_plain_text_gives() {
    let watched = Watched::new();
    let sql = &mut watched.keeper();
    let insert = "INSERT INTO keeper (id, tag) VALUES ($1, $2)";
    sql.execute(insert, &[&6, &None::<&str>]).unwrap();
    sql.execute(insert, &[&7, &""]).unwrap();
    assert_eq!([ids(sql, "tag IS NULL"), ids(sql, "tag = ''")], ["4,6", "5,7"]);
    assert_eq!(bound_ids(sql, "tag = $1", &None::<&str>), [0; 0]);
    let row = sql.query_one("SELECT tag FROM keeper WHERE tag = $1", &[&"vole"]).unwrap();
    assert_eq!(row.get::<_, &str>(0), "vole");

    let returning =
        "INSERT INTO keeper (id, tag) VALUES (8, 'marmoset') RETURNING 'done', tag AS t, id * 2";
    watched.sealed.connect().fails(returning, "28000");
    assert_eq!(sql.rows(returning), ["done|marmoset|16"]);

    sql.run(
        "INSERT INTO keeper VALUES (2, 'stoat', 'ochre whistle')
         ON CONFLICT (id) DO UPDATE SET tag = EXCLUDED.tag, memo = 'ochre capybara'",
    );
    assert_eq!(
        ["capybara", "whistle", "kettle"].map(|word| sql.search(word)),
        [vec![2], vec![], vec![3]]
    );

    sql.run(r"INSERT INTO keeper VALUES (9, U&'m\00FCsli', U&'m\00FCsli'), (10, U&'mu\0308sli', U&'mu\0308sli')");
    assert_eq!(sql.search("müsli"), [9, 10]);
    assert_eq!(
        sql.rows("SELECT id, tag FROM keeper WHERE tag = 'mu\u{308}sli'"),
        ["10|mu\u{308}sli"]
    );

    sql.run("BEGIN; SAVEPOINT a; INSERT INTO keeper (id, memo) VALUES (11, 'teal oar'); RELEASE a");
    sql.run("SAVEPOINT b; INSERT INTO keeper (id, memo) VALUES (12, 'teal net'); DELETE FROM keeper WHERE id = 1");
    sql.run("ROLLBACK TO b; COMMIT");
    assert_eq!([sql.search("teal"), sql.search("lantern")], [[11], [1]]);

    assert!(sql.try_table("ALTER TABLE keeper ALTER tag TYPE varchar(100)").is_err());
    assert_eq!(ids(sql, "tag = 'marmoset'"), "8");
    watched.assert_blind();
}

#[test]
fn prepared_statements_act_under_the_session_that_runs_them() {
    let watched = Watched::new();
    let sql = &mut watched.sealed.logged_in("a");
    sql.run("CREATE TABLE note (id int, body bsse_text)");
    sql.run("PREPARE put (int) AS INSERT INTO note VALUES ($1, 'marmoset')");
    sql.run("PREPARE tally AS SELECT count(*) FROM note WHERE body = 'marmoset'");
    let put = sql.prepare("INSERT INTO note VALUES ($1, 'marmoset')").unwrap();
    let tally = sql.prepare("SELECT count(*) FROM note WHERE body = 'marmoset'").unwrap();
    sql.create_keyring("b");
    sql.login("b");
    sql.run("EXECUTE put (1)");
    sql.execute(&put, &[&2]).unwrap();
    assert_eq!(sql.number("EXECUTE tally"), 2);
    assert_eq!(sql.query_one(&tally, &[]).unwrap().get::<_, i64>(0), 2);
    sql.login("a");
    assert_eq!(sql.query_one(&tally, &[]).unwrap().get::<_, i64>(0), 0);
    watched.assert_blind();
}

#[test]
fn copy_is_sealed_and_opened_in_every_format() {
    let watched = Watched::new();
    let sql = &mut watched.keeper();
    let mut writer = sql.copy_in("COPY keeper (id, tag, memo) FROM STDIN (FORMAT csv)").unwrap();
    for part in ["6,\"elk,", " red\",copper whistle\n7,,\n8,\"\",\"\"\n"] {
        writer.write_all(part.as_bytes()).and_then(|()| writer.flush()).unwrap();
    }
    assert_eq!(writer.finish().unwrap(), 3);
    assert_eq!((ids(sql, "tag = 'elk, red'"), sql.search("whistle")), ("6".into(), vec![6]));
    assert_eq!(
        sql.rows("SELECT tag, memo FROM keeper WHERE id > 6 ORDER BY id"),
        ["NULL|NULL", "|"]
    );

    // Stock PostgreSQL is the oracle for what comes out, and that is then what goes in.
    let mut plain = bsse_tests::plain_database().connect();
    let columns = |prefix| {
        format!("(id int, a {prefix}text, b {prefix}int8, c {prefix}text[], d {prefix}bytea)")
    };
    plain.run(&format!("CREATE TABLE zoo {}", columns("")));
    sql.run(&format!("CREATE TABLE zoo {}", columns("bsse_")));
    plain.run(
        r#"INSERT INTO zoo VALUES (1, E'mar\t"moset",\r\n\\.', 8675309421, '{capybara,"a b",NULL,""}', '\x00ff'),
                                  (2, '', NULL, '{}', ''), (3, '\N', -1, '{{a},{b}}', NULL), (4, 'nil|', 0, NULL, '|')"#,
    );
    for options in [
        "text",
        "csv",
        "binary",
        "text, DELIMITER '|', NULL 'nil'",
        "csv, HEADER, ESCAPE '\\', DELIMITER '-'",
    ] {
        let expected = copy_out(&mut plain, &format!("COPY zoo TO STDOUT (FORMAT {options})"));
        sql.run("TRUNCATE zoo");
        assert_eq!(sql.copy(&format!("COPY zoo FROM STDIN (FORMAT {options})"), &expected), 4);
        assert_eq!(sql.table("TABLE zoo"), plain.table("TABLE zoo"), "{options}");
        for source in ["zoo", "(SELECT * FROM zoo ORDER BY id)"] {
            assert_eq!(
                copy_out(sql, &format!("COPY {source} TO STDOUT (FORMAT {options})")),
                expected,
                "{options}"
            );
        }
    }

    for (data, code) in [("9\tmarmoset\n", "22P04"), ("9\ta\tcapybara\t{}\t\n", "22P02")] {
        let mut writer = sql.copy_in("COPY zoo FROM STDIN").unwrap();
        writer.write_all(data.repeat(20_000).as_bytes()).unwrap();
        assert_eq!(writer.finish().unwrap_err().code().unwrap().code(), code);
    }
    drop(sql.copy_in("COPY zoo FROM STDIN").unwrap());
    assert_eq!(sql.number("SELECT count(*) FROM zoo"), 4);
    sql.run("CREATE TABLE open (n int)");
    assert_eq!(sql.copy("COPY open FROM STDIN", b"1\n2\n"), 2);
    watched.assert_blind();
}

#[test]
fn logged_out_only_ciphertext_passes() {
    let watched = Watched::new();
    let sql = &mut watched.keeper();
    let out = &mut watched.sealed.connect();
    assert!(out.value("SELECT memo FROM keeper WHERE id = 1").starts_with("bsse:"));
    out.run("CREATE TABLE twin (LIKE keeper)");
    let data = copy_out(out, "COPY keeper TO STDOUT (FORMAT binary)");
    out.copy("COPY twin FROM STDIN (FORMAT binary)", &data);
    assert_eq!(
        sql.table("SELECT * FROM twin ORDER BY id"),
        sql.table("SELECT * FROM keeper ORDER BY id")
    );

    let mut writer = sql.copy_in("COPY twin FROM STDIN (FORMAT binary)").unwrap();
    writer.write_all(&data).unwrap();
    assert_eq!(writer.finish().unwrap_err().code().unwrap().code(), "22P02");
    let dump = succeed(&mut watched.direct.command("pg_dump"));
    assert!(dump.contains("bsse:") && !dump.contains("lantern"));
    watched.assert_blind();
}

#[test]
fn a_dump_and_a_restore_go_through_the_proxy_logged_out() {
    let watched = Watched::new();
    watched.keeper();
    let (twin, file) =
        (watched.direct.cluster().empty_database(), tempfile::NamedTempFile::new().unwrap());
    let twin = twin.through(watched.sealed.port());
    watched.sealed.dump(file.path(), &["-Fc"]);
    succeed(twin.restore(file.path()).arg("-j2"));
    let sql = &mut twin.connect();
    sql.login("acme");
    assert_eq!((ids(sql, "tag = 'ibis'"), sql.search("lantern")), ("1,3".into(), vec![1]));
    watched.assert_blind();
}

#[test]
fn a_restore_while_logged_in_fails_and_encrypts_nothing_twice() {
    let watched = Watched::new();
    let sql = &mut watched.keeper();
    let dumped = copy_out(&mut watched.sealed.connect(), "COPY keeper (id, tag) TO STDOUT");
    sql.run("CREATE TABLE twin (id int, tag bsse_text)");
    let mut writer = sql.copy_in("COPY twin FROM STDIN").unwrap();
    writer.write_all(&dumped).unwrap();
    assert_eq!(writer.finish().unwrap_err().code().unwrap().code(), "22P02");
    assert_eq!(sql.number("SELECT count(*) FROM twin"), 0);
    watched.assert_blind();
}

#[test]
fn a_lost_worker_key_is_named_and_never_replaced() {
    let cluster = talkative_cluster();
    let direct = cluster.database();
    let recorder = Recorder::start(&direct);
    let proxy = Proxy::start(&mut Proxy::command(&direct.through(recorder.port)));
    let sql = &mut direct.through(proxy.port).logged_in("acme");
    sql.run(KEEPER);

    let (key, away) = (cluster.worker_key(), cluster.dir().join("elsewhere"));
    fs::rename(&key, &away).unwrap();
    cluster.restart_worker();
    let error = sql.fails(&Session::login_sql("acme"), "F0000");
    assert!(error.message().contains("cannot read its key"), "{error}");
    assert!(!key.exists());

    fs::rename(&away, &key).unwrap();
    sql.login("acme");
    assert_eq!(sql.value("SELECT memo FROM keeper WHERE tag = 'vole'"), "amber kettle kettle");
    assert_eq!(recorder.find(&SECRETS), [""; 0]);
    assert_eq!(scan::find(&cluster.dir().join("postgres.log"), &SECRETS), [""; 0]);
}

#[test]
fn what_cannot_be_shown_safe_is_refused_and_aborts_the_transaction() {
    let watched = Watched::new();
    let sql = &mut watched.keeper();
    for statement in [
        "INSRT INTO keeper VALUES (6, 'marmoset')",
        "INSERT INTO keeper VALUES (6, 'marmoset'",
        "INSERT INTO keeper (id, tga) VALUES (6, 'marmoset')",
        "INSERT INTO keepr VALUES (6, 'marmoset')",
        "SELECT id FROM keeper WHERE tga = 'marmoset'",
        "DO $$ BEGIN INSERT INTO keeper VALUES (6, 'marmoset'); END $$",
        "INSERT INTO keeper VALUES (6, upper('marmoset'))",
        "UPDATE keeper SET tag = 'marmoset' || id",
        "SELECT id FROM keeper WHERE tag::text = 'marmoset'",
        "SELECT id FROM bsse_search('marmoset' || 's')",
        "SELECT length(bsse_login('acme', 'ana', 'marmoset'))",
        "SELECT bsse_lgoin('acme', 'ana', 'marmoset')",
        "INSERT INTO keeper VALUES (6, 'capybara'); SELECT 'marmoset' FORM keeper k",
    ] {
        for extended in [false, true] {
            sql.run("BEGIN; DELETE FROM keeper");
            let error = if extended {
                sql.execute(statement, &[]).err()
            } else {
                sql.try_table(statement).err()
            };
            let error = error.and_then(|error| error.as_db_error().cloned()).expect(statement);
            assert!(!format!("{error:?}").contains("marmoset"), "{error:?}");
            sql.fails("SELECT 1", "25P02");
            sql.run("COMMIT");
            assert_eq!(sql.number("SELECT count(*) FROM keeper"), 5, "{statement}");
            assert_eq!(watched.recorder.find(&["marmoset"]), [""; 0], "{statement}");
        }
    }
    watched.assert_blind();
}
