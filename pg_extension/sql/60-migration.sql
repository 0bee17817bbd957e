-- The server's side of `bsse migrate`, which encrypts columns of a table that is in use.
--
-- The table, or each of its partitions, gets a copy with the same layout but for those columns'
-- types. The client fills it (61-migration-copy.sql), and if both have the same rows
-- (62-migration-checksums.sql) the table takes over the copy's files (63-migration-switch.sql). So the
-- table keeps its identity and all that hangs on it, and none of its plaintext.
--
-- Migration number N keeps its objects in schema bsse_migration_N, which belongs to the table's
-- owner. Unless a function says otherwise, it runs with the caller's privileges.

CREATE TABLE bsse.migrations (
    number serial PRIMARY KEY,
    source regclass NOT NULL UNIQUE,
    -- Once it is announced, proxies expect the switch at any moment.
    stage text NOT NULL CHECK (stage IN ('copying', 'announced', 'switched')),
    -- The keyring, the columns, their blind indexes' ids, and the table's bsse.migration_shape.
    plan jsonb NOT NULL
);
SELECT pg_extension_config_dump('bsse.migrations', 'WHERE ARRAY[source] <@ (SELECT bsse.dumped_tables())');
SELECT pg_extension_config_dump('bsse.migrations_number_seq', '');

-- What proxies watch: the tables whose switch is near. It never reads after a switch as it did before.
CREATE VIEW bsse.migration_news AS
SELECT 0::oid AS source, concat(last_value, is_called, ARRAY(SELECT (number, stage) FROM bsse.migrations ORDER BY 1)) AS name
FROM bsse.migrations_number_seq
UNION ALL
SELECT source, relname FROM bsse.migrations JOIN pg_class c ON c.oid = ANY (bsse.table_tree(source))
WHERE stage = 'announced';

-- Checks that the caller owns the table, and calls bsse.record_migration as the owner of schema bsse.
CREATE FUNCTION bsse.note_migration(source regclass, stage text, plan text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'note_migration_wrapper';

-- A NULL stage ends the migration.
CREATE FUNCTION bsse.record_migration(target regclass, new_stage text, new_plan jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    n integer;
BEGIN
    IF new_stage IS NULL THEN
        DELETE FROM bsse.migrations WHERE source = target;
        RETURN;
    ELSIF new_stage = 'switched' THEN
        PERFORM bsse.yield_to_copies(target);
    END IF;
    UPDATE bsse.migrations SET stage = new_stage, plan = coalesce(new_plan, plan) WHERE source = target;
    IF NOT FOUND THEN
        LOOP
            n := nextval('bsse.migrations_number_seq');
            EXIT WHEN to_regnamespace('bsse_migration_' || n) IS NULL;
        END LOOP;
        INSERT INTO bsse.migrations VALUES (n, target, new_stage, new_plan);
        EXECUTE format('CREATE SCHEMA bsse_migration_%s AUTHORIZATION %s', n,
                       (SELECT relowner::regrole FROM pg_class WHERE oid = target));
    END IF;
END $$;

CREATE FUNCTION bsse.migration_schema(target regclass) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT 'bsse_migration_' || number FROM bsse.migrations WHERE source = target);

CREATE FUNCTION bsse.migration_columns(target regclass) RETURNS TABLE (place integer, name text, id text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT place::integer, c ->> 'name', c ->> 'id'
    FROM bsse.migrations, jsonb_array_elements(plan -> 'columns') WITH ORDINALITY columns (c, place)
    WHERE source = target;
END;

-- The tables that hold the rows, each with the names of its copy and of its two lists of keys.
CREATE FUNCTION bsse.migration_parts(target regclass)
RETURNS TABLE (part integer, leaf regclass, copy text, changed text, wanted text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT part::integer, leaf, format('%s.copy_%s', home, part), format('%s.changed_%s', home, part),
           format('%s.wanted_%s', home, part)
    FROM bsse.migration_schema(target) home, (
        SELECT row_number() OVER (ORDER BY oid), oid::regclass FROM pg_class
        WHERE oid = ANY (bsse.table_tree(target)) AND relkind = 'r') leaves (part, leaf);
END;

-- Each index without its name and its table's. `twin` tells apart those that are then the same.
CREATE FUNCTION bsse.index_definitions(relation regclass)
RETURNS TABLE (index regclass, is_unique boolean, definition text, twin bigint) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp SET datestyle = ISO SET intervalstyle = postgres SET timezone = UTC
SET extra_float_digits = 3 SET bytea_output = hex SET quote_all_identifiers = off
BEGIN ATOMIC
    SELECT indexrelid::regclass, indisunique, definition,
           row_number() OVER (PARTITION BY indisunique, definition ORDER BY indexrelid)
    FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid,
    substr(pg_get_indexdef(indexrelid), 1 + length(format('CREATE %sINDEX %I ON %s.%I ',
        CASE WHEN indisunique THEN 'UNIQUE ' END, i.relname, t.relnamespace::regnamespace, t.relname))) definition
    WHERE indrelid = relation;
END;

-- A digest of all that the copies rest on. It has the files, since TRUNCATE and ALTER TABLE change
-- rows with no trigger fired, and the triggers' row versions, since one may have been off for a time.
CREATE FUNCTION bsse.migration_shape(target regclass) RETURNS text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off
RETURN (
    SELECT encode(sha256(convert_to(string_agg(concat(c.oid::regclass, (relfilenode, relowner),
        ARRAY(SELECT (attnum, attname, atttypid, atttypmod, attcollation, attnotnull) FROM pg_attribute
              WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
        ARRAY(SELECT (is_unique, definition) FROM bsse.index_definitions(c.oid) WHERE relkind = 'r' ORDER BY 1),
        ARRAY(SELECT t.xmin::text FROM pg_trigger t WHERE tgrelid = c.oid AND tgname = 'bsse_migration')
    ), '' ORDER BY c.oid), 'UTF8')), 'hex')
    FROM pg_class c WHERE c.oid = ANY (bsse.table_tree(target)));

CREATE FUNCTION bsse.check_migration(target regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    m constant bsse.migrations := (SELECT m FROM bsse.migrations m WHERE source = target AND stage <> 'switched');
BEGIN
    IF m.number IS NULL THEN
        RAISE 'table % is not being migrated', target USING ERRCODE = 'object_not_in_prerequisite_state';
    ELSIF m.plan ->> 'keyring' IS DISTINCT FROM bsse.session_keyring()::text THEN
        RAISE 'the migration of table % began under another keyring', target
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Log in to that one, or run bsse migrate --abandon and start again.';
    ELSIF m.plan ->> 'shape' <> bsse.migration_shape(target) THEN
        RAISE 'table % was altered, truncated or rewritten during its migration', target
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run bsse migrate --abandon, and start again.';
    END IF;
END $$;

-- What may hold a record of the table's row type. A function comes with its schema.
CREATE FUNCTION bsse.row_type_users(relation regclass) RETURNS TABLE (description text, home oid) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT pg_describe_object(classid, objid, objsubid), pronamespace
    FROM pg_type t JOIN pg_depend ON refclassid = t.tableoid AND refobjid IN (t.oid, typarray) AND deptype = 'n'
    LEFT JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid)
    WHERE typrelid = relation AND classid NOT IN ('pg_cast'::regclass, 'pg_operator'::regclass)
      AND (p.oid IS NULL OR prosqlbody IS NOT NULL OR proargdefaults::text ~ format(':consttype (%s|%s) ', t.oid, typarray));
END;

-- All that stands in the way of migrating these columns, a sentence for each.
CREATE FUNCTION bsse.migration_blockers(target regclass, columns text[]) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tree constant regclass[] := bsse.table_tree(target);
    column_name text;
    hint text;
BEGIN
    RETURN QUERY SELECT format('%s %s', c.oid::regclass, fault) FROM pg_class c, LATERAL (VALUES
        (NOT pg_has_role(relowner, 'USAGE'), 'belongs to another role; connect as its owner'),
        (NOT has_schema_privilege(relnamespace, 'CREATE'), 'is in a schema where you may not create indexes; grant CREATE on that'),
        (relowner <> (SELECT relowner FROM pg_class WHERE oid = target), 'has another owner than its parent; give both the same'),
        (relkind NOT IN ('r', 'p'), 'is not an ordinary table; name the table that holds the rows'),
        (c.oid = target AND relispartition, 'is a partition; name the partitioned table'),
        (relkind = 'p' AND c.oid = target AND NOT EXISTS (SELECT FROM bsse.migration_parts(target)),
         'has no partitions; add one'),
        (relpersistence <> 'p', 'is unlogged or temporary; use ALTER TABLE ... SET LOGGED'),
        (relkind = 'r' AND relam <> (SELECT oid FROM pg_am WHERE amname = 'heap'), 'is not stored as a heap'),
        (relkind = 'r' AND bsse.primary_key(c.oid) IS NULL, 'has no primary key, by which to follow its changes; add one'),
        (EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indisexclusion),
         'has a primary key WITHOUT OVERLAPS, by which its changes cannot be followed; use bsse_encrypt_column()'),
        (relkind = 'r' AND row_security_active(c.oid),
         'has row security that could hide rows from you; use a role with BYPASSRLS, or NO FORCE ROW LEVEL SECURITY'),
        (EXISTS (SELECT FROM pg_publication_tables WHERE (schemaname, tablename) = (
            (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname)),
         'is in a publication, whose subscribers expect plaintext; take it out'),
        (c.oid IN (SELECT srrelid FROM pg_subscription_rel), 'is written by a subscription, which has no keys'),
        (EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND NOT indisvalid), 'has an invalid index; drop or rebuild it')
    ) faults (found, fault) WHERE c.oid = ANY (tree) AND faults.found;

    RETURN QUERY SELECT format('%s uses the row type of %s; drop it first', description, relation)
    FROM unnest(tree) relation, bsse.row_type_users(relation)
    WHERE home IS NULL OR home IS DISTINCT FROM to_regnamespace(bsse.migration_schema(target));

    FOREACH column_name IN ARRAY columns LOOP
        BEGIN
            PERFORM bsse.encrypted_type(target, column_name);
            RETURN QUERY SELECT format('%s depends on column "%s"; drop it first', dependent, column_name)
            FROM bsse.column_dependents(target, column_name, ARRAY(
                SELECT coalesce(constraint_id, index) FROM bsse.convertible_indexes(target, column_name))) dependent
            ORDER BY 1;
        EXCEPTION WHEN undefined_column OR datatype_mismatch OR feature_not_supported THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            RETURN NEXT concat_ws('. ', SQLERRM, nullif(hint, ''));
        END;
    END LOOP;
END $$;

CREATE FUNCTION bsse.refuse_blockers(target regclass, columns text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    blockers constant text := (SELECT string_agg(b, '. ') FROM bsse.migration_blockers(target, columns) b);
BEGIN
    IF blockers IS NOT NULL THEN
        RAISE 'table % cannot be migrated: %', target, blockers USING ERRCODE = 'dependent_objects_still_exist';
    END IF;
END $$;

-- With a login to the migration's keyring, this also takes the blind indexes out of its record.
CREATE FUNCTION bsse.abandon_migration(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home constant text := bsse.migration_schema(target);
    copy constant regclass := to_regclass(home || '.copy_1');
BEGIN
    PERFORM bsse.lock_as_owner(target, true);
    IF copy IS NOT NULL AND EXISTS (
            SELECT FROM bsse.migrations WHERE source = target AND plan ->> 'keyring' = bsse.session_keyring()::text) THEN
        EXECUTE format('TRUNCATE %1$s; DROP TRIGGER IF EXISTS bsse_tally ON %1$s', copy);
        PERFORM bsse.change_column(copy, name, bsse.column_id(id, 0), 'unindex')
        FROM bsse.migration_columns(target) WHERE id IS NOT NULL;
    END IF;
    EXECUTE format('DROP SCHEMA IF EXISTS %I CASCADE', home);
    PERFORM bsse.note_migration(target, NULL);
END $$;
