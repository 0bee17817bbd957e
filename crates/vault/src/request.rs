//! What a vault is asked.

use bsse_search::query::Query;
use bsse_search::{Order, Scoring};
use bsse_wire::Failure;

use crate::document::{Field, Object, id_in};
use crate::{invalid, past_limit};

/// The most hits in one reply.
pub const MAX_TOP: usize = 10_000;

/// The most blocks that one check reads.
pub const MAX_SAMPLES: usize = 100_000;

/// A request.
pub enum Request<'a> {
    /// Stores these, each for [`Document::parse`](crate::Document::parse). Of two with one id, the
    /// later stays.
    Put(Vec<&'a str>),
    /// Reads the document of this id.
    Get(String),
    /// Deletes the document of this id.
    Delete(String),
    /// Searches.
    Find(Find),
    /// Reads this many blocks, chosen at random.
    Check(usize),
    /// Drops all that deleted and replaced documents have left.
    Compact,
}

/// A search.
pub struct Find {
    /// For [`Definition::query`](crate::Definition::query).
    pub query: String,
    /// The most hits to return.
    pub top: usize,
    /// How many of the best to leave out.
    pub skip: usize,
    /// The formula for scores.
    pub scoring: Scoring,
}

impl<'a> Request<'a> {
    /// Parses a request. No error holds any part of it.
    pub fn parse(json: &'a str) -> Result<Self, Failure> {
        Self::parse_up_to(json, MAX_TOP)
    }

    /// Like [`Request::parse`], for a vault whose replies have room for `max_top` hits.
    pub fn parse_up_to(json: &'a str, max_top: usize) -> Result<Self, Failure> {
        let fields: Object =
            serde_json::from_str(json).map_err(|_| invalid("a request must be a JSON object"))?;
        let op = text(&fields, "op")?.unwrap_or_default();
        let (request, known): (_, &[&str]) = match &*op {
            "put" => match Field::of(&fields, "docs")? {
                Field::Array(docs) => {
                    (Self::Put(docs.iter().map(|d| d.get()).collect()), &["docs"])
                }
                _ => return Err(invalid("\"docs\" must be an array of documents")),
            },
            "get" => (Self::Get(id_in(&fields)?), &["id"]),
            "delete" => (Self::Delete(id_in(&fields)?), &["id"]),
            "find" => {
                (Self::Find(Find::parse(&fields, max_top)?), &["query", "top", "skip", "scoring"])
            }
            "check" => match count(&fields, "samples", 128, MAX_SAMPLES)? {
                0 => return Err(invalid("\"samples\" must be at least 1")),
                samples => (Self::Check(samples), &["samples"]),
            },
            "compact" => (Self::Compact, &[]),
            _ => return Err(invalid("\"op\" must be put, get, delete, find, check or compact")),
        };
        let is_known = |name: &String| ["op", "padding"].iter().chain(known).any(|k| k == name);
        if fields.keys().all(is_known) {
            return Ok(request);
        }
        Err(invalid("the request has a field that its \"op\" does not take")
            .hint("See \"Requests\" in docs/vaults.md."))
    }

    /// Whether a reader may not make it.
    pub fn writes(&self) -> bool {
        matches!(self, Self::Put(_) | Self::Delete(_) | Self::Compact)
    }
}

impl Find {
    /// The order of the hits, given the parsed query.
    pub fn order(&self, query: &Query) -> Order {
        query.sort.map_or(Order::Score(self.scoring), |sort| Order::Sort(sort, Some(self.scoring)))
    }

    fn parse(fields: &Object, max_top: usize) -> Result<Self, Failure> {
        Ok(Self {
            query: text(fields, "query")?.ok_or_else(|| invalid("find needs a \"query\""))?,
            top: count(fields, "top", max_top.min(10), max_top)?,
            skip: count(fields, "skip", 0, i32::MAX as usize)?,
            scoring: match text(fields, "scoring")?.as_deref() {
                None | Some("bm25") => Scoring::Bm25,
                Some("tfidf") => Scoring::TfIdf,
                Some(_) => return Err(invalid("\"scoring\" must be bm25 or tfidf")),
            },
        })
    }
}

fn text(fields: &Object, name: &str) -> Result<Option<String>, Failure> {
    match Field::of(fields, name)? {
        Field::Null => Ok(None),
        Field::String(text) => Ok(Some(text)),
        _ => Err(invalid(format!("\"{name}\" must be a string"))),
    }
}

fn count(fields: &Object, name: &str, default: usize, limit: usize) -> Result<usize, Failure> {
    match Field::of(fields, name)? {
        Field::Null => Ok(default),
        Field::Number(digits) if digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            let count = digits.parse().ok().filter(|count| *count <= limit);
            count.ok_or_else(|| past_limit(format!("\"{name}\" exceeds the limit of {limit}")))
        }
        _ => Err(invalid(format!("\"{name}\" must be an integer that is not negative"))),
    }
}
