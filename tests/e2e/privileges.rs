//! Privileges where a client takes part. `sql/privileges*.sql` have the rest.

use std::collections::BTreeSet;
use std::process::Command;

use bsse_tests::{database, repository, succeed};

#[test]
fn any_role_may_call_the_functions_that_clients_do() {
    let mut grep = Command::new("grep");
    grep.current_dir(repository().join("crates"));
    let named =
        succeed(grep.args(["-rohE", "--include=*.rs", "--include=*.sql", r"\bbsse\.\w+\("]));
    let names: BTreeSet<_> = named.lines().map(|call| &call[5..call.len() - 1]).collect();
    assert!(names.contains("relay"), "{names:?}");
    let closed = database().connect().rows(&format!(
        "SELECT proname FROM pg_proc WHERE pronamespace = 'bsse'::regnamespace
         AND proname = ANY ('{{{}}}') AND NOT has_function_privilege('public', oid, 'EXECUTE')",
        Vec::from_iter(names).join(",")
    ));
    assert_eq!(closed, [""; 0]);
}

#[test]
fn the_right_to_create_keyrings_holds_for_sealed_clients_too() {
    let database = database();
    let mut sql = database.connect();
    sql.run(
        "CREATE ROLE keyring_maker LOGIN PASSWORD 'x';
         REVOKE EXECUTE ON FUNCTION bsse_create_keyring FROM PUBLIC",
    );
    let mut create = database.bsse("acme");
    create.args(["keyring", "create"]);
    create.envs([("PGUSER", "keyring_maker"), ("PGPASSWORD", "x")]);
    let complaint = String::from_utf8(create.output().unwrap().stderr).unwrap();
    assert!(
        complaint.contains("permission denied for function bsse_create_keyring"),
        "{complaint}"
    );
    assert_eq!(sql.number("SELECT count(*) FROM bsse.keyrings"), 0);

    sql.run("GRANT EXECUTE ON FUNCTION bsse_create_keyring TO keyring_maker");
    succeed(&mut create);
}

#[test]
fn a_migration_leaves_the_server_no_live_token() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE note (id int PRIMARY KEY, body text);
         CREATE TABLE seen (token text);
         CREATE FUNCTION keep_token() RETURNS event_trigger LANGUAGE plpgsql
         AS $$ BEGIN INSERT INTO public.seen VALUES (current_setting('bsse.session')); END $$;
         CREATE EVENT TRIGGER keep_token ON ddl_command_end WHEN TAG IN ('CREATE SCHEMA')
         EXECUTE FUNCTION keep_token()",
    );
    let mut migrate = database.bsse("acme");
    succeed(migrate.args(["migrate", "--table", "note", "--column", "body", "--no-switch"]));
    let token = sql.value("SELECT token FROM seen");
    assert_eq!(token.len(), 64);
    database.join(&token).fails("SELECT bsse_keyring_id()", "28000");
}

#[test]
fn a_sealed_session_takes_the_constant_defaults_of_a_converted_column() {
    let database = database();
    database.logged_in("acme").run(
        "CREATE TABLE person (id int, town text DEFAULT 'Oslo', age int DEFAULT 1 + 1, seen date DEFAULT now());
         CREATE INDEX ON person (town);
         SELECT bsse_encrypt_column('person', name) FROM unnest('{town, age, seen}'::text[]) name",
    );
    let mut sealed = database.sealed().connect();
    sealed.login("acme");
    sealed.run("INSERT INTO person (id, seen) VALUES (1, NULL)");
    assert_eq!(sealed.rows("SELECT town, age FROM person WHERE town = 'Oslo'"), ["Oslo|2"]);
    sealed.fails("INSERT INTO person (id) VALUES (2)", "42501");
}

#[test]
fn an_old_snapshot_hides_neither_a_partition_key_nor_a_column_id() {
    let database = database();
    let (mut other, mut sql) = (database.logged_in("acme"), database.logged_in("zenith"));
    other.run("CREATE ROLE old_timer; GRANT CREATE ON SCHEMA public TO old_timer");
    sql.run(
        "SET ROLE old_timer;
         CREATE TABLE tree (id int NOT NULL, body bsse_text) PARTITION BY LIST (id);
         CREATE FUNCTION guard() RETURNS int IMMUTABLE LANGUAGE plpgsql
         AS $$ BEGIN ASSERT current_user = 'old_timer'; RETURN 0; END $$",
    );
    sql.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; SAVEPOINT start");
    other.run(
        "CREATE TABLE pay (body bsse_text); SELECT bsse_create_blind_index('pay', 'body');
         SET ROLE old_timer; CREATE TABLE branch (LIKE tree) PARTITION BY LIST ((id + guard())); RESET ROLE",
    );

    sql.run(
        "ALTER TABLE tree ATTACH PARTITION branch DEFAULT; ALTER TABLE ONLY tree ADD PRIMARY KEY (id);
         GRANT SELECT ON branch TO PUBLIC",
    );
    sql.fails("SELECT bsse_create_search_index('tree', '{body}')", "40001");
    sql.run("ROLLBACK TO start");

    let id = other.value("SELECT id FROM bsse.protected_columns");
    sql.fails(&format!("SELECT bsse.change_column('tree', 'body', '{id}', 'index')"), "42501");
}

#[test]
fn printed_plans_show_no_key_that_row_security_hides() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE note (id text PRIMARY KEY, body bsse_text);
         INSERT INTO note VALUES ('seen', 'elm'), ('hidden', 'elm');
         SELECT bsse_create_search_index('note', '{body}');
         CREATE ROLE plan_reader; GRANT SELECT ON note TO plan_reader;
         ALTER TABLE note ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON note USING (id = 'seen')",
    );
    let output = database.psql(&format!(
        "SET bsse.session = '{}'; SET ROLE plan_reader; SET debug_print_plan = on; SET client_min_messages = log;
         SELECT key FROM bsse_search('elm');",
        sql.value("SHOW bsse.session")
    ));
    assert!(String::from_utf8_lossy(&output.stdout).contains("seen"), "{output:?}");
    // A plan has each byte of a constant as a number.
    let plans =
        Vec::from_iter(String::from_utf8_lossy(&output.stderr).split_whitespace()).join(" ");
    let printed =
        |text: &str| plans.contains(&Vec::from_iter(text.bytes().map(|b| b.to_string())).join(" "));
    assert!(printed("bm25") && !printed("hidden"));
}
