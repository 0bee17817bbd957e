//! Both sockets of a connection, and the replies that the server still owes.
//!
//! Requests go out without waiting, each with a note of what its reply is for. Whenever the proxy
//! needs something it pumps both sockets until it has it, so one thread serves a connection and a
//! pipelining client cannot deadlock it.

mod reply;

use std::cell::{Cell, OnceCell};
use std::collections::VecDeque;
use std::io::ErrorKind;
use std::rc::Rc;
use std::time::Duration;

use bsse_client::{Pin, RELAY_SQL, Relay};
use bsse_wire::{Code, Failure};
use mio::{Events, Interest, Poll, Token, unix::SourceFd};

use crate::codec::{Codec, Shape};
use crate::copy::Transcoder;
use crate::link::{Link, lost};
use crate::message::{Bind, Format, Message, malformed};

/// The name of the proxy's own statement and portal. The unnamed ones belong to the client.
pub const PRIVATE: &[u8] = b"bsse proxy";

/// What the server is given in place of a refused statement. It fails as any syntax error does:
/// in its turn, aborting the transaction.
const REFUSED: &str = "bsse_proxy_refused_a_statement";

const CLIENT: Token = Token(0);
const SERVER: Token = Token(1);

/// The result of one of the proxy's own queries, with NULL as the empty string.
pub type Rows = Vec<Vec<String>>;

pub struct Pipeline {
    client: Link,
    server: Link,
    poll: Poll,
    events: Events,
    queue: VecDeque<(Expect, Audience)>,
    shape: Shape,
    answer: Result<Rows, Failure>,
    skip: Skip,
    copy_out: Option<Transcoder>,
    needs_flush: bool,
    pub codec: Codec,
    /// As of the last ReadyForQuery.
    pub status: Status,
    /// Whether a request has gone out since the last Sync, so that a transaction may be open.
    pub in_batch: bool,
    /// Whether an error is the latest outcome.
    pub failed: bool,
    /// The command tag of the client's latest statement.
    pub tag: Vec<u8>,
    pub standard_strings: bool,
    pub copy_in: CopyIn,
    pub signs: Signs,
    /// Versions of keyrings that the current statement has seen, inside a transaction.
    pub seen: Vec<Pin>,
    /// Set with an error that ends the connection.
    pub broken: bool,
}

/// The reply that a request is owed.
pub enum Expect {
    /// ParseComplete. `on_server` is cleared if that never comes.
    Parsed { on_server: Option<Rc<Cell<bool>>>, rewritten: bool },
    /// BindComplete or CloseComplete.
    Done,
    /// ParameterDescription.
    Parameters(Rc<Signature>),
    /// RowDescription or NoData.
    Description,
    /// The same, where the client expects what a simple query gives.
    Heading,
    /// All that answers an Execute.
    Rows(Option<Box<Transcoder>>),
    /// All that answers a Query. Positions in its errors mean nothing if it was rewritten.
    Query { rewritten: bool },
    /// ReadyForQuery.
    Ready,
    /// An error, for which this one stands.
    Refusal(Message),
}

/// Who a reply is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Client,
    /// The client, but the proxy waits for it and so has it flushed early.
    Both,
    /// The client gets only errors.
    Errors,
    Proxy,
}

/// A prepared statement's parameters, as the client is to see them.
pub struct Signature {
    /// For each parameter that the client binds, its type if that is not the server's to say.
    pub types: Vec<Option<u32>>,
    /// The server's parameters that the proxy seals, from 0.
    pub sealed: Vec<usize>,
    /// Set if the server disagrees about which those are.
    pub dispute: OnceCell<Failure>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Idle,
    InBlock,
    Aborted,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CopyIn {
    No,
    /// The statement in flight may ask for data.
    Allowed,
    Running,
}

/// What replies have shown to be in doubt.
#[derive(Default)]
pub struct Signs {
    pub schema_changed: bool,
    pub session_ended: bool,
}

/// After an error in the extended protocol, the server ignores everything up to a Sync.
#[derive(Clone, Copy, PartialEq)]
enum Skip {
    No,
    /// The error answered one of the proxy's own queries, and the client has yet to hear of it.
    Untold,
    Told,
}

impl Pipeline {
    /// Takes over two links that have finished their start-up.
    pub fn new(mut client: Link, mut server: Link, limit: usize) -> Result<Self, Failure> {
        let poll = Poll::new().and_then(|poll| {
            // Ciphertext is longer than its plaintext.
            let limits =
                [(&mut client, CLIENT, limit), (&mut server, SERVER, limit.saturating_mul(2))];
            for (link, token, limit) in limits {
                let interest = Interest::READABLE | Interest::WRITABLE;
                poll.registry().register(&mut SourceFd(&link.unblock(limit)?), token, interest)?;
            }
            Ok(poll)
        });
        Ok(Self {
            poll: poll.map_err(|error| lost("client", error))?,
            client,
            server,
            events: Events::with_capacity(2),
            queue: VecDeque::from([(Expect::Ready, Audience::Proxy)]),
            shape: Shape::default(),
            answer: Ok(Rows::new()),
            skip: Skip::No,
            copy_out: None,
            needs_flush: false,
            codec: Codec::default(),
            status: Status::Idle,
            in_batch: false,
            failed: false,
            tag: Vec::new(),
            standard_strings: true,
            copy_in: CopyIn::No,
            signs: Signs::default(),
            seen: Vec::new(),
            broken: false,
        })
    }

    /// The client's next message. Until that comes, replies are passed on.
    pub fn next(&mut self) -> Result<Message, Failure> {
        self.pump(Self::client_message)
    }

    /// The client's next message, or `None` if the server has ended the COPY.
    pub fn next_in_copy(&mut self) -> Result<Option<Message>, Failure> {
        self.pump(|pipe| match pipe.copy_in {
            CopyIn::Running => Ok(pipe.client_message()?.map(Some)),
            _ => Ok(Some(None)),
        })
    }

    /// Waits until the server has taken most of what is queued for it.
    pub fn relieve(&mut self) -> Result<(), Failure> {
        self.pump(|pipe| Ok((!pipe.server.is_congested()).then_some(())))
    }

    /// Sends a request.
    pub fn send(&mut self, request: &Message, expect: Expect, audience: Audience) {
        self.in_batch = !matches!(expect, Expect::Ready | Expect::Query { .. });
        self.needs_flush = self.in_batch;
        self.expect(expect, audience);
        self.server.send(request);
    }

    /// Notes a further reply to the last request.
    pub fn expect(&mut self, expect: Expect, audience: Audience) {
        self.queue.push_back((expect, audience));
    }

    /// Sends a message that has no reply of its own.
    pub fn post(&mut self, message: &Message) {
        self.needs_flush |= message.tag == b'c' && self.in_batch;
        self.server.send(message);
    }

    /// Passes on the client's Flush.
    pub fn flush(&mut self) {
        self.client.release();
        self.server.send(&Message::new(b'H'));
    }

    /// Answers the client. In the server's place, that is in order only when all is settled.
    pub fn tell(&mut self, message: &Message) {
        self.client.send(message);
        // The messages after which the server itself would flush.
        if matches!(message.tag, b'Z' | b'E' | b'N' | b'A' | b'G') {
            self.client.release();
        }
    }

    /// Ends a statement whose transaction may have yet to commit. As from the server, the client
    /// hears of it only with its Sync or Flush: some drivers do not wait for ReadyForQuery.
    pub fn complete(&mut self, completion: &Message) {
        self.client.hold();
        self.client.send(completion);
    }

    pub fn sync(&mut self, audience: Audience) {
        self.skip = Skip::No;
        self.send(&Message::new(b'S'), Expect::Ready, audience);
    }

    pub fn is_skipping(&self) -> bool {
        self.skip != Skip::No
    }

    /// Whether the server is known to be waiting outside any transaction.
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && !self.in_batch && self.status == Status::Idle
    }

    /// Waits until nothing is owed, or the server asks for COPY data. Fails if the current batch has.
    pub fn settle(&mut self) -> Result<(), Failure> {
        if std::mem::take(&mut self.needs_flush) && !self.queue.is_empty() {
            self.server.send(&Message::new(b'H'));
        }
        self.pump(|pipe| {
            Ok((pipe.queue.is_empty() || pipe.copy_in == CopyIn::Running).then_some(()))
        })?;
        match self.skip {
            Skip::Told => Err(Failure::new(Code(*b"25P02"), "an earlier request has failed")),
            Skip::No | Skip::Untold => Ok(()),
        }
    }

    /// Fails the client's current request. None of it has been sent.
    pub fn refuse(&mut self, error: Message) {
        match self.skip {
            Skip::No => {
                let refused = Message::parse(PRIVATE, REFUSED, &[]);
                self.send(&refused, Expect::Refusal(error), Audience::Client);
                self.server.send(&Message::new(b'H'));
            }
            Skip::Untold => self.tell(&error),
            Skip::Told => {}
        }
        self.skip = Skip::Told;
    }

    /// Fails the COPY that is running.
    pub fn fail_copy(&mut self, failure: Failure) {
        if let Some((expect, _)) = self.queue.front_mut() {
            *expect = Expect::Refusal(Message::error("ERROR", &failure));
            self.server.send(&Message::new(b'f').string(REFUSED));
        }
    }

    /// Prepares `sql` and binds it to the private portal.
    pub fn open_private(
        &mut self,
        sql: &str,
        rewritten: bool,
        parameters: &[&str],
        audience: Audience,
    ) {
        // An error leaves the last one open.
        self.close_private(audience);
        self.send(
            &Message::parse(PRIVATE, sql, &[]),
            Expect::Parsed { on_server: None, rewritten },
            audience,
        );
        let parameters = parameters.iter().map(|text| (Format::Text, Some(text.as_bytes())));
        let (parameters, result_formats) = (parameters.collect(), Vec::new());
        let bind = Bind { portal: PRIVATE, statement: PRIVATE, parameters, result_formats };
        self.send(&bind.message(), Expect::Done, audience);
    }

    pub fn close_private(&mut self, audience: Audience) {
        for what in [b"P", b"S"] {
            self.send(&Message::new(b'C').bytes(what).string(PRIVATE), Expect::Done, audience);
        }
    }

    /// Runs a query of the proxy's own, inside the client's transaction if one is open.
    pub fn ask(&mut self, sql: &str, parameters: &[&str]) -> Result<Rows, Failure> {
        self.settle()?;
        if self.skip == Skip::Untold {
            return Err(self.answer.clone().err().unwrap_or_else(malformed));
        }
        let in_batch = self.in_batch;
        self.answer = Ok(Rows::new());
        self.open_private(sql, true, parameters, Audience::Proxy);
        self.send(&Message::new(b'E').string(PRIVATE).u32(0), Expect::Rows(None), Audience::Proxy);
        self.close_private(Audience::Proxy);
        if !in_batch {
            self.sync(Audience::Proxy);
        }
        self.settle()?;
        self.answer.as_mut().map(std::mem::take).map_err(|failure| failure.clone())
    }

    /// The one value that such a query returns.
    pub fn ask_value(&mut self, sql: &str, parameters: &[&str]) -> Result<String, Failure> {
        self.ask(sql, parameters)?.into_iter().flatten().next().ok_or_else(malformed)
    }

    /// Commits the implicit transaction in the middle of the client's batch.
    pub fn commit(&mut self) -> Result<(), Failure> {
        self.answer = Ok(Rows::new());
        self.sync(Audience::Proxy);
        self.settle()?;
        self.in_batch = true;
        self.answer.clone().map(drop)
    }

    /// Marks an error as one that the client hears of and the server does not. All must be settled.
    pub fn withhold(&mut self, failure: Failure) -> Failure {
        (self.skip, self.answer) = (Skip::Untold, Err(failure.clone()));
        failure
    }

    /// Marks an error as the end of the connection.
    pub fn fatal(&mut self, failure: Failure) -> Failure {
        self.broken = true;
        failure
    }

    /// Ends both connections, after a last word to the client if it will take it.
    pub fn close(mut self, failure: Option<&Failure>) {
        if let Some(failure) = failure {
            self.client.send(&Message::error("FATAL", failure));
        }
        self.client.release();
        self.server.send(&Message::new(b'X'));
        let _ = self.server.flush();
        while self.client.flush().is_ok() && self.client.unsent() > 0 {
            let waited = self.poll.poll(&mut self.events, Some(Duration::from_secs(5)));
            if waited.is_err() || self.events.is_empty() {
                break;
            }
        }
    }

    fn client_message(&mut self) -> Result<Option<Message>, Failure> {
        if self.server.is_congested() || self.client.is_congested() {
            return Ok(None);
        }
        self.client.try_receive()
    }

    fn pump<T>(
        &mut self,
        mut wanted: impl FnMut(&mut Self) -> Result<Option<T>, Failure>,
    ) -> Result<T, Failure> {
        let mut run = || loop {
            if let Some(found) = wanted(self)? {
                return Ok(found);
            }
            self.advance()?;
        };
        let result = run();
        self.broken |= result.is_err();
        result
    }

    /// Handles a reply, or writes, or else waits until one of those or a read is possible.
    fn advance(&mut self) -> Result<(), Failure> {
        if !self.client.is_congested()
            && let Some(message) = self.server.try_receive()?
        {
            return self.on_reply(message);
        }
        let congested = self.server.is_congested() || self.client.is_congested();
        if (self.client.flush()? | self.server.flush()?) && congested {
            return Ok(());
        }
        match self.poll.poll(&mut self.events, None) {
            Err(error) if error.kind() != ErrorKind::Interrupted => {
                return Err(lost("client", error));
            }
            _ => {}
        }
        for event in &self.events {
            let link = if event.token() == CLIENT { &mut self.client } else { &mut self.server };
            link.readable = true;
        }
        Ok(())
    }
}

impl Relay for Pipeline {
    fn relay(&mut self, message: &[u8]) -> Result<Vec<u8>, Failure> {
        let reply = self.ask_value(RELAY_SQL, &[&format!("\\x{}", hex::encode(message))])?;
        Ok(bsse_value::Kind::Bytea.parse(&reply, &self.codec.settings)?)
    }

    fn pin(&mut self, pin: Pin) -> Result<(), Failure> {
        if self.is_idle() {
            return pin.keep();
        }
        self.seen.push(pin);
        Ok(())
    }
}
