//! An enclave's sealed copy of the worker's key, which spares the owner a visit after each restart.
//!
//! It is only a cache: the sealing key changes with the build, the CPU and its microcode.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

use bsse_crypto::{Key, same};
use bsse_wire::{Code, Failure};
use parking_lot::Mutex;

use super::Fingerprint;

/// The file is this, then the sealed key.
const VERSION: [u8; 1] = [1];

pub struct Cache {
    path: Mutex<PathBuf>,
    sealing_key: Key,
    /// From the manifest, and so part of the measurement. Were the first key offered taken
    /// instead, the host could delete the cache and provision a key that it knows.
    fingerprint: Fingerprint,
}

impl Cache {
    pub fn new(path: PathBuf, sealing_key: Key, fingerprint: Fingerprint) -> Self {
        Self { path: Mutex::new(path), sealing_key, fingerprint }
    }

    pub fn is_for(&self, key: &Key) -> bool {
        same(&key.fingerprint::<32>(), &self.fingerprint)
    }

    pub fn load(&self) -> Result<Key, Failure> {
        let cause = match fs::read(&*self.path.lock()).map(|file| self.open(&file)) {
            Ok(Some(key)) => return Ok(key),
            Err(error) if error.kind() == ErrorKind::NotFound => "has not been given its key",
            _ => "cannot unseal its key, as after an upgrade or a microcode update",
        };
        Err(Failure::new(Code::CONFIG_FILE_ERROR, format!("the bsse worker {cause}"))
            .hint("Provision it again from the owner's key file, with \"bsse provision\"."))
    }

    pub fn store(&self, key: &Key) -> Result<(), Failure> {
        self.write(&[&VERSION[..], &self.sealing_key.seal(&VERSION, key.expose())].concat())
            .map_err(|error| {
                let message =
                    format!("the bsse worker has its key, but will lose it on restart: {error}");
                Failure::new(Code::CONFIG_FILE_ERROR, message)
                    .hint("Let the worker write to its state directory, and provision it again.")
            })
    }

    fn open(&self, file: &[u8]) -> Option<Key> {
        let bytes = self.sealing_key.open(&VERSION, file.strip_prefix(&VERSION)?).ok()?;
        Key::from_slice(&bytes).filter(|key| self.is_for(key))
    }

    fn write(&self, contents: &[u8]) -> io::Result<()> {
        let path = self.path.lock();
        // Gramine can remove an encrypted file that it cannot decrypt, but not overwrite it.
        match fs::remove_file(&*path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => (),
        }
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&*path)?;
        file.write_all(contents)?;
        file.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use bsse_crypto::KeyPair;
    use bsse_wire::{
        Reply, Secret,
        channel::{self, Address, Call, Hello, Outbound, Transcript, Welcome},
    };
    use tempfile::TempDir;

    use super::*;
    use crate::{
        channel::{Carrier, relay},
        platform::{Platform, tests::device},
        worker::Worker,
        worker_key::{self, WorkerKey},
    };

    /// An owner's key file, and a host's state directory.
    struct Site {
        folder: TempDir,
        key_file: Vec<u8>,
        key: Key,
    }

    impl Site {
        fn new() -> Self {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("key");
            worker_key::create(&path).unwrap();
            Self {
                key_file: fs::read(&path).unwrap(),
                key: worker_key::read(&path).unwrap(),
                folder,
            }
        }

        fn cache(&self) -> PathBuf {
            self.folder.path().join("cache")
        }

        fn start(&self, cpu: u8) -> WorkerKey {
            let device = device(&[cpu; 16]);
            let Ok(Platform::Sgx(enclave)) = Platform::detect(device.path()) else { panic!() };
            let sealing_key = enclave.sealing_key().unwrap();
            WorkerKey::cached(Cache::new(self.cache(), sealing_key, self.key.fingerprint()))
        }

        fn assert_works(&self, worker: &WorkerKey) {
            assert_eq!(worker.get().unwrap().expose(), self.key.expose());
        }
    }

    fn assert_asks_for_its_key(worker: &WorkerKey) {
        assert!(worker.get().unwrap_err().hint.unwrap().starts_with("Provision it again"));
    }

    #[test]
    fn a_provisioned_key_lasts_until_the_sealing_key_changes() {
        let site = Site::new();
        let worker = site.start(1);
        assert_asks_for_its_key(&worker);
        assert!(!site.cache().exists());
        worker.provision(&site.key_file).unwrap();
        site.assert_works(&worker);
        site.assert_works(&site.start(1));
        let stored = fs::read(site.cache()).unwrap();
        assert!(!stored.windows(8).any(|bytes| bytes == &site.key.expose()[..8]));

        let updated = site.start(2);
        assert_asks_for_its_key(&updated);
        updated.provision(&site.key_file).unwrap();
        site.assert_works(&site.start(2));
    }

    #[test]
    fn an_enclave_without_a_key_attests_and_takes_it_over_that_channel() {
        let (site, device) = (Site::new(), device(&[1; 16]));
        let worker =
            Worker::new(Platform::detect(device.path()).unwrap(), site.start(1), 128 << 20);
        let carrier = Carrier { record: None, role: "anyone", idle_limit: Duration::ZERO };
        let send = |message| match relay(&worker, &message, &carrier) {
            Ok(Reply::Relayed { message, .. }) => message,
            _ => panic!("the worker refused"),
        };
        let pair = KeyPair::random();
        let hello = Hello { ephemeral: pair.public().0.to_vec().into(), attest: true };
        let Welcome { offer, quote, .. } =
            channel::decode(&send(Outbound::Hello(hello.clone()))).unwrap();
        let transcript = Transcript::new(&hello, &offer);
        assert_eq!(quote.unwrap()[..], transcript.report_data());

        let shared = pair.agree(&channel::public_key(&offer.ephemeral).unwrap()).unwrap();
        let to = Address::Channel { id: offer.channel, keyring: String::new() };
        let call = Call::Provision(Secret::new(&site.key_file[..]));
        send(Outbound::Envelope(transcript.keys(&shared, None).seal_call(to, 1, &call)));
        site.assert_works(&worker.key);
    }

    #[test]
    fn a_stranger_can_neither_be_first_nor_replace_the_key() {
        let (site, stranger) = (Site::new(), Site::new());
        let worker = site.start(1);
        let try_strangers = || {
            for file in [&stranger.key_file[..], b"", &site.key_file[..40]] {
                assert_eq!(worker.provision(file).unwrap_err().code, Code::INSUFFICIENT_PRIVILEGE);
            }
        };
        try_strangers();
        assert_asks_for_its_key(&worker);
        worker.provision(&site.key_file).unwrap();
        try_strangers();
        site.assert_works(&worker);
        site.assert_works(&site.start(1));

        stranger.start(1).provision(&stranger.key_file).unwrap();
        fs::copy(stranger.cache(), site.cache()).unwrap();
        assert_asks_for_its_key(&site.start(1));
    }

    #[test]
    fn a_damaged_cache_yields_no_key() {
        let site = Site::new();
        site.start(1).provision(&site.key_file).unwrap();
        let (stored, worker) = (fs::read(site.cache()).unwrap(), site.start(1));
        for at in 0..stored.len() {
            let mut changed = stored.clone();
            changed[at] ^= 1;
            for damaged in [&changed, &stored[..at], &site.key_file] {
                fs::write(site.cache(), damaged).unwrap();
                assert_asks_for_its_key(&worker);
            }
        }
    }

    #[test]
    fn a_key_that_cannot_be_cached_is_used_and_the_owner_told() {
        let site = Site::new();
        fs::create_dir(site.cache()).unwrap();
        let worker = site.start(1);
        assert!(worker.provision(&site.key_file).unwrap_err().message.contains("on restart"));
        site.assert_works(&worker);
    }
}
