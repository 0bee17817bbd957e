//! Others who use the table across the switch.

use std::thread;

use bsse_tests::proxy::{Proxy, Recorder};
use bsse_tests::{Session, database};

use super::{ACCOUNT, EMAIL, Run, await_waiters};

#[test]
fn long_transactions_hold_up_only_the_migration_and_miss_no_row() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(ACCOUNT);
    let (mut reader, mut old) = (database.connect(), database.connect());
    let mut run = Run::until_switch(&database, EMAIL, || {
        reader.run("BEGIN; SELECT count(*) FROM account");
        old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    });
    run.await_news("that use the table");
    sql.run("SET lock_timeout = 1; UPDATE account SET email = 'changed' WHERE id = 1; RESET lock_timeout");
    reader.run("COMMIT");

    run.await_news("with old snapshots");
    old.fails("SELECT count(*) FROM account", "40001");
    old.run("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ");
    assert_eq!(old.number("SELECT count(*) FROM account"), 600);
    old.run("COMMIT");
    run.finish();
    assert_eq!(sql.rows("SELECT id FROM account WHERE email = 'changed'"), ["1"]);
}

#[test]
fn a_copy_that_comes_during_the_switch_has_it_put_off() {
    let database = database();
    database.logged_in("acme").run(ACCOUNT);
    let (mut run, mut blocker) = Run::into_switch(&database, EMAIL);
    let dump = thread::scope(|scope| {
        let dump = scope.spawn(|| database.psql("COPY account TO STDOUT"));
        await_waiters(&database, 2);
        blocker.run("COMMIT");
        dump.join().unwrap()
    });
    let dump = String::from_utf8(dump.stdout).unwrap();
    assert_eq!(dump.lines().filter(|line| line.contains("\tuser")).count(), 600);
    run.await_news("trying again");
    run.finish();
}

#[test]
fn a_proxy_neither_fails_nor_sends_plaintext_after_the_switch() {
    let database = database();
    database.sealed().connect().create_keyring("acme");
    let recorder = Recorder::start(&database);
    let proxy = Proxy::start(&mut Proxy::logging_in(&database.through(recorder.port), "acme"));
    let connect = || database.through(proxy.port).connect();
    connect().run(ACCOUNT);

    // Each prepares before the migration, and is given a row and a secret.
    type Later = Box<dyn FnOnce(&mut Session, i32, &str) + Send>;
    let ways: [fn(&mut Session) -> Later; 4] = [
        |_| {
            Box::new(|sql, id, new| {
                sql.run(&format!("UPDATE account SET email = '{new}' WHERE id = {id}"))
            })
        },
        |_| {
            Box::new(|sql, id, new| {
                sql.run(&format!(
                    "BEGIN ISOLATION LEVEL READ COMMITTED; DELETE FROM account WHERE id = {id};
                     INSERT INTO account VALUES ({id}, '{new}'); COMMIT"
                ))
            })
        },
        |sql| {
            let text = "UPDATE account SET email = $1, age = $2 WHERE id = $3 RETURNING email, age";
            let both = sql.prepare(text).unwrap();
            let read = sql.prepare("SELECT age FROM account WHERE id = $1").unwrap();
            Box::new(move |sql, id, new| {
                let row = sql.query_one(&both, &[&new, &77, &id]).unwrap();
                assert_eq!((row.get(0), row.get(1)), (new, 77));
                assert_eq!(sql.query_one(&read, &[&id]).unwrap().get::<_, i32>(0), 77);
            })
        },
        |sql| {
            sql.run("PREPARE change (text, int) AS UPDATE account SET email = $1 WHERE id = $2");
            Box::new(|sql, id, new| sql.run(&format!("EXECUTE change('{new}', {id})")))
        },
    ];
    let ready = |(id, way): (i32, fn(&mut Session) -> Later)| {
        let mut sql = connect();
        let later = way(&mut sql);
        move || later(&mut sql, id, &format!("zugzwang{id}"))
    };
    let during: Vec<_> = (1..).zip(ways).map(ready).collect();
    let after: Vec<_> = (5..).zip(ways).map(ready).collect();

    let (run, mut blocker) = Run::into_switch(&database, &format!("{EMAIL} --column age"));
    let threads: Vec<_> = during.into_iter().map(thread::spawn).collect();
    await_waiters(&database, 5);
    blocker.run("COMMIT");
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    run.finish();
    after.into_iter().for_each(|write| write());

    let mut sql = connect();
    for id in 1..=8 {
        assert_eq!(sql.number(&format!("SELECT id FROM account WHERE email = 'zugzwang{id}'")), id);
    }
    assert_eq!(sql.value("SELECT * FROM account WHERE email = 'user9'"), "9|user9|30");
    sql.fails("INSERT INTO account VALUES (1000, 'user9')", "23505");
    assert_eq!(recorder.find(&["zugzwang"]), [""; 0]);
}

#[test]
fn a_direct_connection_prepares_again_only_what_returns_the_column() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(ACCOUNT);
    let write = sql.prepare("UPDATE account SET email = $1 WHERE email = $2 RETURNING id").unwrap();
    let read = "SELECT email FROM account WHERE id = 3";
    let old_read = sql.prepare(read).unwrap();
    Run::start(&database, EMAIL).finish();

    assert_eq!(sql.query_one(&write, &[&"changed", &"user3"]).unwrap().get::<_, i32>(0), 3);
    assert_eq!(sql.query(&old_read, &[]).unwrap_err().code().unwrap().code(), "0A000");
    assert_eq!(sql.value(read), "changed");
}
