//! The command, the manual's examples, and many clients at once.

use std::{fs, thread};

use bsse_client::Vault;
use bsse_tests::manual::Page;
use bsse_tests::{database, eventually, succeed};
use serde_json::{Value, json};

use super::Client;

#[test]
fn the_manuals_commands_print_what_it_says() {
    let (page, database) = (Page::open("vaults.md"), database());
    database.logged_in("acme");
    for database in [&database, &database.sealed()] {
        let (_, statements) = page.block("sql");
        let login = bsse_tests::Session::login_sql("acme");
        let output = database.psql(&format!("{login} \\gset\n{statements}"));
        let printed = String::from_utf8_lossy(&output.stdout);
        assert_eq!(printed.trim(), page.block("sql-output").1.trim(), "{output:?}");
    }
    assert_eq!(page.run(&database, "command"), page.block("command-output").1);
}

#[test]
fn the_command_takes_json_and_folders_as_they_are() {
    let database = database();
    Client::new(&database, &[]);
    let folder = tempfile::tempdir().unwrap();
    let bsse = |arguments: &[&str]| {
        let mut command = database.bsse("acme");
        command.args(["--json", "vault"]).args(arguments).current_dir(&folder);
        command
    };
    let run =
        |arguments: &[&str]| serde_json::from_str::<Value>(&succeed(&mut bsse(arguments))).unwrap();
    let (name, text) = ("it's a \"vault\"; --", "O'Brien paid\r\n\t$5 für \"tea\"");
    fs::create_dir_all(folder.path().join("in/deep er/.git")).unwrap();
    for (path, contents) in [
        ("in/deep er/it's.txt", text.as_bytes()),
        ("in/deep er/.git/config", b"hidden tea"),
        ("in/empty", b""),
        ("in/photo.jpg", b"\xff\xd8tea"),
        (
            "many.jsonl",
            b"{\"id\":1,\"n\":12345678901234567890.10}\n[{\"id\":2},{\"id\":3,\"text\":[\"tea\"]}]",
        ),
        ("broken.json", b"{\"id\":4}\n{\"id\":"),
    ] {
        fs::write(folder.path().join(path), contents).unwrap();
    }

    run(&["create", name, "--filters", "size"]);
    assert_eq!(run(&["put", name, "in", "many.jsonl"]), json!({"stored": 5, "skipped": 1}));
    assert_eq!(succeed(&mut bsse(&["get", name, "deep er/it's.txt", "--field", "text"])), text);
    assert!(succeed(&mut bsse(&["get", name, "1"])).contains("12345678901234567890.10"));
    let found = run(&["find", name, "tea size:>9"]);
    assert_eq!(found["hits"][0]["summary"], "deep er/it's.txt O'Brien paid $5 für \"tea\"");
    assert_eq!(found["total"], 1);
    assert_eq!(run(&["rm", name, "3", "4"]), json!({"deleted": 1}));
    for (arguments, complaint) in
        [(["put", name, "broken.json"], "line 2"), (["get", name, "4"], "no document")]
    {
        let output = bsse(&arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains(complaint), "{output:?}");
    }
}

#[test]
fn a_writer_that_waits_through_a_change_to_the_keyring_is_told_to_retry() {
    let database = database();
    let mut sql = database.logged_in("acme");
    let token = sql.value("SHOW bsse.session");
    let create = "SELECT bsse_create_vault('notes', '{body}')";
    let write = r#"SELECT bsse_vault('notes', '{"op": "put", "docs": [{"id": "a"}]}')"#;
    sql.run(create);
    for change in
        [["SELECT bsse_rotate_keys()", write], ["SELECT bsse_drop_vault('notes')", create]]
    {
        let mut waiter = database.join(&token);
        let pid = waiter.number("SELECT pg_backend_pid()");
        sql.run("BEGIN");
        change.iter().for_each(|statement| sql.run(statement));
        let waiting = thread::spawn(move || {
            waiter.fails(write, "40001");
            waiter.value(write)
        });
        let waits = format!("SELECT count(*) FROM pg_locks WHERE pid = {pid} AND NOT granted");
        eventually("the writer waits", || sql.number(&waits) == 1);
        sql.run("COMMIT");
        assert_eq!(waiting.join().unwrap(), r#"{"stored": 1}"#);
    }
}

/// Each writer's two documents are stored together, so a reader never sees an odd number.
#[test]
fn writers_take_turns_while_readers_see_whole_writes() {
    let database = database();
    let Client { mut sql, session } = Client::new(&database, &["notes"]);
    let vault = Vault::new(&session, "notes");
    thread::scope(|scope| {
        for client in 0..6 {
            let mut sql = database.join(&session.token());
            scope.spawn(move || {
                let mut seen = 0;
                for round in 0..12 {
                    if client < 4 {
                        let half = |half| json!({"id": format!("{client}.{round}.{half}"), "body": "tide"});
                        vault.put(&mut sql, &[half(0), half(1)]).unwrap();
                    }
                    let total = vault.find(&mut sql, "tide", 3, 0).unwrap().total;
                    assert!(total.is_multiple_of(2) && total >= seen, "{total} after {seen}");
                    seen = total;
                }
            });
        }
    });
    assert_eq!(vault.find(&mut sql, "tide", 0, 0).unwrap().total, 4 * 12 * 2);
    let blocks = sql.number("SELECT count(*) FROM bsse.vault_blocks");
    assert_eq!(vault.check(&mut sql, 100_000).unwrap().samples, blocks as u64);
}
