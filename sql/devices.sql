-- Device keys, and the type of filters. tests/e2e/devices.rs has devices that write.
CREATE EXTENSION bsse;
\set VERBOSITY terse

-- Filters need no login. This one is from crates/device/vectors.json.
\set filter bloom:AakSZGVDxpd6WkOsJ1PPEBcAgAkMfjTxiQ8yjPaPKNeScKmj550oLdZkEge-Zz9P
CREATE TABLE reading (body bsse_text, filter bsse_bloom);
INSERT INTO reading (filter) VALUES (:'filter'), (:'filter'::text), (:'filter'::bsse_bloom::bytea), (NULL);
SELECT filter, bsse_device_key_id(filter) FROM reading;
ANALYZE reading;
SELECT ''::bsse_bloom;
SELECT 'bloom:AQ'::bsse_bloom;
SELECT 'bloom:not base64'::bsse_bloom;
SELECT (:'filter' || 'AAAA')::bsse_bloom;
SELECT overlay(:'filter'::bsse_bloom::bytea PLACING '\x02' FROM 1)::bsse_bloom;
SELECT overlay(:'filter'::bsse_bloom::bytea PLACING '\x00' FROM 20)::bsse_bloom;
SELECT filter @@ 'door' FROM reading;
SELECT filter @@ '\x0100ffff' FROM reading;
SELECT bsse_create_device_key('hall');
SELECT bsse_trapdoor('hall', 'door');

SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT FROM bsse_login('acme', 'ana', 'a long passphrase');
SELECT bsse_create_device_key('hall') ~ '^bsse-device-1-[-_A-Za-z0-9]{116}$' AS is_key;
SELECT FROM bsse_create_device_key('yard', bits => 1024, hashes => 12);
SELECT bsse_create_device_key('hall');
SELECT bsse_create_device_key('');
SELECT bsse_create_device_key('hall*');
SELECT bsse_create_device_key('attic', bits => 100);
SELECT bsse_create_device_key('attic', hashes => 0);
SELECT bsse_create_device_key('attic', NULL);
BEGIN;
SELECT FROM bsse_create_device_key('attic');
SELECT FROM bsse_withdraw_device_key('hall');
ROLLBACK;
SELECT name, bits, hashes, words, withdrawn FROM bsse_device_keys();
SELECT count(*) FROM bsse.withdrawn_device_keys;

SELECT bsse_trapdoor('attic', 'door');
SELECT bsse_trapdoor('attic*', 'door');
SELECT bsse_trapdoor('hall', 'door open');
SELECT bsse_trapdoor('hall', ' ');
SELECT filter @@ bsse_trapdoor('*', 'door') FROM reading;
SELECT filter @@ bsse_trapdoor('*', 'door', skip_others => true) AS passes FROM reading;

SELECT bsse_drop_device_key('hall');
SELECT bsse_withdraw_device_key('attic');
SELECT FROM bsse_withdraw_device_key('hall');
SELECT FROM bsse_withdraw_device_key('hall');
SELECT name, withdrawn FROM bsse_device_keys();
SELECT FROM bsse_drop_device_key('hall');
SELECT name, withdrawn FROM bsse_device_keys();
