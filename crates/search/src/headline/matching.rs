//! Finds where a query's terms stand in one text, in a single pass over its words.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::analysis::Analyzer;
use crate::analysis::unicode::is_mark;
use crate::query::Node;

pub(super) struct Found {
    pub words: Vec<Word>,
    pub matches: Vec<Match>,
    /// How many different terms were looked for.
    pub terms: usize,
}

pub(super) struct Word {
    pub bytes: Range<usize>,
    pub matched: bool,
    /// Whether a reader sees it as part of the word before: a Thai vowel sign, the `2` of `½`.
    pub attached: bool,
}

#[derive(Clone)]
pub(super) struct Match {
    pub words: Range<usize>,
    pub term: usize,
}

pub(super) fn find(text: &str, root: &Node, analyzer: &Analyzer) -> Found {
    let mut terms = Terms::default();
    terms.collect(root);
    let mut words: Vec<Word> = Vec::new();
    let mut matches = Vec::new();
    // For each word so far, the query's copy of its stem, or "" if the query has none.
    let mut stems: Vec<&str> = Vec::new();
    analyzer.spans(text, |word, bytes| {
        let attached = words.last().is_some_and(|last| {
            bytes.start < last.bytes.end
                || bytes.start == last.bytes.end && word.starts_with(is_mark)
        });
        words.push(Word { bytes, matched: false, attached });

        let stem = terms.by_stem.get_key_value(&*analyzer.stem(word));
        let by_prefix = (1..=word.len().min(terms.longest_prefix))
            .filter_map(|length| terms.by_prefix.get(word.get(..length)?));
        for term in by_prefix.chain(stem.map(|(_, ending)| ending)).flatten() {
            let Some(start) = stems.len().checked_sub(term.before.len()) else { continue };
            if stems[start..] == *term.before {
                words[start..].iter_mut().for_each(|word| word.matched = true);
                matches.push(Match { words: start..words.len(), term: term.number });
            }
        }
        stems.push(stem.map_or("", |(stem, _)| stem));
    });
    Found { words, matches, terms: terms.seen.len() }
}

/// The terms outside `NOT`, filed under their last word.
#[derive(Default)]
struct Terms<'a> {
    /// Has every stem of the query as a key, also those that end no term.
    by_stem: HashMap<&'a str, Vec<Term<'a>>>,
    by_prefix: HashMap<&'a str, Vec<Term<'a>>>,
    longest_prefix: usize,
    seen: HashSet<(&'a [String], Last<'a>)>,
}

struct Term<'a> {
    before: &'a [String],
    number: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Last<'a> {
    Stem(&'a str),
    Prefix(&'a str),
}

impl<'a> Terms<'a> {
    fn collect(&mut self, node: &'a Node) {
        match node {
            Node::Phrase { stems, .. } => {
                if let Some((last, before)) = stems.split_last() {
                    self.add(before, Last::Stem(last));
                }
            }
            Node::Prefix { prefix, .. } => self.add(&[], Last::Prefix(prefix)),
            Node::PhrasePrefix { stems, prefix, .. } => self.add(stems, Last::Prefix(prefix)),
            Node::And(nodes) | Node::Or(nodes) => nodes.iter().for_each(|node| self.collect(node)),
            Node::All | Node::Nothing | Node::Filter { .. } | Node::Not(_) => {}
        }
    }

    fn add(&mut self, before: &'a [String], last: Last<'a>) {
        let term = Term { before, number: self.seen.len() };
        if !self.seen.insert((before, last)) {
            return;
        }
        for stem in before {
            self.by_stem.entry(stem).or_default();
        }
        match last {
            Last::Stem(stem) => self.by_stem.entry(stem).or_default().push(term),
            Last::Prefix(prefix) => {
                self.longest_prefix = self.longest_prefix.max(prefix.len());
                self.by_prefix.entry(prefix).or_default().push(term);
            }
        }
    }
}
