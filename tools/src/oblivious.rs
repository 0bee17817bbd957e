//! An oblivious vault at three sizes, beside a plaintext table with the same records.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use bsse_client::{Vault, VaultShape};
use bsse_tests::sealed::Login;
use bsse_tests::{Cluster, Database, Options, Session};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::count_setting;
use crate::memory::resident_bytes;
use crate::report::{grouped, heading, seconds, size, table};

const DOCUMENT_SIZE: u32 = 100;

/// The kinds of request take turns this often, so that all meet the same disk and caches.
const ROUNDS: usize = 10;

/// The figures of one size, by their names.
type Column = Vec<(String, String)>;

pub fn run() -> Result<()> {
    let largest = count_setting("ROWS", 1_000_000)?;
    let requests = count_setting("REQUESTS", 1000)?.div_ceil(ROUNDS);
    ensure!((100..=1_000_000).contains(&largest), "ROWS must be from 100 to 1000000");
    heading(&format!("An oblivious vault of {DOCUMENT_SIZE}-byte records, with fsync on"));
    let options = Options::default().set("shared_buffers", "2GB").set("max_wal_size", "8GB");
    let cluster = options.set("jit", "off").worker_memory(1200).try_start()?;
    crate::mail::log_in(&Database::new(&cluster, "bsse"));

    let sizes = [largest / 100, largest / 10, largest];
    let columns = sizes.iter().map(|&records| measure(&cluster, records, requests));
    let columns = columns.collect::<Result<Vec<_>>>()?;
    let row = |n: usize| {
        let figure = |size: usize| columns[size][n].1.clone();
        [columns[0][n].0.clone(), figure(0), figure(1), figure(2)]
    };
    let [small, medium, large] = sizes.map(grouped);
    println!();
    table(
        ["Records", &small, &medium, &large],
        &(0..columns[0].len()).map(row).collect::<Vec<_>>(),
    );
    println!(
        "\n   Latencies are medians, and × is the ratio to the UPDATE. Every answer was checked."
    );
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Update,
    Select,
    Direct(Op),
    Sealed(Op),
}

#[derive(Clone, Copy, PartialEq)]
enum Op {
    Get,
    Put,
    Find,
}

const KINDS: [(Kind, &str); 8] = [
    (Kind::Update, "Plaintext UPDATE"),
    (Kind::Select, "Plaintext SELECT"),
    (Kind::Direct(Op::Get), "Direct get"),
    (Kind::Direct(Op::Put), "Direct put"),
    (Kind::Direct(Op::Find), "Direct find"),
    (Kind::Sealed(Op::Get), "Sealed get"),
    (Kind::Sealed(Op::Put), "Sealed put"),
    (Kind::Sealed(Op::Find), "Sealed find"),
];

struct Subject {
    direct: Session,
    sealed: Login,
    records: usize,
    rng: Rng,
}

fn measure(cluster: &Cluster, records: usize, requests: usize) -> Result<Column> {
    let database = cluster.database();
    database.connect().create_keyring("bench");
    let loading = load(&database, records)?;

    // A new worker holds this vault and nothing else.
    cluster.restart_worker();
    let mut direct = database.connect();
    direct.login("bench");
    let sealed = Login::open(&database, "bench");
    let mut subject = Subject { direct, sealed, records, rng: Rng::with_seed(1) };
    let cold = subject.time(Kind::Direct(Op::Get))?;
    subject.direct.run("CHECKPOINT");

    let mut times = KINDS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        for ((kind, _), times) in KINDS.iter().zip(&mut times) {
            times.extend(subject.repeat(*kind, requests)?);
        }
    }
    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    let update = median(&times[0]);
    let mut column = Column::new();
    for ((_, name), times) in KINDS.iter().zip(&times) {
        let median = median(times);
        column
            .push((name.to_string(), format!("{} {:4.1}×", milliseconds(median), median / update)));
    }
    let slowest = times[2..].iter().filter_map(|times| times.last().copied()).fold(0.0, f64::max);
    let worker = cluster.variable("BSSE_WORKER_PID");
    let stored = subject.direct.number("SELECT pg_total_relation_size('bsse.vault_rows')");
    let mut add = |name: &str, figure| column.push((name.into(), figure));
    add("Slowest request", milliseconds(slowest));
    add("Worker memory (resident set)", size(resident_bytes(&worker)?));
    add("Stored", size(stored as f64));
    add("Loading, in one batch", format!("{loading:.1} s"));
    add("First request to a new worker", format!("{cold:.1} s"));
    column.extend(subject.break_down(&worker, requests * ROUNDS)?);
    Ok(column)
}

/// Fills the table and the vault, and returns the seconds that the vault took.
fn load(database: &Database, records: usize) -> Result<f64> {
    let Login { sql, session, .. } = &mut Login::open(database, "bench");
    let lines: String = (0..records).map(|id| format!("{id}\t{}\n", body(id))).collect();
    let mut plain = database.connect();
    plain.run("CREATE TABLE plain (id bigint PRIMARY KEY, body text)");
    plain.copy("COPY plain FROM STDIN", lines.as_bytes());
    plain.run("VACUUM ANALYZE plain");

    let capacity = records as u32;
    let shape = VaultShape::new(&["body"], &[]).oblivious(capacity, DOCUMENT_SIZE, 10);
    let vault = Vault::create(session, sql, "records", &shape)?;
    let docs: Vec<_> = (0..records).map(|id| record(id).to_string()).collect();
    let request = format!(r#"{{"op": "put", "docs": [{}]}}"#, docs.join(","));
    Ok(seconds(|| vault.request(sql, &request))?)
}

/// A word of its own, and three that it shares with ever more records.
fn body(id: usize) -> String {
    format!("member{id} of team{} in town{} and region{}", id / 10, id % 1009, id % 7)
}

fn record(id: usize) -> Value {
    json!({"id": id.to_string(), "body": body(id)})
}

impl Subject {
    fn repeat(&mut self, kind: Kind, count: usize) -> Result<Vec<f64>> {
        (0..count).map(|_| self.time(kind)).collect()
    }

    /// Makes one request about a random record, checks the answer, and returns the seconds.
    fn time(&mut self, kind: Kind) -> Result<f64> {
        let id = self.rng.usize(..self.records);
        let (Kind::Direct(op) | Kind::Sealed(op)) = kind else {
            let text = body(id);
            let statement = match kind {
                Kind::Update => {
                    format!("UPDATE plain SET body = '{text}' WHERE id = {id} RETURNING body")
                }
                _ => format!("SELECT body FROM plain WHERE id = {id}"),
            };
            let start = Instant::now();
            ensure!(self.direct.value(&statement) == text, "the table's answer is wrong");
            return Ok(start.elapsed().as_secs_f64());
        };
        let (request, pointer, expected) = match op {
            Op::Get => (json!({"op": "get", "id": id}), "/doc", record(id)),
            Op::Put => (json!({"op": "put", "docs": [record(id)]}), "/stored", json!(1)),
            Op::Find => {
                let query = format!("member{id} OR team{}", id / 10);
                (json!({"op": "find", "query": query}), "/hits/0/id", json!(id.to_string()))
            }
        };
        let (request, start) = (request.to_string(), Instant::now());
        let Login { sql, session, .. } = &mut self.sealed;
        let reply = match kind {
            Kind::Sealed(_) => Vault::new(session, "records").request(sql, &request)?,
            _ => self.direct.value(&format!("SELECT bsse_vault('records', '{request}')")),
        };
        let elapsed = start.elapsed().as_secs_f64();
        let reply: Value = serde_json::from_str(&reply)?;
        ensure!(reply.pointer(pointer) == Some(&expected), "the vault's answer is wrong");
        Ok(elapsed)
    }

    /// Where the time of a direct get goes, as means.
    fn break_down(&mut self, worker: &str, count: usize) -> Result<Column> {
        let backend = self.direct.value("SELECT pg_backend_pid()");
        let counters = |sql: &mut Session| -> Result<[f64; 3]> {
            let wal = sql.number("SELECT pg_current_wal_insert_lsn() - '0/0'") as f64;
            Ok([processor_seconds(worker)?, processor_seconds(&backend)?, wal])
        };
        let before = counters(&mut self.direct)?;
        let total: f64 = self.repeat(Kind::Direct(Op::Get), count)?.iter().sum();
        let after = counters(&mut self.direct)?;
        let [worker, backend, wal] = [0, 1, 2].map(|n| (after[n] - before[n]) / count as f64);
        self.direct.run("SET synchronous_commit = off");
        let unflushed: f64 = self.repeat(Kind::Direct(Op::Get), count)?.iter().sum();
        Ok(vec![
            ("Direct get, mean".into(), milliseconds(total / count as f64)),
            ("  without waiting for the WAL".into(), milliseconds(unflushed / count as f64)),
            ("  processor time in the backend".into(), milliseconds(backend)),
            ("  processor time in the worker".into(), milliseconds(worker)),
            ("  WAL written".into(), size(wal)),
        ])
    }
}

fn median(sorted: &[f64]) -> f64 {
    sorted[sorted.len() / 2]
}

fn milliseconds(seconds: f64) -> String {
    format!("{:.2} ms", seconds * 1e3)
}

/// User and system time, which Linux gives in hundredths of a second.
fn processor_seconds(pid: &str) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, fields) = stat.rsplit_once(") ").context("a process has no name")?;
    let ticks = fields.split(' ').skip(11).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / 100.0)
}
