//! Picks the part of a text that best shows why it matched, and marks the matches.

mod matching;
#[cfg(test)]
mod tests;

use std::ops::Range;

use self::matching::{Found, Match};
use crate::analysis::Analyzer;
use crate::query::Query;

/// How a headline looks.
#[derive(Clone, Copy, Debug)]
pub struct Options<'a> {
    /// Goes before each match, never escaped.
    pub start: &'a str,
    /// Goes after each match, never escaped.
    pub stop: &'a str,
    /// The most words to show.
    pub max_words: usize,
    /// Whether the text is made safe to put in HTML.
    pub escape_html: bool,
}

/// The best stretch of `text`, in its own spelling, with the matches of `query` marked; its start
/// if nothing matches.
///
/// Terms under `NOT` mark nothing. A term's column is ignored, as the text comes without one.
pub fn headline(text: &str, query: &Query, analyzer: &Analyzer, options: &Options) -> String {
    if options.max_words == 0 {
        return String::new();
    }
    let found = matching::find(text, &query.root, analyzer);
    let window = widen(&found, densest(&found, options.max_words), options.max_words);
    let words = &found.words;
    let from = if window.start == 0 { 0 } else { words[window.start].bytes.start };
    let to = if window.end == words.len() { text.len() } else { words[window.end - 1].bytes.end };

    let mut out = String::new();
    let mut done = from;
    for mark in marks(&found, window) {
        push_text(&mut out, &text[done..mark.start], options);
        out.push_str(options.start);
        push_text(&mut out, &text[mark.clone()], options);
        out.push_str(options.stop);
        done = mark.end;
    }
    push_text(&mut out, &text[done..to], options);
    out
}

/// The words from the first match to the last in the best window of `width` words: the earliest
/// with the most different terms, and then the most matches.
fn densest(found: &Found, width: usize) -> Range<usize> {
    // Of a phrase too long for any window, the beginning has to do.
    let clip = |words: &Range<usize>| words.start..words.start + words.len().min(width);
    let mut entering: Vec<_> =
        found.matches.iter().map(|m| Match { words: clip(&m.words), term: m.term }).collect();
    let mut leaving = entering.clone();
    entering.sort_by_key(|m| m.words.end);
    leaving.sort_by_key(|m| m.words.start);

    let mut counts = vec![0_usize; found.terms];
    let (mut different, mut left) = (0, 0);
    let (mut best, mut best_score) = (0..0, (0, 0));
    for (entered, new) in entering.iter().enumerate() {
        different += usize::from(counts[new.term] == 0);
        counts[new.term] += 1;
        while leaving[left].words.start < new.words.end.saturating_sub(width) {
            let count = &mut counts[leaving[left].term];
            *count -= 1;
            different -= usize::from(*count == 0);
            left += 1;
        }
        let score = (different, entered + 1 - left);
        if score > best_score {
            (best, best_score) = (leaving[left].words.start..new.words.end, score);
        }
    }
    best
}

/// Adds context on both sides of `core`, up to `width` words, without cutting through a letter.
fn widen(found: &Found, core: Range<usize>, width: usize) -> Range<usize> {
    let total = found.words.len();
    let width = width.min(total);
    let mut start = core.start.saturating_sub((width - core.len()) / 2).min(total - width);
    let mut end = start + width;
    let cuts_letter = |at: usize| found.words.get(at).is_some_and(|word| word.attached);
    while start < core.start && cuts_letter(start) {
        start += 1;
    }
    while end > core.end.max(start + 1) && cuts_letter(end) {
        end -= 1;
    }
    start..end
}

/// The bytes to mark within `window`. A mark takes in whole letters, and marks that touch are one.
fn marks(found: &Found, window: Range<usize>) -> Vec<Range<usize>> {
    let mut marks: Vec<Range<usize>> = Vec::new();
    for letter in found.words[window].chunk_by(|_, next| next.attached) {
        if letter.iter().any(|word| word.matched) {
            let bytes = letter[0].bytes.start..letter[letter.len() - 1].bytes.end;
            match marks.last_mut() {
                Some(last) if last.end == bytes.start => last.end = bytes.end,
                _ => marks.push(bytes),
            }
        }
    }
    marks
}

fn push_text(out: &mut String, text: &str, options: &Options) {
    if !options.escape_html {
        return out.push_str(text);
    }
    for c in text.chars() {
        match c {
            '&' => out.push_str("&amp;"),
            '<' => out.push_str("&lt;"),
            '>' => out.push_str("&gt;"),
            '"' => out.push_str("&quot;"),
            '\'' => out.push_str("&#39;"),
            _ => out.push(c),
        }
    }
}
