//! A connection pooler.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use postgres::{Config, NoTls};

use crate::{Database, Session, eventually, succeed};

/// pgbouncer in transaction mode with a pool of one, on a socket in a folder of its own.
pub struct Pooler {
    process: Child,
    dir: tempfile::TempDir,
}

impl Pooler {
    /// Starts one in front of `database`.
    pub fn start(database: &Database) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let [host, port, user, password] = ["PGHOST", "PGPORT", "PGUSER", "PGPASSWORD"]
            .map(|name| database.cluster().variable(name));
        let (name, sockets) = (database.name(), dir.path().join("sockets"));
        let settings = format!(
            "[databases]\npool = host={host} port={port} dbname={name} user={user} password='{password}'\n\
             [pgbouncer]\nunix_socket_dir = {}\nauth_type = any\npool_mode = transaction\n\
             default_pool_size = 1\n",
            sockets.display()
        );
        let file = dir.path().join("pgbouncer.ini");
        fs::write(&file, settings).unwrap();
        fs::create_dir(&sockets).unwrap();
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o700)).unwrap();

        let mut command = Command::new("pgbouncer");
        command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
        // It refuses to run as root.
        if succeed(Command::new("id").arg("-u")).trim() == "0" {
            succeed(Command::new("chown").args(["-R", "postgres"]).arg(dir.path()));
            command.args(["-u", "postgres"]);
        }
        let process =
            command.arg(file).stderr(Stdio::null()).spawn().expect("pgbouncer is installed");
        let pooler = Self { process, dir };
        eventually("pgbouncer listens", || pooler.config().connect(NoTls).is_ok());
        pooler
    }

    /// The folder of its socket, whose port is 6432. Its one database is `pool`.
    pub fn host(&self) -> PathBuf {
        self.dir.path().join("sockets")
    }

    /// Connects through it.
    pub fn connect(&self) -> Session {
        self.config().connect(NoTls).unwrap().into()
    }

    fn config(&self) -> Config {
        let mut config = Config::new();
        config.host_path(self.host()).port(6432).user("any").dbname("pool");
        config
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
