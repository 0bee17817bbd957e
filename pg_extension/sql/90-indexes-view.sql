CREATE VIEW bsse_indexes AS
SELECT source, 'search' AS kind, storage, segments, bytes, pending, state,
       NULL AS column_name, NULL::integer AS bits, NULL::boolean AS is_unique
FROM (SELECT source FROM bsse.search_indexes WHERE has_any_column_privilege(source, 'SELECT') ORDER BY number OFFSET 0) readable,
     bsse.search_index_figures(source)
UNION ALL
SELECT source, 'blind', NULL, NULL, bytes, NULL, CASE WHEN is_whole THEN 'ready' ELSE 'partial' END,
       column_name, bits, is_unique
FROM bsse.protected_columns
WHERE bits > 0 AND source = coalesce(pg_partition_root(source), source) AND has_any_column_privilege(source, 'SELECT')
  AND source::text !~ '^bsse_migration_[0-9]+[.]';
