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
