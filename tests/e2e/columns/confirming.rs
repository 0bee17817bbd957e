//! Input is sealed before the worker has confirmed the session, and never committed before it has.

use bsse_tests::database;

#[test]
fn an_ended_session_commits_nothing() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run("CREATE TABLE note (size bsse_int4)");
    sql.run("INSERT INTO note VALUES (1)");
    database.join(&sql.value("SHOW bsse.session")).run("SELECT bsse_logout()");

    sql.fails("INSERT INTO note VALUES (2)", "28000");
    sql.fails("DO $$ BEGIN INSERT INTO note VALUES (3); PERFORM bsse_logout(); END $$", "28000");
    sql.fails("DO $$ BEGIN INSERT INTO note VALUES (4); SET bsse.session = ''; END $$", "28000");
    sql.run("BEGIN");
    sql.fails("INSERT INTO note VALUES (5)", "28000");
    sql.run("ROLLBACK");

    sql.login("acme");
    sql.run("INSERT INTO note VALUES (6)");
    sql.run("DO $$ BEGIN INSERT INTO note VALUES (7); PERFORM bsse_logout(); END $$");
    sql.login("acme");
    assert_eq!(sql.rows("TABLE note"), ["1", "6", "7"]);
}

#[test]
fn a_handler_catches_an_ended_session_only_for_its_own_input() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run("CREATE TABLE note (size bsse_int4)");
    sql.run("INSERT INTO note VALUES (1)");
    database.join(&sql.value("SHOW bsse.session")).run("SELECT bsse_logout()");

    let handled = |statement: &str| {
        format!("BEGIN {statement}; EXCEPTION WHEN invalid_authorization_specification THEN END")
    };
    sql.run(&format!("DO $$ {} $$", handled("INSERT INTO note VALUES (2)")));
    let logout = handled("PERFORM bsse_logout()");
    sql.fails(&format!("DO $$ BEGIN INSERT INTO note VALUES (3); {logout}; END $$"), "28000");
    sql.login("acme");
    assert_eq!(sql.rows("TABLE note"), ["1"]);
}
