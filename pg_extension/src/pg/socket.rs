//! A socket whose waits end on a cancel, a timeout or the postmaster's death.

use std::{
    io::{self, ErrorKind, Read, Write},
    os::fd::AsRawFd,
};

use pgrx::pg_sys;
use socket2::{SockAddr, Type};

use super::transaction::check_for_interrupts;

/// How long to wait before trying again on a listener whose queue is full.
const BACKLOG_PAUSE_MS: i64 = 10;

/// How long to wait without looking at the latch.
const BRIEF_WAIT_MS: i32 = 2;

pub struct Socket(socket2::Socket);

impl Socket {
    pub fn connect(address: &SockAddr) -> io::Result<Self> {
        let socket = socket2::Socket::new(address.domain(), Type::STREAM, None)?;
        // SAFETY: tells PostgreSQL of a descriptor that it does not manage; `drop` undoes it.
        unsafe { pg_sys::ReserveExternalFD() };
        let socket = Self(socket);
        socket.0.set_nonblocking(true)?;
        if !address.is_unix() {
            socket.0.set_tcp_nodelay(true)?;
        }
        loop {
            match socket.0.connect(address) {
                Ok(()) => return Ok(socket),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    socket.wait(pg_sys::WL_TIMEOUT, BACKLOG_PAUSE_MS);
                }
                Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => {
                    while !socket.wait(pg_sys::WL_SOCKET_WRITEABLE, -1) {}
                    return socket.0.take_error()?.map_or(Ok(socket), Err);
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn when_ready<T>(&self, event: u32, mut io: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match io() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            if !self.is_ready_soon(event) {
                self.wait(event, -1);
            }
        }
    }

    /// Waiting on the latch takes five system calls to set up, and most answers come at once.
    fn is_ready_soon(&self, event: u32) -> bool {
        let events = if event == pg_sys::WL_SOCKET_READABLE { libc::POLLIN } else { libc::POLLOUT };
        let mut socket = libc::pollfd { fd: self.0.as_raw_fd(), events, revents: 0 };
        check_for_interrupts();
        // SAFETY: it is given one descriptor.
        unsafe { libc::poll(&mut socket, 1, BRIEF_WAIT_MS) > 0 }
    }

    /// Returns whether `event` has happened.
    fn wait(&self, event: u32, milliseconds: i64) -> bool {
        let events = (event | pg_sys::WL_LATCH_SET | pg_sys::WL_EXIT_ON_PM_DEATH) as i32;
        let (socket, reported_as) = (self.0.as_raw_fd(), pg_sys::PG_WAIT_EXTENSION);
        check_for_interrupts();
        // SAFETY: the latch is this process's own, and the socket is open.
        let happened = unsafe {
            let latch = pg_sys::MyLatch;
            let happened =
                pg_sys::WaitLatchOrSocket(latch, events, socket, milliseconds, reported_as);
            if happened as u32 & pg_sys::WL_LATCH_SET != 0 {
                pg_sys::ResetLatch(latch);
            }
            happened as u32
        };
        check_for_interrupts();
        happened & event != 0
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(pg_sys::WL_SOCKET_READABLE, || (&self.0).read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.when_ready(pg_sys::WL_SOCKET_WRITEABLE, || (&self.0).write(buffer))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: it decrements a counter, and cannot fail.
        unsafe { pg_sys::ReleaseExternalFD() };
    }
}
