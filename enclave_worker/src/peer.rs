//! The other end of a connection: usually a PostgreSQL backend, but never trusted to be one.

use std::io::{Read, Write};

use bsse_wire::{Answer, Code, Failure, Message, Need, Reply, Request, frame};

pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Peer(frame::Buffered<Box<dyn Stream>>);

impl Peer {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self(frame::Buffered::new(stream))
    }

    /// The next request; `None` once the peer has gone or has sent something else.
    pub fn request(&mut self) -> Option<Request> {
        match frame::read(&mut self.0) {
            Ok(request) => Some(request),
            Err(frame::Error::Io(_)) => None,
            Err(error) => {
                self.end(Err(failure(&error)));
                None
            }
        }
    }

    /// One round trip in the middle of an exchange.
    pub fn ask(&mut self, need: Need) -> Result<Answer, Failure> {
        frame::write(self.0.get_mut(), &Message::Need(need))
            .and_then(|()| frame::read(&mut self.0))
            .map_err(|error| failure(&error))
    }

    /// Ends an exchange. If the peer has gone, the next [`Peer::request`] finds out.
    pub fn end(&mut self, outcome: Result<Reply, Failure>) {
        let sent = frame::write(self.0.get_mut(), &Message::End(outcome));
        if let Err(error @ frame::Error::TooLong) = sent {
            self.end(Err(failure(&error)));
        }
    }
}

fn failure(error: &frame::Error) -> Failure {
    match error {
        frame::Error::TooLong => Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, error.to_string()),
        _ => Failure::unexpected_message(),
    }
}
