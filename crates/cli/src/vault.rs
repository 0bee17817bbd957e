//! `bsse vault`.

mod input;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use bsse_client::{Profile, Vault, VaultShape};
use clap::{Args, Subcommand};
use serde_json::{json, value::RawValue};

use crate::common::{Common, Login, printable};

/// About the bytes of documents that go into one request.
const REQUEST_BYTES: usize = 8 << 20;

#[derive(Subcommand)]
pub enum Command {
    /// Make an empty vault
    Create(Create),
    /// Destroy a vault and its documents
    Drop {
        vault: String,
        /// Confirm that the documents are to be lost for good
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Store JSON documents or text files, replacing those of the same id
    Put {
        vault: String,
        /// A folder of text files, a text file, or a .json or .jsonl file; - for JSON on standard input
        #[arg(value_name = "PATH", default_value = "-")]
        paths: Vec<PathBuf>,
        /// The field that gets a text file's contents
        #[arg(long, value_name = "NAME", default_value = "text")]
        field: String,
    },
    /// Print a document
    Get {
        vault: String,
        id: String,
        /// Print only this field's text, as it is
        #[arg(long, value_name = "NAME")]
        field: Option<String>,
    },
    /// Delete documents
    Rm {
        vault: String,
        #[arg(value_name = "ID", required = true)]
        ids: Vec<String>,
    },
    /// Print the best matches, each with a summary
    Find {
        vault: String,
        /// In the query language, such as 'gas (price OR prices) NOT power'
        #[arg(allow_hyphen_values = true)]
        query: String,
        /// How many matches to print
        #[arg(long, value_name = "N", default_value_t = 10)]
        top: u32,
        /// How many of the best to leave out
        #[arg(long, value_name = "N", default_value_t = 0)]
        skip: u32,
    },
    /// Have the server show a random sample of what it stores
    Check {
        vault: String,
        /// How many blocks to read
        #[arg(long, value_name = "N", default_value_t = 128)]
        samples: u32,
    },
    /// Drop all that deleted and replaced documents have left, now
    Compact { vault: String },
}

#[derive(Args)]
pub struct Create {
    vault: String,
    /// The fields to search in
    #[arg(long, value_name = "FIELDS", value_delimiter = ',', default_value = "id,text")]
    words: Vec<String>,
    /// The fields to filter and sort by, each as NAME or NAME:TYPE
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    filters: Vec<String>,
    /// The language to stem words in
    #[arg(long, value_name = "NAME", default_value = "simple")]
    language: String,
    /// Ignore accents
    #[arg(long)]
    unaccent: bool,
    /// How much the vault hides
    #[arg(long, default_value = "standard", value_parser = ["standard", "oblivious"])]
    profile: String,
    /// The most documents of an oblivious vault
    #[arg(long, value_name = "N")]
    capacity: Option<i32>,
    /// Its longest document
    #[arg(long, value_name = "BYTES")]
    document_size: Option<i32>,
    /// Its most hits in one reply
    #[arg(long, value_name = "N")]
    top: Option<i32>,
}

impl Command {
    pub fn run(self, common: &Common) -> Result<()> {
        let Login { sql, session, .. } = &mut common.login()?;
        let open = |name| Vault::new(session, name);
        match &self {
            Self::Create(create) => {
                Vault::create(session, sql, &create.vault, &create.shape()?)?;
                common.print(&json!({"created": create.vault}), &[])
            }
            Self::Drop { vault, .. } => {
                open(vault).destroy(sql)?;
                common.print(&json!({"dropped": vault}), &[])
            }
            Self::Put { vault, paths, field } => {
                let (stored, skipped) = put(open(vault), sql, paths, field)?;
                let line = format!("Stored {stored}, skipped {skipped}.");
                common.print(&json!({"stored": stored, "skipped": skipped}), &[line])
            }
            Self::Get { vault, id, field } => {
                let document: Option<Box<RawValue>> = open(vault).get(sql, id)?;
                print(&document.context("the vault has no document of that id")?, field.as_deref())
            }
            Self::Rm { vault, ids } => {
                let mut deleted = 0;
                for id in ids {
                    deleted += usize::from(open(vault).delete(sql, id)?);
                }
                let line = format!("Deleted {deleted} of {}.", ids.len());
                common.print(&json!({"deleted": deleted}), &[line])
            }
            Self::Find { vault, query, top, skip } => {
                let found = open(vault).find(sql, query, *top, *skip)?;
                let lines = found.hits.iter().map(|hit| {
                    let summary = printable(hit.summary.as_deref().unwrap_or_default());
                    format!("{}\t{:.4}\t{summary}", printable(&hit.id), hit.score)
                });
                common.print(&json!(found), &lines.collect::<Vec<_>>())
            }
            Self::Check { vault, samples } => {
                let checked = open(vault).check(sql, *samples)?;
                let line = match (checked.samples, checked.blocks) {
                    (samples, blocks) if samples >= blocks => {
                        format!("All {blocks} blocks are whole.")
                    }
                    (samples, blocks) => format!(
                        "{samples} of {blocks} blocks were read, and are whole. \
                         That catches a loss of {:.2}% or more, {:.1}% of the time.",
                        100.0 * checked.loss,
                        100.0 * checked.confidence
                    ),
                };
                let mut object = json!(checked);
                object["ok"] = true.into();
                common.print(&object, &[line])
            }
            Self::Compact { vault } => {
                open(vault).request(sql, r#"{"op":"compact"}"#)?;
                common.print(&json!({"compacted": true}), &[])
            }
        }
    }
}

impl Create {
    fn shape(&self) -> Result<VaultShape> {
        let mut shape = VaultShape::new(&[], &[]);
        shape.words = self.words.clone();
        shape.filters = self.filters.clone();
        shape.language = self.language.clone();
        shape.unaccent = self.unaccent;
        shape.profile = Profile::new(&self.profile, [self.capacity, self.document_size, self.top])?;
        Ok(shape)
    }
}

/// Returns how many documents were stored, and how many files were not text.
fn put(
    vault: Vault,
    sql: &mut postgres::Client,
    paths: &[PathBuf],
    field: &str,
) -> Result<(usize, usize)> {
    // An oblivious vault's server sees how many documents a batch has, so their sizes must not decide.
    let profile = vault.profile(sql)?;
    let size = |document: &RawValue| match profile {
        Profile::Standard => document.get().len(),
        Profile::Oblivious { document_size, .. } => document_size as usize + 16,
    };
    let (mut batch, mut bytes, mut stored) = (Vec::new(), 0, 0);
    let mut send = |batch: &mut Vec<Box<RawValue>>| -> Result<()> {
        vault.put(sql, batch)?;
        stored += batch.drain(..).count();
        Ok(())
    };
    let skipped = input::read(paths, field, &mut |document| {
        if bytes + size(&document) > REQUEST_BYTES && std::mem::take(&mut bytes) > 0 {
            send(&mut batch)?;
        }
        bytes += size(&document);
        batch.push(document);
        Ok(())
    });
    match skipped.and_then(|skipped| send(&mut batch).map(|()| skipped)) {
        Err(error) if stored > 0 => {
            Err(error.context(format!("stopped after the first {stored} documents were stored")))
        }
        outcome => outcome.map(|skipped| (stored, skipped)),
    }
}

fn print(document: &RawValue, field: Option<&str>) -> Result<()> {
    let mut out = io::stdout().lock();
    let Some(field) = field else { return Ok(writeln!(out, "{document}")?) };
    let fields: std::collections::HashMap<String, &RawValue> =
        serde_json::from_str(document.get())?;
    let Some(Ok(text)) = fields.get(field).map(|text| serde_json::from_str::<String>(text.get()))
    else {
        bail!("the document has no text in that field")
    };
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}
