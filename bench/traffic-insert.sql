-- Adds a copy of a random message. Its origin says which, for the check afterwards.
\set origin random(1, :rows)
INSERT INTO mail (id, subject, body, origin)
SELECT nextval('mail_id'), subject, body, id FROM plain WHERE id = :origin;
