//! `bsse proxy` and the rest of the `bsse` command.

mod cases;
mod command;
mod drivers;
mod hostile;
mod logins;
mod protocol;
mod startup;

use std::sync::LazyLock;

use bsse_tests::proxy::{Proxy, Recorder};
use bsse_tests::{Cluster, Database, Options, PASSWORD, Session, scan};

const KEEPER: &str = "
    CREATE TABLE keeper (id int PRIMARY KEY, tag bsse_text, memo bsse_text, wing int);
    SELECT bsse_create_blind_index('keeper', 'tag'), bsse_create_search_index('keeper', '{memo}');
    INSERT INTO keeper VALUES (1, 'ibis', 'amber lantern', 1), (2, 'vole', 'amber kettle kettle', 2),
                              (3, 'ibis', 'slate kettle', 2), (4, NULL, NULL, 1), (5, '', '', 1)";

/// Words that these tests use only in protected values and queries. Each is too long to turn up in
/// ciphertext by chance.
const SECRETS: [&str; 9] = [
    PASSWORD,
    "lantern",
    "amber kettle",
    "slate kettle",
    "marmoset",
    "whistle",
    "elk, red",
    "capybara",
    "8675309421",
];

/// A database on a server that logs everything, behind a recorder, behind a proxy.
struct Watched {
    direct: Database<'static>,
    sealed: Database<'static>,
    recorder: Recorder,
    _proxy: Proxy,
}

impl Watched {
    fn new() -> Self {
        Self::lied_to(|_, _| {})
    }

    fn lied_to(lie: bsse_tests::proxy::Lie) -> Self {
        static TALKATIVE: LazyLock<Cluster> = LazyLock::new(talkative_cluster);
        let direct = TALKATIVE.database();
        let recorder = Recorder::lying(&direct, lie);
        let proxy = Proxy::start(&mut Proxy::command(&direct.through(recorder.port)));
        Self { sealed: direct.through(proxy.port), direct, recorder, _proxy: proxy }
    }

    /// A connection that is logged in, with the table `keeper`.
    fn keeper(&self) -> Session {
        let mut sql = self.sealed.logged_in("acme");
        sql.run(KEEPER);
        sql
    }

    /// No secret has crossed the wire or reached the log.
    #[track_caller]
    fn assert_blind(&self) {
        assert_eq!(self.recorder.find(&SECRETS), [""; 0]);
        assert_eq!(
            scan::find(&self.direct.cluster().dir().join("postgres.log"), &SECRETS),
            [""; 0]
        );
    }
}

fn talkative_cluster() -> Cluster {
    let options =
        Options::for_tests().set("log_statement", "all").set("log_min_error_statement", "debug5");
    options
        .set("log_parameter_max_length_on_error", "-1")
        .set("log_error_verbosity", "verbose")
        .start()
}

/// The control: on a direct connection, the same watchers do see values and queries.
#[test]
fn without_the_proxy_the_wire_and_the_log_show_the_secrets() {
    let cluster = talkative_cluster();
    let direct = cluster.database();
    let recorder = Recorder::start(&direct);
    let mut sql = direct.through(recorder.port).logged_in("acme");
    sql.run(KEEPER);
    sql.execute("INSERT INTO keeper (id, tag) VALUES (6, $1::text)", &[&"marmoset"]).unwrap();
    for secret in [PASSWORD, "lantern", "marmoset"] {
        assert!(!recorder.find(&[secret]).is_empty(), "{secret}");
    }
    for secret in ["lantern", "marmoset"] {
        assert!(!scan::find(&cluster.dir().join("postgres.log"), &[secret]).is_empty(), "{secret}");
    }
}

/// `make regress` checks the same files' output, through the sandbox's proxy.
#[test]
fn the_sealed_regression_files_show_the_server_no_secret() {
    let watched = Watched::new();
    let output = tempfile::tempdir().unwrap();
    let libraries = bsse_tests::succeed(watched.sealed.command("pg_config").arg("--pkglibdir"));
    let mut secrets = SECRETS.map(String::from).to_vec();
    for entry in std::fs::read_dir(bsse_tests::repository().join("sql")).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        if name.starts_with("proxy_") {
            let script = std::fs::read_to_string(&path).unwrap();
            let listed = script.lines().find_map(|line| line.strip_prefix("\\set secrets "));
            secrets.extend(
                listed
                    .expect("the file lists its secrets")
                    .trim_matches('\'')
                    .split('|')
                    .map(String::from),
            );
            let mut regress = watched
                .sealed
                .command(&format!("{}/pgxs/src/test/regress/pg_regress", libraries.trim()));
            regress
                .arg("--inputdir")
                .arg(bsse_tests::repository())
                .arg("--outputdir")
                .arg(output.path());
            bsse_tests::succeed(regress.args([&format!("--dbname={name}"), name]));
        }
    }
    let secrets: Vec<_> = secrets.iter().map(String::as_str).collect();
    assert!(
        secrets.len() > SECRETS.len() && !watched.recorder.find(&["CREATE TABLE mail"]).is_empty()
    );
    assert_eq!(watched.recorder.find(&secrets), [""; 0]);
    let cluster = watched.direct.cluster();
    assert_eq!(scan::find(&cluster.dir().join("postgres.log"), &secrets), [""; 0]);
}
