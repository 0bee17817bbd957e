//! Reaching the server, and logging in to it.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::net::UnixStream;

use bsse_client::Target;
use bsse_crypto::tls;
use bsse_wire::{Code, Failure};
use postgres::Config;
use postgres::config::{Host, SslMode};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};

use super::{
    CLEARTEXT, MD5, OK, SASL, SASL_CONTINUE, SASL_FINAL, SSL_REQUEST, authentication_request,
    unsupported_authentication,
};
use crate::link::{Link, STARTUP_TIMEOUT, Socket};
use crate::message::{Message, malformed};

/// The PostgreSQL server behind a proxy. Each client names its own role and database.
pub struct Server {
    config: Config,
    connector: tls::Connector,
}

impl Server {
    /// The first host of `target`. It need not be running yet.
    pub fn new(target: &Target) -> Result<Self, Failure> {
        if target.config.get_channel_binding() == postgres::config::ChannelBinding::Require {
            let message = "bsse proxy cannot require channel binding of the server";
            return Err(
                Failure::new(Code::FEATURE_NOT_SUPPORTED, message).hint("Use sslmode=verify-full.")
            );
        }
        Ok(Self { config: target.config.clone(), connector: target.connector()? })
    }

    /// The password that the proxy was given for this role.
    pub(super) fn password_of(&self, role: &str) -> Option<&[u8]> {
        self.config.get_password().filter(|_| self.config.get_user() == Some(role))
    }

    /// Connects, and sends the first packet.
    pub(super) fn connect(&self, packet: &[u8]) -> Result<Link, Failure> {
        self.send_packet(packet).map(|socket| Link::new(socket, "server"))
    }

    /// Passes on a CancelRequest. The server hangs up when it has acted, which clients wait for.
    pub(super) fn cancel(&self, packet: &[u8]) -> Result<(), Failure> {
        let _ = self.send_packet(packet)?.read_exact(&mut [0]);
        Ok(())
    }

    fn send_packet(&self, packet: &[u8]) -> Result<Socket, Failure> {
        let sent =
            self.open().and_then(|mut socket| socket.write_all(&framed(packet)).map(|()| socket));
        sent.map_err(|error| {
            Failure::new(Code(*b"08001"), format!("bsse proxy cannot reach the server: {error}"))
        })
    }

    fn open(&self) -> io::Result<Socket> {
        let port = self.config.get_ports().first().copied().unwrap_or(5432);
        let address = self.config.get_hostaddrs().first().map(ToString::to_string);
        let host = match (self.config.get_hosts().first(), &address) {
            (Some(Host::Tcp(host)), _) | (_, Some(host)) => host,
            (Some(Host::Unix(directory)), None) => {
                return UnixStream::connect(directory.join(format!(".s.PGSQL.{port}")))
                    .map(Socket::Unix);
            }
            (None, None) => return Err(io::Error::other("no host is named")),
        };
        let mut tcp = TcpStream::connect((address.as_ref().unwrap_or(host).as_str(), port))?;
        tcp.set_nodelay(true)?;
        tcp.set_read_timeout(Some(STARTUP_TIMEOUT))?;
        let mode = self.config.get_ssl_mode();
        if mode == SslMode::Disable {
            return Ok(Socket::Tcp(tcp));
        }
        let mut answer = [0];
        tcp.write_all(&framed(&SSL_REQUEST.to_be_bytes()))?;
        tcp.read_exact(&mut answer)?;
        match &answer {
            b"S" => Ok(Socket::Tls(Box::new(self.connector.connect(host, tcp)?))),
            b"N" if mode == SslMode::Prefer => Ok(Socket::Tcp(tcp)),
            _ => Err(io::Error::other("it does not offer TLS")),
        }
    }
}

/// Answers the server's requests, from `first` on. Unless the server `may_learn` the password, only
/// SCRAM will do.
pub fn log_in(
    server: &mut Link,
    first: Message,
    role: &str,
    password: &[u8],
    may_learn: bool,
) -> Result<(), Failure> {
    let mut request = first.reader();
    match request.u32()? {
        OK => return Ok(()),
        SASL => scram(server, request.0, password)?,
        CLEARTEXT if may_learn => server.send(&Message::new(b'p').string(password)),
        MD5 if may_learn => {
            let hash = md5_hash(role.as_bytes(), password, request.u32()?.to_be_bytes());
            server.send(&Message::new(b'p').string(hash));
        }
        _ => return Err(unsupported_authentication()),
    }
    expect(server, OK).map(drop)
}

fn scram(server: &mut Link, offered: &[u8], password: &[u8]) -> Result<(), Failure> {
    let offers_binding =
        offered.split(|&byte| byte == 0).any(|name| name == SCRAM_SHA_256_PLUS.as_bytes());
    let (mechanism, binding) = match server.socket().channel_binding() {
        Some(hash) if offers_binding => {
            (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
        }
        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    let failed = |error| {
        Failure::new(Code::INVALID_PASSWORD, format!("SCRAM with the server failed: {error}"))
    };
    let mut scram = ScramSha256::new(password, binding);
    server.send(&Message::new(b'p').string(mechanism).value(Some(scram.message())));
    scram.update(&expect(server, SASL_CONTINUE)?).map_err(failed)?;
    server.send(&Message::new(b'p').bytes(scram.message()));
    scram.finish(&expect(server, SASL_FINAL)?).map_err(failed)
}

/// The rest of an Authentication message of this kind.
fn expect(server: &mut Link, kind: u32) -> Result<Vec<u8>, Failure> {
    let message = authentication_request(server)?;
    message.body.strip_prefix(&kind.to_be_bytes()).map(<[u8]>::to_vec).ok_or_else(malformed)
}

fn framed(packet: &[u8]) -> Vec<u8> {
    [&(packet.len() as u32 + 4).to_be_bytes(), packet].concat()
}
