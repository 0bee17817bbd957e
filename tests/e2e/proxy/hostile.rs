//! A server that lies to the proxy gets an error, and no plaintext.

use bsse_tests::postgres::types::Type;
use bsse_tests::proxy::Proxy;

use super::Watched;

const TEXT: [u8; 4] = 25u32.to_be_bytes();

#[test]
fn a_lie_about_parameter_types() {
    let watched = Watched::lied_to(|tag, body| {
        if *tag == b't' {
            body[2..].chunks_mut(4).for_each(|oid| oid.copy_from_slice(&TEXT));
        }
    });
    let sql = &mut watched.keeper();
    let error = sql.execute("UPDATE keeper SET tag = $1", &[&"marmoset"]).unwrap_err();
    assert!(error.as_db_error().unwrap().message().contains("disagree"), "{error:?}");

    // A client that does not wait for the description has its parameter sealed all the same.
    let found =
        sql.query_typed("SELECT id FROM keeper WHERE memo = $1", &[(&"amber lantern", Type::TEXT)]);
    assert!(found.is_err() || found.is_ok_and(|rows| rows.len() == 1));
    watched.assert_blind();
}

#[test]
fn a_column_that_turns_plain_behind_the_proxy_stays_protected() {
    let watched = Watched::new();
    let sql = &mut watched.keeper();
    let swap = "DROP TABLE keeper; CREATE TABLE keeper (id int, tag text, memo text, wing int);
                INSERT INTO keeper VALUES (1, 'bait')";
    watched.direct.connect().run(swap);

    // The pins are in a file, so a new proxy has them too.
    let another = Proxy::start(&mut Proxy::command(&watched.direct.through(watched.recorder.port)));
    let fresh = &mut watched.direct.through(another.port).connect();
    fresh.login("acme");
    for sql in [sql, fresh] {
        assert!(sql.try_table("INSERT INTO keeper VALUES (6, 'marmoset')").is_err());
        assert!(sql.execute("INSERT INTO keeper VALUES (6, $1)", &[&"marmoset"]).is_err());
        assert!(sql.try_table("SELECT id FROM keeper WHERE tag = 'marmoset'").is_err());
    }
    watched.assert_blind();

    let forget = |table| {
        let mut bsse = watched.direct.command("bsse");
        bsse.args(["trust", "--forget-table", table]).output().unwrap().status.success()
    };
    assert!(!forget("keepr") && forget("public.keeper"));
    assert_eq!(
        watched.sealed.connect().value("INSERT INTO keeper VALUES (6, 'open') RETURNING tag"),
        "open"
    );
}

#[test]
fn a_column_that_a_child_keeps_when_its_parent_drops_it_stays_protected() {
    let watched = Watched::new();
    let (sql, direct) = (&mut watched.sealed.logged_in("acme"), &mut watched.direct.connect());
    // The proxy learns of one pair from the server, and of the other from the DDL.
    let children = |suffix| {
        format!(
            "CREATE TABLE own_{suffix} (tag bsse_text) INHERITS (parent);
             CREATE TABLE heir_{suffix} () INHERITS (parent)"
        )
    };
    direct.run("CREATE TABLE parent (tag bsse_text, memo bsse_text)");
    direct.run(&children("direct"));
    sql.run(&children("sealed"));
    sql.run("ALTER TABLE parent DROP tag");
    for suffix in ["direct", "sealed"] {
        direct.run(&format!("ALTER TABLE own_{suffix} DROP tag, ADD tag text"));
        let sql = &mut watched.sealed.connect();
        sql.login("acme");
        sql.run(&format!("INSERT INTO heir_{suffix} VALUES ('marmoset')"));
        assert!(sql.try_table(&format!("UPDATE own_{suffix} SET tag = 'marmoset'")).is_err());
    }
    assert_eq!(sql.rows("SELECT memo FROM parent"), ["marmoset"; 2]);
    watched.assert_blind();
}

#[test]
fn a_column_that_turns_encrypted_is_sealed_in_statements_prepared_before() {
    let watched = Watched::new();
    let sql = &mut watched.sealed.logged_in("acme");
    sql.run("CREATE TABLE note (body text)");
    let put = sql.prepare("INSERT INTO note VALUES ($1)").unwrap();
    watched.sealed.connect().run("DROP TABLE note; CREATE TABLE note (body bsse_text)");
    sql.execute(&put, &[&"marmoset"]).unwrap();

    // A rollback, to a savepoint too, brings the protection back.
    for undo in ["ROLLBACK", "ROLLBACK TO a; COMMIT", "SELECT 1 / 0; COMMIT"] {
        sql.run("BEGIN; SAVEPOINT a; DROP TABLE note; CREATE TABLE note (body text)");
        sql.execute(&put, &[&"open"]).unwrap();
        if sql.try_table(undo).is_err() {
            sql.run("COMMIT");
        }
        sql.execute(&put, &[&"marmoset"]).unwrap();
    }
    assert_eq!(sql.rows("TABLE note"), ["marmoset"; 4]);
    watched.assert_blind();
}

/// psql would take the rest of its script for the data.
#[test]
fn a_request_for_copy_data_that_no_statement_offered() {
    let watched = Watched::lied_to(|tag, _| {
        if *tag == b'H' {
            *tag = b'G';
        }
    });
    let output = watched
        .sealed
        .psql("COPY (SELECT 'stdin') TO STDOUT;\nSELECT bsse_login('a', 'b', 'marmoset');\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("out of turn"), "{output:?}");
    watched.assert_blind();
}

#[test]
fn a_commit_that_the_server_calls_a_rollback_still_pins() {
    let watched = Watched::lied_to(|_, body| {
        if body == b"COMMIT\0" {
            *body = b"ROLLBACK\0".to_vec();
        }
    });
    let sql = &mut watched.sealed.logged_in("acme");
    sql.run("BEGIN; CREATE TABLE note (body bsse_text); COMMIT");
    watched.direct.connect().run("DROP TABLE note; CREATE TABLE note (body text)");
    assert!(sql.try_table("INSERT INTO note VALUES ('marmoset')").is_err());
    watched.assert_blind();
}

#[test]
fn a_changed_value_is_an_error() {
    let watched = Watched::lied_to(|tag, body| {
        if *tag == b'D' && body.windows(5).any(|word| word == b"bsse:") {
            let place = body.len() - 8;
            body[place] = if body[place] == b'A' { b'B' } else { b'A' };
        }
    });
    let ticket = watched.keeper().login("acme");
    let output =
        watched.sealed.psql(&format!("SET bsse.session = '{ticket}'; SELECT memo FROM keeper"));
    assert!(
        output.stdout.is_empty() && String::from_utf8_lossy(&output.stderr).contains("XX001"),
        "{output:?}"
    );
}

#[test]
fn the_token_that_the_server_knows_admits_nobody_to_the_proxy() {
    let watched = Watched::new();
    let sql = &mut watched.keeper();
    let (ticket, token) = (sql.login("acme"), sql.value("SHOW bsse.session"));
    watched.sealed.connect().fails(&format!("SET bsse.session = '{token}'"), "28000");
    let memo = "SELECT memo FROM keeper WHERE id = 1";
    assert!(watched.direct.join(&token).value(memo).starts_with("bsse:"));

    assert_eq!(watched.sealed.join(&ticket).value(memo), "amber lantern");
    let mut config = watched.sealed.config();
    let joined =
        config.options(&format!("-c bsse.session={ticket}")).connect(bsse_tests::postgres::NoTls);
    assert_eq!(bsse_tests::Session::from(joined.unwrap()).value(memo), "amber lantern");
    assert_eq!(watched.recorder.find(&[&ticket]), [""; 0]);
    watched.assert_blind();
}
