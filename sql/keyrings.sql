\set VERBOSITY default
\pset footer off
CREATE EXTENSION bsse;
SELECT attestation, keyring, member, channel FROM bsse_status();
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT bsse_create_keyring('acme', 'bo', 'another passphrase');
SELECT bsse_create_keyring('', 'bo', 'another passphrase');
SELECT bsse_create_keyring('zeta', 'bo', '');
SELECT bsse_create_keyring('zeta', 'bo', NULL);

-- One message for a wrong keyring, member or password.
SELECT bsse_login('acne', 'ana', 'a long passphrase');
SELECT bsse_login('acme', 'anna', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a wrong passphrase');
\echo :SQLSTATE

SELECT bsse_login('acme', 'ana', 'a long passphrase') AS token \gset
SELECT current_setting('bsse.session') = :'token' AS token_is_set;
SELECT attestation, keyring, member, channel FROM bsse_status();
CREATE TABLE note (id int, body bsse_text);
INSERT INTO note VALUES (1, 'amber'), (2, ''), (3, NULL), (4, 'bsse:not ciphertext'), (5, 'amber');
SELECT id, body, body IS NULL AS null FROM note;

-- Logged out, values print as ciphertext, and only ciphertext is accepted.
RESET bsse.session;
SELECT count(DISTINCT concat(body)) AS ciphertexts, count(DISTINCT length(concat(body))) AS lengths,
       bool_and(concat(body) ~ '^bsse:[\w-]+$') AS as_text
FROM note WHERE body IS NOT NULL;
SELECT concat(body) AS ciphertext FROM note WHERE id = 1 \gset
INSERT INTO note VALUES (6, :'ciphertext');
\set VERBOSITY sqlstate
INSERT INTO note VALUES (7, 'plain');
INSERT INTO note VALUES (7, 'plain'::text);
SELECT body::text FROM note;
SELECT :'ciphertext'::bsse_int4;
SELECT left(:'ciphertext', -8)::bsse_text;

-- Logged in, ciphertext is never encrypted again.
SET bsse.session = :'token';
INSERT INTO note VALUES (7, :'ciphertext');
SELECT body FROM note WHERE id = 6;

-- Another connection of the same role joins with the token, and another role's does not.
\connect
SET bsse.session = :'token';
SELECT body FROM note WHERE id = 1;
CREATE ROLE regress_bsse_stranger;
GRANT SELECT ON note TO regress_bsse_stranger;
SET SESSION AUTHORIZATION regress_bsse_stranger;
SELECT body FROM note WHERE id = 1;
SELECT * FROM bsse.keyrings;
RESET SESSION AUTHORIZATION;
DROP OWNED BY regress_bsse_stranger;
DROP ROLE regress_bsse_stranger;

-- Logging out ends the session for every holder of the token.
SELECT FROM bsse_logout();
SHOW bsse.session;
SET bsse.session = :'token';
SELECT body FROM note WHERE id = 1;
INSERT INTO note VALUES (7, 'late');
SELECT keyring, member, channel FROM bsse_status();
SET bsse.session = 'no token';
SELECT body FROM note WHERE id = 1;
SELECT FROM bsse_logout();

-- A local login lasts for its transaction. A login writes nothing.
BEGIN READ ONLY;
SELECT FROM bsse_login('acme', 'ana', 'a long passphrase', local => true);
SELECT body, pg_current_xact_id_if_assigned() AS xid FROM note WHERE id = 1;
COMMIT;
SELECT keyring FROM bsse_status();

-- An idle session ends.
SET bsse.session_timeout = '1s';
SELECT FROM bsse_login('acme', 'ana', 'a long passphrase');
SELECT FROM pg_sleep(1.1);
SELECT body FROM note WHERE id = 1;
RESET bsse.session_timeout;

-- A keyring that was rolled back has no sessions, and another keyring's values do not open.
BEGIN;
SELECT FROM bsse_create_keyring('brief', 'bo', 'another passphrase');
SELECT bsse_login('brief', 'bo', 'another passphrase') AS brief \gset
SAVEPOINT s;
SELECT body FROM note WHERE id = 1;
ROLLBACK;
SET bsse.session = :'brief';
INSERT INTO note VALUES (7, 'lost');
