//! The commands of the manual's pages on members, backups and poolers.

use std::fs;

use bsse_tests::{Cluster, Database, database, manual::Page, pooler::Pooler, succeed};

use super::{READ, fill, notes};

#[test]
fn the_commands_for_members_run() {
    let (page, database, folder) =
        (Page::open("members.md"), database(), tempfile::tempdir().unwrap());
    let run = |name| succeed(page.command(&database, name).current_dir(&folder));
    fs::write(folder.path().join("bo.password"), "first\n").unwrap();
    fs::write(folder.path().join("bo.new-password"), "second\n").unwrap();
    assert_eq!(run("team"), "ana\towner\tpassword\nbo\treader\tpassword\n");
    assert!(fs::read(folder.path().join("recovery.key")).unwrap().starts_with(b"bsse-recovery-"));
    run("password");
    database.sealed().connect().run("SELECT bsse_login('acme', 'bo', 'second')");
    assert_eq!(run("revoke"), "{\"recovery_key\":null}\n");

    let listed: serde_json::Value = serde_json::from_str(&run("certificates")).unwrap();
    let ca = serde_json::json!({"member": "Staff CA", "access": "reader", "login": "certificate"});
    assert_eq!(listed[0], ca);
    run("drop");
    assert_eq!(database.connect().number("SELECT count(*) FROM bsse.keyrings"), 0);
}

#[test]
fn a_dump_and_the_recovery_key_give_all_data_back_on_a_new_machine() {
    let (page, new) = (Page::open("backup.md"), Cluster::start());
    for sealed in [false, true] {
        let reach = |it: &Database<'_>| if sealed { it.sealed().port() } else { it.port() };
        let old = database();
        let mut sql = old.through(reach(&old)).connect();
        fs::write(new.dir().join("recovery.key"), sql.create_keyring("acme") + "\n").unwrap();
        sql.login("acme");
        fill(&mut sql);
        sql.run(
            "SELECT bsse_merge('note'); SELECT bsse_add_member('bo', 'bo'), bsse_rotate_keys()",
        );
        sql.login("acme");
        sql.run("INSERT INTO note VALUES (3, 'bird', 'a purple heron')");
        let all = "SELECT * FROM note ORDER BY id";
        let rows = sql.rows(all);
        succeed(page.command(&old, "dump").current_dir(new.dir()));

        let postgres = Database::new(&new, "postgres");
        page.run(&postgres, "restore");
        let restored = Database::new(&new, "restored");
        let mut sql = restored.through(reach(&restored)).connect();
        sql.fails("SELECT bsse_login('acme', 'bo', 'bo')", "F0000");
        let mut recover =
            page.command(&restored, if sealed { "recover" } else { "recover-direct" });
        succeed(recover.env("BSSE_PASSWORD", "new").env("WORKER_KEY", new.worker_key()));

        sql.run("SELECT bsse_login('acme', 'ana', 'new')");
        assert_eq!(sql.rows(all), rows);
        assert_eq!(sql.rows("SELECT id FROM note WHERE tag = 'bird' ORDER BY id"), ["1", "3"]);
        sql.run("INSERT INTO note VALUES (4, 'bird', 'a night heron')");
        assert_eq!(sql.search("heron"), [1, 3, 4]);
        assert_eq!(sql.rows("SELECT member FROM bsse_members()"), ["ana"]);
        page.run(&restored, "forget");
        postgres.connect().run("DROP DATABASE restored WITH (FORCE)");
    }
}

#[test]
fn a_token_works_behind_a_pooler_until_its_member_is_revoked() {
    let (page, database) = (Page::open("poolers.md"), database());
    let mut owner = notes(&database);
    let pooler = Pooler::start(&database);
    let command = |name| {
        let mut command = page.command(&database, name);
        command.env("PGHOST", pooler.host()).env("PGPORT", "6432").env("PGDATABASE", "pool");
        command
    };
    let is_logged_out = || pooler.connect().value(READ).starts_with("bsse:");
    owner.run("SELECT bsse_add_member('shop', 'shop')");
    let token = succeed(command("login").env("BSSE_PASSWORD", "shop"));
    assert!(is_logged_out());
    assert_eq!(succeed(command("use").env("TOKEN", token.trim())), "a grey heron\n");
    assert!(is_logged_out());

    owner.run("SELECT bsse_revoke_member('shop')");
    let refused = command("use").env("TOKEN", token.trim()).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("session has ended"));
}
