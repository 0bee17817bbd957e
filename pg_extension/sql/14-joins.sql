-- A hash or merge join needs both sides in one operator class. So where a plain operand of = comes
-- from a row, the planner is told to encrypt it first. Plaintext then reaches no temporary file either.
CREATE FUNCTION bsse.join_support(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'join_support_wrapper';

DO $$
DECLARE
    pair record;
BEGIN
    FOR pair IN
        SELECT name AS kind, name AS key, replace(name, 'citext', 'text') AS plain
        FROM unnest(bsse.kinds()) name
        UNION ALL VALUES ('int4', 'int8', 'int8'), ('int8', 'int4', 'int4')
    LOOP
        EXECUTE format($sql$
            CREATE OR REPLACE FUNCTION bsse.%2$s_join_key(%3$s) RETURNS bsse_%2$s
            LANGUAGE c STABLE STRICT LEAKPROOF PARALLEL SAFE COST 10
            AS 'MODULE_PATHNAME', 'join_key_wrapper';
            CREATE FUNCTION bsse.joinable_eq(bsse_%1$s, %3$s) RETURNS boolean
            STABLE STRICT PARALLEL SAFE RETURN $1 = bsse.%2$s_join_key($2);
            CREATE FUNCTION bsse.joinable_eq(%3$s, bsse_%1$s) RETURNS boolean
            STABLE STRICT PARALLEL SAFE RETURN bsse.%2$s_join_key($1) = $2;
            ALTER FUNCTION bsse.eq(bsse_%1$s, %3$s) SUPPORT bsse.join_support;
            ALTER FUNCTION bsse.eq(%3$s, bsse_%1$s) SUPPORT bsse.join_support;
        $sql$, pair.kind, pair.key, pair.plain);
    END LOOP;
END $$;
