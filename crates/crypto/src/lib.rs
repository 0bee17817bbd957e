//! The cryptography of bsse: standard primitives from OpenSSL and libsodium, behind a few types.
//!
//! | Need | Primitive | Library |
//! |---|---|---|
//! | Values, records, wrapped keys | XChaCha20-Poly1305 with random nonces | libsodium |
//! | Passwords | Argon2id | libsodium |
//! | Index blocks | AES-256-GCM | OpenSSL |
//! | Labels, tags, derived keys | HMAC-SHA-256, HKDF | OpenSSL |
//! | Members | ECDH on P-256, X.509 | OpenSSL |
//!
//! Failures that only a broken library or exhausted memory can cause panic. Failures that input
//! can cause are [`Forged`].

mod certificate;
mod gcm;
mod hash;
mod hidden;
mod key;
mod key_pair;
mod padding;
mod purpose;
mod sodium;
pub mod tls;

pub use certificate::{Authority, Holder};
pub use gcm::Gcm;
pub use hash::{Prf, same, sha256};
pub use hidden::HiddenKeys;
pub use key::Key;
pub use key_pair::{KeyPair, PublicKey};
pub use padding::size_class;
pub use purpose::Purpose;
pub use sodium::{Nonce, Nonces, PasswordCost, SEAL_OVERHEAD, Wiped, fill_random, random};
pub use zeroize::Zeroizing;

/// Bytes failed authentication: they were changed, or belong to another key or context.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("authentication failed")]
pub struct Forged;

/// The first `N` bytes of a hash or PRF output.
pub fn truncate<const N: usize>(digest: [u8; 32]) -> [u8; N] {
    const { assert!(N <= 32) };
    std::array::from_fn(|i| digest[i])
}
