WITH RECURSIVE passing (schema) AS (
    -- Those of bsse migrate, which would stay pinned after it has dropped them.
    SELECT oid FROM pg_catalog.pg_namespace WHERE nspname ~ '^bsse_migration_[0-9]+$'
), wrapping (part, whole, how) AS (
    SELECT typbasetype, oid, 'domain' FROM pg_catalog.pg_type WHERE typtype = 'd'
    UNION ALL SELECT oid, typarray, 'array' FROM pg_catalog.pg_type WHERE typarray <> 0
    UNION ALL SELECT rngsubtype, whole, 'record' FROM pg_catalog.pg_range, pg_catalog.unnest(ARRAY[rngtypid, rngmultitypid]) whole
    UNION ALL SELECT atttypid, reltype, 'record'
    FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class c ON c.oid = attrelid
    WHERE c.oid >= 16384 AND attnum > 0 AND reltype <> 0 AND relnamespace NOT IN (TABLE passing)
), protected (type, description) AS (
    SELECT oid, typname::text COLLATE "C" FROM pg_catalog.pg_type
    WHERE typtype = 'b' AND typname IN (
        'bsse_text', 'bsse_citext', 'bsse_bytea', 'bsse_int4', 'bsse_int8', 'bsse_numeric', 'bsse_float8',
        'bsse_bool', 'bsse_date', 'bsse_timestamptz', 'bsse_uuid', 'bsse_jsonb', 'bsse_query')
    UNION
    SELECT whole, CASE WHEN how = 'domain' THEN description
                       WHEN how = 'record' THEN 'bsse_record'
                       WHEN description LIKE '%[]' THEN 'bsse_record[]'
                       ELSE description || '[]' END
    FROM protected JOIN wrapping ON part = type
), filter (type) AS (
    SELECT oid FROM pg_catalog.pg_type WHERE typtype = 'b' AND typname = 'bsse_bloom'
    UNION SELECT whole FROM filter JOIN wrapping ON part = type WHERE how <> 'record'
), relation AS (
    SELECT c.oid, relname::text AS name,
           CASE relpersistence WHEN 't' THEN 'pg_temp' ELSE nspname::text END AS schema
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f', 'S') AND nspname NOT IN ('pg_catalog', 'information_schema')
      AND NOT pg_catalog.pg_is_other_temp_schema(n.oid) AND n.oid NOT IN (TABLE passing)
), routine AS (
    SELECT p.oid, proname::text AS name, prorettype, proargnames, proargmodes, types
    FROM pg_catalog.pg_proc p JOIN pg_catalog.pg_namespace n ON n.oid = pronamespace,
         coalesce(proallargtypes, proargtypes::oid[]) types
    WHERE p.oid >= 16384 AND nspname <> 'bsse' AND proname !~ '^(bsse_.*|min|max|sum|avg)$' AND n.oid NOT IN (TABLE passing)
      AND (types || prorettype) && ARRAY(SELECT type FROM protected)
), fact (what, object, place, schema, name, member, type) AS (
    SELECT 'home', t.oid, 0, nspname::text, '', '', 0::oid
    FROM pg_catalog.pg_type t JOIN pg_catalog.pg_namespace n ON n.oid = typnamespace
    WHERE typname = 'bsse_text' AND typtype = 'b'
    UNION ALL SELECT 'relation', oid, 0, schema, name, '', 0 FROM relation
    UNION ALL SELECT CASE WHEN attislocal THEN 'column' ELSE 'inherited' END, oid, attnum, '', '', attname::text, atttypid
    FROM relation JOIN pg_catalog.pg_attribute ON attrelid = oid WHERE attnum > 0 AND NOT attisdropped
    UNION ALL SELECT 'parent', inhrelid, inhseqno, schema, name, '', 0
    FROM pg_catalog.pg_inherits JOIN relation ON oid = inhparent WHERE inhrelid IN (SELECT oid FROM relation)
    UNION ALL SELECT 'type', t.oid, 0, '', typname::text, '', t.oid
    FROM pg_catalog.pg_type t JOIN protected ON type = t.oid
    WHERE typtype <> 'b' AND typrelid NOT IN (SELECT oid FROM relation)
    UNION ALL SELECT 'filter', oid, 0, '', '', typname::text, oid FROM pg_catalog.pg_type WHERE typtype = 'd' AND oid IN (TABLE filter)
    UNION ALL SELECT 'function', oid, 0, '', name, '', prorettype FROM routine
    UNION ALL SELECT what, oid, place, '', '', coalesce(proargnames[place], ''), type
    FROM routine, pg_catalog.unnest(types) WITH ORDINALITY a (type, place),
         (VALUES ('parameter', 'ibv'), ('result', 'obt')) side (what, modes)
    WHERE pg_catalog.strpos(modes, coalesce(proargmodes[place]::text, 'i')) > 0
    UNION ALL SELECT 'result', r.oid, attnum, '', '', attname::text, atttypid
    FROM routine r JOIN pg_catalog.pg_type t ON t.oid = prorettype JOIN pg_catalog.pg_attribute ON attrelid = typrelid
    WHERE attnum > 0 AND NOT attisdropped
    UNION ALL SELECT 'names', 0, 0, '', pg_catalog.string_agg(DISTINCT proname::text, E'\n'), '', 0 FROM pg_catalog.pg_proc
)
SELECT what, schema, name, member, coalesce(description, CASE WHEN type IN (TABLE filter) THEN 'bsse_bloom' END, typname::text, '')
FROM fact LEFT JOIN protected USING (type) LEFT JOIN pg_catalog.pg_type t ON t.oid = type
ORDER BY what IN ('function', 'parameter', 'result'), what = 'type', object, place
