//! A worker in this process, and sessions on it.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, LazyLock, Mutex};

use bsse_search::analysis::Analyzer;
use bsse_value::Kind;
use bsse_wire::channel::Outbound;
use bsse_wire::value::{Content, Header, Scope};
use bsse_wire::*;
use bsse_worker::{Line, Platform, Room, Socket, Worker, WorkerKey};

/// A session, and the record that it presents.
pub struct Account {
    pub record: Vec<u8>,
    pub token: Token,
}

/// A direct session of a keyring's owner.
pub static DIRECT: LazyLock<Account> = LazyLock::new(|| {
    let created = exchange(&Request::CreateKeyring(credentials()), &[]).1;
    let Ok(Reply::Created { record, .. }) = created else { panic!("no keyring was made") };
    let (credentials, role) = (credentials(), String::new());
    let login = Request::Login { credentials, record: Some(record.clone()), role, idle_seconds: 0 };
    let Ok(Reply::Token(token)) = exchange(&login, &[]).1 else { panic!("no login") };
    Account { record: record.into_vec(), token }
});

static WORKER: LazyLock<Worker> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key");
    bsse_worker::create_key(&path).unwrap();
    let key = WorkerKey::at(path);
    key.get().unwrap();
    Worker::new(Platform::Native, key, 128 << 20)
});

/// A peer that has said all that it will.
#[derive(Default)]
struct Script {
    said: Mutex<VecDeque<u8>>,
    heard: Mutex<Vec<u8>>,
}

impl Account {
    pub fn run(&self, operation: Operation, answers: &[Answer]) -> Result<Reply, Failure> {
        self.watch(operation, answers).1
    }

    /// Also returns what the worker asked for.
    pub fn watch(&self, operation: Operation, answers: &[Answer]) -> Exchange {
        let (token, role, record) = (self.token, String::new(), self.record.clone().into());
        let presented = Some(Presentation { token, role, record });
        exchange(&Request::InSession { presented, operation }, answers)
    }
}

/// The answer to a sealed client's message, and the keyring's next record.
pub fn relay(message: Outbound, record: Option<&[u8]>) -> Result<(Bytes, Option<Bytes>), Failure> {
    let (record, role) = (record.map(Bytes::from), String::new());
    let reply = exchange(&Request::Relay { message, record, role, idle_seconds: 0 }, &[]).1?;
    let Reply::Relayed { message, record } = reply else { panic!("another reply") };
    Ok((message, record.map(|(_, record)| record)))
}

/// A value of the [`DIRECT`] session, whatever `plain` is.
pub fn seal(content: Content, plain: &[u8]) -> Bytes {
    let described = DIRECT.run(Operation::Describe, &[]);
    let Ok(Reply::Session(SessionInfo { epoch, salt, key: Some(key), .. })) = described else {
        panic!("the session has no key")
    };
    let (keyring, scope) = (DIRECT.token.keyring, Scope::Session { salt });
    Header { content, keyring, epoch, scope }.seal(&key.to_key().unwrap(), plain).unwrap().into()
}

pub fn credentials() -> Credentials {
    Credentials {
        keyring: "acme".into(),
        member: "ana".into(),
        password: Secret::new("a long one"),
    }
}

pub fn index() -> IndexDefinition {
    IndexDefinition {
        id: [1; 16],
        analyzer_version: Analyzer::VERSION,
        language: "simple".into(),
        unaccent: false,
        positions: true,
        words: vec!["body".into()],
        filters: vec![FilterColumn { name: "n".into(), kind: Kind::Int4, encrypted: false }],
    }
}

pub fn empty() -> IndexState {
    IndexState { manifest: None, pending: Vec::new(), tickets: None }
}

pub fn selection(query: Bytes) -> Selection {
    let (table, restricted) = ("t".into(), false);
    Selection { index: index(), state: empty(), query, restricted, table, checkpoint: None }
}

type Exchange = (Vec<Need>, Result<Reply, Failure>);

fn exchange(request: &Request, answers: &[Answer]) -> Exchange {
    let script = Arc::new(Script::default());
    frame::write(&mut *script.said.lock().unwrap(), request).unwrap();
    for answer in answers {
        frame::write(&mut *script.said.lock().unwrap(), answer).unwrap();
    }
    bsse_worker::serve(&WORKER, Line::new(script.clone(), &Arc::new(Room::new(1 << 20))));
    let (mut heard, mut needs) = (&script.heard.lock().unwrap()[..], Vec::new());
    loop {
        match frame::read(&mut heard).unwrap() {
            Message::Need(need) => needs.push(need),
            Message::End(outcome) => return (needs, outcome),
        }
    }
}

impl Socket for Script {
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.said.lock().unwrap().read(buffer)
    }

    fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        self.heard.lock().unwrap().extend(bytes);
        Ok(bytes.len())
    }

    fn shut(&self) {}
}
