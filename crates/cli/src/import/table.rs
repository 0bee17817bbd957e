//! Which of the file's columns goes where, and whether it is sealed.
//!
//! That is decided by the options for a new table, and by the pinned catalog for an old one. The
//! server can turn a load into an error, but not a sealed column into a plain one.

use anyhow::{Context, Result, bail, ensure};
use bsse_client::{Code, Error, Kind, server_error};
use bsse_import::{Format, Reader, column_names, same_name};
use bsse_rewrite::{Catalog, Field, Layout};
use clap::Args;

use crate::common::identifier;

#[derive(Args)]
#[group(skip)]
#[command(next_help_heading = "The table")]
pub struct Arguments {
    /// The table to fill
    #[arg(long, value_name = "TABLE")]
    table: String,
    /// Create it, with all the file's columns encrypted, and a key that numbers the rows
    #[arg(long)]
    pub create: bool,
    /// Make this column the new table's primary key, which is stored in the clear
    #[arg(long, value_name = "COLUMN", requires = "create")]
    key: Option<String>,
    /// Store these columns in the clear, and refuse to do so for any other
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', num_args = 0..=1)]
    plain: Option<Vec<String>>,
    /// A new column's type, such as zip=text [default: by the first 1,000 rows]
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_delimiter = ',', value_parser = typed, requires = "create")]
    types: Vec<(String, Kind)>,
    /// Call one of the file's columns by another name, here and in the other options
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
    rename: Vec<(String, String)>,
    /// Leave out these columns of the file
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    ignore: Vec<String>,
}

/// One of the file's columns, and the table's that it fills.
pub struct Source {
    pub index: usize,
    pub field: Field,
}

/// One of the file's columns, under its title and under the name that a new table would give it.
struct Offered {
    index: usize,
    title: String,
    name: String,
}

impl Arguments {
    /// A new table for the file.
    pub fn design(
        &self,
        reader: &mut Reader,
        sql: &mut postgres::Client,
    ) -> Result<(Layout, Vec<Source>)> {
        let offered = self.offered(reader)?;
        let plain = self.plain.iter().flatten().chain(&self.key);
        let plain: Vec<_> = plain.map(|name| pick(&offered, name)).collect::<Result<_>>()?;
        let types = self.types.iter().map(|(name, kind)| Ok((pick(&offered, name)?, *kind)));
        let types: Vec<_> = types.collect::<Result<_>>()?;
        let source = |&Offered { index, ref name, .. }: &Offered| {
            let chosen = types.iter().find(|(column, _)| column.index == index);
            let kind = chosen.map_or_else(|| reader.guess(index), |(_, kind)| *kind);
            let is_encrypted = plain.iter().all(|column| column.index != index);
            Source { index, field: Field { name: name.clone(), kind, is_encrypted } }
        };
        let sources: Vec<_> = offered.iter().map(source).collect();
        for Source { index, field } in &sources {
            let is_chosen = types.iter().any(|(column, _)| column.index == *index);
            if let (Kind::Text, false, Some(place)) =
                (field.kind, is_chosen, reader.odd_one_out(*index))
            {
                let name = &field.name;
                let note =
                    format!("Column {name} is text because of {place}; see --null and --type.");
                reader.notes.push(note);
            }
        }

        if reader.is_header_unsure() {
            let note =
                "Took the first row for the columns' names, which the server sees; see --columns.";
            reader.notes.push(note.into());
        }

        let mut fields: Vec<_> = sources.iter().map(|source| source.field.clone()).collect();
        let name = match &self.key {
            Some(key) => pick(&offered, key)?.name.clone(),
            None => {
                let taken: Vec<_> = offered.iter().map(|column| column.name.as_str()).collect();
                let title = if taken.contains(&"id") { "row_id" } else { "id" };
                let name = column_names(&[title.into()], &taken).concat();
                if name != "id" {
                    reader.notes.push(format!(
                        "Column id is encrypted, so {name} numbers the rows; see --key."
                    ));
                }
                fields
                    .insert(0, Field { name: name.clone(), kind: Kind::Int8, is_encrypted: false });
                name
            }
        };
        // The key comes first, which is how `definition` knows it.
        fields.sort_by_key(|field| field.name != name);

        let (schema, name) = Catalog::split_name(&self.table).context("--table is no name")?;
        ensure!(name.len() < 64, "a table's name may have 63 bytes");
        let schema = schema.map_or_else(|| current_schema(sql), Ok)?;
        Ok((Layout { schema, name, fields }, sources))
    }

    /// The statement that creates what `design` returned.
    pub fn definition(&self, layout: &Layout, home: &str) -> String {
        let column = |(place, field): (usize, &Field)| {
            let prefix = match field {
                Field { is_encrypted: true, .. } => format!("{home}.bsse_"),
                Field { kind: Kind::Citext, .. } => String::new(),
                _ => "pg_catalog.".into(),
            };
            let constraint = match (place, &self.key) {
                (0, None) => " GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY",
                (0, Some(_)) => " PRIMARY KEY",
                _ => "",
            };
            format!("{} {prefix}{}{constraint}", identifier(&field.name), field.kind)
        };
        let columns: Vec<_> = layout.fields.iter().enumerate().map(column).collect();
        format!("CREATE TABLE {} ({})", qualified(layout), columns.join(", "))
    }

    /// The table that is there, and its columns that the file has.
    pub fn find(&self, reader: &mut Reader, catalog: &Catalog) -> Result<(Layout, Vec<Source>)> {
        let layout = catalog.layout(&self.table).map_err(|refusal| {
            let code = Code::new(refusal.code);
            let hint = match code {
                Code::UNDEFINED_TABLE => "Check the name, or pass --create.".into(),
                _ => refusal.hint,
            };
            Error::new(code, refusal.message).hint(hint)
        })?;
        let mut sources = Vec::<Source>::new();
        for Offered { index, title, name } in self.offered(reader)? {
            let is_new = |field: &&Field| sources.iter().all(|source| source.field != **field);
            let found = [&title, &name].into_iter().filter_map(|name| field(&layout, name).ok());
            match found.filter(is_new).min_by_key(|field| !field.is_encrypted) {
                Some(field) => sources.push(Source { index, field: field.clone() }),
                None if reader.format == Format::Mail => {
                    reader.notes.push(format!("Left out {name}: the table has no such column."));
                }
                None => bail!("the table has no column for {title:?}; see --rename and --ignore"),
            }
        }
        ensure!(!sources.is_empty(), "the table has none of the file's columns; see --rename");
        self.check_secrecy(&layout, &sources, reader.format)?;
        Ok((layout, sources))
    }

    /// The first sight of a table is the server's word, which `--plain` overrules. Mail is always
    /// held to that, since the server could add a column for a part that was to be left out.
    fn check_secrecy(&self, layout: &Layout, sources: &[Source], format: Format) -> Result<()> {
        let is_limited = self.plain.is_some()
            || format == Format::Mail
            || sources.iter().all(|s| !s.field.is_encrypted);
        let allowed = self.plain.iter().flatten().map(|name| field(layout, name));
        let allowed: Vec<_> = allowed.collect::<Result<_>>()?;
        for Source { field, .. } in sources {
            let name = &field.name;
            ensure!(
                field.is_encrypted || !is_limited || allowed.contains(&field),
                "column {name:?} is not encrypted; list it in --plain to send it in the clear"
            );
            ensure!(
                !field.is_encrypted || field.kind != Kind::Other,
                "column {name:?} holds encrypted arrays or records; load it through bsse proxy"
            );
        }
        Ok(())
    }

    fn offered(&self, reader: &Reader) -> Result<Vec<Offered>> {
        let offer = |titles: Vec<String>| {
            let named = column_names(&titles, &[]).into_iter().zip(titles).enumerate();
            named.map(|(index, (name, title))| Offered { index, title, name }).collect::<Vec<_>>()
        };
        let (mut titles, original) = (reader.titles.clone(), offer(reader.titles.clone()));
        for (old, new) in &self.rename {
            titles[pick(&original, old)?.index].clone_from(new);
        }
        let mut offered = offer(titles);
        let ignored = self.ignore.iter().map(|name| Ok(pick(&offered, name)?.index));
        let ignored: Vec<_> = ignored.collect::<Result<_>>()?;
        offered.retain(|column| !ignored.contains(&column.index));
        ensure!(!offered.is_empty(), "the file has no columns to import");
        Ok(offered)
    }
}

/// The column that `name` means. An encrypted one goes before any other, or the server could draw
/// its values off into a plain one that is spelt more like the file's.
pub fn field<'a>(layout: &'a Layout, name: &str) -> Result<&'a Field> {
    let alike = layout.fields.iter().filter(|field| same_name(&field.name, name));
    let best = alike.min_by_key(|field| (!field.is_encrypted, field.name != name));
    best.with_context(|| format!("the table has no column {name:?}"))
}

pub fn qualified(layout: &Layout) -> String {
    format!("{}.{}", identifier(&layout.schema), identifier(&layout.name))
}

fn pick<'a>(offered: &'a [Offered], name: &str) -> Result<&'a Offered> {
    let exact = offered.iter().find(|column| column.title == name || column.name == name);
    let found = exact.or_else(|| offered.iter().find(|column| same_name(&column.title, name)));
    found.with_context(|| format!("the file has no column {name:?}"))
}

fn current_schema(sql: &mut postgres::Client) -> Result<String> {
    let rows = sql.query_typed("SELECT pg_catalog.current_schema()", &[]).map_err(server_error)?;
    let schema = rows.first().and_then(|row| row.try_get(0).ok());
    schema.context("the search path has no schema to create the table in; name one in --table")
}

fn pair(text: &str) -> Result<(String, String)> {
    let (left, right) = text.rsplit_once('=').context("it needs an =")?;
    Ok((left.into(), right.into()))
}

fn typed(text: &str) -> Result<(String, Kind)> {
    let (column, name) = pair(text)?;
    let name = match name.trim_start_matches("bsse_") {
        "int" | "integer" => "int4",
        "bigint" => "int8",
        "boolean" => "bool",
        name => name,
    };
    let kind = Kind::ENCRYPTED.into_iter().find(|kind| kind.name() == name);
    let known = Kind::ENCRYPTED.map(Kind::name).join(", ");
    Ok((column, kind.with_context(|| format!("the types are {known}"))?))
}
