-- The ten best rows for a word, from the encrypted index.
SELECT id, score FROM bsse_search(:word, 'mail', top => 10);
