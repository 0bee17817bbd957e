//! A worker that runs out of something says so, and recovers.

mod stalls;

use std::{
    io::{BufRead, BufReader},
    net::TcpStream,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use bsse_wire::{Code, Failure, Message, Reply, Request, frame};
use tempfile::TempDir;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

struct Worker {
    process: Child,
    address: String,
    _folder: TempDir,
}

impl Worker {
    fn start(ulimit: &str, options: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let key = folder.path().join("key");
        bsse_worker::create_key(&key).unwrap();
        let mut process = Command::new("sh")
            .args(["-c", &format!("ulimit {ulimit} && exec \"$@\""), "sh"])
            .args([env!("CARGO_BIN_EXE_bsse-worker"), "serve", "--listen", "127.0.0.1:0", "--key"])
            .arg(key)
            .args(options.split(' '))
            .env("MALLOC_ARENA_MAX", "1")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| Some(line.strip_prefix("listening on ")?.to_owned()));
        thread::spawn(|| log.for_each(drop));
        Self { process, address: address.expect("the worker starts"), _folder: folder }
    }

    fn silent(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    fn connect(&self) -> Result<TcpStream, Failure> {
        let mut stream = self.silent();
        ask(&mut stream).map(|()| stream)
    }

    /// How many connections it takes, and what it says to the next.
    fn overfill(&self) -> (usize, String) {
        let mut open: Vec<_> = (0..100).map_while(|_| self.connect().ok()).collect();
        let _silent: Vec<_> = (0..100).map(|_| self.silent()).collect();
        let refusal = self.connect().unwrap_err();
        assert_eq!(refusal.code, Code::TOO_MANY_CONNECTIONS);
        assert!(open.iter_mut().all(|stream| ask(stream).is_ok()));

        let taken = open.len();
        open.pop();
        let pause = Duration::from_millis(20);
        let mut attempts = 0..PATIENCE.as_millis() / pause.as_millis();
        assert!(attempts.any(|_| self.connect().inspect_err(|_| thread::sleep(pause)).is_ok()));
        (taken, refusal.message)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn ask(stream: &mut TcpStream) -> Result<(), Failure> {
    call(stream, &Request::Describe).map(drop)
}

fn call(stream: &mut TcpStream, request: &Request) -> Result<Reply, Failure> {
    // A worker that refuses the connection may have closed it already.
    let _ = frame::write(stream, request);
    match frame::read(stream).expect("an answer") {
        Message::End(outcome) => outcome,
        Message::Need(_) => panic!("the request needs nothing"),
    }
}

#[test]
fn out_of_connections() {
    let (taken, message) = Worker::start("-c 0", "--max-connections 3").overfill();
    assert_eq!(taken, 3);
    assert!(message.ends_with("its limit of 3"), "{message}");
}

#[test]
fn out_of_descriptors() {
    let (_, message) = Worker::start("-n 16", "--max-connections 1000").overfill();
    assert!(message.contains("open files"), "{message}");
}
