//! Looks for plaintext in files, as a thief with a copy of them would.

use std::path::Path;
use std::process::Command;

/// A `file:secret` line for each time that the file, or one under the folder, holds a secret: as
/// text in any case, or in the hexadecimal that PostgreSQL prints for bytes.
pub fn find(path: &Path, secrets: &[&str]) -> Vec<String> {
    let mut grep = Command::new("grep");
    grep.env("LC_ALL", "C").args([
        "--recursive",
        "--text",
        "--fixed-strings",
        "--ignore-case",
        "--only-matching",
        "--with-filename",
    ]);
    for secret in secrets {
        let hex: String = secret.bytes().map(|byte| format!("{byte:02x}")).collect();
        grep.args(["-e", secret, "-e", &hex]);
    }
    let output = grep.arg(path).output().expect("grep runs");
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    String::from_utf8_lossy(&output.stdout).lines().map(Into::into).collect()
}
