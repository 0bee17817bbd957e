//! One run at the size of BISEN's evaluation (Ferreira and colleagues), on generated documents.

mod documents;

use anyhow::Result;
use bsse_tests::{Cluster, Database, Session, literal};

use self::documents::{Documents, POPULAR};
use crate::memory::peak_bytes;
use crate::report::{Checks, grouped, heading, seconds, size, table};
use crate::{count_setting, load, mail};

/// The paper's figures, which are from other hardware, over a network and in an enclave.
const THEIR_PAIRS: usize = 464_000_000;
const THEIR_LOAD: &str = "11,239 s";

/// The queries of its Table 1: all of the ten most popular words, some of them negated.
const SHAPES: [Shape; 4] = [
    Shape { name: "1 negated", negated: 1, is_inverted: false, theirs: "86.1 s" },
    Shape { name: "5 negated", negated: 5, is_inverted: false, theirs: "82.3 s" },
    Shape { name: "10 negated", negated: 10, is_inverted: false, theirs: "85.0 s" },
    Shape { name: "negated whole", negated: 0, is_inverted: true, theirs: "86.9 s" },
];

struct Shape {
    name: &'static str,
    negated: usize,
    is_inverted: bool,
    theirs: &'static str,
}

struct Bench<'a> {
    cluster: &'a Cluster,
    sql: Session,
    lines: Vec<[String; 7]>,
}

pub fn run() -> Result<()> {
    let mut documents = Documents::new(count_setting("PAIRS", THEIR_PAIRS)?);
    heading("Documents shaped like BISEN's");
    // What a DBA would set for a bulk load: a table filled where it is created then needs no WAL.
    let options = mail::options().set("wal_level", "minimal").set("max_wal_senders", "0");
    let cluster = options.set("autovacuum", "off").try_start()?;
    let sql = mail::log_in(&Database::new(&cluster, "bsse"));
    let mut bench = Bench { cluster: &cluster, sql, lines: Vec::new() };

    heading("Loading");
    bench.load(&mut documents)?;
    heading("Searching for ten words");
    let mut checks = Checks::default();
    checks.check(bench.holds_all(&documents), "rows and words are as many as were generated");
    for shape in SHAPES {
        let is_right = bench.list(&documents, &shape)?;
        checks.check(is_right, &format!("{}: the right rows", shape.name));
    }
    checks.check(bench.rank(&documents)?, "top 10: the best rows, with the right scores");
    println!();
    table(["", "rows", "cold", "warm", "count alone", "worker's peak", "BISEN"], &bench.lines);
    println!("\n   BISEN's figures are for {} pairs, on other hardware.", grouped(THEIR_PAIRS));
    checks.finish()
}

impl Bench<'_> {
    fn load(&mut self, documents: &mut Documents) -> Result<()> {
        let (sql, rows) = (&mut self.sql, documents.rows());
        sql.run("BEGIN; CREATE TABLE wiki (id bigint PRIMARY KEY, body bsse_text)");
        let texts = (1..).zip(documents.texts().map(|text| [text]));
        let copy = seconds(|| load::stream(sql, "wiki", rows, texts))?;
        let create = "SELECT bsse_create_search_index('wiki', '{body}', positions => false)";
        let index = seconds(|| sql.batch_execute(create))?;
        let commit = seconds(|| sql.batch_execute("COMMIT"))?;
        sql.run("ANALYZE");

        let (pairs, words) = (documents.pairs(), grouped(documents.vocabulary()));
        println!("   {} pairs of {} rows and {words} words", grouped(pairs), grouped(rows));
        println!(
            "   Loaded in {:.1} s (BISEN: {THEIR_LOAD}): generating and COPY {copy:.1} s, \
             index {index:.1} s, commit {commit:.1} s",
            copy + index + commit
        );
        let bytes = sql.number("SELECT bytes FROM bsse_indexes") as f64;
        println!(
            "   Table: {}. Index: {} in {} segments, {:.1} bytes a pair",
            size(sql.number("SELECT pg_total_relation_size('wiki')") as f64),
            size(bytes),
            sql.number("SELECT segments FROM bsse_indexes"),
            bytes / pairs as f64
        );
        println!("   The worker's peak resident memory: {}", size(peak_bytes(self.cluster)?));
        Ok(())
    }

    /// Whether the index has all rows, and the right number for words of every popularity.
    fn holds_all(&mut self, documents: &Documents) -> bool {
        let mut counts = documents.sample().chain([("*".into(), documents.rows())]);
        counts.all(|(query, rows)| self.sql.number(&count(&query)) as usize == rows)
    }

    /// Times the listing of all matches, and returns whether they are right.
    fn list(&mut self, documents: &Documents, shape: &Shape) -> Result<bool> {
        let plain = POPULAR - shape.negated;
        let sign = |n| if n < plain { "" } else { "NOT " };
        let words = (0..POPULAR).map(|n| format!("{}{}", sign(n), documents::word(n)));
        let all = words.collect::<Vec<_>>().join(" AND ");
        let query = if shape.is_inverted { format!("NOT ({all})") } else { all };
        let ids = documents.ids(|popular| (popular == (1 << plain) - 1) != shape.is_inverted);
        let (rows, sum) = ids.fold((0, 0), |(rows, sum), id| (rows + 1, sum + id));

        let list = "SELECT count(*), coalesce(sum(id), 0) FROM bsse_search";
        let list = format!("{list}({})", literal(&query));
        let answers = self.time(shape.name, rows, [&list, &list, &count(&query)], shape.theirs)?;
        let (listed, counted) = (format!("{rows}|{sum}"), rows.to_string());
        Ok(answers == [[&*listed], [&*listed], [&*counted]])
    }

    /// Times a search for the best rows with any of the words, and returns whether they are right.
    fn rank(&mut self, documents: &Documents) -> Result<bool> {
        let query = (0..POPULAR).map(documents::word).collect::<Vec<_>>().join(" OR ");
        let top = format!("SELECT id, score FROM bsse_search({}, top => 10)", literal(&query));
        let rows = documents.ids(|popular| popular != 0).count();
        let [cold, warm, counted] =
            self.time("any, top 10", rows, [&top, &top, &count(&query)], "")?;

        let scores = documents.scores();
        let mut best: Vec<f64> = scores.iter().copied().filter(|&score| score > 0.0).collect();
        best.sort_unstable_by(|a, b| b.total_cmp(a));
        best.truncate(10);
        let mut is_right =
            cold == warm && cold.len() == best.len() && counted == [rows.to_string()];
        for (hit, best) in cold.iter().zip(best) {
            let (id, score) = hit.split_once('|').unwrap_or_default();
            let (own, score) = (scores[id.parse::<usize>()? - 1], score.parse::<f64>()?);
            is_right &= (score - best).abs() < 1e-9 && (score - own).abs() < 1e-9;
        }
        Ok(is_right)
    }

    /// Runs the statements on a new worker, notes their times, and returns their rows.
    fn time(
        &mut self,
        name: &str,
        rows: usize,
        statements: [&str; 3],
        theirs: &str,
    ) -> Result<[Vec<String>; 3]> {
        self.cluster.restart_worker();
        self.sql.login("bench");
        let mut answers = [const { Vec::new() }; 3];
        let [cold, warm, count] = [0, 1, 2].map(|n| {
            let start = std::time::Instant::now();
            answers[n] = self.sql.rows(statements[n]);
            format!("{:.3} s", start.elapsed().as_secs_f64())
        });
        let peak = size(peak_bytes(self.cluster)?);
        self.lines.push([name.into(), grouped(rows), cold, warm, count, peak, theirs.into()]);
        Ok(answers)
    }
}

fn count(query: &str) -> String {
    format!("SELECT bsse_count({})", literal(query))
}
