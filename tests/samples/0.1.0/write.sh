#!/usr/bin/env bash
# Stores a little of everything, and copies it here. `make sample` runs it in a new sandbox.
set -euo pipefail
sensors=$(realpath -- "${CARGO_TARGET_DIR:-target}/debug/examples/sensors")
cd -- "$(dirname -- "$0")"
[[ ! -e database.dump ]] || { echo "this sample exists; a new release gets a new folder" >&2 && exit 1; }

export BSSE_PASSWORD=sample BSSE_TRUST=$BSSE_SANDBOX/trust.toml
direct() { psql -XAtq -v ON_ERROR_STOP=1 "$@"; }
sealed() { direct -p "$BSSE_PROXY_PORT" "$@"; }
owner() { bsse --keyring sealed --member ana "$@"; }

direct -c 'CREATE EXTENSION bsse'
direct -c "SELECT bsse_create_keyring('direct', 'ana', 'sample')" >direct-recovery.key
owner keyring create >sealed-recovery.key

sealed -o /dev/null <<'SQL'
CREATE TABLE kinds (id int PRIMARY KEY, a bsse_text, b bsse_citext, c bsse_bytea, d bsse_int4, e bsse_int8,
    f bsse_numeric, g bsse_float8, h bsse_bool, i bsse_date, j bsse_timestamptz, k bsse_uuid, l bsse_jsonb);
CREATE TABLE person (id int PRIMARY KEY, email bsse_citext, town bsse_text, age bsse_int4);
CREATE TABLE mail (id int PRIMARY KEY, subject bsse_text, body bsse_text, sent bsse_date, size int);
CREATE TABLE pinned (secret bsse_text);
CREATE TABLE gone (secret bsse_text);
SQL

# All else that the proxy's catalog can hold.
direct <<'SQL'
CREATE DOMAIN code AS bsse_text;
CREATE TYPE pair AS (code code, n int);
CREATE FUNCTION hits(query bsse_query) RETURNS bsse_int8 LANGUAGE sql RETURN bsse_count(query, 'mail');
SQL

# fill WAY BASE: the same rows for each keyring, under two epochs, with ids from BASE + 1.
fill() {
    "$1" -v keyring="$1" -v base="$2" -v kept="kept_$1" >/dev/null <<'SQL'
SELECT bsse_login(:'keyring', 'ana', 'sample');
SELECT bsse_create_blind_index('person', 'email', is_unique => true);
SELECT bsse_create_blind_index('person', 'town', bits => 8);
SELECT bsse_create_search_index('mail', '{subject,body}', '{sent,size}', language => 'english', unaccent => true);
SELECT bsse_allow('person', 'age', 'order');
INSERT INTO kinds VALUES (:base + 1, 'Grüße', 'MiXed', '\x00ff', -7, 9007199254740993, 1.250, 0.1, true, '2001-05-14',
    '2001-05-14 09:00+02', '00112233-4455-6677-8899-aabbccddeeff', '{"b": [1, null], "a": "x"}');
INSERT INTO person VALUES (:base + 1, 'Kim@example.com', 'Oslo', 41), (:base + 2, 'lee@example.com', 'Lima', 29);
INSERT INTO mail VALUES (:base + 1, 'Gas prices', 'The price of natural gas rose.', '2001-05-14', 10),
    (:base + 2, 'Café', 'No gas, and no power.', '2001-06-02', 20), (:base + 3, NULL, NULL, NULL, NULL),
    (:base + 4, 'Gone', 'A dead row about gas.', '2001-07-01', 40);
SELECT bsse_reindex('mail');
DELETE FROM mail WHERE id = :base + 4;
SELECT bsse_checkpoint('mail');

\set long `printf 'filler %.0s' $(seq 700)`
CREATE TABLE public.:"kept" (usual bsse_text DEFAULT 'by default', list bsse_text[], total bsse_int8, long bsse_text);
SELECT bsse_allow(:'kept', 'usual', 'equality');
INSERT INTO :"kept" (list, long) VALUES ('{x,NULL,y}', :'long');
INSERT INTO :"kept" (total) SELECT sum(age) FROM person WHERE id > :base;

SELECT bsse_create_vault('dropped', '{text}');
SELECT bsse_drop_vault('dropped');
SELECT bsse_create_vault('books', '{text}', '{day:date,shelf}', language => 'english');
\set long `printf 'filler %.0s' $(seq 9400)`
\set request '{"op": "put", "docs": [{"id": "a", "text": "Herons ' :long '"}, {"id": "b", "text": "A heron", "day": "2001-05-14"}]}'
SELECT bsse_vault('books', :'request');
SELECT bsse_vault('books', '{"op": "compact"}');

SELECT bsse_add_member('bo', 'reads', 'reader');
SELECT bsse_add_member('bea', 'writes');
SELECT bsse_add_member('cy', 'revoked');
SELECT bsse_revoke_member('cy');
SELECT bsse_login(:'keyring', 'ana', 'sample');
INSERT INTO person VALUES (:base + 3, 'ola@example.com', 'Oslo', 35);

SELECT bsse_create_vault('letters', '{text}', '{size}');
SELECT bsse_create_vault('visits', '{text}', '{size}', 'oblivious', capacity => 4, document_size => 128);
SELECT bsse_vault('letters', '{"op": "put", "docs": [{"id": "a", "text": "Dear heron", "size": 1}, {"id": "b", "text": "Dear vole"}]}');
SELECT bsse_vault('letters', '{"op": "put", "docs": [{"id": "c", "text": "Dear ibis", "size": 3}]}');
SELECT bsse_vault('letters', '{"op": "delete", "id": "b"}');
SELECT bsse_vault('visits', '{"op": "put", "docs": [{"id": "a", "text": "A dry cough", "size": 1}, {"id": "b", "text": "A cough"}]}');
SELECT bsse_vault('visits', '{"op": "delete", "id": "b"}');
SQL
}

# leave_pending WAY BASE: a small batch, and two large enough to have segments of their own.
leave_pending() {
    "$1" -v keyring="$1" -v base="$2" >/dev/null <<'SQL'
SELECT bsse_login(:'keyring', 'ana', 'sample');
\set long `printf 'filler %.0s' $(seq 40000)`
INSERT INTO mail VALUES (:base + 5, 'Pipes', 'Gas pipelines, priced.', '2001-08-01', 50), (:base + 6, 'Long', :'long', NULL, 0);
DELETE FROM mail WHERE id = :base + 6;
UPDATE mail SET size = 21 WHERE id = :base + 2;
SQL
}

fill direct 0
fill sealed 100

# Constants in a view; and an index of partitions, with a composite key and plain filters, on two shards.
for shard in east west; do
    createdb "$shard"
    direct -d "$shard" -c 'CREATE TABLE bsse_blocks (layout uuid, segment uuid NOT NULL, label bytea, value bytea NOT NULL,
        PRIMARY KEY (layout, label))'
done
direct -o /dev/null <<'SQL'
SELECT bsse_login('direct', 'ana', 'sample');
CREATE VIEW gassy AS SELECT id FROM bsse_search('gas', 'mail') JOIN person USING (id) WHERE town = 'Oslo';

CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE TABLE log (place text, at timestamptz, entry bsse_text, mood mood, lasted interval, cost bsse_numeric,
    PRIMARY KEY (place, at)) PARTITION BY LIST (place);
CREATE TABLE log_sea PARTITION OF log FOR VALUES IN ('sea');
CREATE TABLE log_other PARTITION OF log DEFAULT;
INSERT INTO log VALUES ('sea', '2001-05-14 09:00+02', 'A storm', 'wild', '90 min', 2.50),
    ('land, dry', '2001-05-15 00:00Z', 'No storm', 'calm', '1 day', -1);
SELECT bsse_create_search_index('log', '{entry}', '{mood,lasted,cost}', positions => false);

CREATE EXTENSION postgres_fdw;
CREATE SERVER east FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname 'east');
CREATE SERVER west FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname 'west');
\getenv password PGPASSWORD
CREATE USER MAPPING FOR CURRENT_USER SERVER east OPTIONS (password :'password');
CREATE USER MAPPING FOR CURRENT_USER SERVER west OPTIONS (password :'password');
SELECT bsse_shard('log', '{east,west}');
SQL

openssl req -x509 -newkey ed25519 -noenc -subj '/CN=Sample CA' -days 36500 -keyout ca.key -out ca.pem 2>/dev/null
openssl req -new -newkey ed25519 -noenc -subj /CN=kim -keyout kim.key 2>/dev/null |
    openssl x509 -req -CA ca.pem -CAkey ca.key -days 36500 -out kim.pem 2>/dev/null
openssl req -new -key kim.key -subj /CN=cy | openssl x509 -req -CA ca.pem -CAkey ca.key -days 36500 -out cy.pem 2>/dev/null
owner keyring trust-ca ca.pem
rm ca.key ca.pem

owner verify mail >/dev/null
direct -c "SELECT bsse_login('direct', 'ana', 'sample')" -c "SELECT bsse_checkpoint('mail')" | tail -n 1 >checkpoint
leave_pending direct 0
leave_pending sealed 100

"$sensors" "$(bsse-worker public-key --key "$BSSE_SANDBOX/worker.key")" >/dev/null
bsse --keyring sensors --member ana device withdraw kiln >/dev/null
bsse --keyring sensors --member ana device allow-comparisons attic >/dev/null
direct -c 'DELETE FROM reading WHERE id NOT IN (1, 18, 163)'

# The proxy's pinned catalog is then all that says that this column is encrypted.
direct -c 'DROP TABLE pinned, gone' -c 'CREATE TABLE pinned (secret text)'
sealed -c 'TABLE pinned'

printf '[enclave]\nmeasurements = ["%064d"]\n' 1 |
    bsse trust --trust-file "$BSSE_SANDBOX/sgx-trust.toml" --sgx-policy /dev/stdin --collateral /dev/null >/dev/null

direct -c 'VACUUM FULL person'
direct -f index-pages.sql >index-pages
# With no user mapping, a restored copy connects to nothing until it is told where its shards are.
for shard in east west; do
    direct -c "DROP USER MAPPING FOR CURRENT_USER SERVER $shard"
    pg_dump --format=custom --file="$shard.dump" "$shard"
done
pg_dump --format=custom --file=database.dump
cp -R "$BSSE_SANDBOX"/{worker.key,trust.toml,trust.catalogs,sgx-trust.toml} .
