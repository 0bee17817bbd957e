//! Expressions, except for comparisons, casts and function calls.

use pg_query::protobuf::{AConst, AIndirection, CaseExpr, ColumnRef, ParamRef, WindowDef};
use pg_query::{Node, NodeEnum};

use super::Analyser;
use crate::Intent;
use crate::catalog::Type;
use crate::flow::{Value, What};
use crate::refusal::{Refusal, Result, UNDEFINED_COLUMN};
use crate::scope::{Lookup, Output};
use crate::tree::{self, each, strings};

impl Analyser<'_> {
    pub(super) fn expression(&mut self, node: &Node) -> Result<Value> {
        let Some(node) = &node.node else { return Ok(Value::NULL) };
        match node {
            NodeEnum::AConst(constant) => self.constant(constant),
            NodeEnum::ParamRef(parameter) => self.parameter(parameter),
            NodeEnum::ColumnRef(column) => self.column(column).map_err(|r| r.at(column.location)),
            NodeEnum::TypeCast(cast) => self.cast(cast).map_err(|r| r.at(cast.location)),
            NodeEnum::AExpr(operator) => {
                self.operator(operator).map_err(|r| r.at(operator.location))
            }
            NodeEnum::SubLink(link) => self.sublink(link).map_err(|r| r.at(link.location)),
            NodeEnum::FuncCall(call) => self.function(call).map(|(value, _)| value),
            NodeEnum::CaseExpr(case) => self.case(case).map_err(|r| r.at(case.location)),
            NodeEnum::AIndirection(path) => self.indirection(path),
            NodeEnum::CoalesceExpr(coalesce) => self.any_of(&coalesce.args),
            NodeEnum::AArrayExpr(array) => self.any_of(&array.elements).map(Value::gathered),
            NodeEnum::MinMaxExpr(extreme) => {
                let value = self.any_of(&extreme.args)?;
                self.flow.compare(&value, &value, &Intent::Order)?;
                self.flow.settle(&value)
            }
            NodeEnum::RowExpr(row) => {
                let values = self.expressions(&row.args)?;
                self.row(&values)
            }
            NodeEnum::NullTest(test) => {
                for hole in self.optional(&test.arg)?.holes() {
                    self.flow.items[hole.item].null_tested = true;
                }
                Ok(Value::Plain)
            }
            NodeEnum::BoolExpr(logic) => self.plain(&logic.args),
            NodeEnum::BooleanTest(test) => self.plain(test.arg.as_deref()),
            NodeEnum::CollateClause(collate) => self.plain(collate.arg.as_deref()),
            NodeEnum::NamedArgExpr(argument) => self.optional(&argument.arg),
            NodeEnum::XmlExpr(xml) => self.plain(xml.named_args.iter().chain(&xml.args)),
            NodeEnum::XmlSerialize(xml) => self.plain(xml.expr.as_deref()),
            NodeEnum::ResTarget(target) => self.optional(&target.val),
            NodeEnum::GroupingFunc(grouping) => {
                self.expressions(&grouping.args).and(Ok(Value::Plain))
            }
            NodeEnum::SortBy(sort) => self.optional(&sort.node),
            NodeEnum::SetToDefault(_) => Ok(Value::NULL),
            NodeEnum::SqlvalueFunction(function) => {
                // The precision in CURRENT_TIMESTAMP(3) is written like a type's.
                self.harmless.extend(self.source.type_name(function.location));
                Ok(Value::Plain)
            }
            NodeEnum::CurrentOfExpr(_) | NodeEnum::MergeSupportFunc(_) => Ok(Value::Plain),
            _ => {
                self.unsupported();
                Ok(Value::Plain)
            }
        }
    }

    pub(super) fn optional(&mut self, node: &Option<Box<Node>>) -> Result<Value> {
        node.as_ref().map_or(Ok(Value::NULL), |node| self.expression(node))
    }

    pub(super) fn expressions(&mut self, nodes: &[Node]) -> Result<Vec<Value>> {
        nodes.iter().map(|node| self.expression(node)).collect()
    }

    /// Expressions that the server computes with.
    pub(super) fn plain<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) -> Result<Value> {
        for node in nodes {
            let value = self.expression(node)?;
            self.flow.reveal(&value)?;
        }
        Ok(Value::Plain)
    }

    pub(super) fn condition(&mut self, node: &Option<Box<Node>>) -> Result<()> {
        self.plain(node.as_deref()).map(drop)
    }

    pub(super) fn window(&mut self, window: &WindowDef) -> Result<()> {
        self.expressions(&window.partition_clause)?;
        self.expressions(&window.order_clause)?;
        self.condition(&window.start_offset)?;
        self.condition(&window.end_offset)
    }

    /// A row as one value. Its fields are not followed any further.
    pub(super) fn row(&mut self, fields: &[Value]) -> Result<Value> {
        fields.iter().try_for_each(|field| self.flow.settle(field).map(drop))?;
        let protected = fields.iter().any(|field| field.protected().is_some());
        Ok(Value::stored(protected.then_some(Type::RECORD)))
    }

    /// The columns that `*` or `table.*` stands for; `None` for any other reference.
    pub(super) fn star(&mut self, column: &ColumnRef) -> Result<Option<Output>> {
        let qualifier = strings(&column.fields);
        if qualifier.len() == column.fields.len() {
            return Ok(None);
        }
        let ranges = match qualifier.as_slice() {
            [] => self.scope.level().visible().collect(),
            qualifier => self.scope.ranges(qualifier),
        };
        let mut output = if ranges.is_empty() { Output::PARTIAL } else { Output::default() };
        ranges.iter().try_for_each(|range| output.append(range.output.clone()))?;
        if ranges.is_empty() {
            self.doubt(Refusal::unknown(UNDEFINED_COLUMN, "a column").at(column.location));
        }
        Ok(Some(output))
    }

    pub(super) fn parameter(&mut self, parameter: &ParamRef) -> Result<Value> {
        let span = self.source.value(parameter.location)?;
        let what = What::Parameter(parameter.number.unsigned_abs() as usize);
        Ok(Value::Open(vec![self.flow.add(what, span, None)]))
    }

    fn constant(&mut self, constant: &AConst) -> Result<Value> {
        let Some((text, source)) = tree::constant(constant) else { return Ok(Value::NULL) };
        // The grammar makes constants of its own, for keywords such as EXTRACT's field.
        if constant.location < 0 {
            return Ok(Value::Plain);
        }
        let span = self.source.value(constant.location)?;
        Ok(Value::Open(vec![self.flow.add(What::Literal(text), span, source)]))
    }

    fn column(&mut self, column: &ColumnRef) -> Result<Value> {
        if let Some(output) = self.star(column)? {
            return self.row(&output.fields.into_iter().map(|f| f.value).collect::<Vec<_>>());
        }
        let mut qualifier = strings(&column.fields);
        let name = qualifier.pop().unwrap_or_default();
        match self.scope.column(&qualifier, name)? {
            Lookup::Found(value) => Ok(value),
            Lookup::Guessed => {
                let message = "a column is not known, and could be a misspelt encrypted one";
                let hint = "Check the spelling, or write its table's name or alias before it.";
                self.obscure(Refusal::new(UNDEFINED_COLUMN, message, hint).at(column.location));
                Ok(Value::Plain)
            }
            Lookup::Missing => {
                self.doubt(Refusal::unknown(UNDEFINED_COLUMN, "a column").at(column.location));
                Ok(Value::Unknown)
            }
        }
    }

    fn any_of(&mut self, nodes: &[Node]) -> Result<Value> {
        let values = self.expressions(nodes)?;
        self.flow.either(values)
    }

    fn case(&mut self, case: &CaseExpr) -> Result<Value> {
        let subject = case.arg.as_ref().map(|subject| self.expression(subject)).transpose()?;
        let mut results = Vec::new();
        for branch in each!(CaseWhen in case.args) {
            let test = self.optional(&branch.expr)?;
            match &subject {
                Some(subject) => self.flow.compare(subject, &test, &Intent::Equality)?,
                None => self.flow.reveal(&test)?,
            }
            results.push(self.optional(&branch.result)?);
        }
        results.push(self.optional(&case.defresult)?);
        self.flow.either(results)
    }

    fn indirection(&mut self, path: &AIndirection) -> Result<Value> {
        let whole = self.optional(&path.arg)?;
        let whole = self.flow.settle(&whole)?;
        self.part(whole.protected(), &path.indirection).map(Value::stored)
    }

    /// The type of a subscripted or selected part. Of encrypted things, only arrays have parts.
    pub(super) fn part(&mut self, whole: Option<Type>, path: &[Node]) -> Result<Option<Type>> {
        let subscripts: Vec<_> = each!(AIndices in path).collect();
        for subscript in &subscripts {
            self.condition(&subscript.lidx)?;
            self.condition(&subscript.uidx)?;
        }
        match whole {
            Some(of) if of.array && !path.is_empty() && subscripts.len() == path.len() => {
                Ok(Some(of.with_array(subscripts.iter().any(|subscript| subscript.is_slice))))
            }
            Some(_) if !path.is_empty() => self.flow.reveal(&Value::stored(whole)).map(|()| None),
            _ => Ok(whole),
        }
    }
}
