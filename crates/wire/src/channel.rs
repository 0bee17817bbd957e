//! The sealed channel between a client and the worker, which the server carries and cannot read.
//!
//! ```text
//! client                                worker
//!   Hello      e                   ──►
//!              ◄──   e, ee, s, es       Welcome, for a pinned key (the shape of Noise NX)
//!              ◄──   e, ee, quote       Welcome, for SGX (Noise NN, with the transcript attested)
//!   Envelope   number, sealed Call ──►
//!              ◄──   sealed Outcome
//! ```
//!
//! `docs/sealed-channel.md` has the reasons.
#![allow(missing_docs, reason = "a message is documented as a whole")]

use bsse_crypto::{Forged, Gcm, Key, PublicKey, Purpose, Zeroizing, sha256, size_class};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Amendment, Bytes, CertificateProof, Code, Credentials, EpochId, Failure, Id, MemberInfo,
    Secret, SessionInfo, Token, command::Command, device::NewDeviceKey, encode_padded,
};

/// The first byte of every message that the server relays.
const VERSION: u8 = 1;

/// Names the protocol, in the transcript and in a quote's report data.
const PROTOCOL: &[u8; 32] = b"bsse/1/channel/P256-AESGCM-SHA2\0";

/// Calls and outcomes are padded to at least this, so that a password's length does not show.
const PADDED_LEN: usize = 1024;

/// The longest sealed call, which bounds what a session can make the worker keep.
const MAX_CALL_LEN: usize = 16 << 10;

/// What a client hands the server.
#[derive(Serialize, Deserialize)]
pub enum Outbound {
    /// Answered by a [`Welcome`].
    Hello(Hello),
    /// Answered by a sealed [`Outcome`].
    Envelope(Envelope),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hello {
    pub ephemeral: Bytes,
    /// Asks for a quote in place of the worker's public key.
    pub attest: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub offer: Offer,
    /// Over [`Transcript::report_data`], if one was asked for.
    pub quote: Option<Bytes>,
    /// [`Outcome::Done`], sealed as the outcome of call 0.
    pub confirmation: Bytes,
}

/// The worker's part of the transcript.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub channel: Id,
    pub ephemeral: Bytes,
    /// The key that clients pin, unless a quote was asked for.
    pub identity: Option<Bytes>,
}

#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub to: Address,
    /// Counts the channel's calls, from 1. It is the nonce of the call and of its outcome.
    pub number: u64,
    pub sealed: Bytes,
}

/// Tells the worker whose keys open a call, and the backend which record to send along.
#[derive(Clone, Serialize, Deserialize)]
pub enum Address {
    /// A channel's first call.
    Channel { id: Id, keyring: String },
    /// A channel whose first call was a login.
    Session(Token),
    /// As `Channel`, for a recovery. The backend locks the keyring first.
    Recovery { id: Id, keyring: String },
    /// As `Session`, for a call that changes the keyring. The backend locks that first, and it must
    /// descend from all of `seen`.
    Amendment { token: Token, seen: Vec<KeyringVersion> },
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    /// Answered by [`Outcome::Amended`].
    CreateKeyring(Credentials),
    /// Answered by [`Outcome::LoggedIn`]. The record must descend from all of `seen`.
    Login { credentials: Credentials, seen: Vec<KeyringVersion> },
    /// The same, with a certificate.
    CertificateLogin { keyring: String, proof: CertificateProof, seen: Vec<KeyringVersion> },
    /// Answered by [`Outcome::Amended`].
    Recover { recovery_key: Secret, owner: Credentials, seen: Vec<KeyringVersion> },
    /// The file with the worker's key, for an enclave. Answered by [`Outcome::Done`].
    Provision(Secret),
    /// Answered by [`Outcome::Done`], or by [`Outcome::Amended`] if it changed the keyring.
    Authorize(Command),
    /// Answered by [`Outcome::Amended`].
    Amend(Amendment),
    /// Answered by [`Outcome::DeviceKey`].
    CreateDeviceKey(NewDeviceKey),
    /// Answered by [`Outcome::Members`].
    Members,
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Done,
    /// With the recovery key, if that is new.
    Amended {
        version: KeyringVersion,
        recovery_key: Option<Secret>,
        /// The session's [key](crate::grant) in that version, for the server not to withhold.
        grant: Option<Bytes>,
    },
    Members(Vec<MemberInfo>),
    DeviceKey {
        version: KeyringVersion,
        key: Secret,
    },
    LoggedIn {
        version: KeyringVersion,
        token: Token,
        session: SessionInfo,
    },
}

/// What a client pins of a keyring.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyringVersion {
    pub id: Id,
    pub serial: u64,
    /// Its newest.
    pub epoch: EpochId,
}

/// The hash of a whole handshake.
pub struct Transcript([u8; 32]);

/// A channel's keys, one for each direction.
#[derive(Clone)]
pub struct Keys {
    calls: Key,
    replies: Key,
    transcript: [u8; 32],
}

impl Transcript {
    pub fn new(hello: &Hello, offer: &Offer) -> Self {
        Self(sha256(&[PROTOCOL, &encode(&(hello, offer))]))
    }

    /// What the worker's quote must carry.
    pub fn report_data(&self) -> [u8; 64] {
        let mut data = [0; 64];
        data[..32].copy_from_slice(PROTOCOL);
        data[32..].copy_from_slice(&self.0);
        data
    }

    /// `ee` is the secret of the two ephemeral keys, and `es` that of the client's ephemeral key
    /// and the worker's identity, if the offer has one.
    pub fn keys(&self, ee: &Key, es: Option<&Key>) -> Keys {
        let derive = |purpose| match es {
            Some(es) => ee.derive_with(es, purpose, &self.0),
            None => ee.derive(purpose, &self.0),
        };
        Keys {
            calls: derive(Purpose::ChannelCalls),
            replies: derive(Purpose::ChannelReplies),
            transcript: self.0,
        }
    }
}

impl Keys {
    /// What the holder of a certificate signs, to log in to `keyring` over this channel and no other.
    pub fn challenge(&self, keyring: &str) -> Vec<u8> {
        [b"bsse/1/certificate-login\0", &self.transcript[..], keyring.as_bytes()].concat()
    }

    pub(crate) fn grants(&self) -> Key {
        self.replies.derive(Purpose::ChannelGrants, &[])
    }

    /// The keys for calls to vaults. Those are too long, and wait too long, to be [`Call`]s.
    pub fn for_vaults(&self) -> crate::vault::Keys {
        crate::vault::Keys::new(&self.calls, &self.replies)
    }

    /// The caller never uses a `number` twice.
    pub fn seal_call(&self, to: Address, number: u64, call: &Call) -> Envelope {
        Envelope { sealed: seal(&self.calls, number, &encode(&to), call), to, number }
    }

    pub fn open_call(&self, envelope: &Envelope) -> Result<Call, Failure> {
        if envelope.sealed.len() > MAX_CALL_LEN + Gcm::OVERHEAD {
            let message = format!("a sealed call exceeds the limit of {} kB", MAX_CALL_LEN >> 10);
            return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message));
        }
        open(&self.calls, envelope.number, &encode(&envelope.to), &envelope.sealed)
    }

    /// The caller answers each call at most once.
    pub fn seal_outcome(&self, number: u64, outcome: &Outcome) -> Bytes {
        seal(&self.replies, number, &[], outcome)
    }

    pub fn open_outcome(&self, number: u64, sealed: &[u8]) -> Result<Outcome, Failure> {
        open(&self.replies, number, &[], sealed)
    }
}

/// A message as the server relays it.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(&(VERSION, message)).expect("messages serialise")
}

/// Undoes [`encode`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    match postcard::take_from_bytes(bytes) {
        Ok(((VERSION, message), [])) => Ok(message),
        _ => Err(Failure::new(Code::PROTOCOL_VIOLATION, "malformed message on the sealed channel")
            .hint("Install the same release of bsse on the client and on the server.")),
    }
}

/// The public key in a message. Whether it is on the curve shows when it is used.
pub fn public_key(bytes: &[u8]) -> Result<PublicKey, Forged> {
    bytes.try_into().map(PublicKey).map_err(|_| Forged)
}

/// The error for a message that its sender did not send so.
pub fn forged(_: Forged) -> Failure {
    Failure::new(Code::PROTOCOL_VIOLATION, "a message on the sealed channel fails authentication")
        .hint("It was changed on its way. Do not trust this server until you know why.")
}

fn seal(key: &Key, number: u64, aad: &[u8], message: &impl Serialize) -> Bytes {
    let padded = encode_padded(message, |len| size_class(len.next_multiple_of(PADDED_LEN)));
    Gcm::new(key).seal(&nonce(number), aad, &padded).into()
}

fn open<T: DeserializeOwned>(
    key: &Key,
    number: u64,
    aad: &[u8],
    sealed: &[u8],
) -> Result<T, Failure> {
    let padded = Zeroizing::new(Gcm::new(key).open(&nonce(number), aad, sealed).map_err(forged)?);
    postcard::from_bytes(&padded).map_err(|_| Failure::unexpected_message())
}

fn nonce(number: u64) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&number.to_be_bytes());
    nonce
}

#[cfg(test)]
mod tests {
    use super::*;

    fn login(password: &str) -> Call {
        let password = Secret::new(password);
        let credentials = Credentials { keyring: "acme".into(), member: "ana".into(), password };
        Call::Login { credentials, seen: Vec::new() }
    }

    fn address(keyring: &str) -> Address {
        Address::Channel { id: [1; 16], keyring: keyring.into() }
    }

    #[test]
    fn a_call_opens_only_under_its_transcript_address_number_and_direction() {
        let (ee, es) = (Key::random(), Key::random());
        let keys = Transcript([1; 32]).keys(&ee, Some(&es));
        let seal = || keys.seal_call(address("acme"), 1, &login("x"));
        assert!(matches!(keys.open_call(&seal()), Ok(Call::Login { .. })));
        assert!(keys.open_call(&Envelope { number: 2, ..seal() }).is_err());
        assert!(keys.open_call(&Envelope { to: address("other"), ..seal() }).is_err());
        assert!(Transcript([2; 32]).keys(&ee, Some(&es)).open_call(&seal()).is_err());
        assert!(Transcript([1; 32]).keys(&ee, None).open_call(&seal()).is_err());
        assert!(keys.open_outcome(1, &super::seal(&keys.calls, 1, &[], &Outcome::Done)).is_err());
    }

    #[test]
    fn a_challenge_belongs_to_one_handshake_and_keyring() {
        let challenge =
            |hash, name| Transcript([hash; 32]).keys(&Key::random(), None).challenge(name);
        assert_eq!(challenge(1, "acme"), challenge(1, "acme"));
        assert_ne!(challenge(1, "acme"), challenge(2, "acme"));
        assert_ne!(challenge(1, "acme"), challenge(1, "other"));
    }

    #[test]
    fn a_password_does_not_show_its_length() {
        let keys = Transcript([1; 32]).keys(&Key::random(), None);
        let size =
            |password: &str| keys.seal_call(address("acme"), 1, &login(password)).sealed.len();
        assert_eq!(size("x"), size(&"x".repeat(500)));
    }
}
