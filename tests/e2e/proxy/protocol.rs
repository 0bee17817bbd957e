//! The protocol's corners, message by message.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;

use bsse_tests::postgres::NoTls;
use bsse_tests::proxy::Proxy;
use bsse_tests::{Cluster, Database, Options, eventually};

/// A client of a server that asks for no password.
struct Raw(TcpStream);

impl Raw {
    fn connect(database: &Database) -> Self {
        let mut raw = Self(TcpStream::connect(("127.0.0.1", database.port())).unwrap());
        let packet = format!("\0\x03\0\0user\0postgres\0database\0{}\0\0", database.name());
        raw.0.write_all(&framed(&packet)).unwrap();
        raw.until_ready();
        raw
    }

    /// Sends the messages at once. Returns the replies up to the ReadyForQuery that ends the last.
    fn exchange(&mut self, messages: &[String]) -> String {
        let bytes = messages.iter().flat_map(|m| [&m.as_bytes()[..1], &framed(&m[1..])].concat());
        let (mut writer, bytes) = (self.0.try_clone().unwrap(), bytes.collect::<Vec<_>>());
        thread::spawn(move || writer.write_all(&bytes));
        let ends = messages.iter().filter(|message| message.starts_with(['S', 'Q', 'F']));
        ends.map(|_| self.until_ready()).collect::<Vec<_>>().join(" ")
    }

    /// Each reply's tag, with a row's only value, an error's code, or the transaction's status.
    fn until_ready(&mut self) -> String {
        let (mut replies, mut head) = (Vec::new(), [0; 5]);
        while head[0] != b'Z' && self.0.read_exact(&mut head).is_ok() {
            let mut body = vec![0; u32::from_be_bytes(head[1..].try_into().unwrap()) as usize - 4];
            self.0.read_exact(&mut body).unwrap();
            let detail = match head[0] {
                b'D' => &body[6..],
                b'E' => &body.split(|&byte| byte == 0).find(|field| field[0] == b'C').unwrap()[1..],
                b'Z' => &body,
                _ => &[][..],
            };
            replies.push(format!("{}{}", char::from(head[0]), String::from_utf8_lossy(detail)));
        }
        replies.join(" ")
    }
}

fn framed(body: &str) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body.as_bytes()].concat()
}

fn parse(name: &str, sql: &str) -> String {
    format!("P{name}\0{sql}\0\0\0")
}

/// With one short parameter, in text.
fn bind(statement: &str, value: &str) -> String {
    format!("B\0{statement}\0\0\0\0\x01\0\0\0{}{value}\0\0", char::from(value.len() as u8))
}

fn execute(rows: u8) -> String {
    format!("E\0\0\0\0{}", char::from(rows))
}

fn query(sql: &str) -> String {
    format!("Q{sql}\0")
}

#[test]
fn replies_come_in_order_as_the_server_would_give_them() {
    let cluster: Cluster = Options::for_tests().start();
    std::fs::write(cluster.data_dir().join("pg_hba.conf"), "host all all 127.0.0.1/32 trust\n")
        .unwrap();
    cluster.restart();
    let database = cluster.database();
    let mut owner = database.sealed().logged_in("acme");
    owner.run("CREATE TABLE note (body bsse_text); CREATE TABLE open (body text)");
    let proxy = Proxy::start(Proxy::logging_in(&database, "acme").args(["--max-message", "1"]));
    let (mut sealed, mut direct) =
        (Raw::connect(&database.through(proxy.port)), Raw::connect(&database));

    let sync = || String::from("S");
    let script = |table: &str| {
        let insert = format!("INSERT INTO {table} VALUES ($1) RETURNING body");
        let select = format!("SELECT body FROM {table} WHERE body <> $1");
        [
            vec![
                parse("put", &insert),
                bind("put", "a"),
                execute(0),
                bind("put", "b"),
                execute(0),
                sync(),
            ],
            // A refusal undoes what came before it, and what follows is skipped up to the Sync.
            vec![
                bind("put", "c"),
                execute(0),
                parse("", "no such"),
                bind("", "d"),
                execute(0),
                sync(),
            ],
            vec![
                parse("", "SELECT 1 / $1::int"),
                bind("", "0"),
                execute(0),
                parse("", "no such"),
                sync(),
            ],
            vec![
                parse("", &select),
                bind("", "z"),
                "DP\0".into(),
                execute(1),
                execute(1),
                execute(1),
                sync(),
            ],
            vec![parse("put", "SELECT $1::text"), sync(), bind("put", "e"), execute(0), sync()],
            vec![
                bind("none", "f"),
                execute(0),
                sync(),
                "DSput\0".into(),
                "CSput\0".into(),
                bind("put", "g"),
                sync(),
            ],
            vec![
                query("BEGIN"),
                query("no such"),
                query("SELECT 1"),
                query("ROLLBACK"),
                query(""),
                query(" -- x"),
            ],
            vec![query(&format!(
                "CREATE TEMP TABLE t (LIKE {table}); INSERT INTO t VALUES ('h'); TABLE t; SELECT 1 / 0"
            ))],
            vec![
                query(&format!("BEGIN; DECLARE c CURSOR FOR TABLE {table}; FETCH c")),
                "Ec\0\0\0\0\0".into(),
                sync(),
            ],
            vec![query("COMMIT; LISTEN news; NOTIFY news")],
            vec![
                query(&format!("COPY {table} FROM STDIN")),
                "di".into(),
                "dj\n".into(),
                "c".into(),
            ],
            // Far more than the sockets hold, in both directions.
            [parse("", &select)]
                .into_iter()
                .chain((0..3000).flat_map(|_| [bind("", &"x".repeat(100)), execute(0)]))
                .chain([sync()])
                .collect(),
        ]
    };
    for (ours, theirs) in script("note").iter().zip(script("open")) {
        let expected = direct.exchange(&theirs);
        direct.exchange(&[query("UNLISTEN *")]);
        assert_eq!(sealed.exchange(ours), expected, "{:?}", &ours[..ours.len().min(8)]);
    }

    assert_eq!(
        sealed.exchange(&[query("BEGIN"), "F\0\0\0\x01\0\0\0\0\0\0".into()]),
        "C ZT E0A000 ZE"
    );
    // A Flush brings the replies to a statement that the proxy waited for.
    let mut flushing = Raw::connect(&database.through(proxy.port));
    let set = [
        parse("", "SELECT set_config('timezone', $1, true)"),
        bind("", "UTC"),
        execute(0),
        "H".into(),
    ];
    flushing.exchange(&set);
    let mut replies = [0; 38];
    flushing.0.read_exact(&mut replies).unwrap();
    assert!(replies.ends_with(b"SELECT 1\0"));

    assert_eq!(sealed.exchange(&[query(&" ".repeat(2 << 20))]), "E54000");
    let mut sealed = Raw::connect(&database.through(proxy.port));
    assert!(sealed.exchange(&[query("SET client_encoding = 'LATIN1'")]).ends_with("E0A000"));
}

/// tokio-postgres takes CommandComplete for the end of a COPY, so it must not precede the commit.
#[test]
fn a_copy_has_committed_when_the_client_hears_that_it_is_complete() {
    let database = bsse_tests::database();
    let (mut sql, mut other) = (database.sealed().connect(), database.connect());
    other.run(
        "CREATE TABLE t (n int);
         CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.2); RETURN NULL; END';
         CREATE CONSTRAINT TRIGGER slow AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION dawdle()",
    );
    sql.copy("COPY t FROM STDIN", b"1\n");
    assert_eq!(other.number("SELECT count(*) FROM t"), 1);
}

#[test]
fn a_statement_can_be_cancelled() {
    let database = bsse_tests::database();
    let (mut sql, mut watcher) = (database.sealed().connect(), database.connect());
    let (token, pid) = (sql.cancel_token(), sql.value("SELECT pg_backend_pid()"));
    let sleeper = thread::spawn(move || drop(sql.fails("SELECT pg_sleep(600)", "57014")));
    let waiting = format!("SELECT wait_event FROM pg_stat_activity WHERE pid = {pid}");
    eventually("the statement runs", || watcher.value(&waiting) == "PgSleep");
    token.cancel_query(NoTls).unwrap();
    sleeper.join().unwrap();
}

#[test]
fn values_follow_settings_that_change_within_a_message() {
    let mut sql = bsse_tests::database().sealed().logged_in("acme");
    sql.run("CREATE TABLE moment (at bsse_timestamptz, raw bsse_bytea); SET TIME ZONE 'UTC'");
    let insert = "INSERT INTO moment VALUES ('2001-05-14 09:00', 'a') RETURNING *";
    let local = format!(
        "BEGIN; SET LOCAL TIME ZONE 'Asia/Tokyo'; SET LOCAL bytea_output = escape; {insert}; COMMIT; TABLE moment"
    );
    assert_eq!(sql.rows(&local), ["2001-05-14 09:00:00+09|a", "2001-05-14 00:00:00+00|\\x61"]);
}
