//! SHA-256 and HMAC.

use openssl::sha::Sha256;
use zeroize::Zeroizing;

use crate::Key;

/// HMAC-SHA-256 (RFC 2104) under one key.
///
/// Both padded keys are hashed once, here. OpenSSL 3's own HMAC looks its algorithm up on every
/// use, which costs more than hashing a label does. Those two hash states stand for the key, so
/// they are wiped when dropped.
#[derive(Clone)]
pub struct Prf {
    inner: Sha256,
    outer: Sha256,
}

impl Prf {
    /// Prepares the function for `key`.
    pub fn new(key: &Key) -> Self {
        let keyed = |pad: u8| {
            let mut block = Zeroizing::new([pad; 64]);
            for (byte, secret) in block.iter_mut().zip(key.expose()) {
                *byte ^= secret;
            }
            let mut hash = Sha256::new();
            hash.update(&*block);
            hash
        };
        Self { inner: keyed(0x36), outer: keyed(0x5c) }
    }

    /// The function's value at the concatenation of `parts`.
    pub fn eval(&self, parts: &[&[u8]]) -> [u8; 32] {
        finish(self.outer.clone(), &[&finish(self.inner.clone(), parts)])
    }
}

impl Drop for Prf {
    /// OpenSSL has no call that wipes a state, so each is started anew, where the compiler must
    /// take it that someone looks.
    fn drop(&mut self) {
        (self.inner, self.outer) = (Sha256::new(), Sha256::new());
        std::hint::black_box(self);
    }
}

/// SHA-256 of the concatenation of `parts`.
pub fn sha256(parts: &[&[u8]]) -> [u8; 32] {
    finish(Sha256::new(), parts)
}

/// Equality in a time that depends on the lengths alone.
pub fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && openssl::memcmp::eq(a, b)
}

fn finish(mut hash: Sha256, parts: &[&[u8]]) -> [u8; 32] {
    parts.iter().for_each(|part| hash.update(part));
    hash.finish()
}

#[cfg(test)]
mod tests {
    use openssl::{hash::MessageDigest, pkey::PKey, sign::Signer};

    use super::*;

    #[test]
    fn the_prf_is_hmac() {
        let key = Key::random();
        let theirs = PKey::hmac(key.expose()).unwrap();
        for len in [0, 1, 55, 56, 64, 1000] {
            let message = vec![len as u8; len];
            let mut signer = Signer::new(MessageDigest::sha256(), &theirs).unwrap();
            let (head, tail) = message.split_at(len / 2);
            let ours = Prf::new(&key).eval(&[head, tail]);
            assert_eq!(signer.sign_oneshot_to_vec(&message).unwrap(), ours);
        }
    }
}
