-- What a blind index is made of.
--
-- A trigger re-seals each value under its column's key, with a keyed tag in its header. A GIN index
-- on the bare column files rows under their tags, and answers = with candidates that = itself then
-- checks. A unique column also has a B-tree of whole tags, and a check that each value has one.
--
-- The column's id is an option of the operator class. A column with a policy but no blind index
-- has an empty index (WHERE false) to hold its id.

CREATE FUNCTION bsse.tag_options(internal) RETURNS void
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'tag_options_wrapper';

DO $$
DECLARE
    kind text;
    c constant text := 'STRICT PARALLEL SAFE LANGUAGE c AS ''MODULE_PATHNAME''';
BEGIN
    FOREACH kind IN ARRAY bsse.kinds() LOOP
        EXECUTE format($sql$
            CREATE FUNCTION bsse.tag_extract_value(bsse_%1$s, internal, internal)
                RETURNS internal IMMUTABLE %2$s, 'tag_extract_value_wrapper';
            CREATE FUNCTION bsse.tag_extract_query(bsse_%1$s, internal, int2, internal, internal, internal, internal)
                RETURNS internal STABLE %2$s, 'tag_extract_query_wrapper';
            CREATE FUNCTION bsse.tag_consistent(internal, int2, bsse_%1$s, int4, internal, internal, internal)
                RETURNS "char" IMMUTABLE %2$s, 'tag_consistent_wrapper';
            CREATE OPERATOR CLASS bsse.%1$s_tags FOR TYPE bsse_%1$s USING gin AS
                OPERATOR 1 =,
                FUNCTION 1 btint8cmp(int8, int8),
                FUNCTION 2 bsse.tag_extract_value(bsse_%1$s, internal, internal),
                FUNCTION 3 bsse.tag_extract_query(bsse_%1$s, internal, int2, internal, internal, internal, internal),
                FUNCTION 6 bsse.tag_consistent(internal, int2, bsse_%1$s, int4, internal, internal, internal),
                FUNCTION 7 bsse.tag_options(internal),
                STORAGE int8;

            -- The order of tags means nothing, so the class has no operator that could sort by it.
            -- Nor has it =, from which the planner would infer what holds only within a keyring.
            CREATE FUNCTION bsse.tag_compare(bsse_%1$s, bsse_%1$s) RETURNS int4 IMMUTABLE %2$s, 'tag_compare_wrapper';
            CREATE FUNCTION bsse.tag_equal(bsse_%1$s, bsse_%1$s) RETURNS bool IMMUTABLE %2$s, 'tag_equal_wrapper';
            CREATE OPERATOR bsse.#=# (LEFTARG = bsse_%1$s, RIGHTARG = bsse_%1$s, FUNCTION = bsse.tag_equal);
            CREATE OPERATOR CLASS bsse.%1$s_tags FOR TYPE bsse_%1$s USING btree AS
                OPERATOR 3 bsse.#=#,
                FUNCTION 1 bsse.tag_compare(bsse_%1$s, bsse_%1$s),
                FUNCTION 5 bsse.tag_options(internal);

            CREATE FUNCTION bsse.require_tag(bsse_%1$s, relation oid, id text) RETURNS bool
                STABLE %2$s, 'require_tag_wrapper';
            CREATE FUNCTION bsse.reseal(bsse_%1$s, id text) RETURNS bsse_%1$s %2$s, 'reseal_value_wrapper';
        $sql$, kind, c);
    END LOOP;
END $$;

-- The index also serves = with a plain value, where only one value of the column's type can equal
-- it. The strategy number is 2 plus the code of the plain type's Kind.
DO $$
DECLARE
    c record;
    codes constant text[] := bsse.kinds() || 'int2'::text;
BEGIN
    FOR c IN
        SELECT kind, replace(kind, 'citext', 'text') AS plain FROM unnest(bsse.kinds()) kind
        UNION SELECT * FROM unnest('{int4, int8, numeric, float8}'::text[]) kind,
                            unnest('{int2, int4, int8, numeric}'::text[]) plain
        UNION VALUES ('int4', 'float8')
    LOOP
        EXECUTE format('ALTER OPERATOR FAMILY bsse.%1$s_tags USING gin ADD OPERATOR %3$s = (bsse_%1$s, %2$s)',
                       c.kind, c.plain, array_position(codes, c.plain) + 1);
    END LOOP;
END $$;

CREATE FUNCTION bsse.seal_row() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'seal_row_wrapper';

CREATE FUNCTION bsse.session_keyring() RETURNS uuid
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'session_keyring_wrapper';

-- An id is 32 hexadecimal digits: a random stem, and two for the width of the tags (ff if unique).
CREATE VIEW bsse.column_indexes AS
SELECT indexrelid::regclass AS index, indrelid::regclass AS source, a.attname::text AS column_name,
       options ->> 'bsse_column' AS id, options ->> 'plain' AS plain,
       indisunique AS is_unique, indpred IS NULL AS is_blind
FROM pg_index
JOIN pg_opclass c ON c.oid = indclass[0] AND opcnamespace = 'bsse'::regnamespace
JOIN pg_attribute a ON (a.attrelid, a.attnum) = (indrelid, indkey[0])
JOIN pg_attribute i ON (i.attrelid, i.attnum) = (indexrelid, 1),
LATERAL (SELECT jsonb_object_agg(option_name, option_value) FROM pg_options_to_table(i.attoptions)) o (options)
WHERE options ? 'bsse_column';

CREATE VIEW bsse.column_triggers AS
SELECT tgrelid::regclass AS source, tgname AS name, tgenabled AS enabled
FROM pg_trigger WHERE tgfoid = 'bsse.seal_row'::regproc;

-- Each keyring's part of a protected column.
CREATE TABLE bsse.column_parts (
    source regclass,
    stem text,
    keyring uuid,
    -- A copy, for people to read. The worker goes by the keyring's record.
    reveal text NOT NULL DEFAULT 'nothing',
    -- It has stored values that lack their tags.
    unbuilt boolean NOT NULL,
    PRIMARY KEY (source, stem, keyring)
);
SELECT pg_extension_config_dump('bsse.column_parts', 'WHERE ARRAY[source] <@ (SELECT bsse.dumped_tables())');

-- Partitions are listed too. `reveal` is that of the session's keyring.
CREATE VIEW bsse.protected_columns AS
SELECT source, column_name, id, CASE width WHEN 255 THEN 256 ELSE width END AS bits,
       width = 255 AS is_unique, bytes, coalesce(reveal, 'nothing') AS reveal, has_policy, is_own,
       NOT unbuilt AND source IN (SELECT source FROM bsse.column_triggers WHERE enabled <> 'D') AS is_whole
FROM (SELECT source, column_name, id, ('x' || right(id, 2))::bit(8)::integer AS width,
             sum((SELECT sum(pg_relation_size(part)) FROM (
                      SELECT index UNION SELECT relid FROM pg_partition_tree(index)) tree (part)))::bigint AS bytes
      FROM bsse.column_indexes GROUP BY source, column_name, id) c,
LATERAL (SELECT min(reveal) FILTER (WHERE keyring = bsse.session_keyring()) AS reveal,
                coalesce(bool_or(reveal <> 'nothing'), false) AS has_policy,
                coalesce(bool_or(unbuilt), false) AS unbuilt, count(*) > 0 AS is_own
         FROM bsse.column_parts p
         WHERE p.source = coalesce(pg_partition_root(c.source), c.source) AND stem = left(id, 30)) parts;

-- The C functions call the rest of this file as the owner of schema bsse, with search_path pinned.

-- A keyring files a column under its id, which anyone can read in the catalog and give to an index of
-- their own. That must be no way to change another owner's column.
CREATE FUNCTION bsse.require_own_id(target regclass, id text) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF EXISTS (SELECT FROM bsse.column_parts JOIN pg_class theirs ON theirs.oid = source, pg_class ours
               WHERE stem = left(id, 30) AND ours.oid = target AND ours.relowner <> theirs.relowner) THEN
        RAISE 'that column id belongs to a table of another owner' USING ERRCODE = 'insufficient_privilege';
    END IF;
END $$;

CREATE FUNCTION bsse.note_column_parts(target regclass, id text, own uuid, allowed text, lacking uuid[])
RETURNS void LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM bsse.column_parts WHERE source = target AND stem <> left(id, 30)
        AND stem NOT IN (SELECT left(i.id, 30) FROM bsse.column_indexes i WHERE i.source = target);
    UPDATE bsse.column_parts SET unbuilt = false WHERE (source, stem) = (target, left(id, 30))
        AND unbuilt AND keyring <> ALL (lacking);
    INSERT INTO bsse.column_parts AS p (source, stem, keyring, unbuilt)
    SELECT target, left(id, 30), keyring, keyring = ANY (lacking)
    FROM (SELECT DISTINCT unnest(lacking || own)) keyrings (keyring)
    ON CONFLICT (source, stem, keyring) DO UPDATE SET unbuilt = true WHERE excluded.unbuilt AND NOT p.unbuilt;
    UPDATE bsse.column_parts SET reveal = allowed
    WHERE (source, stem, keyring) = (target, left(id, 30), own) AND allowed IS NOT NULL;
END;

-- A keyring that has yet to tag its stored values keeps them, but can add none: they might be
-- duplicates.
CREATE FUNCTION bsse.admit_to_unique(relation regclass, column_id text, owner uuid, tagged boolean)
RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    name text;
BEGIN
    IF tagged <> EXISTS (SELECT FROM bsse.column_parts
                         WHERE (source, stem, keyring) = (relation, left(column_id, 30), owner) AND unbuilt) THEN
        RETURN;
    END IF;
    SELECT column_name INTO name FROM bsse.column_indexes WHERE source = relation AND id = column_id AND is_unique;
    IF FOUND AND tagged THEN
        RAISE 'this keyring has not built its part of the unique blind index on column "%"', name
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = format('Run SELECT bsse_create_blind_index(%L, %L, is_unique => true).', relation, name);
    ELSIF FOUND THEN
        RAISE 'a value for the unique column "%" lacks its blind tag', name
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Write it while logged in to its keyring, with the trigger "~bsse_seal" enabled and firing last.';
    END IF;
END $$;
