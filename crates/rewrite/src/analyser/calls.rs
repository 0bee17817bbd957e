//! Management calls, which the client carries out over the sealed channel.

use pg_query::protobuf::{FuncCall, SelectStmt};
use pg_query::{Node, NodeEnum};

use super::Analyser;
use crate::refusal::{Refusal, Result, UNDEFINED_FUNCTION};
use crate::tree::{self, each, inner, items, last_name};
use crate::{Argument, Call};

/// Each function with its required and its optional parameters. None is ever sent as the client
/// wrote it, not even those that the proxy then refuses.
const SIGNATURES: [(&str, &str, &str); 28] = [
    ("bsse_create_keyring", "keyring member password", ""),
    ("bsse_login", "keyring member password", "local"),
    ("bsse_logout", "", ""),
    ("bsse_add_member", "member password", "access"),
    ("bsse_trust_ca", "ca_pem", "access"),
    ("bsse_distrust_ca", "ca_pem", ""),
    ("bsse_revoke_member", "member", ""),
    ("bsse_change_password", "old new", ""),
    ("bsse_recover", "keyring recovery_key member password", ""),
    ("bsse_rotate_keys", "", ""),
    ("bsse_drop_keyring", "keyring", ""),
    ("bsse_create_blind_index", "source column_name", "bits is_unique"),
    ("bsse_drop_blind_index", "source column_name", ""),
    ("bsse_allow", "source column_name reveal", ""),
    ("bsse_encrypt_column", "source column_name", ""),
    ("bsse_decrypt_column", "source column_name", ""),
    ("bsse_create_search_index", "source words", "filters language unaccent positions"),
    ("bsse_drop_search_index", "source", ""),
    ("bsse_reindex", "source", ""),
    ("bsse_checkpoint", "source", ""),
    ("bsse_verify", "source", "checkpoint"),
    (
        "bsse_create_vault",
        "name words",
        "filters profile capacity document_size top language unaccent",
    ),
    ("bsse_vault", "name request", ""),
    ("bsse_drop_vault", "name", ""),
    ("bsse_create_device_key", "name", "bits hashes"),
    ("bsse_allow_device_comparisons", "name", ""),
    ("bsse_withdraw_device_key", "name", ""),
    ("bsse_drop_device_key", "name", ""),
];

pub(super) fn is_management(name: &str) -> bool {
    SIGNATURES.iter().any(|signature| signature.0 == name)
}

impl Analyser<'_> {
    /// The calls, if the statement is nothing but management calls.
    pub(super) fn calls(&mut self, node: &Node) -> Result<Option<Vec<Call>>> {
        let found = match &node.node {
            Some(NodeEnum::CallStmt(call)) => call.funccall.as_deref().map(|call| vec![(call, "")]),
            Some(NodeEnum::SelectStmt(select)) => bare_calls(select),
            _ => None,
        };
        let manages = |(call, _): &(&FuncCall, &str)| is_management(last_name(&call.funcname));
        let Some(found) = found.filter(|calls| !calls.is_empty() && calls.iter().all(manages))
        else {
            return Ok(None);
        };
        let mut calls = Vec::new();
        for (call, label) in found {
            calls.push(self.call(call, label).map_err(|refusal| refusal.at(call.location))?);
        }
        if matches!(&node.node, Some(NodeEnum::SelectStmt(it)) if it.target_list.is_empty()) {
            calls.iter_mut().for_each(|call| call.label.clear());
        }
        if matches!(&node.node, Some(NodeEnum::SelectStmt(it)) if !it.from_clause.is_empty()) {
            calls.iter_mut().for_each(|call| call.in_from = true);
        }
        Ok(Some(calls))
    }

    /// Records the options of a call of `bsse_headline`, which follow its first three arguments.
    pub(super) fn note_headline(&mut self, call: &FuncCall) {
        const OPTIONS: [&str; 4] = ["start_sel", "stop_sel", "max_words", "escape_html"];
        let option = |(place, node): (usize, &Node)| {
            let (name, mut value) = match &node.node {
                Some(NodeEnum::NamedArgExpr(named)) => {
                    (OPTIONS.into_iter().find(|name| *name == named.name)?, inner(&named.arg)?)
                }
                positional => (*OPTIONS.get(place.checked_sub(3)?)?, positional.as_ref()?),
            };
            while let NodeEnum::TypeCast(cast) = value {
                value = inner(&cast.arg)?;
            }
            match value {
                NodeEnum::AConst(constant) => {
                    Some((name, Argument::Text(tree::constant(constant)?.0)))
                }
                NodeEnum::ParamRef(it) => {
                    Some((name, Argument::Parameter(it.number.try_into().ok()?)))
                }
                _ => None,
            }
        };
        let arguments: Vec<_> = call.args.iter().enumerate().filter_map(option).collect();
        if !arguments.is_empty() {
            self.headlines.push(Call {
                function: "bsse_headline",
                label: String::new(),
                in_from: false,
                arguments,
            });
        }
    }

    fn call(&mut self, call: &FuncCall, label: &str) -> Result<Call> {
        let name = last_name(&call.funcname);
        let signature = SIGNATURES.into_iter().find(|signature| signature.0 == name);
        let (function, required, optional) = signature.unwrap_or_default();
        let names = || required.split_whitespace().chain(optional.split_whitespace());
        let mismatch = || {
            let hint = format!("Call {function}({}).", names().collect::<Vec<_>>().join(", "));
            Refusal::new(UNDEFINED_FUNCTION, format!("wrong arguments for {function}"), &hint)
        };
        let label = if label.is_empty() { function } else { label }.to_owned();
        let mut made = Call { function, label, in_from: false, arguments: Vec::new() };
        for (place, node) in call.args.iter().enumerate() {
            let (name, value) = match &node.node {
                Some(NodeEnum::NamedArgExpr(named)) => {
                    (names().find(|name| *name == named.name), inner(&named.arg))
                }
                positional => (names().nth(place), positional.as_ref()),
            };
            let name = name.filter(|name| made.argument(name).is_none()).ok_or_else(mismatch)?;
            made.arguments.push((name, self.argument(value)?));
        }
        if required.split_whitespace().any(|name| made.argument(name).is_none()) {
            return Err(mismatch());
        }
        Ok(made)
    }

    fn argument(&mut self, node: Option<&NodeEnum>) -> Result<Argument> {
        match node {
            Some(NodeEnum::AConst(constant)) => {
                Ok(tree::constant(constant)
                    .map_or(Argument::Null, |(text, _)| Argument::Text(text)))
            }
            Some(NodeEnum::ParamRef(parameter)) if parameter.number > 0 => {
                self.parameter(parameter)?;
                Ok(Argument::Parameter(parameter.number as usize))
            }
            Some(NodeEnum::TypeCast(cast)) => self.argument(inner(&cast.arg)),
            Some(NodeEnum::AArrayExpr(array)) => {
                let elements = array.elements.iter().map(|node| self.argument(node.node.as_ref()));
                elements.collect::<Result<_>>().map(Argument::Array)
            }
            _ => Err(Refusal::unsafe_sql(
                "the arguments of a management call must be literals or parameters",
                "Compute them in the application.",
            )),
        }
    }
}

/// The calls and their labels in `SELECT f(), g()` or `SELECT [*] FROM f()`, with no other clause.
fn bare_calls(select: &SelectStmt) -> Option<Vec<(&FuncCall, &str)>> {
    let lists = [&select.group_clause, &select.sort_clause, &select.distinct_clause];
    let clauses =
        [&select.where_clause, &select.having_clause, &select.limit_count, &select.limit_offset];
    if lists.iter().any(|list| !list.is_empty())
        || clauses.iter().any(|clause| clause.is_some())
        || select.with_clause.is_some()
        || select.into_clause.is_some()
    {
        return None;
    }
    let targets: Vec<_> = each!(ResTarget in select.target_list).collect();
    let calls: Vec<_> = match (select.from_clause.as_slice(), targets.as_slice()) {
        ([], _) => {
            targets.iter().map(|target| (inner(&target.val), target.name.as_str())).collect()
        }
        ([Node { node: Some(NodeEnum::RangeFunction(range)) }], [] | [_]) => {
            for target in &targets {
                let NodeEnum::ColumnRef(column) = inner(&target.val)? else { return None };
                each!(AStar in column.fields).next()?;
            }
            let label = range.alias.as_ref().map_or("", |alias| &alias.aliasname);
            let functions = range.functions.iter().filter_map(|pair| items(pair).first());
            functions.map(|function| (function.node.as_ref(), label)).collect()
        }
        _ => return None,
    };
    let calls = calls.into_iter().map(|(node, label)| {
        let NodeEnum::FuncCall(call) = node? else { return None };
        (call.over.is_none() && call.agg_filter.is_none()).then_some((&**call, label))
    });
    calls.collect()
}
