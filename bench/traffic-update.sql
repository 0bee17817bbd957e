-- Gives a random row the text of a random message.
\set origin random(1, :rows)
\set place random(0, 999999)
UPDATE mail SET subject = plain.subject, body = plain.body, origin = plain.id
FROM plain
WHERE plain.id = :origin AND mail.id = (
    SELECT id FROM mail WHERE id > (SELECT max(id) FROM mail) * :place / 1000000
    ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
