//! Queries: `SELECT`, `VALUES`, set operations and `WITH`.

use pg_query::protobuf::{CommonTableExpr, SelectStmt, SetOperation, WithClause};
use pg_query::{Node, NodeEnum};

use super::Analyser;
use crate::flow::Value;
use crate::refusal::{Refusal, Result, SYNTAX_ERROR};
use crate::scope::{Field, Output, Range};
use crate::tree::{self, each, inner, items, strings};

impl Analyser<'_> {
    /// Any statement that yields rows.
    pub(super) fn query(&mut self, node: &Node) -> Result<Output> {
        self.nested(|this| match &node.node {
            Some(NodeEnum::SelectStmt(select)) => this.select(select),
            Some(NodeEnum::InsertStmt(insert)) => this.insert(insert),
            Some(NodeEnum::UpdateStmt(update)) => this.update(update),
            Some(NodeEnum::DeleteStmt(delete)) => this.delete(delete),
            Some(NodeEnum::MergeStmt(merge)) => this.merge(merge),
            Some(NodeEnum::ExecuteStmt(execute)) => this.execute(execute),
            _ => {
                this.unsupported();
                Ok(Output::PARTIAL)
            }
        })
    }

    pub(super) fn optional_query(&mut self, node: &Option<Box<Node>>) -> Result<Output> {
        node.as_ref().map_or(Ok(Output::default()), |node| self.query(node))
    }

    pub(super) fn targets(&mut self, targets: &[Node]) -> Result<Output> {
        let mut output = Output::default();
        for target in each!(ResTarget in targets) {
            let star = match inner(&target.val) {
                Some(NodeEnum::ColumnRef(column)) => self.star(column)?,
                Some(NodeEnum::AIndirection(path))
                    if each!(AStar in path.indirection).count() > 0 =>
                {
                    self.condition(&target.val)?;
                    Some(Output::PARTIAL)
                }
                _ => None,
            };
            output.append(match star {
                Some(columns) => columns,
                None if target.name.is_empty() => {
                    Output::single(&tree::label(&target.val), self.optional(&target.val)?)
                }
                None => Output::single(&target.name, self.optional(&target.val)?),
            })?;
        }
        Ok(output)
    }

    pub(super) fn with(&mut self, with: &Option<WithClause>) -> Result<()> {
        let Some(with) = with else { return Ok(()) };
        let ctes: Vec<_> = each!(CommonTableExpr in with.ctes).collect();
        if with.recursive {
            // Each may refer to a later one, which hides any table of its name but is not known yet.
            let later = ctes.iter().map(|cte| (cte.ctename.clone(), None));
            self.scope.level().ctes.extend(later);
        }
        for cte in ctes {
            let mut output = match inner(&cte.ctequery) {
                Some(NodeEnum::SelectStmt(select)) if with.recursive && select.larg.is_some() => {
                    self.nested(|this| this.recursive(cte, select))?
                }
                _ => self.optional_query(&cte.ctequery)?.renamed(&strings(&cte.aliascolnames))?,
            };
            if cte.search_clause.is_some() || cte.cycle_clause.is_some() {
                self.unsupported();
                output.partial = true;
            }
            self.scope.level().ctes.push((cte.ctename.clone(), Some(output)));
        }
        Ok(())
    }

    /// The first arm fixes the types, as it does on the server.
    fn recursive(&mut self, cte: &CommonTableExpr, select: &SelectStmt) -> Result<Output> {
        self.with(&select.with_clause)?;
        let mut first = self.arm(&select.larg)?.renamed(&strings(&cte.aliascolnames))?;
        for field in &mut first.fields {
            field.value = self.flow.settle(&field.value)?;
        }
        self.scope.level().ctes.push((cte.ctename.clone(), Some(first.clone())));
        let second = self.arm(&select.rarg)?;
        let output = self.combine(first, second)?;
        self.order_and_limit(select, &output).map(|()| output)
    }

    fn select(&mut self, select: &SelectStmt) -> Result<Output> {
        self.with(&select.with_clause)?;
        let output = if select.op() != SetOperation::SetopNone {
            let (left, right) = (self.arm(&select.larg)?, self.arm(&select.rarg)?);
            self.combine(left, right)?
        } else if !select.values_lists.is_empty() {
            let output = self.values(&select.values_lists)?;
            self.scope.level().ranges.push(Range::new("*VALUES*", output.clone()));
            output
        } else {
            self.sources(&select.from_clause)?;
            let output = self.targets(&select.target_list)?;
            self.condition(&select.where_clause)?;
            self.keys(&select.group_clause, &output)?;
            self.condition(&select.having_clause)?;
            each!(WindowDef in select.window_clause).try_for_each(|window| self.window(window))?;
            self.keys(&select.distinct_clause, &output)?;
            output
        };
        self.order_and_limit(select, &output)?;
        Ok(output)
    }

    fn arm(&mut self, arm: &Option<Box<SelectStmt>>) -> Result<Output> {
        arm.as_ref().map_or(Ok(Output::PARTIAL), |arm| self.nested(|this| this.select(arm)))
    }

    fn order_and_limit(&mut self, select: &SelectStmt, output: &Output) -> Result<()> {
        self.keys(&select.sort_clause, output)?;
        self.condition(&select.limit_offset)?;
        self.condition(&select.limit_count)
    }

    /// Keys for sorting or grouping. The worker decides whether encrypted ones are allowed.
    fn keys(&mut self, keys: &[Node], output: &Output) -> Result<()> {
        for key in keys {
            match &key.node {
                Some(NodeEnum::SortBy(sort)) => {
                    self.keys(sort.node.as_deref().map_or(&[], std::slice::from_ref), output)?;
                }
                Some(NodeEnum::GroupingSet(set)) => self.keys(&set.content, output)?,
                Some(NodeEnum::RowExpr(row)) => self.keys(&row.args, output)?,
                Some(NodeEnum::ColumnRef(column))
                    if output.fields.iter().any(|f| strings(&column.fields) == [&f.name]) => {}
                _ => drop(self.expression(key)?),
            }
        }
        Ok(())
    }

    fn values(&mut self, rows: &[Node]) -> Result<Output> {
        let mut columns = vec![Vec::new(); rows.first().map_or(0, |row| items(row).len())];
        for row in rows.iter().map(items) {
            if row.len() != columns.len() {
                self.obscure(uneven("the rows of VALUES"));
            }
            for (column, value) in columns.iter_mut().zip(self.expressions(row)?) {
                column.push(value);
            }
        }
        let mut output = Output::default();
        for (place, values) in columns.into_iter().enumerate() {
            let value = self.flow.either(values)?;
            output.fields.push(Field { name: format!("column{}", place + 1), value });
        }
        Ok(output)
    }

    /// The columns of a set operation.
    fn combine(&mut self, mut left: Output, right: Output) -> Result<Output> {
        if left.partial || right.partial || left.fields.len() != right.fields.len() {
            self.obscure(uneven("the arms of a set operation"));
            left.fields.iter_mut().for_each(|field| field.value = Value::Plain);
            return Ok(left);
        }
        for (left, right) in left.fields.iter_mut().zip(right.fields) {
            let values = vec![std::mem::replace(&mut left.value, Value::Plain), right.value];
            left.value = self.flow.either(values)?;
        }
        Ok(left)
    }
}

pub(super) fn uneven(what: &str) -> Refusal {
    let message = format!("{what} do not have the same number of columns");
    Refusal::new(SYNTAX_ERROR, message, "Name each column, and give one value for each.").stale()
}
