CREATE EXTENSION bsse;
SELECT bsse_create_keyring('acme', 'ana', 'a long passphrase') ~ '^bsse-recovery-1-[0-9a-f]{64}$' AS recovery_key;
SELECT length(bsse_login('acme', 'ana', 'a long passphrase')) AS token_length;

CREATE TABLE keeper (id int PRIMARY KEY, tag bsse_text, memo bsse_text, wing int);
SELECT * FROM bsse_search('amber');
INSERT INTO keeper VALUES (1, 'ibis', 'amber lantern', 1), (2, 'vole', 'amber kettle kettle', 2);
SELECT bsse_create_search_index('keeper', '{memo}');
INSERT INTO keeper VALUES (3, 'ibis', 'slate kettle', 2), (4, NULL, NULL, 1), (5, '', '', 1);
SELECT source, kind, storage, segments, pending, state FROM bsse_indexes;

CREATE FUNCTION ids(query bsse_query) RETURNS bigint[] LANGUAGE sql
RETURN ARRAY(SELECT id FROM bsse_search(query));

-- Boolean queries and phrases.
SELECT query, ids(query) FROM unnest(ARRAY[
    'amber', 'AMBER kettle', 'amber AND kettle', '+amber +kettle', 'lantern OR slate', 'absent',
    'NOT amber', '-amber', 'kettle NOT slate', 'NOT (amber OR slate)', 'slate OR amber lantern',
    '"amber kettle"', '"kettle amber"', '*', '', '!!!']) query;

-- Without top: key order, and no rank or score. With it: best first.
SELECT * FROM bsse_search('kettle');
SELECT id, key, rank, round(score::float8::numeric, 6) AS score FROM bsse_search('kettle OR lantern', top => 10);
SELECT k.memo, s.rank FROM bsse_search('kettle', top => 1) s JOIN keeper k USING (id);
SELECT id, rank FROM bsse_search('kettle OR lantern', top => 5, skip => 1);
SELECT id FROM bsse_search('kettle', top => 0);
SELECT id FROM bsse_search(NULL);

-- The same score by the formula: 5 rows of 7 words, 2 with the word, this one twice in 3.
SELECT round(ln(1 + 3.5 / 2.5) * 2 * 2.2 / (2 + 1.2 * (0.25 + 0.75 * 3 / 1.4)), 6) AS kettle_in_row_2;

-- Bad queries and arguments.
\set VERBOSITY default
SELECT ids('amber (kettle');
\echo :SQLSTATE
SELECT ids('amber OR');
SELECT ids('meno:amber');
SELECT * FROM bsse_search('amber', top => -1);
SELECT * FROM bsse_search('amber', scoring => 'best');

-- UPDATE, DELETE, upsert and COPY.
UPDATE keeper SET memo = 'amber whistle' WHERE id = 1;
UPDATE keeper SET id = 6 WHERE id = 3;
DELETE FROM keeper WHERE id = 4;
SELECT ids('lantern') AS lantern, ids('whistle') AS whistle, ids('slate') AS slate, ids('NOT amber') AS not_amber;
INSERT INTO keeper VALUES (2, 'stoat', 'ochre bell'), (7, 'wren', 'ochre drum')
ON CONFLICT (id) DO UPDATE SET tag = EXCLUDED.tag, memo = 'ochre gong';
SELECT ids('gong') AS gong, ids('bell') AS bell, ids('drum') AS drum, ids('kettle') AS kettle;
COPY keeper (id, tag, memo) FROM STDIN (FORMAT csv);
8,"elk, red",copper whistle
9,,
10,"",""
\.
SELECT ids('whistle') AS whistle, ids('*') AS all;

-- A statement that changes no indexed column writes no batch.
SELECT pending AS before FROM bsse_indexes \gset
UPDATE keeper SET wing = 9, tag = 'newt';
DELETE FROM keeper WHERE false;
SELECT pending - :before AS new_batches FROM bsse_indexes;

-- Rollback and savepoints.
BEGIN;
SAVEPOINT kept;
INSERT INTO keeper (id, memo) VALUES (11, 'teal oar');
RELEASE kept;
SAVEPOINT undone;
INSERT INTO keeper (id, memo) VALUES (12, 'teal net');
DELETE FROM keeper WHERE id = 1;
SELECT ids('teal') AS teal, ids('amber') AS amber;
ROLLBACK TO undone;
SELECT ids('teal') AS teal, ids('amber') AS amber;
COMMIT;
BEGIN;
DELETE FROM keeper;
SELECT bsse_merge('keeper');
SELECT ids('*') AS all;
ROLLBACK;
SELECT ids('teal') AS teal, ids('*') AS all;

-- A merge changes no answer, and leaves one segment of blocks of one size.
CREATE TABLE before AS SELECT id, score::float8 FROM bsse_search('ochre OR whistle OR teal', top => 10);
SELECT bsse_merge('keeper');
SELECT count(*) AS same FROM bsse_search('ochre OR whistle OR teal', top => 10) s
JOIN before b ON (b.id, b.score) = (s.id, s.score::float8);
SELECT segments, pending FROM bsse_indexes;
SELECT DISTINCT length(label) AS label, length(value) AS value FROM bsse.search_1_blocks;

-- TRUNCATE.
BEGIN;
TRUNCATE keeper;
SELECT ids('*') AS all;
ROLLBACK;
SELECT ids('teal') AS teal;
TRUNCATE keeper;
INSERT INTO keeper (id, memo) VALUES (1, 'fresh teal');
SELECT ids('teal') AS teal, ids('*') AS all;

-- What cannot be indexed.
CREATE TABLE other (id int, note bsse_text, plain text, tags int[]);
SELECT bsse_create_search_index('other', '{note}');
ALTER TABLE other ADD PRIMARY KEY (id);
SELECT bsse_create_search_index('other', '{}');
SELECT bsse_create_search_index('other', '{nope}');
SELECT bsse_create_search_index('other', '{note,note}');
SELECT bsse_create_search_index('other', '{plain}');
SELECT bsse_create_search_index('other', '{note}', '{tags}');
SELECT bsse_create_search_index('other', NULL);
SELECT bsse_create_search_index('keeper', '{tag}');

-- Which index a search means.
SELECT bsse_create_search_index('other', '{note}', positions => false);
INSERT INTO other VALUES (20, 'teal heron');
SELECT id FROM bsse_search('teal');
SELECT id FROM bsse_search('teal', 'other');
SET bsse.search_table = keeper;
SELECT id FROM bsse_search('teal');
RESET bsse.search_table;
SELECT id FROM bsse_search('"teal heron"', 'other');
\echo :SQLSTATE

-- Dropping the index, or its table, leaves nothing behind.
SELECT bsse_drop_search_index('keeper');
SELECT bsse_drop_search_index('keeper');
DROP TABLE other;
SELECT count(*) AS indexes FROM bsse_indexes;
SELECT count(*) AS triggers FROM pg_trigger WHERE tgrelid = 'keeper'::regclass;
SELECT tablename FROM pg_tables WHERE schemaname = 'bsse' AND tablename ~ '\d';
