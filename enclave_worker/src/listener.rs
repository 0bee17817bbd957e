//! Accepts connections, and gives each a thread.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    net::{SocketAddr, TcpListener, TcpStream},
    os::{
        fd::AsFd,
        unix::{
            fs::{FileTypeExt, PermissionsExt},
            net::{UnixListener, UnixStream},
        },
    },
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use bsse_wire::{Code, Failure};

use crate::{
    connection,
    peer::{Peer, Stream},
    worker::Worker,
};

/// The stack of a connection's thread. An enclave without EDMM pays for all of it and has no
/// guard page below it, so the deepest input that is allowed must fit with room to spare.
pub const STACK: usize = 2 << 20;

/// How long a peer that is being refused may be silent.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(1);

/// How long to wait for descriptors or memory to come free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// How often the keys of sessions that have timed out are wiped.
const SWEEP_PERIOD: Duration = Duration::from_secs(10);

/// A UNIX socket, or loopback TCP for Gramine, which offers the host nothing else.
pub enum Listener {
    Unix(UnixListener, PathBuf),
    Tcp(TcpListener),
}

impl Listener {
    pub fn bind(address: &str) -> io::Result<Self> {
        if address.starts_with('/') {
            return Self::bind_unix(Path::new(address));
        }
        match address.parse::<SocketAddr>() {
            Ok(address) if address.ip().is_loopback() => Ok(Self::Tcp(TcpListener::bind(address)?)),
            _ => Err(io::Error::other("give an absolute path, or a loopback address and port")),
        }
    }

    pub fn address(&self) -> io::Result<String> {
        match self {
            Self::Unix(_, path) => Ok(path.display().to_string()),
            Self::Tcp(listener) => Ok(listener.local_addr()?.to_string()),
        }
    }

    /// An enclave has a fixed number of threads, so `limit` must be reached before that is.
    pub fn serve(&self, worker: &Worker, limit: usize) -> ! {
        let seats = Arc::new(());
        thread::scope(|scope| {
            scope.spawn(|| {
                loop {
                    thread::sleep(SWEEP_PERIOD);
                    worker.sessions.sweep();
                }
            });
            loop {
                let socket = match self.accept() {
                    Ok(socket) => socket,
                    Err(error) => {
                        eprintln!("bsse-worker: could not take a connection: {error}");
                        thread::sleep(ACCEPT_PAUSE);
                        continue;
                    }
                };
                // A thread that cannot start drops what it was given, so the socket follows later.
                let (sender, receiver) = mpsc::channel::<Box<dyn Socket>>();
                let started = take_seat(&seats, limit, &*socket).and_then(|seat| {
                    thread::Builder::new().stack_size(STACK).spawn_scoped(scope, move || {
                        let _seat = seat;
                        if let Ok(socket) = receiver.recv() {
                            connection::serve(worker, socket);
                        }
                    })
                });
                match started {
                    Ok(_) => drop(sender.send(socket)),
                    Err(cause) => turn_away(socket, &cause),
                }
            }
        })
    }

    fn accept(&self) -> io::Result<Box<dyn Socket>> {
        match self {
            Self::Unix(listener, _) => Ok(Box::new(listener.accept()?.0)),
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
        }
    }

    fn bind_unix(path: &Path) -> io::Result<Self> {
        // A killed worker leaves its socket behind. One that still answers is left alone.
        if fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket())
            && UnixStream::connect(path).is_err_and(|e| e.kind() == ErrorKind::ConnectionRefused)
        {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o660))?;
        Ok(Self::Unix(listener, path.to_owned()))
    }
}

trait Socket: Stream + AsFd {
    fn wait_at_most(&self, time: Duration) -> io::Result<()>;
}

impl Socket for UnixStream {
    fn wait_at_most(&self, time: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(time))
    }
}

impl Socket for TcpStream {
    fn wait_at_most(&self, time: Duration) -> io::Result<()> {
        self.set_read_timeout(Some(time))
    }
}

/// A connection counts for as long as it holds a clone of `seats`.
fn take_seat(seats: &Arc<()>, limit: usize, socket: &dyn Socket) -> io::Result<Arc<()>> {
    if Arc::strong_count(seats) > limit {
        return Err(io::Error::other(format!("it has reached its limit of {limit}")));
    }
    // With no descriptor left over, the next peer could not even be refused, and would hang.
    socket.as_fd().try_clone_to_owned()?;
    Ok(Arc::clone(seats))
}

/// Waits for the request first: closing a socket with unread bytes would lose the answer.
fn turn_away(socket: Box<dyn Socket>, cause: &io::Error) {
    let message = format!("the bsse worker can take no more connections: {cause}");
    eprintln!("bsse-worker: {message}");
    if socket.wait_at_most(REFUSAL_PATIENCE).is_ok() {
        let mut peer = Peer::new(socket);
        if peer.request().is_some() {
            peer.end(Err(Failure::new(Code::TOO_MANY_CONNECTIONS, message).hint(
                "Retry later, or raise the worker's --max-connections and its limits on threads \
                 and open files.",
            )));
        }
    }
}

#[cfg(test)]
mod tests {
    use bsse_search::{
        analysis::Analyzer,
        query::{self, Schema},
    };
    use bsse_value::Kind;

    use super::*;

    #[test]
    fn the_deepest_input_needs_at_most_half_a_stack() {
        let nest = |open: &str, core: &str, close: &str, depth| {
            open.repeat(depth) + core + &close.repeat(depth)
        };
        let work = move || {
            for (open, close) in [("[", "]"), ("{\"a\": ", "}")] {
                let json = format!("\u{1}{}", nest(open, "0", close, 1000));
                Kind::Jsonb.sort_key(&Kind::Jsonb.receive(json.as_bytes()).unwrap()).unwrap();
            }
            let analyzer = &Analyzer::new(Analyzer::VERSION, "simple", false).unwrap();
            let schema = Schema { analyzer, words: &[], filters: &[], positions: true };
            query::parse(&nest("a OR b NOT (", "c", ")", query::MAX_DEPTH), &schema).unwrap();
        };
        thread::Builder::new().stack_size(STACK / 2).spawn(work).unwrap().join().unwrap();
    }
}
