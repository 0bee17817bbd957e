-- Vaults on a direct connection: each request, the types of fields, and the refusals.
CREATE EXTENSION bsse;
\set VERBOSITY terse
\pset tuples_only on
\pset format unaligned
SELECT bsse_create_vault('notes', '{body}');
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT FROM bsse_create_keyring('zenith', 'zoe', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset

CREATE FUNCTION ask(request jsonb) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN bsse_vault('notes', request::bsse_jsonb)::jsonb;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
CREATE FUNCTION ids(query text) RETURNS jsonb LANGUAGE sql
RETURN jsonb_path_query_array(bsse_vault('notes', jsonb_build_object('op', 'find', 'query', query)::bsse_jsonb)::jsonb, '$.hits.id');

SELECT bsse_create_vault('notes', '{title,tags}', '{size,due,done,owner,code:text}', language => 'english');
SELECT ask('{"op": "find", "query": "* size:>1"}'), ask('{"op": "get", "id": "a"}'), ask('{"op": "check"}');

-- Filter fields take the types of their first values. Of two documents with one id, the later stays.
SELECT ask('{"op": "put", "docs": [
    {"id": "a", "title": "superseded"},
    {"id": "a", "title": "Mending nets", "size": 99, "due": "2001-05-14T23:00:00-02:00", "done": true, "owner": "kim", "code": 10},
    {"id": "b", "title": "A mended sail", "tags": ["boats", 1970, null], "size": 100.5, "due": "2001-05-14", "code": "9"},
    {"id": 7, "title": null, "other": {"exact": 12345678901234567890.10}}]}');
SELECT query, ids(query) FROM unnest(ARRAY[
    'mend', 'superseded', '"mended sail"', 'tags:1970', 'boat*', '-title:net', 'size:>=100', 'due:2001-05-15',
    'done:true', 'owner:kim', '* sort:-size', '* sort:code']) query;
SELECT ask('{"op": "get", "id": "7"}');
SELECT ask('{"op": "find", "query": "mend", "top": 1, "skip": 1}');
SELECT ask('{"op": "delete", "id": 7}'), ask('{"op": "delete", "id": 7}'), ask('{"op": "get", "id": 7}');

-- A refusal repeats nothing of the request, and stores none of it.
SELECT ask(request::jsonb) FROM unnest(ARRAY[
    '[]', '{}', '{"op": "secret"}', '{"op": "get"}', '{"op": "get", "id": ""}', '{"op": "get", "id": 1.5}',
    '{"op": "get", "id": "a", "secret": 1}', format('{"op": "get", "id": "%s"}', repeat('x', 513)),
    '{"op": "put", "docs": {"id": "c"}}', '{"op": "put", "docs": [{"id": "c"}, "secret"]}',
    '{"op": "put", "docs": [{"id": "c"}, {"id": "d", "size": "secret"}]}',
    '{"op": "put", "docs": [{"id": "c", "owner": ["secret"]}]}', '{"op": "put", "docs": [{"id": "c", "title": {}}]}',
    '{"op": "find"}', '{"op": "find", "query": "(secret"}', '{"op": "find", "query": "secret:1"}',
    '{"op": "find", "query": "a", "top": -1}', '{"op": "find", "query": "a", "top": 10001}',
    '{"op": "find", "query": "a", "scoring": "secret"}', '{"op": "check", "samples": 0}']) request;
SELECT ids('*');

-- Each request of one statement sees those before it.
SELECT count(ask(jsonb_build_object('op', 'put', 'docs', jsonb_build_array(jsonb_build_object('id', n % 3, 'size', n)))))
FROM generate_series(1, 20) n;
SELECT ids('size:[1 TO 20] sort:size');
BEGIN READ ONLY;
SELECT ids('net'), left(ask('{"op": "delete", "id": "a"}'), 5);
ROLLBACK;

SELECT bsse_create_vault('notes', '{body}');
SELECT bsse_create_vault('', '{body}');
SELECT bsse_create_vault('v', '{}');
SELECT bsse_create_vault('v', '{body,body}');
SELECT bsse_create_vault('v', '{body,NULL}');
SELECT bsse_create_vault('v', '{body}', '{size:money}');
SELECT bsse_create_vault('v', '{body}', profile => 'deluxe');
SELECT bsse_create_vault('v', '{body}', capacity => 10);
SELECT bsse_vault('v', '{"op": "check"}');
SELECT bsse_drop_vault('v');

-- A vault is its keyring's. An ordinary role reaches it with a login, and its tables not at all.
CREATE ROLE regress_vault_user;
SET SESSION AUTHORIZATION regress_vault_user;
SELECT FROM bsse_login('zenith', 'zoe', 'a long passphrase');
SELECT ask('{"op": "get", "id": "a"}');
SELECT bsse_create_vault('notes', '{title}');
SELECT ask('{"op": "put", "docs": [{"id": "z", "title": "net"}]}'), ids('net');
SELECT FROM bsse.vaults;
DELETE FROM bsse.vault_blocks;
SELECT bsse_drop_keyring('zenith');
RESET SESSION AUTHORIZATION;
DROP ROLE regress_vault_user;

SET bsse.session = :'acme';
SELECT ids('net');
SELECT bsse_drop_vault('notes');
SELECT (SELECT count(*) FROM bsse.vaults), (SELECT count(*) FROM bsse.vault_blocks), (SELECT count(*) FROM bsse.vault_history);
