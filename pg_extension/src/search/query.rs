//! `bsse_search`, `bsse_count` and `bsse_headline`. Each reads under its statement's snapshot.

use bsse_wire::{
    Answer, Checkpoint, Code, Failure, HeadlineRequest, Need, Operation, Reply, Scoring,
    SearchRequest, Selection,
};
use pgrx::{pg_extern, pg_sys::Oid};

use super::{
    catalog::{Columns, SearchIndex},
    merger,
};
use crate::{
    pg::{
        call::{Call, Dynamic},
        error::{OrRaise, raise, required},
        set::{Field, ResultSet},
        settings,
        transaction::{Snapshot, check_for_interrupts},
    },
    session::Session,
    worker::unexpected,
};

#[pg_extern]
fn search(
    query: Option<&[u8]>,
    source: Option<Oid>,
    top: Option<i32>,
    skip: Option<i32>,
    scoring: Option<&str>,
    checkpoint: Option<&str>,
    call: Call,
) -> Dynamic {
    let top = top.map(|top| at_least(0, top, "top"));
    let skip = at_least(0, skip.unwrap_or(0), "skip");
    let scoring = match required(scoring, "scoring") {
        "bm25" => Scoring::Bm25,
        "tfidf" => Scoring::TfIdf,
        _ => {
            raise(Failure::new(Code::INVALID_PARAMETER_VALUE, "scoring must be 'bm25' or 'tfidf'"))
        }
    };
    let mut rows = ResultSet::of(call);
    let Some(query) = query else { return rows.done() };
    let reader = Reader::open(source);
    let key = &reader.columns.key;
    let reply = reader.ask(query, checkpoint, |selection| {
        let (bytewise_keys, merge_after) = (key.sorts_bytewise(), settings::merge_after());
        Operation::Search(SearchRequest {
            selection,
            top,
            skip,
            scoring,
            bytewise_keys,
            merge_after,
        })
    });
    let Reply::Hits { hits, merge } = reply else { unexpected() };
    merger::request(reader.index.source, merge);

    let keys = hits.keys.split().unwrap_or_else(|| unexpected());
    let mut scores = hits.scores.iter();
    key.print(&keys, &reader.snapshot, |n, text| {
        check_for_interrupts();
        rows.push([
            key.integer(keys[n]).map(Field::Int8),
            Some(Field::Bytes(text.as_bytes())),
            hits.is_ranked.then(|| Field::Int4((skip as usize + n + 1) as i32)),
            scores.next().map(|score| Field::Bytes(score)),
        ]);
    });
    rows.done()
}

#[pg_extern]
fn count(query: Option<&[u8]>, source: Option<Oid>, checkpoint: Option<&str>) -> Option<Vec<u8>> {
    let query = query?;
    Some(value(Reader::open(source).ask(query, checkpoint, Operation::Count)))
}

#[pg_extern]
fn headline(
    text: Option<&[u8]>,
    query: Option<&[u8]>,
    source: Option<Oid>,
    start_sel: Option<String>,
    stop_sel: Option<String>,
    max_words: Option<i32>,
    escape_html: Option<bool>,
) -> Option<Vec<u8>> {
    let (text, query) = (text?, query?);
    let Reader { session, index, columns, .. } = Reader::open(source);
    Some(value(session.call(Operation::Headline(HeadlineRequest {
        index: index.definition(&columns),
        value: text.to_vec().into(),
        query: query.to_vec().into(),
        start: required(start_sel, "start_sel"),
        stop: required(stop_sel, "stop_sel"),
        max_words: at_least(1, required(max_words, "max_words"), "max_words"),
        escape_html: required(escape_html, "escape_html"),
    }))))
}

/// An index that the caller may read.
struct Reader {
    session: Session,
    snapshot: Snapshot,
    index: SearchIndex,
    columns: Columns,
}

impl Reader {
    fn open(source: Option<Oid>) -> Self {
        let (session, snapshot) = (Session::require(), Snapshot::of_statement());
        let index = SearchIndex::for_query(source, &snapshot);
        let columns = index.columns(index.source);
        index.source.require_select(columns.all());
        Self { session, snapshot, index, columns }
    }

    fn ask(
        &self,
        query: &[u8],
        checkpoint: Option<&str>,
        operation: impl FnOnce(Selection) -> Operation,
    ) -> Reply {
        let Self { session, snapshot, index, columns } = self;
        let keyring = session.keyring();
        index.require_fresh();
        let restricted = index.source.restricts_rows();
        let selection = Selection {
            index: index.definition(columns),
            state: index.storage.state(keyring, snapshot).ok_or_else(|| index.unbuilt()).or_raise(),
            query: query.to_vec().into(),
            restricted,
            table: index.source.sql_name(),
            checkpoint: checkpoint.map(|text| text.parse::<Checkpoint>().or_raise()),
        };
        let meet = |need| match need {
            Need::Arrange(keys) => Answer::Arranged(columns.key.arrange(
                &keys,
                restricted.then_some(index.source),
                snapshot,
            )),
            need => index.storage.read(keyring, snapshot, need),
        };
        let reply = session.exchange(operation(selection), meet);
        reply.map_err(|failure| index.blame_snapshot(keyring, snapshot, failure)).or_raise()
    }
}

fn value(reply: Reply) -> Vec<u8> {
    let Reply::Value(value) = reply else { unexpected() };
    value.into_vec()
}

fn at_least(least: i32, number: i32, name: &str) -> u32 {
    if number < least {
        raise(Failure::new(
            Code::INVALID_PARAMETER_VALUE,
            format!("{name} must be at least {least}"),
        ));
    }
    number.unsigned_abs()
}
