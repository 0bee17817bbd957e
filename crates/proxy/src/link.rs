//! A socket with buffers, which carries whole messages.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bsse_crypto::tls;
use bsse_wire::{Code, Failure};

use crate::message::{Message, malformed};

/// The longest message from a peer that has not yet authenticated.
pub const STARTUP_LIMIT: usize = 64 << 10;

/// How long a peer may keep silent before it has authenticated.
pub const STARTUP_TIMEOUT: Duration = Duration::from_secs(60);

/// With this much unsent, the proxy stops reading what would add to it.
const HIGH_WATER: usize = 256 << 10;

const CHUNK: usize = 32 << 10;

pub enum Socket {
    Tcp(TcpStream),
    Unix(UnixStream),
    Tls(Box<tls::Stream<TcpStream>>),
}

/// A link blocks at first, for the start-up's strict turns, and never after [`Link::unblock`].
pub struct Link {
    socket: Socket,
    peer: &'static str,
    limit: usize,
    chunk: Box<[u8]>,
    input: Vec<u8>,
    consumed: usize,
    output: Vec<u8>,
    sent: usize,
    /// How many bytes at the end of the output must not be sent yet.
    held: Option<usize>,
    /// False from a read that would have blocked until the next event, to spare system calls.
    pub readable: bool,
}

trait Stream: Read + Write {}

impl<S: Read + Write> Stream for S {}

impl Socket {
    pub fn channel_binding(&self) -> Option<Vec<u8>> {
        match self {
            Self::Tls(stream) => stream.channel_binding(),
            _ => None,
        }
    }

    pub fn is_tls(&self) -> bool {
        matches!(self, Self::Tls(_))
    }

    pub fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        self.stream().read_exact(buffer)
    }

    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream().write_all(bytes)
    }

    fn stream(&mut self) -> &mut dyn Stream {
        match self {
            Self::Tcp(stream) => stream,
            Self::Unix(stream) => stream,
            Self::Tls(stream) => stream,
        }
    }
}

impl Link {
    /// `peer` is how errors speak of the other end.
    pub fn new(socket: Socket, peer: &'static str) -> Self {
        Self {
            socket,
            peer,
            limit: STARTUP_LIMIT,
            chunk: vec![0; CHUNK].into(),
            input: Vec::new(),
            consumed: 0,
            output: Vec::new(),
            sent: 0,
            held: None,
            readable: true,
        }
    }

    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    /// Ends the start-up, and returns the descriptor to wait on. Messages may now be `limit` long.
    pub fn unblock(&mut self, limit: usize) -> io::Result<RawFd> {
        self.limit = limit;
        let tcp = |tcp: &TcpStream| tcp.set_nonblocking(true).map(|()| tcp.as_raw_fd());
        match &self.socket {
            Socket::Tcp(stream) => tcp(stream),
            Socket::Tls(stream) => tcp(stream.socket()),
            Socket::Unix(stream) => stream.set_nonblocking(true).map(|()| stream.as_raw_fd()),
        }
    }

    /// Queues a message.
    pub fn send(&mut self, message: &Message) {
        self.output.push(message.tag);
        self.output.extend((message.body.len() as u32 + 4).to_be_bytes());
        self.output.extend_from_slice(&message.body);
        self.held =
            self.held.map(|held| held + 5 + message.body.len()).filter(|&held| held < HIGH_WATER);
    }

    /// Keeps back what is queued from now on, until it is released or has grown large.
    pub fn hold(&mut self) {
        self.held.get_or_insert(0);
    }

    pub fn release(&mut self) {
        self.held = None;
    }

    pub fn is_congested(&self) -> bool {
        self.unsent() >= HIGH_WATER
    }

    pub fn unsent(&self) -> usize {
        self.output.len() - self.sent - self.held.unwrap_or(0)
    }

    /// Writes as much as the socket takes, and says whether that was anything.
    pub fn flush(&mut self) -> Result<bool, Failure> {
        let before = self.unsent();
        while self.unsent() > 0 {
            let due = &self.output[self.sent..][..self.unsent()];
            match self.socket.stream().write(due) {
                Ok(0) => return Err(self.lost(ErrorKind::WriteZero.into())),
                Ok(written) => self.sent += written,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(self.lost(error)),
            }
        }
        compact(&mut self.output, &mut self.sent);
        Ok(self.unsent() < before)
    }

    /// The next message, if all of it has arrived.
    pub fn try_receive(&mut self) -> Result<Option<Message>, Failure> {
        loop {
            if let Some(message) = self.buffered()? {
                return Ok(Some(message));
            }
            if !self.readable {
                return Ok(None);
            }
            compact(&mut self.input, &mut self.consumed);
            match self.socket.stream().read(&mut self.chunk) {
                Ok(0) => return Err(self.lost(ErrorKind::UnexpectedEof.into())),
                Ok(length) => self.input.extend_from_slice(&self.chunk[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.readable = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(self.lost(error)),
            }
        }
    }

    /// While the link blocks: sends what is queued, and waits for a message.
    pub fn receive(&mut self) -> Result<Message, Failure> {
        self.flush()?;
        self.try_receive()?.ok_or_else(|| self.lost(ErrorKind::TimedOut.into()))
    }

    pub fn lost(&self, error: io::Error) -> Failure {
        lost(self.peer, error)
    }

    fn buffered(&mut self) -> Result<Option<Message>, Failure> {
        let Some((&[tag, length @ ..], rest)) =
            self.input[self.consumed..].split_first_chunk::<5>()
        else {
            return Ok(None);
        };
        let length = (u32::from_be_bytes(length) as usize).checked_sub(4).ok_or_else(malformed)?;
        if length > self.limit {
            let Self { peer, limit, .. } = self;
            let message = format!("a message from the {peer} exceeds the limit of {limit} bytes");
            return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
                .hint("Start bsse proxy with a larger --max-message."));
        }
        let message = rest.get(..length).map(|body| Message::new(tag).bytes(body));
        self.consumed += message.as_ref().map_or(0, |_| 5 + length);
        Ok(message)
    }
}

/// The code of a connection that broke.
pub const CONNECTION_FAILURE: Code = Code(*b"08006");

pub fn lost(peer: &str, error: io::Error) -> Failure {
    Failure::new(
        CONNECTION_FAILURE,
        format!("bsse proxy lost its connection to the {peer}: {error}"),
    )
}

/// Drops the `done` bytes at the front, once moving the rest costs no more than they did.
fn compact(buffer: &mut Vec<u8>, done: &mut usize) {
    if *done > 0 && *done >= buffer.len() - *done {
        buffer.drain(..std::mem::take(done));
        buffer.shrink_to(2 * HIGH_WATER.max(buffer.len()));
    }
}
