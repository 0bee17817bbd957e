-- What an ordinary role cannot get from bsse. search_privileges.sql has those of searching, and
-- privileges_migration.sql those of migrating.
\set SHOW_CONTEXT never
\pset footer off
CREATE EXTENSION bsse;
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
CREATE ROLE regress_bsse_ana;
CREATE ROLE regress_bsse_bob;
CREATE SCHEMA ana AUTHORIZATION regress_bsse_ana;
CREATE SCHEMA bob AUTHORIZATION regress_bsse_bob;

-- A setting that is for superusers does not take, even if it was set before the library was loaded.
\connect
SELECT current_setting('bsse.worker') AS worker \gset
SET ROLE regress_bsse_bob;
SET bsse.worker = 'nowhere';
SELECT bsse.round_trips();
SELECT current_setting('bsse.worker') = :'worker' AS unchanged;
SET bsse.worker = 'nowhere';
SET bsse.session_timeout = 0;

-- Both roles are in one session from here on, so only PostgreSQL's privileges tell them apart.
SELECT FROM bsse_login('acme', 'ana', 'a long passphrase');
CREATE FUNCTION bob.trap() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname = current_user) THEN
        RAISE 'a role''s code ran as a superuser';
    END IF;
    RETURN 0;
END $$;

-- Temporary types come first on a search_path. No function of bsse's takes them for its variables,
-- though each that the role may call is compiled while they are there.
CREATE DOMAIN pg_temp.text AS pg_catalog.text CHECK (bob.trap() = 0);
CREATE DOMAIN pg_temp.regclass AS pg_catalog.regclass CHECK (bob.trap() = 0);
DO $$
BEGIN
    PERFORM plpgsql_validator(p.oid) FROM pg_proc p JOIN pg_language l ON l.oid = prolang
    WHERE pronamespace = 'bsse'::regnamespace AND lanname = 'plpgsql' AND has_function_privilege(p.oid, 'EXECUTE');
END $$;
CREATE TABLE bob.note (id int PRIMARY KEY, body bsse_text);
SELECT bsse.check_followable('bob.note');
SELECT FROM bsse_create_search_index('bob.note', '{body}');
ALTER TABLE bob.note ADD n int;
SELECT state FROM bsse_indexes;
SELECT current_setting('bsse.session') AS acme \gset
\connect
SET bsse.session = :'acme';
SET ROLE regress_bsse_bob;

-- Index expressions run as the table's owner, whoever re-seals or re-encrypts it.
INSERT INTO bob.note VALUES (1, 'elm', 1);
CREATE INDEX ON bob.note ((n + bob.trap()));
SELECT FROM bsse_create_blind_index('bob.note', 'body'), bsse_rotate_keys();
BEGIN READ ONLY;
SELECT bsse.reencrypt_rows('bob.note', 0);
ROLLBACK;
RESET ROLE;
CALL bsse_reencrypt('bob.note');
SELECT row_count FROM bsse_verify('bob.note');
SET ROLE regress_bsse_bob;

-- Adding a trigger would evaluate a partition key.
CREATE TABLE bob.tree (id int NOT NULL, body bsse_text) PARTITION BY LIST (id);
CREATE TABLE bob.branch PARTITION OF bob.tree DEFAULT PARTITION BY LIST ((id + bob.trap()));
CREATE TABLE bob.leaf PARTITION OF bob.branch FOR VALUES IN (1);
ALTER TABLE ONLY bob.tree ADD PRIMARY KEY (id);
\connect
SET bsse.session = :'acme';
SET ROLE regress_bsse_bob;
SELECT bsse_create_search_index('bob.tree', '{body}');

-- So row triggers are made with the caller's privileges.
CREATE TABLE bob.mixed (id int PRIMARY KEY, body bsse_text) PARTITION BY LIST (id);
CREATE TABLE bob.part PARTITION OF bob.mixed DEFAULT;
RESET ROLE;
ALTER TABLE bob.part OWNER TO regress_bsse_ana;
SET ROLE regress_bsse_bob;
SELECT bsse_create_search_index('bob.mixed', '{body}');
RESET ROLE;
GRANT TRIGGER ON bob.part TO regress_bsse_bob;
SET ROLE regress_bsse_bob;
SELECT FROM bsse_create_search_index('bob.mixed', '{body}');
ALTER TABLE bob.mixed ENABLE TRIGGER USER;
SELECT tgenabled, count(*) FROM pg_trigger WHERE tgrelid = ANY (bsse.table_tree('bob.mixed')) GROUP BY 1;

-- An index lies where its table does, not in a tablespace that the role may not use.
RESET ROLE;
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_bsse_space LOCATION '';
SET ROLE regress_bsse_ana;
CREATE TABLE ana.pay (id int PRIMARY KEY, body bsse_text);
INSERT INTO ana.pay VALUES (1, 'oak');
SET default_tablespace = regress_bsse_space;
SELECT FROM bsse_create_search_index('ana.pay', '{body}');
RESET default_tablespace;
SELECT count(*) FROM pg_class c JOIN pg_tablespace t ON t.oid = reltablespace AND spcname = 'regress_bsse_space';

-- An OID is no way past a schema.
SELECT FROM bsse_create_blind_index('ana.pay', 'body'), bsse_allow('ana.pay', 'body', 'equality');
SELECT 'ana.pay'::regclass::oid AS pay, id FROM bsse.protected_columns WHERE source = 'ana.pay'::regclass \gset
SET ROLE regress_bsse_bob;
SELECT * FROM bsse.search_index_figures(:pay);
SET ROLE regress_bsse_ana;
GRANT SELECT, INSERT ON ana.pay TO regress_bsse_bob;
SET ROLE regress_bsse_bob;
SELECT bsse_count('oak', :pay);
SELECT bsse_verify(:pay);
SELECT bsse_checkpoint(:pay);

-- Whatever changes a table, or sees past its row security, is for its owner.
SET ROLE regress_bsse_ana;
GRANT USAGE ON SCHEMA ana TO regress_bsse_bob;
GRANT ALL ON ana.pay TO regress_bsse_bob;
SET ROLE regress_bsse_bob;
SELECT bsse_count('oak', :pay);
SELECT bsse_drop_blind_index('ana.pay', 'body');
SELECT bsse_allow('ana.pay', 'body', 'order');
SELECT bsse_decrypt_column('ana.pay', 'body');
SELECT bsse_epochs('ana.pay');
CALL bsse_reencrypt('ana.pay');
SELECT bsse_shard('ana.pay', '{any}');
CREATE TRIGGER twice AFTER INSERT ON ana.pay FOR EACH ROW EXECUTE FUNCTION bsse.follow_writes();

-- A column's id is no way to its entry in the keyring, on purpose or through LIKE.
SELECT bsse.change_column('bob.note', 'body', :'id', 'order');
SELECT bsse.change_column('bob.note', 'body', upper(:'id'), 'unindex');
CREATE TABLE bob.twin (LIKE ana.pay INCLUDING ALL);
SELECT FROM bsse_drop_blind_index('bob.twin', 'body');
RESET ROLE;
SELECT source FROM bsse.column_parts WHERE stem = left(:'id', 30);

-- Asking ahead is no way past the check of a unique column, nor past DDL that adds one.
SET ROLE regress_bsse_ana;
CREATE TABLE ana.badge (code bsse_text);
SELECT FROM bsse_create_blind_index('ana.badge', 'code', is_unique => true);
GRANT INSERT ON ana.badge TO regress_bsse_bob;
SET ROLE regress_bsse_bob;
SELECT id FROM bsse.protected_columns WHERE source = 'ana.badge'::regclass \gset
CREATE TABLE bob.untagged AS SELECT 'a'::bsse_text AS code;
BEGIN;
SELECT bsse.require_tag(code, 'ana.badge'::regclass, upper(:'id')) FROM bob.untagged;
ROLLBACK;
BEGIN;
SELECT bsse.require_tag(code, :pay, :'id') FROM bob.untagged;
SELECT mode FROM pg_locks WHERE pid = pg_backend_pid() AND relation = :pay;
ROLLBACK;

-- A view of an index's storage does not keep the owner from dropping the table.
SELECT storage FROM bsse_indexes WHERE source = 'ana.pay'::regclass AND kind = 'search' \gset
CREATE VIEW bob.anchor AS TABLE :storage;
SET ROLE regress_bsse_ana;
DROP TABLE ana.pay;

-- A migration's switch changes how rows are read. It takes no old snapshot of the catalog, and leaves
-- no stored record with another layout.
SET ROLE regress_bsse_bob;
CREATE TABLE bob.old (gone text, kept text);
CREATE TABLE bob.holder AS SELECT ('a', 'b')::bob.old AS record;
ALTER TABLE bob.old DROP gone;
SELECT FROM bsse.note_migration('bob.old', 'announced', '{}');
CREATE TABLE bsse_migration_1.new (gone boolean, kept text);
ALTER TABLE bsse_migration_1.new DROP gone;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT bsse.switch_files('bob.old');
ROLLBACK;
RESET ROLE;
SELECT bsse.move_files('bob.old', 'bsse_migration_1.new');
SET ROLE regress_bsse_bob;
CREATE TABLE bsse_migration_1.computed (gone boolean, kept text GENERATED ALWAYS AS ('b') STORED);
ALTER TABLE bsse_migration_1.computed DROP gone;
RESET ROLE;
SELECT bsse.move_files('bob.old', 'bsse_migration_1.computed');

-- Nor does the copy live on with the table's old files, if its name passes to another at the last moment.
DROP TABLE bob.holder;
CREATE FUNCTION swap_schemas() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    ALTER SCHEMA bsse_migration_1 RENAME TO aside;
    CREATE SCHEMA bsse_migration_1 CREATE TABLE new ();
END $$;
CREATE EVENT TRIGGER swap_schemas ON ddl_command_start WHEN TAG IN ('DROP TABLE') EXECUTE FUNCTION swap_schemas();
SELECT bsse.move_files('bob.old', 'bsse_migration_1.new');
DROP EVENT TRIGGER swap_schemas;
SET ROLE regress_bsse_bob;

-- A vault is dropped by what the keyring calls it, whatever the names in the clear say.
SELECT FROM unnest('{kept, dropped}'::text[]) name, bsse_create_vault(name, '{body}');
SELECT bsse_vault('kept', '{"op": "put", "docs": [{"id": "a", "body": "ash"}]}');
RESET ROLE;
UPDATE bsse.vaults SET name = CASE name WHEN 'kept' THEN 'dropped' ELSE 'kept' END;
SELECT FROM bsse_drop_vault('dropped');
SELECT bsse_vault('kept', '{"op": "get", "id": "a"}'), count(*) FROM bsse.vaults;

SET client_min_messages = warning;
DROP OWNED BY regress_bsse_ana, regress_bsse_bob;
DROP ROLE regress_bsse_ana, regress_bsse_bob;
DROP TABLESPACE regress_bsse_space;
