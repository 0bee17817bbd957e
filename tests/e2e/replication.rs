//! Logical replication between two clusters, by the manual's commands.

use bsse_tests::{Database, Options, Session, eventually, manual::Page, succeed};

const ALL: &str = "SELECT * FROM note ORDER BY id";
const SEARCH: &str = "SELECT * FROM bsse_search('teal')";
const REINDEX: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT bsse_reindex('note')";
const FIND: &str = r#"SELECT bsse_vault('mail', '{"op": "find", "query": "gas"}')"#;

/// A connection to each side, logged in.
struct Pair {
    publisher: Session,
    subscriber: Session,
}

#[test]
fn a_subscriber_reads_what_it_is_sent_and_its_indexes_never_drift() {
    let options = Options::for_tests().set("wal_level", "logical");
    let first = options.set("wal_retrieve_retry_interval", "50ms").start();
    // That is the short way to a second cluster with the same worker key.
    let second = Options::default().standby_of(&first).start();
    second.promote();
    let (page, origin, copy) = (Page::open("backup.md"), first.database(), second.empty_database());
    let mut publisher = origin.logged_in("acme");
    publisher.run(
        "CREATE TABLE note (id int PRIMARY KEY, tag bsse_text, code bsse_int8, body bsse_text,
                            price bsse_numeric, doc bsse_jsonb, days bsse_date[]);
         SELECT bsse_create_blind_index('note', 'tag'), bsse_create_blind_index('note', 'code', is_unique => true);
         SELECT bsse_create_search_index('note', '{body}'), bsse_create_vault('mail', '{body}');
         SELECT bsse_add_member('bo', 'secret')",
    );
    insert(&mut publisher, 1);
    page.run(&origin, "publish");
    // As FOR ALL TABLES would, it also sends the catalog of search indexes.
    publisher.run(
        "ALTER PUBLICATION app ADD TABLE bsse.vaults, bsse.vault_blocks, bsse.vault_history, bsse.search_indexes",
    );
    let [host, port, user, password] =
        ["PGHOST", "PGPORT", "PGUSER", "PGPASSWORD"].map(|name| first.variable(name));
    let address =
        format!("host={host} port={port} user={user} password={password} dbname={}", origin.name());
    succeed(page.command(&copy, "subscribe").env("PUBLISHER", address));

    let mut subscriber = copy.connect();
    eventually("the tables are copied", || {
        subscriber.value("SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel") == "t"
    });
    subscriber.login("acme");
    subscriber.fails(SEARCH, "42704");
    subscriber.run("SELECT bsse_create_search_index('note', '{body}'); SET enable_seqscan = off");
    assert_eq!(subscriber.search("teal"), [1]);

    let mut pair = Pair { publisher, subscriber };
    pair.stream(2);
    pair.subscriber.run("ALTER SUBSCRIPTION app DISABLE");
    pair.wait_for("SELECT pid IS NULL FROM pg_stat_subscription");
    let isolation = "default_transaction_isolation = 'repeatable read'";
    pair.subscriber.run(&format!("ALTER DATABASE {} SET {isolation}", copy.name()));
    pair.subscriber
        .run("ALTER SUBSCRIPTION app SET (binary = true); ALTER SUBSCRIPTION app ENABLE");
    pair.stream(4);
    pair.write_during_a_rebuild();
    pair.revoke(&copy);

    pair.publisher.run("TRUNCATE note");
    pair.wait_for("SELECT count(*) = 0 FROM note");
    assert_eq!(pair.subscriber.search("*"), [0; 0]);
}

fn insert(sql: &mut Session, id: i64) {
    sql.run(&format!(
        r#"INSERT INTO note VALUES ({id}, 'bird', {id}, 'teal', 1.50, '{{"a": [{id}]}}', '{{2001-05-14, NULL}}');
           SELECT bsse_vault('mail', '{{"op": "put", "docs": [{{"id": {id}, "body": "gas"}}]}}')"#
    ));
}

impl Pair {
    /// Each kind of write, under a new epoch.
    fn stream(&mut self, id: i64) {
        self.publisher.run("SELECT bsse_rotate_keys()");
        insert(&mut self.publisher, id);
        self.publisher.run(&format!("UPDATE note SET tag = 'fish', body = 'grey' WHERE id = {id}"));
        self.publisher.run(&format!("DELETE FROM note WHERE id = {id} - 1"));
        insert(&mut self.publisher, id + 1);
        self.wait_for(&format!("SELECT max(id) > {id} FROM note"));
        for read in [ALL, FIND, "SELECT id FROM note WHERE tag = 'bird' OR code = 2 ORDER BY id"] {
            assert_eq!(self.subscriber.rows(read), self.publisher.rows(read));
        }
        self.subscriber.fails(&format!("INSERT INTO note (id, code) VALUES (0, {id})"), "23505");
        self.subscriber.fails(SEARCH, "55000");
        self.subscriber.run(&format!("{REINDEX}; COMMIT"));
        assert_eq!(self.subscriber.search("teal"), [id + 1]);
    }

    /// The write's snapshot shows the index as stale already.
    fn write_during_a_rebuild(&mut self) {
        insert(&mut self.publisher, 6);
        self.wait_for("SELECT max(id) = 6 FROM note");
        self.subscriber.run(REINDEX);
        insert(&mut self.publisher, 7);
        self.wait_for("SELECT count(*) > 0 FROM pg_locks WHERE NOT granted");
        self.subscriber.run("COMMIT");
        self.wait_for("SELECT max(id) = 7 FROM note");
        self.subscriber.fails(SEARCH, "55000");
        self.subscriber.run(&format!("{REINDEX}; COMMIT"));
    }

    /// A revocation ends a session on the subscriber, even within a transaction.
    fn revoke(&mut self, copy: &Database) {
        let mut member = copy.connect();
        member.run("SELECT bsse_login('acme', 'bo', 'secret')");
        assert_eq!(member.rows(&format!("BEGIN; {ALL}")), self.publisher.rows(ALL));
        self.publisher.run("SELECT bsse_revoke_member('bo')");
        let record = "SELECT sha256(record) FROM bsse.keyrings";
        let revoked = self.publisher.value(record);
        eventually("the revocation has arrived", || self.subscriber.value(record) == revoked);
        member.fails(ALL, "28000");
    }

    #[track_caller]
    fn wait_for(&mut self, condition: &str) {
        eventually(condition, || self.subscriber.value(condition) == "t");
    }
}
