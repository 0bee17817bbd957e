//! The walk over one statement. Each submodule adds the methods for one part of SQL.

mod alter;
mod calls;
mod cast;
mod comparison;
mod copy;
mod create;
mod edits;
mod expression;
mod from;
mod function;
mod prepare;
mod routine;
mod select;
mod trapdoor;
mod utility;
mod write;

use std::borrow::Cow;

use pg_query::{Node, NodeEnum};

use crate::flow::Flow;
use crate::plan::Piece;
use crate::refusal::{Refusal, Result};
use crate::scope::{Level, Scope};
use crate::source::{Source, Span};
use crate::{Action, Call, Catalog, Context, Statement};

pub(crate) struct Analyser<'a> {
    source: Source<'a>,
    context: Context<'a>,
    /// Owned once the statement has changed it.
    catalog: Cow<'a, Catalog>,
    scope: Scope,
    flow: Flow,
    /// Whether the statement touches anything protected.
    protected: bool,
    /// Whether comments must go even if it does not.
    hushed: bool,
    /// The first name that was not found. It might be meant for something protected, so it refuses
    /// any statement that has a value to lose.
    doubt: Option<Refusal>,
    /// The first construct that was not understood, which refuses a protected statement.
    obscurity: Option<Refusal>,
    /// The constants that are known to be no values, such as the length in `varchar(10)`.
    harmless: Vec<Span>,
    edits: Vec<(Span, Vec<Piece>)>,
    headlines: Vec<Call>,
    /// How many calls of `bsse_trapdoor` the walk has met.
    trapdoors: usize,
}

impl<'a> Analyser<'a> {
    pub fn new(source: Source<'a>, context: Context<'a>, hushed: bool) -> Self {
        Self {
            source,
            context,
            catalog: Cow::Borrowed(context.catalog),
            scope: Scope::default(),
            flow: Flow::default(),
            protected: false,
            hushed,
            doubt: None,
            obscurity: None,
            harmless: Vec::new(),
            edits: Vec::new(),
            headlines: Vec::new(),
            trapdoors: 0,
        }
    }

    pub fn run(mut self, node: &Node) -> Result<Statement> {
        let declared = self.context.parameters;
        let (action, parameter_count, parameters) = if let Some(calls) = self.calls(node)? {
            self.protected = true;
            (Action::Calls(calls), self.parameter_count(declared)?, Vec::new())
        } else if let Some(NodeEnum::PrepareStmt(prepare)) = &node.node {
            (self.prepare(prepare)?, declared.unwrap_or(0), Vec::new())
        } else {
            let action = self.statement(node)?;
            self.resolve_doubts()?;
            let count = self.parameter_count(declared)?;
            (action, count, self.seal_items(count, declared.is_some() && is_query(node))?)
        };
        let pieces = if matches!(action, Action::Calls(_)) { Vec::new() } else { self.pieces()? };
        let catalog = match self.catalog {
            Cow::Owned(changed) => Some(changed),
            Cow::Borrowed(_) => None,
        };
        let protected = self.protected || self.hushed;
        let (headlines, text) = (self.headlines, self.source.without_comments());
        let copies_in = matches!(&node.node,
            Some(NodeEnum::CopyStmt(copy)) if copy.is_from && copy.filename.is_empty());
        Ok(Statement {
            copies_in,
            protected,
            action,
            parameter_count,
            parameters,
            catalog,
            headlines,
            text,
            pieces,
        })
    }

    fn doubt(&mut self, refusal: Refusal) {
        self.doubt.get_or_insert(refusal);
    }

    fn obscure(&mut self, refusal: Refusal) {
        self.obscurity.get_or_insert(refusal);
    }

    /// Notes a construct that the walk does not enter.
    fn unsupported(&mut self) {
        self.protected |= self.names_protected();
        self.obscure(Refusal::unsafe_sql(
            "the statement touches something encrypted, and has a construct that cannot be analysed",
            "Move that construct to a statement of its own, which names nothing encrypted.",
        ));
    }

    fn resolve_doubts(&mut self) -> Result<()> {
        let unseen = self.obscurity.is_some() && self.source.has_values();
        let at_stake = self.protected || unseen || !self.flow.items.is_empty();
        match (self.doubt.take(), self.obscurity.take()) {
            (Some(doubt), _) if at_stake => Err(doubt),
            (_, Some(obscurity)) if self.protected => Err(obscurity),
            _ => Ok(()),
        }
    }

    /// Whether the statement's text, understood or not, names anything protected.
    fn names_protected(&self) -> bool {
        use pg_query::protobuf::Token::Uident;
        self.catalog.is_named_in(self.source.text(self.source.span()))
            || self.source.tokens.iter().any(|token| token.symbol == Uident)
    }

    /// Runs `walk` in a scope of its own.
    fn nested<T>(&mut self, walk: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scope.levels.push(Level::default());
        let result = walk(self);
        self.scope.levels.pop();
        result
    }
}

/// Whether the statement is of a kind that takes parameters.
fn is_query(node: &Node) -> bool {
    use NodeEnum::{DeleteStmt, InsertStmt, MergeStmt, SelectStmt, UpdateStmt};
    matches!(
        node.node,
        Some(SelectStmt(_) | InsertStmt(_) | UpdateStmt(_) | DeleteStmt(_) | MergeStmt(_))
    )
}
