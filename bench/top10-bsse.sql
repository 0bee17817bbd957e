-- The ten best rows for a query, from the encrypted index.
SELECT id, score FROM bsse_search(:query, 'mail', top => 10);
