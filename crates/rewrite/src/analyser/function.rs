//! Function calls. A function takes plain arguments unless it is known to take others.

use bsse_value::Kind;
use pg_query::NodeEnum;
use pg_query::protobuf::{FuncCall, Token as Symbol};

use super::Analyser;
use crate::Intent;
use crate::catalog::{Column, Function, Name, Type};
use crate::flow::Value;
use crate::refusal::{Refusal, Result, UNDEFINED_FUNCTION};
use crate::scope::Output;
use crate::tree::{constant_text, last_name, strings};

/// Functions that run the SQL in their arguments.
const DYNAMIC_SQL: [&str; 6] =
    ["query_to_xml", "ts_stat", "ts_rewrite", "dblink", "crosstab", "connectby"];

/// A function's result, and its columns when it is called in `FROM`, if they are known.
type Returned = (Value, Option<Output>);

impl Analyser<'_> {
    pub(super) fn function(&mut self, call: &FuncCall) -> Result<Returned> {
        self.called(call).map_err(|refusal| refusal.at(call.location))
    }

    fn called(&mut self, call: &FuncCall) -> Result<Returned> {
        let mut qualifier = strings(&call.funcname);
        let name = qualifier.pop().unwrap_or_default();
        let before = self.word_mark();
        let arguments = self.expressions(&call.args)?;
        match name {
            "bsse_trapdoor" => self.trapdoors += 1,
            "bsse_matches" => self.require_trapdoor(before, &arguments)?,
            _ => {}
        }
        for key in self.expressions(&call.agg_order)? {
            // The keys of WITHIN GROUP are arguments in all but name.
            if call.agg_within_group {
                self.flow.reveal(&key)?;
            }
        }
        self.condition(&call.agg_filter)?;
        call.over.iter().try_for_each(|window| self.window(window))?;

        if let Some(value) = self.handed_on(name, &arguments)? {
            return Ok((value, None));
        }
        if name.starts_with("bsse") || qualifier == ["bsse"] {
            self.protected = true;
            if name == "bsse_headline" {
                self.note_headline(call);
            }
            return self.own_function(name, call, &arguments);
        }
        if let Some(overloads) = self.catalog.functions.get(name) {
            self.protected = true;
            let fits = |function: &&Function| fits(function, call, &arguments);
            // An overload that the server has added must not take a value in the clear.
            let secrets = |function: &&Function| {
                let taking = (0..arguments.len()).filter_map(|at| parameter(function, call, at));
                taking.filter(|parameter| parameter.protected.is_some()).count()
            };
            let best = overloads.iter().filter(fits).rev().max_by_key(secrets);
            let chosen = best.or(overloads.first()).cloned();
            return self.apply(&chosen.unwrap_or_default(), call, &arguments);
        }
        if qualifier != ["pg_catalog"] && !self.catalog.function_names.contains(name) {
            self.doubt(Refusal::unknown(UNDEFINED_FUNCTION, "a function").at(call.location));
        }
        self.check_text_arguments(name, call)?;
        arguments.iter().try_for_each(|argument| self.flow.reveal(argument))?;
        Ok((Value::Plain, None))
    }

    /// Built-in functions that return an argument, or do not look inside it.
    fn handed_on(&mut self, name: &str, arguments: &[Value]) -> Result<Option<Value>> {
        let Some((first, rest)) = arguments.split_first() else {
            return Ok((name == "count").then_some(Value::Plain));
        };
        let (value, plain) = match (name, first.protected(), rest) {
            ("unnest", _, []) => (first.clone().element(), rest),
            ("array_agg", _, []) => (first.clone().gathered(), rest),
            ("first_value" | "last_value" | "nth_value", ..) => (first.clone(), rest),
            ("lag" | "lead", _, [_, default]) => {
                (self.flow.either(vec![first.clone(), default.clone()])?, &rest[..1])
            }
            ("lag" | "lead", ..) => (first.clone(), rest),
            ("min" | "max", Some(_), []) => (first.clone(), rest),
            ("sum" | "avg", Some(of), []) => {
                let kind = match (name, of.kind()) {
                    ("sum", Kind::Int4) => Kind::Int8,
                    (_, Kind::Int4 | Kind::Int8) => Kind::Numeric,
                    (_, kind) => kind,
                };
                (Value::stored(Some(Type::of(kind))), rest)
            }
            ("count", _, []) | ("bsse_readable", Some(_), []) => (Value::Plain, rest),
            ("pg_typeof" | "pg_column_size" | "cardinality" | "array_length", Some(_), _) => {
                (Value::Plain, rest)
            }
            _ => return Ok(None),
        };
        plain.iter().try_for_each(|argument| self.flow.reveal(argument))?;
        Ok(Some(value))
    }

    fn own_function(&mut self, name: &str, call: &FuncCall, given: &[Value]) -> Result<Returned> {
        if let ("bsse_plain_query", [text @ Value::Open(_)]) = (name, given) {
            self.flow.seal(text, Type::QUERY, Some(&Intent::PlainQuery))?;
            let first = self.source.index(call.location)?;
            let last = first + 2 * (call.funcname.len() - 1);
            self.replace(self.source.between(first, last)?, String::new());
            return Ok((Value::stored(Some(Type::QUERY)), None));
        }
        if let Some(mut function) = signature(name) {
            if name == "dumped_search_indexes" {
                let table = self.catalog.candidates(&Name::from_parts(&["bsse", "search_indexes"]));
                function
                    .columns
                    .extend(table.into_iter().take(1).flat_map(|it| it.columns.clone()));
            }
            return self.apply(&function, call, given);
        }
        if super::calls::is_management(name) {
            return Err(Refusal::unsafe_sql(
                format!("{name} must be called in a statement of its own"),
                "Write SELECT and the call, with literals or parameters for its arguments.",
            ));
        }
        Err(Refusal { stale: false, ..Refusal::unknown(UNDEFINED_FUNCTION, "a function of bsse") })
    }

    fn apply(&mut self, function: &Function, call: &FuncCall, given: &[Value]) -> Result<Returned> {
        for (place, argument) in given.iter().enumerate() {
            let Some(parameter) = parameter(function, call, place) else {
                let message = "a function that takes encrypted values has no such argument";
                let hint = "Check the number and the names of the arguments.";
                return Err(Refusal::new(UNDEFINED_FUNCTION, message, hint).stale());
            };
            let is_word = parameter.name == "word" && last_name(&call.funcname) == "bsse_trapdoor";
            let intent = if is_word { Intent::Word } else { Intent::Store(None) };
            self.flow.assign(argument, parameter.protected, intent)?;
        }
        let columns = (!function.columns.is_empty()).then(|| Output::of(&function.columns));
        let row = columns.as_ref().filter(|columns| columns.is_protected()).map(|_| Type::RECORD);
        Ok((Value::stored(function.result.or(row)), columns))
    }

    /// Functions whose text arguments the server interprets.
    fn check_text_arguments(&mut self, name: &str, call: &FuncCall) -> Result<()> {
        let mut texts = call.args.iter().map(constant_text);
        if name == "set_config"
            && texts.next().flatten().is_some_and(|s| s.eq_ignore_ascii_case("bsse.session"))
        {
            let hint = "Use SET bsse.session, or log in with bsse_login.";
            return Err(Refusal::unsafe_sql("set_config cannot set bsse.session here", hint));
        }
        if DYNAMIC_SQL.iter().any(|family| name.starts_with(family)) {
            let hidden = self.source.tokens.iter().any(|token| token.symbol == Symbol::Param);
            let named = texts.flatten().any(|sql| self.catalog.is_named_in(&sql));
            if hidden || named || self.names_protected() {
                return Err(super::routine::dynamic_sql());
            }
        }
        Ok(())
    }
}

/// The parameter that takes the argument in this place.
fn parameter<'f>(function: &'f Function, call: &FuncCall, place: usize) -> Option<&'f Column> {
    match &call.args.get(place)?.node {
        Some(NodeEnum::NamedArgExpr(named)) => {
            function.parameters.iter().find(|parameter| parameter.name == named.name)
        }
        _ => function.parameters.get(place),
    }
}

fn fits(function: &Function, call: &FuncCall, arguments: &[Value]) -> bool {
    arguments.iter().enumerate().all(|(place, argument)| {
        parameter(function, call, place).is_some_and(|parameter| {
            matches!(argument, Value::Open(_)) || argument.protected() == parameter.protected
        })
    })
}

/// The extension's functions that run as ordinary SQL.
fn signature(name: &str) -> Option<Function> {
    let (parameters, result, columns) = match name {
        "bsse_search" => ("query source top skip scoring checkpoint", None, "id key rank score"),
        "bsse_count" => ("query source checkpoint", Some(Type::of(Kind::Int8)), ""),
        "bsse_headline" => (
            "value query source start_sel stop_sel max_words escape_html",
            Some(Type::of(Kind::Text)),
            "",
        ),
        "bsse_plain_query" => ("query", Some(Type::QUERY), ""),
        "bsse_trapdoor" => ("name word skip_others", None, ""),
        "bsse_matches" => ("filter reading trapdoor", None, ""),
        "bsse_device_key_id" => ("filter", None, ""),
        "bsse_device_keys" => ("", None, "name id bits hashes words withdrawn comparable"),
        "bsse_status" => ("", None, "worker_version attestation keyring member channel"),
        "bsse_members" => ("", None, "member access login"),
        "bsse_merge" => ("source", None, ""),
        "bsse_reencrypt" => ("source", None, ""),
        "bsse_epochs" => {
            ("only_source", None, "source epoch is_newest stored_values index_records")
        }
        "bsse_keyring_id" | "round_trips" => ("", None, ""),
        // pg_dump calls these.
        "dumped_tables" | "dumped_search_indexes" => ("", None, ""),
        _ => return None,
    };
    let typed = |name| match name {
        "query" => Column::new(name, Some(Type::QUERY)),
        "value" | "word" | "reading" => Column::new(name, Some(Type::of(Kind::Text))),
        "score" => Column::new(name, Some(Type::of(Kind::Float8))),
        _ => Column::new(name, None),
    };
    let list = |names: &'static str| names.split_whitespace().map(typed).collect();
    Some(Function { parameters: list(parameters), result, columns: list(columns) })
}
