//! Dumps that leave tables out.

use bsse_tests::{Database, Session, database, manual::Page, succeed};

const INDEXES: &str = "SELECT source::text, kind, state FROM bsse_indexes ORDER BY 1, 2";

#[test]
fn a_dump_of_some_tables_restores_with_their_indexes_or_with_none() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run(
        "CREATE TABLE note (id int PRIMARY KEY, tag bsse_text, body bsse_text);
         CREATE TABLE mail (LIKE note INCLUDING ALL) PARTITION BY RANGE (id);
         CREATE TABLE low PARTITION OF mail FOR VALUES FROM (0) TO (2);
         CREATE TABLE high PARTITION OF mail DEFAULT",
    );
    for table in ["note", "mail"] {
        sql.run(&format!(
            "SELECT bsse_create_blind_index('{table}', 'tag');
             SELECT bsse_create_search_index('{table}', '{{body}}');
             INSERT INTO {table} VALUES (1, 'bird', 'teal'), (2, 'bird', 'teal')"
        ));
    }
    let (folder, token) = (tempfile::tempdir().unwrap(), sql.value("SHOW bsse.session"));
    let restored = |name: &str| -> Session {
        let copy: Database = database.cluster().empty_database();
        succeed(&mut copy.restore(&folder.path().join(name)));
        copy.join(&token)
    };
    let search = |table| format!("SELECT id FROM bsse_search('teal', '{table}')");

    let arguments = ["--format=directory", "--jobs=2", "--exclude-table=note"];
    database.dump(&folder.path().join("parallel"), &arguments);
    let mut sql = restored("parallel");
    assert_eq!(sql.rows(INDEXES), ["mail|blind|ready", "mail|search|ready"]);
    assert_eq!(sql.rows(&search("mail")), ["1", "2"]);
    assert_eq!(sql.rows("SELECT source FROM bsse.column_parts"), ["mail"]);

    let arguments = ["--format=custom", "--exclude-table=high", "--exclude-table-data=note"];
    database.dump(&folder.path().join("thin"), &arguments);
    let mut sql = restored("thin");
    sql.fails(&search("mail"), "55000");
    sql.fails("SELECT bsse_verify('note')", "XX001");
    sql.run("SELECT bsse_reindex('note'), bsse_reindex('mail')");
    assert_eq!((sql.rows(&search("note")).len(), sql.rows(&search("mail")).len()), (0, 1));

    succeed(Page::open("backup.md").command(&database, "dump-table").current_dir(&folder));
    let mut sql = restored("app.dump");
    assert_eq!(sql.rows(INDEXES), ["note|blind|ready"]);
    sql.run("INSERT INTO note VALUES (3, 'bird', 'teal')");
    sql.run("SELECT bsse_create_search_index('note', '{body}')");
    assert_eq!(sql.search("teal"), [1, 2, 3]);
    assert_eq!(sql.number("SELECT count(*) FROM note WHERE tag = 'bird'"), 3);
}
