//! Migrations that are killed, or whose table is changed beneath them.

use bsse_tests::{Cluster, Session, database, eventually, succeed};

use super::{ACCOUNT, EMAIL, Run, complaint, definitions, migrate};

const TYPE: &str = "SELECT pg_typeof(email) FROM account LIMIT 1";

/// Changes `account` and its plain twin alike.
fn write(sql: &mut Session, round: i32) {
    for table in ["account", "twin"] {
        sql.run(&format!(
            "UPDATE {table} SET email = 'round {round} of ' || id WHERE id % 50 = {round};
             DELETE FROM {table} WHERE id % 100 = 20 + {round};
             INSERT INTO {table} VALUES (1000 + {round}, 'new in round {round}', 1)"
        ));
    }
}

#[test]
fn it_resumes_after_a_kill_at_each_stage() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(&format!("{ACCOUNT}; CREATE TABLE twin AS TABLE account"));
    let mut other = database.connect();

    // Before it has its first lock.
    other.run("BEGIN; LOCK account IN ROW EXCLUSIVE MODE");
    Run::start(&database, EMAIL).await_news("that use the table");
    other.run("COMMIT");
    write(&mut sql, 1);

    // While it copies, a row at a time.
    let run = Run::start(&database, &format!("{EMAIL} --batch 1 --no-switch"));
    let copied = "SELECT count(*) FROM bsse_migration_1.copy_1";
    eventually("rows are copied", || {
        sql.try_table(copied).is_ok_and(|rows| rows[0][0].as_deref() != Some("0"))
    });
    drop(run);
    write(&mut sql, 2);
    sql.fails("INSERT INTO account VALUES (2000, 'user7')", "23505");

    // In the middle of the switch.
    let (run, mut blocker) = Run::into_switch(&database, "--table account");
    drop(run);
    assert_eq!(sql.value(TYPE), "text");
    blocker.run("COMMIT");
    write(&mut sql, 3);

    // After the switch, before it has tidied up.
    let snapshot = || other.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    Run::until_switch(&database, EMAIL, snapshot).await_news("with old snapshots");
    other.run("COMMIT");
    assert_eq!(sql.value(TYPE), "bsse_text");
    write(&mut sql, 4);
    assert!(complaint(&mut migrate(&database, "--table account --abandon")).contains("switched"));

    for _ in ["to finish", "once finished"] {
        assert!(succeed(&mut migrate(&database, EMAIL)).starts_with("Encrypted email"));
    }
    assert_eq!(sql.rows("TABLE account ORDER BY id"), sql.rows("TABLE twin ORDER BY id"));
    sql.fails("INSERT INTO account VALUES (2000, 'user7')", "23505");
    let leftovers = "SELECT index::text FROM bsse.fences UNION ALL SELECT stage FROM bsse.migrations
                     UNION ALL SELECT nspname FROM pg_namespace WHERE nspname LIKE 'bsse_migration%'";
    assert_eq!(sql.rows(leftovers), [""; 0]);
}

#[test]
fn it_resumes_after_a_crash_that_a_prepared_transaction_outlives() {
    let cluster = Cluster::start();
    let database = cluster.database();
    let mut sql = database.logged_in("acme");
    sql.run(ACCOUNT);
    succeed(&mut migrate(&database, &format!("{EMAIL} --no-switch")));
    sql.run("BEGIN; UPDATE account SET age = 31 WHERE id = 1; PREPARE TRANSACTION 'birthday'");
    cluster.crash_server();
    cluster.up();

    let mut sql = database.connect();
    sql.login("acme");
    let mut run = Run::start(&database, EMAIL);
    run.await_news("a prepared transaction");
    sql.run("COMMIT PREPARED 'birthday'");
    run.finish();
    assert_eq!(sql.value(TYPE), "bsse_text");
    assert_eq!(sql.rows("SELECT email, age FROM account WHERE id = 1"), ["user1|31"]);
}

#[test]
fn changes_that_its_trigger_cannot_see_stop_it() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(ACCOUNT);
    let before = definitions(&database);
    for change in [
        "ALTER TABLE account DISABLE TRIGGER USER; UPDATE account SET age = 1 WHERE id = 1;
         ALTER TABLE account ENABLE ALWAYS TRIGGER bsse_migration",
        "ALTER TABLE account RENAME id TO key; DELETE FROM account WHERE key = 2",
        "ALTER TABLE account RENAME key TO id; TRUNCATE account",
    ] {
        succeed(&mut migrate(&database, &format!("{EMAIL} --no-switch")));
        sql.run(change);
        assert!(complaint(&mut migrate(&database, EMAIL)).contains("--abandon"), "{change}");
        succeed(database.command("bsse").args(["migrate", "--table", "account", "--abandon"]));
    }
    assert_eq!(definitions(&database), before);
    assert_eq!(sql.number("SELECT count(*) FROM bsse.tallies"), 0);
}

#[test]
fn a_copy_that_was_written_to_is_not_switched_to() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(&format!("{ACCOUNT}; ALTER TABLE account ADD note text DEFAULT 'as it was'"));
    succeed(&mut migrate(&database, &format!("{EMAIL} --no-switch")));
    sql.run("UPDATE bsse_migration_1.copy_1 SET note = 'changed' WHERE id = 1");
    assert!(complaint(&mut migrate(&database, EMAIL)).contains("the same rows"));
    assert_eq!(sql.value(TYPE), "text");

    succeed(&mut migrate(&database, "--table account --abandon"));
    succeed(&mut migrate(&database, EMAIL));
    assert_eq!(sql.value("SELECT note FROM account WHERE id = 1"), "as it was");
}
