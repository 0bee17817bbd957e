//! Encodes what is about to be sealed.

use bsse_crypto::Zeroizing;
use postcard::ser_flavors::Size;
use serde::Serialize;

/// `value`, and zeros up to what `padded` makes of its length. It is sized first, so that growing
/// leaves no copy of a secret behind.
pub fn encode_padded(
    value: &impl Serialize,
    padded: impl FnOnce(usize) -> usize,
) -> Zeroizing<Vec<u8>> {
    let len = postcard::serialize_with_flavor(value, Size::default()).expect("plain data encodes");
    let mut bytes = Zeroizing::new(vec![0; padded(len)]);
    postcard::to_slice(value, &mut bytes).expect("padding only adds room");
    bytes
}
