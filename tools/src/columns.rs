//! Lookups, reads, filters, sorts and sums of encrypted columns, beside plain ones.

use anyhow::Result;
use bsse_tests::Database;
use bsse_tests::proxy::Proxy;

use crate::pgbench::{Route, Script};
use crate::report::{Checks, grouped, heading};
use crate::scorecard::{Score, Scorecard, Target, Target::Within};
use crate::{count_setting, mail};

/// A script, what it does, and its targets: direct and, unless it sorts or sums, through the proxy.
const WORK: [(&str, &str, Target, Option<Target>); 8] = [
    ("lookup", "lookup, 16-bit tags", Within(2.0), Some(Within(3.0))),
    ("lookup-unique", "lookup, unique", Within(2.0), Some(Within(3.0))),
    ("read", "read 10,000 values", Within(5.0), Some(Target::None)),
    ("filter-number", "filter by <", Within(15.0), Some(Target::None)),
    ("filter-text", "filter by LIKE", Within(15.0), Some(Target::None)),
    ("sort-number", "sort numbers", Within(15.0), None),
    ("sort-text", "sort text", Within(15.0), None),
    ("sum", "sum", Within(15.0), None),
];

pub fn run() -> Result<()> {
    let (rows, duration) = (count_setting("ROWS", 1_000_000)?, count_setting("DURATION", 2)?);
    heading(&format!("Encrypted columns beside plain ones, {} rows", grouped(rows)));
    let cluster = mail::start_cluster()?;
    let plain = Route { database: cluster.database(), token: None };
    let database = Database::new(&cluster, "bsse");
    let token = mail::log_in(&database).value("SHOW bsse.session");
    let proxy = Proxy::start(&mut Proxy::logging_in(&database, "bench"));
    let sealed = Route { database: database.through(proxy.port), token: None };
    let mut direct = Route { database, token: Some(token) };

    load(
        &plain,
        rows,
        "",
        "CREATE INDEX ON account (number); CREATE UNIQUE INDEX ON account (card)",
    );
    let blind_indexes = "SELECT bsse_create_blind_index('account', 'number'),
                                bsse_create_blind_index('account', 'card', is_unique => true)";
    load(&direct, rows, "bsse_", blind_indexes);
    // The values are read in another login than the one that wrote them.
    direct.token = Some(direct.connect().login("bench"));

    heading(&format!("Mean latency of one warm pgbench client, {duration} s each"));
    let (mut card, mut checks, mut all_agree) = (Scorecard::default(), Checks::default(), true);
    let middle = rows.div_ceil(2);
    let probes = [("number", (7919 * middle).to_string()), ("card", (7907 * middle).to_string())];
    for (name, what, direct_target, sealed_target) in WORK {
        let script = Script::new(&format!("columns/{name}"), "rows", rows);
        let statement = script.statement(&probes)?;
        let (expected, theirs) = (plain.trial(&statement).0, plain.latency(&script, duration)?);
        let routes = [(&direct, "direct", Some(direct_target)), (&sealed, "proxy", sealed_target)];
        for (route, way, target) in routes {
            let Some(target) = target else { continue };
            let (found, trips) = route.trial(&statement);
            all_agree &= found == expected && !found.is_empty();
            let ours = route.latency(&script, duration)?;
            let score = Score { round_trips: Some(trips), ..Score::new(theirs, ours) };
            card.add(&format!("{what}, {way}"), score, "ms", target);
        }
    }
    card.print();
    checks.check(all_agree, "both sides return the same rows");
    checks.finish()
}

/// `prefix` makes a type's name that of the encrypted one.
fn load(route: &Route, rows: usize, prefix: &str, indexes: &str) {
    let mut sql = route.connect();
    sql.run(&format!(
        "CREATE TABLE account (id int PRIMARY KEY, number {prefix}int8, card {prefix}int8, name {prefix}text);
         CREATE TABLE ledger (id int, amount {prefix}int4, memo {prefix}text);
         INSERT INTO account SELECT n, 7919::int8 * n, 7907::int8 * n, left(md5(n::text), 20) FROM generate_series(1, {rows}) n;
         INSERT INTO ledger SELECT n, hashint4(n) / 1000, left(md5(n::text), 20) FROM generate_series(1, {rows}) n"
    ));
    sql.run(indexes);
    sql.run("VACUUM FULL account");
    sql.run("VACUUM ANALYZE");
    sql.run("CHECKPOINT");
}
