//! Wrong input and a missing worker get the documented error, and leave things as they were.

use std::{fs, thread};

use bsse_tests::postgres::NoTls;
use bsse_tests::{Cluster, Database, MEMBER, Options, PASSWORD, Session, database, eventually};

fn with_notes(database: &Database) -> Session {
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE note (id int PRIMARY KEY, body bsse_text);
         SELECT bsse_create_search_index('note', '{body}');
         INSERT INTO note VALUES (1, 'amber lantern'), (2, 'slate kettle')",
    );
    sql
}

fn over_both_sockets(test: impl Fn(&Cluster)) {
    for (options, address) in
        [(Options::for_tests(), "/"), (Options::for_tests().tcp(), "127.0.0.1:")]
    {
        let cluster = options.start();
        assert!(cluster.worker_address().starts_with(address));
        test(&cluster);
    }
}

#[test]
fn a_malformed_query_is_refused_with_its_position() {
    let mut sql = with_notes(&database());
    for (query, position) in [("amber) slate", 6), ("müsli amber~2", 12), ("amber nosuch:slate", 7)]
    {
        let error = sql.fails(&format!("SELECT * FROM bsse_search('{query}')"), "42601");
        let mut numbers = error.message().split(|c: char| !c.is_ascii_digit());
        assert!(numbers.any(|number| number == position.to_string()), "{query}: {error}");
    }
    assert_eq!(sql.search("amber"), [1]);
}

#[test]
fn a_wrong_keyring_member_or_password_gets_one_message() {
    let database = database();
    with_notes(&database);
    let mut sql = database.connect();
    let attempts =
        [("acme", MEMBER, "wrong"), ("acme", "nobody", PASSWORD), ("none", MEMBER, PASSWORD)];
    let errors = attempts.map(|(keyring, member, password)| {
        let login = format!("SELECT bsse_login('{keyring}', '{member}', '{password}')");
        sql.fails(&login, "28P01").to_string()
    });
    assert!(errors.iter().all(|error| *error == errors[0]), "{errors:?}");
    sql.fails("SELECT * FROM bsse_search('amber')", "28000");
}

#[test]
fn a_stopped_worker_fails_the_transaction_without_waiting() {
    over_both_sockets(|cluster| {
        let database = cluster.database();
        let mut sql = with_notes(&database);
        let token = sql.value("SHOW bsse.session");
        // Waiting or retrying would end in 57014 instead.
        sql.run("SET statement_timeout = '10s'");
        sql.run("BEGIN; INSERT INTO note VALUES (3, 'amber oar')");
        cluster.stop_worker();
        sql.fails("INSERT INTO note VALUES (4, 'amber net')", "57P03");
        sql.fails("SELECT 1", "25P02");
        sql.run("COMMIT");

        for sql in [&mut sql, &mut database.join(&token)] {
            sql.fails("SELECT * FROM bsse_search('amber')", "57P03");
            sql.fails("DELETE FROM note", "57P03");
            sql.fails(&Session::login_sql("acme"), "57P03");
            assert_eq!(sql.rows("SELECT id FROM note ORDER BY id"), ["1", "2"]);
        }

        cluster.up();
        sql.fails("SELECT * FROM bsse_search('amber')", "28000");
        sql.login("acme");
        assert_eq!(sql.search("amber"), [1]);
    });
}

#[test]
fn a_wait_for_the_worker_can_time_out_or_be_cancelled() {
    over_both_sockets(|cluster| {
        let database = cluster.database();
        let mut sql = with_notes(&database);
        let token = sql.value("SHOW bsse.session");
        let backend = sql.value("SELECT pg_backend_pid()");
        let search = "SELECT * FROM bsse_search('amber')";

        cluster.pause_worker();
        for sql in [&mut sql, &mut database.join(&token)] {
            sql.run("SET statement_timeout = '200ms'");
            sql.fails(search, "57014");
            sql.fails("INSERT INTO note VALUES (3, 'slate oar')", "57014");
            // More than a socket's buffer holds, so this one waits to send.
            sql.fails("INSERT INTO note VALUES (3, repeat('slate ', 1500000))", "57014");
            sql.run("RESET statement_timeout");
        }

        let cancel = sql.cancel_token();
        thread::scope(|scope| {
            scope.spawn(|| {
                let mut observer = database.connect();
                let waits =
                    format!("SELECT wait_event_type FROM pg_stat_activity WHERE pid = {backend}");
                eventually("the search waits", || observer.value(&waits) == "Extension");
                cancel.cancel_query(NoTls).unwrap();
            });
            sql.fails(search, "57014");
        });

        // The answers to the abandoned requests must not be taken for the next one's.
        cluster.resume_worker();
        assert_eq!(sql.search("slate"), [2]);
        assert_eq!(
            sql.rows("SELECT * FROM note ORDER BY id"),
            ["1|amber lantern", "2|slate kettle"]
        );
    });
}

#[test]
fn a_lost_worker_key_is_named_and_never_replaced() {
    let cluster = Cluster::start();
    let database = cluster.database();
    with_notes(&database);
    let (key, away) = (cluster.worker_key(), cluster.dir().join("elsewhere"));

    fs::rename(&key, &away).unwrap();
    cluster.restart();
    let mut sql = database.connect();
    for statement in [
        Session::login_sql("acme"),
        "SELECT bsse_create_keyring('new', 'bo', 'a long passphrase')".into(),
    ] {
        let error = sql.try_table(&statement).unwrap_err();
        let message = error.as_db_error().unwrap().message();
        assert!(message.contains("worker") && message.contains("key"), "{message}");
    }
    assert!(!key.exists());

    fs::rename(&away, &key).unwrap();
    cluster.restart_worker();
    sql.login("acme");
    assert_eq!(sql.value("SELECT body FROM note WHERE id = 2"), "slate kettle");
    assert_eq!(sql.search("amber"), [1]);
}

#[test]
fn committed_writes_survive_a_crash_and_others_do_not() {
    let cluster = Cluster::start();
    let database = cluster.database();
    let mut sql = with_notes(&database);
    sql.run("SELECT bsse_merge('note')");
    sql.run("INSERT INTO note VALUES (3, 'amber oar')");
    sql.run("BEGIN; DELETE FROM note WHERE id = 1; INSERT INTO note VALUES (4, 'amber net')");
    assert_eq!(sql.search("amber"), [3, 4]);

    cluster.crash_server();
    cluster.up();
    let mut sql = database.connect();
    sql.login("acme");
    assert_eq!(sql.search("amber"), [1, 3]);
}
