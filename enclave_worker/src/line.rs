//! A connection's bytes. It charges long messages to the [`Room`], and shows the
//! [`Watch`](crate::watch::Watch) when it waits for its peer.

use std::{
    io::{self, ErrorKind, Read, Write},
    net::{Shutdown, TcpStream},
    os::unix::net::UnixStream,
    sync::Arc,
};

use crate::{
    room::{Room, Share},
    watch::{Seat, Wait},
};

/// This much of a message is free. Passing this much also counts as progress, and a trickle does not.
const STEP: usize = 1 << 20;

/// A socket that one thread uses and another can shut.
pub trait Socket: Send + Sync {
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize>;
    fn send(&self, bytes: &[u8]) -> io::Result<usize>;
    fn shut(&self);
}

pub struct Line {
    pub(crate) seat: Arc<Seat>,
    share: Share,
    turn: Turn,
    /// The bytes of this turn, in either direction.
    passed: usize,
}

/// What the worker and its peer are at.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    /// A request is due, or on its way.
    Request,
    /// The exchange may hold part of the memory budget.
    Holding,
    /// It holds none, or there is no exchange.
    Free,
}

impl Line {
    pub fn new(socket: Arc<dyn Socket>, room: &Arc<Room>) -> Self {
        let (seat, share) = (Arc::new(Seat::new(socket)), Share::new(room));
        Self { seat, share, turn: Turn::Request, passed: 0 }
    }

    pub(crate) fn begin(&mut self, turn: Turn) {
        self.share.settle();
        (self.turn, self.passed) = (turn, 0);
        self.seat.note_progress();
    }

    /// Ends an exchange.
    pub(crate) fn rest(&mut self) {
        self.begin(Turn::Free);
        self.share.release();
    }

    fn pass(&mut self, mut io: impl FnMut(&dyn Socket) -> io::Result<usize>) -> io::Result<usize> {
        let wait = match self.turn {
            Turn::Request => Wait::ForRequest,
            Turn::Free if self.share.is_empty() => Wait::Harmless,
            Turn::Free | Turn::Holding => Wait::WithMemory,
        };
        let length = loop {
            match self.seat.wait(wait, &mut io) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                outcome => break outcome?,
            }
        };
        if self.passed % STEP + length >= STEP {
            self.seat.note_progress();
        }
        self.passed += length;
        Ok(length)
    }

    /// Within an exchange, waiting for room could deadlock with those who wait for the budget.
    fn charge(&mut self, bytes: usize) -> io::Result<()> {
        let bytes = bytes.saturating_sub(STEP);
        if self.turn == Turn::Request {
            self.share.wait_for(bytes);
        } else if !self.share.take(bytes) {
            self.seat.cut("there is no room for its message");
            return Err(ErrorKind::OutOfMemory.into());
        }
        Ok(())
    }
}

impl Read for Line {
    /// Only what has arrived is charged, so that announcing a length takes nothing.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = buffer.len().min(STEP);
        let length = self.pass(|socket| socket.receive(&mut buffer[..most]))?;
        self.charge(self.passed).map(|()| length)
    }
}

impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.charge(bytes.len())?;
        self.pass(|socket| socket.send(&bytes[..bytes.len().min(STEP)]))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

macro_rules! impl_socket {
    ($($stream:ty),*) => {$(
        impl Socket for $stream {
            fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
                Read::read(&mut &*self, buffer)
            }

            fn send(&self, bytes: &[u8]) -> io::Result<usize> {
                Write::write(&mut &*self, bytes)
            }

            fn shut(&self) {
                let _ = self.shutdown(Shutdown::Both);
            }
        }
    )*};
}

impl_socket!(TcpStream, UnixStream);
