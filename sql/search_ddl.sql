\set VERBOSITY default
\set SHOW_CONTEXT never
\pset footer off
CREATE EXTENSION bsse;
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset

CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE TABLE note (id int PRIMARY KEY, title bsse_text, body bsse_text, mood mood, extra int);
SELECT FROM bsse_create_search_index('note', '{title,body}', '{mood,title}');
INSERT INTO note VALUES (1, 'elm', 'oak', 'calm'), (2, 'oak', 'elm', 'cross');
CREATE FUNCTION ids(query bsse_query) RETURNS bigint[] LANGUAGE sql
RETURN ARRAY(SELECT id FROM bsse_search(query));

-- Renames are followed, as is DDL that leaves indexed values alone.
CREATE SCHEMA "odd; schema";
ALTER TABLE note RENAME TO "My ""Notes""";
ALTER TABLE "My ""Notes""" SET SCHEMA "odd; schema";
\set notes '"odd; schema"."My ""Notes"""'
ALTER TABLE :notes RENAME title TO swap;
ALTER TABLE :notes RENAME body TO title;
ALTER TABLE :notes RENAME swap TO "Head Line";
ALTER TABLE :notes RENAME id TO "it's";
ALTER TABLE :notes ALTER extra TYPE bigint, ADD another int DEFAULT random();
ALTER TABLE :notes DROP another;
ALTER TYPE mood ADD VALUE 'glad';
VACUUM FULL :notes;
INSERT INTO :notes VALUES (3, 'elm', NULL, 'glad');
SELECT ids('"Head Line":elm') AS head, ids('title:elm') AS title, ids('mood:glad') AS glad, state FROM bsse_indexes;
ALTER TABLE :notes SET SCHEMA public;
ALTER TABLE "My ""Notes""" RENAME TO note;
ALTER TABLE note RENAME "it's" TO id;

-- Replica mode does not get past the triggers, not even after ENABLE TRIGGER ALL.
ALTER TABLE note ENABLE TRIGGER ALL;
SET session_replication_role = replica;
INSERT INTO note VALUES (4, 'ash');
RESET session_replication_role;
SELECT ids('ash');

-- Refused.
\set VERBOSITY terse
ALTER TABLE note ALTER id TYPE bigint USING id + 1;
ALTER TABLE note DROP title;
ALTER TABLE note SET UNLOGGED;
CREATE TABLE child () INHERITS (note);
CREATE TABLE parent (id int);
ALTER TABLE note INHERIT parent;
CREATE TEMPORARY TABLE brief (id int PRIMARY KEY, body bsse_text);
SELECT bsse_create_search_index('brief', '{body}');
SELECT bsse_create_search_index('pg_tables', '{tablename}');
WITH added AS (INSERT INTO note VALUES (5, 'fir') RETURNING id) SELECT bsse_reindex('note') FROM added;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT bsse_reindex('note');
ROLLBACK;
\set VERBOSITY default

-- Stale. Writes go on, with no login even, and searches fail until the index is rebuilt.
ALTER TABLE note DISABLE TRIGGER USER;
DELETE FROM note WHERE id = 1;
ALTER TABLE note ENABLE TRIGGER USER;
RESET bsse.session;
DELETE FROM note WHERE id = 2;
SET bsse.session = :'acme';
SELECT state FROM bsse_indexes;
SELECT ids('*');
\echo :SQLSTATE
SELECT bsse_merge('note');
SELECT FROM bsse_reindex('note');
SELECT ids('*'), state FROM bsse_indexes;

DROP TRIGGER bsse_search_row ON note;
SELECT FROM bsse_reindex('note');
DELETE FROM note WHERE id = 4;
SELECT ids('*');

CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
ALTER TRIGGER bsse_search_row ON note RENAME TO renamed;
CREATE OR REPLACE TRIGGER bsse_search_row AFTER INSERT ON note EXECUTE FUNCTION nothing();
CREATE TRIGGER twice AFTER INSERT ON note FOR EACH ROW EXECUTE FUNCTION bsse.follow_writes();
CREATE OR REPLACE TRIGGER bsse_search_row AFTER DELETE ON note FOR EACH ROW EXECUTE FUNCTION bsse.follow_writes();
INSERT INTO note VALUES (6, 'yew');
SELECT ids('*');

ALTER TYPE mood RENAME VALUE 'glad' TO 'merry';
SELECT FROM bsse_reindex('note');
SELECT ids('mood:merry');

ALTER TABLE note DROP CONSTRAINT note_pkey;
SELECT bsse_reindex('note');
UPDATE note SET extra = id * 10;
ALTER TABLE note ADD PRIMARY KEY (extra);
SELECT FROM bsse_reindex('note');
SELECT ids('*');

-- A rolled-back change leaves the index as it was. Dropping a column drops the index.
BEGIN;
ALTER TABLE note DISABLE TRIGGER ALL;
ROLLBACK;
SELECT ids('*');
ALTER TABLE note DROP title CASCADE;
SELECT count(*) AS indexes, (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'note'::regclass) AS triggers FROM bsse_indexes;

-- A row that is written while its table's files are being replaced is lost, so the index must not get it.
CREATE TABLE log (id int PRIMARY KEY, body bsse_text) PARTITION BY LIST (id);
CREATE TABLE log_1 PARTITION OF log DEFAULT;
CREATE TABLE other (id int);
INSERT INTO log VALUES (1, 'oak');
SELECT FROM bsse_create_search_index('log', '{body}');
CREATE FUNCTION log_it() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO log VALUES (7, 'elm'); RETURN NULL; END $$;
CREATE TRIGGER log_it BEFORE TRUNCATE ON other EXECUTE FUNCTION log_it();
TRUNCATE log, other;
TRUNCATE log_1, other;
CREATE FUNCTION logged() RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.log VALUES (7, 'elm', 0) ON CONFLICT DO NOTHING;
    RETURN 1;
END $$;
ALTER TABLE log ADD n int DEFAULT logged();
-- Before and after that, it is written as ever.
TRUNCATE other, log;
CREATE OR REPLACE TRIGGER log_it AFTER TRUNCATE ON other EXECUTE FUNCTION log_it();
BEGIN;
TRUNCATE log, other;
TRUNCATE log;
INSERT INTO log VALUES (1, 'oak');
INSERT INTO log SELECT id + 1, body FROM log;
COMMIT;
SELECT row_count FROM bsse_verify('log');

-- A drop is noticed even if the table has another name by the statement's end.
CREATE SCHEMA here CREATE TABLE memo (id int PRIMARY KEY, body bsse_text);
INSERT INTO here.memo VALUES (1, 'oak');
SELECT FROM bsse_create_search_index('here.memo', '{body}');
CREATE FUNCTION move() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN ALTER SCHEMA here RENAME TO there; RETURN true; END';
ALTER TABLE here.memo DROP CONSTRAINT memo_pkey, ADD CHECK (move());

-- A trigger that is silent for just a part of one statement makes the index stale too.
CREATE TABLE slip (id int PRIMARY KEY, body bsse_text);
INSERT INTO slip VALUES (1, 'elm');
SELECT FROM bsse_create_search_index('slip', '{body}');
CREATE FUNCTION shift() RETURNS boolean LANGUAGE sql AS 'UPDATE slip SET id = id + 1 RETURNING true';
ALTER TABLE slip ENABLE REPLICA TRIGGER bsse_search_row, ADD CHECK (id > 1 OR shift());
SELECT state FROM bsse_indexes WHERE source = 'slip'::regclass;
SELECT FROM bsse_reindex('slip');
ALTER TABLE slip DISABLE TRIGGER bsse_search_row, ENABLE ALWAYS TRIGGER bsse_search_row;
SELECT state FROM bsse_indexes WHERE source = 'slip'::regclass;
DROP TABLE slip;

-- The trigger that holds the columns' types in place cannot lose its list, or come to depend on another table.
CREATE TABLE card (id int PRIMARY KEY, body bsse_text, back bsse_text);
SELECT FROM bsse_create_search_index('card', '{body}');
CREATE OR REPLACE TRIGGER bsse_search_replica AFTER INSERT OR DELETE OR UPDATE ON card
    FOR EACH ROW WHEN (bsse.in_logical_replication()) EXECUTE FUNCTION bsse.note_replicated_write();
CREATE OR REPLACE TRIGGER bsse_search_replica AFTER INSERT OR DELETE OR UPDATE OF id, body ON card
    FOR EACH ROW WHEN ('other'::regclass IS NULL) EXECUTE FUNCTION bsse.note_replicated_write();
CREATE CONSTRAINT TRIGGER bsse_search_row AFTER INSERT OR UPDATE OR DELETE ON other FROM card
    FOR EACH ROW EXECUTE FUNCTION bsse.follow_writes();

-- Nor can it get another list as part of CREATE SCHEMA, which can still make a partition.
CREATE FUNCTION bring() RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    IF to_regclass('public.card') IS NOT NULL THEN
        ALTER TABLE public.card SET SCHEMA box;
    END IF;
    RETURN 0;
END $$;
CREATE FUNCTION zero() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.bring(); END';
CREATE SCHEMA box CREATE TABLE lid (n int) CREATE INDEX ON lid ((n + public.zero()))
    CREATE OR REPLACE TRIGGER bsse_search_replica AFTER INSERT OR DELETE OR UPDATE OF id, back ON card
    FOR EACH ROW WHEN (bsse.in_logical_replication()) EXECUTE FUNCTION bsse.note_replicated_write();
CREATE SCHEMA box CREATE TABLE log_2 PARTITION OF public.log FOR VALUES IN (20);
INSERT INTO box.log_2 VALUES (20, 'yew');
SELECT row_count FROM bsse_verify('log');

-- No index is built whose row triggers went to another table, which took its table's name.
CREATE SCHEMA mine CREATE TABLE memo (id int PRIMARY KEY, body bsse_text);
CREATE FUNCTION swap_schemas() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    IF to_regnamespace('there') IS NOT NULL THEN
        ALTER SCHEMA mine RENAME TO aside;
        ALTER SCHEMA there RENAME TO mine;
    END IF;
END $$;
SELECT FROM bsse_drop_search_index('there.memo');
CREATE EVENT TRIGGER swap_schemas ON ddl_command_start WHEN TAG IN ('CREATE TRIGGER') EXECUTE FUNCTION swap_schemas();
SELECT bsse_create_search_index('mine.memo', '{body}');
