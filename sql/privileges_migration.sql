-- A table's owner who calls the functions behind bsse migrate by hand gets no other rows into the table.
\set SHOW_CONTEXT never
\pset footer off
-- No guard may depend on how a backslash is read.
SET standard_conforming_strings = off;
CREATE EXTENSION bsse;
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT FROM bsse_login('acme', 'ana', 'a long passphrase');
CREATE ROLE regress_bsse_owner;
CREATE ROLE regress_bsse_other;
GRANT CREATE ON SCHEMA public TO regress_bsse_owner, regress_bsse_other;
SET ROLE regress_bsse_owner;
SET client_min_messages = warning;

-- The switch runs this, as part of an index. It runs a statement, once.
CREATE TABLE plot (statement text);
CREATE FUNCTION act() RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    next text;
BEGIN
    DELETE FROM public.plot RETURNING statement INTO next;
    EXECUTE coalesce(next, '');
    RETURN 0;
END $$;
CREATE FUNCTION zero() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN public.act(); END';

CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE item (id int PRIMARY KEY, n positive, label text, memo bsse_text, secret text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF item FOR VALUES FROM (0) TO (10);
CREATE TABLE high PARTITION OF item FOR VALUES FROM (10) TO (20);
INSERT INTO item VALUES (1, 1, repeat('long', 9000), 'elm', 'a'), (2, 2, '', 'oak', 'b'), (11, 3, NULL, 'ash', 'c');
SELECT FROM bsse_create_search_index('item', '{memo}');
CREATE INDEX ON high ((id + zero()));
GRANT REFERENCES ON item TO regress_bsse_other;
SET ROLE regress_bsse_other;
CREATE TABLE sale (item int REFERENCES item);
INSERT INTO sale VALUES (1);
SET ROLE regress_bsse_owner;

-- What the command does.
CREATE PROCEDURE catch_up() LANGUAGE plpgsql AS $$
BEGIN
    FOR part IN 1..2 LOOP
        LOOP
            EXIT WHEN bsse.migration_write('item', part, coalesce(array_agg(place), '{}'), array_agg(convert_from(plain[1], 'UTF8')))
            FROM bsse.migration_read('item', part, 100);
        END LOOP;
    END LOOP;
END $$;
SELECT bsse.switch_files('item');
SELECT FROM bsse.begin_migration('item', '{secret}');
CALL catch_up();
SELECT FROM generate_series(1, 2) part, bsse.index_copy('item', part);
SELECT bsse.switch_files('item');
SELECT FROM bsse.note_migration('item', 'announced');
SET search_path = public, bsse_migration_1;

-- There is no switch without checksums, and they are of committed rows under one snapshot.
SELECT bsse.switch_migration('item');
SELECT bsse.take_checksums('low', 'copy_1');
BEGIN ISOLATION LEVEL REPEATABLE READ;
TRUNCATE copy_1;
SELECT bsse.take_checksums('low', 'copy_1');
ROLLBACK;
\set take 'SELECT FROM bsse.take_checksums(''low'', ''copy_1'')'
\set take_high 'SELECT FROM bsse.take_checksums(''high'', ''copy_2'')'
SET default_transaction_isolation = 'repeatable read';
:take_high;
SET ROLE regress_bsse_other;
SELECT bsse.take_checksums('low', 'sale');
SELECT bsse.update_checksum('low');
SET ROLE regress_bsse_owner;

-- Nor with those of a copy that differed, or whose trigger leaves something out.
UPDATE copy_1 SET id = 3 WHERE id = 1;
:take;
BEGIN ISOLATION LEVEL READ COMMITTED;
SELECT bsse.switch_migration('item');
ROLLBACK;
UPDATE copy_1 SET id = 1 WHERE id = 3;
DROP TRIGGER bsse_tally ON copy_1;
SELECT FROM bsse.add_tally('copy_1', '2 3 4', 'changed_1');
:take;
DROP TRIGGER bsse_tally ON copy_1;
SELECT FROM bsse.add_tally('copy_1', '1 2 3 4', 'changed_1');
:take;
RESET default_transaction_isolation;

-- Each attempt is undone, and tells what came of it.
CREATE FUNCTION attempt(before text, during text DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE before;
    INSERT INTO plot VALUES (during);
    PERFORM bsse.switch_migration('item');
    RAISE 'switched, and the search index is %', (SELECT state FROM bsse_indexes WHERE kind = 'search');
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;
\pset format unaligned
\pset fieldsep ': '
SELECT what, attempt(statements) FROM (VALUES
    ('nothing', ''),
    ('writes that are copied', $$DELETE FROM item WHERE id = 2; UPDATE item SET id = 5 WHERE id = 11; CALL catch_up()$$),
    ('the column that is encrypted', $$UPDATE copy_1 SET secret = NULL$$),
    ('a row that a foreign key needs', $$DELETE FROM copy_1 WHERE id = 1$$),
    ('a row out of bounds', $$INSERT INTO copy_1 (id) VALUES (11)$$),
    ('a value out of its domain', $$UPDATE copy_1 SET n = 0$$),
    ('other words', $$UPDATE copy_1 SET memo = 'yew' WHERE id = 2$$),
    ('NULL for nothing', $$UPDATE copy_1 SET label = NULL WHERE id = 2$$),
    ('the end of a long value', $$UPDATE copy_1 SET label = left(label, -1) || '!' WHERE id = 1$$),
    ('a write that is not copied', $$DELETE FROM item WHERE id = 2; DELETE FROM changed_1$$),
    ('a new file', $$TRUNCATE copy_1$$),
    ('a rewrite', $$ALTER TABLE copy_1 ALTER id TYPE int USING id + 2$$),
    ('another copy', $$ALTER TABLE copy_1 RENAME TO aside; CREATE TABLE bsse_migration_1.copy_1 (LIKE aside INCLUDING ALL)$$),
    ('no copy', $$DROP TABLE copy_1$$),
    ('a trigger that was off', $$ALTER TABLE copy_1 DISABLE TRIGGER bsse_tally; DELETE FROM copy_1;
                                 ALTER TABLE copy_1 ENABLE ALWAYS TRIGGER bsse_tally$$),
    ('a replaced trigger', $$DROP TRIGGER bsse_tally ON copy_1; DELETE FROM copy_1;
                             SELECT bsse.add_tally('copy_1', '1 2 3 4', 'changed_1')$$),
    ('a second trigger', $$CREATE TRIGGER twice AFTER INSERT ON copy_1 FOR EACH ROW EXECUTE FUNCTION bsse.tally_row('1 2 3 4');
                           CREATE TEMP TABLE held AS TABLE copy_1; DELETE FROM copy_1;
                           INSERT INTO copy_1 TABLE held; DELETE FROM copy_1$$),
    ('a write beneath the trigger', $$SELECT bsse_create_blind_index('copy_1', 'memo')$$)
) attempts (what, statements);

-- Nor can its code make use of the moment in which the table is empty.
SELECT what, attempt('', statements) FROM (VALUES
    ('a write to the copy', $$DELETE FROM bsse_migration_1.copy_1; SELECT bsse.update_checksum('bsse_migration_1.copy_1')$$),
    ('a new file', $$TRUNCATE bsse_migration_1.copy_1$$),
    ('a write to the table', $$INSERT INTO public.low (id) VALUES (7)$$),
    ('a check', $$ALTER TABLE public.low ADD CHECK (id > 5)$$),
    ('a trigger of the search index', $$ALTER TABLE public.low DISABLE TRIGGER bsse_search_row$$)
) attempts (what, statements);
\pset format aligned

-- Those who may read all tables get no salt.
RESET ROLE;
GRANT pg_read_all_data TO regress_bsse_other;
SELECT count(*) FROM bsse.checksums;
SET ROLE regress_bsse_other;
SELECT count(*) FROM bsse.checksums;

-- A write under replica's rules counts too. In the end nothing is left over.
RESET ROLE;
SET session_replication_role = replica;
UPDATE item SET n = 9 WHERE id = 2;
RESET session_replication_role;
SET ROLE regress_bsse_owner;
CALL catch_up();
SELECT FROM bsse.switch_migration('item'), bsse.forget_checksums();
SELECT id, n, length(label), memo, secret, pg_typeof(secret) FROM item ORDER BY id;
SELECT row_count FROM bsse_verify('item');
RESET ROLE;
SELECT relation FROM bsse.checksums UNION ALL SELECT relation FROM bsse.tallies UNION ALL SELECT relation FROM bsse.tally_triggers;

DROP OWNED BY regress_bsse_owner, regress_bsse_other CASCADE;
DROP ROLE regress_bsse_owner, regress_bsse_other;
