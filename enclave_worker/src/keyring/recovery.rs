//! The recovery key: the private half of a pair, as text for a person to keep.

use bsse_crypto::{KeyPair, PublicKey, Zeroizing};
use bsse_wire::Secret;

use super::member::pair_of;

const PREFIX: &str = "bsse-recovery-1-";

pub fn generate() -> (PublicKey, Secret) {
    let pair = KeyPair::random();
    let digits = Zeroizing::new(hex::encode(pair.secret().expose()));
    (pair.public(), Secret::new([PREFIX, &digits].concat()))
}

pub fn parse(text: &Secret) -> Option<KeyPair> {
    let mut secret = Zeroizing::new([0; 32]);
    hex::decode_to_slice(text.0.trim_ascii().strip_prefix(PREFIX.as_bytes())?, &mut *secret)
        .ok()?;
    pair_of(&*secret)
}
