//! What the client knows about the database: every relation's columns, and all that is protected.

mod family;
mod layout;
mod pin;
mod read;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;

use bsse_value::Kind;
use serde::{Deserialize, Serialize};

use crate::ColumnName;
use crate::refusal::{AMBIGUOUS_TABLE, Refusal, Result};

pub use layout::{Field, Layout};

/// The type of devices' filters. It holds no secret, but what it is tested for is one.
pub(crate) const FILTER_TYPE: &str = "bsse_bloom";

/// The relations, types and functions of one database.
///
/// Everything is filed under its bare name, because the server's search path cannot be trusted: an
/// unqualified name stands for every object that bears it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Catalog {
    /// The schema of the encrypted types.
    pub(crate) home: Option<String>,
    relations: BTreeMap<String, Vec<Relation>>,
    /// Domains over encrypted types, and the composite types and ranges that hold one.
    pub(crate) types: BTreeMap<String, Type>,
    /// The users' functions that take or return something encrypted.
    pub(crate) functions: BTreeMap<String, Vec<Function>>,
    /// The names of all functions, by which a misspelt one is told.
    pub(crate) function_names: BTreeSet<String>,
    /// The names that columns of [`FILTER_TYPE`] and domains over it have, or ever had.
    pub(crate) filter_names: BTreeSet<String>,
}

/// What a management call needs to know of a table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table {
    /// Its schema.
    pub schema: String,
    /// Its name.
    pub name: String,
    /// Its protected columns.
    pub encrypted: Vec<(String, Kind)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Name {
    pub schema: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Relation {
    /// Without a schema between an unqualified `CREATE` and the next refresh.
    pub name: Name,
    pub columns: Vec<Column>,
    /// With [`Relation::doubts_parents`], all that it has been said to have.
    pub parents: Vec<Name>,
    /// The server has changed its word on what this inherits, so no parent's DDL may lift a pin here.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub doubts_parents: bool,
    pub standing: Standing,
}

/// How the server's account of a relation compares with the pinned one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    Agreed,
    Absent,
    /// They differ, or not all is known, so columns may be used by name but not by position.
    Disputed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    pub protected: Option<Type>,
    /// The kind of a plain column.
    pub plain: Option<Kind>,
    /// Whether its table has it only from its parents, and so loses it when they do.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub inherited: bool,
}

/// A protected type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Type {
    pub base: Base,
    pub array: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Base {
    Value(Kind),
    Query,
    /// Has something encrypted inside. It may be moved about, but no value can be sealed as one.
    Record,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Function {
    pub parameters: Vec<Column>,
    pub result: Option<Type>,
    /// The columns of its result, if that is a row.
    pub columns: Vec<Column>,
}

impl Catalog {
    /// Drops what is pinned about every relation, type and function that `text` names, exactly or
    /// as SQL would, so that the next [`Catalog::refresh`] takes the server's word for it. Returns
    /// whether there was any.
    pub fn forget(&mut self, text: &str) -> bool {
        let mut names = [Name::from_parts(&[text])].into_iter().chain(Name::parse(text));
        names.any(|name| {
            let relations = self.take(|relation| relation.name.could_be(&name));
            let (of, overloads) =
                (self.types.remove(&name.name), self.functions.remove(&name.name));
            !relations.is_empty() || of.is_some() || overloads.is_some()
        })
    }

    /// The one table that this text names, read as `regclass` reads it.
    pub fn table(&self, name: &str) -> Option<Table> {
        let [relation] = self.candidates(&Name::parse(name)?)[..] else { return None };
        let encrypted = |column: &Column| Some((column.name.clone(), column.protected?.kind()));
        Some(Table {
            schema: relation.name.schema.clone()?,
            name: relation.name.name.clone(),
            encrypted: relation.columns.iter().filter_map(encrypted).collect(),
        })
    }

    /// Every relation that `name` could mean.
    pub(crate) fn candidates(&self, name: &Name) -> Vec<&Relation> {
        let namesakes = self.relations.get(&name.name).into_iter().flatten();
        namesakes.filter(|relation| relation.name.could_be(name)).collect()
    }

    /// Like [`Catalog::candidates`], but refuses a choice that would change what is sealed.
    pub(crate) fn resolve(&self, name: &Name) -> Result<Vec<&Relation>> {
        let found = self.candidates(name);
        let alike = found.windows(2).all(|pair| pair[0].has_columns_of(pair[1]));
        if alike || !found.iter().any(|relation| relation.is_protected()) {
            Ok(found)
        } else {
            Err(name.ambiguous())
        }
    }

    /// Records a relation that the client has created.
    pub(crate) fn add(&mut self, relation: Relation) {
        let namesakes = self.relations.entry(relation.name.name.clone()).or_default();
        namesakes.retain(|old| {
            let gone = old.standing == Standing::Absent && old.name.could_be(&relation.name);
            !gone && old.name != relation.name
        });
        namesakes.push(relation);
    }

    /// Removes the relations that are chosen, and returns them.
    pub(crate) fn take(&mut self, chosen: impl Fn(&Relation) -> bool) -> Vec<Relation> {
        let lists = self.relations.values_mut();
        let taken = lists.flat_map(|list| list.extract_if(.., |r| chosen(r)).collect::<Vec<_>>());
        let taken = taken.collect();
        self.relations.retain(|_, list| !list.is_empty());
        taken
    }

    pub(crate) fn relations_mut(&mut self) -> impl Iterator<Item = &mut Relation> {
        self.relations.values_mut().flatten()
    }

    /// The protected type of this name. `_name` is what the server calls an array of `name`.
    pub(crate) fn protected_type(&self, name: &str) -> Option<Type> {
        let array = || self.declared_type(name.strip_prefix('_')?).map(Type::array_of);
        self.declared_type(name).or_else(array)
    }

    /// A protected table's row type is protected, unless a built-in type hides it.
    fn declared_type(&self, name: &str) -> Option<Type> {
        let own = name.strip_prefix("bsse_").and_then(Base::from_name).map(Type::scalar);
        own.or_else(|| self.types.get(name).copied()).or_else(|| {
            let protected = self.relations.get(name)?.iter().any(Relation::is_protected);
            (protected && Kind::from_name(name).is_none()).then_some(Type::RECORD)
        })
    }

    /// Whether text that cannot be analysed names anything protected. Column names are common
    /// words, so they count only as fields of a trigger's `NEW` and `OLD`.
    pub(crate) fn is_named_in(&self, text: &str) -> bool {
        let has = finder(text);
        let protected = || self.relations.values().flatten().filter(|r| r.is_protected());
        let columns = protected().flat_map(|r| &r.columns).filter(|c| c.protected.is_some());
        let fields = columns.flat_map(|c| ["new", "old"].map(|row| format!("{row}.{}", c.name)));
        let names = protected().map(|relation| &relation.name.name);
        has("bsse_", false)
            || has("_bsse_", false)
            || has("bsse.session", true)
            || names.chain(self.types.keys()).chain(self.functions.keys()).any(|n| has(n, true))
            || fields.into_iter().any(|field| has(&field, true))
    }

    /// Whether text may name a device's filter.
    pub(crate) fn is_filter_named_in(&self, text: &str) -> bool {
        let has = finder(text);
        has(FILTER_TYPE, true) || self.filter_names.iter().any(|name| has(name, true))
    }

    /// How to write a protected type in SQL, whatever the search path is.
    pub(crate) fn spell(&self, of: Type) -> String {
        let schema = match self.home.as_deref() {
            None => String::new(),
            Some("public") => "public.".to_owned(),
            Some(schema) => format!("\"{}\".", schema.replace('"', "\"\"")),
        };
        let name = if of.base == Base::Query { "query" } else { of.kind().name() };
        format!("{schema}bsse_{name}{}", if of.array { "[]" } else { "" })
    }
}

impl Name {
    pub fn from_parts(parts: &[&str]) -> Self {
        let mut parts = parts.iter().rev().map(|part| (*part).to_owned());
        Self { name: parts.next().unwrap_or_default(), schema: parts.next() }
    }

    /// A table's name as `regclass` reads it.
    pub fn parse(text: &str) -> Option<Self> {
        let (tokens, _) = crate::source::scan(text).ok()?;
        let parts = tokens.iter().step_by(2).map(|token| {
            let part = text.get(token.span.clone()).unwrap_or_default();
            match part.strip_prefix('"').and_then(|quoted| quoted.strip_suffix('"')) {
                Some(quoted) => quoted.replace("\"\"", "\""),
                None => part.to_ascii_lowercase(),
            }
        });
        let parts: Vec<String> = parts.collect();
        Some(Self::from_parts(&parts.iter().map(String::as_str).collect::<Vec<_>>()))
    }

    pub fn could_be(&self, other: &Self) -> bool {
        let unsure = self.schema.is_none() || other.schema.is_none();
        self.name == other.name && (unsure || self.schema == other.schema)
    }

    /// Whether this names one of PostgreSQL's own relations, which the catalog leaves out.
    pub fn is_system(&self) -> bool {
        match self.schema.as_deref() {
            Some(schema) => matches!(schema, "pg_catalog" | "information_schema" | "pg_toast"),
            None => self.name.starts_with("pg_"),
        }
    }

    pub fn column(&self, column: &str) -> ColumnName {
        let (schema, table) = (self.schema.clone(), self.name.clone());
        ColumnName { schema, table, column: column.to_owned() }
    }

    pub fn ambiguous(&self) -> Refusal {
        let message = format!("several schemas have a relation \"{}\"", self.name);
        let hint = "One has encrypted columns, so write the schema before the name.";
        Refusal::new(AMBIGUOUS_TABLE, message, hint).stale()
    }
}

impl Relation {
    pub fn new(name: Name, columns: Vec<Column>) -> Self {
        Self {
            name,
            columns,
            parents: Vec::new(),
            doubts_parents: false,
            standing: Standing::Agreed,
        }
    }

    pub fn is_protected(&self) -> bool {
        self.columns.iter().any(|column| column.protected.is_some())
    }

    pub fn has_columns_of(&self, other: &Self) -> bool {
        let mut pairs = self.columns.iter().zip(&other.columns);
        self.columns.len() == other.columns.len()
            && pairs.all(|(a, b)| a.name == b.name && a.protected == b.protected)
    }
}

impl Column {
    pub fn new(name: &str, protected: Option<Type>) -> Self {
        Self { name: name.to_owned(), protected, plain: None, inherited: false }
    }
}

impl Type {
    pub const RECORD: Self = Self::scalar(Base::Record);
    pub const QUERY: Self = Self::scalar(Base::Query);

    pub const fn scalar(base: Base) -> Self {
        Self { base, array: false }
    }

    pub const fn of(kind: Kind) -> Self {
        Self::scalar(Base::Value(kind))
    }

    pub fn with_array(self, array: bool) -> Self {
        Self { array, ..self }
    }

    /// An array of this. Arrays of domains over arrays nest, which no value can be sealed for.
    pub fn array_of(self) -> Self {
        if self.array { Self::RECORD } else { self }.with_array(true)
    }

    pub fn kind(self) -> Kind {
        match self.base {
            Base::Value(kind) => kind,
            Base::Query | Base::Record => Kind::Text,
        }
    }
}

impl Base {
    fn from_name(name: &str) -> Option<Self> {
        let value = Kind::ENCRYPTED.into_iter().find(|kind| kind.name() == name).map(Self::Value);
        value.or((name == "query").then_some(Self::Query))
    }
}

/// Tells whether a word of `text` is a name, or else starts with it, whatever its case and quotes.
fn finder(text: &str) -> impl Fn(&str, bool) -> bool {
    let text = text.to_lowercase().replace('"', "");
    let in_word = |c: char| c.is_alphanumeric() || c == '_';
    move |name, whole| {
        let name = name.to_lowercase().replace('"', "");
        text.match_indices(&name).any(|(at, _)| {
            let continues = whole && text[at + name.len()..].starts_with(in_word);
            !text[..at].ends_with(in_word) && !continues
        })
    }
}
