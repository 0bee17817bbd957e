CREATE EXTENSION bsse;
CREATE EXTENSION citext;
\set SHOW_CONTEXT never
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset
SET timezone = 'UTC';

CREATE TABLE person (
    id int PRIMARY KEY, email varchar(80) NOT NULL UNIQUE, login citext, town text DEFAULT 'Oslo', photo bytea,
    age int DEFAULT 0, views bigint DEFAULT 1 + 1, owed numeric, height float8, active bool NOT NULL DEFAULT true,
    born date, seen timestamptz DEFAULT '2001-05-14 09:00Z', token uuid, extra jsonb DEFAULT '{}');
CREATE INDEX person_email_like ON person (email varchar_pattern_ops);
CREATE UNIQUE INDEX one_login ON person (login);
CREATE INDEX by_town ON person (town);
INSERT INTO person VALUES
    (1, 'kim@example.com', 'Kim', 'Lund', '\x00ff', 41, 5000000000, 1.50, 'NaN', false, '1960-02-29', 'infinity',
     'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1, null]}'),
    (2, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, true, NULL, NULL, NULL, NULL);
INSERT INTO person (id, email) VALUES (3, 'lee@example.com');
ANALYZE person;
CREATE TABLE before AS SELECT id, concat(person) AS line FROM person;
CREATE FUNCTION columns() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT attname FROM pg_attribute WHERE attrelid = 'person'::regclass AND attnum > 1 ORDER BY attnum $$;
CREATE FUNCTION same() RETURNS bool LANGUAGE plpgsql AS $$ BEGIN
    RETURN (SELECT count(*) = 3 FROM person JOIN before USING (id) WHERE concat(person) = line); END $$;

-- It is part of the caller's transaction.
BEGIN;
SELECT bsse_encrypt_column('person', 'email');
ROLLBACK;
SELECT pg_typeof(email) FROM person WHERE id = 1;

SELECT count(bsse_encrypt_column('person', c)) FROM columns() c;
SELECT same();
SELECT attname, atttypid::regtype, attnotnull, pg_get_expr(adbin, adrelid) AS default
FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
WHERE attrelid = 'person'::regclass AND attnum > 1 ORDER BY attnum;
SELECT index, column_name, is_unique FROM bsse.column_indexes ORDER BY index::text COLLATE "C";
SELECT attname FROM pg_stats WHERE tablename = 'person';
INSERT INTO person (id, email) VALUES (4, 'kim@example.com');
INSERT INTO person (id, email, login) VALUES (4, 'max@example.com', 'KIM') ON CONFLICT (login) DO NOTHING;
INSERT INTO person (id, email) VALUES (4, 'max@example.com') RETURNING town, age, views, active, seen, extra;
SET enable_seqscan = off;
EXPLAIN (COSTS OFF) SELECT id FROM person WHERE town = 'Oslo';
SELECT id FROM person WHERE town = 'Oslo' ORDER BY id;
RESET enable_seqscan;

-- And back. A default that was set meanwhile is decrypted too.
ALTER TABLE person ALTER born SET DEFAULT '2000-01-01';
SELECT bsse_allow('person', 'age', 'order'), bsse_create_blind_index('person', 'token', is_unique => true);
SELECT count(bsse_decrypt_column('person', c)) FROM columns() c;
SELECT same();
\d person

-- Partitions, with defaults of their own.
CREATE TABLE visit (day int, note text DEFAULT 'none') PARTITION BY LIST (day);
CREATE TABLE visit_1 PARTITION OF visit FOR VALUES IN (1);
CREATE TABLE visit_2 PARTITION OF visit (note DEFAULT 'second') FOR VALUES IN (2);
CREATE INDEX by_note ON visit (note);
INSERT INTO visit VALUES (1, 'first');
SELECT bsse_encrypt_column('visit', 'note');
INSERT INTO visit_2 VALUES (2);
SELECT day FROM visit WHERE note = 'second';
SELECT bsse_decrypt_column('visit', 'note');
\d visit_2
TABLE visit;
SELECT bsse_encrypt_column('visit', 'day');

-- Other dependents are named, all at once.
CREATE TABLE busy (id serial PRIMARY KEY, name text CHECK (name <> '') REFERENCES person (email), initial "char",
                   shout text GENERATED ALWAYS AS (upper(name)) STORED, memo bsse_text, n int, UNIQUE (name, n));
CREATE INDEX lower_name ON busy (lower(name));
CREATE INDEX some_names ON busy (name) WHERE n > 0;
CREATE VIEW names AS SELECT name, memo FROM busy;
CREATE POLICY mine ON busy USING (name = current_user);
CREATE STATISTICS name_and_n ON name, n FROM busy;
SELECT bsse_create_search_index('busy', '{memo}');
SELECT bsse_encrypt_column('busy', 'name');
\set VERBOSITY terse
SELECT bsse_encrypt_column('busy', 'id');
SELECT bsse_encrypt_column('busy', 'shout');
SELECT bsse_encrypt_column('person', 'email');
SELECT bsse_decrypt_column('busy', 'memo');
SELECT bsse_encrypt_column('busy', 'initial');
SELECT bsse_encrypt_column('busy', 'memo');
SELECT bsse_decrypt_column('busy', 'name');

-- Decrypting needs every row's keyring, and both need a login.
CREATE TABLE shared (name bsse_text, n int);
INSERT INTO shared VALUES ('ibis');
SELECT FROM bsse_create_keyring('zenith', 'zoe', 'another passphrase');
SELECT FROM bsse_login('zenith', 'zoe', 'another passphrase');
SELECT bsse_decrypt_column('shared', 'name');
RESET bsse.session;
SELECT bsse_decrypt_column('shared', 'name');
SELECT bsse_encrypt_column('shared', 'n');
