//! A stand-in for PostgreSQL between the real client and a test cluster's worker. It holds what a
//! server holds, and sends the worker whatever a test likes.

use std::{
    io::{Read, Write},
    net::TcpStream,
    os::unix::net::UnixStream,
};

use bsse_client::{Command, Error, Intent, Kind, Relay, Session, Trust};
use bsse_wire::{
    Bytes, ColumnChange, ColumnId, Message, Operation, Presentation, Reply, Request, Token,
    channel, frame,
};
use tempfile::TempDir;

use super::{ana, pinned};

const ROLE: &str = "mock";

/// Every request takes a new connection, as behind a pooler.
pub struct Server {
    worker: String,
    /// The one keyring's record.
    pub record: Option<Bytes>,
    /// The messages that clients have sent.
    pub relayed: Vec<Vec<u8>>,
}

/// A mock server, and a client that is logged in to a sealed keyring through it.
pub struct Scene {
    pub server: Server,
    pub client: Session,
    pub trust: Trust,
    _folder: TempDir,
}

impl Server {
    pub fn new() -> (Self, Trust, TempDir) {
        let cluster = bsse_tests::database().cluster();
        let (trust, folder) = pinned(cluster);
        (Self { worker: cluster.worker_address(), record: None, relayed: vec![] }, trust, folder)
    }

    pub fn send(&self, request: &Request) -> Result<Reply, Error> {
        fn exchange(mut stream: impl Read + Write, request: &Request) -> Result<Reply, Error> {
            frame::write(&mut stream, request).unwrap();
            match frame::read(&mut stream).unwrap() {
                Message::End(outcome) => outcome,
                Message::Need(_) => panic!("the worker went on to ask for stored data"),
            }
        }
        match self.worker.starts_with('/') {
            true => exchange(UnixStream::connect(&self.worker).unwrap(), request),
            false => exchange(TcpStream::connect(&self.worker).unwrap(), request),
        }
    }
}

impl Relay for Server {
    fn relay(&mut self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.relayed.push(message.to_vec());
        let request = Request::Relay {
            message: channel::decode(message)?,
            record: self.record.clone(),
            role: ROLE.into(),
            idle_seconds: 0,
        };
        let Reply::Relayed { message, record } = self.send(&request)? else {
            panic!("not relayed")
        };
        self.record = record.map(|(_, record)| record).or(self.record.take());
        Ok(message.into_vec())
    }
}

impl Scene {
    pub fn new() -> Self {
        let (mut server, trust, _folder) = Server::new();
        bsse_client::create_keyring(&mut server, &trust, &ana("acme")).unwrap();
        let client = Session::login(&mut server, &trust, &ana("acme")).unwrap();
        Self { server, client, trust, _folder }
    }

    pub fn log_in_again(&mut self) -> Result<(), Error> {
        self.client = Session::login(&mut self.server, &self.trust, &ana("acme"))?;
        Ok(())
    }

    pub fn token(&self) -> Token {
        self.client.token().parse().unwrap()
    }

    /// The server asks for `operation` with the session's token.
    pub fn operate(&self, operation: Operation) -> Result<Reply, Error> {
        let record = self.server.record.clone().unwrap();
        let presented = Some(Presentation { token: self.token(), role: ROLE.into(), record });
        self.server.send(&Request::InSession { presented, operation })
    }

    pub fn text(&self, intent: Intent, text: &str) -> Bytes {
        self.client.seal(Kind::Text, intent, text.as_bytes()).unwrap().bytes().to_vec().into()
    }

    pub fn authorize(&mut self, command: Command) {
        self.client.authorize(&mut self.server, command).unwrap();
    }

    pub fn change(&mut self, column: ColumnId, change: ColumnChange) -> Result<(), Error> {
        let Reply::Record(record) = self.operate(Operation::ChangeColumn { column, change })?
        else {
            panic!("no record")
        };
        self.server.record = Some(record);
        Ok(())
    }

    /// What the worker makes of `value` for `column`.
    pub fn reseal(&self, column: ColumnId, value: &Bytes) -> Bytes {
        let reply = self.operate(Operation::Reseal(vec![(column, value.clone())]));
        let Ok(Reply::Resealed(mut values)) = reply else { panic!("not resealed") };
        values.remove(0).unwrap_or_else(|| value.clone())
    }
}

pub fn column_id(stem: u8, bits: u8) -> ColumnId {
    let mut id = [stem; 16];
    id[15] = bits;
    ColumnId(id)
}

/// The SQLSTATE of what must be an error.
#[track_caller]
pub fn code<T>(outcome: Result<T, Error>) -> String {
    format!("{:?}", outcome.err().expect("an error").code)
}
