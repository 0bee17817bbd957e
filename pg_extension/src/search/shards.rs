//! Blocks that lie on other servers. `sql/34-shards.sql` has the design, and does the work.

use std::cell::RefCell;

use pgrx::pg_extern;

use crate::pg::{background, spi, transaction::Snapshot};

/// The background task that [`tend`] does.
pub const TASK: &str = "shards";

thread_local! {
    /// The last transaction that read a shard, and the newest move that it saw before it first did.
    static FIRST_READ: RefCell<(String, i64)> = RefCell::default();
}

/// Those of these blocks of index `number` that its shards have, if it has shards.
pub fn read(number: i32, snapshot: &Snapshot, labels: &[&[u8]]) -> Vec<(Vec<u8>, Vec<u8>)> {
    let sql = "SELECT extract(epoch FROM now())::text, coalesce(max(move), 0) \
               FROM bsse.shard_segments";
    let now: (String, i64) =
        spi::select(snapshot, sql, &[], |row| (row.get(0), row.get(1))).remove(0);
    let known_move = FIRST_READ.with_borrow_mut(|first| {
        if first.0 != now.0 {
            *first = now;
        }
        first.1
    });
    let sql = "SELECT * FROM bsse.read_shards($1, $2, $3)";
    let params: [&dyn spi::Param; 3] = [&number, &labels.to_vec(), &known_move];
    spi::select(snapshot, sql, &params, |row| (row.get(0), row.get(1)))
}

/// Has the shards tended once this transaction has ended, if the database has any.
#[pg_extern]
pub fn request_tending() {
    let sql = "SELECT FROM bsse.shard_layouts UNION ALL SELECT FROM bsse.shard_segments LIMIT 1";
    if !spi::select(&Snapshot::latest(), sql, &[], |_| ()).is_empty() {
        background::request(TASK.into());
    }
}

/// Moves new segments out and deletes expired ones, in short transactions. It needs no keys.
pub fn tend() {
    let list = || {
        let sql = "SELECT * FROM bsse.shard_chores()";
        Some(spi::execute_returning(sql, &[], |row| (row.get(0), row.get(1))))
    };
    let chores: Vec<(String, pgrx::Uuid)> = background::transaction(list).unwrap_or_default();
    for (chore, index) in &chores {
        let step = || {
            let sql = "SELECT bsse.do_shard_chore($1, $2)";
            spi::execute_returning(sql, &[chore, index], |row| row.get::<bool>(0)).pop()
        };
        while background::transaction(step) == Some(true) {}
    }
}
