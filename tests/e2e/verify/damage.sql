-- A table with a history, copies of what was stored along the way, and tools to damage it.

CREATE FUNCTION raw(bsse_text) RETURNS bytea LANGUAGE internal STRICT AS 'byteasend';
CREATE FUNCTION cooked(bytea) RETURNS bsse_text LANGUAGE internal STRICT AS 'byteasend';

CREATE FUNCTION flip(bytes bytea, n int) RETURNS bytea LANGUAGE sql
RETURN set_byte(bytes, n % length(bytes), get_byte(bytes, n % length(bytes)) # (1 << n % 8));

-- A value with a byte of its header changed, and the checksum to match. Its tag has two bytes.
CREATE FUNCTION forge(bytes bytea, place int) RETURNS bytea LANGUAGE sql
RETURN (SELECT head || substr(sha256(head), 1, 4) || substr(bytes, 52)
        FROM flip(substr(bytes, 1, 47), place) head);

-- The n-th of the keyring's rows, counting round.
CREATE FUNCTION pick(source regclass, n int) RETURNS tid LANGUAGE plpgsql STABLE AS $$
DECLARE
    places tid[];
BEGIN
    EXECUTE format('SELECT array_agg(ctid ORDER BY ctid) FROM %s WHERE %s', source,
                   CASE WHEN source::text LIKE '%note' THEN 'id < 100' ELSE 'keyring = bsse.session_keyring()' END)
    INTO places;
    RETURN places[1 + n % cardinality(places)];
END $$;

CREATE PROCEDURE swap(source regclass, name text, n int) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('UPDATE %1$s t SET %2$I = o.%2$I FROM %1$s o WHERE (t.ctid, o.ctid) IN (($1, $2), ($2, $1))',
                   source, name)
    USING pick(source, n), pick(source, n + 1);
END $$;

-- As one who edits the files would, with no event trigger to notice.
CREATE PROCEDURE unwatch() LANGUAGE plpgsql AS $$
BEGIN
    UPDATE pg_trigger SET tgenabled = 'D' WHERE tgrelid = 'note'::regclass;
    UPDATE pg_class SET relname = relname WHERE oid = 'note'::regclass;
END $$;

CREATE PROCEDURE back_up(number int) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    EXECUTE format('CREATE SCHEMA backup%1$s; CREATE TABLE backup%1$s.note AS TABLE note', number);
    FOREACH name IN ARRAY '{parts, pending, blocks, history, owners}'::text[] LOOP
        EXECUTE format('CREATE TABLE backup%1$s.%2$s AS TABLE bsse.search_1_%2$s', number, name);
    END LOOP;
END $$;

CREATE PROCEDURE put_back(number int, VARIADIC names text[]) LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY names LOOP
        EXECUTE format('DELETE FROM %1$s; INSERT INTO %1$s TABLE backup%2$s.%3$s',
                       CASE name WHEN 'note' THEN name ELSE 'bsse.search_1_' || name END, number, name);
    END LOOP;
END $$;

CREATE FUNCTION words(n int) RETURNS text LANGUAGE sql
RETURN ('{amber, slate, teal}'::text[])[1 + n % 3] || ' ' || ('{kettle, oar, oars, net, lamp}'::text[])[1 + n % 5];

CREATE TABLE note (id int PRIMARY KEY, title bsse_text, body bsse_text, size bsse_int4, kind int, sender bsse_text);
CREATE TABLE old_keyrings AS TABLE bsse.keyrings;
SELECT bsse_create_blind_index('note', 'sender');
INSERT INTO note SELECT n, words(n), words(n * n), n, n, 'kim' FROM generate_series(1, 20) n;
INSERT INTO note (id) VALUES (100);
SELECT bsse_create_search_index('note', '{title, body}', '{size, kind}');
