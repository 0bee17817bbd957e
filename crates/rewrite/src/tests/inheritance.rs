//! What a parent's DDL does to its children.

use super::Connection;
use super::pinning::server;

const PARENT: &str = "public.p id:int4 a:bsse_text";

#[test]
fn a_child_loses_a_column_only_if_it_had_it_from_that_parent_alone() {
    let (kept, lost) = ("x>c.a", "!42703");
    for (before, outcome) in [
        ("CREATE TABLE c () INHERITS (p)", lost),
        ("CREATE TABLE c PARTITION OF p (a NOT NULL) DEFAULT", lost),
        ("CREATE TABLE c (LIKE p); ALTER TABLE p ATTACH PARTITION c DEFAULT", lost),
        ("CREATE TABLE m () INHERITS (p); CREATE TABLE c () INHERITS (m, p)", lost),
        ("CREATE TABLE c () INHERITS (p); ALTER TABLE p DROP a, ADD a bsse_text", lost),
        ("CREATE TABLE c () INHERITS (p, q); ALTER TABLE c NO INHERIT q", lost),
        ("CREATE TABLE c (a bsse_text) INHERITS (p)", kept),
        ("CREATE TABLE c () INHERITS (p, q)", kept),
        ("CREATE TABLE c (LIKE p); ALTER TABLE c INHERIT p", kept),
        ("CREATE TABLE m () INHERITS (p); CREATE TABLE c (LIKE m) INHERITS (p)", kept),
        ("CREATE TABLE m (a bsse_text) INHERITS (p); CREATE TABLE c () INHERITS (m)", kept),
        ("CREATE TABLE c () INHERITS (p, q); ALTER TABLE ONLY q DROP a", kept),
        ("CREATE TABLE c () INHERITS (p); ALTER TABLE c NO INHERIT p, INHERIT p", kept),
    ] {
        let mut connection = Connection::new();
        connection.run("CREATE TABLE p (id int, a bsse_text); CREATE TABLE q (LIKE p)").unwrap();
        connection.run(&format!("{before}; ALTER TABLE p DROP a")).unwrap();
        assert_eq!(connection.outcome("UPDATE c SET a = 'x'"), outcome, "{before}");
    }
}

#[test]
fn a_column_that_a_child_keeps_stays_pinned() {
    let catalog = server(&[PARENT, "public.c p:parent ^id:int4 a:bsse_text"]);
    let mut connection = Connection { catalog, ..Connection::new() };
    connection.run("ALTER TABLE p DROP a").unwrap();
    let lie = server(&["public.p id:int4", "public.c p:parent ^id:int4 a:text"]);
    connection.catalog = connection.catalog.refresh(&lie);
    connection.check("UPDATE c SET a = 'x' ==> x>c.a");
}

#[test]
fn the_server_lifts_no_pin_by_changing_what_a_table_inherits() {
    let (own, heir) = ("public.c id:int4 a:bsse_text", "public.c p:parent ^id:int4 ^a:bsse_text");
    let shared = "public.c p:parent ^id:int4 a:bsse_text";
    for (pinned, lie) in [(own, heir), (shared, heir), (heir, own), (heir, shared)] {
        for (ddl, name) in [("DROP a", "a"), ("RENAME a TO b", "b"), ("ADD b bsse_text", "b")] {
            let catalog = server(&[PARENT, pinned]).refresh(&server(&[PARENT, lie]));
            let mut connection = Connection { catalog, ..Connection::new() };
            connection.run(&format!("ALTER TABLE p {ddl}")).unwrap();
            for later in [&[][..], &[lie]] {
                connection.catalog = connection.catalog.refresh(&server(later));
                connection.check("INSERT INTO c VALUES (1, 'x') ==> !0A000");
            }
            let plain = server(&["public.c id:int4 a:text b:text"]);
            connection.catalog = connection.catalog.refresh(&plain);
            connection.check("UPDATE c SET a = 'x' ==> x>c.a");
            connection.check(&format!("UPDATE c SET {name} = 'x' ==> x>c.{name}"));
        }
    }
}

#[test]
fn a_change_that_reaches_a_protected_child_must_say_which_parent_it_means() {
    Connection::new().check(
        "CREATE TABLE c (a bsse_text) INHERITS (wings); CREATE TABLE other.wings (name text); ALTER TABLE wings DROP name ==> !42P09",
    );
}
