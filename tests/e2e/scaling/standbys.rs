//! Streaming standbys, each with a worker of its own.

use std::thread;

use bsse_tests::{
    Cluster, Database, Options, Session, eventually, manual::Page, repository, succeed,
};

use super::{answers, assert_agrees, churn, fill};

const FIND: &str = r#"SELECT bsse_vault('mail', '{"op": "find", "query": "gas"}')"#;
const PUT: &str =
    r#"SELECT bsse_vault('mail', '{"op": "put", "docs": [{"id": "a", "body": "gas"}]}')"#;

#[test]
fn a_standby_answers_as_its_primary_and_takes_over() {
    let primary =
        Options::for_tests().set("bsse.merge_after", "2").set("hot_standby_feedback", "on").start();
    let database = primary.database();
    let mut writer = database.logged_in("acme");
    fill(&mut writer, 300);
    writer.run("SELECT bsse_create_vault('mail', words => '{body}')");
    writer.run(PUT);
    writer.run(
        "SELECT bsse_create_vault('hidden', words => '{body}', profile => 'oblivious', capacity => 8)",
    );
    writer.run("SELECT bsse_add_member('bo', 'secret', 'reader')");

    let standby = as_the_manual_says(&database);
    let copy = Database::new(&standby, database.name());
    let mut readers = [copy.connect(), copy.sealed().connect()];
    for reader in &mut readers {
        reader.login("acme");
        assert_eq!(answers(reader), answers(&mut writer));
        assert_eq!(reader.value(FIND), writer.value(FIND));
        refuses_writes(reader);
    }

    thread::scope(|scope| {
        let writes = scope.spawn(|| (0..12).for_each(|round| churn(&mut writer, round)));
        while !writes.is_finished() {
            assert_agrees(&mut readers[0]);
        }
    });
    // A backlog, which a search on a primary would have merged.
    writer.run("SET bsse.merge_after = 0");
    (12..15).for_each(|round| churn(&mut writer, round));
    standby.catch_up_with(&primary);
    for reader in &mut readers {
        assert_eq!(answers(reader), answers(&mut writer));
    }
    let verify = "SELECT row_count FROM bsse_verify('note')";
    assert_eq!(readers[0].value(verify), "316");

    follows_a_revocation(&mut writer, &primary, &copy);
    let expected = answers(&mut writer);
    primary.down();
    standby.promote();
    assert_eq!(answers(&mut readers[0]), expected);
    for (reader, round) in readers.iter_mut().zip([20, 21]) {
        churn(reader, round);
        reader.run(PUT);
    }
    let [direct, sealed] = &mut readers;
    eventually("the promoted standby has merged", || {
        assert_agrees(direct);
        direct.number("SELECT pending FROM bsse_indexes WHERE kind = 'search'") < 2
    });
    assert_eq!(answers(sealed), answers(direct));
    assert_eq!(direct.value(verify), "318");
}

fn refuses_writes(sql: &mut Session) {
    sql.fails("INSERT INTO note VALUES (-100, 'tag', 'teal')", "25006");
    for write in [
        "SELECT bsse_merge('note')",
        "SELECT bsse_reindex('note')",
        "SELECT bsse_checkpoint('note')",
        "SELECT bsse_rotate_keys()",
        "SELECT bsse_create_keyring('other', 'ana', 'secret')",
        PUT,
        r#"SELECT bsse_vault('hidden', '{"op": "get", "id": "a"}')"#,
    ] {
        let error = sql.fails(write, "25006");
        assert!(error.message().contains("standby"), "{write}: {error}");
    }
}

fn follows_a_revocation(owner: &mut Session, primary: &Cluster, copy: &Database) {
    let (login, count) = ("SELECT bsse_login('acme', 'bo', 'secret')", "SELECT bsse_count('teal')");
    let mut members = [copy.connect(), copy.sealed().connect()];
    for member in &mut members {
        member.run(login);
        member.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
        assert_eq!(member.value(count), owner.value(count));
    }
    owner.run("SELECT bsse_revoke_member('bo')");
    copy.cluster().catch_up_with(primary);
    for member in &mut members {
        member.fails(count, "28000");
    }
    copy.connect().fails(login, "28P01");
}

fn as_the_manual_says(primary: &Database) -> Cluster {
    let mut command = Page::open("scaling.md").command(primary, "standby");
    command.current_dir(repository()).env("PRIMARY", primary.cluster().dir());
    Options::default().try_start_after(|dir| drop(succeed(command.env("STANDBY", dir)))).unwrap()
}
