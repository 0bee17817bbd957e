//! New key epochs: re-encryption, and how sessions follow.

mod sessions;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use bsse_tests::manual::Page;
use bsse_tests::{Database, Session, eventually};
use bsse_wire::EpochId;
use bsse_wire::value::{Header, Value, from_text};

const MAIL: &str = "
    CREATE TABLE mail (id int PRIMARY KEY, email bsse_text, city bsse_text, body bsse_text, edits int DEFAULT 0);
    SELECT bsse_create_blind_index('mail', 'email', is_unique => true), bsse_create_blind_index('mail', 'city');
    SELECT bsse_create_search_index('mail', '{body}')";

const REENCRYPT: &str = "CALL bsse_reencrypt('mail')";

/// Whether each epoch that `mail` uses is the newest, and its values.
const USAGE: &str = "SELECT is_newest, stored_values FROM bsse_epochs('mail')";

fn add(sql: &mut Session, ids: impl Iterator<Item = i64>) {
    let row = |id: i64| format!("({id}, 'user{id}', 'city{}', 'note word{}')", id % 20, id % 7);
    let rows: Vec<_> = ids.map(row).collect();
    sql.run(&format!("INSERT INTO mail VALUES {}", rows.join(", ")));
}

/// Asserts that lookups, uniqueness and search are right for the rows that [`add`] made up to `last`.
#[track_caller]
fn assert_right(sql: &mut Session, last: i64) {
    let ids = |wanted: fn(&i64) -> bool| (1..=last).filter(wanted).collect::<Vec<_>>();
    assert_eq!(sql.search("*"), ids(|_| true));
    assert_eq!(sql.search("word3"), ids(|id| id % 7 == 3));
    assert_eq!(sql.number("SELECT bsse_count('note')"), last);
    let in_city: Vec<_> = ids(|id| id % 20 == 1).iter().map(|id| format!("user{id}")).collect();
    assert_eq!(sql.rows("SELECT email FROM mail WHERE city = 'city1' ORDER BY id"), in_city);
    for id in [1, last / 2, last] {
        assert_eq!(sql.number(&format!("SELECT id FROM mail WHERE email = 'user{id}'")), id);
        let duplicate = format!("INSERT INTO mail VALUES (-1, 'user{id}') ON CONFLICT (email)");
        assert!(sql.rows(&format!("{duplicate} DO NOTHING RETURNING id")).is_empty());
    }
}

/// The values that a query returns with no login.
fn stored(database: &Database, query: &str) -> Vec<Vec<u8>> {
    let cells = database.connect().table(query).into_iter().flatten().flatten();
    cells.map(|cell| from_text(cell.as_bytes()).unwrap()).collect()
}

fn epoch_of(value: &[u8]) -> EpochId {
    Value::parse(value).unwrap().header.epoch
}

fn epochs(values: &[Vec<u8>]) -> BTreeSet<EpochId> {
    values.iter().map(|value| epoch_of(value)).collect()
}

fn waits_for_a_row(sql: &mut Session, pid: i64) -> bool {
    sql.value(&format!("SELECT cardinality(pg_blocking_pids({pid})) > 0")) == "t"
}

fn answers_are_right_throughout(database: &Database, through: &Database) {
    let mut sql = through.logged_in("acme");
    sql.run(MAIL);
    add(&mut sql, 1..=100);
    sql.run("SELECT bsse_merge('mail')");
    assert_right(&mut sql, 100);
    let values = "SELECT email, city, body FROM mail WHERE id <= 100 ORDER BY id";
    let before = stored(database, values);

    sql.run("BEGIN; SELECT bsse_rotate_keys()");
    add(&mut sql, 101..=110);
    assert_eq!(sql.rows(USAGE), ["f|300", "t|30"]);
    assert_right(&mut sql, 110);
    sql.run(REENCRYPT);
    assert_eq!(sql.rows(USAGE), ["t|330"]);
    assert_right(&mut sql, 110);
    sql.run("ROLLBACK");
    assert_right(&mut sql, 100);
    add(&mut sql, 101..=110);
    assert_eq!(sql.rows(USAGE), ["t|330"]);
    assert_eq!(stored(database, values), before);

    sql.run("SELECT bsse_rotate_keys()");
    add(&mut sql, 111..=120);
    assert_right(&mut sql, 120);
    sql.fails("INSERT INTO mail VALUES (-1, 'user1')", "23505");

    // A locked row holds the call up half-way, and there it is killed.
    let (mut victim, mut holder) = (through.connect(), database.connect());
    victim.run(&format!("SET bsse.session = '{}'", sql.login("acme")));
    let pid = victim.number("SELECT pg_backend_pid()");
    holder.run("BEGIN; SELECT FROM mail WHERE id = 70 FOR UPDATE");
    let call = thread::spawn(move || victim.try_table(REENCRYPT).is_ok());
    eventually("the call waits", || waits_for_a_row(&mut holder, pid));
    let half_way = sql.rows(USAGE);
    assert!(half_way.len() == 2 && half_way[1] != "t|30", "{half_way:?}");
    assert_right(&mut sql, 120);
    // It holds no other row meanwhile.
    sql.run("SELECT FROM mail WHERE id <> 70 FOR UPDATE NOWAIT");
    holder.run(&format!("SELECT pg_terminate_backend({pid})"));
    assert!(!call.join().unwrap());
    holder.run("ROLLBACK");
    assert_eq!(sql.rows(USAGE), half_way);
    assert_right(&mut sql, 120);

    let segments = "SELECT DISTINCT segment FROM bsse.search_1_blocks";
    let old_segments = holder.rows(segments);
    sql.run(REENCRYPT);
    assert_eq!(sql.rows("SELECT * FROM bsse_epochs()"), ["mail|2|t|360|1"]);
    assert_right(&mut sql, 120);
    assert!(holder.rows(segments).iter().all(|segment| !old_segments.contains(segment)));

    // Only the epoch has changed: not a value's size, tag, label or intent.
    let after = stored(database, values);
    assert!(epochs(&after).is_disjoint(&epochs(&before)));
    for (old, new) in before.iter().zip(&after) {
        let [was, is] = [old, new].map(|value| Value::parse(value).unwrap().header);
        assert_eq!((Header { epoch: is.epoch, ..was }, old.len()), (is, new.len()));
    }

    let versions =
        "SELECT xmin::text FROM mail UNION ALL SELECT manifest_id::text FROM bsse.search_1_parts";
    let settled = holder.rows(versions);
    sql.run(REENCRYPT);
    assert_eq!(holder.rows(versions), settled);
}

#[test]
fn answers_are_right_before_during_and_after_a_direct_rotation() {
    let database = bsse_tests::database();
    answers_are_right_throughout(&database, &database);
}

#[test]
fn answers_are_right_before_during_and_after_a_sealed_rotation() {
    let database = bsse_tests::database();
    answers_are_right_throughout(&database, &database.sealed());
}

#[test]
fn no_update_is_lost_beside_reencryption() {
    const ROWS: usize = 600;
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    sql.run(MAIL);
    add(&mut sql, 1..=ROWS as i64);
    let token = sql.value("SHOW bsse.session");
    let (stop, updates) = (AtomicBool::new(false), AtomicUsize::new(0));
    let write = |seed: u64| {
        let (mut sql, mut random) = (database.join(&token), fastrand::Rng::with_seed(seed));
        while !stop.load(Ordering::Relaxed) && updates.load(Ordering::Relaxed) < 2000 {
            // Half of them move a row and leave its values as they are.
            let (id, other) = (random.usize(1..=ROWS / 2), random.usize(ROWS / 2 + 1..=ROWS));
            sql.run(&format!(
                "BEGIN;
                 UPDATE mail SET edits = edits + 1, body = body::text || ' edit' WHERE email = 'user{id}';
                 UPDATE mail SET edits = edits + 1 WHERE id = {other};
                 COMMIT"
            ));
            updates.fetch_add(1, Ordering::Relaxed);
        }
    };
    thread::scope(|scope| {
        let _writers = [1, 2].map(|seed| scope.spawn(move || write(seed)));
        eventually("the writers write", || updates.load(Ordering::Relaxed) > 4);
        for _ in 0..2 {
            sql.run("SELECT bsse_rotate_keys()");
            sql.run(REENCRYPT);
        }
        stop.store(true, Ordering::Relaxed);
    });

    let updates = updates.into_inner() as i64;
    assert_eq!(sql.number("SELECT sum(edits) FROM mail"), 2 * updates);
    let words = "SELECT sum(cardinality(string_to_array(body::text, ' ')) - 2) FROM mail";
    assert_eq!(sql.number(words), updates);
    let edited = format!("SELECT id FROM mail WHERE edits > 0 AND id <= {} ORDER BY 1", ROWS / 2);
    assert_eq!(sql.rows("SELECT id FROM bsse_search('edit')"), sql.rows(&edited));
    assert_right(&mut sql, ROWS as i64);
    assert_eq!(sql.rows(USAGE), [format!("t|{}", 3 * ROWS)]);
}

#[test]
fn reencryption_reaches_every_value_of_the_keyring_and_nothing_else() {
    let database = bsse_tests::database();
    let (mut sql, mut other) = (database.logged_in("acme"), database.logged_in("zeta"));
    sql.run(
        "CREATE DOMAIN label AS bsse_text;
         CREATE TYPE pair AS (n int, gone int, name label, marks bsse_int4[]);
         ALTER TYPE pair DROP ATTRIBUTE gone;
         CREATE TABLE mail (id int PRIMARY KEY, gone bsse_text, body bsse_text, tag label, grid label[], pairs pair[],
                            touched int DEFAULT 0) PARTITION BY RANGE (id);
         ALTER TABLE mail DROP gone;
         CREATE TABLE low PARTITION OF mail FOR VALUES FROM (0) TO (10);
         CREATE TABLE high PARTITION OF mail DEFAULT;
         CREATE TABLE empty (id int PRIMARY KEY, body bsse_text);
         SELECT bsse_create_search_index('mail', '{body}'), bsse_create_search_index('empty', '{body}');
         INSERT INTO mail VALUES
             (1, repeat('long ', 5000), 'a', '[2:3][0:1]={{b,NULL},{c,d}}', ARRAY[(7, 'e', '{8,9}')::pair, NULL]),
             (2, NULL, NULL, '{}', NULL), (3, 'mover', NULL, NULL, NULL),
             (11, 'short', NULL, array_fill('f'::label, '{200}'), ARRAY[(7, NULL, NULL)::pair]);
         CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.touched := 1; RETURN NEW; END';
         CREATE TRIGGER touch BEFORE UPDATE ON mail FOR EACH ROW EXECUTE FUNCTION touch()",
    );
    other.run("INSERT INTO mail VALUES (12, 'short', 'g')");
    let theirs = "SELECT body, tag FROM mail WHERE id = 12";
    let untouched = stored(&database, theirs);
    let ours = "SELECT * FROM mail WHERE id IN (1, 2, 11) ORDER BY id";
    let before = sql.rows(ours);

    sql.run("SELECT bsse_rotate_keys()");
    assert_eq!(sql.rows("SELECT * FROM bsse_epochs()"), ["empty|1|f|0|1", "mail|1|f|210|2"]);
    sql.run("SET default_transaction_isolation = serializable");
    sql.run("CALL bsse_reencrypt('empty')");

    // The row that the call waits for moves to another partition.
    let mut mover = database.join(&sql.value("SHOW bsse.session"));
    let pid = sql.number("SELECT pg_backend_pid()");
    mover.run("BEGIN; SELECT FROM mail WHERE id = 3 FOR UPDATE");
    thread::scope(|scope| {
        scope.spawn(|| sql.run(REENCRYPT));
        eventually("the call waits", || waits_for_a_row(&mut mover, pid));
        mover.run("UPDATE mail SET id = 13 WHERE id = 3; COMMIT");
    });
    assert_eq!(sql.rows("SELECT * FROM bsse_epochs()"), ["empty|2|t|0|1", "mail|2|t|210|1"]);
    assert_eq!(sql.rows(ours), before);
    assert_eq!(sql.rows("SELECT id FROM bsse_search('short OR mover', 'mail')"), ["11", "13"]);
    assert_eq!(stored(&database, theirs), untouched);
    assert_eq!(other.rows("SELECT id FROM bsse_search('short', 'mail')"), ["12"]);

    sql.run("CREATE VIEW seen AS TABLE mail; CREATE ROLE rotation_guest; GRANT ALL ON mail TO rotation_guest");
    sql.fails("CALL bsse_reencrypt('seen')", "42809");
    sql.fails("CALL bsse_reencrypt(NULL)", "22004");
    database.connect().fails(REENCRYPT, "28000");
    sql.run("SET ROLE rotation_guest");
    sql.fails(REENCRYPT, "42501");
    sql.fails(USAGE, "42501");
    assert!(sql.rows("SELECT * FROM bsse_epochs()").is_empty());
}

#[test]
fn the_manuals_rotation_runs() {
    let (page, database) = (Page::open("rotating-keys.md"), bsse_tests::database());
    let mut sql = database.logged_in("acme");
    sql.run(MAIL);
    add(&mut sql, 1..=10);
    let scripts = [(&database, "rotate"), (&database.sealed(), "rotate"), (&database, "command")];
    for ((database, script), epoch) in scripts.into_iter().zip(2..) {
        page.run(database, script);
        assert_eq!(sql.rows("SELECT * FROM bsse_epochs()"), [format!("mail|{epoch}|t|30|1")]);
    }
    assert_right(&mut sql, 10);
}

#[test]
fn a_range_over_an_encrypted_type_is_refused() {
    let mut sql = bsse_tests::database().logged_in("acme");
    sql.run("CREATE TYPE span AS RANGE (subtype = bsse_int4); CREATE TABLE stay (days span)");
    sql.fails("CALL bsse_reencrypt('stay')", "0A000");
    sql.fails("SELECT bsse_epochs('stay')", "0A000");
}
