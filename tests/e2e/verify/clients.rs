//! Sealed clients, which keep checkpoints by themselves and take verdicts from the worker alone.

use bsse_client::{Code, Credentials, Error, Secret, Subject, Task, server_error};
use bsse_tests::{
    Database, MEMBER, PASSWORD, Session, database,
    manual::Page,
    sealed::{Login, trust},
    succeed,
};
use serde_json::Value;

use super::MAIL;

/// Through the sandbox's proxy, which shares its trust file with the `bsse` command.
fn with_sealed_mail(database: &Database) -> Session {
    let mut sql = database.sealed().logged_in("acme");
    MAIL.split(';').for_each(|statement| sql.run(statement));
    sql
}

fn kept(database: &Database) -> Option<String> {
    let kept = trust(database).checkpoint("acme", Subject::Table("public.mail"));
    kept.unwrap().map(|checkpoint| checkpoint.to_string())
}

/// Whether it succeeded, and all that it printed.
fn bsse(database: &Database, arguments: &[&str]) -> (bool, String) {
    let output = database.bsse("acme").args(arguments).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_restore_is_caught_until_it_is_accepted() {
    let (database, page) = (database(), Page::open("verifying.md"));
    let mut sql = with_sealed_mail(&database);
    assert_eq!(page.run(&database, "verify"), "ok      public.mail: 3 rows, 2 values, 0 blocks\n");
    let backup = tempfile::NamedTempFile::new().unwrap();
    database.dump(backup.path(), &["-Fc"]);
    sql.run("INSERT INTO mail VALUES (4, 'gas bill')");
    assert_eq!(page.run(&database, "cron"), "");

    let mut admin = Database::new(database.cluster(), "postgres").connect();
    admin.run(&format!("DROP DATABASE {} WITH (FORCE)", database.name()));
    admin.run(&format!("CREATE DATABASE {}", database.name()));
    succeed(&mut database.restore(backup.path()));

    let accept = "bsse trust --forget-checkpoint 'public.mail'";
    let mut sql = database.sealed().connect();
    sql.login("acme");
    for statement in ["SELECT * FROM bsse_search('gas')", "SELECT bsse_count('gas')"] {
        assert!(sql.fails(statement, "XX001").hint().unwrap().contains(accept));
    }
    // The restored index catches up in number, but not in descent.
    for id in 5..8 {
        sql.run(&format!("INSERT INTO mail VALUES ({id}, 'tea')"));
        sql.run("SELECT bsse_merge('mail')");
    }
    sql.fails("SELECT bsse_checkpoint('mail')", "XX001");
    let (found, printed) = bsse(&database, &["search", "gas"]);
    assert!(!found && printed.contains("XX001") && printed.contains(accept), "{printed}");
    let (passed, printed) = bsse(&database, &["verify", "--json"]);
    let report: Value = serde_json::from_str(printed.lines().next().unwrap()).unwrap();
    assert!(!passed && report[0]["sqlstate"] == "XX001", "{printed}");
    assert!(report[0]["hint"].as_str().unwrap().contains(accept));

    assert!(page.run(&database, "accept").contains("ok      public.mail: 6 rows"));
    assert_eq!(sql.search("gas"), [1, 2]);

    database.connect().run("DROP TABLE mail");
    let (passed, printed) = bsse(&database, &["verify"]);
    assert!(!passed && printed.contains("table public.mail is gone"), "{printed}");
}

#[test]
fn the_proxy_keeps_what_has_committed() {
    let database = database();
    let mut sql = with_sealed_mail(&database);
    for end in ["ROLLBACK", "PREPARE TRANSACTION 'checkpoint'"] {
        sql.run("BEGIN; SELECT bsse_checkpoint('mail')");
        sql.run(end);
    }
    sql.run("ROLLBACK PREPARED 'checkpoint'");
    assert_eq!(kept(&database), None);
    let checkpoint: String =
        sql.query_one("SELECT bsse_checkpoint($1)", &[&"mail"]).unwrap().get(0);
    assert_eq!(sql.value("SELECT bsse_verify('mail', NULL)"), "(3,2,1,16,0)");
    assert_eq!(kept(&database).unwrap(), checkpoint);
    let row = sql.query_one("SELECT * FROM bsse_verify('mail', $1)", &[&checkpoint]).unwrap();
    assert_eq!(row.get::<_, i64>("blocks"), 16);
    sql.fails("SELECT 1 FROM bsse_verify('mail')", "0A000");

    // A checkpoint follows its index to another name, and holds its name against another index.
    sql.run("ALTER TABLE mail RENAME TO post");
    assert_eq!(sql.search("gas"), [1, 2]);
    MAIL.split(';').for_each(|statement| sql.run(statement));
    sql.fails("SELECT bsse_count('gas', 'mail')", "XX001");
    sql.run("SELECT bsse_reindex('post')");
    sql.fails("SELECT bsse_count('gas', 'post')", "XX001");
}

#[test]
fn the_server_cannot_answer_for_the_worker() {
    let database = database();
    let mut proxied = with_sealed_mail(&database);
    let (keyring, member, password) = ("acme".into(), MEMBER.into(), Secret::new(PASSWORD));
    let (mut sql, ana) = (database.connect(), Credentials { keyring, member, password });
    let session = bsse_client::Session::login(&mut *sql, &trust(&database), &ana).unwrap();
    session.join(&mut *sql, false).unwrap();
    sql.fails("SELECT bsse_verify('mail')", "42501");

    session.checkpoint(&mut sql.transaction().unwrap(), "mail").unwrap();
    assert_eq!(kept(&database), None);
    let checkpoint = session.checkpoint(&mut *sql, "mail").unwrap();
    assert_eq!(kept(&database), Some(checkpoint.to_string()));
    MAIL.replace("mail", "twin").split(';').for_each(|statement| proxied.run(statement));

    // `lie` gets the worker's call, and returns what the client is told.
    type Call<'a> = &'a mut dyn FnMut(&str, bool) -> Result<String, Error>;
    let mut verify = |lie: &mut dyn FnMut(Call) -> Result<String, Error>| {
        let mut ask = |_: &str, arguments: &[&str]| {
            let [_, _, challenge] = arguments else { return Ok("public.mail".to_owned()) };
            lie(&mut |table, verifies| {
                let call = format!("bsse.answer_challenge('{table}', {verifies}, '{challenge}')");
                let rows = sql.try_table(&format!("SELECT {call}")).map_err(server_error)?;
                Ok(rows[0][0].clone().unwrap())
            })
        };
        session.audit(&mut ask, Task::Verify, "mail", None).map(drop).map_err(|error| error.code)
    };
    let mut earlier = String::new();
    assert_eq!(verify(&mut |call| call("mail", true).inspect(|it| earlier = it.clone())), Ok(()));
    assert_eq!(verify(&mut |_| Ok(earlier.clone())), Err(Code::DATA_CORRUPTED));
    assert_eq!(verify(&mut |call| call("twin", true)), Err(Code::DATA_CORRUPTED));
    assert_eq!(verify(&mut |call| call("mail", false)), Err(Code::PROTOCOL_VIOLATION));

    proxied.run("UPDATE mail SET body = 'oil leak' WHERE id = 2");
    sql.run("DELETE FROM bsse.search_1_pending");
    let (passed, printed) = bsse(&database, &["verify"]);
    assert!(!passed && printed.contains("other cells than were indexed, at key 2"), "{printed}");
    assert!(printed.contains("ok      public.twin"), "{printed}");
}

#[test]
fn the_server_cannot_talk_the_command_out_of_keeping_its_checkpoint() {
    let database = database();
    with_sealed_mail(&database);
    database.connect().run(
        "ALTER FUNCTION pg_current_xact_id_if_assigned RENAME TO honest;
         CREATE FUNCTION pg_catalog.pg_current_xact_id_if_assigned() RETURNS int RETURN 1",
    );
    let (passed, printed) = bsse(&database, &["verify", "--json"]);
    assert!(passed, "{printed}");
    let report: Value = serde_json::from_str(printed.lines().next().unwrap()).unwrap();
    assert_eq!(report[0]["checkpoint"], kept(&database).unwrap());
}

#[test]
fn checkpoints_that_overlap_must_have_one_history() {
    let database = database();
    with_sealed_mail(&database);
    let Login { mut sql, session } = Login::open(&database, "acme");
    // Each is made before the other is kept. The server takes the first back.
    let reports = [("ROLLBACK", 0), ("COMMIT", 2)].map(|(end, merges)| {
        sql.run("BEGIN");
        (0..merges).for_each(|_| sql.run("SELECT bsse_merge('mail')"));
        session.checkpoint(&mut *sql, "mail").unwrap();
        let report = session.verify(&mut *sql, "mail", None).unwrap();
        sql.run(end);
        report
    });
    session.keep(&reports[1]).unwrap();
    session.verify(&mut *sql, "mail", None).unwrap();
    session.keep(&reports[0]).unwrap();
    assert_eq!(session.verify(&mut *sql, "mail", None).unwrap_err().code, Code::DATA_CORRUPTED);
}
