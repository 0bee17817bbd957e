//! The analysis of statements, against a real server's catalog, grammar and types.

use std::collections::HashMap;

use bsse_rewrite::{Action, Catalog, Context, Intent, Plan, Refusal, analyse, standard_pattern};
use bsse_tests::{Session, database};

const SCHEMA: &str = "
    CREATE DOMAIN address AS bsse_citext;
    CREATE TYPE pair AS (a bsse_text, b int);
    CREATE TABLE keeper (id int PRIMARY KEY, gone int, tag bsse_text, n bsse_int4, day bsse_date,
                         labels bsse_text[], email address, pair pair);
    ALTER TABLE keeper DROP gone;
    CREATE TABLE parent (id int, tag bsse_text) PARTITION BY LIST (id);
    CREATE TABLE child PARTITION OF parent DEFAULT;
    CREATE TABLE wings (id serial, name text);
    CREATE VIEW swapped AS SELECT id AS tag, tag AS id FROM keeper;
    CREATE FUNCTION tagged(least_id int, wanted bsse_text) RETURNS SETOF keeper LANGUAGE sql
        AS 'SELECT * FROM keeper WHERE id >= least_id AND tag = wanted'";

fn catalog(sql: &mut Session) -> Catalog {
    let rows = sql.table(Catalog::QUERY).into_iter();
    let rows: Vec<Vec<_>> = rows.map(|row| row.into_iter().map(Option::unwrap).collect()).collect();
    Catalog::from_rows(&rows).unwrap()
}

fn plan(sql: &str, catalog: &Catalog) -> Result<Plan, Refusal> {
    let prepared = &HashMap::new();
    analyse(sql, &Context { catalog, prepared, standard_strings: true, parameters: None })
}

#[test]
fn the_servers_catalog_shows_what_is_protected() {
    let mut sql = database().logged_in("acme");
    sql.run(SCHEMA);
    sql.run("CREATE TYPE span AS RANGE (subtype = bsse_int4); CREATE TABLE spans (s span)");
    let catalog = catalog(&mut sql);
    for range in ["INSERT INTO spans VALUES ('[1,2]')", "SELECT '{[1,2]}'::span_multirange"] {
        assert!(plan(range, &catalog).is_err(), "{range}");
    }
    let sealed = |sql| -> Vec<String> {
        let plan = plan(sql, &catalog).unwrap();
        plan.statements.iter().flat_map(|s| s.literals()).map(|it| it.text.clone()).collect()
    };
    let insert = "INSERT INTO keeper VALUES (1, 'a', 2, 'b', '{c}', 'd')";
    assert_eq!(sealed(insert), ["a", "2", "b", "{c}", "d"]);
    assert_eq!(sealed("SELECT 'a'::address FROM swapped WHERE tag = '1' AND id = 'b'"), ["a", "b"]);
    assert_eq!(sealed("SELECT * FROM tagged(1, wanted => 'a') WHERE email = 'b'"), ["a", "b"]);
    let inherited = "ALTER TABLE parent ADD more bsse_text; INSERT INTO child VALUES (1, 'a', 'b')";
    assert_eq!(sealed(inherited), ["a", "b"]);
    assert!(plan("UPDATE keeper SET pair = '(a,1)'", &catalog).is_err());
    assert!(
        plan("SELECT setval('wings_id_seq', 1) FROM wings_id_seq", &catalog).unwrap().is_verbatim()
    );
    assert!(plan("SELECT sum(id), max(name) FROM wings", &catalog).unwrap().is_verbatim());
    assert_eq!(catalog.refresh(&catalog), catalog);
}

/// On a direct connection a value is its own ciphertext, so both texts must give the same rows.
#[test]
fn rewritten_statements_mean_the_same() {
    let mut sql = database().logged_in("acme");
    sql.run(SCHEMA);
    sql.run(
        "INSERT INTO keeper VALUES (1, 'ibis', 1, '2001-01-01', '{a,b}', 'Kim'), (2, 'v%le', -5, NULL, '{}', NULL),
                                   (3, NULL, 2, '2002-02-02', NULL, 'lee')",
    );
    let catalog = catalog(&mut sql);
    let conditions = r"
        tag LIKE'v!%%' ESCAPE '!'
        tag = U&'!0069bis' UESCAPE '!' /* c */ OR email = $$LEE$$
        tag = ANY (ARRAY['ibis', 'x']::varchar[]) OR tag <> ALL ('{ibis}')
        n > 1.5 OR n IN (-(5), 9000000000)
        (n, id) > (1, 0) AND day BETWEEN DATE '2001-01-01' AND '2001-12-31'
        coalesce(tag, 'none') = 'none'
        'a' = ANY (labels) AND labels[2] IS NOT DISTINCT FROM 'b'
        tag IN (SELECT 'ibis'::bsse_text UNION ALL SELECT 'x')
        CASE tag WHEN 'ibis' THEN true END";
    for condition in conditions.lines().skip(1) {
        let original = format!("SELECT id FROM keeper WHERE {condition} ORDER BY id");
        let rewritten = plan(&original, &catalog).unwrap().render(|it| match it.slot.intent {
            Intent::Like { escape, .. } => Ok::<_, Refusal>(standard_pattern(&it.text, escape)),
            _ => Ok(it.text.clone()),
        });
        let rows = sql.rows(&rewritten.unwrap());
        assert!(!rows.is_empty(), "{condition}");
        assert_eq!(rows, sql.rows(&original), "{condition}");
    }

    let script = "
        INSERT INTO keeper (id, tag) SELECT p0::INTEGER, p1::VARCHAR FROM (VALUES (4, 'elk'::VARCHAR), (5, NULL)) v (p0, p1);
        INSERT INTO keeper (id, n) SELECT * FROM unnest('{6}'::int[], ('{66}')::integer[]);
        UPDATE keeper SET tag = (CASE WHEN id = 5 THEN 'stoat' ELSE NULL END)::varchar(9) WHERE id = 5;
        PREPARE add (int, varchar) AS INSERT INTO keeper (id, tag, n) VALUES ($1, $2, 77);
        EXECUTE add (7, 'teal')";
    let rewritten = plan(script, &catalog).unwrap().render(|it| Ok::<_, Refusal>(it.text.clone()));
    sql.run(&rewritten.unwrap());
    let rows = sql.rows("SELECT concat_ws(' ', id, tag, n) FROM keeper WHERE id > 3 ORDER BY id");
    assert_eq!(rows, ["4 elk", "5 stoat", "6 66", "7 teal 77"]);
}

#[test]
fn psqls_own_queries_pass_as_they_are() {
    let database = database();
    let mut sql = database.connect();
    sql.run(SCHEMA);
    let catalog = catalog(&mut sql);
    let commands = "d+ keeper,d+ parent,d+ swapped,d keeper_pkey,d wings_id_seq,d pair,dt+,di+,df+ bsse_*,\
                    dT+,dD+,do+,dC+,da,dn+,du+,dp,ddp,dx+ bsse,dy+,dP+,dRp,dX,dAo,dconfig,l+,sf tagged";
    let script: String = commands.split(',').map(|command| format!("\\{command}\n")).collect();
    let output = database.psql(&format!("\\set ECHO_HIDDEN on\n{script}"));
    assert!(output.status.success(), "{output:?}");
    let output = String::from_utf8(output.stdout).unwrap();
    let queries: Vec<&str> = output.split("* QUERY *").skip(1).collect();
    assert!(queries.len() > 50);
    for text in queries {
        // Each stands between two lines of stars.
        let lines = text.lines().skip(1).take_while(|line| !line.contains("********"));
        let query = &lines.collect::<Vec<_>>().join("\n");
        let plan = plan(query, &catalog).unwrap_or_else(|refusal| panic!("{refusal:?}: {query}"));
        assert!(plan.is_verbatim() && plan.statements[0].action == Action::Send, "{query}");
    }
}
