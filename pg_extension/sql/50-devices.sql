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
