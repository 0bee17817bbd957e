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
