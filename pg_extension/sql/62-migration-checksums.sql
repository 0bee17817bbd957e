-- What shows at a switch, with no scan, that a copy has its table's rows.
--
-- The table's owner can write to the copy, and to all else in the migration's schema. So each of the two
-- has a checksum of the columns that keep their types: the sum of its rows' hashes, under a secret salt.
-- It is taken once, with no lock that holds up a write, and from then on a trigger reports each change.
--
-- No salt or total may be a variable or an argument of these functions: a caller can have their plans
-- sent to it. A crash empties both tables, and a resumed migration takes its checksums again.

CREATE UNLOGGED TABLE bsse.checksums (
    relation oid PRIMARY KEY,
    -- Its bsse.checksum_basis when this was taken.
    basis text NOT NULL,
    salt bytea NOT NULL,
    total numeric NOT NULL
);

-- The rows that came (1) or went (-1), and are not yet in the total.
CREATE UNLOGGED TABLE bsse.tallies (relation oid NOT NULL, digest bytea NOT NULL, sign integer NOT NULL);
CREATE INDEX ON bsse.tallies (relation);

-- Against pg_read_all_data.
ALTER TABLE bsse.checksums ENABLE ROW LEVEL SECURITY;
ALTER TABLE bsse.tallies ENABLE ROW LEVEL SECURITY;

-- Its argument lists the columns' numbers.
CREATE FUNCTION bsse.tally_row() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'tally_row_wrapper';

-- These two check that the caller owns the tables.
CREATE FUNCTION bsse.take_checksums(leaf regclass, copy regclass) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'take_checksums_wrapper';

CREATE FUNCTION bsse.update_checksum(relation regclass) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'update_checksum_wrapper';

-- The switch must change the type of each of the others, and PostgreSQL then sees to what depends on it.
CREATE FUNCTION bsse.kept_columns(leaf regclass, copy regclass) RETURNS text LANGUAGE sql STABLE
RETURN array_to_string(ARRAY(
    SELECT attnum FROM pg_attribute a JOIN pg_attribute b USING (attnum, atttypid)
    WHERE (a.attrelid, b.attrelid) = (leaf, copy) AND attnum > 0 AND NOT a.attisdropped AND a.attgenerated <> 'v'
    ORDER BY attnum), ' ');

-- The trigger is dropped with table `anchor`.
CREATE FUNCTION bsse.add_tally(relation regclass, columns text, anchor regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE (tgrelid, tgname) = (relation, 'bsse_tally')) THEN
        EXECUTE format($sql$
            CREATE CONSTRAINT TRIGGER bsse_tally AFTER INSERT OR UPDATE OR DELETE ON %1$s FROM %3$s
                FOR EACH ROW EXECUTE FUNCTION bsse.tally_row(%2$L);
            ALTER TABLE %1$s ENABLE ALWAYS TRIGGER bsse_tally
        $sql$, relation, columns, anchor);
    END IF;
END $$;

-- Deletes what migrations that have ended left here. That may be much, so it is done with no table locked.
CREATE FUNCTION bsse.forget_checksums() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT relation FROM bsse.checksums UNION SELECT relation FROM bsse.tallies EXCEPT SELECT relation FROM bsse.tally_triggers) THEN
        DELETE FROM bsse.checksums WHERE relation IN (
            SELECT relation FROM bsse.checksums WHERE relation NOT IN (SELECT relation FROM bsse.tally_triggers) FOR UPDATE SKIP LOCKED);
        DELETE FROM bsse.tallies WHERE ctid IN (
            SELECT ctid FROM bsse.tallies WHERE relation NOT IN (SELECT relation FROM bsse.tally_triggers) FOR UPDATE SKIP LOCKED);
    END IF;
END $$;

-- The C functions call the rest of this file as the owner of schema bsse, with search_path pinned.

-- The triggers that miss no change. The type's bits are row, insert, delete and update.
CREATE VIEW bsse.tally_triggers AS
SELECT tgrelid AS relation, xmin AS version, encode(rtrim(tgargs, E'\\x00'), 'escape') AS columns
FROM pg_trigger
WHERE (tgname, tgfoid, tgtype, tgenabled) = ('bsse_tally', 'bsse.tally_row'::regproc, 29, 'A')
  AND tgnargs = 1 AND tgqual IS NULL AND tgattr = '' AND NOT tgdeferrable;

-- It stays the same only for as long as the trigger sees all that happens to the rows.
CREATE FUNCTION bsse.checksum_basis(target oid) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT concat((relfilenode, version, columns),
                      ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = target AND attnum > 0 ORDER BY attnum))
        FROM pg_class c JOIN bsse.tally_triggers ON relation = c.oid WHERE c.oid = target AND relkind = 'r');

-- Returns the columns to sum, and forgets the changes that this snapshot has in the rows.
CREATE FUNCTION bsse.begin_checksums(leaf oid, copy oid) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    kept constant text := bsse.kept_columns(leaf, copy);
BEGIN
    IF (SELECT count(bsse.checksum_basis(relation)) FROM bsse.tally_triggers WHERE relation IN (leaf, copy) AND columns = kept) <> 2 THEN
        RAISE 'the changes to % and its copy are not being followed', leaf::regclass
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run bsse migrate --abandon, and start again.';
    END IF;
    DELETE FROM bsse.tallies WHERE relation IN (leaf, copy);
    RETURN kept;
END $$;

-- column/checksum.rs hashes a digest in the same way.
CREATE FUNCTION bsse.add_up_tallies(target oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM bsse.checksums WHERE relation = target FOR UPDATE;
    IF FOUND THEN
        WITH taken AS (DELETE FROM bsse.tallies WHERE relation = target RETURNING digest, sign)
        UPDATE bsse.checksums SET total = total + (
            SELECT sum(sign * ('x' || left(encode(sha256(salt || digest), 'hex'), 16))::bit(64)::bigint::numeric) FROM taken)
        WHERE relation = target AND EXISTS (TABLE taken);
    END IF;
END $$;

-- Uses both checksums up. Writers are locked out.
CREATE FUNCTION bsse.require_same_rows(leaf oid, copy oid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    are_same boolean;
BEGIN
    PERFORM bsse.add_up_tallies(leaf), bsse.add_up_tallies(copy);
    WITH taken AS (DELETE FROM bsse.checksums WHERE relation IN (leaf, copy) RETURNING *)
    SELECT count(*) = 2 AND count(DISTINCT (salt, total)) = 1 INTO are_same
    FROM taken WHERE basis = bsse.checksum_basis(relation);
    IF NOT are_same THEN
        RAISE 'the copy of % is not known to have the same rows', leaf::regclass
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run bsse migrate --abandon, and start again.';
    END IF;
END $$;
