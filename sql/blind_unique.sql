CREATE EXTENSION bsse;
\set SHOW_CONTEXT never
\pset tuples_only on
\pset format unaligned
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT FROM bsse_create_keyring('zenith', 'zoe', 'another passphrase');
SELECT bsse_login('zenith', 'zoe', 'another passphrase') AS zenith \gset
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset

-- Stored duplicates stop the build, and leave nothing behind.
CREATE TABLE member (id int, email bsse_citext, visits int DEFAULT 1);
INSERT INTO member VALUES (1, 'kim@example.com'), (2, 'lee@example.com'), (3, NULL), (4, NULL), (5, 'lee@example.com');
SELECT bsse_create_blind_index('member', 'email', is_unique => true);
SELECT count(*) FROM bsse_indexes;
DELETE FROM member WHERE id = 5;
SET bsse.session = :'zenith';
INSERT INTO member VALUES (10, 'kim@example.com');
SET bsse.session = :'acme';
SELECT bsse_create_blind_index('member', 'email', is_unique => true);
SELECT column_name, bits, is_unique, state FROM bsse_indexes;

INSERT INTO member VALUES (6, 'KIM@example.com');
\echo :LAST_ERROR_SQLSTATE
UPDATE member SET email = 'kim@example.com' WHERE id = 2;
INSERT INTO member VALUES (6, 'max@example.com'), (7, 'max@example.com');
UPDATE member SET email = 'Kim@example.com' WHERE id = 1;
INSERT INTO member VALUES (6, NULL);

-- Upserts.
INSERT INTO member VALUES (7, 'KIM@example.com'), (8, 'max@example.com')
ON CONFLICT (email) DO UPDATE SET visits = member.visits + 1 RETURNING *;
INSERT INTO member VALUES (7, 'LEE@example.com') ON CONFLICT (email) DO UPDATE SET email = EXCLUDED.email RETURNING *;
INSERT INTO member VALUES (7, 'lee@example.com'), (9, 'noa@example.com') ON CONFLICT DO NOTHING RETURNING *;
SET enable_seqscan = off;
EXPLAIN (COSTS OFF) SELECT id FROM member WHERE email = 'lee@example.com';
SELECT email FROM member WHERE id < 10 AND email IS NOT NULL ORDER BY email;
RESET enable_seqscan;

-- Uniqueness is per keyring. One whose stored values have no tags yet keeps them, but adds none.
SET bsse.session = :'zenith';
UPDATE member SET visits = 5 WHERE id = 10;
INSERT INTO member VALUES (11, 'kim@example.com');
SELECT bsse_create_blind_index('member', 'email', is_unique => true);
SELECT state FROM bsse_indexes;
INSERT INTO member VALUES (11, 'kim@example.com');
INSERT INTO member VALUES (11, 'lee@example.com');
SELECT id FROM member WHERE email = 'lee@example.com';
SET bsse.session = :'acme';

-- No value gets in without its tag: not past a disabled trigger, a later one, or with no login.
ALTER TABLE member DISABLE TRIGGER ALL;
INSERT INTO member VALUES (12, 'kim@example.com');
ALTER TABLE member ENABLE TRIGGER ALL;
SET session_replication_role = replica;
INSERT INTO member VALUES (12, 'kim@example.com');
RESET session_replication_role;
CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN new.email := 'kim@example.com'; RETURN new; END $$;
CREATE TRIGGER "~late" BEFORE INSERT ON member FOR EACH ROW EXECUTE FUNCTION late();
INSERT INTO member VALUES (12, 'new@example.com');
DROP TRIGGER "~late" ON member;
CREATE TABLE staging AS SELECT 'kim@example.com'::bsse_citext AS email;
RESET bsse.session;
INSERT INTO member SELECT 12, email FROM staging;
\set VERBOSITY terse
INSERT INTO member SELECT * FROM member WHERE id = 1;

-- Maintenance needs no keys.
REINDEX TABLE member;
REINDEX TABLE CONCURRENTLY member;
VACUUM FULL member;
ALTER TABLE member ALTER email TYPE bsse_citext, ALTER id TYPE bigint;
SET bsse.session = :'acme';
INSERT INTO member VALUES (12, 'kim@example.com');

-- The B-tree holds whole values, so PostgreSQL's limit on an index row applies.
\set VERBOSITY sqlstate
INSERT INTO member VALUES (12, repeat('x', 2559));
INSERT INTO member VALUES (13, repeat('x', 2560));
\set VERBOSITY terse

-- On a domain, with values that are equal but spelt differently.
CREATE DOMAIN amount AS bsse_numeric;
CREATE TABLE price (amount amount);
SELECT bsse_create_blind_index('price', 'amount', is_unique => true);
INSERT INTO price VALUES (1.0), (1.00), ('NaN'), ('NaN') ON CONFLICT (amount) DO NOTHING RETURNING *;

-- Dropping the index ends the constraint, whichever way it is dropped.
BEGIN;
DROP INDEX member_email_idx, member_email_idx1;
INSERT INTO member VALUES (13, 'kim@example.com');
DELETE FROM member WHERE id = 13;
SELECT bsse_create_blind_index('member', 'email', is_unique => true);
ALTER TABLE member DISABLE TRIGGER ALL;
INSERT INTO member VALUES (13, 'kim@example.com');
ROLLBACK;
SELECT bsse_drop_blind_index('member', 'email');
INSERT INTO member VALUES (13, 'kim@example.com');
SELECT count(*) FROM member WHERE email = 'kim@example.com';
\pset tuples_only off
\pset format aligned
\d member
