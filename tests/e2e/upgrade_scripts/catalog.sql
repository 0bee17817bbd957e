-- All that the extension put in the catalog, a row for each fact, with no OID in it.
WITH member (class, object, name) AS (
    SELECT classid::regclass, objid, pg_describe_object(classid, objid, 0)
    FROM pg_depend JOIN pg_extension e ON (refclassid, refobjid) = (e.tableoid, e.oid)
    WHERE extname = 'bsse' AND deptype = 'e'
), relation AS (
    SELECT name, c.* FROM member JOIN pg_class c ON (class, object) = (c.tableoid, c.oid)
), fact (name, detail) AS (
    SELECT name, 'is a member' FROM member
    UNION ALL
    SELECT name, concat('comment ', pg_describe_object(classoid, objoid, objsubid), ': ', description)
    FROM member JOIN pg_description ON (classoid, objoid) = (class, object)
    UNION ALL
    SELECT name, concat('privileges ', ARRAY(SELECT unnest(acl)::text ORDER BY 1))
    FROM member JOIN (
        SELECT tableoid, oid, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc
        UNION ALL SELECT tableoid, oid, coalesce(relacl, acldefault(CASE relkind WHEN 'S' THEN 's' ELSE 'r' END::"char", relowner)) FROM pg_class
        UNION ALL SELECT tableoid, oid, coalesce(typacl, acldefault('T', typowner)) FROM pg_type
        UNION ALL SELECT tableoid, oid, coalesce(nspacl, acldefault('n', nspowner)) FROM pg_namespace
    ) grants (class, object, acl) USING (class, object)
    UNION ALL
    SELECT name, CASE prokind WHEN 'a' THEN (SELECT (proparallel, a)::text FROM pg_aggregate a WHERE aggfnoid = p.oid)
                              ELSE pg_get_functiondef(p.oid) END
    FROM member JOIN pg_proc p ON (class, object) = (p.tableoid, p.oid)
    UNION ALL
    SELECT name, concat(to_jsonb(t) - '{oid, typnamespace, typrelid, typelem, typarray, typbasetype, typacl}'::text[],
        typbasetype::regtype, ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder),
        ARRAY(SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE contypid = t.oid ORDER BY 1),
        ARRAY(SELECT (attname, format_type(atttypid, atttypmod)) FROM pg_attribute
              WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped ORDER BY attnum))
    FROM member JOIN pg_type t ON (class, object) = (t.tableoid, t.oid)
    UNION ALL
    SELECT name, (oprcode::regprocedure, oprcom::regoperator, oprnegate::regoperator, oprrest, oprjoin, oprcanhash, oprcanmerge)::text
    FROM member JOIN pg_operator o ON (class, object) = (o.tableoid, o.oid)
    UNION ALL
    SELECT name, (castfunc::regprocedure, castcontext, castmethod)::text
    FROM member JOIN pg_cast c ON (class, object) = (c.tableoid, c.oid)
    UNION ALL
    SELECT name, (opcintype::regtype, opckeytype::regtype, opcdefault, (SELECT opfname FROM pg_opfamily WHERE oid = opcfamily))::text
    FROM member JOIN pg_opclass c ON (class, object) = (c.tableoid, c.oid)
    UNION ALL
    SELECT name, pg_describe_object(catalog, entry, 0) FROM member JOIN (
        SELECT tableoid, oid, amopfamily FROM pg_amop UNION ALL SELECT tableoid, oid, amprocfamily FROM pg_amproc
    ) entries (catalog, entry, family) ON (class, object) = ('pg_opfamily'::regclass, family)
    UNION ALL
    SELECT name, (evtevent, evtfoid::regprocedure, evtenabled, evttags)::text
    FROM member JOIN pg_event_trigger t ON (class, object) = (t.tableoid, t.oid)
    UNION ALL
    SELECT name, (relpersistence, relrowsecurity, relreplident, reloptions, pg_get_viewdef(oid))::text FROM relation
    UNION ALL
    SELECT name, concat('column ', (attnum, attname, format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull,
                                    attstorage, attidentity, attgenerated, attacl, pg_get_expr(adbin, adrelid)))
    FROM relation r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    UNION ALL
    SELECT name, conname || ' ' || pg_get_constraintdef(c.oid) FROM relation r JOIN pg_constraint c ON conrelid = r.oid
    UNION ALL
    SELECT name, pg_get_indexdef(indexrelid) FROM relation r JOIN pg_index ON indrelid = r.oid
    UNION ALL
    SELECT name, concat(pg_get_triggerdef(t.oid), ' ', tgenabled)
    FROM relation r JOIN pg_trigger t ON tgrelid = r.oid AND NOT tgisinternal
    UNION ALL
    SELECT name, (polname, polcmd, polpermissive, polroles, pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))::text
    FROM relation r JOIN pg_policy ON polrelid = r.oid
    UNION ALL
    SELECT name, (to_jsonb(s) - 'seqrelid')::text FROM relation r JOIN pg_sequence s ON seqrelid = r.oid
    UNION ALL
    SELECT name, 'is dumped ' || condition
    FROM pg_extension, unnest(extconfig, extcondition) dumped (oid, condition) JOIN relation USING (oid)
)
SELECT name || ': ' || detail FROM fact
