//! Sealed sessions: the client library with a real PostgreSQL, and with a mock one that misbehaves.

mod batches;
mod channel;
mod forks;
mod grouping;
mod mock;
mod oracle;
mod outsiders;
mod secrecy;
mod statements;
mod tls;

use bsse_client::{
    Anchor, ColumnLabel, Command, Credentials, Intent, Kind, Secret, Session, Trust, WorkerKey,
};
use bsse_tests::{Cluster, Database, MEMBER, PASSWORD, succeed};
use bsse_value::Settings;
use tempfile::TempDir;

/// A connection in a sealed session, which does by hand what the proxy does.
///
/// In its statements, `<<KIND INTENT TEXT>>` stands for a sealed literal. The intent is `eq`, `ord`,
/// `like`, `ilike`, `store`, or the `table.column` to store in. `<<query TEXT>>` is a query.
pub struct Sealed {
    pub sql: bsse_tests::Session,
    pub session: Session,
    trust: Trust,
    _folder: TempDir,
}

impl Sealed {
    /// In a new keyring, `acme`.
    pub fn new(database: &Database) -> Self {
        let (trust, _folder) = pinned(database.cluster());
        let mut sql = database.connect();
        bsse_client::create_keyring(&mut *sql, &trust, &ana("acme")).unwrap();
        let session = Session::login(&mut *sql, &trust, &ana("acme")).unwrap();
        session.join(&mut *sql, false).unwrap();
        Self { sql, session, trust, _folder }
    }

    pub fn log_in_again(&mut self) {
        self.session = Session::login(&mut *self.sql, &self.trust, &ana("acme")).unwrap();
        self.session.join(&mut *self.sql, false).unwrap();
    }

    /// Seals `command`, then makes the call that it allows.
    #[track_caller]
    pub fn command(&mut self, command: Command, call: &str) {
        self.session.authorize(&mut *self.sql, command).unwrap();
        self.sql.run(&format!("SELECT {call}"));
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// Each row as its values joined by `|`, opened.
    #[track_caller]
    pub fn rows(&mut self, sql: &str) -> Vec<String> {
        let table = self.sql.table(&self.fill(sql));
        let cell = |cell: &Option<String>| match cell {
            Some(text) if text.starts_with("bsse:") => {
                let plain = self.session.open(text.as_bytes()).unwrap();
                plain.kind.print(&plain.bytes, &Settings::default()).unwrap()
            }
            Some(text) => text.clone(),
            None => "NULL".into(),
        };
        table.iter().map(|row| row.iter().map(cell).collect::<Vec<_>>().join("|")).collect()
    }

    /// Runs a statement that must raise 42501 with a message that holds `cause`.
    #[track_caller]
    pub fn refused(&mut self, sql: &str, cause: &str) {
        let error = self.sql.fails(&self.fill(sql), "42501");
        assert!(error.message().contains(cause), "{sql}\n{error}");
    }

    pub fn fill(&self, sql: &str) -> String {
        let mut pieces = sql.split("<<");
        let mut filled = pieces.next().unwrap().to_owned();
        for (marker, rest) in pieces.map(|piece| piece.split_once(">>").unwrap()) {
            let sealed = match marker.split_once(' ').unwrap() {
                ("query", text) => self.session.seal_query(text),
                (kind, rest) => {
                    let (kind, (word, text)) =
                        (Kind::from_name(kind).unwrap(), rest.split_once(' ').unwrap());
                    let plain = kind.parse(text, &Settings::default()).unwrap();
                    self.session.seal(kind, intent(word), &plain)
                }
            };
            filled += &format!("'{}'{rest}", sealed.unwrap().text());
        }
        filled
    }
}

fn intent(word: &str) -> Intent {
    match word {
        "eq" => Intent::Equality,
        "ord" => Intent::Order,
        "like" => Intent::Like,
        "ilike" => Intent::ILike,
        "store" => Intent::Store(None),
        column => Intent::Store(Some(label(column))),
    }
}

fn label(column: &str) -> ColumnLabel {
    let (table, column) = column.split_once('.').unwrap();
    ColumnLabel::of("public", table, column)
}

fn ana(keyring: &str) -> Credentials {
    Credentials { keyring: keyring.into(), member: MEMBER.into(), password: Secret::new(PASSWORD) }
}

/// A new trust file that pins the cluster's worker.
fn pinned(cluster: &Cluster) -> (Trust, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let trust = Trust::open(folder.path().join("trust.toml"), "tests");
    trust.set_anchor(Anchor::Pinned(public_key(cluster))).unwrap();
    (trust, folder)
}

pub fn public_key(cluster: &Cluster) -> WorkerKey {
    let stage = std::env::var("BSSE_STAGE").expect("the cluster runs from there");
    let mut command = std::process::Command::new(stage + "/bin/bsse-worker");
    succeed(command.args(["public-key", "--key"]).arg(cluster.worker_key())).parse().unwrap()
}
