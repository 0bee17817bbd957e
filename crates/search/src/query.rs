//! The query language, which `docs/queries.md` describes, and the tree it parses to.

use std::ops::Bound;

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
    /// Rows outside the set.
    Not(Box<Node>),
}
