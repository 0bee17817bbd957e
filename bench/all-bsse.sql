-- Every row that matches, in key order, from the encrypted index.
SELECT id FROM bsse_search(:query, 'mail');
