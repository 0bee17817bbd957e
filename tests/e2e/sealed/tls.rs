//! The client library's connections to the server.

use std::{
    fs,
    os::unix::fs::{MetadataExt, chown},
    process::Command,
};

use bsse_tests::{Options, eventually, succeed};

#[test]
fn the_server_is_verified_as_sslmode_says() {
    let cluster = Options::for_tests().without_bsse().start();
    let data = cluster.data_dir();
    let variable = |name| cluster.variable(name);
    let uses_tls = |settings: &str| {
        let target = format!(
            "hostaddr=127.0.0.1 port={} user={} password={} dbname=postgres {settings}",
            variable("PGPORT"),
            variable("PGUSER"),
            variable("PGPASSWORD")
        );
        let (mut sql, _) = bsse_client::connect(Some(&target)).ok()?;
        let row = sql.query_one("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", &[]);
        Some(row.unwrap().get::<_, bool>(0))
    };
    assert_eq!(uses_tls("host=localhost sslmode=prefer"), Some(false));
    assert_eq!(uses_tls("host=localhost sslmode=require"), None);

    let request =
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost";
    for name in ["server", "other"] {
        let files = ["-keyout", &format!("{name}.key"), "-out", &format!("{name}.crt")];
        succeed(Command::new("openssl").args(request.split(' ')).args(files).current_dir(&data));
    }
    chown(data.join("server.key"), Some(fs::metadata(&data).unwrap().uid()), None).unwrap();
    let mut sql = cluster.empty_database().connect();
    sql.run("ALTER SYSTEM SET ssl = on");
    sql.run("SELECT pg_reload_conf()");
    eventually("TLS is on", || uses_tls("host=localhost sslmode=require") == Some(true));

    for (host, mode, root, expected) in [
        ("localhost", "disable", "server", Some(false)),
        ("localhost", "verify-full", "server", Some(true)),
        ("localhost", "verify-full", "other", None),
        ("127.0.0.1", "verify-full", "server", None),
        ("127.0.0.1", "verify-ca", "server", Some(true)),
        ("127.0.0.1", "verify-ca", "other", None),
    ] {
        let root = data.join(format!("{root}.crt"));
        let settings = format!("host={host} sslmode={mode} sslrootcert='{}'", root.display());
        assert_eq!(uses_tls(&settings), expected, "{settings}");
    }
}
