//! P-256 key pairs, and keys wrapped to their public halves.

use std::fmt;

use openssl::{
    bn::{BigNum, BigNumContext},
    derive::Deriver,
    ec::{EcGroup, EcKey, EcPoint, PointConversionForm},
    error::ErrorStack,
    nid::Nid,
    pkey::{PKey, Private},
};

use crate::{Forged, Key, Purpose};

/// The public half of a [`KeyPair`]: a compressed point, checked when it is used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PublicKey(pub [u8; 33]);

/// A P-256 key pair.
#[derive(Clone)]
pub struct KeyPair {
    secret: Key,
    key: PKey<Private>,
    public: PublicKey,
}

impl PublicKey {
    /// Wraps `key` so that only the private half opens it, and only with the same `context`: an
    /// ephemeral public key, then `key` sealed under HKDF(ECDH secret, both public keys).
    ///
    /// Anyone can wrap, so the reader learns nothing about who did.
    pub fn wrap(&self, key: &Key, context: &[u8]) -> Result<Vec<u8>, Forged> {
        let ephemeral = KeyPair::random();
        let wrapper = wrapping_key(&ephemeral.agree(self)?, &ephemeral.public, self);
        Ok([&ephemeral.public.0[..], &wrapper.seal(context, key.expose())].concat())
    }
}

impl KeyPair {
    /// A fresh pair.
    pub fn random() -> Self {
        loop {
            // All but 2⁻³² of the 256-bit numbers are valid scalars.
            if let Ok(pair) = Self::from_secret(Key::random()) {
                return pair;
            }
        }
    }

    /// The pair whose private scalar is `secret`, big-endian.
    pub fn from_secret(secret: Key) -> Result<Self, Forged> {
        let build = || -> Result<_, ErrorStack> {
            let (group, mut ctx) = (curve()?, BigNumContext::new_secure()?);
            let mut scalar = BigNum::new_secure()?;
            scalar.copy_from_slice(secret.expose())?;
            scalar.set_const_time();
            let mut point = EcPoint::new(&group)?;
            point.mul_generator2(&group, &scalar, &mut ctx)?;
            let key = EcKey::from_private_components(&group, &scalar, &point)?;
            key.check_key()?;
            let public = point.to_bytes(&group, PointConversionForm::COMPRESSED, &mut ctx)?;
            Ok((PKey::from_ec_key(key)?, public))
        };
        let (key, public) = build().map_err(|_| Forged)?;
        let public = PublicKey(public.try_into().map_err(|_| Forged)?);
        Ok(Self { secret, key, public })
    }

    /// The private scalar.
    pub fn secret(&self) -> &Key {
        &self.secret
    }

    /// The public half.
    pub fn public(&self) -> PublicKey {
        self.public
    }

    /// The raw ECDH secret, to derive keys from. Fails if `peer` is no point of the curve.
    pub fn agree(&self, peer: &PublicKey) -> Result<Key, Forged> {
        let mut outcome = Ok(0);
        let shared = Key::filled_by(|shared| outcome = self.agree_into(peer, shared));
        outcome.map(|_| shared).map_err(|_| Forged)
    }

    /// Undoes [`PublicKey::wrap`].
    pub fn unwrap(&self, wrapped: &[u8], context: &[u8]) -> Result<Key, Forged> {
        let (ephemeral, sealed) = wrapped.split_first_chunk().ok_or(Forged)?;
        let ephemeral = PublicKey(*ephemeral);
        let wrapper = wrapping_key(&self.agree(&ephemeral)?, &ephemeral, &self.public);
        Key::from_slice(&wrapper.open(context, sealed)?).ok_or(Forged)
    }

    fn agree_into(&self, peer: &PublicKey, shared: &mut [u8; 32]) -> Result<usize, ErrorStack> {
        let (group, mut ctx) = (curve()?, BigNumContext::new()?);
        let point = EcPoint::from_bytes(&group, &peer.0, &mut ctx)?;
        let peer = PKey::from_ec_key(EcKey::from_public_key(&group, &point)?)?;
        let mut deriver = Deriver::new(&self.key)?;
        deriver.set_peer(&peer)?;
        deriver.derive(shared)
    }
}

impl fmt::Debug for KeyPair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyPair").field(&self.public).finish()
    }
}

fn curve() -> Result<EcGroup, ErrorStack> {
    EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)
}

fn wrapping_key(shared: &Key, ephemeral: &PublicKey, recipient: &PublicKey) -> Key {
    shared.derive(Purpose::KeyWrap, &[ephemeral.0, recipient.0].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapped_key_opens_for_its_recipient_and_context_alone() {
        let (pair, key) = (KeyPair::random(), Key::random());
        let wrapped = pair.public().wrap(&key, b"context").unwrap();
        let restored = KeyPair::from_secret(pair.secret().clone()).unwrap();
        assert_eq!(restored.unwrap(&wrapped, b"context").unwrap().expose(), key.expose());
        assert!(pair.unwrap(&wrapped, b"other").is_err());
        assert!(pair.unwrap(&wrapped[..20], b"context").is_err());
        assert!(KeyPair::random().unwrap(&wrapped, b"context").is_err());
    }

    #[test]
    fn scalars_and_points_outside_the_group_are_refused() {
        assert!(KeyPair::from_secret(Key::from_bytes(&[0; 32])).is_err());
        assert!(KeyPair::from_secret(Key::from_bytes(&[0xff; 32])).is_err());
        let mut off_curve = [0; 33];
        (off_curve[0], off_curve[32]) = (2, 1);
        assert!(KeyPair::random().agree(&PublicKey(off_curve)).is_err());
        assert!(KeyPair::random().agree(&PublicKey([0; 33])).is_err());
    }
}
