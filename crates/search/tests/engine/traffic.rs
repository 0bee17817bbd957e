//! The index under steady writes, with a backlog, and with many requests at once.

use std::thread;

use bsse_search::*;

use crate::corpus::Corpus;
use crate::harness::*;

#[test]
fn background_merges_bound_segments_size_and_writing() {
    let layout = layout("simple", 2, 1, true);
    let (mut corpus, mut world) = (Corpus::new(3, &layout), World::new(layout.clone()));
    let mut rows = corpus.rows(0..4000);
    world.build(&rows);
    let compact = world.server.blocks.len();
    world.restart();

    // Every row is replaced about twice, one at a time.
    let (rounds, mut most_segments, mut most_blocks) = (400, 0, 0);
    for _ in 0..rounds {
        for _ in 0..20 {
            let n = corpus.rng.usize(..rows.len());
            let old = std::mem::replace(&mut rows[n], corpus.row(n as u32));
            world.write(&[delete(&old), Change::Add(rows[n].clone())]);
        }
        assert_eq!(world.try_merge(MergeMode::Background), Ok(true));
        assert!(world.server.pending.is_empty());
        most_segments = most_segments.max(world.server.segments().len());
        most_blocks = most_blocks.max(world.server.blocks.len());
    }
    let written = world
        .server
        .calls
        .iter()
        .map(|call| if let Call::Write(run) = call { run.len() } else { 0 });
    let written: usize = written.sum();
    println!("{most_segments} segments, {most_blocks} of {compact} blocks, {written} written");
    assert!(most_segments <= 9 && most_blocks <= 2 * compact);
    assert!(written <= rounds * 2 * 16, "twice the least that so many merges could write");
    assert_eq!(
        world.check("the OR gas", BM25, 10).len() as u64,
        world.count("the OR gas").unwrap()
    );
}

#[test]
fn growth_rewrites_each_row_a_few_times() {
    let mut world = World::new(layout("simple", 1, 0, false));
    let text = |n: u32| (0..60).map(|word| format!("w{n}x{word} ")).collect::<String>();
    for round in 0..100 {
        world.write(&adds(
            &(round * 40..round * 40 + 40).map(|n| row(n, &text(n))).collect::<Vec<_>>(),
        ));
        assert_eq!(world.settle(MergeMode::Background), 1);
        assert!(world.server.segments().len() <= 12);
    }
    let written = world
        .server
        .calls
        .iter()
        .map(|call| if let Call::Write(run) = call { run.len() } else { 0 });
    assert!(written.sum::<usize>() <= 5 * world.server.blocks.len());
}

#[test]
fn a_segment_is_rewritten_once_a_fifth_is_dead() {
    let mut world = World::new(layout("simple", 1, 0, true));
    let rows: Vec<Row> = (0..100).map(|n| row(n, "amber")).collect();
    world.build(&rows);
    let first = world.server.segments();
    let mut remove = |rows: &[Row]| {
        world.write(&rows.iter().map(delete).collect::<Vec<_>>());
        world.settle(MergeMode::Background);
        world.server.segments()
    };
    assert_eq!(remove(&rows[..19]), first);
    let second = remove(&rows[19..20]);
    assert!(second.len() == 1 && second != first);
    assert!(remove(&rows[20..]).is_empty());
}

#[test]
fn fifty_thousand_pending_batches() {
    let memory = 32 << 20;
    let mut world = World::tuned(layout("simple", 1, 0, true), memory, Tuning::for_memory(memory));
    let row = |n: u32| row(n, &format!("all w{} w{}", n % 7, n % 1000));
    world.build(&(0..1000).map(row).collect::<Vec<_>>());
    for n in 0..50_000 {
        world.write(&[if n % 5 == 0 { delete(&row(n)) } else { Change::Add(row(n + 1000)) }]);
    }
    world.server.pending.reverse();
    let query = world.parse("w3 OR w99*");
    let expected = world.oracle.search(&query, Order::Score(Scoring::TfIdf));
    let pending = world.search("w3 OR w99*", Order::Score(Scoring::TfIdf), Limit::All).unwrap();
    assert!(pending.len() > 1000 && pending == expected);

    assert!(world.settle(MergeMode::Full) > 1, "one merge takes only what fits in memory");
    assert_eq!(world.server.segments().len(), 1);
    assert!(
        world.search("w3 OR w99*", Order::Score(Scoring::TfIdf), Limit::All).unwrap() == expected
    );
}

#[test]
fn requests_wait_for_memory_and_all_finish() {
    let layout = layout("simple", 1, 1, true);
    let (mut corpus, memory) = (Corpus::new(4, &layout), 1 << 20);
    let tuning = Tuning { batch_bytes: 1000, buffer_bytes: 200_000, ..Tuning::for_memory(memory) };
    let mut world = World::tuned(layout, memory, tuning);
    let rows = corpus.rows(0..1000);
    world.build(&rows);
    world.write(&[delete(&rows[0])]);
    let expected = world.check("the run", BM25, 10);

    let (query, pending) = (world.parse("the run"), &world.server.pending);
    let state = State { manifest: world.server.manifest.as_ref().map(|record| record.id), pending };
    let everything = world.engine.budget().reserve(memory);
    thread::scope(|scope| {
        for n in 0..9 {
            let (world, query, rows, expected) = (&world, &query, &rows, &expected);
            scope.spawn(move || {
                let (index, server) = (world.index(), &mut world.server.clone());
                match n % 3 {
                    0 => assert!(
                        index.search(server, &state, query, BM25, Limit::All).unwrap() == *expected
                    ),
                    1 => assert!(index.merge(server, &state, MergeMode::Full).unwrap().is_some()),
                    _ => {
                        let mut writer = index.writer();
                        adds(rows)
                            .into_iter()
                            .for_each(|add| writer.push(server, add, 1 << 14).unwrap());
                        writer.finish(server).unwrap();
                    }
                }
            });
        }
        while world.engine.budget().waiting() < 9 {
            thread::yield_now();
        }
        // A small write needs no memory, so it waits for no one.
        let (mut small, server) = (world.index().writer(), &mut Server::default());
        small.push(server, delete(&rows[1]), 100).unwrap();
        small.finish(server).unwrap();
        drop(everything);
    });
    assert_eq!(world.engine.budget().waiting(), 0);
}
