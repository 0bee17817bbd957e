//! The worker's own key, without which a stolen dump allows no guess at a password.

mod cache;
mod options;

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use bsse_crypto::{Key, Zeroizing};
use bsse_wire::{Code, Failure};

pub use self::{cache::Cache, options::KeyOptions};

/// The file is this, then the key in hexadecimal, on one line.
const PREFIX: &str = "bsse-worker-key-1:";

/// A worker that finds no key never makes one, since every keyring would then be locked under a
/// key that is gone; it looks again when it next needs it.
pub struct WorkerKey {
    source: Source,
    key: OnceLock<Key>,
}

enum Source {
    File(PathBuf),
    Owner(Cache),
}

/// Names a key without revealing it.
pub type Fingerprint = [u8; 32];

impl WorkerKey {
    /// The key of a native worker, in the file that [`create`] made.
    pub fn at(path: PathBuf) -> Self {
        Self { source: Source::File(path), key: OnceLock::new() }
    }

    /// The key of an enclave, which its owner [provisions](Self::provision).
    pub fn cached(cache: Cache) -> Self {
        Self { source: Source::Owner(cache), key: OnceLock::new() }
    }

    pub fn get(&self) -> Result<&Key, Failure> {
        if let Some(key) = self.key.get() {
            return Ok(key);
        }
        let key = match &self.source {
            Source::Owner(cache) => cache.load()?,
            Source::File(path) => read(path).map_err(|error| {
                let path = path.display();
                let message = format!("the bsse worker cannot read its key from {path}: {error}");
                Failure::new(Code::CONFIG_FILE_ERROR, message).hint(
                    "Put the worker's key back. Only on a new installation, make one with \
                     \"bsse-worker init\".",
                )
            })?,
        };
        Ok(self.key.get_or_init(|| key))
    }

    /// Takes the contents of the owner's key file. Anyone may call this, since an enclave accepts
    /// only the one key that its manifest names.
    pub fn provision(&self, key_file: &[u8]) -> Result<(), Failure> {
        let Source::Owner(cache) = &self.source else {
            let message = "only a bsse worker in an SGX enclave is provisioned";
            return Err(Failure::new(Code::FEATURE_NOT_SUPPORTED, message)
                .hint("A native worker reads its key from the file that --key names."));
        };
        let key = parse(key_file).filter(|key| cache.is_for(key)).ok_or_else(|| {
            let message = "that is not the key that the bsse worker's manifest names";
            Failure::new(Code::INSUFFICIENT_PRIVILEGE, message)
                .hint("Provision the key file whose fingerprint the enclave was signed with.")
        })?;
        cache.store(self.key.get_or_init(|| key))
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

pub fn read(path: &Path) -> io::Result<Key> {
    parse(&Zeroizing::new(fs::read(path)?))
        .ok_or_else(|| io::Error::other("the file holds no worker key"))
}

fn parse(key_file: &[u8]) -> Option<Key> {
    let digits = key_file.trim_ascii().strip_prefix(PREFIX.as_bytes())?;
    let mut bytes = Zeroizing::new([0; 32]);
    hex::decode_to_slice(digits, &mut *bytes).ok()?;
    Some(Key::from_bytes(&bytes))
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

        let refusal = key.provision(&fs::read(&path).unwrap()).unwrap_err();
        assert_eq!(refusal.code, Code::FEATURE_NOT_SUPPORTED);
    }
}
