//! Device keys, and searches of what devices wrote. `bsse_device` has the formats.
#![allow(missing_docs, reason = "a message is documented as a whole")]

use bsse_device::{Error, KeyId};
use serde::{Deserialize, Serialize};

use crate::{Bytes, Code, Failure, Secret};

/// What a keyring's record says of a device key. The key itself derives from the id.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeviceEntry {
    pub id: KeyId,
    pub name: String,
    /// As [`bsse_device::Shape::encode`] gives it.
    pub shape: [u8; 3],
    pub withdrawn: bool,
    /// Whether sealed sessions compare its readings with their probes.
    pub comparable: bool,
}

/// The arguments of `bsse_create_device_key`.
#[derive(Serialize, Deserialize)]
pub struct NewDeviceKey {
    pub name: String,
    pub bits: i32,
    pub hashes: i32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeviceChange {
    /// Sealed sessions may compare its readings with probes, which its holder can then guess at.
    AllowComparisons,
    /// The server is to take no more under the key. What it has stays readable, but not comparable.
    Withdraw,
    /// The worker opens nothing under the key again.
    Drop,
}

#[derive(Serialize, Deserialize)]
pub enum DeviceOperation {
    /// In a direct session. Answered by [`DeviceReply::Created`].
    Create(NewDeviceKey),
    /// Answered by [`Reply::Record`](crate::Reply::Record).
    Change { name: String, change: DeviceChange },
    /// Answered by [`DeviceReply::Keys`].
    List,
    /// `name` may end in `*`, and `word` is encrypted. Answered by [`DeviceReply::Trapdoors`].
    Trapdoors { name: String, word: Bytes },
    /// Both are encrypted. Answered by [`Reply::Holds`](crate::Reply::Holds).
    HasWord { text: Bytes, word: Bytes },
}

#[derive(Serialize, Deserialize)]
pub enum DeviceReply {
    /// The keyring's next record, and the text to provision a device with.
    Created {
        record: Bytes,
        key: Secret,
    },
    Keys(Vec<DeviceEntry>),
    Trapdoors(Vec<KeyTrapdoor>),
}

/// A word's trapdoor under one device key.
#[derive(Serialize, Deserialize)]
pub struct KeyTrapdoor {
    pub key: KeyId,
    pub shape: [u8; 3],
    pub trapdoor: [u8; 16],
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::Shape => Code::INVALID_PARAMETER_VALUE,
            Error::FilterLength { .. } => Code::LENGTH_MISMATCH,
            Error::TooManyWords { .. } | Error::Buffer { .. } => Code::PROGRAM_LIMIT_EXCEEDED,
            _ => Code::INVALID_TEXT_REPRESENTATION,
        };
        Self::new(code, error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use bsse_crypto::Key;
    use bsse_device::{DeviceKey, Reading, Shape};
    use bsse_value::{Kind, Settings};

    use crate::value::{self, Content, Header, Scope, Value};

    /// Devices have their own code for the format of values.
    #[test]
    fn a_reading_is_an_ordinary_value() {
        let device = DeviceKey::new([1; 16], [2; 16], Shape::DEFAULT, &[3; 32], &[4; 16]);
        let long = "x".repeat(2100);
        let lengths = (0..long.len()).step_by(31).chain([511, 512, 1023, 1024]);
        let texts = lengths.map(|len| (Reading::Text(&long[..len]), Kind::Text, &long[..len]));
        let others = [
            (Reading::Bytea(&[0x80, 0]), Kind::Bytea, "\\x8000"),
            (Reading::Int4(-40), Kind::Int4, "-40"),
            (Reading::Int8(1 << 40), Kind::Int8, "1099511627776"),
            (Reading::Float8(21.5), Kind::Float8, "21.5"),
            (Reading::Bool(true), Kind::Bool, "t"),
            (Reading::Timestamptz(1_000_000), Kind::Timestamptz, "2000-01-01 00:00:01+00"),
            (Reading::Jsonb("{\"a\":1}"), Kind::Jsonb, "{\"a\": 1}"),
        ];
        for (reading, kind, printed) in texts.chain(others) {
            let mut buffer = [0; 4096];
            let sealed = device.seal(reading, bsse_crypto::fill_random, &mut buffer).unwrap();
            let bytes = value::from_text(sealed.to_string().as_bytes()).unwrap();
            let value = Value::parse(&bytes).unwrap();
            let (content, scope) = (Content::Value(kind), Scope::Device { id: [2; 16] });
            assert_eq!(value.header, Header { content, keyring: [1; 16], epoch: [0; 8], scope });
            let plain = value.open(&Key::from_bytes(&[3; 32])).unwrap();
            assert_eq!(kind.print(&plain, &Settings::default()).unwrap(), printed);
        }
    }
}
