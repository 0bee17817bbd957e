//! Checks that an SGX quote comes from a worker that the client trusts.
//!
//! `dcap-qvl` shows that a genuine Intel platform signed the quote. That alone means little, as
//! anyone can run any enclave on one. [`verify`] goes on to ask which enclave it is, how well the
//! platform is patched, and whether the quote was made for this handshake.
//!
//! Nothing here uses the network: the caller reads [`Collateral`] from a file.

mod error;
mod policy;

use std::time::{SystemTime, UNIX_EPOCH};

use dcap_qvl::{
    QuoteCollateralV3, QuotePolicy, TcbVerdict, intel,
    quote::{Quote, Report},
    verify::QuoteVerifier,
};

pub use self::{
    error::Error,
    policy::{Digest, Enclave, Policy, TcbStatus},
};

/// The bit of an enclave's first attribute byte that lets the host read its memory.
const DEBUG: u8 = 0b10;

/// What Intel currently says of a model of platform: its revocation lists, patch levels and
/// quoting enclave. Intel signs all of it, so any source will do. It expires after about a month.
#[derive(Debug, Clone)]
pub struct Collateral(QuoteCollateralV3);

/// What an accepted quote shows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Attested {
    /// MRENCLAVE.
    pub measurement: Digest,
    /// MRSIGNER.
    pub signer: Digest,
    /// The enclave's security version.
    pub svn: u16,
    /// How well the platform is patched.
    pub tcb_status: TcbStatus,
    /// Intel's security advisories that apply to the platform.
    pub advisories: Vec<String>,
}

impl Collateral {
    /// Reads the JSON that `docs/deployment.md` describes.
    pub fn from_json(json: &[u8]) -> Result<Self, Error> {
        serde_json::from_slice(json).map(Self).map_err(|error| Error::Collateral(error.to_string()))
    }
}

/// Accepts `quote` only if an enclave that `policy` allows made it over exactly `report_data`.
///
/// A quote carries no time, so `report_data` must depend on a fresh secret or nonce of the caller.
/// `now` must come from the caller's own clock.
pub fn verify(
    quote: &[u8],
    collateral: &Collateral,
    policy: &Policy,
    report_data: &[u8; 64],
    now: SystemTime,
) -> Result<Attested, Error> {
    let now = now.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs());
    let claims = QuoteVerifier::new_prod()
        .verify_with_policy(quote, &collateral.0, now, &QuotePolicy::claims_only(now))
        .map_err(|error| Error::Unverified(format!("{error:#}{}", claimed_platform(quote))))?;
    judge(&claims.report, &claims.tcb, policy, report_data)
}

/// Tells the user which collateral to get. It is the quote's own word.
fn claimed_platform(quote: &[u8]) -> String {
    Quote::parse(quote)
        .and_then(|quote| Ok((intel::quote_fmspc(&quote)?, intel::quote_ca(&quote)?.as_id_str())))
        .map(|(fmspc, ca)| format!(" (it names fmspc={}, ca={ca})", hex::encode_upper(fmspc)))
        .unwrap_or_default()
}

/// Our own checks, on fields whose signatures have been verified.
fn judge(
    report: &Report,
    tcb: &TcbVerdict,
    policy: &Policy,
    report_data: &[u8; 64],
) -> Result<Attested, Error> {
    let report = report.as_sgx().ok_or(Error::NotSgx)?;
    if report.attributes[0] & DEBUG != 0 {
        return Err(Error::Debug);
    }
    policy.enclave.admit(report)?;
    let tcb_status = policy.admit_platform(tcb)?;
    if report.report_data != *report_data {
        return Err(Error::ReportData);
    }
    Ok(Attested {
        measurement: Digest(report.mr_enclave),
        signer: Digest(report.mr_signer),
        svn: report.isv_svn,
        tcb_status,
        advisories: tcb.advisory_ids.clone(),
    })
}

#[cfg(test)]
mod tests;
