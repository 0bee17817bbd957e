//! The proxy's rewriting of SQL, and the catalog that it goes by.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::thread;

use bsse_rewrite::{Catalog, Context, Plan, Refusal, analyse};

use crate::{Property, lines, pick};

/// What is sent in place of a statement parses, and holds no value that was chosen for sealing.
pub const REWRITING: Property = Property {
    check: rewriting,
    examples: || [lines(&[0], STATEMENTS), lines(&[1], STATEMENTS)].concat(),
};

/// Whatever the server reports, before and after DDL on other tables, a pinned column is sealed. An
/// input has a line for each row of the report, and commas between its fields.
pub const CATALOG: Property = Property {
    check: catalog,
    examples: || {
        let reports = [
            "home,public,,, relation,public,t,, column,,,id,int4 column,,,a,bsse_text \
             relation,public,u,, column,,,a,text type,,d,,bsse_text[] names,,lower,,",
            "relation,public,u,, column,,,a,bsse_text relation,public,t,, parent,public,u,, \
             column,,,id,int4 inherited,,,a,bsse_text column,,,n,bsse_int4 column,,,l,bsse_text[]",
            "relation,s,t,, column,,,a,text function,,f,,record parameter,,,x,bsse_text result,,,a,text",
        ];
        let with_choices = |report: &str| {
            let report = report.replace(' ', "\n");
            [0, 1].map(|choice| [&[choice], report.as_bytes()].concat())
        };
        reports.into_iter().flat_map(with_choices).collect()
    },
};

const SECRET: &str = "zq7";

const SCHEMA: &str =
    "CREATE TABLE public.t (id int PRIMARY KEY, a bsse_text, n bsse_int4, l bsse_text[]);
    CREATE TABLE public.u (id int, b text)";

const STATEMENTS: &str = r"SELECT a FROM t WHERE a = 'zq7' AND n BETWEEN -(1) AND 5 ORDER BY id -- note
    SELECT * FROM t JOIN u USING (id) WHERE a ILIKE E'zq7\n%' ESCAPE '!' OR a IN ('x', U&'y' UESCAPE '!')
    INSERT INTO t VALUES (1, $q$zq7$q$, 2, '{a}') ON CONFLICT (id) DO UPDATE SET a = excluded.a RETURNING *
    UPDATE t SET (a, n) = (CAST('zq7' AS varchar(20)), 1), l = ARRAY['b'] WHERE a = ANY (ARRAY['c'])
    WITH w AS (SELECT 'zq7' AS x) DELETE FROM t WHERE a IN (SELECT x FROM w)
    MERGE INTO t USING u ON t.id = u.id WHEN NOT MATCHED THEN INSERT (a) VALUES ('zq7')
    SELECT CASE a WHEN 'zq7' THEN 1 END, coalesce(a, 'd') FROM t UNION ALL SELECT 1, a FROM t
    PREPARE p (text) AS SELECT FROM t WHERE a = $1
    COPY t (id, a) FROM STDIN (FORMAT csv, HEADER, DELIMITER ';')
    CREATE TABLE v (LIKE t, c bsse_text CHECK (c IS NOT NULL))
    ALTER TABLE t ADD COLUMN c bsse_date, ALTER a SET DEFAULT 'zq7'
    SELECT * FROM bsse_search('zq7')
    SELECT bsse_login('k', 'm', 'zq7')
    SET LOCAL search_path = public";

static PINNED: LazyLock<Catalog> = LazyLock::new(|| after(SCHEMA, &Catalog::default()).unwrap());

fn plan(sql: &str, catalog: &Catalog, choice: u8) -> Result<Plan, Refusal> {
    let (standard_strings, parameters) = (choice & 2 == 0, (choice & 1 == 1).then_some(0));
    analyse(sql, &Context { catalog, prepared: &HashMap::new(), standard_strings, parameters })
}

/// The catalog after `ddl`, unless that is refused.
fn after(ddl: &str, catalog: &Catalog) -> Option<Catalog> {
    plan(ddl, catalog, 0).ok()?.statements.pop()?.catalog
}

fn catalog(input: &[u8]) -> bool {
    let [choice, report @ ..] = input else { return false };
    // What is sent repeats a name that the server gave, its schema's, which must not pass for a leak.
    let report = String::from_utf8_lossy(report).replace(SECRET, "other");
    let rows = report.lines().map(|line| line.split(',').map(String::from).collect());
    let Ok(server) = Catalog::from_rows(&rows.collect::<Vec<_>>()) else { return false };
    let ddl = pick(&["ALTER TABLE u DROP a", "ALTER TABLE u RENAME a TO z"], *choice);
    let pinned = PINNED.refresh(&server);
    let pinned = after(ddl, &pinned).unwrap_or(pinned);
    let plain = [["relation", "public", "t", "", ""], ["column", "", "", "a", "text"]];
    let plain = Catalog::from_rows(&plain.map(|row| row.map(String::from).into())).unwrap();
    for server in [server, plain] {
        let pinned = pinned.refresh(&server);
        for sql in ["INSERT INTO t VALUES (1, 'zq7')", "SELECT FROM public.t WHERE a = 'zq7'"] {
            let Ok(plan) = plan(sql, &pinned, 0) else { continue };
            let sent = plan.render(|_| Ok::<_, Refusal>(String::new())).unwrap();
            assert!(!plan.is_verbatim() && !sent.contains(SECRET), "{sent}");
        }
    }
    true
}

fn rewriting(input: &[u8]) -> bool {
    let [choice, sql @ ..] = input else { return false };
    let Ok(sql) = str::from_utf8(sql) else { return false };
    let Ok(plan) = plan(sql, &PINNED, *choice) else { return false };
    let mut sealed = 0;
    let sent = plan.render(|literal| {
        sealed += usize::from(literal.text.contains(SECRET));
        Ok::<_, Refusal>("it's \\ sealed".to_owned())
    });
    let sent = sent.unwrap();
    assert!(sealed == 0 || !plan.is_verbatim());
    assert!(sealed == 0 || sql.matches(SECRET).count() != 1 || !sent.contains(SECRET), "{sent}");
    assert!(parses(&sent), "{sent}");
    true
}

/// Unoptimised, the deepest tree needs more stack than a thread has by default.
fn parses(sql: &str) -> bool {
    let parse = || !matches!(pg_query::parse(sql, 0), Err(pg_query::Error::Parse(_)));
    let deep = thread::Builder::new().stack_size(32 << 20);
    thread::scope(|scope| deep.spawn_scoped(scope, parse).unwrap().join().unwrap())
}
