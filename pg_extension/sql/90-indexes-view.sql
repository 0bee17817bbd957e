CREATE VIEW bsse_indexes AS
SELECT source, 'search' AS kind, storage, segments, bytes, pending, state
FROM bsse.search_index_figures()
WHERE has_any_column_privilege(source, 'SELECT');
GRANT SELECT ON bsse_indexes TO PUBLIC;
