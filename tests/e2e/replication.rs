//! A subscriber has no keys, so what it receives cannot reach a search index.

use bsse_tests::{Options, eventually, literal};

#[test]
fn replicated_rows_make_the_index_stale_until_it_is_rebuilt() {
    let cluster = Options::for_tests().set("wal_level", "logical").start();
    let (origin, copy) = (cluster.database(), cluster.database());
    let mut publisher = origin.logged_in("acme");
    let mut subscriber = copy.connect();
    let keyring = publisher.value("SELECT k FROM bsse.keyrings k");
    subscriber
        .run(&format!("INSERT INTO bsse.keyrings SELECT ({}::bsse.keyrings).*", literal(&keyring)));
    subscriber.login("acme");

    let table = "CREATE TABLE note (id int PRIMARY KEY, body bsse_text)";
    publisher.run(&format!("{table}; CREATE PUBLICATION notes FOR TABLE note"));
    publisher.run("INSERT INTO note VALUES (1, 'teal oar')");
    publisher.run("SELECT pg_create_logical_replication_slot('notes', 'pgoutput')");
    subscriber.run(&format!("{table}; SELECT bsse_create_search_index('note', '{{body}}')"));
    let [host, port, user, password] =
        ["PGHOST", "PGPORT", "PGUSER", "PGPASSWORD"].map(|name| cluster.variable(name));
    let address =
        format!("host={host} port={port} user={user} password={password} dbname={}", origin.name());
    subscriber.run(&format!(
        "CREATE SUBSCRIPTION notes CONNECTION {} PUBLICATION notes WITH (create_slot = false)",
        literal(&address)
    ));

    // The first copy, and then a streamed change.
    for rows in [1, 2] {
        eventually("the row has arrived", || {
            subscriber.number("SELECT count(*) FROM note") == rows
        });
        subscriber.fails("SELECT * FROM bsse_search('teal')", "55000");
        subscriber.run("SELECT bsse_reindex('note')");
        assert_eq!(subscriber.search("teal"), Vec::from_iter(1..=rows));
        publisher.run(&format!("INSERT INTO note VALUES ({}, 'teal net')", rows + 1));
    }
}
