//! The background merger: it starts by itself, and gets in no one's way.

use std::thread;

use bsse_tests::{Database, Options, Session, database, eventually};

const NOTES: &str = "CREATE TABLE note (id int PRIMARY KEY, body bsse_text);
                     SELECT bsse_create_search_index('note', '{body}')";

fn pending(sql: &mut Session) -> i64 {
    sql.number("SELECT pending FROM bsse_indexes")
}

/// Searches while it waits, since a search also notices a backlog.
fn wait_for_fewer_pending(sql: &mut Session, limit: i64) {
    eventually("the merger has caught up", || {
        sql.search("teal");
        pending(sql) < limit
    });
}

fn token(sql: &mut Session) -> String {
    sql.value("SHOW bsse.session")
}

#[test]
fn writes_alone_start_it_with_no_set_up() {
    let mut sql = database().logged_in("acme");
    sql.run(NOTES);
    for id in 1..=64 {
        assert_eq!(pending(&mut sql), id - 1);
        sql.run(&format!("INSERT INTO note VALUES ({id}, 'teal')"));
    }
    eventually("the batches are merged", || pending(&mut sql) == 0);
    assert_eq!(sql.search("teal"), Vec::from_iter(1..=64));
}

#[test]
fn a_search_starts_it_on_a_backlog_that_the_worker_never_saw() {
    let mut sql = database().logged_in("acme");
    sql.run(NOTES);
    sql.run("SET bsse.merge_after = 0");
    (1..=100).for_each(|id| sql.run(&format!("INSERT INTO note VALUES ({id}, 'teal')")));
    assert_eq!((sql.search("teal").len(), pending(&mut sql)), (100, 100));
    sql.run("RESET bsse.merge_after");
    wait_for_fewer_pending(&mut sql, 1);
    assert_eq!(sql.search("teal").len(), 100);
}

#[test]
fn it_drops_the_blocks_of_deleted_rows() {
    let mut sql = database().logged_in("acme");
    sql.run(NOTES);
    sql.run("INSERT INTO note SELECT n, 'teal ' || md5(n::text) FROM generate_series(1, 5000) n");
    sql.run("SELECT bsse_merge('note'); SET bsse.merge_after = 1");
    sql.run("CREATE TABLE before AS SELECT label FROM bsse.search_1_blocks");
    sql.run("DELETE FROM note WHERE id % 4 = 0");
    wait_for_fewer_pending(&mut sql, 1);
    assert_eq!(
        sql.number("SELECT count(*) FROM bsse.search_1_blocks JOIN before USING (label)"),
        0
    );
    assert_eq!(sql.search("teal").len(), 3750);
}

/// Each client works on rows of its own at its own isolation level, and checks in every
/// transaction that a search shows what the table does.
#[test]
fn no_transaction_fails_or_sees_a_wrong_answer_beside_it() {
    let cluster = Options::for_tests()
        .set("bsse.merge_after", "2")
        .set("default_transaction_isolation", "serializable")
        .start();
    let database = cluster.database();
    let mut sql = database.logged_in("acme");
    sql.run(NOTES);
    let token = token(&mut sql);
    let levels = ["READ COMMITTED", "READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"];
    thread::scope(|scope| {
        for (client, level) in (0..).zip(levels) {
            let (database, token) = (&database, &token);
            scope.spawn(move || traffic(database, token, client, level));
        }
    });
    wait_for_fewer_pending(&mut sql, 2);
    assert_eq!(sql.value(AGREES), "t");
    assert!(sql.number("SELECT segments FROM bsse_indexes") >= 1);
    assert!(!cluster.log().contains("ERROR"), "{}", cluster.log());
}

const AGREES: &str = "SELECT ARRAY(SELECT id::int FROM bsse_search('teal'))
                           = ARRAY(SELECT id FROM note WHERE body::text = 'teal' ORDER BY id)";

fn traffic(database: &Database, token: &str, client: i32, level: &str) {
    let mut sql = database.join(token);
    let mut rng = fastrand::Rng::with_seed(client as u64);
    for _ in 0..150 {
        let (id, body) = (client * 100 + rng.i32(..15), rng.choice(["'teal'", "'grey'", "NULL"]));
        sql.run(&format!("BEGIN ISOLATION LEVEL {level}"));
        sql.run(&match rng.u8(..4) {
            0 => format!("DELETE FROM note WHERE id = {id}"),
            _ => format!(
                "INSERT INTO note VALUES ({id}, {}) ON CONFLICT (id) DO UPDATE SET body = excluded.body",
                body.unwrap()
            ),
        });
        assert_eq!(sql.value(AGREES), "t");
        sql.run(
            match rng.u8(..8) {
                0 => "ROLLBACK".to_owned(),
                1 => format!("PREPARE TRANSACTION 'c{client}'"),
                _ => "COMMIT".to_owned(),
            }
            .as_str(),
        );
        if sql.number(&format!("SELECT count(*) FROM pg_prepared_xacts WHERE gid = 'c{client}'"))
            > 0
        {
            sql.run(&format!("COMMIT PREPARED 'c{client}'"));
        }
    }
}

#[test]
fn it_gives_way_to_ddl() {
    let cluster = Options::for_tests().set("bsse.merge_after", "1").start();
    let database = cluster.database();
    let mut sql = database.logged_in("acme");
    sql.run(NOTES);
    let token = token(&mut sql);

    // The merger starts as this commits, takes its locks, and finds the worker frozen.
    sql.run("BEGIN; INSERT INTO note VALUES (1, 'teal')");
    cluster.pause_worker();
    sql.run("COMMIT");
    let waiting = |sql: &mut Session, event: &str| {
        sql.number(&format!("SELECT count(*) FROM pg_stat_activity WHERE {event}")) > 0
    };
    let merger_waits = "backend_type = 'bsse merger' AND wait_event_type = 'Extension'";
    eventually("the merger waits for the worker", || waiting(&mut sql, merger_waits));
    thread::scope(|scope| {
        scope.spawn(|| database.join(&token).run("ALTER TABLE note ADD extra int"));
        eventually("the DDL waits for its lock", || waiting(&mut sql, "wait_event_type = 'Lock'"));
        cluster.resume_worker();
    });
    assert_eq!(pending(&mut sql), 1);
    assert_eq!(sql.search("teal"), [1]);
    assert!(!cluster.log().contains("ERROR"), "{}", cluster.log());
}

/// It would hold its lock on the source meanwhile, and deadlock with whoever wanted that next.
#[test]
fn between_passes_it_waits_for_no_lock() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(NOTES);
    sql.run("INSERT INTO note VALUES (1, 'teal'); SELECT bsse_merge('note')");
    let any = |sql: &mut Session, condition: &str| {
        let processes = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()";
        sql.number(&format!("{processes} AND {condition}")) > 0
    };

    // The pass stops at its last step, where it no longer gives way.
    let (mut holder, mut locker) = (database.connect(), database.connect());
    holder.run("BEGIN; SELECT FROM bsse.search_1_parts FOR UPDATE");
    sql.run("SET bsse.merge_after = 1; INSERT INTO note VALUES (2, 'teal')");
    eventually("the merger comes to its manifest", || {
        sql.search("teal");
        any(&mut sql, "backend_type = 'bsse merger' AND wait_event = 'transactionid'")
    });
    thread::scope(|scope| {
        let mut holder = holder;
        scope.spawn(|| locker.run("BEGIN; LOCK bsse.search_1_pending"));
        eventually("the lock is waited for", || any(&mut sql, "wait_event = 'relation'"));
        holder.run("COMMIT");
    });
    eventually("the merger has ended", || !any(&mut sql, "backend_type = 'bsse merger'"));
    locker.run("LOCK note; COMMIT");
    assert_eq!(pending(&mut sql), 0);
}

#[test]
fn a_prepared_write_survives_a_restart() {
    let cluster = Options::for_tests().start();
    let database = cluster.database();
    let mut sql = database.logged_in("acme");
    sql.run(NOTES);
    sql.run("BEGIN; INSERT INTO note VALUES (1, 'teal'); PREPARE TRANSACTION 'later'");
    sql.run("INSERT INTO note VALUES (2, 'teal'); SELECT bsse_merge('note')");
    cluster.restart();

    let mut sql = database.connect();
    sql.run("COMMIT PREPARED 'later'");
    sql.login("acme");
    assert_eq!(sql.search("teal"), [1, 2]);
}
