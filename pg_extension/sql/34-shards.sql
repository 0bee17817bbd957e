-- Shards: a search index's blocks, spread by hash over postgres_fdw servers.
--
-- Every segment is written locally, and moves out afterwards. One of its blocks always stays. So a
-- read looks here first, and a merge, rebuild, TRUNCATE or drop needs to know nothing of shards:
-- a segment is dead once its last local block is gone.
--
-- postgres_fdw commits on the shards just before the local commit. A move therefore never loses a
-- block, and at worst leaves copies that nothing names. Blocks are deleted only in a later
-- transaction than the one that retired them.
--
-- Any copy of the database may read the shards, but only a layout's home writes to them or deletes
-- there: each copy would take the others' new segments for garbage.

-- Names the foreign tables: bsse.shard_N.
CREATE SEQUENCE bsse.shard_numbers AS integer;
-- Numbers moves in the order of their commits.
CREATE SEQUENCE bsse.shard_moves;

CREATE TABLE bsse.shard_layouts (
    index_id uuid PRIMARY KEY,
    -- What the shards file its blocks under.
    id uuid NOT NULL UNIQUE,
    shards integer[] NOT NULL,
    home text NOT NULL,
    -- When they were last searched for segments that nothing names.
    checked_at timestamptz NOT NULL DEFAULT '-infinity'
);

-- The segments that have blocks on shards. A row outlives its layout, until they are deleted.
CREATE TABLE bsse.shard_segments (
    layout uuid,
    segment uuid,
    index_id uuid NOT NULL,
    shards integer[] NOT NULL,
    home text NOT NULL,
    -- These three are NULL for a segment that a crash left behind.
    keyring uuid,
    blocks bigint,
    move bigint,
    retired_at timestamptz,
    PRIMARY KEY (layout, segment)
);
CREATE INDEX ON bsse.shard_segments (move);
CREATE INDEX ON bsse.shard_segments (index_id, retired_at);

SELECT pg_extension_config_dump('bsse.shard_numbers', '');
SELECT pg_extension_config_dump('bsse.shard_moves', '');
SELECT pg_extension_config_dump('bsse.shard_layouts', '');
SELECT pg_extension_config_dump('bsse.shard_segments', '');

-- Tells this database from its copies. A restored dump has another cluster or OID, a promoted standby
-- or recovered backup has another timeline, and a standby has no home.
CREATE FUNCTION bsse.shard_home() RETURNS text LANGUAGE sql STABLE
RETURN (SELECT concat_ws('/', system_identifier, oid, left(pg_walfile_name(pg_current_wal_lsn()), 8))
        FROM pg_control_system(), pg_database WHERE datname = current_database() AND NOT pg_is_in_recovery());

-- Where among n shards a block belongs, from 1. Labels are pseudorandom already.
CREATE FUNCTION bsse.shard_place(label bytea, n integer) RETURNS integer LANGUAGE sql IMMUTABLE
RETURN (get_byte(label, 14) * 256 + get_byte(label, 15)) % n + 1;

-- Asks each shard once, and all at the same time.
--
-- postgres_fdw keeps one snapshot of a shard for a whole transaction. That shows all moves up to
-- known_move, but a later statement may rely on a newer one.
CREATE FUNCTION bsse.read_shards(index_number integer, labels bytea[], known_move bigint)
RETURNS TABLE (label bytea, value bytea) LANGUAGE plpgsql STABLE AS $$
DECLARE
    spread bsse.shard_layouts;
    found_blocks bigint;
BEGIN
    SELECT l.* INTO spread FROM bsse.shard_layouts l JOIN bsse.search_indexes i ON i.id = index_id WHERE number = index_number;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    RETURN QUERY EXECUTE (
        SELECT string_agg(format('SELECT label, value FROM bsse.shard_%s WHERE layout = %L AND label = ANY (%L::bytea[])',
                                 shard, spread.id, share), ' UNION ALL ')
        FROM (SELECT spread.shards[bsse.shard_place(wanted, cardinality(spread.shards))], array_agg(wanted)
              FROM unnest(labels) wanted GROUP BY 1) shares (shard, share));
    GET DIAGNOSTICS found_blocks = ROW_COUNT;
    IF found_blocks < cardinality(labels)
        AND EXISTS (SELECT FROM bsse.shard_segments WHERE move > known_move AND index_id = spread.index_id) THEN
        RAISE 'the transaction''s snapshot of a shard is older than the search index'
            USING ERRCODE = 'serialization_failure', HINT = 'Retry the transaction.';
    END IF;
END $$;

-- Whoever writes to shards holds this lock. Searches, writes and merges never wait for it.
CREATE FUNCTION bsse.lock_shards() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    LOCK bsse.shard_layouts IN SHARE UPDATE EXCLUSIVE MODE;
END $$;

-- Moves that many blocks of a segment out, or all for NULL. It locks no row while it waits for a shard.
CREATE FUNCTION bsse.move_to_shards(i bsse.search_indexes, owner uuid, moved uuid, most integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    spread constant bsse.shard_layouts := (SELECT l FROM bsse.shard_layouts l WHERE index_id = i.id);
    storage constant text := format('bsse.search_%s_blocks', i.number);
    labels bytea[];
    total bigint := (SELECT blocks FROM bsse.shard_segments WHERE (layout, segment) = (spread.id, moved) AND retired_at IS NULL);
BEGIN
    IF total IS NULL THEN
        EXECUTE format('SELECT count(*) FROM %s WHERE keyring = $1 AND segment = $2', storage) INTO total USING owner, moved;
    END IF;
    EXECUTE format('SELECT ARRAY(SELECT label FROM %s WHERE keyring = $1 AND segment = $2 OFFSET 1 LIMIT $3)', storage)
        INTO labels USING owner, moved, most;
    FOR place IN 1..cardinality(spread.shards) LOOP
        EXECUTE format($sql$
            INSERT INTO bsse.shard_%s SELECT $1, segment, label, value FROM %s
            WHERE label = ANY ($2) AND bsse.shard_place(label, $3) = $4 ON CONFLICT DO NOTHING
        $sql$, spread.shards[place], storage) USING spread.id, labels, cardinality(spread.shards), place;
    END LOOP;
    -- A merge that is deleting them goes in another order, and must not meet a deadlock.
    EXECUTE format('DELETE FROM %1$s WHERE label = ANY (ARRAY(SELECT label FROM %1$s WHERE label = ANY ($1) FOR UPDATE NOWAIT))', storage)
        USING labels;
    INSERT INTO bsse.shard_segments
    VALUES (spread.id, moved, i.id, spread.shards, spread.home, owner, total, nextval('bsse.shard_moves'))
    ON CONFLICT (layout, segment) DO UPDATE SET
        shards = excluded.shards, keyring = owner, blocks = total, move = excluded.move, retired_at = NULL;
END $$;

-- Starts the retention period of the index's segments that have died.
CREATE FUNCTION bsse.retire_segments(i bsse.search_indexes) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        UPDATE bsse.shard_segments s SET retired_at = clock_timestamp()
        WHERE index_id = $1 AND retired_at IS NULL
          AND NOT EXISTS (SELECT FROM bsse.search_%s_blocks b WHERE b.keyring = s.keyring AND b.segment = s.segment)
    $sql$, i.number) USING i.id;
END $$;

-- Retires what a crash between the two commits left, or a future that a recovery undid.
CREATE FUNCTION bsse.retire_orphans(target uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    spread constant bsse.shard_layouts := (SELECT l FROM bsse.shard_layouts l WHERE index_id = target);
    shard integer;
    stored uuid[];
BEGIN
    FOREACH shard IN ARRAY spread.shards LOOP
        EXECUTE format('SELECT ARRAY(SELECT segment FROM bsse.shard_%s WHERE layout = %L GROUP BY segment)', shard, spread.id)
            INTO stored;
        INSERT INTO bsse.shard_segments (layout, segment, index_id, shards, home, retired_at)
        SELECT spread.id, unnest(stored), target, spread.shards, spread.home, clock_timestamp()
        ON CONFLICT DO NOTHING;
    END LOOP;
    UPDATE bsse.shard_layouts SET checked_at = clock_timestamp() WHERE index_id = target;
END $$;

-- Deletes one segment that is past its retention, and that no snapshot known here can still need.
CREATE FUNCTION bsse.sweep_segment(target uuid) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    expired bsse.shard_segments;
    shard regclass;
BEGIN
    DELETE FROM bsse.shard_segments WHERE (layout, segment) = (
        SELECT layout, segment FROM bsse.shard_segments s
        WHERE index_id = target AND home = bsse.shard_home()
          AND retired_at < now() - current_setting('bsse.shard_retention')::interval
          AND age(s.xmin) > ALL (
              SELECT age(backend_xmin) FROM pg_stat_activity
              WHERE backend_xmin IS NOT NULL AND coalesce(datname = current_database(), true)
              UNION ALL SELECT age(r.xmin) FROM pg_replication_slots r WHERE r.xmin IS NOT NULL)
        LIMIT 1)
    RETURNING * INTO expired;
    FOR shard IN SELECT to_regclass('bsse.shard_' || number) FROM unnest(expired.shards) number LOOP
        -- Its server may have been dropped.
        CONTINUE WHEN shard IS NULL;
        EXECUTE format('DELETE FROM %s WHERE layout = %L AND segment = %L', shard, expired.layout, expired.segment);
    END LOOP;
    RETURN expired.segment IS NOT NULL;
END $$;

-- Brings the catalog up to date, and lists what the background process may have to do on shards.
CREATE FUNCTION bsse.shard_chores() RETURNS TABLE (chore text, target uuid)
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
    here constant text := bsse.shard_home();
    expiry constant timestamptz := now() - current_setting('bsse.shard_retention')::interval;
BEGIN
    PERFORM bsse.lock_shards();
    DELETE FROM bsse.shard_layouts WHERE index_id NOT IN (SELECT id FROM bsse.search_indexes);
    UPDATE bsse.shard_segments SET retired_at = clock_timestamp()
    WHERE retired_at IS NULL AND index_id NOT IN (SELECT index_id FROM bsse.shard_layouts);
    PERFORM bsse.retire_segments(i) FROM bsse.search_indexes i JOIN bsse.shard_layouts ON index_id = i.id;
    RETURN QUERY
        SELECT 'move', index_id FROM bsse.shard_layouts WHERE home = here
        UNION ALL SELECT 'check', index_id FROM bsse.shard_layouts WHERE home = here AND checked_at < expiry
        UNION ALL SELECT DISTINCT 'sweep', index_id FROM bsse.shard_segments WHERE home = here AND retired_at IS NOT NULL;
END $$;

-- Does one short step, and returns whether more may remain. It gives up a lock's queue before
-- PostgreSQL would look for a deadlock, and one index's trouble does not hold up the others.
CREATE FUNCTION bsse.do_shard_chore(chore text, target uuid) RETURNS boolean
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
    i bsse.search_indexes;
    due record;
BEGIN
    PERFORM bsse.lock_shards();
    IF chore = 'sweep' THEN
        RETURN bsse.sweep_segment(target);
    END IF;
    SELECT s.* INTO i FROM bsse.search_indexes s JOIN bsse.shard_layouts ON index_id = s.id
    WHERE s.id = target AND home = bsse.shard_home();
    IF NOT FOUND THEN
        RETURN false;
    ELSIF chore = 'check' THEN
        PERFORM bsse.retire_orphans(target);
        RETURN false;
    END IF;
    -- Smaller segments are soon rewritten, and each would be kept for the whole retention period.
    FOR due IN EXECUTE format(
        'SELECT keyring, segment FROM bsse.search_%s_blocks GROUP BY 1, 2 HAVING count(*) >= 64 LIMIT 1', i.number)
    LOOP
        PERFORM bsse.move_to_shards(i, due.keyring, due.segment, 4096);
        RETURN true;
    END LOOP;
    RETURN false;
EXCEPTION
    WHEN lock_not_available THEN
        RETURN false;
    WHEN OTHERS THEN
        RAISE WARNING 'bsse could not tend the shards of a search index: %', SQLERRM USING ERRCODE = SQLSTATE;
        RETURN false;
END $$;

