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
