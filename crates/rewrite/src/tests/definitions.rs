//! DDL: the values that it holds, and its effect on the statements after it.

use super::Connection;

#[test]
fn later_statements_see_the_change() {
    Connection::new().check(
        r#"
        CREATE TABLE t (a text, b address[]); INSERT INTO t VALUES ('x', '{a}') ==> {a}[]>t.b
        CREATE TEMP TABLE t (a int, LIKE keeper); INSERT INTO t VALUES (1, 2, 'a') ==> a>t.tag
        CREATE TABLE t (a bsse_int4) INHERITS (wings); INSERT INTO t VALUES (1, 'x', 2) ==> 2>t.a
        CREATE TABLE p (i int, a bsse_text) PARTITION BY LIST (i); CREATE TABLE c PARTITION OF p FOR VALUES IN (1); ALTER TABLE p ADD b bsse_text; INSERT INTO c VALUES (1, 'a', 'b') ==> a>c.a b>c.b
        CREATE TABLE t (x, y) AS SELECT id, tag FROM keeper WHERE memo = 'a'; UPDATE t SET y = 'b' ==> a= b>t.y
        SELECT tag AS y INTO t FROM keeper; UPDATE t SET y = 'a' ==> a>t.y
        CREATE VIEW v AS SELECT wing AS tag, max(tag) FROM keeper GROUP BY 1; SELECT FROM v WHERE tag = '1' AND max = 'a' ==> a=
        ALTER TABLE keeper DROP id, ADD z bsse_text DEFAULT 'z'; INSERT INTO keeper VALUES ('a', 'b', 1, 'c') ==> z>keeper.z a>keeper.tag b>keeper.memo c>keeper.z
        ALTER TABLE wings ALTER name SET DEFAULT 'a', ADD name bsse_text, DROP name; INSERT INTO wings VALUES (1, 'b') ==> a>wings.name b>wings.name
        ALTER TABLE keeper ALTER tag DROP DEFAULT, DROP tag, DROP id, ALTER wing TYPE bigint USING id; INSERT INTO keeper VALUES ('a') ==> a>keeper.memo
        CREATE TABLE c () INHERITS (keeper); ALTER TABLE ONLY keeper DROP tag; INSERT INTO c VALUES (1, 'a', 'b') ==> a>c.tag b>c.memo
        ALTER TABLE keeper RENAME tag TO label; ALTER TABLE keeper RENAME TO k; UPDATE k SET label = 'a' ==> a>k.label
        ALTER TABLE keeper SET SCHEMA s; ALTER SCHEMA s RENAME TO z; UPDATE z.keeper SET tag = 'a' ==> a>keeper.tag
        ALTER DOMAIN address RENAME TO contact; SELECT 'a'::contact ==> a>
        DROP TABLE keeper; CREATE TABLE keeper (tag text); INSERT INTO keeper VALUES ('x') ==>
        CREATE TABLE t AS SELECT x FROM unheard_of; UPDATE t SET x = 'a' ==> !42P01
        CREATE VIEW v AS SELECT * FROM pg_class; SELECT FROM v WHERE relname = 'x' ==> verbatim
        ALTER TABLE IF EXISTS unheard_of ADD x varchar(9) ==> verbatim
        DROP TABLE keeper; INSERT INTO keeper VALUES (1, 'a') ==> !42P01
        CREATE TABLE IF NOT EXISTS keeper (tag text); UPDATE keeper SET tag = 'a' ==> a>keeper.tag
        ALTER TABLE keeper ADD IF NOT EXISTS tag text; UPDATE keeper SET tag = 'a' ==> a>keeper.tag
        BEGIN; ALTER TABLE keeper DROP tag, ADD tag text; ROLLBACK; UPDATE keeper SET tag = 'a' ==> a>keeper.tag
        SAVEPOINT s; DROP TABLE keeper; CREATE TABLE keeper (tag text); ROLLBACK TO s; UPDATE keeper SET tag = 'a' ==> a>keeper.tag
        CREATE TABLE t (a _bsse_text, b _address); INSERT INTO t VALUES ('{a}', '{b}'), ('{c}'::_bsse_text, NULL) ==> {a}[]>t.a {b}[]>t.b {c}[]>t.a
        CREATE TYPE span AS RANGE (subtype = bsse_int4) ==> !0A000
        CREATE TYPE span AS RANGE (subtype = float8) ==> verbatim
        CREATE TYPE pair AS (a bsse_text); CREATE TABLE t (p pair); INSERT INTO t VALUES ('(a)') ==> !0A000
        "#,
    );
}

#[test]
fn any_search_path_is_safe() {
    Connection::new().check(
        "
        CREATE TABLE other.keeper (tag text); UPDATE keeper SET tag = 'a' ==> !42P09
        CREATE TEMP TABLE keeper (tag text); DROP TABLE keeper ==> !42P09
        CREATE TABLE other.keeper (tag text); UPDATE other.keeper SET tag = 'x'; UPDATE public.keeper SET tag = 'a' ==> a>keeper.tag
        CREATE TABLE other.keeper (LIKE keeper); UPDATE keeper SET tag = 'a' ==> a>keeper.tag
        CREATE TABLE other.wings (x text); INSERT INTO wings VALUES ('x') ==> verbatim
        CREATE TABLE date (a bsse_text); SELECT '2001-01-01'::date ==>
        CREATE TABLE pg_secrets (a bsse_text); INSERT INTO pg_secrets VALUES ('a') ==> a>pg_secrets.a
        ",
    );
}

#[test]
fn values_in_definitions() {
    Connection::new().check(
        "
        CREATE TABLE t (a bsse_text DEFAULT 'a' NOT NULL, b varchar(9) DEFAULT 'x' CHECK (b <> 'y')) ==> a>t.a
        ALTER TABLE keeper ALTER tag SET DEFAULT 'a', ALTER memo DROP DEFAULT, ALTER wing TYPE bigint USING wing + 1 ==> a>keeper.tag
        CREATE DOMAIN d AS bsse_int4 DEFAULT 5 ==> 5>
        CREATE INDEX ON keeper (wing) WITH (fillfactor = 70) WHERE id > 5 ==>
        CREATE POLICY p ON keeper USING (bsse_readable(tag) AND wing = 1) ==>
        CREATE TABLE t (a bsse_text CHECK (a <> 'a')) ==> !0A000
        CREATE TABLE t (a bsse_text GENERATED ALWAYS AS (lower('a')) STORED) ==> !0A000
        CREATE TABLE t (a bsse_text) PARTITION BY LIST (a) ==> !0A000
        CREATE TABLE t (a bsse_txet DEFAULT 'a') ==> !42704
        CREATE DOMAIN d AS bsse_text CHECK (VALUE <> 'a') ==> !0A000
        ALTER DOMAIN address SET DEFAULT 'a' ==> !0A000
        ALTER TABLE keeper ALTER tag TYPE varchar(100) ==> !0A000
        ALTER TABLE wings ALTER name TYPE bsse_text USING 'a' ==> !0A000
        ALTER TABLE keeper ADD CHECK (tag IN ('a')) ==> !0A000
        ALTER TABLE keeper ALTER tga SET DEFAULT 'a' ==> !42703
        ALTER TABLE keepr ALTER tag SET DEFAULT 'a' ==> !42P01
        CREATE INDEX ON keeper (id) WHERE tag = 'a' ==> !0A000
        CREATE VIEW v AS SELECT * FROM keeper WHERE tag = 'a' ==> !0A000
        CREATE MATERIALIZED VIEW v AS SELECT * FROM bsse_search('a') ==> !0A000
        CREATE POLICY p ON keeper WITH CHECK (tag = 'a') ==> !0A000
        CREATE RULE r AS ON INSERT TO wings DO INSERT INTO keeper VALUES (1, 'a') ==> !0A000
        CREATE TRIGGER t AFTER INSERT ON keeper FOR EACH ROW WHEN (NEW.tag = 'a') EXECUTE FUNCTION f() ==> !0A000
        CREATE PUBLICATION p FOR TABLE keeper WHERE (tag = 'a') ==> !0A000
        CREATE SCHEMA s CREATE TABLE t (a bsse_text DEFAULT 'a') ==> !0A000
        ",
    );
}

#[test]
fn code_on_the_server() {
    Connection::new().check(
        r#"
        DO $$ BEGIN INSERT INTO KEEPER VALUES (1, 'a'); END $$ ==> !0A000
        DO E'BEGIN EXECUTE ''UPDATE "k\x65eper" SET tag = $1'' USING ''a''; END' ==> !0A000
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.tag := 'a'; END $$ ==> !0A000
        CREATE FUNCTION f(t text) RETURNS void LANGUAGE sql AS $$ UPDATE keeper SET tag = t $$ ==> !0A000
        CREATE FUNCTION f(t bsse_text) RETURNS bool RETURN t = 'a' ==> !0A000
        CREATE FUNCTION f(t keeper.tag%TYPE) RETURNS bool RETURN t IS NULL ==> !0A000
        CREATE PROCEDURE p() BEGIN ATOMIC UPDATE keeper SET tag = 'a'; END ==> !0A000
        CREATE PROCEDURE p(i int, t bsse_text) LANGUAGE sql AS $$ INSERT INTO keeper VALUES ($1, t) $$; CALL p(1, t => 'a') ==> a>
        CREATE FUNCTION f(q bsse_query) RETURNS SETOF keeper LANGUAGE sql AS 'SELECT k.* FROM keeper k JOIN bsse_search(q) USING (id)'; SELECT * FROM f('a') WHERE tag = 'b' ==> a? b=
        "#,
    );
}
