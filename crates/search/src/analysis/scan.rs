//! Finds the words of a text, and where each came from.

use std::ops::Range;

use super::unicode::{Class, Folding, class, starts_cluster};

/// Calls `each` with every normalised word and its bytes in `text`.
///
/// No word crosses an ASCII separator, so each stretch between two of them can take the fast path
/// or the general one by itself.
pub(super) fn words(text: &str, folding: Folding, mut each: impl FnMut(&str, Range<usize>)) {
    let bytes = text.as_bytes();
    let mut word = String::new();
    let mut lowered = [0; 64];
    let mut at = 0;
    while at < bytes.len() {
        let start = at;
        let mut seen = 0;
        while let Some(kind @ 1..) = bytes.get(at).map(|&byte| KINDS[usize::from(byte)]) {
            seen |= kind;
            at += 1;
        }
        let length = at - start;
        if seen == FOLDED {
            each(&text[start..at], start..at);
        } else if seen & CAPITAL != 0
            && seen & OTHER == 0
            && length <= lowered.len()
            && !folding.turkic
        {
            let lowered = &mut lowered[..length];
            lowered.copy_from_slice(&bytes[start..at]);
            lowered.make_ascii_lowercase();
            each(str::from_utf8(lowered).expect("the word is ASCII"), start..at);
        } else if length > 0 {
            // The separator comes along, as it may compose with a mark: `=` and a stroke are `≠`.
            general(text, start.saturating_sub(1)..at, folding, &mut word, &mut each);
        }
        at += 1;
    }
}

const FOLDED: u8 = 1;
const CAPITAL: u8 = 2;
const OTHER: u8 = 4;

/// The kind of each byte; zero for an ASCII separator.
const KINDS: [u8; 256] = {
    let mut kinds = [0; 256];
    let mut byte = 0;
    while byte < kinds.len() {
        kinds[byte] = match byte as u8 {
            b'a'..=b'z' | b'0'..=b'9' => FOLDED,
            b'A'..=b'Z' => CAPITAL,
            0x80.. => OTHER,
            _ => 0,
        };
        byte += 1;
    }
    kinds
};

/// Normalises a cluster at a time, which is what ties the output to places in the input.
/// `word` is scratch space, empty before and after.
fn general(
    text: &str,
    stretch: Range<usize>,
    folding: Folding,
    word: &mut String,
    each: &mut impl FnMut(&str, Range<usize>),
) {
    let mut span = 0..0;
    let mut flush = |word: &mut String, span: &Range<usize>| {
        if !word.is_empty() {
            each(word, span.clone());
            word.clear();
        }
    };
    for cluster in clusters(text, stretch) {
        folding.fold(&text[cluster.clone()], |c| {
            let class = class(c);
            if class != Class::Joining {
                flush(word, &span);
            }
            if class != Class::Separator {
                span = if word.is_empty() { cluster.start } else { span.start }..cluster.end;
                word.push(c);
            }
            if class == Class::Unspaced {
                flush(word, &span);
            }
        });
    }
    flush(word, &span);
}

fn clusters(text: &str, stretch: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let Range { start, end } = stretch;
    text[start..end]
        .char_indices()
        .skip(1)
        .filter(|&(_, c)| starts_cluster(c))
        .map(move |(offset, _)| start + offset)
        .chain([end])
        .scan(start, |from, to| Some(std::mem::replace(from, to)..to))
}
