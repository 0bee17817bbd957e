CREATE EXTENSION bsse;
\set VERBOSITY terse
\pset tuples_only on
\pset format unaligned
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT FROM bsse_login('acme', 'ana', 'a long passphrase');

-- A copy of a unique blind index lets no duplicate in, before it is built or after.
CREATE TABLE member (email bsse_text);
SELECT bsse_create_blind_index('member', 'email', is_unique => true);
CREATE TABLE bare (LIKE member INCLUDING INDEXES);
CREATE TABLE whole (LIKE member INCLUDING ALL);
INSERT INTO bare VALUES ('kim'), ('kim');
INSERT INTO whole VALUES ('kim'), ('kim');
SELECT bsse_create_blind_index('bare', 'email', is_unique => true);
INSERT INTO bare VALUES ('kim'), ('kim') ON CONFLICT (email) DO NOTHING RETURNING email;

-- Records that gain an encrypted field while in use get no statistics, and can be in no index.
CREATE TYPE pair AS (n int);
CREATE TABLE shape (n int);
CREATE TYPE nest AS (shapes shape[]);
CREATE TABLE holder (id int, pair pair, shape shape, nest nest);
CREATE INDEX by_nest ON holder (nest);
ALTER TYPE pair ADD ATTRIBUTE secret bsse_text;
ALTER TABLE shape ADD secret bsse_text;
DROP INDEX by_nest;
ALTER TABLE shape ADD secret bsse_text;
INSERT INTO holder SELECT n, '(1,ibis)', '(1,ibis)', ROW('{"(1,ibis)"}')::nest FROM generate_series(1, 9) n;
ANALYZE holder;
SELECT attname FROM pg_stats WHERE tablename = 'holder';

-- Converting keeps a default's value, whatever the session prints. IST also names a zone in Israel.
CREATE TABLE visit (at timestamptz DEFAULT '2020-01-01 00:00Z', share float8 DEFAULT '0.30000000000000004');
SET datestyle = 'SQL, DMY';
SET timezone = 'Asia/Kolkata';
SET extra_float_digits = 0;
SELECT bsse_encrypt_column('visit', 'at'), bsse_encrypt_column('visit', 'share');
INSERT INTO visit DEFAULT VALUES;
SELECT bsse_decrypt_column('visit', 'at'), bsse_decrypt_column('visit', 'share');
INSERT INTO visit DEFAULT VALUES;
SELECT at = '2020-01-01 00:00Z', share = '0.30000000000000004' FROM visit;

-- A dump names only the tables that it locks. A temporary one would not restore.
CREATE TEMPORARY TABLE scratch (email bsse_text);
SELECT bsse_create_blind_index('scratch', 'email');
SELECT extcondition[array_position(extconfig, 'bsse.column_parts'::regclass::oid)] AS dumped
FROM pg_extension WHERE extname = 'bsse' \gset
BEGIN;
LOCK member, bare IN ACCESS SHARE MODE;
SELECT source FROM bsse.column_parts :dumped ORDER BY source;
COMMIT;
