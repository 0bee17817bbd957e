//! A query checked against the index's layout, with its terms numbered and hashed.

use std::ops::{Bound, RangeBounds};

use super::{Order, Scoring};
use crate::Layout;
use crate::bits::Bits;
use crate::error::{Error, Result};
use crate::index::{Hash, WordOrder};
use crate::query::{Node, Sort};

pub(super) struct Plan<'a> {
    pub layout: &'a Layout,
    /// In the order of the query, which is the order in which scores are summed.
    pub terms: Vec<Term<'a>>,
    pub filters: Vec<Filter<'a>>,
    pub scoring: Option<Scoring>,
    pub sort: Option<Sort>,
    /// The most sets of rows that evaluation holds at once.
    pub depth: usize,
    root: Expr,
}

/// Stems in a row, then perhaps a word with a prefix. One of the two is there.
pub(super) struct Term<'a> {
    pub column: Option<usize>,
    pub stems: &'a [String],
    pub hashes: Vec<Hash>,
    pub prefix: Option<&'a str>,
    pub is_scored: bool,
}

pub(super) struct Filter<'a> {
    pub column: usize,
    bounds: (Bound<&'a [u8]>, Bound<&'a [u8]>),
}

/// Some rows that a plan can be evaluated on.
pub(super) trait Rows {
    fn count(&self) -> u32;

    /// The rows that hold the plan's `n`th term. Every term is asked for once, in order.
    fn with_term(&mut self, n: usize) -> Result<Bits>;

    fn passing(&mut self, filter: &Filter) -> Result<Bits>;
}

enum Expr {
    Term(usize),
    Filter(usize),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
}

impl<'a> Plan<'a> {
    pub fn new(
        layout: &'a Layout,
        words: &WordOrder,
        root: &'a Node,
        order: Option<Order>,
    ) -> Result<Self> {
        let (scoring, sort) = match order {
            None | Some(Order::Key) => (None, None),
            Some(Order::Score(scoring)) => (Some(scoring), None),
            Some(Order::Sort(sort, scoring)) => (scoring, Some(sort)),
        };
        let (terms, filters) = (Vec::new(), Vec::new());
        let mut plan =
            Self { layout, terms, filters, scoring, sort, depth: 0, root: Expr::Or(Vec::new()) };
        plan.root = plan.compile(root, scoring.is_some(), 2);
        for term in &mut plan.terms {
            term.hashes = term.stems.iter().map(|stem| words.stem(stem)).collect();
        }

        let mut filters =
            plan.filters.iter().map(|filter| filter.column).chain(sort.map(|s| s.filter));
        let mut columns = plan.terms.iter().filter_map(|term| term.column);
        if filters.any(|n| n >= layout.filters) || columns.any(|n| n >= layout.words) {
            return Err(Error::Limit("a query can name only the columns of its index".into()));
        }
        if !layout.positions && plan.terms.iter().any(Term::is_phrase) {
            return Err(Error::Limit("a phrase needs an index with positions".into()));
        }
        Ok(plan)
    }

    /// The rows that match, dead ones too. No branch is cut short: scores need every term's rows,
    /// and what is read must not show how the lists intersect.
    pub fn evaluate(&self, rows: &mut impl Rows) -> Result<Bits> {
        self.evaluate_expr(&self.root, rows)
    }

    fn evaluate_expr(&self, expr: &Expr, rows: &mut impl Rows) -> Result<Bits> {
        match expr {
            Expr::Term(n) => rows.with_term(*n),
            Expr::Filter(n) => rows.passing(&self.filters[*n]),
            Expr::Not(inner) => Ok(self.evaluate_expr(inner, rows)?.complement()),
            Expr::And(all) => {
                let joined = self.join(all, rows, Bits::intersection)?;
                Ok(joined.unwrap_or_else(|| Bits::all(rows.count())))
            }
            Expr::Or(any) => {
                Ok(self.join(any, rows, Bits::union)?.unwrap_or_else(|| Bits::none(rows.count())))
            }
        }
    }

    fn join(
        &self,
        operands: &[Expr],
        rows: &mut impl Rows,
        operator: fn(Bits, &Bits) -> Bits,
    ) -> Result<Option<Bits>> {
        let mut sets = operands.iter().map(|operand| self.evaluate_expr(operand, rows));
        let Some(first) = sets.next() else { return Ok(None) };
        sets.try_fold(first?, |joined, set| Ok(operator(joined, &set?))).map(Some)
    }

    fn compile(&mut self, node: &'a Node, is_scored: bool, depth: usize) -> Expr {
        self.depth = self.depth.max(depth);
        let mut each = |nodes: &'a [Node]| {
            nodes.iter().map(|node| self.compile(node, is_scored, depth + 1)).collect()
        };
        let (column, stems, prefix) = match node {
            Node::All => return Expr::And(Vec::new()),
            Node::Nothing => return Expr::Or(Vec::new()),
            Node::And(nodes) => return Expr::And(each(nodes)),
            Node::Or(nodes) => return Expr::Or(each(nodes)),
            Node::Not(node) => return Expr::Not(Box::new(self.compile(node, false, depth))),
            Node::Filter { filter, low, high } => {
                let bounds = (low.as_ref().map(Vec::as_slice), high.as_ref().map(Vec::as_slice));
                self.filters.push(Filter { column: *filter, bounds });
                return Expr::Filter(self.filters.len() - 1);
            }
            Node::Phrase { stems, .. } if stems.is_empty() => return Expr::Or(Vec::new()),
            Node::Phrase { column, stems } => (column, &stems[..], None),
            Node::Prefix { column, prefix } => (column, &[][..], Some(&prefix[..])),
            Node::PhrasePrefix { column, stems, prefix } => (column, &stems[..], Some(&prefix[..])),
        };
        self.terms.push(Term { column: *column, stems, hashes: Vec::new(), prefix, is_scored });
        Expr::Term(self.terms.len() - 1)
    }
}

impl Term<'_> {
    /// Whether the term is one stem, and so has one list.
    pub fn is_word(&self) -> bool {
        self.stems.len() == 1 && self.prefix.is_none()
    }

    /// Whether the term spans several words, and so needs positions.
    pub fn is_phrase(&self) -> bool {
        self.stems.len() + usize::from(self.prefix.is_some()) > 1
    }

    /// Whether the term is a prefix alone, and so scores as many words.
    pub fn is_prefix(&self) -> bool {
        self.stems.is_empty()
    }
}

impl Filter<'_> {
    #[inline]
    pub fn passes(&self, value: Option<&[u8]>) -> bool {
        value.is_some_and(|value| RangeBounds::<[u8]>::contains(&self.bounds, value))
    }
}
