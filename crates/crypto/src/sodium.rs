//! All use of libsodium: randomness, XChaCha20-Poly1305, Argon2id and locked memory.
//!
//! The `sodiumoxide` bindings are no longer maintained (RUSTSEC-2021-0137). The library behind them
//! is the system's, which is; this module is the only one to change if they must be replaced.

use std::sync::Once;

use sodiumoxide::crypto::{aead::xchacha20poly1305_ietf as aead, pwhash::argon2id13};
use zeroize::Zeroizing;

use crate::{Forged, Key};

/// What [`Key::seal`] adds to a message's length: the nonce and the tag.
pub const SEAL_OVERHEAD: usize = aead::NONCEBYTES + aead::TAGBYTES;

/// A random nonce, good for one message.
pub struct Nonce(aead::Nonce);

/// Nonces for a run of messages. Asking the system for one costs more than sealing a short message,
/// so they are drawn several at a time. It must not live through a `fork`.
#[derive(Default)]
pub struct Nonces {
    /// libsodium asks for at most 256 bytes at once.
    drawn: [[u8; aead::NONCEBYTES]; 10],
    left: usize,
}

/// Bytes that are wiped when dropped, many times faster than [`Zeroizing`] wipes long ones.
#[derive(Default)]
pub struct Wiped(pub Vec<u8>);

/// The work that Argon2id spends on a password.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PasswordCost {
    /// Passes over the memory.
    pub passes: u32,
    /// Memory, in bytes.
    pub memory: usize,
}

impl PasswordCost {
    /// The passes and memory of RFC 9106's second recommendation, in libsodium's single lane.
    pub const DEFAULT: Self = Self { passes: 3, memory: 64 << 20 };
}

/// `N` bytes from the operating system's generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    fill_random(&mut bytes);
    bytes
}

/// Fills `bytes` from the operating system's generator, which is safe across `fork`.
pub fn fill_random(bytes: &mut [u8]) {
    init();
    sodiumoxide::randombytes::randombytes_into(bytes);
}

impl Nonce {
    /// From the operating system's generator.
    pub fn random() -> Self {
        Self(aead::Nonce(random()))
    }
}

impl Nonces {
    /// One that no one else gets.
    pub fn draw(&mut self) -> Nonce {
        if self.left == 0 {
            fill_random(self.drawn.as_flattened_mut());
            self.left = self.drawn.len();
        }
        self.left -= 1;
        Nonce(aead::Nonce(self.drawn[self.left]))
    }
}

impl Drop for Wiped {
    fn drop(&mut self) {
        self.0.resize(self.0.capacity(), 0);
        sodiumoxide::utils::memzero(&mut self.0);
    }
}

impl Key {
    /// Stretches a password with Argon2id. `None` if the memory cannot be had.
    pub fn from_password(password: &[u8], salt: &[u8; 16], cost: PasswordCost) -> Option<Self> {
        init();
        let passes = argon2id13::OpsLimit(cost.passes as usize);
        let memory = argon2id13::MemLimit(cost.memory);
        let salt = argon2id13::Salt(*salt);
        let mut derived = false;
        let key = Self::filled_by(|key| {
            derived = argon2id13::derive_key(key, password, &salt, passes, memory).is_ok();
        });
        derived.then_some(key)
    }

    /// XChaCha20-Poly1305 under a random nonce: returns nonce ‖ ciphertext ‖ tag. The nonce is wide
    /// enough for any number of processes to share the key without talking to each other.
    pub fn seal(&self, aad: &[u8], plain: &[u8]) -> Vec<u8> {
        self.seal_with(Nonce::random(), aad, plain)
    }

    /// Like [`Key::seal`], with a nonce that was drawn before.
    pub fn seal_with(&self, Nonce(nonce): Nonce, aad: &[u8], plain: &[u8]) -> Vec<u8> {
        let mut sealed = Vec::with_capacity(plain.len() + SEAL_OVERHEAD);
        sealed.extend_from_slice(&nonce.0);
        sealed.extend_from_slice(plain);
        let body = &mut sealed[aead::NONCEBYTES..];
        let tag = aead::seal_detached(body, Some(aad), &nonce, &aead::Key(*self.expose()));
        sealed.extend_from_slice(&tag.0);
        sealed
    }

    /// Undoes [`Key::seal`].
    pub fn open(&self, aad: &[u8], sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>, Forged> {
        open(self.expose(), aad, sealed)
    }
}

pub(crate) fn open(
    key: &[u8; 32],
    aad: &[u8],
    sealed: &[u8],
) -> Result<Zeroizing<Vec<u8>>, Forged> {
    init();
    let (nonce, rest) = sealed.split_first_chunk().ok_or(Forged)?;
    aead::open(rest, Some(aad), &aead::Nonce(*nonce), &aead::Key(*key))
        .map(Zeroizing::new)
        .map_err(|()| Forged)
}

/// Keeps whole pages out of swap and core dumps. Returns whether the system allowed it.
pub(crate) fn lock(pages: &mut [u8]) -> bool {
    sodiumoxide::utils::mlock(pages).is_ok()
}

pub(crate) fn wipe_and_unlock(pages: &mut [u8]) {
    // The pages are wiped even if they were never locked.
    let _ = sodiumoxide::utils::munlock(pages);
}

fn init() {
    static READY: Once = Once::new();
    READY.call_once(|| sodiumoxide::init().expect("libsodium starts"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sealing_is_randomised_and_authenticated() {
        let key = Key::random();
        let sealed = key.seal(b"header", b"value");
        assert_eq!(sealed.len(), 5 + SEAL_OVERHEAD);
        assert_ne!(sealed, key.seal(b"header", b"value"));
        assert_eq!(*key.open(b"header", &sealed).unwrap(), b"value");
        assert_eq!(key.open(b"other", &sealed), Err(Forged));
        assert_eq!(Key::random().open(b"header", &sealed), Err(Forged));
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert_eq!(key.open(b"header", &changed), Err(Forged));
            assert_eq!(key.open(b"header", &sealed[..at]), Err(Forged));
        }
    }

    #[test]
    fn nonces_that_are_drawn_together_differ() {
        let mut nonces = Nonces::default();
        let drawn: std::collections::HashSet<_> = (0..100).map(|_| nonces.draw().0.0).collect();
        assert_eq!(drawn.len(), 100);
        assert!(!drawn.contains(&[0; aead::NONCEBYTES]));
    }

    #[test]
    fn passwords_are_stretched_as_the_argon2_reference_does() {
        // printf password | argon2 0123456789abcdef -id -t 3 -m 16 -p 1 -r
        let key = Key::from_password(b"password", b"0123456789abcdef", PasswordCost::DEFAULT);
        let expected = "daf16780dcb73e862146297fa17b81b86b480f33c0b67daef0f2c7c809c5797b";
        assert_eq!(hex::encode(key.unwrap().expose()), expected);
    }
}
