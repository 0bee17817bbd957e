//! Small readers of the parser's tree.

use bsse_value::Kind;
use pg_query::protobuf::a_const::Val;
use pg_query::protobuf::{AConst, RangeVar};
use pg_query::{Node, NodeEnum};

use crate::catalog::Name;

/// The nodes of a list that are of one variant.
macro_rules! each {
    ($variant:ident in $nodes:expr) => {
        $nodes.iter().filter_map(|node| match &node.node {
            Some(pg_query::NodeEnum::$variant(inner)) => Some(inner),
            _ => None,
        })
    };
}
pub(crate) use each;

pub(crate) fn inner(node: &Option<Box<Node>>) -> Option<&NodeEnum> {
    node.as_ref()?.node.as_ref()
}

pub(crate) fn strings(nodes: &[Node]) -> Vec<&str> {
    each!(String in nodes).map(|string| string.sval.as_str()).collect()
}

/// The last part of a qualified name.
pub(crate) fn last_name(nodes: &[Node]) -> &str {
    strings(nodes).pop().unwrap_or_default()
}

/// The items of a list, or else the node alone.
pub(crate) fn items(node: &Node) -> &[Node] {
    match &node.node {
        Some(NodeEnum::List(list)) => &list.items,
        _ => std::slice::from_ref(node),
    }
}

pub(crate) fn relation_name(relation: &RangeVar) -> Name {
    let schema = match relation.schemaname.as_str() {
        "" if relation.relpersistence == "t" => Some("pg_temp"),
        "" => None,
        schema => Some(schema),
    };
    Name { schema: schema.map(str::to_owned), name: relation.relname.clone() }
}

/// A constant as text, with the type that its spelling gives it. `None` for NULL.
pub(crate) fn constant(constant: &AConst) -> Option<(String, Option<Kind>)> {
    Some(match constant.val.as_ref()? {
        Val::Ival(number) => (number.ival.to_string(), Some(Kind::Int4)),
        Val::Fval(number) if number.fval.parse::<i64>().is_ok() => {
            (number.fval.clone(), Some(Kind::Int8))
        }
        Val::Fval(number) => (number.fval.clone(), Some(Kind::Numeric)),
        Val::Boolval(truth) => (truth.boolval.to_string(), Some(Kind::Bool)),
        Val::Sval(string) => (string.sval.clone(), None),
        Val::Bsval(bits) => (bits.bsval.clone(), Some(Kind::Other)),
    })
}

/// The text of a constant, however it is cast.
pub(crate) fn constant_text(node: &Node) -> Option<String> {
    match node.node.as_ref()? {
        NodeEnum::AConst(value) => constant(value).map(|(text, _)| text),
        NodeEnum::TypeCast(cast) => constant_text(cast.arg.as_ref()?),
        _ => None,
    }
}

/// The name that PostgreSQL gives an output column without an alias.
pub(crate) fn label(node: &Option<Box<Node>>) -> String {
    natural_label(node).or_else(|| weak_label(node)).unwrap_or("?column?").to_owned()
}

fn natural_label(node: &Option<Box<Node>>) -> Option<&str> {
    match inner(node)? {
        NodeEnum::ColumnRef(column) => strings(&column.fields).pop(),
        NodeEnum::FuncCall(call) => strings(&call.funcname).pop(),
        NodeEnum::AIndirection(path) => {
            strings(&path.indirection).pop().or_else(|| natural_label(&path.arg))
        }
        NodeEnum::TypeCast(cast) => natural_label(&cast.arg),
        NodeEnum::CollateClause(collate) => natural_label(&collate.arg),
        NodeEnum::CaseExpr(case) => natural_label(&case.defresult),
        NodeEnum::CoalesceExpr(_) => Some("coalesce"),
        NodeEnum::AArrayExpr(_) => Some("array"),
        NodeEnum::RowExpr(_) => Some("row"),
        NodeEnum::SubLink(link) => {
            let NodeEnum::SelectStmt(select) = inner(&link.subselect)? else { return None };
            let first = each!(ResTarget in select.target_list).next()?;
            match link.sub_link_type() {
                pg_query::protobuf::SubLinkType::ExistsSublink => Some("exists"),
                pg_query::protobuf::SubLinkType::ArraySublink => Some("array"),
                pg_query::protobuf::SubLinkType::ExprSublink if first.name.is_empty() => {
                    natural_label(&first.val)
                }
                pg_query::protobuf::SubLinkType::ExprSublink => Some(&first.name),
                _ => None,
            }
        }
        _ => None,
    }
}

fn weak_label(node: &Option<Box<Node>>) -> Option<&str> {
    match inner(node)? {
        NodeEnum::TypeCast(cast) => Some(last_name(&cast.type_name.as_ref()?.names)),
        NodeEnum::CaseExpr(_) => Some("case"),
        _ => None,
    }
}
