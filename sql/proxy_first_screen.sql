-- The first example of the manual, and the everyday statements around it, on a sealed connection.
-- An end-to-end test runs this with the wire recorded, and looks there for these:
\set secrets 'a long passphrase|kim@example.com|lee@example.com|Gas prices|rose again|Power cut|pipeline|2001-05-14'
CREATE EXTENSION bsse;
SELECT bsse_create_keyring('acme', 'ana', 'a long passphrase') AS recovery_key \gset
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS token \gset
SELECT keyring, member, channel FROM bsse_status();

CREATE TABLE mail (id bigint PRIMARY KEY, sent_at bsse_timestamptz,
                   sender bsse_text, subject bsse_text, body bsse_text);
SELECT bsse_create_blind_index('mail', 'sender');
SELECT bsse_create_search_index('mail', words => '{subject,body}', filters => '{sent_at,sender}');

INSERT INTO mail VALUES (1, '2001-05-14 09:00Z', 'kim@example.com', 'Gas prices', 'Prices rose again.');
SELECT subject FROM mail WHERE sender = 'kim@example.com';
SELECT m.subject, s.score
FROM bsse_search('gas (price OR prices) NOT power sent_at:>=2001-05-01', top => 10) s
JOIN mail m USING (id) ORDER BY s.rank;

COPY mail FROM STDIN (FORMAT csv);
2,2001-06-01 12:00Z,lee@example.com,Power cut,"The gas pipeline, again"
3,,,,
\.
SELECT * FROM mail ORDER BY id;
COPY (SELECT id, body FROM mail ORDER BY id) TO STDOUT (FORMAT csv, HEADER);
SELECT bsse_count('again'), bsse_count(bsse_plain_query('pipeline (gas'));
SELECT bsse_headline(body, 'pipeline') AS default_marks,
       bsse_headline(body, 'pipeline', start_sel => '[', stop_sel => ']') AS own_marks
FROM mail WHERE id = 2;
SELECT id FROM bsse_search('sender:"lee@example.com" OR subject:"gas prices" sort:-sent_at');

-- A comment is not sent with a statement that touches something protected.
UPDATE mail SET subject = 'Re: Power cut' /* was Power cut */ WHERE subject LIKE 'Power cut%' RETURNING subject;
DELETE FROM mail WHERE sent_at < '2001-05-14 12:00Z' RETURNING sender;

SELECT bsse_logout();
SELECT id FROM mail WHERE sender = 'kim@example.com';
