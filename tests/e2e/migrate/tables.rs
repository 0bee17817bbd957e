//! What is carried over, and what is refused.

use bsse_tests::{Database, Session, database, succeed};
use serde_json::Value;

use super::{complaint, definitions, migrate};

const COLUMNS: &str = "email,login,photo,age,views,owed,height,active,born,seen,token,Extra$'\"";

const PEOPLE: &str = r#"
    CREATE TABLE team (id int PRIMARY KEY);
    CREATE TABLE person (
        team int REFERENCES team ON UPDATE CASCADE, gone int8, id int GENERATED ALWAYS AS IDENTITY,
        email varchar(80) NOT NULL UNIQUE, login citext, photo bytea, age int DEFAULT 0, views bigint,
        owed numeric, height float8, active bool NOT NULL DEFAULT true, born date DEFAULT least(current_date, '2001-01-01'), seen timestamptz,
        token uuid, "Extra$'""" jsonb DEFAULT '{}', memo bsse_text, town text COLLATE "C" CHECK (town <> ''),
        twice int GENERATED ALWAYS AS (id * 2) STORED, PRIMARY KEY (team, id)) WITH (fillfactor = 80);
    CREATE UNIQUE INDEX one_login ON person (login);
    CREATE INDEX by_age ON person (age);
    CREATE INDEX by_town ON person (lower(town)) WHERE id > 0;
    CREATE TABLE pet (team int, person int, FOREIGN KEY (team, person) REFERENCES person ON UPDATE CASCADE);
    CREATE VIEW towns AS SELECT id, town FROM person;
    COMMENT ON COLUMN person.email IS 'for mail';
    GRANT SELECT (email) ON person TO PUBLIC;
    ALTER TABLE person ENABLE ROW LEVEL SECURITY;
    CREATE POLICY some_rows ON person USING (id < 3);
    CREATE TABLE audit (what text);
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN INSERT INTO public.audit VALUES (TG_OP); RETURN NULL; END $$;
    CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE OR TRUNCATE ON person EXECUTE FUNCTION audit();

    INSERT INTO team VALUES (1), (2);
    INSERT INTO person VALUES
        (1, 7, DEFAULT, 'kim@example.com', 'Kim', '\x00ff', 41, 5000000000, 1.50, 'NaN', false, '1960-02-29',
         'infinity', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": [1, null]}', 'likes ibises', 'Lund');
    INSERT INTO person (team, email, age, "Extra$'""", town)
    VALUES (2, '', NULL, NULL, (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 80) n));
    INSERT INTO person (team, email, memo) SELECT 1 + n % 2, 'é' || n, 'memo ' || n FROM generate_series(3, 200) n;
    INSERT INTO pet VALUES (1, 1);
    ALTER TABLE person DROP gone, ADD late int DEFAULT 5;
    SELECT bsse_create_blind_index('person', 'memo'), bsse_create_search_index('person', '{memo}');

    CREATE TABLE visit (day int, id int, note text DEFAULT 'none', PRIMARY KEY (day, id)) PARTITION BY LIST (day);
    CREATE TABLE visit_1 PARTITION OF visit FOR VALUES IN (1);
    CREATE TABLE visit_2 (note text DEFAULT 'second', id int NOT NULL, day int NOT NULL);
    ALTER TABLE visit ATTACH PARTITION visit_2 FOR VALUES IN (2);
    CREATE TABLE visit_3 PARTITION OF visit FOR VALUES IN (3);
    CREATE INDEX by_note ON visit (note);
    INSERT INTO visit SELECT 1 + n % 2, n, 'note ' || n FROM generate_series(1, 40) n"#;

/// Made between the copy and the switch. Two rows trade their unique values.
const CHANGES: &str = "
    UPDATE person SET email = 'spare' WHERE id = 3;
    UPDATE person SET email = 'é3' WHERE id = 4;
    UPDATE person SET email = 'é4', memo = 'fears ibises' WHERE id = 3;
    DELETE FROM person WHERE id BETWEEN 10 AND 20;
    INSERT INTO person (team, email) VALUES (1, 'é10');
    UPDATE team SET id = 3 WHERE id = 2;
    SET session_replication_role = replica;
    UPDATE person SET age = 99 WHERE id = 30;
    RESET session_replication_role;
    UPDATE visit SET day = 2 WHERE id = 2";

/// In place, constant defaults stay plain. A migration seals them.
const SEALED_DEFAULTS: &str = r#"
    ALTER TABLE person ALTER age SET DEFAULT '0', ALTER active SET DEFAULT 't', ALTER "Extra$'""" SET DEFAULT '{}';
    ALTER TABLE visit ALTER note SET DEFAULT 'none';
    ALTER TABLE visit_2 ALTER note SET DEFAULT 'second'"#;

/// A database whose tables belong to an ordinary role.
fn with_people() -> (Database<'static>, Session) {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(&format!(
        "CREATE EXTENSION citext;
         GRANT CREATE ON SCHEMA public TO migrating_owner;
         SET ROLE migrating_owner; {PEOPLE}; RESET ROLE"
    ));
    (database, sql)
}

#[test]
fn the_outcome_is_that_of_encrypting_in_place() {
    let mut anywhere = database().connect();
    anywhere.run("CREATE ROLE migrating_owner LOGIN PASSWORD 'for tests'");
    let ((online, mut sql), (in_place, mut oracle)) = (with_people(), with_people());
    let as_owner = |arguments: &str| {
        let mut command = migrate(&online, arguments);
        succeed(command.env("PGUSER", "migrating_owner").env("PGPASSWORD", "for tests"))
    };

    let columns = COLUMNS.replace(',', " --column ");
    as_owner(&format!(
        "--table person --column {columns} --no-switch --batch 7 --computed-defaults"
    ));
    as_owner("--table public.visit --column note --no-switch");
    sql.run(CHANGES);
    let refusal = sql.fails("SELECT bsse_allow('person', 'memo', 'order')", "55000");
    assert!(refusal.message().contains("is being migrated"));
    let result: Value =
        serde_json::from_str(&as_owner("--table person --json --computed-defaults")).unwrap();
    assert_eq!((&result["state"], &result["rows"]), (&"encrypted".into(), &190.into()));
    as_owner("--table visit");

    oracle.run(CHANGES);
    for column in COLUMNS.split(',') {
        oracle.execute("SELECT bsse_encrypt_column('person', $1)", &[&column]).unwrap();
    }
    oracle.run("SELECT bsse_encrypt_column('visit', 'note')");
    oracle.run(SEALED_DEFAULTS);

    let (ours, theirs) = (definitions(&online), definitions(&in_place));
    let odd = ours.iter().chain(&theirs).filter(|it| !ours.contains(it) || !theirs.contains(it));
    assert!(ours == theirs, "{:#?}", odd.collect::<Vec<_>>());
    for query in [
        "INSERT INTO person (team, email) VALUES (1, 'new') RETURNING *",
        "INSERT INTO visit_2 (day, id) VALUES (2, 100) RETURNING note",
        "SELECT * FROM person ORDER BY id",
        "SELECT tableoid::regclass, * FROM visit ORDER BY id",
        "TABLE audit",
        "SET enable_seqscan = off; SELECT id FROM person WHERE email IN ('é3', 'é4', 'é10') ORDER BY id",
        "SELECT id FROM person WHERE login = 'KIM' OR age = 99 OR memo = 'memo 50' ORDER BY id",
        "SELECT id FROM person WHERE lower(town) = 'lund' AND id > 0",
        "SELECT id FROM person WHERE team = 3 AND id < 9 ORDER BY id",
        "SELECT day FROM visit WHERE note = 'note 2'",
        "DELETE FROM person WHERE id = 3; SELECT key FROM bsse_search('ibises')",
        "SELECT source, column_name, bits, is_whole FROM bsse.protected_columns ORDER BY source::text, 2",
    ] {
        let rows = sql.rows(query);
        assert!(!rows.is_empty(), "{query}");
        assert_eq!(rows, oracle.rows(query), "{query}");
    }
    sql.fails("INSERT INTO person (team, email) VALUES (1, 'é3')", "23505");
    sql.fails("DELETE FROM person WHERE id = 1", "23503");
    assert_eq!(sql.number("SELECT count(*) FROM bsse.migrations"), 0);
}

#[test]
fn all_that_blocks_it_is_named_and_nothing_is_changed() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE ROLE migrating_tenant LOGIN PASSWORD 'for tests';
         CREATE UNLOGGED TABLE loose (name text UNIQUE CHECK (name <> ''), n serial, small int2, memo bsse_text);
         CREATE VIEW names AS SELECT name FROM loose;
         CREATE TABLE holder (l loose);
         CREATE TABLE hidden (id int PRIMARY KEY, name text);
         ALTER TABLE hidden OWNER TO migrating_tenant, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE PUBLICATION news FOR TABLE hidden",
    );
    let before = definitions(&database);
    let loose = "--table loose --column name --column n --column small --column memo --column nope";
    for (role, arguments, faults) in [
        (None, loose, "unlogged|no primary key|row type|view public.names|loose_name_check"),
        (
            None,
            loose,
            "sequence|server computes|no encrypted counterpart|encrypted already|does not exist",
        ),
        (None, "--table names --column name", "not an ordinary table"),
        (Some("migrating_tenant"), "--table hidden --column name", "row security|publication"),
        (Some("migrating_tenant"), "--table holder --column l", "another role"),
    ] {
        let mut command = migrate(&database, &format!("{arguments} --dry-run --json"));
        if let Some(role) = role {
            command.env("PGUSER", role).env("PGPASSWORD", "for tests");
        }
        let printed = complaint(&mut command);
        let plan: Value = serde_json::from_str(printed.lines().next().unwrap()).expect(&printed);
        let blockers = plan["blockers"].to_string();
        assert!(faults.split('|').all(|fault| blockers.contains(fault)), "{blockers}");
    }
    assert!(complaint(&mut migrate(&database, loose)).contains("no primary key"));
    assert_eq!(definitions(&database), before);

    sql.run("SET ROLE migrating_tenant");
    sql.fails("SELECT bsse.note_migration('holder', 'announced', '{}')", "42501");
    sql.fails("SELECT bsse.switch_files('holder')", "42501");
    sql.fails("SELECT bsse.switch_files('hidden')", "55000");

    // A role that may create nothing gets no schema.
    sql.run("CREATE TEMP TABLE passing ()");
    for table in ["passing", "hidden"] {
        sql.fails(&format!("SELECT bsse.note_migration('{table}', 'copying', '{{}}')"), "42501");
    }
}

#[test]
fn no_index_is_given_a_file_of_another_type() {
    let database = database();
    let mut sql = database.connect();
    sql.run(
        "CREATE TABLE t (n int8);
         SELECT bsse.note_migration('t', 'announced', '{}');
         CREATE TABLE bsse_migration_1.t (n int8);
         CREATE FUNCTION f(public.t) RETURNS text IMMUTABLE RETURN 'a';
         CREATE FUNCTION f(bsse_migration_1.t) RETURNS int8 IMMUTABLE RETURN 1;
         CREATE INDEX ON t (f(t));
         CREATE INDEX ON bsse_migration_1.t (f(t))",
    );
    assert_eq!(
        sql.rows("SELECT definition FROM bsse.index_definitions('t')"),
        sql.rows("SELECT definition FROM bsse.index_definitions('bsse_migration_1.t')")
    );
    let refusal = sql.fails("SELECT bsse.move_files('t', 'bsse_migration_1.t')", "55000");
    assert!(refusal.message().contains("has no index like"), "{refusal}");
}

#[test]
fn the_server_cannot_make_a_migrated_column_plain_again() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(super::ACCOUNT);
    succeed(&mut migrate(&database, super::EMAIL));
    sql.run("DROP TABLE account; CREATE TABLE account (id int, email text, age int)");
    database.sealed().connect().fails("SELECT FROM account WHERE lower(email) = 'kim'", "0A000");
}
