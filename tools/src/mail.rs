//! What the benchmarks share: a corpus of subjects and bodies, a tuned cluster, and pgbench.

use std::process::Command;

use anyhow::Result;
use bsse_tests::{Cluster, Database, Options, Session, zipf};

use crate::report::{grouped, size};
use crate::sheet::Sheet;
use crate::{count_setting, data_file, load};

pub struct Mail {
    pub subjects: Vec<String>,
    pub bodies: Vec<String>,
}

impl Mail {
    /// The first `ROWS` rows of `DATA`, or as many generated ones.
    pub fn from_settings() -> Result<Self> {
        let (origin, (subjects, bodies)): (_, (Vec<_>, Vec<_>)) = match data_file() {
            Some(path) => {
                let sheet = Sheet::read(&path)?;
                let (title, body) = (sheet.title(), sheet.body());
                let subject = |row: usize| title.map(|title| title.values[row].clone());
                let rows = (body.values.iter().enumerate())
                    .map(|(row, body)| (subject(row).unwrap_or_default(), body.clone()));
                let names: Vec<_> = title.into_iter().chain([body]).map(|c| &*c.name).collect();
                let origin = format!("{} ({})", path.display(), names.join(", "));
                (origin, rows.take(count_setting("ROWS", usize::MAX)?).unzip())
            }
            None => {
                let rows = zipf::messages(1).take(count_setting("ROWS", 40_000)?);
                ("generated Zipf text".into(), rows.unzip())
            }
        };
        let bytes: usize = subjects.iter().chain(&bodies).map(String::len).sum();
        println!("   Corpus: {origin}, {} rows, {}", grouped(bodies.len()), size(bytes as f64));
        Ok(Self { subjects, bodies })
    }

    /// Creates a table `(id, subject, body)` of the corpus, with ids from 1.
    pub fn load(&self, sql: &mut Session, table: &str, text_type: &str) -> Result<()> {
        sql.batch_execute(&format!(
            "CREATE TABLE {table} (id bigint PRIMARY KEY, subject {text_type}, body {text_type})"
        ))?;
        let ids: Vec<_> = (1..).take(self.bodies.len()).collect();
        load::copy(sql, table, &ids, &[&self.subjects, &self.bodies])
    }
}

pub fn start_cluster() -> Result<Cluster> {
    options().try_start()
}

/// A durable cluster, with the memory that a DBA would give to data of this size.
pub fn options() -> Options {
    Options::default()
        .set("shared_buffers", "1GB")
        .set("work_mem", "64MB")
        .set("maintenance_work_mem", "512MB")
        .set("max_wal_size", "4GB")
        .set("random_page_cost", "1.1")
        .set("jit", "off")
}

/// Creates the extension and a keyring, logs in, and says what is being measured.
pub fn log_in(database: &Database) -> Session {
    database.connect().run("CREATE EXTENSION bsse");
    let mut sql = database.logged_in("bench");
    println!(
        "   PostgreSQL {}, {} cores, {} build, attestation: {}",
        sql.value("SHOW server_version"),
        std::thread::available_parallelism().map_or(1, usize::from),
        if cfg!(debug_assertions) { "UNOPTIMISED" } else { "release" },
        sql.value("SELECT attestation FROM bsse_status()"),
    );
    sql
}

/// A pgbench that runs in `bench/`, in the same login as `sql`.
pub fn pgbench(database: &Database, sql: &mut Session) -> Command {
    crate::pgbench::command(database, Some(&sql.value("SHOW bsse.session")))
}
