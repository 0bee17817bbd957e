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
