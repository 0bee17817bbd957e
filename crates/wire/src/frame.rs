//! Messages on a stream: length (4 bytes, big-endian) ‖ protocol version (1) ‖ postcard encoding.

mod buffered;

use std::io::{self, Read, Write};

use bsse_crypto::Wiped;
use postcard::ser_flavors::Size;
use serde::{Serialize, de::DeserializeOwned};

pub use self::buffered::Buffered;

/// Both ends must speak the same version. Messages are never stored.
pub const VERSION: u8 = 1;

/// The longest message.
pub const MAX_LEN: usize = 512 << 20;

/// Memory set aside on a peer's word alone. Beyond it, the buffer grows as bytes arrive.
const TRUSTED_LEN: usize = 1 << 20;

/// Why a message could not be passed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The stream failed or ended.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The message is longer than [`MAX_LEN`].
    #[error("a message to or from the worker exceeds the limit of {} MB", MAX_LEN >> 20)]
    TooLong,
    /// The peer speaks another version.
    #[error("the peer speaks protocol version {0}, not {VERSION}")]
    Version(u8),
    /// The bytes are no message.
    #[error("malformed message")]
    Malformed,
}

/// Sends one message in one write.
pub fn write(stream: &mut impl Write, message: &impl Serialize) -> Result<(), Error> {
    let len = postcard::serialize_with_flavor(message, Size::default());
    let len = len.map_err(|_| Error::Malformed)?;
    if len > MAX_LEN {
        return Err(Error::TooLong);
    }
    // Sized first, so that growing leaves no copy of a password behind.
    let Wiped(frame) = &mut Wiped(vec![0; 5 + len]);
    frame[..4].copy_from_slice(&(len as u32).to_be_bytes());
    frame[4] = VERSION;
    postcard::to_slice(message, &mut frame[5..]).map_err(|_| Error::Malformed)?;
    Ok(stream.write_all(frame)?)
}

/// Receives one message.
pub fn read<T: DeserializeOwned>(stream: &mut impl Read) -> Result<T, Error> {
    let mut head = [0; 5];
    stream.read_exact(&mut head)?;
    let [len @ .., version] = head;
    let len = u32::from_be_bytes(len) as usize;
    if version != VERSION {
        return Err(Error::Version(version));
    }
    if len > MAX_LEN {
        return Err(Error::TooLong);
    }
    let mut body = Wiped::default();
    while body.0.len() < len {
        let filled = body.0.len();
        // Growing in place could leave a copy behind.
        let mut larger = Wiped(vec![0; len.min(TRUSTED_LEN.max(2 * filled))]);
        larger.0[..filled].copy_from_slice(&body.0);
        stream.read_exact(&mut larger.0[filled..])?;
        body = larger;
    }
    match postcard::take_from_bytes(&body.0) {
        Ok((message, [])) => Ok(message),
        _ => Err(Error::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{Answer, Bytes, Request};

    #[test]
    fn a_long_message_arrives_whole_and_a_cut_one_not_at_all() {
        let message = Bytes::from((0..3 * TRUSTED_LEN).map(|i| i as u8).collect::<Vec<_>>());
        let mut stream = Vec::new();
        write(&mut stream, &message).unwrap();
        assert_eq!(read::<Bytes>(&mut &stream[..]).unwrap(), message);
        assert!(matches!(read::<Bytes>(&mut &stream[..stream.len() - 1]), Err(Error::Io(_))));
    }

    #[test]
    fn a_bad_head_is_named() {
        assert!(matches!(read::<u8>(&mut &[0, 0, 0, 1, 9, 0][..]), Err(Error::Version(9))));
        assert!(matches!(read::<u8>(&mut &[255, 0, 0, 0, VERSION][..]), Err(Error::TooLong)));
        assert!(matches!(read::<u8>(&mut &[0, 0, 0, 2, VERSION, 0, 0][..]), Err(Error::Malformed)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_bytes_are_a_message_or_malformed(body in prop::collection::vec(0..6u8, 0..80)) {
            let frame = [&(body.len() as u32).to_be_bytes()[..], &[VERSION], &body].concat();
            prop_assert!(matches!(read::<Request>(&mut &frame[..]), Ok(_) | Err(Error::Malformed)));
            prop_assert!(matches!(read::<Answer>(&mut &frame[..]), Ok(_) | Err(Error::Malformed)));
        }
    }
}
