//! Proxies of a test's own, and a relay that stands where a hostile server would.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::{fs, io, thread};

use crate::{Database, scan};

/// A running `bsse proxy`. Dropping it ends it.
pub struct Proxy {
    process: Child,
    /// Where it listens.
    pub port: u16,
}

/// A relay in front of the server, which records all that passes in either direction.
pub struct Recorder {
    recorded: Arc<Mutex<Vec<u8>>>,
    /// Where it listens.
    pub port: u16,
}

/// Changes the tag or the body of a message from the server.
pub type Lie = fn(&mut u8, &mut Vec<u8>);

impl Proxy {
    /// The command for a proxy in front of `database`, to which a test may add.
    pub fn command(database: &Database) -> Command {
        let mut command = database.command("bsse");
        command.arg("proxy");
        command
    }

    /// The same, for one that logs each connection in to `keyring` as [`MEMBER`](crate::MEMBER).
    pub fn logging_in(database: &Database, keyring: &str) -> Command {
        let mut command = database.bsse(keyring);
        command.arg("proxy");
        command
    }

    /// Runs such a command on a free loopback port.
    pub fn start(command: &mut Command) -> Self {
        let spawned = command.args(["--listen", "0"]).stderr(Stdio::piped()).spawn();
        let mut process = spawned.expect("bsse runs");
        let mut log = BufReader::new(process.stderr.take().expect("it is piped")).lines();
        let is_warning = |line: &String| line.starts_with("bsse proxy: warning");
        let first =
            log.by_ref().map_while(Result::ok).find(|line| !is_warning(line)).unwrap_or_default();
        thread::spawn(move || log.map_while(Result::ok).for_each(|line| eprintln!("{line}")));
        let port = first.strip_prefix("bsse proxy: listening on 127.0.0.1:");
        Self { process, port: port.and_then(|port| port.parse().ok()).expect(&first) }
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.process.id()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Recorder {
    /// Relays faithfully to `database`, whose server must not offer TLS.
    pub fn start(database: &Database) -> Self {
        Self::lying(database, |_, _| {})
    }

    /// Relays, with the server's messages changed.
    pub fn lying(database: &Database, lie: Lie) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let port = listener.local_addr().expect("it is bound").port();
        let (recorded, upstream) = (Arc::<Mutex<Vec<u8>>>::default(), database.port());
        let shared = Arc::clone(&recorded);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server =
                    TcpStream::connect(("127.0.0.1", upstream)).expect("the server listens");
                let ends = [(&client, &server, None), (&server, &client, Some(lie))];
                for (from, to, lie) in ends {
                    let [from, to] = [from, to].map(|end| end.try_clone().expect("a descriptor"));
                    let recorded = Arc::clone(&shared);
                    thread::spawn(move || {
                        let _ = relay(&from, &to, lie, &recorded);
                        let _ = to.shutdown(Shutdown::Both);
                    });
                }
            }
        });
        Self { recorded, port }
    }

    /// Those of `secrets` that have passed, as [`scan::find`] sees them.
    pub fn find(&self, secrets: &[&str]) -> Vec<String> {
        let file = tempfile::NamedTempFile::new().expect("a temporary file");
        fs::write(&file, &*self.recorded.lock().expect("no relay panics")).expect("room for it");
        scan::find(file.path(), secrets)
    }
}

/// Copies whole messages, so that those of other connections cannot split one in the record.
/// `lie` is given for the server's direction.
fn relay(
    from: &TcpStream,
    mut to: &TcpStream,
    lie: Option<Lie>,
    recorded: &Mutex<Vec<u8>>,
) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut from = BufReader::new(from);
    let mut has_spoken = false;
    loop {
        // The client's first packets have no tag, and their lengths start with a zero byte. The
        // server declines TLS with a lone N.
        let mut tag = from.fill_buf()?.get(..1).ok_or(io::ErrorKind::UnexpectedEof)?.to_vec();
        tag.retain(|&tag| tag != 0);
        from.consume(tag.len());
        if !std::mem::replace(&mut has_spoken, true) && tag == b"N" {
            to.write_all(&tag)?;
            continue;
        }
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        let mut body = vec![0; u32::from_be_bytes(length) as usize - 4];
        from.read_exact(&mut body)?;
        lie.inspect(|lie| lie(&mut tag[0], &mut body));
        let message = [&tag[..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat();
        recorded.lock().expect("no relay panics").extend(&message);
        to.write_all(&message)?;
    }
}
