//! Accepts connections, and gives each a thread.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    net::{SocketAddr, TcpListener},
    os::unix::{
        fs::{FileTypeExt, PermissionsExt},
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use crate::{connection, peer::Stream, worker::Worker};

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

    pub fn serve(&self, worker: &Worker) -> ! {
        thread::scope(|scope| {
            scope.spawn(|| {
                loop {
                    thread::sleep(SWEEP_PERIOD);
                    worker.sessions.sweep();
                }
            });
            loop {
                let started = self.accept().and_then(|stream| {
                    thread::Builder::new().spawn_scoped(scope, || connection::serve(worker, stream))
                });
                if let Err(error) = started {
                    eprintln!("bsse-worker: could not take a connection: {error}");
                    thread::sleep(ACCEPT_PAUSE);
                }
            }
        })
    }

    fn accept(&self) -> io::Result<Box<dyn Stream>> {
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
