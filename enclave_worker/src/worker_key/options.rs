//! Where the command line says that the key is.

use std::{error::Error, path::PathBuf};

use clap::Args;
use hex::FromHex;

use super::{Cache, Fingerprint, WorkerKey};
use crate::platform::Platform;

#[derive(Args)]
pub struct KeyOptions {
    /// The file that `init` made; refused in an enclave
    #[arg(long, value_name = "FILE", required_unless_present = "key_cache")]
    key: Option<PathBuf>,
    /// In an enclave: where to keep the provisioned key, sealed
    #[arg(long, value_name = "FILE", conflicts_with = "key", requires = "key_fingerprint")]
    key_cache: Option<PathBuf>,
    /// In an enclave: the one key that may be provisioned
    #[arg(long, value_name = "HEX", conflicts_with = "key",
          value_parser = |digits: &str| Fingerprint::from_hex(digits))]
    key_fingerprint: Option<Fingerprint>,
}

impl KeyOptions {
    pub fn on(self, platform: &Platform) -> Result<WorkerKey, Box<dyn Error>> {
        match (platform, self.key, self.key_cache.zip(self.key_fingerprint)) {
            (Platform::Native, Some(path), None) => Ok(WorkerKey::at(path)),
            (Platform::Native, ..) => {
                Err("--key-cache needs an SGX enclave with DCAP attestation; use gramine-sgx"
                    .into())
            }
            (Platform::Sgx(enclave), None, Some((path, fingerprint))) => {
                let sealing_key = enclave
                    .sealing_key()
                    .map_err(|error| format!("could not get the SGX sealing key: {error}"))?;
                Ok(WorkerKey::cached(Cache::new(path, sealing_key, fingerprint)))
            }
            (Platform::Sgx(_), ..) => {
                Err("an enclave takes no key from its host; use --key-cache, not --key".into())
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::platform;

    #[derive(Parser)]
    struct Serve {
        #[command(flatten)]
        key: KeyOptions,
    }

    #[test]
    fn each_platform_takes_only_its_own_kind_of_key() {
        let starts = |platform: &Platform, options: &str| {
            let words = ["serve"].into_iter().chain(options.split(' '));
            Serve::try_parse_from(words).is_ok_and(|serve| serve.key.on(platform).is_ok())
        };
        let cached = format!("--key-cache file --key-fingerprint {}", "ab".repeat(32));
        let (device, broken) = (platform::tests::device(&[1; 16]), platform::tests::device(&[]));
        let sgx = Platform::detect(device.path()).unwrap();
        assert!(starts(&sgx, &cached));
        assert!(!starts(&sgx, "--key file"));
        assert!(!starts(&sgx, "--key-cache file"));
        assert!(!starts(&sgx, &format!("--key file {cached}")));
        assert!(!starts(&Platform::detect(broken.path()).unwrap(), &cached));
        assert!(starts(&Platform::Native, "--key file"));
        assert!(!starts(&Platform::Native, &cached));
    }
}
