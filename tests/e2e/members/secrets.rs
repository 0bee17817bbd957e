//! The recovery key, and what a sealed connection keeps from the server and remembers of it.

use bsse_tests::proxy::{Proxy, Recorder};
use bsse_tests::{PASSWORD, Session, database};

use super::{READ, fill, log_in, login, on_both_channels, stored};

fn recover(key: &str, member: &str) -> String {
    format!("SELECT bsse_recover('acme', '{key}', '{member}', '{member}')")
}

#[test]
fn revoking_an_owner_replaces_the_recovery_key() {
    on_both_channels(|database| {
        let mut ana = database.connect();
        let old = ana.create_keyring("acme");
        ana.login("acme");
        fill(&mut ana);
        ana.run("SELECT bsse_add_member('bo', 'bo', 'owner')");
        let mut bo = log_in(database, "bo");
        let new = bo.value("SELECT bsse_revoke_member('ana')");
        assert!(bo.fails("SELECT bsse_revoke_member('bo')", "42501").message().contains("last"));

        ana.fails(&recover(&old, "ana"), "28P01");
        ana.run(&recover(&new, "bo"));
        bo.fails(READ, "28000");
        assert_eq!(log_in(database, "bo").value(READ), "a grey heron");
    });
}

#[test]
fn the_server_sees_no_password_and_no_recovery_key() {
    let database = database();
    let recorder = Recorder::start(&database);
    let proxy = Proxy::start(&mut Proxy::command(&database.through(recorder.port)));
    let mut sql = database.through(proxy.port).connect();
    let first = sql.create_keyring("acme");
    sql.login("acme");
    sql.run("SELECT bsse_add_member('bo', 'zugzwang-one', 'owner')");
    let second: String = sql.query_one("SELECT bsse_revoke_member($1)", &[&"bo"]).unwrap().get(0);
    sql.run(&format!("SELECT bsse_change_password('{PASSWORD}', 'zugzwang-two')"));
    sql.run(&format!("SELECT bsse_recover('acme', '{second}', 'cy', 'zugzwang-three')"));

    assert!(!recorder.find(&["bsse.relay"]).is_empty());
    assert_eq!(recorder.find(&["zugzwang", PASSWORD, &first[16..], &second[16..]]), [""; 0]);
    stored(&database).fails(&recover(&second, "cy"), "42501");
}

#[test]
fn the_proxy_pins_a_change_once_it_has_committed() {
    let database = database().sealed();
    let (mut sql, mut server) = (database.logged_in("acme"), stored(&database));
    let (rotate, login_again) = ("SELECT bsse_rotate_keys()", Session::login_sql("acme"));
    sql.run(&format!("BEGIN; {rotate}; {login_again}; ROLLBACK"));
    sql.run(&format!("BEGIN; SAVEPOINT a; {rotate}; ROLLBACK TO a; COMMIT"));
    sql.fails(&format!("{rotate}; SELECT 1 / 0"), "22012");
    sql.run("SELECT bsse_add_member('bo', 'bo')");

    let old = server.value("SELECT record FROM bsse.keyrings");
    sql.run("BEGIN; SELECT bsse_revoke_member('bo'); COMMIT");
    server.run(&format!("UPDATE bsse.keyrings SET record = '{old}'"));
    database.connect().fails(&login("bo"), "XX001");
}
