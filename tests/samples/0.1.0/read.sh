#!/usr/bin/env bash
# Reads all of the sample, and writes to it. It runs in a sandbox's folder, which has the sample's
# files, once the dump is restored.
set -euo pipefail
export BSSE_PASSWORD=sample PGTZ=UTC
direct() { psql -XAtq -v ON_ERROR_STOP=1 "$@"; }
sealed() { direct -p "$BSSE_PROXY_PORT" "$@"; }
owner() { bsse --keyring sealed --member ana "$@"; }

direct -f index-pages.sql | diff index-pages -

# use WAY BASE
use() {
    echo "-- $1"
    "$1" -v keyring="$1" -v base="$2" -v kept="kept_$1" <<'SQL'
SET bsse.search_table = mail;
SELECT bsse_login(:'keyring', 'bo', 'reads') AS token \gset
SELECT a, b, c, d, e, f, g, h, i, j, k, l FROM kinds WHERE id = :base + 1;
SELECT bsse_login(:'keyring', 'ana', 'sample') AS token \gset
SELECT member, access FROM bsse_members() WHERE login = 'password' ORDER BY 1;

INSERT INTO :"kept" DEFAULT VALUES;
SELECT usual, count(*) FROM :"kept" GROUP BY usual;
SELECT list FROM :"kept" WHERE long LIKE 'filler %filler ';
SELECT total FROM :"kept" WHERE total IS NOT NULL;

SET enable_seqscan = off;
SELECT id - :base FROM person WHERE email = 'KIM@example.com';
SELECT id - :base FROM person WHERE town = 'Oslo' ORDER BY 1;
INSERT INTO person VALUES (:base + 4, 'LEE@example.com', 'Rome', 1) ON CONFLICT (email) DO NOTHING;
SELECT age FROM person WHERE id BETWEEN :base AND :base + 99 ORDER BY age;

SELECT id - :base FROM bsse_search('gas', top => 10) ORDER BY rank;
SELECT id - :base FROM bsse_search('"natural gas" OR cafe size:21 OR pipel* OR filler OR dead');
SELECT id - :base FROM bsse_search('NOT sent:*');
INSERT INTO mail VALUES (:base + 7, 'New', 'Pricing', '2002-01-01', 70);
SELECT bsse_merge('mail') AS merged \gset
SELECT id - :base FROM bsse_search('price sort:-sent') ORDER BY rank;

SELECT bsse_vault('letters', '{"op": "find", "query": "dear size:>2", "scoring": "tfidf"}');
SELECT bsse_vault('letters', '{"op": "put", "docs": [{"id": "d", "text": "Dear elk"}]}');
SELECT bsse_vault('letters', '{"op": "get", "id": "a"}');
SELECT bsse_vault('letters', '{"op": "get", "id": "b"}');
SELECT bsse_vault('books', '{"op": "find", "query": "heron sort:day", "scoring": "tfidf"}');
SELECT bsse_vault('visits', '{"op": "find", "query": "cough", "scoring": "tfidf"}');
SELECT bsse_vault('visits', '{"op": "put", "docs": [{"id": "d", "text": "A cold"}]}');
SELECT bsse_vault('visits', '{"op": "get", "id": "a"}');
SQL
}
use direct 0
use sealed 100

echo '-- a view, and shards'
for shard in east west; do
    createdb "$shard"
    pg_restore --exit-on-error --dbname="$shard" "$shard.dump"
    direct -v shard="$shard" <<'SQL'
\getenv password PGPASSWORD
ALTER SERVER :"shard" OPTIONS (SET host :'HOST', SET port :'PORT');
CREATE USER MAPPING FOR CURRENT_USER SERVER :"shard" OPTIONS (password :'password');
SQL
done
direct <<'SQL'
SELECT bsse_login('direct', 'bea', 'writes') AS token \gset
TABLE gassy;
SELECT key FROM bsse_search('storm sort:-cost', 'log') ORDER BY rank;
SELECT key FROM bsse_search('mood:wild lasted:<"2 hours"', 'log');
SELECT row_count FROM bsse_verify('log');
DELETE FROM log WHERE place = 'sea';
SELECT bsse_count('storm', 'log');
SQL

echo '-- checkpoints'
direct -v checkpoint="$(<checkpoint)" <<'SQL'
SELECT bsse_login('direct', 'ana', 'sample') AS token \gset
SELECT count(*) FROM bsse_verify('mail', :'checkpoint');
SQL
owner verify --quiet mail
owner vault check letters >/dev/null
owner vault check books >/dev/null

echo '-- devices'
sealed <<'SQL'
SELECT bsse_login('sensors', 'ana', 'sample') AS token \gset
SELECT name, withdrawn, comparable FROM bsse_device_keys() ORDER BY 1;
SELECT body FROM reading WHERE bsse_matches(filter, body, bsse_trapdoor('*', 'smoke')) ORDER BY id;
SQL

echo '-- certificate and recovery keys'
chmod 600 kim.key
bsse search cafe --table mail --all --keyring sealed --cert kim.pem --cert-key kim.key
{ bsse keyring members --keyring sealed --cert cy.pem --cert-key kim.key || true; } 2>&1 | grep -o 'SQLSTATE 28...'
bsse keyring recover --keyring sealed --member dee --recovery-key-file sealed-recovery.key >/dev/null
bsse search cafe --table mail --all --keyring sealed --member dee
direct -v key="$(<direct-recovery.key)" <<'SQL'
SELECT bsse_recover('direct', :'key', 'dee', 'new') AS recovered \gset
SELECT bsse_login('direct', 'dee', 'new') AS token \gset
SELECT id FROM bsse_search('cafe', 'mail');
SQL

echo '-- trust files'
sealed -c "SELECT bsse_login('sealed', 'ana', 'sample')" -c "INSERT INTO pinned VALUES ('clear')" &>/dev/null || true
direct -c "SELECT count(*) FROM pinned WHERE secret = 'clear'"
bsse trust --trust-file sgx-trust.toml --show --json | grep -o '"measurements":[^]]*]'
