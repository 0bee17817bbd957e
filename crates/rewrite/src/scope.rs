//! Which column a name means, by PostgreSQL's rules.

use crate::catalog::{Column, Type};
use crate::flow::Value;
use crate::refusal::{AMBIGUOUS_COLUMN, LIMIT_EXCEEDED, Refusal, Result};

/// Far more than the server allows; it keeps `SELECT *, *` over CTEs from filling memory.
const MOST_COLUMNS: usize = 32767;
const SYSTEM_COLUMNS: [&str; 6] = ["ctid", "tableoid", "xmin", "xmax", "cmin", "cmax"];

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    pub value: Value,
}

/// The columns of a relation or query.
#[derive(Clone, Debug, Default)]
pub(crate) struct Output {
    pub fields: Vec<Field>,
    /// Whether there may be more columns, all plain, so that positions are not known.
    pub partial: bool,
}

/// An item of a `FROM` clause.
#[derive(Clone, Debug)]
pub(crate) struct Range {
    pub name: String,
    pub schema: Option<String>,
    pub output: Output,
    /// Whether its columns are seen only through its name, like those of a join's inputs.
    pub qualified_only: bool,
}

/// What one query adds to the scope.
#[derive(Debug, Default)]
pub(crate) struct Level {
    pub ranges: Vec<Range>,
    /// Without columns until its query has been analysed.
    pub ctes: Vec<(String, Option<Output>)>,
}

#[derive(Debug, Default)]
pub(crate) struct Scope {
    pub levels: Vec<Level>,
}

pub(crate) enum Lookup {
    Found(Value),
    /// Not found, but a relation whose columns are not all known may have it.
    Guessed,
    Missing,
}

impl Output {
    pub const PARTIAL: Self = Self { fields: Vec::new(), partial: true };

    pub fn of(columns: &[Column]) -> Self {
        let field = |c: &Column| Field { name: c.name.clone(), value: Value::stored(c.protected) };
        Self { fields: columns.iter().map(field).collect(), partial: false }
    }

    pub fn single(name: &str, value: Value) -> Self {
        Self { fields: vec![Field { name: name.to_owned(), value }], partial: false }
    }

    pub fn is_protected(&self) -> bool {
        self.fields.iter().any(|field| field.value.protected().is_some())
    }

    /// Its columns in order, if they are all known.
    pub fn columns(&self) -> Option<Vec<Column>> {
        let column = |field: &Field| Column::new(&field.name, field.value.protected());
        (!self.partial).then(|| self.fields.iter().map(column).collect())
    }

    pub fn append(&mut self, other: Self) -> Result<()> {
        self.fields.extend(other.fields);
        self.partial |= other.partial;
        if self.fields.len() > MOST_COLUMNS {
            let message = format!("a query has more than {MOST_COLUMNS} columns");
            return Err(Refusal::new(LIMIT_EXCEEDED, message, "Select fewer."));
        }
        Ok(())
    }

    /// Refuses to go by position where an encrypted column's position is not known.
    pub fn check_positions(&self) -> Result<()> {
        if self.partial && self.is_protected() { Err(unknown_positions()) } else { Ok(()) }
    }

    pub fn renamed(mut self, names: &[&str]) -> Result<Self> {
        if !names.is_empty() && self.partial {
            self.check_positions()?;
            self.fields.clear();
        }
        for (place, name) in names.iter().enumerate() {
            match self.fields.get_mut(place) {
                Some(field) => field.name = (*name).to_owned(),
                None => self.fields.push(Field { name: (*name).to_owned(), value: Value::Plain }),
            }
        }
        Ok(self)
    }

    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.fields.iter().filter(move |field| field.name == name).map(|field| &field.value)
    }
}

pub(crate) fn unknown_positions() -> Refusal {
    let message = "the positions of the encrypted columns are not certain";
    let hint = "Name the columns. If a table was changed without the proxy, have the proxy \
                forget what it pinned about it.";
    Refusal::unsafe_sql(message, hint).stale()
}

impl Range {
    pub fn new(name: &str, output: Output) -> Self {
        Self { name: name.to_owned(), schema: None, output, qualified_only: false }
    }
}

impl Scope {
    /// The innermost level.
    pub fn level(&mut self) -> &mut Level {
        if self.levels.is_empty() {
            self.levels.push(Level::default());
        }
        let last = self.levels.len() - 1;
        &mut self.levels[last]
    }

    pub fn cte(&self, name: &str) -> Option<&Option<Output>> {
        let mut ctes = self.levels.iter().flat_map(|level| &level.ctes).rev();
        ctes.find(|cte| cte.0 == name).map(|cte| &cte.1)
    }

    /// The ranges that `table` or `schema.table` may mean, from the innermost level that has one.
    pub fn ranges(&self, qualifier: &[&str]) -> Vec<&Range> {
        let mut parts = qualifier.iter().rev().copied();
        let (name, schema) = (parts.next(), parts.next());
        let fits = |range: &&Range| {
            let schemas = schema.zip(range.schema.as_deref());
            Some(range.name.as_str()) == name && schemas.is_none_or(|(a, b)| a == b)
        };
        let levels = self.levels.iter().rev();
        let mut found = levels.map(|level| level.ranges.iter().filter(fits).collect::<Vec<_>>());
        found.find(|ranges| !ranges.is_empty()).unwrap_or_default()
    }

    pub fn column(&self, qualifier: &[&str], name: &str) -> Result<Lookup> {
        if qualifier.is_empty() {
            return self.unqualified(name);
        }
        let ranges = self.ranges(qualifier);
        let plain = |range: &&Range| range.output.partial && !range.output.is_protected();
        Ok(match only(ranges.iter().flat_map(|range| range.output.named(name)), name)? {
            Some(value) => Lookup::Found(value),
            None if ranges.is_empty() => Lookup::Missing,
            None if SYSTEM_COLUMNS.contains(&name) || ranges.iter().all(plain) => {
                Lookup::Found(Value::Plain)
            }
            None => Lookup::Missing,
        })
    }

    fn unqualified(&self, name: &str) -> Result<Lookup> {
        let mut levels = self.levels.iter().rev();
        while let Some(level) = levels.next() {
            let Some(value) = only(level.named(name), name)? else { continue };
            // The server could add a plain column to an inner table, to capture the name.
            let mut outer = levels.flat_map(|level| level.named(name));
            if matches!(value, Value::Plain) && outer.any(|value| value.protected().is_some()) {
                return Err(ambiguous(name));
            }
            return Ok(Lookup::Found(value));
        }
        let mut ranges = self.levels.iter().flat_map(|level| &level.ranges);
        Ok(match self.ranges(&[name]).first() {
            Some(range) => {
                Lookup::Found(Value::stored(range.output.is_protected().then_some(Type::RECORD)))
            }
            None if SYSTEM_COLUMNS.contains(&name) => Lookup::Found(Value::Plain),
            None if ranges.any(|range| range.output.partial) => Lookup::Guessed,
            None => Lookup::Missing,
        })
    }
}

impl Level {
    pub fn visible(&self) -> impl Iterator<Item = &Range> {
        self.ranges.iter().filter(|range| !range.qualified_only)
    }

    fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Value> {
        self.visible().flat_map(move |range| range.output.named(name))
    }
}

/// The one value of this name. A choice among plain ones is left for the server to refuse.
fn only<'a>(values: impl Iterator<Item = &'a Value>, name: &str) -> Result<Option<Value>> {
    let values: Vec<_> = values.collect();
    match values.as_slice() {
        [] => Ok(None),
        [value] => Ok(Some((*value).clone())),
        _ if values.iter().any(|value| value.protected().is_some()) => Err(ambiguous(name)),
        _ => Ok(Some(Value::Plain)),
    }
}

fn ambiguous(name: &str) -> Refusal {
    let message = format!("column reference \"{name}\" is ambiguous");
    Refusal::new(AMBIGUOUS_COLUMN, message, "Write its table's name or alias before it.")
}
