-- A migration's switch, which is one short transaction: it empties the table, converts the columns as
-- bsse_encrypt_column would, and gives the table the files of its copy.

-- A snapshot from before the switch would miss the rows that were copied since. So for a time the
-- table has an empty index with this for its predicate, which a backend evaluates when it first plans
-- or writes on the table. It is as good as immutable: a backend that has passed gets no older snapshot.
CREATE FUNCTION bsse.fence(leaf regclass) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
       AND (SELECT relfilenode FROM pg_class WHERE oid = leaf) <> pg_relation_filenode(leaf) THEN
        RAISE 'table % was migrated after this transaction took its snapshot', leaf
            USING ERRCODE = 'serialization_failure', HINT = 'Retry the transaction.';
    END IF;
    RETURN false;
END $$;

CREATE FUNCTION bsse.add_fence(relation regclass, leaf regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE INDEX ON %s ((0)) WHERE bsse.fence(%L)', relation, leaf);
END $$;

CREATE VIEW bsse.fences AS
SELECT indexrelid::regclass AS index, indrelid::regclass AS relation
FROM pg_index JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, indexrelid)
WHERE (refclassid, refobjid) = ('pg_proc'::regclass, 'bsse.fence'::regproc);

-- COPY TO plans nothing, and so meets no fence; and it takes its snapshot before its lock, as
-- pg_dump does. If one is waiting, the switch must be tried again.
CREATE FUNCTION bsse.yield_to_copies(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    IF EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
               WHERE database = datid AND datname = current_database() AND relation = ANY (bsse.table_tree(target))
                 AND mode = 'AccessShareLock' AND NOT granted AND query ~* E'\\m(copy|lock)\\M') THEN
        RAISE 'a COPY or a dump is waiting for table %', target USING ERRCODE = 'lock_not_available';
    END IF;
END $$;

-- A proxy calls this before it sends a statement on a table whose switch is announced. Returns false
-- if the switch is yet to come, and then holds it off until the transaction ends.
CREATE FUNCTION bsse.is_past_switch(target oid) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM bsse.migrations WHERE (source, stage) = (target, 'announced')) THEN
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', target::regclass);
        PERFORM bsse.fence(relation) FROM unnest(bsse.table_tree(target)) relation;
    END IF;
    RETURN NOT EXISTS (SELECT FROM bsse.migrations WHERE (source, stage) = (target, 'announced'));
END $$;

-- Checks that the caller owns the table and its copies, and locks them. Then it calls bsse.vacate as the
-- owner of schema bsse, bsse.convert_vacated as the caller, and bsse.adopt_copies as that owner again.
CREATE FUNCTION bsse.switch_files(source regclass) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'switch_files_wrapper';

-- As CLUSTER does at its end.
CREATE FUNCTION bsse.trade_files(one regclass, other regclass) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE pg_class c SET relfilenode = o.relfilenode, reltablespace = o.reltablespace, relpages = o.relpages,
        reltuples = o.reltuples, relallvisible = o.relallvisible, relfrozenxid = o.relfrozenxid, relminmxid = o.relminmxid
    FROM pg_class o WHERE (c.oid, o.oid) IN ((one, other), (other, one));
END;

CREATE FUNCTION bsse.require_switchable(relation regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_class c JOIN pg_am m ON m.oid = relam, bsse.migrations
        WHERE c.oid = relation AND (relkind, relpersistence, amname, stage) = ('r', 'p', 'heap', 'announced')
          AND (source = coalesce(pg_partition_root(relation), relation)
               OR relnamespace = to_regnamespace('bsse_migration_' || number) AND NOT relispartition)) THEN
        RAISE '% is no part of a migration that is about to switch', relation USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
END $$;

-- What held for the table's rows, and so holds for its copies': the bounds of its partitions, and its
-- constraints. While it is empty, it would pass any new one.
CREATE FUNCTION bsse.switch_premises(target oid, copies oid[]) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT string_agg(concat((c.oid, relpartbound::text), ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY 1)),
                      '' ORDER BY c.oid)
    FROM pg_class c WHERE c.oid = ANY (bsse.table_tree(target))
    UNION ALL
    SELECT oid::text FROM pg_constraint
    WHERE ARRAY[conrelid, confrelid] && bsse.table_tree(target)::oid[] AND convalidated AND contype <> 'n'
    UNION ALL
    SELECT concat(copy, bsse.checksum_basis(copy), EXISTS (SELECT FROM bsse.tallies WHERE relation = copy)) FROM unnest(copies) copy);

-- Empties the table, if its copies have its rows, and returns bsse.switch_premises. No role's code runs
-- between the check and that. The indexes stay as they are, until their files are replaced.
CREATE FUNCTION bsse.vacate(target oid, leaves oid[], copies oid[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    leaf oid;
BEGIN
    IF NOT EXISTS (SELECT FROM bsse.migrations WHERE (source, stage) = (target, 'announced'))
       OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = target)
       OR leaves <> ARRAY(SELECT p.leaf::oid FROM bsse.migration_parts(target) p) THEN
        RAISE 'table % has no migration that is about to switch', target::regclass USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    PERFORM bsse.require_switchable(p.leaf), bsse.require_same_rows(p.leaf, p.copy) FROM unnest(leaves, copies) p (leaf, copy);
    -- A stale index ignores all but a rebuild.
    UPDATE bsse.search_indexes SET stale = '' WHERE source = target AND stale IS NULL;
    -- TRUNCATE would fire triggers, and refuse a table that a foreign key refers to.
    FOREACH leaf IN ARRAY leaves LOOP
        PERFORM bsse.use_tablespace_of(leaf);
        EXECUTE format('CREATE TABLE bsse.empty_%s () USING heap', leaf);
        PERFORM bsse.trade_files(leaf, format('bsse.empty_%s', leaf)::regclass);
        EXECUTE format('DROP TABLE bsse.empty_%s', leaf);
    END LOOP;
    RETURN bsse.switch_premises(target, copies);
END $$;

CREATE FUNCTION bsse.convert_vacated(target regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    p record;
BEGIN
    FOR p IN SELECT * FROM bsse.migration_parts(target) LOOP
        EXECUTE format('DROP TRIGGER bsse_tally ON %s', p.leaf);
    END LOOP;
    PERFORM set_config('default_tablespace', '', true);
    PERFORM bsse.convert_column(target, name, id, 'NULL') FROM bsse.migration_columns(target);
    PERFORM bsse.add_fence(leaf, leaf) FROM bsse.migration_parts(target);
END $$;

-- Converting the columns ran the owner's code, such as its indexes' expressions, which could do anything.
CREATE FUNCTION bsse.adopt_copies(target oid, leaves oid[], copies oid[], premises text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT bsse.switch_premises(target, copies) <@ premises OR EXISTS (SELECT FROM unnest(leaves) leaf WHERE pg_relation_size(leaf) > 0) THEN
        RAISE 'table % or its copy was changed during the switch', target::regclass USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    PERFORM bsse.move_files(leaf, copy) FROM unnest(leaves, copies) p (leaf, copy);
    UPDATE bsse.search_indexes SET stale = NULL WHERE source = target AND stale = '';
    IF NOT FOUND THEN
        PERFORM bsse.mark_stale(target, 'it was built during the switch of a migration');
    END IF;
END $$;

-- What decides how an index's file is read. A definition does not: f(t.*) can name two functions.
CREATE FUNCTION bsse.index_layout(index regclass) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT concat((indclass, indcollation, indoption), ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = index ORDER BY attnum))
        FROM pg_index WHERE indexrelid = index);

-- Gives the table the copy's rows and indexes, and drops the copy. The owner could have altered either,
-- so nothing is taken on trust that decides how the files are read.
CREATE FUNCTION bsse.move_files(leaf regclass, copy regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old constant pg_class := (SELECT c FROM pg_class c WHERE oid = leaf);
    new constant pg_class := (SELECT c FROM pg_class c WHERE oid = copy);
    toast_options constant text[] := (SELECT reloptions FROM pg_class WHERE oid = old.reltoastrelid);
    i record;
BEGIN
    PERFORM bsse.require_switchable(leaf), bsse.require_switchable(copy);
    IF leaf = copy OR (old.relowner, old.relnatts) <> (new.relowner, new.relnatts) OR EXISTS (
        SELECT FROM pg_attribute a JOIN pg_attribute b USING (attnum)
        WHERE (a.attrelid, b.attrelid) = (leaf, copy) AND (a.atthasmissing OR b.atthasmissing OR b.attgenerated <> ''
           OR (a.attname, a.atttypid, a.attnotnull) <> (b.attname, b.atttypid, b.attnotnull)
           OR NOT a.attisdropped AND (a.atttypmod, a.attcollation) <> (b.atttypmod, b.attcollation)))
       OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = copy AND contype = 'n' AND NOT convalidated) THEN
        RAISE 'the columns of % differ from those of its copy', leaf
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run bsse migrate --abandon, and start again.';
    END IF;
    FOR i IN
        SELECT a.index, b.index AS twin, indisvalid
        FROM bsse.index_definitions(leaf) a LEFT JOIN bsse.index_definitions(copy) b USING (is_unique, definition, twin)
        LEFT JOIN pg_index ON indexrelid = b.index
    LOOP
        IF i.indisvalid IS NOT TRUE OR bsse.index_layout(i.index) <> bsse.index_layout(i.twin) THEN
            RAISE 'the copy of % has no index like %', leaf, i.index
                USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run bsse migrate --abandon, and start again.';
        END IF;
        PERFORM bsse.trade_files(i.index, i.twin);
    END LOOP;
    PERFORM bsse.trade_files(leaf, copy);
    -- Dropped columns take on the copy's layout, by which records stored elsewhere would be misread.
    IF EXISTS (SELECT FROM bsse.row_type_users(leaf)) THEN
        RAISE 'the row type of % is in use', leaf USING ERRCODE = 'dependent_objects_still_exist';
    END IF;
    UPDATE pg_attribute a SET attlen = b.attlen, attalign = b.attalign, attbyval = b.attbyval FROM pg_attribute b
    WHERE (a.attrelid, b.attrelid, a.attnum) = (leaf, copy, b.attnum) AND a.attisdropped;

    -- Rows name their TOAST table by its OID, so that changes hands whole.
    UPDATE pg_class SET reltoastrelid = CASE oid WHEN leaf THEN new.reltoastrelid ELSE old.reltoastrelid END
    WHERE oid IN (leaf, copy);
    UPDATE pg_depend SET refobjid = CASE refobjid WHEN leaf THEN copy ELSE leaf END
    WHERE classid = 'pg_class'::regclass AND objid IN (old.reltoastrelid, new.reltoastrelid) AND deptype = 'i';
    EXECUTE format('DROP TABLE %s', copy);
    -- No lock keeps a schema's name. A copy that stayed would misread the files that it now has.
    IF EXISTS (SELECT FROM pg_class WHERE oid = copy) THEN
        RAISE 'the schema of the copy of % was renamed during the switch', leaf USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    UPDATE pg_class SET relname = 'pg_toast_' || leaf::oid, reloptions = toast_options WHERE oid = new.reltoastrelid;
    UPDATE pg_class SET relname = format('pg_toast_%s_index', leaf::oid)
    WHERE oid = (SELECT indexrelid FROM pg_index WHERE indrelid = new.reltoastrelid);
END $$;

-- A column's defaults, on the table and its partitions. A sealed session makes no value from the
-- server's plaintext, so the client seals those that are constant. `plain` is in binary format.
CREATE FUNCTION bsse.plain_defaults(target regclass, target_column text)
RETURNS TABLE (relation oid, is_constant boolean, plain bytea)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = ISO SET extra_float_digits = 3 AS $$
DECLARE
    reading text;
BEGIN
    FOR relation, is_constant, reading IN
        SELECT d.relation, d.is_constant, format('SELECT %s(%s)', send, expression) FROM bsse.column_defaults(target, target_column) d
    LOOP
        plain := NULL;
        IF is_constant THEN
            EXECUTE reading INTO plain;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE FUNCTION bsse.set_default(relation regclass, name text, sealed text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %L', relation, name, sealed);
END $$;

CREATE FUNCTION bsse.switch_migration(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p record;
BEGIN
    PERFORM bsse.lock_as_owner(target, true);
    PERFORM bsse.check_migration(target), bsse.refuse_blockers(target, ARRAY(SELECT name FROM bsse.migration_columns(target)));
    FOR p IN SELECT * FROM bsse.migration_parts(target) LOOP
        IF NOT bsse.is_copied(target, p.part) THEN
            RAISE 'the copy of % is behind', p.leaf USING ERRCODE = 'object_not_in_prerequisite_state';
        END IF;
        EXECUTE format('DROP TRIGGER bsse_migration ON %s; DROP FUNCTION %s_key', p.leaf, p.changed);
    END LOOP;
    PERFORM bsse.switch_files(target);
    EXECUTE format('DROP SCHEMA %I CASCADE', bsse.migration_schema(target));
    PERFORM bsse.note_migration(target, 'switched');
END $$;
