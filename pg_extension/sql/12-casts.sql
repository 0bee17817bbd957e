-- Casts other than those between an encrypted type and its own plain type. They follow the casts
-- that PostgreSQL has between plain types. Those that encrypt are for assignment, and those that
-- decrypt are explicit; none is implicit.
DO $$
DECLARE
    c record;
BEGIN
    FOR c IN
        WITH kind (name, encrypted, plain) AS (
            SELECT name, ('bsse_' || name)::regtype, replace(name, 'citext', 'text')::regtype
            FROM unnest(bsse.kinds()) name
        ), built_in (source, target, assigns) AS (
            SELECT castsource::regtype, casttarget::regtype, castcontext <> 'e' FROM pg_cast
            WHERE castsource <> casttarget AND greatest(castsource, casttarget) < 16384
        ), string (target) AS (
            SELECT unnest('{text, varchar, bpchar, name}'::regtype[])
        ), encrypting (source, target, body) AS (
            -- These two would quote a value that they refuse. Our input functions do not.
            SELECT source, encrypted, CASE
                WHEN (source::text, name) IN (('numeric', 'float8'), ('json', 'jsonb'))
                THEN format('%%s::text::%s', encrypted)
                ELSE format('bsse.to_%s(%%s::%s)', name, plain) END
            FROM kind JOIN built_in ON target = plain AND assigns
        ), wanted (source, target, body, context) AS (
            SELECT source, target, format(body, '$1'), 'AS ASSIGNMENT' FROM encrypting
            UNION ALL
            SELECT encrypted, target, format(body, format('bsse.from_%s($1)', name)), 'AS ASSIGNMENT'
            FROM encrypting JOIN kind ON plain = source
            UNION ALL
            -- Without a cast, PostgreSQL would assign any type to a string by printing it.
            SELECT encrypted, target,
                   format('bsse.from_%s($1)::%s', name, format_type(target, -1)), ''
            FROM kind, LATERAL (
                TABLE string UNION
                SELECT target FROM built_in WHERE source = plain AND target = ANY (
                    '{int2, int4, int8, numeric, float4, float8, bool, date, time, timestamp,
                      timestamptz, json}'::regtype[])) targets
            WHERE target <> plain
            UNION ALL
            SELECT typarray, target, NULL, '' FROM kind JOIN pg_type ON oid = encrypted, string
        )
        SELECT format_type(source, -1) AS source, format_type(target, -1) AS target,
               'as_' || typname AS function, body, context
        FROM wanted JOIN pg_type ON oid = target
    LOOP
        IF c.body IS NULL THEN
            EXECUTE format('CREATE CAST (%s AS %s) WITH INOUT', c.source, c.target);
        ELSE
            EXECUTE format($sql$
                CREATE FUNCTION bsse.%1$I(%2$s) RETURNS %3$s STABLE STRICT PARALLEL SAFE RETURN %4$s;
                CREATE CAST (%2$s AS %3$s) WITH FUNCTION bsse.%1$I(%2$s) %5$s;
            $sql$, c.function, c.source, c.target, c.body, c.context);
        END IF;
    END LOOP;
END $$;
