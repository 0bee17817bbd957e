//! Records all that passes between a cluster and its worker: the view of a server that watches.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::{Cluster, Database, eventually};

/// A relay in front of the worker of a cluster that was started with [`tcp`](crate::Options::tcp).
pub struct Tap {
    turns: Arc<Mutex<Vec<Turn>>>,
}

/// What one side sent before the other answered.
pub struct Turn {
    /// Whether the server was the sender.
    pub to_worker: bool,
    /// The bytes, as on the wire.
    pub bytes: Vec<u8>,
}

impl Tap {
    /// Sends the cluster's new connections through a relay.
    pub fn install(cluster: &Cluster) -> Self {
        let worker = cluster.worker_address();
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("it is bound").to_string();
        let turns = Arc::default();
        let shared = Arc::clone(&turns);
        thread::spawn(move || {
            for server in listener.incoming().flatten() {
                let worker = TcpStream::connect(&worker).expect("the worker listens");
                relay(&server, &worker, true, &shared);
                relay(&worker, &server, false, &shared);
            }
        });

        let database = Database::new(cluster, "postgres");
        let mut sql = database.connect();
        sql.run("LOAD 'bsse'");
        sql.run(&format!("ALTER SYSTEM SET bsse.worker = '{address}'"));
        sql.run("SELECT pg_reload_conf()");
        eventually("the server uses the relay", || sql.value("SHOW bsse.worker") == address);
        Self { turns }
    }

    /// What has passed since the last call.
    pub fn take(&self) -> Vec<Turn> {
        std::mem::take(&mut self.turns.lock().expect("no relay panics"))
    }
}

fn relay(from: &TcpStream, to: &TcpStream, to_worker: bool, turns: &Arc<Mutex<Vec<Turn>>>) {
    let [mut from, mut to] = [from, to].map(|stream| stream.try_clone().expect("a descriptor"));
    let turns = Arc::clone(turns);
    thread::spawn(move || {
        let _ = to.set_nodelay(true);
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let bytes = &buffer[..length];
            let mut turns = turns.lock().expect("no relay panics");
            match turns.last_mut().filter(|turn| turn.to_worker == to_worker) {
                Some(turn) => turn.bytes.extend(bytes),
                None => turns.push(Turn { to_worker, bytes: bytes.to_vec() }),
            }
            drop(turns);
            if to.write_all(bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
