//! The keys that a direct backend borrows: what they spare it, and what they must not let it do.

use bsse_tests::{Session, database};

const NOTES: &str = "
    CREATE TABLE note (id int, tag bsse_text, size bsse_int4);
    SELECT bsse_create_blind_index('note', 'tag');
    INSERT INTO note SELECT n, 'the same start ' || n % 7, n FROM generate_series(1, 500) n";

fn round_trips(sql: &mut Session, statement: &str) -> i64 {
    let before = sql.number("SELECT bsse.round_trips()");
    sql.run(statement);
    sql.number("SELECT bsse.round_trips()") - before
}

#[test]
fn a_scan_costs_a_round_trip_for_each_key_and_not_for_each_value() {
    let mut sql = database().logged_in("acme");
    sql.run(NOTES);
    sql.login("acme");
    // The tags are under their column's key, the sizes under a login's. The session is confirmed
    // once, and again if PostgreSQL resets its caches.
    let scan = "SELECT * FROM note WHERE size > 9 ORDER BY tag, size";
    assert!((3..20).contains(&round_trips(&mut sql, scan)));
}

#[test]
fn the_key_of_a_sealed_client_is_never_lent() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run("CREATE TABLE note (size bsse_int4)");
    let mut sealed = database.sealed().connect();
    sealed.login("acme");
    sealed.run(&format!("INSERT INTO note VALUES {}", ["(7)"; 50].join(",")));
    assert_eq!(sql.rows("TABLE note"), ["7"; 50]);
    assert!(round_trips(&mut sql, "TABLE note") > 50);
}

#[test]
fn borrowed_keys_serve_no_other_session_and_none_that_has_ended() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(NOTES);
    sql.run("TABLE note");
    let token = sql.value("SHOW bsse.session");

    sql.create_keyring("other");
    sql.login("other");
    sql.fails("TABLE note", "42501");
    assert_eq!(sql.number("SELECT count(*) FROM note WHERE size > 0"), 0);

    sql.run(&format!("SET bsse.session = '{token}'"));
    assert_eq!(sql.number("SELECT count(*) FROM note WHERE size > 0"), 500);
    database.join(&token).run("SELECT bsse_logout()");
    for statement in ["TABLE note", "SELECT id FROM note ORDER BY size"] {
        sql.fails(statement, "28000");
    }
}
