//! An encrypted value, as PostgreSQL stores it.
//!
//! | Bytes | Field |
//! |---|---|
//! | 1 | `0xB5`, with which no UTF-8 text starts |
//! | 1 | format version |
//! | 1 | [`Content`] |
//! | 1 | [`Scope`], with its [`Intent`] |
//! | 16 | keyring |
//! | 8 | epoch; zeros under a device's key |
//! | 16 | the session's salt, or the id of the column or device key |
//! | 1 + n | n, and n bytes: a [`ColumnLabel`] if the scope has one, then a blind tag if it has one |
//! | 4 | checksum: the start of SHA-256 of all the above |
//! | 24 + m + 16 | XChaCha20-Poly1305 of the padded plaintext, with all the above as associated data |
//!
//! The checksum needs no key. It tells ciphertext from a user's text, and a damaged header from
//! another keyring's. As text, a value is `bsse:` and these bytes in Base64.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use bsse_crypto::{
    Forged, Key, Nonce, SEAL_OVERHEAD, Wiped, Zeroizing, sha256, size_class, truncate,
};
use bsse_value::Kind;
use serde::{Deserialize, Serialize};

use crate::{Code, EpochId, Failure, Id};

/// The longest plaintext.
pub const MAX_LEN: usize = 128 << 20;

/// No header is longer, so this much of a value is enough for [`Header::parse`].
pub const MAX_HEADER_LEN: usize = 45 + size_of::<ColumnLabel>() + MAX_TAG_LEN + 4;

/// The longest blind tag.
pub const MAX_TAG_LEN: usize = 32;

/// What the text form of a value starts with.
pub const TEXT_PREFIX: &str = "bsse:";

const MAGIC: u8 = 0xb5;
const VERSION: u8 = 1;
const PADDING_STEP: usize = 32;
const PADDING_MARK: u8 = 0x80;

/// What the plaintext is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// A value of this plain type, in PostgreSQL's binary format.
    Value(Kind),
    /// A search query: a [`QueryForm`] byte, then text.
    Query,
}

/// How the text of a query is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QueryForm {
    /// In the query language.
    Syntax = 0,
    /// As words that must all be there.
    Plain = 1,
}

/// Which of a keyring's derived keys seals a value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope<'a> {
    /// A session's key, which the session's client holds too.
    Session {
        /// Random for each session.
        salt: Id,
    },
    /// A column's key, which no client seals with.
    Column {
        /// Random for each column.
        id: Id,
        /// The value's blind tag; empty if the column has no blind index.
        tag: &'a [u8],
        /// In a sealed keyring, the column that the client sealed the value for.
        label: Option<ColumnLabel>,
    },
    /// A sealed session's key, which its client and the worker hold, and the server does not.
    Sealed {
        /// Random for each session.
        salt: Id,
        /// What the value may be used for.
        intent: Intent,
    },
    /// A device's key, which outlives epochs.
    Device {
        /// Random for each device key.
        id: Id,
    },
}

/// What a value of a sealed session was made for. The worker uses it for nothing else.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Intent {
    /// To be stored. It can get the blind tag and the policy of this column, and of no other.
    Store(Option<ColumnLabel>),
    /// A probe for `=` and `<>`.
    Equality,
    /// A probe for `<`, `<=`, `>`, `>=`, `=` and `<>`.
    Order,
    /// A pattern for `LIKE`.
    Like,
    /// A pattern for `ILIKE`.
    ILike,
    /// A search query.
    #[doc(hidden)]
    Query,
    /// A word to look for in devices' filters and readings.
    Word,
    /// Made by the worker for the client to read. It is never compared.
    #[doc(hidden)]
    Computed,
}

/// Stands for a column's name. A client knows that without taking the server's word, as it could
/// not know an id, and can seal it into values before the column has any keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnLabel(#[doc(hidden)] pub Id);

/// All that can be known of a value without keys, but for its padded size.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header<'a> {
    /// What the plaintext is.
    pub content: Content,
    /// Whose it is.
    pub keyring: Id,
    /// The epoch that its key derives from.
    pub epoch: EpochId,
    /// How its key derives from the epoch.
    pub scope: Scope<'a>,
}

/// Tells apart the keys that a direct backend may borrow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct KeyName {
    epoch: EpochId,
    is_column: bool,
    id: Id,
}

/// A well-formed value, not yet authenticated.
#[derive(Debug, Clone, Copy)]
pub struct Value<'a> {
    /// Its header.
    pub header: Header<'a>,
    head: &'a [u8],
    body: &'a [u8],
}

impl<'a> Header<'a> {
    /// Reads the header that `bytes` start with, and returns what follows it.
    pub fn parse(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), Failure> {
        if let [MAGIC, version, ..] = *bytes
            && version != VERSION
        {
            let message = format!("an encrypted value is damaged, or has unknown format {version}");
            return Err(Failure::corrupt(message).hint("If a newer bsse wrote it, upgrade."));
        }
        let is_sound = |(_, body): &(Self, &[u8])| {
            let head = bytes[..bytes.len() - body.len()].split_last_chunk();
            head.is_some_and(|(fields, &sum)| sum == checksum(fields))
        };
        Self::split(bytes).filter(is_sound).ok_or_else(damaged)
    }

    /// `None` if the key is never lent: its holder could pass for a sealed client.
    pub fn key_name(&self) -> Option<KeyName> {
        match self.scope {
            Scope::Session { salt: id } => {
                Some(KeyName { epoch: self.epoch, is_column: false, id })
            }
            Scope::Column { id, .. } => Some(KeyName { epoch: self.epoch, is_column: true, id }),
            _ => None,
        }
    }

    /// Whether both headers name one key.
    pub fn shares_key(&self, other: &Header) -> bool {
        let is_same_scope = match (self.scope, other.scope) {
            (Scope::Session { salt: a }, Scope::Session { salt: b })
            | (Scope::Sealed { salt: a, .. }, Scope::Sealed { salt: b, .. })
            | (Scope::Column { id: a, .. }, Scope::Column { id: b, .. })
            | (Scope::Device { id: a }, Scope::Device { id: b }) => a == b,
            _ => false,
        };
        is_same_scope && (self.keyring, self.epoch) == (other.keyring, other.epoch)
    }

    /// Seals `plain` under `key`, which must be the one that this header names.
    pub fn seal(&self, key: &Key, plain: &[u8]) -> Result<Vec<u8>, Failure> {
        self.seal_padded(key, plain, 0)
    }

    /// Like [`Header::seal`], with the size that a plaintext of at least `len` bytes would give.
    pub fn seal_padded(&self, key: &Key, plain: &[u8], len: usize) -> Result<Vec<u8>, Failure> {
        self.seal_with(key, Nonce::random(), plain, len)
    }

    /// Like [`Header::seal_padded`], with a nonce that was drawn before.
    pub fn seal_with(
        &self,
        key: &Key,
        nonce: Nonce,
        plain: &[u8],
        len: usize,
    ) -> Result<Vec<u8>, Failure> {
        if plain.len() > MAX_LEN {
            let message = format!("the value exceeds the limit of {} MB", MAX_LEN >> 20);
            return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message));
        }
        let mut padded = Wiped(vec![0; padded_len(plain.len().max(len))]);
        let padded = &mut padded.0;
        padded[..plain.len()].copy_from_slice(plain);
        padded[plain.len()] = PADDING_MARK;
        let mut value = Vec::with_capacity(MAX_HEADER_LEN + SEAL_OVERHEAD + padded.len());
        self.encode(&mut value);
        value.extend(key.seal_with(nonce, &value, padded));
        Ok(value)
    }

    /// `head` is empty.
    fn encode(&self, head: &mut Vec<u8>) {
        let (scope, id, label, tag) = match self.scope {
            Scope::Session { salt } => (0, salt, None, &[][..]),
            Scope::Column { id, tag, label: None } => (1, id, None, tag),
            Scope::Column { id, tag, label } => (9, id, label, tag),
            Scope::Device { id } => (16, id, None, &[][..]),
            Scope::Sealed { salt, intent } => {
                let (scope, label) = match intent {
                    Intent::Store(label) => (2, label),
                    Intent::Equality => (3, None),
                    Intent::Order => (4, None),
                    Intent::Like => (5, None),
                    Intent::ILike => (6, None),
                    Intent::Query => (7, None),
                    Intent::Computed => (8, None),
                    Intent::Word => (17, None),
                };
                (scope, salt, label, &[][..])
            }
        };
        assert!(tag.len() <= MAX_TAG_LEN);
        let fixed = [MAGIC, VERSION, self.content.code(), scope];
        let label = label.as_ref().map_or(&[][..], |label| &label.0);
        let len = [(label.len() + tag.len()) as u8];
        for field in [&fixed[..], &self.keyring, &self.epoch, &id, &len, label, tag] {
            head.extend_from_slice(field);
        }
        head.extend(checksum(head));
    }

    fn split(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (&[MAGIC, VERSION, content, scope], rest) = bytes.split_first_chunk()? else {
            return None;
        };
        let (&keyring, rest) = rest.split_first_chunk()?;
        let (&epoch, rest) = rest.split_first_chunk()?;
        let (&id, rest) = rest.split_first_chunk()?;
        let (&tag_len, rest) = rest.split_first()?;
        let (tag, rest) = rest.split_at_checked(tag_len.into())?;
        let (_checksum, body) = rest.split_first_chunk::<4>()?;
        let sealed = |intent| Scope::Sealed { salt: id, intent };
        let scope = match (scope, tag.len()) {
            (0, 0) => Scope::Session { salt: id },
            (1, 0..=MAX_TAG_LEN) => Scope::Column { id, tag, label: None },
            (2, 0) => sealed(Intent::Store(None)),
            (2, _) => sealed(Intent::Store(Some(ColumnLabel(tag.try_into().ok()?)))),
            (3, 0) => sealed(Intent::Equality),
            (4, 0) => sealed(Intent::Order),
            (5, 0) => sealed(Intent::Like),
            (6, 0) => sealed(Intent::ILike),
            (7, 0) => sealed(Intent::Query),
            (8, 0) => sealed(Intent::Computed),
            (9, _) => {
                let (&label, tag) =
                    tag.split_first_chunk().filter(|(_, t)| t.len() <= MAX_TAG_LEN)?;
                Scope::Column { id, tag, label: Some(ColumnLabel(label)) }
            }
            // A sum with a `numeric` of a thief's choice would tell of the others in it.
            (16, 0) if content != Kind::Numeric.code() => Scope::Device { id },
            (17, 0) => sealed(Intent::Word),
            _ => return None,
        };
        Some((Self { content: Content::from_code(content)?, keyring, epoch, scope }, body))
    }
}

impl<'a> Value<'a> {
    /// Checks all that can be checked without a key.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Failure> {
        Self::assemble(bytes, Header::parse(bytes)?).ok_or_else(damaged)
    }

    /// Like [`Value::parse`], and quicker if the value has the same header as this one.
    pub fn parse_next(&self, bytes: &'a [u8]) -> Result<Self, Failure> {
        match bytes.strip_prefix(self.head) {
            Some(body) => Self::assemble(bytes, (self.header, body)).ok_or_else(damaged),
            None => Self::parse(bytes),
        }
    }

    /// Like [`Value::parse`], but for the checksum. Believe nothing in the header until the value has
    /// opened, which authenticates it too.
    pub fn skim(bytes: &'a [u8]) -> Option<Self> {
        Self::assemble(bytes, Header::split(bytes)?)
    }

    fn assemble(bytes: &'a [u8], (header, body): (Header<'a>, &'a [u8])) -> Option<Self> {
        let len = body.len().checked_sub(SEAL_OVERHEAD)?;
        let head = &bytes[..bytes.len() - body.len()];
        (len == padded_len(len.checked_sub(1)?)).then_some(Self { header, head, body })
    }

    /// Like [`Value::parse`], for a value that must hold `content`.
    pub fn parse_as(bytes: &'a [u8], content: Content) -> Result<Self, Failure> {
        let value = Self::parse(bytes)?;
        if value.header.content != content {
            let message = "the encrypted value is of another type";
            return Err(Failure::new(Code::DATATYPE_MISMATCH, message));
        }
        Ok(value)
    }

    /// The length that anyone can tell: the plaintext is shorter.
    pub fn padded_len(&self) -> usize {
        self.body.len() - SEAL_OVERHEAD
    }

    /// Authenticates and decrypts.
    pub fn open(&self, key: &Key) -> Result<Zeroizing<Vec<u8>>, Failure> {
        self.open_with(|head, body| key.open(head, body))
    }

    /// Like [`Value::open`], with what stands for [`Key::open`].
    pub fn open_with(
        &self,
        open: impl FnOnce(&[u8], &[u8]) -> Result<Zeroizing<Vec<u8>>, Forged>,
    ) -> Result<Zeroizing<Vec<u8>>, Failure> {
        let mut plain = open(self.head, self.body).map_err(|_| damaged())?;
        match plain.iter().rposition(|&byte| byte != 0) {
            Some(len) if plain[len] == PADDING_MARK => plain.truncate(len),
            _ => return Err(damaged()),
        }
        Ok(plain)
    }
}

impl Content {
    const QUERY: u8 = 0xff;

    fn code(self) -> u8 {
        match self {
            Self::Value(kind) => kind.code(),
            Self::Query => Self::QUERY,
        }
    }

    fn from_code(code: u8) -> Option<Self> {
        match code {
            Self::QUERY => Some(Self::Query),
            _ => Kind::from_code(code).filter(|k| Kind::ENCRYPTED.contains(k)).map(Self::Value),
        }
    }
}

impl ColumnLabel {
    /// The label of the column with these names, as the catalog spells them.
    pub fn of(schema: &str, table: &str, column: &str) -> Self {
        // PostgreSQL's names hold no NUL.
        let names = ["bsse/1/column-label", schema, table, column].join("\0");
        Self(truncate(sha256(&[names.as_bytes()])))
    }
}

impl QueryForm {
    /// The plaintext of a query.
    pub fn encode(self, text: &[u8]) -> Zeroizing<Vec<u8>> {
        Zeroizing::new([&[self as u8], text].concat())
    }

    /// Undoes [`QueryForm::encode`], and passes over any checkpoints that were attached.
    pub fn decode(plain: &[u8]) -> Result<(Self, &str), Failure> {
        let (form, text) = match crate::audit::Kept::detach(plain)?.1 {
            [0, text @ ..] => (Self::Syntax, text),
            [1, text @ ..] => (Self::Plain, text),
            _ => return Err(damaged()),
        };
        Ok((form, str::from_utf8(text).map_err(|_| damaged())?))
    }
}

/// The text form of a value.
pub fn to_text(value: &[u8]) -> String {
    let mut text = TEXT_PREFIX.to_owned();
    BASE64.encode_string(value, &mut text);
    text
}

/// The well-formed value that `text` spells, if it does.
pub fn from_text(text: &[u8]) -> Option<Vec<u8>> {
    let bytes = BASE64.decode(text.strip_prefix(TEXT_PREFIX.as_bytes())?).ok()?;
    Value::parse(&bytes).is_ok().then_some(bytes)
}

/// The value that `input` is, in text or binary form.
pub fn from_either_form(input: &[u8]) -> Option<Vec<u8>> {
    from_text(input).or_else(|| Value::parse(input).is_ok().then(|| input.to_vec()))
}

/// Whether `input`, in text or binary form, starts as a value does and is as long as one.
pub fn resembles_ciphertext(input: &[u8]) -> bool {
    let prefixed =
        input.starts_with(TEXT_PREFIX.as_bytes()) || input.starts_with(&[MAGIC, VERSION]);
    prefixed && input.len() > SEAL_OVERHEAD + PADDING_STEP
}

/// The error for a value that is not as it was written.
pub fn damaged() -> Failure {
    Failure::corrupt("an encrypted value fails authentication")
        .hint("It was changed after it was written. Restore it from a backup.")
}

/// Multiples of 32 bytes up to 512, then eight classes to each doubling.
fn padded_len(plain_len: usize) -> usize {
    size_class((plain_len + 1).next_multiple_of(PADDING_STEP))
}

fn checksum(head: &[u8]) -> [u8; 4] {
    truncate(sha256(&[head]))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const HEADER: Header = Header {
        content: Content::Value(Kind::Text),
        keyring: [1; 16],
        epoch: [2; 8],
        scope: Scope::Column { id: [3; 16], tag: &[4, 5], label: None },
    };

    fn encoded(header: Header) -> Vec<u8> {
        let mut head = Vec::new();
        header.encode(&mut head);
        head
    }

    #[test]
    fn the_header_is_laid_out_as_documented() {
        let fields = ["b5010001", &"01".repeat(16), &"02".repeat(8), &"03".repeat(16), "020405"];
        let fields = hex::decode(fields.concat()).unwrap();
        assert_eq!(encoded(HEADER), [&fields[..], &sha256(&[&fields])[..4]].concat());
    }

    #[test]
    fn intents_keep_their_codes() {
        use Intent::*;
        let column = Store(Some(ColumnLabel::of("public", "mail", "sender")));
        let intents = [Store(None), column, Equality, Order, Like, ILike, Query, Computed, Word];
        for (intent, code) in intents.into_iter().zip([2, 2, 3, 4, 5, 6, 7, 8, 17]) {
            let header = Header { scope: Scope::Sealed { salt: [3; 16], intent }, ..HEADER };
            let bytes = encoded(header);
            assert_eq!((bytes[3], Header::parse(&bytes).unwrap().0), (code, header));
        }
    }

    #[test]
    fn short_values_all_have_one_size() {
        let size = |len| HEADER.seal(&Key::random(), &vec![b'x'; len]).unwrap().len();
        assert_eq!(size(0), size(31));
        assert_eq!(size(32), size(31) + 32);
        assert_eq!(size(4100), size(4600));
    }

    #[test]
    fn every_changed_or_missing_byte_is_corruption() {
        let key = Key::random();
        let value = HEADER.seal(&key, b"amber").unwrap();
        let code = |bytes: &[u8]| Value::parse(bytes).and_then(|v| v.open(&key)).unwrap_err().code;
        let sound = Value::parse(&value).unwrap();
        for at in 0..value.len() {
            let mut changed = value.clone();
            changed[at] ^= 1;
            for bytes in [&changed, &value[..at]] {
                assert!(Value::skim(bytes).is_none_or(|value| value.open(&key).is_err()));
                let header = |value: Value| format!("{:?}", value.header);
                assert_eq!(sound.parse_next(bytes).map(header), Value::parse(bytes).map(header));
            }
            assert_eq!(code(&changed), Code::DATA_CORRUPTED);
            assert_eq!(code(&value[..at]), Code::DATA_CORRUPTED);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn values_come_back_whole(plain in prop::collection::vec(prop_oneof![Just(0), Just(0x80), any::<u8>()], 0..2000)) {
            let key = Key::random();
            let sealed = HEADER.seal(&key, &plain).unwrap();
            let bytes = from_text(to_text(&sealed).as_bytes()).unwrap();
            let value = Value::parse(&bytes).unwrap();
            prop_assert_eq!(value.header, HEADER);
            prop_assert_eq!(&*value.open(&key).unwrap(), &plain);
        }

        #[test]
        fn other_bytes_are_no_value(tail in prop::collection::vec(any::<u8>(), 117)) {
            let bytes = [&[MAGIC, VERSION, 0, 0], &tail[..]].concat();
            prop_assert!(from_text(to_text(&bytes).as_bytes()).is_none());
        }
    }
}
