//! Many connections, too many, and those to the proxy that stall or send garbage.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use bsse_tests::postgres::NoTls;
use bsse_tests::proxy::Proxy;
use bsse_tests::{Database, Options, eventually};
use bsse_wire::{Code, Failure, Message, frame};

use super::{NOTES, cap, database, with_notes};

/// Each client uses the worker, and then waits until all the others have.
const CLIENT: &str = r"INSERT INTO note VALUES (100 + :client_id, 'oar');
    SELECT id AS found FROM bsse_search('amber') \gset
    SELECT 1 / (:found = 1)::int, pg_advisory_lock_shared(1);";

#[test]
fn two_hundred_work_at_once_direct_and_through_the_proxy() {
    let cluster = Options::for_tests().set("max_connections", "230").start();
    let script = cluster.dir().join("client.sql");
    fs::write(&script, CLIENT).unwrap();
    for database in [cluster.database(), cluster.database().sealed()] {
        let mut sql = database.connect();
        sql.create_keyring("acme");
        let token = sql.login("acme");
        sql.run(NOTES);
        sql.run("SELECT pg_advisory_lock(1)");
        let mut pgbench = database.command("pgbench");
        pgbench.args(["-n", "-c", "200", "-t", "1", "-f"]).arg(&script);
        pgbench.env("PGOPTIONS", format!("-c bsse.session={token}")).stdout(Stdio::null());
        let mut clients = pgbench.spawn().unwrap();
        let mut watcher = Database::new(&cluster, database.name()).connect();
        // A loaded machine is slow to start them, so each gets a wait of its own.
        for started in (20..=200).step_by(20) {
            let count = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'";
            eventually("more have connected", || watcher.number(count) >= started);
        }
        let waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND NOT granted";
        eventually("all 200 have searched", || watcher.number(waiting) == 200);
        sql.run("SELECT pg_advisory_unlock(1)");
        assert!(clients.wait().unwrap().success());
        assert_eq!(sql.search("oar").len(), 200);
        let others = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'";
        eventually("they have gone", || watcher.number(others) == 0);
    }
}

/// The worker's own tests show that it refuses so.
#[test]
fn a_backend_hears_why_the_worker_turned_it_away() {
    let database = database();
    let refuse = |mut stream: Box<dyn Write>| {
        let refusal = Failure::new(Code::TOO_MANY_CONNECTIONS, "full");
        frame::write(&mut stream, &Message::End(Err(refusal))).unwrap();
    };
    let path = database.cluster().dir().join("server/full.sock");
    let (unix, tcp) =
        (UnixListener::bind(&path).unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o666)).unwrap();
    let addresses = [path.display().to_string(), tcp.local_addr().unwrap().to_string()];
    thread::spawn(move || unix.incoming().flatten().for_each(|it| refuse(Box::new(it))));
    thread::spawn(move || tcp.incoming().flatten().for_each(|it| refuse(Box::new(it))));
    let mut sql = database.connect();
    for address in addresses {
        sql.run(&format!("SET bsse.worker = '{address}'"));
        // The longer one is still being sent when the connection closes.
        for length in [10, 8 << 20] {
            sql.fails(&format!("SELECT bsse_login('acme', 'ana', repeat('x', {length}))"), "53300");
        }
    }
}

#[test]
fn the_proxy_names_its_limit_and_stalled_clients_do_not_count() {
    let database = database();
    let proxy = Proxy::start(Proxy::command(&database).args(["--max-connections", "3"]));
    cap(proxy.id(), 512);
    let sealed = database.through(proxy.port);
    let mut first = with_notes(&sealed);

    let starts: [&[u8]; 5] =
        [b"", b"\0\0", b"\0\0\x27\x10\0\x03", b"\x7f\xff\xff\xff", b"GET / HTTP/1.1\r\n\r\n"];
    let stall = |start: &&[u8]| {
        let mut stream = TcpStream::connect(("127.0.0.1", proxy.port)).unwrap();
        stream.write_all(start).unwrap();
        stream
    };
    let mut stalled: Vec<_> = starts.iter().cycle().take(200).map(stall).collect();
    // Less than the minute after which any silent client is dropped.
    stalled[0].set_read_timeout(Some(Duration::from_secs(50))).unwrap();
    assert_eq!(stalled[0].read(&mut [0]).unwrap(), 0);

    // This one never reads the gigabyte that it asks for.
    let mut deaf = sealed.connect();
    let endless = "COPY (SELECT repeat('x', 1000), generate_series(1, 1000000)) TO STDOUT";
    let unread = deaf.copy_out(endless).unwrap();
    let blocked = "SELECT count(*) FROM pg_stat_activity
                   WHERE datname = current_database() AND wait_event = 'ClientWrite'";
    eventually("the server waits for that client", || first.number(blocked) == 1);

    let third = sealed.connect();
    let error = sealed.config().connect(NoTls).map(drop).unwrap_err();
    let error = error.as_db_error().unwrap();
    assert_eq!(error.code().code(), "53300");
    assert!(error.message().contains("limit of 3 connections"));
    assert_eq!(first.search("amber"), [1]);
    drop(third);
    eventually("its place is free", || sealed.config().connect(NoTls).is_ok());
    drop(unread);
    first.run(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE datname = current_database() AND query LIKE 'COPY%'",
    );
}
