//! Clients whose passwords the proxy checks itself.

use std::collections::HashMap;

use bsse_crypto::{Key, Zeroizing};
use bsse_wire::{Code, Failure};
use postgres_protocol::authentication::sasl::{SCRAM_SHA_256, SCRAM_SHA_256_PLUS};

use super::{SASL, SASL_CONTINUE, SASL_FINAL, authentication, password_message};
use crate::link::Link;
use crate::message::utf8;
use crate::scram::Verifier;

/// The roles that may connect, and their passwords.
pub struct Clients {
    roles: HashMap<String, (Zeroizing<String>, Verifier)>,
    decoy: Key,
}

impl Clients {
    /// Reads lines of `role:password`. Empty lines, and those that start with `#`, are skipped.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let mut roles = HashMap::new();
        for (number, line) in (1..).zip(text.lines()) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let entry = line.split_once(':').filter(|(_, password)| !password.is_empty());
            let (role, password) = entry.ok_or_else(|| {
                let message = format!("line {number} of the list of clients is not role:password");
                Failure::new(Code::CONFIG_FILE_ERROR, message)
            })?;
            let verifier = Verifier::of_password(password.as_bytes());
            roles.insert(role.to_owned(), (password.to_owned().into(), verifier));
        }
        Ok(Self { roles, decoy: Key::random() })
    }

    /// Has the client prove, by SCRAM, that it knows the role's password, and returns that.
    pub(super) fn check(&self, client: &mut Link, role: &str) -> Result<&[u8], Failure> {
        let refused = || {
            let message = format!("password authentication failed for user \"{role}\"");
            Failure::new(Code::INVALID_PASSWORD, message)
        };
        let (entry, decoy) = (self.roles.get(role), Verifier::decoy(&self.decoy, role));
        let verifier = entry.map_or(&decoy, |(_, verifier)| verifier);
        let binding = client.socket().channel_binding();
        let offered = binding.iter().map(|_| SCRAM_SHA_256_PLUS).chain([SCRAM_SHA_256, ""]);
        client.send(&offered.fold(authentication(SASL), |offer, name| offer.string(name)));

        let first = password_message(client)?;
        let mut reader = first.reader();
        let (mechanism, first) = (reader.text()?, utf8(reader.value()?.unwrap_or_default())?);
        let challenge =
            verifier.challenge(mechanism, first, binding.as_deref()).ok_or_else(refused)?;
        client.send(&authentication(SASL_CONTINUE).bytes(challenge.message.as_bytes()));

        let last = challenge.verify(utf8(&password_message(client)?.body)?);
        let (last, (password, _)) = last.zip(entry).ok_or_else(refused)?;
        client.send(&authentication(SASL_FINAL).bytes(last.as_bytes()));
        Ok(password.as_bytes())
    }
}
