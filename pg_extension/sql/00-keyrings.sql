\echo Use "CREATE EXTENSION bsse" to load this file. \quit

-- What users call is in the extension's schema and starts with bsse_. All else is in schema bsse.

DO $$
BEGIN
    IF pg_catalog.getdatabaseencoding() <> 'UTF8' THEN
        RAISE 'bsse needs a database whose encoding is UTF8' USING ERRCODE = 'feature_not_supported';
    END IF;
END $$;

CREATE SCHEMA bsse;
GRANT USAGE ON SCHEMA bsse TO PUBLIC;

-- A record opens only with the worker's key and a password, or with the recovery key.
CREATE TABLE bsse.keyrings (
    id uuid PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    record bytea NOT NULL
);
SELECT pg_extension_config_dump('bsse.keyrings', '');

CREATE FUNCTION bsse_create_keyring(keyring text, member text, password text) RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'create_keyring_wrapper';

CREATE FUNCTION bsse_login(keyring text, member text, password text, local boolean DEFAULT false)
RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'login_wrapper';

CREATE FUNCTION bsse_logout() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'logout_wrapper';

-- Carries a message of the sealed channel to the worker, and its answer back.
CREATE FUNCTION bsse.relay(message bytea) RETURNS bytea
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'relay_wrapper';

CREATE FUNCTION bsse_status()
RETURNS TABLE (worker_version text, attestation text, keyring text, member text, channel text)
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'status_wrapper';

