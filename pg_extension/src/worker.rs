//! The connection to the worker.

use std::{
    cell::{Cell, RefCell},
    net::SocketAddr,
};

use bsse_wire::{Answer, Code, Failure, Message, Need, Reply, Request, Token, frame};
use pgrx::pg_extern;
use socket2::SockAddr;

use crate::pg::{
    error::{OrRaise, raise},
    settings,
    socket::Socket,
};

thread_local! {
    /// A connection is out of here during an exchange, and returns only when that has ended. So a
    /// cancel cannot leave half a reply for the next statement, and an exchange can start another.
    static IDLE: RefCell<Vec<Connection>> = RefCell::default();
    static ROUND_TRIPS: Cell<i64> = const { Cell::new(0) };
}

/// A token, and the [generation](crate::keyring::generation) in which it was presented.
pub type Presented = Option<(Token, u64)>;

struct Connection {
    address: String,
    stream: frame::Buffered<Socket>,
    presented: Presented,
}

/// Sends a request that needs nothing further.
pub fn call(request: Request) -> Result<Reply, Failure> {
    exchange(&request, |_| unexpected())
}

/// Sends a request, and meets the worker's needs until it replies.
pub fn exchange(request: &Request, meet: impl FnMut(Need) -> Answer) -> Result<Reply, Failure> {
    let mut send = |stream: &mut Socket, _: &mut Presented| frame::write(stream, request);
    exchange_with(&mut send, meet)
}

/// Like [`exchange`], for a request that depends on what the connection last presented.
pub fn exchange_with(
    send: &mut dyn FnMut(&mut Socket, &mut Presented) -> Result<(), frame::Error>,
    mut meet: impl FnMut(Need) -> Answer,
) -> Result<Reply, Failure> {
    let address = settings::worker();
    let mut open = |mut connection: Connection| {
        match send(connection.stream.get_mut(), &mut connection.presented) {
            // A worker that turns a connection away says why, and does not wait for the request.
            Ok(()) | Err(frame::Error::Io(_)) => {
                Ok((frame::read(&mut connection.stream)?, connection))
            }
            Err(error) => Err(error),
        }
    };
    // An idle connection may be to a worker that has since been restarted.
    let idle = IDLE.with_borrow_mut(Vec::pop).filter(|idle| idle.address == address);
    let opened = match idle.map(&mut open) {
        None | Some(Err(frame::Error::Io(_))) => open(connect(&address)),
        Some(outcome) => outcome,
    };
    let failure = |error| broken(&address, error);
    let (mut message, mut connection) = opened.map_err(failure).or_raise();
    loop {
        ROUND_TRIPS.set(ROUND_TRIPS.get() + 1);
        match message {
            Message::Need(need) => {
                message = frame::write(connection.stream.get_mut(), &meet(need))
                    .and_then(|()| frame::read(&mut connection.stream))
                    .map_err(failure)
                    .or_raise();
            }
            Message::End(outcome) => {
                connection.presented = connection.presented.filter(|_| outcome.is_ok());
                IDLE.with_borrow_mut(|idle| idle.push(connection));
                return outcome;
            }
        }
    }
}

/// The worker sent something that makes no sense here.
pub fn unexpected() -> ! {
    raise(Failure::unexpected_message())
}

#[pg_extern]
fn round_trips() -> i64 {
    ROUND_TRIPS.get()
}

fn connect(address: &str) -> Connection {
    crate::installed::require_served();
    let target = match address.parse::<SocketAddr>() {
        Ok(tcp) if tcp.ip().is_loopback() => Some(tcp.into()),
        _ => SockAddr::unix(address).ok().filter(|_| address.starts_with('/')),
    };
    let Some(target) = target else {
        let message = format!("bsse.worker is no usable address: \"{address}\"");
        raise(Failure::new(Code::CANNOT_CONNECT_NOW, message).hint(
            "Set it to the absolute path of a UNIX socket, or to a loopback address and port.",
        ));
    };
    let socket = Socket::connect(&target).map_err(|e| broken(address, e.into())).or_raise();
    Connection {
        address: address.to_owned(),
        stream: frame::Buffered::new(socket),
        presented: None,
    }
}

fn broken(address: &str, error: frame::Error) -> Failure {
    match error {
        frame::Error::Io(error) => {
            let message = format!("could not reach the bsse worker at {address}: {error}");
            Failure::new(Code::CANNOT_CONNECT_NOW, message)
                .hint("Start bsse-worker, then log in again and retry the transaction.")
        }
        frame::Error::TooLong => Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, error.to_string()),
        frame::Error::Version(_) | frame::Error::Malformed => Failure::unexpected_message(),
    }
}
