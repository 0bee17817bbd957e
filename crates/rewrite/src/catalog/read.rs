//! Reading the server's account of its catalog.

use bsse_value::Kind;

use super::{Base, Catalog, Column, FILTER_TYPE, Function, Name, Relation, Type};
use crate::refusal::{PROTOCOL_VIOLATION, Refusal, Result};

impl Catalog {
    /// The query whose rows [`Catalog::from_rows`] reads: five columns of text, never NULL. It
    /// needs no privilege, and works before the extension is created.
    pub const QUERY: &str = include_str!("query.sql");

    /// What the server says. Use it only through [`Catalog::refresh`] once anything is pinned.
    pub fn from_rows(rows: &[Vec<String>]) -> Result<Self> {
        Self::read(rows).ok_or_else(|| {
            let hint = "Check that the server is PostgreSQL 15 or later.";
            Refusal::new(PROTOCOL_VIOLATION, "the server's catalog cannot be read", hint)
        })
    }

    /// Each relation and function is followed by its members, in order.
    fn read(rows: &[Vec<String>]) -> Option<Self> {
        let mut catalog = Self::default();
        let mut relations: Vec<Relation> = Vec::new();
        let mut functions: Vec<(&String, Function)> = Vec::new();
        for row in rows {
            let [what, schema, name, member, described] = row.as_slice() else { return None };
            let protected = protected_type(described);
            let plain = Kind::from_name(described);
            let inherited = what == "inherited";
            let column = || Column { name: member.clone(), protected, plain, inherited };
            let qualified = || Name::from_parts(&[schema, name]);
            if described == FILTER_TYPE && !member.is_empty() {
                catalog.filter_names.insert(member.clone());
            }
            match what.as_str() {
                "home" => catalog.home = Some(schema.clone()),
                "relation" => relations.push(Relation::new(qualified(), Vec::new())),
                "column" | "inherited" => relations.last_mut()?.columns.push(column()),
                "parent" => relations.last_mut()?.parents.push(qualified()),
                "type" => drop(catalog.types.insert(name.clone(), protected?)),
                "filter" => {}
                "function" => {
                    functions.push((name, Function { result: protected, ..Function::default() }));
                }
                "parameter" => functions.last_mut()?.1.parameters.push(column()),
                "result" => functions.last_mut()?.1.columns.push(column()),
                "names" => catalog.function_names.extend(name.lines().map(str::to_owned)),
                _ => return None,
            }
        }
        for relation in relations {
            catalog.add(relation);
        }
        for (name, function) in functions {
            catalog.functions.entry(name.clone()).or_default().push(function);
        }
        Some(catalog)
    }
}

fn protected_type(described: &str) -> Option<Type> {
    let name = described.strip_prefix("bsse_")?;
    let element = name.strip_suffix("[]");
    let base = match element.unwrap_or(name) {
        "record" => Base::Record,
        name => Base::from_name(name)?,
    };
    Some(Type { base, array: element.is_some() })
}
