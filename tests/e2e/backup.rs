//! Base backups and recovery to a point in time, by the manual's commands.

mod tables;

use std::fs;
use std::process::Command;

use bsse_tests::{Database, Options, Session, eventually, manual::Page, succeed};

const SEARCH: &str = "SELECT id, score FROM bsse_search('teal', top => 100)";
const VAULTS: [&str; 2] = ["open", "hidden"];

#[test]
fn a_base_backup_comes_back_as_of_any_time_and_clients_notice() {
    let cluster = Options::for_tests()
        .set("archive_mode", "on")
        .set("archive_command", "mkdir -p archive && cp %p archive/%f")
        .start();
    let (page, database) = (Page::open("backup.md"), cluster.database());
    let mut sql = database.sealed().logged_in("acme");
    for statement in [
        "CREATE TABLE note (id int PRIMARY KEY, tag bsse_text, body bsse_text)",
        "SELECT bsse_create_blind_index('note', 'tag')",
        "SELECT bsse_create_search_index('note', '{body}')",
        "SELECT bsse_create_vault('open', '{body}')",
        "SELECT bsse_create_vault('hidden', '{body}', profile => 'oblivious', capacity => 8)",
    ] {
        sql.run(statement);
    }
    write(&mut sql, 1);
    let at_backup = answers(&mut sql);
    page.run(&database, "base");

    write(&mut sql, 2);
    let (at_point, point) = (answers(&mut sql), sql.value("SELECT clock_timestamp()"));
    sql.run("SELECT bsse_rotate_keys()");
    sql.run("CALL bsse_reencrypt('note')");
    write(&mut sql, 3);
    let last = sql.value("SELECT pg_walfile_name(pg_switch_wal())");
    let is_archived = format!("SELECT last_archived_wal >= '{last}' FROM pg_stat_archiver");
    eventually("the WAL is archived", || sql.value(&is_archived) == "t");

    for (point, expected) in [(Some(point), at_point), (None, at_backup)] {
        restore(&database, point);
        let mut sql = database.sealed().connect();
        sql.fails(&Session::login_sql("acme"), "XX001");
        succeed(database.command("bsse").args(["trust", "--forget-keyring", "acme"]));
        sql.login("acme");
        for read in VAULTS.map(find).into_iter().chain([SEARCH.into()]) {
            sql.fails(&read, "XX001");
        }
        assert!(page.run(&database, "accept").contains("ok      public.note"));
        assert_eq!(answers(&mut sql), expected);
        assert_eq!(sql.rows("SELECT epoch, is_newest FROM bsse_epochs()"), ["1|t"]);

        sql.run("SELECT bsse_rotate_keys()");
        write(&mut sql, 4);
        assert!(sql.search("teal").ends_with(&[40, 41]));
    }
    let signs = Page::open("operations.md").run(&database, "monitor");
    assert!(signs.contains("note|search|ready|1|"), "{signs}");
}

/// Leaves a merge behind, and a pending batch after it.
fn write(sql: &mut Session, round: u32) {
    sql.run(&format!("INSERT INTO note VALUES ({round}0, 'bird', 'a teal heron')"));
    sql.run(&format!("DELETE FROM note WHERE id = {round}0 - 10"));
    sql.run("SELECT bsse_checkpoint('note')");
    sql.run(&format!("INSERT INTO note VALUES ({round}1, 'bird', 'teal')"));
    for vault in VAULTS {
        let put = format!(r#"{{"op": "put", "docs": [{{"id": {round}, "body": "teal"}}]}}"#);
        sql.run(&format!("SELECT bsse_vault('{vault}', '{put}')"));
    }
}

fn find(vault: &str) -> String {
    format!(r#"SELECT bsse_vault('{vault}', '{{"op": "find", "query": "teal"}}')"#)
}

fn answers(sql: &mut Session) -> Vec<Vec<String>> {
    let reads = [SEARCH, "SELECT * FROM note WHERE tag = 'bird' ORDER BY id"].map(String::from);
    reads.into_iter().chain(VAULTS.map(find)).map(|read| sql.rows(&read)).collect()
}

fn restore(database: &Database, point: Option<String>) {
    let (page, cluster) = (Page::open("backup.md"), database.cluster());
    let data = cluster.data_dir();
    let old = data.with_file_name(if point.is_some() { "first" } else { "second" });
    cluster.down();
    fs::rename(&data, &old).unwrap();
    succeed(page.command(database, "unpack").env("PGDATA", &data));
    if let Some(point) = point {
        let mut recover = page.command(database, "recover-to");
        succeed(
            recover.env("PGDATA", &data).env("ARCHIVE", old.join("archive")).env("POINT", point),
        );
    }
    succeed(Command::new("chown").args(["--recursive", "--reference"]).args([&old, &data]));
    cluster.up();
    let mut sql = database.connect();
    eventually("the recovery has ended", || sql.value("SELECT pg_is_in_recovery()") == "f");
}
