//! The encrypted types, on direct connections.

mod confirming;
mod differential;
mod keyrings;
mod lending;
mod plain_sql;
mod statements;
mod storage;
mod traffic;
mod usage;

use bsse_tests::{Database, Session};

/// Settings that leave the planner one way to run a statement, each with a node that shows it did.
const JOIN_PLANS: [(&str, &str); 3] = [
    ("SET enable_mergejoin = off; SET enable_nestloop = off; SET enable_sort = off", "Hash Join"),
    (
        "SET enable_hashjoin = off; SET enable_nestloop = off; SET enable_hashagg = off",
        "Merge Join",
    ),
    ("SET enable_hashjoin = off; SET enable_mergejoin = off", "Nested Loop"),
];

/// The workers scan the whole table, and the leader only gathers.
const PARALLEL: &str = "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
    SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off";

/// A disabled plan's cost is so high that it would start the JIT compiler.
const ANY_PLAN: &str = "SET jit = off; RESET enable_hashjoin; RESET enable_mergejoin;
    RESET enable_nestloop; RESET enable_sort; RESET enable_hashagg; RESET enable_seqscan;
    RESET enable_bitmapscan; RESET parallel_setup_cost; RESET parallel_tuple_cost;
    RESET min_parallel_table_scan_size; RESET parallel_leader_participation; RESET plan_cache_mode";

fn use_plan(sql: &mut Session, settings: &str) {
    sql.run(&format!("{ANY_PLAN}; {settings}"));
}

fn explain(sql: &mut Session, query: &str) -> String {
    sql.rows(&format!("EXPLAIN (COSTS OFF) {query}")).join("\n")
}

/// A small table, and the connection that wrote it.
fn keeper(database: &Database) -> Session {
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE keeper (id int PRIMARY KEY, tag bsse_text, memo bsse_text, wing int);
         SELECT bsse_create_blind_index('keeper', 'tag'), bsse_create_search_index('keeper', '{memo}');
         INSERT INTO keeper VALUES (1, 'ibis', 'amber lantern', 1), (2, 'vole', 'amber kettle kettle', 2),
             (3, 'ibis', 'slate kettle', 2), (4, NULL, NULL, 1), (5, '', '', 1)",
    );
    sql
}

/// The ids of the rows of `keeper` that meet `condition`.
#[track_caller]
fn ids(sql: &mut Session, condition: &str) -> String {
    sql.rows(&format!("SELECT id FROM keeper WHERE {condition} ORDER BY id")).join(" ")
}
