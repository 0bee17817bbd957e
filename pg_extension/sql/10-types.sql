-- What follows bsse_ in the names of the encrypted types, in the order of their codes.
CREATE FUNCTION bsse.kinds() RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN '{text, citext, bytea, int4, int8, numeric, float8, bool, date, timestamptz, uuid, jsonb}'::text[];

-- Makes ANALYZE pass a column by: statistics would show its values, and autovacuum has no keys.
CREATE FUNCTION bsse.analyze_nothing(internal) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'value_analyze_wrapper';

-- The encrypted types, and bsse_query. They share their C functions, which learn the type from the
-- catalog. Those depend on the session, so they are STABLE. Ciphertext does not compress.
-- Any type assigns to one in the string category, as it does to text.
DO $$
DECLARE
    name text;
    plain regtype;
    c constant text := 'LANGUAGE c STABLE STRICT PARALLEL SAFE AS ''MODULE_PATHNAME''';
BEGIN
    FOREACH name IN ARRAY bsse.kinds() || 'query'::text LOOP
        plain := CASE WHEN name IN ('citext', 'query') THEN 'text' ELSE name END;
        EXECUTE format($sql$
            CREATE TYPE bsse_%1$s;
            CREATE FUNCTION bsse.%1$s_in(cstring) RETURNS bsse_%1$s %3$s, 'value_in_wrapper';
            CREATE FUNCTION bsse.%1$s_out(bsse_%1$s) RETURNS cstring %3$s, 'value_out_wrapper';
            CREATE FUNCTION bsse.%1$s_recv(internal) RETURNS bsse_%1$s %3$s, 'value_recv_wrapper';
            CREATE FUNCTION bsse.%1$s_send(bsse_%1$s) RETURNS bytea %3$s, 'value_send_wrapper';
            CREATE TYPE bsse_%1$s (
                INPUT = bsse.%1$s_in, OUTPUT = bsse.%1$s_out,
                RECEIVE = bsse.%1$s_recv, SEND = bsse.%1$s_send, STORAGE = external,
                ANALYZE = bsse.analyze_nothing, CATEGORY = %5$L);

            CREATE FUNCTION bsse.to_%1$s(%2$s) RETURNS bsse_%1$s %3$s, 'value_from_plain_wrapper';
            CREATE FUNCTION bsse.from_%1$s(bsse_%1$s) RETURNS %2$s %3$s, 'value_to_plain_wrapper';
            CREATE CAST (%2$s AS bsse_%1$s) WITH FUNCTION bsse.to_%1$s(%2$s) AS %4$s;
            CREATE CAST (bsse_%1$s AS %2$s) WITH FUNCTION bsse.from_%1$s(bsse_%1$s);
        $sql$, name, plain, c, CASE name WHEN 'query' THEN 'IMPLICIT' ELSE 'ASSIGNMENT' END,
            CASE WHEN name IN ('text', 'citext') THEN 'S' ELSE 'U' END);
    END LOOP;
END $$;

CREATE CAST (varchar AS bsse_query) WITH FUNCTION bsse.to_query(text) AS IMPLICIT;

