//! What a relay and a server that record everything have to show for it.

use std::{env, fs};

use bsse_client::{Command, IndexShape, Relay, Session};
use bsse_tests::{Options, PASSWORD, scan, succeed, tap::Tap};

use super::{Sealed, ana, public_key};

#[test]
fn neither_a_relay_nor_the_server_sees_a_password_value_or_query() {
    let cluster = Options::for_tests().tcp().set("log_statement", "all").start();
    let tap = Tap::install(&cluster);
    let database = cluster.database();
    let mut db = Sealed::new(&database);

    let mut seen = Vec::new();
    let mut relay = |message: &[u8]| {
        let answer = db.sql.relay(message)?;
        seen.extend([message, &answer].concat());
        Ok(answer)
    };
    let recovery_key = bsse_client::create_keyring(&mut relay, &db.trust, &ana("team")).unwrap();
    db.session = Session::login(&mut relay, &db.trust, &ana("team")).unwrap();
    db.session.join(&mut *db.sql, false).unwrap();
    db.run("CREATE TABLE note (id int PRIMARY KEY, visible text, body bsse_text)");
    let create = Command::CreateSearchIndex(IndexShape::new(&["body"], &[]));
    db.command(create, "bsse_create_search_index('note', '{body}')");
    db.run("INSERT INTO note VALUES (1, 'decoyword', <<text note.body quetzalcoatl nests>>)");
    let found = "SELECT body, bsse_headline(body, <<query quetzalcoatl>>) \
                 FROM bsse_search(<<query quetzalcoatl OR axolotl>>) JOIN note USING (id) \
                 WHERE body <> <<text eq xylophone>>";
    assert_eq!(db.rows(found), ["quetzalcoatl nests|<b>quetzalcoatl</b> nests"]);
    db.sql.fails(&db.fill("SELECT bsse_count(<<query axolotl:(quetzalcoatl>>)"), "42601");
    db.run("CHECKPOINT");

    let folder = tempfile::tempdir().unwrap();
    let to_and_from_worker: Vec<_> = tap.take().into_iter().flat_map(|turn| turn.bytes).collect();
    fs::write(folder.path().join("worker"), to_and_from_worker).unwrap();
    fs::write(folder.path().join("relay"), seen).unwrap();
    fs::write(folder.path().join("log"), cluster.log()).unwrap();
    let secrets = [PASSWORD, &recovery_key, "quetzalcoatl", "axolotl", "xylophone"];
    assert_eq!(scan::find(folder.path(), &secrets), [""; 0]);
    assert_eq!(scan::find(&cluster.data_dir().join("pg_wal"), &secrets), [""; 0]);
    assert_eq!(scan::find(&folder.path().join("log"), &["decoyword"]).len(), 1);
    for recording in ["worker", "relay"] {
        assert!(!scan::find(&folder.path().join(recording), &["team"]).is_empty());
    }
}

#[test]
fn the_example_runs() {
    let database = bsse_tests::database();
    let program = env::current_exe().unwrap().parent().unwrap().with_file_name("examples/notes");
    let folder = tempfile::tempdir().unwrap();
    let mut example = database.command(program.to_str().unwrap());
    example.env("BSSE_TRUST", folder.path().join("trust.toml")).env("BSSE_PASSWORD", PASSWORD);
    let printed = succeed(example.arg(public_key(database.cluster()).to_string()));
    assert_eq!(printed.lines().nth(1), Some("2: The <b>kiln</b> is booked for Friday."));
}
