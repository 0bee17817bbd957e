//! One client: it writes, reads and searches, and panics at an answer that its model rules out.

use std::collections::BTreeSet;

use bsse_oracle::check_ranking;
use bsse_tests::Database;
use serde_json::{Value, json};

use super::link::{Door, Failure, Link};
use super::model::{Author, Model, Store, search, tag};

pub struct Client {
    pub author: Author,
    pub is_sealed: bool,
    /// All that it has committed.
    model: Model,
    /// What that becomes if a commit of unknown fate has happened.
    doubt: Option<Model>,
    /// After a failure it reads all its data before it goes on.
    must_check: bool,
    /// A sealed client starts with one, so that all that follows is held to it.
    lacks_checkpoint: bool,
}

/// What a client has got done.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Commit,
    Rollback,
    Search,
    Checkpoint,
    Check,
    DoubtfulCommitWhole,
    DoubtfulCommitAbsent,
}

type Outcome<T = ()> = Result<T, Failure>;

impl Client {
    pub fn new(author: Author, is_sealed: bool) -> Self {
        let (model, lacks_checkpoint) = (Model::new(), is_sealed);
        Self { author, is_sealed, model, doubt: None, must_check: true, lacks_checkpoint }
    }

    pub fn count(&self, store: Store) -> usize {
        self.model.keys().filter(|(place, _)| *place == store).count()
    }

    /// After a failure, a transaction may still be open.
    pub fn step(&mut self, link: &mut Link) -> Outcome<Step> {
        let outcome = match self.author.rng.u8(..16) {
            _ if self.must_check => self.check(link),
            _ if self.lacks_checkpoint => self.checkpoint(link),
            0..=2 => self.search_snapshot(link).map(|()| Step::Search),
            3..=4 => {
                let store = self.store();
                self.search_own(link, store, &self.model.clone()).map(|()| Step::Search)
            }
            5 if self.is_sealed => self.checkpoint(link),
            5..=9 => self.write_alone(link),
            _ => self.write_together(link),
        };
        self.must_check = outcome.is_err();
        outcome
    }

    /// Once the faults are over.
    pub fn check_everything(&mut self, database: &Database, doors: &[Door; 2]) {
        let address = if self.is_sealed { database.sealed().config() } else { database.config() };
        let link = &mut Link::open(&address, self.author.number).unwrap();
        link.join(&doors[usize::from(self.is_sealed)]).unwrap();
        self.check(link).unwrap();
        for store in Store::ALL {
            self.search_snapshot(link).unwrap();
            self.search_own(link, store, &self.model.clone()).unwrap();
        }
    }

    fn store(&mut self) -> Store {
        Store::ALL[self.author.rng.usize(..5).saturating_sub(2)]
    }

    fn checkpoint(&mut self, link: &mut Link) -> Outcome<Step> {
        link.run("SELECT bsse_checkpoint('note')")?;
        self.lacks_checkpoint = false;
        Ok(Step::Checkpoint)
    }

    fn write_alone(&mut self, link: &mut Link) -> Outcome<Step> {
        let (store, mut next) = (self.store(), self.model.clone());
        let write = self.author.write(store, &mut next);
        self.settle(link.query(&write).map(drop), next)
    }

    /// A transaction over several stores, some of whose writes are rolled back to a savepoint.
    fn write_together(&mut self, link: &mut Link) -> Outcome<Step> {
        let mut stores: Vec<_> = (0..self.author.rng.u8(2..5)).map(|_| self.store()).collect();
        stores.retain(|&store| !self.is_sealed || store != Store::Oblivious);
        stores.sort();
        let mut next = self.model.clone();
        link.run("BEGIN")?;
        for store in stores {
            if self.author.rng.u8(..4) == 0 {
                link.run("SAVEPOINT undone")?;
                link.query(&self.author.write(store, &mut next.clone()))?;
                link.run("ROLLBACK TO undone")?;
            }
            link.query(&self.author.write(store, &mut next))?;
            if self.author.rng.bool() {
                self.search_own(link, store, &next)?;
            }
        }
        if self.author.rng.u8(..5) == 0 {
            return link.run("ROLLBACK").map(|()| Step::Rollback);
        }
        self.settle(link.run("COMMIT"), next)
    }

    /// An error that leaves the connection open promises a rollback.
    fn settle(&mut self, commit: Outcome, next: Model) -> Outcome<Step> {
        match &commit {
            Ok(()) => self.model = next,
            Err(failure) => self.doubt = failure.is_fatal.then_some(next),
        }
        commit.map(|()| Step::Commit)
    }

    /// Reads all its own data. A commit of unknown fate must be there whole, or not at all.
    fn check(&mut self, link: &mut Link) -> Outcome<Step> {
        let mut found = read_table(link)?;
        found.retain(|(store, id), _| self.author.ids(*store).contains(id));
        for vault in [Store::Standard, Store::Oblivious] {
            for id in self.author.ids(vault) {
                let reply = ask(link, vault, &json!({"op": "get", "id": id.to_string()}))?;
                found.extend(reply["doc"]["body"].as_str().map(|body| ((vault, id), body.into())));
            }
        }
        let step = match self.doubt.take() {
            Some(next) if next == found => {
                self.model = next;
                Step::DoubtfulCommitWhole
            }
            Some(_) => Step::DoubtfulCommitAbsent,
            None => Step::Check,
        };
        let (found, model) = (BTreeSet::from_iter(&found), BTreeSet::from_iter(&self.model));
        let (extra, missing) = (found.difference(&model), model.difference(&found));
        let (extra, missing) = (Vec::from_iter(extra), Vec::from_iter(missing));
        let client = self.author.number;
        assert!(found == model, "client {client}, {step:?}: found {extra:?}, lacks {missing:?}");
        Ok(step)
    }

    /// Its own matches must be those of `model`, whatever the others are doing.
    fn search_own(&mut self, link: &mut Link, store: Store, model: &Model) -> Outcome {
        let (text, ids) = (self.author.query(), self.author.ids(store));
        let found: BTreeSet<Vec<u8>> = if store == Store::Table {
            let (from, to) = (ids.start, ids.end);
            let sql = format!("SELECT key FROM bsse_search($1) WHERE id >= {from} AND id < {to}");
            link.query(&(sql, vec![text.clone()]))?.concat().into_iter().map(Into::into).collect()
        } else {
            let query = format!("({text}) owner:{}", self.author.number);
            let reply = ask(link, store, &json!({"op": "find", "query": query}))?;
            let hits = reply["hits"].as_array().unwrap().iter();
            hits.map(|hit| hit["id"].as_str().unwrap().into()).collect()
        };
        let expected = search(model, store, &text).into_iter().map(|hit| hit.key).collect();
        assert_eq!(found, expected, "{store:?}: {text}");
        Ok(())
    }

    /// Under one snapshot, both indexes must agree with everyone's rows, in scores too.
    fn search_snapshot(&mut self, link: &mut Link) -> Outcome {
        link.run("BEGIN ISOLATION LEVEL REPEATABLE READ")?;
        let table = read_table(link)?;
        for text in [self.author.query(), self.author.query(), "*".into()] {
            let sql = "SELECT key, score FROM bsse_search($1, top => 20) ORDER BY rank";
            let rows = link.query(&(sql.into(), vec![text.clone()]))?;
            let hit = |row: &Vec<String>| (row[0].clone().into(), row[1].parse().unwrap());
            let (hits, expected) = (rows.iter().map(hit), search(&table, Store::Table, &text));
            let outcome = check_ranking(&expected, &Vec::from_iter(hits), 0, 20, 1e-9);
            assert_eq!(outcome, Ok(()), "{text}");
        }
        let word = self.author.word();
        link.run("SET LOCAL enable_seqscan = off")?;
        let lookup = "SELECT id FROM note WHERE tag = $1".into();
        let found = BTreeSet::from_iter(link.query(&(lookup, vec![word.clone()]))?.concat());
        let tagged = table.iter().filter(|(_, body)| tag(body) == word);
        assert_eq!(found, tagged.map(|((_, id), _)| id.to_string()).collect());
        link.run("COMMIT")
    }
}

fn read_table(link: &mut Link) -> Outcome<Model> {
    let rows = link.query(&("SELECT id, body FROM note".into(), Vec::new()))?;
    Ok(rows.iter().map(|row| ((Store::Table, row[0].parse().unwrap()), row[1].clone())).collect())
}

fn ask(link: &mut Link, vault: Store, request: &Value) -> Outcome<Value> {
    Ok(serde_json::from_str(&link.query(&vault.ask(request))?[0][0]).unwrap())
}
