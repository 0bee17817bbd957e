//! The faults. Each is repeated until there is a sign that it hit, and then mended as an operator
//! would. Signals go only to the sandbox's own processes.

use std::fs;

use bsse_tests::postgres::NoTls;
use bsse_tests::{Database, Session, disk::Disk, process};

use super::crowd::Crowd;
use super::link::LOST;

const BUSY_CLIENT: &str = "application_name = 'client' AND state = 'active'";
const BUSY_MERGER: &str = "backend_type = 'bsse merger' AND backend_xmin IS NOT NULL";
/// How often the faults that need no recovery hit, each time.
const BURST: usize = 5;
const RECOVERY: &str = "automatic recovery in progress";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    KillWorker,
    KillProxy,
    Cancel,
    TerminateBackend,
    KillBackend,
    TerminateMerger,
    KillMerger,
    QuitPostmaster,
    KillPostmaster,
    /// Tables cannot grow.
    FillDisk,
    /// Nor can the WAL, which PostgreSQL does not survive.
    FillWal,
}

pub struct Target<'a> {
    pub database: &'a Database<'a>,
    pub disk: Option<&'a Disk>,
    pub crowd: &'a Crowd,
}

impl Kind {
    pub const ALL: [Self; 11] = [
        Self::KillWorker,
        Self::KillProxy,
        Self::Cancel,
        Self::TerminateBackend,
        Self::KillBackend,
        Self::TerminateMerger,
        Self::KillMerger,
        Self::QuitPostmaster,
        Self::KillPostmaster,
        Self::FillDisk,
        Self::FillWal,
    ];

    pub fn needs_disk(self) -> bool {
        matches!(self, Self::FillDisk | Self::FillWal)
    }

    /// Whether a client may meet this SQLSTATE after such a fault. `docs/operations.md` has the list.
    pub fn explains(self, code: &str) -> bool {
        let crash = [LOST, "08001", "08006", "57P01", "57P03"].contains(&code);
        // A snapshot that precedes another client's checkpoint needs no fault.
        code == "40001"
            || match self {
                Self::KillWorker => ["57P03", "28000"].contains(&code),
                Self::KillProxy => [LOST, "28000"].contains(&code),
                Self::Cancel => code == "57014",
                Self::TerminateBackend => [LOST, "08006", "57P01"].contains(&code),
                Self::TerminateMerger => false,
                Self::KillBackend | Self::KillMerger => crash,
                Self::QuitPostmaster | Self::KillPostmaster => crash,
                Self::FillDisk | Self::FillWal => crash || code == "53100",
            }
    }
}

impl Target<'_> {
    pub fn strike(&self, kind: Kind) {
        let (cluster, crowd) = (self.database.cluster(), self.crowd);
        let start = cluster.log().len();
        let times_logged = |text: &str| cluster.log()[start..].matches(text).count();
        let logged = |text| times_logged(text) > 0;
        let saw = |code| crowd.has_seen(code);
        let wait_for = |code| crowd.wait_until(&format!("a client has met {code}"), || saw(code));
        match kind {
            Kind::KillWorker => {
                cluster.stop_worker();
                wait_for("57P03");
                cluster.up();
                wait_for("28000");
            }
            Kind::KillProxy => {
                crowd.close_doors();
                cluster.stop_proxy();
                wait_for(LOST);
                cluster.up();
                crowd.open_doors(self.database);
            }
            Kind::Cancel => self.signal_until(BUSY_CLIENT, "INT", || {
                saw("57014") && times_logged("57014 ERROR") >= BURST
            }),
            Kind::TerminateBackend => {
                self.signal_until(BUSY_CLIENT, "TERM", || times_logged("57P01 FATAL") >= BURST);
            }
            Kind::TerminateMerger => {
                self.signal_until(BUSY_MERGER, "TERM", || logged("terminating background worker"));
            }
            Kind::KillBackend | Kind::KillMerger => {
                let victim = if kind == Kind::KillMerger { BUSY_MERGER } else { BUSY_CLIENT };
                self.signal_until(victim, "KILL", || logged("terminated by signal 9"));
                crowd.wait_until("the server has recovered", || logged(RECOVERY));
            }
            Kind::QuitPostmaster | Kind::KillPostmaster => {
                crowd.close_doors();
                if kind == Kind::KillPostmaster {
                    self.kill_postmaster();
                } else {
                    cluster.crash_server();
                }
                self.restart();
                assert!(logged(RECOVERY));
            }
            Kind::FillDisk => self.fill_until(|| saw("53100") || logged("53100 PANIC")),
            Kind::FillWal => self.fill_until(|| {
                // More files than the server has ready.
                let next_files = "SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal() \
                                  FROM generate_series(1, 8)";
                drop(self.connect().map(|mut sql| sql.try_table(next_files)));
                logged("53100 PANIC")
            }),
        }
    }

    /// Signals one process after another that meets `condition`. One may end before its signal comes.
    fn signal_until(&self, condition: &str, signal: &str, has_hit: impl Fn() -> bool) {
        let postmaster = self.database.cluster().postmaster().expect("the server runs");
        let find = format!("SELECT pid FROM pg_stat_activity WHERE {condition} ORDER BY random()");
        let mut sql = self.database.connect();
        self.crowd.wait_until(&format!("SIG{signal} has hit"), || {
            if has_hit() {
                return true;
            }
            let pids = sql.try_table(&find).unwrap_or_default().concat().into_iter().flatten();
            pids.filter(|pid| process::parent(pid).as_ref() == Some(&postmaster))
                .take(1)
                .for_each(|pid| _ = process::signal(&pid, signal));
            false
        });
    }

    /// Its children run on until they notice, and may commit meanwhile.
    fn kill_postmaster(&self) {
        let postmaster = self.database.cluster().postmaster().expect("the server runs");
        process::pause(&postmaster);
        let orphans = process::children(&postmaster);
        process::end(&postmaster, "KILL");
        self.crowd.wait_until("its children have ended", || {
            orphans.iter().all(|pid| process::has_ended(pid))
        });
    }

    fn fill_until(&self, has_hit: impl Fn() -> bool) {
        let disk = self.disk.expect("the run has a disk of its own");
        self.crowd.wait_until("the disk was too full", || {
            // The server may have freed some space.
            disk.fill();
            has_hit()
        });
        disk.free();
        // The server recovers by itself, unless it tried that while there was no room.
        self.crowd.wait_until("the server is back", || {
            if self.database.cluster().postmaster().is_none() {
                self.crowd.close_doors();
                self.restart();
            }
            self.connect().is_some_and(|mut sql| sql.try_table("CHECKPOINT").is_ok())
        });
    }

    fn restart(&self) {
        let cluster = self.database.cluster();
        // PostgreSQL takes a dead postmaster that nobody has collected for a live one.
        _ = fs::remove_file(cluster.data_dir().join("postmaster.pid"));
        cluster.up();
        self.crowd.open_doors(self.database);
    }

    fn connect(&self) -> Option<Session> {
        self.database.cluster().postmaster()?;
        self.database.config().connect(NoTls).ok().map(Session::from)
    }
}
