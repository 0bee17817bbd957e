//! Surveys, samples, descent, and batches that are replayed.

use std::collections::BTreeSet;

use bsse_search::*;

use crate::corpus::Corpus;
use crate::harness::*;

/// An index with dead rows, a waiting delete, a pending segment and a small batch, and its rows.
fn world() -> (World, Vec<Row>) {
    let layout = layout("simple", 2, 1, true);
    let tuning = Tuning { batch_bytes: 4000, run_blocks: 16, ..Tuning::for_memory(MEMORY) };
    let (mut corpus, mut world) = (Corpus::new(3, &layout), World::tuned(layout, MEMORY, tuning));
    let mut rows = corpus.rows(0..1002);
    world.build(&rows[..900]);
    world.write(&[delete(&rows[0]), delete(&rows[1001])]);
    world.settle(MergeMode::Background);
    world.write(&[adds(&rows[900..1000]), vec![delete(&rows[1])]].concat());
    world.write(&[adds(&rows[1000..]), vec![delete(&rows[2])]].concat());
    rows.pop();
    (world, rows.split_off(3))
}

fn compare(world: &mut World, table: &[Row]) -> (Survey, Vec<(Vec<u8>, Difference)>) {
    let mut tally = Tally::default();
    let mut pass = |tally: &mut Tally| {
        table.iter().for_each(|row| tally.table(&row.key, row.version));
        world.request(|index, server, state| index.survey(server, state, tally)).unwrap()
    };
    let survey = pass(&mut tally);
    if tally.balances() {
        return (survey, Vec::new());
    }
    pass(&mut tally);
    (survey, tally.differences().collect())
}

fn labels_read(world: &mut World) -> BTreeSet<Label> {
    let calls = world.server.calls.drain(..);
    calls.flat_map(|call| if let Call::Read(labels) = call { labels } else { vec![] }).collect()
}

#[test]
fn a_survey_reads_every_block_and_names_the_rows_that_differ() {
    let (mut world, mut table) = world();
    for _ in 0..2 {
        world.count("the OR NOT the").unwrap();
        world.server.calls.clear();
        let (survey, differences) = compare(&mut world, &table);
        assert_eq!((survey.damaged, differences), (vec![], vec![]));
        assert_eq!(survey.blocks as usize, world.server.blocks.len());
        assert!(labels_read(&mut world).iter().eq(world.server.blocks.keys()));
    }

    table[5].version[0] ^= 1;
    let mut expected = vec![(table[5].key.clone(), Difference::Changed)];
    expected.push((table.remove(950).key, Difference::OnlyIndexed));
    table.push(row(5000, ""));
    expected.push((row(5000, "").key, Difference::NotIndexed));
    expected.sort_by(|a, b| a.0.cmp(&b.0));
    assert_eq!(compare(&mut world, &table).1, expected);

    let (_, (segment, _)) = world.server.blocks.pop_first().unwrap();
    assert_eq!(compare(&mut world, &table).0.damaged, [(segment, "a block is missing")]);
}

#[test]
fn a_manifest_descends_from_those_before_it_and_not_from_a_fork() {
    let mut world = World::new(layout("simple", 1, 0, true));
    let step = |world: &mut World, n| {
        world.write(&adds(&[row(n, "teal")]));
        world.settle(MergeMode::Background);
        let history = world.request(|index, server, state| index.history(server, state.manifest));
        history.unwrap().mark().unwrap()
    };
    let descends = |world: &mut World, seen| {
        world.request(|index, server, state| index.descends(server, state.manifest, seen)).unwrap()
    };
    let early = step(&mut world, 0);
    let backup = world.server.clone();
    let late = step(&mut world, 1);
    assert!(descends(&mut world, early) && descends(&mut world, late));
    world.server = backup;
    for n in 2..8 {
        assert!(descends(&mut world, early) && !descends(&mut world, late));
        step(&mut world, n);
    }
}
