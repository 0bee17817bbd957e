\echo Use "CREATE EXTENSION bsse" to load this file. \quit

-- What users call is in the extension's schema and starts with bsse_. All else is in schema bsse.
--
-- Others may have put functions, operators or types in the extension's schema that would capture a
-- call of ours. So it is not searched: everything is made in schema bsse, and 99-privileges.sql
-- moves out what is for users. That file also says who may use what.
SET LOCAL search_path = pg_catalog, pg_temp;

DO $$
BEGIN
    IF getdatabaseencoding() <> 'UTF8' THEN
        RAISE 'bsse needs a database whose encoding is UTF8' USING ERRCODE = 'feature_not_supported';
    END IF;
END $$;

CREATE SCHEMA bsse;
SET LOCAL search_path = bsse, pg_temp;

-- A record opens only with the worker's key and a password or trusted certificate, or with the
-- recovery key. Whatever else a keyring owns references this table ON DELETE CASCADE.
CREATE TABLE bsse.keyrings (
    id uuid PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    record bytea NOT NULL
);
SELECT pg_extension_config_dump('bsse.keyrings', '');

-- A row of ours that names a table which a dump leaves out would fail the restore of all the others.
-- pg_dump does not say which tables it takes, but it locks them first; in a parallel dump, another of
-- its connections does.
CREATE FUNCTION bsse.dumped_tables() RETURNS regclass[] LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT relation::regclass FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'relation' AND database = datid AND (datid, usesysid, application_name) = (
        SELECT datid, usesysid, application_name FROM pg_stat_activity WHERE pid = pg_backend_pid()));

CREATE FUNCTION bsse.announce_keyrings() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'announce_keyrings_wrapper';

-- The tables of indexes are written too often to pay for foreign keys. The owners of rows stay, so
-- that those rows can be deleted with no login.
CREATE FUNCTION bsse.drop_index_parts() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    prefix text;
    storage regclass;
    has_part boolean;
BEGIN
    FOR prefix IN SELECT 'search_' || number FROM bsse.search_indexes ORDER BY number LOOP
        EXECUTE format('SELECT EXISTS (SELECT FROM bsse.%s_parts WHERE keyring = $1)', prefix) INTO has_part USING OLD.id;
        IF has_part THEN
            -- A merge under way gives way to this.
            EXECUTE format('LOCK bsse.%s_parts IN EXCLUSIVE MODE', prefix);
        END IF;
        FOR storage IN
            SELECT c.oid FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attname = 'keyring'
            WHERE relnamespace = 'bsse'::regnamespace AND relkind IN ('r', 'p') AND relname ~ ('^' || prefix || '_(?!owners)')
        LOOP
            EXECUTE format('DELETE FROM %s WHERE keyring = $1', storage) USING OLD.id;
        END LOOP;
    END LOOP;
    DELETE FROM bsse.column_parts WHERE keyring = OLD.id;
    RETURN NULL;
END $$;

-- A subscription fires only row triggers.
CREATE TRIGGER announce AFTER UPDATE OR DELETE ON bsse.keyrings FOR EACH ROW EXECUTE FUNCTION bsse.announce_keyrings();
CREATE TRIGGER drop_index_parts AFTER DELETE ON bsse.keyrings FOR EACH ROW EXECUTE FUNCTION bsse.drop_index_parts();
ALTER TABLE bsse.keyrings ENABLE ALWAYS TRIGGER announce, ENABLE ALWAYS TRIGGER drop_index_parts;

CREATE FUNCTION bsse_create_keyring(keyring text, member text, password text) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'create_keyring_wrapper';

CREATE FUNCTION bsse_login(keyring text, member text, password text, local boolean DEFAULT false)
RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'login_wrapper';

CREATE FUNCTION bsse_logout() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'logout_wrapper';

CREATE FUNCTION bsse_add_member(member text, password text, access text DEFAULT 'writer') RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'add_member_wrapper';

CREATE FUNCTION bsse_revoke_member(member text) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'revoke_member_wrapper';

CREATE FUNCTION bsse_trust_ca(ca_pem text, access text DEFAULT 'reader') RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'trust_ca_wrapper';

CREATE FUNCTION bsse_distrust_ca(ca_pem text) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'distrust_ca_wrapper';

CREATE FUNCTION bsse_members() RETURNS TABLE (member text, access text, login text)
LANGUAGE c AS 'MODULE_PATHNAME', 'members_wrapper';

CREATE FUNCTION bsse_change_password(old text, new text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'change_password_wrapper';

CREATE FUNCTION bsse_recover(keyring text, recovery_key text, member text, password text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'recover_wrapper';

CREATE FUNCTION bsse_rotate_keys() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'rotate_keys_wrapper';

CREATE FUNCTION bsse_drop_keyring(keyring text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'drop_keyring_wrapper';

-- A sealed client creates its keyring through bsse.relay, which must not get round a REVOKE.
CREATE FUNCTION bsse.may_create_keyrings() RETURNS boolean LANGUAGE sql STABLE
RETURN has_function_privilege('bsse_create_keyring'::regproc, 'EXECUTE');

-- Carries a message of the sealed channel to the worker, and its answer back.
CREATE FUNCTION bsse.relay(message bytea) RETURNS bytea
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'relay_wrapper';

-- The key of the newest epoch, sealed for the client of a sealed session that began before it.
CREATE FUNCTION bsse.newest_grant() RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'newest_grant_wrapper';

CREATE FUNCTION bsse_keyring_id() RETURNS uuid
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'keyring_id_wrapper';

-- How often this backend has waited for the worker. In an enclave, that sets the cost of a statement.
CREATE FUNCTION bsse.round_trips() RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'round_trips_wrapper';

CREATE FUNCTION bsse_status()
RETURNS TABLE (worker_version text, attestation text, keyring text, member text, channel text)
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'status_wrapper';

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
-- bsse.analyze_nothing covers the encrypted types and domains over them. ANALYZE would still sort an
-- array or a composite that holds one, and store its order. So after DDL on a table, such columns get
-- what SET STATISTICS 0 would give them. Unlike an edit of the array types, that survives pg_upgrade.
CREATE FUNCTION bsse.spare_from_analyze(relation oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_attribute SET attstattarget = 0
    FROM pg_class c, pg_type t
    WHERE attrelid = relation AND attnum > 0 AND attstattarget IS DISTINCT FROM 0
      AND c.oid = relation AND relkind IN ('r', 'p', 'm', 'f')
      AND t.oid = atttypid AND typanalyze <> 'bsse.analyze_nothing'::regproc
      AND bsse.holds_ciphertext(atttypid);
END $$;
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
-- Blind indexes and policies: what users call. All of it runs with the caller's privileges.

CREATE FUNCTION bsse.lock_as_owner(source regclass, exclusive boolean) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'lock_as_owner_wrapper';

CREATE FUNCTION bsse.change_column(source regclass, column_name text, id text, change text) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'change_column_wrapper';

CREATE FUNCTION bsse.require_login(direct boolean) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'require_login_wrapper';

-- Unlike pg_partition_tree, this takes no lock.
CREATE FUNCTION bsse.table_tree(root regclass) RETURNS regclass[] LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE tree (relation) AS (
        SELECT oid FROM pg_class WHERE oid = root
        UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = relation)
    SELECT array_agg(relation::regclass ORDER BY relation <> root, relation) FROM tree;
END;

-- The name that follows bsse_ in the name of an encrypted type; NULL for any other type.
CREATE FUNCTION bsse.encrypted_kind(type regtype) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT substr(typname, 6) FROM pg_opclass JOIN pg_type t ON t.oid = opcintype
        WHERE opcnamespace = 'bsse'::regnamespace AND opcintype = type LIMIT 1);

-- Checks the arguments that all these functions share, locks the table and returns the column's type.
CREATE FUNCTION bsse.lock_column(target regclass, target_column text, exclusive boolean) RETURNS regtype
LANGUAGE plpgsql AS $$
DECLARE
    result regtype;
BEGIN
    PERFORM bsse.lock_as_owner(target, exclusive);
    IF target_column IS NULL THEN
        RAISE 'column_name must not be null' USING ERRCODE = 'null_value_not_allowed';
    ELSIF EXISTS (SELECT FROM pg_class WHERE oid = ANY (bsse.table_tree(target)) AND relkind NOT IN ('r', 'p')) THEN
        RAISE '% is not an ordinary or partitioned table', target
            USING ERRCODE = 'wrong_object_type', HINT = 'Name the table that holds the rows.';
    ELSIF pg_partition_root(target) <> target THEN
        RAISE '% is a partition', target
            USING ERRCODE = 'wrong_object_type', HINT = 'Name the partitioned table instead.';
    END IF;
    SELECT type INTO result FROM bsse.column_types(target) WHERE name = target_column;
    IF NOT FOUND THEN
        RAISE 'column "%" of relation % does not exist', target_column, target USING ERRCODE = 'undefined_column';
    END IF;
    RETURN result;
END $$;

-- As bsse.lock_column, for a column that must be encrypted. Returns its kind.
CREATE FUNCTION bsse.lock_encrypted_column(target regclass, target_column text, exclusive boolean) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    type constant regtype := bsse.lock_column(target, target_column, exclusive);
BEGIN
    IF bsse.encrypted_kind(type) IS NULL THEN
        RAISE 'column "%" is of type %, which is not an encrypted type', target_column, type
            USING ERRCODE = 'datatype_mismatch', HINT = 'Encrypt it with bsse_encrypt_column() first.';
    END IF;
    RETURN bsse.encrypted_kind(type);
END $$;

-- An id with the stem of `old`, or with a new one.
CREATE FUNCTION bsse.column_id(old text, width integer) RETURNS text LANGUAGE sql
RETURN left(coalesce(old, encode(sha256(uuid_send(gen_random_uuid())), 'hex')), 30) || lpad(to_hex(width), 2, '0');

-- The id that the column is to keep; NULL if it has none. Indexes that came from another table, by
-- CREATE TABLE ... LIKE or DETACH PARTITION, have that table's id and so its tags. They are dropped,
-- for the caller to make again under a new id.
CREATE FUNCTION bsse.adopt_column(target regclass, target_column text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    old bsse.protected_columns;
BEGIN
    SELECT * INTO old FROM bsse.protected_columns WHERE (source, column_name) = (target, target_column)
    ORDER BY is_unique DESC;
    IF old.is_own THEN
        RETURN old.id;
    END IF;
    PERFORM bsse.unprotect_column(target, target_column);
    RETURN bsse.column_id(NULL, CASE WHEN old.is_unique THEN 255 ELSE old.bits END);
END $$;

-- Adds one index, under `name` or one of PostgreSQL's choosing. `plain` is what bsse_decrypt_column
-- makes of it: an index, a pattern index, a constraint, or none.
CREATE FUNCTION bsse.add_tag_index(
    target regclass, target_column text, id text, is_unique boolean, plain text, name text DEFAULT NULL)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE %s INDEX %s ON %s USING %s (%I bsse.%I (bsse_column = %L, plain = %L)) %s %s',
        CASE WHEN is_unique THEN 'UNIQUE' END, quote_ident(name), target,
        CASE WHEN is_unique THEN 'btree' ELSE 'gin' END, target_column,
        (SELECT bsse.encrypted_kind(type) || '_tags' FROM bsse.column_types(target) c WHERE c.name = target_column),
        id, plain, CASE WHEN NOT is_unique THEN 'WITH (fastupdate = off)' END,
        CASE WHEN id LIKE '%00' THEN 'WHERE false' END);
END $$;

CREATE FUNCTION bsse.tag_checks(target regclass, target_column text) RETURNS SETOF name LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT conname FROM pg_constraint c JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY (conkey)
    WHERE conrelid = target AND attname = target_column AND EXISTS (
        SELECT FROM pg_depend JOIN pg_proc p ON (refclassid, refobjid) = (p.tableoid, p.oid)
        WHERE (classid, objid) = (c.tableoid, c.oid) AND pronamespace = 'bsse'::regnamespace AND proname = 'require_tag');
END;

-- A unique index sees no duplicate among values that lack their tags, so each needs its check.
CREATE FUNCTION bsse.add_tag_checks(target regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    c record;
BEGIN
    FOR c IN
        SELECT DISTINCT column_name, id FROM bsse.column_indexes
        WHERE source = target AND is_unique AND NOT EXISTS (SELECT FROM bsse.tag_checks(target, column_name))
    LOOP
        -- NOT VALID, so that a restore adds it after the rows, and does not try it on them.
        EXECUTE format('ALTER TABLE %s ADD CONSTRAINT %I CHECK (bsse.require_tag(%I, tableoid, %L)) NO INHERIT NOT VALID',
                       target, 'bsse_tagged_' || left(c.id, 8), c.column_name, c.id);
    END LOOP;
END $$;

-- Adds whatever the column lacks of what `column_id` calls for. Row triggers fire in the order of their
-- names, and this one must see what the others have written.
CREATE FUNCTION bsse.protect_column(target regclass, target_column text, column_id text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    wants_unique constant boolean := column_id LIKE '%ff';
    has constant boolean[] := ARRAY(
        SELECT is_unique FROM bsse.column_indexes WHERE (source, column_name) = (target, target_column));
BEGIN
    IF wants_unique AND NOT true = ANY (has) THEN
        PERFORM bsse.add_tag_index(target, target_column, column_id, true, 'constraint');
    END IF;
    IF NOT false = ANY (has) THEN
        PERFORM bsse.add_tag_index(target, target_column, column_id, false,
                                   CASE WHEN right(column_id, 2) IN ('00', 'ff') THEN 'none' ELSE 'index' END);
    END IF;
    PERFORM bsse.add_tag_checks(target);
    IF target NOT IN (SELECT source FROM bsse.column_triggers WHERE enabled = 'A') THEN
        EXECUTE format($sql$
            CREATE OR REPLACE TRIGGER "~bsse_seal" BEFORE INSERT OR UPDATE ON %1$s
                FOR EACH ROW EXECUTE FUNCTION bsse.seal_row();
            ALTER TABLE %1$s ENABLE ALWAYS TRIGGER "~bsse_seal"
        $sql$, target);
    END IF;
END $$;

CREATE FUNCTION bsse.unprotect_column(target regclass, target_column text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT bsse.tag_checks(target, target_column) LOOP
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', target, name);
    END LOOP;
    FOR name IN SELECT index FROM bsse.column_indexes WHERE (source, column_name) = (target, target_column) LOOP
        EXECUTE format('DROP INDEX %s', name);
    END LOOP;
    FOR name IN
        SELECT t.name FROM bsse.column_triggers t
        WHERE source = target AND NOT EXISTS (SELECT FROM bsse.column_indexes WHERE source = target)
    LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', name, target);
    END LOOP;
END $$;

CREATE FUNCTION bsse_create_blind_index(
    source regclass, column_name text, bits integer DEFAULT 16, is_unique boolean DEFAULT false)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    old text;
    id text;
BEGIN
    IF bits IS NULL OR is_unique IS NULL THEN
        RAISE 'bits and is_unique must not be null' USING ERRCODE = 'null_value_not_allowed';
    ELSIF bits NOT BETWEEN 1 AND 64 THEN
        RAISE 'bits must be between 1 and 64' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    PERFORM bsse.lock_encrypted_column(source, column_name, exclusive => is_unique), bsse.require_login(direct => false);
    IF is_unique AND pg_partition_root(source) IS NOT NULL THEN
        RAISE 'a partitioned table cannot have a unique blind index' USING ERRCODE = 'feature_not_supported',
            HINT = 'PostgreSQL checks uniqueness within each partition. Keep the column in a table that has none.';
    END IF;
    old := bsse.adopt_column(source, column_name);
    id := bsse.column_id(old, CASE WHEN is_unique THEN 255 ELSE bits END);
    IF old LIKE '%00' THEN
        PERFORM bsse.unprotect_column(source, column_name);
    ELSIF old <> id THEN
        RAISE 'column "%" already has another blind index', column_name USING ERRCODE = 'duplicate_object',
            HINT = 'A column has one. Drop it with bsse_drop_blind_index() first.';
    END IF;
    -- The index comes first. Built over rows that were just updated, it would be unusable until
    -- every older transaction had ended.
    PERFORM bsse.protect_column(source, column_name, id);
    PERFORM bsse.change_column(source, column_name, id, 'index');
END $$;

CREATE FUNCTION bsse_drop_blind_index(source regclass, column_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    old bsse.protected_columns;
    id text;
BEGIN
    PERFORM bsse.lock_encrypted_column(source, column_name, true);
    SELECT * INTO old FROM bsse.protected_columns c WHERE (c.source, c.column_name) = (source, column_name) AND c.bits > 0;
    IF NOT FOUND THEN
        RAISE 'column "%" has no blind index', column_name USING ERRCODE = 'undefined_object';
    END IF;
    -- An index that came by LIKE has the id of another table's column, which must keep its own.
    id := bsse.column_id(CASE WHEN old.is_own THEN old.id END, 0);
    PERFORM bsse.unprotect_column(source, column_name);
    IF (CASE WHEN bsse.session_keyring() IS NULL THEN true ELSE bsse.change_column(source, column_name, id, 'unindex') END) THEN
        RAISE NOTICE 'values of keyrings that this session is not logged in to keep their tags';
    END IF;
    IF old.has_policy THEN
        PERFORM bsse.protect_column(source, column_name, id);
    END IF;
END $$;

CREATE FUNCTION bsse_allow(source regclass, column_name text, reveal text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id text;
BEGIN
    IF (reveal IN ('nothing', 'equality', 'order')) IS NOT TRUE THEN
        RAISE 'reveal must be nothing, equality or order' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    PERFORM bsse.lock_encrypted_column(source, column_name, false);
    id := coalesce(bsse.adopt_column(source, column_name), bsse.column_id(NULL, 0));
    PERFORM bsse.protect_column(source, column_name, id);
    PERFORM bsse.change_column(source, column_name, id, reveal);
END $$;
-- Turns a plain column into an encrypted one and back, in place. It runs with the caller's privileges.

-- The plain indexes on a column that a blind index can stand in for.
CREATE FUNCTION bsse.convertible_indexes(target regclass, target_column text)
RETURNS TABLE (index regclass, name name, is_unique boolean, plain text, constraint_id oid)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT indexrelid::regclass, relname, indisunique,
           CASE WHEN k.oid IS NOT NULL THEN 'constraint' WHEN opcname LIKE '%pattern_ops' THEN 'pattern' ELSE 'index' END,
           k.oid
    FROM pg_index
    JOIN pg_class c ON c.oid = indexrelid
    JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
    JOIN pg_opclass o ON o.oid = indclass[0]
    JOIN pg_am m ON m.oid = relam AND amname = 'btree'
    LEFT JOIN pg_constraint k ON (conrelid, conindid) = (indrelid, indexrelid) AND contype <> 'f'
    WHERE indrelid = target AND attname = target_column AND indnatts = 1 AND indpred IS NULL
      AND indisvalid AND indimmediate AND (opcdefault OR opcname LIKE '%pattern_ops' OR opcname = 'varchar_ops')
      AND NOT (indisprimary OR indisexclusion OR indisreplident OR indnullsnotdistinct)
      AND indcollation[0] NOT IN (SELECT oid FROM pg_collation WHERE NOT collisdeterministic);
END;

-- Names all that depends on the column, but for its default, NOT NULL, and `handled` indexes and constraints.
CREATE FUNCTION bsse.column_dependents(target regclass, target_column text, handled oid[]) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    tree constant regclass[] := bsse.table_tree(target);
BEGIN
    RETURN QUERY SELECT DISTINCT description FROM (
        SELECT CASE WHEN rulename = '_RETURN' THEN pg_describe_object(refclassid, ev_class, 0)
                    WHEN adrelid IS NOT NULL THEN 'generated ' || pg_describe_object(refclassid, adrelid, adnum)
                    ELSE pg_describe_object(classid, objid, objsubid) END
        FROM pg_attribute
        JOIN pg_depend ON (refclassid, refobjid, refobjsubid) = ('pg_class'::regclass, attrelid, attnum)
        LEFT JOIN pg_rewrite r ON (classid, objid) = (r.tableoid, r.oid)
        LEFT JOIN pg_attrdef d ON (classid, objid) = (d.tableoid, d.oid)
        LEFT JOIN pg_constraint k ON (classid, objid) = (k.tableoid, k.oid)
        WHERE attrelid = ANY (tree) AND attname = target_column AND contype IS DISTINCT FROM 'n'
          AND ((adrelid, adnum) IS DISTINCT FROM (attrelid, attnum) OR attgenerated <> '')
          AND NOT (classid IN ('pg_class'::regclass, 'pg_constraint'::regclass)
                   AND coalesce(pg_partition_root(objid), objid) = ANY (handled))
        UNION ALL
        SELECT format('the partition key of %s', attrelid::regclass)
        FROM pg_attribute JOIN pg_depend ON (classid, objid, objsubid) = ('pg_class'::regclass, attrelid, attnum)
        WHERE attrelid = ANY (tree) AND attname = target_column AND deptype = 'i'
        UNION ALL
        SELECT format('inheritance of %s from %s', inhrelid::regclass, inhparent::regclass)
        FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
        WHERE target IN (inhrelid, inhparent) AND NOT relispartition
    ) dependent (description);
END $$;

CREATE FUNCTION bsse.refuse_dependents(target regclass, target_column text, handled oid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    dependents constant text := (
        SELECT string_agg(d, ', ' ORDER BY d COLLATE "C") FROM bsse.column_dependents(target, target_column, handled) d);
BEGIN
    IF dependents IS NOT NULL THEN
        RAISE 'column "%" cannot be converted because of %', target_column, dependents
            USING ERRCODE = 'dependent_objects_still_exist',
                  HINT = 'Drop these first, and make again afterwards those that the new type allows. '
                         'Triggers named bsse_search_* go with bsse_drop_search_index().';
    END IF;
END $$;

-- A column's defaults, on the table and its partitions, each as an expression of the column's type.
CREATE FUNCTION bsse.column_defaults(target regclass, target_column text)
RETURNS TABLE (relation regclass, is_constant boolean, expression text, send regproc) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT adrelid::regclass,
           adbin::text !~ '[{](SQLVALUEFUNCTION|NEXTVALUEEXPR|COERCEVIAIO) ' AND NOT EXISTS (
               SELECT FROM regexp_matches(adbin::text, 'funcid ([0-9]+)', 'g') call JOIN pg_proc p ON p.oid = call[1]::oid
               WHERE provolatile <> 'i'),
           format('(%s)::%s', pg_get_expr(adbin, adrelid), format_type(atttypid, atttypmod)), typsend
    FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) JOIN pg_type t ON t.oid = atttypid
    WHERE adrelid = ANY (bsse.table_tree(target)) AND attname = target_column AND attgenerated = '';
END;

-- Statements that set the column's constant defaults anew as untyped literals, which an encrypted
-- type seals once. A sealed session makes no value from the server's plaintext, and can use no others.
CREATE FUNCTION bsse.sealing_defaults(target regclass, target_column text) RETURNS SETOF text
LANGUAGE plpgsql SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3 AS $$
DECLARE
    d record;
    literal text;
BEGIN
    FOR d IN SELECT * FROM bsse.column_defaults(target, target_column) LOOP
        IF d.is_constant THEN
            EXECUTE format('SELECT (%s)::text', d.expression) INTO literal;
            RETURN NEXT format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %L', d.relation, target_column, literal);
        ELSE
            RAISE NOTICE 'the server computes the default of column "%" of %, so sealed sessions cannot use it',
                target_column, d.relation;
        END IF;
    END LOOP;
END $$;

-- Rewrites the table, which also removes the column's statistics. Defaults become plain expressions.
-- They pass through text, so the caller's output settings must not round or shift them.
CREATE FUNCTION bsse.retype_column(target regclass, target_column text, new regtype, plain regtype, conversion text)
RETURNS void LANGUAGE plpgsql SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3 AS $$
DECLARE
    statement text;
    defaults constant text[] := ARRAY(
        SELECT format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT (%s)::%s', adrelid::regclass, attname,
                      regexp_replace(pg_get_expr(adbin, adrelid), E'::[^:'']*bsse_\\w+$', ''), format_type(plain, -1))
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        WHERE adrelid = ANY (bsse.table_tree(target)) AND attname = target_column);
BEGIN
    EXECUTE format('ALTER TABLE %1$s ALTER %2$I DROP DEFAULT, ALTER %2$I TYPE %3$s USING %4$s',
                   target, target_column, new, conversion);
    FOREACH statement IN ARRAY defaults LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- The type that a plain column would get. It raises an error if there is none.
CREATE FUNCTION bsse.encrypted_type(source regclass, column_name text) RETURNS regtype LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_variable
DECLARE
    plain constant regtype := (SELECT type FROM bsse.column_types(source) WHERE name = column_name);
    kind constant text := (SELECT replace(typname, 'varchar', 'text') FROM pg_type WHERE oid = plain);
    encrypted constant regtype := (
        SELECT opcintype FROM pg_opclass WHERE opcnamespace = 'bsse'::regnamespace AND opcname = kind || '_ops' LIMIT 1);
    c constant pg_attribute := (SELECT a FROM pg_attribute a WHERE (attrelid, attname) = (source, column_name::name));
BEGIN
    IF plain IS NULL THEN
        RAISE 'column "%" of relation % does not exist', column_name, source USING ERRCODE = 'undefined_column';
    ELSIF bsse.encrypted_kind(plain) IS NOT NULL THEN
        RAISE 'column "%" is encrypted already', column_name USING ERRCODE = 'datatype_mismatch';
    ELSIF bsse.encrypted_kind(encrypted) IS NULL OR c.atttypid <> plain THEN
        RAISE 'column "%" is of type %, which has no encrypted counterpart', column_name, c.atttypid::regtype
            USING ERRCODE = 'datatype_mismatch',
                  HINT = 'Change it first to text, varchar, citext, bytea, integer, bigint, numeric, double precision, '
                         'boolean, date, timestamptz, uuid or jsonb.';
    ELSIF c.attcollation IN (SELECT oid FROM pg_collation WHERE NOT collisdeterministic) THEN
        RAISE 'column "%" has a nondeterministic collation, and encrypted text has none', column_name
            USING ERRCODE = 'feature_not_supported', HINT = 'To ignore case, change it to citext first.';
    END IF;
    RETURN encrypted;
END $$;

-- An id for the blind index that is to replace the column's plain indexes; NULL if it has none.
CREATE FUNCTION bsse.converted_column_id(target regclass, target_column text) RETURNS text LANGUAGE sql
RETURN (SELECT bsse.column_id(NULL, CASE WHEN bool_or(is_unique) THEN 255 ELSE 16 END)
        FROM bsse.convertible_indexes(target, target_column) HAVING count(*) > 0);

-- Gives a plain column its encrypted type, the values of `conversion`, and blind indexes under `id`.
CREATE FUNCTION bsse.convert_column(target regclass, target_column text, id text, conversion text)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    indexes constant jsonb := (SELECT jsonb_agg(x) FROM bsse.convertible_indexes(target, target_column) x);
    i record;
BEGIN
    FOR i IN SELECT * FROM bsse.convertible_indexes(target, target_column) LOOP
        EXECUTE CASE i.plain WHEN 'constraint' THEN format('ALTER TABLE %s DROP CONSTRAINT %I', target, i.name)
                             ELSE format('DROP INDEX %s', i.index) END;
    END LOOP;
    PERFORM bsse.retype_column(target, target_column, bsse.encrypted_type(target, target_column),
                               (SELECT type FROM bsse.column_types(target) WHERE name = target_column), conversion);
    IF id IS NOT NULL THEN
        PERFORM bsse.change_column(target, target_column, id, 'index');
        PERFORM bsse.add_tag_index(target, target_column, id, x.is_unique, x.plain, x.name)
        FROM jsonb_to_recordset(indexes) x (name text, is_unique boolean, plain text);
        PERFORM bsse.protect_column(target, target_column, id);
    END IF;
END $$;

CREATE FUNCTION bsse_encrypt_column(source regclass, column_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    plain constant regtype := bsse.lock_column(source, column_name, true);
    kind constant text := bsse.encrypted_kind(bsse.encrypted_type(source, column_name));
    modifier constant integer := (SELECT atttypmod FROM pg_attribute WHERE (attrelid, attname) = (source, column_name::name));
    conversion constant text := format('bsse.to_%s(%I)', kind, column_name);
    id constant text := bsse.converted_column_id(source, column_name);
    defaults text[];
    statement text;
BEGIN
    PERFORM bsse.require_login(direct => true), bsse.refuse_dependents(source, column_name, ARRAY(
        SELECT coalesce(constraint_id, index) FROM bsse.convertible_indexes(source, column_name)));
    IF modifier <> -1 THEN
        RAISE NOTICE 'column "%" loses the limits of %', column_name, format_type(plain, modifier);
    END IF;
    defaults := ARRAY(SELECT bsse.sealing_defaults(source, column_name));
    PERFORM bsse.convert_column(source, column_name, id,
        CASE WHEN id IS NULL THEN conversion ELSE format('bsse.reseal(%s, %L)', conversion, id) END);
    FOREACH statement IN ARRAY defaults LOOP
        EXECUTE statement;
    END LOOP;
END $$;

CREATE FUNCTION bsse_decrypt_column(source regclass, column_name text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    kind constant text := bsse.lock_encrypted_column(source, column_name, true);
    plain constant regtype := (
        SELECT oid FROM pg_type WHERE typname = kind AND typnamespace IN (
            SELECT 'pg_catalog'::regnamespace UNION SELECT extnamespace FROM pg_extension WHERE extname = kind));
    indexes constant text[] := ARRAY(
        SELECT CASE WHEN i.plain = 'constraint'
            THEN format('ALTER TABLE %s ADD CONSTRAINT %I UNIQUE (%I)', source, relname, column_name)
            ELSE format('CREATE %s INDEX %I ON %s (%I %s)', CASE WHEN i.is_unique THEN 'UNIQUE' END, relname, source,
                        column_name, CASE WHEN (i.plain, kind) = ('pattern', 'text') THEN 'text_pattern_ops' END) END
        FROM bsse.column_indexes i JOIN pg_class c ON c.oid = i.index
        WHERE (i.source, i.column_name) = (source, column_name) AND i.plain <> 'none');
    statement text;
BEGIN
    PERFORM bsse.require_login(direct => true), bsse.unprotect_column(source, column_name);
    PERFORM bsse.refuse_dependents(source, column_name, '{}');
    IF plain IS NULL THEN
        RAISE 'column "%" ignores case, and type citext is not installed', column_name
            USING ERRCODE = 'undefined_object', HINT = 'Run CREATE EXTENSION citext first.';
    END IF;
    PERFORM bsse.retype_column(source, column_name, plain, plain, format('bsse.from_%s(%I)', kind, column_name));
    FOREACH statement IN ARRAY indexes LOOP
        EXECUTE statement;
    END LOOP;
END $$;
-- Search indexes: the catalog, and the DDL behind each index.
--
-- The C functions check the caller's privileges and take the locks, then call these as the owner
-- of schema bsse, with search_path pinned.

-- Tables are named by regclass and columns by name, since OIDs and column numbers change in a
-- restore. search/catalog.rs reads these columns by position, as storage.rs does an index's tables.
CREATE TABLE bsse.search_indexes (
    -- Names its tables: bsse.search_N_blocks and so on.
    number serial UNIQUE,
    -- Random. The index's keys derive from it.
    id uuid NOT NULL,
    source regclass PRIMARY KEY,
    -- The source and its partitions.
    relations regclass[] NOT NULL,
    key_columns text[] NOT NULL,
    words text[] NOT NULL,
    filters text[] NOT NULL,
    language text NOT NULL,
    unaccent boolean NOT NULL,
    positions boolean NOT NULL,
    analyzer integer NOT NULL,
    -- Of the enums and records among the key and filter columns, which the index stores as text.
    labels text[] NOT NULL DEFAULT '{}',
    -- Why the index no longer follows its table.
    stale text
);

-- What a dump takes in that table's place. Whether it has all partitions shows only in the restore, so
-- it counts them and names none.
CREATE FUNCTION bsse.dumped_search_indexes() RETURNS SETOF bsse.search_indexes LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT jsonb_populate_record(i, jsonb_build_object(
               'relations', source || array_fill(0::regclass, ARRAY[cardinality(relations) - 1])))
    FROM bsse.search_indexes i
    WHERE ARRAY[source, to_regclass(format('bsse.search_%s_parts', number))] <@ (SELECT bsse.dumped_tables());
END;

CREATE FUNCTION bsse.find_partitions() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(bsse.table_tree(NEW.source)) <> cardinality(NEW.relations) THEN
        NEW.stale := 'it was restored with other partitions than it had';
    END IF;
    NEW.relations := bsse.table_tree(NEW.source);
    RETURN NEW;
END $$;
CREATE TRIGGER find_partitions BEFORE INSERT ON bsse.search_indexes
    FOR EACH ROW WHEN (0 = ANY (NEW.relations)) EXECUTE FUNCTION bsse.find_partitions();
ALTER TABLE bsse.search_indexes ENABLE ALWAYS TRIGGER find_partitions;

SELECT pg_extension_config_dump('bsse.search_indexes', 'WHERE false UNION ALL SELECT * FROM bsse.dumped_search_indexes()');
SELECT pg_extension_config_dump('bsse.search_indexes_number_seq', '');

CREATE FUNCTION bsse.follow_writes() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'follow_writes_wrapper';

CREATE FUNCTION bsse.in_logical_replication() RETURNS boolean
LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'in_logical_replication_wrapper';

CREATE FUNCTION bsse.require_current_catalog(tables oid[]) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'require_current_catalog_wrapper';

-- A subscription fires no statement trigger, and has no keys.
CREATE FUNCTION bsse.note_replicated_write() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- It may have waited for a rebuild, and an older snapshot would still show the index as stale.
    PERFORM bsse.require_current_catalog(ARRAY[TG_RELID]);
    UPDATE bsse.search_indexes SET stale = 'logical replication wrote to the table'
    WHERE TG_RELID = ANY (relations) AND stale IS NULL AND bsse.in_logical_replication();
    RETURN NULL;
END $$;

-- A subscriber's indexes are its own, even under a publication FOR ALL TABLES. The publisher's would
-- be taken for ready while their tables were still being copied.
CREATE FUNCTION bsse.skip_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER stay_local BEFORE INSERT OR UPDATE OR DELETE ON bsse.search_indexes
    FOR EACH ROW WHEN (bsse.in_logical_replication() AND pg_trigger_depth() = 0) EXECUTE FUNCTION bsse.skip_row();
ALTER TABLE bsse.search_indexes ENABLE REPLICA TRIGGER stay_local;

CREATE VIEW bsse.search_triggers AS
SELECT tgrelid::regclass AS relation, tgname AS name, tgenabled AS enabled, tgattr::int2[] AS columns,
       tgparentid <> 0 AS inherited
FROM pg_trigger JOIN (VALUES
    -- The type's bits: 1 row, 2 before, 4 insert, 8 delete, 16 update, 32 truncate.
    ('bsse_search_row', 'bsse.follow_writes'::regproc, 29), ('bsse_search_statement', 'bsse.follow_writes', 28),
    ('bsse_search_truncate', 'bsse.follow_writes', 34), ('bsse_search_replica', 'bsse.note_replicated_write', 29)
) ours (name, function, type) ON (tgname, tgfoid, tgtype) = (ours.name, function, type)
-- With another condition, or as a constraint, one could be dropped along with some other table.
WHERE tgconstraint = 0 AND CASE tgname
    WHEN 'bsse_search_replica'
    THEN tgattr <> '' AND starts_with(tgqual::text, format('{FUNCEXPR :funcid %s ', 'bsse.in_logical_replication'::regproc::oid))
    ELSE tgattr = '' AND tgqual IS NULL END;

CREATE FUNCTION bsse.primary_key(source regclass) RETURNS text[] LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT array_agg(attname::text ORDER BY place)
    FROM pg_constraint, unnest(conkey) WITH ORDINALITY k (number, place), pg_attribute
    WHERE conrelid = source AND contype = 'p' AND attrelid = source AND attnum = number;
END;

-- The type of each column, with any domains over it taken off.
CREATE FUNCTION bsse.column_types(source regclass) RETURNS TABLE (name text, type regtype)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE layer (name, type) AS (
        SELECT attname::text, atttypid FROM pg_attribute
        WHERE attrelid = source AND attnum > 0 AND NOT attisdropped
        UNION ALL SELECT name, typbasetype FROM layer JOIN pg_type t ON t.oid = type AND typtype = 'd')
    SELECT name, type::regtype FROM layer JOIN pg_type t ON t.oid = type AND typtype <> 'd';
END;

-- The types of the key and filter columns, and all types inside their arrays, ranges and records.
CREATE FUNCTION bsse.printed_types(i bsse.search_indexes) RETURNS SETOF oid LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH RECURSIVE used (type) AS (
        SELECT type::oid FROM bsse.column_types((i).source) WHERE name = ANY ((i).key_columns || (i).filters)
        UNION
        SELECT part FROM used JOIN pg_type t ON t.oid = used.type, LATERAL (
            VALUES (typelem), (typbasetype)
            UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
            UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)) parts (part))
    SELECT type FROM used;
END;

-- What the text of those types rests on: each label of an enum, and each record's list of fields.
CREATE FUNCTION bsse.type_labels(i bsse.search_indexes) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT enumlabel::text FROM pg_enum WHERE enumtypid IN (SELECT bsse.printed_types(i))
    UNION ALL
    SELECT array_agg(attname ORDER BY attnum)::text FROM pg_type t JOIN pg_attribute ON attrelid = typrelid
    WHERE t.oid IN (SELECT bsse.printed_types(i)) AND NOT attisdropped GROUP BY t.oid);

-- Each indexed column once, in the order that bsse_search_replica lists them.
CREATE FUNCTION bsse.watched_columns(i bsse.search_indexes) RETURNS text[] LANGUAGE sql IMMUTABLE
RETURN ARRAY(SELECT name FROM unnest((i).key_columns || (i).words || (i).filters) WITH ORDINALITY c (name, place)
             GROUP BY name ORDER BY min(place));

-- DETACH PARTITION CONCURRENTLY hides rows before any event trigger fires.
CREATE FUNCTION bsse.is_detaching(relations regclass[]) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (SELECT FROM pg_inherits WHERE inhparent = ANY (relations) AND inhdetachpending);

CREATE FUNCTION bsse.staleness(i bsse.search_indexes) RETURNS text LANGUAGE sql STABLE
RETURN coalesce((i).stale, CASE WHEN cardinality((i).relations) > 1 AND bsse.is_detaching((i).relations)
                                THEN 'a partition is being detached' END);

-- Raises an error unless triggers on the source and its partitions see every change to its rows.
CREATE FUNCTION bsse.check_followable(source regclass) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    fault text;
    hint text;
BEGIN
    SELECT faults.fault, faults.hint INTO fault, hint
    FROM pg_class c, LATERAL (VALUES
        (relkind NOT IN ('r', 'p'), format('%s is not an ordinary table', c.oid::regclass), 'Index the table that holds the rows.'),
        (relpersistence <> 'p', format('%s is temporary or unlogged', c.oid::regclass), 'Its rows could vanish with no trigger fired. Use a logged table.'),
        (c.oid = source AND relispartition, 'it is a partition', 'Index the partitioned table instead.'),
        (NOT relispartition AND EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid),
         'it takes part in table inheritance', 'Use declarative partitioning.'),
        -- Adding a trigger can evaluate one, and so run its author's code as whoever builds the index.
        (EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = c.oid AND partexprs IS NOT NULL),
         format('%s is partitioned by an expression', c.oid::regclass), 'It can have no primary key. Partition by columns.')
    ) faults (found, fault, hint)
    WHERE c.oid = ANY (bsse.table_tree(source)) AND faults.found;
    IF FOUND THEN
        RAISE 'a search index cannot follow %: %', source, fault
            USING ERRCODE = 'feature_not_supported', HINT = hint;
    END IF;
END $$;

CREATE FUNCTION bsse.check_indexable(i bsse.search_indexes) RETURNS void LANGUAGE plpgsql STABLE AS $$
DECLARE
    c record;
BEGIN
    PERFORM bsse.check_followable(i.source);
    IF i.key_columns IS NULL THEN
        RAISE 'table % has no primary key', i.source USING ERRCODE = 'invalid_table_definition',
            HINT = 'A search returns primary keys. Add one first.';
    ELSIF cardinality(i.words) = 0 THEN
        RAISE 'words must name at least one column' USING ERRCODE = 'invalid_parameter_value';
    END IF;
    FOR c IN
        SELECT list, name, type, count(*) OVER (PARTITION BY list, name) AS times
        FROM (SELECT 'words', unnest(i.words) UNION ALL SELECT 'filters', unnest(i.filters)
              UNION ALL SELECT 'key', unnest(i.key_columns)) named (list, name)
        LEFT JOIN bsse.column_types(i.source) USING (name)
    LOOP
        IF c.type IS NULL THEN
            RAISE 'column "%" of relation % does not exist', c.name, i.source USING ERRCODE = 'undefined_column';
        ELSIF c.times > 1 THEN
            RAISE 'column "%" is named twice in %', c.name, c.list USING ERRCODE = 'duplicate_column';
        ELSIF EXISTS (SELECT FROM pg_attribute WHERE attrelid = i.source AND attname = c.name AND attgenerated = 'v') THEN
            RAISE 'column "%" is virtual, and a search index reads rows as they are stored', c.name
                USING ERRCODE = 'feature_not_supported', HINT = 'Use a generated column that is STORED.';
        ELSIF c.list = 'words' AND bsse.encrypted_kind(c.type) IS DISTINCT FROM 'text' THEN
            RAISE 'column "%" is of type %, not bsse_text', c.name, c.type USING ERRCODE = 'datatype_mismatch',
                HINT = 'Encrypt it with bsse_encrypt_column(), or list it in filters.';
        ELSIF c.list = 'filters' AND EXISTS (
                SELECT FROM pg_type WHERE oid = c.type AND (typcategory IN ('A', 'C') OR typinput = 'bsse.query_in'::regproc)) THEN
            RAISE 'filter column "%" is of type %, which is not scalar', c.name, c.type
                USING ERRCODE = 'datatype_mismatch';
        ELSIF c.list = 'key' AND c.type = 'money'::regtype THEN
            RAISE 'primary key column "%" is of type money, whose meaning depends on lc_monetary', c.name
                USING ERRCODE = 'feature_not_supported', HINT = 'Use numeric.';
        END IF;
    END LOOP;
    SELECT oid::regtype AS type INTO c FROM pg_type
    WHERE oid IN (SELECT bsse.printed_types(i))
      AND (typnamespace = 'pg_catalog'::regnamespace AND typname ~ '^(reg|aclitem)'
           OR typrelid IN (SELECT oid FROM pg_class WHERE relkind <> 'c'));
    IF FOUND THEN
        RAISE 'a search index cannot hold type %, whose text changes with DDL on other objects', c.type
            USING ERRCODE = 'feature_not_supported', HINT = 'Use text, oid, or a type made with CREATE TYPE.';
    END IF;
END $$;

-- A statement trigger fires only for the table that the statement names, so each partition has its own.
CREATE FUNCTION bsse.add_statement_triggers(relation regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        CREATE OR REPLACE TRIGGER bsse_search_statement AFTER INSERT OR UPDATE OR DELETE ON %1$s
            EXECUTE FUNCTION bsse.follow_writes();
        CREATE OR REPLACE TRIGGER bsse_search_truncate BEFORE TRUNCATE ON %1$s
            EXECUTE FUNCTION bsse.follow_writes();
        ALTER TABLE ONLY %1$s
            ENABLE ALWAYS TRIGGER bsse_search_statement, ENABLE ALWAYS TRIGGER bsse_search_truncate
    $sql$, relation);
END $$;

CREATE FUNCTION bsse.drop_triggers(relations regclass[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    t record;
BEGIN
    FOR t IN SELECT * FROM bsse.search_triggers WHERE relation = ANY (relations) AND NOT inherited LOOP
        EXECUTE format('DROP TRIGGER %I ON %s', t.name, t.relation);
    END LOOP;
END $$;

-- Fits a new or stale index to its table as that now stands, and returns the statements that make its
-- row triggers. Those go down to partitions and evaluate their keys, so the caller must run them: by
-- then, the table's name may be another's.
--
-- The column list of bsse_search_replica also makes PostgreSQL refuse to drop an indexed column or
-- change its type, and keeps track of its name.
CREATE FUNCTION bsse.refit_search_index(target regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    i bsse.search_indexes;
BEGIN
    PERFORM bsse.require_current_catalog(ARRAY[target::oid]);
    UPDATE bsse.search_indexes SET relations = bsse.table_tree(source), key_columns = coalesce(bsse.primary_key(source), '{}')
    WHERE source = target RETURNING * INTO i;
    i.key_columns := nullif(i.key_columns, '{}');
    PERFORM bsse.check_indexable(i);
    RETURN format($sql$
        CREATE OR REPLACE TRIGGER bsse_search_replica AFTER INSERT OR DELETE OR UPDATE OF %2$s ON %1$s
            FOR EACH ROW WHEN (bsse.in_logical_replication()) EXECUTE FUNCTION bsse.note_replicated_write();
        CREATE OR REPLACE TRIGGER bsse_search_row AFTER INSERT OR UPDATE OR DELETE ON %1$s
            FOR EACH ROW EXECUTE FUNCTION bsse.follow_writes();
        ALTER TABLE %1$s ENABLE ALWAYS TRIGGER bsse_search_replica, ENABLE ALWAYS TRIGGER bsse_search_row
    $sql$, target, (SELECT string_agg(quote_ident(name), ', ') FROM unnest(bsse.watched_columns(i)) name));
END $$;

-- Makes an index that has its row triggers follow its table. A build comes next.
CREATE FUNCTION bsse.revive_search_index(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM bsse.add_statement_triggers(relation)
    FROM unnest((SELECT relations FROM bsse.search_indexes WHERE source = target)) relation;
    -- The triggers were made by name, and no lock keeps a schema's.
    IF EXISTS (SELECT FROM bsse.search_indexes i, unnest(relations) r WHERE source = target AND (
            relations <> bsse.table_tree(target)
            OR (SELECT count(*) FROM bsse.search_triggers WHERE (relation, enabled) = (r, 'A')) < 4)) THEN
        RAISE 'table % was renamed or altered while its search index was being made', target
            USING ERRCODE = 'serialization_failure', HINT = 'Retry the transaction.';
    END IF;
    UPDATE bsse.search_indexes i SET stale = NULL, labels = bsse.type_labels(i) WHERE source = target;
END $$;

-- Makes the index, unless the same one is there: then the caller builds its keyring's part of that.
CREATE FUNCTION bsse.define_search_index(
    target regclass, id uuid, words text[], filters text[],
    language text, unaccent boolean, positions boolean, analyzer integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    i bsse.search_indexes;
    old bsse.search_indexes;
BEGIN
    i := ROW(0, id, target, '{}'::regclass[], bsse.primary_key(target), ARRAY(SELECT unnest(words)),
             ARRAY(SELECT unnest(filters)), language, unaccent, positions, analyzer, '{}'::text[], 'it is new'::text);
    PERFORM bsse.check_indexable(i);
    SELECT * INTO old FROM bsse.search_indexes WHERE source = target;
    IF FOUND THEN
        IF (old.words, old.filters, old.language, old.unaccent, old.positions)
            <> (i.words, i.filters, i.language, i.unaccent, i.positions) THEN
            RAISE 'table % already has another search index', target USING ERRCODE = 'duplicate_object',
                HINT = 'A table has one. Drop it with bsse_drop_search_index() first.';
        END IF;
        RETURN;
    END IF;

    -- A dump of the schema alone has the tables of earlier numbers, but not the sequence's value.
    LOOP
        i.number := nextval('bsse.search_indexes_number_seq');
        EXIT WHEN to_regclass(format('bsse.search_%s_parts', i.number)) IS NULL;
    END LOOP;
    -- The caller's default_tablespace may be one that they have no right to.
    PERFORM bsse.use_tablespace_of(target);
    EXECUTE format($sql$
        -- Four rows fill a page. Each value has the same size.
        CREATE TABLE bsse.%1$s_blocks (
            keyring uuid NOT NULL, segment uuid NOT NULL, label bytea PRIMARY KEY, value bytea NOT NULL) %2$s;
        ALTER TABLE bsse.%1$s_blocks ALTER value SET STORAGE PLAIN;
        CREATE INDEX ON bsse.%1$s_blocks (keyring, segment);

        -- One row for each statement that wrote, until a merge takes it.
        CREATE TABLE bsse.%1$s_pending (keyring uuid, id uuid, value bytea NOT NULL, PRIMARY KEY (keyring, id)) %2$s;
        -- A batch that fits in a page stays out of TOAST, which would make it several rows and index entries.
        ALTER TABLE bsse.%1$s_pending ALTER value SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);

        -- Each keyring's manifest; NULL while its rows are not yet indexed.
        CREATE TABLE bsse.%1$s_parts (keyring uuid PRIMARY KEY, manifest_id uuid, manifest bytea);
        ALTER TABLE bsse.%1$s_parts ALTER manifest SET STORAGE EXTERNAL;

        -- One row for each manifest that a keyring has had. They show that one descends from another.
        CREATE TABLE bsse.%1$s_history (keyring uuid, number bigint, nodes bytea NOT NULL, PRIMARY KEY (keyring, number));

        -- The keyring of each row whose indexed columns hold nothing encrypted.
        CREATE TABLE bsse.%1$s_owners (key bytea, keyring uuid, copies integer NOT NULL, PRIMARY KEY (key, keyring))
    $sql$, 'search_' || i.number,
    -- Merges leave many dead rows, and soon want their space. Truncating would lock writers out.
    'WITH (autovacuum_vacuum_scale_factor = 0.05, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = off)');
    INSERT INTO bsse.search_indexes SELECT i.*;
END $$;

CREATE FUNCTION bsse.remove_search_index(target regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    i bsse.search_indexes;
BEGIN
    DELETE FROM bsse.search_indexes WHERE source = target RETURNING * INTO i;
    PERFORM bsse.drop_triggers(i.relations);
    -- A restore with --clean drops these tables' keys first, and fails unless it can drop them too.
    IF bsse.primary_key(to_regclass(format('bsse.search_%s_parts', i.number))) IS NOT NULL THEN
        -- Any role can make a view of one, and the source's owner has no other way to get past that.
        EXECUTE format($sql$
            DROP TABLE IF EXISTS bsse.%1$s_parts, bsse.%1$s_pending, bsse.%1$s_blocks, bsse.%1$s_history, bsse.%1$s_owners CASCADE
        $sql$, 'search_' || i.number);
    END IF;
END $$;

-- DDL can change a table's rows, or the way to them, with no trigger fired. These event triggers
-- follow it where they can, and otherwise refuse it or mark the index stale.
--
-- A restore loads bsse.search_indexes after the tables and before their keys and triggers. So what
-- is missing counts against an index only when something has just been dropped.

-- During a migration's switch an index has an empty reason, which that takes away again.
CREATE FUNCTION bsse.mark_stale(target regclass, reason text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE bsse.search_indexes SET stale = reason WHERE source = target AND coalesce(stale, '') = '';
    IF FOUND THEN
        RAISE WARNING 'the search index of table % is now stale: %', target, reason
            USING HINT = format('Searches fail until you run SELECT bsse_reindex(%L).', target);
    END IF;
END $$;

CREATE FUNCTION bsse.follow_renames(i bsse.search_indexes, command text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    before constant text[] := bsse.watched_columns(i);
    after constant text[] := ARRAY(
        SELECT attname::text
        FROM bsse.search_triggers, unnest(columns) WITH ORDINALITY c (number, place), pg_attribute
        WHERE relation = i.source AND name = 'bsse_search_replica' AND attrelid = relation AND attnum = number ORDER BY place);
BEGIN
    IF command = 'CREATE TRIGGER' AND after NOT IN (before, '{}') THEN
        RAISE 'the triggers of a search index cannot be replaced' USING ERRCODE = 'feature_not_supported',
            HINT = 'To remove them, call bsse_drop_search_index().';
    ELSIF cardinality(after) = cardinality(before) AND after <> before THEN
        UPDATE bsse.search_indexes SET
            key_columns = ARRAY(SELECT after[array_position(before, name)] FROM unnest(key_columns) name),
            words = ARRAY(SELECT after[array_position(before, name)] FROM unnest(words) name),
            filters = ARRAY(SELECT after[array_position(before, name)] FROM unnest(filters) name)
        WHERE source = i.source;
    END IF;
END $$;

CREATE FUNCTION bsse.follow_partitions(i bsse.search_indexes) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    tree constant regclass[] := bsse.table_tree(i.source);
    added constant regclass[] := ARRAY(SELECT unnest(tree) EXCEPT SELECT unnest(i.relations));
    gone constant regclass[] := ARRAY(SELECT unnest(i.relations) EXCEPT SELECT unnest(tree));
BEGIN
    IF added || gone = '{}' THEN
        RETURN;
    END IF;
    -- A dropped partition has no size, and may have had rows.
    IF EXISTS (SELECT FROM unnest(added || gone) r WHERE pg_relation_size(r) IS DISTINCT FROM 0) THEN
        PERFORM bsse.mark_stale(i.source, 'a partition was attached, detached or dropped');
    END IF;
    UPDATE bsse.search_indexes SET relations = tree WHERE source = i.source;
    PERFORM bsse.add_statement_triggers(relation) FROM unnest(added) relation;
    PERFORM bsse.drop_triggers(gone);
END $$;

CREATE FUNCTION bsse.follow_types(i bsse.search_indexes) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    now constant text[] := bsse.type_labels(i);
BEGIN
    IF NOT now @> i.labels THEN
        PERFORM bsse.mark_stale(i.source, 'one of its enum or composite types was changed');
    ELSIF NOT i.labels @> now THEN
        UPDATE bsse.search_indexes SET labels = now WHERE source = i.source;
    END IF;
END $$;

-- search/trigger.rs calls this in the middle of the statement that alters one.
CREATE FUNCTION bsse.follow_triggers(target oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM bsse.mark_stale(source, 'one of its triggers was disabled') FROM bsse.search_indexes
    WHERE target = ANY (relations) AND EXISTS (SELECT FROM bsse.search_triggers WHERE relation = target AND enabled IN ('D', 'R'));
END $$;

CREATE FUNCTION bsse.search_after_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    touched constant regclass[] := ARRAY(
        SELECT coalesce(t.tgrelid, objid)
        FROM pg_event_trigger_ddl_commands() LEFT JOIN pg_trigger t ON classid = t.tableoid AND objid = t.oid
        WHERE classid IN ('pg_class'::regclass, 'pg_trigger'::regclass));
    i bsse.search_indexes;
    t record;
BEGIN
    PERFORM bsse.require_current_catalog(CASE WHEN TG_TAG <> 'ALTER TYPE' THEN touched::oid[] END);

    -- Each change must reach the index exactly once. A partition's owner makes its row triggers, so
    -- the function cannot be kept from anyone. Within CREATE SCHEMA, a replacement could pass for a rename.
    SELECT tgname, tgrelid::regclass INTO t FROM pg_trigger
    WHERE tgrelid = ANY (touched)
      AND (tgfoid = 'bsse.follow_writes'::regproc OR tgname ~ '^bsse_search_(row|statement|truncate|replica)$')
      AND ((tgrelid, tgname) NOT IN (SELECT relation, name FROM bsse.search_triggers)
           OR TG_TAG = 'CREATE SCHEMA' AND (tableoid, oid) IN (SELECT classid, objid FROM pg_event_trigger_ddl_commands()));
    IF FOUND THEN
        RAISE 'the triggers of a search index cannot be renamed, replaced or copied'
            USING ERRCODE = 'feature_not_supported', DETAIL = format('This is trigger %I on %s.', t.tgname, t.tgrelid),
                  HINT = 'To remove them, call bsse_drop_search_index().';
    END IF;

    FOR i IN
        SELECT s.* FROM bsse.search_indexes s JOIN pg_class c ON c.oid = source
        WHERE TG_TAG = 'ALTER TYPE'
           OR touched && (relations || bsse.table_tree(source) || ARRAY(SELECT inhparent::regclass FROM pg_inherits WHERE inhrelid = source))
    LOOP
        PERFORM bsse.check_followable(i.source), bsse.follow_renames(i, TG_TAG), bsse.follow_partitions(i);
        IF TG_TAG = 'ALTER TYPE' THEN
            PERFORM bsse.follow_types(i);
        END IF;
        -- ENABLE TRIGGER ALL, or making ours again, would leave them silent under
        -- session_replication_role = replica. Without ONLY, this would evaluate partition keys.
        FOR t IN
            SELECT * FROM bsse.search_triggers
            WHERE TG_TAG IN ('ALTER TABLE', 'CREATE TRIGGER') AND relation = ANY (i.relations) AND enabled = 'O'
              AND relation = ANY (ARRAY(SELECT unnest(bsse.table_tree(root)) FROM unnest(touched) root))
        LOOP
            -- The last round's statement came here too, and may have done the rest.
            CONTINUE WHEN (SELECT tgenabled FROM pg_trigger WHERE tgrelid = t.relation AND tgname = t.name) = 'A';
            EXECUTE format('ALTER TABLE ONLY %s ENABLE ALWAYS TRIGGER %I', t.relation, t.name);
        END LOOP;
    END LOOP;
END $$;

-- SET EXPRESSION computes a generated column anew. A row of pg_attrdef has no age in the transaction that wrote it.
CREATE FUNCTION bsse.search_before_rewrite() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    computes_values constant integer := 2;
BEGIN
    PERFORM bsse.mark_stale(i.source, 'a generated column was given another expression')
    FROM bsse.search_indexes i, pg_attrdef d JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE adrelid = pg_event_trigger_table_rewrite_oid() AND pg_event_trigger_table_rewrite_reason() & computes_values <> 0
      AND adrelid = ANY (i.relations) AND attname = ANY (bsse.watched_columns(i)) AND attgenerated <> '' AND age(d.xmin) <= 0;
END $$;

CREATE FUNCTION bsse.search_after_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    touched constant regclass[] := ARRAY(
        SELECT objid FROM pg_event_trigger_dropped_objects() WHERE classid = 'pg_class'::regclass
        -- A trigger's or constraint's table is given only by a name, which it need no longer have. But it is locked.
        UNION SELECT relation FROM pg_locks
        WHERE (pid, locktype, mode) = (pg_backend_pid(), 'relation', 'AccessExclusiveLock') AND TG_TAG <> 'DROP TABLE'
          AND EXISTS (SELECT FROM pg_event_trigger_dropped_objects() WHERE object_type IN ('trigger', 'table constraint')));
    i bsse.search_indexes;
BEGIN
    PERFORM bsse.require_current_catalog(touched::oid[]);
    FOR i IN SELECT * FROM bsse.search_indexes WHERE relations && touched LOOP
        -- As with any index, dropping its table or one of its columns drops it.
        IF NOT ARRAY(SELECT name FROM bsse.column_types(i.source)) @> bsse.watched_columns(i) THEN
            PERFORM bsse.remove_search_index(i.source);
            CONTINUE;
        END IF;
        PERFORM bsse.follow_partitions(i);
        IF bsse.primary_key(i.source) IS DISTINCT FROM i.key_columns THEN
            PERFORM bsse.mark_stale(i.source, 'the primary key was dropped');
        ELSIF EXISTS (SELECT FROM unnest(bsse.table_tree(i.source)) r
                      WHERE (SELECT count(*) FROM bsse.search_triggers WHERE relation = r) < 4) THEN
            PERFORM bsse.mark_stale(i.source, 'one of its triggers was dropped');
        END IF;
    END LOOP;
END $$;

CREATE EVENT TRIGGER bsse_search_after_ddl ON ddl_command_end EXECUTE FUNCTION bsse.search_after_ddl();
CREATE EVENT TRIGGER bsse_search_before_rewrite ON table_rewrite EXECUTE FUNCTION bsse.search_before_rewrite();
CREATE EVENT TRIGGER bsse_search_after_drop ON sql_drop EXECUTE FUNCTION bsse.search_after_drop();
ALTER EVENT TRIGGER bsse_search_after_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER bsse_search_before_rewrite ENABLE ALWAYS;
ALTER EVENT TRIGGER bsse_search_after_drop ENABLE ALWAYS;

-- Search: what users call.

CREATE FUNCTION bsse_create_search_index(
    source regclass, words text[], filters text[] DEFAULT '{}', language text DEFAULT 'simple',
    unaccent boolean DEFAULT false, positions boolean DEFAULT true)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'create_search_index_wrapper';

CREATE FUNCTION bsse_drop_search_index(source regclass) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'drop_search_index_wrapper';

CREATE FUNCTION bsse_reindex(source regclass) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'reindex_wrapper';

CREATE FUNCTION bsse_merge(source regclass) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'merge_wrapper';

CREATE FUNCTION bsse_search(
    query bsse_query, source regclass DEFAULT NULL, top integer DEFAULT NULL, skip integer DEFAULT 0,
    scoring text DEFAULT 'bm25', checkpoint text DEFAULT NULL)
RETURNS TABLE (id bigint, key text, rank integer, score bsse_float8)
LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 100 AS 'MODULE_PATHNAME', 'search_wrapper';

CREATE FUNCTION bsse_count(query bsse_query, source regclass DEFAULT NULL, checkpoint text DEFAULT NULL)
RETURNS bsse_int8
LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 AS 'MODULE_PATHNAME', 'count_wrapper';

CREATE FUNCTION bsse_headline(
    value bsse_text, query bsse_query, source regclass DEFAULT NULL, start_sel text DEFAULT '<b>',
    stop_sel text DEFAULT '</b>', max_words integer DEFAULT 35, escape_html boolean DEFAULT true)
RETURNS bsse_text
LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 AS 'MODULE_PATHNAME', 'headline_wrapper';

CREATE FUNCTION bsse_plain_query(text) RETURNS bsse_query
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'plain_query_wrapper';

-- The figures of a table's search index, for all keyrings together. It checks that the caller may read a
-- column, and calls the next function as the owner of schema bsse.
CREATE FUNCTION bsse.search_index_figures(source regclass)
RETURNS TABLE (storage regclass, segments bigint, bytes bigint, pending bigint, state text)
LANGUAGE c STABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'search_index_figures_wrapper';

CREATE FUNCTION bsse.measure_search_index(target regclass)
RETURNS TABLE (storage oid, segments bigint, bytes bigint, pending bigint, state text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE (
        SELECT format($sql$
            SELECT 'bsse.%1$s_blocks'::regclass::oid,
                   (SELECT count(*) FROM (SELECT DISTINCT keyring, segment FROM bsse.%1$s_blocks) segments),
                   (SELECT sum(pg_total_relation_size('bsse.%1$s_' || name))::bigint
                    FROM unnest('{blocks, pending, parts, history, owners}'::text[]) name),
                   (SELECT count(*) FROM bsse.%1$s_pending),
                   CASE WHEN %2$L THEN 'stale'
                        WHEN EXISTS (SELECT FROM bsse.%1$s_parts WHERE manifest_id IS NULL) THEN 'partial'
                        ELSE 'ready' END
        $sql$, 'search_' || number, bsse.staleness(i) IS NOT NULL)
        FROM bsse.search_indexes i WHERE source = target);
END $$;

-- Checkpoints and verification: what users call.

CREATE FUNCTION bsse_checkpoint(source regclass) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'checkpoint_wrapper';

CREATE FUNCTION bsse_verify(source regclass, checkpoint text DEFAULT NULL)
RETURNS TABLE (row_count bigint, value_count bigint, segments bigint, blocks bigint, pending bigint)
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'verify_wrapper';

-- Either of those, for a sealed client. The result opens for it alone.
CREATE FUNCTION bsse.answer_challenge(source regclass, verifies boolean, challenge text) RETURNS bsse_bytea
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'answer_challenge_wrapper';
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
-- Key epochs: seeing what is under old ones, and moving it to the newest.

CREATE FUNCTION bsse.count_by_epoch(source regclass)
RETURNS TABLE (epoch integer, is_newest boolean, stored_values bigint, index_records bigint)
LANGUAGE c STRICT ROWS 2 AS 'MODULE_PATHNAME', 'count_by_epoch_wrapper';

CREATE FUNCTION bsse.reencrypt_rows(source regclass, place bigint) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'reencrypt_rows_wrapper';

CREATE FUNCTION bsse.reencrypt_index(source regclass) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'reencrypt_index_wrapper';

CREATE FUNCTION bsse.may_commit() RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'may_commit_wrapper';

CREATE FUNCTION bsse.require_table(source regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF source IS NULL THEN
        RAISE 'source must not be null' USING ERRCODE = 'null_value_not_allowed';
    ELSIF NOT EXISTS (SELECT FROM pg_class WHERE oid = source AND relkind IN ('r', 'p')) THEN
        RAISE '% is not an ordinary or partitioned table', source USING ERRCODE = 'wrong_object_type',
            HINT = 'Name the table that holds the rows. Refresh a materialized view afterwards.';
    END IF;
END $$;

-- With no source, every table that the caller owns. A partition counts towards its root.
CREATE FUNCTION bsse_epochs(only_source regclass DEFAULT NULL)
RETURNS TABLE (source regclass, epoch integer, is_newest boolean, stored_values bigint, index_records bigint)
LANGUAGE plpgsql ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM bsse.require_login(direct => false);
    PERFORM bsse.require_table(only_source) WHERE only_source IS NOT NULL;
    RETURN QUERY
    SELECT t.oid::regclass, counts.*
    FROM unnest(CASE WHEN only_source IS NOT NULL THEN ARRAY[only_source::oid] ELSE ARRAY(
             SELECT oid FROM pg_class c
             WHERE relkind IN ('r', 'p') AND pg_has_role(relowner, 'USAGE') AND NOT pg_is_other_temp_schema(relnamespace)
               AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace, 'bsse'::regnamespace)
               AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)) END) t (oid),
         bsse.count_by_epoch(t.oid) counts
    ORDER BY t.oid::regclass::text COLLATE "C", counts.epoch;
END $$;

-- Gives the transactions that are writing to the table five seconds to end, and returns whether they
-- did. One that began before the rotation may have written under the old epoch, unseen so far.
CREATE FUNCTION bsse.outlast_writers(source regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables constant oid[] := bsse.table_tree(source);
    writers text[];
BEGIN
    FOR attempt IN 1..100 LOOP
        writers := ARRAY(
            SELECT virtualtransaction FROM pg_locks JOIN pg_database d ON d.oid = database
            WHERE datname = current_database() AND relation = ANY (tables) AND mode = 'RowExclusiveLock' AND granted
              AND pid IS DISTINCT FROM pg_backend_pid() AND (writers IS NULL OR virtualtransaction = ANY (writers)));
        IF writers = '{}' THEN
            RETURN true;
        END IF;
        PERFORM pg_sleep(0.05);
    END LOOP;
    RETURN false;
END $$;

-- A procedure that commits can have no SET clause, so this one qualifies every name, and uses no operator.
CREATE PROCEDURE bsse_reencrypt(source regclass) LANGUAGE plpgsql AS $$
DECLARE
    commits constant boolean := bsse.may_commit();
    place bigint;
    is_done boolean;
BEGIN
    PERFORM bsse.require_table(source), bsse.require_login(direct => false);
    IF commits THEN
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    END IF;
    IF NOT bsse.outlast_writers(source) THEN
        RAISE WARNING 'a transaction that has written to % is still open', source
            USING HINT = 'If it began before the rotation, call bsse_reencrypt() again once it has ended.';
    END IF;
    -- An UPDATE can carry a row from ahead of a pass to behind it, so passes go on until one finds nothing.
    FOR pass IN 1..20 LOOP
        place := 0;
        is_done := true;
        LOOP
            BEGIN
                place := bsse.reencrypt_rows(source, place);
            EXCEPTION WHEN serialization_failure THEN
                -- The row that it waited for has moved to another partition. The step is taken again.
            END;
            EXIT WHEN place IS NULL;
            is_done := false;
            IF commits THEN
                COMMIT AND CHAIN;
            END IF;
        END LOOP;
        EXIT WHEN is_done;
    END LOOP;
    IF NOT is_done THEN
        RAISE WARNING 'values under an old epoch keep arriving in %', source
            USING HINT = 'A column default or another table may hold them. Renew that, then call bsse_reencrypt() again.';
    END IF;
    IF commits THEN
        COMMIT AND CHAIN;
    END IF;
    IF NOT bsse.reencrypt_index(source) THEN
        RAISE WARNING 'the search index of table % is stale or not built, and stays as it is', source
            USING HINT = pg_catalog.format('Run SELECT bsse_reindex(%L).', source);
    END IF;
END $$;
-- Vaults. The keyring's record says which exist; the names here are for people.

CREATE TABLE bsse.vaults (
    id uuid PRIMARY KEY,
    keyring uuid NOT NULL REFERENCES bsse.keyrings ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    -- Sealed. It names all else that the vault has, and every write replaces it.
    head bytea NOT NULL
);
ALTER TABLE bsse.vaults ALTER head SET STORAGE EXTERNAL;
SELECT pg_extension_config_dump('bsse.vaults', '');

-- Documents and index alike. The blocks of one "group" are written together and deleted together.
CREATE TABLE bsse.vault_blocks (
    vault uuid NOT NULL,
    "group" uuid NOT NULL,
    label bytea PRIMARY KEY,
    value bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.05);
ALTER TABLE bsse.vault_blocks ALTER value SET STORAGE PLAIN;
CREATE INDEX vault_blocks_group ON bsse.vault_blocks (vault, "group");
SELECT pg_extension_config_dump('bsse.vault_blocks', '');

-- The tree and the log of oblivious vaults. Every request rewrites some rows in place, so pages keep
-- room for HOT updates, and no row is long enough for TOAST.
CREATE TABLE bsse.vault_rows (
    vault uuid,
    position bigint,
    value bytea NOT NULL,
    PRIMARY KEY (vault, position)
) WITH (fillfactor = 65);
ALTER TABLE bsse.vault_rows ALTER value SET STORAGE PLAIN;
SELECT pg_extension_config_dump('bsse.vault_rows', '');

-- One entry for each head that there has been. They show that a head descends from an older one.
CREATE TABLE bsse.vault_history (
    vault uuid,
    number bigint,
    nodes bytea NOT NULL,
    PRIMARY KEY (vault, number)
);
SELECT pg_extension_config_dump('bsse.vault_history', '');

-- Foreign keys would do the same, at the price of a lookup for each block that is written.
CREATE FUNCTION bsse.empty_vault() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM bsse.vault_blocks WHERE vault = OLD.id;
    DELETE FROM bsse.vault_rows WHERE vault = OLD.id;
    DELETE FROM bsse.vault_history WHERE vault = OLD.id;
    RETURN OLD;
END $$;
CREATE TRIGGER empty_vault BEFORE DELETE ON bsse.vaults FOR EACH ROW EXECUTE FUNCTION bsse.empty_vault();

CREATE FUNCTION bsse_create_vault(
    name text, words text[], filters text[] DEFAULT '{}', profile text DEFAULT 'standard',
    capacity integer DEFAULT NULL, document_size integer DEFAULT NULL, top integer DEFAULT NULL,
    language text DEFAULT 'simple', unaccent boolean DEFAULT false)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'create_vault_wrapper';

CREATE FUNCTION bsse_drop_vault(name text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'drop_vault_wrapper';

CREATE FUNCTION bsse_vault(name text, request bsse_jsonb) RETURNS bsse_jsonb
LANGUAGE c COST 1000 AS 'MODULE_PATHNAME', 'ask_vault_wrapper';

-- What a sealed client calls in place of bsse_vault. With "alone", the client is going to take the
-- call for committed, so it is refused in a transaction block.
CREATE FUNCTION bsse.call_vault(name text, message bytea, alone boolean) RETURNS bytea
LANGUAGE c STRICT COST 1000 AS 'MODULE_PATHNAME', 'call_vault_wrapper';
-- Devices: their keys, the filters that they write, and the trapdoors that test those.

-- Input under these keys is refused. Devices have no login, so this cannot be left to the worker.
CREATE TABLE bsse.withdrawn_device_keys (id uuid PRIMARY KEY);
SELECT pg_extension_config_dump('bsse.withdrawn_device_keys', '');

CREATE FUNCTION bsse_create_device_key(name text, bits integer DEFAULT 128, hashes integer DEFAULT 9)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'create_device_key_wrapper';

CREATE FUNCTION bsse_allow_device_comparisons(name text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'allow_device_comparisons_wrapper';

CREATE FUNCTION bsse_withdraw_device_key(name text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'withdraw_device_key_wrapper';

CREATE FUNCTION bsse_drop_device_key(name text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'drop_device_key_wrapper';

CREATE FUNCTION bsse_device_keys()
RETURNS TABLE (name text, id uuid, bits integer, hashes integer, words integer, withdrawn boolean,
               comparable boolean)
LANGUAGE c STABLE ROWS 10 AS 'MODULE_PATHNAME', 'device_keys_wrapper';

CREATE TYPE bsse_bloom;
CREATE FUNCTION bsse.bloom_in(cstring) RETURNS bsse_bloom
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bloom_in_wrapper';
CREATE FUNCTION bsse.bloom_out(bsse_bloom) RETURNS cstring
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bloom_out_wrapper';
CREATE FUNCTION bsse.bloom_recv(internal) RETURNS bsse_bloom
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bloom_recv_wrapper';
CREATE FUNCTION bsse.bloom_send(bsse_bloom) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';
CREATE TYPE bsse_bloom (
    INPUT = bsse.bloom_in, OUTPUT = bsse.bloom_out, RECEIVE = bsse.bloom_recv, SEND = bsse.bloom_send,
    STORAGE = main);

CREATE FUNCTION bsse.to_bloom(bytea) RETURNS bsse_bloom
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bloom_from_bytes_wrapper';
CREATE CAST (bytea AS bsse_bloom) WITH FUNCTION bsse.to_bloom(bytea) AS ASSIGNMENT;
CREATE CAST (text AS bsse_bloom) WITH INOUT AS ASSIGNMENT;
CREATE CAST (varchar AS bsse_bloom) WITH INOUT AS ASSIGNMENT;
CREATE CAST (bsse_bloom AS bytea) WITHOUT FUNCTION;

CREATE FUNCTION bsse_device_key_id(filter bsse_bloom) RETURNS uuid
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'bloom_key_wrapper';

-- It reads and prints as bytea does, and is checked when it is used.
CREATE TYPE bsse.trapdoor;
CREATE FUNCTION bsse.trapdoor_in(cstring) RETURNS bsse.trapdoor
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteain';
CREATE FUNCTION bsse.trapdoor_out(bsse.trapdoor) RETURNS cstring
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteaout';
CREATE FUNCTION bsse.trapdoor_recv(internal) RETURNS bsse.trapdoor
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'bytearecv';
CREATE FUNCTION bsse.trapdoor_send(bsse.trapdoor) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';
CREATE TYPE bsse.trapdoor (
    INPUT = bsse.trapdoor_in, OUTPUT = bsse.trapdoor_out,
    RECEIVE = bsse.trapdoor_recv, SEND = bsse.trapdoor_send, STORAGE = external);

CREATE FUNCTION bsse_trapdoor(name text, word text, skip_others boolean DEFAULT false)
RETURNS bsse.trapdoor
LANGUAGE c STABLE STRICT PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'trapdoor_of_text_wrapper';

-- What a sealed client calls.
CREATE FUNCTION bsse_trapdoor(name text, word bsse_text, skip_others boolean DEFAULT false)
RETURNS bsse.trapdoor
LANGUAGE c STABLE STRICT PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'trapdoor_of_value_wrapper';

CREATE FUNCTION bsse.bloom_test(bsse_bloom, bsse.trapdoor) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10 AS 'MODULE_PATHNAME', 'bloom_test_wrapper';
CREATE OPERATOR @@ (
    LEFTARG = bsse_bloom, RIGHTARG = bsse.trapdoor, FUNCTION = bsse.bloom_test,
    RESTRICT = contsel, JOIN = contjoinsel);

CREATE FUNCTION bsse_matches(filter bsse_bloom, reading bsse_text, trapdoor bsse.trapdoor) RETURNS boolean
LANGUAGE c STABLE STRICT PARALLEL SAFE COST 20 AS 'MODULE_PATHNAME', 'bloom_matches_wrapper';
-- The server's side of `bsse migrate`, which encrypts columns of a table that is in use.
--
-- The table, or each of its partitions, gets a copy with the same layout but for those columns'
-- types. The client fills it (61-migration-copy.sql), and if both have the same rows
-- (62-migration-checksums.sql) the table takes over the copy's files (63-migration-switch.sql). So the
-- table keeps its identity and all that hangs on it, and none of its plaintext.
--
-- Migration number N keeps its objects in schema bsse_migration_N, which belongs to the table's
-- owner. Unless a function says otherwise, it runs with the caller's privileges.

CREATE TABLE bsse.migrations (
    number serial PRIMARY KEY,
    source regclass NOT NULL UNIQUE,
    -- Once it is announced, proxies expect the switch at any moment.
    stage text NOT NULL CHECK (stage IN ('copying', 'announced', 'switched')),
    -- The keyring, the columns, their blind indexes' ids, and the table's bsse.migration_shape.
    plan jsonb NOT NULL
);
SELECT pg_extension_config_dump('bsse.migrations', 'WHERE ARRAY[source] <@ (SELECT bsse.dumped_tables())');
SELECT pg_extension_config_dump('bsse.migrations_number_seq', '');

-- What proxies watch: the tables whose switch is near. It never reads after a switch as it did before.
CREATE VIEW bsse.migration_news AS
SELECT 0::oid AS source, concat(last_value, is_called, ARRAY(SELECT (number, stage) FROM bsse.migrations ORDER BY 1)) AS name
FROM bsse.migrations_number_seq
UNION ALL
SELECT source, relname FROM bsse.migrations JOIN pg_class c ON c.oid = ANY (bsse.table_tree(source))
WHERE stage = 'announced';

-- Checks that the caller owns the table, and calls bsse.record_migration as the owner of schema bsse.
CREATE FUNCTION bsse.note_migration(source regclass, stage text, plan text DEFAULT NULL) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'note_migration_wrapper';

-- A NULL stage ends the migration.
CREATE FUNCTION bsse.record_migration(target regclass, new_stage text, new_plan jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    n integer;
BEGIN
    IF new_stage IS NULL THEN
        DELETE FROM bsse.migrations WHERE source = target;
        RETURN;
    ELSIF new_stage = 'switched' THEN
        PERFORM bsse.yield_to_copies(target);
    END IF;
    UPDATE bsse.migrations SET stage = new_stage, plan = coalesce(new_plan, plan) WHERE source = target;
    IF NOT FOUND THEN
        LOOP
            n := nextval('bsse.migrations_number_seq');
            EXIT WHEN to_regnamespace('bsse_migration_' || n) IS NULL;
        END LOOP;
        INSERT INTO bsse.migrations VALUES (n, target, new_stage, new_plan);
        EXECUTE format('CREATE SCHEMA bsse_migration_%s AUTHORIZATION %s', n,
                       (SELECT relowner::regrole FROM pg_class WHERE oid = target));
    END IF;
END $$;

CREATE FUNCTION bsse.migration_schema(target regclass) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT 'bsse_migration_' || number FROM bsse.migrations WHERE source = target);

CREATE FUNCTION bsse.migration_columns(target regclass) RETURNS TABLE (place integer, name text, id text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT place::integer, c ->> 'name', c ->> 'id'
    FROM bsse.migrations, jsonb_array_elements(plan -> 'columns') WITH ORDINALITY columns (c, place)
    WHERE source = target;
END;

-- The tables that hold the rows, each with the names of its copy and of its two lists of keys.
CREATE FUNCTION bsse.migration_parts(target regclass)
RETURNS TABLE (part integer, leaf regclass, copy text, changed text, wanted text) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT part::integer, leaf, format('%s.copy_%s', home, part), format('%s.changed_%s', home, part),
           format('%s.wanted_%s', home, part)
    FROM bsse.migration_schema(target) home, (
        SELECT row_number() OVER (ORDER BY oid), oid::regclass FROM pg_class
        WHERE oid = ANY (bsse.table_tree(target)) AND relkind = 'r') leaves (part, leaf);
END;

-- Each index without its name and its table's. `twin` tells apart those that are then the same.
CREATE FUNCTION bsse.index_definitions(relation regclass)
RETURNS TABLE (index regclass, is_unique boolean, definition text, twin bigint) LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp SET datestyle = ISO SET intervalstyle = postgres SET timezone = UTC
SET extra_float_digits = 3 SET bytea_output = hex SET quote_all_identifiers = off
BEGIN ATOMIC
    SELECT indexrelid::regclass, indisunique, definition,
           row_number() OVER (PARTITION BY indisunique, definition ORDER BY indexrelid)
    FROM pg_index JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid,
    substr(pg_get_indexdef(indexrelid), 1 + length(format('CREATE %sINDEX %I ON %s.%I ',
        CASE WHEN indisunique THEN 'UNIQUE ' END, i.relname, t.relnamespace::regnamespace, t.relname))) definition
    WHERE indrelid = relation;
END;

-- A digest of all that the copies rest on. It has the files, since TRUNCATE and ALTER TABLE change
-- rows with no trigger fired, and the triggers' row versions, since one may have been off for a time.
CREATE FUNCTION bsse.migration_shape(target regclass) RETURNS text LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off
RETURN (
    SELECT encode(sha256(convert_to(string_agg(concat(c.oid::regclass, (relfilenode, relowner),
        ARRAY(SELECT (attnum, attname, atttypid, atttypmod, attcollation, attnotnull) FROM pg_attribute
              WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
        ARRAY(SELECT (is_unique, definition) FROM bsse.index_definitions(c.oid) WHERE relkind = 'r' ORDER BY 1),
        ARRAY(SELECT t.xmin::text FROM pg_trigger t WHERE tgrelid = c.oid AND tgname = 'bsse_migration')
    ), '' ORDER BY c.oid), 'UTF8')), 'hex')
    FROM pg_class c WHERE c.oid = ANY (bsse.table_tree(target)));

CREATE FUNCTION bsse.check_migration(target regclass) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    m constant bsse.migrations := (SELECT m FROM bsse.migrations m WHERE source = target AND stage <> 'switched');
BEGIN
    IF m.number IS NULL THEN
        RAISE 'table % is not being migrated', target USING ERRCODE = 'object_not_in_prerequisite_state';
    ELSIF m.plan ->> 'keyring' IS DISTINCT FROM bsse.session_keyring()::text THEN
        RAISE 'the migration of table % began under another keyring', target
            USING ERRCODE = 'object_not_in_prerequisite_state',
                  HINT = 'Log in to that one, or run bsse migrate --abandon and start again.';
    ELSIF m.plan ->> 'shape' <> bsse.migration_shape(target) THEN
        RAISE 'table % was altered, truncated or rewritten during its migration', target
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run bsse migrate --abandon, and start again.';
    END IF;
END $$;

-- What may hold a record of the table's row type. A function comes with its schema.
CREATE FUNCTION bsse.row_type_users(relation regclass) RETURNS TABLE (description text, home oid) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT pg_describe_object(classid, objid, objsubid), pronamespace
    FROM pg_type t JOIN pg_depend ON refclassid = t.tableoid AND refobjid IN (t.oid, typarray) AND deptype = 'n'
    LEFT JOIN pg_proc p ON (classid, objid) = (p.tableoid, p.oid)
    WHERE typrelid = relation AND classid NOT IN ('pg_cast'::regclass, 'pg_operator'::regclass)
      AND (p.oid IS NULL OR prosqlbody IS NOT NULL OR proargdefaults::text ~ format(':consttype (%s|%s) ', t.oid, typarray));
END;

-- All that stands in the way of migrating these columns, a sentence for each.
CREATE FUNCTION bsse.migration_blockers(target regclass, columns text[]) RETURNS SETOF text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tree constant regclass[] := bsse.table_tree(target);
    column_name text;
    hint text;
BEGIN
    RETURN QUERY SELECT format('%s %s', c.oid::regclass, fault) FROM pg_class c, LATERAL (VALUES
        (NOT pg_has_role(relowner, 'USAGE'), 'belongs to another role; connect as its owner'),
        (NOT has_schema_privilege(relnamespace, 'CREATE'), 'is in a schema where you may not create indexes; grant CREATE on that'),
        (relowner <> (SELECT relowner FROM pg_class WHERE oid = target), 'has another owner than its parent; give both the same'),
        (relkind NOT IN ('r', 'p'), 'is not an ordinary table; name the table that holds the rows'),
        (c.oid = target AND relispartition, 'is a partition; name the partitioned table'),
        (relkind = 'p' AND c.oid = target AND NOT EXISTS (SELECT FROM bsse.migration_parts(target)),
         'has no partitions; add one'),
        (relpersistence <> 'p', 'is unlogged or temporary; use ALTER TABLE ... SET LOGGED'),
        (relkind = 'r' AND relam <> (SELECT oid FROM pg_am WHERE amname = 'heap'), 'is not stored as a heap'),
        (relkind = 'r' AND bsse.primary_key(c.oid) IS NULL, 'has no primary key, by which to follow its changes; add one'),
        (EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indisexclusion),
         'has a primary key WITHOUT OVERLAPS, by which its changes cannot be followed; use bsse_encrypt_column()'),
        (relkind = 'r' AND row_security_active(c.oid),
         'has row security that could hide rows from you; use a role with BYPASSRLS, or NO FORCE ROW LEVEL SECURITY'),
        (EXISTS (SELECT FROM pg_publication_tables WHERE (schemaname, tablename) = (
            (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relname)),
         'is in a publication, whose subscribers expect plaintext; take it out'),
        (c.oid IN (SELECT srrelid FROM pg_subscription_rel), 'is written by a subscription, which has no keys'),
        (EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND NOT indisvalid), 'has an invalid index; drop or rebuild it')
    ) faults (found, fault) WHERE c.oid = ANY (tree) AND faults.found;

    RETURN QUERY SELECT format('%s uses the row type of %s; drop it first', description, relation)
    FROM unnest(tree) relation, bsse.row_type_users(relation)
    WHERE home IS NULL OR home IS DISTINCT FROM to_regnamespace(bsse.migration_schema(target));

    FOREACH column_name IN ARRAY columns LOOP
        BEGIN
            PERFORM bsse.encrypted_type(target, column_name);
            RETURN QUERY SELECT format('%s depends on column "%s"; drop it first', dependent, column_name)
            FROM bsse.column_dependents(target, column_name, ARRAY(
                SELECT coalesce(constraint_id, index) FROM bsse.convertible_indexes(target, column_name))) dependent
            ORDER BY 1;
        EXCEPTION WHEN undefined_column OR datatype_mismatch OR feature_not_supported THEN
            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
            RETURN NEXT concat_ws('. ', SQLERRM, nullif(hint, ''));
        END;
    END LOOP;
END $$;

CREATE FUNCTION bsse.refuse_blockers(target regclass, columns text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    blockers constant text := (SELECT string_agg(b, '. ') FROM bsse.migration_blockers(target, columns) b);
BEGIN
    IF blockers IS NOT NULL THEN
        RAISE 'table % cannot be migrated: %', target, blockers USING ERRCODE = 'dependent_objects_still_exist';
    END IF;
END $$;

-- With a login to the migration's keyring, this also takes the blind indexes out of its record.
CREATE FUNCTION bsse.abandon_migration(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    home constant text := bsse.migration_schema(target);
    copy constant regclass := to_regclass(home || '.copy_1');
BEGIN
    PERFORM bsse.lock_as_owner(target, true);
    IF copy IS NOT NULL AND EXISTS (
            SELECT FROM bsse.migrations WHERE source = target AND plan ->> 'keyring' = bsse.session_keyring()::text) THEN
        EXECUTE format('TRUNCATE %1$s; DROP TRIGGER IF EXISTS bsse_tally ON %1$s', copy);
        PERFORM bsse.change_column(copy, name, bsse.column_id(id, 0), 'unindex')
        FROM bsse.migration_columns(target) WHERE id IS NOT NULL;
    END IF;
    EXECUTE format('DROP SCHEMA IF EXISTS %I CASCADE', home);
    PERFORM bsse.note_migration(target, NULL);
END $$;
-- Filling a migration's copies.
--
-- A trigger lists the keys of rows that change. Each batch runs under one snapshot: it takes all the
-- changed rows out of the copy and adds their keys to those wanted, and then copies some wanted rows.
-- So a copy is always a subset of the table as it was at one moment, and its unique indexes hold.

-- Puts the text forms of sealed values under a column's key, with one request to the worker for many.
CREATE FUNCTION bsse.reseal_all(sealed text[], id text) RETURNS text[]
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'reseal_all_wrapper';

-- The primary key's columns, each in the place of %1$I in `pattern`, with its = in that of %2$s.
CREATE FUNCTION bsse.key_list(leaf regclass, pattern text, separator text) RETURNS text LANGUAGE sql STABLE
RETURN (
    SELECT string_agg(format(pattern, attname, format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)),
                      separator ORDER BY place)
    FROM pg_index, unnest(indkey::int2[], indclass::oid[]) WITH ORDINALITY k (number, class, place)
    JOIN pg_attribute ON (attrelid, attnum) = (leaf, number)
    JOIN pg_opclass c ON c.oid = class
    JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
    JOIN pg_operator o ON o.oid = amopopr
    WHERE indrelid = leaf AND indisprimary);

-- Has what this transaction creates from now on stored where `model` is.
CREATE FUNCTION bsse.use_tablespace_of(model regclass) RETURNS text LANGUAGE sql
RETURN set_config('default_tablespace',
    coalesce((SELECT spcname FROM pg_class c JOIN pg_tablespace t ON t.oid = reltablespace WHERE c.oid = model), ''), true);

-- Each column keeps its number, so dropped ones get stand-ins.
CREATE FUNCTION bsse.create_copy(leaf regclass, copy text, columns text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    a record;
BEGIN
    PERFORM bsse.use_tablespace_of(leaf);
    EXECUTE format('CREATE TABLE %s (%s) USING heap WITH (autovacuum_enabled = off, toast.autovacuum_enabled = off %s)', copy,
        (SELECT string_agg(format('%I %s %s', attname,
            CASE WHEN attisdropped THEN 'boolean'
                 WHEN attname = ANY (columns) THEN bsse.encrypted_type(leaf, attname)::text
                 ELSE concat(format_type(atttypid, atttypmod), ' COLLATE ' || nullif(attcollation, 0)::regcollation::text) END,
            CASE WHEN attnotnull THEN 'NOT NULL' END), ', ' ORDER BY attnum)
         FROM pg_attribute WHERE attrelid = leaf AND attnum > 0),
        (SELECT ', fillfactor = ' || quote_literal(option_value) FROM pg_class, pg_options_to_table(reloptions)
         WHERE oid = leaf AND option_name = 'fillfactor'));
    FOR a IN
        SELECT attname, attisdropped, attstorage FROM pg_attribute LEFT JOIN pg_type t ON t.oid = atttypid
        WHERE attrelid = leaf AND (attisdropped OR attstorage <> typstorage AND attname <> ALL (columns))
    LOOP
        EXECUTE format(CASE WHEN a.attisdropped THEN 'ALTER TABLE %s DROP %I' ELSE 'ALTER TABLE %s ALTER %I SET STORAGE %s' END,
            copy, a.attname, '{"p": "PLAIN", "e": "EXTERNAL", "m": "MAIN", "x": "EXTENDED"}'::jsonb ->> a.attstorage::text);
    END LOOP;
END $$;

-- Gives the copy those of the table's indexes that it lacks, but for those on `columns`.
CREATE FUNCTION bsse.mirror_indexes(leaf regclass, copy regclass, columns text[], only_key boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    i record;
BEGIN
    FOR i IN
        SELECT d.* FROM bsse.index_definitions(leaf) d JOIN pg_index ON indexrelid = index
        WHERE (indisprimary OR NOT only_key)
          AND indkey[0] NOT IN (SELECT attnum FROM pg_attribute WHERE attrelid = leaf AND attname = ANY (columns))
          AND (is_unique, definition, twin) NOT IN (SELECT is_unique, definition, twin FROM bsse.index_definitions(copy))
    LOOP
        PERFORM bsse.use_tablespace_of(i.index);
        EXECUTE format('CREATE %s INDEX ON %s %s', CASE WHEN i.is_unique THEN 'UNIQUE' END, copy, i.definition);
    END LOOP;
END $$;

-- The key is read by a function with an SQL body, which PostgreSQL keeps in step with renames.
CREATE FUNCTION bsse.follow_changes(leaf regclass, changed text, wanted text, owner regrole)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($sql$
        CREATE TABLE %2$s AS SELECT %4$s FROM ONLY %1$s WITH NO DATA;
        CREATE TABLE %3$s (LIKE %2$s);
        CREATE FUNCTION %2$s_key(r %1$s) RETURNS %2$s LANGUAGE sql IMMUTABLE RETURN ROW(%5$s)::%2$s;
        CREATE FUNCTION %2$s_note() RETURNS trigger
        LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $note$
        BEGIN
            IF TG_OP <> 'INSERT' THEN
                INSERT INTO %2$s SELECT (%2$s_key(OLD)).*;
            END IF;
            IF TG_OP = 'INSERT' OR TG_OP = 'UPDATE' AND %2$s_key(NEW) *<> %2$s_key(OLD) THEN
                INSERT INTO %2$s SELECT (%2$s_key(NEW)).*;
            END IF;
            RETURN NULL;
        END $note$;
        CREATE TRIGGER bsse_migration AFTER INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW EXECUTE FUNCTION %2$s_note();
        ALTER TABLE %1$s ENABLE ALWAYS TRIGGER bsse_migration;
        REVOKE ALL ON FUNCTION %2$s_note FROM PUBLIC;
        ALTER FUNCTION %2$s_note OWNER TO %6$s;
        ALTER FUNCTION %2$s_key OWNER TO %6$s
    $sql$, leaf, changed, wanted, bsse.key_list(leaf, '%1$I', ', '), bsse.key_list(leaf, '(r).%1$I', ', '), owner);
END $$;

CREATE FUNCTION bsse.begin_migration(target regclass, columns text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner constant regrole := (SELECT relowner FROM pg_class WHERE oid = target);
    plan jsonb;
    home text;
    p record;
    t regclass;
BEGIN
    PERFORM bsse.lock_as_owner(target, false), bsse.require_login(direct => false), bsse.refuse_blockers(target, columns);
    IF bsse.migration_schema(target) IS NOT NULL THEN
        RAISE 'table % is being migrated already', target USING ERRCODE = 'duplicate_object';
    END IF;
    plan := jsonb_build_object('keyring', bsse.session_keyring(), 'columns', ARRAY(
        SELECT jsonb_build_object('name', name, 'id', bsse.converted_column_id(target, name)) FROM unnest(columns) name));
    PERFORM bsse.note_migration(target, 'copying', plan::text);
    home := bsse.migration_schema(target);

    -- Rows past `pages`, and rows that move, are the trigger's to report.
    EXECUTE format('CREATE TABLE %I.scans (part integer PRIMARY KEY, next_page bigint, pages bigint)', home);
    FOR p IN SELECT * FROM bsse.migration_parts(target) LOOP
        PERFORM bsse.create_copy(p.leaf, p.copy, columns), bsse.follow_changes(p.leaf, p.changed, p.wanted, owner);
        PERFORM bsse.mirror_indexes(p.leaf, p.copy::regclass, columns, only_key => true);
        PERFORM bsse.add_tally(p.leaf, bsse.kept_columns(p.leaf, p.copy::regclass), p.changed::regclass);
        EXECUTE format('INSERT INTO %I.scans VALUES ($1, 0, $2)', home)
        USING p.part, pg_relation_size(p.leaf) / current_setting('block_size')::bigint;
    END LOOP;
    -- Row security with no policy keeps out those whom default privileges would let in.
    FOR t IN SELECT oid FROM pg_class WHERE relnamespace = home::regnamespace AND relkind = 'r' LOOP
        EXECUTE format('ALTER TABLE %s OWNER TO %s, ENABLE ROW LEVEL SECURITY', t, owner);
    END LOOP;
    PERFORM bsse.change_column((home || '.copy_1')::regclass, name, id, 'index')
    FROM bsse.migration_columns(target) WHERE id IS NOT NULL;
    PERFORM bsse.note_migration(target, 'copying', (plan || jsonb_build_object('shape', bsse.migration_shape(target)))::text);
END $$;

CREATE FUNCTION bsse.migration_progress(target regclass, OUT scanned bigint, OUT pages bigint)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('SELECT sum(least(next_page, pages)), sum(pages) FROM %I.scans', bsse.migration_schema(target))
    INTO scanned, pages;
END $$;

-- Begins a batch of at most `most` rows, and about 16 MB. Returns where each row is, and its
-- columns' plaintext in binary format. The caller keeps its snapshot, or keeps writers out, until it
-- has called bsse.migration_write. The lists have no statistics, so the joins leave the planner no choice.
CREATE FUNCTION bsse.migration_read(target regclass, number integer, most integer)
RETURNS TABLE (place tid, plain bytea[]) LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET row_security = off SET enable_seqscan = off SET jit = off AS $$
DECLARE
    home constant text := bsse.migration_schema(target);
    p record;
    same_key text;
    sent text;
    size text;
    first bigint;
    step constant bigint := greatest(1, most / 64);
    places tid[];
BEGIN
    SELECT * INTO STRICT p FROM bsse.migration_parts(target) WHERE part = number;
    same_key := bsse.key_list(p.leaf, 'r.%1$I %2$s k.%1$I', ' AND ');
    SELECT string_agg(format('%s(r.%I)', typsend, name), ', ' ORDER BY c.place),
           string_agg(format('coalesce(pg_column_size(r.%I), 0)::bigint', name), ' + ') INTO sent, size
    FROM bsse.migration_columns(target) c JOIN pg_attribute ON (attrelid, attname) = (p.leaf, name)
    JOIN pg_type t ON t.oid = atttypid;

    EXECUTE format($sql$
        WITH changed AS (DELETE FROM %1$s RETURNING *), wanted AS (INSERT INTO %2$s TABLE changed)
        DELETE FROM %3$s WHERE ctid = ANY (ARRAY(
            SELECT r.ctid FROM changed k, LATERAL (SELECT r.ctid FROM %3$s r WHERE %4$s OFFSET 0) r))
    $sql$, p.changed, p.wanted, p.copy, same_key);

    EXECUTE format($sql$
        UPDATE %I.scans SET next_page = next_page + $2
        WHERE part = $1 AND next_page < pages AND NOT EXISTS (SELECT FROM %s OFFSET $3 / 2) RETURNING next_page - $2
    $sql$, home, p.wanted) INTO first USING number, step, most;
    IF first IS NOT NULL THEN
        EXECUTE format($sql$INSERT INTO %s SELECT %s FROM ONLY %s WHERE ctid >= '(%s,0)' AND ctid < '(%s,0)'$sql$,
                       p.wanted, bsse.key_list(p.leaf, '%1$I', ', '), p.leaf, first, first + step);
    END IF;

    EXECUTE format($sql$
        WITH next AS (
            SELECT k.ctid AS entry, r.place, sum(r.size) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
            FROM (SELECT ctid, * FROM %1$s LIMIT $1) k
            LEFT JOIN LATERAL (
                SELECT r.ctid, %5$s FROM ONLY %2$s r
                WHERE %4$s AND NOT EXISTS (SELECT FROM %3$s r WHERE %4$s OFFSET 0) OFFSET 0) r (place, size) ON true
        ), taken AS (
            SELECT * FROM next WHERE coalesce(before, 0) < 16e6
        ), done AS (
            DELETE FROM %1$s WHERE ctid = ANY (ARRAY(SELECT entry FROM taken)))
        SELECT ARRAY(SELECT DISTINCT place FROM taken WHERE place IS NOT NULL)
    $sql$, p.wanted, p.leaf, p.copy, same_key, size) INTO places USING most;
    RETURN QUERY EXECUTE format('SELECT r.ctid, ARRAY[%s] FROM ONLY %s r WHERE r.ctid = ANY ($1)', sent, p.leaf) USING places;
END $$;

-- Whether the part's copy lacks nothing that this snapshot sees.
CREATE FUNCTION bsse.is_copied(target regclass, number integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    result boolean;
BEGIN
    EXECUTE (
        SELECT format('SELECT next_page >= pages AND NOT EXISTS (TABLE %s) AND NOT EXISTS (TABLE %s) FROM %I.scans WHERE part = $1',
                      wanted, changed, bsse.migration_schema(target))
        FROM bsse.migration_parts(target) WHERE part = number) INTO STRICT result USING number;
    RETURN result;
END $$;

-- Ends a batch. `sealed` has the first column's value for each place, then the second's, and so on.
-- Returns bsse.is_copied.
CREATE FUNCTION bsse.migration_write(target regclass, number integer, places tid[], sealed text[])
RETURNS boolean LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp SET row_security = off SET enable_seqscan = off SET jit = off AS $$
DECLARE
    n constant integer := cardinality(places);
    p record;
    fields text;
    lists text;
    names text;
    stored bigint;
BEGIN
    SELECT * INTO STRICT p FROM bsse.migration_parts(target) WHERE part = number;
    SELECT string_agg(CASE WHEN place IS NULL THEN format('r.%I', attname) ELSE format('v.v%s::%s', place, atttypid::regtype) END,
                      ', ' ORDER BY attnum),
           string_agg(CASE WHEN id IS NULL THEN slice ELSE format('bsse.reseal_all(%s, %L)', slice, id) END, ', ' ORDER BY place),
           string_agg('v' || place, ', ' ORDER BY place) INTO fields, lists, names
    FROM pg_attribute LEFT JOIN bsse.migration_columns(target) ON name = attname,
         LATERAL (SELECT '$2[' || (place - 1) * n + 1 || ':' || place * n || ']') s (slice)
    WHERE attrelid = p.copy::regclass AND attnum > 0 AND NOT attisdropped;
    EXECUTE format($sql$
        INSERT INTO %s SELECT %s FROM unnest($1, %s) v (place, %s),
            LATERAL (SELECT * FROM ONLY %s r WHERE r.ctid = v.place OFFSET 0) r
    $sql$, p.copy, fields, lists, names, p.leaf) USING places, sealed;
    GET DIAGNOSTICS stored = ROW_COUNT;
    IF stored <> n THEN
        RAISE 'rows of % moved during a batch', p.leaf USING ERRCODE = 'serialization_failure';
    END IF;
    PERFORM bsse.update_checksum(p.leaf), bsse.update_checksum(p.copy::regclass);
    RETURN bsse.is_copied(target, number);
END $$;

-- Builds the indexes that the part will have after the switch. The copy needs no trigger to tag its
-- values, and the one for that would change the bytes of other columns.
CREATE FUNCTION bsse.index_copy(target regclass, number integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p record;
    c record;
BEGIN
    SELECT leaf, copy::regclass, changed::regclass INTO STRICT p FROM bsse.migration_parts(target) WHERE part = number;
    PERFORM bsse.mirror_indexes(p.leaf, p.copy, ARRAY(SELECT name FROM bsse.migration_columns(target)), only_key => false);
    PERFORM set_config('default_tablespace', '', true);
    FOR c IN
        SELECT * FROM bsse.migration_columns(target)
        WHERE id IS NOT NULL AND name NOT IN (SELECT column_name FROM bsse.column_indexes WHERE source = p.copy)
    LOOP
        PERFORM bsse.add_tag_index(p.copy, c.name, c.id, is_unique, plain) FROM bsse.convertible_indexes(target, c.name);
        PERFORM bsse.protect_column(p.copy, c.name, c.id);
        EXECUTE format('DROP TRIGGER "~bsse_seal" ON %s', p.copy);
    END LOOP;
    IF NOT EXISTS (SELECT FROM bsse.fences WHERE relation = p.copy) THEN
        PERFORM bsse.add_fence(p.copy, p.leaf);
    END IF;
    PERFORM bsse.add_tally(p.copy, bsse.kept_columns(p.leaf, p.copy), p.changed);
END $$;

-- The rows of a part that bsse.is_copied under this snapshot. The copy must have as many.
CREATE FUNCTION bsse.count_copy(target regclass, number integer) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET row_security = off AS $$
DECLARE
    p record;
    held bigint;
    copied bigint;
BEGIN
    SELECT * INTO STRICT p FROM bsse.migration_parts(target) WHERE part = number;
    EXECUTE format('SELECT (SELECT count(*) FROM ONLY %s), (SELECT count(*) FROM %s)', p.leaf, p.copy) INTO held, copied;
    IF held <> copied THEN
        RAISE 'table % has % rows, and its copy has %', p.leaf, held, copied
            USING ERRCODE = 'data_corrupted', HINT = 'Run bsse migrate --abandon, and start again.';
    END IF;
    RETURN held;
END $$;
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
-- A migration's switch, which is one short transaction: it empties the table, converts the columns as
-- bsse_encrypt_column would, and gives the table the files of its copy.

-- A snapshot from before the switch would miss the rows that were copied since. So for a time the
-- table has an empty index with this for its predicate, which a backend evaluates when it first plans
-- or writes on the table. It is as good as immutable: a backend that has passed gets no older snapshot.
CREATE FUNCTION bsse.fence(leaf regclass) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
       AND (SELECT relfilenode FROM pg_class WHERE oid = leaf) <> pg_relation_filenode(leaf) THEN
        RAISE 'table % was migrated after this transaction took its snapshot', leaf
            USING ERRCODE = 'serialization_failure', HINT = 'Retry the transaction.';
    END IF;
    RETURN false;
END $$;

CREATE FUNCTION bsse.add_fence(relation regclass, leaf regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE INDEX ON %s ((0)) WHERE bsse.fence(%L)', relation, leaf);
END $$;

CREATE VIEW bsse.fences AS
SELECT indexrelid::regclass AS index, indrelid::regclass AS relation
FROM pg_index JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, indexrelid)
WHERE (refclassid, refobjid) = ('pg_proc'::regclass, 'bsse.fence'::regproc);

-- COPY TO plans nothing, and so meets no fence; and it takes its snapshot before its lock, as
-- pg_dump does. If one is waiting, the switch must be tried again.
CREATE FUNCTION bsse.yield_to_copies(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_stat_clear_snapshot();
    IF EXISTS (SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
               WHERE database = datid AND datname = current_database() AND relation = ANY (bsse.table_tree(target))
                 AND mode = 'AccessShareLock' AND NOT granted AND query ~* E'\\m(copy|lock)\\M') THEN
        RAISE 'a COPY or a dump is waiting for table %', target USING ERRCODE = 'lock_not_available';
    END IF;
END $$;

-- A proxy calls this before it sends a statement on a table whose switch is announced. Returns false
-- if the switch is yet to come, and then holds it off until the transaction ends.
CREATE FUNCTION bsse.is_past_switch(target oid) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM bsse.migrations WHERE (source, stage) = (target, 'announced')) THEN
        EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', target::regclass);
        PERFORM bsse.fence(relation) FROM unnest(bsse.table_tree(target)) relation;
    END IF;
    RETURN NOT EXISTS (SELECT FROM bsse.migrations WHERE (source, stage) = (target, 'announced'));
END $$;

-- Checks that the caller owns the table and its copies, and locks them. Then it calls bsse.vacate as the
-- owner of schema bsse, bsse.convert_vacated as the caller, and bsse.adopt_copies as that owner again.
CREATE FUNCTION bsse.switch_files(source regclass) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'switch_files_wrapper';

-- As CLUSTER does at its end.
CREATE FUNCTION bsse.trade_files(one regclass, other regclass) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    UPDATE pg_class c SET relfilenode = o.relfilenode, reltablespace = o.reltablespace, relpages = o.relpages,
        reltuples = o.reltuples, relallvisible = o.relallvisible, relfrozenxid = o.relfrozenxid, relminmxid = o.relminmxid
    FROM pg_class o WHERE (c.oid, o.oid) IN ((one, other), (other, one));
END;

CREATE FUNCTION bsse.require_switchable(relation regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_class c JOIN pg_am m ON m.oid = relam, bsse.migrations
        WHERE c.oid = relation AND (relkind, relpersistence, amname, stage) = ('r', 'p', 'heap', 'announced')
          AND (source = coalesce(pg_partition_root(relation), relation)
               OR relnamespace = to_regnamespace('bsse_migration_' || number) AND NOT relispartition)) THEN
        RAISE '% is no part of a migration that is about to switch', relation USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
END $$;

-- What held for the table's rows, and so holds for its copies': the bounds of its partitions, and its
-- constraints. While it is empty, it would pass any new one.
CREATE FUNCTION bsse.switch_premises(target oid, copies oid[]) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT string_agg(concat((c.oid, relpartbound::text), ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid ORDER BY 1)),
                      '' ORDER BY c.oid)
    FROM pg_class c WHERE c.oid = ANY (bsse.table_tree(target))
    UNION ALL
    SELECT oid::text FROM pg_constraint
    WHERE ARRAY[conrelid, confrelid] && bsse.table_tree(target)::oid[] AND convalidated AND contype <> 'n'
    UNION ALL
    SELECT concat(copy, bsse.checksum_basis(copy), EXISTS (SELECT FROM bsse.tallies WHERE relation = copy)) FROM unnest(copies) copy);

-- Empties the table, if its copies have its rows, and returns bsse.switch_premises. No role's code runs
-- between the check and that. The indexes stay as they are, until their files are replaced.
CREATE FUNCTION bsse.vacate(target oid, leaves oid[], copies oid[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    leaf oid;
BEGIN
    IF NOT EXISTS (SELECT FROM bsse.migrations WHERE (source, stage) = (target, 'announced'))
       OR EXISTS (SELECT FROM pg_inherits WHERE inhrelid = target)
       OR leaves <> ARRAY(SELECT p.leaf::oid FROM bsse.migration_parts(target) p) THEN
        RAISE 'table % has no migration that is about to switch', target::regclass USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    PERFORM bsse.require_switchable(p.leaf), bsse.require_same_rows(p.leaf, p.copy) FROM unnest(leaves, copies) p (leaf, copy);
    -- A stale index ignores all but a rebuild.
    UPDATE bsse.search_indexes SET stale = '' WHERE source = target AND stale IS NULL;
    -- TRUNCATE would fire triggers, and refuse a table that a foreign key refers to.
    FOREACH leaf IN ARRAY leaves LOOP
        PERFORM bsse.use_tablespace_of(leaf);
        EXECUTE format('CREATE TABLE bsse.empty_%s () USING heap', leaf);
        PERFORM bsse.trade_files(leaf, format('bsse.empty_%s', leaf)::regclass);
        EXECUTE format('DROP TABLE bsse.empty_%s', leaf);
    END LOOP;
    RETURN bsse.switch_premises(target, copies);
END $$;

CREATE FUNCTION bsse.convert_vacated(target regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    p record;
BEGIN
    FOR p IN SELECT * FROM bsse.migration_parts(target) LOOP
        EXECUTE format('DROP TRIGGER bsse_tally ON %s', p.leaf);
    END LOOP;
    PERFORM set_config('default_tablespace', '', true);
    PERFORM bsse.convert_column(target, name, id, 'NULL') FROM bsse.migration_columns(target);
    PERFORM bsse.add_fence(leaf, leaf) FROM bsse.migration_parts(target);
END $$;

-- Converting the columns ran the owner's code, such as its indexes' expressions, which could do anything.
CREATE FUNCTION bsse.adopt_copies(target oid, leaves oid[], copies oid[], premises text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT bsse.switch_premises(target, copies) <@ premises OR EXISTS (SELECT FROM unnest(leaves) leaf WHERE pg_relation_size(leaf) > 0) THEN
        RAISE 'table % or its copy was changed during the switch', target::regclass USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    PERFORM bsse.move_files(leaf, copy) FROM unnest(leaves, copies) p (leaf, copy);
    UPDATE bsse.search_indexes SET stale = NULL WHERE source = target AND stale = '';
    IF NOT FOUND THEN
        PERFORM bsse.mark_stale(target, 'it was built during the switch of a migration');
    END IF;
END $$;

-- What decides how an index's file is read. A definition does not: f(t.*) can name two functions.
CREATE FUNCTION bsse.index_layout(index regclass) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT concat((indclass, indcollation, indoption), ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = index ORDER BY attnum))
        FROM pg_index WHERE indexrelid = index);

-- Gives the table the copy's rows and indexes, and drops the copy. The owner could have altered either,
-- so nothing is taken on trust that decides how the files are read.
CREATE FUNCTION bsse.move_files(leaf regclass, copy regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    old constant pg_class := (SELECT c FROM pg_class c WHERE oid = leaf);
    new constant pg_class := (SELECT c FROM pg_class c WHERE oid = copy);
    toast_options constant text[] := (SELECT reloptions FROM pg_class WHERE oid = old.reltoastrelid);
    i record;
BEGIN
    PERFORM bsse.require_switchable(leaf), bsse.require_switchable(copy);
    IF leaf = copy OR (old.relowner, old.relnatts) <> (new.relowner, new.relnatts) OR EXISTS (
        SELECT FROM pg_attribute a JOIN pg_attribute b USING (attnum)
        WHERE (a.attrelid, b.attrelid) = (leaf, copy) AND (a.atthasmissing OR b.atthasmissing OR b.attgenerated <> ''
           OR (a.attname, a.atttypid, a.attnotnull) <> (b.attname, b.atttypid, b.attnotnull)
           OR NOT a.attisdropped AND (a.atttypmod, a.attcollation) <> (b.atttypmod, b.attcollation)))
       OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = copy AND contype = 'n' AND NOT convalidated) THEN
        RAISE 'the columns of % differ from those of its copy', leaf
            USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run bsse migrate --abandon, and start again.';
    END IF;
    FOR i IN
        SELECT a.index, b.index AS twin, indisvalid
        FROM bsse.index_definitions(leaf) a LEFT JOIN bsse.index_definitions(copy) b USING (is_unique, definition, twin)
        LEFT JOIN pg_index ON indexrelid = b.index
    LOOP
        IF i.indisvalid IS NOT TRUE OR bsse.index_layout(i.index) <> bsse.index_layout(i.twin) THEN
            RAISE 'the copy of % has no index like %', leaf, i.index
                USING ERRCODE = 'object_not_in_prerequisite_state', HINT = 'Run bsse migrate --abandon, and start again.';
        END IF;
        PERFORM bsse.trade_files(i.index, i.twin);
    END LOOP;
    PERFORM bsse.trade_files(leaf, copy);
    -- Dropped columns take on the copy's layout, by which records stored elsewhere would be misread.
    IF EXISTS (SELECT FROM bsse.row_type_users(leaf)) THEN
        RAISE 'the row type of % is in use', leaf USING ERRCODE = 'dependent_objects_still_exist';
    END IF;
    UPDATE pg_attribute a SET attlen = b.attlen, attalign = b.attalign, attbyval = b.attbyval FROM pg_attribute b
    WHERE (a.attrelid, b.attrelid, a.attnum) = (leaf, copy, b.attnum) AND a.attisdropped;

    -- Rows name their TOAST table by its OID, so that changes hands whole.
    UPDATE pg_class SET reltoastrelid = CASE oid WHEN leaf THEN new.reltoastrelid ELSE old.reltoastrelid END
    WHERE oid IN (leaf, copy);
    UPDATE pg_depend SET refobjid = CASE refobjid WHEN leaf THEN copy ELSE leaf END
    WHERE classid = 'pg_class'::regclass AND objid IN (old.reltoastrelid, new.reltoastrelid) AND deptype = 'i';
    EXECUTE format('DROP TABLE %s', copy);
    -- No lock keeps a schema's name. A copy that stayed would misread the files that it now has.
    IF EXISTS (SELECT FROM pg_class WHERE oid = copy) THEN
        RAISE 'the schema of the copy of % was renamed during the switch', leaf USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
    UPDATE pg_class SET relname = 'pg_toast_' || leaf::oid, reloptions = toast_options WHERE oid = new.reltoastrelid;
    UPDATE pg_class SET relname = format('pg_toast_%s_index', leaf::oid)
    WHERE oid = (SELECT indexrelid FROM pg_index WHERE indrelid = new.reltoastrelid);
END $$;

-- A column's defaults, on the table and its partitions. A sealed session makes no value from the
-- server's plaintext, so the client seals those that are constant. `plain` is in binary format.
CREATE FUNCTION bsse.plain_defaults(target regclass, target_column text)
RETURNS TABLE (relation oid, is_constant boolean, plain bytea)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET datestyle = ISO SET extra_float_digits = 3 AS $$
DECLARE
    reading text;
BEGIN
    FOR relation, is_constant, reading IN
        SELECT d.relation, d.is_constant, format('SELECT %s(%s)', send, expression) FROM bsse.column_defaults(target, target_column) d
    LOOP
        plain := NULL;
        IF is_constant THEN
            EXECUTE reading INTO plain;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

CREATE FUNCTION bsse.set_default(relation regclass, name text, sealed text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('ALTER TABLE ONLY %s ALTER %I SET DEFAULT %L', relation, name, sealed);
END $$;

CREATE FUNCTION bsse.switch_migration(target regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    p record;
BEGIN
    PERFORM bsse.lock_as_owner(target, true);
    PERFORM bsse.check_migration(target), bsse.refuse_blockers(target, ARRAY(SELECT name FROM bsse.migration_columns(target)));
    FOR p IN SELECT * FROM bsse.migration_parts(target) LOOP
        IF NOT bsse.is_copied(target, p.part) THEN
            RAISE 'the copy of % is behind', p.leaf USING ERRCODE = 'object_not_in_prerequisite_state';
        END IF;
        EXECUTE format('DROP TRIGGER bsse_migration ON %s; DROP FUNCTION %s_key', p.leaf, p.changed);
    END LOOP;
    PERFORM bsse.switch_files(target);
    EXECUTE format('DROP SCHEMA %I CASCADE', bsse.migration_schema(target));
    PERFORM bsse.note_migration(target, 'switched');
END $$;
CREATE VIEW bsse_indexes AS
SELECT source, 'search' AS kind, storage, segments, bytes, pending, state,
       NULL AS column_name, NULL::integer AS bits, NULL::boolean AS is_unique
FROM (SELECT source FROM bsse.search_indexes WHERE has_any_column_privilege(source, 'SELECT') ORDER BY number OFFSET 0) readable,
     bsse.search_index_figures(source)
UNION ALL
SELECT source, 'blind', NULL, NULL, bytes, NULL, CASE WHEN is_whole THEN 'ready' ELSE 'partial' END,
       column_name, bits, is_unique
FROM bsse.protected_columns
WHERE bits > 0 AND source = coalesce(pg_partition_root(source), source) AND has_any_column_privilege(source, 'SELECT')
  AND source::text !~ '^bsse_migration_[0-9]+[.]';
-- DDL that would store what encryption hides, or that a restore could not repeat without keys.
--
-- Statements are looked at as they start, and indexes before they are built: see
-- src/column/refusal.rs. Tables are looked at before they are rewritten and when a statement ends.

CREATE FUNCTION bsse.holds_ciphertext(type oid) RETURNS boolean
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'holds_ciphertext_wrapper';

CREATE FUNCTION bsse.needs_keys(expression pg_node_tree) RETURNS boolean
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'needs_keys_wrapper';

CREATE FUNCTION bsse.refuse(what text, subject text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    SELECT * INTO STRICT r FROM (VALUES
        ('index', 'an ordinary index on encrypted %s would store its order or its values',
         'Use bsse_create_blind_index() for lookups, with is_unique => true in place of UNIQUE. To encrypt an indexed column, use bsse_encrypt_column().'),
        ('predicate', 'an index predicate cannot read encrypted %s: a restore has no keys',
         'Test it with IS NULL alone, or keep a plain column for the predicate.'),
        ('check', 'a check cannot read encrypted %s: a restore has no keys',
         'Test it with IS NULL alone, or check values in a trigger or in the application.'),
        ('generated column', 'a generated column cannot read encrypted %s: a restore has no keys',
         'Fill an encrypted column from a trigger or in the application.'),
        ('partition key', 'a partition key cannot read encrypted %s: a restore has no keys',
         'Partition by a plain column.'),
        ('foreign key', 'a foreign key cannot use encrypted %s: a restore has no keys',
         'Refer to the row by a plain key.'),
        ('statistics', 'statistics on encrypted %s would store its frequencies or its values',
         'Leave encrypted columns out of the statistics object.'),
        ('type change', 'changing the type of encrypted %s could decrypt it for good',
         'If that is what you want, use bsse_decrypt_column(). If not, take the change out of the migration.')
    ) refusals (name, message, hint) WHERE name = what;
    RAISE USING MESSAGE = format(r.message, subject), HINT = r.hint, ERRCODE = 'feature_not_supported';
END $$;

-- "column x", for the first of these columns that holds ciphertext; else NULL.
CREATE FUNCTION bsse.first_encrypted(relation oid, numbers int2[]) RETURNS text LANGUAGE sql STABLE
RETURN (SELECT format('column %I', attname) FROM pg_attribute
        WHERE attrelid = relation AND attnum = ANY (numbers) AND bsse.holds_ciphertext(atttypid)
        ORDER BY attnum LIMIT 1);

CREATE FUNCTION bsse.check_index(index oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM bsse.refuse(what, subject)
    FROM pg_index JOIN pg_opclass c ON c.oid = indclass[0], LATERAL (VALUES
        ('index', CASE WHEN indnatts > 1 OR opcnamespace <> 'bsse'::regnamespace OR opcname !~ '_tags$'
                       THEN bsse.first_encrypted(indrelid, (indkey::int2[])[0:indnkeyatts - 1]) END),
        ('index', CASE WHEN bsse.needs_keys(indexprs) THEN 'data' END),
        ('predicate', CASE WHEN bsse.needs_keys(indpred) THEN 'data' END)) faults (what, subject)
    WHERE indexrelid = index AND subject IS NOT NULL;
END $$;

CREATE FUNCTION bsse.check_table(relation oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM bsse.refuse(what, subject) FROM (
        SELECT 'check', coalesce(bsse.first_encrypted(relation, conkey), 'data')
        FROM pg_constraint WHERE conrelid = relation AND bsse.needs_keys(conbin)
        UNION ALL
        SELECT 'foreign key', bsse.first_encrypted(relation, conkey)
        FROM pg_constraint WHERE conrelid = relation AND contype = 'f'
        UNION ALL
        SELECT 'generated column', 'data'
        FROM pg_attrdef JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
        WHERE adrelid = relation AND attgenerated <> '' AND bsse.needs_keys(adbin)
        UNION ALL
        SELECT 'partition key', CASE WHEN bsse.needs_keys(partexprs) THEN 'data' ELSE bsse.first_encrypted(relation, partattrs) END
        FROM pg_partitioned_table WHERE partrelid = relation
        UNION ALL
        SELECT 'statistics', CASE WHEN bsse.needs_keys(stxexprs) THEN 'data' ELSE bsse.first_encrypted(relation, stxkeys) END
        FROM pg_statistic_ext WHERE stxrelid = relation
    ) faults (what, subject) WHERE subject IS NOT NULL;
END $$;

-- The relations that hold this type, at any depth of arrays, domains, ranges and records.
CREATE FUNCTION bsse.relations_using(type oid) RETURNS SETOF oid LANGUAGE sql STABLE ROWS 1
BEGIN ATOMIC
    WITH RECURSIVE holder (type, relation) AS (
        VALUES (type, NULL::oid)
        UNION
        SELECT coalesce(c.reltype, objid), c.oid
        FROM holder h JOIN pg_depend ON (refclassid, refobjid) = ('pg_type'::regclass, h.type)
        LEFT JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid)
        WHERE classid IN ('pg_type'::regclass, 'pg_class'::regclass))
    SELECT relation FROM holder WHERE relation IS NOT NULL;
END;

CREATE FUNCTION bsse.columns_before_ddl() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'before_ddl_wrapper';

CREATE FUNCTION bsse.columns_before_rewrite() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM bsse.check_table(pg_event_trigger_table_rewrite_oid());
END $$;

CREATE FUNCTION bsse.columns_after_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    c record;
BEGIN
    FOR c IN SELECT classid::regclass, objid FROM pg_event_trigger_ddl_commands() LOOP
        CASE c.classid
        WHEN 'pg_class'::regclass THEN
            PERFORM bsse.check_table(relation), bsse.spare_from_analyze(relation)
            FROM unnest(bsse.table_tree(c.objid)) relation;
            -- A record type, such as a table's, may have gained an encrypted field while columns were using it.
            PERFORM bsse.check_table(relation), bsse.spare_from_analyze(relation), bsse.check_index(indexrelid)
            FROM pg_class r, bsse.relations_using(r.reltype) relation LEFT JOIN pg_index ON indrelid = relation
            WHERE r.oid = ANY (bsse.table_tree(c.objid)) AND bsse.holds_ciphertext(r.reltype);
        WHEN 'pg_statistic_ext'::regclass THEN
            PERFORM bsse.check_table(stxrelid) FROM pg_statistic_ext WHERE oid = c.objid;
        WHEN 'pg_type'::regclass THEN
            PERFORM bsse.refuse('check', format('domain %s', contypid::regtype))
            FROM pg_constraint WHERE contypid = c.objid AND bsse.needs_keys(conbin);
        ELSE NULL;
        END CASE;
    END LOOP;
END $$;

-- LIKE can copy a unique blind index without its check. This runs as the table's creator.
CREATE FUNCTION bsse.columns_after_create() RETURNS event_trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM bsse.add_tag_checks(objid) FROM pg_event_trigger_ddl_commands() WHERE command_tag = 'CREATE TABLE';
END $$;

CREATE EVENT TRIGGER bsse_columns_after_create ON ddl_command_end WHEN TAG IN ('CREATE TABLE', 'CREATE SCHEMA')
    EXECUTE FUNCTION bsse.columns_after_create();
CREATE EVENT TRIGGER bsse_columns_before_ddl ON ddl_command_start EXECUTE FUNCTION bsse.columns_before_ddl();
CREATE EVENT TRIGGER bsse_columns_before_rewrite ON table_rewrite EXECUTE FUNCTION bsse.columns_before_rewrite();
CREATE EVENT TRIGGER bsse_columns_after_ddl ON ddl_command_end EXECUTE FUNCTION bsse.columns_after_ddl();
ALTER EVENT TRIGGER bsse_columns_after_create ENABLE ALWAYS;
ALTER EVENT TRIGGER bsse_columns_before_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER bsse_columns_before_rewrite ENABLE ALWAYS;
ALTER EVENT TRIGGER bsse_columns_after_ddl ENABLE ALWAYS;
-- Who may use what. docs/privileges.md has the rules, and sql/privileges_catalog.sql checks them.
SET LOCAL search_path = pg_catalog, pg_temp;

-- Takes away all that ALTER DEFAULT PRIVILEGES has given others on an object. `acl` is its list.
CREATE FUNCTION bsse.revoke_all(object text, acl aclitem[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    grantees constant text := (
        SELECT string_agg(DISTINCT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, ', ')
        FROM aclexplode(acl) WHERE grantee <> grantor);
BEGIN
    IF grantees IS NOT NULL THEN
        EXECUTE format('REVOKE ALL ON %s FROM %s', object, grantees);
    END IF;
END $$;

-- The tables of search indexes and of shards are made later, by bsse or by a restore.
CREATE FUNCTION bsse.close_new_tables() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM bsse.revoke_all(object_identity, relacl)
    FROM pg_event_trigger_ddl_commands() JOIN pg_class c ON (classid, objid) = (c.tableoid, c.oid) WHERE schema_name = 'bsse';
END $$;

CREATE EVENT TRIGGER bsse_close_new_tables ON ddl_command_end WHEN TAG IN ('CREATE TABLE', 'CREATE FOREIGN TABLE')
    EXECUTE FUNCTION bsse.close_new_tables();
ALTER EVENT TRIGGER bsse_close_new_tables ENABLE ALWAYS;

SELECT bsse.revoke_all('SCHEMA bsse', nspacl) FROM pg_namespace WHERE nspname = 'bsse';
SELECT bsse.revoke_all(oid::regclass::text, relacl) FROM pg_class WHERE relnamespace = 'bsse'::regnamespace;
GRANT USAGE ON SCHEMA bsse TO PUBLIC;
GRANT SELECT ON bsse.bsse_indexes, bsse.column_indexes, bsse.column_triggers, bsse.protected_columns,
    bsse.migrations, bsse.migration_news, bsse.fences TO PUBLIC;

DO $$
DECLARE
    types constant oid[] := ARRAY(SELECT oid FROM pg_type WHERE typnamespace = 'bsse'::regnamespace AND typtype = 'b' AND typelem = 0);
    -- Open to all, beside the functions of the types and the bsse_ functions that are not SECURITY
    -- DEFINER. Each runs with the caller's privileges, or checks them.
    helpers constant name[] := '{
        relay, newest_grant, may_create_keyrings, session_keyring, require_login, round_trips, call_vault,

        column_types, encrypted_kind, primary_key, table_tree, require_table, lock_as_owner, use_tablespace_of,

        seal_row, change_column, lock_column, lock_encrypted_column, column_id, adopt_column, add_tag_index, tag_checks,
        add_tag_checks, protect_column, unprotect_column, convertible_indexes, column_dependents, refuse_dependents,
        column_defaults, sealing_defaults, retype_column, encrypted_type, converted_column_id, convert_column,

        follow_writes, note_replicated_write, in_logical_replication, search_index_figures,
        dumped_tables, dumped_search_indexes, shard_home,

        count_by_epoch, reencrypt_rows, reencrypt_index, may_commit, outlast_writers,

        note_migration, migration_schema, migration_columns, migration_parts, index_definitions, migration_shape,
        check_migration, row_type_users, migration_blockers, refuse_blockers, abandon_migration, reseal_all, key_list,
        create_copy, mirror_indexes, follow_changes, begin_migration, migration_progress, migration_read, is_copied,
        migration_write, index_copy, count_copy, tally_row, take_checksums, update_checksum, kept_columns, add_tally,
        forget_checksums, fence, add_fence, is_past_switch, switch_files, convert_vacated, plain_defaults, set_default,
        switch_migration}';
    f record;
BEGIN
    PERFORM bsse.revoke_all('TYPE ' || oid::regtype, typacl) FROM pg_type WHERE oid = ANY (types);
    EXECUTE format('GRANT USAGE ON TYPE %s TO PUBLIC', array_to_string(types::regtype[], ', '));

    FOR f IN
        SELECT p.oid::regprocedure AS name, proacl,
               proname = ANY (helpers) OR proname ~ '^bsse_' AND NOT prosecdef
                   OR (proargtypes::oid[] || prorettype) && types AND 'internal'::regtype <> ALL (proargtypes) AS is_open,
               lanname = 'plpgsql' AND prokind = 'f' AND 'search_path=pg_catalog, pg_temp' <> ALL (coalesce(proconfig, '{}')) AS needs_path
        FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE pronamespace = 'bsse'::regnamespace
    LOOP
        -- With no list, a function is open to all.
        IF f.proacl IS NOT NULL OR NOT f.is_open THEN
            PERFORM bsse.revoke_all('ROUTINE ' || f.name, coalesce(f.proacl, acldefault('f', to_regrole(quote_ident(current_user)))));
            IF f.is_open THEN
                EXECUTE format('GRANT EXECUTE ON ROUTINE %s TO PUBLIC', f.name);
            END IF;
        END IF;
        -- Even a function that only ours call needs this. PL/pgSQL looks up the types of variables
        -- once a connection, under the search_path of whoever calls first.
        IF f.needs_path THEN
            EXECUTE format('ALTER FUNCTION %s SET search_path = pg_catalog, pg_temp', f.name);
        END IF;
    END LOOP;
END $$;

-- What is for users moves to the extension's schema. The types go last, as the others' names hold theirs.
DO $$
DECLARE
    own constant regnamespace := 'bsse';
    object text;
BEGIN
    FOREACH object IN ARRAY
        ARRAY(SELECT 'ROUTINE ' || oid::regprocedure FROM pg_proc WHERE pronamespace = own AND (proname ~ '^bsse_' OR prokind = 'a'))
        || ARRAY(SELECT 'OPERATOR ' || oid::regoperator FROM pg_operator WHERE oprnamespace = own AND oprname = '@@')
        || ARRAY(SELECT 'VIEW ' || oid::regclass FROM pg_class WHERE relnamespace = own AND relname ~ '^bsse_')
        || ARRAY(SELECT 'TYPE ' || oid::regtype FROM pg_type WHERE typnamespace = own AND typname ~ '^bsse_' AND typtype = 'b')
    LOOP
        EXECUTE format('ALTER %s SET SCHEMA %s', object, (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'bsse'));
    END LOOP;
END $$;
