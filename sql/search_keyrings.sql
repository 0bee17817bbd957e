\set VERBOSITY default
\set SHOW_CONTEXT never
\pset footer off
CREATE EXTENSION bsse;
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset

SELECT FROM bsse_create_keyring('zeta', 'bo', 'another passphrase');
SELECT FROM bsse_create_keyring('late', 'cy', 'a third passphrase');
SELECT bsse_login('late', 'cy', 'a third passphrase') AS late \gset
SELECT bsse_login('zeta', 'bo', 'another passphrase') AS zeta \gset
CREATE FUNCTION ids(query bsse_query) RETURNS bigint[] LANGUAGE sql
RETURN ARRAY(SELECT id FROM bsse_search(query));

CREATE TABLE note (id int PRIMARY KEY, title bsse_text, body bsse_text, other bsse_text, wing int, seen int);
INSERT INTO note VALUES (1, 'elm', 'zeta'), (2, 'oak', 'zeta');
INSERT INTO note (id, other) VALUES (3, 'zeta');
SET bsse.session = :'acme';
INSERT INTO note VALUES (11, 'elm', 'acme');
SELECT FROM bsse_create_search_index('note', '{title,body}', '{wing}');
INSERT INTO note VALUES (12, NULL, NULL);
SELECT ids('elm') AS elm, ids('*') AS all, ids('NOT elm') AS not_elm, state FROM bsse_indexes;

-- A keyring whose rows were there first builds its own part. Until then it can write.
SET bsse.session = :'zeta';
SELECT ids('elm');
\echo :SQLSTATE
INSERT INTO note VALUES (4, 'elm'), (5, NULL);
DELETE FROM note WHERE id = 2;
SELECT FROM bsse_create_search_index('note', '{title,body}', '{wing}');
SELECT ids('elm') AS elm, ids('*') AS all, state FROM bsse_indexes;

-- One that comes later needs no step of its own. Scores count its rows alone.
SET bsse.session = :'late';
SELECT ids('*');
INSERT INTO note VALUES (21, 'elm');
SELECT id, round(score::float8::numeric, 6) AS score, round(ln(1 + 0.5 / 1.5), 6) AS alone FROM bsse_search('elm', top => 9);
SELECT FROM bsse_merge('note');

-- Only a row's own keyring can change what is indexed of it, even if nothing in it is encrypted.
DELETE FROM note WHERE id = 11;
\echo :SQLSTATE
\set VERBOSITY terse
DELETE FROM note WHERE id = 12;
UPDATE note SET wing = 1 WHERE id = 11;
UPDATE note SET title = 'mine' WHERE id = 11;
INSERT INTO note SELECT 22, title FROM note WHERE id = 11;
INSERT INTO note SELECT 22, title, 'mine' FROM note WHERE id = 11;
UPDATE note SET seen = 1;

-- Logged out, only writes that touch nothing indexed work.
RESET bsse.session;
UPDATE note SET seen = 2;
UPDATE note SET wing = 1 WHERE id = 11;
\echo :SQLSTATE
DELETE FROM note WHERE id = 12;
INSERT INTO note (id) VALUES (30);
SELECT ids(NULL);

-- Cached plans act under the session that runs them.
SET bsse.session = :'acme';
PREPARE add (int) AS INSERT INTO note VALUES ($1, 'heron');
PREPARE find AS SELECT array_agg(id), bsse_count('heron') FROM bsse_search('heron');
EXECUTE add (13);
EXECUTE find;
SET bsse.session = :'zeta';
EXECUTE add (6);
EXECUTE find;
BEGIN;
SET LOCAL bsse.session = :'acme';
EXECUTE find;
COMMIT;
EXECUTE find;

-- After the index has gone stale, each keyring rebuilds its part.
ALTER TABLE note DISABLE TRIGGER USER;
SELECT FROM bsse_reindex('note');
SELECT ids('*') AS zeta, state FROM bsse_indexes;
SET bsse.session = :'acme';
SELECT ids('*');
SELECT FROM bsse_reindex('note');
SELECT ids('*') AS acme;
DELETE FROM note WHERE id = 12;
SELECT ids('*') AS acme;
