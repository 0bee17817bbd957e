//! `bsse import`: a file's rows, sealed here and loaded by COPY in one transaction.

mod file;
mod load;
mod table;

use anyhow::{Context, Result, ensure};
use bsse_client::{Command, IndexShape, Kind, Session, server_error};
use bsse_proxy::Pins;
use bsse_rewrite::{Field, Layout};
use clap::Args;
use postgres::Transaction;
use postgres::types::Type;
use serde_json::json;

use crate::common::{Common, Login, identifier, printable};
use load::Load;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    file: file::Arguments,
    #[command(flatten)]
    table: table::Arguments,
    #[command(flatten)]
    index: Index,
    /// Name the rows that cannot be read, and load the others
    #[arg(long, help_heading = "The file")]
    skip_bad_rows: bool,
}

#[derive(Args)]
#[command(next_help_heading = "The search index")]
struct Index {
    /// Create one: by default the encrypted text as words, other encrypted columns as filters
    #[arg(long)]
    index: bool,
    /// Its word columns
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "index")]
    words: Option<Vec<String>>,
    /// Its filter columns
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', num_args = 0..=1, requires = "index")]
    filters: Option<Vec<String>>,
    /// Its stemmer, such as english
    #[arg(long, value_name = "NAME", default_value = "simple", requires = "index")]
    language: String,
}

impl Arguments {
    pub fn run(self, common: &Common) -> Result<()> {
        let Login { sql, session } = &mut common.login()?;
        let pins = Pins::new(&common.trust_path()?, common.target()?.database());
        let catalog = pins.refresh(sql)?;
        let home = identifier(catalog.home().context("the extension bsse is not installed")?);

        let (mut reader, progress) = self.file.open()?;
        let (layout, sources) = match self.table.create {
            true => self.table.design(&mut reader, sql)?,
            false => self.table.find(&mut reader, &catalog)?,
        };
        let shape = self.index.index.then(|| self.index.shape(&layout)).transpose()?;
        for note in &reader.notes {
            progress.suspend(|| eprintln!("bsse: {}", printable(note)));
        }

        let mut transaction = sql.transaction().map_err(server_error)?;
        if self.table.create {
            let definition = self.table.definition(&layout, &home);
            transaction.batch_execute(&definition).map_err(server_error)?;
        }
        let load = Load::new(session, &layout, &sources, &reader, &progress, self.skip_bad_rows);
        let counts = load.run(reader, &mut transaction).context("nothing was imported")?;
        if let Some(shape) = shape {
            progress.set_message("indexing");
            create_index(&mut transaction, session, &home, &layout, shape)
                .context("nothing was imported")?;
        }
        if self.table.create {
            // First, since the server could commit and deny it.
            pins.commit(&catalog, &catalog.with(&layout))?;
        }
        transaction.commit().map_err(server_error)?;
        progress.finish_and_clear();

        let fields: Vec<&Field> = sources.iter().map(|source| &source.field).collect();
        let table = format!("{}.{}", layout.schema, layout.name);
        let object = |field: &&Field| json!({"name": field.name, "type": field.kind.name(), "encrypted": field.is_encrypted});
        let json = json!({
            "table": table,
            "rows": counts.loaded,
            "skipped": counts.skipped,
            "created": self.table.create,
            "indexed": self.index.index,
            "columns": fields.iter().map(object).collect::<Vec<_>>(),
        });
        let mut lines = vec![format!("Rows imported into {table}: {}", counts.loaded)];
        lines.extend((counts.skipped > 0).then(|| format!("Rows skipped: {}", counts.skipped)));
        for (title, is_encrypted) in [("Encrypted", true), ("In the clear", false)] {
            let chosen = fields.iter().filter(|field| field.is_encrypted == is_encrypted);
            let list: Vec<_> = chosen.map(|f| format!("{} ({})", f.name, f.kind)).collect();
            lines.extend((!list.is_empty()).then(|| format!("{title}: {}", list.join(", "))));
        }
        common.print(&json, &lines.iter().map(|line| printable(line)).collect::<Vec<_>>())
    }
}

impl Index {
    /// Checked before the load, which may be long.
    fn shape(&self, layout: &Layout) -> Result<IndexShape> {
        let named = |names: &Vec<String>| -> Result<Vec<&Field>> {
            names.iter().map(|name| table::field(layout, name)).collect()
        };
        let words = self.words.as_ref().map(named).transpose()?;
        let filters = self.filters.as_ref().map(named).transpose()?;
        let encrypted = || layout.fields.iter().filter(|field| field.is_encrypted);
        let is_filter = |field: &&Field| filters.iter().flatten().any(|filter| filter == field);
        let words = words.unwrap_or_else(|| {
            encrypted().filter(|field| field.kind == Kind::Text && !is_filter(field)).collect()
        });
        ensure!(
            !words.is_empty() && words.iter().all(|f| f.is_encrypted && f.kind == Kind::Text),
            "a search index needs columns of encrypted text for its words; see --words and --type"
        );
        let filters = filters.unwrap_or_else(|| {
            let unfit = [Kind::Text, Kind::Jsonb, Kind::Bytea, Kind::Other];
            encrypted().filter(|field| !unfit.contains(&field.kind)).collect()
        });
        let words: Vec<_> = words.iter().map(|field| field.name.as_str()).collect();
        let filters: Vec<_> =
            filters.iter().map(|f| (f.name.as_str(), f.is_encrypted.then_some(f.kind))).collect();
        let mut shape = IndexShape::new(&words, &filters);
        shape.language = self.language.clone();
        Ok(shape)
    }
}

fn create_index(
    sql: &mut Transaction,
    session: &Session,
    home: &str,
    layout: &Layout,
    shape: IndexShape,
) -> Result<()> {
    session.authorize(sql, Command::CreateSearchIndex(shape.clone()))?;
    let filters: Vec<_> = shape.filters.iter().map(|(name, _)| name).collect();
    let statement =
        format!("SELECT FROM {home}.bsse_create_search_index($1::regclass, $2, $3, $4)");
    let name = table::qualified(layout);
    let arguments = [
        (&name as _, Type::TEXT),
        (&shape.words as _, Type::TEXT_ARRAY),
        (&filters as _, Type::TEXT_ARRAY),
        (&shape.language as _, Type::TEXT),
    ];
    sql.query_typed(&statement, &arguments).map_err(server_error)?;
    Ok(())
}
