//! What a hit shows of its document.

use bsse_search::analysis::Analyzer;
use bsse_search::headline::{Options, headline};
use bsse_search::query::Query;

use crate::Document;

/// The longest summary, in bytes of JSON between its quotes.
pub const MAX_LEN: usize = 320;

/// A document up to this size is read whole for its summary.
const SHORT: usize = 64 << 10;

/// Of a longer one, this much text is stored apart, so that a hit never reads more.
const LEAD: usize = 16 << 10;

/// The text to store before a document. A short one needs none.
pub fn lead(document: &Document, texts: &[Option<String>]) -> String {
    if document.json.len() <= SHORT {
        return String::new();
    }
    let starts = texts.iter().flatten().map(|text| &text[..text.floor_char_boundary(LEAD)]);
    let mut lead = starts.collect::<Vec<_>>().join("\n");
    lead.truncate(lead.floor_char_boundary(LEAD));
    lead + "\n"
}

/// A document's words fields as one text.
pub fn joined(texts: &[Option<String>]) -> String {
    texts.iter().flatten().map(String::as_str).collect::<Vec<_>>().join("\n")
}

/// The stretch of `text` that best shows why it matched, on one line.
pub fn of(text: &str, query: &Query, analyzer: &Analyzer) -> String {
    let options = Options { start: "", stop: "", max_words: 30, escape_html: false };
    let stretch = headline(text, query, analyzer, &options);
    let words = stretch.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let mut len = 0;
    let fits = |c: &char| {
        len += c.len_utf8() + usize::from(matches!(c, '"' | '\\'));
        len <= MAX_LEN
    };
    line.chars().take_while(fits).collect()
}
