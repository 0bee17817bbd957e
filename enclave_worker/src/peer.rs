//! The other end of a connection: usually a PostgreSQL backend, but never trusted to be one.

use std::io::BufRead;

use bsse_wire::{Answer, Code, Failure, Message, Need, Reply, Request, frame, vault::VaultNeed};

use crate::line::{Line, Turn};

pub struct Peer(frame::Buffered<Line>);

impl Peer {
    pub fn new(line: Line) -> Self {
        Self(frame::Buffered::new(line))
    }

    /// The next request; `None` once the peer has gone or has sent something else.
    pub fn request(&mut self) -> Option<Request> {
        self.0.fill_buf().ok()?;
        self.0.get_mut().begin(Turn::Request);
        match frame::read(&mut self.0) {
            Ok(request) => {
                self.0.get_mut().begin(Turn::Holding);
                Some(request)
            }
            Err(frame::Error::Io(_)) => None,
            Err(error) => {
                self.end(Err(failure(&error)));
                None
            }
        }
    }

    /// One round trip in the middle of an exchange.
    pub fn ask(&mut self, need: Need) -> Result<Answer, Failure> {
        // These may wait for a lock or run a user's policy, and come with no memory reserved.
        let turn = match need {
            Need::Manifest(_) | Need::Arrange(_) | Need::Vault(VaultNeed::Head { .. }) => {
                Turn::Free
            }
            _ => Turn::Holding,
        };
        self.0.get_mut().begin(turn);
        frame::write(self.0.get_mut(), &Message::Need(need))
            .and_then(|()| frame::read(&mut self.0))
            .map_err(|error| failure(&error))
    }

    /// Ends an exchange. If the peer has gone, the next [`Peer::request`] finds out.
    pub fn end(&mut self, outcome: Result<Reply, Failure>) {
        self.0.get_mut().begin(Turn::Free);
        let sent = frame::write(self.0.get_mut(), &Message::End(outcome));
        if let Err(error @ frame::Error::TooLong) = sent {
            self.end(Err(failure(&error)));
        }
        self.0.get_mut().rest();
    }
}

fn failure(error: &frame::Error) -> Failure {
    match error {
        frame::Error::TooLong => Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, error.to_string()),
        _ => Failure::unexpected_message(),
    }
}
