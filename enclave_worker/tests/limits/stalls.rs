//! Peers that stall or send garbage, beside one that does neither.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
};

use bsse_search::analysis::Analyzer;
use bsse_value::Kind;
use bsse_wire::{
    value::{Content, Header, Scope},
    *,
};

use crate::{Worker, ask, call};

/// Less than one of the longest messages.
const MEMORY_CAP: &str = "-d 500000";

/// A worker, and a session on it.
struct Account {
    worker: Worker,
    record: Bytes,
    token: Token,
}

impl Account {
    /// The patience is long enough for a loaded machine to send a request in.
    fn open(options: &str) -> Self {
        let worker = Worker::start(MEMORY_CAP, &format!("--patience 3 {options}"));
        let created = call(&mut worker.connect().unwrap(), &Request::CreateKeyring(owner()));
        let Ok(Reply::Created { record, .. }) = created else { panic!("no keyring was made") };
        Self { token: log_in(&worker, &record), worker, record }
    }

    fn request(&self, operation: Operation) -> Request {
        let (token, role, record) = (self.token, String::new(), self.record.clone());
        Request::InSession { presented: Some(Presentation { token, role, record }), operation }
    }

    /// A request whose reply is as long as it is.
    fn echo(&self, length: usize) -> Request {
        let reply = call(&mut self.worker.connect().unwrap(), &self.request(Operation::Describe));
        let Ok(Reply::Session(SessionInfo { epoch, salt, key: Some(key), .. })) = reply else {
            panic!("the session has no key")
        };
        let (content, scope) = (Content::Value(Kind::Bytea), Scope::Session { salt });
        let header = Header { content, keyring: self.token.keyring, epoch, scope };
        let value = header.seal(&key.to_key().unwrap(), &vec![1; length]).unwrap();
        self.request(Operation::Open(value.into()))
    }
}

fn owner() -> Credentials {
    Credentials {
        keyring: "acme".into(),
        member: "ana".into(),
        password: Secret::new("a long one"),
    }
}

fn log_in(worker: &Worker, record: &Bytes) -> Token {
    let (credentials, record, role) = (owner(), Some(record.clone()), String::new());
    let login = Request::Login { credentials, record, role, idle_seconds: 0 };
    match call(&mut worker.connect().unwrap(), &login) {
        Ok(Reply::Token(token)) => token,
        _ => panic!("the login failed"),
    }
}

fn head(length: usize) -> Vec<u8> {
    [&(length as u32).to_be_bytes()[..], &[frame::VERSION]].concat()
}

/// Waits until the worker has closed the connection, and returns how much it had sent.
fn closed(mut stream: TcpStream) -> usize {
    let mut sent = Vec::new();
    if let Err(error) = stream.read_to_end(&mut sent) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    sent.len()
}

#[test]
fn garbage_ends_only_its_own_connection() {
    let worker = Worker::start(MEMORY_CAP, "--memory 128");
    let mut bystander = worker.connect().unwrap();
    for (garbage, code) in [
        (b"GET /".to_vec(), Code::PROTOCOL_VIOLATION),
        ([head(3), vec![0xff; 3]].concat(), Code::PROTOCOL_VIOLATION),
        (head(frame::MAX_LEN + 1), Code::PROGRAM_LIMIT_EXCEEDED),
    ] {
        let mut stream = worker.silent();
        stream.write_all(&garbage).unwrap();
        let Ok(Message::End(Err(failure))) = frame::read(&mut stream) else { panic!("no refusal") };
        assert_eq!(failure.code, code);
        assert_eq!(failure.message.contains("512 MB"), code == Code::PROGRAM_LIMIT_EXCEEDED);
        assert_eq!(closed(stream), 0);
        ask(&mut bystander).unwrap();
    }
}

#[test]
fn requests_that_never_arrive_hold_nothing_and_lose_their_connections() {
    let account = Account::open("--message-memory 1");
    let (mut idle, long) = (account.worker.connect().unwrap(), account.echo(3 << 20));
    let starts = [vec![], vec![0; 2], [head(9), vec![0]].concat(), head(frame::MAX_LEN)];
    let stall = |start: &Vec<u8>| {
        let mut stream = account.worker.silent();
        stream.write_all(start).unwrap();
        stream
    };
    let stalled: Vec<_> = starts.iter().cycle().take(20).map(stall).collect();
    assert!(call(&mut account.worker.connect().unwrap(), &long).is_ok());
    assert!(stalled.into_iter().all(|stream| closed(stream) == 0));
    ask(&mut idle).unwrap();
}

#[test]
fn peers_that_stop_answering_lose_the_budget_once_another_needs_it() {
    let account = Account::open("--memory 192");
    let stall = || {
        let index = IndexDefinition {
            id: [1; 16],
            analyzer_version: Analyzer::VERSION,
            language: "simple".into(),
            unaccent: false,
            positions: true,
            words: vec!["body".into()],
            filters: Vec::new(),
        };
        let state = IndexState { manifest: None, pending: vec![[2; 16]], tickets: None };
        let mut stream = account.worker.connect().unwrap();
        frame::write(&mut stream, &account.request(Operation::Merge { index, state })).unwrap();
        assert!(matches!(frame::read(&mut stream), Ok(Message::Need(Need::Batches(_)))));
        stream
    };
    // Two merges leave too little to hash a password in.
    let [first, _second] = [stall(), stall()];
    log_in(&account.worker, &account.record);
    closed(first);
}

#[test]
fn a_peer_that_reads_no_reply_loses_its_room_once_another_needs_it() {
    // More than the sockets' buffers hold.
    const LENGTH: usize = 16 << 20;
    let account = Account::open("--message-memory 1");
    let (longer, long) = (account.echo(LENGTH), account.echo(2 << 20));
    let mut deaf = account.worker.connect().unwrap();
    frame::write(&mut deaf, &longer).unwrap();
    deaf.peek(&mut [0]).unwrap();

    let mut other = account.worker.connect().unwrap();
    assert!(call(&mut other, &long).is_ok());
    assert!(closed(deaf) < LENGTH);
}
