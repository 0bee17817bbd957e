//! Logins through the proxy: the client's own, and the proxy's.

use bsse_tests::pooler::Pooler;
use bsse_tests::proxy::Proxy;
use bsse_tests::{Cluster, Database, MEMBER, PASSWORD, eventually};

use super::{KEEPER, Watched};

const TAG: &str = "SELECT tag FROM keeper WHERE id = 2";

#[test]
fn a_login_follows_the_transaction_as_a_setting_does() {
    let watched = Watched::new();
    let ticket = watched.keeper().login("acme");
    let sql = &mut watched.sealed.connect();
    let set = format!("SET bsse.session = '{ticket}'");
    for (script, logged_in) in [
        (format!("BEGIN; SET LOCAL bsse.session = '{ticket}'"), true),
        ("COMMIT".into(), false),
        (format!("BEGIN; SAVEPOINT a; {set}; SAVEPOINT b; RESET bsse.session"), false),
        ("ROLLBACK TO b".into(), true),
        ("ROLLBACK TO a".into(), false),
        (format!("{set}; ROLLBACK"), false),
        (set.clone(), true),
        ("DISCARD ALL".into(), false),
        (format!("{set}; SELECT bsse_logout()"), false),
    ] {
        sql.run(&script);
        assert_eq!(sql.value(TAG) == "vole", logged_in, "{script}");
    }
    sql.fails(&set, "28000");

    let login = "SELECT bsse_login($1, $2, $3, local => $4)";
    let wrong = sql.execute(login, &[&"acme", &MEMBER, &"marmoset", &false]).unwrap_err();
    assert_eq!(wrong.code().unwrap().code(), "28P01");
    sql.run("BEGIN");
    sql.execute(login, &[&"acme", &MEMBER, &PASSWORD, &true]).unwrap();
    assert_eq!(sql.value(TAG), "vole");
    sql.run("COMMIT");
    assert!(sql.value(TAG).starts_with("bsse:"));
    watched.assert_blind();
}

#[test]
fn a_transaction_pooler_behind_the_proxy_passes_no_local_login_on() {
    let watched = Watched::new();
    watched.keeper();
    let pooler = Pooler::start(&watched.direct);
    let proxy = Proxy::start(
        Proxy::command(&watched.direct).env("PGHOST", pooler.host()).env("PGPORT", "6432"),
    );
    let pool = Database::new(watched.direct.cluster(), "pool").through(proxy.port);
    let (mut a, mut b) = (pool.connect(), pool.connect());
    a.run("BEGIN");
    let ticket =
        a.value(&format!("SELECT bsse_login('acme', '{MEMBER}', '{PASSWORD}', local => true)"));
    assert_eq!(a.value(&format!("{TAG}; COMMIT")), "vole");
    assert!(b.value(TAG).starts_with("bsse:"));
    assert_eq!(
        a.value(&format!("BEGIN; SET LOCAL bsse.session = '{ticket}'; {TAG}; COMMIT")),
        "vole"
    );
    assert!(b.value(TAG).starts_with("bsse:"));
    watched.assert_blind();
}

#[test]
fn the_proxy_logs_in_once_for_all_and_again_after_a_restart() {
    let cluster = Cluster::start();
    let database = Database::new(&cluster, "bsse");
    let mut owner = database.sealed().connect();
    owner.run("CREATE EXTENSION bsse");
    owner.create_keyring("acme");
    let proxy = Proxy::start(&mut Proxy::logging_in(&database, "acme"));
    let through = database.through(proxy.port);
    let (mut first, mut second) = (through.connect(), through.connect());
    assert_eq!(first.value("SHOW bsse.session"), second.value("SHOW bsse.session"));
    first.run(KEEPER);
    let lookup = second.prepare("SELECT id FROM keeper WHERE tag = 'vole'").unwrap();
    second.run("RESET ALL");
    assert_eq!(second.value(TAG), "vole");

    cluster.stop_worker();
    first.fails(TAG, "57P03");
    assert_eq!(through.connect().number("SELECT count(*) FROM keeper"), 5);
    cluster.up();
    assert_eq!(through.connect().value(TAG), "vole");
    assert_eq!(first.value(TAG), "vole");
    // A statement within a second of the last check may fail, once.
    let mut failures = 0;
    eventually("the lookup works", || {
        second.query_one(&lookup, &[]).inspect_err(|_| failures += 1).is_ok()
    });
    assert!(failures <= 1);

    let wrong = Proxy::start(Proxy::logging_in(&database, "acme").env("BSSE_PASSWORD", "wrong"));
    let refused = database.through(wrong.port).config().connect(bsse_tests::postgres::NoTls);
    assert_eq!(refused.err().unwrap().code().unwrap().code(), "28P01");
}
