//! How often a statement goes to the worker.

use bsse_tests::{Options, tap::Tap};

const ROWS: usize = 600;

#[test]
fn round_trips_grow_with_keys_and_not_with_values() {
    let cluster = Options::for_tests().tcp().start();
    let tap = Tap::install(&cluster);
    let mut sql = cluster.database().logged_in("acme");
    sql.run(&format!(
        "CREATE TABLE t AS SELECT (n * 7919 % 1000)::bsse_int4 AS v FROM generate_series(1, {ROWS}) n"
    ));
    // One more in each case, by which the transaction confirms its session.
    let mut round_trips = |query: &str| {
        tap.take();
        sql.run(query);
        tap.take().iter().filter(|turn| turn.to_worker).count()
    };
    let sort = "SELECT 1 FROM t ORDER BY v";
    round_trips(&bsse_tests::Session::login_sql("acme"));
    assert_eq!(round_trips(sort), 1 + 1, "the backend borrows the key of the earlier login");
    assert_eq!(round_trips(sort), 1);
    assert_eq!(round_trips("SELECT v FROM t WHERE v BETWEEN 1 AND 999 AND v NOT IN (1, 2, 3)"), 1);
    assert_eq!(round_trips("SELECT 1 FROM t WHERE bsse_readable(v)"), 1);
    assert_eq!(round_trips("EXPLAIN SELECT 1 FROM t WHERE v = 1 OR v > 2"), 0);
    assert_eq!(round_trips("SELECT count(*) FROM t a JOIN t b USING (v) GROUP BY v"), 1);
    assert!(round_trips("SELECT sum(v), avg(v) FROM t") <= 3 + ROWS / 200);
    assert_eq!(round_trips(&format!("SET work_mem = '64kB'; {sort}")), 1);

    // The request for the tag confirms the session.
    round_trips("SELECT bsse_create_blind_index('t', 'v'); SET enable_seqscan = off");
    round_trips("SELECT 1 FROM t WHERE v = '919'");
    assert_eq!(round_trips("SELECT 1 FROM t WHERE v = '838'"), 1);
}
