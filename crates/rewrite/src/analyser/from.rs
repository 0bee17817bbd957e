//! `FROM` clauses: tables, subqueries, functions and joins.

use std::mem;

use pg_query::protobuf::{Alias, JoinExpr, RangeFunction, RangeVar};
use pg_query::{Node, NodeEnum};

use super::Analyser;
use crate::Intent;
use crate::catalog::{Name, Standing};
use crate::flow::Value;
use crate::refusal::{Refusal, Result, UNDEFINED_COLUMN, UNDEFINED_TABLE};
use crate::scope::{Field, Output, Range};
use crate::tree::{each, items, last_name, relation_name, strings};

/// A table or view, as far as it is known.
pub(super) struct Table {
    pub name: Name,
    pub output: Output,
}

impl Analyser<'_> {
    /// Adds the items of a `FROM` clause to the scope.
    pub(super) fn sources(&mut self, items: &[Node]) -> Result<()> {
        for item in items {
            let ranges = self.source_ranges(Some(item))?;
            self.scope.level().ranges.extend(ranges);
        }
        Ok(())
    }

    pub(super) fn table(&mut self, relation: &RangeVar) -> Result<Table> {
        let name = relation_name(relation);
        let found = self.catalog.resolve(&name).map_err(|r| r.at(relation.location))?;
        let Some(first) = found.first() else {
            if !name.is_system() {
                self.doubt(Refusal::unknown(UNDEFINED_TABLE, "a relation").at(relation.location));
            }
            return Ok(Table { name, output: Output::PARTIAL });
        };
        let mut output = Output::of(&first.columns);
        output.partial = found.iter().any(|relation| relation.standing == Standing::Disputed);
        if !found.iter().all(|other| other.has_columns_of(first)) {
            output = Output::PARTIAL;
        }
        let schema = name.schema.or_else(|| first.name.schema.clone().filter(|_| found.len() == 1));
        self.protected |= output.is_protected();
        Ok(Table { name: Name { schema, name: name.name }, output })
    }

    /// The names that one item brings into scope. The last has all its columns.
    fn source_ranges(&mut self, item: Option<&Node>) -> Result<Vec<Range>> {
        let range = match item.and_then(|item| item.node.as_ref()) {
            Some(NodeEnum::RangeVar(relation)) => self.named_relation(relation)?,
            Some(NodeEnum::JoinExpr(join)) => return self.join(join),
            Some(NodeEnum::RangeFunction(function)) => self.range_function(function)?,
            Some(NodeEnum::RangeSubselect(subquery)) => {
                let level = self.scope.level();
                let hidden = (!subquery.lateral).then(|| mem::take(&mut level.ranges));
                let output = self.optional_query(&subquery.subquery)?;
                self.scope.level().ranges.extend(hidden.into_iter().flatten());
                aliased("", &subquery.alias, output)?
            }
            Some(NodeEnum::RangeTableSample(sample)) => {
                self.plain(sample.args.iter().chain(sample.repeatable.as_deref()))?;
                return self.source_ranges(sample.relation.as_deref());
            }
            other => {
                self.unsupported();
                let alias = match other {
                    Some(NodeEnum::RangeTableFunc(table)) => &table.alias,
                    Some(NodeEnum::JsonTable(table)) => &table.alias,
                    _ => &None,
                };
                aliased("", alias, Output::PARTIAL)?
            }
        };
        Ok(vec![range])
    }

    fn named_relation(&mut self, relation: &RangeVar) -> Result<Range> {
        let cte = self.scope.cte(&relation.relname).filter(|_| relation.schemaname.is_empty());
        let (output, schema) = match cte.cloned() {
            Some(Some(output)) => (output, None),
            Some(None) => {
                let message = "a WITH query is used before it is defined";
                self.obscure(Refusal::unsafe_sql(message, "Put its definition first."));
                (Output::PARTIAL, None)
            }
            None => self.table(relation).map(|table| (table.output, table.name.schema))?,
        };
        Ok(Range { schema, ..aliased(&relation.relname, &relation.alias, output)? })
    }

    fn join(&mut self, join: &JoinExpr) -> Result<Vec<Range>> {
        let whole = |ranges: &[Range]| ranges.last().map(|r| r.output.clone()).unwrap_or_default();
        let left = self.source_ranges(join.larg.as_deref())?;
        let mut left_output = whole(&left);
        let siblings = self.scope.level().ranges.len();
        self.scope.level().ranges.extend(left);
        let right = self.source_ranges(join.rarg.as_deref())?;
        let mut right_output = whole(&right);
        self.scope.level().ranges.extend(right);

        // The condition sees the join's inputs, but not their siblings.
        let inputs = self.scope.level().ranges.split_off(siblings);
        let siblings = mem::replace(&mut self.scope.level().ranges, inputs);
        self.condition(&join.quals)?;
        let mut ranges = mem::replace(&mut self.scope.level().ranges, siblings);

        let mut shared: Vec<String> =
            strings(&join.using_clause).into_iter().map(Into::into).collect();
        if join.is_natural {
            let names = left_output.fields.iter().map(|field| field.name.clone());
            shared.extend(names.filter(|name| right_output.fields.iter().any(|f| f.name == *name)));
        }
        let mut output = Output::default();
        for name in shared {
            let sides = [&mut left_output, &mut right_output].map(|side| self.take(side, &name));
            self.flow.compare(&sides[0], &sides[1], &Intent::Equality)?;
            let value = self.flow.either(sides.into())?;
            output.fields.push(Field { name, value });
        }
        if let Some(alias) = &join.join_using_alias {
            ranges.push(Range::new(&alias.aliasname, output.clone()));
        }
        output.append(left_output)?;
        output.append(right_output)?;
        ranges.retain(|range| join.alias.is_none() && !range.name.is_empty());
        ranges.iter_mut().for_each(|range| range.qualified_only = true);
        ranges.push(aliased("", &join.alias, output)?);
        Ok(ranges)
    }

    /// Removes a column that a join merges.
    fn take(&mut self, side: &mut Output, name: &str) -> Value {
        match side.fields.iter().position(|field| field.name == name) {
            Some(place) => side.fields.remove(place).value,
            None if side.partial => Value::Plain,
            None => {
                self.doubt(Refusal::unknown(UNDEFINED_COLUMN, "a column in USING"));
                Value::Unknown
            }
        }
    }

    fn range_function(&mut self, range: &RangeFunction) -> Result<Range> {
        let mut output = Output::default();
        let mut name = "";
        let alias = range.alias.as_ref().filter(|_| range.functions.len() == 1);
        for pair in range.functions.iter().map(items) {
            let Some((function, definitions)) = pair.split_first() else { continue };
            let definitions = definitions.iter().flat_map(items).chain(&range.coldeflist);
            let definitions: Vec<_> = definitions.cloned().collect();
            let columns: Vec<_> = each!(ColumnDef in definitions)
                .map(|column| self.typed(&column.colname, &column.type_name))
                .collect();
            if let Some(NodeEnum::FuncCall(call)) = &function.node {
                name = last_name(&call.funcname);
            }
            let label = alias.map_or(name, |alias| &alias.aliasname);
            let mut returned = self.returned_columns(function, label)?;
            if !columns.is_empty() {
                returned = Output::of(&columns);
                if let Some(of) = columns.iter().find_map(|column| column.protected) {
                    self.flow.seal(&Value::Plain, of, None)?;
                }
            }
            output.append(returned)?;
        }
        if range.ordinality {
            output.append(Output::single("ordinality", Value::Plain))?;
        }
        aliased(name, &range.alias, output)
    }

    fn returned_columns(&mut self, function: &Node, label: &str) -> Result<Output> {
        let (value, name) = match &function.node {
            Some(NodeEnum::FuncCall(call)) if last_name(&call.funcname) == "unnest" => {
                let mut output = Output::default();
                for array in self.expressions(&call.args)? {
                    // The server spreads an array of rows over several columns.
                    let partial = call.args.len() == 1 && matches!(array, Value::Plain);
                    let label = if call.args.len() == 1 { label } else { "unnest" };
                    output.append(Output { partial, ..Output::single(label, array.element()) })?;
                }
                return Ok(output);
            }
            Some(NodeEnum::FuncCall(call)) => match self.function(call)? {
                (_, Some(columns)) => return Ok(columns),
                (value, None) => (value, last_name(&call.funcname)),
            },
            _ => (self.expression(function)?, ""),
        };
        let scalar = matches!(name, "generate_series" | "generate_subscripts");
        let partial = matches!(value, Value::Plain) && !scalar;
        Ok(Output { partial, ..Output::single(label, value) })
    }
}

pub(super) fn aliased(name: &str, alias: &Option<Alias>, output: Output) -> Result<Range> {
    Ok(match alias {
        Some(alias) => Range::new(&alias.aliasname, output.renamed(&strings(&alias.colnames))?),
        None => Range::new(name, output),
    })
}
