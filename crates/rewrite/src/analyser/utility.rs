//! Which analysis each kind of statement gets.

use pg_query::protobuf::{
    DiscardMode, ObjectType, SelectStmt, Token as Symbol, TransactionStmt, TransactionStmtKind,
    VariableSetKind, VariableSetStmt,
};
use pg_query::{Node, NodeEnum};

use super::Analyser;
use crate::refusal::{Refusal, Result};
use crate::source::syntax_error;
use crate::tree::{constant_text, each, inner, last_name};
use crate::{Action, Transaction};

impl Analyser<'_> {
    pub(super) fn statement(&mut self, node: &Node) -> Result<Action> {
        use NodeEnum::*;
        let kind = node.node.as_ref().ok_or_else(syntax_error)?;
        if stores_session(kind) {
            return Err(Refusal::unsafe_sql(
                "the server must not be given a value of bsse.session to keep",
                "Use SET bsse.session or PGOPTIONS, or start the proxy with --keyring and --member.",
            ));
        }
        match kind {
            SelectStmt(select) => self.top_select(node, select)?,
            InsertStmt(_) | UpdateStmt(_) | DeleteStmt(_) | MergeStmt(_) | ExecuteStmt(_) => {
                self.query(node)?;
                self.account_for_query();
            }
            ExplainStmt(explain) => {
                self.statement(explain.query.as_ref().ok_or_else(syntax_error)?)?;
                // Only EXPLAIN ANALYZE creates the table, and then a refresh will find it.
                self.catalog = std::borrow::Cow::Borrowed(self.context.catalog);
            }
            DeclareCursorStmt(cursor) => {
                self.statement(cursor.query.as_ref().ok_or_else(syntax_error)?)?;
            }
            CallStmt(call) => {
                drop(self.function(call.funccall.as_ref().ok_or_else(syntax_error)?)?)
            }
            CopyStmt(copy) => return self.copy(copy),

            TransactionStmt(control) => return Ok(transaction(control)),
            VariableSetStmt(set) => return Ok(set_variable(set)),
            DiscardStmt(discard) if discard.target() == DiscardMode::DiscardAll => {
                return Ok(Action::Reset { prepared: true });
            }
            DeallocateStmt(it) => {
                return Ok(Action::Deallocate((!it.isall).then(|| it.name.clone())));
            }

            CreateStmt(create) => self.create_table(create)?,
            CreateForeignTableStmt(create) => {
                self.create_table(create.base_stmt.as_ref().ok_or_else(syntax_error)?)?;
            }
            CreateTableAsStmt(create) => {
                let rows = self.optional_query(&create.query)?;
                let into = create.into.as_ref().ok_or_else(syntax_error)?;
                self.create_from(into, rows, create.if_not_exists)?;
                if create.objtype() == ObjectType::ObjectMatview {
                    self.forbid_probes()?;
                }
            }
            ViewStmt(view) => self.create_view(view)?,
            IndexStmt(index) => self.create_index(index)?,
            CreatePolicyStmt(it) => self.policy(&it.table, [&it.qual, &it.with_check])?,
            AlterPolicyStmt(it) => self.policy(&it.table, [&it.qual, &it.with_check])?,
            CreateDomainStmt(domain) => self.create_domain(domain)?,
            CompositeTypeStmt(composite) => self.create_composite(composite),
            // No value could be sealed as a range's bound.
            CreateRangeStmt(_) if self.names_protected() => {
                return Err(Refusal::unsafe_sql(
                    "a range type cannot be made of anything encrypted",
                    "Give each bound a column of its own.",
                ));
            }
            CreateFunctionStmt(create) => self.create_function(create)?,
            DoStmt(block) => self.do_block(&block.args)?,
            AlterTableStmt(alter) => self.alter_table(alter)?,
            RenameStmt(rename) => self.rename(rename)?,
            AlterObjectSchemaStmt(alter) => self.set_schema(alter)?,
            DropStmt(drop) => self.drop_objects(drop)?,
            CreateSchemaStmt(schema) if schema.schema_elts.is_empty() => {}
            DefineStmt(define) if define.kind() == ObjectType::ObjectAggregate => {
                self.unanalysed()?;
                self.catalog.to_mut().function_names.insert(last_name(&define.defnames).to_owned());
            }

            // These have no place for a column's value.
            AlterDatabaseSetStmt(_)
            | AlterDatabaseStmt(_)
            | AlterDefaultPrivilegesStmt(_)
            | AlterEnumStmt(_)
            | AlterExtensionStmt(_)
            | AlterFunctionStmt(_)
            | AlterOwnerStmt(_)
            | AlterRoleSetStmt(_)
            | AlterRoleStmt(_)
            | AlterSeqStmt(_)
            | AlterSystemStmt(_)
            | ClosePortalStmt(_)
            | ClusterStmt(_)
            | CommentStmt(_)
            | CreateEnumStmt(_)
            | CreateExtensionStmt(_)
            | CreateRoleStmt(_)
            | CreateSeqStmt(_)
            | CreatedbStmt(_)
            | FetchStmt(_)
            | NotifyStmt(_)
            | ReindexStmt(_)
            | SecLabelStmt(_)
            | VacuumStmt(_) => {
                self.hushed |= !self.source.comments.is_empty() && self.names_protected();
            }
            _ => self.unanalysed()?,
        }
        Ok(Action::Send)
    }

    fn top_select(&mut self, node: &Node, mut select: &SelectStmt) -> Result<()> {
        let rows = self.query(node)?;
        self.account_for_query();
        while let Some(first) = &select.larg {
            select = first;
        }
        select.into_clause.as_ref().map_or(Ok(()), |into| self.create_from(into, rows, false))
    }

    /// The options of `EXPLAIN` come before the query's first keyword.
    fn account_for_query(&mut self) {
        use Symbol::{DeleteP, Execute, Insert, Merge, Select, Table, Update, Values, With};
        let keywords = [Select, Insert, Update, DeleteP, Merge, With, Values, Table, Execute];
        self.account_for_values(self.first_token(&keywords));
    }

    /// A statement that is not looked into passes if it has no value, or names nothing protected.
    fn unanalysed(&mut self) -> Result<()> {
        if (self.source.has_values() || !self.source.comments.is_empty()) && self.names_protected()
        {
            self.protected = true;
            if self.source.has_values() {
                return Err(Refusal::unsafe_sql(
                    "a statement of this kind cannot both name something encrypted and hold a constant",
                    "Leave the constants out, or create each object in a statement of its own.",
                ));
            }
        }
        Ok(())
    }
}

/// What a client sets `bsse.session` to admits its holder to the proxy, and so to plaintext.
fn stores_session(node: &NodeEnum) -> bool {
    let is_session = |set: &VariableSetStmt| {
        set.name.eq_ignore_ascii_case("bsse.session") && !set.args.is_empty()
    };
    let options = match node {
        NodeEnum::AlterRoleSetStmt(it) => return it.setstmt.as_ref().is_some_and(is_session),
        NodeEnum::AlterDatabaseSetStmt(it) => return it.setstmt.as_ref().is_some_and(is_session),
        NodeEnum::AlterSystemStmt(it) => return it.setstmt.as_ref().is_some_and(is_session),
        NodeEnum::AlterFunctionStmt(it) => &it.actions,
        NodeEnum::CreateFunctionStmt(it) => &it.options,
        _ => return false,
    };
    each!(DefElem in options).any(
        |option| matches!(inner(&option.arg), Some(NodeEnum::VariableSetStmt(set)) if is_session(set)),
    )
}

fn set_variable(set: &VariableSetStmt) -> Action {
    match set.kind() {
        VariableSetKind::VarResetAll => Action::Reset { prepared: false },
        VariableSetKind::VarSetCurrent => Action::Send,
        _ if set.name.eq_ignore_ascii_case("bsse.session") => {
            let token = set.args.first().and_then(constant_text);
            Action::SetSession { token, local: set.is_local }
        }
        _ => Action::Send,
    }
}

fn transaction(control: &TransactionStmt) -> Action {
    use TransactionStmtKind::*;
    let savepoint = control.savepoint_name.clone();
    Action::Transaction(match control.kind() {
        TransStmtBegin | TransStmtStart => Transaction::Begin,
        TransStmtCommit | TransStmtPrepare => Transaction::Commit,
        TransStmtRollback => Transaction::Rollback,
        TransStmtSavepoint => Transaction::Savepoint(savepoint),
        TransStmtRelease => Transaction::Release(savepoint),
        TransStmtRollbackTo => Transaction::RollbackTo(savepoint),
        TransStmtCommitPrepared | TransStmtRollbackPrepared | Undefined => return Action::Send,
    })
}
