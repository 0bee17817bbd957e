-- Every row that matches, in no order, from a stored tsvector with a GIN index.
SELECT id FROM plain WHERE words @@ to_tsquery('simple', :query);
