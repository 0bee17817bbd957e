//! `COPY`.

use pg_query::NodeEnum;
use pg_query::protobuf::{CopyStmt, DefElem};

use super::Analyser;
use crate::catalog::{Base, Type};
use crate::refusal::{Refusal, Result};
use crate::scope::{Field, Output};
use crate::tree::{each, inner, strings};
use crate::{Action, Copy, Format, Intent, Slot};

impl Analyser<'_> {
    pub(super) fn copy(&mut self, copy: &CopyStmt) -> Result<Action> {
        let (output, table) = match &copy.query {
            Some(query) => (self.query(query)?, None),
            None => {
                let table = self.target(&copy.relation)?;
                self.condition(&copy.where_clause)?;
                let names = strings(&copy.attlist).into_iter();
                let field =
                    |name: &str| Field { value: self.column_of(&table, name), name: name.into() };
                let listed = Output { fields: names.map(field).collect(), partial: false };
                (if listed.fields.is_empty() { table.output } else { listed }, Some(table.name))
            }
        };
        // The values follow in the stream, even if the text has none.
        if let Some(doubt) = self.doubt.take_if(|_| copy.is_from) {
            return Err(doubt);
        }
        if !output.is_protected() {
            return Ok(Action::Send);
        }
        output.check_positions()?;
        if copy.is_program || !copy.filename.is_empty() {
            return Err(Refusal::unsafe_sql(
                "encrypted columns cannot be copied to or from the server's files or programs",
                "Use STDIN or STDOUT, or psql's \\copy.",
            ));
        }
        let mut columns = Vec::new();
        for field in &output.fields {
            let column = table.as_ref().map(|table| table.column(&field.name));
            let slot = |of: Type| match of.base {
                Base::Value(kind) => {
                    let intent = Intent::Store(column);
                    Ok(Slot { kind, array: of.array, source: None, exact: false, intent })
                }
                Base::Query | Base::Record => Err(Refusal::unsafe_sql(
                    "COPY cannot carry a query, or a row with encrypted fields",
                    "Leave that column out of the list.",
                )),
            };
            columns.push(field.value.protected().map(slot).transpose()?);
        }
        let names = output.fields.into_iter().map(|field| field.name).collect();
        let options: Vec<&DefElem> =
            each!(DefElem in copy.options).map(|option| &**option).collect();
        describe(copy.is_from, columns, names, &options).map(Action::Copy).ok_or_else(|| {
            Refusal::unsafe_sql(
                "COPY of encrypted columns has an option that is unknown, repeated or invalid",
                "Use FORMAT, DELIMITER, NULL, HEADER, QUOTE, ESCAPE, FREEZE and the FORCE options, \
                 with the encoding UTF8.",
            )
        })
    }
}

fn describe(
    from: bool,
    columns: Vec<Option<Slot>>,
    names: Vec<String>,
    options: &[&DefElem],
) -> Option<Copy> {
    let given = |name| options.iter().filter(move |option| option.defname == name);
    let format = match given("format").next().map(|option| word(option)).as_deref() {
        None | Some("text") => Format::Text,
        Some("csv") => Format::Csv,
        Some("binary") => Format::Binary,
        Some(_) => return None,
    };
    let (delimiter, null) = if format == Format::Csv { (b',', "") } else { (b'\t', "\\N") };
    let none = vec![false; names.len()];
    let mut copy = Copy {
        from,
        columns,
        names,
        format,
        delimiter,
        null: null.to_owned(),
        header: false,
        quote: b'"',
        escape: b'"',
        force_quote: none.clone(),
        force_not_null: none.clone(),
        force_null: none,
    };
    for option in options {
        let text = word(option);
        let byte = || <[u8; 1]>::try_from(text.as_bytes()).ok().map(|[byte]| byte);
        match (option.defname.as_str(), text.to_ascii_lowercase().as_str()) {
            (name, _) if given(name).count() > 1 => return None,
            ("format" | "freeze", _) | ("encoding", "utf8" | "utf-8" | "unicode") => {}
            ("header", "" | "true" | "on" | "1" | "match") => copy.header = true,
            ("header", "false" | "off" | "0") => {}
            ("delimiter", _) => copy.delimiter = byte()?,
            ("null", _) => copy.null.clone_from(&text),
            ("quote", _) => copy.quote = byte()?,
            ("escape", _) => copy.escape = byte()?,
            ("force_quote", _) => copy.force_quote = flags(option, &copy.names),
            ("force_not_null", _) => copy.force_not_null = flags(option, &copy.names),
            ("force_null", _) => copy.force_null = flags(option, &copy.names),
            _ => return None,
        }
    }
    if given("escape").next().is_none() {
        copy.escape = copy.quote;
    }
    Some(copy)
}

fn word(option: &DefElem) -> String {
    match inner(&option.arg) {
        Some(NodeEnum::String(string)) => string.sval.clone(),
        Some(NodeEnum::Integer(number)) => number.ival.to_string(),
        Some(NodeEnum::Boolean(truth)) => truth.boolval.to_string(),
        _ => String::new(),
    }
}

/// Which columns an option lists. `*` lists all.
fn flags(option: &DefElem, names: &[String]) -> Vec<bool> {
    let listed = |name: &String| match inner(&option.arg) {
        Some(NodeEnum::List(list)) => strings(&list.items).contains(&name.as_str()),
        _ => true,
    };
    names.iter().map(listed).collect()
}
