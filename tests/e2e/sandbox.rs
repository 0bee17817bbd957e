//! What `scripts/sandbox` promises, used as a person would use it.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bsse_tests::{Cluster, Session, repository, succeed};

/// A sandbox in a place of the test's choosing.
struct Sandbox {
    dir: PathBuf,
    script: Box<dyn Fn() -> Command>,
}

impl Sandbox {
    fn up(dir: PathBuf, script: impl Fn() -> Command + 'static) -> Self {
        let sandbox = Self { dir, script: Box::new(script) };
        sandbox.run("up");
        sandbox
    }

    fn run(&self, action: &str) {
        succeed((self.script)().arg(action).arg(&self.dir));
    }

    /// Runs a shell command after reading the `env` file, with `argument` as its `$1`.
    fn shell(&self, script: &str, argument: &str) -> String {
        let mut sh = Command::new("sh");
        sh.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        sh.arg("-c").arg(format!(r#". "$0/env" && {script}"#));
        succeed(sh.arg(&self.dir).arg(argument)).trim_end().to_owned()
    }

    fn psql(&self, sql: &str) -> String {
        self.shell(r#"psql -XAtq -c "$1""#, sql)
    }

    fn reaches_its_worker(&self) -> bool {
        self.psql("CREATE EXTENSION bsse; SELECT attestation FROM bsse_status()") == "none"
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = (self.script)().arg("down").arg(&self.dir).output();
        if let Ok(server) = self.dir.join("server").canonicalize() {
            let _ = fs::remove_dir_all(server);
        }
    }
}

fn runs(pid: &str) -> bool {
    fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty())
}

fn scratch(mode: u32) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(&dir, fs::Permissions::from_mode(mode)).unwrap();
    dir
}

#[test]
fn up_starts_what_has_stopped_and_keeps_the_data() {
    let parent = scratch(0o755);
    let sandbox = Sandbox::up(parent.path().join("new/sandbox"), Cluster::sandbox_command);
    let facts = "SELECT current_database(), getdatabaseencoding(), current_setting('is_superuser'),
                        inet_server_addr(), (SELECT count(*) FROM pg_extension WHERE extname = 'bsse')";
    assert_eq!(sandbox.psql(facts), "bsse|UTF8|on|127.0.0.1|0");
    assert_eq!(sandbox.psql("SHOW data_directory"), sandbox.shell(r#"echo "$PGDATA""#, ""));
    let refusal = sandbox.shell("! PGPASSWORD=wrong psql -Xc '' 2>&1", "");
    assert!(refusal.contains("password authentication failed"));
    let log = fs::read_to_string(sandbox.dir.join("postgres.log")).unwrap();
    assert!(log.contains("password authentication failed"));
    for secret in ["env", "worker.key"] {
        assert_eq!(fs::metadata(sandbox.dir.join(secret)).unwrap().mode() & 0o077, 0);
    }

    let login = Session::login_sql("acme");
    sandbox.psql(&format!("CREATE EXTENSION bsse; {}", login.replace("login", "create_keyring")));
    sandbox.psql(&format!("{login}; CREATE TABLE kept AS SELECT 'amber'::bsse_text AS word"));
    let still_reads = || sandbox.psql(&format!("{login}; TABLE kept")).ends_with("\namber");
    let worker = || sandbox.shell("echo $BSSE_WORKER_PID", "");
    let server = || sandbox.shell(r#"head -n 1 "$PGDATA/postmaster.pid""#, "");
    let (first_worker, first_server) = (worker(), server());

    sandbox.run("up");
    assert_eq!((&worker(), &server()), (&first_worker, &first_server));

    sandbox.shell("kill -s KILL $BSSE_WORKER_PID", "");
    bsse_tests::eventually("the worker has ended", || !runs(&first_worker));
    sandbox.run("up");
    assert!(still_reads());
    assert_eq!(server(), first_server);

    let second_worker = worker();
    assert!(runs(&second_worker) && runs(&first_server));
    sandbox.run("down");
    sandbox.run("down");
    bsse_tests::eventually("both have ended", || !runs(&second_worker) && !runs(&first_server));
    sandbox.run("up");
    assert!(still_reads());
}

#[test]
fn several_run_at_once_in_odd_long_and_private_directories() {
    let (open, private) = (scratch(0o755), scratch(0o700));
    let sandboxes = [
        open.path().join(r#"-it's "odd" $HOME `id` \ ü"#),
        open.path().join("long".repeat(50)),
        private.path().join("sandbox"),
    ]
    .map(|dir| Sandbox::up(dir, Cluster::sandbox_command));
    for sandbox in &sandboxes {
        assert!(sandbox.reaches_its_worker(), "{:?}", sandbox.dir);
    }
    let [a, b, c] = sandboxes.each_ref().map(|sandbox| sandbox.shell("echo $PGPASSWORD", ""));
    assert!(a != b && b != c);
    assert_eq!(fs::metadata(&private).unwrap().mode() & 0o077, 0);
}

#[test]
fn it_works_without_root() {
    const NOBODY: u32 = 65534;
    let home = scratch(0o777);
    let is_root = fs::metadata(&home).unwrap().uid() == 0;
    // The checkout may lie where only its owner can read.
    let scripts = home.path().join("scripts");
    succeed(Command::new("cp").arg("-R").arg(repository().join("scripts")).arg(&scripts));
    succeed(Command::new("chmod").args(["-R", "a+rX"]).arg(&scripts));

    let sandbox = Sandbox::up(home.path().join("sandbox"), move || {
        let staged = Cluster::sandbox_command();
        let mut command = Command::new(scripts.join("sandbox"));
        command.envs(staged.get_envs().filter_map(|(name, value)| Some((name, value?))));
        if is_root {
            command.uid(NOBODY).gid(NOBODY).current_dir("/");
        }
        command
    });
    assert!(sandbox.reaches_its_worker());
    assert_ne!(fs::metadata(sandbox.dir.join("worker.key")).unwrap().uid(), 0);
}

#[test]
fn a_directory_with_other_files_in_the_way_is_left_alone() {
    let dir = scratch(0o755);
    fs::write(dir.path().join("env"), "mine").unwrap();
    for action in ["up", "down"] {
        let output = Cluster::sandbox_command().arg(action).arg(dir.path()).output().unwrap();
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains("is not a sandbox"));
    }
    let read = |path: &Path| fs::read_to_string(path).unwrap();
    assert_eq!(read(&dir.path().join("env")), "mine");
    assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
}
