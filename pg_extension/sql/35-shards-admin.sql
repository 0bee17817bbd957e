-- Shards: what administrators call.

-- The number of the server's foreign table, which all indexes share.
--
-- bsse connects as its owner, a superuser, whom postgres_fdw lets in anywhere with no password.
-- So no lesser role may be able to say where to.
CREATE FUNCTION bsse.shard_on(server text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    s record;
    number integer;
BEGIN
    SELECT f.oid, rolsuper INTO s
    FROM pg_foreign_server f JOIN pg_foreign_data_wrapper w ON w.oid = srvfdw JOIN pg_roles r ON r.oid = srvowner
    WHERE srvname = server AND fdwname = 'postgres_fdw';
    IF NOT FOUND THEN
        RAISE 'there is no postgres_fdw server "%"', server USING ERRCODE = 'undefined_object',
            HINT = 'Make it with CREATE SERVER.';
    ELSIF NOT s.rolsuper THEN
        RAISE 'server "%" must belong to a superuser', server USING ERRCODE = 'insufficient_privilege',
            HINT = 'Change that with ALTER SERVER ... OWNER TO.';
    END IF;
    SELECT substr(relname, 7) INTO number FROM pg_foreign_table JOIN pg_class c ON c.oid = ftrelid
    WHERE ftserver = s.oid AND relnamespace = 'bsse'::regnamespace AND relname ~ '^shard_[0-9]+$';
    IF NOT FOUND THEN
        -- A dump of the schema alone has the tables of earlier numbers, but not the sequence's value.
        LOOP
            number := nextval('bsse.shard_numbers');
            EXIT WHEN to_regclass('bsse.shard_' || number) IS NULL;
        END LOOP;
        -- The worker asks for at most 4096 blocks at once, so one FETCH brings all.
        EXECUTE format($sql$
            CREATE FOREIGN TABLE bsse.shard_%s (layout uuid, segment uuid, label bytea, value bytea) SERVER %I
            OPTIONS (schema_name 'public', table_name 'bsse_blocks', fetch_size '4097', batch_size '512',
                     async_capable 'true', use_remote_estimate 'false')
        $sql$, number, server);
    END IF;
    RETURN number;
END $$;

-- Keeps merges and rebuilds out, and lets searches and writes go on.
CREATE FUNCTION bsse.lock_for_sharding(target regclass) RETURNS bsse.search_indexes LANGUAGE plpgsql AS $$
DECLARE
    i bsse.search_indexes;
BEGIN
    PERFORM bsse.require_table(target);
    IF pg_is_in_recovery() THEN
        RAISE 'shards cannot be changed on a standby' USING ERRCODE = 'read_only_sql_transaction',
            HINT = 'Send this to the primary.';
    ELSIF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'shards can be changed only in a READ COMMITTED transaction' USING ERRCODE = 'feature_not_supported',
            HINT = 'Start the transaction with BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
    EXECUTE format('LOCK ONLY %s IN ACCESS SHARE MODE', target);
    SELECT * INTO i FROM bsse.search_indexes WHERE source = target;
    IF NOT FOUND THEN
        RAISE 'table % has no search index', target USING ERRCODE = 'undefined_object',
            HINT = 'Create one with bsse_create_search_index().';
    END IF;
    PERFORM bsse.lock_shards();
    EXECUTE format('LOCK bsse.search_%s_parts IN EXCLUSIVE MODE', i.number);
    RETURN i;
END $$;

-- Copies the index's blocks back, and retires those on its shards.
CREATE FUNCTION bsse.gather_from_shards(i bsse.search_indexes) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    storage constant text := format('bsse.search_%s_blocks', i.number);
    s bsse.shard_segments;
    shard integer;
    total bigint;
BEGIN
    PERFORM bsse.retire_segments(i);
    DELETE FROM bsse.shard_layouts WHERE index_id = i.id;
    FOR s IN
        UPDATE bsse.shard_segments SET retired_at = clock_timestamp() WHERE index_id = i.id AND retired_at IS NULL
        RETURNING *
    LOOP
        -- A merge from an older snapshot would leave the copies behind. This makes that 40001.
        EXECUTE format('UPDATE %s SET segment = $2 WHERE keyring = $1 AND segment = $2', storage) USING s.keyring, s.segment;
        FOREACH shard IN ARRAY s.shards LOOP
            EXECUTE format($sql$
                INSERT INTO %s SELECT $1, segment, label, value FROM bsse.shard_%s
                WHERE layout = %L AND segment = %L ON CONFLICT DO NOTHING
            $sql$, storage, shard, s.layout, s.segment) USING s.keyring;
        END LOOP;
        EXECUTE format('SELECT count(*) FROM %s WHERE keyring = $1 AND segment = $2', storage)
            INTO total USING s.keyring, s.segment;
        IF total <> s.blocks THEN
            RAISE 'the shards of table % do not hold the blocks that were put there', i.source USING ERRCODE = 'data_corrupted',
                HINT = 'Rebuild the index from its table with bsse_reindex().';
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION bsse_shard(source regclass, servers text[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    i constant bsse.search_indexes := bsse.lock_for_sharding(source);
    here constant text := bsse.shard_home();
    numbers integer[];
    due record;
BEGIN
    IF coalesce(cardinality(servers), 0) = 0 OR cardinality(servers) <> (SELECT count(DISTINCT name) FROM unnest(servers) name) THEN
        RAISE 'servers must name at least one server, and each once' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    numbers := ARRAY(SELECT bsse.shard_on(name) FROM unnest(servers) name ORDER BY 1);
    IF EXISTS (SELECT FROM bsse.shard_layouts WHERE index_id = i.id AND (shards, home) <> (numbers, here)) THEN
        PERFORM bsse.gather_from_shards(i);
    END IF;
    -- No copy of the database comes to the same id. A repeated call does, and so finds what a crash left.
    INSERT INTO bsse.shard_layouts
    SELECT i.id, left(encode(sha256(convert_to(concat(i.id, here, array_agg(oid ORDER BY oid)), 'UTF8')), 'hex'), 32)::uuid,
           numbers, here
    FROM pg_foreign_server WHERE srvname = ANY (servers)
    ON CONFLICT (index_id) DO NOTHING;
    -- This also shows that each shard can be reached, and has its table.
    PERFORM bsse.retire_orphans(i.id);
    FOR due IN EXECUTE format('SELECT keyring, segment FROM bsse.search_%s_blocks GROUP BY 1, 2 HAVING count(*) > 1', i.number) LOOP
        PERFORM bsse.move_to_shards(i, due.keyring, due.segment, NULL);
    END LOOP;
END $$;

CREATE FUNCTION bsse_unshard(source regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM bsse.gather_from_shards(bsse.lock_for_sharding(source)), bsse.tend_shards();
END $$;

-- The caller's word that the index's former home is gone for good.
CREATE FUNCTION bsse_adopt_shards(source regclass) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    i constant bsse.search_indexes := bsse.lock_for_sharding(source);
    former constant text := (SELECT home FROM bsse.shard_layouts WHERE index_id = i.id);
BEGIN
    IF former IS NULL THEN
        RAISE 'the search index of table % is not on shards', source USING ERRCODE = 'undefined_object',
            HINT = 'The view bsse_shards lists those that are.';
    END IF;
    UPDATE bsse.shard_layouts SET home = bsse.shard_home(), checked_at = '-infinity' WHERE index_id = i.id;
    -- That includes what dropped indexes have left.
    UPDATE bsse.shard_segments SET home = bsse.shard_home()
    WHERE home = former AND (index_id = i.id OR index_id NOT IN (SELECT id FROM bsse.search_indexes));
    PERFORM bsse.tend_shards();
END $$;

CREATE FUNCTION bsse.tend_shards() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'request_tending_wrapper';

CREATE FUNCTION bsse_tend_shards() RETURNS void
LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'request_tending_wrapper';

CREATE VIEW bsse_shards AS
SELECT source,
       ARRAY(SELECT srvname::text FROM unnest(l.shards) shard
             LEFT JOIN pg_foreign_table ON ftrelid = to_regclass('bsse.shard_' || shard)
             LEFT JOIN pg_foreign_server f ON f.oid = ftserver ORDER BY 1) AS servers,
       l.id AS layout, l.home IS NOT DISTINCT FROM bsse.shard_home() AS is_home, segments, retired
FROM bsse.search_indexes i JOIN bsse.shard_layouts l ON index_id = i.id,
LATERAL (SELECT count(*) FILTER (WHERE retired_at IS NULL) AS segments, count(retired_at) AS retired
         FROM bsse.shard_segments s WHERE (s.index_id, s.home) = (i.id, l.home)) counts;
