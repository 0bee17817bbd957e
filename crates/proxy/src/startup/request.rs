//! The StartupMessage.

use bsse_wire::{Code, Failure};

use crate::message::{Message, Reader};

const VERSION_3_0: u32 = 3 << 16;

/// The server cuts names to this many bytes, and so must whatever is kept by name.
const MAX_NAME: usize = 63;

const SESSION: &str = "bsse.session";

pub struct Request {
    pub role: String,
    pub database: String,
    /// The client's `bsse.session`, which the server does not get.
    pub ticket: Option<String>,
    /// What the server gets.
    pub packet: Vec<u8>,
    /// The answer to a client that asked for more than protocol 3.0.
    pub negotiation: Option<Message>,
}

impl Request {
    pub fn parse(packet: &[u8]) -> Result<Self, Failure> {
        let mut reader = Reader(packet);
        let version = reader.u32()?;
        if version >> 16 != 3 {
            return Err(unsupported("bsse proxy speaks version 3 of the protocol"));
        }
        let (mut role, mut database, mut ticket, mut extensions) = ("", "", None, Vec::new());
        // A later setting overrides this one.
        let mut out = Message::new(0).u32(VERSION_3_0).string("client_encoding").string("UTF8");
        loop {
            let name = reader.text()?;
            if name.is_empty() {
                break;
            }
            let value = reader.text()?;
            match name {
                "user" => role = value,
                "database" => database = value,
                "client_encoding" => check_encoding(value)?,
                "replication" if !["0", "false", "off", "no"].contains(&value) => {
                    return Err(unsupported("bsse proxy does not carry replication")
                        .hint("Connect to the server itself; replication needs no keys."));
                }
                "options" => {
                    out = out.string(name).string(take_ticket(value, &mut ticket));
                    continue;
                }
                _ if name.eq_ignore_ascii_case(SESSION) => {
                    ticket = Some(value.to_owned());
                    continue;
                }
                _ if name.starts_with("_pq_.") => {
                    extensions.push(name);
                    continue;
                }
                _ => {}
            }
            out = out.string(name).string(value);
        }
        let cut = |name: &str| name[..name.floor_char_boundary(MAX_NAME)].to_owned();
        let negotiation = (version != VERSION_3_0 || !extensions.is_empty()).then(|| {
            let head = Message::new(b'v').u32(VERSION_3_0).u32(extensions.len() as u32);
            extensions.iter().fold(head, Message::string)
        });
        Ok(Self {
            role: cut(role),
            database: cut(if database.is_empty() { role } else { database }),
            ticket: ticket.filter(|ticket| !ticket.is_empty()),
            packet: out.string("").body,
            negotiation,
        })
    }
}

/// The proxy reads statements and values as UTF-8. `SQL_ASCII` only asks for no conversion.
pub fn check_encoding(encoding: &str) -> Result<(), Failure> {
    let name = encoding.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
    if ["utf8", "unicode", "sqlascii"].contains(&name.as_str()) {
        return Ok(());
    }
    Err(unsupported("bsse proxy needs the client encoding UTF8")
        .hint("Set client_encoding, or PGCLIENTENCODING, to UTF8."))
}

/// The server's command-line options, as in `PGOPTIONS`, without those that set `bsse.session`.
fn take_ticket(options: &str, ticket: &mut Option<String>) -> String {
    let mut escaped = false;
    let words = options.split_inclusive(|c: char| {
        let was_escaped = escaped;
        escaped = c == '\\' && !was_escaped;
        c.is_ascii_whitespace() && !was_escaped
    });
    let mut kept = Vec::new();
    for word in words.filter(|word| !word.trim().is_empty()) {
        let bare = word.strip_prefix("-c").or(word.strip_prefix("--"));
        match bare.unwrap_or(word).split_once('=') {
            Some((name, value)) if name.eq_ignore_ascii_case(SESSION) => {
                *ticket = Some(value.trim_end().to_owned());
                if bare.is_none() {
                    kept.pop();
                }
            }
            _ => kept.push(word),
        }
    }
    kept.concat()
}

fn unsupported(message: &str) -> Failure {
    Failure::new(Code::FEATURE_NOT_SUPPORTED, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ticket_is_taken_out_of_the_options() {
        for (options, rest) in [
            ("-c bsse.session=t", ""),
            (r"-c a=b\ c  -c BSSE.session=t -c d=e", r"-c a=b\ c -c d=e"),
            ("-cbsse.session=t --d=e", "--d=e"),
            ("--d=e --bsse.session=t", "--d=e "),
        ] {
            let mut ticket = None;
            assert_eq!(take_ticket(options, &mut ticket), rest);
            assert_eq!(ticket.as_deref(), Some("t"));
        }
    }
}
