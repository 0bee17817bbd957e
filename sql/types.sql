CREATE EXTENSION bsse;
SELECT bsse_create_keyring(name, 'ana', 'a long passphrase') IS NOT NULL AS created
FROM unnest('{acme,other}'::text[]) name;
SELECT bsse_login('acme', 'ana', 'a long passphrase') AS acme \gset
\pset null NULL
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';

CREATE TABLE pay (id int PRIMARY KEY, name bsse_text, mail bsse_citext, grade bsse_int4,
                  salary bsse_numeric, hired bsse_date);
INSERT INTO pay VALUES (1, 'Kim', 'Kim@Example.com', 3, 5200.50, '2001-05-14'),
                       (2, 'ali', 'ali@example.com', 1, 3100, '1999-12-31'),
                       (3, 'Noor', 'KIM@example.com', 3, 5200.5, '2004-02-29'),
                       (4, NULL, NULL, NULL, NULL, NULL);
CREATE FUNCTION ids(condition text) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
    found int[];
BEGIN
    EXECUTE 'SELECT ARRAY(SELECT id FROM pay WHERE ' || condition || ' ORDER BY id)' INTO found;
    RETURN found;
END $$;

-- Comparisons.
SELECT condition, ids(condition) FROM unnest(ARRAY[
    $$name = 'Kim'$$, $$name <> 'Kim'::varchar$$, $$name < 'a'$$, $$'L' >= name$$,
    $$name LIKE '_i%'$$, $$name NOT ILIKE 'k%'$$, $$name LIKE 'K!im' ESCAPE '!'$$,
    $$mail = 'kim@example.com'$$, $$mail = 'kim@example.com'::text$$, $$mail NOT LIKE 'KIM%'$$,
    $$grade < 1.5$$, $$grade = 5000000000$$, $$grade IN (1, 2)$$, $$grade = id$$,
    $$salary = 5200.5$$, $$salary > grade$$, $$salary BETWEEN 3100 AND 5000$$,
    $$hired <= '2001-05-14'$$, $$hired < timestamp '2001-05-14 00:00:01'$$,
    $$name = ANY (ARRAY['ali', 'Noor'])$$, $$(grade, id) > ('3', 1)$$]) condition;

-- Sorting, grouping and aggregates.
SELECT name FROM pay ORDER BY name;
SELECT grade, count(*), min(name), max(hired), sum(salary), avg(salary) FROM pay
GROUP BY grade ORDER BY grade;
SELECT count(DISTINCT mail), count(DISTINCT salary), pg_typeof(sum(grade)), pg_typeof(avg(grade)) FROM pay;
SELECT id, rank() OVER (ORDER BY salary), sum(grade) OVER (ORDER BY id) FROM pay ORDER BY id;
SELECT grade FROM pay GROUP BY grade HAVING sum(salary) > 10000;

-- What assigns to the plain type assigns to the encrypted one.
INSERT INTO pay VALUES (5, 42, true, 2.5, 7::int8, timestamptz '2010-01-01 23:00Z') RETURNING *;
UPDATE pay SET salary = grade, name = hired WHERE id = 5 RETURNING name, salary;
DELETE FROM pay WHERE id = 5;

-- Decrypting is explicit.
SELECT upper(name::text), grade::int8 + 1, salary::text, name::varchar(2), concat(name, '!') FROM pay WHERE id = 1;
CREATE TABLE clear (a text, b varchar(20), c char(20), d name, e int, f text[]);
\set VERBOSITY sqlstate
INSERT INTO clear (a) SELECT name FROM pay;
INSERT INTO clear (a) SELECT grade FROM pay;
INSERT INTO clear (b) SELECT name FROM pay;
INSERT INTO clear (c) SELECT hired FROM pay;
INSERT INTO clear (d) SELECT mail FROM pay;
INSERT INTO clear (e) SELECT grade FROM pay;
INSERT INTO clear (f) SELECT ARRAY[name] FROM pay;
INSERT INTO clear (a) SELECT ARRAY[name] FROM pay;
SELECT id FROM pay WHERE lower(name) = 'kim';
\set VERBOSITY default

-- Another keyring's value matches nothing, sorts last, and is an error to read.
SELECT bsse_login('other', 'ana', 'a long passphrase') IS NOT NULL AS logged_in;
INSERT INTO pay (id, name, grade) VALUES (6, 'Kim', 1);
SET bsse.session = :'acme';
SELECT condition, ids(condition) FROM unnest(ARRAY[
    $$name = 'Kim'$$, $$name <> 'Kim'$$, $$NOT name = 'Kim'$$, $$NOT name <> 'Kim'$$,
    $$name IS DISTINCT FROM 'Kim'$$, $$name NOT LIKE 'x'$$, $$grade NOT BETWEEN 2 AND 3$$,
    $$name NOT IN ('a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'Kim')$$,
    $$bsse_readable(name)$$]) condition;
SELECT id FROM pay ORDER BY grade, id;
SELECT name FROM pay WHERE id = 6;
SELECT sum(grade) FROM pay;
SELECT id FROM pay WHERE (grade, id) > ('3', 1);

-- Logged out, nothing compares, and ANALYZE needs no keys.
RESET bsse.session;
SELECT id FROM pay WHERE grade = 1;
SELECT id FROM pay ORDER BY name;
SELECT ids('bsse_readable(name)');
ANALYZE pay;
SELECT attname FROM pg_stats WHERE tablename = 'pay';
