-- The arguments and refusals of the functions that manage a keyring, on a direct connection.
\set VERBOSITY default
\pset footer off
CREATE EXTENSION bsse;
SELECT bsse_members();
SELECT bsse_rotate_keys();
SELECT bsse_create_keyring('team', 'ana', 'ana''s password') AS recovery_key \gset
SELECT FROM bsse_login('team', 'ana', 'ana''s password');

SELECT bsse_add_member('bo', 'bo''s password');
SELECT bsse_add_member('bo', 'another');
SELECT bsse_add_member('cy', '');
SELECT bsse_add_member('', 'a password');
SELECT bsse_add_member('cy', NULL);
SELECT bsse_add_member('cy', 'a password', 'admin');
SELECT bsse_trust_ca('no certificate');
SELECT bsse_trust_ca(repeat('x', 9000));
SELECT * FROM bsse_members();

SELECT bsse_revoke_member('nobody');
SELECT bsse_revoke_member('ana');
BEGIN;
SELECT bsse_revoke_member('bo') IS NULL AS keeps_the_recovery_key;
SELECT member FROM bsse_members();
ROLLBACK;
SELECT member FROM bsse_members();

SELECT bsse_change_password('wrong', 'new');
SELECT bsse_recover('team', 'no key', 'cy', 'a password');
SELECT bsse_recover('team', 'bsse-recovery-1-' || repeat('1', 64), 'cy', 'a password');
SELECT bsse_recover('no such keyring', :'recovery_key', 'cy', 'a password');
SELECT bsse_recover('team', :'recovery_key', 'cy', 'a password');
SELECT * FROM bsse_members();
SELECT bsse_revoke_member('ana');

SELECT bsse_drop_keyring('another');
SELECT bsse_drop_keyring('team');
SELECT keyring FROM bsse_status();
SELECT count(*) FROM bsse.keyrings WHERE name = 'team';
