//! Values are bound to their keyring, and authenticated.

use bsse_tests::{Database, Session, database, literal};

use super::{JOIN_PLANS, explain, ids, keeper, use_plan};

/// `keeper` with rows 6 to 8 of another keyring, and a connection logged in to each keyring.
fn shared_table(database: &Database) -> (Session, Session) {
    let (mut ours, mut theirs) = (database.logged_in("acme"), database.logged_in("other"));
    ours.run("CREATE TABLE keeper (id int, tag bsse_text)");
    ours.run("INSERT INTO keeper VALUES (1, 'ibis'), (2, 'vole'), (3, 'ibis'), (4, NULL)");
    theirs.run("INSERT INTO keeper VALUES (6, 'ibis'), (7, 'ibis'), (8, 'elk')");
    (ours, theirs)
}

#[test]
fn another_keyrings_value_matches_no_comparison() {
    let (mut sql, mut theirs) = shared_table(&database());
    let long = "('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'elk', 'ibis')";
    for (condition, matching, opposite) in [
        ("tag = 'ibis'", "1 3", "2"),
        ("tag <> 'ibis'::varchar", "2", "1 3"),
        ("'j'::text > tag", "1 3", "2"),
        ("tag BETWEEN 'a' AND 'j'", "1 3", "2"),
        ("tag ILIKE '%'", "1 2 3", ""),
        ("tag IS DISTINCT FROM 'ibis'", "2 4", "1 3"),
        ("(tag, 0) <> ('ibis', 0)", "2", "1 3"),
        ("tag = ALL ('{ibis}')", "1 3", "2"),
        ("tag = ANY (ARRAY['ibis', 'elk'])", "1 3", "2"),
        (&format!("tag IN {long}"), "1 3", "2"),
        (&format!("tag NOT IN {long}"), "2", "1 3"),
    ] {
        assert_eq!(ids(&mut sql, condition), matching, "{condition}");
        assert_eq!(ids(&mut sql, &format!("NOT ({condition})")), opposite, "NOT {condition}");
    }
    assert_eq!(ids(&mut theirs, "tag = 'ibis'"), "6 7");

    for (plan, node) in JOIN_PLANS {
        use_plan(&mut sql, plan);
        let join = "SELECT a.id, b.id FROM keeper a JOIN keeper b USING (tag) ORDER BY 1, 2";
        assert!(explain(&mut sql, join).contains(node));
        assert_eq!(sql.rows(join), ["1|1", "1|3", "2|2", "3|1", "3|3"], "{node}");
        assert_eq!(ids(&mut sql, "tag IN (SELECT tag FROM keeper)"), "1 2 3", "{node}");
        let groups = sql.rows("SELECT min(id), count(*) FROM keeper GROUP BY tag ORDER BY 1");
        assert_eq!(groups, ["1|2", "2|1", "4|1", "6|1", "7|1", "8|1"], "{node}");
    }
    assert_eq!(sql.number("SELECT count(DISTINCT tag) FROM keeper"), 5);
    assert_eq!(sql.rows("SELECT id FROM keeper ORDER BY tag, id LIMIT 3"), ["1", "3", "2"]);
    for read in ["tag", "tag::text", "min(tag) IS NULL", "greatest(tag, 'a') IS NULL"] {
        sql.fails(&format!("SELECT {read} FROM keeper"), "42501");
    }
}

#[test]
fn row_security_shows_each_keyring_its_own_rows() {
    let database = database();
    let (mut ours, mut theirs) = shared_table(&database);
    ours.run(
        "CREATE ROLE columns_tenant; GRANT SELECT ON keeper TO columns_tenant;
         ALTER TABLE keeper ENABLE ROW LEVEL SECURITY;
         CREATE POLICY own ON keeper USING (bsse_readable(tag))",
    );
    let mut nobody = database.connect();
    for (sql, visible) in [(&mut ours, "1 2 3 4"), (&mut theirs, "4 6 7 8"), (&mut nobody, "4")] {
        sql.run("SET ROLE columns_tenant");
        assert_eq!(ids(sql, "true"), visible);
    }

    // A token that has ended still names its keyring.
    let token = ours.value("SHOW bsse.session");
    ours.run(&format!("SELECT bsse_logout(); SET bsse.session = {}", literal(&token)));
    ours.fails("SELECT id FROM keeper", "28000");
}

#[test]
fn a_changed_byte_is_corruption_wherever_the_value_is_used() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE sound AS SELECT '41'::bsse_int4 AS v;
         CREATE TABLE damaged (v bsse_int4);
         CREATE CAST (bsse_int4 AS bytea) WITHOUT FUNCTION;
         CREATE CAST (bytea AS bsse_int4) WITHOUT FUNCTION",
    );
    let mut later = database.connect();
    later.login("acme");
    let uses = [
        "SELECT v FROM damaged",
        "SELECT v::int4 FROM damaged",
        "SELECT v = 41 FROM damaged",
        "SELECT s.v < d.v FROM sound s, damaged d",
        "SELECT 1 FROM (TABLE sound UNION ALL TABLE damaged) u ORDER BY v",
        "SELECT bsse.hash(v) FROM damaged",
        "SELECT sum(v) IS NULL FROM damaged",
    ];
    for at in 0..sql.number("SELECT length(v::bytea) FROM sound") as usize {
        sql.run(&format!(
            "DELETE FROM damaged; INSERT INTO damaged
             SELECT set_byte(v::bytea, {at}, get_byte(v::bytea, {at}) # 1)::bsse_int4 FROM sound"
        ));
        sql.fails(uses[at % uses.len()], "XX001");
        later.fails(uses[(at + 3) % uses.len()], "XX001");
    }
}

#[test]
fn cached_plans_act_under_the_session_that_runs_them() {
    let mut sql = database().logged_in("acme");
    let first = sql.value("SHOW bsse.session");
    sql.run(
        "CREATE TABLE keeper (id int, tag bsse_text);
         PREPARE put(int) AS INSERT INTO keeper VALUES ($1, 'marmot');
         PREPARE tally AS SELECT count(*) FROM keeper WHERE tag = 'marmot';
         EXECUTE put(1); EXECUTE put(2)",
    );
    assert_eq!(sql.number("EXECUTE tally"), 2);
    sql.create_keyring("other");
    sql.login("other");
    sql.run("EXECUTE put(3)");
    assert_eq!(sql.number("EXECUTE tally"), 1);
    assert_eq!(ids(&mut sql, "bsse_readable(tag)"), "3");

    // What one session has opened is not there for the next, even within a transaction.
    sql.run("BEGIN");
    assert_eq!(ids(&mut sql, "tag > ''::text"), "3");
    sql.run(&format!("SET bsse.session = {}", literal(&first)));
    assert_eq!(ids(&mut sql, "tag > ''::text"), "1 2");
    sql.run("RESET bsse.session");
    sql.fails("SELECT id FROM keeper WHERE tag > ''::text", "28000");
}

#[test]
fn a_cursor_does_not_hash_under_two_sessions() {
    let mut sql = keeper(&database());
    use_plan(&mut sql, JOIN_PLANS[0].0);
    sql.run(
        "BEGIN; DECLARE c CURSOR FOR SELECT 1 FROM keeper a JOIN keeper b USING (tag); FETCH c",
    );
    sql.login("acme");
    sql.fails("FETCH ALL c", "55000");
}
