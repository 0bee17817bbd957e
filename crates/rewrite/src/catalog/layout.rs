//! Tables for a client that writes its own SQL, and so has no statement to analyse.

use bsse_value::Kind;

use super::{Base, Catalog, Column, Name, Relation, Standing, Type};
use crate::refusal::{Refusal, Result, UNDEFINED_TABLE};

/// A table's columns, as they are pinned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// Its schema.
    pub schema: String,
    /// Its name.
    pub name: String,
    /// Its columns, in order.
    pub fields: Vec<Field>,
}

/// A column of a [`Layout`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// Its plain type; [`Kind::Other`] for an array, a record or anything unknown.
    pub kind: Kind,
    /// Whether its values must be sealed.
    pub is_encrypted: bool,
}

impl Catalog {
    /// The schema, if any, and the name in a table's name, read as `regclass` reads it.
    pub fn split_name(text: &str) -> Option<(Option<String>, String)> {
        Name::parse(text).map(|name| (name.schema, name.name))
    }

    /// The schema of the encrypted types, if the extension is there.
    pub fn home(&self) -> Option<&str> {
        self.home.as_deref()
    }

    /// The one table of this name, provided that the server agrees on what it encrypts.
    pub fn layout(&self, table: &str) -> Result<Layout> {
        let unknown = || {
            let hint = "Check the name, or create the table.";
            Refusal::new(UNDEFINED_TABLE, format!("table {table} does not exist"), hint)
        };
        let name = Name::parse(table).ok_or_else(unknown)?;
        let relation = match self.candidates(&name)[..] {
            [] => return Err(unknown()),
            [relation] => relation,
            _ => return Err(name.ambiguous()),
        };
        let (Some(schema), Standing::Agreed) = (&relation.name.schema, relation.standing) else {
            return Err(Refusal::unsafe_sql(
                format!("the server denies encrypted columns that table {table} is known to have"),
                "If you dropped or decrypted them yourself, run \"bsse trust --forget-table NAME\".",
            ));
        };
        let field = |column: &Column| {
            let kind = match column.protected {
                Some(Type { base: Base::Value(kind), array: false }) => kind,
                Some(_) => Kind::Other,
                None => column.plain.unwrap_or(Kind::Other),
            };
            Field { name: column.name.clone(), kind, is_encrypted: column.protected.is_some() }
        };
        let fields = relation.columns.iter().map(field).collect();
        Ok(Layout { schema: schema.clone(), name: name.name, fields })
    }

    /// This catalog, with a table that the client has created.
    pub fn with(&self, layout: &Layout) -> Self {
        let column = |field: &Field| Column {
            name: field.name.clone(),
            protected: field.is_encrypted.then_some(Type::of(field.kind)),
            plain: (!field.is_encrypted).then_some(field.kind),
            inherited: false,
        };
        let name = Name::from_parts(&[&layout.schema, &layout.name]);
        let mut catalog = self.clone();
        catalog.add(Relation::new(name, layout.fields.iter().map(column).collect()));
        catalog
    }
}
