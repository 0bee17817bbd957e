//! A search engine too simple to be wrong, for tests to compare the real one with.
//!
//! It keeps rows in memory, scans them all for every query, and follows the documented formulas
//! to the letter. It shares only the analyser and the query tree with the engine.

mod generator;

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::RangeBounds;

use bsse_search::analysis::Analyzer;
use bsse_search::query::{Node, Query};
use bsse_search::{Change, Hit, Order, Row, Scoring};
use foldhash::HashMap;

pub use generator::Generator;

/// The rows of one index.
pub struct Oracle {
    analyzer: Analyzer,
    /// Numbers every word and stem.
    numbers: HashMap<String, usize>,
    /// The number of each word's stem, by the word's number.
    stems: Vec<Option<usize>>,
    versions: BTreeMap<(Vec<u8>, [u8; 16]), Version>,
}

#[derive(Default)]
struct Version {
    /// Adds less deletes. The version is that many rows.
    copies: i64,
    columns: Vec<Vec<u32>>,
    /// The stems in any column, sorted. They spare most rows the scan for a phrase.
    stems: Vec<u32>,
    filters: Vec<Option<Vec<u8>>>,
}

/// Rows that hold one scoring term: the row's number and the term's count in it.
type Counts = Vec<(usize, usize)>;

impl Oracle {
    /// An oracle with no rows.
    pub fn new(analyzer: Analyzer) -> Self {
        Self { analyzer, numbers: HashMap::default(), stems: Vec::new(), versions: BTreeMap::new() }
    }

    /// Counts an add or a delete, as the engine's writer does.
    pub fn apply(&mut self, change: &Change) {
        match change {
            Change::Delete { key, version } => {
                self.versions.entry((key.clone(), *version)).or_default().copies -= 1;
            }
            Change::Add(Row { key, version, words, filters }) => {
                let columns: Vec<_> =
                    words.iter().map(|text| self.words(text.as_deref())).collect();
                let mut stems: Vec<u32> =
                    columns.iter().flatten().map(|&word| self.stem(word)).collect();
                stems.sort_unstable();
                stems.dedup();
                let version = self.versions.entry((key.clone(), *version)).or_default();
                *version = Version {
                    copies: version.copies + 1,
                    columns,
                    stems,
                    filters: filters.clone(),
                };
            }
        }
    }

    /// Inserts or replaces a row, for tests that have a table and no versions. `filters` are sort keys.
    pub fn put(&mut self, key: &[u8], words: Vec<Option<String>>, filters: Vec<Option<Vec<u8>>>) {
        self.remove(key);
        self.apply(&Change::Add(Row { key: key.to_vec(), version: [0; 16], words, filters }));
    }

    /// Removes what [`Oracle::put`] stored under `key`, if anything.
    pub fn remove(&mut self, key: &[u8]) {
        self.versions.remove(&(key.to_vec(), [0; 16]));
    }

    /// Every match, in order. As in the engine, `order` counts and `query.sort` does not.
    pub fn search(&self, query: &Query, order: Order) -> Vec<Hit> {
        let copies = self
            .versions
            .iter()
            .flat_map(|((key, _), row)| (0..row.copies).map(move |_| (key, row)));
        let (keys, rows): (Vec<_>, Vec<_>) = copies.unzip();
        let mut terms = Vec::new();
        let matches = self.evaluate(&query.root, &rows, &mut terms);
        let scores = match order {
            Order::Score(scoring) | Order::Sort(_, Some(scoring)) => scores(scoring, &rows, &terms),
            Order::Key | Order::Sort(_, None) => vec![0.0; rows.len()],
        };
        let compare = |a: usize, b: usize| match order {
            Order::Key => Ordering::Equal,
            Order::Score(_) => scores[b].total_cmp(&scores[a]),
            Order::Sort(sort, _) => {
                match (&rows[a].filters[sort.filter], &rows[b].filters[sort.filter]) {
                    (Some(a), Some(b)) if sort.descending => b.cmp(a),
                    (Some(a), Some(b)) => a.cmp(b),
                    (a, b) => a.is_none().cmp(&b.is_none()),
                }
            }
        };
        // The rows are in key order, and the sort is stable.
        let mut found: Vec<usize> = (0..rows.len()).filter(|&row| matches[row]).collect();
        found.sort_by(|&a, &b| compare(a, b));
        let ties = found.chunk_by(|&a, &b| compare(a, b).is_eq()).zip(0..);
        let hits = ties.flat_map(|(rows, tie)| rows.iter().map(move |&row| (row, tie)));
        hits.map(|(row, tie)| Hit { key: keys[row].clone(), score: scores[row], tie }).collect()
    }

    /// Says which rows match, and adds to `terms` those that score.
    fn evaluate(&self, node: &Node, rows: &[&Version], terms: &mut Vec<Counts>) -> Vec<bool> {
        let found = match node {
            Node::All => return vec![true; rows.len()],
            Node::Nothing => return vec![false; rows.len()],
            Node::Not(node) => {
                return self.evaluate(node, rows, &mut Vec::new()).iter().map(|m| !m).collect();
            }
            Node::And(nodes) | Node::Or(nodes) => {
                let each: Vec<_> =
                    nodes.iter().map(|node| self.evaluate(node, rows, terms)).collect();
                let matches = |row: usize| match node {
                    Node::And(_) => each.iter().all(|matches| matches[row]),
                    _ => each.iter().any(|matches| matches[row]),
                };
                return (0..rows.len()).map(matches).collect();
            }
            Node::Filter { filter, low, high } => {
                let passes = |value: &Vec<u8>| (low.as_ref(), high.as_ref()).contains(value);
                return rows
                    .iter()
                    .map(|row| row.filters[*filter].as_ref().is_some_and(passes))
                    .collect();
            }
            Node::Phrase { column, stems } => vec![self.phrase(rows, *column, stems, None)],
            Node::PhrasePrefix { column, stems, prefix } => {
                vec![self.phrase(rows, *column, stems, Some(prefix))]
            }
            Node::Prefix { column, prefix } => self.prefix(rows, *column, prefix),
        };
        let mut matches = vec![false; rows.len()];
        found.iter().flatten().for_each(|&(row, _)| matches[row] = true);
        terms.extend(found);
        matches
    }

    fn phrase(
        &self,
        rows: &[&Version],
        column: Option<usize>,
        stems: &[String],
        prefix: Option<&str>,
    ) -> Counts {
        let stems = stems.iter().map(|stem| self.numbers.get(stem).map(|&stem| stem as u32));
        let Some(stems) = stems.collect::<Option<Vec<u32>>>() else { return Vec::new() };
        let last = prefix.map(|prefix| self.starting_with(prefix));
        let is_phrase = |words: &&[u32]| {
            stems.iter().zip(*words).all(|(&stem, &word)| self.stem(word) == stem)
                && last.as_ref().is_none_or(|last| last[words[stems.len()] as usize])
        };
        let width = stems.len() + usize::from(last.is_some());
        let count = |row: &Version| {
            if stems.iter().any(|stem| row.stems.binary_search(stem).is_err()) {
                return 0;
            }
            row.texts(column).map(|text| text.windows(width).filter(is_phrase).count()).sum()
        };
        rows.iter().map(|row| count(row)).enumerate().filter(|&(_, count)| count > 0).collect()
    }

    /// The counts of each word with the prefix.
    fn prefix(&self, rows: &[&Version], column: Option<usize>, prefix: &str) -> Vec<Counts> {
        let is_wanted = self.starting_with(prefix);
        let mut words: BTreeMap<u32, Counts> = BTreeMap::new();
        for (n, row) in rows.iter().enumerate() {
            for &word in row.texts(column).flatten().filter(|&&word| is_wanted[word as usize]) {
                let counts = words.entry(word).or_default();
                match counts.last_mut() {
                    Some((row, count)) if *row == n => *count += 1,
                    _ => counts.push((n, 1)),
                }
            }
        }
        words.into_values().collect()
    }

    fn starting_with(&self, prefix: &str) -> Vec<bool> {
        let mut table = vec![false; self.numbers.len()];
        self.numbers.iter().for_each(|(word, &number)| table[number] = word.starts_with(prefix));
        table
    }

    fn words(&mut self, text: Option<&str>) -> Vec<u32> {
        let (analyzer, mut words) = (self.analyzer.clone(), Vec::new());
        analyzer.words(text.unwrap_or_default(), |word| {
            let number = self.number(word);
            if self.stems[number].is_none() {
                self.stems[number] = Some(self.number(&analyzer.stem(word)));
            }
            words.push(number as u32);
        });
        words
    }

    fn number(&mut self, word: &str) -> usize {
        self.numbers.get(word).copied().unwrap_or_else(|| {
            self.numbers.insert(word.to_owned(), self.stems.len());
            self.stems.push(None);
            self.stems.len() - 1
        })
    }

    fn stem(&self, word: u32) -> u32 {
        self.stems[word as usize].expect("every word of a row has a stem") as u32
    }
}

impl Version {
    fn texts(&self, column: Option<usize>) -> impl Iterator<Item = &Vec<u32>> {
        column.map_or(&self.columns[..], |column| &self.columns[column..=column]).iter()
    }
}

fn scores(scoring: Scoring, rows: &[&Version], terms: &[Counts]) -> Vec<f64> {
    let lengths: Vec<f64> =
        rows.iter().map(|row| row.texts(None).map(Vec::len).sum::<usize>() as f64).collect();
    let n = rows.len() as f64;
    let avgdl = lengths.iter().sum::<f64>() / n;
    let mut scores = vec![0.0; rows.len()];
    for counts in terms {
        let df = counts.len() as f64;
        for &(row, tf) in counts {
            let (tf, dl) = (tf as f64, lengths[row]);
            scores[row] += match scoring {
                Scoring::Bm25 => {
                    let idf = (1.0 + (n - df + 0.5) / (df + 0.5)).ln();
                    idf * tf * 2.2 / (tf + 1.2 * (0.25 + 0.75 * dl / avgdl))
                }
                Scoring::TfIdf => tf * (n / df).ln(),
            };
        }
    }
    scores
}

/// Checks the keys and scores of a ranking by score against all of the oracle's hits.
///
/// `got` must be as long as the `top` hits after the first `skip`. Rows whose scores differ by
/// no more than `tolerance` may swap places, since rounding decides between them; but rows that
/// `got` itself scores alike must be in key order.
pub fn check_ranking(
    expected: &[Hit],
    got: &[(Vec<u8>, f64)],
    skip: usize,
    top: usize,
    tolerance: f64,
) -> Result<(), String> {
    let page = &expected[skip.min(expected.len())..skip.saturating_add(top).min(expected.len())];
    if page.len() != got.len() {
        return Err(format!("{} hits in place of {}", got.len(), page.len()));
    }
    let mut unseen: HashMap<&[u8], Vec<f64>> = HashMap::default();
    expected.iter().for_each(|hit| unseen.entry(&hit.key).or_default().push(hit.score));
    for (n, ((key, score), due)) in got.iter().zip(page).enumerate() {
        let is_close = |other: &f64| (score - other).abs() <= tolerance;
        let own = unseen.entry(key).or_default();
        let Some(found) = own.iter().position(is_close).filter(|_| is_close(&due.score)) else {
            return Err(format!(
                "hit {n} is {key:?} with {score}, whose score is {own:?}; due is {due:?}"
            ));
        };
        own.swap_remove(found);
    }
    match got.windows(2).position(|pair| (pair[1].1, &pair[0].0) > (pair[0].1, &pair[1].0)) {
        Some(n) => Err(format!("hits {n} and {} are out of order", n + 1)),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_are_those_worked_out_by_hand() {
        let mut oracle = Oracle::new(Analyzer::new(Analyzer::VERSION, "simple", false).unwrap());
        for (key, text) in
            [(1, "amber lantern"), (2, "amber kettle kettle"), (3, "slate kettle"), (4, "x")]
        {
            oracle.put(&[key], vec![Some(text.into())], Vec::new());
        }
        let query =
            Query { root: Node::Phrase { column: None, stems: vec!["kettle".into()] }, sort: None };
        // N = 4, df = 2 and avgdl = 2, so both formulas have an idf of ln 2.
        let ranking = |first: f64| [(vec![2], first * 2f64.ln()), (vec![3], 2f64.ln())];
        let bm25 = oracle.search(&query, Order::Score(Scoring::Bm25));
        assert_eq!(check_ranking(&bm25, &ranking(4.4 / 3.65), 0, 10, 1e-12), Ok(()));
        let tfidf = oracle.search(&query, Order::Score(Scoring::TfIdf));
        assert_eq!(check_ranking(&tfidf, &ranking(2.0), 0, 10, 1e-12), Ok(()));

        let [first, second] = ranking(2.0);
        let wrong_key = (vec![1], second.1);
        for wrong in
            [&ranking(2.1)[..], &[second, first.clone()], &[first.clone(), wrong_key], &[first]]
        {
            assert!(check_ranking(&tfidf, wrong, 0, 10, 1e-4).is_err());
        }
    }
}
