//! Waiting for others without making them wait.
//!
//! A request for a lock holds up all who come after it. So it is made only once those who held the
//! table have gone, and is soon withdrawn.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use bsse_client::{Code, Error, server_error};
use postgres::{Client, Transaction};

use super::plan::Table;
use super::{Parameters, call, query, run, say};

const POLL: Duration = Duration::from_millis(50);

/// How long a wait lasts before the user hears of it.
const PATIENCE: Duration = Duration::from_secs(1);

/// How long those who queued behind a request get to catch up.
const RESPITE: Duration = Duration::from_secs(1);

/// The first half of the advisory lock that one run holds on its table.
const CLAIM: i32 = 0x355e_0001;

/// A lock's timeout, a statement's, and a deadlock.
const TRY_AGAIN: [Code; 3] = [Code::LOCK_NOT_AVAILABLE, Code(*b"57014"), Code(*b"40P01")];

/// The locks of other transactions in this database. A vacuum harms nothing, and gives way or is
/// waited for in the lock's queue. A prepared transaction has no process.
const OTHERS: &str = "\
SELECT DISTINCT virtualtransaction, coalesce('process ' || pid, 'a prepared transaction')
FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
WHERE granted AND (pid IS NULL OR pid <> pg_backend_pid() AND usesysid IS NOT NULL
                   AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum))
  AND coalesce(datid, database) = (SELECT oid FROM pg_database WHERE datname = current_database())";

/// Whom a lock leaves the table to.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    NoWriters,
    Nobody,
}

pub struct Locker<'a> {
    table: &'a Table,
    timeout_ms: u32,
}

/// Waits until no other run is at work on the table, and keeps it so while the connection lasts.
pub fn claim(sql: &mut Client, table: &Table) -> Result<()> {
    let mut wait = Wait::begin();
    let function = "pg_try_advisory_lock($1, $2::oid::int4)";
    while !call(sql, function, &[&CLAIM, &table.oid])?.try_get::<_, bool>(0)? {
        wait.pause(|| format!("waiting for another bsse migrate of {}", table.sql_name));
    }
    Ok(())
}

/// Waits for the transactions that are open now, doing `meanwhile` from time to time.
pub fn outlast_transactions(
    sql: &mut Client,
    meanwhile: impl FnMut(&mut Client) -> Result<()>,
) -> Result<()> {
    outlast(sql, "from before the switch", "locktype = 'virtualxid'", &[], meanwhile)
}

/// Waits for the prepared transactions that have used the table.
pub fn outlast_prepared(
    sql: &mut Client,
    table: u32,
    meanwhile: impl FnMut(&mut Client) -> Result<()>,
) -> Result<()> {
    let condition = "pid IS NULL AND relation = ANY (bsse.table_tree($1::oid))";
    outlast(sql, "that use the table", condition, &[&table], meanwhile)
}

/// Waits for the transactions that hold a snapshot now.
pub fn outlast_snapshots(sql: &mut Client) -> Result<()> {
    let condition = "locktype = 'virtualxid' AND backend_xmin IS NOT NULL";
    outlast(sql, "with old snapshots", condition, &[], |_| Ok(()))
}

impl<'a> Locker<'a> {
    pub fn new(table: &'a Table, timeout_ms: u32) -> Self {
        Self { table, timeout_ms }
    }

    /// Runs `before` and then, under the lock, `work`, until that says that it is done.
    pub fn retry(
        &self,
        sql: &mut Client,
        mode: Mode,
        mut before: impl FnMut(&mut Client) -> Result<()>,
        mut work: impl FnMut(&mut Transaction) -> Result<bool>,
    ) -> Result<()> {
        let holders = "relation = ANY (bsse.table_tree($1::oid)) \
                       AND ($2 OR mode NOT IN ('AccessShareLock', 'RowShareLock'))";
        let parameters: &Parameters = &[&self.table.oid, &(mode == Mode::Nobody)];
        loop {
            outlast(sql, "that use the table", holders, parameters, &mut before)?;
            before(sql)?;
            let is_busy = |error: &Error| TRY_AGAIN.contains(&error.code);
            match self.attempt(sql, mode, &mut work) {
                Ok(true) => return Ok(()),
                Err(error) if !error.downcast_ref().is_some_and(is_busy) => return Err(error),
                _ => say(&format!("{} is busy; trying again", self.table.sql_name)),
            }
            sleep(RESPITE);
        }
    }

    fn attempt(
        &self,
        sql: &mut Client,
        mode: Mode,
        work: impl FnOnce(&mut Transaction) -> Result<bool>,
    ) -> Result<bool> {
        let (name, timeout) = (&self.table.sql_name, self.timeout_ms);
        let mode = if mode == Mode::Nobody { "ACCESS EXCLUSIVE" } else { "SHARE ROW EXCLUSIVE" };
        let mut sql = sql.transaction().map_err(server_error)?;
        // The first lock holds up no query, and is asked for long enough to make autovacuum give
        // way. The statement's timeout bounds the wait for all partitions together.
        run(
            &mut sql,
            &format!(
                "SET LOCAL lock_timeout = '3s'; LOCK TABLE {name} IN SHARE UPDATE EXCLUSIVE MODE; \
                 SET LOCAL idle_in_transaction_session_timeout = '30s'; \
                 SET LOCAL lock_timeout = {timeout}; SET LOCAL statement_timeout = {timeout}; \
                 LOCK TABLE {name} IN {mode} MODE; SET LOCAL statement_timeout = 0"
            ),
        )?;
        let is_done = work(&mut sql)?;
        if is_done { sql.commit() } else { sql.rollback() }.map_err(server_error)?;
        Ok(is_done)
    }
}

/// Waits for the end of the transactions that now have a lock which meets `condition`.
fn outlast(
    sql: &mut Client,
    which: &str,
    condition: &str,
    parameters: &Parameters,
    mut meanwhile: impl FnMut(&mut Client) -> Result<()>,
) -> Result<()> {
    let list = |sql: &mut Client| -> Result<Vec<(String, String)>> {
        let rows = query(sql, &format!("{OTHERS} AND {condition}"), parameters)?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    };
    let (mut awaited, mut wait, mut worked) = (list(sql)?, Wait::begin(), Instant::now());
    while !awaited.is_empty() {
        let names: Vec<_> = awaited.iter().map(|(_, name)| name.as_str()).collect();
        wait.pause(|| format!("waiting for transactions {which}: {}", names.join(", ")));
        if worked.elapsed() >= PATIENCE {
            meanwhile(sql)?;
            worked = Instant::now();
        }
        let now = list(sql)?;
        awaited.retain(|transaction| now.contains(transaction));
    }
    Ok(())
}

/// When a wait began, until the user has been told of it.
struct Wait(Option<Instant>);

impl Wait {
    fn begin() -> Self {
        Self(Some(Instant::now()))
    }

    fn pause(&mut self, news: impl FnOnce() -> String) {
        if self.0.take_if(|began| began.elapsed() >= PATIENCE).is_some() {
            say(&news());
        }
        sleep(POLL);
    }
}
