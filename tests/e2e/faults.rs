//! Clients write and search while processes are killed, statements are cancelled and the disk fills.
//!
//! Each client checks every answer against a model of what it has committed. `FAULTS` sets how many
//! faults strike: by default one of each kind. `SEED` fixes their order and the clients' choices,
//! though not the timing. `make faults` is the long run.

mod client;
mod crowd;
mod kinds;
mod link;
mod model;

use std::collections::BTreeMap;
use std::{env, fs};

use bsse_client::Subject;
use bsse_tests::{Database, Options, PASSWORD, disk::Disk, scan, sealed, succeed};
use fastrand::Rng;
use openssl::{base64, hash::MessageDigest, pkey::PKey, sha::sha256, sign::Signer};

use self::client::Client;
use self::crowd::Crowd;
use self::kinds::{Kind, Target};
use self::link::NO_ROOM_TO_START;
use self::model::{SECRET, Store};

const SCHEMA: &str = "
    CREATE TABLE note (id int PRIMARY KEY, tag bsse_text, body bsse_text);
    SELECT bsse_create_blind_index('note', 'tag');
    SELECT bsse_create_search_index('note', '{body}');
    SELECT bsse_create_vault('standard', words => '{body}', filters => '{owner}');
    SELECT bsse_create_vault('oblivious', words => '{body}', filters => '{owner}',
                             profile => 'oblivious', capacity => 16, document_size => 512, top => 10);
    -- Some commits take a while, so that faults hit them too.
    CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.05); RETURN NULL; END';
    CREATE CONSTRAINT TRIGGER linger AFTER INSERT OR UPDATE ON note INITIALLY DEFERRED
        FOR EACH ROW WHEN (NEW.id % 100 = 23) EXECUTE FUNCTION linger();
    CREATE TABLE canary AS SELECT 'left-in-the-clear' AS word";

#[test]
fn no_fault_loses_a_commit_or_gives_a_wrong_answer() {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let seed = setting("SEED").unwrap_or(1);
    println!("SEED={seed}");
    let cluster = Options::for_tests()
        .set("bsse.merge_after", "4")
        .set("log_line_prefix", "%m [%p] %e ")
        .set("shared_buffers", "16MB")
        .set("min_wal_size", "32MB")
        .set("max_wal_size", "64MB")
        .start();
    let disk = Disk::under(&cluster);
    let mut kinds = Vec::from(Kind::ALL);
    if disk.is_none() {
        bsse_tests::skipped("the faults of a full disk: this user may not mount a tmpfs");
        kinds.retain(|kind| !kind.needs_disk());
    }
    let database = cluster.database();
    database.logged_in("acme").run(SCHEMA);
    make_connections_cheap(&database);

    let crowd = Crowd::start(&database, seed);
    let target = Target { database: &database, disk: disk.as_ref(), crowd: &crowd };
    let (mut rng, mut strikes, mut last) = (Rng::with_seed(seed), BTreeMap::<_, u32>::new(), None);
    for number in 0..setting("FAULTS").map_or(kinds.len(), |faults| faults as usize) {
        let place = number % kinds.len();
        if place == 0 {
            rng.shuffle(&mut kinds);
            // Each crash resets the counts that autovacuum goes by.
            database.connect().run("VACUUM (TRUNCATE false)");
        }
        let kind = kinds[place];
        crowd.wait_for_steps(rng.u64(..8));
        target.strike(kind);
        crowd.wait_until_each_has_committed();
        // A client may hear of a fault late, but not after the next one has passed too.
        let errors = crowd.take_errors();
        for (code, message) in &errors {
            let explains = |kind: Kind| kind.explains(code);
            assert!(
                explains(kind) || last.is_some_and(explains),
                "{kind:?} gave {code}: {message}"
            );
        }
        println!("{} {kind:?}: {:?}", number + 1, errors.keys());
        *strikes.entry(kind).or_default() += 1;
        last = Some(kind);
    }
    let (clients, tally) = crowd.stop();
    println!("{strikes:?}\n{tally:?}");

    // From here on, every answer comes from what is stored.
    cluster.restart();
    check_data(&database, clients);
    check_files(&database);
}

/// Clients connect again after most faults, and unoptimised SCRAM would take most of the run's time.
fn make_connections_cheap(database: &Database) {
    let (password, salt) = (database.cluster().variable("PGPASSWORD"), b"salt");
    // With one iteration, PBKDF2 is one HMAC.
    let hmac = |key: &[u8], message: &[u8]| {
        let key = PKey::hmac(key).unwrap();
        Signer::new(MessageDigest::sha256(), &key).unwrap().sign_oneshot_to_vec(message).unwrap()
    };
    let salted = hmac(password.as_bytes(), &[&salt[..], &1u32.to_be_bytes()].concat());
    let (stored, server) = (sha256(&hmac(&salted, b"Client Key")), hmac(&salted, b"Server Key"));
    let [salt, stored, server] = [&salt[..], &stored, &server].map(base64::encode_block);
    let verifier = format!("SCRAM-SHA-256$1:{salt}${stored}:{server}");
    database.connect().run(&format!("ALTER ROLE CURRENT_USER PASSWORD '{verifier}'"));
}

fn check_data(database: &Database, mut clients: Vec<Client>) {
    let trust = sealed::trust(database);
    for subject in
        [Subject::Table("public.note"), Subject::Vault("standard"), Subject::Vault("oblivious")]
    {
        assert!(trust.checkpoint("acme", subject).unwrap().is_some(), "{subject:?}");
    }
    let bsse = |arguments: &[&str]| succeed(database.bsse("acme").args(arguments));
    let doors = Default::default();
    clients.iter_mut().for_each(|client| client.check_everything(database, &doors));
    let rows: usize = clients.iter().map(|client| client.count(Store::Table)).sum();
    let report = bsse(&["verify", "note"]);
    assert!(report.contains(&format!(": {rows} rows, {} values", 2 * rows)), "{report}");
    assert!(bsse(&["vault", "check", "standard", "--samples", "100000"]).starts_with("All "));
    // The first request to an oblivious vault verifies all of it.
    bsse(&["vault", "check", "oblivious"]);
}

fn check_files(database: &Database) {
    let cluster = database.cluster();
    cluster.down();
    let log = cluster.log();
    let is_internal = |line: &&str| line.contains("] XX") && !line.ends_with(NO_ROOM_TO_START);
    assert_eq!(log.lines().find(is_internal), None);
    // A process that cannot write WAL aborts. No other may die but by a fault's signal.
    for line in log.lines().filter(|line| line.contains("by signal") && !line.contains("signal 9"))
    {
        let pid = line.split(['(', ')']).find_map(|part| part.strip_prefix("PID ")).unwrap();
        assert!(log.contains(&format!("[{pid}] 53100 PANIC")), "{line}");
    }
    let find = |path| scan::find(path, &[SECRET, PASSWORD, "panicked at", "left-in-the-clear"]);
    let data = fs::canonicalize(cluster.data_dir()).unwrap();
    // Where that leaves a core dump, it holds what direct connections had in memory.
    let files = fs::read_dir(&data).unwrap().flatten();
    for core in files.filter(|file| file.file_name().as_encoded_bytes().starts_with(b"core")) {
        fs::remove_file(core.path()).unwrap();
    }
    let (canaries, leaks): (Vec<_>, Vec<_>) = (find(&data).into_iter().chain(find(cluster.dir())))
        .partition(|line| line.ends_with("left-in-the-clear"));
    assert!(!canaries.is_empty());
    assert!(leaks.is_empty(), "{leaks:?}");
}
