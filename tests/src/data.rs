//! Real corpora, from the folder that the setting `BSSE_DATA` names.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::Path;
use std::{env, fs};

use flate2::read::MultiGzDecoder;

/// The contents of a file in the data folder, unzipped.
///
/// With no data folder this says that the calling test was skipped, and returns `None`.
pub fn bytes(name: &str) -> Option<Vec<u8>> {
    let Some(folder) = env::var_os("BSSE_DATA").filter(|folder| !folder.is_empty()) else {
        crate::skipped(&format!("needs {name} in BSSE_DATA"));
        return None;
    };
    let path = crate::repository().join(folder).join(name);
    Some(read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display())))
}

/// Whether `BSSE_LARGE` asks for the tests of huge input. If not, this says that one was skipped.
pub fn large() -> bool {
    let is_set = env::var_os("BSSE_LARGE").is_some();
    if !is_set {
        crate::skipped("needs BSSE_LARGE");
    }
    is_set
}

/// Like [`bytes`], for a CSV file: each row's fields by column name.
pub fn records(name: &str) -> Option<Vec<HashMap<String, String>>> {
    let bytes = bytes(name)?;
    let rows = csv::Reader::from_reader(&bytes[..]).into_deserialize();
    Some(rows.map(|row| row.expect("well-formed CSV")).collect())
}

/// Reads any file, and unzips it if it is gzipped.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let bytes = fs::read(path)?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    let mut unzipped = Vec::new();
    MultiGzDecoder::new(&bytes[..]).read_to_end(&mut unzipped)?;
    Ok(unzipped)
}
