//! Many keyrings in one table. `make bench-tenants` has a thousand, and times them.

use bsse_tests::manual::Page;
use bsse_tests::{Database, PASSWORD, Session, succeed};

/// What a statement reads of `contact`: whole-table scans, and rows.
fn reads(sql: &mut Session, statement: &str) -> [i64; 2] {
    let counts = "SELECT seq_scan, seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
                  WHERE relname = 'contact'";
    let mut count = |first: &str| {
        let row = sql.table(&format!("{first}; {counts}")).pop().unwrap();
        [0, 1].map(|at| row[at].as_ref().unwrap().parse::<i64>().unwrap())
    };
    let (before, after) = (count("BEGIN"), count(statement));
    sql.run("ROLLBACK");
    [0, 1].map(|at| after[at] - before[at])
}

/// Follows the manual for a new tenant, and returns a connection of its application.
fn tenant(page: &Page, database: &Database, name: &str) -> Session {
    let run = |script| succeed(page.command(database, script).env("TENANT", name));
    run("tenant");
    let printed = run("work");
    assert_eq!(printed.matches("kim@example.com").count(), 2, "{printed}");
    assert_eq!(printed.matches("Prefers mornings").count(), 1, "{printed}");
    let mut sql = database.connect();
    sql.run(&format!("SELECT bsse_login('{name}', 'service', '{PASSWORD}')"));
    sql.run("SET ROLE contacts_app");
    sql
}

#[test]
fn each_tenant_sees_finds_and_reads_only_its_own_rows() {
    let (page, database) = (Page::open("tenants.md"), bsse_tests::database());
    page.run(&database, "table");
    let mut crowd = tenant(&page, &database, "crowd");
    let small = [tenant(&page, &database, "elm"), tenant(&page, &database.sealed(), "oak")];
    crowd.run(
        "INSERT INTO contact (email, note) SELECT 'user' || n, 'mornings' FROM generate_series(1, 2000) n",
    );
    let mut owner = database.connect();
    owner.run("ANALYZE contact");

    for (mut sql, id) in small.into_iter().zip([2, 3]) {
        let statements = [
            "SELECT id FROM contact",
            "SELECT id FROM contact WHERE email IN ('kim@example.com', 'user7')",
            "SELECT id FROM bsse_search('mornings', top => 5)",
            "SELECT id FROM bsse_search('NOT evenings')",
            "UPDATE contact SET note = 'Mornings only' RETURNING id",
        ];
        for statement in statements {
            assert_eq!(sql.number(statement), id, "{statement}");
            let [scans, rows] = reads(&mut sql, statement);
            assert!(scans == 0 && (1..10).contains(&rows), "{statement}: {scans}, {rows}");
        }
        sql.fails("INSERT INTO contact (email) VALUES ('kim@example.com')", "23505");
        sql.run("INSERT INTO contact (email) VALUES ('user7'); RESET ROLE");

        // Without row security, the keys alone keep the others' rows out.
        assert_eq!(sql.number("SELECT count(*) FROM contact WHERE email = 'user7'"), 1);
        assert_eq!(sql.search("mornings"), [id]);
        sql.fails("SELECT email FROM contact WHERE id = 1", "42501");
    }

    // Anyone can write a token that names a keyring.
    let mut token = crowd.value("SHOW bsse.session");
    let last = if token.pop() == Some('0') { '1' } else { '0' };
    owner.run("SET ROLE contacts_app");
    assert_eq!(owner.number("SELECT count(*) FROM contact"), 0);
    owner.fails(&format!("SET bsse.session = '{token}{last}'; SELECT id FROM contact"), "28000");
}
