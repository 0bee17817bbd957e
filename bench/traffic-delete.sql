-- Deletes a random row.
\set place random(0, 999999)
DELETE FROM mail
WHERE id = (
    SELECT id FROM mail WHERE id > (SELECT max(id) FROM mail) * :place / 1000000
    ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
