//! Generated queries give the same rows, order and scores through SQL as from the naive oracle.

use bsse_oracle::{Generator, Oracle, check_ranking};
use bsse_search::analysis::Analyzer;
use bsse_search::query::{self, Schema};
use bsse_search::{Order, Scoring};
use bsse_tests::{Session, data, database, literal, zipf};
use bsse_value::{Kind, Settings};
use fastrand::Rng;

pub const WORDS: [&str; 2] = ["subject", "body"];
pub const FILTERS: [(&str, Kind); 2] = [("sent_at", Kind::Timestamptz), ("sender", Kind::Text)];

/// The values of [`WORDS`] and then of [`FILTERS`]. Empty stands for NULL.
type Message = [String; 4];

#[test]
fn real_mail() {
    let Some(records) = data::records("mail.csv.gz") else { return };
    let columns = ["subject", "body", "sent_at", "sender"];
    let messages: Vec<_> =
        records.iter().map(|record| columns.map(|name| record[name].clone())).collect();

    let mut twins = Twins::new(&messages);
    twins.insert((1..).zip(&messages));
    twins.create_index();
    twins.compare(300);
}

#[test]
fn generated_mail_through_writes_and_merges() {
    let mut rng = Rng::with_seed(7);
    let message = |(subject, body)| {
        let sent_at = format!("2001-05-{:02} {:02}:00Z", rng.u8(1..29), rng.u8(..24));
        let sender = format!("user{}@example.com", rng.u8(..20));
        [subject, body, sent_at, sender]
            .map(|value| if rng.u8(..20) == 0 { String::new() } else { value })
    };
    let messages: Vec<Message> = zipf::messages(7).take(3000).map(message).collect();

    let mut twins = Twins::new(&messages);
    twins.insert((1..).zip(&messages[..1200]));
    twins.create_index();
    twins.compare(75);

    // One large statement, then many small ones that add, replace and remove rows.
    twins.insert((1201..).zip(&messages[1200..2800]));
    for message in &messages[2800..] {
        twins.insert([(rng.u64(1..3200), message)]);
        twins.delete(&[rng.u64(1..3200)]);
    }
    twins.compare(75);

    twins.delete(&(1..3200).step_by(3).collect::<Vec<_>>());
    twins.compare(75);

    twins.sql.run("SELECT bsse_merge('mail')");
    twins.compare(75);
}

/// A table and an oracle that are given the same writes and asked the same queries.
struct Twins {
    sql: Session,
    oracle: Oracle,
    analyzer: Analyzer,
    generator: Generator,
}

impl Twins {
    /// Starts empty. The queries will draw on `material`, so that most of them match something.
    fn new(material: &[Message]) -> Self {
        let mut sql = database().logged_in("acme");
        sql.run(
            "CREATE TABLE mail (id bigint PRIMARY KEY, subject bsse_text, body bsse_text,
                                sent_at bsse_timestamptz, sender bsse_text);
             CREATE TEMPORARY TABLE incoming (LIKE mail)",
        );
        let analyzer = Analyzer::new(Analyzer::VERSION, "simple", false).unwrap();
        let generator = generator(material, &analyzer);
        Self { sql, oracle: Oracle::new(analyzer.clone()), analyzer, generator }
    }

    fn create_index(&mut self) {
        self.sql
            .run("SELECT bsse_create_search_index('mail', '{subject,body}', '{sent_at,sender}')");
    }

    fn insert<'a>(&mut self, rows: impl IntoIterator<Item = (u64, &'a Message)>) {
        let mut csv = csv::Writer::from_writer(Vec::new());
        for (id, message) in rows {
            csv.serialize((id, message)).unwrap();
            let values = message
                .each_ref()
                .map(|value| Some(value.clone()).filter(|value| !value.is_empty()));
            let (words, filters) = values.split_at(WORDS.len());
            let filters = filters.iter().zip(FILTERS).map(|(value, (_, kind))| {
                Some(
                    kind.sort_key(&kind.parse(value.as_ref()?, &Settings::default()).unwrap())
                        .unwrap(),
                )
            });
            self.oracle.put(&id.to_be_bytes(), words.to_vec(), filters.collect());
        }
        self.sql.copy("COPY incoming FROM STDIN (FORMAT csv)", &csv.into_inner().unwrap());
        self.sql.run(
            "INSERT INTO mail SELECT * FROM incoming ON CONFLICT (id) DO UPDATE
             SET (subject, body, sent_at, sender) =
                 (excluded.subject, excluded.body, excluded.sent_at, excluded.sender);
             DELETE FROM incoming",
        );
    }

    fn delete(&mut self, ids: &[u64]) {
        ids.iter().for_each(|id| self.oracle.remove(&id.to_be_bytes()));
        self.sql.run(&format!("DELETE FROM mail WHERE id = ANY (ARRAY{ids:?})"));
    }

    fn compare(&mut self, queries: usize) {
        let with_hits = (0..queries).filter(|&n| self.compare_one(n) > 0).count();
        assert!(2 * with_hits > queries, "only {with_hits} queries match anything");
    }

    /// Returns the number of matches.
    fn compare_one(&mut self, n: usize) -> usize {
        let text = self.generator.query();
        let (words, filters) =
            (WORDS.map(String::from), FILTERS.map(|(name, kind)| (name.to_owned(), kind)));
        let schema =
            Schema { analyzer: &self.analyzer, words: &words, filters: &filters, positions: true };
        let query = query::parse(&text, &schema).unwrap();
        let (scoring, scoring_name) =
            if n % 4 == 3 { (Scoring::TfIdf, "tfidf") } else { (Scoring::Bm25, "bm25") };
        let order = query.sort.map_or(Order::Score(scoring), |sort| Order::Sort(sort, None));
        let expected = self.oracle.search(&query, order);
        let text = literal(&text);

        let mut all: Vec<_> = expected.iter().map(|hit| hit.key.clone()).collect();
        if query.sort.is_none() {
            all.sort();
            let (top, skip) = [(10, 0), (200, 0), (10, 25)][n % 3];
            let page = self.sql.table(&format!(
                "SELECT id, score FROM bsse_search({text}, top => {top}, skip => {skip},
                                                   scoring => '{scoring_name}') ORDER BY rank"
            ));
            let page: Vec<_> = (page.iter())
                .map(|hit| (key(&hit[0]), hit[1].as_ref().unwrap().parse().unwrap()))
                .collect();
            assert_eq!(check_ranking(&expected, &page, skip, top, 1e-4), Ok(()), "{text}");
        }
        let found = self.sql.table(&format!("SELECT id FROM bsse_search({text})"));
        assert!(found.iter().map(|hit| key(&hit[0])).eq(all), "{text} finds other rows");
        assert_eq!(
            self.sql.number(&format!("SELECT bsse_count({text})")),
            expected.len() as i64,
            "{text}"
        );
        expected.len()
    }
}

fn key(id: &Option<String>) -> Vec<u8> {
    id.as_ref().unwrap().parse::<u64>().unwrap().to_be_bytes().into()
}

pub fn generator(material: &[Message], analyzer: &Analyzer) -> Generator {
    let mut rng = Rng::with_seed(1);
    let mut generator = Generator::new(1, vec!["nowheretobefound".into()]);
    generator.columns = WORDS.map(String::from).into();
    generator.filters = FILTERS.map(|(name, _)| (name.to_owned(), Vec::new())).into();
    for _ in 0..400 {
        let message = rng.choice(material).unwrap();
        let mut words = Vec::new();
        analyzer.words(&message[rng.usize(..WORDS.len())], |word| words.push(word.to_owned()));
        generator.words.extend(rng.choice(&words).cloned());
        let length = rng.usize(2..=3);
        generator.phrases.extend(rng.choice(words.windows(length)).map(|phrase| phrase.join(" ")));
        for ((_, literals), value) in generator.filters.iter_mut().zip(&message[WORDS.len()..]) {
            literals.extend(Some(value.clone()).filter(|value| !value.is_empty()));
        }
    }
    generator
}
