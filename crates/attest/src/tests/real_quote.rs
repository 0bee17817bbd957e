//! The sample SGX quote and collateral of the dcap-qvl project (MIT, Phala Network), from the
//! folder `sgx` in `BSSE_DATA`. A real platform made it, for an enclave that is not ours.

use std::{
    env, fs,
    io::{self, Write},
    ops::Range,
    path::Path,
    thread,
    time::Duration,
};

use crate::*;

/// The seconds in which the sample's collateral is valid.
const VALID: Range<u64> = 1_750_330_571..1_752_919_279;

/// Where the quote format puts the enclave's report, and MRENCLAVE, MRSIGNER and the data in it.
const REPORT: usize = 48;
const MEASUREMENT: usize = REPORT + 64;
const SIGNER: usize = REPORT + 128;
const REPORT_DATA: usize = REPORT + 320;

/// Arguments that `verify` accepts.
#[derive(Clone)]
struct Case {
    quote: Vec<u8>,
    collateral: Collateral,
    policy: Policy,
    data: [u8; 64],
    now: u64,
}

impl Case {
    fn load() -> Option<Self> {
        let Some(folder) = env::var_os("BSSE_DATA").filter(|folder| !folder.is_empty()) else {
            let test = thread::current().name().unwrap_or_default().to_owned();
            // Not eprintln!, which the test runner hides when the test passes.
            let _ = writeln!(io::stderr(), "SKIPPED {test}: needs sgx/ in BSSE_DATA");
            return None;
        };
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder).join("sgx");
        let read = |name| fs::read(folder.join(name)).expect(name);
        let quote = read("sgx_quote");
        Some(Self {
            collateral: Collateral::from_json(&read("sgx_quote_collateral.json")).unwrap(),
            policy: Policy {
                allow_tcb_statuses: vec![TcbStatus::ConfigurationAndSWHardeningNeeded],
                allow_advisories: vec!["INTEL-SA-00289".into(), "INTEL-SA-00615".into()],
                min_tcb_evaluation: 17,
                enclave: Enclave::Measurements(vec![Digest(field(&quote, MEASUREMENT))]),
            },
            data: field(&quote, REPORT_DATA),
            now: VALID.start,
            quote,
        })
    }

    fn with(&self, change: impl FnOnce(&mut Self)) -> Result<Attested, Error> {
        let mut case = self.clone();
        change(&mut case);
        let now = UNIX_EPOCH + Duration::from_secs(case.now);
        verify(&case.quote, &case.collateral, &case.policy, &case.data, now)
    }

    fn unverified_with(&self, change: impl FnOnce(&mut Self)) -> bool {
        matches!(self.with(change), Err(Error::Unverified(_)))
    }
}

fn field<const N: usize>(quote: &[u8], at: usize) -> [u8; N] {
    *quote[at..].first_chunk().unwrap()
}

#[test]
fn is_accepted_only_for_its_own_enclave() {
    let Some(case) = Case::load() else { return };
    let attested = case.with(|_| ()).unwrap();
    assert_eq!(attested.measurement.0, field(&case.quote, MEASUREMENT));
    assert_eq!(attested.advisories, case.policy.allow_advisories);

    let (signer, other) = (Digest(field(&case.quote, SIGNER)), Digest([1; 32]));
    let under = |enclave| case.with(|case| case.policy.enclave = enclave);
    let signed = |signer, product, min_svn| under(Enclave::Signed { signer, product, min_svn });
    assert_eq!(signed(signer, 0, 0).as_ref(), Ok(&attested));
    assert_eq!(signed(other, 0, 0), Err(Error::Signer(signer)));
    assert_eq!(signed(signer, 1, 0), Err(Error::Product(0)));
    assert_eq!(signed(signer, 0, 1), Err(Error::Svn { found: 0, least: 1 }));
    for list in [vec![], vec![other, signer]] {
        assert_eq!(
            under(Enclave::Measurements(list)),
            Err(Error::Measurement(attested.measurement))
        );
    }
}

#[test]
fn is_refused_for_another_handshake() {
    let Some(case) = Case::load() else { return };
    for at in 0..64 {
        assert_eq!(case.with(|case| case.data[at] ^= 1), Err(Error::ReportData), "byte {at}");
    }
    assert!(case.unverified_with(|case| {
        case.data[63] ^= 1;
        case.quote[REPORT_DATA + 63] ^= 1;
    }));
}

#[test]
fn is_refused_when_altered() {
    let Some(case) = Case::load() else { return };
    // The header, the report, its signature, the signing key and the quoting enclave's report.
    for at in (0..1000).step_by(13) {
        assert!(case.unverified_with(|case| case.quote[at] ^= 1), "byte {at}");
    }
    for len in (0..case.quote.len()).step_by(97) {
        assert!(case.unverified_with(|case| case.quote.truncate(len)), "{len} bytes");
    }
}

#[test]
fn is_refused_with_stale_or_altered_collateral() {
    let Some(case) = Case::load() else { return };
    assert!(case.with(|case| case.now = VALID.end - 1).is_ok());
    for now in [0, VALID.start - 1, VALID.end] {
        assert!(case.unverified_with(|case| case.now = now), "at {now}");
    }
    assert!(case.unverified_with(|case| {
        let levels = &mut case.collateral.0.tcb_info;
        *levels = levels.replace("ConfigurationAndSWHardeningNeeded", "UpToDate");
    }));
    let expired = case.with(|case| case.now = VALID.end).unwrap_err().to_string();
    assert!(expired.contains("expired (it names fmspc=00A067110000, ca=processor)"), "{expired}");
    assert!(matches!(Collateral::from_json(b"{}"), Err(Error::Collateral(_))));
}

#[test]
fn is_refused_unless_the_policy_allows_its_platform() {
    let Some(case) = Case::load() else { return };
    assert_eq!(
        case.with(|case| case.policy.allow_tcb_statuses.clear()),
        Err(Error::TcbStatus("ConfigurationAndSWHardeningNeeded".into()))
    );
    assert_eq!(
        case.with(|case| case.policy.allow_advisories.truncate(1)),
        Err(Error::Advisory("INTEL-SA-00615".into()))
    );
    assert_eq!(
        case.with(|case| case.policy.min_tcb_evaluation += 1),
        Err(Error::TcbEvaluation { found: 17, least: 18 })
    );
}
