//! The text of rows in memory, with every word replaced by a number.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::analysis::Analyzer;
use crate::deletes::Version;
use crate::error::{Error, Result};
use crate::{Layout, Row};

/// The words columns of some rows.
#[derive(Default)]
pub(crate) struct Texts {
    pub words: Vocabulary,
    /// The words of all cells, row by row and column by column.
    pub tokens: Vec<u32>,
    /// Where each cell ends among the tokens.
    ends: Vec<u32>,
}

/// All of a row but its text.
pub(crate) struct RowHead {
    pub version: Version,
    /// The number of its words.
    pub length: u32,
    pub filters: Vec<Option<Vec<u8>>>,
}

/// The stems of a vocabulary's words.
pub(crate) struct Stems {
    pub vocabulary: Vocabulary,
    /// The stem of each word.
    pub of: Vec<u32>,
}

/// Numbers distinct strings from zero.
#[derive(Default)]
pub(crate) struct Vocabulary {
    text: String,
    ends: Vec<usize>,
    table: HashTable<(Sketch, u32)>,
    hasher: RandomState,
}

/// A string's length and up to eight of its bytes. That is all of most words, which are then told
/// apart without a look at the text.
#[derive(Clone, Copy, PartialEq)]
struct Sketch {
    bytes: [u32; 2],
    length: u32,
}

/// Leaves room to number a text's words and their stems together.
const MAX_TOKENS: usize = i32::MAX as usize;

impl Texts {
    /// Takes in the text of the next row.
    pub fn push(&mut self, layout: &Layout, row: Row) -> Result<RowHead> {
        row.check(layout)?;
        let start = self.tokens.len();
        for text in &row.words {
            let text = text.as_deref().unwrap_or_default();
            layout.analyzer.words(text, |word| self.tokens.push(self.words.intern(word)));
            if self.tokens.len() > MAX_TOKENS {
                return Err(Error::Limit(format!("a row has at most {MAX_TOKENS} words")));
            }
            self.ends.push(self.tokens.len() as u32);
        }
        Ok(RowHead {
            version: Version { key: row.key, version: row.version },
            length: (self.tokens.len() - start) as u32,
            filters: row.filters,
        })
    }

    /// The words of one column of one row.
    pub fn cell(&self, layout: &Layout, row: usize, column: usize) -> &[u32] {
        let cell = row * layout.words + column;
        let start = cell.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.tokens[start as usize..self.ends[cell] as usize]
    }

    /// Stems each distinct word once, if the analyser stems at all.
    pub fn stems(&self, analyzer: &Analyzer) -> Option<Stems> {
        analyzer.stems().then(|| {
            let mut vocabulary = Vocabulary::default();
            let of =
                self.words.iter().map(|word| vocabulary.intern(&analyzer.stem(word))).collect();
            Stems { vocabulary, of }
        })
    }

    pub fn shrink_to_fit(&mut self) {
        self.tokens.shrink_to_fit();
        self.words.text.shrink_to_fit();
        self.words.ends.shrink_to_fit();
    }

    pub fn bytes(&self) -> usize {
        self.words.bytes() + 4 * (self.tokens.len() + self.ends.len())
    }
}

impl RowHead {
    pub fn bytes(&self) -> usize {
        let filters = self.filters.iter().map(|value| 48 + value.as_ref().map_or(0, Vec::len));
        size_of::<Self>() + self.version.bytes() + filters.sum::<usize>()
    }
}

impl Stems {
    pub fn bytes(&self) -> usize {
        self.vocabulary.bytes() + 4 * self.of.len()
    }
}

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, id: u32) -> &str {
        &self.text[span(&self.ends, id)]
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len() as u32).map(|id| self.get(id))
    }

    #[inline]
    pub fn find(&self, word: &str) -> Option<u32> {
        let sketch = Sketch::of(word);
        let is_word = |&(other, id): &(Sketch, u32)| {
            other == sketch && (sketch.is_whole() || self.get(id) == word)
        };
        self.table.find(sketch.hash(&self.hasher, || word), is_word).map(|&(_, id)| id)
    }

    pub fn bytes(&self) -> usize {
        self.text.len() + 8 * self.ends.len() + 20 * self.table.capacity()
    }

    #[inline]
    fn intern(&mut self, word: &str) -> u32 {
        self.find(word).unwrap_or_else(|| self.add(word))
    }

    fn add(&mut self, word: &str) -> u32 {
        let entry = (Sketch::of(word), self.len() as u32);
        self.text.push_str(word);
        self.ends.push(self.text.len());
        let hash = |&(sketch, id): &(Sketch, u32)| {
            sketch.hash(&self.hasher, || &self.text[span(&self.ends, id)])
        };
        self.table.insert_unique(hash(&entry), entry, hash);
        entry.1
    }
}

impl Sketch {
    #[inline]
    fn of(word: &str) -> Self {
        let word = word.as_bytes();
        let bytes = match (word.first_chunk(), word.last_chunk()) {
            (Some(&first), Some(&last)) => [first, last].map(u32::from_le_bytes),
            _ => {
                let at = |n: usize| word.get(n).copied().unwrap_or(0);
                [u32::from_le_bytes([at(0), at(1), at(2), 0]), 0]
            }
        };
        Self { bytes, length: word.len().try_into().unwrap_or(u32::MAX) }
    }

    #[inline]
    fn is_whole(self) -> bool {
        self.length <= 8
    }

    #[inline]
    fn hash<'a>(self, hasher: &RandomState, word: impl FnOnce() -> &'a str) -> u64 {
        if self.is_whole() {
            hasher.hash_one((self.bytes[0], self.bytes[1], self.length))
        } else {
            hasher.hash_one(word().as_bytes())
        }
    }
}

fn span(ends: &[usize], id: u32) -> std::ops::Range<usize> {
    let id = id as usize;
    id.checked_sub(1).map_or(0, |before| ends[before])..ends[id]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_that_differ_in_any_byte_or_in_length_get_numbers_of_their_own() {
        let spell =
            |length, bits: u32| (0..length).map(move |n| ["a", "\0"][bits as usize >> n & 1]);
        let of_length = |length| (0..1u32 << length).map(move |bits| spell(length, bits).collect());
        let words: Vec<String> = (0..=11usize).flat_map(of_length).collect();
        let mut vocabulary = Vocabulary::default();
        for _ in 0..2 {
            assert!(words.iter().zip(0..).all(|(word, id)| vocabulary.intern(word) == id));
        }
    }
}
