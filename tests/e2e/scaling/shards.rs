//! An index whose blocks lie on two servers of stock PostgreSQL.

use std::thread;

use bsse_tests::{Cluster, Database, Options, Session, eventually, manual::Page, succeed};

use super::{answers, assert_agrees, churn, fill};

const ROWS: u32 = 1500;
const SHARD: &str = "SELECT bsse_shard('note', '{shard1,shard2}')";
const TEND: &str = "SELECT bsse_tend_shards()";
const MERGE: &str = "SELECT bsse_merge('note')";
/// Reads every block, past the worker's cache.
const VERIFY: &str = "SELECT blocks FROM bsse_verify('note')";
const LOCAL: &str = "SELECT count(*) FROM bsse.search_1_blocks";

/// A primary and its shards. Each scenario has a database on each.
struct Farm {
    primary: Cluster,
    shards: [Cluster; 2],
}

/// A filled table, and foreign servers for its index.
struct Site<'a> {
    database: Database<'a>,
    shards: [Database<'a>; 2],
    sql: Session,
}

/// One test, so that the scenarios share their servers. The last one leaves a shard stopped.
#[test]
fn shards_give_the_answers_of_one_node_and_keep_no_more_than_is_needed() {
    let farm = Farm::start();
    during_merges(farm.site());
    under_old_snapshots(farm.site());
    after_a_crash_between_the_commits(farm.site());
    when_parts_go(farm.site());
    in_a_restored_copy(farm.site());
    in_a_promoted_copy(farm.site());
    with_a_shard_stopped_or_emptied(farm.site());
}

fn during_merges(mut site: Site) {
    let single = site.database.cluster().database();
    let mut twin = single.logged_in("acme");
    fill(&mut twin, ROWS);
    let blocks = site.sql.number(VERIFY);
    site.sql.fails("SELECT bsse_shard('note', '{shard1,shard1}')", "22023");
    site.sql.fails("SELECT bsse_shard('note', '{nowhere}')", "42704");
    site.sql.run("CREATE ROLE clerk; ALTER TABLE note OWNER TO clerk");
    site.sql.fails(&format!("SET ROLE clerk; {SHARD}"), "42501");
    site.sql.fails(&format!("ALTER SERVER shard1 OWNER TO clerk; {SHARD}"), "42501");

    let page = Page::open("scaling.md");
    assert_eq!(page.run(&site.database, "shard").trim(), "note|{shard1,shard2}|1|0");
    let [first, second] = site.stored();
    assert!(first > 0 && second > 0);
    assert_eq!((site.sql.number(LOCAL), first + second), (1, blocks - 1));
    // A role with no user mapping reads through the extension, and in no other way.
    site.sql.run("SET ROLE clerk");
    assert_eq!(site.sql.number(VERIFY), blocks);
    site.sql.fails("SELECT FROM bsse.shard_1", "42501");
    site.sql.run("RESET ROLE; SET bsse.merge_after = 2");

    let mut reader = site.join();
    thread::scope(|scope| {
        let writes = scope.spawn(|| (0..8).for_each(|round| churn(&mut site.sql, round)));
        while !writes.is_finished() {
            assert_agrees(&mut reader);
        }
    });
    (0..8).for_each(|round| churn(&mut twin, round));
    site.settle();
    let expected = answers(&mut twin);

    // Its worker's cache is empty, so all that it reads comes from the shards.
    let standby = Options::default().standby_of(site.database.cluster()).start();
    let mut sealed = Database::new(&standby, site.database.name()).sealed().connect();
    sealed.login("acme");
    assert_eq!(answers(&mut sealed), expected);

    let blocks = site.sql.number(VERIFY);
    site.sql.run("SELECT bsse_shard('note', '{shard2}')");
    assert_eq!((site.sql.number(LOCAL), site.sql.number(VERIFY)), (1, blocks));
    site.settle();
    assert_eq!(site.stored()[0], 0);
    let blocks = site.sql.number(VERIFY);
    page.run(&site.database, "unshard");
    assert_eq!(site.sql.number(LOCAL), blocks);
    site.wait_until_empty(MERGE);
    assert_eq!((site.sql.number(VERIFY), answers(&mut site.sql)), (blocks, expected));
}

fn under_old_snapshots(mut site: Site) {
    site.sql.run(SHARD);
    let (mut repeatable, mut committed) = (site.join(), site.join());
    repeatable.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM note");
    let blocks = committed.number(&format!("BEGIN; {VERIFY}"));
    eventually("the new segment has moved", || {
        site.sql.run(MERGE);
        site.sql.number(LOCAL) == 1
    });
    committed.fails(VERIFY, "40001");
    committed.run(&format!("ROLLBACK; BEGIN; {VERIFY}"));
    committed.fails("PREPARE TRANSACTION 'late'", "0A000");
    assert_eq!(repeatable.number(VERIFY), blocks);
    repeatable.run("COMMIT");
    site.settle();
}

fn with_a_shard_stopped_or_emptied(mut site: Site) {
    let expected = answers(&mut site.sql);
    site.sql.run(SHARD);
    site.database.cluster().restart_worker();
    site.sql = site.database.connect();
    site.sql.login("acme");
    site.shards[1].cluster().down();
    // It reads dozens of blocks.
    site.sql.fails("SELECT bsse_count('a* OR b* OR c* OR d* OR e* OR f*')", "08001");
    site.sql.fails(VERIFY, "08001");
    site.sql.fails("SELECT bsse_unshard('note')", "08001");
    site.sql.run("INSERT INTO note VALUES (-1, 'tag', 'teal'); DELETE FROM note WHERE id = -1");
    site.shards[1].cluster().up();
    let port = site.shards[1].port();
    site.sql.run(&format!("ALTER SERVER shard2 OPTIONS (SET port '{port}')"));
    assert_eq!(answers(&mut site.sql), expected);

    site.shards[1].connect().run("TRUNCATE bsse_blocks");
    site.sql.fails(VERIFY, "XX001");
    site.sql.fails("SELECT bsse_unshard('note')", "XX001");
    site.sql.run("SELECT bsse_reindex('note')");
    site.settle();
    assert_eq!(answers(&mut site.sql), expected);

    site.shards[1].cluster().down();
    site.sql.run("SELECT bsse_reindex('note')");
    site.sql.run("SELECT bsse_shard('note', '{shard1}')");
    site.sql.run("DROP SERVER shard2 CASCADE");
    assert_eq!((site.sql.number(LOCAL), answers(&mut site.sql)), (1, expected));
}

/// The shards' rows are put back after a rollback, which leaves what such a crash would.
fn after_a_crash_between_the_commits(mut site: Site) {
    site.sql.run(&format!("BEGIN; {SHARD}"));
    // Writes and searches go on meanwhile.
    let mut other = site.join();
    churn(&mut other, 0);
    assert_agrees(&mut other);
    let mut rows = Vec::new();
    let mut copy = site.sql.copy_out("COPY (TABLE bsse.shard_1) TO STDOUT").unwrap();
    std::io::copy(&mut copy, &mut rows).unwrap();
    drop(copy);
    site.sql.run("ROLLBACK");
    let strand = |site: &Site| site.shards[0].connect().copy("COPY bsse_blocks FROM STDIN", &rows);
    assert!(strand(&site) > 0);
    site.sql.run(SHARD);
    site.settle();
    strand(&site);
    site.settle();
}

fn when_parts_go(mut site: Site) {
    let name = site.database.name().to_owned();
    site.sql.run(&format!("ALTER DATABASE {name} SET bsse.shard_retention = '1h'; {SHARD}"));
    let before: i64 = site.stored().iter().sum();
    site.sql.run("CREATE TABLE saved AS TABLE note; TRUNCATE note");
    eventually("the segment is retired", || {
        site.sql.run(MERGE);
        site.sql.number("SELECT retired FROM bsse_shards") == 1
    });
    let sweep = "SELECT bsse.do_shard_chore('sweep', id) FROM bsse.search_indexes";
    assert_eq!(site.sql.value(&format!("SET bsse.shard_retention = '1h'; {sweep}")), "f");
    assert_eq!(site.stored().iter().sum::<i64>(), before);
    site.sql.run(&format!("ALTER DATABASE {name} RESET bsse.shard_retention"));
    site.wait_until_empty(MERGE);

    // Any merge in the database has the shards tended.
    let mut other = site.database.logged_in("other");
    other.run("CREATE TABLE spare (id int PRIMARY KEY, body bsse_text)");
    other.run("SELECT bsse_create_search_index('spare', '{body}')");
    site.sql.run("INSERT INTO note TABLE saved");
    site.settle();
    site.sql.run("SELECT bsse_drop_search_index('note')");
    site.wait_until_empty(TEND);

    site.sql.run("SELECT bsse_create_search_index('note', '{body}')");
    site.sql.run(SHARD);
    site.sql.run("SELECT bsse_drop_keyring('acme')");
    site.sql = other;
    site.wait_until_empty("SELECT bsse_merge('spare')");
}

fn in_a_restored_copy(mut site: Site) {
    site.sql.run(SHARD);
    let (expected, blocks) = (answers(&mut site.sql), site.sql.number(VERIFY));
    let (cluster, stored) = (site.database.cluster(), site.stored());
    let (copy, file) = (cluster.empty_database(), cluster.dir().join("sharded.dump"));
    site.database.dump(&file, &["--format=custom"]);
    succeed(&mut copy.restore(&file));
    let mut sql = copy.connect();
    sql.login("acme");
    assert_eq!((answers(&mut sql), sql.number(VERIFY)), (expected, blocks));

    // It spreads its index over the same servers, and then takes it away again.
    sql.run(SHARD);
    assert_eq!(site.stored(), stored.map(|blocks| 2 * blocks));
    sql.run("SELECT bsse_unshard('note')");
    eventually("the copy's blocks are gone", || {
        sql.run(TEND);
        site.stored() == stored
    });
    assert_eq!((site.sql.number(VERIFY), sql.number(VERIFY)), (blocks, blocks));
}

/// As after a recovery to a point in time, the original has gone on, and retired what the copy needs.
fn in_a_promoted_copy(mut site: Site) {
    let name = site.database.name().to_owned();
    site.sql.run(&format!("ALTER DATABASE {name} SET bsse.shard_retention = '1h'; {SHARD}"));
    let (expected, blocks) = (answers(&mut site.sql), site.sql.number(VERIFY));
    let promoted = Options::default().standby_of(site.database.cluster()).start();
    promoted.promote();
    churn(&mut site.sql, 0);
    eventually("the original's new segment has moved", || {
        site.sql.run(MERGE);
        site.sql.number(LOCAL) == 1
    });

    let copy = Database::new(&promoted, &name);
    let mut sql = copy.connect();
    sql.login("acme");
    assert_eq!((answers(&mut sql), sql.number(VERIFY)), (expected, blocks));
    sql.run(&format!("ALTER DATABASE {name} RESET bsse.shard_retention"));
    sql.run(MERGE);
    assert_eq!(sql.value("SELECT is_home FROM bsse_shards"), "f");
    assert_eq!(sql.number("LOCK bsse.shard_layouts; SELECT count(*) FROM bsse.shard_chores()"), 0);

    let mut admin = Database::new(site.database.cluster(), "postgres").connect();
    admin.run(&format!("DROP DATABASE {name} WITH (FORCE)"));
    Page::open("scaling.md").run(&copy, "adopt");
    Site { database: copy, shards: site.shards, sql }.settle();
}

impl Farm {
    fn start() -> Self {
        let shard = || Options::for_tests().without_bsse().start();
        let options = Options::for_tests().set("bsse.shard_retention", "0");
        Self { primary: options.start(), shards: [shard(), shard()] }
    }

    fn site(&self) -> Site<'_> {
        let (page, database) = (Page::open("scaling.md"), self.primary.database());
        let shards = self.shards.each_ref().map(Cluster::empty_database);
        let mut sql = database.logged_in("acme");
        fill(&mut sql, ROWS);
        for (shard, name) in shards.iter().zip(["shard1", "shard2"]) {
            page.run(shard, "table");
            let (port, password) = (shard.port(), shard.cluster().variable("PGPASSWORD"));
            let mut psql = page.command(&database, "server");
            psql.args(["-v", &format!("name={name}"), "-v", "host=127.0.0.1"]);
            psql.args(["-v", &format!("port={port}"), "-v", &format!("dbname={}", shard.name())]);
            succeed(psql.args(["-v", "user=postgres", "-v", &format!("password={password}")]));
        }
        Site { database, shards, sql }
    }
}

impl Site<'_> {
    fn join(&mut self) -> Session {
        self.database.join(&self.sql.value("SHOW bsse.session"))
    }

    /// How many blocks each shard has.
    fn stored(&self) -> [i64; 2] {
        let count = |shard: &Database| shard.connect().number("SELECT count(*) FROM bsse_blocks");
        self.shards.each_ref().map(count)
    }

    /// Merges all into one segment, and waits until the shards hold that and nothing else.
    fn settle(&mut self) {
        self.sql.run(MERGE);
        let blocks = self.sql.number(VERIFY);
        eventually("the shards hold just the index", || {
            self.sql.run(MERGE);
            self.sql.number(LOCAL) == 1 && self.stored().iter().sum::<i64>() == blocks - 1
        });
        assert_eq!(self.sql.number(VERIFY), blocks);
    }

    fn wait_until_empty(&mut self, merge: &str) {
        eventually("the shards are empty", || {
            self.sql.run(merge);
            self.stored() == [0, 0]
        });
    }
}
