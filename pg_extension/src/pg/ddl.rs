//! Finds what DDL would do with encrypted columns: in statements as they were parsed, in indexes
//! before they are built, and in stored expressions. Its hook also reports triggers that are altered.

use std::{cell::Cell, ffi::c_void, ptr::null_mut};

use pgrx::{
    PgList, is_a, pg_guard,
    pg_sys::{self, Node, NodeTag, Oid},
};

use super::{
    c_string,
    call::{Call, Dynamic},
    owned, passing,
    types::Type,
    version,
};

/// Functions that ask only whether their arguments are NULL, and the check on a unique column.
const KEYLESS: [&str; 3] = ["pg_catalog.num_nulls", "pg_catalog.num_nonnulls", "bsse.require_tag"];

thread_local! {
    static NEXT_HOOK: Cell<pg_sys::object_access_hook_type> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub enum Use {
    TypeChange,
    IndexExpression,
    IndexPredicate,
    Generation,
    PartitionKey,
}

/// The columns that a statement can name: those of its table, and those that it defines.
struct Columns {
    table: Oid,
    defined: Vec<*mut pg_sys::ColumnDef>,
}

/// Reports each such use in the statement that fired an event trigger.
///
/// PostgreSQL refuses most expressions that need keys by itself, as they are not immutable, but
/// cannot say what to do instead.
pub fn uses_of_encrypted_columns(call: Call, mut report: impl FnMut(Use, String)) -> Dynamic {
    // SAFETY: each node's tag is checked before it is read as that kind of node.
    unsafe {
        let event =
            node::<pg_sys::EventTriggerData>((*call.0).context, NodeTag::T_EventTriggerData);
        let statement = event.expect("the function was called as an event trigger").parsetree;
        let mut columns = Columns { table: Oid::INVALID, defined: Vec::new() };
        let mut expressions = Vec::new();
        if let Some(index) = node::<pg_sys::IndexStmt>(statement, NodeTag::T_IndexStmt) {
            columns.table = table(index.relation);
            let keys = items::<pg_sys::IndexElem>(index.indexParams, NodeTag::T_IndexElem);
            expressions.extend(keys.iter().map(|&key| (Use::IndexExpression, (*key).expr)));
            expressions.push((Use::IndexPredicate, index.whereClause));
        } else if let Some(create) = node::<pg_sys::CreateStmt>(statement, NodeTag::T_CreateStmt) {
            columns.defined = items(create.tableElts, NodeTag::T_ColumnDef);
            let keys = create.partspec.as_ref().map_or(null_mut(), |spec| spec.partParams);
            let keys = items::<pg_sys::PartitionElem>(keys, NodeTag::T_PartitionElem);
            expressions.extend(keys.iter().map(|&key| (Use::PartitionKey, (*key).expr)));
        } else if let Some(alter) =
            node::<pg_sys::AlterTableStmt>(statement, NodeTag::T_AlterTableStmt)
        {
            columns.table = table(alter.relation);
            for command in items::<pg_sys::AlterTableCmd>(alter.cmds, NodeTag::T_AlterTableCmd) {
                let (command, definition) = (&*command, (*command).def.cast());
                match command.subtype {
                    pg_sys::AlterTableType::AT_AddColumn => columns.defined.push(definition),
                    pg_sys::AlterTableType::AT_AlterColumnType => {
                        let name = owned(command.name).unwrap_or_default();
                        if columns.encrypted(&name).is_some_and(|ty| !may_change(ty, &*definition))
                        {
                            report(Use::TypeChange, name);
                        }
                    }
                    other if Some(other) == version::SET_EXPRESSION => {
                        expressions.push((Use::Generation, command.def));
                    }
                    _ => {}
                }
            }
        }
        for &column in &columns.defined {
            for rule in items::<pg_sys::Constraint>((*column).constraints, NodeTag::T_Constraint) {
                if (*rule).contype == pg_sys::ConstrType::CONSTR_GENERATED {
                    expressions.push((Use::Generation, (*rule).raw_expr));
                }
            }
        }
        for (how, expression) in expressions {
            let mut names = Vec::<String>::new();
            names_read(expression, (&raw mut names).cast());
            for name in names.into_iter().filter(|name| columns.encrypted(name).is_some()) {
                report(how, name);
            }
        }
    }
    Dynamic(pg_sys::Datum::null())
}

/// Whether a `pg_node_tree` does more with an encrypted value than test it for NULL.
pub fn needs_keys(expression: &str) -> bool {
    // SAFETY: the type has no input function, so the text is one that PostgreSQL wrote.
    unsafe {
        reads_ciphertext(pg_sys::stringToNode(c_string(expression).as_ptr()).cast(), null_mut())
    }
}

pub(super) fn install() {
    // SAFETY: hooks are chained this way, once, as the library loads.
    unsafe {
        NEXT_HOOK.set(pg_sys::object_access_hook);
        pg_sys::object_access_hook = Some(on_object_access);
    }
}

impl Columns {
    /// The type of the column, if it holds ciphertext.
    unsafe fn encrypted(&self, name: &str) -> Option<Type> {
        let oid = unsafe {
            let is_it =
                |column: &&pg_sys::ColumnDef| owned(column.colname).as_deref() == Some(name);
            match self.defined.iter().map(|&column| &*column).find(is_it) {
                Some(column) => type_named(column.typeName),
                None => {
                    let number = pg_sys::get_attnum(self.table, c_string(name).as_ptr());
                    pg_sys::get_atttype(self.table, number)
                }
            }
        };
        (oid != Oid::INVALID).then(|| Type::of(oid)).filter(|ty| ty.holds_ciphertext())
    }
}

/// A change is let through if it converts nothing, or if it names bsse's own decryption function,
/// as `bsse_decrypt_column` does and no migration tool would.
unsafe fn may_change(from: Type, change: &pg_sys::ColumnDef) -> bool {
    unsafe {
        if change.raw_default.is_null() {
            let to = type_named(change.typeName);
            return to != Oid::INVALID && Type::of(to) == from;
        }
        node::<pg_sys::FuncCall>(change.raw_default, NodeTag::T_FuncCall)
            .and_then(|call| owned(pg_sys::NameListToString(call.funcname)))
            .is_some_and(|name| name.starts_with("bsse.from_"))
    }
}

/// Walks a parsed expression, and adds to a `Vec<String>` the columns whose values it reads.
#[pg_guard]
unsafe extern "C-unwind" fn names_read(at: *mut Node, names: *mut c_void) -> bool {
    unsafe {
        if let Some(column) = node::<pg_sys::ColumnRef>(at, NodeTag::T_ColumnRef) {
            let parts = items::<pg_sys::String>(column.fields, NodeTag::T_String);
            (*names.cast::<Vec<String>>())
                .extend(parts.last().and_then(|&part| owned((*part).sval)));
            return false;
        }
        let counts_nulls = node::<pg_sys::FuncCall>(at, NodeTag::T_FuncCall)
            .and_then(|call| owned(pg_sys::NameListToString(call.funcname)))
            .is_some_and(|name| {
                KEYLESS
                    .iter()
                    .any(|keyless| *keyless == name || keyless.ends_with(&format!(".{name}")))
            });
        !(at.is_null() || counts_nulls || is_a(at, NodeTag::T_NullTest))
            && pg_sys::raw_expression_tree_walker(at, Some(names_read), names)
    }
}

/// Walks a stored expression.
#[pg_guard]
unsafe extern "C-unwind" fn reads_ciphertext(at: *mut Node, context: *mut c_void) -> bool {
    use NodeTag::{T_CaseWhen, T_CoerceToDomainValue, T_FuncExpr, T_List, T_NullTest, T_Var};
    unsafe {
        let is_more_than_a_column = |&argument: &*mut Node| {
            // A column of a domain is relabelled as its base type.
            let relabelled = node::<pg_sys::RelabelType>(argument, NodeTag::T_RelabelType);
            let argument = relabelled.map_or(argument, |relabelled| relabelled.arg.cast());
            !matches!((*argument).type_, T_Var | T_CoerceToDomainValue)
                && reads_ciphertext(argument, context)
        };
        if let Some(test) = node::<pg_sys::NullTest>(at, T_NullTest) {
            return is_more_than_a_column(&test.arg.cast());
        }
        if let Some(call) = node::<pg_sys::FuncExpr>(at, T_FuncExpr) {
            let schema = pg_sys::get_namespace_name(pg_sys::get_func_namespace(call.funcid));
            let name = [schema, pg_sys::get_func_name(call.funcid)].map(|name| owned(name));
            if KEYLESS.contains(&name.map(Option::unwrap_or_default).join(".").as_str()) {
                return PgList::<Node>::from_pg(call.args)
                    .iter_ptr()
                    .any(|a| is_more_than_a_column(&a));
            }
        }
        let Some(tag) = at.as_ref().map(|at| at.type_) else { return false };
        !matches!(tag, T_List | T_CaseWhen) && Type::of(pg_sys::exprType(at)).holds_ciphertext()
            || pg_sys::expression_tree_walker(at, Some(reads_ciphertext), context)
    }
}

unsafe extern "C-unwind" fn on_object_access(
    access: pg_sys::ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    column: i32,
    detail: *mut c_void,
) {
    let is_new_relation = access == pg_sys::ObjectAccessType::OAT_POST_CREATE
        && class == pg_sys::RelationRelationId
        && column == 0;
    let is_altered_trigger =
        access == pg_sys::ObjectAccessType::OAT_POST_ALTER && class == pg_sys::TriggerRelationId;
    // SAFETY: the arguments are passed on as they came.
    unsafe {
        passing::guard(|| {
            if let Some(next) = NEXT_HOOK.get() {
                passing::call(|| next(access, class, object, column, detail));
            }
            if is_new_relation && is_installed() {
                check_if_index(object);
            } else if is_altered_trigger && is_installed() {
                crate::search::trigger::after_alter(object);
            }
        });
    }
}

/// Whether this database has bsse, and is not in the middle of getting or updating it.
fn is_installed() -> bool {
    // SAFETY: it reads the catalog and two variables, within a statement.
    unsafe {
        let extension = pg_sys::get_extension_oid(c"bsse".as_ptr(), true);
        extension != Oid::INVALID
            && !(pg_sys::creating_extension && pg_sys::CurrentExtensionObject == extension)
    }
}

/// No event trigger fires between the making of an index and its build, which writes to the WAL.
fn check_if_index(object: Oid) {
    // SAFETY: a new relation is in the relation cache. For an index, PostgreSQL's own next step is
    // to advance the command counter, as the check does.
    unsafe {
        let relation = pg_sys::RelationIdGetRelation(object);
        let Some(row) = relation.as_ref().map(|relation| *relation.rd_rel) else { return };
        pg_sys::RelationClose(relation);
        if matches!(row.relkind as u8, pg_sys::RELKIND_INDEX | pg_sys::RELKIND_PARTITIONED_INDEX)
            && !pg_sys::IsToastNamespace(row.relnamespace)
        {
            pg_sys::CommandCounterIncrement();
            crate::column::refusal::before_index_build(object);
        }
    }
}

/// Invalid if there is none. It takes no lock, as the statement has yet to check privileges.
unsafe fn table(name: *mut pg_sys::RangeVar) -> Oid {
    let (lock, flags) = (pg_sys::NoLock as i32, pg_sys::RVROption::RVR_MISSING_OK);
    unsafe { pg_sys::RangeVarGetRelidExtended(name, lock, flags, None, null_mut()) }
}

/// Invalid if there is none.
unsafe fn type_named(name: *mut pg_sys::TypeName) -> Oid {
    if name.is_null() {
        return Oid::INVALID;
    }
    unsafe { pg_sys::LookupTypeNameOid(null_mut(), name, true) }
}

unsafe fn node<'a, T>(at: *mut Node, tag: NodeTag) -> Option<&'a T> {
    unsafe { is_a(at, tag).then(|| &*at.cast()) }
}

/// The nodes of a list that have this tag.
unsafe fn items<T>(list: *mut pg_sys::List, tag: NodeTag) -> Vec<*mut T> {
    unsafe {
        let list = PgList::<Node>::from_pg(list);
        list.iter_ptr().filter(|&item| is_a(item, tag)).map(|item| item.cast()).collect()
    }
}
