//! `bsse trust` and `bsse search`.

use std::process::Stdio;

use bsse_tests::{MEMBER, PASSWORD, succeed};

use super::Watched;

/// The generator of P-256: a valid key that no worker has.
const ANOTHER_KEY: &str = "036b17d1f2e12c4247f8bce6e563a440f277037d812deb33a0f4a13945d898c296";

#[test]
fn trust_then_search() {
    let watched = Watched::new();
    watched.keeper();
    let folder = tempfile::tempdir().unwrap();
    let bsse = |arguments: &[&str]| {
        let mut command = watched.direct.through(watched.recorder.port).command("bsse");
        command.env("BSSE_TRUST", folder.path().join("trust.toml")).env("BSSE_PASSWORD", PASSWORD);
        command
            .args(arguments)
            .args(["--keyring", "acme", "--member", MEMBER])
            .stdin(Stdio::null());
        command
    };
    let complaint = |arguments: &[&str]| {
        let output = bsse(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(complaint(&["search", "lantern"]).contains("bsse trust"));
    assert!(complaint(&["proxy", "--listen", "0"]).contains("bsse trust"));

    let mut worker = watched.direct.command("bsse-worker");
    let key =
        succeed(worker.args(["public-key", "--key"]).arg(watched.direct.cluster().worker_key()));
    assert!(
        succeed(&mut bsse(&["trust", "--json"])).contains(&format!(r#""key":"{}""#, key.trim()))
    );
    let ranked = succeed(&mut bsse(&["search", "kettle", "--top", "1"]));
    assert!(ranked.starts_with("1\t2\t") && ranked.lines().count() == 1, "{ranked}");
    let json = succeed(&mut bsse(&["search", "-kettle lantern", "--all", "--json"]));
    assert_eq!(json.trim(), r#"[{"id":1,"key":"1","rank":null,"score":null}]"#);
    assert!(complaint(&["search", "(lantern"]).contains("42601"));

    let file = folder.path().join("password");
    std::fs::write(&file, "marmoset\n").unwrap();
    assert!(
        complaint(&["search", "lantern", "--password-file", file.to_str().unwrap()])
            .contains("28P01")
    );
    assert!(complaint(&["provision", file.to_str().unwrap()]).contains("attested enclave"));

    succeed(&mut bsse(&["trust", "--key", ANOTHER_KEY]));
    complaint(&["search", "lantern"]);
    assert!(complaint(&["trust"]).contains("another worker is trusted"));
    watched.assert_blind();
}

/// A driver that looks up a result's type while the rows are still arriving waits for ever.
#[test]
fn a_result_of_many_packets_arrives_whole() {
    let watched = Watched::new();
    let rows: Vec<_> = (6..=3000).map(|id| format!("({id}, 'kettle')")).collect();
    watched.keeper().run(&format!("INSERT INTO keeper (id, memo) VALUES {}", rows.join(",")));
    let mut search = watched.direct.through(watched.recorder.port).command("timeout");
    search.args(["120", "bsse", "search", "kettle", "--top", "5000"]);
    search.args(["--keyring", "acme", "--member", MEMBER]).env("BSSE_PASSWORD", PASSWORD);
    assert_eq!(succeed(&mut search).lines().count(), 2997);
}
