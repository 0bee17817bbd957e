//! The harness itself, on stock PostgreSQL.

use bsse_tests::{Options, literal, plain_database};

#[test]
fn databases_of_the_shared_cluster_are_separate() {
    let (first, second) = (plain_database(), plain_database());
    first.connect().run("CREATE TABLE t AS SELECT 1, NULL AS b");
    assert_eq!(first.connect().rows("TABLE t"), ["1|NULL"]);
    assert_eq!(first.psql("TABLE t").stdout, b"1|\n");
    second.connect().fails("TABLE t", "42P01");
}

#[test]
fn a_cluster_keeps_its_data_and_settings_until_it_is_dropped() {
    let odd = r"it's a \ $value";
    let options = Options::for_tests().without_bsse();
    let cluster = options.set("test.setting", odd).start();
    let database = cluster.empty_database();
    let create = format!("CREATE TABLE t AS SELECT {}", literal(odd));
    database.connect().run(&create);

    cluster.crash_server();
    cluster.up();
    assert!(cluster.log().contains("automatic recovery in progress"));
    let rows = database.connect().rows("TABLE t; SHOW test.setting");
    assert_eq!(rows, [odd, odd]);

    let dir = cluster.dir().to_owned();
    drop(cluster);
    assert!(!dir.exists());
}
