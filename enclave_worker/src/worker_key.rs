//! The worker's own key, without which a stolen dump allows no guess at a password.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use bsse_crypto::{Key, Zeroizing};
use bsse_wire::{Code, Failure};

/// The file is this, then the key in hexadecimal, on one line.
const PREFIX: &str = "bsse-worker-key-1:";

/// The key in a file. A worker that finds none never makes one, since every keyring would then be
/// locked under a key that is gone; it looks again when it next needs it.
pub struct WorkerKey {
    path: PathBuf,
    key: OnceLock<Key>,
}

impl WorkerKey {
    pub fn at(path: PathBuf) -> Self {
        Self { path, key: OnceLock::new() }
    }

    pub fn get(&self) -> Result<&Key, Failure> {
        if let Some(key) = self.key.get() {
            return Ok(key);
        }
        let key = read(&self.path).map_err(|error| {
            let path = self.path.display();
            let message = format!("the bsse worker cannot read its key from {path}: {error}");
            Failure::new(Code::CONFIG_FILE_ERROR, message).hint(
                "Put the worker's key back. Only on a new installation, make one with \
                 \"bsse-worker init\".",
            )
        })?;
        Ok(self.key.get_or_init(|| key))
    }
}

/// Writes a new key that only its owner can read. It never replaces a file.
pub fn create(path: &Path) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let digits = Zeroizing::new(hex::encode(Key::random().expose()));
    writeln!(file, "{PREFIX}{}", *digits)?;
    file.sync_all()?;
    File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()
}

fn read(path: &Path) -> io::Result<Key> {
    let text = Zeroizing::new(fs::read(path)?);
    let mut bytes = Zeroizing::new([0; 32]);
    text.trim_ascii()
        .strip_prefix(PREFIX.as_bytes())
        .and_then(|digits| hex::decode_to_slice(digits, &mut *bytes).ok())
        .ok_or_else(|| io::Error::other("the file holds no worker key"))?;
    Ok(Key::from_bytes(&bytes))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_key_is_made_once_and_only_when_asked() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        let key = WorkerKey::at(path.clone());
        assert_eq!(key.get().unwrap_err().code, Code::CONFIG_FILE_ERROR);
        assert!(!path.exists());

        create(&path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        let first = key.get().unwrap();
        assert!(create(&path).is_err());
        assert_eq!(read(&path).unwrap().expose(), first.expose());
    }
}
