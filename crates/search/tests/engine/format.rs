//! An index that format 1 wrote stays readable. Never write `format1.bin` anew: add a sample.

use bsse_crypto::Key;
use bsse_search::analysis::Analyzer;
use bsse_search::*;

use crate::harness::*;

/// The manifest, the pending batches, and the blocks with their segments.
type Sample = ((Id, Vec<u8>), Vec<(Id, Vec<u8>)>, Vec<(Label, (Id, Vec<u8>))>);

fn sample_row(n: u32) -> Row {
    Row {
        words: vec![Some(format!("running w{}", n % 70)), Some("runs ".repeat(1 + n as usize % 5))],
        filters: vec![n.is_multiple_of(3).then(|| vec![b'a' + (n % 26) as u8])],
        ..row(n, "")
    }
}

/// What the sample was given: a build, a merged write, and a large and a small pending write.
fn history() -> [Vec<Change>; 4] {
    let (add, remove) = (|n| Change::Add(sample_row(n)), |n| delete(&sample_row(n)));
    [
        (0..900).map(add).collect(),
        vec![remove(5), remove(2000)],
        (900..950).map(add).chain([remove(6)]).collect(),
        vec![add(2000), add(2001), remove(901)],
    ]
}

fn world() -> World {
    let analyzer = Analyzer::new(1, "english", false).unwrap();
    let mut world = World::new(Layout { analyzer, words: 2, filters: 1, positions: true });
    (world.secret, world.sealer) =
        (Key::from_bytes(&[1; 32]), KeySealer(Key::from_bytes(&[2; 32])));
    world
}

#[test]
fn format_1_is_searched_and_merged() {
    let mut world = world();
    history().iter().flatten().for_each(|change| world.oracle.apply(change));
    let ((id, sealed), batches, blocks): Sample =
        postcard::from_bytes(include_bytes!("format1.bin")).unwrap();
    world.server.manifest = Some(Record { id, sealed });
    world.server.pending = batches.iter().map(|(id, _)| *id).collect();
    world.server.batches = batches.into_iter().collect();
    world.server.blocks = blocks.into_iter().collect();
    for _ in 0..2 {
        assert_eq!(world.check("run", BM25, 10).len(), 948);
        for text in
            ["\"run w7\"", "w1:\"run run run run\"", "runn* w6* sort:-f0", "w9 OR f0:[c TO f}"]
        {
            assert!(!world.check(text, BM25, 10).is_empty());
        }
        world.settle(MergeMode::Full);
    }
}
