CREATE VIEW bsse_indexes AS
SELECT * FROM (
    SELECT source, 'search' AS kind, storage, segments, bytes, pending, state,
           NULL AS column_name, NULL::integer AS bits, NULL::boolean AS is_unique
    FROM bsse.search_index_figures()
    UNION ALL
    SELECT source, 'blind', NULL, NULL, bytes, NULL, CASE WHEN is_whole THEN 'ready' ELSE 'partial' END,
           column_name, bits, is_unique
    FROM bsse.protected_columns
    WHERE bits > 0 AND source = coalesce(pg_partition_root(source), source)
      AND source::text !~ '^bsse_migration_[0-9]+\.'
) indexes
WHERE has_any_column_privilege(source, 'SELECT');
GRANT SELECT ON bsse_indexes TO PUBLIC;
