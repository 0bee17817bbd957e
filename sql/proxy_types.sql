-- Every encrypted type on a sealed connection, and the refusals that users meet first.
-- An end-to-end test runs this with the wire recorded, and looks there for these:
\set secrets 'a long passphrase|wolverine|1234567891|9876543210123|31415.926|2.718281828|1969-07-20|6f1c2a9e-0b3d|deadbeefcafe'
CREATE EXTENSION bsse;
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS token \gset

CREATE TABLE every (
    id int, t bsse_text, ci bsse_citext, raw bsse_bytea, i4 bsse_int4, i8 bsse_int8, n bsse_numeric,
    f bsse_float8, b bsse_bool, d bsse_date, at bsse_timestamptz, u bsse_uuid, j bsse_jsonb,
    list bsse_text[], fallback bsse_text DEFAULT 'wolverine by default');
INSERT INTO every VALUES (
    1, 'wolverine', 'Wolverine', '\xdeadbeefcafe', 1234567891, -9876543210123, 31415.9260,
    2.718281828, true, DATE '1969-07-20', '1969-07-20 20:17:40Z', '6f1c2a9e-0b3d-4c5e-8f70-123456789abc',
    '{"b": ["wolverine"], "a": 1}', '{wolverine,"a, b",NULL}');
INSERT INTO every (id) VALUES (2);
\x on
SELECT * FROM every ORDER BY id;
\x off
SELECT i4, n, list FROM every \gdesc

SELECT id FROM every
WHERE t = 'wolverine' AND ci = 'WOLVERINE' AND raw = '\xdeadbeefcafe' AND i4 = 1234567891.0
  AND i8 < -1234567891 AND n = 31415.926 AND f BETWEEN 2 AND 2.718281828 AND b = true
  AND d IN ('1969-07-20', '2000-01-01') AND at > DATE '1969-07-20'
  AND u = '6f1c2a9e-0b3d-4c5e-8f70-123456789abc' AND j = '{"a": 1, "b": ["wolverine"]}';
SELECT sum(i4), avg(n) FROM every;
SET datestyle = 'ISO, YMD';
SET TIME ZONE 'Pacific/Auckland';
SELECT d, at FROM every WHERE id = 1;

-- Bad values are refused before they are sent, under PostgreSQL's own codes.
INSERT INTO every (i4) VALUES ('wolverine');
INSERT INTO every (i4) VALUES (9876543210123);
-- A number is compared as it is, not rounded to the column's type.
SELECT id FROM every WHERE i4 > 31415.926;

\set VERBOSITY sqlstate
SELECT id FROM every WHERE t::text = 'wolverine';
SELECT id FROM every WHERE tt = 'wolverine';
INSERT INTO every (t) VALUES (upper('wolverine'));
INSERT INTO every (t) VALUE ('wolverine');
DO $$ BEGIN UPDATE every SET t = 'wolverine'; END $$;
SELECT bsse_encrypt_column('every', 'id');
\set VERBOSITY default

-- SQL that touches nothing protected passes as it is.
CREATE TABLE plain AS SELECT n, 'row ' || n AS label FROM generate_series(1, 3) n;
SELECT string_agg(upper(label), ', ' ORDER BY n) FROM plain WHERE label LIKE 'row%';
VACUUM plain;
