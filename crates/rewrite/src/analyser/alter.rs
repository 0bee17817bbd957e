//! Changing, renaming and dropping what the catalog knows.

use pg_query::protobuf::{
    AlterObjectSchemaStmt, AlterTableCmd, AlterTableStmt, AlterTableType, DropStmt, ObjectType,
    RangeVar, RenameStmt,
};
use pg_query::{Node, NodeEnum};

use super::Analyser;
use crate::catalog::{Column, Name, Type};
use crate::refusal::{Refusal, Result};
use crate::source::syntax_error;
use crate::tree::{inner, items, last_name, relation_name, strings};

impl Analyser<'_> {
    pub(super) fn alter_table(&mut self, alter: &AlterTableStmt) -> Result<()> {
        let relation = alter.relation.as_ref().ok_or_else(syntax_error)?;
        let commands = crate::tree::each!(AlterTableCmd in alter.cmds);
        if alter.objtype() == ObjectType::ObjectType {
            for command in commands {
                if let Some(NodeEnum::ColumnDef(field)) = inner(&command.def)
                    && self.typed("", &field.type_name).protected.is_some()
                {
                    self.catalog.to_mut().types.insert(relation.relname.clone(), Type::RECORD);
                }
            }
        } else if is_relation(alter.objtype()) {
            let mut commands: Vec<_> = commands.collect();
            commands.sort_by_key(|command| pass(command));
            commands.into_iter().try_for_each(|command| self.alter_command(relation, command))?;
        }
        self.forbid_probes()
    }

    fn alter_command(&mut self, relation: &RangeVar, command: &AlterTableCmd) -> Result<()> {
        use AlterTableType::*;
        let name = relation_name(relation);
        let definition = inner(&command.def);
        if let (AtAddColumn, Some(NodeEnum::ColumnDef(column))) = (command.subtype(), definition) {
            let new = self.typed(&column.colname, &column.type_name);
            self.check_certain(&name)?;
            self.catalog.to_mut().add_column(&name, &new);
        }
        let table = self.table(relation)?;
        let table = self.enter(table.name, table.output);
        match (command.subtype(), definition) {
            (AtAddColumn, Some(NodeEnum::ColumnDef(column))) => {
                self.column_constraints(&table, column)
            }
            (AtAddConstraint, Some(NodeEnum::Constraint(constraint))) => {
                self.constraint(constraint)
            }
            (AtColumnDefault | AtSetExpression, _) => {
                let value = self.optional(&command.def)?;
                self.store(&table, &command.name, &[], &value)
            }
            (AtDropColumn, _) => {
                self.check_certain(&name)?;
                self.catalog.to_mut().drop_column(&name, &command.name, !relation.inh);
                Ok(())
            }
            (AtAlterColumnType, Some(NodeEnum::ColumnDef(column))) => {
                let new = self.typed(&command.name, &column.type_name);
                if self.column_of(&table, &command.name).protected().or(new.protected).is_some() {
                    return Err(Refusal::unsafe_sql(
                        "ALTER COLUMN TYPE cannot change a column to or from an encrypted type",
                        "To encrypt it, use bsse migrate. Else add a column, and copy the values through the client.",
                    ));
                }
                self.condition(&column.raw_default)?;
                self.change_column(&name, &command.name, |old| old.plain = new.plain)
            }
            (AtAttachPartition | AtDetachPartition, Some(NodeEnum::PartitionCmd(partition))) => {
                let child = relation_name(partition.name.as_ref().ok_or_else(syntax_error)?);
                match command.subtype() {
                    AtAttachPartition => self.catalog.to_mut().attach(&child, &name, true),
                    _ => self.catalog.to_mut().detach(&child, &name),
                }
                Ok(())
            }
            (AtAddInherit | AtDropInherit, Some(NodeEnum::RangeVar(parent))) => {
                let parent = relation_name(parent);
                match command.subtype() {
                    AtAddInherit => self.catalog.to_mut().attach(&name, &parent, false),
                    _ => self.catalog.to_mut().detach(&name, &parent),
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(super) fn rename(&mut self, rename: &RenameStmt) -> Result<()> {
        let new = &rename.newname;
        match (rename.rename_type(), rename.relation.as_ref().map(relation_name)) {
            (ObjectType::ObjectColumn, Some(table)) => {
                self.change_column(&table, &rename.subname, |column| column.name.clone_from(new))
            }
            (kind, Some(table)) if is_relation(kind) => {
                self.move_relation(&table, |name| name.name.clone_from(new))
            }
            (ObjectType::ObjectSchema, _) => {
                let catalog = self.catalog.to_mut();
                let moved = |schema: &mut Option<String>| {
                    if schema.as_ref() == Some(&rename.subname) {
                        *schema = Some(new.clone());
                    }
                };
                moved(&mut catalog.home);
                for relation in catalog.relations_mut() {
                    moved(&mut relation.name.schema);
                    relation.parents.iter_mut().for_each(|parent| moved(&mut parent.schema));
                }
                Ok(())
            }
            // The old name stays protected, since another schema or overload may still bear it.
            (kind, _) => {
                let old = rename.object.as_deref().map_or("", object_name);
                if is_routine(kind) {
                    let catalog = self.catalog.to_mut();
                    catalog.function_names.insert(new.clone());
                    if let Some(overloads) = catalog.functions.get(old).cloned() {
                        catalog.functions.entry(new.clone()).or_default().extend(overloads);
                    }
                } else if let Some(of) = self.catalog.protected_type(old).filter(|_| is_type(kind))
                {
                    self.catalog.to_mut().types.insert(new.clone(), of);
                }
                Ok(())
            }
        }
    }

    pub(super) fn set_schema(&mut self, alter: &AlterObjectSchemaStmt) -> Result<()> {
        let Some(relation) = &alter.relation else { return Ok(()) };
        let schema = Some(alter.newschema.clone());
        self.move_relation(&relation_name(relation), |name| name.schema.clone_from(&schema))
    }

    pub(super) fn drop_objects(&mut self, drop: &DropStmt) -> Result<()> {
        let kind = drop.remove_type();
        for object in &drop.objects {
            let bare = object_name(object);
            if is_relation(kind) {
                let name = Name::from_parts(&strings(items(object)));
                self.check_certain(&name)?;
                self.catalog.to_mut().take(|relation| relation.name.could_be(&name));
            } else if kind == ObjectType::ObjectSchema {
                self.catalog.to_mut().take(|r| r.name.schema.as_deref() == Some(bare));
            } else if is_type(kind) {
                self.catalog.to_mut().types.remove(bare);
            } else if is_routine(kind) && self.is_only_overload(object) {
                self.catalog.to_mut().functions.remove(bare);
            }
        }
        Ok(())
    }

    /// Whether this names the one protected function of its name, and not a plain namesake.
    fn is_only_overload(&mut self, object: &Node) -> bool {
        let Some(NodeEnum::ObjectWithArgs(named)) = &object.node else { return false };
        let types = crate::tree::each!(TypeName in named.objargs);
        let types: Vec<_> = types.map(|name| self.protected_type(name)).collect();
        let overloads = self.catalog.functions.get(last_name(&named.objname));
        matches!(overloads.map(Vec::as_slice), Some([only]) if named.args_unspecified
            || only.parameters.iter().map(|parameter| parameter.protected).eq(types))
    }

    /// A change to something protected must say which relation it means.
    fn check_certain(&mut self, name: &Name) -> Result<()> {
        self.protected |= self.catalog.family(name).iter().any(|relation| relation.is_protected());
        if self.protected && self.catalog.candidates(name).len() > 1 {
            Err(name.ambiguous())
        } else {
            Ok(())
        }
    }

    fn change_column(
        &mut self,
        table: &Name,
        name: &str,
        change: impl Fn(&mut Column),
    ) -> Result<()> {
        self.check_certain(table)?;
        self.catalog.to_mut().change_column(table, name, change);
        Ok(())
    }

    fn move_relation(&mut self, old: &Name, change: impl Fn(&mut Name)) -> Result<()> {
        self.check_certain(old)?;
        let catalog = self.catalog.to_mut();
        for mut relation in catalog.take(|relation| relation.name.could_be(old)) {
            let parents = catalog.relations_mut().flat_map(|child| &mut child.parents);
            parents.filter(|parent| parent.could_be(&relation.name)).for_each(&change);
            change(&mut relation.name);
            catalog.add(relation);
        }
        Ok(())
    }
}

/// The server does not take the commands of one `ALTER TABLE` as they are written. A default, for
/// one, goes to the column that has its name in the end.
fn pass(command: &AlterTableCmd) -> u8 {
    use AlterTableType::{AtAddColumn, AtAlterColumnType, AtColumnDefault, AtDropColumn};
    match command.subtype() {
        // Its USING reads the old row.
        AtAlterColumnType => 0,
        AtColumnDefault if command.def.is_none() => 1,
        AtDropColumn => 1,
        AtAddColumn => 2,
        _ => 3,
    }
}

fn is_relation(kind: ObjectType) -> bool {
    use ObjectType::{ObjectForeignTable, ObjectMatview, ObjectTable, ObjectView};
    matches!(kind, ObjectTable | ObjectView | ObjectMatview | ObjectForeignTable)
}

fn is_routine(kind: ObjectType) -> bool {
    use ObjectType::{ObjectFunction, ObjectProcedure, ObjectRoutine};
    matches!(kind, ObjectFunction | ObjectProcedure | ObjectRoutine)
}

fn is_type(kind: ObjectType) -> bool {
    matches!(kind, ObjectType::ObjectType | ObjectType::ObjectDomain)
}

/// The bare name of an object, in whichever form the grammar gives it.
fn object_name(object: &Node) -> &str {
    match &object.node {
        Some(NodeEnum::TypeName(name)) => last_name(&name.names),
        Some(NodeEnum::ObjectWithArgs(function)) => last_name(&function.objname),
        _ => last_name(items(object)),
    }
}
