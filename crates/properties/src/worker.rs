//! What a worker is sent: frames, the sealed channel's messages, operations, and keyring records.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, LazyLock, Mutex};

use bsse_crypto::{Key, KeyPair, sha256};
use bsse_search::analysis::Analyzer;
use bsse_value::{Kind, Settings};
use bsse_wire::channel::{self, Address, Call, Envelope, Hello, Outbound, Outcome, Welcome};
use bsse_wire::value::{Content, Header, QueryForm, Scope};
use bsse_wire::*;
use bsse_worker::{Line, Platform, Room, Socket, Worker, WorkerKey};
use serde::{Serialize, de::DeserializeOwned};

use crate::Property;

/// A message that is read can be written, and then reads the same. No relayed one gets a session.
pub const MESSAGE: Property = Property {
    check: message,
    examples: || {
        let hello =
            Hello { ephemeral: KeyPair::random().public().0.to_vec().into(), attest: false };
        let to = Address::Amendment { token: ACCOUNT.token, seen: Vec::new() };
        let envelope = Envelope { to, number: 1, sealed: vec![0; 32].into() };
        let login = Call::Login { credentials: credentials(), seen: Vec::new() };
        let relayed = [Outbound::Hello(hello), Outbound::Envelope(envelope)];
        [&relayed.map(|message| encode(&message))[..], &[encode(&login)], &operations()].concat()
    },
};

/// In a session, any operation with any answers ends in a reply or a failure.
pub const OPERATION: Property = Property { check: operation, examples: operations };

/// No record opens but the keyring's own, though its checksum be put right. An input is a list of
/// changes, of three bytes each: where, and the bits to flip.
pub const RECORD: Property = Property { check: record, examples: || vec![Vec::new(), vec![0; 3]] };

/// A worker, and a session of a keyring's owner.
struct Account {
    worker: Worker,
    record: Vec<u8>,
    token: Token,
}

static ACCOUNT: LazyLock<Account> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("key");
    bsse_worker::create_key(&path).unwrap();
    let worker = Worker::new(Platform::Native, WorkerKey::at(path), 128 << 20);
    let created = exchange(&worker, &Request::CreateKeyring(credentials()), &[]);
    let Ok(Reply::Created { record, .. }) = created else { panic!("no keyring was made") };
    let (credentials, role) = (credentials(), String::new());
    let login = Request::Login { credentials, record: Some(record.clone()), role, idle_seconds: 0 };
    let Ok(Reply::Token(token)) = exchange(&worker, &login, &[]) else { panic!("no login") };
    Account { worker, record: record.into_vec(), token }
});

/// A peer that has said all that it will.
#[derive(Default)]
struct Script {
    said: Mutex<VecDeque<u8>>,
    heard: Mutex<Vec<u8>>,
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

fn exchange(worker: &Worker, request: &Request, answers: &[Answer]) -> Result<Reply, Failure> {
    let script = Arc::new(Script::default());
    frame::write(&mut *script.said.lock().unwrap(), request).unwrap();
    for answer in answers {
        frame::write(&mut *script.said.lock().unwrap(), answer).unwrap();
    }
    bsse_worker::serve(worker, Line::new(script.clone(), &Arc::new(Room::new(1 << 20))));
    let mut heard = &script.heard.lock().unwrap()[..];
    loop {
        if let Message::End(outcome) = frame::read(&mut heard).unwrap() {
            return outcome;
        }
    }
}

fn in_session(record: &[u8], operation: Operation, answers: &[Answer]) -> Result<Reply, Failure> {
    let (token, role, record) = (ACCOUNT.token, String::new(), record.to_vec().into());
    let presented = Some(Presentation { token, role, record });
    exchange(&ACCOUNT.worker, &Request::InSession { presented, operation }, answers)
}

fn credentials() -> Credentials {
    Credentials {
        keyring: "acme".into(),
        member: "ana".into(),
        password: Secret::new("a long one"),
    }
}

fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(message).unwrap()
}

/// Each is followed by a list of answers.
fn operations() -> Vec<Vec<u8>> {
    let described = in_session(&ACCOUNT.record, Operation::Describe, &[]);
    let Ok(Reply::Session(SessionInfo { epoch, salt, key: Some(key), .. })) = described else {
        panic!("the session has no key")
    };
    let key: Key = key.to_key().unwrap();
    let seal = |content, plain: &[u8]| {
        let (keyring, scope) = (ACCOUNT.token.keyring, Scope::Session { salt });
        Bytes::from(Header { content, keyring, epoch, scope }.seal(&key, plain).unwrap())
    };
    let value = |kind: Kind, text| {
        seal(Content::Value(kind), &kind.parse(text, &Settings::default()).unwrap())
    };
    let index = || IndexDefinition {
        id: [1; 16],
        analyzer_version: Analyzer::VERSION,
        language: "simple".into(),
        unaccent: false,
        positions: true,
        words: vec!["body".into()],
        filters: vec![FilterColumn { name: "n".into(), kind: Kind::Int4, encrypted: false }],
    };
    let state = || IndexState { manifest: None, pending: Vec::new(), tickets: None };
    let changes = |more| {
        let cells = vec![Some(value(Kind::Text, "amber")), Some(vec![0; 4].into())];
        Changes { changes: vec![Change::Add(Row { key: vec![1].into(), cells })], more }
    };
    let goal = WriteGoal::Batch { merge_after: 1 };
    let write = WriteRequest { index: index(), goal, origin: None, changes: changes(true) };
    let query = seal(Content::Query, &QueryForm::Syntax.encode(b"amber n:>0"));
    let (table, restricted) = ("t".into(), false);
    let selection =
        Selection { index: index(), state: state(), query, restricted, table, checkpoint: None };
    let pair = Pair { left: value(Kind::Text, "amber"), right: value(Kind::Text, "a%") };
    let terms = vec![Term::Value(value(Kind::Numeric, "1.5"))];
    let (name, shape) = ("v".into(), vault::VaultShape::new(&["body"], &["n:int4"]));
    let examples = [
        (Operation::Open(value(Kind::Int4, "7")), vec![]),
        (Operation::Compare(Test::Like, pair), vec![]),
        (Operation::Fold(Fold { aggregate: Aggregate::Sum, terms, finish: true }), vec![]),
        (Operation::Count(selection), vec![]),
        (Operation::Write(write), vec![Answer::Changes(changes(false))]),
        (Operation::Merge { index: index(), state: state() }, vec![Answer::Stored]),
        (Operation::CreateVault { name, shape }, vec![Answer::Values(vec![None]), Answer::Stored]),
    ];
    examples.iter().map(encode).collect()
}

fn operation(input: &[u8]) -> bool {
    let Ok((operation, mut answers)) = postcard::from_bytes::<(_, Vec<Answer>)>(input) else {
        return false;
    };
    // An answer that is left over is read as a request. Those, and these operations, could hash a
    // password, which is slow on purpose, or end the session.
    answers.retain(|answer| {
        !matches!(
            postcard::from_bytes(&encode(answer)),
            Ok(Request::Login { .. } | Request::Recover { .. })
        )
    });
    !matches!(operation, Operation::Amend(_) | Operation::DropKeyring)
        && in_session(&ACCOUNT.record, operation, &answers).is_ok()
}

fn message(input: &[u8]) -> bool {
    if let Ok(message) = postcard::from_bytes::<Outbound>(input) {
        let is_hello = matches!(message, Outbound::Hello(_));
        let (record, role) = (Some(ACCOUNT.record.clone().into()), String::new());
        let request = Request::Relay { message, record, role, idle_seconds: 0 };
        if let Ok(reply) = exchange(&ACCOUNT.worker, &request, &[]) {
            let Reply::Relayed { message, record: None } = reply else {
                panic!("it changed a keyring")
            };
            assert!(is_hello && channel::decode::<Welcome>(&message).is_ok());
        }
    }
    let _ = [is_stable::<Request>, is_stable::<Answer>, is_stable::<Message>].map(|is| is(input));
    let _ = [is_stable::<Welcome>, is_stable::<Outcome>].map(|is| is(input));
    let _ = [is_stable::<vault::Call>, is_stable::<vault::Outcome>].map(|is| is(input));
    is_stable::<Outbound>(input)
        | is_stable::<Call>(input)
        | is_stable::<(Operation, Vec<Answer>)>(input)
}

/// Whether `body` is such a message.
fn is_stable<T: Serialize + DeserializeOwned>(body: &[u8]) -> bool {
    let rewrite = |mut frame: &[u8]| {
        let mut again = Vec::new();
        frame::write(&mut again, &frame::read::<T>(&mut frame).ok()?).ok().map(|()| again)
    };
    let head = (body.len() as u32).to_be_bytes();
    let Some(written) = rewrite(&[&head[..], &[frame::VERSION], body].concat()) else {
        return false;
    };
    assert_eq!(rewrite(&written).as_ref(), Some(&written));
    assert_eq!(rewrite(&written[..written.len() - 1]), None);
    true
}

fn record(changes: &[u8]) -> bool {
    let mut body = ACCOUNT.record[..ACCOUNT.record.len() - 4].to_vec();
    for &[high, low, bits] in changes.as_chunks().0 {
        let at = usize::from(u16::from_be_bytes([high, low])) % body.len();
        body[at] ^= bits;
    }
    let record = [&body[..], &sha256(&[&body])[..4]].concat();
    let opens = in_session(&record, Operation::Members, &[]).is_ok();
    assert_eq!(opens, record == ACCOUNT.record);
    opens
}
