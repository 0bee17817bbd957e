//! The query language, which `docs/queries.md` describes, and the tree it parses to.

mod columns;
mod cursor;
mod error;
mod filter;
mod parser;
#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::ops::Bound;

use bsse_value::Kind;

pub use self::error::{QueryError, QueryErrorKind};
use crate::analysis::Analyzer;

/// The longest query, in bytes.
pub const MAX_LENGTH: usize = 1 << 20;
/// The most words and filters in a query; each word of a phrase counts.
pub const MAX_TERMS: usize = 4096;
/// The deepest nesting of parentheses, which bounds every recursion over a [`Node`].
pub const MAX_DEPTH: usize = 100;

/// Parses `text` for the index that `schema` describes.
pub fn parse(text: &str, schema: &Schema) -> Result<Query, QueryError> {
    parser::parse(text, schema)
}

/// The query for rows that hold every word of `text`, in which nothing is an operator.
///
/// Past [`MAX_TERMS`] words, repeats are left out; the same rows match.
pub fn plain(text: &str, analyzer: &Analyzer) -> Query {
    let mut terms = Vec::new();
    let mut seen = HashSet::new();
    analyzer.words(text, |word| {
        let stem = analyzer.stem(word).into_owned();
        if seen.insert(stem.clone()) || terms.len() < MAX_TERMS {
            terms.push(Node::Phrase { column: None, stems: vec![stem] });
        }
    });
    Query { root: Node::join(terms, Node::And).unwrap_or(Node::Nothing), sort: None }
}

/// What the parser must know about an index.
#[derive(Clone, Copy, Debug)]
pub struct Schema<'a> {
    /// The analyser that the index was built with.
    pub analyzer: &'a Analyzer,
    /// The names of the words columns.
    pub words: &'a [String],
    /// The names and types of the filter columns.
    pub filters: &'a [(String, Kind)],
    /// Whether the index can answer phrases.
    pub positions: bool,
}

/// A parsed query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// The rows that match.
    pub root: Node,
    /// The order that `sort:` asked for.
    pub sort: Option<Sort>,
}

/// An order by a filter column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sort {
    /// The column's place among the filter columns.
    pub filter: usize,
    /// Whether the largest value comes first. NULLs are last either way.
    pub descending: bool,
}

/// A set of rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// Every row.
    All,
    /// No row.
    Nothing,
    /// Words in a row within one column. A plain term is a phrase of one stem.
    Phrase {
        /// A place among the words columns, or any of them.
        column: Option<usize>,
        /// At least one.
        stems: Vec<String>,
    },
    /// Any word that starts so before stemming. It scores as the unstemmed words it stands for.
    Prefix {
        /// A place among the words columns, or any of them.
        column: Option<usize>,
        /// Normalised, and never empty.
        prefix: String,
    },
    /// A phrase whose last word is a prefix, such as `o'bri*`. It scores as one term.
    PhrasePrefix {
        /// A place among the words columns, or any of them.
        column: Option<usize>,
        /// The words before the prefix: at least one.
        stems: Vec<String>,
        /// Normalised, and never empty.
        prefix: String,
    },
    /// Rows whose sort key lies between two bounds, in byte order. NULL passes no filter, and
    /// `low` may lie above `high`.
    Filter {
        /// The column's place among the filter columns.
        filter: usize,
        /// The lower bound.
        low: Bound<Vec<u8>>,
        /// The upper bound.
        high: Bound<Vec<u8>>,
    },
    /// Rows in all of the sets.
    And(Vec<Node>),
    /// Rows in any of the sets.
    Or(Vec<Node>),
    /// Rows outside the set. Nothing below it scores, so two in a row do not cancel.
    Not(Box<Node>),
}

impl Node {
    /// `operator` over the operands, unless there are too few to need it.
    fn join(mut operands: Vec<Self>, operator: fn(Vec<Self>) -> Self) -> Option<Self> {
        if operands.len() > 1 { Some(operator(operands)) } else { operands.pop() }
    }
}
