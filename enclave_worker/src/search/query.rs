//! Searches, counts and headlines.

use bsse_search::{
    Hit, Limit, Order, Scoring, headline,
    query::{self, Query, QueryError, Schema},
};
use bsse_value::Kind;
use bsse_wire::{
    Answer, Code, Failure, HeadlineRequest, Hits, Need, Reply, SearchRequest, Selection,
    audit::Kept,
    value::{Content, MAX_LEN, QueryForm, Value, damaged},
};

use super::{Part, PeerStore, audit::Expected, engine_state};
use crate::{peer::Peer, session::Context, worker::Worker};

pub fn search(
    worker: &Worker,
    peer: &mut Peer,
    context: &Context,
    request: &SearchRequest,
) -> Result<Reply, Failure> {
    let selection = &request.selection;
    let part = Part::new(&context.keyring, &selection.index)?;
    let query = admit(worker, peer, &part, selection)?;
    let scoring = request.top.map(|_| match request.scoring {
        bsse_wire::Scoring::Bm25 => Scoring::Bm25,
        bsse_wire::Scoring::TfIdf => Scoring::TfIdf,
    });
    let order = match (query.sort, scoring) {
        (Some(sort), _) => Order::Sort(sort, scoring),
        (None, Some(scoring)) => Order::Score(scoring),
        (None, None) => Order::Key,
    };
    let wanted = request.top.map(|top| top as usize + request.skip as usize);
    let search = Search { worker, part: &part, selection, query: &query, order };

    let mut hits = Hits { is_ranked: order != Order::Key, ..Hits::default() };
    if order == Order::Key && request.bytewise_keys && !selection.restricted {
        let (index, state) = (part.index(&worker.engine), engine_state(&selection.state));
        let mut skip = request.skip;
        let take = |key: &[u8]| match skip.checked_sub(1) {
            Some(left) => skip = left,
            None => hits.keys.push(key),
        };
        PeerStore::new(peer).run(|store| index.keys(store, &state, &query, take))?;
    } else {
        let seal = scoring.map(|_| context.sealer(Content::Value(Kind::Float8)));
        let found = search.first(peer, wanted, request.bytewise_keys)?;
        for hit in found.iter().skip(request.skip as usize) {
            hits.keys.push(&hit.key);
            if let Some(seal) = &seal {
                hits.scores.push(seal(&hit.score.to_be_bytes())?.into());
            }
        }
    }
    let merge_due = worker.backlog.saw(part.id, selection.state.pending.len(), request.merge_after);
    let merge = merge_due.then(|| worker.sessions.merge_token(part.keyring.id())).flatten();
    Ok(Reply::Hits { hits, merge })
}

pub fn count(
    worker: &Worker,
    peer: &mut Peer,
    context: &Context,
    selection: &Selection,
) -> Result<Reply, Failure> {
    let part = Part::new(&context.keyring, &selection.index)?;
    let query = admit(worker, peer, &part, selection)?;
    let count = if selection.restricted {
        let search = Search { worker, part: &part, selection, query: &query, order: Order::Key };
        search.first(peer, None, true)?.len() as u64
    } else {
        let (index, state) = (part.index(&worker.engine), engine_state(&selection.state));
        PeerStore::new(peer).run(|store| index.count(store, &state, &query))?
    };
    Ok(Reply::Value(context.sealer(Content::Value(Kind::Int8))(&count.to_be_bytes())?.into()))
}

pub fn headline(context: &Context, request: &HeadlineRequest) -> Result<Reply, Failure> {
    let content = Content::Value(Kind::Text);
    let part = Part::new(&context.keyring, &request.index)?;
    let plain = context.keyring.open(&Value::parse_as(&request.query, Content::Query)?)?;
    let query = parse(&part, &plain)?;
    let value = Value::parse_as(&request.value, content)?;
    let text = context.keyring.open(&value)?;
    let mut options = headline::Options {
        start: &request.start,
        stop: &request.stop,
        max_words: request.max_words as usize,
        escape_html: request.escape_html,
    };
    let text = str::from_utf8(&text).map_err(|_| damaged())?;
    let room = snippet_room(value.padded_len(), &options)?;
    let room = context.sealed().map(|_| room);
    let mut snippet = headline::headline(text, &query, &part.layout.analyzer, &options);
    while room.is_some_and(|room| snippet.len() > room) {
        options.max_words /= 2;
        snippet = match options.max_words {
            0 => String::new(),
            _ => headline::headline(text, &query, &part.layout.analyzer, &options),
        };
    }
    let seal = context.padding_sealer(content, room.unwrap_or(0));
    Ok(Reply::Value(seal(snippet.as_bytes())?.into()))
}

/// The size of a sealed session's snippet. It follows from public figures, since the true size would
/// tell how many words matched and how long they are. A snippet that does not fit gets fewer words.
///
/// In any session, refuses marks that could outgrow a value, before they take the memory.
fn snippet_room(padded_len: usize, options: &headline::Options) -> Result<usize, Failure> {
    const BYTES_PER_WORD: usize = 64;
    const LONGEST_ESCAPE: usize = "&quot;".len();
    let words = options.max_words.min(padded_len);
    let text = (LONGEST_ESCAPE * padded_len).min(BYTES_PER_WORD * (words + 1));
    let marks = words * (options.start.len() + options.stop.len());
    if marks > MAX_LEN {
        let message = format!("a headline's marks could exceed the limit of {} MB", MAX_LEN >> 20);
        return Err(Failure::new(Code::PROGRAM_LIMIT_EXCEEDED, message)
            .hint("Lower max_words, or shorten start_sel and stop_sel."));
    }
    Ok((text + marks).min(MAX_LEN))
}

struct Search<'a> {
    worker: &'a Worker,
    part: &'a Part<'a>,
    selection: &'a Selection,
    query: &'a Query,
    order: Order,
}

impl Search<'_> {
    /// The first `wanted` hits that the caller may see, or all, with ties in primary-key order.
    ///
    /// Only PostgreSQL can evaluate a row security policy or a collation. Where one matters, it is
    /// shown ever more of the best matches until enough of them have passed.
    fn first(
        &self,
        peer: &mut Peer,
        wanted: Option<usize>,
        bytewise_keys: bool,
    ) -> Result<Vec<Hit>, Failure> {
        let index = self.part.index(&self.worker.engine);
        let state = engine_state(&self.selection.state);
        let mut asked = wanted;
        loop {
            let limit = match asked {
                None => Limit::All,
                Some(n) if bytewise_keys => Limit::First(n),
                Some(n) => Limit::FirstWithTies(n),
            };
            let mut hits = PeerStore::new(peer)
                .run(|store| index.search(store, &state, self.query, self.order, limit))?;
            let complete = asked.is_none_or(|n| hits.len() < n);
            if self.selection.restricted || !bytewise_keys {
                hits = arrange(peer, hits)?;
            }
            let wanted = wanted.unwrap_or(usize::MAX);
            if complete || hits.len() >= wanted {
                hits.truncate(wanted);
                return Ok(hits);
            }
            asked = asked.map(|n| n.saturating_mul(4));
        }
    }
}

/// Drops the hits that the backend hides, and puts ties in its order.
fn arrange(peer: &mut Peer, mut hits: Vec<Hit>) -> Result<Vec<Hit>, Failure> {
    if hits.is_empty() {
        return Ok(hits);
    }
    // In key order, so that the backend does not learn the rank of rows that it will not return.
    hits.sort_by(|a, b| a.key.cmp(&b.key));
    let keys = hits.iter().map(|hit| hit.key.clone().into()).collect();
    let Answer::Arranged(order) = peer.ask(Need::Arrange(keys))? else {
        return Err(Failure::unexpected_message());
    };
    let mut hits: Vec<_> = hits.into_iter().map(Some).collect();
    let arranged = order.iter().map(|&at| hits.get_mut(at as usize)?.take());
    let mut arranged: Vec<_> =
        arranged.collect::<Option<_>>().ok_or_else(Failure::unexpected_message)?;
    arranged.sort_by_key(|hit| hit.tie);
    Ok(arranged)
}

/// The query, if the index descends from the checkpoints that came with it or inside it.
fn admit(
    worker: &Worker,
    peer: &mut Peer,
    part: &Part,
    selection: &Selection,
) -> Result<Query, Failure> {
    let plain = part.keyring.open(&Value::parse_as(&selection.query, Content::Query)?)?;
    let (kept, query) = Kept::detach(&plain)?;
    let expected = Expected { table: &selection.table, given: selection.checkpoint, kept: &kept };
    expected.require(peer, part.id, &part.index(&worker.engine), &selection.state)?;
    parse(part, query)
}

fn parse(part: &Part, plain: &[u8]) -> Result<Query, Failure> {
    let (definition, analyzer) = (part.definition, &part.layout.analyzer);
    match QueryForm::decode(plain)? {
        (QueryForm::Plain, text) => Ok(query::plain(text, analyzer)),
        (QueryForm::Syntax, text) => {
            let filters: Vec<_> =
                definition.filters.iter().map(|f| (f.name.clone(), f.kind)).collect();
            let (words, positions) = (&definition.words[..], definition.positions);
            query::parse(text, &Schema { analyzer, words, filters: &filters, positions })
                .map_err(query_failure)
        }
    }
}

fn query_failure(error: QueryError) -> Failure {
    let message =
        format!("error in search query at position {}: {}", error.position, error.message);
    Failure::reported(error.sqlstate(), message, error.hint)
}
