-- Key epochs: seeing what is under old ones, and moving it to the newest.

CREATE FUNCTION bsse.count_by_epoch(source regclass)
RETURNS TABLE (epoch integer, is_newest boolean, stored_values bigint, index_records bigint)
LANGUAGE c STRICT ROWS 2 AS 'MODULE_PATHNAME', 'count_by_epoch_wrapper';

CREATE FUNCTION bsse.reencrypt_rows(source regclass, place bigint) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'reencrypt_rows_wrapper';

CREATE FUNCTION bsse.reencrypt_index(source regclass) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'reencrypt_index_wrapper';

CREATE FUNCTION bsse.may_commit() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'may_commit_wrapper';

CREATE FUNCTION bsse.require_table(source regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF source IS NULL THEN
        RAISE 'source must not be null' USING ERRCODE = 'null_value_not_allowed';
    ELSIF NOT EXISTS (SELECT FROM pg_class WHERE oid = source AND relkind IN ('r', 'p')) THEN
        RAISE '% is not an ordinary or partitioned table', source USING ERRCODE = 'wrong_object_type',
            HINT = 'Name the table that holds the rows. Refresh a materialized view afterwards.';
    END IF;
END $$;

-- With no source, every table that the caller owns. A partition counts towards its root.
CREATE FUNCTION bsse_epochs(only_source regclass DEFAULT NULL)
RETURNS TABLE (source regclass, epoch integer, is_newest boolean, stored_values bigint, index_records bigint)
LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM bsse.require_login(direct => false);
    PERFORM bsse.require_table(only_source) WHERE only_source IS NOT NULL;
    RETURN QUERY
    SELECT t.oid::regclass, counts.*
    FROM unnest(CASE WHEN only_source IS NOT NULL THEN ARRAY[only_source::oid] ELSE ARRAY(
             SELECT oid FROM pg_class c
             WHERE relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE') AND NOT pg_is_other_temp_schema(relnamespace)
               AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace, 'bsse'::regnamespace)
               AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)) END) t (oid),
         bsse.count_by_epoch(t.oid) counts
    ORDER BY t.oid::regclass::text COLLATE "C", counts.epoch;
END $$;

-- Gives the transactions that are writing to the table five seconds to end, and returns whether they
-- did. One that began before the rotation may have written under the old epoch, unseen so far.
CREATE FUNCTION bsse.outlast_writers(source regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables constant oid[] := bsse.table_tree(source);
    writers text[];
BEGIN
    FOR attempt IN 1..100 LOOP
        writers := ARRAY(
            SELECT virtualtransaction FROM pg_locks JOIN pg_database d ON d.oid = database
            WHERE datname = current_database() AND relation = ANY (tables) AND mode = 'RowExclusiveLock' AND granted
              AND pid IS DISTINCT FROM pg_backend_pid() AND (writers IS NULL OR virtualtransaction = ANY (writers)));
        IF writers = '{}' THEN
            RETURN true;
        END IF;
        PERFORM pg_sleep(0.05);
    END LOOP;
    RETURN false;
END $$;

-- A procedure that commits can have no SET clause, so this one qualifies every name, and uses no operator.
CREATE PROCEDURE bsse_reencrypt(source regclass) LANGUAGE plpgsql AS $$
DECLARE
    commits constant boolean := bsse.may_commit();
    place bigint;
    is_done boolean;
BEGIN
    PERFORM bsse.require_table(source), bsse.require_login(direct => false);
    IF commits THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    IF NOT bsse.outlast_writers(source) THEN
        RAISE WARNING 'a transaction that has written to % is still open', source
            USING HINT = 'If it began before the rotation, call bsse_reencrypt() again once it has ended.';
    END IF;
    -- An UPDATE can carry a row from ahead of a pass to behind it, so passes go on until one finds nothing.
    FOR pass IN 1..20 LOOP
        place := 0;
        is_done := true;
        LOOP
            BEGIN
                place := bsse.reencrypt_rows(source, place);
            EXCEPTION WHEN serialization_failure THEN
                -- The row that it waited for has moved to another partition. The step is taken again.
            END;
            EXIT WHEN place IS NULL;
            is_done := false;
            IF commits THEN
                COMMIT AND CHAIN;
            END IF;
        END LOOP;
        EXIT WHEN is_done;
    END LOOP;
    IF NOT is_done THEN
        RAISE WARNING 'values under an old epoch keep arriving in %', source
            USING HINT = 'A column default or another table may hold them. Renew that, then call bsse_reencrypt() again.';
    END IF;
    IF commits THEN
        COMMIT AND CHAIN;
    END IF;
    IF NOT bsse.reencrypt_index(source) THEN
        RAISE WARNING 'the search index of table % is stale or not built, and stays as it is', source
            USING HINT = pg_catalog.format('Run SELECT bsse_reindex(%L).', source);
    END IF;
END $$;
