//! An index of a merged segment with a dead row, a segment that a batch announces, and a small batch.

use std::sync::LazyLock;

use bsse_crypto::Key;
use bsse_search::analysis::Analyzer;
use bsse_search::query::{self, Schema, Sort};
use bsse_search::*;
use bsse_value::Kind;

use super::{Blocks, Plaintext, Unsealed, text, values};

const MEMORY: usize = 8 << 20;

#[derive(Clone, Default)]
struct Server {
    /// The manifest, and then the batches.
    records: Vec<Record>,
    blocks: Blocks,
}

pub fn check(changes: &[u8]) -> bool {
    static SOUND: LazyLock<(Server, Plaintext)> = LazyLock::new(|| {
        let server = with_index(build).unwrap();
        let records = server.records.iter().map(|record| record.sealed.clone());
        let plaintext = Plaintext::of(records.collect(), &server.blocks);
        (server, plaintext)
    });
    let mut server = SOUND.0.clone();
    let records = SOUND.1.change(changes, &mut server.blocks);
    server.records.iter_mut().zip(records).for_each(|(record, plain)| record.sealed = plain);
    with_index(|index| read(index, &mut server))
}

fn with_index<T>(work: impl FnOnce(Index) -> T) -> T {
    let tuning = Tuning { batch_bytes: 600, ..Tuning::for_memory(MEMORY) };
    let analyzer = Analyzer::new(Analyzer::VERSION, "simple", false).unwrap();
    work(Index {
        engine: &Engine::with_tuning(MEMORY, tuning),
        layout: &Layout { analyzer, words: 2, filters: 1, positions: true },
        secret: &Key::from_bytes(&[7; 32]),
        sealer: &Unsealed,
    })
}

fn build(index: Index) -> Result<Server, Error> {
    let add = |n: u8| {
        let (words, filters) = (vec![Some(text(n.into())), Some(text(3))], vec![Some(vec![n % 3])]);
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
        record.map(|record| server.records.push(record))
    };
    let mut server = Server::default();
    write(&mut server, (0..40).map(add).collect())?;
    write(&mut server, vec![delete(1), delete(99)])?;
    let state = State { manifest: Some(server.records[0].id), pending: &[server.records[1].id] };
    let merged = index.merge(&mut server, &state, MergeMode::Background)?.unwrap();
    server.records = vec![merged.manifest];
    server.blocks.retain(|_, (segment, _)| !merged.dropped.contains(segment));
    write(&mut server, (40..50).map(add).chain([delete(2)]).collect())?;
    write(&mut server, vec![add(50), delete(3)])?;
    Ok(server)
}

/// Returns whether all went well.
fn read(index: Index, server: &mut Server) -> bool {
    let ids: Vec<Id> = server.records.iter().map(|record| record.id).collect();
    let state = State { manifest: Some(ids[0]), pending: &ids[1..] };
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
        index.search(server, &state, &query, order, limit).is_ok_and(|hits| hits.len() >= 5)
    });
    index.merge(server, &state, MergeMode::Full).is_ok() && searched == [true; 3]
}

impl Store for Server {
    fn manifest(&mut self, id: Id) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.records.iter().find(|record| record.id == id).map(|record| record.sealed.clone()))
    }

    fn batches(&mut self, ids: &[Id]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        ids.iter().map(|&id| self.manifest(id)).collect()
    }

    fn blocks(&mut self, labels: &[Label]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        Ok(values(&self.blocks, labels))
    }

    fn write(&mut self, segment: Id, blocks: Vec<(Label, Vec<u8>)>) -> Result<(), StoreError> {
        self.blocks.extend(blocks.into_iter().map(|(label, block)| (label, (segment, block))));
        Ok(())
    }
}
