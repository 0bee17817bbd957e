//! Generated documents with the figures that BISEN gives for its Wikipedia: 84 distinct keywords in
//! each on average, and the most popular keyword in about a quarter of them. No text is kept.

use bsse_tests::zipf;
use fastrand::Rng;

/// How many of the most popular words are searched for.
pub const POPULAR: usize = 10;

const VOCABULARY: usize = 5_000_000;

/// The commonest words of the language, which BISEN leaves out.
const STOP_WORDS: f64 = 39.0;

/// English follows Zipf's law for about this many words, and then a steeper one, of this exponent
/// (Gerlach and Altmann, 2013).
const CORE_WORDS: f64 = 8000.0;
const TAIL_EXPONENT: f64 = 1.77;

pub struct Documents {
    lengths: Vec<u16>,
    /// For each document made so far, a bit for each of the popular words that it has.
    popular: Vec<u16>,
    words: Vec<Word>,
}

#[derive(Clone, Default)]
struct Word {
    rows: u32,
    last_id: u32,
}

/// The word that is n-th in popularity, from zero.
pub fn word(n: usize) -> String {
    let mut word = String::new();
    zipf::push_word(&mut word, n + 1);
    word
}

impl Documents {
    /// As few documents as have this many (word, document) pairs: many short, and a few long.
    pub fn new(pairs: usize) -> Self {
        let (mut rng, mut lengths, mut total) = (Rng::with_seed(1), Vec::new(), 0);
        while total < pairs {
            let length = (10.0 * 29.8f64.powf(rng.f64())) as u16;
            lengths.push(length);
            total += usize::from(length);
        }
        Self { lengths, popular: Vec::new(), words: vec![Word::default(); VOCABULARY] }
    }

    pub fn rows(&self) -> usize {
        self.lengths.len()
    }

    /// Makes the documents, whose ids count from 1. The methods below tell of those made.
    pub fn texts(&mut self) -> impl Iterator<Item = String> {
        let mut rng = Rng::with_seed(2);
        let Self { lengths, popular: all_popular, words } = self;
        lengths.iter().zip(1..).map(move |(&length, id)| {
            let (mut text, mut popular) = (String::with_capacity(9 * usize::from(length)), 0);
            let mut missing = length;
            while missing > 0 {
                let n = draw(&mut rng);
                let Some(word) = words.get_mut(n).filter(|word| word.last_id != id) else {
                    continue;
                };
                *word = Word { rows: word.rows + 1, last_id: id };
                popular |= if n < POPULAR { 1 << n } else { 0 };
                zipf::push_word(&mut text, n + 1);
                text.push(' ');
                missing -= 1;
            }
            all_popular.push(popular);
            text
        })
    }

    pub fn pairs(&self) -> usize {
        self.words.iter().map(|word| word.rows as usize).sum()
    }

    pub fn vocabulary(&self) -> usize {
        self.words.iter().filter(|word| word.rows > 0).count()
    }

    /// Words from the most popular to the least, each with its number of documents.
    pub fn sample(&self) -> impl Iterator<Item = (String, usize)> {
        let places = std::iter::successors(Some(0), |n| Some(n + n / 4 + 1));
        places.take_while(|&n| n < VOCABULARY).map(|n| (word(n), self.words[n].rows as usize))
    }

    /// The documents whose popular words are `wanted`.
    pub fn ids(&self, wanted: impl Fn(u16) -> bool) -> impl Iterator<Item = usize> {
        self.popular.iter().zip(1..).filter(move |(bits, _)| wanted(**bits)).map(|(_, id)| id)
    }

    /// Each document's BM25 for the popular words.
    pub fn scores(&self) -> Vec<f64> {
        let rows = self.rows() as f64;
        let mean_length = self.pairs() as f64 / rows;
        let idf = |df: f64| (1.0 + (rows - df + 0.5) / (df + 0.5)).ln();
        let idf: Vec<f64> = self.words[..POPULAR].iter().map(|w| idf(w.rows.into())).collect();
        let score = |(&popular, &length): (&u16, &u16)| {
            let idf: f64 = (0..POPULAR).filter(|n| popular >> n & 1 == 1).map(|n| idf[n]).sum();
            idf * 2.2 / (1.0 + 1.2 * (0.25 + 0.75 * f64::from(length) / mean_length))
        };
        self.popular.iter().zip(&self.lengths).map(score).collect()
    }
}

/// A word's place in popularity, by inverting the two laws' distribution.
fn draw(rng: &mut Rng) -> usize {
    let (core, tail) = ((CORE_WORDS / STOP_WORDS).ln(), 1.0 / (TAIL_EXPONENT - 1.0));
    let x = rng.f64() * (core + tail);
    let rank = if x < core {
        STOP_WORDS * x.exp()
    } else {
        CORE_WORDS * (1.0 - (x - core) / tail).powf(-tail)
    };
    (rank - STOP_WORDS) as usize
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_documents_have_the_papers_shape() {
        let mut documents = Documents::new(400_000);
        let distinct = |text: String| text.split_whitespace().collect::<HashSet<_>>().len();
        let pairs: usize = documents.texts().map(distinct).sum();
        assert_eq!(pairs, documents.pairs());
        let rows = documents.rows() as f64;
        assert!((pairs as f64 / rows - 464.0 / 5.5).abs() < 3.0);
        let share = documents.ids(|popular| popular & 1 == 1).count() as f64 / rows;
        assert!((share - 0.25).abs() < 0.03, "{share}");
    }
}
