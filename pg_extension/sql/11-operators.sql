-- Comparisons. There is no implicit cast to or from an encrypted type, so each pair of types that
-- can be compared has operators of its own. A plain operand must be of a type that has the operator
-- with itself: one for varchar would capture `varchar = 'literal'`, which has no exact match.
--
-- The operators go in pg_catalog. IS DISTINCT FROM, NULLIF and JOIN USING cannot name a schema, so a
-- view or trigger that uses them would not otherwise restore: a dump's search_path is empty.

CREATE FUNCTION bsse.equality_selectivity(internal, oid, internal, int) RETURNS float8
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'equality_selectivity_wrapper';
CREATE FUNCTION bsse.range_selectivity(internal, oid, internal, int) RETURNS float8
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'range_selectivity_wrapper';
CREATE FUNCTION bsse.pattern_selectivity(internal, oid, internal, int) RETURNS float8
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'pattern_selectivity_wrapper';
CREATE FUNCTION bsse.negation_selectivity(internal, oid, internal, int) RETURNS float8
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'negation_selectivity_wrapper';

-- PostgreSQL compares rows, as in (a, b) > (1, 2), only by operators that are in a B-tree family.
-- This one holds those that no operator class does.
CREATE OPERATOR FAMILY bsse.row_ops USING btree;

DO $$
DECLARE
    op record;
    c constant text := 'LANGUAGE c STABLE STRICT PARALLEL SAFE COST 50 AS ''MODULE_PATHNAME''';
BEGIN
    FOR op IN
        WITH family (encrypted, plain) AS (VALUES
            ('{text}'::text[], '{text}'::text[]), ('{citext}', '{text}'), ('{bytea}', '{bytea}'),
            ('{int4, int8, numeric, float8}', '{int2, int4, int8, numeric, float8}'),
            ('{date, timestamptz}', '{date, timestamp, timestamptz}'),
            ('{bool}', '{bool}'), ('{uuid}', '{uuid}'), ('{jsonb}', '{jsonb}')
        ), pair (kind, other, l, r) AS (
            SELECT a, b, 'bsse_' || a, 'bsse_' || b
            FROM family, unnest(encrypted) a, unnest(encrypted) b
            UNION ALL
            SELECT a, b, l, r
            FROM family, unnest(encrypted) a, unnest(plain) b,
                 LATERAL (VALUES ('bsse_' || a, b), (b, 'bsse_' || a)) sides (l, r)
        ), operator (n, symbol, name, commutator, negator, restriction, joining, kinds) AS (VALUES
            (1, '=', 'eq', '=', '<>', 'equality', 'eqjoinsel', NULL::text[]),
            (2, '<>', 'ne', '<>', '=', 'negation', 'neqjoinsel', NULL),
            (3, '<', 'lt', '>', '>=', 'range', 'scalarltjoinsel', NULL),
            (4, '<=', 'le', '>=', '>', 'range', 'scalarlejoinsel', NULL),
            (5, '>=', 'ge', '<=', '<', 'range', 'scalargejoinsel', NULL),
            (6, '>', 'gt', '<', '<=', 'range', 'scalargtjoinsel', NULL),
            (7, '~~', 'like', NULL, '!~~', 'pattern', 'likejoinsel', '{text, citext, bytea}'),
            (8, '!~~', 'not_like', NULL, '~~', 'negation', 'nlikejoinsel', '{text, citext, bytea}'),
            (9, '~~*', 'ilike', NULL, '!~~*', 'pattern', 'iclikejoinsel', '{text, citext}'),
            (10, '!~~*', 'not_ilike', NULL, '~~*', 'negation', 'icnlikejoinsel', '{text, citext}')
        )
        SELECT *, format('(%s, %s)', l, r) AS types,
            -- Matching can fail on a pattern, and a numeric can be too large for a float8.
            kinds IS NULL AND NOT ARRAY[kind, other] @> '{numeric, float8}' AS is_leakproof,
            l = r OR ARRAY[l, r] @> '{bsse_int4, bsse_int8}' AS is_in_class
        FROM pair JOIN operator ON kinds IS NULL OR kind = ANY (kinds)
        ORDER BY n
    LOOP
        EXECUTE format($sql$
            CREATE FUNCTION bsse.%1$I(%2$s, %3$s) RETURNS boolean %4$s, 'value_%1$s_wrapper' %5$s;
            CREATE OPERATOR pg_catalog.%6$s (
                LEFTARG = %2$s, RIGHTARG = %3$s, FUNCTION = bsse.%1$I,
                NEGATOR = OPERATOR(pg_catalog.%7$s),
                RESTRICT = bsse.%8$s_selectivity, JOIN = %9$s %10$s %11$s);
        $sql$, op.name, op.l, op.r, c, CASE WHEN op.is_leakproof THEN 'LEAKPROOF' END, op.symbol,
            op.negator, op.restriction, op.joining,
            ', COMMUTATOR = OPERATOR(pg_catalog.' || op.commutator || ')',
            CASE WHEN op.name = 'eq' AND op.is_in_class THEN ', HASHES, MERGES' END);

        -- By now the pair has all six.
        IF op.name = 'gt' AND NOT op.is_in_class THEN
            EXECUTE format($sql$
                CREATE FUNCTION bsse.cmp%1$s RETURNS int %2$s, 'value_cmp_wrapper';
                ALTER OPERATOR FAMILY bsse.row_ops USING btree ADD
                    OPERATOR 1 < %1$s, OPERATOR 2 <= %1$s, OPERATOR 3 = %1$s, OPERATOR 4 >= %1$s,
                    OPERATOR 5 > %1$s, FUNCTION 1 bsse.cmp%1$s;
            $sql$, op.types, c);
        END IF;
    END LOOP;
END $$;

-- The default operator classes are for sorting, grouping and joining. Their answers depend on the
-- session, so nothing that is stored may use them.
CREATE FUNCTION bsse.sort_support(internal) RETURNS void
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'value_sort_support_wrapper';

CREATE OPERATOR FAMILY bsse.integer_ops USING btree;
CREATE OPERATOR FAMILY bsse.integer_ops USING hash;

DO $$
DECLARE
    name text;
    pair text;
    c constant text := 'LANGUAGE c STABLE STRICT PARALLEL SAFE COST 50 AS ''MODULE_PATHNAME''';
BEGIN
    FOREACH name IN ARRAY bsse.kinds() LOOP
        EXECUTE format($sql$
            CREATE FUNCTION bsse.cmp(%2$s, %2$s) RETURNS int %3$s, 'value_cmp_wrapper';
            CREATE OPERATOR CLASS bsse.%1$s_ops DEFAULT FOR TYPE %2$s USING btree %4$s AS
                OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
                FUNCTION 1 bsse.cmp(%2$s, %2$s), FUNCTION 2 bsse.sort_support(internal);

            CREATE FUNCTION bsse.hash(%2$s) RETURNS int %3$s, 'value_hash_wrapper';
            CREATE OPERATOR CLASS bsse.%1$s_ops DEFAULT FOR TYPE %2$s USING hash %4$s AS
                OPERATOR 1 =, FUNCTION 1 bsse.hash(%2$s);

            CREATE FUNCTION bsse_readable(value %2$s) RETURNS boolean
            LANGUAGE c STABLE LEAKPROOF PARALLEL SAFE AS 'MODULE_PATHNAME', 'value_readable_wrapper';
        $sql$, name, 'bsse_' || name, c,
            CASE WHEN name IN ('int4', 'int8') THEN 'FAMILY bsse.integer_ops' END);
    END LOOP;

    FOREACH pair IN ARRAY ARRAY['(bsse_int4, bsse_int8)', '(bsse_int8, bsse_int4)'] LOOP
        EXECUTE format($sql$
            CREATE FUNCTION bsse.cmp%1$s RETURNS int %2$s, 'value_cmp_wrapper';
            ALTER OPERATOR FAMILY bsse.integer_ops USING btree ADD
                OPERATOR 1 < %1$s, OPERATOR 2 <= %1$s, OPERATOR 3 = %1$s, OPERATOR 4 >= %1$s,
                OPERATOR 5 > %1$s, FUNCTION 1 bsse.cmp%1$s,
                FUNCTION 2 %1$s bsse.sort_support(internal);
            ALTER OPERATOR FAMILY bsse.integer_ops USING hash ADD OPERATOR 1 = %1$s;
        $sql$, pair, c);
    END LOOP;
END $$;
