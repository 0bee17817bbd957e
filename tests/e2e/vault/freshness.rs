//! Checkpoints: a client refuses an older vault, and never mistakes its own rollback for one.

use bsse_client::{Code, Profile, Subject, Vault, VaultShape, Visit};
use bsse_tests::{Database, MEMBER, PASSWORD, Session, database, succeed};
use serde_json::json;

use super::{Client, carry, get, put};

#[test]
fn a_restore_from_an_older_backup_is_caught_and_can_be_accepted() {
    let database = database();
    let mut client = Client::new(&database, &["notes"]);
    client.ask("notes", &put(&[json!({"id": "a", "body": "first"})]));
    let backup = database.cluster().dir().join(format!("{}.dump", database.name()));
    database.dump(&backup, &["--format=custom"]);
    client.ask("notes", &put(&[json!({"id": "a", "body": "second"})]));
    drop(client);

    let mut postgres = Database::new(database.cluster(), "postgres").connect();
    postgres.run(&format!("DROP DATABASE {} WITH (FORCE)", database.name()));
    postgres.run(&format!("CREATE DATABASE {} TEMPLATE template0", database.name()));
    succeed(&mut database.restore(&backup));

    let mut client = Client::log_in(&database, MEMBER);
    let error = client.try_ask("notes", &get("a")).unwrap_err();
    assert_eq!(error.code, Code::DATA_CORRUPTED);
    assert_eq!(error.message, "vault \"notes\" is older than what this client has seen");
    let mut proxied = database.sealed().connect();
    proxied.login("acme");
    proxied.fails(&ask(r#"{"op":"get","id":"a"}"#), "XX001");

    // Writes by a client that knows no better do not make up for what was lost.
    let mut other = database.command("bsse");
    let elsewhere = database.cluster().dir().join(format!("{}.toml", database.name()));
    let anchor = bsse_tests::sealed::trust(&database).anchor().unwrap();
    bsse_client::Trust::open(&elsewhere, "").set_anchor(anchor).unwrap();
    other.env("BSSE_TRUST", elsewhere).env("BSSE_PASSWORD", PASSWORD);
    succeed(other.args([
        "--keyring",
        "acme",
        "--member",
        MEMBER,
        "vault",
        "rm",
        "notes",
        "x",
        "y",
    ]));
    let forked = client.try_ask("notes", &get("a")).unwrap_err();
    assert!(forked.message.contains("does not descend from"), "{forked}");

    let hint = error.hint.unwrap();
    let command = hint.split('"').nth(1).expect("the hint quotes a command");
    succeed(database.command("sh").args(["-c", command]));
    assert_eq!(client.ask("notes", &get("a"))["doc"]["body"], "first");
    assert!(proxied.value(&ask(r#"{"op":"get","id":"a"}"#)).contains("first"));
}

#[test]
fn a_vault_made_anew_is_accepted_and_its_predecessor_is_not() {
    let database = database();
    let mut client = Client::new(&database, &["notes"]);
    client.ask("notes", &put(&[json!({"id": "a"})]));
    client.sql.run(
        "CREATE TABLE saved AS SELECT record, (SELECT head FROM bsse.vaults) FROM bsse.keyrings",
    );
    Vault::new(&client.session, "notes").destroy(&mut client.sql).unwrap();
    assert_eq!(client.blocks(), 0);
    assert_eq!(client.try_ask("notes", &get("a")).unwrap_err().code, Code::UNDEFINED_OBJECT);
    client.create("notes");
    assert_eq!(client.ask("notes", &get("a")), json!({"doc": null}));
    for restore in ["vaults SET head = saved.head", "keyrings SET record = saved.record"] {
        client.sql.run(&format!("UPDATE bsse.{restore} FROM saved"));
        assert_eq!(client.try_ask("notes", &get("a")).unwrap_err().code, Code::DATA_CORRUPTED);
    }
}

#[test]
fn a_new_keyring_owes_nothing_to_the_vaults_of_its_namesake() {
    let database = database();
    let mut client = Client::new(&database, &["notes"]);
    client.ask("notes", &put(&[json!({"id": "a"})]));
    client.sql.run("DELETE FROM bsse.keyrings");
    assert_eq!(Client::new(&database, &["notes"]).ask("notes", &get("a")), json!({"doc": null}));
}

#[test]
fn a_server_cannot_pass_an_old_vault_off_as_the_one_that_it_was_to_create() {
    let database = database();
    let mut client = Client::new(&database, &["empty", "used"]);
    client.ask("used", &put(&[json!({"id": "a"})]));
    client.sql.run(
        "ALTER FUNCTION bsse_create_vault RENAME TO honest;
         CREATE FUNCTION bsse_create_vault(
             name text, words text[], filters text[] = NULL, profile text = NULL, capacity int = NULL,
             document_size int = NULL, top int = NULL, language text = NULL, unaccent bool = NULL)
         RETURNS void LANGUAGE plpgsql AS 'BEGIN END'",
    );
    let mut proxied = database.sealed().connect();
    proxied.login("acme");
    for (name, profile) in [("empty", "oblivious"), ("used", "standard")] {
        let mut shape = VaultShape::new(&["subject", "body"], &["sent_at", "sender"]);
        shape.profile = Profile::new(profile, [None; 3]).unwrap();
        let error = Vault::create(&client.session, &mut client.sql, name, &shape).err().unwrap();
        assert_eq!(error.code, Code::DATA_CORRUPTED);
        let arguments = format!("'{name}', '{{subject,body}}', '{{sent_at,sender}}', '{profile}'");
        proxied.fails(&format!("SELECT bsse_create_vault({arguments})"), "XX001");
    }
}

#[test]
fn overlapping_requests_cannot_be_answered_from_copies_of_their_own() {
    let mut client = Client::new(&database(), &["notes"]);
    // The short line of descent is kept first or last. The server says that both have committed.
    for (end, is_short_first) in
        [("COMMIT", true), ("COMMIT", false), ("ROLLBACK", true), ("ROLLBACK", false)]
    {
        let mut visits = [(); 2].map(|()| Visit::new(&client.session, "notes").unwrap());
        for (writes, visit) in (1..).zip(&mut visits) {
            client.sql.run("BEGIN");
            for id in 0..writes {
                client.visit(visit, "notes", &put(&[json!({"id": id})])).unwrap();
            }
            client.sql.run(if writes == 1 { end } else { "COMMIT" });
        }
        visits.rotate_left(usize::from(!is_short_first));
        visits.into_iter().for_each(|visit| visit.keep().unwrap());

        let (next, trust) = (client.try_ask("notes", &get("0")), client.session.trust());
        if end == "COMMIT" {
            assert_eq!(next, Ok(json!({"doc": {"id": 0}})));
            assert_eq!(trust.checkpoints("acme", Subject::Vault("notes")).unwrap().len(), 1);
        } else {
            assert!(next.unwrap_err().message.contains("does not descend from"));
            trust.forget_checkpoints(None, Some("notes")).unwrap();
        }
    }
}

#[test]
fn the_proxy_keeps_a_checkpoint_only_once_it_is_committed() {
    let database = database();
    let client = Client::new(&database, &["notes"]);
    let kept = || Visit::new(&client.session, "notes").unwrap().checkpoint().map(|c| c.number);
    let (mut a, mut b) = (database.sealed().connect(), database.sealed().connect());
    b.run(&format!("SET bsse.session = '{}'", a.login("acme")));
    let write = |id: &str| ask(&put(&[json!({"id": id})]).to_string());
    let total = |sql: &mut Session| sql.value(&ask(r#"{"op":"find","query":"*","top":0}"#));
    let counted = |n: u32| format!(r#"{{"hits": [], "total": {n}}}"#);

    a.run(&write("one"));
    a.run(&format!("BEGIN; {}; ROLLBACK", write("undone")));
    a.fails(&format!("{}; SELECT 1 / 0", write("undone")), "22012");
    let name = database.name();
    a.run(&format!("BEGIN; {}; PREPARE TRANSACTION '{name}'", write("undone")));
    a.run(&format!("ROLLBACK PREPARED '{name}'"));
    assert_eq!((total(&mut a), kept()), (counted(1), Some(1)));

    a.run(&format!("BEGIN; {}; SAVEPOINT s; {}; ROLLBACK TO s", write("two"), write("undone")));
    assert_eq!((total(&mut a), total(&mut b), kept()), (counted(2), counted(1), Some(1)));
    a.run("COMMIT");
    assert_eq!((total(&mut b), kept()), (counted(2), Some(2)));

    // A snapshot goes on answering while the trust file moves past it, but cannot start late.
    a.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
    assert_eq!(total(&mut a), counted(2));
    b.run(&write("three"));
    assert_eq!(total(&mut a), counted(2));
    a.fails(&write("late"), "40001");
    a.run("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    b.run(&write("four"));
    a.fails(&ask(r#"{"op":"get","id":"one"}"#), "40001");
    a.run("ROLLBACK");

    // With parameters, in binary.
    let statement = a.prepare("SELECT bsse_vault($1, $2::text) AS reply").unwrap();
    assert_eq!(statement.columns()[0].type_().name(), "jsonb");
    assert_eq!(statement.params()[1].name(), "jsonb");
    let arguments = [
        (&"notes" as _, postgres::types::Type::TEXT),
        (&r#"{"op":"get","id":"x"}"# as _, postgres::types::Type::TEXT),
    ];
    let rows = a.query_typed("SELECT bsse_vault($1, $2)", &arguments).unwrap();
    assert_eq!(rows[0].get::<_, Binary>(0).0, b"\x01{\"doc\": null}");
}

#[test]
fn the_library_keeps_a_checkpoint_only_once_it_is_committed() {
    let Client { mut sql, session } = Client::new(&database(), &["notes"]);
    let vault = Vault::new(&session, "notes");
    let write = put(&[json!({"id": "a"})]).to_string();
    let kept = || Visit::new(&session, "notes").unwrap().checkpoint().map(|c| c.number);

    vault.transaction(sql.transaction().unwrap()).unwrap().request(&write).unwrap();
    let mut failed = vault.transaction(sql.transaction().unwrap()).unwrap();
    failed.request(&write).unwrap();
    failed.sql.batch_execute("SELECT 1 / 0").unwrap_err();
    failed.commit().unwrap_err();
    sql.run("BEGIN");
    assert_eq!(vault.request(&mut sql, &write).unwrap_err().code, Code::new("25001"));
    sql.run("ROLLBACK");
    assert_eq!(kept(), Some(0));

    let mut transaction = vault.transaction(sql.transaction().unwrap()).unwrap();
    transaction.request(&write).unwrap();
    transaction.commit().unwrap();
    assert_eq!(kept(), Some(1));
    assert_eq!(vault.get(&mut sql, "a").unwrap(), Some(json!({"id": "a"})));
}

#[test]
fn a_request_counts_once_and_a_reply_answers_only_its_request() {
    let mut client = Client::new(&database(), &["notes", "other"]);
    client.ask("notes", &put(&[json!({"id": "a"})]));
    let Client { sql, session } = &mut client;
    let (mut visit, request) = (Visit::new(session, "notes").unwrap(), get("a").to_string());
    let (mut call, mut reply) = Default::default();
    let mut record = |message: &[u8]| {
        (call, reply) = (message.to_vec(), carry(sql, "notes", message)?);
        Ok(Vec::clone(&reply))
    };
    visit.request(session, &mut record, &request).unwrap().unwrap();

    assert_eq!(carry(sql, "notes", &call).unwrap_err().code, Code::INSUFFICIENT_PRIVILEGE);
    let replayed = visit.request(session, &mut |_: &[u8]| Ok(reply.clone()), &request);
    assert_eq!(replayed.unwrap_err().code, Code::DATA_CORRUPTED);
    let misrouted = visit.request(session, &mut |call: &[u8]| carry(sql, "other", call), &request);
    assert_eq!(misrouted.unwrap_err().code, Code::PROTOCOL_VIOLATION);
}

fn ask(request: &str) -> String {
    format!("SELECT bsse_vault('notes', '{request}')")
}

/// A value of any type, as it came.
struct Binary(Vec<u8>);

impl postgres::types::FromSql<'_> for Binary {
    fn from_sql(
        _: &postgres::types::Type,
        bytes: &[u8],
    ) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(bytes.to_vec()))
    }

    fn accepts(_: &postgres::types::Type) -> bool {
        true
    }
}
