//! Checkpoints and verification of tables.

mod clients;
mod damage;

use bsse_tests::{Database, Session, database, manual::Page};

const MAIL: &str = "
    CREATE TABLE mail (id int PRIMARY KEY, body bsse_text);
    SELECT bsse_create_search_index('mail', '{body}');
    INSERT INTO mail VALUES (1, 'gas prices'), (2, 'gas leak'), (3, NULL)";

/// With no background merges, so that a test knows what is pending.
fn with_mail(database: &Database) -> Session {
    let mut sql = database.connect();
    sql.run(&format!("ALTER DATABASE {} SET bsse.merge_after = 0", database.name()));
    let mut sql = database.logged_in("acme");
    sql.run(MAIL);
    sql
}

fn count_under(checkpoint: &str) -> String {
    format!("SELECT bsse_count('gas', 'mail', checkpoint => '{checkpoint}')")
}

#[test]
fn the_manual_s_statements_run() {
    let (database, page) = (database(), Page::open("verifying.md"));
    let token = with_mail(&database).value("SHOW bsse.session");
    let mut psql = page.command(&database, "direct");
    let output = bsse_tests::succeed(psql.env("PGOPTIONS", format!("-c bsse.session={token}")));
    assert_eq!(output, "1\n2\n3|2|1|16|0\n");
}

#[test]
fn a_checkpoint_outlasts_all_that_descends_from_it_and_nothing_else() {
    let database = database();
    let mut sql = with_mail(&database);
    let first = sql.value("SELECT bsse_checkpoint('mail')");
    assert_eq!(sql.value("SELECT bsse_checkpoint('mail')"), first);
    for id in 10..20 {
        sql.run(&format!("INSERT INTO mail VALUES ({id}, 'tea'); SELECT bsse_merge('mail')"));
    }
    sql.run("SELECT bsse_rotate_keys()");
    sql.run("UPDATE mail SET body = 'gas bill' WHERE id = 2; SELECT bsse_merge('mail')");
    sql.run("ALTER TABLE mail RENAME body TO words; ALTER TABLE mail RENAME TO post");
    assert_eq!(sql.value(&format!("SELECT row_count FROM bsse_verify('post', '{first}')")), "13");
    sql.run("ALTER TABLE post RENAME TO mail");
    assert_eq!(sql.value(&count_under(&first)), "2");

    sql.run("BEGIN; INSERT INTO mail VALUES (4, 'gas')");
    let rolled_back = sql.value("SELECT bsse_checkpoint('mail')");
    sql.run("ROLLBACK; INSERT INTO mail VALUES (5, 'tea'); SELECT bsse_merge('mail')");
    sql.run(&MAIL.replace("mail", "twin"));
    let twins = sql.value("SELECT bsse_checkpoint('twin')");
    sql.fails(&count_under(&rolled_back), "XX001");
    sql.fails(&count_under(&twins), "XX001");
    sql.fails(&count_under(&first[1..]), "22P02");

    for new_history in [
        "TRUNCATE mail",
        "SELECT bsse_reindex('mail')",
        "SELECT bsse_drop_search_index('mail')",
        "SELECT bsse_drop_search_index('mail'), bsse_create_search_index('mail', '{words}')",
    ] {
        sql.run(&format!("BEGIN; {new_history}; SELECT bsse_verify('mail')"));
        let error = sql.fails(&format!("SELECT bsse_verify('mail', '{first}')"), "XX001");
        assert!(error.hint().unwrap().contains("--forget-checkpoint"), "{new_history}");
        sql.run("ROLLBACK");
    }
    sql.run("TRUNCATE mail");
    let empty = sql.value("SELECT bsse_checkpoint('mail')");
    assert_eq!(sql.value(&count_under(&empty)), "0");
}

#[test]
fn a_write_that_outlasts_merges_counts_once() {
    let database = database();
    let mut sql = with_mail(&database);
    let token = sql.value("SHOW bsse.session");
    let [mut slow, mut old, mut prepared] = [(); 3].map(|()| database.join(&token));
    slow.run("BEGIN; INSERT INTO mail VALUES (4, 'gas')");
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    prepared.run("BEGIN; INSERT INTO mail VALUES (5, 'gas'); PREPARE TRANSACTION 'straggler'");
    let mut ids = 10..;
    let mut merge_thrice = |sql: &mut Session| {
        for id in ids.by_ref().take(3) {
            sql.run(&format!("INSERT INTO mail VALUES ({id}, 'tea')"));
            sql.run("SELECT bsse_checkpoint('mail')");
        }
        sql.value("SELECT bsse_checkpoint('mail')")
    };
    let checkpoint = merge_thrice(&mut sql);
    old.run("INSERT INTO mail VALUES (6, 'gas')");
    assert_eq!(old.search("gas"), [1, 2, 6]);
    old.run("SAVEPOINT before");
    old.fails(&count_under(&checkpoint), "40001");
    old.run("ROLLBACK TO before");
    merge_thrice(&mut sql);

    slow.run("COMMIT");
    old.run("COMMIT");
    prepared.run("COMMIT PREPARED 'straggler'");
    assert_eq!(sql.value(&count_under(&checkpoint)), "5");
    sql.run("CREATE TABLE copied AS TABLE bsse.search_1_pending");
    for _ in 0..2 {
        merge_thrice(&mut sql);
        assert_eq!(sql.value("SELECT pending FROM bsse_verify('mail')"), "0");
        for skipped in 0..3 {
            let replay = "BEGIN; INSERT INTO bsse.search_1_pending TABLE copied LIMIT 1 OFFSET";
            sql.fails(&format!("{replay} {skipped}; SELECT bsse_count('gas')"), "XX001");
            sql.run("ROLLBACK");
        }
    }
}

#[test]
fn any_key_partitions_and_privileges() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE log (day date, n int, line bsse_text, who bsse_text, PRIMARY KEY (day, n))
             PARTITION BY LIST (n);
         CREATE TABLE log_1 PARTITION OF log FOR VALUES IN (1);
         CREATE TABLE log_2 PARTITION OF log DEFAULT;
         SELECT bsse_create_search_index('log', '{line}', '{day}');
         INSERT INTO log SELECT '2001-02-03', n, repeat('long line ', 3000), 'kim'
         FROM generate_series(1, 50) n;
         SET DateStyle = 'German';
         CREATE TABLE person (name bsse_text);
         SELECT bsse_create_blind_index('person', 'name');
         INSERT INTO person VALUES ('kim'), (NULL);
         CREATE ROLE verify_auditor",
    );
    assert_eq!(sql.value("SELECT row_count, value_count FROM bsse_verify('log')"), "50|100");
    assert_eq!(sql.value("SELECT * FROM bsse_verify('person')"), "1|1|0|0|0");
    sql.fails("SELECT bsse_checkpoint('person')", "42704");
    sql.fails("SELECT bsse_verify('bsse_indexes')", "42809");

    let as_auditor = |call| format!("SET LOCAL ROLE verify_auditor; SELECT {call}('log')");
    sql.fails(&as_auditor("bsse_verify"), "42501");
    sql.run("GRANT SELECT ON log TO verify_auditor");
    sql.run(&as_auditor("bsse_verify"));
    sql.fails(&as_auditor("bsse_checkpoint"), "42501");
    sql.run("GRANT INSERT ON log TO verify_auditor; ALTER TABLE log ENABLE ROW LEVEL SECURITY");
    sql.run(&as_auditor("bsse_checkpoint"));
    sql.fails(&as_auditor("bsse_verify"), "42501");

    sql.run("DELETE FROM log WHERE n = 7; DELETE FROM bsse.search_1_pending");
    let error = sql.fails("SELECT bsse_verify('log')", "XX001");
    let named = r#"the table lacks a row that the index has, at key "2001-02-03,7""#;
    assert!(error.message().ends_with(named), "{error}");
}

#[test]
fn a_value_that_is_passed_off_as_a_reading_of_no_device_is_found() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(
        r"CREATE FUNCTION raw(bsse_text) RETURNS bytea LANGUAGE internal STRICT AS 'byteasend';
          CREATE FUNCTION cooked(bytea) RETURNS bsse_text LANGUAGE internal STRICT AS 'byteasend';
          CREATE TABLE person (name bsse_text);
          INSERT INTO person VALUES ('kim');
          SELECT bsse_verify('person');
          UPDATE person SET name = (
              SELECT cooked(head || substr(sha256(head), 1, 4) || substr(raw(name), 50))
              FROM set_byte(substr(raw(name), 1, 45), 3, 16) head)",
    );
    let error = sql.fails("SELECT bsse_verify('person')", "XX001");
    assert!(error.message().ends_with("names a key that the keyring does not have"), "{error}");
}
