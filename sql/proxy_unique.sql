-- Unique columns on a sealed connection, with two keyrings in one table.
\set secrets 'a long passphrase|kim@example.com|lee@example.com'
CREATE EXTENSION bsse;
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT FROM bsse_create_keyring('zenith', 'zoe', 'a long passphrase');
CREATE TABLE member (id int PRIMARY KEY, email bsse_citext);
SELECT FROM bsse_login('zenith', 'zoe', 'a long passphrase');
INSERT INTO member VALUES (10, 'kim@example.com');

SELECT FROM bsse_login('acme', 'ana', 'a long passphrase');
SELECT FROM bsse_create_blind_index('member', 'email', is_unique => true);
INSERT INTO member VALUES (1, 'kim@example.com');
\set VERBOSITY sqlstate
INSERT INTO member VALUES (2, 'KIM@example.com');
INSERT INTO member VALUES (2, 'KIM@example.com'), (3, 'lee@example.com') ON CONFLICT (email) DO NOTHING RETURNING id;

-- Until a keyring has built its part it keeps its rows, but adds no value: it might be a duplicate.
SELECT FROM bsse_login('zenith', 'zoe', 'a long passphrase');
UPDATE member SET id = 11 WHERE id = 10;
INSERT INTO member VALUES (12, 'kim@example.com');
SELECT FROM bsse_create_blind_index('member', 'email', is_unique => true);
INSERT INTO member VALUES (12, 'kim@example.com');
INSERT INTO member VALUES (12, 'lee@example.com');
SELECT id FROM member WHERE email = 'kim@example.com' OR email = 'lee@example.com' ORDER BY id;
