//! How much memory the worker takes, as Linux reports it.

use std::fs;

use anyhow::{Context, Result};
use bsse_tests::Cluster;

pub fn resident_bytes(pid: &str) -> Result<f64> {
    status(pid, "VmRSS:")
}

/// The most that the cluster's worker has had resident since it started.
pub fn peak_bytes(cluster: &Cluster) -> Result<f64> {
    status(&cluster.variable("BSSE_WORKER_PID"), "VmHWM:")
}

fn status(pid: &str, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kilobytes = line.and_then(|line| line.trim().strip_suffix(" kB")?.parse::<f64>().ok());
    Ok(kilobytes.context("the worker has no resident set")? * 1024.0)
}
