//! Which fields of its documents a vault indexes, and as what.

use std::collections::BTreeSet;

use bsse_search::analysis::Analyzer;
use bsse_search::query::{self, Query, Schema};
use bsse_search::{Layout, Row};
use bsse_value::{Kind, Settings};
use bsse_wire::vault::{Profile, VaultShape};
use bsse_wire::{Code, Failure};
use serde::{Deserialize, Serialize};

use crate::document::Field;
use crate::{Document, invalid, past_limit};

/// The most fields that a vault indexes.
const MAX_FIELDS: usize = 64;

/// The longest name of one, in bytes.
const MAX_NAME: usize = 128;

/// A vault's definition. Only the types of its filter fields can change, once each.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// How much the vault hides.
    pub profile: Profile,
    analyzer_version: u16,
    language: String,
    unaccent: bool,
    words: Vec<String>,
    filters: Vec<Filter>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Filter {
    name: String,
    /// Whether the type was declared, or a value has set it. This is no `Option`, so that the
    /// head's size does not tell.
    settled: bool,
    kind: Kind,
}

impl Definition {
    /// Checks the arguments of `bsse_create_vault`.
    pub fn new(shape: &VaultShape) -> Result<Self, Failure> {
        let definition = Self {
            profile: shape.profile,
            analyzer_version: Analyzer::VERSION,
            language: shape.language.clone(),
            unaccent: shape.unaccent,
            words: shape.words.clone(),
            filters: shape
                .filters
                .iter()
                .map(|text| Filter::parse(text))
                .collect::<Result<_, _>>()?,
        };
        if shape.words.is_empty() {
            return Err(invalid("a vault needs at least one field in words"));
        }
        if shape.words.len() + shape.filters.len() > MAX_FIELDS {
            return Err(past_limit(format!("a vault indexes at most {MAX_FIELDS} fields")));
        }
        check_names(definition.words.iter())?;
        check_names(definition.filters.iter().map(|filter| &filter.name))?;
        definition.layout().map(|_| definition)
    }

    /// The layout of the vault's index.
    pub fn layout(&self) -> Result<Layout, Failure> {
        let analyzer = Analyzer::new(self.analyzer_version, &self.language, self.unaccent)
            .map_err(|error| invalid(error.to_string()))?;
        Ok(Layout {
            analyzer,
            words: self.words.len(),
            filters: self.filters.len(),
            positions: true,
        })
    }

    /// Parses a query. `layout` is this definition's.
    pub fn query(&self, layout: &Layout, text: &str) -> Result<Query, Failure> {
        let filters: Vec<_> = self.filters.iter().map(|f| (f.name.clone(), f.kind)).collect();
        let (analyzer, words) = (&layout.analyzer, &self.words[..]);
        let schema = Schema { analyzer, words, filters: &filters, positions: true };
        query::parse(text, &schema).map_err(|error| {
            let message = format!("error in search query: {error}");
            Failure::reported(error.sqlstate(), message, error.hint)
        })
    }

    /// What the index holds of a document. Its key is the id.
    ///
    /// A filter field that has no type yet gets that of this document's value.
    pub fn row(&mut self, document: &Document, version: [u8; 16]) -> Result<Row, Failure> {
        let words = self.texts(document)?;
        let filters = self.filters.iter_mut().map(|filter| filter.sort_key(document));
        let filters = filters.collect::<Result<_, _>>()?;
        Ok(Row { key: document.id.clone().into_bytes(), version, words, filters })
    }

    /// Gives those types alone, for a caller that makes its rows in another order.
    pub(crate) fn settle(&mut self, document: &Document) -> Result<(), Failure> {
        let mut open = self.filters.iter_mut().filter(|filter| !filter.settled);
        open.try_for_each(|filter| filter.sort_key(document).map(drop))
    }

    /// The text of each words field.
    pub(crate) fn texts(&self, document: &Document) -> Result<Vec<Option<String>>, Failure> {
        self.words.iter().map(|name| document.text(name)).collect()
    }
}

impl Filter {
    fn parse(text: &str) -> Result<Self, Failure> {
        let Some((name, kind)) = text.rsplit_once(':') else {
            return Ok(Self { name: text.into(), settled: false, kind: Kind::Text });
        };
        let kind = match &*kind.trim().to_ascii_lowercase() {
            "int" | "integer" => Some(Kind::Int4),
            "bigint" => Some(Kind::Int8),
            "boolean" => Some(Kind::Bool),
            name => Kind::from_name(name),
        };
        let kind =
            kind.filter(|kind| !matches!(kind, Kind::Jsonb | Kind::Other)).ok_or_else(|| {
                Failure::new(
                    Code::UNDEFINED_OBJECT,
                    format!("filter \"{name}\" has an unknown type"),
                )
                .hint("Use text, citext, int8, numeric, float8, bool, date, timestamptz or uuid.")
            })?;
        Ok(Self { name: name.trim().into(), settled: true, kind })
    }

    fn sort_key(&mut self, document: &Document) -> Result<Option<Vec<u8>>, Failure> {
        let settings = Settings::default();
        let is_time = |text: &str| {
            matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', ..])
                && Kind::Timestamptz.parse(text, &settings).is_ok()
        };
        let (text, natural) = match document.field(&self.name)? {
            Field::Null => return Ok(None),
            Field::Bool(text) => (text.to_owned(), Kind::Bool),
            Field::Number(text) => (text.to_owned(), Kind::Numeric),
            Field::String(text) if !self.settled && is_time(&text) => (text, Kind::Timestamptz),
            Field::String(text) => (text, Kind::Text),
            Field::Array(_) | Field::Object => {
                return Err(invalid(format!("filter field \"{}\" must be a scalar", self.name)));
            }
        };
        if !std::mem::replace(&mut self.settled, true) {
            self.kind = natural;
        }
        let key = self.kind.parse(&text, &settings).and_then(|plain| self.kind.sort_key(&plain));
        key.map(Some).map_err(|error| {
            let message = format!("filter field \"{}\": {error}", self.name);
            Failure::new(Code::new(error.sqlstate()), message).hint(
                "A filter field has the type of its first value, unless the vault declares one, \
                 as in filters => '{name:text}'.",
            )
        })
    }
}

fn check_names<'a>(names: impl Iterator<Item = &'a String>) -> Result<(), Failure> {
    let mut seen = BTreeSet::new();
    for name in names {
        if !(1..=MAX_NAME).contains(&name.len()) {
            return Err(invalid(format!("the name of a field must have 1 to {MAX_NAME} bytes")));
        }
        if !seen.insert(name) {
            return Err(invalid(format!("field \"{name}\" is listed twice")));
        }
    }
    Ok(())
}
