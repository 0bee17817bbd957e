//! Our own checks, on report fields that the real quote cannot vary.

mod real_quote;

use dcap_qvl::{
    TcbStatus as Intel,
    quote::{EnclaveReport, TDReport10},
};

use super::*;

const DATA: [u8; 64] = [7; 64];

fn report() -> EnclaveReport {
    EnclaveReport {
        cpu_svn: [0; 16],
        misc_select: 0,
        reserved1: [0; 28],
        attributes: [0; 16],
        mr_enclave: [1; 32],
        reserved2: [0; 32],
        mr_signer: [2; 32],
        reserved3: [0; 96],
        isv_prod_id: 3,
        isv_svn: 4,
        reserved4: [0; 60],
        report_data: DATA,
    }
}

fn strict(enclave: Enclave) -> Policy {
    Policy { allow_tcb_statuses: vec![], allow_advisories: vec![], min_tcb_evaluation: 0, enclave }
}

fn measured() -> Policy {
    strict(Enclave::Measurements(vec![Digest([0; 32]), Digest([1; 32])]))
}

fn signed(min_svn: u16) -> Policy {
    strict(Enclave::Signed { signer: Digest([2; 32]), product: 3, min_svn })
}

fn judged(report: Report, status: Intel, policy: &Policy) -> Result<(), Error> {
    let tcb = TcbVerdict { status, advisory_ids: vec![], eval_data_number: 1 };
    judge(&report, &tcb, policy, &DATA).map(drop)
}

#[test]
fn a_debug_enclave_is_refused_under_any_policy() {
    let mut debug = report();
    debug.attributes[0] = 0b111;
    for policy in [measured(), signed(4)] {
        assert_eq!(judged(Report::SgxEnclave(report()), Intel::UpToDate, &policy), Ok(()));
        assert_eq!(judged(Report::SgxEnclave(debug), Intel::UpToDate, &policy), Err(Error::Debug));
    }
}

#[test]
fn a_tdx_report_is_refused() {
    let domain = TDReport10 {
        tee_tcb_svn: [0; 16],
        mr_seam: [0; 48],
        mr_signer_seam: [0; 48],
        seam_attributes: [0; 8],
        td_attributes: [0; 8],
        xfam: [0; 8],
        mr_td: [1; 48],
        mr_config_id: [0; 48],
        mr_owner: [0; 48],
        mr_owner_config: [0; 48],
        rt_mr0: [0; 48],
        rt_mr1: [0; 48],
        rt_mr2: [0; 48],
        rt_mr3: [0; 48],
        report_data: DATA,
    };
    assert_eq!(judged(Report::TD10(domain), Intel::UpToDate, &measured()), Err(Error::NotSgx));
}

#[test]
fn the_least_security_version_admits_newer_ones() {
    let under = |policy| judged(Report::SgxEnclave(report()), Intel::UpToDate, &policy);
    assert_eq!(under(signed(3)), Ok(()));
    assert_eq!(under(signed(5)), Err(Error::Svn { found: 4, least: 5 }));
}

#[test]
fn allowing_one_status_allows_no_other() {
    let statuses = [
        (Intel::SWHardeningNeeded, Some(TcbStatus::SWHardeningNeeded)),
        (Intel::ConfigurationNeeded, Some(TcbStatus::ConfigurationNeeded)),
        (
            Intel::ConfigurationAndSWHardeningNeeded,
            Some(TcbStatus::ConfigurationAndSWHardeningNeeded),
        ),
        (Intel::OutOfDate, Some(TcbStatus::OutOfDate)),
        (Intel::OutOfDateConfigurationNeeded, Some(TcbStatus::OutOfDateConfigurationNeeded)),
        (Intel::Revoked, None),
    ];
    for allowed in statuses.iter().filter_map(|pair| pair.1) {
        let policy = Policy { allow_tcb_statuses: vec![allowed], ..measured() };
        for (found, name) in statuses {
            let outcome = judged(Report::SgxEnclave(report()), found, &policy);
            assert_eq!(outcome.is_ok(), name == Some(allowed), "{found} under {allowed:?}");
        }
    }
}
