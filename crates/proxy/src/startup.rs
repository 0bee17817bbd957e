//! From a client's first bytes to an authenticated connection on each side.

mod clients;
mod request;
mod server;

use std::net::TcpStream;

use bsse_crypto::tls;
use bsse_wire::{Code, Failure};
use postgres_protocol::authentication::sasl::SCRAM_SHA_256;

use crate::Options;
use crate::door::Visit;
use crate::link::{Link, STARTUP_TIMEOUT, Socket, lost};
use crate::message::{Message, Reader, malformed};

pub use clients::Clients;
pub use request::{Request, check_encoding};
pub use server::Server;

const CANCEL_REQUEST: u32 = 80_877_102;
const SSL_REQUEST: u32 = 80_877_103;
const GSS_REQUEST: u32 = 80_877_104;
const MAX_PACKET: usize = 10_000;

// The kinds of Authentication message.
const OK: u32 = 0;
const CLEARTEXT: u32 = 3;
const MD5: u32 = 5;
const SASL: u32 = 10;
const SASL_CONTINUE: u32 = 11;
const SASL_FINAL: u32 = 12;

/// Returns the client's link and the server's, or `None` if the client only came to cancel.
pub(crate) fn run(
    tcp: TcpStream,
    options: &Options,
    visit: &mut Visit,
) -> Result<Option<(Link, Link, Request)>, Failure> {
    let is_local = tcp.peer_addr().is_ok_and(|peer| peer.ip().to_canonical().is_loopback());
    let (socket, packet) =
        greet(tcp, options.tls.as_ref()).map_err(|error| lost("client", error))?;
    if Reader(&packet).u32()? == CANCEL_REQUEST {
        return options.server.cancel(&packet).map(|()| None);
    }
    let mut client = Link::new(socket, "client");
    let admitted = if options.tls.is_some() && !is_local && !client.socket().is_tls() {
        Err(Failure::new(Code::INVALID_AUTHORIZATION, "bsse proxy requires TLS from other hosts"))
    } else {
        admit(&mut client, &packet, options).and_then(|admitted| visit.sit().map(|()| admitted))
    };
    match admitted {
        Ok((server, request)) => Ok(Some((client, server, request))),
        Err(failure) => {
            client.send(&Message::error("FATAL", &failure));
            client.flush().and(Err(failure))
        }
    }
}

/// Settles whether there is TLS, and reads the packet that follows.
///
/// Nothing is read ahead, so bytes sent before the handshake cannot pass for bytes within it.
fn greet(tcp: TcpStream, tls: Option<&tls::Acceptor>) -> std::io::Result<(Socket, Vec<u8>)> {
    tcp.set_nodelay(true)?;
    tcp.set_read_timeout(Some(STARTUP_TIMEOUT))?;
    let mut socket = Socket::Tcp(tcp);
    for _ in [GSS_REQUEST, SSL_REQUEST, 0] {
        let mut length = [0; 4];
        socket.read_exact(&mut length)?;
        let length @ 8..=MAX_PACKET = u32::from_be_bytes(length) as usize else { break };
        let mut packet = vec![0; length - 4];
        socket.read_exact(&mut packet)?;
        socket = match (Reader(&packet).u32(), socket, tls) {
            (Ok(SSL_REQUEST), Socket::Tcp(mut tcp), Some(tls)) => {
                std::io::Write::write_all(&mut tcp, b"S")?;
                Socket::Tls(Box::new(tls.accept(tcp)?))
            }
            (Ok(SSL_REQUEST | GSS_REQUEST), mut socket, _) => {
                socket.write_all(b"N").map(|()| socket)?
            }
            (_, socket, _) => return Ok((socket, packet)),
        };
    }
    Err(std::io::ErrorKind::InvalidData.into())
}

fn admit(client: &mut Link, packet: &[u8], options: &Options) -> Result<(Link, Request), Failure> {
    let request = Request::parse(packet)?;
    if let Some(negotiation) = &request.negotiation {
        client.send(negotiation);
    }
    let checked = options.clients.as_ref().map(|clients| clients.check(client, &request.role));
    let checked = checked.transpose()?;
    let mut server = options.server.connect(&request.packet)?;
    let first = authentication_request(&mut server)?;
    if let Some(password) = checked {
        // Given the client's password, the server could come back as that client.
        let own = options.server.password_of(&request.role).unwrap_or(password);
        server::log_in(&mut server, first, &request.role, own, own != password)?;
    } else if client.socket().is_tls() && server.socket().is_tls() && first.reader().u32()? == SASL
    {
        // SCRAM would notice that there are two TLS connections, as it is meant to.
        client.send(&authentication(CLEARTEXT));
        let answer = password_message(client)?;
        server::log_in(&mut server, first, &request.role, answer.reader().string()?, false)?;
    } else {
        relay_authentication(client, &mut server, first)?;
    }
    client.send(&authentication(OK));
    Ok((server, request))
}

/// Lets the client and the server settle it between them.
fn relay_authentication(
    client: &mut Link,
    server: &mut Link,
    mut request: Message,
) -> Result<(), Failure> {
    loop {
        let kind = request.reader().u32()?;
        match kind {
            OK => return Ok(()),
            SASL => client.send(&authentication(SASL).string(SCRAM_SHA_256).string("")),
            CLEARTEXT | MD5 | SASL_CONTINUE | SASL_FINAL => client.send(&request),
            _ => return Err(unsupported_authentication()),
        }
        if kind != SASL_FINAL {
            server.send(&password_message(client)?);
        }
        request = authentication_request(server)?;
    }
}

fn authentication(kind: u32) -> Message {
    Message::new(b'R').u32(kind)
}

fn authentication_request(server: &mut Link) -> Result<Message, Failure> {
    let message = server.receive()?;
    match message.tag {
        b'R' => Ok(message),
        b'E' => Err(message.failure()),
        _ => Err(malformed()),
    }
}

fn password_message(client: &mut Link) -> Result<Message, Failure> {
    Some(client.receive()?).filter(|message| message.tag == b'p').ok_or_else(malformed)
}

fn unsupported_authentication() -> Failure {
    let message = "the server asks for a kind of authentication that bsse proxy will not give";
    Failure::new(Code::INVALID_AUTHORIZATION, message).hint("Use scram-sha-256 in pg_hba.conf.")
}
