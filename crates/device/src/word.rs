//! Words and their trapdoors.
//!
//! A device has no room for Unicode's tables, so the rules need none. The worker applies this same
//! code to an analyst's word, and to a reading when it checks a match.

use aes::{Aes128Enc, cipher::KeyInit};
use cmac::{Cmac, Mac};
use zeroize::Zeroizing;

use crate::DeviceKey;

/// A run of text between ASCII white space. `A` to `Z` equal `a` to `z`; all else, punctuation and
/// other alphabets included, is compared byte for byte.
#[derive(Clone, Copy)]
pub struct Word<'a>(&'a [u8]);

/// Lets its holder test one device key's filters, past and future, for one word.
pub struct Trapdoor(pub(crate) Zeroizing<[u8; 16]>);

/// The words of `text`, repeats included.
pub fn words(text: &[u8]) -> impl Iterator<Item = Word<'_>> + Clone {
    text.split(u8::is_ascii_whitespace).filter(|run| !run.is_empty()).map(Word)
}

impl<'a> Word<'a> {
    /// `None` unless `text` holds exactly one word.
    pub fn only(text: &'a [u8]) -> Option<Self> {
        let mut words = words(text);
        words.next().filter(|_| words.next().is_none())
    }
}

impl PartialEq for Word<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(other.0)
    }
}

impl DeviceKey {
    /// AES-CMAC (RFC 4493) of the word in lower case.
    pub fn trapdoor(&self, word: Word) -> Trapdoor {
        let mut mac = <Cmac<Aes128Enc> as KeyInit>::new((&*self.words).into());
        for chunk in word.0.chunks(16) {
            let mut block = [0; 16];
            let block = &mut block[..chunk.len()];
            block.copy_from_slice(chunk);
            block.make_ascii_lowercase();
            mac.update(block);
        }
        Trapdoor::from_bytes(&mac.finalize().into_bytes().into())
    }
}

impl Trapdoor {
    /// The trapdoor with these bytes.
    pub fn from_bytes(bytes: &[u8; 16]) -> Self {
        Self(Zeroizing::new(*bytes))
    }

    /// Its bytes.
    pub fn expose(&self) -> &[u8; 16] {
        &self.0
    }
}
