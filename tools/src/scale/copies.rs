//! Copies of a corpus whose vocabulary grows as that of real text does.
//!
//! By Heaps' law, n times the text has nᵝ times the words; β is taken from the corpus and its first
//! half. Each copy gives as many of the rarest words a new ending as that takes.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};

use crate::mail::Mail;

/// How many rare words are searched for, and about how many rows hold each.
const RARE_WORDS: usize = 20;
const RARE_ROWS: usize = 5;

pub struct Copies<'a> {
    pub exponent: f64,
    /// These get a new ending in every copy, so only the original holds them.
    pub rare: Vec<String>,
    /// This never does.
    pub commonest: String,
    words: usize,
    rows: Vec<[Text<'a>; 2]>,
}

struct Text<'a> {
    text: &'a str,
    /// Where each word ends, and its place in the order in which words get new endings.
    words: Vec<(u32, u32)>,
}

/// What is known of one distinct word.
struct Word {
    spelling: String,
    rows: usize,
    last_row: usize,
}

impl<'a> Copies<'a> {
    pub fn new(corpus: &'a Mail) -> Result<Self> {
        let (mut numbers, mut words, mut in_half) = (HashMap::new(), Vec::new(), 0);
        let mut rows = Vec::new();
        for (row, (subject, body)) in corpus.subjects.iter().zip(&corpus.bodies).enumerate() {
            let mut number = |word: &str| {
                let number = *numbers.entry(word.to_lowercase()).or_insert_with_key(|spelling| {
                    words.push(Word { spelling: spelling.clone(), rows: 1, last_row: row });
                    words.len() - 1
                });
                let word = &mut words[number];
                word.rows += usize::from(std::mem::replace(&mut word.last_row, row) != row);
                number as u32
            };
            rows.push([subject, body].map(|text| Text::new(text, &mut number)));
            if 2 * row < corpus.bodies.len() {
                in_half = words.len();
            }
        }

        let is_plain = |&n: &usize| words[n].spelling.bytes().all(|b| b.is_ascii_lowercase());
        let mut rare: Vec<usize> = (0..words.len()).filter(is_plain).collect();
        rare.sort_by_key(|&n| words[n].rows);
        let commonest = rare.pop().context("the corpus has no word of the letters a to z")?;
        rare.sort_by_key(|&n| words[n].rows.abs_diff(RARE_ROWS));
        rare.truncate(RARE_WORDS);
        ensure!(!rare.is_empty(), "the corpus has too few words");

        let mut order: Vec<usize> = (0..words.len()).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut order);
        order.sort_by_cached_key(|&n| (n == commonest, !rare.contains(&n), words[n].rows));
        let mut places = vec![0; words.len()];
        order.into_iter().zip(0..).for_each(|(n, place)| places[n] = place);
        for (_, word) in rows.iter_mut().flatten().flat_map(|text| &mut text.words) {
            *word = places[*word as usize];
        }
        Ok(Self {
            exponent: (words.len() as f64 / in_half as f64).log2().min(1.0),
            rare: rare.into_iter().map(|n| words[n].spelling.clone()).collect(),
            commonest: words[commonest].spelling.clone(),
            words: words.len(),
            rows,
        })
    }

    /// The distinct words in this many copies.
    pub fn vocabulary(&self, copies: usize) -> usize {
        self.words + (1..copies).map(|copy| self.new_words(copy)).sum::<usize>()
    }

    /// The subjects and bodies of one copy. Copy 0 is the original.
    pub fn rows(&self, copy: usize) -> impl Iterator<Item = [String; 2]> {
        let (ending, new_words) = (format!("zq{copy}"), self.new_words(copy));
        let respell = move |Text { text, words }: &Text| {
            let (mut respelt, mut done) = (String::new(), 0);
            for &(end, _) in words.iter().filter(|word| (word.1 as usize) < new_words) {
                respelt.extend([&text[done..end as usize], &ending]);
                done = end as usize;
            }
            respelt + &text[done..]
        };
        self.rows.iter().map(move |row| row.each_ref().map(&respell))
    }

    fn new_words(&self, copy: usize) -> usize {
        let words = |copies: usize| self.words as f64 * (copies as f64).powf(self.exponent);
        let new = (words(copy + 1) - words(copy)) as usize;
        if copy == 0 { 0 } else { new.clamp(self.rare.len(), self.words - 1) }
    }
}

impl<'a> Text<'a> {
    fn new(text: &'a str, mut number: impl FnMut(&str) -> u32) -> Self {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let end = |word: &str| (word.as_ptr().addr() - text.as_ptr().addr() + word.len()) as u32;
        Self { text, words: words.map(|word| (end(word), number(word))).collect() }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn the_vocabulary_grows_as_promised_and_rare_words_stay_rare() {
        let (subjects, bodies) = bsse_tests::zipf::messages(1).take(60).unzip();
        let corpus = Mail { subjects, bodies };
        let copies = Copies::new(&corpus).unwrap();
        let words = |copy| {
            let texts: Vec<String> = copies.rows(copy).flatten().collect();
            texts.iter().flat_map(|text| text.split_whitespace()).map(String::from).collect()
        };
        let each: Vec<HashSet<String>> = (0..4).map(words).collect();
        let all: HashSet<_> = each.iter().flatten().collect();
        assert_eq!(all.len(), copies.vocabulary(4));
        assert!((all.len() as f64 - each[0].len() as f64 * 4f64.powf(copies.exponent)).abs() < 4.0);
        let holders = |word| each.iter().filter(|words| words.contains(word)).count();
        assert!(copies.rare.iter().all(|word| holders(word) == 1));
        assert_eq!(holders(&copies.commonest), 4);
    }
}
