//! Sessions, transactions and plans that were there before an epoch began, or outlive it.

use bsse_client::{Amendment, Credentials, Intent, Kind, Secret, Trust};
use bsse_tests::{Database, MEMBER, PASSWORD};
use bsse_wire::grant::Granted;
use bsse_wire::value::from_text;

use super::{MAIL, USAGE, add, assert_right, epoch_of, epochs, stored};

const ROTATE: &str = "SELECT bsse_rotate_keys()";

fn connections_follow(database: &Database, through: &Database) {
    let mut admin = through.logged_in("acme");
    admin.run(MAIL);
    add(&mut admin, 1..=20);
    let mut sql = through.connect();
    let ticket = sql.login("acme");
    sql.run("CREATE TABLE log (id serial, note bsse_text); PREPARE note AS INSERT INTO log (note) VALUES ('kept')");
    let prepared = sql.prepare("INSERT INTO log (note) VALUES ('kept')").unwrap();
    let logs_under_newest = |sql: &mut bsse_tests::Session| {
        sql.run("DELETE FROM log");
        sql.run("EXECUTE note");
        sql.execute(&prepared, &[]).unwrap();
        assert_eq!(sql.rows("SELECT is_newest, stored_values FROM bsse_epochs('log')"), ["t|2"]);
        assert_eq!(sql.rows("SELECT note FROM log"), ["kept", "kept"]);
    };
    logs_under_newest(&mut sql);
    admin.run(ROTATE);
    logs_under_newest(&mut sql);

    sql.run("BEGIN; SAVEPOINT before");
    for undo in ["ROLLBACK TO before", "ROLLBACK"] {
        sql.run(ROTATE);
        logs_under_newest(&mut sql);
        sql.run(undo);
        assert_eq!(sql.search("word1"), [1, 8, 15]);
        logs_under_newest(&mut sql);
    }

    // An open transaction meets rows and index records of later epochs, while another connection
    // has its session open more versions of the keyring than that keeps.
    let mut sibling = through.connect();
    sibling.run(&format!("SET bsse.session = '{ticket}'"));
    sql.run("BEGIN");
    assert_right(&mut sql, 20);
    for id in 21..=26 {
        admin.run(ROTATE);
        add(&mut sibling, id..=id);
    }
    assert_right(&mut sql, 26);
    add(&mut sql, 27..=27);
    sql.run("COMMIT");
    assert_eq!(epochs(&stored(database, "SELECT email, body FROM mail WHERE id >= 26")).len(), 1);
    assert_eq!(sql.rows(USAGE).pop().unwrap(), "t|6");

    // Parallel workers get constants of an epoch that is newer than the transaction's snapshot.
    sql.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM mail");
    admin.run(ROTATE);
    sql.run(&format!("SET LOCAL {} = on", database.cluster().parallel_setting()));
    assert_eq!(sql.rows("SELECT id FROM mail WHERE body = 'note word6' AND id < 10"), ["6"]);
    sql.run("COMMIT");
}

#[test]
fn direct_connections_and_their_plans_follow_the_epoch() {
    let database = bsse_tests::database();
    connections_follow(&database, &database);
}

#[test]
fn sealed_connections_and_their_plans_follow_the_epoch() {
    let database = bsse_tests::database();
    connections_follow(&database, &database.sealed());
}

#[test]
fn a_variable_cannot_carry_a_rolled_back_epoch_into_a_table() {
    let mut sql = bsse_tests::database().logged_in("acme");
    sql.run("CREATE TABLE log (notes bsse_text[])");
    let seal = "PERFORM bsse_rotate_keys(); note := 'lost'";
    let undoings = [
        format!("BEGIN {seal}; RAISE 'undo'; EXCEPTION WHEN raise_exception THEN END"),
        format!("{seal}; ROLLBACK; COMMIT"),
    ];
    for undone in undoings {
        let block = |stored: &str| {
            format!(
                "DO $$DECLARE note bsse_text; BEGIN {undone}; INSERT INTO log VALUES (ARRAY[{stored}]); END$$"
            )
        };
        sql.fails(&block("note"), "55000");
        sql.run(&block("'kept'::bsse_text"));
    }
    assert_eq!(sql.rows("SELECT notes FROM log"), ["{kept}", "{kept}"]);
}

#[test]
fn a_library_session_moves_to_an_epoch_once_that_is_committed() {
    let database = bsse_tests::database();
    let mut admin = database.logged_in("acme");
    admin.run("CREATE TABLE log (note bsse_text); INSERT INTO log VALUES ('first')");
    let mut sql = database.connect();
    let trust = Trust::open(database.cluster().variable("BSSE_TRUST"), database.name());
    let password = Secret::new(PASSWORD);
    let ana = Credentials { keyring: "acme".into(), member: MEMBER.into(), password };
    let session = bsse_client::Session::login(&mut *sql, &trust, &ana).unwrap();
    session.join(&mut *sql, false).unwrap();
    let seal = || session.seal(Kind::Text, Intent::Store(None), b"later").unwrap();
    let (early, first) = (seal(), epoch_of(seal().bytes()));
    let print = "SELECT format('%s', note) FROM log LIMIT 1";
    let read = |row: postgres::Row| {
        let printed: String = row.get(0);
        assert_eq!(&session.open(printed.as_bytes()).unwrap().bytes[..], b"first");
        printed
    };

    let mut transaction = sql.transaction().unwrap();
    session.amend(&mut transaction, Amendment::RotateKeys).unwrap();
    let doomed = read(transaction.query_one(print, &[]).unwrap());
    transaction.rollback().unwrap();
    assert_eq!(epoch_of(seal().bytes()), first);
    sql.fails(&format!("INSERT INTO log VALUES ('{doomed}')"), "XX001");

    // What the client sealed before it knew is stored under the new epoch, and even an old value is
    // printed under that, where a member who was revoked meanwhile cannot follow.
    admin.run(ROTATE);
    sql.run(&format!("INSERT INTO log VALUES ('{}')", early.text()));
    let second = epoch_of(&stored(&database, "SELECT note FROM log")[1]);
    assert_ne!(second, first);
    let stale = read(sql.query_one(print, &[]).unwrap());
    assert_eq!(epoch_of(&Granted::parse(stale.as_bytes()).unwrap().value), second);
    assert_eq!(epoch_of(seal().bytes()), second);

    admin.run(ROTATE);
    session.catch_up(&mut *sql).unwrap();
    let third = epoch_of(seal().bytes());
    assert!(third != second && third != first);
    session.open(stale.as_bytes()).unwrap();
    assert_eq!(epoch_of(seal().bytes()), third);

    // After a change of its own, it needs nothing that the server could withhold.
    session.amend(&mut *sql, Amendment::RotateKeys).unwrap();
    assert!(![first, second, third].contains(&epoch_of(seal().bytes())));
}

#[test]
fn a_proxy_that_only_writes_moves_to_the_new_epoch() {
    let database = bsse_tests::database();
    let mut admin = database.logged_in("acme");
    admin.run("CREATE TABLE log (note bsse_text)");
    let mut sql = database.sealed().connect();
    sql.login("acme");
    let pid = sql.number("SELECT pg_backend_pid()");
    let mut sent_under = |admin: &mut bsse_tests::Session| {
        sql.run("INSERT INTO log VALUES ('written')");
        let sent = admin.value(&format!("SELECT query FROM pg_stat_activity WHERE pid = {pid}"));
        epoch_of(&from_text(sent.split('\'').nth(1).unwrap().as_bytes()).unwrap())
    };
    let first = sent_under(&mut admin);
    admin.run(ROTATE);
    sent_under(&mut admin);
    let second = sent_under(&mut admin);
    assert_ne!(first, second);
    let stored = stored(&database, "SELECT note FROM log");
    assert_eq!(Vec::from_iter(stored.iter().map(|v| epoch_of(v))), [first, second, second]);
}
