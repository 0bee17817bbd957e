//! Devices of a sealed keyring: what the server sees, and what it can ask the worker for.

use std::env;

use bsse_client::{Command, DeviceChange, IndexShape};
use bsse_device::Reading;
use bsse_tests::{
    MEMBER, PASSWORD,
    proxy::{Proxy, Recorder},
    succeed,
};

use super::{Device, TABLE, exactly};
use crate::sealed::{Sealed, public_key};

#[test]
fn through_the_proxy_the_server_sees_no_key_and_no_word() {
    let direct = bsse_tests::database();
    let recorder = Recorder::start(&direct);
    let watched = direct.through(recorder.port);
    let proxy = Proxy::start(&mut Proxy::command(&watched));
    let mut sql = direct.through(proxy.port).logged_in("acme");
    sql.run(TABLE);
    let row = sql.query_one("SELECT bsse_create_device_key($1, $2, $3)", &[&"lighthouse", &64, &1]);
    let key: String = row.unwrap().get(0);
    let device = Device(key.parse().unwrap());
    for (id, text) in ["cormorant sighted", "petrel sighted", "Cormorant gone"].iter().enumerate() {
        watched.connect().run(&device.insert(id, text));
    }

    assert_eq!(sql.rows(&exactly("'lighthouse', 'cormorant'")), ["0", "2"]);
    assert_eq!(sql.rows(&exactly("word => 'kittiwake'::text, name => '*'")), [""; 0]);
    let bound = "SELECT body FROM reading WHERE filter @@ bsse_trapdoor($1, $2) \
                 AND bsse_matches(filter, body, bsse_trapdoor($1, $2))";
    let found = sql.query_one(bound, &[&"lighthouse", &"petrel"]).unwrap();
    assert_eq!(found.get::<_, &str>(0), "petrel sighted");
    let like = "SELECT id FROM reading WHERE body LIKE '%sighted' ORDER BY id";
    sql.fails(like, "42501");
    sql.run("SELECT bsse_allow_device_comparisons('lighthouse')");
    assert_eq!(sql.rows(like), ["0", "1"]);
    sql.fails("SELECT FROM reading WHERE filter @@ 'kittiwake'", "0A000");
    sql.fails("SELECT bsse_matches(filter, body, 'kittiwake') FROM reading", "0A000");
    // The proxy learns of this filter from the server's catalog.
    direct.connect().run("CREATE TABLE elsewhere (bits bsse_bloom)");
    sql.fails("SELECT FROM elsewhere WHERE bits @@ 'kittiwake'", "0A000");
    direct.connect().run("CREATE DOMAIN mesh AS bsse_bloom; CREATE DOMAIN fine AS mesh; CREATE TABLE netted (net fine)");
    sql.fails("SELECT FROM netted WHERE net @@ 'kittiwake'", "0A000");
    let computed = sql.try_table(&exactly("'*', lower('Kittiwake')")).unwrap_err();
    assert!(computed.as_db_error().unwrap().message().contains("the server computes"));

    sql.run("SELECT bsse_withdraw_device_key('lighthouse')");
    sql.fails(like, "42501");
    watched.connect().fails(&device.insert(3, "petrel"), "42501");
    sql.run("SELECT bsse_drop_device_key('lighthouse')");
    assert_eq!(sql.number("SELECT count(*) FROM bsse_device_keys()"), 0);

    assert_eq!(recorder.find(&[&key, "cormorant", "petrel", "kittiwake", "sighted"]), [""; 0]);
    assert!(!recorder.find(&["lighthouse"]).is_empty());
}

#[test]
fn the_token_alone_gets_no_key_no_trapdoor_and_no_answer() {
    let database = bsse_tests::database();
    let mut db = Sealed::new(&database);
    db.run(TABLE);
    let key = db.session.create_device_key(&mut *db.sql, "hall", 128, 9).unwrap();
    let hall = Device(key.parse().unwrap());
    database.connect().run(&hall.insert(1, "door"));
    let word = format!("'{}'::bsse_text", db.session.seal_word("door").unwrap().text());
    assert_eq!(db.rows(&exactly(&format!("'hall', {word}"))), ["1"]);

    db.refused("SELECT bsse_create_device_key('mine')", "sealed channel");
    db.refused("SELECT bsse_withdraw_device_key('hall')", "command");
    let withdraw = Command::ChangeDeviceKey { name: "hall".into(), change: DeviceChange::Withdraw };
    db.session.authorize(&mut *db.sql, withdraw).unwrap();
    db.refused("SELECT bsse_withdraw_device_key('yard')", "command");
    db.refused("SELECT bsse_drop_device_key('hall')", "command");

    db.refused("SELECT bsse_trapdoor('hall', 'door')", "no plaintext");
    // The worker checks the word again, whatever trapdoor the server has put it in.
    let genuine = db.sql.value(&format!("SELECT bsse_trapdoor('hall', {word})"));
    let entries = &genuine[..2 + 2 * (4 + 35)];
    let unfit =
        ["<<text eq door>>", "<<text like door>>", "<<text store door>>"].map(|w| db.fill(w));
    for other in unfit.into_iter().chain([format!("'{}'", hall.seal(Reading::Text("door")))]) {
        db.refused(&format!("SELECT bsse_trapdoor('hall', {other}::bsse_text)"), "word");
        let bytes = bsse_wire::value::from_text(other.trim_matches('\'').as_bytes()).unwrap();
        let spliced = format!("'{entries}{}'", hex::encode(bytes));
        db.refused(&format!("SELECT bsse_matches(filter, body, {spliced}) FROM reading"), "word");
    }
    let against_probe =
        format!("SELECT bsse_matches(filter, <<text eq door>>, '{genuine}') FROM reading");
    db.refused(&against_probe, "comparison");
    db.refused(&format!("SELECT FROM reading WHERE body = {word}"), "comparison");

    db.log_in_again();
    db.refused(&format!("SELECT bsse_trapdoor('hall', {word})"), "word");
}

/// With a stolen device the server can seal what it likes. It must not get to set that beside the
/// keyring's other values.
#[test]
fn readings_are_never_compared_or_indexed_with_stored_values() {
    let database = bsse_tests::database();
    let mut db = Sealed::new(&database);
    db.run(TABLE);
    let key = db.session.create_device_key(&mut *db.sql, "hall", 128, 9).unwrap();
    database.connect().run(&Device(key.parse().unwrap()).insert(1, "guess"));
    db.run("CREATE TABLE note (id int PRIMARY KEY, body bsse_text)");
    let create = Command::CreateSearchIndex(IndexShape::new(&["body"], &[]));
    db.command(create, "bsse_create_search_index('note', '{body}')");
    db.run("INSERT INTO note VALUES (1, <<text note.body guess>>)");

    db.refused("SELECT FROM note, reading WHERE note.body = reading.body", "allowed");
    db.refused("INSERT INTO note SELECT 2, body FROM reading", "indexes no");
    let printed = db.sql.value("SELECT body FROM reading");
    db.refused(&format!("INSERT INTO note VALUES (2, '{printed}')"), "indexes no");
}

/// Nor beside a probe, which may be meant for any column, until the owner trusts the key.
#[test]
fn readings_meet_probes_only_while_the_owner_allows_it() {
    let database = bsse_tests::database();
    let mut db = Sealed::new(&database);
    let [hall, yard] = ["hall", "yard"].map(|name| {
        let key = db.session.create_device_key(&mut *db.sql, name, 128, 9).unwrap();
        format!("'{}'::bsse_text", Device(key.parse().unwrap()).seal(Reading::Text("guess")))
    });
    let tests = |reading: &str| {
        [
            format!("SELECT {reading} = <<text eq guess>>::bsse_text"),
            format!("SELECT <<text eq guess>>::bsse_text = {reading}"),
            format!("SELECT {reading} LIKE <<text like g%>>::bsse_text"),
        ]
    };
    db.refused("SELECT bsse_allow_device_comparisons('hall')", "command");
    tests(&hall).iter().for_each(|test| db.refused(test, "compares no reading"));

    db.session.allow_device_comparisons(&mut *db.sql, "hall").unwrap();
    assert_eq!(db.rows("SELECT name FROM bsse_device_keys() WHERE comparable"), ["hall"]);
    tests(&hall).iter().for_each(|test| assert_eq!(db.rows(test), ["t"]));
    tests(&yard).iter().for_each(|test| db.refused(test, "compares no reading"));

    // The server skips the calls that follow two commands, and then tries to use the first.
    for change in [DeviceChange::AllowComparisons, DeviceChange::Withdraw] {
        let command = Command::ChangeDeviceKey { name: "hall".into(), change };
        db.session.authorize(&mut *db.sql, command).unwrap();
    }
    db.refused("SELECT bsse_allow_device_comparisons('hall')", "command");
    tests(&hall).iter().for_each(|test| db.refused(test, "compares no reading"));
}

#[test]
fn the_example_finds_the_sensors_readings_and_the_command_manages_their_keys() {
    let database = bsse_tests::database();
    let folder = tempfile::tempdir().unwrap();
    let command = |program: &str| {
        let mut command = database.command(program);
        command.env("BSSE_TRUST", folder.path().join("trust.toml")).env("BSSE_PASSWORD", PASSWORD);
        command
    };
    let example = env::current_exe().unwrap().parent().unwrap().with_file_name("examples/sensors");
    let worker = public_key(database.cluster()).to_string();
    let printed = succeed(command(example.to_str().unwrap()).arg(worker));
    let found: Vec<_> = printed.lines().skip(1).collect();
    assert_eq!(found, ["attic 09:17 temp=19 SMOKE", "kiln 09:42 temp=22 SMOKE"]);

    let device = |arguments: &[&str]| {
        let login = ["--keyring", "sensors", "--member", MEMBER];
        succeed(command("bsse").arg("device").args(arguments).args(login))
    };
    let yard = Device(device(&["create", "yard", "--bits", "256"]).parse().unwrap());
    assert_eq!(yard.0.shape().bits(), 256);
    device(&["withdraw", "yard"]);
    let listed: serde_json::Value = serde_json::from_str(&device(&["list", "--json"])).unwrap();
    let states =
        listed.as_array().unwrap().iter().map(|k| format!("{} {}", k["name"], k["withdrawn"]));
    let expected = [r#""attic" false"#, r#""hall" false"#, r#""kiln" false"#, r#""yard" true"#];
    assert_eq!(states.collect::<Vec<_>>(), expected);
}
