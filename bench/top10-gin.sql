-- The ten best rows for a query, from a stored tsvector with a GIN index.
SELECT id, ts_rank(words, to_tsquery('simple', :query)) AS score FROM plain WHERE words @@ to_tsquery('simple', :query) ORDER BY score DESC LIMIT 10;
