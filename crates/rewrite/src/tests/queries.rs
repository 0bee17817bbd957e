//! Reading and writing rows.

use super::Connection;

#[test]
fn writes() {
    Connection::new().check(
        "
        INSERT INTO mail VALUES (1, '2001-05-14 09:00Z', 'kim', 'Gas', 'Rose') ==> 2001-05-14 09:00Z>mail.sent_at kim>mail.sender Gas>mail.subject Rose>mail.body
        INSERT INTO keeper VALUES (1,'ibis','amber',1), (4,NULL,DEFAULT,1), (5,'','',1) ==> ibis>keeper.tag amber>keeper.memo >keeper.tag >keeper.memo
        INSERT INTO keeper VALUES (1, 'a') ==> a>keeper.tag
        INSERT INTO keeper DEFAULT VALUES ==>
        INSERT INTO keeper(id,tag) VALUES (6,'marmot') RETURNING 'done', tag AS t, id*2 ==> marmot>keeper.tag
        INSERT INTO keeper (memo, id) SELECT 'a', 1 UNION ALL SELECT 'b', 2 ==> a>keeper.memo b>keeper.memo
        INSERT INTO keeper (id, tag) SELECT id + 10, memo FROM keeper WHERE tag = 'a' ==> a=
        INSERT INTO keeper (id, tag) SELECT i, 'a' FROM generate_series(1, 9) i ==> a>keeper.tag
        INSERT INTO keeper (id, tag) SELECT * FROM unnest('{1}'::int[], ARRAY['a', 'b']) ==> a>keeper.tag b>keeper.tag
        WITH v (i, t) AS (VALUES (1, 'a')) INSERT INTO keeper (id, tag) SELECT i, t FROM v ==> a>keeper.tag
        WITH d AS (DELETE FROM keeper WHERE tag = 'a' RETURNING *) INSERT INTO keeper SELECT * FROM d WHERE memo > 'b' ==> a= b<
        INSERT INTO keeper VALUES (2,'stoat','bell') ON CONFLICT (id) DO UPDATE SET tag = EXCLUDED.tag, memo = 'gong' WHERE keeper.tag <> 'x' ==> stoat>keeper.tag bell>keeper.memo gong>keeper.memo x=
        INSERT INTO keeper AS k (id, tag) VALUES (2, 'a') ON CONFLICT (tag) DO NOTHING ==> a>keeper.tag
        INSERT INTO kinds (n, big, price, flag, day) VALUES (-5, 9000000000, 1.50, TRUE, DATE '2001-02-03') ==> -5>kinds.n 9000000000>kinds.big 1.50>kinds.price true>kinds.flag 2001-02-03>kinds.day
        INSERT INTO kinds (big, doc, labels, email, note) VALUES (7, '1'::json, '{a}', 'e', 'clear') ==> 7:int4>kinds.big 1>kinds.doc {a}[]>kinds.labels e>kinds.email
        UPDATE keeper SET tag = 'a', wing = 2 WHERE memo = 'b' RETURNING * ==> a>keeper.tag b=
        UPDATE keeper SET (tag, wing, memo) = ('a', 2, DEFAULT), id = 3 ==> a>keeper.tag
        UPDATE keeper SET (wing, tag) = (SELECT 1, 'a') ==> a>keeper.tag
        UPDATE keeper k SET tag = v.t FROM (VALUES (1, 'a'), (2, 'b')) v (i, t) WHERE k.id = v.i ==> a>keeper.tag b>keeper.tag
        UPDATE keeper SET tag = coalesce(memo, 'a') ==> a>keeper.tag
        UPDATE kinds SET labels[1] = 'a', labels[2:3] = '{b,c}' ==> a>kinds.labels {b,c}[]>kinds.labels
        UPDATE keeper SET wing = 2 RETURNING old.tag = 'a', new.memo < 'b', old.wing = 1, * ==> a= b<
        DELETE FROM keeper RETURNING WITH (OLD AS o, NEW AS old) o.tag = 'a', old.tag = 'b' ==> a= b=
        DELETE FROM keeper USING (SELECT name AS tag FROM wings) old RETURNING old.tag = 'clear', new.tag = 'a' ==> a=
        DELETE FROM keeper USING wings w WHERE w.id = wing AND name = 'east' AND tag = 'a' ==> a=
        MERGE INTO keeper k USING (VALUES (1, 'a')) s (id, tag) ON k.id = s.id WHEN MATCHED AND memo = 'b' THEN UPDATE SET tag = s.tag WHEN NOT MATCHED THEN INSERT VALUES (id, tag, 'c') ==> a>keeper.tag b= c>keeper.memo
        EXPLAIN (ANALYZE, FORMAT 'json') INSERT INTO keeper VALUES (1, 'a') ==> a>keeper.tag
        ",
    );
}

#[test]
fn comparisons() {
    Connection::new().check(
        "
        SELECT subject FROM mail WHERE sender = 'kim' OR 'lee' != sender ==> kim= lee=
        SELECT * FROM keeper WHERE tag ILIKE 'IB%' AND tag > 'j' AND memo NOT LIKE 'a' ==> IB%~* j< a~
        SELECT * FROM keeper WHERE tag LIKE 'a!%' ESCAPE '!' OR tag ILIKE 'b' ESCAPE '' ==> a!%~(!) b~*()
        SELECT * FROM keeper WHERE tag LIKE ANY (ARRAY['a%', 'b%']) OR tag ~~* 'c' ==> a%~ b%~ c~*
        SELECT * FROM keeper WHERE tag NOT IN ('ibis', NULL) AND tag <> ALL('{ibis}') ==> ibis= {ibis}[]=
        SELECT * FROM keeper WHERE tag = ANY (ARRAY['a', 'b']::text[]) OR 'c' IN (tag, memo) ==> a= b= c=
        SELECT * FROM kinds WHERE 'a' = ANY (labels) AND labels[1] = 'b' AND email = 'c' ==> a= b= c=
        SELECT * FROM kinds WHERE n BETWEEN -1 AND 2.5 AND flag = false ==> -1< 2.5< false=
        SELECT * FROM keeper WHERE tag IS DISTINCT FROM 'a' AND tag OPERATOR(public.=) 'b' ==> a= b=
        SELECT * FROM keeper WHERE (tag, id) > ('a', 1) AND (wing, memo) IN ((1, 'b'), (2, 'c')) ==> a< b= c=
        SELECT * FROM keeper WHERE (id, tag) IN (SELECT 1, 'a') AND tag >= ALL (VALUES ('b')) ==> a= b<
        SELECT * FROM wings WHERE 'a' IN (SELECT tag FROM keeper) AND (SELECT max(tag) FROM keeper) = 'b' ==> a= b=
        SELECT CASE tag WHEN 'a' THEN 'clear' END, CASE WHEN id = 1 THEN tag ELSE 'b' END, nullif(memo, 'c') FROM keeper ==> a= b> c=
        SELECT * FROM keeper WHERE coalesce(tag, 'a') = 'b' ==> a> b=
        SELECT wing, count(*) FILTER (WHERE tag = 'a') FROM keeper GROUP BY 1 HAVING min(memo) < 'b' ORDER BY wing LIMIT 5 ==> a= b<
        SELECT lag(tag, 1, 'a') OVER w, row_number() OVER (ORDER BY id ROWS 2 PRECEDING) FROM keeper WINDOW w AS (ORDER BY id) ==> a>
        SELECT 'a'::bsse_text, CAST(5 AS public.bsse_int8), bsse_date '2001-01-01', 'b'::address ==> a> 5:int4> 2001-01-01> b>
        SELECT * FROM keeper WHERE ('a' IS NULL OR tag = 'a') ==> a> a=
        DECLARE c CURSOR WITH HOLD FOR SELECT * FROM keeper WHERE tag = 'a' FOR UPDATE ==> a=
        SELECT tag, count(DISTINCT memo), extract(year FROM now()) FROM keeper GROUP BY tag ORDER BY count ==>
        SELECT substring('x' FOR 1), CURRENT_TIMESTAMP(3), trim(BOTH 'x' FROM 'y'), 'x' IS NFC NORMALIZED FROM keeper ==>
        SELECT * FROM keeper WHERE wing::text LIKE 'a!' ESCAPE '!' AND now() > now() - interval '1' day AND bsse_readable(tag) ==>
        ",
    );
}

#[test]
fn scopes() {
    Connection::new().check(
        "
        WITH w AS (SELECT k.* FROM keeper k WHERE id=2) SELECT z.wing AS tag, z.tag AS wing FROM w z ==>
        SELECT * FROM (SELECT wing AS tag, tag AS wing FROM keeper) s WHERE tag = '1' AND wing = 'a' ==> a=
        SELECT * FROM keeper k (tag, id) WHERE tag = '1' AND id = 'a' ==> a=
        WITH keeper AS (SELECT name AS tag FROM wings) SELECT * FROM keeper WHERE tag = 'a' ==> verbatim
        WITH keeper AS (SELECT 1) SELECT * FROM public.keeper WHERE public.keeper.tag = 'a' ==> a=
        WITH keeper AS (SELECT 'x' AS tag) UPDATE keeper SET tag = 'a' ==> a>keeper.tag
        SELECT * FROM keeper a JOIN keeper b USING (tag) WHERE tag = 'a' AND b.memo = 'b' ==> a= b=
        SELECT * FROM keeper JOIN (VALUES ('a')) v (tag) USING (tag) ==> a=
        SELECT * FROM keeper NATURAL JOIN (SELECT 'a' AS memo) v ==> a=
        SELECT * FROM (wings JOIN keeper USING (id)) j (a, b, c) WHERE j.b = 'x' AND c = 'a' ==> a=
        SELECT * FROM keeper k, LATERAL (SELECT k.tag AS t) l WHERE t = 'a' ==> a=
        SELECT * FROM keeper WHERE EXISTS (SELECT FROM wings WHERE name = 'x' AND tag = 'a') ==> a=
        SELECT * FROM keeper WHERE EXISTS (SELECT FROM pg_class WHERE tag = 'a') ==> a=
        SELECT (SELECT 1 FROM (SELECT 'x' AS tag) s, (SELECT WHERE tag = 'a') t) FROM keeper ==> a=
        SELECT tag FROM keeper UNION SELECT 'a' EXCEPT SELECT memo FROM keeper ORDER BY tag ==> a>
        WITH RECURSIVE r AS (SELECT id, tag FROM keeper UNION ALL SELECT id + 1, 'a' FROM r WHERE tag = 'b') TABLE r ==> a> b=
        SELECT * FROM kinds, unnest(labels) l WHERE l = 'a' ==> a=
        SELECT * FROM keeper TABLESAMPLE system (5), jsonb_each('{}') e WHERE e.key = 'x' AND keeper.ctid > '(0,1)' ==>
        SELECT * FROM keeper WHERE EXISTS (SELECT FROM (SELECT name AS tag FROM wings) w WHERE tag = 'a') ==> !42702
        SELECT * FROM keeper a, keeper b WHERE tag = 'a' ==> !42702
        WITH RECURSIVE a AS (SELECT * FROM b WHERE b.tag = 'a'), b AS (TABLE keeper) TABLE a ==> !0A000
        WITH RECURSIVE r (t) AS (SELECT NULL UNION SELECT tag FROM keeper, r WHERE t = 'a') TABLE r ==> !0A000
        SELECT * FROM (SELECT * FROM pg_class, keeper) s (a, b) WHERE b = 'a' ==> !0A000
        ",
    );
}

#[test]
fn searches() {
    Connection::new().check(
        "
        SELECT m.subject, s.score FROM bsse_search('gas NOT power', top => 10) s JOIN mail m USING (id) ORDER BY s.rank ==> gas NOT power?
        SELECT * FROM public.bsse_search(source => 'mail', query => 'a'::text) WHERE score > 1 ==> a? 1:int4<
        SELECT bsse_count('a', 'mail'), bsse_count('b'::bsse_query), bsse_count(bsse_plain_query('c')) ==> a? b? c??
        SELECT bsse_headline(body, 'a', start_sel => '['), bsse_headline('b', query := 'c') FROM mail ==> a? b> c?
        SELECT * FROM (VALUES ('a')) q (text), bsse_search(q.text) ==> a?
        SELECT bsse_merge('mail') FROM bsse_status() WHERE member = 'ana' ==>
        SELECT bsse_vault('v', '{}') FROM mail ==> !0A000
        SELECT bsse_checkpoint('mail') FROM mail ==> !0A000
        SELECT * FROM bsse_search('a' || 'b') ==> !0A000
        SELECT * FROM wings, bsse_search(name) ==> !0A000
        SELECT bsse_count(bsse_plain_query(lower('a'))) ==> !0A000
        SELECT * FROM bsse_search(qeury => 'a') ==> !42883
        SELECT * FROM bsse_serach('a') ==> !42883
        SELECT * FROM bse_search('a') ==> !42883
        SELECT login('acme', 'ana', 'a') ==> !42883
        ",
    );
}

#[test]
fn parameters() {
    Connection::extended().check(
        "
        INSERT INTO keeper (id, tag) VALUES ($1, $2) ==> $2>keeper.tag
        SELECT * FROM keeper WHERE tag = ANY($1) AND id = $2 AND memo = $3 OR tag = $3 ==> $1[]= $3=
        UPDATE keeper SET tag = $1, memo = $1 WHERE tag <> $1 AND memo = 'a' ==> $1>keeper.tag $1>keeper.memo $1= a=
        SELECT * FROM keeper WHERE $1::text IS NULL OR tag = $1 ==> $1> $1=
        SELECT id, bsse_headline(body, $1) FROM bsse_search($1, top => $2) JOIN mail USING (id) ==> $1?
        UPDATE kinds SET email = $1, note = $1 ==> !0A000
        SELECT lower($1) FROM keeper WHERE tag = $1 ==> !0A000
        SELECT * FROM keeper WHERE tag = $2 ==> !0A000
        SELECT * FROM keeper WHERE tag = $0 ==> !0A000
        SELECT * FROM keeper WHERE tag = $1[1] ==> !0A000
        SELECT * FROM keeper WHERE tag LIKE $1 ESCAPE $2 ==> !0A000
        SELECT $70000 ==> !54000
        SELECT query_to_xml($1, true, true, '') ==> !0A000
        SELECT 1; SELECT 2 ==> !42601
        ",
    );
}

#[test]
fn refusals() {
    Connection::new().check(
        r#"
        INSERT INTO keeper VALUES (1, 'a' ==> !42601
        SELECT 'a ==> !42601
        INSERT INTO keepr VALUES (1, 'a') ==> !42P01
        INSERT INTO keeper (id, tga) VALUES (1, 'a') ==> !42703
        INSERT INTO wings (id, added_meanwhile) VALUES (1, 'a') ==> !42703
        INSERT INTO wings VALUES (1, 'x', 'a') ==> !42601
        INSERT INTO keeper (id, wing, tag) VALUES (1, 'a') ==> !42601
        INSERT INTO keeper VALUES (1, 'a'), ('b') ==> !42601
        SELECT id, tag FROM keeper UNION SELECT 'a' ==> !42601
        SELECT * FROM keeper WHERE tga = 'a' ==> !42703
        SELECT * FROM keeper k WHERE keeper.tag = 'a' ==> !42703
        SELECT * FROM keeper WHERE tag = "vole" ==> !42703
        SELECT * FROM keeper, pg_class WHERE tga = 'a' ==> !42703
        SELECT 'a'::bsse_txt ==> !42704
        SELECT * FROM keeper WHERE lower(tag) = 'vole' ==> !0A000
        SELECT * FROM keeper WHERE tag = lower('a') ==> !0A000
        SELECT * FROM keeper WHERE tag LIKE 'a' || '%' ==> !0A000
        SELECT * FROM keeper WHERE tag::text = 'a' ==> !0A000
        SELECT * FROM keeper WHERE tag ~ 'a' ==> !0A000
        SELECT * FROM keeper WHERE tag SIMILAR TO 'a' ==> !0A000
        SELECT * FROM keeper WHERE 'a' LIKE tag ==> !0A000
        SELECT * FROM keeper WHERE tag = 'a' COLLATE "C" ==> !0A000
        SELECT * FROM keeper k WHERE to_jsonb(k) ->> 'tag' = 'a' ==> !0A000
        SELECT * FROM keeper k WHERE k = '(1,a,b,2)' ==> !0A000
        SELECT * FROM keeper k WHERE (k).tag = 'a' ==> !0A000
        SELECT * FROM keeper k WHERE ROW(k.*) = ROW(1, 'a', 'b', 2) ==> !0A000
        SELECT * FROM kinds WHERE doc ->> 'k' = 'a' ==> !0A000
        SELECT * FROM kinds WHERE doc['k'] = '1' ==> !0A000
        SELECT * FROM kinds WHERE flag ==> !0A000
        SELECT * FROM kinds WHERE price = 1.5::int ==> !0A000
        SELECT * FROM keeper WHERE tag = x'ff' ==> !0A000
        SELECT * FROM keeper, wings WHERE tag = name ==> !0A000
        SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY tag) FROM keeper ==> !0A000
        UPDATE kinds SET n = n + 1 ==> !0A000
        UPDATE kinds SET note = email ==> !0A000
        UPDATE mail SET sent_at = now() ==> !0A000
        INSERT INTO keeper (tag, memo) SELECT t, t FROM (VALUES ('a')) v (t) ==> !0A000
        INSERT INTO kinds (email, note) SELECT t, t FROM (VALUES ('a')) v (t) ==> !0A000
        INSERT INTO keeper SELECT * FROM json_populate_record(NULL::keeper, '{}') ==> !0A000
        INSERT INTO keeper (tag) SELECT * FROM json_to_record('{}') AS r (tag bsse_text) ==> !0A000
        INSERT INTO keeper SELECT ('(1,a,b,2)'::keeper).* ==> !0A000
        SELECT JSON_ARRAY(SELECT id FROM keeper WHERE tag = 'a') ==> !0A000
        SELECT * FROM XMLTABLE('/r' PASSING (SELECT NULL FROM keeper WHERE tag = 'a') COLUMNS c int) ==> !0A000
        SELECT query_to_xml('SELECT 1 FROM keeper WHERE tag = ''a''', true, true, '') ==> !0A000
        SELECT set_config('BSSE.session', '', false) ==> !0A000
        ALTER ROLE app SET bsse.session = 'a' ==> !0A000
        ALTER DATABASE zoo SET "BSSE".session TO 'a' ==> !0A000
        ALTER SYSTEM SET bsse.session = 'a' ==> !0A000
        ALTER FUNCTION f() SET bsse.session = 'a' ==> !0A000
        CREATE FUNCTION f() RETURNS int SET bsse.session = 'a' LANGUAGE sql AS 'SELECT 1' ==> !0A000
        ALTER ROLE app RESET bsse.session ==> verbatim
        SELECT 1; SELECT * FROM keeper WHERE tga = 'a' ==> !42703
        "#,
    );
}

#[test]
fn prepared_statements() {
    let mut connection = Connection::new();
    connection.check_text(
        "
        PREPARE p (int, varchar(9)) AS INSERT INTO keeper VALUES ($1, $2, 'a'); EXECUTE p (1, 'b') ==> PREPARE p (int, bsse_text) AS INSERT INTO keeper VALUES ($1, $2::bsse_text, $3::bsse_text); EXECUTE p (1, '#'::bsse_text, '#')
        PREPARE p AS SELECT count(*) FROM keeper WHERE tag = 'a'; EXPLAIN EXECUTE p ==> PREPARE p AS SELECT count(*) FROM keeper WHERE tag = $1::bsse_text; EXPLAIN EXECUTE p ('#')
        ",
    );
    connection.run("PREPARE find AS SELECT * FROM keeper WHERE id = $1 AND tag = $2").unwrap();
    connection.run("PREPARE wing AS SELECT * FROM wings WHERE name = $1").unwrap();
    connection.check(
        "
        EXECUTE find (1, 'a') ==> a=
        EXECUTE wing ('a') ==> verbatim
        CREATE TABLE found AS EXECUTE find (1, 'a'); UPDATE found SET memo = 'b' ==> a= b>found.memo
        EXECUTE find ('a') ==> !42601
        EXECUTE find (1, lower('a')) ==> !0A000
        EXECUTE fnid (1, 'a') ==> !26000
        PREPARE p AS UPDATE keeper SET tag = $1, memo = $1 ==> !0A000
        ALTER TABLE wings DROP name, ADD name bsse_text; EXECUTE wing ('a') ==> !0A000
        ",
    );
}

#[test]
fn a_word_for_a_filter_goes_only_into_a_trapdoor() {
    let mut connection = Connection::extended();
    connection.catalog.function_names.insert("to_tsquery".to_owned());
    connection.run("CREATE TABLE reading (body bsse_text, sieve bsse_bloom, v tsvector)").unwrap();
    connection.run("CREATE TABLE bare (bits bsse_bloom)").unwrap();
    connection.run("CREATE DOMAIN mesh AS bsse_bloom").unwrap();
    connection.run("CREATE TABLE wrapped (net mesh)").unwrap();
    connection.check(
        "
        SELECT FROM reading WHERE sieve @@ bsse_trapdoor('hall', 'a') ==> a@
        SELECT FROM reading, bsse_trapdoor('hall', 'a') t (d) WHERE bsse_matches(sieve, body, t.d) ==> a@
        SELECT FROM reading WHERE sieve @@ 'a' ==> !0A000
        SELECT FROM bare WHERE bits @@ $1 ==> !0A000
        SELECT FROM wrapped WHERE net @@ 'a' ==> !0A000
        SELECT $1::mesh @@ 'a' ==> !0A000
        SELECT FROM bare b WHERE 'a'::text OPERATOR(public.@@) b.bits ==> !0A000
        SELECT FROM bare WHERE bits @@ lower('a') ==> !0A000
        SELECT FROM bare WHERE bits @@ to_tsquery('a') ==> !0A000
        SELECT FROM bare WHERE bits @@ ANY (ARRAY['a']) ==> !0A000
        SELECT FROM bare WHERE bits @@ ANY (SELECT 'a') ==> !0A000
        SELECT FROM (SELECT bits AS b, 'a' AS w FROM bare) s WHERE b @@ w ==> !0A000
        SELECT bsse_matches(sieve, body, 'a') FROM reading ==> !0A000
        SELECT bsse_matches(sieve, body, trapdoor => lower($1)) FROM reading ==> !0A000
        SELECT FROM wings WHERE name @@ 'a' ==> verbatim
        SELECT bits FROM bare, wings WHERE name @@ to_tsquery('a') OR name @@ 'b'::tsquery ==> verbatim
        ",
    );
}
