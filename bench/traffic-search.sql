-- The ten best rows for a random word. A hit that is no row of the table divides by zero.
\set word random(1, :word_count)
SELECT 1 / (count(*) = count(mail.id))::int
FROM bsse_search((:words::text[])[:word], 'mail', top => 10)
LEFT JOIN mail USING (id);
