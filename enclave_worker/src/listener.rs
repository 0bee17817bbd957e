//! Accepts connections, and gives each a thread.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    net::{SocketAddr, TcpListener},
    os::{
        fd::AsFd,
        unix::{
            fs::{FileTypeExt, PermissionsExt},
            net::{UnixListener, UnixStream},
        },
    },
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};

use bsse_wire::{Code, Failure, Message, frame};
use clap::{Args, value_parser};

use crate::{
    connection,
    line::{Line, Socket},
    room::Room,
    watch::Watch,
    worker::Worker,
};

/// The stack of a connection's thread. An enclave without EDMM pays for all of it and has no
/// guard page below it, so the deepest input that is allowed must fit with room to spare.
pub const STACK: usize = 2 << 20;

/// How long to wait for descriptors or memory to come free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// How often the keys of sessions that have timed out are wiped.
const SWEEP_SECONDS: u64 = 10;

// What peers may take. An enclave has a fixed number of threads, so the limit on connections must
// be reached before that is.
#[derive(Args)]
pub struct Limits {
    /// The most connections at once. Each takes a thread and a file descriptor
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u16).range(1..))]
    max_connections: u16,
    /// The size of the long messages that are worked on at once; more wait their turn
    #[arg(long, value_name = "MB", default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    message_memory: u32,
    /// How long a peer may stall in a request, or with memory that others wait for
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    patience: u32,
}

/// A UNIX socket, or loopback TCP for Gramine, which offers the host nothing else.
pub enum Listener {
    Unix(UnixListener, PathBuf),
    Tcp(TcpListener),
}

trait Accepted: Socket + AsFd {}

impl<S: Socket + AsFd> Accepted for S {}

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

    pub fn serve(&self, worker: &Worker, limits: &Limits) -> ! {
        let room = Arc::new(Room::new((limits.message_memory as usize) << 20));
        let watch = Watch::new(limits.max_connections.into(), limits.patience);
        thread::scope(|scope| {
            scope.spawn(|| {
                for second in 1u64.. {
                    thread::sleep(Duration::from_secs(1));
                    watch.tick(worker.engine.budget().waiting() > 0 || room.is_short());
                    if second % SWEEP_SECONDS == 0 {
                        worker.sessions.sweep();
                    }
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
                let line = Line::new(socket.clone(), &room);
                let admitted = watch.admit(&line).and_then(|()| require_descriptor(&*socket));
                let started = admitted.and_then(|()| {
                    let thread = thread::Builder::new().stack_size(STACK);
                    thread.spawn_scoped(scope, move || connection::serve(worker, line))
                });
                if let Err(cause) = started {
                    turn_away(&*socket, &cause);
                }
            }
        })
    }

    fn accept(&self) -> io::Result<Arc<dyn Accepted>> {
        match self {
            Self::Unix(listener, _) => Ok(Arc::new(listener.accept()?.0)),
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true)?;
                Ok(Arc::new(stream))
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

/// With no descriptor left over, the next peer could not even be refused, and would hang.
fn require_descriptor(socket: &dyn Accepted) -> io::Result<()> {
    socket.as_fd().try_clone_to_owned().map(drop)
}

/// Answers without waiting for the request, so that a silent peer holds up no other. A new socket
/// always has room for the answer, which can still be read once it is closed.
fn turn_away(socket: &dyn Accepted, cause: &io::Error) {
    let message = format!("the bsse worker can take no more connections: {cause}");
    eprintln!("bsse-worker: {message}");
    let failure = Failure::new(Code::TOO_MANY_CONNECTIONS, message).hint(
        "Retry later, or raise the worker's --max-connections and its limits on threads and open \
         files.",
    );
    let mut answer = Vec::new();
    if frame::write(&mut answer, &Message::End(Err(failure))).is_ok() {
        let _ = socket.send(&answer);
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
