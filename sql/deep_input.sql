-- The deepest input that is allowed fits the stack of a worker's thread.
CREATE EXTENSION bsse;
SELECT bsse_create_keyring('acme', 'ana', 'a long passphrase') IS NOT NULL AS created;
SELECT bsse_login('acme', 'ana', 'a long passphrase') IS NOT NULL AS logged_in;

CREATE TABLE nest (id int PRIMARY KEY, memo bsse_text, document bsse_jsonb);
INSERT INTO nest
SELECT id, memo, (repeat('{"a": [', 500) || id % 2 || repeat(']}', 500))::jsonb
FROM unnest(ARRAY['amber', 'kettle', 'kettle slate']) WITH ORDINALITY AS t (memo, id);
SELECT a.id, b.id FROM nest a JOIN nest b ON a.document = b.document AND a.id < b.id;

SELECT bsse_create_search_index('nest', '{memo}');
INSERT INTO nest VALUES (4, 'kettle slate'), (5, 'amber');
SELECT repeat('amber OR kettle NOT (', 100) || 'slate' || repeat(')', 100) AS query \gset
SELECT id FROM bsse_search(:'query');
SELECT id FROM bsse_search(:'query', top => 10) ORDER BY id;
