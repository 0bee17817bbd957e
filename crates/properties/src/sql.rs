//! The proxy's rewriting of SQL.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::thread;

use bsse_rewrite::{Catalog, Context, Plan, Refusal, analyse};

use crate::{Property, lines};

/// What is sent in place of a statement parses, and holds no value that was chosen for sealing.
pub const REWRITING: Property = Property {
    check: rewriting,
    examples: || [lines(&[0], STATEMENTS), lines(&[1], STATEMENTS)].concat(),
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

fn plan(sql: &str, catalog: &Catalog, choice: u8) -> Result<Plan, Refusal> {
    let (standard_strings, parameters) = (choice & 2 == 0, (choice & 1 == 1).then_some(0));
    analyse(sql, &Context { catalog, prepared: &HashMap::new(), standard_strings, parameters })
}

fn rewriting(input: &[u8]) -> bool {
    static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
        plan(SCHEMA, &Catalog::default(), 0).unwrap().statements.pop().unwrap().catalog.unwrap()
    });
    let [choice, sql @ ..] = input else { return false };
    let Ok(sql) = str::from_utf8(sql) else { return false };
    let Ok(plan) = plan(sql, &CATALOG, *choice) else { return false };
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
