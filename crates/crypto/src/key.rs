//! Symmetric keys and their derivation.

use std::fmt;

use zeroize::{Zeroize, Zeroizing};

use crate::{Prf, Purpose, fill_random, truncate};

/// A 256-bit secret. It lives on the heap so that moves leave no copy, is wiped when dropped, and
/// never prints.
#[derive(Clone)]
pub struct Key(Box<[u8; 32]>);

impl Key {
    /// A fresh key from the operating system's generator.
    pub fn random() -> Self {
        Self::filled_by(|bytes| fill_random(bytes))
    }

    /// A key with these bytes. The caller wipes its own copy.
    pub fn from_bytes(bytes: &[u8; 32]) -> Self {
        Self::filled_by(|key| key.copy_from_slice(bytes))
    }

    /// Like [`Key::from_bytes`]; `None` unless there are 32 bytes.
    pub fn from_slice(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self::from_bytes)
    }

    /// The secret itself.
    pub fn expose(&self) -> &[u8; 32] {
        &self.0
    }

    /// HKDF-SHA-256 (RFC 5869) with no salt and `info` = the purpose's label ‖ 0 ‖ `context`.
    pub fn derive(&self, purpose: Purpose, context: &[u8]) -> Self {
        self.derive_with(&Self::from_bytes(&[0; 32]), purpose, context)
    }

    /// [`Key::derive`] with `other` as the salt: the result is secret while either key is.
    pub fn derive_with(&self, other: &Self, purpose: Purpose, context: &[u8]) -> Self {
        let extracted = Self::from_output(Prf::new(other).eval(&[self.expose()]));
        let label = purpose.label().as_bytes();
        Self::from_output(Prf::new(&extracted).eval(&[label, &[0], context, &[1]]))
    }

    /// A name for this key that reveals nothing of it, and that only its holder can arrive at.
    pub fn fingerprint<const N: usize>(&self) -> [u8; N] {
        truncate(*self.derive(Purpose::Fingerprint, &[]).expose())
    }

    pub(crate) fn filled_by(fill: impl FnOnce(&mut [u8; 32])) -> Self {
        let mut key = Self(Box::new([0; 32]));
        fill(&mut key.0);
        key
    }

    fn from_output(output: [u8; 32]) -> Self {
        Self::from_bytes(&Zeroizing::new(output))
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

#[cfg(test)]
mod tests {
    use openssl::{md::Md, pkey::Id, pkey_ctx::PkeyCtx};

    use super::*;

    fn openssl_hkdf(key: &Key, salt: Option<&Key>, info: &[u8]) -> [u8; 32] {
        let mut ctx = PkeyCtx::new_id(Id::HKDF).unwrap();
        ctx.derive_init().unwrap();
        ctx.set_hkdf_md(Md::sha256()).unwrap();
        ctx.set_hkdf_key(key.expose()).unwrap();
        if let Some(salt) = salt {
            ctx.set_hkdf_salt(salt.expose()).unwrap();
        }
        ctx.add_hkdf_info(info).unwrap();
        let mut out = [0; 32];
        ctx.derive(Some(&mut out)).unwrap();
        out
    }

    #[test]
    fn derivation_is_hkdf() {
        let (key, salt) = (Key::random(), Key::random());
        let info = b"bsse/1/index\0context";
        let plain = key.derive(Purpose::Index, b"context");
        let salted = key.derive_with(&salt, Purpose::Index, b"context");
        assert_eq!(*plain.expose(), openssl_hkdf(&key, None, info));
        assert_eq!(*salted.expose(), openssl_hkdf(&key, Some(&salt), info));
    }

    #[test]
    fn a_key_does_not_print() {
        assert_eq!(format!("{:?}", Key::random()), "Key(..)");
    }
}
