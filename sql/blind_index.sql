CREATE EXTENSION bsse;
\set VERBOSITY terse
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT FROM bsse_create_keyring('zenith', 'zoe', 'another passphrase');
SELECT bsse_login('zenith', 'zoe', 'another passphrase') AS zenith \gset
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset
SET enable_seqscan = off;
SET jit = off;

-- The rows that a condition finds, and how many candidates the blind index gave for them.
-- Ordering by the bare id would tempt PostgreSQL 16 and later to scan the primary key instead.
CREATE FUNCTION lookup(source text, condition text, OUT ids int[], OUT candidates numeric) LANGUAGE plpgsql AS $$
DECLARE
    query constant text := format('SELECT array_agg(id ORDER BY id + 0) FROM %s WHERE %s', source, condition);
    plan jsonb;
BEGIN
    EXECUTE query INTO ids;
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    SELECT sum((node ->> key)::numeric)::bigint INTO candidates
    FROM jsonb_path_query(plan, 'strict $.** ? (@."Node Type" == "Bitmap Heap Scan")') node,
         unnest('{Actual Rows, Rows Removed by Index Recheck, Rows Removed by Filter}'::text[]) key;
END $$;

-- Rows from before the index, and after.
CREATE TABLE keeper (id int PRIMARY KEY, tag bsse_text, memo bsse_text, wing int);
INSERT INTO keeper VALUES (1, 'ibis', 'amber lantern', 1), (2, 'vole', 'amber kettle kettle', 2);
SELECT bsse_create_search_index('keeper', '{memo}', filters => '{tag}'), bsse_create_blind_index('keeper', 'tag', 64);
INSERT INTO keeper VALUES (3, 'ibis', 'slate kettle', 2), (4, NULL, NULL, 1), (5, '', '', 1);
SELECT source, kind, column_name, bits, is_unique, bytes > 0 AS sized, state FROM bsse_indexes;
EXPLAIN (COSTS OFF) SELECT id FROM keeper WHERE tag = 'ibis';
SELECT condition, l.* FROM unnest(ARRAY[
    $$tag = 'ibis'$$, $$'vole' = tag$$, $$tag = ''$$, $$tag = 'elk'$$, $$tag = 'ibis'::text$$, $$tag = 'ibis'::varchar$$,
    $$tag IN ('vole', '', 'elk')$$, $$tag = 'vole' OR tag = ''$$, $$tag = 'vole' AND tag = ''::text$$,
    $$tag = ANY ('{vole,"a,b",NULL}')$$, $$tag = ANY ('{vole,ibis}'::text[])$$, $$tag = ANY ('{}')$$,
    $$tag = (SELECT min(tag) FROM keeper WHERE wing = 2)$$, $$tag NOT IN ('ibis', NULL)$$, $$tag <> ALL ('{ibis}')$$,
    $$tag IS NULL$$]) condition, lookup('keeper', condition) l;
SELECT * FROM lookup('keeper', (SELECT format('tag IN (%s, ''vole'')', string_agg(quote_literal(n), ',')) FROM generate_series(1, 49) n));

-- Generic plans and joins.
SET plan_cache_mode = force_generic_plan;
PREPARE find AS SELECT array_agg(id) FROM keeper WHERE tag = $1;
EXPLAIN (COSTS OFF) EXECUTE find('vole');
EXECUTE find('vole');
EXECUTE find(NULL);
RESET plan_cache_mode;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
EXPLAIN (COSTS OFF) SELECT count(*) FROM keeper a JOIN keeper b USING (tag) WHERE a.id > 0 \g | grep -o 'Index .*'
SELECT count(*) FROM keeper a JOIN keeper b USING (tag) WHERE a.id > 0;

-- The search index followed the re-sealing, and follows an upsert.
SELECT id FROM bsse_search('tag:ibis');
INSERT INTO keeper VALUES (2, 'stoat', 'ochre bell') ON CONFLICT (id) DO UPDATE SET tag = EXCLUDED.tag, memo = 'ochre gong';
SELECT id FROM bsse_search('gong tag:stoat OR bell OR tag:vole');
SELECT tag, l.* FROM unnest('{stoat, vole}'::text[]) tag, lookup('keeper', format('tag = %L', tag)) l;
SELECT bsse_create_blind_index('keeper', 'memo', 64);
DELETE FROM keeper WHERE memo = 'amber lantern';
SELECT id FROM bsse_search('lantern OR kettle');

-- An update that leaves the value alone needs no login, and changes none of its bytes.
RESET bsse.session;
SELECT concat(tag) AS before FROM keeper WHERE id = 3 \gset
UPDATE keeper SET wing = 3, tag = tag WHERE id = 3 RETURNING concat(tag) = :'before' AS same;
SET bsse.session = :'acme';

-- Users' triggers come first. A value that misses ours is a candidate for every lookup, until a rebuild.
CREATE TABLE pen (id int, name bsse_text);
CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN new.name := upper(new.name::text); RETURN new; END $$;
CREATE TRIGGER zz_shout BEFORE INSERT OR UPDATE ON pen FOR EACH ROW EXECUTE FUNCTION shout();
SELECT bsse_create_blind_index('pen', 'name', 64);
INSERT INTO pen VALUES (1, 'elk'), (2, 'yak');
SELECT * FROM lookup('pen', $$name = 'ELK'$$);
ALTER TABLE pen DISABLE TRIGGER ALL;
INSERT INTO pen VALUES (3, 'ELK'), (4, 'gnu');
SELECT state FROM bsse_indexes WHERE source = 'pen'::regclass;
SELECT * FROM lookup('pen', $$name = 'ELK'$$);
SELECT bsse_create_blind_index('pen', 'name', 64);
SELECT state FROM bsse_indexes WHERE source = 'pen'::regclass;
SELECT * FROM lookup('pen', $$name = 'ELK'$$);

-- A new index is usable at once, in the transaction that makes it too.
BEGIN;
CREATE TABLE fresh AS SELECT id, ('name ' || id)::bsse_text AS name FROM generate_series(1, 5) id;
SELECT bsse_create_blind_index('fresh', 'name', 64);
SELECT * FROM lookup('fresh', $$name = 'name 2'$$);
ROLLBACK;

-- Long values, which TOAST stores.
INSERT INTO pen VALUES (5, repeat('long ', 100000)), (6, repeat('long ', 100000) || '!');
UPDATE pen SET id = 7 WHERE id = 5;
SELECT * FROM lookup('pen', $$name = repeat('long ', 100000)$$);

-- Tags of one bit: the answers are exact all the same.
CREATE TABLE count (id int, n bsse_int4, big bsse_int8, exact bsse_numeric, real bsse_float8, word bsse_citext);
INSERT INTO count SELECT n, n, n, n, n, 'Word' || n FROM generate_series(0, 99) n;
SELECT bsse_create_blind_index('count', 'n', 1);
SELECT ids, candidates BETWEEN 20 AND 80 AS about_half FROM lookup('count', 'n = 7');
SELECT bsse_drop_blind_index('count', 'n');

-- Equal values share a tag however they are spelt, and whatever the type of the probe.
SELECT count(bsse_create_blind_index('count', c, 64)) FROM unnest('{n, big, exact, real, word}'::text[]) c;
SELECT condition, l.* FROM unnest(ARRAY[
    'n = 7', 'n = 7::int2', 'n = 7::int8', 'n = 7.0', 'n = 7.4', 'n = 7::float8', 'n = 5000000000', $$n = 'NaN'::float8$$,
    'n IN (1, 2)', 'big = 7', 'big = 7.00', 'exact = 7', $$exact = '7.000'$$, $$real = '-0'$$, 'real = 7', 'real = 7.0',
    $$word = 'wORD7'$$, $$word = 'wORD7'::text$$]) condition, lookup('count', condition) l;

-- Each keyring has tags of its own, and builds its own part.
CREATE TABLE shared (id int, name bsse_text);
INSERT INTO shared VALUES (1, 'ibis'), (2, 'vole');
SET bsse.session = :'zenith';
INSERT INTO shared VALUES (3, 'ibis'), (4, 'vole');
SELECT bsse_create_blind_index('shared', 'name', 64);
SELECT * FROM lookup('shared', $$name = 'ibis'$$);
SET bsse.session = :'acme';
INSERT INTO shared VALUES (5, 'elk');
SELECT state, l.* FROM bsse_indexes, lookup('shared', $$name = 'ibis'$$) l WHERE source = 'shared'::regclass;
SELECT bsse_create_blind_index('shared', 'name', 64);
SELECT state, l.* FROM bsse_indexes, lookup('shared', $$name = 'ibis'$$) l WHERE source = 'shared'::regclass;

-- A policy is the keyring's, and outlives the index.
SELECT bsse_allow('shared', 'name', 'order');
SELECT bsse_allow('shared', 'name', 'equality');
SELECT bsse_drop_blind_index('shared', 'name');
SELECT column_name, bits, reveal FROM bsse.protected_columns WHERE source = 'shared'::regclass;
SELECT * FROM lookup('shared', $$name = 'ibis'$$);
SET bsse.session = :'zenith';
SELECT reveal FROM bsse.protected_columns WHERE source = 'shared'::regclass;
SET bsse.session = :'acme';
SELECT bsse_create_blind_index('shared', 'name', 32);
SELECT bits, reveal, l.* FROM bsse.protected_columns, lookup('shared', $$name = 'ibis'$$) l WHERE source = 'shared'::regclass;

-- Partitions: old, new, attached with other column numbers, and moved between.
CREATE DOMAIN label AS bsse_text;
CREATE TABLE flock (id int, name label) PARTITION BY RANGE (id);
CREATE TABLE flock_1 PARTITION OF flock FOR VALUES FROM (0) TO (10);
INSERT INTO flock VALUES (1, 'ibis'), (2, 'vole');
SELECT bsse_create_blind_index('flock', 'name', 64);
CREATE TABLE flock_2 PARTITION OF flock FOR VALUES FROM (10) TO (20);
CREATE TABLE flock_3 (name label, id int);
INSERT INTO flock_3 VALUES ('ibis', 21);
ALTER TABLE flock ATTACH PARTITION flock_3 FOR VALUES FROM (20) TO (30);
INSERT INTO flock VALUES (11, 'ibis'), (12, 'elk'), (22, 'elk');
UPDATE flock SET id = 23 WHERE id = 1;
SELECT * FROM lookup('flock', $$name = 'ibis'$$);
SELECT bsse_create_blind_index('flock_1', 'name');
SELECT bsse_create_blind_index('flock', 'name', is_unique => true);

-- It follows renames, and goes with its column or table.
ALTER TABLE flock RENAME name TO "Odd ""name";
ALTER TABLE flock RENAME TO "Odd; flock";
INSERT INTO "Odd; flock" VALUES (3, 'yak'), (4, 'gnu');
SELECT * FROM lookup('"Odd; flock"', $$"Odd ""name" = 'yak'$$);
SELECT bsse_drop_blind_index('"Odd; flock"', 'Odd "name'), bsse_create_blind_index('"Odd; flock"', 'Odd "name');
ALTER TABLE count DROP n, DROP big, DROP exact, DROP real;
ALTER TABLE count ALTER word TYPE bsse_citext, ALTER id TYPE bigint;
INSERT INTO count VALUES (100, 'last');
DROP TABLE pen, shared;
SELECT source, column_name, bits FROM bsse_indexes WHERE kind = 'blind' ORDER BY source::text COLLATE "C", column_name;

-- A copy of the table gets an id of its own when its index is built.
CREATE TABLE copy (LIKE count INCLUDING ALL);
INSERT INTO copy TABLE count;
SELECT bsse_allow('copy', 'word', 'equality');
SELECT count(DISTINCT id) FROM bsse.protected_columns WHERE column_name = 'word';
SELECT * FROM lookup('copy', $$word = 'LAST'$$);

-- Only the owner makes one. Doing so fires none of the table's triggers or rules, sees through row
-- security, and runs the owner's functions as the owner.
CREATE ROLE regress_blind_owner;
CREATE SCHEMA yard AUTHORIZATION regress_blind_owner;
SET ROLE regress_blind_owner;
SELECT bsse_create_blind_index('keeper', 'tag');
SELECT bsse_drop_blind_index('keeper', 'tag');
SELECT bsse_allow('keeper', 'tag', 'order');
CREATE FUNCTION yard.as_owner(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN ASSERT current_user = 'regress_blind_owner'; RETURN $1; END $$;
CREATE FUNCTION yard.never() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'fired'; END $$;
CREATE TABLE yard.stall (id int, name bsse_text, nick bsse_text);
INSERT INTO yard.stall SELECT n, 'name ' || n, 'nick ' || n FROM generate_series(1, 3000) n;
CREATE INDEX ON yard.stall (yard.as_owner(id));
CREATE TRIGGER never AFTER UPDATE ON yard.stall FOR EACH ROW EXECUTE FUNCTION yard.never();
CREATE RULE never AS ON UPDATE TO yard.stall DO INSTEAD NOTHING;
CREATE POLICY odd ON yard.stall USING (id % 2 = 1 AND bsse_readable(name));
ALTER TABLE yard.stall ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SELECT bsse_create_blind_index('yard.stall', 'name', 64);
SELECT * FROM lookup('yard.stall', $$name IN ('name 7', 'name 8')$$);
SELECT * FROM lookup('yard.stall', $$name = ANY ('{name 7, name 8}'::text[])$$);
SELECT * FROM lookup('yard.stall', $$name = 'name 2999'$$);
RESET ROLE;
SELECT bsse_create_blind_index('yard.stall', 'nick', 64);
SELECT * FROM lookup('yard.stall', $$nick = 'nick 8'$$);
DROP SCHEMA yard CASCADE;
DROP ROLE regress_blind_owner;

-- Bad calls.
SELECT bsse_create_blind_index('keeper', 'tag');
SELECT bsse_create_blind_index('keeper', 'wing');
SELECT bsse_create_blind_index('keeper', 'absent');
SELECT bsse_create_blind_index('keeper', 'tag', 0);
SELECT bsse_create_blind_index('keeper', 'tag', 65);
SELECT bsse_create_blind_index(NULL, 'tag');
SELECT bsse_create_blind_index('keeper', NULL);
SELECT bsse_create_blind_index('keeper_pkey', 'id');
SELECT bsse_allow('keeper', 'tag', 'all');
SELECT bsse_drop_blind_index('keeper', 'memo'), bsse_drop_blind_index('keeper', 'memo');
SELECT bsse_create_blind_index('keeper', 'tag', 64) FROM keeper;
RESET bsse.session;
SELECT bsse_create_blind_index('keeper', 'tag', 64);
SELECT bsse_drop_blind_index('keeper', 'tag');

SELECT opcname FROM pg_opclass WHERE opcname LIKE '%\_tags' AND opcmethod = 2742 AND NOT amvalidate(oid);
