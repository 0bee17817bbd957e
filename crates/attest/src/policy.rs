//! Which enclaves a client trusts, and on which platforms.

use std::fmt;

use dcap_qvl::{TcbVerdict, quote::EnclaveReport};
use serde::{Deserialize, Serialize};

use crate::Error;

/// What a quote must show. Unless more is allowed, the platform must be up to date and subject
/// to no advisory. An unknown key is an error, so that a misspelling cannot drop a condition.
///
/// ```toml
/// allow_tcb_statuses = ["SWHardeningNeeded"]
/// allow_advisories = ["INTEL-SA-00615"]
///
/// [enclave]
/// measurements = ["<64 hexadecimal digits>"]
/// ```
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Policy {
    /// The statuses to accept besides [`TcbStatus::UpToDate`].
    #[serde(default)]
    #[doc(hidden)]
    pub allow_tcb_statuses: Vec<TcbStatus>,
    /// The advisories that may apply to the platform. One that Intel adds later is refused.
    #[serde(default)]
    pub allow_advisories: Vec<String>,
    /// Refuses collateral that has not expired but predates a TCB recovery.
    #[serde(default)]
    pub min_tcb_evaluation: u32,
    /// The code to trust.
    #[doc(hidden)]
    pub enclave: Enclave,
}

/// The code to trust.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Enclave {
    /// Exactly these builds, by MRENCLAVE. List two while upgrading.
    Measurements(Vec<Digest>),
    /// Whatever the holder of a signing key calls this product.
    Signed {
        /// MRSIGNER.
        signer: Digest,
        /// The manifest's `sgx.isvprodid`.
        product: u16,
        /// The least `sgx.isvsvn`.
        min_svn: u16,
    },
}

/// Intel's verdict on a platform's patch level. A revoked platform is never accepted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "each is named as Intel names it")]
pub enum TcbStatus {
    UpToDate,
    SWHardeningNeeded,
    ConfigurationNeeded,
    ConfigurationAndSWHardeningNeeded,
    OutOfDate,
    OutOfDateConfigurationNeeded,
}

/// A SHA-256 hash, written in hexadecimal.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(pub [u8; 32]);

impl Policy {
    /// Reads a policy file.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        toml::from_str(text).map_err(|error| Error::Policy(error.message().to_owned()))
    }

    pub(crate) fn admit_platform(&self, tcb: &TcbVerdict) -> Result<TcbStatus, Error> {
        let status = TcbStatus::of(tcb.status)
            .filter(|it| *it == TcbStatus::UpToDate || self.allow_tcb_statuses.contains(it))
            .ok_or_else(|| Error::TcbStatus(tcb.status.to_string()))?;
        if let Some(id) = tcb.advisory_ids.iter().find(|id| !self.allow_advisories.contains(id)) {
            return Err(Error::Advisory(id.clone()));
        }
        let (found, least) = (tcb.eval_data_number, self.min_tcb_evaluation);
        if found < least {
            return Err(Error::TcbEvaluation { found, least });
        }
        Ok(status)
    }
}

impl Enclave {
    pub(crate) fn admit(&self, report: &EnclaveReport) -> Result<(), Error> {
        match *self {
            Self::Measurements(ref trusted) if !trusted.contains(&Digest(report.mr_enclave)) => {
                Err(Error::Measurement(Digest(report.mr_enclave)))
            }
            Self::Signed { signer, .. } if signer.0 != report.mr_signer => {
                Err(Error::Signer(Digest(report.mr_signer)))
            }
            Self::Signed { product, .. } if product != report.isv_prod_id => {
                Err(Error::Product(report.isv_prod_id))
            }
            Self::Signed { min_svn, .. } if min_svn > report.isv_svn => {
                Err(Error::Svn { found: report.isv_svn, least: min_svn })
            }
            Self::Measurements(_) | Self::Signed { .. } => Ok(()),
        }
    }
}

impl TcbStatus {
    fn of(status: dcap_qvl::TcbStatus) -> Option<Self> {
        use dcap_qvl::TcbStatus as Intel;
        Some(match status {
            Intel::UpToDate => Self::UpToDate,
            Intel::SWHardeningNeeded => Self::SWHardeningNeeded,
            Intel::ConfigurationNeeded => Self::ConfigurationNeeded,
            Intel::ConfigurationAndSWHardeningNeeded => Self::ConfigurationAndSWHardeningNeeded,
            Intel::OutOfDate => Self::OutOfDate,
            Intel::OutOfDateConfigurationNeeded => Self::OutOfDateConfigurationNeeded,
            Intel::Revoked
            | Intel::TDRelaunchAdvised
            | Intel::TDRelaunchAdvisedConfigurationNeeded => return None,
        })
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(digits: String) -> Result<Self, Self::Error> {
        hex::FromHex::from_hex(digits).map(Self).map_err(|_| "expected 64 hexadecimal digits")
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_survives_being_written() {
        let digits = "ab".repeat(32);
        for enclave in [
            format!("measurements = ['{digits}']"),
            format!("signed = {{ signer = '{digits}', product = 1, min_svn = 2 }}"),
        ] {
            let text = format!("allow_tcb_statuses = ['OutOfDate']\n[enclave]\n{enclave}");
            let policy = Policy::from_toml(&text).unwrap();
            assert_eq!(policy.allow_tcb_statuses, [TcbStatus::OutOfDate]);
            assert_eq!(Policy::from_toml(&toml::to_string(&policy).unwrap()), Ok(policy));
        }
    }

    #[test]
    fn a_policy_that_could_be_misread_is_refused() {
        let digits = "ab".repeat(32);
        let measured = format!("enclave.measurements = ['{digits}']");
        let signed = |rest| format!("enclave.signed = {{ signer = '{digits}', {rest} }}");
        for text in [
            String::new(),
            "[enclave]".to_owned(),
            "enclave.measurements = ['abab']".to_owned(),
            format!("{measured}\nmin_tcb_evalution = 18"),
            format!("{measured}\nallow_tcb_statuses = ['Revoked']"),
            format!("{measured}\n{}", signed("product = 1, min_svn = 1")),
            signed("product = 1"),
            signed("min_svn = 1"),
            signed("product = 1, min_svn = 1, debug = true"),
        ] {
            assert!(matches!(Policy::from_toml(&text), Err(Error::Policy(_))), "{text}");
        }
    }
}
