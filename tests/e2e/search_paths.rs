//! The short cuts that a search takes, against what plain SQL says of the same rows.

use bsse_tests::{Session, database};

/// Types of primary key, each with its columns and their values in row `n`. Those of the first
/// three sort as their bytes do, so the worker lists them without the backend's help.
const KEYS: [(&str, &str, &str); 5] = [
    ("k bigint", "k", "(n * 7919 % 701 - 350) * 10000000000000000"),
    ("k uuid", "k", "md5(n::text)::uuid"),
    ("k text COLLATE \"C\"", "k", "repeat('é', n % 200) || n"),
    ("k text COLLATE \"en-x-icu\"", "k", "chr(65 + n % 58) || n"),
    ("k int, l text", "k, l", "n % 9, 'a, ' || n"),
];

#[test]
fn all_matches_are_the_rows_that_sql_selects_in_key_order() {
    let database = database();
    let mut sql = database.logged_in("acme");
    let reader = format!("{}_reader", database.name());
    sql.run(&format!("CREATE ROLE {reader}; SET bsse.merge_after = 0; SET work_mem = '64kB'"));
    let has_icu = sql.number("SELECT count(*) FROM pg_collation WHERE collname = 'en-x-icu'") > 0;
    for (columns, key, value) in KEYS {
        if columns.contains("-x-icu") && !has_icu {
            bsse_tests::skipped("a key with an ICU collation: this server was built without ICU");
            continue;
        }
        let insert = |range| {
            format!(
                "INSERT INTO note SELECT {value}, n, 'w' || n % 3 FROM generate_series({range}) n"
            )
        };
        // A segment with dead rows, and pending rows among its keys.
        sql.run(&format!(
            "CREATE TABLE note ({columns}, n int, body bsse_text, PRIMARY KEY ({key}));
             {}; SELECT bsse_create_search_index('note', '{{body}}');
             {}; DELETE FROM note WHERE n % 11 = 0;
             ALTER TABLE note ENABLE ROW LEVEL SECURITY;
             CREATE POLICY most ON note USING (n % 5 > 0);
             GRANT SELECT ON note TO {reader}",
            insert("1, 650"),
            insert("651, 700"),
        ));
        for role in [&reader, "NONE"] {
            sql.run(&format!("SET ROLE {role}"));
            for skip in [0, 130, 1000] {
                let found = format!("SELECT key FROM bsse_search('NOT w1', skip => {skip})");
                let selected = format!(
                    "SELECT ({key})::text AS key FROM note WHERE n % 3 <> 1 ORDER BY {key} OFFSET {skip}"
                );
                assert_eq!(sql.rows(&found), sql.rows(&selected), "{columns} as {role}");
            }
            let ties = "SELECT key FROM bsse_search('w1', top => 30, skip => 1) ORDER BY rank";
            let selected = format!(
                "SELECT ({key})::text AS key FROM note WHERE n % 3 = 1 ORDER BY {key} OFFSET 1 LIMIT 30"
            );
            assert_eq!(sql.rows(ties), sql.rows(&selected), "ties of {columns} as {role}");
        }
        sql.run("DROP TABLE note");
    }
}

#[test]
fn hits_are_the_same_wherever_the_call_stands() {
    let mut sql = notes();
    let hits = ["(2,2,1,)", "(1,1,2,)"];
    let call = "bsse_search('elm sort:-id')";
    assert_eq!(sql.rows(&format!("SELECT s FROM {call} s")), hits);
    assert_eq!(sql.rows(&format!("SELECT {call}")), hits);
    assert_eq!(sql.rows(&format!("SELECT (s).rank FROM (SELECT {call} s) hits")), ["1", "2"]);
    let each = "SELECT count(*) FROM unnest('{elm, NULL, oak}'::text[]) q, bsse_search(q)";
    assert_eq!(sql.number(each), 3);
    sql.run(&format!(
        "BEGIN; DECLARE hits SCROLL CURSOR FOR SELECT s FROM {call} s; MOVE ALL hits"
    ));
    assert_eq!(sql.rows("FETCH BACKWARD ALL hits"), [hits[1], hits[0]]);
}

/// A restore makes them last.
#[test]
fn an_index_works_before_its_tables_have_their_primary_keys() {
    let mut sql = notes();
    for table in ["parts", "pending", "blocks", "history"] {
        sql.run(&format!(
            "ALTER TABLE bsse.search_1_{table} DROP CONSTRAINT search_1_{table}_pkey"
        ));
    }
    sql.run("INSERT INTO note VALUES (4, 'oak')");
    assert_eq!(sql.search("oak"), [3, 4]);
}

fn notes() -> Session {
    let mut sql = database().logged_in("acme");
    sql.run(
        "CREATE TABLE note (id int PRIMARY KEY, body bsse_text);
         INSERT INTO note VALUES (1, 'elm'), (2, 'elm'), (3, 'oak');
         SELECT bsse_create_search_index('note', '{body}', '{id}')",
    );
    sql
}
