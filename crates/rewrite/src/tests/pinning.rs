//! A server that changes its story.

use super::Connection;
use crate::Catalog;

/// The catalog of a server that reports these tables, each as `schema.table column:type ...`. A
/// type `parent` names a parent in `public`, and `^` comes before a column that is only inherited.
pub(super) fn server(tables: &[&str]) -> Catalog {
    let mut rows = Vec::new();
    for table in tables {
        let mut words = table.split(' ');
        let (schema, name) = words.next().unwrap().split_once('.').unwrap();
        rows.push(["relation", schema, name, "", ""]);
        let columns = words.map(|column| column.split_once(':').unwrap());
        rows.extend(columns.map(|(name, of)| match name.strip_prefix('^') {
            _ if of == "parent" => ["parent", "public", name, "", ""],
            Some(name) => ["inherited", "", "", name, of],
            None => ["column", "", "", name, of],
        }));
    }
    let rows: Vec<_> = rows.iter().map(|row| row.map(str::to_owned).to_vec()).collect();
    Catalog::from_rows(&rows).unwrap()
}

fn after(tables: &[&str]) -> Connection {
    let pinned = server(&["public.t id:int4 a:bsse_text"]);
    Connection { catalog: pinned.refresh(&server(tables)), ..Connection::new() }
}

#[test]
fn what_was_protected_stays_so() {
    for lie in [
        &["public.t id:int4 a:text"][..],
        &["public.t a:bsse_text id:int4"],
        &["public.t id:int4 b:text a:bsse_text"],
        &["public.t id:int4 a:bsse_int4"],
    ] {
        after(lie).check(
            "
            INSERT INTO t (id, a) VALUES (1, 'a'::text) ==> a>t.a
            SELECT * FROM t WHERE a = 'a' ==> a=
            INSERT INTO t VALUES (1, 'a') ==> !0A000
            COPY t FROM STDIN ==> !0A000
            ",
        );
    }
    after(&[]).check("INSERT INTO t VALUES (1, 'a') ==> a>t.a");
    after(&["other.t id:int4 a:text"]).check("INSERT INTO t VALUES (1, 'a') ==> !42P09");

    let mut twice = after(&[]);
    twice.catalog = twice.catalog.refresh(&server(&["public.t id:int4 a:text"]));
    twice.check("UPDATE t SET a = 'a' ==> a>t.a");
}

#[test]
fn what_is_new_is_learnt() {
    after(&["public.t id:bsse_int4 a:bsse_text b:bsse_text[]", "public.u a:text"]).check(
        "
        INSERT INTO t VALUES (1, 'a', '{b}') ==> 1>t.id a>t.a {b}[]>t.b
        INSERT INTO u VALUES ('x') ==> verbatim
        ",
    );
}

#[test]
fn a_table_of_the_clients_is_pinned_before_the_server_reports_it() {
    for (reported, by_position) in [("s.n a:bsse_text", "a>n.a"), ("s.n a:text", "!0A000")] {
        let mut connection = Connection::new();
        connection.run("CREATE TABLE n (a bsse_text)").unwrap();
        connection.catalog = connection.catalog.refresh(&server(&[reported]));
        connection.check("UPDATE s.n SET a = 'a' ==> a>n.a");
        assert_eq!(connection.outcome("INSERT INTO n VALUES ('a')"), by_position);
    }
}

#[test]
fn a_namesake_of_the_clients_lifts_no_pin() {
    let catalog = server(&["public.t a:bsse_text b:bsse_text"]);
    let mut connection = Connection { catalog, ..Connection::new() };
    connection.run("CREATE TABLE t (a bsse_text)").unwrap();
    connection.catalog = connection.catalog.refresh(&server(&["public.t a:bsse_text b:text"]));
    connection.check("UPDATE public.t SET b = 'a' ==> a>t.b");
}

#[test]
fn the_client_can_lift_a_pin() {
    let plain = server(&["public.t a:text"]);
    let mut recreated = after(&[]);
    recreated.run("CREATE TABLE t (a text)").unwrap();
    let forgotten = |name| {
        let mut connection = after(&[]);
        assert!(!connection.catalog.forget("other.t") && connection.catalog.forget(name));
        connection
    };
    for mut connection in [recreated, forgotten("t"), forgotten("Public.\"t\"")] {
        connection.catalog = connection.catalog.refresh(&plain);
        connection.check("INSERT INTO t VALUES ('x') ==> verbatim");
    }
}

#[test]
fn functions_stay_protected() {
    let reported = |overloads: &[[&str; 3]]| {
        let rows = overloads.iter().flat_map(|[first, second, column]| {
            [
                ["function", "", "f", "", "record"],
                ["parameter", "", "", "a", first],
                ["parameter", "", "", "b", second],
                ["result", "", "", "c", column],
            ]
        });
        let rows: Vec<_> = rows.map(|row| row.map(str::to_owned).to_vec()).collect();
        Catalog::from_rows(&rows).unwrap()
    };
    let (pinned, plainer) = (["bsse_text", "bsse_text", "text"], ["bsse_text", "text", "text"]);
    for (now, outcome) in [
        (&[][..], "a> b>"),
        (&[plainer], "a> b>"),
        (&[plainer, pinned], "a> b>"),
        (&[["bsse_text"; 3]], "a> b> c="),
    ] {
        let catalog = reported(&[pinned]).refresh(&reported(now));
        let connection = Connection { catalog, ..Connection::new() };
        assert_eq!(connection.outcome("SELECT FROM f('a', 'b') WHERE c = 'c'"), outcome);
    }
}

#[test]
fn malformed_rows_are_an_error() {
    for row in [&["column", "", "", "a", "text"][..], &["relation"], &["type", "", "d", "", "text"]]
    {
        let row = row.iter().map(|field| (*field).to_owned()).collect();
        assert_eq!(Catalog::from_rows(&[row]).unwrap_err().code, "08P01");
    }
}
