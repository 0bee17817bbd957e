//! TLS and authentication, on both sides of the proxy.

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use bsse_tests::proxy::Proxy;
use bsse_tests::{Cluster, Database, succeed};

/// A self-signed certificate and its key, which the owner of `folder` can read.
fn certificate(folder: &Path, name: &str, host: &str) -> [PathBuf; 2] {
    let files = ["crt", "key"].map(|suffix| folder.join(name).with_extension(suffix));
    let mut openssl = Command::new("openssl");
    openssl.args([
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
    ]);
    openssl.args(["-subj", "/CN=test", "-addext", &format!("subjectAltName=IP:{host}")]);
    succeed(openssl.arg("-out").arg(&files[0]).arg("-keyout").arg(&files[1]));
    let owner = fs::metadata(folder).unwrap().uid();
    files.iter().for_each(|file| chown(file, Some(owner), None).unwrap());
    files
}

/// Whether the server sees TLS, or psql's complaint.
fn connect(database: &Database, proxy: &Proxy, settings: &str) -> String {
    let mut psql = database.through(proxy.port).command("psql");
    psql.args([
        "-XAtw",
        "-c",
        "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()",
        "-d",
        settings,
    ]);
    let output = psql.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap().trim().to_owned()
}

#[test]
fn tls_and_passwords() {
    let cluster = Cluster::start();
    let database = Database::new(&cluster, "bsse");
    let [server_root, _] = certificate(&cluster.data_dir(), "server", "127.0.0.1");
    let [root, key] = certificate(cluster.dir(), "proxy", "127.0.0.1");
    let start = |change: &dyn Fn(&mut Command) -> &mut Command| {
        let mut command = Proxy::command(&database);
        command.env("PGSSLMODE", "verify-full").env("PGSSLROOTCERT", &server_root);
        Proxy::start(change(command.arg("--tls-cert").arg(&root).arg("--tls-key").arg(&key)))
    };
    let verified = format!("sslmode=verify-full sslrootcert={}", root.display());
    let proxy = start(&|command| command);
    assert!(connect(&database, &proxy, &verified).contains("does not offer TLS"));

    database.connect().run("ALTER SYSTEM SET ssl = on");
    cluster.restart();
    for settings in [&verified[..], "sslmode=disable"] {
        assert_eq!(connect(&database, &proxy, settings), "t");
        let wrong = connect(&database, &proxy, &format!("{settings} password=wrong"));
        assert!(wrong.contains("password authentication failed"), "{wrong}");
    }
    assert!(
        connect(&database, &proxy, "client_encoding=LATIN1")
            .contains("needs the client encoding UTF8")
    );
    let deceived = start(&|command| command.env("PGSSLROOTCERT", &root));
    assert!(connect(&database, &deceived, &verified).contains("bad certificate"));

    // With a list of clients the proxy decides, even if the server would let anyone in.
    let clients = cluster.dir().join("clients");
    fs::write(&clients, "# Who may connect.\npostgres:for:the-proxy\n").unwrap();
    let checking = start(&|command| command.arg("--clients").arg(&clients));
    let bound = format!("{verified} channel_binding=require password=for:the-proxy");
    assert_eq!(connect(&database, &checking, &bound), "t");
    let hba = |method: &str| {
        fs::write(
            cluster.data_dir().join("pg_hba.conf"),
            format!("host all all 127.0.0.1/32 {method}\n"),
        )
        .unwrap();
        cluster.restart();
    };
    hba("trust");
    for settings in [&verified[..], "password=wrong", "user=nobody password=for:the-proxy"] {
        assert!(connect(&database, &checking, settings).contains("password authentication failed"));
    }
    // A server that could learn a client's password could come back as that client.
    hba("password");
    let reusing = start(&|command| command.arg("--clients").arg(&clients).env_remove("PGPASSWORD"));
    let same =
        start(&|command| command.arg("--clients").arg(&clients).env("PGPASSWORD", "for:the-proxy"));
    for proxy in [reusing, same] {
        assert!(connect(&database, &proxy, &bound).contains("will not give"));
    }
    assert_eq!(connect(&database, &checking, &bound), "t");
}

#[test]
fn off_loopback_a_proxy_that_logs_in_needs_a_list_of_clients() {
    let output = Proxy::logging_in(&bsse_tests::database(), "acme")
        .args(["--listen", "0.0.0.0:0"])
        .output()
        .unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("--clients")
    );
}
