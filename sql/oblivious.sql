-- Oblivious vaults on a direct connection: the defaults and the limits.
CREATE EXTENSION bsse;
\set VERBOSITY terse
\pset tuples_only on
\pset format unaligned
SELECT bsse_create_keyring('oblivious', 'ana', 'a long passphrase') IS NOT NULL AS created;
SELECT bsse_login('oblivious', 'ana', 'a long passphrase') IS NOT NULL AS logged_in;

-- The defaults take a mail, and a new vault has no rows.
SELECT bsse_create_vault('mail', '{subject,body}', '{sent_at}', 'oblivious');
SELECT count(*) FROM bsse.vault_rows;
SELECT bsse_vault('mail', jsonb_build_object('op', 'put', 'docs', jsonb_build_array(
    '{"id": "a", "subject": "Gas prices", "sent_at": "2001-05-14"}'::jsonb,
    jsonb_build_object('id', 'b', 'body', repeat('gas and power ', 280), 'sent_at', '2001-06-01')))::bsse_jsonb);
SELECT bsse_vault('mail', '{"op": "get", "id": "a"}');
SELECT bsse_vault('mail', '{"op": "find", "query": "gas sort:-sent_at", "scoring": "tfidf"}');
SELECT bsse_vault('mail', '{"op": "delete", "id": "b"}');
SELECT bsse_vault('mail', '{"op": "compact"}');
SELECT bsse_vault('mail', '{"op": "find", "query": "power"}');
SELECT bsse_vault('mail', '{"op": "check"}');
SELECT max(length(value)) <= 1976 AS short FROM bsse.vault_rows;

-- Past a limit, nothing changes.
SELECT bsse_create_vault('small', '{body}', profile => 'oblivious', capacity => 2, document_size => 30, top => 1);
SELECT bsse_vault('small', '{"op": "put", "docs": [{"id": 1, "body": "just fits"}]}');
SELECT bsse_vault('small', '{"op": "put", "docs": [{"id": 1, "body": "just fails"}]}');
\echo :LAST_ERROR_SQLSTATE
SELECT bsse_vault('small', '{"op": "put", "docs": [{"id": 1}, {"id": 2}, {"id": 3}]}');
\echo :LAST_ERROR_SQLSTATE
SELECT bsse_vault('small', '{"op": "find", "query": "*", "top": 2}');
\echo :LAST_ERROR_SQLSTATE
SELECT bsse_vault('small', '{"op": "find", "query": "*"}');
SELECT bsse_vault('small', '{"op": "get", "id": 1}');

-- A full vault takes a replacement, and a new document after a delete.
SELECT bsse_vault('small', '{"op": "put", "docs": [{"id": 2}, {"id": 2}]}');
SELECT bsse_vault('small', '{"op": "put", "docs": [{"id": 2, "body": "again"}]}');
SELECT bsse_vault('small', '{"op": "delete", "id": 1}');
SELECT bsse_vault('small', '{"op": "put", "docs": [{"id": 3}]}');

SELECT bsse_create_vault('huge', '{body}', profile => 'oblivious', document_size => 2000000);
SELECT bsse_create_vault('huge', '{body}', profile => 'oblivious', capacity => 2000000000);

SELECT bsse_drop_vault('mail'), bsse_drop_vault('small');
SELECT count(*) FROM bsse.vault_rows;
