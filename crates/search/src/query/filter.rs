//! Parses the conditions on a filter column into bounds on its sort keys.

use std::ops::Bound::{self, Excluded, Included, Unbounded};

use bsse_value::Kind;

use super::columns::spelling;
use super::cursor::{Cursor, Text};
use super::error::Fault;
use super::{Node, QueryError, Schema};

type Edge = Bound<Vec<u8>>;

/// One filter column.
pub(super) struct Filter<'a> {
    place: usize,
    name: &'a str,
    kind: Kind,
}

impl<'a> Filter<'a> {
    pub fn new(schema: &Schema<'a>, place: usize) -> Self {
        let (name, kind) = &schema.filters[place];
        Self { place, name, kind: *kind }
    }

    /// Whether a comparison or a range starts here.
    pub fn starts_condition(cursor: Cursor) -> bool {
        cursor.rest().starts_with(['=', '<', '>', '[', '{']) || cursor.rest().starts_with("!=")
    }

    /// Whether the minus that comes next is the sign of a value, as in `size:(-5 OR 5)`.
    pub fn starts_negative_value(&self, mut cursor: Cursor) -> bool {
        let any_text_fits =
            matches!(self.kind, Kind::Text | Kind::Citext | Kind::Char | Kind::Bytea | Kind::Other);
        !any_text_fits && cursor.text().is_ok_and(|text| self.kind.filter_span(&text.value).is_ok())
    }

    /// Parses a comparison or a range.
    pub fn condition(&self, cursor: &mut Cursor) -> Result<Node, QueryError> {
        let start = cursor.at;
        let rest = cursor.rest();
        let sign = &rest[..rest.len() - rest.trim_start_matches(['<', '>', '=', '!']).len()];
        cursor.eat(sign);
        if !matches!(sign, "" | "=" | "<" | "<=" | ">" | ">=") {
            return Err(cursor.error(Fault::UnknownComparison, start));
        }
        if sign != "=" {
            self.require_order(cursor, start)?;
        }
        if sign.is_empty() {
            return self.range(cursor);
        }
        let text = value(cursor, &[], start)?;
        let span = self.span(cursor, &text)?;
        Ok(match sign {
            "=" => self.between(Some(span.0), Some(span.1)),
            ">" | ">=" => self.between(lower(span, sign == ">="), Some(Unbounded)),
            _ => self.between(Some(Unbounded), upper(span, sign == "<=")),
        })
    }

    /// The rows that have this value, or any value if it is a star.
    pub fn equal(&self, cursor: &Cursor, text: &Text) -> Result<Node, QueryError> {
        let (low, high) =
            if text.is_lone_star() { (Unbounded, Unbounded) } else { self.span(cursor, text)? };
        Ok(self.between(Some(low), Some(high)))
    }

    pub fn require_order(&self, cursor: &Cursor, at: usize) -> Result<(), QueryError> {
        if self.kind.is_ordered() {
            Ok(())
        } else {
            Err(cursor.error(Fault::Unordered(spelling(self.name)), at))
        }
    }

    fn range(&self, cursor: &mut Cursor) -> Result<Node, QueryError> {
        let start = cursor.at;
        // Points at what stands in the way, or at the bracket if the query just ends.
        let broken = |cursor: &Cursor, fault| {
            cursor.error(fault, cursor.peek().map_or(start, |_| cursor.at))
        };
        let bound = |cursor: &mut Cursor| {
            cursor.skip_space();
            if cursor.sees("TO") {
                return Err(cursor.error(Fault::NoValue, cursor.at));
            }
            let text = value(cursor, &[']', '}'], start)?;
            cursor.skip_space();
            Ok(text)
        };

        let from_inclusive = cursor.eat("[") || !cursor.eat("{");
        let from = bound(cursor)?;
        if !cursor.eat_keyword("TO") {
            return Err(broken(cursor, Fault::RangeWithoutTo));
        }
        let to = bound(cursor)?;
        let to_inclusive = cursor.eat("]");
        if !to_inclusive && !cursor.eat("}") {
            return Err(broken(cursor, Fault::UnclosedRange));
        }

        let edge = |text: &Text, side: fn((Edge, Edge), bool) -> Option<Edge>, inclusive| {
            if text.is_lone_star() {
                return Ok(Some(Unbounded));
            }
            self.span(cursor, text).map(|span| side(span, inclusive))
        };
        Ok(self.between(edge(&from, lower, from_inclusive)?, edge(&to, upper, to_inclusive)?))
    }

    /// The sort keys that a value stands for: one, or a whole day's.
    fn span(&self, cursor: &Cursor, text: &Text) -> Result<(Edge, Edge), QueryError> {
        if let Some(star) = text.star {
            return Err(cursor.error(Fault::StarInFilter, star));
        }
        self.kind
            .filter_span(&text.value)
            .map_err(|error| cursor.error(Fault::BadValue(spelling(self.name), error), text.start))
    }

    fn between(&self, low: Option<Edge>, high: Option<Edge>) -> Node {
        match (low, high) {
            (Some(low), Some(high)) => Node::Filter { filter: self.place, low, high },
            _ => Node::Nothing,
        }
    }
}

/// Reads a value that the operator at `operator` requires.
fn value(cursor: &mut Cursor, stops: &[char], operator: usize) -> Result<Text, QueryError> {
    let text = cursor.text_until(stops)?;
    if cursor.at == text.start { Err(cursor.error(Fault::NoValue, operator)) } else { Ok(text) }
}

/// The lower bound of what lies in or above a span, or else only above it.
fn lower((first, last): (Edge, Edge), inclusive: bool) -> Option<Edge> {
    if inclusive { Some(first) } else { beyond(last) }
}

/// The upper bound of what lies in or below a span, or else only below it.
fn upper((first, last): (Edge, Edge), inclusive: bool) -> Option<Edge> {
    if inclusive { Some(last) } else { beyond(first) }
}

/// The same edge seen from its other side, if anything is there.
fn beyond(edge: Edge) -> Option<Edge> {
    match edge {
        Included(key) => Some(Excluded(key)),
        Excluded(key) => Some(Included(key)),
        Unbounded => None,
    }
}
