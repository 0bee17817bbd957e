-- Adds a copy of a random message.
\set origin random(1, :rows)
INSERT INTO mail (id, subject, body) SELECT nextval('ids'), subject, body FROM plain WHERE id = :origin;
