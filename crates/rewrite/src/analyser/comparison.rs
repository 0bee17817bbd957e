//! Operators. Only comparisons take encrypted operands.

use pg_query::protobuf::{AExpr, AExprKind, SubLink, SubLinkType};
use pg_query::{Node, NodeEnum};

use super::Analyser;
use crate::Intent;
use crate::flow::Value;
use crate::refusal::{Refusal, Result};
use crate::scope::Output;
use crate::tree::{self, inner, items, last_name, strings};

impl Analyser<'_> {
    pub(super) fn operator(&mut self, operator: &AExpr) -> Result<Value> {
        use AExprKind::*;
        let (Some(left), Some(right)) = (&operator.lexpr, &operator.rexpr) else {
            return self.plain(operator.rexpr.as_deref());
        };
        let intent = match operator.kind() {
            AexprBetween | AexprNotBetween | AexprBetweenSym | AexprNotBetweenSym => {
                Some(Intent::Order)
            }
            _ => intent_of(last_name(&operator.name)),
        };
        if last_name(&operator.name) == "@@" {
            return self.text_match([left, right]);
        }
        let Some(intent) = intent else { return self.plain([&**left, &**right]) };
        let left = self.operands(left)?;
        match operator.kind() {
            AexprOpAny | AexprOpAll => {
                let element = self.expression(right)?.element();
                self.compare_rows(&left, &[element], &intent)?;
            }
            AexprLike | AexprIlike => self.like(&left, right, intent)?,
            _ => {
                for right in items(right) {
                    let right = self.operands(right)?;
                    self.compare_rows(&left, &right, &intent)?;
                }
            }
        }
        match (operator.kind(), left.as_slice()) {
            (AexprNullif, [value]) => self.flow.settle(value),
            (AexprNullif, row) => self.row(row),
            _ => Ok(Value::Plain),
        }
    }

    pub(super) fn sublink(&mut self, link: &SubLink) -> Result<Value> {
        let before = self.word_mark();
        let output = self.optional_query(&link.subselect)?;
        if link.sub_link_type() == SubLinkType::ExistsSublink {
            return Ok(Value::Plain);
        }
        let mut values = self.in_order(output)?;
        if let Some(test) = &link.testexpr {
            let left = self.operands(test)?;
            let operator = strings(&link.oper_name).pop().unwrap_or("=");
            if operator == "@@" && self.names_filter() {
                self.require_trapdoor(before, &values)?;
            }
            match intent_of(operator) {
                Some(intent) => self.compare_rows(&left, &values, &intent)?,
                None => left.iter().chain(&values).try_for_each(|v| self.flow.reveal(v))?,
            }
            return Ok(Value::Plain);
        }
        let value = if values.len() == 1 { values.remove(0) } else { self.row(&values)? };
        Ok(if link.sub_link_type() == SubLinkType::ArraySublink { value.gathered() } else { value })
    }

    /// The fields of a row or of a subquery, or else the one value.
    pub(super) fn operands(&mut self, node: &Node) -> Result<Vec<Value>> {
        match &node.node {
            Some(NodeEnum::RowExpr(row)) => self.expressions(&row.args),
            Some(NodeEnum::SubLink(link)) if link.sub_link_type() == SubLinkType::ExprSublink => {
                let output = self.optional_query(&link.subselect)?;
                self.in_order(output)
            }
            _ => Ok(vec![self.expression(node)?]),
        }
    }

    /// The values of a query's columns, or one plain value if their positions are not known.
    fn in_order(&mut self, output: Output) -> Result<Vec<Value>> {
        output.check_positions()?;
        let values: Vec<Value> = output.fields.into_iter().map(|field| field.value).collect();
        if output.partial { Ok(vec![self.row(&values)?]) } else { Ok(values) }
    }

    fn compare_rows(&mut self, left: &[Value], right: &[Value], intent: &Intent) -> Result<()> {
        if left.len() != right.len() {
            return left.iter().chain(right).try_for_each(|value| self.flow.reveal(value));
        }
        for (left, right) in left.iter().zip(right) {
            if matches!(intent, Intent::Like { .. }) && matches!(left, Value::Open(_)) {
                // The worker matches stored values against patterns, not the other way round.
                self.flow.reveal(right)?;
            }
            self.flow.compare(left, right, intent)?;
        }
        Ok(())
    }

    /// The grammar turns `pattern ESCAPE c` into a call, which the server could not make on a
    /// sealed pattern. So the clause is removed, and applied by whoever seals.
    fn like(&mut self, left: &[Value], right: &Node, mut intent: Intent) -> Result<()> {
        let mut pattern = right;
        if let (Some(NodeEnum::FuncCall(call)), [Value::Sealed(..)]) = (&right.node, left)
            && let ([unescaped, clause], Intent::Like { escape, .. }) = (&*call.args, &mut intent)
            && strings(&call.funcname) == ["pg_catalog", "like_escape"]
        {
            *escape = self.remove_escape(clause)?;
            pattern = unescaped;
        }
        let pattern = self.expression(pattern)?;
        self.compare_rows(left, &[pattern], &intent)
    }

    fn remove_escape(&mut self, clause: &Node) -> Result<Option<char>> {
        if let Some(NodeEnum::AConst(constant)) = &clause.node
            && let Some((text, None)) = tree::constant(constant)
            && text.chars().count() <= 1
            && let Some(keyword) = self.source.index(constant.location)?.checked_sub(1)
            && self.source.symbol(keyword) == pg_query::protobuf::Token::Escape
        {
            let start = self.source.between(keyword, keyword)?.start;
            let span = start..self.source.value(constant.location)?.end;
            self.harmless.push(span.clone());
            self.replace(span, String::new());
            return Ok(text.chars().next());
        }
        Err(Refusal::unsafe_sql(
            "ESCAPE on an encrypted column must be a literal of at most one character",
            "Write it as ESCAPE '!', or escape the pattern with backslashes.",
        ))
    }

    /// The source of `SET (a, b) = source`, which the tree repeats for each column.
    pub(super) fn multiple_assignment(&mut self, node: &Option<Box<Node>>) -> Result<Vec<Value>> {
        match inner(node) {
            Some(NodeEnum::MultiAssignRef(multiple)) => match &multiple.source {
                Some(source) if multiple.colno == 1 => {
                    let values = self.operands(source)?;
                    if values.len() == multiple.ncolumns as usize {
                        return Ok(values);
                    }
                    values.iter().try_for_each(|value| self.flow.reveal(value))?;
                    Ok(vec![Value::Plain; multiple.ncolumns as usize])
                }
                _ => Ok(Vec::new()),
            },
            _ => Ok(vec![self.optional(node)?]),
        }
    }
}

fn intent_of(operator: &str) -> Option<Intent> {
    match operator {
        "=" | "<>" => Some(Intent::Equality),
        "<" | "<=" | ">" | ">=" => Some(Intent::Order),
        "~~" | "!~~" => Some(Intent::Like { fold: false, escape: Some('\\') }),
        "~~*" | "!~~*" => Some(Intent::Like { fold: true, escape: Some('\\') }),
        _ => None,
    }
}
