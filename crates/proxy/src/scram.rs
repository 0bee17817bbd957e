//! The server's half of SCRAM-SHA-256 (RFC 5802, RFC 7677), for clients that the proxy checks.

use base64::{Engine, engine::general_purpose::STANDARD as BASE64};
use bsse_crypto::{Key, Prf, Zeroizing, random, same, sha256};
use postgres_protocol::authentication::sasl::{SCRAM_SHA_256, SCRAM_SHA_256_PLUS};

/// What checks a password and cannot stand in for it, as PostgreSQL keeps in `pg_authid`.
pub struct Verifier {
    iterations: u32,
    salt: Vec<u8>,
    stored_key: Key,
    server_key: Key,
}

/// An exchange in which the client has yet to give its proof.
pub struct Challenge<'a> {
    verifier: &'a Verifier,
    /// All that the client's last message must hold before the proof.
    expected: String,
    transcript: String,
    /// The server's first message.
    pub message: String,
}

impl Verifier {
    pub fn of_password(password: &[u8]) -> Self {
        let stored = Zeroizing::new(postgres_protocol::password::scram_sha_256(password));
        Self::parse(&stored).expect("the library writes PostgreSQL's format")
    }

    /// One that no password meets, so that an unknown role fails as a wrong password does.
    pub fn decoy(secret: &Key, role: &str) -> Self {
        let salt = Prf::new(secret).eval(&[role.as_bytes()])[..16].to_vec();
        Self { iterations: 4096, salt, stored_key: Key::random(), server_key: Key::random() }
    }

    /// Answers the client's first message. `binding` is that of the TLS connection, if any.
    pub fn challenge(
        &self,
        mechanism: &str,
        first: &str,
        binding: Option<&[u8]>,
    ) -> Option<Challenge<'_>> {
        let (flag, bare) = first.split_once(",,")?;
        // A client that says "y" could bind the channel and saw no offer: someone removed ours.
        let bound = match (mechanism, flag, binding) {
            (SCRAM_SHA_256_PLUS, "p=tls-server-end-point", Some(binding)) => binding,
            (SCRAM_SHA_256, "n", _) | (SCRAM_SHA_256, "y", None) => &[],
            _ => return None,
        };
        let client_nonce = bare.strip_prefix("n=")?.split(',').nth(1)?.strip_prefix("r=")?;
        let nonce = format!("{client_nonce}{}", BASE64.encode(random::<18>()));
        let message = format!("r={nonce},s={},i={}", BASE64.encode(&self.salt), self.iterations);
        let channel = BASE64.encode([flag.as_bytes(), b",,", bound].concat());
        let expected = format!("c={channel},r={nonce}");
        let transcript = format!("{bare},{message},{expected}");
        Some(Challenge { verifier: self, expected, transcript, message })
    }

    fn parse(stored: &str) -> Option<Self> {
        let parts: Vec<_> = stored.split(['$', ':']).collect();
        let [SCRAM_SHA_256, iterations, salt, stored_key, server_key] = parts[..] else {
            return None;
        };
        Some(Self {
            iterations: iterations.parse().ok()?,
            salt: BASE64.decode(salt).ok()?,
            stored_key: digest(stored_key)?,
            server_key: digest(server_key)?,
        })
    }
}

impl Challenge<'_> {
    /// The server's last message, if the client's proves that it knows the password.
    pub fn verify(self, last: &str) -> Option<String> {
        let proof = digest(last.strip_prefix(&self.expected)?.strip_prefix(",p=")?)?;
        let sign = |key| Prf::new(key).eval(&[self.transcript.as_bytes()]);
        let Verifier { stored_key, server_key, .. } = self.verifier;
        let signature = sign(stored_key);
        let client_key: Zeroizing<[u8; 32]> =
            std::array::from_fn(|i| proof.expose()[i] ^ signature[i]).into();
        same(&sha256(&[&*client_key]), stored_key.expose())
            .then(|| format!("v={}", BASE64.encode(sign(server_key))))
    }
}

fn digest(base64: &str) -> Option<Key> {
    Key::from_slice(&Zeroizing::new(BASE64.decode(base64).ok()?))
}

#[cfg(test)]
mod tests {
    use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};

    use super::*;

    fn admits(password: &[u8], mechanism: &str, theirs: ChannelBinding, ours: &[u8]) -> bool {
        let verifier = Verifier::of_password(b"right");
        let mut client = ScramSha256::new(password, theirs);
        let said = |client: &ScramSha256| String::from_utf8(client.message().to_vec()).unwrap();
        let Some(challenge) = verifier.challenge(mechanism, &said(&client), Some(ours)) else {
            return false;
        };
        client.update(challenge.message.as_bytes()).unwrap();
        let last = challenge.verify(&said(&client));
        last.map(|last| client.finish(last.as_bytes()).unwrap()).is_some()
    }

    #[test]
    fn only_the_right_password_on_the_right_channel_is_admitted() {
        let bound = || ChannelBinding::tls_server_end_point(b"ours".to_vec());
        assert!(admits(b"right", SCRAM_SHA_256, ChannelBinding::unsupported(), b"ours"));
        assert!(admits(b"right", SCRAM_SHA_256_PLUS, bound(), b"ours"));
        assert!(!admits(b"wrong", SCRAM_SHA_256_PLUS, bound(), b"ours"));
        assert!(!admits(b"right", SCRAM_SHA_256_PLUS, bound(), b"another"));
        assert!(!admits(b"right", SCRAM_SHA_256, ChannelBinding::unrequested(), b"ours"));
    }
}
