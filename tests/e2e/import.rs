//! `bsse import`.

use std::fs;
use std::process::{Command, Output, Stdio};

use bsse_tests::manual::Page;
use bsse_tests::proxy::Recorder;
use bsse_tests::{Database, PASSWORD, Session, data, database, succeed};
use serde_json::{Value, json};
use tempfile::TempDir;

/// What these tests put only in encrypted columns.
const SECRETS: [&str; 4] = [PASSWORD, "marmoset", "capybara", "8675309421"];

/// A keyring, a direct login to it, and a recorder between `bsse` and the server.
struct Importer {
    database: Database<'static>,
    sql: Session,
    recorder: Recorder,
    folder: TempDir,
}

impl Importer {
    fn new() -> Self {
        let database = database();
        let (sql, recorder) = (database.logged_in("acme"), Recorder::start(&database));
        Self { database, sql, recorder, folder: tempfile::tempdir().unwrap() }
    }

    fn command(&self, contents: impl AsRef<[u8]>, arguments: &str) -> Command {
        let file = self.folder.path().join("input");
        fs::write(&file, contents).unwrap();
        let mut command = self.database.through(self.recorder.port).bsse("acme");
        command.arg("import").arg(file).args(arguments.split(' ')).stdin(Stdio::null());
        command
    }

    #[track_caller]
    fn load(&self, contents: impl AsRef<[u8]>, arguments: &str) -> Value {
        serde_json::from_str(&succeed(self.command(contents, arguments).arg("--json"))).unwrap()
    }

    #[track_caller]
    fn refuses(&self, contents: &str, arguments: &str, cause: &str) {
        let Output { status, stderr, .. } = self.command(contents, arguments).output().unwrap();
        let complaint = String::from_utf8(stderr).unwrap();
        assert!(status.code() == Some(1) && complaint.contains(cause), "{complaint}");
        assert!(SECRETS.iter().all(|secret| !complaint.contains(secret)), "{complaint}");
    }

    #[track_caller]
    fn assert_blind(&self) {
        assert_eq!(self.recorder.find(&SECRETS), [""; 0]);
    }
}

#[test]
fn the_manual_is_right() {
    let (database, page) = (database(), Page::open("importing.md"));
    // A sealed keyring, read through a proxy that shares the importer's pins.
    let mut sql = database.sealed().logged_in("acme");
    assert_eq!(page.run(&database, "create"), page.block("created").1);
    assert_eq!(page.run(&database, "ambiguous"), page.block("settled").1);
    assert_eq!(sql.rows("TABLE days"), ["1|2024-02-01|Stocktaking"]);
    page.run(&database, "append");
    assert_eq!(
        sql.rows("TABLE orders ORDER BY order_no"),
        [
            "17|2024-01-13|1234.50|Leave it with the neighbour",
            "18|2024-03-02|12.00|Ring twice",
            "19|2024-04-05|NULL|Mind the dog"
        ]
    );
    assert_eq!(sql.search("dog"), [19]);

    let folder = database.cluster().dir();
    let message =
        |text| format!("From: kim@example.com\nDate: 14 May 2001 09:00 +0000\n\n{text}\n");
    fs::write(folder.join("inbox.mbox"), format!("From kim\n{}", message("Prices rose"))).unwrap();
    fs::create_dir_all(folder.join("Maildir/new")).unwrap();
    fs::write(folder.join("Maildir/new/1"), message("What price?")).unwrap();
    page.run(&database, "mail");
    sql.run("SET bsse.search_table = 'mail'");
    assert_eq!(sql.search("pricing sent_at:2001-05-14 sender:kim"), [1, 2]);
}

#[test]
fn a_new_table_is_encrypted_unless_told_otherwise_and_its_names_stay_names() {
    let mut importer = Importer::new();
    let file = "id,\"Wing\"\"); DROP TABLE x; --\",Select,zip\n\
                8675309421,\"a\tb\\N\n\\.\",marmoset,1234\n8675309421,,capybara,\n";
    let arguments = "--table=\"a\"\"b\" --create --plain wing_drop_table_x --type zip=text --index";
    let column = |name, kind, is| json!({"name": name, "type": kind, "encrypted": is});
    assert_eq!(
        importer.load(file, arguments),
        json!({"table": "public.a\"b", "rows": 2, "skipped": 0, "created": true, "indexed": true,
               "columns": [column("id", "int8", true), column("wing_drop_table_x", "text", false),
                           column("select", "text", true), column("zip", "text", true)]})
    );
    assert_eq!(
        importer.sql.rows("TABLE \"a\"\"b\" ORDER BY row_id"),
        ["1|8675309421|a\tb\\N\n\\.|marmoset|1234", "2|8675309421|NULL|capybara|NULL"]
    );
    assert_eq!(importer.sql.search("capybara id:8675309421"), [2]);
    importer.refuses(file, arguments, "already exists");
    importer.assert_blind();
    assert_ne!(importer.recorder.find(&["wing_drop_table_x"]), [""; 0]);
}

#[test]
fn every_type_arrives_as_postgresql_would_read_it() {
    let mut importer = Importer::new();
    let samples = [
        ("text", "tea"),
        ("bytea", r"\x00ff"),
        ("int4", "-7"),
        ("int8", "9007199254740993"),
        ("numeric", "0.100"),
        ("float8", "1.5e-7"),
        ("bool", "yes"),
        ("date", "2024-02-29"),
        ("timestamptz", "2024-02-29 23:00:00.5+05:30"),
        ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"),
        ("jsonb", r#"{"a": "b\nc"}"#),
    ];
    let each = |spell: fn(&str, &str) -> String, between| {
        samples.map(|(kind, text)| spell(kind, text)).join(between)
    };
    let columns = each(|kind, _| format!("e_{kind} bsse_{kind}, p_{kind} {kind}"), ", ");
    importer.sql.run(&format!("CREATE TABLE every ({columns}, wait interval, list int[])"));
    let header = each(|kind, _| format!("e_{kind}\tp_{kind}"), "\t");
    let row = each(|_, text| format!("{text}\t{text}"), "\t");
    importer.load(format!("{header}\twait\tlist\n{row}\t2 days\t{{1,2}}\n"), "--table every");
    let casts = each(|kind, text| format!("'{text}'::{kind}, '{text}'::{kind}"), ", ");
    let expected = importer.sql.rows(&format!("SELECT {casts}, '2 days', '{{1,2}}'"));
    assert_eq!(importer.sql.rows("TABLE every"), expected);
}

#[test]
fn it_is_all_or_nothing_unless_told_otherwise() {
    let mut importer = Importer::new();
    let file = "id,n,memo\n1,5,marmoset\n\n2,capybara,x\n3,8675309421,y\n";
    importer.refuses(file, "--table t --create --type n=int8", "line 4: column \"n\"");
    importer.sql.fails("TABLE t", "42P01");
    importer.refuses(
        file,
        "--table t --create --index --language klingon",
        "n is text because of line 4",
    );
    importer.sql.fails("TABLE t", "42P01");

    importer.sql.run("CREATE TABLE t (id int PRIMARY KEY, n bsse_int8, memo bsse_text)");
    importer.sql.run("SELECT bsse_create_blind_index('t', 'memo', is_unique => true)");
    let twice = file.replace(",y", ",marmoset");
    importer.refuses(&twice, "--table t --skip-bad-rows", "line 5: duplicate key");
    importer.refuses("id,notes\n1,marmoset\n", "--table t", "no column for \"notes\"");
    assert_eq!(importer.sql.number("SELECT count(*) FROM t"), 0);

    let report = importer.load(file, "--table t --skip-bad-rows");
    assert_eq!([&report["rows"], &report["skipped"]], [2, 1]);
    assert_eq!(importer.sql.rows("SELECT id FROM t WHERE memo = 'marmoset'"), ["1"]);
    importer.assert_blind();
}

#[test]
fn the_server_cannot_make_a_column_plain() {
    let mut importer = Importer::new();
    let file = "Memo,Sort\nmarmoset,capybara\n";
    importer.load(file, "--table note --create");

    // Decoys that are spelt as the file's titles are.
    importer.sql.run("ALTER TABLE note ADD \"Memo\" text, ADD sort text");
    importer.load(file, "--table note");
    assert_eq!(
        importer.sql.rows("SELECT memo, \"Memo\", sort FROM note"),
        ["marmoset|NULL|NULL"; 2]
    );

    importer.sql.run("DROP TABLE note; CREATE TABLE note (id int, memo text, sort_2 bsse_text)");
    importer.refuses(file, "--table note", "--forget-table");
    importer
        .sql
        .run("DROP TABLE note; CREATE SCHEMA s; CREATE TABLE s.note (memo text, sort bsse_text)");
    importer.refuses(file, "--table note", "several schemas");

    // At first sight there is only the user's word to hold it to.
    importer.refuses(file, "--table s.note --plain", "\"memo\" is not encrypted");
    importer.sql.run("CREATE TABLE bare (memo text, sort text)");
    importer.refuses(file, "--table bare", "\"memo\" is not encrypted");
    importer.sql.run("CREATE TABLE mail (subject bsse_text, body text)");
    let mbox = "From kim\nSubject: capybara\n\nmarmoset\n";
    importer.refuses(mbox, "--table mail", "\"body\" is not encrypted");
    importer.assert_blind();
}

#[test]
fn real_mail_arrives_unchanged() {
    let Some(records) = data::records("mail.csv.gz") else { return };
    let (mut importer, records) = (Importer::new(), &records[..2000]);
    let names = ["id", "sent_at", "sender", "recipients", "subject", "body"];
    let mut file = csv::Writer::from_writer(Vec::new());
    file.write_record(names).unwrap();
    for record in records {
        file.write_record(names.map(|name| &record[name])).unwrap();
    }
    importer.load(file.into_inner().unwrap(), "--table mail --create --key id --index");
    let stored =
        importer.sql.table("SELECT sender, recipients, subject, body FROM mail ORDER BY id");
    assert_eq!(stored.len(), records.len());
    for (row, record) in stored.iter().zip(records) {
        let text = |name: &&str| Some(record[*name].clone()).filter(|text| !text.trim().is_empty());
        assert!(row.iter().cloned().eq(names[2..].iter().map(text)), "row {}", record["id"]);
    }
    assert_eq!(importer.sql.search("*").len(), records.len());
}

#[test]
fn a_package_gets_man_pages_and_completions() {
    let folder = tempfile::tempdir().unwrap();
    succeed(database().command("bsse").arg("manuals").arg(folder.path()));
    for file in ["man1/bsse-import.1", "completions/bsse.bash", "completions/_bsse"] {
        let text = fs::read_to_string(folder.path().join(file)).unwrap();
        assert!(text.replace('\\', "").contains("--skip-bad-rows"), "{file}");
    }
}
