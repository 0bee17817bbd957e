//! Devices that write with no login, and analysts who find their readings.

mod sealed;

use bsse_crypto::fill_random;
use bsse_device::{DeviceKey, Filter, Reading};
use bsse_tests::{Database, Options, PASSWORD, Session, identifier, literal, succeed, tap::Tap};
use fastrand::Rng;

const TABLE: &str = "CREATE TABLE reading (id int PRIMARY KEY, body bsse_text, filter bsse_bloom)";

/// A provisioned device. Its randomness is the system's: no test here counts false positives
/// closely.
struct Device(DeviceKey);

impl Device {
    /// `arguments` are those of `bsse_create_device_key`.
    fn new(owner: &mut Session, arguments: &str) -> Self {
        Self(owner.value(&format!("SELECT bsse_create_device_key({arguments})")).parse().unwrap())
    }

    fn seal(&self, reading: Reading) -> String {
        self.0.seal(reading, fill_random, &mut [0; 512]).unwrap().to_string()
    }

    fn filter(&self, text: &str) -> Vec<u8> {
        self.0.filter(text, fill_random, &mut [0; Filter::MAX_LEN]).unwrap().as_bytes().to_vec()
    }

    fn row(&self, id: usize, text: &str) -> String {
        let filter = self.filter(text);
        format!(
            "({id}, '{}', '{}')",
            self.seal(Reading::Text(text)),
            Filter::parse(&filter).unwrap()
        )
    }

    fn insert(&self, id: usize, text: &str) -> String {
        format!("INSERT INTO reading VALUES {}", self.row(id, text))
    }
}

/// The statement that finds readings exactly. `arguments` are those of `bsse_trapdoor`.
fn exactly(arguments: &str) -> String {
    format!(
        "SELECT id FROM reading WHERE bsse_matches(filter, body, bsse_trapdoor({arguments})) ORDER BY id"
    )
}

/// A connection with no login, of a role that may only add readings.
fn gateway(database: &Database) -> Session {
    let (mut sql, role) = (database.connect(), identifier(&format!("gateway_{}", database.name())));
    sql.run(&format!(
        "CREATE ROLE {role}; GRANT INSERT ON reading TO {role}; SET SESSION AUTHORIZATION {role}"
    ));
    sql
}

#[test]
fn filters_miss_no_reading_and_the_exact_form_adds_none() {
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    sql.run(TABLE);
    // Half of all words pass a filter of the first key.
    let devices =
        ["'hall-1', 64, 1", "'hall-2'", "'yard', 1024, 16"].map(|a| Device::new(&mut sql, a));
    let vocabulary = ["door", "Open", "OPEN", "open.", "temp=21.5", "Été", "été", "o'clock", "x"];
    let mut rng = Rng::with_seed(1);
    let mut text = |_| {
        let words =
            (0..rng.usize(0..5)).map(|_| rng.choice(vocabulary).unwrap()).collect::<Vec<_>>();
        words.join(rng.choice([" ", "\t", " \r\n"]).unwrap())
    };
    let texts: Vec<_> = (0..300).map(&mut text).collect();
    let rows: Vec<_> = texts.iter().enumerate().map(|(id, t)| devices[id % 3].row(id, t)).collect();
    gateway(&database).run(&format!("INSERT INTO reading VALUES {}", rows.join(", ")));
    assert_eq!(sql.rows("SELECT body FROM reading ORDER BY id"), texts);

    let mut false_positives = 0;
    for word in vocabulary.into_iter().chain(["DOOR", "absent"]) {
        for (name, keys) in [("*", 0..3), ("hall-*", 0..2), ("yard", 2..3)] {
            let holds =
                |id: &usize| texts[*id].split_whitespace().any(|w| w.eq_ignore_ascii_case(word));
            let ids = (0..texts.len()).filter(|id| keys.contains(&(id % 3))).filter(holds);
            let expected: Vec<_> = ids.map(|id| id.to_string()).collect();
            let arguments = format!("'{name}', {}, skip_others => {}", literal(word), name != "*");
            assert_eq!(sql.rows(&exactly(&arguments)), expected, "{arguments}");
            let passed = sql.rows(&format!(
                "SELECT id FROM reading WHERE filter @@ bsse_trapdoor({arguments})"
            ));
            assert!(expected.iter().all(|id| passed.contains(id)), "{arguments}");
            false_positives += passed.len() - expected.len();
        }
    }
    assert!(false_positives > 100, "the exact form had little to remove");

    sql.run("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0");
    let doors = texts.iter().filter(|text| text.contains("door")).count();
    assert_eq!(sql.rows(&exactly("'*', 'door'")).len(), doors);
}

#[test]
fn readings_of_other_types_and_in_binary_are_ordinary_values() {
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    let device = Device::new(&mut sql, "'kiln'");
    sql.run("CREATE TABLE heat (degrees bsse_float8, state bsse_jsonb, filter bsse_bloom)");

    // A driver that knows none of our types sends the bytes as they are.
    let mut gateway = database.connect();
    for degrees in [900.5, 20.0] {
        let filter = device.filter("firing");
        let [degrees, state] =
            [Reading::Float8(degrees), Reading::Jsonb(r#"{"lid":"shut"}"#)].map(|reading| {
                device.0.seal(reading, fill_random, &mut [0; 128]).unwrap().as_bytes().to_vec()
            });
        let mut copy = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x03".to_vec();
        for field in [degrees, state, filter] {
            copy.extend((field.len() as u32).to_be_bytes().into_iter().chain(field));
        }
        gateway.copy("COPY heat FROM STDIN (FORMAT binary)", &copy);
    }
    let hot = "SELECT degrees, state FROM heat WHERE filter @@ bsse_trapdoor('kiln', 'firing') AND degrees > 100";
    assert_eq!(sql.rows(hot), [r#"900.5|{"lid": "shut"}"#]);
    assert_eq!(sql.value("SELECT sum(degrees) FROM heat"), "920.5");
    assert_eq!(
        sql.value("SELECT bool_and(bsse.bloom_send(filter) = filter::bytea) FROM heat"),
        "t"
    );
}

#[test]
fn a_filter_of_the_wrong_length_or_key_is_an_error() {
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    let [hall, _] = ["'hall'", "'yard'"].map(|name| Device::new(&mut sql, name));
    let bloom = |bytes: &[u8]| format!("'\\x{}'::bytea::bsse_bloom", hex::encode(bytes));
    let test =
        |bytes: &[u8], name| format!("SELECT {} @@ bsse_trapdoor('{name}', 'door')", bloom(bytes));
    let filter = hall.filter("door");
    assert_eq!(sql.value(&test(&filter, "hall")), "t");

    let id = sql.value("SELECT id FROM bsse_device_keys() WHERE name = 'hall'");
    assert_eq!(sql.value(&format!("SELECT bsse_device_key_id({})", bloom(&filter))), id);
    let other_key = format!("a filter is of device key {id}, which the trapdoor is not for");
    assert_eq!(sql.fails(&test(&filter, "yard"), "22023").message(), other_key);
    let cut = sql.fails(&test(&filter[..47], "hall"), "22026");
    assert_eq!(cut.message(), "the filter has 120 bits, but its header says 128");
    let mut shorter = filter[..40].to_vec();
    shorter[18] = 64;
    assert_eq!(
        sql.fails(&test(&shorter, "hall"), "22026").message(),
        "a filter has 64 bits and 9 hashes, but its device key has 128 bits and 9 hashes"
    );

    // Another keyring's key of the same name is another key, also within one transaction.
    sql.run(&format!("BEGIN; {}", test(&filter, "hall")));
    sql.create_keyring("zenith");
    sql.login("zenith");
    Device::new(&mut sql, "'hall'");
    assert_eq!(sql.fails(&test(&filter, "hall"), "22023").message(), other_key);
}

#[test]
fn a_device_key_opens_its_own_readings_and_nothing_else() {
    use bsse_wire::value::{Value, from_text};
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    let stolen = sql.value("SELECT bsse_create_device_key('hall')");
    let (hall, yard) = (Device(stolen.parse().unwrap()), Device::new(&mut sql, "'yard'"));
    sql.run(&format!("{TABLE}; INSERT INTO reading VALUES (3, 'by a member')"));
    let mut thief = database.connect();
    thief.run(&[hall.insert(1, "door"), yard.insert(2, "door")].join(";"));

    let bytes = thief.value(&format!(
        "SELECT encode(decode(translate(substr('{stolen}', 15), '-_', '+/'), 'base64'), 'hex')"
    ));
    let key = bsse_crypto::Key::from_slice(&hex::decode(bytes).unwrap()[35..67]).unwrap();
    let opens = |text: &String| {
        Value::parse(&from_text(text.as_bytes()).unwrap()).unwrap().open(&key).is_ok()
    };
    let bodies = thief.rows("SELECT body FROM reading ORDER BY id");
    assert_eq!(bodies.iter().map(opens).collect::<Vec<_>>(), [true, false, false]);
    let word = bsse_device::Word::only(b"door").unwrap();
    assert_ne!(hall.0.trapdoor(word).expose(), yard.0.trapdoor(word).expose());
}

#[test]
fn withdrawing_refuses_new_readings_and_keeps_old_ones_through_a_dump() {
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    sql.run(TABLE);
    let [hall, yard] = ["'hall'", "'yard'"].map(|name| Device::new(&mut sql, name));
    let mut gateway = gateway(&database);
    gateway.run(&hall.insert(1, "door open"));

    // An open transaction is no way round it, nor is posing as a restore.
    gateway.run(&format!("BEGIN ISOLATION LEVEL REPEATABLE READ; {}", yard.insert(2, "door")));
    sql.run("SELECT bsse_withdraw_device_key('hall')");
    assert!(gateway.fails(&hall.insert(3, "door"), "42501").message().ends_with("was withdrawn"));
    gateway.run("ROLLBACK; SET check_function_bodies = off");
    let (body, filter) = (hall.seal(Reading::Text("door")), hex::encode(hall.filter("door")));
    for values in
        [format!("'{body}'"), format!("'{body}'::text"), format!("NULL, '\\x{filter}'::bytea")]
    {
        gateway.fails(&format!("INSERT INTO reading VALUES (3, {values})"), "42501");
    }
    gateway.run(&yard.insert(2, "door shut"));

    let file = tempfile::NamedTempFile::new().unwrap();
    database.dump(file.path(), &["--format=custom"]);
    let copy = database.cluster().empty_database();
    succeed(&mut copy.restore(file.path()));
    let mut restored = copy.connect();
    restored.fails(&hall.insert(3, "door"), "42501");
    restored.run(&yard.insert(3, "gate"));
    restored.login("acme");
    for sql in [&mut sql, &mut restored] {
        assert_eq!(sql.rows(&exactly("'*', 'door'")), ["1", "2"]);
        assert_eq!(sql.value("SELECT body FROM reading WHERE id = 1"), "door open");
    }

    // Dropping is the worker's doing, and a new key of the same name undoes none of it.
    sql.run("SELECT bsse_drop_device_key('hall')");
    Device::new(&mut sql, "'hall'");
    sql.fails("SELECT body FROM reading WHERE id = 1", "42501");
    sql.fails(&exactly("'*', 'door'"), "22023");
    assert_eq!(sql.rows(&exactly("'*', 'door', skip_others => true")), ["2"]);
}

#[test]
fn owners_manage_keys_readers_search_and_devices_outlast_rotation() {
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    sql.run(TABLE);
    let hall = Device::new(&mut sql, "'hall'");
    database.connect().run(&hall.insert(1, "door"));
    sql.run("SELECT bsse_rotate_keys()");
    database.connect().run(&hall.insert(2, "door"));
    sql.run("INSERT INTO reading VALUES (3, 'by a member'); SELECT bsse_rotate_keys()");
    sql.run("CALL bsse_reencrypt('reading')");
    assert_eq!(sql.rows("SELECT is_newest, stored_values FROM bsse_epochs('reading')"), ["t|1"]);
    for access in ["writer", "reader"] {
        sql.run(&format!("SELECT bsse_add_member('{access}', '{PASSWORD}', '{access}')"));
        let mut member = database.connect();
        member.run(&format!("SELECT bsse_login('acme', '{access}', '{PASSWORD}')"));
        assert_eq!(member.rows(&exactly("'hall', 'door'")), ["1", "2"]);
        assert_eq!(member.rows("SELECT name FROM bsse_device_keys()"), ["hall"]);
        for call in
            ["create_device_key('yard')", "withdraw_device_key('hall')", "drop_device_key('hall')"]
        {
            member.fails(&format!("SELECT bsse_{call}"), "42501");
        }
    }
}

#[test]
fn writing_and_testing_filters_need_no_worker() {
    // An ANALYZE would have the backend ask about its session again.
    let cluster = Options::for_tests().tcp().set("autovacuum", "off").start();
    let (tap, database) = (Tap::install(&cluster), cluster.database());
    let mut sql = database.logged_in("acme");
    sql.run(TABLE);
    let hall = Device::new(&mut sql, "'hall', 1024, 32");
    let rows: Vec<_> =
        (0..200).map(|id| hall.row(id, if id < 3 { "door" } else { "gate" })).collect();
    let round_trips = |sql: &mut Session, statement: &str| {
        tap.take();
        let rows = sql.rows(statement).len();
        (rows, tap.take().iter().filter(|turn| turn.to_worker).count())
    };
    let mut outsider = database.connect();
    let insert = format!("INSERT INTO reading VALUES {}", rows.join(", "));
    assert_eq!(round_trips(&mut outsider, &insert), (0, 0));

    // One for the trapdoor, after one for the session's key the first time, then one for each match that is checked.
    let scan = "SELECT id FROM reading WHERE filter @@ bsse_trapdoor('hall', 'door')";
    assert_eq!(round_trips(&mut sql, scan), (3, 2));
    assert_eq!(round_trips(&mut sql, &exactly("'hall', 'door'")), (3, 1 + 3));

    // Whoever is handed a trapdoor can use it, on later readings too.
    let trapdoor = sql.value("SELECT bsse_trapdoor('hall', 'door')");
    outsider.run(&hall.insert(200, "door"));
    let scan = format!("SELECT id FROM reading WHERE filter @@ '{trapdoor}'");
    assert_eq!(round_trips(&mut outsider, &scan), (4, 0));
}
