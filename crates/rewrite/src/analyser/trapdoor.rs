//! Keeps back a word that is meant for a device's filter but lacks its `bsse_trapdoor`.
//!
//! The walk does not follow plain types, and `@@` is also PostgreSQL's own text search. So a
//! statement that names a filter column is held to be testing it, unless it shows otherwise.

use pg_query::{Node, NodeEnum};

use super::Analyser;
use crate::flow::Value;
use crate::refusal::{Refusal, Result};
use crate::tree::last_name;

/// How many literals and parameters, and how many trapdoors, the walk had met at some point.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    items: usize,
    trapdoors: usize,
}

impl Analyser<'_> {
    /// The operator `@@`.
    pub(super) fn text_match(&mut self, operands: [&Node; 2]) -> Result<Value> {
        let before = self.word_mark();
        let values = [self.expression(operands[0])?, self.expression(operands[1])?];
        let is_filter = |node: &Node| {
            matches!(&node.node, Some(NodeEnum::ColumnRef(column))
                if self.catalog.filter_names.contains(last_name(&column.fields)))
        };
        if operands.into_iter().any(is_filter)
            || self.names_filter() && !operands.into_iter().any(is_text_search)
        {
            self.require_trapdoor(before, &values)?;
        }
        values.iter().try_for_each(|value| self.flow.reveal(value))?;
        Ok(Value::Plain)
    }

    pub(super) fn word_mark(&self) -> Mark {
        Mark { items: self.flow.items.len(), trapdoors: self.trapdoors }
    }

    pub(super) fn names_filter(&self) -> bool {
        self.catalog.is_filter_named_in(self.source.text(self.source.span()))
    }

    /// Refuses `values`, which were walked since `before`, if they have a constant and no trapdoor.
    pub(super) fn require_trapdoor(&self, before: Mark, values: &[Value]) -> Result<()> {
        let has_constant = self.flow.items.len() > before.items
            || values.iter().any(|value| !value.holes().is_empty());
        if !has_constant || self.trapdoors > before.trapdoors {
            return Ok(());
        }
        Err(Refusal::unsafe_sql(
            "a word for a device's filter would reach the server in the clear",
            "Write bsse_trapdoor(name, word). If this is PostgreSQL's own @@, cast its operand to \
             tsquery or jsonpath.",
        ))
    }
}

/// Whether the operand is written as one of PostgreSQL's own `@@`.
fn is_text_search(operand: &Node) -> bool {
    let name = match &operand.node {
        Some(NodeEnum::FuncCall(call)) => last_name(&call.funcname),
        Some(NodeEnum::TypeCast(cast)) => {
            cast.type_name.as_ref().map_or("", |t| last_name(&t.names))
        }
        _ => "",
    };
    ["tsquery", "tsvector", "jsonpath"].iter().any(|ending| name.ends_with(ending))
}
