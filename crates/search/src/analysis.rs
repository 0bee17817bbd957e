//! Turns text into the words that an index stores and a query asks for.
//!
//! The server cannot analyse encrypted text again, so the output is a stored format: every table
//! behind it comes from a crate that is pinned exactly, none from the toolchain, and any change to
//! it needs a new [`Analyzer::VERSION`].

mod language;
mod scan;
#[cfg(test)]
mod tests;
mod unaccent;
pub(crate) mod unicode;

use std::borrow::Cow;
use std::ops::Range;

use frostem::{Algorithm, Stemmer};

/// No language has words this long, and stemmers need not be linear in their input.
const LONGEST_STEMMED: usize = 256;

/// The rules by which one index splits, normalises and stems its text.
#[derive(Clone, Debug)]
pub struct Analyzer {
    stemmer: Option<Algorithm>,
    folding: unicode::Folding,
}

/// Why there is no analyser with the given settings.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AnalyzerError {
    /// The index was built by a release with other rules.
    #[error(
        "the index uses text analysis version {0}, but this release has version {current}; \
         upgrade bsse or rebuild the index",
        current = Analyzer::VERSION
    )]
    Version(u16),
    /// There is no stemmer of that name.
    #[error("unknown language; the choices are {}", language::choices())]
    Language,
}

impl Analyzer {
    /// The version of the rules, which is stored with each index.
    pub const VERSION: u16 = 1;

    /// `language` is `simple` or the name of a Snowball stemmer, in any case.
    pub fn new(version: u16, language: &str, unaccent: bool) -> Result<Self, AnalyzerError> {
        if version != Self::VERSION {
            return Err(AnalyzerError::Version(version));
        }
        let stemmer = language::stemmer(language)?;
        let turkic = stemmer == Some(Algorithm::Turkish);
        // Greek capitals carry no accents. The stemmer drops most, but not those of short words.
        let unaccent = unaccent || stemmer == Some(Algorithm::Greek);
        Ok(Self { stemmer, folding: unicode::Folding { turkic, unaccent } })
    }

    /// Whether [`stem`](Self::stem) ever changes a word.
    pub fn stems(&self) -> bool {
        self.stemmer.is_some()
    }

    /// Calls `each` with every normalised, unstemmed word; the n-th call is position n.
    ///
    /// In scripts without spaces every character is a word, so that a substring is a phrase.
    pub fn words(&self, text: &str, mut each: impl FnMut(&str)) {
        self.spans(text, |word, _| each(word));
    }

    /// The stem of a word that [`words`](Self::words) gave. It is never empty.
    pub fn stem<'a>(&self, word: &'a str) -> Cow<'a, str> {
        self.stemmer
            .filter(|_| word.len() <= LONGEST_STEMMED)
            .map(|algorithm| Stemmer::new(algorithm).stem(word))
            .filter(|stem| !stem.is_empty())
            .unwrap_or(Cow::Borrowed(word))
    }

    /// Like [`words`](Self::words), with the bytes of `text` that each word came from. Neighbours
    /// share bytes where one character makes several words, as `½` does.
    pub(crate) fn spans(&self, text: &str, each: impl FnMut(&str, Range<usize>)) {
        scan::words(text, self.folding, each);
    }
}
