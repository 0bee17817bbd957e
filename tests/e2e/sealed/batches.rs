//! Values that cross to the worker in batches: the same rows and errors, in few round trips.

use bsse_tests::{Database, Session, database};
use bsse_wire::MAX_BATCH;

const ROWS: usize = 1200;

/// A sealed connection, and a table `secret` that an earlier login wrote, with a twin `plain`.
fn twins(database: &Database) -> Session {
    let mut sql = database.sealed().connect();
    sql.create_keyring("acme");
    sql.login("acme");
    sql.run(
        "CREATE TABLE plain (id int PRIMARY KEY, kind int4, size int4, name text COLLATE \"C\");
         CREATE TABLE secret (id int PRIMARY KEY, kind bsse_int4, size bsse_int4, name bsse_text)
             WITH (fillfactor = 80, autovacuum_enabled = off)",
    );
    sql.run("SELECT bsse_create_blind_index('secret', 'kind', bits => 4)");
    sql.run("SELECT bsse_allow('secret', 'kind', 'equality')");
    let row = |id: usize| {
        let name = match id {
            _ if id.is_multiple_of(13) => r"\N".to_owned(),
            // One in TOAST, and one that is too long for a batch.
            500 => "n5".repeat(2_000),
            700 => "n7".repeat(40_000),
            _ => format!("n{id}"),
        };
        format!("{id}\t{}\t{}\t{name}\n", id % 40, id * 7919 % 1000)
    };
    let rows: String = (1..=ROWS).map(row).collect();
    for table in ["plain", "secret"] {
        sql.copy(&format!("COPY {table} FROM STDIN"), rows.as_bytes());
        // Dead rows, and versions that no index entry points to.
        sql.run(&format!("DELETE FROM {table} WHERE id % 97 = 0"));
        sql.run(&format!("UPDATE {table} SET id = id WHERE id % 11 = 0"));
    }
    sql.login("acme");
    sql
}

/// The rows of a statement on `secret`, which must be those that it gives on `plain`, and the round
/// trips that it takes.
#[track_caller]
fn compare(sql: &mut Session, statement: &str) -> (usize, i64) {
    let mut expected = sql.rows(&statement.replace("secret", "plain"));
    let before = sql.number("SELECT bsse.round_trips()");
    let mut found = sql.rows(statement);
    let trips = sql.number("SELECT bsse.round_trips()") - before;
    if !statement.contains("ORDER BY") {
        expected.sort();
        found.sort();
    }
    assert!(found == expected && !found.is_empty(), "{statement}");
    (found.len(), trips)
}

#[test]
fn results_and_scans_take_few_round_trips() {
    let database = database();
    let mut sql = twins(&database);
    // A value at a time, each would take more than a thousand. The rest is slack for PostgreSQL's
    // cache resets, after which the session is confirmed and answers are asked for again.
    for statement in [
        "TABLE secret",
        "SELECT name, id, name, size FROM secret ORDER BY id DESC",
        "SELECT a.name, b.size FROM secret a LEFT JOIN secret b ON b.id = 2 * a.id",
        "SELECT id FROM secret WHERE size < 300",
        "SELECT id FROM secret WHERE 300 <= size AND size <> 919",
        "SELECT id FROM secret WHERE size BETWEEN 100 AND 900 AND name NOT LIKE 'n1%'",
        "SELECT id FROM secret WHERE name ILIKE 'N5%' OR size IN (1, 2, 838)",
        "SELECT id, size > 500 FROM secret",
        "UPDATE secret SET id = id WHERE size >= 10 RETURNING id, size, name",
        "BEGIN; DECLARE c SCROLL CURSOR FOR SELECT name FROM secret WHERE size > 9 ORDER BY -id;
         FETCH 1000 c; FETCH BACKWARD 300 c; FETCH 1 c; FETCH ALL c; COMMIT",
        "SET work_mem = '64kB'; UPDATE secret SET id = id RETURNING id, size, name; RESET work_mem",
    ] {
        let (_, trips) = compare(&mut sql, statement);
        assert!(trips < 100, "{statement}\ntook {trips} round trips");
    }

    // Each row is hashed in a batch, and then compared with its group alone.
    let (_, trips) = compare(&mut sql, "SELECT kind, count(*) FROM secret GROUP BY kind");
    assert!(trips < ROWS as i64 + 100, "{trips}");

    // A row is printed before the next one's functions run, wherever in the plan they are.
    sql.run(
        "CREATE FUNCTION travel(id int) RETURNS boolean LANGUAGE plpgsql
         AS $$ BEGIN RETURN set_config('TimeZone', 'Etc/GMT+' || id % 9, true) <> ''; END $$",
    );
    for rest in [
        ", travel(id) FROM secret WHERE id < 20 ORDER BY id LIMIT 9",
        " FROM secret WHERE id < 20 AND travel(id)",
        " FROM secret, travel(id) WHERE id < 20",
    ] {
        compare(&mut sql, &format!("SELECT name, timestamptz '2001-05-14 09:00Z'{rest}"));
    }

    sql.run("SET enable_seqscan = off; SET jit = off");
    let (rows, trips) = compare(&mut sql, "SELECT id, name FROM secret WHERE kind = 7");
    assert!(rows >= 29 && trips < 20, "{rows} rows took {trips} round trips");

    sql.run(
        "RESET enable_seqscan; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
         SET min_parallel_table_scan_size = 0; SET min_parallel_index_scan_size = 0",
    );
    compare(&mut sql, "SELECT id, name FROM secret WHERE size < 300");
    compare(&mut sql, "SELECT id, name FROM secret WHERE kind = 7");
    compare(&mut sql, "SELECT id FROM secret WHERE size < 300 AND id % 50 = 1");

    sql.run("SET max_parallel_workers_per_gather = 0; BEGIN ISOLATION LEVEL SERIALIZABLE");
    let (_, trips) = compare(&mut sql, "SELECT id FROM secret WHERE size < 300");
    assert!(trips > 1000, "a serializable transaction reads no row ahead");
    sql.run("COMMIT");

    let query = "SELECT id, name FROM secret WHERE size > 9 ORDER BY id";
    let mut block = sql.transaction().unwrap();
    let [found, expected] = [query.to_owned(), query.replace("secret", "plain")].map(|query| {
        let portal = block.bind(&query, &[]).unwrap();
        let parts = [1, 7, 600, 0].map(|limit| block.query_portal(&portal, limit).unwrap());
        parts.map(|rows| {
            rows.iter().map(|row| (row.get(0), row.get(1))).collect::<Vec<(i32, Option<String>)>>()
        })
    });
    assert!(found == expected && found[2].len() == 600);
}

#[test]
fn wide_rows_are_handed_over_in_several_requests() {
    let database = database();
    let mut sql = twins(&database);
    // The first row leaves room in its batch, so the second joins it.
    let mut trips = |values: usize| {
        let second = values - 2 * 400;
        let list = "size, ".repeat(400) + &"CASE WHEN id = 2 THEN kind END, ".repeat(second);
        let statement = format!("SELECT {list} id FROM secret WHERE id < 3 ORDER BY id");
        (0..5).map(|_| compare(&mut sql, &statement).1).min().unwrap()
    };
    assert_eq!(trips(MAX_BATCH + 1), trips(MAX_BATCH) + 1);
}

#[test]
fn a_row_that_is_only_read_ahead_raises_nothing() {
    let database = database();
    let mut sql = twins(&database);
    let mut outsider = database.connect();
    let mut stored = outsider.value("SELECT size FROM secret WHERE id = 30").into_bytes();
    let at = stored.len() - 5;
    stored[at] = if stored[at] == b'A' { b'B' } else { b'A' };
    let damaged = String::from_utf8(stored).unwrap();
    outsider.run(&format!("UPDATE secret SET size = '{damaged}' WHERE id = 30"));
    let mut other = database.logged_in("other");
    other.run("INSERT INTO secret VALUES (0, NULL, 5, 'theirs')");

    compare(&mut sql, "SELECT id FROM secret WHERE id <> 30 AND size < 300");
    compare(&mut sql, "SELECT size FROM secret WHERE size >= 0 LIMIT 5");
    sql.fails("SELECT id FROM secret WHERE size < 300", "XX001");
    sql.fails("SELECT size FROM secret WHERE id > 0", "XX001");
    sql.fails("SELECT name FROM secret", "42501");
    sql.fails("SELECT count(*) FROM secret WHERE id > 30 GROUP BY size", "42501");
    // The rows that were held back for a statement that failed do not come with the next.
    sql.fails("SELECT name, 1 / (id - 20) FROM secret", "22012");
    compare(&mut sql, "SELECT name FROM secret WHERE id BETWEEN 1 AND 40");

    // A portal that stores its rows returns those before the damaged one.
    let mut block = sql.transaction().unwrap();
    block
        .batch_execute("DECLARE c CURSOR FOR SELECT size FROM secret WHERE id > 0 ORDER BY id")
        .unwrap();
    let portal = block.bind("FETCH ALL c", &[]).unwrap();
    assert_eq!(block.query_portal(&portal, 29).unwrap().len(), 29);
    assert_eq!(block.query_portal(&portal, 1).unwrap_err().code().unwrap().code(), "XX001");
}
