//! One database of a cluster, and PostgreSQL's client programs run against it.

use std::io::{Seek, Write};
use std::path::Path;
use std::process::{Command, Output};

use postgres::{Config, NoTls};

use crate::{Cluster, MEMBER, PASSWORD, Session};

/// A database. It lasts as long as its cluster.
pub struct Database<'a> {
    cluster: &'a Cluster,
    name: String,
    port: Option<u16>,
}

impl<'a> Database<'a> {
    /// Names a database that already exists.
    pub fn new(cluster: &'a Cluster, name: &str) -> Self {
        let name = name.to_owned();
        Self { cluster, name, port: None }
    }

    /// The same database, reached through the sandbox's proxy.
    pub fn sealed(&self) -> Self {
        self.through(self.cluster.variable("BSSE_PROXY_PORT").parse().expect("a port number"))
    }

    /// The same database, reached through whatever listens on this loopback port.
    pub fn through(&self, port: u16) -> Self {
        Self { port: Some(port), ..Self::new(self.cluster, &self.name) }
    }

    /// The port that connections go to.
    pub fn port(&self) -> u16 {
        self.port.unwrap_or_else(|| self.cluster.variable("PGPORT").parse().expect("a port number"))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The cluster that it is in.
    pub fn cluster(&self) -> &'a Cluster {
        self.cluster
    }

    /// How to connect as the superuser.
    pub fn config(&self) -> Config {
        let variable = |name| self.cluster.variable(name);
        let mut config = Config::new();
        config
            .host(&variable("PGHOST"))
            .port(self.port())
            .user(&variable("PGUSER"))
            .password(variable("PGPASSWORD"))
            .dbname(&self.name);
        config
    }

    /// Connects as the superuser, not logged in to any keyring.
    pub fn connect(&self) -> Session {
        let client = self.config().connect(NoTls);
        Session::from(client.expect("the server accepts connections"))
    }

    /// Connects, creates the keyring and logs in to it.
    pub fn logged_in(&self, keyring: &str) -> Session {
        let mut session = self.connect();
        session.create_keyring(keyring);
        session.login(keyring);
        session
    }

    /// Connects and joins the login that `token` names, which is cheaper than another login.
    pub fn join(&self, token: &str) -> Session {
        let mut session = self.connect();
        session.run(&format!("SET bsse.session = {}", crate::literal(token)));
        session
    }

    /// A command for `psql`, `pgbench`, `bsse` and the like, aimed at this database.
    pub fn command(&self, program: &str) -> Command {
        let mut command = self.cluster.command(program);
        command.env("PGDATABASE", &self.name).env("PGPORT", self.port().to_string());
        command
    }

    /// The `bsse` command, with all that it needs to log in to `keyring` as [`MEMBER`].
    pub fn bsse(&self, keyring: &str) -> Command {
        let mut command = self.command("bsse");
        command.args(["--keyring", keyring, "--member", MEMBER]).env("BSSE_PASSWORD", PASSWORD);
        command
    }

    /// Feeds a script to psql, which prints bare rows and stops at the first error.
    pub fn psql(&self, script: &str) -> Output {
        let mut input = tempfile::tempfile().expect("a temporary file");
        input.write_all(script.as_bytes()).expect("room for it");
        input.rewind().expect("a seekable file");
        let mut psql = self.command("psql");
        psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", "-v", "VERBOSITY=verbose"]);
        psql.stdin(input).output().expect("psql runs")
    }

    /// Runs `pg_dump` into `file`, and panics if it fails.
    pub fn dump(&self, file: &Path, arguments: &[&str]) {
        succeed(self.command("pg_dump").args(arguments).arg("-f").arg(file));
    }

    /// A `pg_restore` of `file` into this database that stops at the first error.
    pub fn restore(&self, file: &Path) -> Command {
        let mut command = self.command("pg_restore");
        command.args(["--exit-on-error", "-d", &self.name]).arg(file);
        command
    }
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().expect("the program runs");
    assert!(
        output.status.success(),
        "{:?} failed: {}",
        command.get_program(),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}
