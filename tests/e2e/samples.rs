//! What each release stored still opens, and what was written against it still runs.

mod messages;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use bsse_tests::{Cluster, Database, literal, repository, succeed};

#[test]
fn this_version_has_a_sample() {
    assert!(samples().iter().any(|sample| sample.ends_with(env!("CARGO_PKG_VERSION"))));
}

#[test]
fn every_sample_opens_after_a_restore_into_this_version() {
    for sample in samples() {
        let cluster = with_keys_of(&sample);
        let database = Database::new(&cluster, "bsse");
        succeed(&mut database.restore(&sample.join("database.dump")));
        read(&database, &sample);
    }
}

#[test]
fn every_sample_opens_after_an_update_from_its_own_version() {
    for sample in samples() {
        let cluster = with_keys_of(&sample);
        let database = Database::new(&cluster, "bsse");
        let version = literal(sample.file_name().unwrap().to_str().unwrap());
        database.connect().run(&format!("CREATE EXTENSION bsse VERSION {version}"));
        succeed(&mut database.restore(&sample.join("database.dump")));
        database.connect().run("ALTER EXTENSION bsse UPDATE");
        read(&database, &sample);
    }
}

fn samples() -> Vec<PathBuf> {
    let entries = fs::read_dir(repository().join("tests/samples")).unwrap();
    entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

/// A cluster whose worker and proxy have the sample's key and trust files.
fn with_keys_of(sample: &Path) -> Cluster {
    let cluster = Cluster::start();
    cluster.down();
    succeed(Command::new("cp").arg("-R").arg(sample.join(".")).arg(cluster.dir()));
    // git keeps no permissions, and clients refuse pins that others can reach.
    let pins = ["trust.toml", "sgx-trust.toml", "trust.catalogs"];
    succeed(Command::new("chmod").args(["-R", "go="]).args(pins).current_dir(cluster.dir()));
    cluster.up();
    cluster
}

fn read(database: &Database, sample: &Path) {
    let cluster = database.cluster();
    let mut program = database.command("bash");
    program.arg("read.sh").current_dir(cluster.dir());
    let printed = succeed(program.env("BSSE_PROXY_PORT", cluster.variable("BSSE_PROXY_PORT")));
    assert_eq!(printed, fs::read_to_string(sample.join("read.out")).unwrap());
}
