-- A sweep over all that the extension has. A new function or table that breaks a rule of
-- docs/privileges.md shows up here.
\pset footer off
CREATE ROLE regress_bsse_anyone;

-- It is installed in a schema with traps, under default privileges that would give away everything
-- and take the usual rights from PUBLIC. Neither changes a thing.
CREATE SCHEMA home AUTHORIZATION regress_bsse_anyone;
SET ROLE regress_bsse_anyone;
CREATE FUNCTION home.format(text, text, text) RETURNS text LANGUAGE plpgsql AS 'BEGIN RAISE ''captured''; END';
CREATE FUNCTION home.unnest(text[]) RETURNS SETOF text LANGUAGE plpgsql AS 'BEGIN RAISE ''captured''; END';
CREATE FUNCTION home.trap(regtype, regtype) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RAISE ''captured''; END';
CREATE OPERATOR home.= (LEFTARG = regtype, RIGHTARG = regtype, FUNCTION = home.trap);
RESET ROLE;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO regress_bsse_anyone;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO regress_bsse_anyone, PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO regress_bsse_anyone;
ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO regress_bsse_anyone;
ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC;
ALTER DEFAULT PRIVILEGES REVOKE ALL ON TYPES FROM PUBLIC;
CREATE EXTENSION bsse SCHEMA home;
SHOW search_path;

-- Nor does bsse rely on the schema's name, which its owner can change.
ALTER SCHEMA home RENAME TO moved;
SELECT FROM moved.bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT FROM moved.bsse_login('acme', 'ana', 'a long passphrase');
CREATE TABLE note (id int PRIMARY KEY, body text);
SELECT FROM moved.bsse_encrypt_column('note', 'body'), moved.bsse_create_search_index('note', '{body}');
SELECT FROM moved.bsse_logout();

CREATE TABLE routine AS
SELECT p.*, lanname, has_function_privilege('public', p.oid, 'EXECUTE') AS is_open
FROM pg_proc p JOIN pg_language l ON l.oid = prolang
JOIN pg_depend ON (classid, objid, deptype) = (p.tableoid, p.oid, 'e')
JOIN pg_extension e ON e.oid = refobjid AND extname = 'bsse';
ANALYZE routine;
CREATE TABLE calls AS
SELECT r.oid AS caller, callee.oid AS callee
FROM routine r, regexp_matches(prosrc, '\mbsse\.(\w+)\(', 'g') name JOIN routine callee ON callee.proname = name[1]
UNION SELECT objid, refobjid FROM pg_depend WHERE classid = 'pg_proc'::regclass AND refclassid = classid
    AND objid IN (SELECT oid FROM routine WHERE prosqlbody IS NOT NULL) AND refobjid IN (SELECT oid FROM routine);
CREATE TABLE own_type AS SELECT t.oid, typname FROM pg_type t JOIN routine r ON r.oid = typoutput;

-- Every grant on its schema, tables, views and sequences, those of an index included.
SELECT name, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS grantee, privilege_type
FROM (SELECT oid::regclass::text, relacl FROM pg_class WHERE relnamespace IN ('bsse'::regnamespace, 'moved'::regnamespace)
      UNION ALL SELECT nspname, nspacl FROM pg_namespace WHERE nspname = 'bsse') object (name, acl), aclexplode(acl)
WHERE grantee <> grantor ORDER BY name COLLATE "C";

-- No function has a grant to a role, and all may use the types.
SELECT proname FROM routine, aclexplode(proacl) WHERE grantee NOT IN (0, grantor)
UNION ALL SELECT typname FROM own_type WHERE NOT has_type_privilege('public', oid, 'USAGE');

-- Those that look up names on the caller's search_path. A procedure that commits cannot fix it.
SELECT proname FROM routine
WHERE lanname NOT IN ('c', 'internal') AND prosqlbody IS NULL
  AND 'search_path=pg_catalog, pg_temp' <> ALL (coalesce(proconfig, '{}'));

-- What anyone can call that may use more than the caller's privileges, beside the bsse_ functions
-- and those of the types. Each must check the caller.
SELECT proname, lanname FROM routine
WHERE is_open AND (prosecdef OR lanname = 'c' AND proname !~ '^bsse_'
                                AND NOT (proargtypes::oid[] || prorettype) && ARRAY(SELECT oid FROM own_type))
ORDER BY proname;

-- Nobody can call what takes a pointer, and anyone what an operator or a cast needs.
SELECT proname FROM routine WHERE is_open AND 'internal'::regtype = ANY (proargtypes)
UNION ALL SELECT proname FROM routine
WHERE NOT is_open AND oid IN (SELECT oprcode FROM pg_operator UNION ALL SELECT castfunc FROM pg_cast);

-- What runs as the caller calls only what the caller may.
SELECT a.proname AS caller, b.proname AS callee
FROM calls JOIN routine a ON a.oid = caller JOIN routine b ON b.oid = callee
WHERE a.is_open AND NOT a.prosecdef AND NOT b.is_open;

-- What may run with raised privileges, and that anyone can have compiled, declares no variable: the
-- lookup of its type is made once a connection, and can be made outside the function's settings.
WITH RECURSIVE raised (oid) AS (
    SELECT oid FROM routine WHERE prosecdef OR NOT is_open AND prorettype <> 'event_trigger'::regtype
    UNION SELECT callee FROM calls JOIN raised ON oid = caller)
SELECT proname FROM routine JOIN raised USING (oid) WHERE is_open AND prosrc ~ '\mDECLARE\M';

-- Row security lets these see hidden rows. None may fail for one plaintext and not for another.
SELECT DISTINCT regexp_replace(proname, '.*_join_key', 'join_key') COLLATE "C" AS leakproof
FROM routine WHERE proleakproof ORDER BY 1;

SELECT name AS anyone_may_set FROM pg_settings WHERE name LIKE 'bsse.%' AND context = 'user';

-- A role with no rights calls each function that it may, with NULLs and then with a table that is
-- not its own. No call crashes the server, or leaves a lock that would hold up a write.
SET ROLE regress_bsse_anyone;
SET client_min_messages = error;
BEGIN;
DO $$
DECLARE
    call text;
BEGIN
    FOR call IN
        SELECT format('SELECT %s.%I(%s)', pronamespace::regnamespace, proname, (
            SELECT string_agg(format('%L::%s', CASE
                       WHEN NOT filled THEN NULL
                       WHEN type IN ('regclass'::regtype, 'oid'::regtype) THEN 'note'::regclass::oid::text
                       WHEN type = 'text'::regtype THEN 'body'
                       WHEN type = 'text[]'::regtype THEN '{body}'
                       WHEN type = ANY ('{bool, int4, int8, bytea}'::regtype[]) THEN '1' END, type::regtype), ', ' ORDER BY place)
            FROM unnest(proargtypes) WITH ORDINALITY a (type, place)))
        FROM routine, unnest('{false, true}'::boolean[]) filled
        WHERE is_open AND prokind = 'f' AND (NOT filled OR 'regclass'::regtype = ANY (proargtypes) OR 'oid'::regtype = ANY (proargtypes))
    LOOP
        BEGIN
            EXECUTE call;
        EXCEPTION WHEN OTHERS THEN
        END;
    END LOOP;
END $$;
SELECT relation::regclass, mode FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode <> 'AccessShareLock';
ROLLBACK;

RESET ROLE;
DROP EXTENSION bsse CASCADE;
DROP OWNED BY regress_bsse_anyone CASCADE;
DROP ROLE regress_bsse_anyone;
