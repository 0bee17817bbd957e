//! AES-256-GCM, for keys whose nonces can be counted.

use openssl::{cipher::Cipher, cipher_ctx::CipherCtx, error::ErrorStack};

use crate::{Forged, Key};

/// AES-256-GCM under one key, expanded once. The caller never seals twice under one nonce.
pub struct Gcm(CipherCtx);

impl Gcm {
    /// What sealing adds to a message's length.
    pub const OVERHEAD: usize = 16;

    /// Expands `key`.
    pub fn new(key: &Key) -> Self {
        let mut ctx = CipherCtx::new().expect("OpenSSL allocates a cipher");
        ctx.encrypt_init(Some(Cipher::aes_256_gcm()), Some(key.expose()), None)
            .expect("OpenSSL provides AES-256-GCM");
        Self(ctx)
    }

    /// Returns ciphertext ‖ tag.
    pub fn seal(&mut self, nonce: &[u8; 12], aad: &[u8], plain: &[u8]) -> Vec<u8> {
        let mut sealed = vec![0; plain.len() + Self::OVERHEAD];
        let (body, tag) = sealed.split_at_mut(plain.len());
        let mut run = || -> Result<(), ErrorStack> {
            self.0.encrypt_init(None, None, Some(nonce))?;
            self.0.cipher_update(aad, None)?;
            self.0.cipher_update(plain, Some(body))?;
            self.0.cipher_final(&mut [])?;
            self.0.tag(tag)
        };
        run().expect("AES-GCM seals any message");
        sealed
    }

    /// Undoes [`Gcm::seal`].
    pub fn open(&mut self, nonce: &[u8; 12], aad: &[u8], sealed: &[u8]) -> Result<Vec<u8>, Forged> {
        let (body, tag) = sealed.split_last_chunk::<{ Self::OVERHEAD }>().ok_or(Forged)?;
        let mut plain = vec![0; body.len()];
        let mut run = || -> Result<usize, ErrorStack> {
            self.0.decrypt_init(None, None, Some(nonce))?;
            self.0.cipher_update(aad, None)?;
            self.0.cipher_update(body, Some(&mut plain))?;
            self.0.set_tag(tag)?;
            self.0.cipher_final(&mut [])
        };
        run().map_err(|_| Forged)?;
        Ok(plain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_gcm_specification_test_case_14() {
        let sealed = Gcm::new(&Key::from_bytes(&[0; 32])).seal(&[0; 12], &[], &[0; 16]);
        let expected = "cea7403d4d606b6e074ec5d3baf39d18d0d1c8a799996bf0265b98b5d48ab919";
        assert_eq!(hex::encode(sealed), expected);
    }

    #[test]
    fn opens_only_what_was_sealed_and_survives_a_failure() {
        let mut gcm = Gcm::new(&Key::random());
        let sealed = gcm.seal(&[1; 12], b"label", b"block");
        for at in 0..sealed.len() {
            let mut changed = sealed.clone();
            changed[at] ^= 1;
            assert_eq!(gcm.open(&[1; 12], b"label", &changed), Err(Forged));
            assert_eq!(gcm.open(&[1; 12], b"label", &sealed[..at]), Err(Forged));
        }
        assert_eq!(gcm.open(&[2; 12], b"label", &sealed), Err(Forged));
        assert_eq!(gcm.open(&[1; 12], b"other", &sealed), Err(Forged));
        assert_eq!(gcm.open(&[1; 12], b"label", &sealed).unwrap(), b"block");
        assert_eq!(gcm.seal(&[1; 12], b"label", b"block"), sealed);
    }
}
