//! The trust file: all that a client knows without asking the server.

mod checkpoints;
mod keyring;

use std::{
    collections::BTreeMap,
    env, fmt,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    str::FromStr,
};

use bsse_crypto::PublicKey;
use serde::{Deserialize, Serialize};

pub use self::checkpoints::Subject;
pub(crate) use self::checkpoints::may_mean;
use self::keyring::KeyringPin;
pub use self::keyring::Pin;
use crate::{Code, Error, Policy};

const FORMAT: u32 = 1;

/// One database's part of the trust file of one server. Every method reads the file anew, and
/// changes are locked and atomic, so processes can share it.
#[derive(Debug, Clone)]
pub struct Trust {
    path: PathBuf,
    database: String,
}

/// How a client tells its worker from an impostor. Neither way falls back to the other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
#[non_exhaustive]
pub enum Anchor {
    /// The worker holds the private half of this key.
    Pinned(WorkerKey),
    /// The worker is an SGX enclave.
    Sgx {
        /// Which enclaves and platforms will do.
        policy: Policy,
        /// The file with Intel's collateral. That expires, so it is read at each handshake.
        collateral: PathBuf,
    },
}

/// The public half of a worker's identity. As text, it is 66 hexadecimal digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct WorkerKey(pub(crate) PublicKey);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    format: u32,
    worker: Anchor,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    databases: BTreeMap<String, Pins>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Pins {
    keyrings: BTreeMap<String, KeyringPin>,
    /// By keyring.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    checkpoints: BTreeMap<String, checkpoints::Kept>,
}

impl Trust {
    /// `BSSE_TRUST`, or else `bsse/trust.toml` in the user's configuration folder.
    pub fn default_path() -> Result<PathBuf, Error> {
        let variable = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        let folder =
            variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config")));
        variable("BSSE_TRUST").or_else(|| Some(folder?.join("bsse/trust.toml"))).ok_or_else(|| {
            Error::new(Code::CONFIG_FILE_ERROR, "there is no home folder for the trust file")
                .hint("Set BSSE_TRUST to the file's path.")
        })
    }

    /// Names the file, which need not exist before [`Trust::set_anchor`].
    pub fn open(path: impl Into<PathBuf>, database: &str) -> Self {
        Self { path: path.into(), database: database.to_owned() }
    }

    /// How the worker is recognised.
    pub fn anchor(&self) -> Result<Anchor, Error> {
        Ok(self.read()?.worker)
    }

    /// Sets how the worker is recognised, and keeps all other pins.
    pub fn set_anchor(&self, worker: Anchor) -> Result<(), Error> {
        let _lock = self.lock()?;
        let databases = self.read_if_any()?.map(|old| old.databases).unwrap_or_default();
        self.write(&Contents { format: FORMAT, worker, databases })
    }

    /// Accepts whichever keyring of this name the next login finds, as after a deliberate restore.
    pub fn forget_keyring(&self, name: &str) -> Result<(), Error> {
        self.update(|pins| drop(pins.keyrings.remove(name)))
    }

    fn pins(&self) -> Result<Pins, Error> {
        Ok(self.read()?.databases.remove(&self.database).unwrap_or_default())
    }

    fn update<T>(&self, change: impl FnOnce(&mut Pins) -> T) -> Result<T, Error> {
        let _lock = self.lock()?;
        let mut contents = self.read()?;
        let result = change(contents.databases.entry(self.database.clone()).or_default());
        self.write(&contents).map(|()| result)
    }

    fn read(&self) -> Result<Contents, Error> {
        self.read_if_any()?.ok_or_else(|| {
            let message = format!("no bsse worker is trusted: {} is missing", self.path.display());
            Error::new(Code::CONFIG_FILE_ERROR, message).hint("Pin one with \"bsse trust\".")
        })
    }

    fn read_if_any(&self) -> Result<Option<Contents>, Error> {
        let file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(|error| self.unusable(error))?,
        };
        let mode = file.metadata().map_err(|error| self.unusable(error))?.permissions().mode();
        if mode & 0o022 != 0 {
            return Err(self
                .unusable("other users can write to it")
                .hint("Check what it holds, then run \"chmod go-w\" on it."));
        }
        let text = io::read_to_string(file).map_err(|error| self.unusable(error))?;
        let malformed = |error: toml::de::Error| self.unusable(error.message());
        // A newer format may have keys that this one lacks.
        let contents: toml::Table = toml::from_str(&text).map_err(malformed)?;
        match contents.get("format").and_then(toml::Value::as_integer) {
            Some(format) if format != i64::from(FORMAT) => {
                Err(self.unusable("it has a newer format").hint("Upgrade bsse."))
            }
            _ => contents.try_into().map(Some).map_err(malformed),
        }
    }

    /// Under the lock. A crash leaves the old file or the new one.
    fn write(&self, contents: &Contents) -> Result<(), Error> {
        let text = toml::to_string(contents).map_err(|error| self.unusable(error))?;
        let draft = self.path.with_added_extension("new");
        let replace = || {
            if fs::symlink_metadata(&draft).is_ok() {
                fs::remove_file(&draft)?;
            }
            let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &self.path)?;
            File::open(self.folder())?.sync_all()
        };
        replace().map_err(|error| self.unusable(error))
    }

    /// The lock is a file of its own, since the trust file is replaced.
    fn lock(&self) -> Result<File, Error> {
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(self.folder())?;
            let path = self.path.with_added_extension("lock");
            let file = File::options().append(true).create(true).mode(0o600).open(path)?;
            file.lock().map(|()| file)
        };
        lock().map_err(|error| self.unusable(error))
    }

    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
    }

    fn unusable(&self, why: impl fmt::Display) -> Error {
        let message = format!("could not use the trust file {}: {why}", self.path.display());
        Error::new(Code::CONFIG_FILE_ERROR, message)
    }
}

impl fmt::Display for WorkerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0.0))
    }
}

impl FromStr for WorkerKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut key = PublicKey([0; 33]);
        hex::decode_to_slice(text.trim(), &mut key.0).map_err(|_| {
            let message = "a worker's public key has 66 hexadecimal digits";
            Error::new(Code::INVALID_PARAMETER_VALUE, message)
                .hint("\"bsse-worker public-key\" prints it.")
        })?;
        Ok(Self(key))
    }
}

impl TryFrom<String> for WorkerKey {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<WorkerKey> for String {
    fn from(key: WorkerKey) -> Self {
        key.to_string()
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use bsse_wire::channel::KeyringVersion;

    use super::*;

    fn pinned(byte: u8) -> Anchor {
        Anchor::Pinned(WorkerKey(PublicKey([byte; 33])))
    }

    #[test]
    fn the_file_is_private_and_is_refused_once_it_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bsse/trust.toml");
        let trust = Trust::open(&path, "db");
        assert!(trust.anchor().unwrap_err().hint.unwrap().contains("bsse trust"));
        trust.set_anchor(pinned(2)).unwrap();
        let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&path), mode(trust.folder())), (0o600, 0o700));
        assert_eq!(trust.anchor().unwrap(), pinned(2));

        fs::set_permissions(&path, fs::Permissions::from_mode(0o602)).unwrap();
        assert!(trust.anchor().unwrap_err().message.ends_with("other users can write to it"));
    }

    #[test]
    fn a_newer_format_is_told_from_a_damaged_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let hint = |text| {
            fs::write(&file, text).unwrap();
            Trust::open(file.path(), "db").anchor().unwrap_err().hint
        };
        assert_eq!(hint("format = 2\nworkers = []").as_deref(), Some("Upgrade bsse."));
        assert_eq!(hint("format = 1\nworkers = []"), None);
    }

    #[test]
    fn concurrent_changes_are_all_kept_and_serials_only_grow() {
        let folder = tempfile::tempdir().unwrap();
        let trust = Trust::open(folder.path().join("trust.toml"), "db");
        trust.set_anchor(pinned(2)).unwrap();
        let version =
            |serial: u64| KeyringVersion { id: [1; 16], serial, epoch: serial.to_be_bytes() };
        thread::scope(|scope| {
            for serial in (1..=8).rev() {
                let trust = trust.clone();
                scope.spawn(move || {
                    trust.pin("acme", Vec::new(), version(serial)).keep().unwrap();
                });
            }
        });
        trust.set_anchor(pinned(3)).unwrap();
        let seen = trust.keyring("acme").unwrap();
        assert_eq!(Vec::from_iter(seen.iter().map(|version| version.serial)), [8; 8]);
        trust.pin("acme", seen, version(9)).keep().unwrap();
        assert_eq!(trust.keyring("acme").unwrap(), [version(9)]);
        assert_eq!(Trust::open(&trust.path, "other").keyring("acme").unwrap(), []);
    }
}
