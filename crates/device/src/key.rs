//! What a device is provisioned with.

use core::{fmt, str::FromStr};

use zeroize::Zeroizing;

use crate::{CHECKSUM_LEN, Error, Shape, put, read_text, write_checksum, write_text};

const PREFIX: &str = "bsse-device-1-";
const LEN: usize = 16 + 16 + 3 + 32 + 16 + CHECKSUM_LEN;

/// The public name of a device key, which its readings and filters bear. It is random.
pub type KeyId = [u8; 16];

/// Seals readings and builds their filters.
///
/// It is symmetric: its holder can open the readings that it sealed and test their filters, and
/// can do neither for any other key's. It is wiped when dropped, and prints only through
/// [`DeviceKey::expose`].
pub struct DeviceKey {
    pub(crate) keyring: [u8; 16],
    pub(crate) id: KeyId,
    pub(crate) shape: Shape,
    pub(crate) values: Zeroizing<[u8; 32]>,
    pub(crate) words: Zeroizing<[u8; 16]>,
}

impl DeviceKey {
    /// The length of the text form.
    pub const TEXT_LEN: usize = PREFIX.len() + (LEN * 4).div_ceil(3);

    /// Puts a key together. That is the worker's job; a device parses the text form.
    #[doc(hidden)]
    pub fn new(
        keyring: [u8; 16],
        id: KeyId,
        shape: Shape,
        values: &[u8; 32],
        words: &[u8; 16],
    ) -> Self {
        Self { keyring, id, shape, values: Zeroizing::new(*values), words: Zeroizing::new(*words) }
    }

    /// Its public name.
    pub fn id(&self) -> KeyId {
        self.id
    }

    /// The shape of its filters.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// Writes the text form, which is the secret itself.
    pub fn expose(&self, out: &mut impl fmt::Write) -> fmt::Result {
        write_text(out, PREFIX, &*self.encode())
    }

    fn encode(&self) -> Zeroizing<[u8; LEN]> {
        let mut bytes = Zeroizing::new([0; LEN]);
        let shape = self.shape.encode();
        put(&mut *bytes, &[&self.keyring, &self.id, &shape, &*self.values, &*self.words]);
        write_checksum(&mut *bytes);
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (&keyring, rest) = bytes.split_first_chunk()?;
        let (&id, rest) = rest.split_first_chunk()?;
        let (&shape, rest) = rest.split_first_chunk()?;
        let (values, rest) = rest.split_first_chunk()?;
        let key = Self::new(keyring, id, Shape::decode(shape).ok()?, values, rest.first_chunk()?);
        (key.encode()[..] == *bytes).then_some(key)
    }
}

impl FromStr for DeviceKey {
    type Err = Error;

    /// A checksum catches a mistyped key, whose readings nothing would ever open.
    fn from_str(text: &str) -> Result<Self, Error> {
        let mut buffer = Zeroizing::new([0; LEN]);
        read_text(text.trim_ascii(), PREFIX, &mut *buffer).and_then(Self::decode).ok_or(Error::Key)
    }
}
