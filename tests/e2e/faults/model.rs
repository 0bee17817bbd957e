//! What a client has stored, the writes that change it, and the answers that follow from it.

use std::collections::BTreeMap;
use std::ops::Range;

use bsse_oracle::{Generator, Oracle};
use bsse_search::analysis::Analyzer;
use bsse_search::query::{self, Schema};
use bsse_search::{Hit, Order, Scoring};
use fastrand::Rng;
use serde_json::{Value, json};

/// Every word starts with this, so that a search of the files finds any of them.
pub const SECRET: &str = "wombatquokka";

const ENDINGS: [&str; 8] = ["amber", "ample", "birch", "cedar", "dune", "elm", "fern", "fir"];

/// In the order in which a transaction uses them, so that no two deadlock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Store {
    Table,
    Standard,
    Oblivious,
}

/// The body of each row and document. No body is written twice.
pub type Model = BTreeMap<(Store, u32), String>;

/// A statement, with its parameters.
pub type Statement = (String, Vec<String>);

/// Makes the writes and queries of one client, who alone writes to its ids.
pub struct Author {
    pub number: u32,
    pub rng: Rng,
    queries: Generator,
    serial: u32,
}

impl Store {
    pub const ALL: [Self; 3] = [Self::Table, Self::Standard, Self::Oblivious];

    /// The statement that sends a request to this vault.
    pub fn ask(self, request: &Value) -> Statement {
        let name = format!("{self:?}").to_lowercase();
        (format!("SELECT bsse_vault('{name}', $1)"), vec![request.to_string()])
    }
}

impl Author {
    pub fn new(number: u32, seed: u64) -> Self {
        let seed = seed ^ u64::from(number) << 56;
        let mut queries = Generator::new(seed, ENDINGS.map(word).into());
        queries.phrases =
            ENDINGS.windows(2).map(|two| word(two[0]) + " " + &word(two[1])).collect();
        Self { number, rng: Rng::with_seed(seed), queries, serial: 0 }
    }

    pub fn ids(&self, store: Store) -> Range<u32> {
        let first = self.number * 100;
        first..first + if store == Store::Table { 24 } else { 3 }
    }

    pub fn query(&mut self) -> String {
        self.queries.query()
    }

    pub fn word(&mut self) -> String {
        word(ENDINGS[self.rng.usize(..ENDINGS.len())])
    }

    /// A write to one id or to a run of them, which is applied to `model`.
    pub fn write(&mut self, store: Store, model: &mut Model) -> Statement {
        let all = self.ids(store);
        let first = self.rng.u32(all.clone());
        let deletes = self.rng.u8(..4) == 0;
        let is_bulk = self.rng.u8(..4) == 0 && (store == Store::Table || !deletes);
        let last = if is_bulk { all.end - 1 } else { first };
        if deletes {
            model.retain(|&(place, id), _| place != store || !(first..=last).contains(&id));
            return match store {
                Store::Table => {
                    (format!("DELETE FROM note WHERE id BETWEEN {first} AND {last}"), Vec::new())
                }
                vault => vault.ask(&json!({"op": "delete", "id": first.to_string()})),
            };
        }
        let mut bodies: Vec<_> = (first..=last).map(|id| (id, self.body())).collect();
        if store == Store::Table && self.rng.u8(..40) == 0 {
            // So large that the statement writes a segment of its own.
            bodies[0].1 += &" ".repeat(300_000);
        }
        model.extend(bodies.iter().map(|(id, body)| ((store, *id), body.clone())));
        if store == Store::Table {
            return upsert(&bodies);
        }
        let document = |(id, body): &(u32, String)| json!({"id": id.to_string(), "owner": self.number, "body": body});
        store.ask(&json!({"op": "put", "docs": Vec::from_iter(bodies.iter().map(document))}))
    }

    fn body(&mut self) -> String {
        self.serial += 1;
        let words: Vec<_> = (0..self.rng.usize(1..8)).map(|_| self.word()).collect();
        format!("{} {SECRET}{}", words.join(" "), self.serial)
    }
}

/// A row's `tag`, which has a blind index.
pub fn tag(body: &str) -> &str {
    body.split(' ').next().unwrap_or_default()
}

/// The naive oracle's hits, best first. A key is the id in decimal.
pub fn search(model: &Model, store: Store, text: &str) -> Vec<Hit> {
    let analyzer = Analyzer::new(Analyzer::VERSION, "simple", false).unwrap();
    let mut oracle = Oracle::new(analyzer.clone());
    for ((_, id), body) in model.iter().filter(|((place, _), _)| *place == store) {
        oracle.put(id.to_string().as_bytes(), vec![Some(body.clone())], Vec::new());
    }
    let schema =
        Schema { analyzer: &analyzer, words: &["body".into()], filters: &[], positions: true };
    oracle.search(&query::parse(text, &schema).unwrap(), Order::Score(Scoring::Bm25))
}

fn word(ending: &str) -> String {
    format!("{SECRET}{ending}")
}

fn upsert(bodies: &[(u32, String)]) -> Statement {
    let row = |(place, (id, _)): (usize, &(u32, String))| {
        format!("({id}, ${}, ${})", 2 * place + 1, 2 * place + 2)
    };
    let rows: Vec<_> = bodies.iter().enumerate().map(row).collect();
    let sql = format!(
        "INSERT INTO note VALUES {} ON CONFLICT (id) DO UPDATE SET tag = excluded.tag, body = excluded.body",
        rows.join(", ")
    );
    (sql, bodies.iter().flat_map(|(_, body)| [tag(body).into(), body.clone()]).collect())
}
