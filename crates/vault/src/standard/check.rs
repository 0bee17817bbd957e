//! Reads a uniform sample of all the blocks that a head names.

use std::collections::{BTreeMap, BTreeSet};

use bsse_crypto::random;
use bsse_wire::Failure;

use super::index::digest;
use super::{Contents, decode, run};
use crate::{Checked, Store};

/// It reads at most two blocks a sample, however large the vault is.
pub fn sample(store: &mut dyn Store, vault: &Contents, samples: usize) -> Result<Checked, Failure> {
    let runs: Vec<_> = vault.shelf.runs().chain(vault.records.runs()).collect();
    let rolls = &vault.records.segments;
    let sizes = || runs.iter().map(|run| run.blocks).chain(rolls.iter().map(|roll| roll.blocks));
    let blocks = sizes().sum();
    let chosen = choose(blocks, (samples as u64).min(blocks));

    // A run's block opens under the run's key. A segment's is found through its roll.
    let (mut slices, mut lines, mut first) = (Vec::new(), Vec::new(), 0);
    for (place, size) in sizes().enumerate() {
        let numbers = chosen.range(first..first + size).map(|number| number - first);
        match runs.get(place) {
            Some(run) => slices.extend(numbers.map(|n| run.slice(n * run::PAYLOAD as u64, 1))),
            None => lines.extend(numbers.map(|n| rolls[place - runs.len()].line(n))),
        }
        first += size;
    }
    let in_runs = slices.len();
    slices.append(&mut lines);
    let lines = run::read(store, &slices)?.split_off(in_runs);
    let digests: BTreeMap<[u8; 16], [u8; 16]> =
        lines.iter().map(|line| decode(line)).collect::<Result<_, _>>()?;
    let labels: Vec<_> = digests.keys().copied().collect();
    run::fetch(store, &labels, |label, block| (digests[label] == digest(block)).then_some(()))?;
    Ok(Checked { blocks, samples: chosen.len() as u64 })
}

/// `count` distinct numbers below `limit`, each such set as likely as any other (Floyd's method).
fn choose(limit: u64, count: u64) -> BTreeSet<u64> {
    let mut chosen = BTreeSet::new();
    for last in limit - count..limit {
        // With 128 random bits, the remainder's bias is below 2^-64.
        if !chosen.insert((u128::from_le_bytes(random()) % u128::from(last + 1)) as u64) {
            chosen.insert(last);
        }
    }
    chosen
}
