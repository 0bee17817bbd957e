//! What the worker runs on, and what an SGX enclave gets from Gramine: quotes and a sealing key.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use bsse_crypto::{Key, Purpose, Zeroizing};
use bsse_wire::{Code, Failure};
use parking_lot::Mutex;

/// Gramine serves this from inside the enclave, so the host can neither hide nor change it.
pub const DEVICE: &str = "/dev/attestation";

pub enum Platform {
    /// Anything that cannot attest, gramine-direct included. It claims no protection from the host.
    Native,
    Sgx(Enclave),
}

pub struct Enclave {
    device: PathBuf,
    /// The device holds one report's data for the whole process.
    quoting: Mutex<()>,
}

impl Platform {
    pub fn detect(device: &Path) -> io::Result<Self> {
        match fs::read(device.join("attestation_type")) {
            Ok(kind) if kind == b"dcap" => {
                Ok(Self::Sgx(Enclave { device: device.to_owned(), quoting: Mutex::new(()) }))
            }
            Ok(kind) if kind == b"none" => Ok(Self::Native),
            Ok(_) => Err(io::Error::other("the only kind of attestation supported is dcap")),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::Native),
            Err(error) => Err(error),
        }
    }

    /// As `bsse_status()` shows it. Only a verified quote proves it.
    pub fn attestation(&self) -> &'static str {
        match self {
            Self::Native => "none",
            Self::Sgx(_) => "sgx",
        }
    }

    /// A DCAP quote over `report_data`. A native worker has none; an enclave has one or fails.
    pub fn quote(&self, report_data: &[u8; 64]) -> Result<Option<Vec<u8>>, Failure> {
        let Self::Sgx(enclave) = self else { return Ok(None) };
        enclave.quote(report_data).map(Some).map_err(|error| {
            let message = format!("the bsse worker could not get an SGX quote: {error}");
            Failure::new(Code::CANNOT_CONNECT_NOW, message)
                .hint("Check that aesmd runs on the worker's host, and is set up for DCAP.")
        })
    }
}

impl Enclave {
    /// A key that only this build can derive, on this CPU, until its microcode changes.
    pub fn sealing_key(&self) -> io::Result<Key> {
        let secret = Zeroizing::new(fs::read(self.device.join("keys/_sgx_mrenclave"))?);
        if secret.len() != 16 {
            return Err(io::Error::other("the SGX sealing key does not have 16 bytes"));
        }
        let mut padded = Zeroizing::new([0; 32]);
        padded[..16].copy_from_slice(&secret);
        Ok(Key::from_bytes(&padded).derive(Purpose::KeyCache, &[]))
    }

    fn quote(&self, report_data: &[u8; 64]) -> io::Result<Vec<u8>> {
        let _turn = self.quoting.lock();
        let mut input = File::options().write(true).open(self.device.join("user_report_data"))?;
        // Not `write_all`: each write replaces the last.
        if input.write(report_data)? != report_data.len() {
            return Err(ErrorKind::WriteZero.into());
        }
        drop(input);
        fs::read(self.device.join("quote"))
    }
}

#[cfg(test)]
pub mod tests {
    use std::{os::unix::fs::symlink, thread};

    use tempfile::TempDir;

    use super::*;

    /// A directory laid out like Gramine's device. Its `quote` is no quote: it echoes the report
    /// data as that stands when it is read, which is all that the worker's side depends on.
    pub fn device(sealing_key: &[u8]) -> TempDir {
        let device = tempfile::tempdir().unwrap();
        let path = |name| device.path().join(name);
        fs::write(path("attestation_type"), "dcap").unwrap();
        fs::write(path("user_report_data"), [0; 64]).unwrap();
        symlink("user_report_data", path("quote")).unwrap();
        fs::create_dir(path("keys")).unwrap();
        fs::write(path("keys/_sgx_mrenclave"), sealing_key).unwrap();
        device
    }

    #[test]
    fn only_dcap_counts_as_sgx() {
        let device = device(&[1; 16]);
        let kind = device.path().join("attestation_type");
        let detect = || Platform::detect(device.path()).map(|platform| platform.attestation());
        assert_eq!(detect().unwrap(), "sgx");
        fs::write(&kind, "epid").unwrap();
        assert!(detect().is_err());
        fs::write(&kind, "none").unwrap();
        assert_eq!(detect().unwrap(), "none");
        fs::remove_file(&kind).unwrap();
        assert_eq!(detect().unwrap(), "none");
        assert_eq!(Platform::Native.quote(&[1; 64]), Ok(None));
    }

    #[test]
    fn each_caller_is_answered_for_its_own_report_data() {
        let device = device(&[1; 16]);
        let platform = &Platform::detect(device.path()).unwrap();
        thread::scope(|scope| {
            for caller in 0..8 {
                scope.spawn(move || {
                    for _ in 0..2000 {
                        assert_eq!(platform.quote(&[caller; 64]), Ok(Some(vec![caller; 64])));
                    }
                });
            }
        });
    }

    #[test]
    fn an_enclave_that_gets_no_quote_fails() {
        let device = device(&[1; 16]);
        let platform = Platform::detect(device.path()).unwrap();
        fs::remove_file(device.path().join("quote")).unwrap();
        assert_eq!(platform.quote(&[1; 64]).unwrap_err().code, Code::CANNOT_CONNECT_NOW);
    }
}
