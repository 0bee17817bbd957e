-- DDL can change a table's rows, or the way to them, with no trigger fired. These event triggers
-- follow it where they can, and otherwise refuse it or mark the index stale.
--
-- A restore loads bsse.search_indexes after the tables and before their keys and triggers. So what
-- is missing counts against an index only when something has just been dropped.

-- During a migration's switch an index has an empty reason, which that takes away again.
CREATE FUNCTION bsse.mark_stale(target regclass, reason text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE bsse.search_indexes SET stale = reason WHERE source = target AND coalesce(stale, '') = '';
    IF FOUND THEN
        RAISE WARNING 'the search index of table % is now stale: %', target, reason
            USING HINT = format('Searches fail until you run SELECT bsse_reindex(%L).', target);
    END IF;
END $$;

CREATE FUNCTION bsse.follow_renames(i bsse.search_indexes, command text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    before constant text[] := bsse.watched_columns(i);
    after constant text[] := ARRAY(
        SELECT attname::text
        FROM bsse.search_triggers, unnest(columns) WITH ORDINALITY c (number, place), pg_attribute
        WHERE relation = i.source AND name = 'bsse_search_replica' AND attrelid = relation AND attnum = number ORDER BY place);
BEGIN
    IF command = 'CREATE TRIGGER' AND after NOT IN (before, '{}') THEN
        RAISE 'the triggers of a search index cannot be replaced' USING ERRCODE = 'feature_not_supported',
            HINT = 'To remove them, call bsse_drop_search_index().';
    ELSIF cardinality(after) = cardinality(before) AND after <> before THEN
        UPDATE bsse.search_indexes SET
            key_columns = ARRAY(SELECT after[array_position(before, name)] FROM unnest(key_columns) name),
            words = ARRAY(SELECT after[array_position(before, name)] FROM unnest(words) name),
            filters = ARRAY(SELECT after[array_position(before, name)] FROM unnest(filters) name)
        WHERE source = i.source;
    END IF;
END $$;

CREATE FUNCTION bsse.follow_partitions(i bsse.search_indexes) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    tree constant regclass[] := bsse.table_tree(i.source);
    added constant regclass[] := ARRAY(SELECT unnest(tree) EXCEPT SELECT unnest(i.relations));
    gone constant regclass[] := ARRAY(SELECT unnest(i.relations) EXCEPT SELECT unnest(tree));
BEGIN
    IF added || gone = '{}' THEN
        RETURN;
    END IF;
    -- A dropped partition has no size, and may have had rows.
    IF EXISTS (SELECT FROM unnest(added || gone) r WHERE pg_relation_size(r) IS DISTINCT FROM 0) THEN
        PERFORM bsse.mark_stale(i.source, 'a partition was attached, detached or dropped');
    END IF;
    UPDATE bsse.search_indexes SET relations = tree WHERE source = i.source;
    PERFORM bsse.add_statement_triggers(relation) FROM unnest(added) relation;
    PERFORM bsse.drop_triggers(gone);
END $$;

CREATE FUNCTION bsse.follow_types(i bsse.search_indexes) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    now constant text[] := bsse.type_labels(i);
BEGIN
    IF NOT now @> i.labels THEN
        PERFORM bsse.mark_stale(i.source, 'one of its enum or composite types was changed');
    ELSIF NOT i.labels @> now THEN
        UPDATE bsse.search_indexes SET labels = now WHERE source = i.source;
    END IF;
END $$;

-- search/trigger.rs calls this in the middle of the statement that alters one.
CREATE FUNCTION bsse.follow_triggers(target oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM bsse.mark_stale(source, 'one of its triggers was disabled') FROM bsse.search_indexes
    WHERE target = ANY (relations) AND EXISTS (SELECT FROM bsse.search_triggers WHERE relation = target AND enabled IN ('D', 'R'));
END $$;

CREATE FUNCTION bsse.search_after_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    touched constant regclass[] := ARRAY(
        SELECT coalesce(t.tgrelid, objid)
        FROM pg_event_trigger_ddl_commands() LEFT JOIN pg_trigger t ON classid = t.tableoid AND objid = t.oid
        WHERE classid IN ('pg_class'::regclass, 'pg_trigger'::regclass));
    i bsse.search_indexes;
    t record;
BEGIN
    PERFORM bsse.require_current_catalog(CASE WHEN TG_TAG <> 'ALTER TYPE' THEN touched::oid[] END);

    -- Each change must reach the index exactly once. A partition's owner makes its row triggers, so
    -- the function cannot be kept from anyone. Within CREATE SCHEMA, a replacement could pass for a rename.
    SELECT tgname, tgrelid::regclass INTO t FROM pg_trigger
    WHERE tgrelid = ANY (touched)
      AND (tgfoid = 'bsse.follow_writes'::regproc OR tgname ~ '^bsse_search_(row|statement|truncate|replica)$')
      AND ((tgrelid, tgname) NOT IN (SELECT relation, name FROM bsse.search_triggers)
           OR TG_TAG = 'CREATE SCHEMA' AND (tableoid, oid) IN (SELECT classid, objid FROM pg_event_trigger_ddl_commands()));
    IF FOUND THEN
        RAISE 'the triggers of a search index cannot be renamed, replaced or copied'
            USING ERRCODE = 'feature_not_supported', DETAIL = format('This is trigger %I on %s.', t.tgname, t.tgrelid),
                  HINT = 'To remove them, call bsse_drop_search_index().';
    END IF;

    FOR i IN
        SELECT s.* FROM bsse.search_indexes s JOIN pg_class c ON c.oid = source
        WHERE TG_TAG = 'ALTER TYPE'
           OR touched && (relations || bsse.table_tree(source) || ARRAY(SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = source))
    LOOP
        PERFORM bsse.check_followable(i.source), bsse.follow_renames(i, TG_TAG), bsse.follow_partitions(i);
        IF TG_TAG = 'ALTER TYPE' THEN
            PERFORM bsse.follow_types(i);
        END IF;
        -- ENABLE TRIGGER ALL, or making ours again, would leave them silent under
        -- session_replication_role = replica. Without ONLY, this would evaluate partition keys.
        FOR t IN
            SELECT * FROM bsse.search_triggers
            WHERE TG_TAG IN ('ALTER TABLE', 'CREATE TRIGGER') AND relation = ANY (i.relations) AND enabled = 'O'
              AND relation = ANY (ARRAY(SELECT unnest(bsse.table_tree(root)) FROM unnest(touched) root))
        LOOP
            -- The last round's statement came here too, and may have done the rest.
            CONTINUE WHEN (SELECT tgenabled FROM pg_trigger WHERE tgrelid = t.relation AND tgname = t.name) = 'A';
            EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', t.relation, t.name);
        END LOOP;
    END LOOP;
END $$;

-- SET EXPRESSION computes a generated column anew. A row of pg_attrdef has no age in the transaction that wrote it.
CREATE FUNCTION bsse.search_before_rewrite() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    computes_values constant integer := 2;
BEGIN
    PERFORM bsse.mark_stale(i.source, 'a generated column was given another expression')
    FROM bsse.search_indexes i, pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE adrelid = pg_event_trigger_table_rewrite_oid() AND pg_event_trigger_table_rewrite_reason() & computes_values <> 0
      AND adrelid = ANY (i.relations) AND attname = ANY (bsse.watched_columns(i)) AND attgenerated <> '' AND age(d.xmin) <= 0;
END $$;

CREATE FUNCTION bsse.search_after_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    touched constant regclass[] := ARRAY(
        SELECT objid FROM pg_event_trigger_dropped_objects() WHERE classid = 'pg_class'::regclass
        -- A trigger's or constraint's table is given only by a name, which it need no longer have. But it is locked.
        UNION SELECT relation FROM pg_locks
        WHERE (pid, locktype, mode) = (pg_backend_pid(), 'relation', 'AccessExclusiveLock') AND TG_TAG <> 'DROP TABLE'
          AND EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE object_type IN ('trigger', 'table constraint')));
    i bsse.search_indexes;
BEGIN
    PERFORM bsse.require_current_catalog(touched::oid[]);
    FOR i IN SELECT * FROM bsse.search_indexes WHERE relations && touched LOOP
        -- As with any index, dropping its table or one of its columns drops it.
        IF NOT ARRAY(SELECT name FROM bsse.column_types(i.source)) @> bsse.watched_columns(i) THEN
            PERFORM bsse.remove_search_index(i.source);
            CONTINUE;
        END IF;
        PERFORM bsse.follow_partitions(i);
        IF bsse.primary_key(i.source) IS DISTINCT FROM i.key_columns THEN
            PERFORM bsse.mark_stale(i.source, 'the primary key was dropped');
        ELSIF EXISTS (SELECT FROM unnest(bsse.table_tree(i.source)) r
                      WHERE (SELECT count(*) FROM bsse.search_triggers WHERE relation = r) < 4) THEN
            PERFORM bsse.mark_stale(i.source, 'one of its triggers was dropped');
        END IF;
    END LOOP;
END $$;

CREATE EVENT TRIGGER bsse_search_after_ddl ON ddl_command_end EXECUTE FUNCTION bsse.search_after_ddl();
CREATE EVENT TRIGGER bsse_search_before_rewrite ON table_rewrite EXECUTE FUNCTION bsse.search_before_rewrite();
CREATE EVENT TRIGGER bsse_search_after_drop ON sql_drop EXECUTE FUNCTION bsse.search_after_drop();
ALTER EVENT TRIGGER bsse_search_after_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER bsse_search_before_rewrite ENABLE ALWAYS;
ALTER EVENT TRIGGER bsse_search_after_drop ENABLE ALWAYS;

