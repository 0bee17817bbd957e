//! `ALTER EXTENSION bsse UPDATE` takes each released version to what a new database gets.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use bsse_tests::{Database, Session, literal, repository, skipped, succeed};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// One change of each kind, and a word from what the comparison says of it.
const CHANGES: [(&str, &str); 9] = [
    ("CREATE TABLE bsse.novel ()", "table bsse.novel: is a member"),
    ("ALTER TABLE bsse.vaults ADD colour text", "colour"),
    ("CREATE INDEX by_name ON bsse.vaults (name)", "by_name"),
    ("ALTER TABLE bsse.vaults DISABLE TRIGGER empty_vault", "TRIGGER empty_vault"),
    ("GRANT TRUNCATE ON bsse.vault_rows TO PUBLIC", "bsse.vault_rows: privileges"),
    ("COMMENT ON COLUMN bsse.vaults.head IS 'remark'", "remark"),
    ("SELECT pg_extension_config_dump('bsse.vaults', 'WHERE false')", "is dumped WHERE false"),
    ("ALTER OPERATOR = (public.bsse_bool, public.bsse_bool) SET (JOIN = NONE)", "operator =("),
    (
        "CREATE OR REPLACE FUNCTION bsse.empty_vault() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN RETURN /* rewritten */ OLD; END'",
        "rewritten",
    ),
];

/// A script in the staged server's folder of extensions, until it is dropped.
struct Script(PathBuf);

impl Script {
    /// `versions` is one version, or two with `--` between them.
    fn add(versions: &str, text: &str) -> Self {
        fs::write(path(versions), text).unwrap();
        Self(path(versions))
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

fn path(versions: &str) -> PathBuf {
    let stage = PathBuf::from(env::var_os("BSSE_STAGE").expect("this runs through make"));
    let share = succeed(Command::new(stage.join("bin/pg_config")).arg("--sharedir"));
    format!("{}/extension/bsse--{versions}.sql", share.trim_end()).into()
}

/// Makes the database's extension anew from a version's install script.
fn install(sql: &mut Session, version: &str) {
    sql.run(&format!("DROP EXTENSION bsse; CREATE EXTENSION bsse VERSION {}", literal(version)));
}

fn catalog(database: &Database) -> BTreeSet<String> {
    database.connect().rows(include_str!("upgrade_scripts/catalog.sql")).into_iter().collect()
}

fn differences(updated: &BTreeSet<String>, fresh: &BTreeSet<String>) -> String {
    let surplus = updated.difference(fresh).map(|fact| format!("only once updated: {fact}\n"));
    let lacking = fresh.difference(updated).map(|fact| format!("only when new: {fact}\n"));
    surplus.chain(lacking).collect()
}

/// The catalog of a database that was made with `script` as version `from`, and updated to `to`.
///
/// The script is installed under another name, as `from` may be the version that is being worked on.
fn updated(script: &str, from: &str, to: &str) -> BTreeSet<String> {
    let database = bsse_tests::database();
    let alias = format!("{}_{}", database.cluster().variable("PGPORT"), database.name());
    let _scripts = [Script::add(&alias, script), Script::add(&format!("{alias}--{from}"), "")];
    let mut sql = database.connect();
    install(&mut sql, &alias);
    sql.run(&format!("ALTER EXTENSION bsse UPDATE TO {}", literal(to)));
    catalog(&database)
}

#[test]
fn each_release_updates_to_a_new_installation() {
    let folder = repository().join("pg_extension/released");
    let files: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(Result::unwrap).collect();
    if files.is_empty() {
        return skipped("no version has been released; `make freeze` keeps one");
    }
    let fresh = catalog(&bsse_tests::database());
    for file in files {
        let name = file.file_name().into_string().unwrap();
        let version = name.strip_prefix("bsse--").and_then(|name| name.strip_suffix(".sql"));
        let script = fs::read_to_string(file.path()).unwrap();
        let wrong = differences(&updated(&script, version.expect(&name), VERSION), &fresh);
        assert!(wrong.is_empty(), "{name} needs an upgrade script (docs/upgrading.md):\n{wrong}");
    }
}

#[test]
fn a_change_that_its_upgrade_script_lacks_is_found() {
    let database = bsse_tests::database();
    let today = fs::read_to_string(path(VERSION)).unwrap();
    let changes = CHANGES.map(|(change, _)| format!("{change};\n")).concat();
    let _next = Script::add("next", &format!("{today}{changes}"));
    install(&mut database.connect(), "next");
    let fresh = catalog(&database);

    let forgotten = differences(&updated(&today, VERSION, VERSION), &fresh);
    for (change, sign) in CHANGES {
        assert!(forgotten.contains(sign), "{change} went unnoticed:\n{forgotten}");
    }
    let _upgrade = Script::add(&format!("{VERSION}--next"), &changes);
    assert_eq!(differences(&updated(&today, VERSION, "next"), &fresh), "");
}

#[test]
fn the_library_serves_only_its_own_version() {
    let database = bsse_tests::database();
    let mut sql = database.logged_in("acme");
    sql.run("CREATE TABLE note (body bsse_text); INSERT INTO note VALUES ('kept')");
    let _scripts = [format!("{VERSION}--other"), format!("other--{VERSION}")]
        .map(|versions| Script::add(&versions, ""));
    sql.run("ALTER EXTENSION bsse UPDATE TO other");

    let mut sql = database.connect();
    let refusal = sql.fails(&Session::login_sql("acme"), "55000");
    let message = format!("this database has bsse other, but the library is {VERSION}");
    assert_eq!(refusal.message(), message);
    assert!(succeed(database.command("pg_dump").args(["-t", "note"])).contains("COPY public.note"));

    sql.run("CREATE TABLE plain (id int PRIMARY KEY); ALTER EXTENSION bsse UPDATE");
    sql.login("acme");
    assert_eq!(sql.rows("TABLE note"), ["kept"]);
}
