-- bsse.analyze_nothing covers the encrypted types and domains over them. ANALYZE would still sort an
-- array or a composite that holds one, and store its order. So after DDL on a table, such columns get
-- what SET STATISTICS 0 would give them. Unlike an edit of the array types, that survives pg_upgrade.
CREATE FUNCTION bsse.spare_from_analyze(relation oid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_attribute SET attstattarget = 0
    FROM pg_class c, pg_type t
    WHERE attrelid = relation AND attnum > 0 AND attstattarget IS DISTINCT FROM 0
      AND c.oid = relation AND relkind IN ('r', 'p', 'm', 'f')
      AND t.oid = atttypid AND typanalyze <> 'bsse.analyze_nothing'::regproc
      AND bsse.holds_ciphertext(atttypid);
END $$;
