//! `bsse proxy`: PostgreSQL's protocol on both sides, with plaintext on the client's side only.
//!
//! | Module | Answers |
//! |---|---|
//! | `door` | Is there room for another client? |
//! | `startup` | Who is the client, and how is the server reached? |
//! | `connection` | What must be done about this statement? It asks `bsse_rewrite`. |
//! | `pipeline` | Which request does this reply answer, and who is to see it? |
//! | `codec`, `copy`, `array` | How is a value sealed or opened, in each format? |
//! | `pins`, `logins` | What do the connections to one database share? |
//!
//! The server is not trusted. What is sealed depends on the statement and the pinned catalog alone,
//! and a client's bytes are sent on only once they are known to hold nothing protected.

mod connection;
mod door;
mod logins;
mod pins;
mod pipeline;

// The parsers are public for `bsse-properties` alone.
#[doc(hidden)]
pub mod array;
#[doc(hidden)]
pub mod codec;
#[doc(hidden)]
pub mod copy;
#[doc(hidden)]
pub mod link;
#[doc(hidden)]
pub mod message;
#[doc(hidden)]
pub mod scram;
#[doc(hidden)]
pub mod startup;
#[doc(hidden)]
pub mod types;

use std::collections::HashMap;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use bsse_client::{Applicant, Trust};
use bsse_crypto::tls;
use bsse_wire::{Code, Failure};

use crate::connection::Connection;
use crate::door::{Door, Visit};
use crate::link::CONNECTION_FAILURE;
use crate::logins::Logins;
use crate::pipeline::Pipeline;

pub use pins::Pins;
pub use startup::{Clients, Server};

/// How long after a switch is announced every proxy has heard of it, for the transactions that it starts.
pub const MIGRATION_NOTICE: Duration = Duration::from_secs(2);

/// How a proxy runs.
pub struct Options {
    /// The PostgreSQL server.
    pub server: Server,
    /// The trust file. The pinned catalogs are kept beside it.
    pub trust: PathBuf,
    /// Whom to log each connection in as.
    pub login: Option<Applicant>,
    /// Who may connect. With none, the server decides.
    pub clients: Option<Clients>,
    /// Offers TLS to clients, and demands it of those that are not on loopback.
    pub tls: Option<tls::Acceptor>,
    /// The longest message from a client, in bytes.
    pub max_message: usize,
    /// The most clients at once.
    pub max_connections: usize,
}

/// A proxy that is ready to serve.
pub struct Proxy {
    /// Where it listens.
    pub address: SocketAddr,
    listener: TcpListener,
    shared: Arc<Shared>,
}

struct Shared {
    options: Options,
    databases: Mutex<HashMap<String, Arc<Database>>>,
}

/// What the connections to one database share.
struct Database {
    trust: Trust,
    pins: Pins,
    logins: Logins,
    /// What the server said of migrations before the pins were last refreshed for that.
    migrations: Mutex<pipeline::Rows>,
}

impl Proxy {
    /// Listens on `address`, unless the server could then let itself in as a client and read the data.
    pub fn bind(address: SocketAddr, options: Options) -> Result<Self, Failure> {
        if options.login.is_some() && options.clients.is_none() && !address.ip().is_loopback() {
            let message = "a proxy that logs its clients in must check who they are, off loopback";
            return Err(Failure::new(Code::CONFIG_FILE_ERROR, message)
                .hint("List their roles and passwords in a file, and name it with --clients."));
        }
        let bound = TcpListener::bind(address).and_then(|it| Ok((it.local_addr()?, it)));
        let (address, listener) = bound.map_err(|error| {
            Failure::new(Code(*b"58000"), format!("cannot listen on {address}: {error}"))
        })?;
        Ok(Self {
            address,
            listener,
            shared: Arc::new(Shared { options, databases: Mutex::default() }),
        })
    }

    /// Serves each connection on a thread of its own.
    pub fn run(self) -> ! {
        let door = Arc::new(Door::new(self.shared.options.max_connections));
        loop {
            let started = self.listener.accept().and_then(|(socket, peer)| {
                let (shared, visit) = (Arc::clone(&self.shared), door.arrive(&socket)?);
                thread::Builder::new().spawn(move || match shared.serve(socket, visit) {
                    Err(failure) if failure.code != CONNECTION_FAILURE => {
                        eprintln!("bsse proxy: {peer}: {}", failure.message.escape_debug());
                    }
                    _ => {}
                })
            });
            if let Err(error) = started {
                eprintln!("bsse proxy: cannot take a connection: {error}");
                door.make_way();
                thread::sleep(Duration::from_millis(100));
            }
        }
    }
}

impl Shared {
    fn serve(&self, socket: TcpStream, mut visit: Visit) -> Result<(), Failure> {
        let options = &self.options;
        let Some((client, server, request)) = startup::run(socket, options, &mut visit)? else {
            return Ok(());
        };
        let database = self.database(&request.database);
        let mut pipe = Pipeline::new(client, server, options.max_message)?;
        let outcome =
            Connection::new(&mut pipe, options, &database, &request.role).run(request.ticket);
        pipe.close(outcome.as_ref().err());
        outcome
    }

    fn database(&self, name: &str) -> Arc<Database> {
        let trust = &self.options.trust;
        let open = || {
            let (pins, logins) = (Pins::new(trust, name), Logins::default());
            let migrations = Mutex::default();
            Arc::new(Database { trust: Trust::open(trust, name), pins, logins, migrations })
        };
        Arc::clone(lock(&self.databases).entry(name.to_owned()).or_insert_with(open))
    }
}

/// Shared state is only ever replaced whole, so a panic in one connection leaves it sound.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
