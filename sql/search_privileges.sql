\set VERBOSITY default
\set SHOW_CONTEXT never
\pset footer off
CREATE EXTENSION bsse;
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset

CREATE ROLE regress_bsse_owner;
CREATE ROLE regress_bsse_reader;
CREATE SCHEMA app AUTHORIZATION regress_bsse_owner;
GRANT USAGE ON SCHEMA app TO PUBLIC;
CREATE FUNCTION ids(query bsse_query, top int DEFAULT NULL, skip int DEFAULT 0) RETURNS bigint[] LANGUAGE sql
RETURN ARRAY(SELECT id FROM bsse_search(query, top => top, skip => skip));

-- A table's owner needs no other privilege, and bsse runs none of their functions.
SET ROLE regress_bsse_owner;
SET search_path = app, pg_catalog, public;
CREATE FUNCTION app.unnest(anyarray) RETURNS SETOF anyelement LANGUAGE plpgsql AS 'BEGIN RAISE ''hijacked''; END';
CREATE FUNCTION app.trap(uuid, uuid) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''hijacked''; END';
CREATE OPERATOR app.= (LEFTARG = uuid, RIGHTARG = uuid, FUNCTION = app.trap);
CREATE TABLE doc (id int PRIMARY KEY, team int, body bsse_text);
INSERT INTO doc SELECT n, n % 10, repeat('elm ', n) || repeat('oak ', 100 - n) FROM generate_series(1, 100) n;
SELECT FROM bsse_create_search_index('doc', '{body}');
INSERT INTO doc VALUES (101, 1, NULL);
SELECT FROM bsse_merge('doc');
SELECT ids('elm', 3);

SET ROLE regress_bsse_reader;
SELECT ids('elm', 3);
SELECT bsse_count('elm');
SELECT count(*) AS indexes FROM bsse_indexes;
SELECT bsse_merge('doc');
SELECT bsse_reindex('doc');
SELECT bsse_drop_search_index('doc');
SELECT bsse_create_search_index('doc', '{body}');
SELECT * FROM bsse.search_1_blocks;
DELETE FROM bsse.search_1_pending;
UPDATE bsse.search_indexes SET stale = NULL;
SELECT bsse.remove_search_index('doc');

-- SELECT on the indexed columns is enough. So is INSERT, for a write.
SET ROLE regress_bsse_owner;
GRANT SELECT (id), INSERT ON doc TO regress_bsse_reader;
SET ROLE regress_bsse_reader;
SELECT ids('elm', 3);
SET ROLE regress_bsse_owner;
GRANT SELECT (body) ON doc TO regress_bsse_reader;
SET ROLE regress_bsse_reader;
INSERT INTO doc VALUES (102, 2, 'ash');
SELECT ids('elm', 3), ids('ash');

-- Row security applies before top, skip and counting. Scores count all rows.
SET ROLE regress_bsse_owner;
SELECT score::float8 AS owners_score FROM bsse_search('elm', top => 100) WHERE id = 91 \gset
ALTER TABLE doc ENABLE ROW LEVEL SECURITY;
SET ROLE regress_bsse_reader;
SELECT ids('*'), bsse_count('*');
SET ROLE regress_bsse_owner;
CREATE POLICY by_team ON doc USING (team = current_setting('app.team')::int);
SET ROLE regress_bsse_reader;
SET app.team = 1;
SELECT ids('elm', 3), ids('elm', 3, 8), ids('NOT oak'), bsse_count('elm');
SELECT score::float8 = :owners_score AS same_score, rank FROM bsse_search('elm', top => 1);
SET app.team = 2;
SELECT ids('*');
SET row_security = off;
SELECT ids('*');
RESET row_security;

-- A build sees every row, even where the owner does not.
SET ROLE regress_bsse_owner;
ALTER TABLE doc FORCE ROW LEVEL SECURITY;
SELECT FROM bsse_reindex('doc');
SELECT bsse_count('*') AS owner_sees;
RESET ROLE;
SELECT bsse_count('*') AS superuser_sees;

RESET search_path;
SET client_min_messages = warning;
DROP OWNED BY regress_bsse_owner, regress_bsse_reader;
DROP ROLE regress_bsse_owner, regress_bsse_reader;
SELECT count(*) AS indexes FROM bsse.search_indexes;
