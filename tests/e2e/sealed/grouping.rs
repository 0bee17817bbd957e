//! Plans that a sealed session must be steered to, or away from.

use bsse_client::{Command, Reveal};
use bsse_tests::{Database, database};

use super::{Sealed, label};

/// Thirty rows, whose `n` is their id modulo 3.
fn with_numbers(database: &Database) -> Sealed {
    let mut db = Sealed::new(database);
    let rows: Vec<_> = (0..30).map(|id| format!("({id}, <<int4 t.n {}>>)", id % 3)).collect();
    db.run("CREATE TABLE t (id int, n bsse_int4)");
    db.run(&format!("INSERT INTO t VALUES {}", rows.join(", ")));
    db
}

#[test]
fn a_long_list_needs_no_policy() {
    let mut db = with_numbers(&database());
    let items: Vec<_> = (0..40).map(|n| format!("<<int4 eq {}>>", 2 + n / 2)).collect();
    let list = items.join(", ");
    assert_eq!(db.rows(&format!("SELECT id FROM t WHERE id < 6 AND n IN ({list})")), ["2", "5"]);
    assert_eq!(
        db.rows(&format!("SELECT id FROM t WHERE id < 3 AND n NOT IN ({list})")),
        ["0", "1"]
    );
    let constant = |n| format!("SELECT <<int4 eq {n}>>::bsse_int4 IN ({list})");
    assert_eq!([1, 9].map(|n| db.rows(&constant(n))), [["f"], ["t"]]);
}

#[test]
fn equality_alone_serves_groups_and_joins() {
    let mut db = with_numbers(&database());
    let allow = Command::Allow { column: label("t.n"), reveal: Reveal::Equality };
    db.command(allow, "bsse_allow('t', 'n', 'equality')");
    db.run("ANALYZE t");
    for (query, count) in [
        ("SELECT n FROM t GROUP BY n", "3"),
        ("SELECT DISTINCT n FROM t WHERE id = 7", "1"),
        ("SELECT n, id / 15 FROM t GROUP BY 2, 1 ORDER BY 2", "6"),
        ("SELECT n FROM t UNION SELECT n FROM t", "3"),
        ("SELECT n FROM t EXCEPT SELECT n FROM t WHERE id = 1", "2"),
        ("SELECT 1 FROM t a FULL JOIN t b USING (n)", "300"),
        ("SELECT 1 FROM t WHERE n IN (SELECT n FROM t WHERE id = 4)", "10"),
    ] {
        assert_eq!(db.rows(&format!("SELECT count(*) FROM ({query}) q")), [count], "{query}");
    }
    assert_eq!(db.rows("SHOW enable_sort"), ["on"]);
    db.refused("SELECT count(DISTINCT n) FROM t", "the order of");

    let allow = Command::Allow { column: label("t.n"), reveal: Reveal::Order };
    db.command(allow, "bsse_allow('t', 'n', 'order')");
    for (query, rows) in [
        ("SELECT DISTINCT n FROM t ORDER BY n DESC", "2 1 0"),
        ("SELECT n, count(*) FROM t GROUP BY n ORDER BY n", "0|10 1|10 2|10"),
        ("SELECT count(DISTINCT id / 15) FROM t GROUP BY n", "2 2 2"),
        ("SELECT DISTINCT ON (n) id FROM t ORDER BY n, id DESC", "27 28 29"),
    ] {
        assert_eq!(db.rows(query).join(" "), rows, "{query}");
    }
}
