//! Real PostgreSQL clusters and workers, for the tests, the demo and the benchmarks.
//!
//! Most tests want an empty database on the cluster that they all share:
//!
//! ```text
//! let mut sql = bsse_tests::database().logged_in("acme");
//! sql.run("CREATE TABLE note (id int PRIMARY KEY, body bsse_text)");
//! assert_eq!(sql.rows("INSERT INTO note VALUES (1, 'hi') RETURNING *"), ["1|hi"]);
//! sql.fails("SELECT bsse_login('acme', 'ana', 'wrong')", "28P01");
//! ```
//!
//! A test that stops a process, changes a server setting or reads the log starts a [`Cluster`]
//! of its own. Roles belong to a cluster, so give them names that no other test uses.

mod cluster;
pub mod data;
mod database;
pub mod disk;
pub mod literals;
pub mod manual;
pub mod pooler;
pub mod process;
pub mod proxy;
pub mod scan;
pub mod sealed;
mod session;
pub mod tap;
pub mod zipf;

use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use cluster::{Cluster, Options};
pub use database::{Database, succeed};
pub use postgres;
pub use session::{MEMBER, PASSWORD, Session, identifier, literal};

/// A new database with the extension, on the shared cluster.
pub fn database() -> Database<'static> {
    // Copying the extension takes a tenth of the time that creating it does.
    static SHARED: LazyLock<(Cluster, String)> = LazyLock::new(|| {
        let cluster = Cluster::start();
        let template = cluster.database().name().to_owned();
        (cluster, template)
    });
    SHARED.0.copy_of(&SHARED.1)
}

/// A new database on a shared cluster of stock PostgreSQL. It needs no build of bsse.
pub fn plain_database() -> Database<'static> {
    static SHARED: LazyLock<Cluster> =
        LazyLock::new(|| Options::for_tests().without_bsse().start());
    SHARED.empty_database()
}

/// The root of the repository.
pub fn repository() -> &'static Path {
    let manifest_dir = Path::new(env!("CARGO_MANIFEST_DIR"));
    manifest_dir.parent().expect("the crate is in a workspace")
}

/// Says that the calling test leaves out some or all of its work, and why.
pub fn skipped(reason: &str) {
    let thread = std::thread::current();
    // Not eprintln!, which the test runner hides when the test passes.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap_or("a test"));
}

/// Waits for something that another process is about to do. The limit only ends a hung test.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
