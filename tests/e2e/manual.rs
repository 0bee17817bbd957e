//! The manual's examples that no test of their own topic runs.

mod coverage;

use std::fs;
use std::process::Command;

use bsse_crypto::fill_random;
use bsse_device::{DeviceKey, Filter, Reading};
use bsse_tests::manual::Page;
use bsse_tests::proxy::Proxy;
use bsse_tests::{Database, PASSWORD, Session, database, succeed};

/// The password in the examples.
const PASSPHRASE: &str = "a long passphrase";

#[test]
fn the_readmes_example_runs_direct_and_sealed_and_the_command_finds_its_row() {
    let server = database();
    for (name, route) in [("readme_direct", server.port()), ("readme", server.sealed().port())] {
        server.connect().run(&format!("CREATE DATABASE {name}"));
        let database = Database::new(server.cluster(), name).through(route);
        let printed = Page::open("../README.md").run(&database, "example");
        assert!(printed.contains("\nGas prices\nGas prices|0.683"), "{printed}");
    }
    let page = Page::open("cli.md");
    let [typed, _prompt, shown] = page.block("search").1.lines().collect::<Vec<_>>()[..] else {
        panic!("the example has changed");
    };
    let mut search = shell(&Database::new(server.cluster(), "readme"), &typed["$ ".len()..]);
    assert_eq!(succeed(search.env("BSSE_PASSWORD", PASSPHRASE)).trim_end(), shown);
}

#[test]
fn the_examples_of_keyrings_and_columns_run() {
    let (database, folder) = (database(), tempfile::tempdir().unwrap());
    let (keyrings, columns) = (Page::open("keyrings.md"), Page::open("columns.md"));
    let printed = keyrings.run(&database, "first");
    let token = printed.lines().last().unwrap();
    assert!(
        columns
            .run(&database, "first")
            .ends_with("\nKim\n1|3100.0000000000000000\n3|5200.5000000000000000\n")
    );
    columns.run(&database, "own rows");
    assert_eq!(database.connect().value("SELECT policyname FROM pg_policies"), "own_rows");

    fs::write(folder.path().join("workload.sql"), "UPDATE pay SET grade = 9").unwrap();
    succeed(keyrings.command(&database, "token").env("TOKEN", token).current_dir(&folder));
    assert_eq!(database.join(token).rows("SELECT grade FROM pay"), ["9", "9"]);
}

#[test]
fn the_examples_of_indexes_and_queries_run() {
    let database = database();
    let mut sql = database.logged_in("acme");
    let run = |sql: &mut Session, page, name| sql.rows(Page::open(page).block(name).1);

    let found = run(&mut sql, "search.md", "first");
    assert!(found.last().unwrap().ends_with("Natural <b>gas</b> is dear"), "{found:?}");

    sql.run(
        "SELECT bsse_drop_search_index('mail');
         ALTER TABLE mail ADD sender bsse_text DEFAULT 'kim@example.com', ADD size int;
         CREATE TABLE member (email bsse_citext)",
    );
    assert_eq!(run(&mut sql, "queries.md", "first").last().unwrap(), "1");
    assert_eq!(run(&mut sql, "blind-indexes.md", "first")[1], "Gas prices");
    assert_eq!(sql.value("TABLE member"), "kim@example.com");
}

#[test]
fn the_examples_of_converting_a_column_and_of_devices_run() {
    let database = database();
    let mut sql = database.logged_in("acme");
    sql.run("CREATE TABLE customer AS SELECT text 'kim@example.com' AS email");
    sql.run(Page::open("migrating.md").block("in place").1);
    assert_eq!(sql.value("SELECT email, pg_typeof(email) FROM customer"), "kim@example.com|text");

    let page = Page::open("devices.md");
    let key: DeviceKey = sql.value(page.block("key").1).parse().unwrap();
    let (text, mut body, mut filter) = ("door-7 open", [0; 512], [0; Filter::MAX_LEN]);
    let body = key.seal(Reading::Text(text), fill_random, &mut body).unwrap();
    let filter = key.filter(text, fill_random, &mut filter).unwrap();
    let insert = format!("INSERT INTO reading (body, filter) VALUES ('{body}', '{filter}')");
    database.connect().run(&insert);
    assert_eq!(sql.rows(page.block("search").1), [text, text]);
}

/// The page's port may be taken here, so the proxy gets a free one.
#[test]
fn the_examples_of_the_proxy_run() {
    let (page, server) = (Page::open("proxy.md"), database());
    server.connect().run("CREATE DATABASE shop");
    let database = Database::new(server.cluster(), "shop");
    let folder = tempfile::tempdir().unwrap();
    let mut public_key = database.command("bsse-worker");
    let key = succeed(public_key.args(["public-key", "--key"]).arg(server.cluster().worker_key()));
    let command = |line: &str| {
        let mut command = shell(&database, line);
        command.current_dir(&folder).env("BSSE_TRUST", folder.path().join("trust.toml"));
        command.env("WORKER_PUBLIC_KEY", key.trim());
        command
    };
    let start = |line: &str| Proxy::start(&mut command(&line.replace("--listen 5433", "")));

    let [trust, proxy, psql] = page.block("first").1.lines().collect::<Vec<_>>()[..] else {
        panic!("the example has changed");
    };
    succeed(&mut command(trust));
    let proxy = start(proxy);
    let psql = |proxy: &Proxy, statement: &str| {
        let line = psql.replace("5433", &proxy.port.to_string());
        succeed(command(&line).args(["-XAtc", statement]))
    };
    psql(&proxy, "CREATE EXTENSION bsse");
    psql(&proxy, &format!("SELECT bsse_create_keyring('acme', 'shop', '{PASSWORD}')"));

    fs::write(folder.path().join("shop.password"), PASSWORD).unwrap();
    let proxy = start(page.block("logging in").1);
    assert_eq!(psql(&proxy, "SELECT member, channel FROM bsse_status()"), "shop|sealed\n");
}

/// With no SGX, the most that can be shown is that a native worker is not given the key.
#[test]
fn the_example_of_an_sgx_policy_is_taken_and_keeps_the_key_from_a_native_worker() {
    let (page, database) = (Page::open("deployment.md"), database());
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir(path("enclave")).unwrap();
    let policy = page.block("policy").1.replace('…', &"0".repeat(64));
    fs::write(path("enclave/policy.toml"), policy).unwrap();
    fs::write(path("collateral.json"), "{}").unwrap();
    fs::copy(database.cluster().worker_key(), path("worker.key")).unwrap();

    let mut command = page.command(&database, "provision");
    let output =
        command.current_dir(&folder).env("BSSE_TRUST", path("trust.toml")).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success() && printed.contains("trusts SGX enclaves"), "{printed}");
    assert!(printed.contains("INTEL-SA-00615") && printed.contains("SQLSTATE 08001"), "{printed}");
}

/// A command for one line of shell, less its comment. Arguments are added to the line.
fn shell(database: &Database, line: &str) -> Command {
    let line = line.split(" #").next().unwrap().trim();
    let mut command = database.command("bash");
    command.args(["-c", &format!("exec {line} \"$@\""), "bash"]);
    command
}
