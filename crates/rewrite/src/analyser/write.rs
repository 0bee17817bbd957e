//! `INSERT`, `UPDATE`, `DELETE` and `MERGE`.

use std::collections::VecDeque;

use pg_query::Node;
use pg_query::protobuf::{
    CmdType, DeleteStmt, InsertStmt, MergeStmt, OnConflictClause, RangeVar, ResTarget,
    ReturningClause, ReturningOptionKind, UpdateStmt,
};

use super::Analyser;
use super::from::{Table, aliased};
use super::select::uneven;
use crate::Intent;
use crate::flow::Value;
use crate::refusal::{Refusal, Result, UNDEFINED_COLUMN};
use crate::scope::{Field, Output, Range, unknown_positions};
use crate::source::syntax_error;
use crate::tree::each;

impl Analyser<'_> {
    pub(super) fn insert(&mut self, insert: &InsertStmt) -> Result<Output> {
        self.with(&insert.with_clause)?;
        let rows = self.optional_query(&insert.select_stmt)?;
        let table = self.target(&insert.relation)?;
        self.store_row(&table, &insert.cols, rows)?;
        if let Some(conflict) = &insert.on_conflict_clause {
            self.on_conflict(&table, conflict)?;
        }
        self.returning(&table, &insert.returning_clause)
    }

    pub(super) fn update(&mut self, update: &UpdateStmt) -> Result<Output> {
        self.with(&update.with_clause)?;
        let table = self.target(&update.relation)?;
        self.sources(&update.from_clause)?;
        self.set(&table, &update.target_list)?;
        self.condition(&update.where_clause)?;
        self.returning(&table, &update.returning_clause)
    }

    pub(super) fn delete(&mut self, delete: &DeleteStmt) -> Result<Output> {
        self.with(&delete.with_clause)?;
        let table = self.target(&delete.relation)?;
        self.sources(&delete.using_clause)?;
        self.condition(&delete.where_clause)?;
        self.returning(&table, &delete.returning_clause)
    }

    pub(super) fn merge(&mut self, merge: &MergeStmt) -> Result<Output> {
        self.with(&merge.with_clause)?;
        self.sources(merge.source_relation.as_deref().map_or(&[], std::slice::from_ref))?;
        let table = self.target(&merge.relation)?;
        self.condition(&merge.join_condition)?;
        for clause in each!(MergeWhenClause in merge.merge_when_clauses) {
            // A source row without a match does not see the target.
            let unmatched = clause.match_kind()
                == pg_query::protobuf::MergeMatchKind::MergeWhenNotMatchedByTarget;
            let hidden = self.scope.level().ranges.pop_if(|_| unmatched);
            self.condition(&clause.condition)?;
            if clause.command_type() == CmdType::CmdInsert {
                let values = self.expressions(&clause.values)?.into_iter();
                let fields = values.map(|value| Field { name: String::new(), value }).collect();
                self.store_row(&table, &clause.target_list, Output { fields, partial: false })?;
            } else {
                self.set(&table, &clause.target_list)?;
            }
            self.scope.level().ranges.extend(hidden);
        }
        self.returning(&table, &merge.returning_clause)
    }

    /// Finds the table that a statement acts on, and brings it into scope.
    pub(super) fn target(&mut self, relation: &Option<RangeVar>) -> Result<Table> {
        let relation = relation.as_ref().ok_or_else(syntax_error)?;
        let table = self.table(relation)?;
        let range = aliased(&relation.relname, &relation.alias, table.output.clone())?;
        self.scope.level().ranges.push(range);
        Ok(table)
    }

    /// The value goes into the column, or the part of it that `path` selects.
    pub(super) fn store(
        &mut self,
        table: &Table,
        column: &str,
        path: &[Node],
        value: &Value,
    ) -> Result<()> {
        let whole = self.column_of(table, column);
        let part = self.part(whole.protected(), path)?;
        if matches!(whole, Value::Unknown) {
            return Ok(());
        }
        self.flow.assign(value, part, Intent::Store(Some(table.name.column(column))))
    }

    pub(super) fn column_of(&mut self, table: &Table, name: &str) -> Value {
        match table.output.fields.iter().find(|field| field.name == name) {
            Some(field) => field.value.clone(),
            None if table.output.partial && !table.output.is_protected() => Value::Plain,
            None => {
                let what = format!("a column of \"{}\"", table.name.name);
                self.doubt(Refusal::unknown(UNDEFINED_COLUMN, &what));
                Value::Unknown
            }
        }
    }

    fn store_target(&mut self, table: &Table, target: &ResTarget, value: &Value) -> Result<()> {
        self.store(table, &target.name, &target.indirection, value)
            .map_err(|r| r.at(target.location))
    }

    fn store_row(&mut self, table: &Table, columns: &[Node], row: Output) -> Result<()> {
        let targets: Vec<_> = each!(ResTarget in columns).collect();
        let values = || row.fields.iter().map(|field| &field.value);
        if row.partial || targets.is_empty() && table.output.partial {
            if !row.fields.is_empty() || row.partial {
                self.obscure(unknown_positions());
            }
            return Ok(());
        }
        if targets.is_empty() {
            if row.fields.len() > table.output.fields.len() {
                self.doubt(uneven("the table and the rows to insert"));
            }
            let mut pairs = table.output.fields.iter().zip(values());
            return pairs
                .try_for_each(|(column, value)| self.store(table, &column.name, &[], value));
        }
        if targets.len() != row.fields.len() {
            self.obscure(uneven("the column list and the rows to insert"));
        }
        targets.iter().zip(values()).try_for_each(|(to, value)| self.store_target(table, to, value))
    }

    fn set(&mut self, table: &Table, assignments: &[Node]) -> Result<()> {
        let mut values = VecDeque::new();
        for target in each!(ResTarget in assignments) {
            values.extend(self.multiple_assignment(&target.val)?);
            self.store_target(table, target, &values.pop_front().unwrap_or(Value::Plain))?;
        }
        Ok(())
    }

    fn on_conflict(&mut self, table: &Table, conflict: &OnConflictClause) -> Result<()> {
        if let Some(infer) = &conflict.infer {
            each!(IndexElem in infer.index_elems).try_for_each(|key| self.condition(&key.expr))?;
            self.condition(&infer.where_clause)?;
        }
        self.scope.level().ranges.push(Range::new("excluded", table.output.clone()));
        self.set(table, &conflict.target_list)?;
        self.condition(&conflict.where_clause)?;
        self.scope.level().ranges.pop();
        Ok(())
    }

    /// From PostgreSQL 18 on, `old` and `new` name the row too, unless they are renamed or taken.
    fn returning(&mut self, table: &Table, clause: &Option<ReturningClause>) -> Result<Output> {
        use ReturningOptionKind::{ReturningOptionNew, ReturningOptionOld};
        let Some(clause) = clause else { return Ok(Output::default()) };
        for (kind, usual) in [(ReturningOptionOld, "old"), (ReturningOptionNew, "new")] {
            let alias = each!(ReturningOption in clause.options).find(|it| it.option() == kind);
            let name = alias.map_or(usual, |alias| &alias.value);
            let ranges = &mut self.scope.level().ranges;
            if alias.is_some() || ranges.iter().all(|range| range.name != name) {
                let row = Range::new(name, table.output.clone());
                ranges.push(Range { qualified_only: true, ..row });
            }
        }
        self.targets(&clause.exprs)
    }
}
