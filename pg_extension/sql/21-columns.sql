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
