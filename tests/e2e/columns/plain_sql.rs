//! The extension's operators and casts leave SQL on plain types as it was.

use bsse_tests::{Session, database};

const TYPES: &str = "text varchar bpchar name \"char\" bytea int2 int4 int8 numeric float4 float8 oid \
    regclass bool date timestamp timestamptz uuid json jsonb cidr text[] mood label citext unknown";

#[test]
fn plain_expressions_resolve_as_they_do_without_the_extension() {
    let database = database();
    let mut with = database.connect();
    let mut without = database.cluster().empty_database().connect();
    let [with, without] = [&mut with, &mut without].map(resolutions);
    assert!(with.iter().any(|line| line.contains("42883")), "some are errors");
    assert!(with.iter().any(|line| line.contains("::text = NULL::text")), "and some are not");
    assert_eq!(with.len(), without.len());
    with.iter().zip(&without).for_each(|(with, without)| assert_eq!(with, without));
}

#[test]
fn errors_keep_every_field_when_they_pass_the_extensions_hooks() {
    let database = database();
    let without = database.cluster().empty_database().connect();
    let [with, without] = [database.logged_in("acme"), without].map(|mut sql| {
        sql.run(
            "CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL);
             CREATE FUNCTION share(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 1 / n; END'",
        );
        [
            sql.fails("INSERT INTO t VALUES (1, 1), (1, 2)", "23505"),
            sql.fails("DO 'BEGIN INSERT INTO t VALUES (1, NULL); END'", "23502"),
            // The planner raises this one.
            sql.fails("SELECT share(0)", "22012"),
            // DDL passes the event triggers, and the hook on new indexes.
            sql.fails("INSERT INTO t VALUES (1, 0), (2, 0); ALTER TABLE t ADD UNIQUE (n)", "23505"),
            sql.fails("INSERT INTO t VALUES (1, 0); ALTER TABLE t ADD CHECK (n > 0)", "23514"),
            sql.fails("INSERT INTO t VALUES (1, 0); CREATE INDEX ON t (share(n))", "22012"),
            sql.fails("INSERT INTO t VALUES (1, 0); ALTER TABLE t ALTER n TYPE int8 USING NULL", "23502"),
            sql.fails("CREATE TABLE u (a nothing, b int GENERATED ALWAYS AS (a) STORED)", "42704"),
            sql.fails("DO $$ BEGIN RAISE SQLSTATE 'ZZ123' USING COLUMN = 'c'; END $$", "ZZ123"),
        ]
    });
    assert_eq!((with[0].constraint(), with[1].column()), (Some("t_pkey"), Some("n")));
    assert!(with[2].where_().is_some());
    assert_eq!(with, without);
}

#[test]
fn the_hooks_need_no_extension_in_the_database() {
    let mut sql = database().logged_in("acme");
    sql.run("DROP EXTENSION bsse; CREATE TYPE bsse_mood AS ENUM ('calm'); CREATE TABLE t (a bsse_mood, b int[])");
    sql.run("INSERT INTO t VALUES ('calm', '{1}')");
    assert_eq!(sql.rows("TABLE t"), ["calm|{1}"]);
}

/// How the server reads each expression. Only an untyped operand could become an encrypted one.
fn resolutions(sql: &mut Session) -> Vec<String> {
    sql.run(
        "CREATE EXTENSION citext; CREATE TYPE mood AS ENUM (); CREATE DOMAIN label AS varchar;
         CREATE FUNCTION resolved(expression text) RETURNS text LANGUAGE plpgsql AS $$
         BEGIN
             EXECUTE format('CREATE VIEW v AS SELECT %s AS x', expression);
             RAISE '%', pg_get_viewdef('v');
         EXCEPTION WHEN raise_exception THEN RETURN SQLERRM; WHEN OTHERS THEN RETURN SQLSTATE;
         END $$",
    );
    sql.rows(&format!(
        "SELECT e, resolved(e)
         FROM string_to_table('{TYPES}', ' ') type,
              unnest(ARRAY['%s = NULL', 'NULL < %s', '%s LIKE NULL', 'NULL ILIKE %s', '%s || NULL',
                           '%s = ANY(NULL)', 'min(%s)', 'sum(%s)']) form,
              format(form, CASE type WHEN 'unknown' THEN 'NULL' ELSE 'NULL::' || type END) e"
    ))
}

#[test]
fn no_cast_is_implicit_and_none_decrypts_unasked() {
    let mut sql = database().connect();
    let careless = sql.rows(
        "WITH encrypted AS (SELECT oid FROM pg_type WHERE typname ~ '^_?bsse_' AND typname !~ 'query')
         SELECT castsource::regtype, casttarget::regtype FROM pg_cast
         WHERE CASE WHEN casttarget IN (TABLE encrypted) THEN castcontext = 'i'
                    WHEN castsource IN (TABLE encrypted) THEN castcontext <> 'e' END",
    );
    assert_eq!(careless, [""; 0]);
}

#[test]
fn what_assigns_to_a_plain_type_assigns_to_the_encrypted_one() {
    let mut sql = database().logged_in("acme");
    sql.run("CREATE TYPE mood AS ENUM ('calm'); SET TimeZone = 'Asia/Tokyo'");
    let values = "'x '::varchar|'x'::char(3)|'x'::name|true|'10.0.0.1'::inet|'calm'::mood|ARRAY[1]|\
        7::int2|7|5000000000|2.5|1e400|'NaN'::numeric|2.5::float4|0.1::float8|7::oid|'2.50'::money|\
        date '2001-05-14'|timestamp '2001-05-14 23:00'|timestamptz '2001-05-14 23:00Z'|\
        '{\"b\": 1,\"a\":2}'::json|'\\x00'::bytea|'00000000-0000-0000-0000-00000000000a'::uuid";
    for kind in bsse_value::Kind::ENCRYPTED {
        let plain = kind.name().replace("citext", "text");
        sql.run(&format!("CREATE TABLE t (plain {plain}, encrypted bsse_{kind})"));
        for value in values.split('|') {
            let [expected, got] = ["plain", "encrypted"].map(|column| {
                let insert =
                    format!("INSERT INTO t ({column}) VALUES ({value}) RETURNING {column}");
                sql.try_table(&insert).map_err(|error| error.code().cloned())
            });
            assert_eq!(got, expected, "{value} into {kind}");
        }
        sql.run("DROP TABLE t");
    }
}
