//! A cluster and its worker, run by `scripts/sandbox`.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::{Database, eventually, process, repository, succeed};

/// How to start a [`Cluster`]. The default is the sandbox as users get it.
#[derive(Clone, Default)]
pub struct Options {
    settings: Vec<String>,
    worker_arguments: Vec<String>,
    without_bsse: bool,
}

/// A running sandbox. Dropping it, or the end of this process, stops and removes it.
pub struct Cluster {
    dir: PathBuf,
    options: Options,
    bindir: PathBuf,
    databases: AtomicUsize,
    janitor: Child,
}

impl Options {
    /// Gives up surviving a power cut, for speed, and allows prepared transactions.
    pub fn for_tests() -> Self {
        Self::default().set("fsync", "off").set("max_prepared_transactions", "10")
    }

    /// Adds a line to `postgresql.conf`.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings.extend(["-c".into(), format!("{name}={value}")]);
        self
    }

    /// Reaches the worker over loopback TCP, not a UNIX socket.
    pub fn tcp(mut self) -> Self {
        self.worker_arguments.push("--tcp".into());
        self
    }

    /// Sets the worker's memory budget.
    pub fn worker_memory(mut self, megabytes: u32) -> Self {
        self.worker_arguments.extend(["--memory".into(), megabytes.to_string()]);
        self
    }

    /// Runs stock PostgreSQL with no worker.
    pub fn without_bsse(mut self) -> Self {
        self.without_bsse = true;
        self.worker_arguments.push("--no-worker".into());
        self
    }

    /// Starts from a base backup of `primary`, and follows it. The worker has the same key.
    pub fn standby_of(mut self, primary: &Cluster) -> Self {
        self.settings.extend(["--standby-of".into(), primary.dir.display().to_string()]);
        self
    }

    /// Starts the cluster, or panics.
    pub fn start(self) -> Cluster {
        self.try_start().expect("the sandbox starts")
    }

    /// Starts the cluster.
    pub fn try_start(self) -> Result<Cluster> {
        self.try_start_after(|_| ())
    }

    /// Like [`try_start`](Self::try_start), once `prepare` has had the sandbox's empty directory.
    pub fn try_start_after(self, prepare: impl FnOnce(&Path)) -> Result<Cluster> {
        ensure!(
            self.without_bsse || stage().is_some(),
            "BSSE_STAGE is not set: run this through make, as in `make e2e T=name`"
        );
        // The stage lies where the server's account can reach it, which TMPDIR may not.
        let tmp = stage().and_then(|stage| stage.parent().map(Path::to_owned));
        let dir = tempfile::Builder::new()
            .prefix("bsse-sandbox.")
            .tempdir_in(tmp.unwrap_or_else(env::temp_dir))?
            .keep();
        let mut cluster = Cluster {
            janitor: janitor(&dir, r#"rm -rf "$(realpath "$2/server")" "$2""#, &dir)?,
            dir,
            bindir: PathBuf::new(),
            databases: AtomicUsize::new(0),
            options: self,
        };
        prepare(&cluster.dir);
        cluster.sandbox("up", &cluster.options.settings)?;
        cluster.bindir = bindir();
        Ok(cluster)
    }
}

impl Cluster {
    /// Starts a cluster with [`Options::for_tests`].
    pub fn start() -> Self {
        Options::for_tests().start()
    }

    /// A command for `scripts/sandbox` that uses the staged build.
    pub fn sandbox_command() -> Command {
        staged(repository().join("scripts/sandbox"))
    }

    /// Creates a database with the extension in it.
    pub fn database(&self) -> Database<'_> {
        let database = self.empty_database();
        database.connect().run("CREATE EXTENSION bsse");
        database
    }

    /// Creates a database with nothing in it.
    pub fn empty_database(&self) -> Database<'_> {
        self.copy_of("template0")
    }

    /// Creates a database from a template.
    pub(crate) fn copy_of(&self, template: &str) -> Database<'_> {
        let name = format!("db{}", self.databases.fetch_add(1, Ordering::Relaxed));
        Database::new(self, "postgres")
            .connect()
            .run(&format!("CREATE DATABASE {name} TEMPLATE {template}"));
        Database::new(self, &name)
    }

    /// The sandbox's directory, which tests may also use for files of their own.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// PostgreSQL's data directory, WAL included.
    pub fn data_dir(&self) -> PathBuf {
        self.dir.join("server/data")
    }

    /// The file that holds the worker's own key.
    pub fn worker_key(&self) -> PathBuf {
        self.dir.join("worker.key")
    }

    /// Where the worker listens: a socket's path, or an address and port.
    pub fn worker_address(&self) -> String {
        self.read("worker.address").trim_end().to_owned()
    }

    /// All that PostgreSQL has logged.
    pub fn log(&self) -> String {
        self.read("postgres.log")
    }

    /// All that the worker has logged.
    pub fn worker_log(&self) -> String {
        self.read("worker.log")
    }

    /// A variable of the sandbox's `env` file, such as `PGPORT`.
    pub fn variable(&self, name: &str) -> String {
        let prefix = format!("export {name}=");
        let exports = self.read("env");
        let value = exports.lines().find_map(|line| line.strip_prefix(&prefix));
        value.expect("the sandbox exports the variable").to_owned()
    }

    /// The name of the setting that gives a parallel plan to every query that can have one.
    pub fn parallel_setting(&self) -> &'static str {
        let is_15 = self.read("server/data/PG_VERSION").trim_end() == "15";
        if is_15 { "force_parallel_mode" } else { "debug_parallel_query" }
    }

    /// A command for one of PostgreSQL's programs, else one on the `PATH` such as `bsse`, aimed at
    /// this cluster and no other.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        use_stage(&mut command, Some(&self.bindir));
        command.env("BSSE_TRUST", self.dir.join("trust.toml")).env_remove("BSSE_PASSWORD");
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"PG") && name != "PG_CONFIG" {
                command.env_remove(name);
            }
        }
        for name in ["PGHOST", "PGPORT", "PGUSER", "PGPASSWORD", "PGDATABASE"] {
            command.env(name, self.variable(name));
        }
        command
    }

    /// Starts whichever of the server and the worker has stopped.
    pub fn up(&self) {
        self.sandbox("up", &[]).expect("the sandbox starts");
    }

    /// Shuts the server and the worker down cleanly, keeping their files.
    pub fn down(&self) {
        self.sandbox("down", &[]).expect("the sandbox stops");
    }

    /// Restarts both. Connections and logins end.
    pub fn restart(&self) {
        self.down();
        self.up();
    }

    /// Stops the server without a checkpoint, so that [`up`](Self::up) has to replay the WAL.
    pub fn crash_server(&self) {
        process::end(&self.postmaster().expect("the server runs"), "QUIT");
    }

    /// The process id of the postmaster, if it runs.
    pub fn postmaster(&self) -> Option<String> {
        let lock_file = fs::read_to_string(self.data_dir().join("postmaster.pid")).ok()?;
        lock_file.lines().next().filter(|pid| !process::has_ended(pid)).map(Into::into)
    }

    /// Waits until this standby shows all that `primary` has committed.
    pub fn catch_up_with(&self, primary: &Cluster) {
        let end = Database::new(primary, "postgres").connect().value("SELECT pg_current_wal_lsn()");
        let mut sql = Database::new(self, "postgres").connect();
        let has_replayed = format!("SELECT pg_last_wal_replay_lsn() >= '{end}'");
        eventually("the standby has caught up", || sql.value(&has_replayed) == "t");
    }

    /// Makes this standby a primary.
    pub fn promote(&self) {
        let mut sql = Database::new(self, "postgres").connect();
        assert_eq!(sql.value("SELECT pg_promote(wait_seconds => 120)"), "t");
    }

    /// Kills the worker. [`up`](Self::up) starts another.
    pub fn stop_worker(&self) {
        process::end(&self.variable("BSSE_WORKER_PID"), "KILL");
    }

    /// Kills the proxy. [`up`](Self::up) starts another.
    pub fn stop_proxy(&self) {
        process::end(self.read("proxy.pid").trim_end(), "KILL");
    }

    /// Replaces the worker, which ends every login and empties its caches.
    pub fn restart_worker(&self) {
        self.stop_worker();
        self.up();
    }

    /// Freezes the worker: its connections stay open, but nothing answers.
    pub fn pause_worker(&self) {
        process::pause(&self.variable("BSSE_WORKER_PID"));
    }

    /// Undoes [`pause_worker`](Self::pause_worker).
    pub fn resume_worker(&self) {
        assert!(process::signal(&self.variable("BSSE_WORKER_PID"), "CONT"));
    }

    fn sandbox(&self, action: &str, settings: &[String]) -> Result<()> {
        let output = Self::sandbox_command()
            .arg(action)
            .arg(&self.dir)
            .args(&self.options.worker_arguments)
            .args(settings)
            .output()
            .context("cannot run scripts/sandbox")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}", complaint.trim_end());
        Ok(())
    }

    fn read(&self, name: &str) -> String {
        let bytes = fs::read(self.dir.join(name)).expect("the sandbox has the file");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for name in ["postgres.log", "worker.log", "proxy.log"] {
                let log = fs::read_to_string(self.dir.join(name)).unwrap_or_default();
                let lines: Vec<_> = log.lines().collect();
                let tail = lines[lines.len().saturating_sub(20)..].join("\n");
                eprintln!("--- the end of {name} ---\n{tail}");
            }
        }
        // Waiting closes the janitor's input first.
        let _ = self.janitor.wait();
    }
}

/// Starts a process that waits for its input to close, stops the sandbox in `dir`, and runs `tidy`
/// with `litter` as `$2`. Unlike a destructor, that also happens for a static, and after Ctrl-C.
pub(crate) fn janitor(dir: &Path, tidy: &str, litter: &Path) -> Result<Child> {
    staged("sh")
        .arg("-c")
        .arg(format!(r#"read -r _; "$0" down "$1"; {tidy}"#))
        .arg(repository().join("scripts/sandbox"))
        .args([dir, litter])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .context("cannot run sh")
}

/// Where `scripts/staged` put its copy of PostgreSQL and our build.
fn stage() -> Option<PathBuf> {
    env::var_os("BSSE_STAGE").map(PathBuf::from)
}

fn staged(program: impl Into<OsString>) -> Command {
    let mut command = Command::new(program.into());
    use_stage(&mut command, None);
    command
}

/// Has `command`, and what it starts, find the staged programs first, and then those in `bindir`.
fn use_stage(command: &mut Command, bindir: Option<&Path>) {
    let ours = stage().map(|stage| stage.join("bin"));
    if let Some(bin) = &ours {
        command.env("PG_CONFIG", bin.join("pg_config"));
    }
    let inherited = env::var_os("PATH").unwrap_or_default();
    let first = ours.into_iter().chain(bindir.map(Path::to_owned));
    let path = env::join_paths(first.chain(env::split_paths(&inherited)));
    command.env("PATH", path.expect("no folder's name has a colon"));
}

fn bindir() -> PathBuf {
    let script = r#"source scripts/common.sh; "$(find_pg_config)" --bindir"#;
    let printed = succeed(staged("bash").current_dir(repository()).args(["-c", script]));
    printed.trim_end().into()
}
