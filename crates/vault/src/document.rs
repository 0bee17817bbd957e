//! Documents: JSON objects with an id. They stay text, so that no number is rounded.

use std::collections::BTreeMap;

use bsse_wire::{Code, Failure};
use serde_json::value::RawValue;

use crate::{invalid, past_limit};

/// The longest document, in bytes of JSON.
pub const MAX_DOCUMENT: usize = 100 << 20;

/// The longest id, in bytes of JSON between its quotes.
pub const MAX_ID: usize = 512;

/// A document.
pub struct Document<'a> {
    /// Its `id`. An integer stands for the string of its digits.
    pub id: String,
    /// All of it.
    pub json: &'a str,
    fields: Object<'a>,
}

/// A JSON object whose values are not parsed yet.
pub(crate) type Object<'a> = BTreeMap<String, &'a RawValue>;

/// A JSON value, parsed one level deep.
pub(crate) enum Field<'a> {
    Null,
    Bool(&'a str),
    Number(&'a str),
    String(String),
    Array(Vec<&'a RawValue>),
    Object,
}

impl<'a> Document<'a> {
    /// Checks a document's form, id and size.
    pub fn parse(json: &'a str) -> Result<Self, Failure> {
        if json.len() > MAX_DOCUMENT {
            let limit = MAX_DOCUMENT >> 20;
            return Err(past_limit(format!("a document exceeds the limit of {limit} MB")));
        }
        let fields: Object =
            serde_json::from_str(json).map_err(|_| invalid("a document must be a JSON object"))?;
        Ok(Self { id: id_in(&fields)?, json, fields })
    }

    pub(crate) fn field(&self, name: &str) -> Result<Field<'a>, Failure> {
        Field::of(&self.fields, name)
    }

    /// A words field: a scalar, or an array's scalars on a line each.
    pub(crate) fn text(&self, name: &str) -> Result<Option<String>, Failure> {
        let scalar = |field| match field {
            Field::Null => Ok(None),
            Field::Bool(text) | Field::Number(text) => Ok(Some(text.to_owned())),
            Field::String(text) => Ok(Some(text)),
            Field::Array(_) | Field::Object => {
                Err(invalid(format!("words field \"{name}\" must be text, or an array of texts")))
            }
        };
        match self.field(name)? {
            Field::Array(items) => {
                let lines = items.into_iter().map(|item| scalar(Field::parse(item)?));
                let lines = lines.filter_map(Result::transpose).collect::<Result<Vec<_>, _>>()?;
                Ok(Some(lines.join("\n")))
            }
            field => scalar(field),
        }
    }
}

impl<'a> Field<'a> {
    /// A field that is missing is null.
    pub fn of(object: &Object<'a>, name: &str) -> Result<Self, Failure> {
        object.get(name).map_or(Ok(Self::Null), |value| Self::parse(value))
    }

    fn parse(value: &'a RawValue) -> Result<Self, Failure> {
        let text = value.get();
        match text.as_bytes().first() {
            Some(b'n') => Ok(Self::Null),
            Some(b't' | b'f') => Ok(Self::Bool(text)),
            Some(b'{') => Ok(Self::Object),
            Some(b'"') => serde_json::from_str(text).map(Self::String),
            Some(b'[') => serde_json::from_str(text).map(Self::Array),
            _ => Ok(Self::Number(text)),
        }
        // The parser's own message may quote the value.
        .map_err(|_| Failure::new(Code::INVALID_TEXT_REPRESENTATION, "invalid JSON"))
    }
}

/// The `id` of a document or a request.
pub(crate) fn id_in(object: &Object) -> Result<String, Failure> {
    let id = match Field::of(object, "id")? {
        Field::String(id) if !id.is_empty() => id,
        Field::Number(digits) if digits.parse::<i128>().is_ok() => digits.to_owned(),
        _ => return Err(invalid("\"id\" must be a string that is not empty, or an integer")),
    };
    if quote(&id).len() - 2 > MAX_ID {
        return Err(past_limit(format!("an id exceeds the limit of {MAX_ID} bytes")));
    }
    Ok(id)
}

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("any text is a JSON string")
}
