CREATE EXTENSION bsse;
\set SHOW_CONTEXT never
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset
CREATE DOMAIN label AS bsse_text;
CREATE TYPE pair AS (n int, secret label);
CREATE TABLE keeper (id int PRIMARY KEY, gone int, tag bsse_text, nick label, tags bsse_text[], duo pair, age bsse_int4, plain text);
ALTER TABLE keeper DROP gone;
INSERT INTO keeper VALUES (1, 'ibis', 'ib', '{ibis}', '(1,ibis)', 3, 'plain');
CREATE INDEX ON keeper (plain);
CREATE FUNCTION peek(bsse_text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE 'the value was read'; END $$;

-- One of each kind, in full. The first is a new connection's first statement: bsse is not loaded yet.
\c
\set SHOW_CONTEXT never
CREATE INDEX ON keeper (peek(tag));
SET bsse.session = :'acme';
CREATE INDEX ON keeper (tag);
CREATE INDEX ON keeper (id) WHERE tag = 'ibis';
ALTER TABLE keeper ADD CHECK (age > 0);
ALTER TABLE keeper ADD shout text GENERATED ALWAYS AS (upper(tag::text)) STORED;
CREATE TABLE t (tag bsse_text) PARTITION BY LIST (tag);
CREATE STATISTICS s ON id, tag FROM keeper;
ALTER TABLE keeper ALTER tag TYPE varchar(100);

\set VERBOSITY terse
-- Indexes.
CREATE INDEX ON keeper (id, tag);
CREATE INDEX CONCURRENTLY ON keeper (tag);
CREATE UNIQUE INDEX ON keeper (nick);
CREATE INDEX ON keeper USING hash (tag);
CREATE INDEX ON keeper (tags);
CREATE INDEX ON keeper USING gin (tags);
CREATE INDEX ON keeper (duo);
CREATE INDEX ON keeper (((duo).secret));
CREATE INDEX ON keeper ((keeper));
CREATE INDEX ON keeper ((tag::text));
CREATE INDEX ON keeper USING brin ((age::int));
CREATE INDEX ON keeper ((peek(tag) IS NULL));
CREATE INDEX ON keeper (id) WHERE peek(tag) IS NULL;
ALTER TABLE keeper ADD UNIQUE (tag);
ALTER TABLE keeper ADD EXCLUDE USING hash (tag WITH =);
ALTER TABLE keeper ADD code bsse_uuid UNIQUE;
ALTER TABLE keeper ALTER plain TYPE bsse_text;
CREATE TABLE t (id bsse_int8 PRIMARY KEY);
CREATE TYPE spot AS (x int);
CREATE TABLE map (spot spot PRIMARY KEY);
ALTER TYPE spot ADD ATTRIBUTE y int;
ALTER TYPE spot ADD ATTRIBUTE name bsse_text;
CREATE MATERIALIZED VIEW m AS SELECT tag FROM keeper;
CREATE INDEX ON m (tag);
DROP MATERIALIZED VIEW m;

-- Checks, generated columns, keys and statistics.
CREATE TABLE t (tag bsse_text CHECK (tag <> ''));
CREATE TABLE t (tag label, CHECK (CASE WHEN true THEN length(tag::text) > 1 END));
ALTER TABLE keeper ADD CHECK (cardinality(tags) > 0) NOT VALID;
CREATE DOMAIN positive AS bsse_int4 CHECK (VALUE > 0);
ALTER DOMAIN label ADD CHECK (VALUE <> '') NOT VALID;
CREATE TABLE t (tag bsse_text, size int GENERATED ALWAYS AS (length(tag::text)) STORED);
ALTER TABLE keeper ADD shown bool GENERATED ALWAYS AS (peek(tag) IS NULL) STORED;
CREATE TABLE t (tag label) PARTITION BY RANGE (tag);
CREATE TABLE t (tag bsse_text) PARTITION BY HASH ((tag::text));
CREATE TABLE t (tag bsse_text) PARTITION BY LIST ((peek(tag) IS NULL));
CREATE STATISTICS s ON (tag::text) FROM keeper;
CREATE TABLE checked (name text CHECK (name <> ''), n int);
ALTER TABLE checked ALTER name TYPE bsse_text;
CREATE STATISTICS s ON n, name FROM checked;
ALTER TABLE checked ALTER n TYPE bsse_int4;
SELECT bsse_create_blind_index('keeper', 'tag', is_unique => true);
CREATE TABLE t (tag bsse_text REFERENCES keeper (tag));

-- Changes of type.
ALTER TABLE keeper ALTER tag TYPE text USING tag::text;
ALTER TABLE keeper ALTER id TYPE bigint, ALTER nick TYPE text USING peek(nick);
ALTER TABLE keeper ALTER tags TYPE text[] USING tags::text[];
ALTER TABLE keeper ALTER duo TYPE text;
ALTER TABLE keeper ALTER age TYPE bsse_int8;
SET session_replication_role = replica;
ALTER TABLE keeper ALTER age TYPE int USING age::int;
RESET session_replication_role;

-- What needs no keys is allowed.
CREATE INDEX ON keeper (id) INCLUDE (tag) WHERE nick IS NOT NULL AND id > 0;
CREATE INDEX ON keeper ((age IS NULL));
ALTER TABLE keeper ADD CHECK (tag IS NOT NULL OR num_nonnulls(nick, age) = 1);
ALTER TABLE keeper ADD has_tag bool GENERATED ALWAYS AS (nick IS NOT NULL) STORED;
CREATE DOMAIN needed AS bsse_text CHECK (VALUE IS NOT NULL);
ALTER TABLE keeper ALTER age TYPE bsse_int4;
ALTER TABLE keeper ALTER age SET NOT NULL, ALTER age SET DEFAULT 1;
ALTER TABLE IF EXISTS absent ALTER tag TYPE text;
SELECT * FROM keeper;
SELECT attname, atttypid::regtype FROM pg_attribute WHERE attrelid = 'keeper'::regclass AND attnum > 2 ORDER BY attnum;

-- Without the extension, its library stays out of the way.
SET client_min_messages = warning;
DROP EXTENSION bsse CASCADE;
CREATE INDEX ON checked (n);
