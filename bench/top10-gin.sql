-- The ten best rows for a word, from a stored tsvector with a GIN index.
SELECT id, ts_rank(words, to_tsquery('simple', :word)) AS score
FROM plain
WHERE words @@ to_tsquery('simple', :word)
ORDER BY score DESC
LIMIT 10;
