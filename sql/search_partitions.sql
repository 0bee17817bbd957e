\set VERBOSITY default
\set SHOW_CONTEXT never
\pset footer off
CREATE EXTENSION bsse;
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset

CREATE TABLE log (year int, n int, body bsse_text, PRIMARY KEY (year, n)) PARTITION BY RANGE (year);
CREATE TABLE log_1 PARTITION OF log FOR VALUES FROM (1) TO (2);
-- Partitions may have partitions, and columns in another order.
CREATE TABLE log_2 (gone int, body bsse_text, n int NOT NULL, year int NOT NULL) PARTITION BY HASH (n);
ALTER TABLE log_2 DROP gone;
CREATE TABLE log_2a PARTITION OF log_2 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE log_2b PARTITION OF log_2 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
ALTER TABLE log ATTACH PARTITION log_2 FOR VALUES FROM (2) TO (3);
INSERT INTO log VALUES (1, 1, 'elm'), (2, 1, 'elm'), (2, 3, 'oak');
SELECT bsse_create_search_index('log_1', '{body}');
SELECT FROM bsse_create_search_index('log', '{body}');
SELECT * FROM bsse_search('elm', 'log_1');

CREATE FUNCTION keys(query bsse_query) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(key, ' ') FROM bsse_search(query));

-- Writes through any level, and moves between partitions.
INSERT INTO log VALUES (1, 2, 'ash'), (2, 2, 'ash');
INSERT INTO log_1 VALUES (1, 3, 'ash');
INSERT INTO log_2 VALUES ('ash', 4, 2);
UPDATE log_2a SET body = 'fir' WHERE n = 1;
UPDATE log_2b SET body = 'fir' WHERE n = 1;
UPDATE log SET year = 2, n = 5 WHERE (year, n) = (1, 1);
DELETE FROM log_2 WHERE n = 3;
MERGE INTO log USING (VALUES (1, 2)) v (year, n) ON (log.year, log.n) = (v.year, v.n)
WHEN MATCHED THEN UPDATE SET year = 2, n = 6;
SELECT keys('elm') AS elm, keys('ash') AS ash, keys('fir') AS fir, keys('oak') AS oak;

-- A new partition is followed from the start. An empty one comes and goes freely.
CREATE TABLE log_3 PARTITION OF log FOR VALUES FROM (3) TO (4);
INSERT INTO log_3 VALUES (3, 1, 'yew');
CREATE TABLE log_4 (LIKE log);
ALTER TABLE log ATTACH PARTITION log_4 FOR VALUES FROM (4) TO (5);
ALTER TABLE log DETACH PARTITION log_4;
INSERT INTO log_4 VALUES (4, 1, 'yew');
SELECT keys('yew') AS yew, (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'log_4'::regclass) AS triggers_left;
CREATE UNLOGGED TABLE log_5 PARTITION OF log FOR VALUES FROM (5) TO (6);

-- Truncating a part of the tree removes its rows from the index.
TRUNCATE log_2;
SELECT keys('*');

-- Rows that come or go with their partition make the index stale.
ALTER TABLE log ATTACH PARTITION log_4 FOR VALUES FROM (4) TO (5);
SELECT keys('yew');
\echo :SQLSTATE
SELECT FROM bsse_reindex('log');
SELECT keys('yew');
ALTER TABLE log DETACH PARTITION log_3 CONCURRENTLY;
SELECT FROM bsse_reindex('log');
SELECT keys('yew');
DROP TABLE log_4;
SELECT FROM bsse_reindex('log');
SELECT keys('*');

-- The whole table is truncated with no login.
RESET bsse.session;
TRUNCATE log_1;
TRUNCATE log;
SET bsse.session = :'acme';
SELECT keys('*') IS NULL AS empty;

CREATE TABLE all_logs (LIKE log) PARTITION BY RANGE (year);
ALTER TABLE all_logs ATTACH PARTITION log DEFAULT;
DROP TABLE log;
SELECT count(*) AS indexes FROM bsse_indexes;
