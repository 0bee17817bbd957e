//! Statements in the shapes that drivers and ORMs give them, and what the proxy is asked to do.

use super::Connection;
use crate::{Action, Argument, Format, Transaction};

#[test]
fn orms_and_drivers() {
    Connection::extended().check(
        r#"
        INSERT INTO keeper (tag, wing) VALUES ($1::VARCHAR, $2::INTEGER) RETURNING keeper.id ==> $1>keeper.tag
        INSERT INTO keeper (tag, wing) SELECT p0::VARCHAR, p1::INTEGER FROM (VALUES ($1::VARCHAR, $2::INTEGER, 0), ($3::VARCHAR, $4::INTEGER, 1)) AS imp_sen(p0, p1, sen_counter) ORDER BY sen_counter RETURNING keeper.id, keeper.id AS id__1 ==> $1>keeper.tag $3>keeper.tag
        SELECT count(*) AS count_1 FROM (SELECT kinds.big AS kinds_big FROM kinds WHERE kinds.big IN ($1::INTEGER, $2::BIGINT) LIMIT $3::INTEGER) AS anon_1 ==> $1:int4= $2=
        UPDATE mail SET sent_at=$1::TIMESTAMP WITHOUT TIME ZONE WHERE mail.id = $2::BIGINT ==> $1:timestamp>mail.sent_at
        SELECT * FROM keeper WHERE (keeper.tag LIKE '%' || $1::VARCHAR || '%') ==> !0A000
        INSERT INTO "keeper" ("tag", "wing") SELECT * FROM UNNEST(($1)::varchar(100)[], ($2)::integer[]) RETURNING "keeper"."id" ==> $1[]>keeper.tag
        INSERT INTO keeper (id, tag) SELECT unnest($1::int[]), unnest($2::text[]) ==> $2[]>keeper.tag
        select * from keeper k1_0 where k1_0.tag=($1) order by k1_0.id fetch first $2 rows only ==> $1=
        "#,
    );
    Connection::new().check(
        r#"
        UPDATE "keeper" SET "tag" = (CASE WHEN ("keeper"."id" = 1) THEN 'a' WHEN ("keeper"."id" = 2) THEN 'b' ELSE NULL END)::varchar(100) WHERE "keeper"."id" IN (1, 2) ==> a>keeper.tag b>keeper.tag
        SELECT 1 AS "a" FROM "mail" WHERE "mail"."sent_at" >= '2001-05-14 09:00:00+00:00'::timestamptz LIMIT 1 ==> 2001-05-14 09:00:00+00:00<
        SELECT "keeper"."id" FROM "keeper" WHERE UPPER("keeper"."tag"::text) LIKE UPPER('%a%') ==> !0A000
        INSERT INTO kinds (n, flag, day) VALUES (('5'::int4), ('TRUE'::boolean), ('2001-01-01 +00')) ==> 5>kinds.n TRUE>kinds.flag 2001-01-01 +00>kinds.day
        "#,
    );
}

#[test]
fn what_touches_nothing_protected_passes() {
    Connection::new().check(
        r#"
        UPDATE pgbench_accounts SET abalance = abalance + -5 WHERE aid = 7; ==> verbatim
        COPY pgbench_accounts FROM stdin WITH (freeze on) ==> verbatim
        SELECT c.oid, n.nspname FROM pg_catalog.pg_class c LEFT JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace WHERE c.relname OPERATOR(pg_catalog.~) '^(keeper)$' COLLATE pg_catalog.default AND pg_catalog.pg_table_is_visible(c.oid) ORDER BY 2 ==> verbatim
        SELECT typname AS name, oid, typarray FROM pg_type t WHERE t.oid = 'bsse_text'::regtype ==> verbatim
        SELECT (information_schema._pg_expandarray(i.indkey)).n FROM pg_index i WHERE indrelid = 'keeper'::regclass ==> verbatim
        SELECT column_name FROM information_schema.columns WHERE table_name = 'keeper' ==> verbatim
        SELECT set_config('TimeZone', 'UTC', false), version(), current_schema(), current_user ==> verbatim
        SELECT JSON_OBJECT('a': name) FROM wings ==> verbatim
        SELECT * FROM nowhere ==> verbatim
        SET application_name = 'mail'; SHOW ALL; LISTEN x; FETCH 10 FROM c; CREATE EXTENSION bsse ==> verbatim
        DO $$ BEGIN INSERT INTO wings VALUES (1, 'keepers'); END $$ ==> verbatim
        CREATE FUNCTION f(x int) RETURNS text LANGUAGE sql AS 'SELECT name FROM wings WHERE id = x + 1'; SELECT f(1) ==> verbatim
        TRUNCATE keeper; GRANT SELECT ON keeper TO PUBLIC; ANALYZE keeper; COMMENT ON TABLE keeper IS 'animals' ==> verbatim
        "#,
    );
}

fn action(sql: &str) -> Action {
    Connection::new().plan(sql).unwrap().statements.remove(0).action
}

#[test]
fn management_calls_are_never_sent() {
    let text = |text: &str| Argument::Text(text.to_owned());
    let sql = "SELECT bsse_login('acme', password => $2::text, member => 'ana', local => true) AS t, \
               bsse_create_search_index('mail', words => '{subject,body}', filters => ARRAY['sender'])";
    let plan = Connection::extended().plan(sql).unwrap();
    assert_eq!((super::rendered(&plan).as_str(), plan.statements[0].parameter_count), ("", 2));
    let Action::Calls(calls) = &plan.statements[0].action else { panic!("{plan:?}") };
    assert_eq!((calls[0].function, calls[0].label.as_str()), ("bsse_login", "t"));
    let login = [
        ("keyring", text("acme")),
        ("password", Argument::Parameter(2)),
        ("member", text("ana")),
        ("local", text("true")),
    ];
    assert_eq!(calls[0].arguments, login);
    assert_eq!(calls[1].argument("filters"), Some(&Argument::Array(vec![text("sender")])));

    for sql in [
        "SELECT * FROM bsse_create_keyring('acme', 'ana', 'a long passphrase')",
        "SELECT bsse_create_blind_index('keeper', 'tag'), bsse_create_search_index('keeper', '{memo}')",
    ] {
        assert!(matches!(action(sql), Action::Calls(_)), "{sql}");
    }
    Connection::new().check(
        "
        SELECT bsse_login('acme', 'a') ==> !42883
        SELECT bsse_login('acme', 'ana', 'a', keyring => 'b') ==> !42883
        SELECT bsse_login('acme', 'ana', 'a' || 'b') ==> !0A000
        SELECT lower(bsse_login('acme', 'ana', 'a')) ==> !0A000
        SELECT 1, bsse_login('acme', 'ana', 'a') ==> !0A000
        SELECT bsse_add_member(name, 'a') FROM wings ==> !0A000
        EXPLAIN SELECT bsse_login('acme', 'ana', 'a') ==> !0A000
        PREPARE p AS SELECT bsse_login('acme', 'ana', $1) ==> !0A000
        DO $$ BEGIN PERFORM bsse_login('acme', 'ana', 'a'); END $$ ==> !0A000
        ",
    );
}

#[test]
fn session_and_transaction_control_is_reported() {
    let token = Some("t".to_owned());
    assert_eq!(action("SET LOCAL bsse.session = 't'"), Action::SetSession { token, local: true });
    assert_eq!(action("RESET bsse.session"), Action::SetSession { token: None, local: false });
    assert_eq!(action("DISCARD ALL"), Action::Reset { prepared: true });
    assert_eq!(action("DEALLOCATE ALL"), Action::Deallocate(None));
    assert_eq!(action("ROLLBACK TO s"), Action::Transaction(Transaction::RollbackTo("s".into())));
}

#[test]
fn copy() {
    let sql =
        "COPY keeper (memo, id) FROM STDIN (FORMAT csv, HEADER, QUOTE '''', FORCE_NULL (memo))";
    let Action::Copy(copy) = action(sql) else { panic!() };
    let columns: Vec<_> =
        copy.columns.iter().map(|c| c.as_ref().map(|c| super::describe("", c))).collect();
    assert_eq!(columns, [Some(">keeper.memo".to_owned()), None]);
    assert_eq!((copy.from, copy.format, copy.header), (true, Format::Csv, true));
    assert_eq!((copy.delimiter, copy.quote, copy.escape, &*copy.null), (b',', b'\'', b'\'', ""));
    assert_eq!(copy.force_null, [true, false]);

    let Action::Copy(copy) = action("COPY BINARY keeper TO STDOUT") else { panic!() };
    assert_eq!((copy.from, copy.format, copy.names.len()), (false, Format::Binary, 4));
    assert_eq!(action("COPY keeper (id, wing) FROM STDIN"), Action::Send);

    Connection::new().check(
        "
        COPY keeper FROM STDIN WHERE tag <> 'a' ==> a=
        COPY (SELECT memo FROM keeper WHERE tag = 'a') TO STDOUT CSV HEADER ==> a=
        COPY keepr FROM STDIN ==> !42P01
        COPY wings (id, tag) FROM STDIN ==> !42703
        COPY keeper FROM PROGRAM 'echo a' ==> !0A000
        COPY keeper (id) FROM STDIN WHERE lower(tag) = 'a' ==> !0A000
        COPY keeper FROM STDIN (ENCODING 'latin1') ==> !0A000
        COPY keeper FROM STDIN (DELIMITER 'ab') ==> !0A000
        ",
    );
}

#[test]
fn pg_dump_reads_the_search_indexes_whatever_their_columns_are() {
    let mut connection = Connection::new();
    connection.run("CREATE TABLE bsse.search_indexes (number int, later text)").unwrap();
    let copy = "COPY (SELECT number, later FROM bsse.search_indexes WHERE false \
                UNION ALL SELECT * FROM bsse.dumped_search_indexes()) TO stdout";
    assert_eq!(connection.outcome(copy), "");
}
