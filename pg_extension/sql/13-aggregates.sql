-- min, max, sum and avg. Their results are encrypted, and of the types that the plain ones have.

CREATE FUNCTION bsse.aggregate_combine(internal, internal) RETURNS internal
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'aggregate_combine_wrapper';
CREATE FUNCTION bsse.aggregate_serialize(internal) RETURNS bytea
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'aggregate_serialize_wrapper';
CREATE FUNCTION bsse.aggregate_deserialize(bytea, internal) RETURNS internal
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'aggregate_deserialize_wrapper';

DO $$
DECLARE
    a record;
    c constant text := 'LANGUAGE c STABLE PARALLEL SAFE AS ''MODULE_PATHNAME''';
BEGIN
    FOR a IN
        SELECT name, name AS step, kind, kind AS result
        FROM unnest('{min, max}'::text[]) name,
             unnest(bsse.kinds()) kind
        UNION ALL VALUES
            ('sum', 'sum', 'int4', 'int8'), ('avg', 'sum', 'int4', 'numeric'),
            ('sum', 'sum', 'int8', 'numeric'), ('avg', 'sum', 'int8', 'numeric'),
            ('sum', 'sum', 'numeric', 'numeric'), ('avg', 'sum', 'numeric', 'numeric'),
            ('sum', 'sum', 'float8', 'float8'), ('avg', 'sum', 'float8', 'float8')
    LOOP
        EXECUTE format($sql$
            CREATE OR REPLACE FUNCTION bsse.%2$s_step(internal, bsse_%3$s) RETURNS internal
            %5$s, '%2$s_step_wrapper';
            CREATE FUNCTION bsse.%1$s_%3$s_final(internal) RETURNS bsse_%4$s
            %5$s, '%1$s_final_wrapper' COST 50;
            CREATE AGGREGATE %1$s(bsse_%3$s) (
                SFUNC = bsse.%2$s_step, STYPE = internal, SSPACE = 4096,
                FINALFUNC = bsse.%1$s_%3$s_final, COMBINEFUNC = bsse.aggregate_combine,
                SERIALFUNC = bsse.aggregate_serialize, DESERIALFUNC = bsse.aggregate_deserialize,
                PARALLEL = SAFE);
        $sql$, a.name, a.step, a.kind, a.result, c);
    END LOOP;
END $$;
