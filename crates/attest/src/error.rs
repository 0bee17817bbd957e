//! Why a quote was refused.

use crate::Digest;

/// Each message names the cause and the way forward.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum Error {
    #[error("the SGX policy is malformed: {0}")]
    Policy(String),
    #[error("the SGX collateral is malformed: {0}")]
    Collateral(String),
    #[error(
        "the worker's quote does not verify: {0}; check this machine's clock, and that the \
         collateral is fresh and for the worker's platform"
    )]
    Unverified(String),
    #[error("the quote is not an SGX enclave's; run the worker under gramine-sgx")]
    NotSgx,
    #[error("the worker is a debug enclave, which its host can read; sign it without sgx.debug")]
    Debug,
    #[error(
        "the worker's measurement is {0}, which the policy does not list; add it only if you built it"
    )]
    Measurement(Digest),
    #[error("the worker's signer is {0}, not the policy's; sign the worker with your own key")]
    Signer(Digest),
    #[error("the enclave's product id is {0}, not the policy's; it may be another program")]
    Product(u16),
    #[error("the worker's security version is {found}, below the policy's {least}; upgrade it")]
    Svn { found: u16, least: u16 },
    #[error("the platform's TCB status is {0}, which the policy does not allow; update the host")]
    TcbStatus(String),
    #[error(
        "the platform is subject to {0}, which the policy does not allow; update the host, or \
         read the advisory and add it to allow_advisories"
    )]
    Advisory(String),
    #[error(
        "the collateral is of TCB evaluation {found}, below the policy's {least}; get newer \
         collateral"
    )]
    TcbEvaluation { found: u32, least: u32 },
    #[error("the quote was made for another handshake; something is between you and the worker")]
    ReportData,
}
