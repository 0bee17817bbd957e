\set VERBOSITY default
\set SHOW_CONTEXT never
\pset footer off
CREATE EXTENSION bsse;
SELECT FROM bsse_create_keyring('acme', 'ana', 'a long passphrase');
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset

CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE DOMAIN weight AS numeric CHECK (VALUE > 0);
CREATE TABLE mail (
    id bigint PRIMARY KEY, subject bsse_text, body bsse_text, sender bsse_text, sent_at bsse_timestamptz,
    size int, fee weight, day date, read bsse_bool, mood mood, box char(6), span interval);
INSERT INTO mail VALUES
    (1, 'Gas prices', 'Natural gas prices rose <again> & again.', 'kim@example.com', '2001-05-14 09:00Z', 100, 1.50, '2001-05-14', 'yes', 'calm', 'inbox', '1 day'),
    (2, 'Pipeline', 'The pipe carries gas and oil.', 'lee@example.com', '2001-05-14 23:59Z', 250, 1.5, '2001-05-15', 'no', 'cross', 'sent', '25 hours'),
    (3, 'Oil', 'Prices of oil fell at 10:30, says O''Brien.', 'kim@example.com', '2001-05-15 00:00Z', -5, 20, NULL, NULL, NULL, 'inbox', NULL),
    (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
SELECT FROM bsse_create_search_index('mail', '{subject,body}', '{sender,sent_at,size,fee,day,read,mood,box,span}');
-- The session's settings change nothing.
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = 'German';
INSERT INTO mail (id, subject, body, size, day) VALUES (5, 'Power', 'Gas, gas and more gas.', 100, '2001-06-01');

CREATE FUNCTION ids(query bsse_query) RETURNS bigint[] LANGUAGE sql
RETURN ARRAY(SELECT id FROM bsse_search(query));

SELECT query, ids(query), bsse_count(query) FROM unnest(ARRAY[
    'pipe*', 'pri* NOT gas', 'subject:gas', 'subject:(gas OR oil)', 'body:"natural gas"', '-subject:gas',
    '"prices natural"', 'o''brien', '10:30',
    'sender:"kim@example.com"', 'sender:kim', 'NOT sender:"kim@example.com"', 'size:>=100', 'size:<0', 'size:{100 TO *]',
    'sent_at:2001-05-14', 'sent_at:>2001-05-14', 'sent_at:[2001-05-14T10:00 TO 2001-05-15}', 'fee:1.500', 'day:>=2001-05-15',
    'read:true', 'mood:cross', 'box:inbox', 'span:>"24 hours"', 'oil OR size:100', 'gas NOT (size:100 OR read:true)',
    'sort:size', 'sort:-size', 'gas sort:-sent_at']) query;

-- Filters add nothing to a score. With sort:, rank follows it.
SELECT id, rank, round(score::float8::numeric, 4) AS score FROM bsse_search('gas OR size:<0', top => 9);
SELECT id, rank, round(score::float8::numeric, 4) AS score FROM bsse_search('gas', top => 9, scoring => 'tfidf');
SELECT round(3 * ln(5 / 3.0), 4) AS three_times_in_row_5;
SELECT id, rank FROM bsse_search('sort:-size', top => 2, skip => 1);
SELECT id, rank FROM bsse_search('*', skip => 3);

-- Queries come as literals, parameters and text.
PREPARE find (text) AS SELECT id FROM bsse_search($1);
EXECUTE find ('oil');
PREPARE find_inferred AS SELECT id FROM bsse_search($1);
EXECUTE find_inferred ('oil');
SELECT ids('oi'::varchar || 'l');

-- End users' text is never an error.
SELECT text, bsse_plain_query(text), ids(bsse_plain_query(text))
FROM unnest(ARRAY['GAS (prices', 'oil AND gas', 'subject:"pipe*', '?!', 'Brien o']) text;

SELECT id, bsse_headline(body, 'again OR "natural gas" OR pip* NOT oil') FROM mail WHERE id IN (1, 2, 4) ORDER BY id;
SELECT bsse_headline(body, 'rose', start_sel => '[', stop_sel => ']', max_words => 3, escape_html => false) FROM mail WHERE id = 1;
SELECT bsse_headline(body, 'rose', max_words => 0) FROM mail WHERE id = 1;

-- Errors point at the fault.
SELECT ids('gas sendr:kim');
SELECT ids('gas size:large');
\echo :SQLSTATE
SELECT ids('gas NEAR oil');
SELECT ids('g*s');
SELECT ids('sort:size sort:day');
SELECT ids('mood:>calm');
SELECT ids(repeat('(', 200) || 'gas');
\echo :SQLSTATE

-- Stemming and accents.
SELECT FROM bsse_drop_search_index('mail');
SELECT bsse_create_search_index('mail', '{body}', language => 'klingon');
SELECT FROM bsse_create_search_index('mail', '{body}', language => 'English', unaccent => true);
INSERT INTO mail (id, body) VALUES (6, 'Running to the café in Łódź'), (7, '東京都の天気'), (8, 'ภาษาไทยง่าย');
SELECT query, ids(query) FROM unnest(ARRAY['price', 'runs', 'runni*', 'CAFE lodz', '京都', '都京', 'ไทย']) query;
