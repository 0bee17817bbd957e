//! Members, their access and their removal. `sql/members.sql` has the refusals of bad arguments.

mod certificates;
mod manual;
mod secrets;

use std::thread;

use bsse_tests::{Database, PASSWORD, Session, database, eventually, succeed};

const READ: &str = "SELECT body FROM note WHERE id = 1";

/// Runs a test on a direct connection and on a sealed one, each with a database of its own.
fn on_both_channels(test: impl Fn(&Database<'static>) + Sync) {
    thread::scope(|scope| {
        scope.spawn(|| test(&database()));
        test(&database().sealed());
    });
}

/// The owner of `acme`, with a table that has both kinds of index.
fn notes(database: &Database) -> Session {
    let mut owner = database.logged_in("acme");
    fill(&mut owner);
    owner
}

fn fill(owner: &mut Session) {
    owner.run("CREATE TABLE note (id int PRIMARY KEY, tag bsse_text, body bsse_text, seen bool)");
    owner.run(
        "SELECT bsse_create_blind_index('note', 'tag'), bsse_create_search_index('note', '{body}')",
    );
    owner.run("INSERT INTO note VALUES (1, 'bird', 'a grey heron'), (2, 'fish', 'a pike')");
}

/// Members here have their name for a password.
fn login(member: &str) -> String {
    format!("SELECT bsse_login('acme', '{member}', '{member}')")
}

fn log_in(database: &Database, member: &str) -> Session {
    let mut sql = database.connect();
    sql.run(&login(member));
    sql
}

/// A connection straight to the server, which sees what is stored.
fn stored(database: &Database) -> Session {
    Database::new(database.cluster(), database.name()).connect()
}

#[test]
fn a_revoked_member_is_out_at_once_and_no_row_is_rewritten() {
    on_both_channels(|database| {
        let (mut owner, mut server) = (notes(database), stored(database));
        owner.run("SELECT bsse_add_member('bo', 'bo')");
        let rows = "SELECT ctid, xmin, * FROM note ORDER BY id";
        let before = server.rows(rows);
        let old_record = server.value("SELECT record FROM bsse.keyrings");

        let mut idle = log_in(database, "bo");
        assert_eq!(idle.value(READ), "a grey heron");
        owner.run("BEGIN");
        assert_eq!(owner.value("SELECT bsse_revoke_member('bo')"), "NULL");
        idle.fails(READ, "28000");
        // Until the commit bo can still log in, and open a transaction that outlasts it.
        let mut racing = log_in(database, "bo");
        racing.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
        assert_eq!(racing.value(READ), "a grey heron");
        owner.run("COMMIT");
        racing.fails(READ, "28000");
        idle.fails(&login("bo"), "28P01");
        assert_eq!(server.rows(rows), before);

        owner.login("acme");
        owner.run("INSERT INTO note VALUES (3, 'bird', 'a wren')");
        assert_eq!(owner.rows("SELECT id FROM note WHERE tag = 'bird' ORDER BY id"), ["1", "3"]);
        assert_eq!(owner.search("heron OR wren"), [1, 3]);

        // A dump gives bo nothing, though it is restored beside the very same worker.
        let (cluster, dump) = (database.cluster(), tempfile::NamedTempFile::new().unwrap());
        Database::new(cluster, database.name()).dump(dump.path(), &["-Fc"]);
        let copy = cluster.empty_database();
        succeed(&mut copy.restore(dump.path()));
        let mut thief = copy.through(database.port()).connect();
        thief.fails(&login("bo"), "28P01");
        assert!(thief.value(READ).starts_with("bsse:"));

        // With the record from before, bo gets what bo could read then, and no more.
        copy.connect().run(&format!("UPDATE bsse.keyrings SET record = '{old_record}'"));
        thief.run(&login("bo"));
        assert_eq!(thief.value(READ), "a grey heron");
        thief.fails("SELECT body FROM note WHERE id = 3", "XX001");
    });
}

#[test]
fn each_member_does_only_what_their_access_allows() {
    on_both_channels(|database| {
        let mut owner = notes(database);
        owner.run("CREATE TABLE memo (body bsse_text)");
        owner.run("SELECT bsse_add_member('bo', 'bo'), bsse_add_member('cy', 'cy', 'reader')");
        let (mut writer, mut reader) = (log_in(database, "bo"), log_in(database, "cy"));
        assert_eq!(
            reader.rows("SELECT member, access, login FROM bsse_members()"),
            ["ana|owner|password", "bo|writer|password", "cy|reader|password"]
        );
        assert_eq!(reader.search("heron"), [1]);
        assert_eq!(reader.value("SELECT body FROM note WHERE tag = 'fish'"), "a pike");
        reader.run("UPDATE note SET seen = true");

        for owners_only in [
            "SELECT bsse_add_member('di', 'di', 'reader')",
            "SELECT bsse_revoke_member('ana')",
            "SELECT bsse_trust_ca('')",
            "SELECT bsse_distrust_ca('')",
            "SELECT bsse_rotate_keys()",
            "SELECT bsse_allow('note', 'tag', 'order')",
            "SELECT bsse_drop_keyring('acme')",
        ] {
            for member in [&mut writer, &mut reader] {
                assert!(member.fails(owners_only, "42501").message().starts_with("only an owner"));
            }
        }
        for write in [
            "INSERT INTO note VALUES (3, 'bird', 'a wren')",
            "UPDATE note SET tag = 'wader' WHERE id = 1",
            "DELETE FROM note WHERE id = 2",
            "INSERT INTO memo VALUES ('has no index')",
            "SELECT bsse_merge('note')",
            "SELECT bsse_reindex('note')",
            "SELECT bsse_drop_blind_index('note', 'tag')",
            "SELECT bsse_create_blind_index('memo', 'body')",
        ] {
            assert!(reader.fails(write, "42501").message().starts_with("only a writer"), "{write}");
            writer.run(write);
        }
        reader.fails("COPY memo FROM STDIN", "42501");
        assert_eq!(reader.search("*"), [1, 3]);
    });
}

#[test]
fn a_readers_first_statement_is_guarded_but_a_copy_only_if_bsse_is_preloaded() {
    let database = database();
    let mut owner = database.logged_in("acme");
    owner.run("CREATE TABLE memo (size bsse_int4); SELECT bsse_add_member('cy', 'cy', 'reader')");
    let token = log_in(&database, "cy").value("SHOW bsse.session");
    let insert = "INSERT INTO memo SELECT n::bsse_int4 FROM generate_series(1, 2) n";

    database.join(&token).fails(insert, "42501");
    database.join(&token).fails(&format!("DO $$ BEGIN {insert}; END $$"), "42501");
    database.join(&owner.value("SHOW bsse.session")).run(insert);
    let mut reader = database.join(&token);
    reader.copy("COPY memo FROM STDIN", b"3\n");
    reader.fails("COPY memo FROM STDIN", "42501");
    owner.run(&format!("ALTER DATABASE {} SET session_preload_libraries = bsse", database.name()));
    database.join(&token).fails("COPY memo FROM STDIN", "42501");
}

#[test]
fn concurrent_changes_wait_for_each_other_and_all_last() {
    on_both_channels(|database| {
        let mut first = database.connect();
        first.create_keyring("acme");
        let token = first.login("acme");
        let (mut second, mut server) = (database.join(&token), stored(database));
        first.run("BEGIN; SELECT bsse_add_member('bo', 'bo')");
        thread::scope(|scope| {
            scope.spawn(|| second.run("SELECT bsse_add_member('cy', 'cy')"));
            let waiting = "SELECT count(*) FROM pg_stat_activity
                           WHERE datname = current_database() AND wait_event_type = 'Lock'";
            eventually("the second change waits", || server.number(waiting) == 1);
            first.run("COMMIT");
        });
        assert_eq!(first.rows("SELECT member FROM bsse_members()"), ["ana", "bo", "cy"]);
    });
}

#[test]
fn a_new_password_replaces_the_old_and_ends_the_other_sessions() {
    on_both_channels(|database| {
        let (mut own, mut other) = (notes(database), database.connect());
        let change = format!("SELECT bsse_change_password('{PASSWORD}', 'ana')");
        own.run(&format!("BEGIN; {change}; ROLLBACK"));
        other.login("acme");
        own.run(&change);
        assert_eq!(own.value(READ), "a grey heron");
        other.fails(READ, "28000");
        other.fails(&Session::login_sql("acme"), "28P01");
        assert_eq!(log_in(database, "ana").value(READ), "a grey heron");
    });
}

#[test]
fn a_dropped_keyring_leaves_only_rows_that_anyone_can_delete() {
    on_both_channels(|database| {
        let (mut owner, mut server) = (notes(database), stored(database));
        owner.run("INSERT INTO note VALUES (3, NULL, NULL)");
        let colleague = &mut database.join(&owner.login("acme"));
        let mut tenant = database.logged_in("other");
        tenant.run("SELECT bsse_create_search_index('note', '{body}')");
        tenant.run("INSERT INTO note VALUES (4, 'bird', 'a purple heron')");
        owner.run("SELECT bsse_merge('note'); INSERT INTO note VALUES (5, 'fish', 'a carp')");
        let id = server.value("SELECT id FROM bsse.keyrings WHERE name = 'acme'");
        let tables = ["search_1_parts", "search_1_pending", "search_1_blocks", "column_parts"];
        let mut holds = || {
            tables.map(|it| {
                server.number(&format!("SELECT count(*) FROM bsse.{it} WHERE keyring = '{id}'")) > 0
            })
        };
        assert_eq!(holds(), [true; 4]);

        tenant.fails("SELECT bsse_drop_keyring('acme')", "42501");
        owner.run("SELECT bsse_drop_keyring('acme')");
        assert_eq!(holds(), [false; 4]);
        colleague.fails(READ, "28000");
        owner.fails(&Session::login_sql("acme"), "28P01");
        owner.run("DELETE FROM note WHERE id <> 4");
        assert_eq!(tenant.search("*"), [4]);
        owner.create_keyring("acme");
        owner.login("acme");
    });
}

#[test]
fn wrong_guesses_lock_nobody_out() {
    let mut sql = database().connect();
    sql.create_keyring("acme");
    for _ in 0..11 {
        sql.fails(&login("ana"), "28P01");
    }
    sql.login("acme");
}

#[test]
fn no_change_is_lost_to_a_snapshot_from_before_the_keyring() {
    let database = database();
    let mut early = database.connect();
    early.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    let mut sql = database.logged_in("acme");
    sql.run("SELECT bsse_add_member('bob', 'another passphrase')");

    early.login("acme");
    early.run("SAVEPOINT before");
    for change in ["bsse_revoke_member('bob')", "bsse_create_device_key('hall')"] {
        early.fails(&format!("SELECT {change}"), "40001");
        early.run("ROLLBACK TO before");
    }
}
