\set VERBOSITY default
\set SHOW_CONTEXT never
\pset footer off
CREATE EXTENSION bsse;
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset

-- Text keys come in their collation's order, in ties too. tests/e2e/search_paths.rs tries one of ICU's.
CREATE TABLE word (k text COLLATE "C" PRIMARY KEY, body bsse_text);
SELECT FROM bsse_create_search_index('word', '{body}');
INSERT INTO word VALUES ('b', 'elm'), ('Z', 'elm elm'), ('A', 'elm'), ('a', 'elm'), ('é', 'elm'), ('', 'elm'), ('12', 'oak');
SELECT array_agg(key) AS found, (SELECT array_agg(k ORDER BY k) FROM word) AS ordered, count(id) AS ids FROM bsse_search('*', 'word');
SELECT key, rank FROM bsse_search('elm', 'word', top => 3, skip => 1);

-- A composite key is a row literal.
CREATE TABLE line (doc varchar(20), n int, body bsse_text, PRIMARY KEY (n, doc));
INSERT INTO line VALUES ('a, "b"', 10, 'elm'), ('', 9, 'elm'), ('c', -1, 'oak');
SELECT FROM bsse_create_search_index('line', '{body}');
SELECT s.id, s.key, l.body FROM bsse_search('*', 'line') s LEFT JOIN line l ON (l.n, l.doc)::text = s.key ORDER BY l.n;
UPDATE line SET n = 11 WHERE n = 9;
SELECT key FROM bsse_search('elm', 'line');

-- For any type, key is what a cast to text gives, whatever the settings of writer and reader.
CREATE TYPE suit AS ENUM ('spades', 'hearts', 'clubs');
CREATE DOMAIN small AS smallint;
CREATE FUNCTION check_keys(type text, VARIADIC keys text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    found text[];
    expected text[];
BEGIN
    EXECUTE format('CREATE TABLE t (k %s PRIMARY KEY, body bsse_text)', type);
    PERFORM bsse_create_search_index('t', '{body}');
    SET LOCAL TimeZone = 'America/St_Johns';
    SET LOCAL DateStyle = 'SQL, DMY';
    SET LOCAL extra_float_digits = -10;
    EXECUTE format('INSERT INTO t SELECT k::%s, ''elm'' FROM unnest($1) k', type) USING keys;
    SET LOCAL TimeZone = 'Asia/Kathmandu';
    SET LOCAL DateStyle = 'German';
    SET LOCAL IntervalStyle = sql_standard;
    SET LOCAL bytea_output = escape;
    SET LOCAL extra_float_digits = 1;
    EXECUTE format('DELETE FROM t WHERE k = $1::%s', type) USING keys[1];
    EXECUTE 'SELECT array_agg(k::text ORDER BY k) FROM t' INTO expected;
    SELECT array_agg(key) INTO found FROM bsse_search('elm', 't', top => 9);
    DROP TABLE t;
    RETURN CASE WHEN found = expected AND cardinality(found) = cardinality(keys) - 1 THEN 'ok' ELSE format('%s, not %s', found, expected) END;
END $$;
SELECT type, check_keys(type, VARIADIC keys) FROM (VALUES
    ('bigint', ARRAY['0', '9223372036854775807', '-9223372036854775808', '-1']),
    ('small', ARRAY['1', '10', '9', '-3']),
    ('numeric', ARRAY['1', '10.50', '9', 'NaN']),
    ('float8', ARRAY['0.1', '0.30000000000000004', '0.3', '-Infinity']),
    ('uuid', ARRAY[gen_random_uuid()::text, gen_random_uuid()::text, gen_random_uuid()::text]),
    ('text COLLATE "C"', ARRAY['x', 'a', 'B', '12345678']),
    ('char(4)', ARRAY['x', 'ab', 'a']),
    ('bytea', ARRAY['\x01', '\x00ff', '\x']),
    ('boolean', ARRAY['no', 'yes']),
    ('date', ARRAY['2001-02-03', '2001-03-02', '0044-03-15 BC']),
    ('timestamptz', ARRAY['2001-02-03 04:05Z', '2001-03-02 00:00Z', 'infinity']),
    ('interval', ARRAY['1 day', '-1 day +2 hours', '1 year -3 days']),
    ('inet', ARRAY['127.0.0.1', '127.0.0.10', '127.0.0.9']),
    ('suit', ARRAY['hearts', 'clubs', 'spades']),
    ('int[]', ARRAY['{1}', '{10,2}', '{9}']),
    ('int4range', ARRAY['[1,2)', '[10,20)', '[9,)']),
    ('jsonb', ARRAY['1', '{"a": 1}', '"b"'])) types (type, keys);

-- A deferred key may be held twice on the way.
CREATE TABLE seat (n int PRIMARY KEY DEFERRABLE INITIALLY DEFERRED, body bsse_text);
SELECT FROM bsse_create_search_index('seat', '{body}');
INSERT INTO seat VALUES (1, 'elm'), (2, 'oak'), (3, NULL), (4, NULL);
UPDATE seat SET n = n + 1;
SELECT id, body FROM bsse_search('NOT elm', 'seat') JOIN seat ON n = id ORDER BY id;

-- MERGE, cascades, writable CTEs, and a user's trigger that rewrites the row before ours has seen it.
CREATE TABLE folder (id int PRIMARY KEY);
CREATE TABLE item (id int PRIMARY KEY, folder int REFERENCES folder ON DELETE CASCADE ON UPDATE CASCADE,
                   parent int REFERENCES item ON DELETE CASCADE, body bsse_text);
SELECT FROM bsse_create_search_index('item', '{body}', '{folder}');
SET bsse.search_table = item;
CREATE FUNCTION ids(query bsse_query) RETURNS bigint[] LANGUAGE sql
RETURN ARRAY(SELECT id FROM bsse_search(query));
INSERT INTO folder VALUES (1), (2);
INSERT INTO item VALUES (1, 1, NULL, 'elm'), (2, 1, NULL, 'oak'), (3, 2, NULL, 'ash'), (4, 1, 3, 'fir'), (5, 1, 4, 'yew'), (6, 1, NULL, 'box');
MERGE INTO item USING (VALUES (1), (2), (7)) v (id) ON item.id = v.id
WHEN MATCHED AND v.id = 1 THEN DELETE
WHEN MATCHED THEN UPDATE SET body = 'lime'
WHEN NOT MATCHED THEN INSERT VALUES (v.id, 1, NULL, 'lime');
SELECT ids('*') AS all, ids('lime') AS lime, ids('oak OR elm') AS gone;
UPDATE folder SET id = 9 WHERE id = 1;
DELETE FROM folder WHERE id = 2;
SELECT ids('*') AS all, ids('folder:9') AS moved;
WITH moved AS (DELETE FROM item WHERE id = 6 RETURNING *) INSERT INTO item SELECT 8, folder, NULL, body FROM moved;
CREATE FUNCTION rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE item SET body = 'rewritten' WHERE id = NEW.id;
    RETURN NULL;
END $$;
CREATE TRIGGER a_rewrite AFTER INSERT ON item FOR EACH ROW EXECUTE FUNCTION rewrite();
INSERT INTO item VALUES (10, 9, NULL, 'first'), (11, 9, NULL, NULL);
SELECT ids('*') AS all, ids('box') AS box, ids('first') AS first, ids('rewritten') AS rewritten;

-- A trigger whose own write is rolled back, in the middle of a statement.
CREATE OR REPLACE FUNCTION rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE item SET body = 'undone' WHERE id = 8;
    RAISE division_by_zero;
EXCEPTION WHEN division_by_zero THEN
    RETURN NULL;
END $$;
INSERT INTO item VALUES (12, 9, NULL, 'kept'), (13, 9, NULL, 'kept');
SELECT ids('kept') AS kept, ids('undone') AS undone, ids('box') AS box;
TRUNCATE folder CASCADE;
SELECT ids('*') AS all;
