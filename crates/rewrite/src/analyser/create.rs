//! Creating tables, views and types, and the expressions that their definitions hold.

use pg_query::protobuf::{
    ColumnDef, CompositeTypeStmt, ConstrType, Constraint, CreateDomainStmt, CreateStmt, IndexStmt,
    IntoClause, RangeVar, ViewStmt,
};
use pg_query::{Node, NodeEnum};

use super::Analyser;
use super::from::Table;
use crate::Intent;
use crate::catalog::{Column, Name, Relation, Standing, Type};
use crate::flow::Value;
use crate::refusal::Result;
use crate::scope::{Output, Range};
use crate::source::syntax_error;
use crate::tree::{each, items, last_name, relation_name, strings};

impl Analyser<'_> {
    pub(super) fn create_table(&mut self, create: &CreateStmt) -> Result<()> {
        let name = relation_name(create.relation.as_ref().ok_or_else(syntax_error)?);
        let mut relation = Relation::new(name.clone(), Vec::new());
        let mut known = true;
        if let Some(of) = &create.of_typename {
            self.protected_type(of);
            known = false;
        }
        for parent in each!(RangeVar in create.inh_relations) {
            relation.parents.push(relation_name(parent));
            known &= self.copy_columns(parent, &mut relation, true)?;
        }
        for element in &create.table_elts {
            match &element.node {
                Some(NodeEnum::ColumnDef(column)) if column.type_name.is_some() => {
                    relation.merge(self.typed(&column.colname, &column.type_name));
                }
                Some(NodeEnum::TableLikeClause(like)) => {
                    let model = like.relation.as_ref().ok_or_else(syntax_error)?;
                    known &= self.copy_columns(model, &mut relation, false)?;
                }
                _ => {}
            }
        }
        let output = Output { partial: !known, ..Output::of(&relation.columns) };
        let table = self.enter(name, output);
        for element in &create.table_elts {
            match &element.node {
                Some(NodeEnum::ColumnDef(column)) => self.column_constraints(&table, column)?,
                Some(NodeEnum::Constraint(constraint)) => self.constraint(constraint)?,
                _ => {}
            }
        }
        // The bounds of partitions are sent in the clear, so their key must be plain.
        for key in create.partspec.iter().flat_map(|spec| each!(PartitionElem in spec.part_params))
        {
            self.condition(&key.expr)?;
            if !key.name.is_empty() {
                let value = self.column_of(&table, &key.name);
                self.flow.reveal(&value).map_err(|refusal| refusal.at(key.location))?;
            }
        }
        if known {
            self.record(relation, create.if_not_exists);
        } else {
            self.obscure(crate::scope::unknown_positions());
        }
        self.forbid_probes()
    }

    pub(super) fn create_view(&mut self, view: &ViewStmt) -> Result<()> {
        let output = self.optional_query(&view.query)?;
        let name = relation_name(view.view.as_ref().ok_or_else(syntax_error)?);
        self.record_output(name, output.renamed(&strings(&view.aliases))?, false)?;
        self.forbid_probes()
    }

    /// `CREATE TABLE AS`, `SELECT INTO` or a materialised view.
    pub(super) fn create_from(
        &mut self,
        into: &IntoClause,
        rows: Output,
        if_new: bool,
    ) -> Result<()> {
        let name = relation_name(into.rel.as_ref().ok_or_else(syntax_error)?);
        self.record_output(name, rows.renamed(&strings(&into.col_names))?, if_new)
    }

    pub(super) fn create_index(&mut self, index: &IndexStmt) -> Result<()> {
        self.target(&index.relation)?;
        self.index_keys(&index.index_params)?;
        self.condition(&index.where_clause)?;
        self.forbid_probes()
    }

    pub(super) fn policy(
        &mut self,
        table: &Option<RangeVar>,
        conditions: [&Option<Box<Node>>; 2],
    ) -> Result<()> {
        self.target(table)?;
        conditions.into_iter().try_for_each(|condition| self.condition(condition))?;
        self.forbid_probes()
    }

    pub(super) fn create_domain(&mut self, domain: &CreateDomainStmt) -> Result<()> {
        let name = last_name(&domain.domainname);
        let Some(of) = self.typed(name, &domain.type_name).protected else { return Ok(()) };
        let value = Output::single("value", Value::stored(Some(of)));
        self.scope.level().ranges.push(Range::new("", value));
        for constraint in each!(Constraint in domain.constraints) {
            if constraint.contype() == ConstrType::ConstrDefault {
                let default = self.optional(&constraint.raw_expr)?;
                self.flow.assign(&default, Some(of), Intent::Store(None))?;
            } else {
                self.constraint(constraint)?;
            }
        }
        self.catalog.to_mut().types.insert(name.to_owned(), of);
        self.forbid_probes()
    }

    pub(super) fn create_composite(&mut self, composite: &CompositeTypeStmt) {
        for field in each!(ColumnDef in composite.coldeflist) {
            self.typed(&field.colname, &field.type_name);
        }
        if let Some(name) = composite.typevar.as_ref().filter(|_| self.protected) {
            self.catalog.to_mut().types.insert(name.relname.clone(), Type::RECORD);
        }
    }

    /// Makes a table's columns the only ones in scope.
    pub(super) fn enter(&mut self, name: Name, output: Output) -> Table {
        self.scope.level().ranges = vec![Range::new(&name.name, output.clone())];
        Table { name, output }
    }

    pub(super) fn column_constraints(&mut self, table: &Table, column: &ColumnDef) -> Result<()> {
        for constraint in each!(Constraint in column.constraints) {
            if matches!(
                constraint.contype(),
                ConstrType::ConstrDefault | ConstrType::ConstrGenerated
            ) {
                let value = self.optional(&constraint.raw_expr)?;
                self.store(table, &column.colname, &[], &value)
                    .map_err(|r| r.at(column.location))?;
            } else {
                self.constraint(constraint)?;
            }
        }
        Ok(())
    }

    pub(super) fn constraint(&mut self, constraint: &Constraint) -> Result<()> {
        self.condition(&constraint.raw_expr)?;
        constraint.exclusions.iter().try_for_each(|pair| self.index_keys(items(pair)))?;
        self.condition(&constraint.where_clause)
    }

    /// Notes a relation that the statement creates. One made from something unknown may have
    /// encrypted columns, so it stays unknown until the next refresh.
    pub(super) fn record(&mut self, relation: Relation, if_not_exists: bool) {
        // IF NOT EXISTS may do nothing, so it must not lift any protection.
        let old = self.catalog.candidates(&relation.name);
        let stays =
            if_not_exists && old.iter().any(|old| old.is_protected() || !relation.is_protected());
        if self.doubt.is_none() && !stays {
            self.catalog.to_mut().add(relation);
        }
    }

    fn record_output(&mut self, name: Name, output: Output, if_not_exists: bool) -> Result<()> {
        output.check_positions()?;
        let standing = if output.partial { Standing::Disputed } else { Standing::Agreed };
        let columns = Output { partial: false, ..output }.columns().unwrap_or_default();
        self.record(Relation { standing, ..Relation::new(name, columns) }, if_not_exists);
        Ok(())
    }

    fn index_keys(&mut self, keys: &[Node]) -> Result<()> {
        each!(IndexElem in keys).try_for_each(|key| self.condition(&key.expr))
    }

    /// Adds the columns of a parent or a model, and says whether they are known.
    fn copy_columns(
        &mut self,
        model: &RangeVar,
        to: &mut Relation,
        inherited: bool,
    ) -> Result<bool> {
        let known = !self.table(model)?.output.partial;
        if let Some(model) = self.catalog.candidates(&relation_name(model)).first() {
            model
                .columns
                .iter()
                .for_each(|column| to.merge(Column { inherited, ..column.clone() }));
        }
        Ok(known)
    }
}
