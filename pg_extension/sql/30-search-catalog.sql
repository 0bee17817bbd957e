-- Search indexes: the catalog, and the DDL behind each index.
--
-- The C functions check the caller's privileges and take the locks, then call these as the owner
-- of schema bsse, with search_path pinned.

-- Tables are named by regclass and columns by name, since OIDs and column numbers change in a
-- restore. search/catalog.rs reads these columns by position, as storage.rs does an index's tables.
CREATE TABLE bsse.search_indexes (
    -- Names its tables: bsse.search_N_blocks and so on.
    number serial UNIQUE,
    -- Random. The index's keys derive from it.
    id uuid NOT NULL,
    source regclass PRIMARY KEY,
    -- The source and its partitions.
    relations regclass[] NOT NULL,
    key_columns text[] NOT NULL,
    words text[] NOT NULL,
    filters text[] NOT NULL,
    language text NOT NULL,
    unaccent boolean NOT NULL,
    positions boolean NOT NULL,
    analyzer integer NOT NULL,
    -- Of the enums and records among the key and filter columns, which the index stores as text.
    labels text[] NOT NULL DEFAULT '{}',
    -- Why the index no longer follows its table.
    stale text
);

-- What a dump takes in that table's place. Whether it has all partitions shows only in the restore, so
-- it counts them and names none.
CREATE FUNCTION bsse.dumped_search_indexes() RETURNS SETOF bsse.search_indexes LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT jsonb_populate_record(i, jsonb_build_object(
               'relations', source || array_fill(0::regclass, ARRAY[cardinality(relations) - 1])))
    FROM bsse.search_indexes i
    WHERE ARRAY[source, to_regclass(format('bsse.search_%s_parts', number))] <@ (SELECT bsse.dumped_tables());
END;

CREATE FUNCTION bsse.find_partitions() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(bsse.table_tree(NEW.source)) <> cardinality(NEW.relations) THEN
        NEW.stale := 'it was restored with other partitions than it had';
    END IF;
    NEW.relations := bsse.table_tree(NEW.source);
    RETURN NEW;
END $$;
CREATE TRIGGER find_partitions BEFORE INSERT ON bsse.search_indexes
    FOR EACH ROW WHEN (0 = ANY (NEW.relations)) EXECUTE FUNCTION bsse.find_partitions();
ALTER TABLE bsse.search_indexes ENABLE ALWAYS TRIGGER find_partitions;

SELECT pg_extension_config_dump('bsse.search_indexes', 'WHERE false UNION ALL SELECT * FROM bsse.dumped_search_indexes()');
SELECT pg_extension_config_dump('bsse.search_indexes_number_seq', '');

CREATE FUNCTION bsse.follow_writes() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'follow_writes_wrapper';

CREATE FUNCTION bsse.in_logical_replication() RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'in_logical_replication_wrapper';

CREATE FUNCTION bsse.require_current_catalog(tables oid[]) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'require_current_catalog_wrapper';

-- A subscription fires no statement trigger, and has no keys.
CREATE FUNCTION bsse.note_replicated_write() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- It may have waited for a rebuild, and an older snapshot would still show the index as stale.
    PERFORM bsse.require_current_catalog(ARRAY[TG_RELID]);
    UPDATE bsse.search_indexes SET stale = 'logical replication wrote to the table'
    WHERE TG_RELID = ANY (relations) AND stale IS NULL AND bsse.in_logical_replication();
    RETURN NULL;
END $$;

-- A subscriber's indexes are its own, even under a publication FOR ALL TABLES. The publisher's would
-- be taken for ready while their tables were still being copied.
CREATE FUNCTION bsse.skip_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER stay_local BEFORE INSERT OR UPDATE OR DELETE ON bsse.search_indexes
    FOR EACH ROW WHEN (bsse.in_logical_replication() AND pg_trigger_depth() = 0) EXECUTE FUNCTION bsse.skip_row();
ALTER TABLE bsse.search_indexes ENABLE REPLICA TRIGGER stay_local;

CREATE VIEW bsse.search_triggers AS
SELECT tgrelid::regclass AS relation, tgname AS name, tgenabled AS enabled, tgattr::int2[] AS columns,
       tgparentid <> 0 AS inherited
FROM pg_trigger JOIN (VALUES
    -- The type's bits: 1 row, 2 before, 4 insert, 8 delete, 16 update, 32 truncate.
    ('bsse_search_row', 'bsse.follow_writes'::regproc, 29), ('bsse_search_statement', 'bsse.follow_writes', 28),
    ('bsse_search_truncate', 'bsse.follow_writes', 34), ('bsse_search_replica', 'bsse.note_replicated_write', 29)
) ours (name, function, type) ON (tgname, tgfoid, tgtype) = (ours.name, function, type)
-- With another condition, or as a constraint, one could be dropped along with some other table.
WHERE tgconstraint = 0 AND CASE tgname
    WHEN 'bsse_search_replica'
    THEN tgattr <> '' AND starts_with(tgqual::text, format('{FUNCEXPR :funcid %s ', 'bsse.in_logical_replication'::regproc::oid))
    ELSE tgattr = '' AND tgqual IS NULL END;

CREATE FUNCTION bsse.primary_key(source regclass) RETURNS text[] LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT array_agg(attname::text ORDER BY place)
    FROM pg_constraint, unnest(conkey) WITH ORDINALITY k (number, place), pg_attribute
    WHERE conrelid = source AND contype = 'p' AND attrelid = source AND attnum = number;
END;

-- The type of each column, with any domains over it taken off.
CREATE FUNCTION bsse.column_types(source regclass) RETURNS TABLE (name text, type regtype)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE layer (name, type) AS (
        SELECT attname::text, atttypid FROM pg_attribute
        WHERE attrelid = source AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT name, typbasetype FROM layer JOIN pg_type t ON t.oid = type AND typtype = 'd')
    SELECT name, type::regtype FROM layer JOIN pg_type t ON t.oid = type AND typtype <> 'd';
END;

-- The types of the key and filter columns, and all types inside their arrays, ranges and records.
CREATE FUNCTION bsse.printed_types(i bsse.search_indexes) RETURNS SETOF oid LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE used (type) AS (
        SELECT type::oid FROM bsse.column_types((i).source) WHERE name = ANY ((i).key_columns || (i).filters)
        UNION
        SELECT part FROM used JOIN pg_type t ON t.oid = used.type, LATERAL (
            VALUES (typelem), (typbasetype)
            UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
            UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) parts (part))
    SELECT type FROM used;
END;

-- What the text of those types rests on: each label of an enum, and each record's list of fields.
CREATE FUNCTION bsse.type_labels(i bsse.search_indexes) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT enumlabel::text FROM pg_enum WHERE enumtypid IN (SELECT bsse.printed_types(i))
    UNION ALL
    SELECT array_agg(attname ORDER BY attnum)::text FROM pg_type t JOIN pg_attribute ON attrelid = typrelid
    WHERE t.oid IN (SELECT bsse.printed_types(i)) AND NOT attisdropped GROUP BY t.oid);

-- Each indexed column once, in the order that bsse_search_replica lists them.
CREATE FUNCTION bsse.watched_columns(i bsse.search_indexes) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT name FROM unnest((i).key_columns || (i).words || (i).filters) WITH ORDINALITY c (name, place)
             GROUP BY name ORDER BY min(place));

-- DETACH PARTITION CONCURRENTLY hides rows before any event trigger fires.
CREATE FUNCTION bsse.is_detaching(relations regclass[]) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_inherits WHERE inhparent = ANY (relations) AND inhdetachpending);

CREATE FUNCTION bsse.staleness(i bsse.search_indexes) RETURNS text LANGUAGE sql STABLE
RETURN coalesce((i).stale, CASE WHEN cardinality((i).relations) > 1 AND bsse.is_detaching((i).relations)
                                THEN 'a partition is being detached' END);

-- Raises an error unless triggers on the source and its partitions see every change to its rows.
CREATE FUNCTION bsse.check_followable(source regclass) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    fault text;
    hint text;
BEGIN
    SELECT faults.fault, faults.hint INTO fault, hint
    FROM pg_class c, LATERAL (VALUES
        (relkind NOT IN ('r', 'p'), format('%s is not an ordinary table', c.oid::regclass), 'Index the table that holds the rows.'),
        (relpersistence <> 'p', format('%s is temporary or unlogged', c.oid::regclass), 'Its rows could vanish with no trigger fired. Use a logged table.'),
        (c.oid = source AND relispartition, 'it is a partition', 'Index the partitioned table instead.'),
        (NOT relispartition AND EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid),
         'it takes part in table inheritance', 'Use declarative partitioning.'),
        -- Adding a trigger can evaluate one, and so run its author's code as whoever builds the index.
        (EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = c.oid AND partexprs IS NOT NULL),
         format('%s is partitioned by an expression', c.oid::regclass), 'It can have no primary key. Partition by columns.')
    ) faults (found, fault, hint)
    WHERE c.oid = ANY (bsse.table_tree(source)) AND faults.found;
    IF FOUND THEN
        RAISE 'a search index cannot follow %: %', source, fault
            USING ERRCODE = 'feature_not_supported', HINT = hint;
    END IF;
END $$;

CREATE FUNCTION bsse.check_indexable(i bsse.search_indexes) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    c record;
BEGIN
    PERFORM bsse.check_followable(i.source);
    IF i.key_columns IS NULL THEN
        RAISE 'table % has no primary key', i.source USING ERRCODE = 'invalid_table_definition',
            HINT = 'A search returns primary keys. Add one first.';
    ELSIF cardinality(i.words) = 0 THEN
        RAISE 'words must name at least one column' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    FOR c IN
        SELECT list, name, type, count(*) OVER (PARTITION BY list, name) AS times
        FROM (SELECT 'words', unnest(i.words) UNION ALL SELECT 'filters', unnest(i.filters)
              UNION ALL SELECT 'key', unnest(i.key_columns)) named (list, name)
        LEFT JOIN bsse.column_types(i.source) USING (name)
    LOOP
        IF c.type IS NULL THEN
            RAISE 'column "%" of relation % does not exist', c.name, i.source USING ERRCODE = 'undefined_column';
        ELSIF c.times > 1 THEN
            RAISE 'column "%" is named twice in %', c.name, c.list USING ERRCODE = 'duplicate_column';
        ELSIF EXISTS (SELECT FROM pg_attribute WHERE attrelid = i.source AND attname = c.name AND attgenerated = 'v') THEN
            RAISE 'column "%" is virtual, and a search index reads rows as they are stored', c.name
                USING ERRCODE = 'feature_not_supported', HINT = 'Use a generated column that is STORED.';
        ELSIF c.list = 'words' AND bsse.encrypted_kind(c.type) IS DISTINCT FROM 'text' THEN
            RAISE 'column "%" is of type %, not bsse_text', c.name, c.type USING ERRCODE = 'datatype_mismatch',
                HINT = 'Encrypt it with bsse_encrypt_column(), or list it in filters.';
        ELSIF c.list = 'filters' AND EXISTS (
                SELECT FROM pg_type WHERE oid = c.type AND (typcategory IN ('A', 'C') OR typinput = 'bsse.query_in'::regproc)) THEN
            RAISE 'filter column "%" is of type %, which is not scalar', c.name, c.type
                USING ERRCODE = 'datatype_mismatch';
        ELSIF c.list = 'key' AND c.type = 'money'::regtype THEN
            RAISE 'primary key column "%" is of type money, whose meaning depends on lc_monetary', c.name
                USING ERRCODE = 'feature_not_supported', HINT = 'Use numeric.';
        END IF;
    END LOOP;
    SELECT oid::regtype AS type INTO c FROM pg_type
    WHERE oid IN (SELECT bsse.printed_types(i))
      AND (typnamespace = 'pg_catalog'::regnamespace AND typname ~ '^(reg|aclitem)'
           OR typrelid IN (SELECT oid FROM pg_class WHERE relkind <> 'c'));
    IF FOUND THEN
        RAISE 'a search index cannot hold type %, whose text changes with DDL on other objects', c.type
            USING ERRCODE = 'feature_not_supported', HINT = 'Use text, oid, or a type made with CREATE TYPE.';
    END IF;
END $$;

-- A statement trigger fires only for the table that the statement names, so each partition has its own.
CREATE FUNCTION bsse.add_statement_triggers(relation regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        CREATE OR REPLACE TRIGGER bsse_search_statement AFTER INSERT OR UPDATE OR DELETE ON %1$s
            EXECUTE FUNCTION bsse.follow_writes();
        CREATE OR REPLACE TRIGGER bsse_search_truncate BEFORE TRUNCATE ON %1$s
            EXECUTE FUNCTION bsse.follow_writes();
        ALTER TABLE ONLY %1$s
            ENABLE ALWAYS TRIGGER bsse_search_statement, ENABLE ALWAYS TRIGGER bsse_search_truncate
    $sql$, relation);
END $$;

CREATE FUNCTION bsse.drop_triggers(relations regclass[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    t record;
BEGIN
    FOR t IN SELECT * FROM bsse.search_triggers WHERE relation = ANY (relations) AND NOT inherited LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', t.name, t.relation);
    END LOOP;
END $$;

-- Fits a new or stale index to its table as that now stands, and returns the statements that make its
-- row triggers. Those go down to partitions and evaluate their keys, so the caller must run them: by
-- then, the table's name may be another's.
--
-- The column list of bsse_search_replica also makes PostgreSQL refuse to drop an indexed column or
-- change its type, and keeps track of its name.
CREATE FUNCTION bsse.refit_search_index(target regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    i bsse.search_indexes;
BEGIN
    PERFORM bsse.require_current_catalog(ARRAY[target::oid]);
    UPDATE bsse.search_indexes SET relations = bsse.table_tree(source), key_columns = coalesce(bsse.primary_key(source), '{}')
    WHERE source = target RETURNING * INTO i;
    i.key_columns := nullif(i.key_columns, '{}');
    PERFORM bsse.check_indexable(i);
    RETURN format($sql$
        CREATE OR REPLACE TRIGGER bsse_search_replica AFTER INSERT OR DELETE OR UPDATE OF %2$s ON %1$s
            FOR EACH ROW WHEN (bsse.in_logical_replication()) EXECUTE FUNCTION bsse.note_replicated_write();
        CREATE OR REPLACE TRIGGER bsse_search_row AFTER INSERT OR UPDATE OR DELETE ON %1$s
            FOR EACH ROW EXECUTE FUNCTION bsse.follow_writes();
        ALTER TABLE %1$s ENABLE ALWAYS TRIGGER bsse_search_replica, ENABLE ALWAYS TRIGGER bsse_search_row
    $sql$, target, (SELECT string_agg(quote_ident(name), ', ') FROM unnest(bsse.watched_columns(i)) name));
END $$;

-- Makes an index that has its row triggers follow its table. A build comes next.
CREATE FUNCTION bsse.revive_search_index(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM bsse.add_statement_triggers(relation)
    FROM unnest((SELECT relations FROM bsse.search_indexes WHERE source = target)) relation;
    -- The triggers were made by name, and no lock keeps a schema's.
    IF EXISTS (SELECT FROM bsse.search_indexes i, unnest(relations) r WHERE source = target AND (
            relations <> bsse.table_tree(target)
            OR (SELECT count(*) FROM bsse.search_triggers WHERE (relation, enabled) = (r, 'A')) < 4)) THEN
        RAISE 'table % was renamed or altered while its search index was being made', target
            USING ERRCODE = 'serialization_failure', HINT = 'Retry the transaction.';
    END IF;
    UPDATE bsse.search_indexes i SET stale = NULL, labels = bsse.type_labels(i) WHERE source = target;
END $$;

-- Makes the index, unless the same one is there: then the caller builds its keyring's part of that.
CREATE FUNCTION bsse.define_search_index(
    target regclass, id uuid, words text[], filters text[],
    language text, unaccent boolean, positions boolean, analyzer integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    i bsse.search_indexes;
    old bsse.search_indexes;
BEGIN
    i := ROW(0, id, target, '{}'::regclass[], bsse.primary_key(target), ARRAY(SELECT unnest(words)),
             ARRAY(SELECT unnest(filters)), language, unaccent, positions, analyzer, '{}'::text[], 'it is new'::text);
    PERFORM bsse.check_indexable(i);
    SELECT * INTO old FROM bsse.search_indexes WHERE source = target;
    IF FOUND THEN
        IF (old.words, old.filters, old.language, old.unaccent, old.positions)
            <> (i.words, i.filters, i.language, i.unaccent, i.positions) THEN
            RAISE 'table % already has another search index', target USING ERRCODE = 'duplicate_object',
                HINT = 'A table has one. Drop it with bsse_drop_search_index() first.';
        END IF;
        RETURN;
    END IF;

    -- A dump of the schema alone has the tables of earlier numbers, but not the sequence's value.
    LOOP
        i.number := nextval('bsse.search_indexes_number_seq');
        EXIT WHEN to_regclass(format('bsse.search_%s_parts', i.number)) IS NULL;
    END LOOP;
    -- The caller's default_tablespace may be one that they have no right to.
    PERFORM bsse.use_tablespace_of(target);
    EXECUTE format($sql$
        -- Four rows fill a page. Each value has the same size.
        CREATE TABLE bsse.%1$s_blocks (
            keyring uuid NOT NULL, segment uuid NOT NULL, label bytea PRIMARY KEY, value bytea NOT NULL) %2$s;
        ALTER TABLE bsse.%1$s_blocks ALTER value SET STORAGE PLAIN;
        CREATE INDEX ON bsse.%1$s_blocks (keyring, segment);

        -- One row for each statement that wrote, until a merge takes it.
        CREATE TABLE bsse.%1$s_pending (keyring uuid, id uuid, value bytea NOT NULL, PRIMARY KEY (keyring, id)) %2$s;
        -- A batch that fits in a page stays out of TOAST, which would make it several rows and index entries.
        ALTER TABLE bsse.%1$s_pending ALTER value SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

        -- Each keyring's manifest; NULL while its rows are not yet indexed.
        CREATE TABLE bsse.%1$s_parts (keyring uuid PRIMARY KEY, manifest_id uuid, manifest bytea);
        ALTER TABLE bsse.%1$s_parts ALTER manifest SET STORAGE EXTERNAL;

        -- One row for each manifest that a keyring has had. They show that one descends from another.
        CREATE TABLE bsse.%1$s_history (keyring uuid, number bigint, nodes bytea NOT NULL, PRIMARY KEY (keyring, number));

        -- The keyring of each row whose indexed columns hold nothing encrypted.
        CREATE TABLE bsse.%1$s_owners (key bytea, keyring uuid, copies integer NOT NULL, PRIMARY KEY (key, keyring))
    $sql$, 'search_' || i.number,
    -- Merges leave many dead rows, and soon want their space. Truncating would lock writers out.
    'WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off)');
    INSERT INTO bsse.search_indexes SELECT i.*;
END $$;

CREATE FUNCTION bsse.remove_search_index(target regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    i bsse.search_indexes;
BEGIN
    DELETE FROM bsse.search_indexes WHERE source = target RETURNING * INTO i;
    PERFORM bsse.drop_triggers(i.relations);
    -- A restore with --clean drops these tables' keys first, and fails unless it can drop them too.
    IF bsse.primary_key(to_regclass(format('bsse.search_%s_parts', i.number))) IS NOT NULL THEN
        -- Any role can make a view of one, and the source's owner has no other way to get past that.
        EXECUTE format($sql$
            DROP TABLE IF EXISTS bsse.%1$s_parts, bsse.%1$s_pending, bsse.%1$s_blocks, bsse.%1$s_history, bsse.%1$s_owners CASCADE
        $sql$, 'search_' || i.number);
    END IF;
END $$;

