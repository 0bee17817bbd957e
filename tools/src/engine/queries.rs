//! Queries in Lucene's notation: `+must`, `-must_not`, `"a phrase"`, and bare words that may match.

use std::fs;

use anyhow::{Context, Result, ensure};
use bsse_search::analysis::Analyzer;
use fastrand::Rng;

use super::words;
use crate::path_setting;

/// Words and phrases, analysed and in quotes.
#[derive(Default)]
pub struct Query {
    must: Vec<String>,
    may: Vec<String>,
    must_not: Vec<String>,
}

/// The lines of `QUERIES`, or else queries made from `rows`.
pub fn from_settings(analyzer: &Analyzer, rows: &[String]) -> Result<Vec<Query>> {
    let (origin, text) = match path_setting("QUERIES") {
        Some(path) => {
            let origin = path.display().to_string();
            let text = fs::read_to_string(path).with_context(|| format!("cannot read {origin}"))?;
            (origin, text)
        }
        None => ("words from the corpus".into(), generate(rows)),
    };
    let queries: Vec<_> = text.lines().filter_map(|line| Query::parse(analyzer, line)).collect();
    ensure!(!queries.is_empty(), "there are no queries");
    println!("   Queries: {origin}, {}", queries.len());
    Ok(queries)
}

impl Query {
    pub fn kind(&self) -> &'static str {
        let has_phrase = self.must.iter().chain(&self.may).any(|clause| clause.contains(' '));
        match (self.must.len(), self.may.len(), self.must_not.len()) {
            (_, _, 1..) => "NOT",
            _ if has_phrase => "phrase",
            (1, 0, _) | (0, 1, _) => "term",
            (_, 0, _) => "AND",
            (0, _, _) => "OR",
            _ => "AND, with optional words",
        }
    }

    pub fn for_tantivy(&self) -> String {
        let signed = [("+", &self.must), ("", &self.may), ("-", &self.must_not)];
        let clauses = signed.iter().flat_map(|(sign, all)| all.iter().map(move |c| [sign, &**c]));
        clauses.map(|clause| clause.concat()).collect::<Vec<_>>().join(" ")
    }

    pub fn for_bsse(&self) -> String {
        let mut clauses = self.must.clone();
        if !self.may.is_empty() {
            // Beside a word that must match, the others only add to the score.
            let or_not = if self.must.is_empty() { "" } else { " OR *" };
            clauses.push(format!("({}{or_not})", self.may.join(" OR ")));
        }
        clauses.extend(self.must_not.iter().map(|clause| format!("NOT {clause}")));
        clauses.join(" ")
    }

    /// `None` if the line asks for nothing.
    fn parse(analyzer: &Analyzer, line: &str) -> Option<Self> {
        let (mut query, mut is_quoted) = (Self::default(), false);
        let ends_clause = |c: char| {
            is_quoted ^= c == '"';
            c.is_whitespace() && !is_quoted
        };
        for clause in line.split(ends_clause) {
            let clauses = match clause.chars().next() {
                Some('+') => &mut query.must,
                Some('-') => &mut query.must_not,
                _ => &mut query.may,
            };
            let words = words(analyzer, clause);
            clauses.extend((!words.is_empty()).then(|| format!("\"{words}\"")));
        }
        (query.must.len() + query.may.len() > 0).then_some(query)
    }
}

/// Pairs of neighbouring words from random rows, each asked for in every way. So words are asked
/// for as often as they occur, and common ones far more often than people would.
fn generate(rows: &[String]) -> String {
    let mut rng = Rng::with_seed(1);
    let queries = (0..200).filter_map(|_| {
        let words: Vec<&str> = rng.choice(rows)?.split(' ').collect();
        let &[a, b] = rng.choice(words.windows(2))? else { return None };
        Some(format!("{a}\n+{a} +{b}\n{a} {b}\n\"{a} {b}\"\n+{a} -{b}\n"))
    });
    queries.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_are_asked_the_same() {
        let analyzer = Analyzer::new(Analyzer::VERSION, "simple", false).unwrap();
        let query = Query::parse(&analyzer, r#"Tea +"green  leaf" -milk o'clock"#).unwrap();
        assert_eq!(query.for_tantivy(), r#"+"green leaf" "tea" "o clock" -"milk""#);
        assert_eq!(query.for_bsse(), r#""green leaf" ("tea" OR "o clock" OR *) NOT "milk""#);
        assert!(Query::parse(&analyzer, "-milk ?").is_none());
    }
}
