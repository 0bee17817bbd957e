//! Code that the server keeps or runs as text: `DO` blocks and function bodies.

use pg_query::protobuf::{CreateFunctionStmt, FunctionParameterMode};
use pg_query::{Node, NodeEnum};

use super::Analyser;
use crate::Intent;
use crate::catalog::{Base, Function};
use crate::refusal::{Refusal, Result};
use crate::source::{Token, scan};
use crate::tree::{each, items, last_name, strings};

impl Analyser<'_> {
    pub(super) fn do_block(&mut self, options: &[Node]) -> Result<()> {
        let named = option_texts(options, "as").any(|body| self.catalog.is_named_in(body));
        if named { Err(dynamic_sql()) } else { Ok(()) }
    }

    /// A function may take and return encrypted values, and its body may then name protected
    /// things, as long as it holds no constant that could be a value.
    pub(super) fn create_function(&mut self, create: &CreateFunctionStmt) -> Result<()> {
        use FunctionParameterMode::{FuncParamInout, FuncParamOut, FuncParamTable};
        let mut function = Function::default();
        for parameter in each!(FunctionParameter in create.parameters) {
            let column = self.typed(&parameter.name, &parameter.arg_type);
            if parameter.arg_type.as_ref().is_some_and(|of| of.pct_type) {
                self.unsupported();
            }
            let default = self.optional(&parameter.defexpr)?;
            self.flow.assign(&default, column.protected, Intent::Store(None))?;
            if matches!(parameter.mode(), FuncParamOut | FuncParamInout | FuncParamTable) {
                function.columns.push(column.clone());
            }
            if !matches!(parameter.mode(), FuncParamOut | FuncParamTable) {
                function.parameters.push(column);
            }
        }
        function.result = self.typed("", &create.return_type).protected;
        if let (Some(result), Some(name)) = (function.result, &create.return_type)
            && result.base == Base::Record
            && let [model] = self
                .catalog
                .candidates(&crate::catalog::Name::from_parts(&strings(&name.names)))[..]
        {
            function.columns.clone_from(&model.columns);
        }

        let bodies: Vec<&str> = option_texts(&create.options, "as").collect();
        let takes_secrets = function.parameters.iter().any(|p| p.protected.is_some());
        let (named, constants) = if create.sql_body.is_some() {
            use pg_query::protobuf::Token::{Atomic, Return};
            let tokens = self.source.tokens.get(self.first_token(&[Atomic, Return])..);
            (self.names_protected(), has_constants(tokens.unwrap_or_default()))
        } else {
            // A comment in a body cannot be stripped, and may hold a value.
            let clean =
                |body| scan(body).is_ok_and(|(t, notes)| notes.is_empty() && !has_constants(&t));
            (
                bodies.iter().any(|body| self.catalog.is_named_in(body)),
                !bodies.into_iter().all(clean),
            )
        };
        if (named || self.protected) && (constants || !takes_secrets) {
            return Err(dynamic_sql());
        }
        let name = last_name(&create.funcname).to_owned();
        let catalog = self.catalog.to_mut();
        if self.protected {
            let overloads = catalog.functions.entry(name.clone()).or_default();
            overloads.retain(|old| old.parameters != function.parameters);
            overloads.insert(0, function);
        }
        catalog.function_names.insert(name);
        self.forbid_probes()
    }
}

pub(super) fn dynamic_sql() -> Refusal {
    Refusal::unsafe_sql(
        "a DO block, function body or dynamic SQL may hold values for something encrypted",
        "Send its statements one by one. Or write a function that takes the values as parameters \
         of encrypted types, with no constant or comment in its body.",
    )
}

fn has_constants(tokens: &[Token]) -> bool {
    tokens.iter().any(|token| token.is_value() && token.symbol != pg_query::protobuf::Token::Param)
}

fn option_texts<'n>(options: &'n [Node], name: &'n str) -> impl Iterator<Item = &'n str> {
    let named = each!(DefElem in options).filter(move |option| option.defname == name);
    let values = named.filter_map(|option| option.arg.as_deref()).flat_map(items);
    values.filter_map(|value| match &value.node {
        Some(NodeEnum::String(string)) => Some(string.sval.as_str()),
        _ => None,
    })
}
