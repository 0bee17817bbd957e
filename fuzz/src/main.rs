//! Fuzzes the target that `BSSE_FUZZ_TARGET` names. Its seeds go to the folder `BSSE_FUZZ_CORPUS`.
#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use bsse_properties::{TARGETS, Target};
use libfuzzer_sys::fuzz_target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("BSSE_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        process::exit(0)
    })
});

fuzz_target!(init: sow(), |input: &[u8]| TARGET.check(input));

/// Without a target, this lists them and ends.
fn sow() {
    let seeds = TARGET.seeds();
    let Some(corpus) = env::var_os("BSSE_FUZZ_CORPUS").map(PathBuf::from) else { return };
    for (number, seed) in seeds.enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).expect("the folder takes files");
    }
}
