//! An index of a merged segment with a dead row, a segment that a batch announces, and a small batch.

use std::sync::LazyLock;

use bsse_crypto::Key;
use bsse_search::analysis::Analyzer;
use bsse_search::query::{self, Schema, Sort};
use bsse_search::*;
use bsse_value::Kind;

use super::sample::Sample;
use super::server::Server;

const MEMORY: usize = 8 << 20;

static SAMPLE: LazyLock<Sample> =
    LazyLock::new(|| Sample::read(include_bytes!("../../samples/index")));

pub fn check(changes: &[u8]) -> bool {
    with_index(SAMPLE.forge(changes), read)
}

pub fn audit(changes: &[u8]) -> bool {
    with_index(SAMPLE.forge(changes), compare)
}

fn with_index<T>(mut server: Server, work: impl FnOnce(Index, &mut Server, &State) -> T) -> T {
    let tuning = Tuning { batch_bytes: 600, rows: 1 << 16, ..Tuning::for_memory(MEMORY) };
    let analyzer = Analyzer::new(Analyzer::VERSION, "simple", false).unwrap();
    let index = Index {
        engine: &Engine::with_tuning(MEMORY, tuning),
        layout: &Layout { analyzer, words: 2, filters: 1, positions: true },
        secret: &Key::from_bytes(&[7; 32]),
        sealer: &Unsealed,
    };
    let mut ids = server.records.iter().map(|record| record.0);
    let state = State { manifest: ids.next(), pending: &ids.collect::<Vec<_>>() };
    work(index, &mut server, &state)
}

/// Returns whether all went well.
fn read(index: Index, server: &mut Server, state: &State) -> bool {
    let (words, filters) = (&["a".into(), "b".into()], &[("f".into(), Kind::Text)]);
    let schema = Schema { analyzer: &index.layout.analyzer, words, filters, positions: true };
    let sorted = Order::Sort(Sort { filter: 0, descending: true }, Some(Scoring::TfIdf));
    let searches = [
        ("amber OR w3 OR a:kettles4*", Order::Score(Scoring::Bm25), Limit::First(5)),
        ("\"amber slate\" OR \"slate w\"* NOT f:>a", sorted, Limit::FirstWithTies(5)),
        ("NOT w2", Order::Key, Limit::All),
    ];
    let searched = searches.map(|(text, order, limit)| {
        let query = query::parse(text, &schema).unwrap();
        let listed = index.keys(server, state, &query, |_| ());
        let hits = index.search(server, state, &query, order, limit);
        listed.and(hits).is_ok_and(|hits| hits.len() >= 5)
    });
    index.merge(server, state, MergeMode::Full).is_ok() && searched == [true; 3]
}

/// Returns whether the index is found to agree with its table.
fn compare(index: Index, server: &mut Server, state: &State) -> bool {
    let mut pass = |tally: &mut Tally| {
        [0].into_iter().chain(4..50).chain([51]).for_each(|n| tally.table(&[n], [n; 16]));
        index.survey(server, state, tally).is_ok_and(|survey| survey.damaged.is_empty())
    };
    let mut tally = Tally::default();
    if !pass(&mut tally) {
        return false;
    }
    let balances = tally.balances();
    assert!(pass(&mut tally));
    assert_eq!(tally.differences().next().is_none(), balances);
    balances
}

#[cfg(test)]
mod tests {
    use super::super::text;
    use super::*;

    fn build(index: Index, server: &mut Server) -> Result<(), Error> {
        let add = |n: u8| {
            let (words, filters) =
                (vec![Some(text(n.into())), Some(text(3))], vec![Some(vec![n % 3])]);
            Change::Add(Row { key: vec![n], version: [n; 16], words, filters })
        };
        let delete = |n: u8| Change::Delete { key: vec![n], version: [n; 16] };
        let write = |server: &mut Server, changes: Vec<Change>| {
            let mut writer = index.writer();
            for change in changes {
                let size = change.size();
                writer.push(server, change, size)?;
            }
            let is_first = server.records.is_empty();
            let record =
                if is_first { writer.finish_as_manifest(server) } else { writer.finish(server) };
            record.map(|record| server.records.push((record.id, record.sealed)))
        };
        write(server, (0..40).map(add).collect())?;
        write(server, vec![delete(1), delete(50)])?;
        let state = State { manifest: Some(server.records[0].0), pending: &[server.records[1].0] };
        let merged = index.merge(server, &state, MergeMode::Background)?.unwrap();
        server.records = vec![(merged.manifest.id, merged.manifest.sealed)];
        server.blocks.retain(|_, (segment, _)| !merged.dropped.contains(segment));
        write(server, (40..50).map(add).chain([delete(2)]).collect())?;
        write(server, vec![add(50), add(51), delete(3)])
    }

    #[test]
    fn an_index_that_is_written_today_would_serve_as_the_sample() {
        let sample = with_index(Server::default(), |index, server, _| {
            build(index, server).unwrap();
            Sample::of(std::mem::take(server))
        });
        assert!(with_index(sample.forge(&[]), read) && with_index(sample.forge(&[]), compare));
        sample.offer_as("index");
    }

    #[test]
    fn a_manifest_that_claims_too_many_rows_is_refused() {
        let mut server = SAMPLE.forge(&[]);
        let manifest = &mut server.records[0].1;
        // The count follows the segment's key.
        let is_key = |bytes: &[u8]| {
            let id: Id = Key::from_slice(bytes).unwrap().fingerprint();
            server.blocks.values().any(|block| block.0 == id)
        };
        let at = manifest.windows(32).position(is_key).unwrap() + 32;
        assert_eq!(manifest.splice(at..=at, crate::encode(&u32::MAX)).next(), Some(40));
        let merged =
            with_index(server, |index, server, state| index.merge(server, state, MergeMode::Full));
        assert!(matches!(merged, Err(Error::Limit(message)) if message.contains("65536 rows")));
    }
}
