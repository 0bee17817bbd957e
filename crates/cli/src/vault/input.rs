//! Documents for `bsse vault put`, from JSON and from text files.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use bsse_client::{Code, Error};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Deserializer, json};

use crate::common::printable;

/// No file that is longer fits in a request, so none is read into memory.
const MAX_FILE: u64 = 128 << 20;

type Each<'a> = &'a mut dyn FnMut(Box<RawValue>) -> Result<()>;

struct Texts<'a> {
    field: &'a str,
    each: Each<'a>,
    ids: HashSet<String>,
    skipped: usize,
}

/// Hands `each` every document. Returns how many files it skipped, each with a warning.
pub fn read<'a>(paths: &[PathBuf], field: &'a str, each: Each<'a>) -> Result<usize> {
    ensure!(!["id", "size"].contains(&field), "--field cannot be id or size");
    let mut texts = Texts { field, each, ids: HashSet::new(), skipped: 0 };
    for path in paths {
        let extension = path.extension().and_then(|extension| extension.to_str());
        if path == Path::new("-") {
            json(io::stdin().lock(), "standard input", texts.each)?;
        } else if path.is_dir() {
            texts.folder(path, Path::new(""))?;
        } else if matches!(extension, Some("json" | "jsonl" | "ndjson")) {
            let file = File::open(path).with_context(|| unreadable(path))?;
            json(BufReader::new(file), &path.display().to_string(), texts.each)?;
        } else {
            texts.file(path, Path::new(path.file_name().unwrap_or_default()))?;
        }
    }
    Ok(texts.skipped)
}

/// Documents and arrays of documents, one after another.
fn json(input: impl BufRead, source: &str, each: Each) -> Result<()> {
    for value in Deserializer::from_reader(input).into_iter::<Box<RawValue>>() {
        let value = value.with_context(|| format!("cannot read JSON from {source}"))?;
        if value.get().starts_with('[') {
            serde_json::from_str::<Vec<_>>(value.get())?.into_iter().try_for_each(&mut *each)?;
        } else {
            each(value)?;
        }
    }
    Ok(())
}

impl Texts<'_> {
    /// In the order of their names, and without those that start with a dot.
    fn folder(&mut self, path: &Path, id: &Path) -> Result<()> {
        let entries = fs::read_dir(path).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let mut entries = entries.with_context(|| unreadable(path))?;
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            let (path, id) = (entry.path(), id.join(entry.file_name()));
            match entry.file_type().with_context(|| unreadable(&path))? {
                kind if kind.is_dir() => self.folder(&path, &id)?,
                kind if kind.is_file() => self.file(&path, &id)?,
                _ => self.skip(&path, "it is a link or a special file"),
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, id: &Path) -> Result<()> {
        if fs::metadata(path).with_context(|| unreadable(path))?.len() > MAX_FILE {
            let message = format!("{} exceeds the limit of a request, 128 MB", path.display());
            return Err(Error::new(Code::PROGRAM_LIMIT_EXCEEDED, message).into());
        }
        let text = String::from_utf8(fs::read(path).with_context(|| unreadable(path))?);
        let (Some(id), Some(text)) = (id.to_str(), text.ok().filter(|text| !text.contains('\0')))
        else {
            self.skip(path, "it or its name is not UTF-8 text");
            return Ok(());
        };
        ensure!(self.ids.insert(id.into()), "two files would have the id {id}");
        (self.each)(to_raw_value(&json!({"id": id, "size": text.len(), self.field: text}))?)
    }

    fn skip(&mut self, path: &Path, why: &str) {
        eprintln!("bsse: skipped {}: {why}", printable(&path.display().to_string()));
        self.skipped += 1;
    }
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
