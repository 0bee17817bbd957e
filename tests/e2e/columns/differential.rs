//! Runs the same statements on encrypted tables and on their plain twins.
//!
//! `BSSE_SEED` picks other values and statements, and `BSSE_ROUNDS` multiplies their number.

use bsse_tests::literals::{Rng, valid};
use bsse_tests::{Session, database, eventually, literal};
use bsse_value::Kind;

use super::statements::{AMONG_ROWS, Conditions, aggregates, comparable};
use super::{JOIN_PLANS, PARALLEL, explain, use_plan};

const GENERIC: &str = "SET plan_cache_mode = force_generic_plan";

#[test]
fn conditions_give_the_plain_types_rows() {
    let mut twins = Twins::new();
    for (kind, stored) in twins.tables.clone() {
        twins.enter(kind);
        for (plan, count) in [("", 24), (GENERIC, 12), (PARALLEL, 3)] {
            use_plan(&mut twins.encrypted, plan);
            for _ in 0..count * setting("BSSE_ROUNDS", 1) {
                let statement = Conditions { kind, stored: &stored, rng: &mut twins.rng }.any();
                twins.check(&statement);
            }
        }
    }
    twins.assert_mostly_rows();
}

#[test]
fn blind_indexes_change_no_answer() {
    const INDEX: &str = "SET enable_seqscan = off";
    let mut twins = Twins::new();
    for (kind, stored) in twins.tables.clone() {
        twins.enter(kind);
        for bits in [2, 16] {
            let column = format!("'t_{kind}', 'v'");
            twins.encrypted.run(&format!("SELECT bsse_create_blind_index({column}, {bits})"));
            twins.check(&format!(
                "INSERT INTO t VALUES (1000 + {bits}, {}) RETURNING v",
                literal(&stored[1])
            ));
            for plan in [INDEX, &format!("{INDEX}; {GENERIC}")] {
                use_plan(&mut twins.encrypted, plan);
                let lookup = format!("SELECT id FROM t WHERE v = {}", literal(&stored[0]));
                // PostgreSQL may leave a new index aside until all older transactions have ended.
                eventually("the index is used", || {
                    explain(&mut twins.encrypted, &lookup).contains("Index Scan")
                });
                for _ in 0..8 * setting("BSSE_ROUNDS", 1) {
                    let mut conditions = Conditions { kind, stored: &stored, rng: &mut twins.rng };
                    let statement = conditions.equality();
                    twins.check(&statement);
                }
            }
            use_plan(&mut twins.encrypted, &format!("{INDEX}; {}", JOIN_PLANS[2].0));
            let other = if bits == 2 { "t" } else { "p" };
            let join =
                format!("SELECT a.id, b.id FROM {other} a JOIN t b ON a.v = b.v ORDER BY 1, 2");
            twins.assert_plan(&join, "Index Scan");
            twins.check(&join);
            twins.encrypted.run(&format!("SELECT bsse_drop_blind_index({column})"));
        }
    }
    twins.assert_mostly_rows();
}

#[test]
fn sorts_groups_and_joins_give_the_plain_types_rows() {
    let mut twins = Twins::new();
    for kind in Kind::ENCRYPTED {
        twins.enter(kind);
        for (plan, node) in JOIN_PLANS.into_iter().chain([(PARALLEL, "Gather")]) {
            use_plan(&mut twins.encrypted, plan);
            for join in ["t a JOIN t b USING (v)", "t a JOIN p b ON a.v = b.v"] {
                twins.assert_plan(&format!("SELECT a.id FROM {join}"), node);
            }
            // Every statement meets every plan, though not for every kind unless rounds are added.
            for (n, statement) in AMONG_ROWS.into_iter().enumerate() {
                if setting("BSSE_ROUNDS", 1) > 1
                    || (n + kind.code() as usize + node.len()).is_multiple_of(3)
                {
                    twins.check(statement);
                }
            }
        }
    }
    twins.assert_mostly_rows();
}

#[test]
fn columns_of_different_types_compare_and_aggregate_as_plain_ones() {
    let mut twins = Twins::new();
    for kind in Kind::ENCRYPTED {
        twins.enter(kind);
        aggregates(kind).iter().for_each(|statement| twins.check(statement));
        let is_other = |other: &Kind| *other != kind && Kind::ENCRYPTED.contains(other);
        for other in comparable(kind).into_iter().filter(is_other) {
            for (table, op) in [("t", "="), ("t", "<"), ("p", "="), ("p", ">=")] {
                twins.check(&format!(
                    "SELECT a.id, b.id FROM t a JOIN {table}_{other} b ON a.v {op} b.v
                     WHERE a.id % 3 = 1 AND b.id % 4 = 1 ORDER BY 1, 2"
                ));
            }
        }
    }
    twins.enter(Kind::Int4);
    for (plan, node) in JOIN_PLANS {
        use_plan(&mut twins.encrypted, plan);
        for table in ["t_int8", "p_int8"] {
            let join =
                format!("SELECT a.id, b.id FROM t a JOIN {table} b ON a.v = b.v ORDER BY 1, 2");
            twins.assert_plan(&join, node);
            twins.check(&join);
        }
    }
    twins.assert_mostly_rows();
}

/// Two connections to one database. `t_KIND` is encrypted for one and plain for the other, and
/// `p_KIND` is plain for both.
struct Twins {
    encrypted: Session,
    plain: Session,
    tables: Vec<(Kind, Vec<String>)>,
    rng: Rng,
    kind: Kind,
    checked: usize,
    with_rows: usize,
}

impl Twins {
    fn new() -> Self {
        let database = database();
        let mut rng = Rng::with_seed(setting("BSSE_SEED", 1));
        let (mut encrypted, mut plain) = (database.logged_in("acme"), database.connect());
        // The backend opens its own session's values itself, and has the worker open the others.
        let mut earlier = database.connect();
        earlier.login("acme");
        plain.run("CREATE EXTENSION citext; CREATE SCHEMA plain; SET search_path = plain, public");
        let mut tables = Vec::new();
        for kind in Kind::ENCRYPTED {
            let stored = valid(kind, 8, &mut rng);
            let again = stored.iter().step_by(5);
            let values = stored.iter().chain(again).map(|text| literal(text));
            let rows: Vec<_> = (values.chain(["NULL".into(), "NULL".into()]).zip(1..))
                .map(|(value, id)| format!("({id}, {value})"))
                .collect();
            let insert =
                |rows: &[String]| format!("INSERT INTO t_{kind} VALUES {}", rows.join(","));
            plain.run(&format!(
                "CREATE TABLE t_{kind} (id int, v {kind}); {};
                 CREATE TABLE public.p_{kind} AS TABLE t_{kind};
                 CREATE TABLE public.t_{kind} (id int, v bsse_{kind}) WITH (parallel_workers = 2)",
                insert(&rows)
            ));
            let (first, second) = rows.split_at(rows.len() / 4);
            earlier.run(&insert(first));
            encrypted.run(&insert(second));
            tables.push((kind, stored));
        }
        for sql in [&mut encrypted, &mut plain] {
            sql.run("SET TimeZone = 'America/New_York'; SET jit = off; ANALYZE");
        }
        Self { encrypted, plain, tables, rng, kind: Kind::Text, checked: 0, with_rows: 0 }
    }

    /// Makes `t` and `p` stand for the tables of `kind`.
    fn enter(&mut self, kind: Kind) {
        self.kind = kind;
        for (sql, schema) in [(&mut self.encrypted, "public"), (&mut self.plain, "plain")] {
            sql.run(&format!(
                "DROP VIEW IF EXISTS {schema}.t, {schema}.p;
                 CREATE VIEW t AS TABLE t_{kind}; CREATE VIEW p AS TABLE p_{kind}"
            ));
        }
    }

    /// Both give the same rows, or fail with the same SQLSTATE.
    fn check(&mut self, statement: &str) {
        let [got, expected] = [&mut self.encrypted, &mut self.plain].map(|sql| {
            sql.try_table(statement).map_err(|error| error.code().expect("an SQL error").clone())
        });
        let plan = "SELECT name, setting FROM pg_settings WHERE source = 'session'";
        assert_eq!(got, expected, "{}: {statement}\n{:?}", self.kind, self.encrypted.rows(plan));
        self.checked += 1;
        self.with_rows += usize::from(expected.is_ok_and(|rows| !rows.is_empty()));
    }

    #[track_caller]
    fn assert_plan(&mut self, query: &str, node: &str) {
        let plan = explain(&mut self.encrypted, query);
        assert!(plan.contains(node), "{}: {query}\n{plan}", self.kind);
    }

    /// Agreeing on errors and empty results would show little.
    fn assert_mostly_rows(&self) {
        assert!(2 * self.with_rows > self.checked, "{} of {}", self.with_rows, self.checked);
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}
