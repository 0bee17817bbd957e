-- Search: what users call.

CREATE FUNCTION bsse_create_search_index(
    source regclass, words text[], filters text[] DEFAULT '{}', language text DEFAULT 'simple',
    unaccent boolean DEFAULT false, positions boolean DEFAULT true)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'create_search_index_wrapper';

CREATE FUNCTION bsse_drop_search_index(source regclass) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'drop_search_index_wrapper';

CREATE FUNCTION bsse_reindex(source regclass) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'reindex_wrapper';

CREATE FUNCTION bsse_merge(source regclass) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'merge_wrapper';

CREATE FUNCTION bsse_search(
    query bsse_query, source regclass DEFAULT NULL, top integer DEFAULT NULL, skip integer DEFAULT 0,
    scoring text DEFAULT 'bm25', checkpoint text DEFAULT NULL)
RETURNS TABLE (id bigint, key text, rank integer, score bsse_float8)
LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 ROWS 100 AS 'MODULE_PATHNAME', 'search_wrapper';

CREATE FUNCTION bsse_count(query bsse_query, source regclass DEFAULT NULL, checkpoint text DEFAULT NULL)
RETURNS bsse_int8
LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 AS 'MODULE_PATHNAME', 'count_wrapper';

CREATE FUNCTION bsse_headline(
    value bsse_text, query bsse_query, source regclass DEFAULT NULL, start_sel text DEFAULT '<b>',
    stop_sel text DEFAULT '</b>', max_words integer DEFAULT 35, escape_html boolean DEFAULT true)
RETURNS bsse_text
LANGUAGE c STABLE PARALLEL RESTRICTED COST 1000 AS 'MODULE_PATHNAME', 'headline_wrapper';

CREATE FUNCTION bsse_plain_query(text) RETURNS bsse_query
LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'plain_query_wrapper';

-- The figures of a table's search index, for all keyrings together. It checks that the caller may read a
-- column, and calls the next function as the owner of schema bsse.
CREATE FUNCTION bsse.search_index_figures(source regclass)
RETURNS TABLE (storage regclass, segments bigint, bytes bigint, pending bigint, state text)
LANGUAGE c STABLE STRICT ROWS 1 AS 'MODULE_PATHNAME', 'search_index_figures_wrapper';

CREATE FUNCTION bsse.measure_search_index(target regclass)
RETURNS TABLE (storage oid, segments bigint, bytes bigint, pending bigint, state text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY EXECUTE (
        SELECT format($sql$
            SELECT 'bsse.%1$s_blocks'::regclass::oid,
                   (SELECT count(*) FROM (SELECT DISTINCT keyring, segment FROM bsse.%1$s_blocks) segments),
                   (SELECT sum(pg_total_relation_size('bsse.%1$s_' || name))::bigint
                    FROM unnest('{blocks, pending, parts, history, owners}'::text[]) name),
                   (SELECT count(*) FROM bsse.%1$s_pending),
                   CASE WHEN %2$L THEN 'stale'
                        WHEN EXISTS (SELECT FROM bsse.%1$s_parts WHERE manifest_id IS NULL) THEN 'partial'
                        ELSE 'ready' END
        $sql$, 'search_' || number, bsse.staleness(i) IS NOT NULL)
        FROM bsse.search_indexes i WHERE source = target);
END $$;

