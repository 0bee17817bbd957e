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

