//! What the server can tell about a write, from its tables and from all that it sends to and
//! hears from the worker.

use std::collections::HashSet;

use bsse_tests::tap::{Tap, Turn};
use bsse_tests::{Cluster, Options, Session};

/// A cluster in which nothing happens unless the test does it.
fn quiet_cluster() -> Cluster {
    Options::for_tests().tcp().set("bsse.merge_after", "0").set("autovacuum", "off").start()
}

/// Enough rows with the word `amber` for its list to fill blocks of its own.
fn create_index(sql: &mut Session) {
    sql.run(
        "CREATE TABLE note (id int PRIMARY KEY, body bsse_text);
         INSERT INTO note SELECT n, 'amber lantern ' || n FROM generate_series(1, 3000) n;
         SELECT bsse_create_search_index('note', '{body}')",
    );
}

fn blocks_table(sql: &mut Session) -> String {
    sql.value("SELECT storage FROM bsse_indexes")
}

fn labels(sql: &mut Session) -> HashSet<Vec<u8>> {
    let select = format!("SELECT label FROM {}", blocks_table(sql));
    sql.query(&select, &[]).unwrap().iter().map(|row| row.get(0)).collect()
}

fn labels_in(turns: &[Turn], labels: &HashSet<Vec<u8>>) -> usize {
    let length = labels.iter().next().expect("some labels").len();
    let windows = turns.iter().flat_map(|turn| turn.bytes.windows(length));
    windows.filter(|window| labels.contains(*window)).count()
}

#[test]
fn rows_with_a_searched_word_are_written_under_labels_never_seen_before() {
    let cluster = quiet_cluster();
    let tap = Tap::install(&cluster);
    let database = cluster.database();
    let mut sql = database.logged_in("acme");
    create_index(&mut sql);
    let mut stored = labels(&mut sql);
    let mut overheard = tap.take();

    let mut rows = 3000;
    for added in [1, 50, 3000] {
        // A new worker has nothing cached, so the search must name the blocks of its word.
        cluster.restart_worker();
        let mut sql = database.connect();
        sql.login("acme");
        overheard.extend(tap.take());
        assert_eq!(sql.search("\"amber lantern\" OR absent").len(), rows);
        let search = tap.take();
        assert!(labels_in(&search, &stored) > 0, "the tap hears no labels");
        overheard.extend(search);

        sql.run(&format!(
            "INSERT INTO note SELECT {rows} + n, 'amber lantern absent' FROM generate_series(1, {added}) n"
        ));
        rows += added;
        let mut written = &labels(&mut sql) - &stored;
        sql.run("SELECT bsse_merge('note')");
        let merged = labels(&mut sql);
        assert!(merged.is_disjoint(&stored), "a merge wrote a label again");
        written.extend(merged);
        assert_eq!(labels_in(&overheard, &written), 0);
        stored.extend(written);
    }
    let sizes = format!(
        "SELECT count(DISTINCT length(value)) FROM {}",
        blocks_table(&mut database.connect())
    );
    assert_eq!(database.connect().number(&sizes), 1);
}

/// All that the server can measure of one statement.
#[derive(Debug, PartialEq)]
struct Trace {
    /// The length of each message to and from the worker.
    messages: Vec<(bool, usize)>,
    /// The table and size of each row that it wrote.
    written: Vec<String>,
}

fn trace(sql: &mut Session, tap: &Tap, statement: &str) -> Trace {
    let tables = sql.rows(
        "SELECT oid::regclass FROM pg_class
         WHERE relkind = 'r' AND (relnamespace = 'bsse'::regnamespace OR relname = 'note') ORDER BY 1",
    );
    tap.take();
    let xid = sql.rows(&format!("{statement}; SELECT pg_current_xact_id()::xid")).remove(0);
    let messages = tap.take().iter().map(|turn| (turn.to_worker, turn.bytes.len())).collect();
    let written = tables.iter().flat_map(|table| {
        sql.rows(&format!(
            "SELECT '{table}', pg_column_size(t) FROM {table} t WHERE xmin = '{xid}' ORDER BY 2"
        ))
    });
    Trace { messages, written: written.collect() }
}

#[test]
fn writes_of_equal_padded_size_leave_the_same_trace_whatever_their_words() {
    let cluster = quiet_cluster();
    let tap = Tap::install(&cluster);
    let mut sql = cluster.database().logged_in("acme");
    create_index(&mut sql);
    // The first write of a connection also sets it up.
    sql.run("INSERT INTO note VALUES (4000, 'first')");
    assert_eq!(sql.search("amber").len(), 3000);

    let texts = [
        "amber ".repeat(50), // one word, searched for and common
        "slate ".repeat(50), // one word, never seen
        (10..110).map(|n| format!("{:02} ", n % 100)).collect(), // a hundred different words
        "x".repeat(300),     // one long word
        ". ".repeat(150),    // no word at all
        "\u{fdfa}".repeat(100), // much longer once normalised
        "amber ".repeat(50).trim_end().to_owned(), // shorter, but padded alike
    ];
    let mut traces_of = |id: usize, text: &str| {
        [
            format!("INSERT INTO note VALUES ({id}, '{text}')"),
            format!("UPDATE note SET body = '{text}' WHERE id = {id}"),
            format!("DELETE FROM note WHERE id = {id}"),
        ]
        .map(|statement| trace(&mut sql, &tap, &statement))
    };
    let expected = traces_of(5000, &texts[0]);
    for trace in &expected {
        assert!(!trace.messages.is_empty());
        assert!(trace.written.iter().any(|row| row.contains("pending")), "{trace:?}");
    }
    for (i, text) in texts.iter().enumerate().skip(1) {
        assert_eq!(traces_of(5000 + i, text), expected, "text {i}");
    }
    assert_ne!(traces_of(6000, &"amber ".repeat(500)), expected, "the trace shows nothing");
}
