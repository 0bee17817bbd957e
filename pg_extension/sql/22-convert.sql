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
