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

-- A SECURITY DEFINER function cannot tell who called it. An argument of this type is checked before it starts.
CREATE DOMAIN bsse.readable_table AS regclass CHECK (has_any_column_privilege(VALUE, 'SELECT'));

-- The figures of a table's search index, for all keyrings together.
CREATE FUNCTION bsse.search_index_figures(target bsse.readable_table)
RETURNS TABLE (storage regclass, segments bigint, bytes bigint, pending bigint, state text)
LANGUAGE plpgsql STABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp ROWS 1 AS $$
BEGIN
    RETURN QUERY EXECUTE (
        SELECT format($sql$
            SELECT 'bsse.%1$s_blocks'::regclass,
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

